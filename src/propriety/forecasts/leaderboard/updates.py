"""One loss for each forecaster and case, from a long table in which forecasts may be updated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from propriety._base.errors import InputError
from propriety._base.limits import require_memory
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.rows import Rows
from propriety.data.screening import Account, Screen
from propriety.data.table import Table
from propriety.forecasts.inputs.long_tables import LongRows
from propriety.forecasts.leaderboard.losses import Losses, groups_of

Updates: TypeAlias = Literal["last", "mean", "time"]
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class ScoredRows:
    """Rows of a long table, with their losses in place of their forecasts.

    Attributes:
        losses: (columns of forecasts, rows), with NaN where a row has no forecast.
        carried: The columns of the forecaster, the case and so on, by their role.
    """

    losses: Floats
    outcome: Array
    rows: Rows
    carried: dict[str, Table]


def _stacked(parts: Sequence[ScoredRows]) -> ScoredRows:
    if len(parts) == 1:
        return parts[0]
    return ScoredRows(
        np.hstack([part.losses for part in parts]),
        np.concatenate([part.outcome for part in parts]),
        Rows.concatenate([part.rows for part in parts]),
        {
            role: Table.stack([part.carried[role] for part in parts], first.source or "The data")
            for role, first in parts[0].carried.items()
        },
    )


def lined_up(
    parts: Sequence[ScoredRows], columns: Sequence[str], updates: Updates | None, invalid: str
) -> tuple[Losses, tuple[str, ...], Account, Ints]:
    """The losses, the forecasters' names, what became of the rows, and a row of each case."""
    long = _stacked(parts)
    carried = long.carried
    table = carried["forecaster"].beside(carried.get("made", carried["case"])).take(slice(None))
    table.notes, table.left_out = (), {}
    screen = Screen(table, invalid=invalid)
    made, closed = _times(carried)
    if made is not None and closed is not None:
        screen.drop(made > closed, "forecast made after its case closed")
    found = LongRows.of(carried["forecaster"], carried["case"], screen)
    if updates is None:
        found.require_once()
    own = {role: table for role, table in carried.items() if role in ("by", "closed")}
    found.require_alike(long.outcome, long.rows.weight, long.rows, own)
    kept = np.flatnonzero(~screen.gone)
    codes, first = np.unique(found.groups[kept], return_index=True)
    heads = kept[np.sort(first)]
    place = np.zeros(found.groups.max() + 1, np.intp)
    place[found.groups[heads]] = np.arange(len(heads))
    shape = len(found.names), len(columns), len(codes)
    require_memory(8 * np.prod(shape, dtype=float), f"A table of {len(found.names):,} forecasters")
    values = np.full(shape, np.nan)
    for column, losses in enumerate(long.losses):
        rows = found.order[(~screen.gone & ~np.isnan(losses))[found.order]]
        if updates is None:
            values[found.who[rows], column, place[found.groups[rows]]] = losses[rows]
            continue
        cell = found.groups * len(found.names) + found.who
        rows = rows if made is None else rows[np.lexsort((made[rows], cell[rows]))]
        starts = np.diff(cell[rows], prepend=-1) != 0
        times = (None if x is None else x[rows] for x in (made, closed))
        weight, answer = _weights(updates, starts, *times), starts.cumsum() - 1
        # A forecast of no weight counts for nothing, even if its loss is infinite.
        total = np.bincount(answer, weight * np.where(weight > 0, losses[rows], 0.0))
        at = found.who[rows[starts]], column, place[found.groups[rows[starts]]]
        values[at] = total / np.bincount(answer, weight)
    names = [f"{who}: {x}" if columns[1:] else who for who in found.names for x in columns]
    groups = groups_of(carried["by"].take(heads) if "by" in carried else None)
    losses = Losses(values.reshape(len(names), len(codes)), long.rows.take(heads), groups)
    return losses, tuple(names), replace(screen.account(), n=len(codes)), heads


def _times(carried: dict[str, Table]) -> tuple[Floats | None, Floats | None]:
    """When each forecast was made and when its case closed, as numbers on one scale."""
    given = {role: t.times(t.names[0]) for role, t in carried.items() if role in ("made", "closed")}
    dated = {x.dtype.kind == "M" for x in given.values()}
    if len(dated) > 1:
        raise InputError(
            "--made and --closed (made=, closed=) must both be dates, or both numbers."
        )
    if True in dated:
        given = {role: (x - np.datetime64(0, "s")) / _DAY for role, x in given.items()}
        if "closed" in given and (given["made"] % 1).any() and not (given["closed"] % 1).any():
            given["closed"] += 1  # A closing date with no hour runs to the end of that day.
    made, closed = (given[x].astype(float) if x in given else None for x in ("made", "closed"))
    return made, closed


def _weights(updates: Updates, starts: Bools, made: Floats | None, closed: Floats | None) -> Floats:
    """Each forecast's weight among one forecaster's on one case, which ``starts`` sets apart.

    The forecasts are in the order of their times. Those made at one time share its weight.
    """
    if updates == "mean" or made is None:
        return np.ones(len(starts))
    new = starts | (np.diff(made, prepend=np.nan) != 0)
    moment: Ints = new.cumsum() - 1
    last = np.append(starts[new][1:], True)
    weight = last.astype(float)
    if updates == "time" and closed is not None:
        stood = np.where(last, closed[new], np.roll(made[new], -1)) - made[new]
        only = starts[new] & last  # It counts even if it was made at the close.
        weight = np.where(only, 1.0, stood)
    return np.asarray((weight / np.bincount(moment))[moment])
