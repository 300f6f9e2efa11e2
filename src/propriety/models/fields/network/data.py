"""From a table to rows of states."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.partitions import OnWorkers, Partitions, partition
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Bools, Ints
from propriety.data.codes import code_notes, spelling_notes
from propriety.data.levels import MISSING, UNKNOWN, Levels, label_number
from propriety.data.rows import Rows, Weighting
from propriety.data.screening import NA_ADVICE, Account, Screen
from propriety.data.table import Table
from propriety.models.fields.network.layout import States
from propriety.models.fields.network.states import absent_first, are_words, ordered
from propriety.models.fields.network.variables import (
    CHOOSE,
    MOST_STATES,
    Survey,
    candidates,
    choose,
    survey,
)

INCOMPLETE = "with a missing value"


@dataclass(frozen=True)
class Coded:
    """Rows of states, (rows, variables) with ``MISSING`` for a gap, and how much each counts."""

    codes: Ints
    rows: Rows
    observed: Bools | None = None  # Once the gaps are filled: which cells are data.

    def take(self, picked: Any) -> Coded:
        """The rows that a mask, slice or index array picks."""
        observed = None if self.observed is None else self.observed[picked]
        return Coded(self.codes[picked], self.rows.take(picked), observed)


def gathered(pieces: Partitions[Coded]) -> Coded:
    """All partitions' rows in this process, at a byte a cell."""
    parts = pieces.collect(Coded.take, slice(None))
    codes = np.concatenate([part.codes for part in parts])
    return Coded(codes, Rows.concatenate([part.rows for part in parts]))


@dataclass(frozen=True)
class Data:
    """The usable rows of a table, wherever its partitions are, and each variable's states."""

    levels: Mapping[str, Levels]
    pieces: Partitions[Coded]
    account: Account

    @property
    def states(self) -> dict[str, tuple[Any, ...]]:
        """Each variable's labels, in the order of their codes."""
        return {name: levels.labels for name, levels in self.levels.items()}


@dataclass(frozen=True)
class _Columns:
    """One partition's possible variables, each in codes of its own labels."""

    table: Table
    codes: dict[str, Ints]
    surveys: dict[str, Survey]


@dataclass(frozen=True)
class _Screened:
    """One partition's usable rows, and the number of gaps in each variable of the others."""

    piece: Coded
    account: Account
    gaps: Ints


def read(
    data: Any,
    weighting: Weighting,
    *,
    columns: Sequence[str] | None,
    exclude: Sequence[str],
    orders: States | None,
    most: int,
    keep_incomplete: bool,
) -> Data:
    """Choose the variables, each with up to ``most`` states, and encode the usable rows."""
    parts = partition(data)
    if isinstance(parts, OnWorkers):
        weighting.require_names()
    tables = parts.map(_columns, weighting, columns, exclude, most)
    surveys, scales = tables.collect(getattr, "surveys"), list((orders or {}).values())
    found, notes = choose(surveys, most, scales, chosen=columns is not None)
    # Codes follow the sorted labels at first, so that no order of states changes the fingerprint.
    first = {name: Levels.sorted(x) if len(x) > 1 else x for name, x in found.items()}
    screened = tables.map(_screened, first, weighting, keep_incomplete)
    account = screened.sum(getattr, "account")
    incomplete = account.reasons.get(INCOMPLETE, 0)
    if incomplete and not account.n:
        raise _no_complete_row(list(found), screened.sum(getattr, "gaps"), incomplete)
    account.require_rows()
    pieces = screened.map(getattr, "piece")

    levels = absent_first(found) | ordered(found, orders)
    if any(len(own) > 2 for own in levels.values()):
        levels, lost = _only_used(levels, first, pieces.sum(_state_counts))
        notes += [f"Left out states that no usable row has: {listing(lost)}."] if lost else []
    if any(levels[name].labels != first[name].labels for name in levels):
        pieces = pieces.map(_recoded, first, levels)
    notes += _label_notes(levels)
    if incomplete > account.n:
        notes.append("Most rows are incomplete; --missing impute (missing='impute') keeps them.")
    return Data(levels, pieces, replace(account, remarks=(*account.remarks, *notes)))


def _label_notes(states: Mapping[str, Levels]) -> Iterator[str]:
    """Which labels were coded as 1, and which may be slips or codes for a missing value."""
    pairs = [levels.labels for levels in states.values() if len(levels) == 2]
    if pairs := [pair for pair in dict.fromkeys(pairs) if pair not in ((0, 1), (-1, 1))]:
        codings = listing(f"{high!r} against {low!r}" for low, high in pairs)
        yield f"Coded as 1: {codings}. --labels (states=) sets another order."
    for name, levels in states.items():
        if levels.labels == (0, 1):
            continue
        if are_words(levels):
            yield from spelling_notes(name, levels)
        else:
            yield from code_notes(name, [{float(label_number(x) or 0) for x in levels}])


