"""Each forecast's outcome, from a separate table or from a mark on one of its categories."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Bools, Ints
from propriety.data.grouped import any_of, first_rows
from propriety.data.levels import Levels, truths
from propriety.data.screening import Screen
from propriety.data.table import Table

UNRESOLVED = "forecast with no outcome yet"


def truth_table(truth: Any) -> Table:
    """The table of outcomes, from a file's name or any data frame.

    Totals are kept: a nation's outcome may have been forecast, and is otherwise never used.
    """
    if isinstance(truth, str | os.PathLike):
        from propriety.data.read.tables import read_table

        return read_table(truth, totals="keep")
    return Table.of(truth)


def matching_columns(
    table: Table, truth: Table, case: Sequence[str], outcome: str | None, others: Sequence[str]
) -> tuple[list[str], str]:
    """The columns that tie a forecast to its outcome, and the column of outcomes.

    They are those of the case if the truth has them all, and else all that both tables have.
    """
    if not len(truth):
        raise InputError("--truth (truth=) has no rows, so no forecast has an outcome yet.")
    apart = {truth.resolve(name) for name in (outcome, *others) if name and name in truth}
    keys = list(case) if case and all(name in truth for name in case) else []
    keys = keys or [name for name in truth if name in table and name not in apart]
    if not keys:
        raise InputError(
            "The forecasts and --truth (truth=) need a column of the same name, to say which "
            f"outcome is whose. The forecasts have {listing(map(repr, table))}; the truth has "
            f"{listing(map(repr, truth))}."
        )
    rest = [name for name in truth if name not in map(truth.resolve, keys)]
    rest = [name for name in rest if name not in apart] or rest
    if outcome is None and len(rest) != 1:
        raise InputError(
            "Say which column of --truth (truth=) holds the outcomes, with --outcome COL. It has "
            f"{listing(map(repr, truth))}."
        )
    return keys, truth.resolve(outcome or rest[0])


def _aligned(table: Table, truth: Table, name: str) -> tuple[Ints, Ints]:
    """One key's codes in the forecasts and in the truth, equal where they mean the same."""
    if table.kind(name) == truth.kind(name) == "time":
        times: Array = np.concatenate([table.times(name), truth.times(name)])
        codes = np.where(np.isnat(times), -1, np.unique(times, return_inverse=True)[1])
        return codes[: len(table)], codes[len(table) :]
    codes, labels = truth.categories(name)
    return np.maximum(Levels(tuple(labels)).encode(table, name), -1), codes


def _joint_groups(table: Table, truth: Table, keys: Sequence[str]) -> tuple[Ints, Ints]:
    """A code for each combination of the keys in the truth, for its rows and the forecasts'."""
    codes = {name: np.concatenate(_aligned(table, truth, name)) for name in keys}
    joint = Table({name: np.where(x < 0, np.nan, x) for name, x in codes.items()}).groups(keys)
    own, theirs = joint[: len(table)], joint[len(table) :]
    return np.where(np.isin(own, theirs), own, -1), theirs


def unmatched(table: Table, truth: Table, keys: Sequence[str]) -> InputError:
    """The error for finding no outcome at all."""
    ours, true = (", ".join(repr(x.cell(name, 0)) for name in keys) for x in (table, truth))
    return InputError(
        f"No forecast has an outcome in --truth (truth=), matching on {listing(map(repr, keys))}. "
        f"The first forecast has {ours}, and the first outcome {true}. Name the columns to match "
        "on with --case A,B (case=)."
    )


def _marks(source: Table, outcome: str, category: str | None, groups: Ints) -> Array | None:
    """The outcome as 1, 0 or NaN if it marks the category that happened; None if it names it."""
    if category is None or category not in source or source.resolve(category) == outcome:
        return None
    codes, labels = source.categories(outcome)
    if None in (values := truths(labels)):
        return None
    # The categories may themselves be yes and no. A name is then the same on all of a case's rows.
    first = first_rows(groups)[groups]
    named = (Levels(tuple(source.categories(category)[1])).match(labels) >= 0).all()
    if named and (codes == codes[first]).all() and (first != np.arange(len(source))).any():
        return None
    return np.array([*values, np.nan], float)[codes]


def with_outcomes(
    screen: Screen,
    truth: Table | None,
    keys: Sequence[str],
    outcome: str,
    category: str | None,
    heading: str,
) -> tuple[Table, Bools]:
    """The screen's table with what happened under this ``heading``, and which rows have that.

    The other columns of ``truth`` come too, for options that name them.
    """
    table = screen.table
    source = table if truth is None else truth
    own, groups = (table.groups(keys),) * 2 if truth is None else _joint_groups(table, truth, keys)
    marks = _marks(source, outcome, category, groups)
    told = outcome if marks is None or category is None else category
    codes = source.categories(told)[0]
    says = codes >= 0 if marks is None else marks == 1
    row = first_rows(groups, says)

    def reject(faulty: Bools, reason: str, fault: str, cause: str) -> None:
        def problem(rows: Bools) -> str:
            first = int(rows.argmax())
            key = listing(f"{name} {table.cell(name, first)!r}" for name in keys)
            place = "" if truth is None else f" of {truth.source or 'the truth'}"
            return f"The case with {key} {fault}, on {source.where(groups == own[first])}{place}."

        screen.reject(faulty[own], reason, problem, cause)

    if truth is not None:
        cells = groups if marks is None else truth.groups([*keys, told])
        again = (first_rows(cells)[cells] != np.arange(len(truth))) & (cells >= 0)
        reject(
            any_of(groups, again),
            "forecast that the truth matches twice",
            "is matched more than once by --truth (truth=), which needs one row a case",
            "If outcomes were revised, keep the last of each. If another column tells them apart, "
            "it must have the same name in both tables, and be in --case if that is given.",
        )
    reject(
        any_of(groups, says & (codes != codes[row[groups]])),
        "case whose rows differ in outcome",
        f"has more than one outcome in {outcome!r}",
        "Add any column that tells cases apart to --case (case=).",
    )
    if marks is not None:
        reject(
            (row < 0) & any_of(groups, marks == 0) & ~any_of(groups, np.isnan(marks)),
            "case with no category marked",
            f"has no category marked 1 in {outcome!r}",
            "Give a row to the category that happened. Leave the marks blank until it is known.",
        )
    rows = np.maximum(row[own], 0)
    extra = [name for name in source if name not in table and name != outcome]
    table = table.beside(source.select(extra).take(rows)).unlisted(extra)
    return table.beside(source.select([told]).take(rows), [heading]), row[own] >= 0
