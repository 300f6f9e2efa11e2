"""Which columns of a table are a network's variables."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Ints
from propriety.data.levels import Levels, label_number, label_text
from propriety.data.screening import NA_ADVICE
from propriety.data.table import Table
from propriety.models.fields.network.states import as_answers, matching, on_scale, unticked

MOST_STATES = 32
CHOOSE = "--exclude A,B or --columns A,B (exclude= or columns= in Python)"


@dataclass(frozen=True)
class ColumnSurvey:
    """What one partition holds in one column.

    Attributes:
        levels: Its labels, up to one more than a variable may have.
        distinct: Each row has a value of its own, as with an id.
        remarks: It is mostly blank, and the rest is free text.
        mixed: If it holds both numbers and words, the refusal that names their lines.
        strays: If a few cells give it too many states, the refusal that names their lines.
    """

    levels: Levels
    distinct: bool
    remarks: bool
    mixed: str | None
    strays: str | None


def candidates(
    table: Table, columns: Sequence[str] | None, exclude: Sequence[str], roles: Sequence[str]
) -> list[str]:
    """The columns that the user's choices leave. ``roles`` weight or group the rows."""
    names = list(table.names) if columns is None else matching(table, columns)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Each variable may be given once, but {twice!r} is given twice.")
    if columns is not None and (both := [name for name in names if name in roles]):
        raise InputError(
            f"{both[0]!r} cannot both be a variable and weight, group or condition the rows."
        )
    others = {*roles, *matching(table, exclude)}
    return [name for name in names if name not in others]


def survey(table: Table, name: str, codes: Ints, levels: Levels, most: int) -> ColumnSurvey:
    """Describe a column. Refusals are worded here, where the lines of its cells are known."""
    if levels.labels == (0, 1):
        return ColumnSurvey(levels, len(table) < 3, False, None, None)
    filled, count = int(np.count_nonzero(codes >= 0)), len(levels)
    levels = replace(levels, labels=levels.labels[: MOST_STATES + 1])
    words = [label_number(label) is None for label in levels]
    sparse_text = (any(words) or not count) and 2 * filled <= len(table)
    remarks = sparse_text and (not 2 <= count <= most or 2 * count > filled)
    mixed = strays = None
    # Yes and no count as numbers, but "don't know" beside them is one more word.
    digits = not all(any(map(str.isalpha, str(label))) for label in levels)
    if digits and any(words) and table.kind(name) == "mixed":
        advice = f"{NA_ADVICE} If it is an answer, list the states with --labels A,B,C (states=)."
        mixed = str(
            table.refusal(name, table.bad_cells(name), "numbers or words, not both", advice)
        )
    if most < count <= MOST_STATES:
        common = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:most]
        rare = (codes >= 0) & ~np.isin(codes, common)
        if 4 * rare.sum() <= len(rare):  # With more, the column is a scale and has no strays.
            strays = str(table.refusal(name, rare, "two values", _ways_out(most, count)))
    return ColumnSurvey(levels, len(table) < 3 or 2 < count == filled, remarks, mixed, strays)


def _ways_out(most: int, found: int) -> str:
    leave = f"Leave columns out with {CHOOSE}."
    if found > MOST_STATES or most > 2:
        return f"{leave} To condition on one, such as age, use --covariates (covariates=)."
    return (
        f"{NA_ADVICE} For ordered answers, such as Likert items, use --ordinal "
        "(pr.models.OrdinalNetwork); for other states, use --categorical "
        f"(pr.models.CategoricalNetwork). {leave}"
    )


def choose(
    partitions: Sequence[Mapping[str, ColumnSurvey]],
    most: int,
    scales: Sequence[Sequence[Any]],
    *,
    chosen: bool,
) -> tuple[dict[str, Levels], list[str]]:
    """The variables with their states, and notes on the columns that are left out.

    Ids, remarks and empty columns are left out, unless the user has ``chosen`` the columns.
    ``scales`` are the lists of states that the user gave.
    """
    surveys = {name: [partition[name] for partition in partitions] for name in partitions[0]}
    found = {
        name: as_answers(functools.reduce(operator.add, (one.levels for one in own)))
        for name, own in surveys.items()
    }
    boxes = unticked(found.values())
    variables, ids, empty, remarks, refused = {}, [], [], [], {}
    for name, levels in found.items():
        one_word = len(levels) == 1 and label_number(levels.labels[0]) is None
        if not chosen and len(levels) > 2 and all(one.distinct for one in surveys[name]):
            ids.append(name)
        elif not levels:
            empty.append(name)
        elif not chosen and (one_word or all(one.remarks for one in surveys[name])):
            remarks.append(name)
        elif refusal := _refusal(name, levels, surveys[name], most, scales, boxes):
            refused[name] = refusal
        else:
            variables[name] = levels
    if refused:
        first, *others = refused
        more = f" Also unusable as they are: {listing(map(repr, others))}." if others else ""
        raise InputError(refused[first] + more)
    if len(empty) == len(found) > 0:
        raise InputError("There are no rows with values to fit.")
    if empty and chosen:
        raise InputError(f"Column {empty[0]!r} has no values, so it cannot be a variable.")
    reasons = {
        "each row has a value of its own, as with an id": ids,
        "there are no values": empty,
        "the text is always the same or mostly blank, as with remarks": remarks,
    }
    notes = [f"Left out {listing(map(repr, x))}: {why}." for why, x in reasons.items() if x]
    if sum(len(found[name]) == 1 for name in remarks) > 1:
        notes.append(
            "If those are tick boxes, read each blank as no with --not-na '' (not_na='' in "
            "read_table), or fill the blanks of a data frame."
        )
    if len(variables) < 2:
        count = f"A network needs two or more variables, but the data has {len(variables)}."
        raise InputError(" ".join([count, *notes]))
    return variables, notes


def _refusal(
    name: str,
    levels: Levels,
    surveys: Sequence[ColumnSurvey],
    most: int,
    scales: Sequence[Sequence[Any]],
    boxes: set[str],
) -> str | None:
    """Why a column cannot be a variable, if it cannot."""
    # A word among numbers could be a code for a missing value, unless it is known to be a state.
    box = len(levels) == 2 and "0" in boxes & set(map(label_text, levels))
    known = box or bool(levels.scale) or any(on_scale(levels, scale) for scale in scales)
    if not known and (mixed := next(filter(None, (one.mixed for one in surveys)), None)):
        return mixed
    if len(levels) <= most:
        return None
    shown = listing(levels if len(levels) <= 7 else [*levels.labels[:4], "so on"])
    return next(filter(None, (one.strays for one in surveys)), None) or (
        f"A variable may have up to {most} states, but column {name!r} holds {shown}. "
        + _ways_out(most, len(levels))
    )