def _columns(
    piece: Any,
    weighting: Weighting,
    columns: Sequence[str] | None,
    exclude: Sequence[str],
    most: int,
) -> _Columns:
    table = Table.of(_narrowed(piece))
    codes, surveys = dict[str, Ints](), {}
    for name in candidates(table, columns, exclude, weighting.columns(table)):
        own, levels = _levels_of(table, name)
        codes[name] = own.astype(np.int8, copy=False)
        surveys[name] = survey(table, name, own, levels, most)
    return _Columns(table, codes, surveys)


def _narrowed(data: Any) -> Any:
    """A matrix of small whole numbers as bytes, column by column, which is far quicker to read."""
    if type(data) is not np.ndarray or data.ndim != 2 or data.dtype.kind not in "iuf":
        return data
    narrow = np.empty(data.shape, np.int8, order="F")

    def copied(part: slice) -> bool:
        with np.errstate(invalid="ignore"):
            narrow[part] = own = data[part].astype(np.int8)
        return bool((own == data[part]).all())

    return narrow if all(parallel_map(copied, chunks(len(data), 2048))) else data


def _levels_of(table: Table, name: str) -> tuple[Ints, Levels]:
    """``Levels.of``, without the sort for the usual column, which holds both 0 and 1."""
    if table.kind(name) == "number" and not table.is_categorical(name):
        values = np.ascontiguousarray(table.numbers(name))
        one, gap = values == 1, np.isnan(values)
        ones, zeros = np.count_nonzero(one), np.count_nonzero(values == 0)
        if ones and zeros and ones + zeros + np.count_nonzero(gap) == len(values):
            return one.view(np.int8) - gap.view(np.int8), Levels((0, 1), "numeric")
    return Levels.of(table, name)


def _screened(
    columns: _Columns, states: Mapping[str, Levels], weighting: Weighting, keep_incomplete: bool
) -> _Screened:
    screen = Screen(columns.table, weighting)
    codes = np.empty((len(states), len(columns.table)), np.int8)
    for row, (name, levels) in zip(codes, states.items(), strict=True):
        own, found = columns.codes[name], columns.surveys[name].levels
        row[:] = own if found.labels == levels.labels else levels.recode(own, found)
    if keep_incomplete:
        screen.drop(codes.max(axis=0) == MISSING, "with no observed value")
    else:
        screen.drop(codes.min(axis=0) == MISSING, INCOMPLETE)
    piece = Coded(codes[:, screen.kept].T, screen.rows())
    account = screen.account(piece.codes, list(states))
    gaps = np.array([0 if account.n else screen.count(row == MISSING) for row in codes])
    drawn = piece.rows.frequency > 0  # A bootstrap leaves some rows out.
    return _Screened(piece if drawn.all() else piece.take(drawn), account, gaps)


def _state_counts(piece: Coded) -> Ints:
    return np.array([np.bincount(c + 1, minlength=MOST_STATES + 1)[1:] for c in piece.codes.T])


def _only_used(
    states: Mapping[str, Levels], coded_as: Mapping[str, Levels], counts: Ints
) -> tuple[dict[str, Levels], list[str]]:
    """The states that some usable row has, and a list of the others."""
    kept, lost = {}, []
    for (name, levels), own in zip(states.items(), counts, strict=True):
        used = dict(zip(levels, own[coded_as[name].match(levels)] > 0, strict=True))
        kept[name] = replace(levels, labels=tuple(label for label in levels if used[label]))
        lost += [f"{label} in {name!r}" for label in levels if not used[label]]
    return kept, lost


def _recoded(piece: Coded, old: Mapping[str, Levels], new: Mapping[str, Levels]) -> Coded:
    codes = [new[name].recode(own, old[name]) for name, own in zip(new, piece.codes.T, strict=True)]
    return replace(piece, codes=np.array(codes, np.int8).T)


def _no_complete_row(names: list[str], gaps: Ints, rows: int) -> InputError:
    worst = [f"{names[j]!r} ({gaps[j]:,})" for j in np.argsort(-gaps, kind="stable")[:3] if gaps[j]]
    return InputError(
        f"No row is complete: all {plural(rows, 'row')} lack a value, most often in "
        f"{listing(worst)}. Keep them with --missing impute (missing='impute' in Python), or "
        f"leave columns out with {CHOOSE}."
    )


def encode(data: Any, states: States) -> Ints:
    """New rows in a fit's states. An array's columns are the fit's variables, in order."""
    table, names = Table.of(data), list(states)
    unnamed = isinstance(data, np.ndarray | list | tuple) and table.names[:1] == ("x0",)
    if unnamed and not all(name in table for name in names):
        if len(table.names) != len(names):
            raise InputError(
                f"An array needs a column for each of the fit's {len(names)} variables, but has "
                f"{len(table.names)}."
            )
        names = list(table.names)
    codes = np.empty((len(table), len(names)), np.int8)
    for j, (name, known) in enumerate(zip(names, states.values(), strict=True)):
        codes[:, j] = Levels(tuple(known)).recode(*_levels_of(table, name))
        if (unknown := codes[:, j] == UNKNOWN).any():
            needed = f"the states of the fit, {listing(known)}"
            raise table.refusal(name, unknown, needed, NA_ADVICE)
    return codes
