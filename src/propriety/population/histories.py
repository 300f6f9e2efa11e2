"""Capture histories: which lists each unit is on. Reading them, and recognising a table of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Floats, Ints
from propriety.data.levels import truths
from propriety.data.rows import Rows, Weighting, distinct_rows
from propriety.data.screening import Account, Screen
from propriety.data.table import Table
from propriety.models.counts.tables import frequency_question, numbers_the_rows
from propriety.population import text

MOST_LISTS = 100
_INSPECTED = 2000  # So many rows are enough to show what a table holds.


@dataclass(frozen=True)
class Histories:
    """The distinct histories, commonest first.

    Attributes:
        names: The lists.
        codes: (histories, lists): 1 where a history is on a list, and 0 elsewhere.
        frequency: The units with each history.
        rows: The table's rows, with any clusters.
        kind: The history of each of those rows.
    """

    names: tuple[str, ...]
    codes: Ints
    frequency: Floats
    rows: Rows
    kind: Ints
    account: Account


def read_histories(
    table: Table, lists: Sequence[str], weighting: Weighting, invalid: str
) -> Histories:
    """Check a table with a column of 0 and 1, or of no and yes, for each list."""
    names = tuple(table.resolve(name) for name in lists)
    if not 2 <= len(set(names)) == len(names) <= MOST_LISTS:
        raise InputError(
            f"--lists (lists=) takes 2 to {MOST_LISTS} different columns, not "
            f"{listing(map(repr, names)) or 'none'}."
        )
    cells = _cells(table, names)
    if isinstance(column := weighting.frequencies(table), str):
        # A complete table has a row for the unseen, whose frequency is the unknown.
        known = ~(table.missing(column) & (cells == 0).all(axis=1))
        table, cells = table.take(known), cells[known]
    screen = Screen(table, weighting, invalid, totals=True)
    for name, values in zip(names, cells.T, strict=True):
        advice = "Write 0 for a unit that is not on the list."
        screen.require(name, np.isin(values, (0, 1)), "entry", "0/1 or yes/no", advice, gaps=False)
    screen.reject(
        ~(cells == 1).any(axis=1),
        "on no list",
        lambda rows: f"Every unit must be on some list, but there is none on {table.where(rows)}.",
        "Name every list with --lists, or take those rows out of the data.",
    )
    account, rows, codes = screen.account(), screen.rows(), cells[screen.kept].astype(np.int8)
    account.require_rows("unit", "use")
    first, kind = distinct_rows(codes)
    repeats = np.bincount(kind)
    if weighting.frequency is None and (repeats == repeats.max()).sum() >= min(len(names), 3):
        _ask_about_frequencies(table, [*names, *weighting.columns(table)])
    if empty := [name for name, own in zip(names, codes.T, strict=True) if not own.any()]:
        raise InputError(f"No unit is on {listing(map(repr, empty))}. Leave that out of --lists.")
    frequency = np.bincount(kind, rows.frequency).astype(float)
    order = np.argsort(-frequency, kind="stable")
    distinct = codes[first[order]].astype(np.intp)
    return Histories(names, distinct, frequency[order], rows, np.argsort(order)[kind], account)


def interacting(
    table: Table, names: Sequence[str], given: Sequence[str | Sequence[str]]
) -> list[tuple[int, int]]:
    """The places of each pair of lists that is given as ``"A:B"`` or ``("A", "B")``, or "all"."""
    pairs: set[tuple[int, int]] = set()
    for each in given:
        if each == "all":
            pairs.update(combinations(range(len(names)), 2))
            continue
        both = [
            table.resolve(x.strip()) for x in (each.split(":") if isinstance(each, str) else each)
        ]
        if not len(set(both) & set(names)) == len(both) == 2:
            raise InputError(
                f"An interaction joins two of the lists, as in {names[0]}:{names[1]}, or is 'all' "
                f"for every pair. It cannot be {each!r:.60}."
            )
        first, second = sorted(map(names.index, both))
        pairs.add((first, second))
    if pairs and len(names) == 2:
        raise InputError(
            "Two lists cannot show how they depend on each other, so an interaction needs a third."
        )
    return sorted(pairs)


def _cells(table: Table, names: Sequence[str]) -> Floats:
    return np.column_stack([table.numbers(name, strict=False) for name in names])


def _ask_about_frequencies(table: Table, used: Sequence[str]) -> None:
    """Histories have equal numbers of rows, so a column of whole numbers may count their units."""
    for name in table.names:
        if name not in used and table.kind(name) == "number":
            values = table.numbers(name, strict=False)[~table.missing(name)]
            whole = (values == np.floor(values)).all()
            if whole and values.max() > 1 and not numbers_the_rows(values):
                raise frequency_question(name)


def point_to_lists(
    table: Table, unused: Sequence[str], counts: Floats | None = None, *, plain: bool = False
) -> None:
    """Refuse a table of histories that is being read as capture counts.

    Its ``unused`` columns of 0 and 1 put every row on some list, but for one row of the unseen.
    Columns of covariates can do that too, so valid ``counts`` are refused only if they are the sums
    of those columns, or if the rows are ``plain`` (with no frequencies) and look like a table's.
    """
    head = table.take(slice(_INSPECTED))
    numeric = (name for name in unused if head.kind(name) in ("number", "boolean"))
    names = [name for name in numeric if truths(head.labels(name)[1][:3]) in ([0, 1], [1, 0])]
    if len(names) < 2:
        return
    cells = _cells(head, names)
    sums = np.nansum(cells, axis=1)
    if counts is None:
        found = (sums == 0).sum() <= 1
    else:
        every = len(distinct_rows(cells)[0]) == len(head) >= max(2 ** (len(names) - 1), 3)
        tabled = plain and every and (sums == 0).sum() <= 1 and counts.max() > len(names)
        found = tabled or (sums.max() > 1 and np.array_equal(sums, counts[:_INSPECTED]))
    if found:
        raise InputError(text.looks_like_histories(names))
