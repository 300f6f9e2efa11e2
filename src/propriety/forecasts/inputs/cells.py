"""The cells of outcomes and forecasts as arrays. The ``Screen`` hears of each row that is unfit."""

from __future__ import annotations

import copy

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Bools, Floats
from propriety.data import levels as labelling
from propriety.data.levels import Levels
from propriety.data.screening import NA_ADVICE, Screen, within
from propriety.data.table import Table
from propriety.forecasts.inputs.forecast import Digested
from propriety.forecasts.inputs.text import NAMING_ADVICE
from propriety.forecasts.inputs.unchecked import Source
from propriety.rules.categorical import brier
from propriety.rules.inputs import SUM_TOLERANCE, as_written, other_scales, snapped
from propriety.rules.mean.losses import KERNEL_CHUNK, Digest, Loop, pieces

_LONG_ROW = 10  # From this many outcomes, three numbers a row are worth keeping.


class CaseScreen(Screen):
    """A screen whose reasons are the keys of ``dropped_by_reason``."""

    MISSING, INVALID, NO_VALUE, ZERO = "missing {}", "invalid {}", "missing {}", "{} 0"

    def apart(self) -> CaseScreen:
        """A screen for one forecaster, whose gaps and faults leave the others' rows alone."""
        own = copy.copy(self)
        own.gone, own._reasons = self.gone.copy(), {}
        return own


def events(screen: Screen, column: Table, event: object) -> Bools:
    """Whether the event happened."""
    (name,) = column.names
    if event is None and (cells := column[name]).dtype.kind in "biuf":
        happened = np.empty(len(cells), bool)

        def read(rows: slice) -> bool:
            if cells.dtype.kind != "f":
                happened[rows] = cells[rows]
                return bool(np.bitwise_or.reduce(cells[rows]) in (0, 1))
            ones = np.equal(cells[rows], 1, out=happened[rows])
            return bool((ones | (cells[rows] == 0)).all())

        if all(parallel_map(read, chunks(len(cells), 2**18))):
            return happened
    try:
        values, needed = labelling.events(column, name, event)
        screen.require(column, ~np.isnan(values), "outcome", needed)
    except InputError as error:
        labels = column.categories(name)[1]
        if not 2 < len(labels) <= 12 or any(isinstance(one, float) for one in labels):
            raise
        pairs = ",".join(f"{label}=COL" for label in labels)
        raise InputError(
            f"{error} If there are {len(labels)} outcomes, give a column of probabilities for "
            f"each: --forecast {pairs}."
        ) from None
    return np.equal(values, 1)


def outcomes(screen: Screen, source: Source, levels: Levels) -> Array:
    """The position of each outcome among the levels, from one column or one-hot columns."""
    if len(source.columns) > 1:
        return _one_hot(screen, source.ordered(levels, "the outcome"))
    (column,), (name,), count = source.columns, source.names, len(levels)
    plain = levels.labels == tuple(range(count))
    if plain and column[name].dtype.kind in "iu" and within(column[name], 0, count - 1):
        return column[name]
    outcome = levels.encode(column, name)
    advice = (
        "Name the outcomes in the order of the forecast's columns with --labels A,B,C (labels=), "
        "or as --forecast LABEL=COL,LABEL=COL."
    )
    needed = f"the outcomes {listing(map(repr, levels), 12)}"
    screen.require(column, outcome >= 0, "outcome", needed, advice)
    return outcome


def _one_hot(screen: Screen, source: Source) -> Array:
    marks = np.stack([events(screen, column, None) for column in source.columns], axis=-1)
    screen.reject(
        marks.sum(axis=-1) != 1,
        "invalid outcome",
        lambda rows: (
            f"Exactly one of {listing(map(repr, source.names))} must be 1, but that fails on "
            f"{source.columns[0].where(rows)}."
        ),
        "One-hot columns need one for every outcome.",
    )
    return np.asarray(marks.argmax(axis=-1))


def _narrow(column: Table) -> Array | None:
    """A column's cells, if they are in single or half precision."""
    cells = None if column.holds_text(name := column.names[0]) else column[name]
    return cells if cells is not None and cells.dtype in (np.float16, np.float32) else None


def _column(screen: Screen, column: Table, owner: str, percent: bool, chosen: bool) -> Floats:
    (name,) = column.names
    p = column.numbers(name, strict=False) if (narrow := _narrow(column)) is None else narrow
    if percent:
        p = np.where(column.percent_signs(name), p, as_written(p) / 100)
    if within(p, 0, 1):
        return p
    p = snapped(p) if ((p < 0) | (p > 1)).any() else p
    needed = "percentages from 0 to 100" if percent else "probabilities from 0 to 1"
    good, outside = (p >= 0) & (p <= 1), p[(p < 0) | (p > 1)]
    # Dropping most of a column would keep only the rows that say 0% or 1%, and misread them.
    if not percent and len(outside) > good.sum() and np.ptp(outside):
        usual = p[np.abs(p) <= max(100, np.median(np.abs(outside)))]
        if scales := other_scales(usual.min(), usual.max(), not (usual % 1).any()):
            raise column.refusal(name, (p < 0) | (p > 1), needed, scales)
    advice = [NA_ADVICE]
    if not percent and ((outside >= 2) & (outside <= 100)).any():
        advice.append("If these are percentages, say so with --percent (percent=True).")
    if chosen:
        advice.append(f"The column may not be a forecaster at all. {NAMING_ADVICE}")
    screen.require(column, good, f"forecast from {owner}", needed, " ".join(advice))
    return p


def probabilities(
    screen: Screen, source: Source, outcome: Array, owner: str, percent: bool, chosen: bool
) -> Floats | Digested:
    """One forecaster's probabilities (n), or (n, K), as ``Probabilities`` holds them."""
    p = source.matrix
    if p is not None and p.dtype.kind == "f" and not percent:
        if p.shape[1] >= _LONG_ROW and (digest := Digest.of(outcome, p)):
            return Digested(p, digest)
        if _pass_in_one_reading(p):
            return p
    if p is None or percent or not within(p, 0, 1):
        if len(source.columns) > 1:
            _query_blanks(screen, source, owner, 100 if percent else 1)
        parts = [_column(screen, one, owner, percent, chosen) for one in source.columns]
        if len(parts) == 1:
            return parts[0]
        p = np.stack(parts, axis=-1)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        total = np.einsum("ij->i", p, dtype=float)
    screen.reject(
        np.abs(total - 1) > SUM_TOLERANCE,
        f"invalid forecast from {owner}",
        lambda rows: (
            f"The probabilities in {listing(map(repr, source.names))} must sum to 1, to within "
            f"0.02, but sum to {listing(f'{x:.6g}' for x in total[rows][:8])} on "
            f"{source.columns[0].where(rows)}."
        ),
        "An outcome's column may be absent, or these may hold a bookmaker's margin or be weights: "
        "--forecast 'weights(A,B,C)' (pr.forecasts.weights) will divide each row by its sum.",
    )
    return p if p.dtype.kind == "f" else p.astype(float)


def _query_blanks(screen: Screen, source: Source, owner: str, whole: float) -> None:
    """Do not quietly drop the cases that have fewer options: rows that sum to 1 despite a blank."""
    blank = np.any([one.missing(one.names[0]) for one in source.columns], axis=0) & ~screen.gone
    if not blank.any():
        return
    cells = [one.take(blank).numbers(one.names[0], strict=False) for one in source.columns]
    blank[blank] = np.abs(np.nansum(cells, axis=0) / whole - 1) <= SUM_TOLERANCE
    question = (
        f"The probabilities of {owner!r} sum to 1 despite blank cells on "
        f"{screen.table.where(blank)}. If those outcomes were not offered, say so with --ragged "
        "(ragged=True)."
    )
    if blank.sum() > max(5, len(blank) / 10) and screen.invalid != "drop":
        raise InputError(question)
    screen.remarks += [question] * bool(blank.any())


def _pass_in_one_reading(p: Array) -> bool:
    """Whether the compiled loop, which serves only many cases, finds every row valid."""
    y = np.zeros(len(p), np.intp)
    loop = Loop.of(brier, y, p)
    if loop.formula is None:
        return False
    sums = parallel_map(lambda at: loop.sums(y[at], p[at], None)[0], pieces(p, KERNEL_CHUNK))
    return not np.isnan(sums).any()
