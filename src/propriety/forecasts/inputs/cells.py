"""Reading the cells of outcomes, forecasts and weights, and counting the rows that must go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing, require_choice
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Bools, Floats
from propriety.data.table import Table, label_key
from propriety.forecasts.inputs.choice import NAMING_ADVICE, PERCENT_ADVICE
from propriety.forecasts.inputs.sources import Source
from propriety.rules.inputs import SUM_TOLERANCE, divisor

DROP_ADVICE = "leave such rows out with --invalid drop (invalid='drop')."
# Sums of larger weights, or their products with scores, could overflow.
_LARGEST_WEIGHT = 1e280
_CHUNK = 2**18


def _within(values: Array, low: float, high: float) -> bool:
    """Whether all values are in the range. NaN is not."""
    parts = [values[rows] for rows in chunks(len(values), _CHUNK)]
    return all(parallel_map(lambda part: part.min() >= low and part.max() <= high, parts))


class Sieve:
    """Reads columns, and remembers which rows to drop. Each row counts under its first reason.

    Attributes:
        gone: The rows to drop.
        dropped: Their number, by reason.
        nonevent: The other outcome, once one has been seen beside a named event.
    """

    def __init__(self, rows: int, invalid: str) -> None:
        require_choice("invalid", invalid, ("refuse", "drop"))
        self.strict = invalid == "refuse"
        self.gone = np.zeros(rows, bool)
        self.dropped: Counter[str] = Counter()
        self.nonevent: Any = None

    def drop(self, rows: Bools, reason: str) -> None:
        """Drop these rows."""
        if rows.any() and (count := int(np.count_nonzero(rows & ~self.gone))):
            self.dropped[reason] += count
            self.gone |= rows

    def reject(self, rows: Bools, reason: str, error: Callable[[], InputError]) -> None:
        """Refuse these rows, or drop them if the user has asked for that."""
        if self.strict and rows.any():
            raise error()
        self.drop(rows, reason)

    def _sift(self, column: Table, good: Bools, what: str, needed: str, *advice: str) -> None:
        (name,) = column.names
        missing = column.missing(name)
        bad = ~good & ~missing
        self.reject(bad, f"invalid {what}", lambda: column.refusal(name, bad, needed, *advice))
        self.drop(missing, f"missing {what}")

    def present(self, table: Table) -> None:
        """Drop the rows that lack a value in any of these columns."""
        for name in table:
            self.drop(table.missing(name), f"missing {name}")

    def events(self, column: Table, event: Any) -> Bools:
        """Whether the event happened."""
        (name,) = column.names
        if event is None and (cells := column[name]).dtype.kind in "biuf":
            happened = np.empty(len(cells), bool)

            def read(rows: slice) -> bool:
                ones = np.equal(cells[rows], 1, out=happened[rows])
                return bool((ones | (cells[rows] == 0)).all())

            if all(parallel_map(read, chunks(len(cells), _CHUNK))):
                return happened
        try:
            values = column.binary(name, event, strict=self.strict)
        except InputError as error:
            labels = column.categories(name)[1]
            if not 2 < len(labels) <= 12 or any(isinstance(one, float) for one in labels):
                raise
            pairs = ",".join(f"{label}=COL" for label in labels)
            raise InputError(
                f"{error} If there are {len(labels)} outcomes, give a column of probabilities for "
                f"each: --forecast {pairs}."
            ) from None
        self._sift(column, ~np.isnan(values), "outcome", "one of two outcomes")
        if event is not None and (others := values == 0).any():
            (self.nonevent,) = column.take([others.argmax()]).categories(name)[1]
        return np.equal(values, 1)

    def outcomes(self, source: Source, labels: Sequence[Any], named: bool) -> Array:
        """The position of each outcome among the labels, from one column or one-hot columns."""
        if len(source.columns) > 1:
            return self._one_hot(source.ordered(labels, "the outcome"))
        (column,), (name,), last = source.columns, source.names, len(labels) - 1
        if not named and column[name].dtype.kind in "iu" and _within(column[name], 0, last):
            return column[name]
        position = {label_key(label): code for code, label in enumerate(labels)}
        codes, found = column.categories(name)
        outcome = np.array([*(position.get(label_key(one), -1) for one in found), -1])[codes]
        advice = (
            "Name the outcomes in the order of the forecast's columns with labels=, or as "
            f"--forecast LABEL=COL,LABEL=COL; or {DROP_ADVICE}"
        )
        needed = f"the outcomes {listing(map(repr, labels), 12)}"
        self._sift(column, outcome >= 0, "outcome", needed, advice)
        return outcome

    def _one_hot(self, source: Source) -> Array:
        marks = np.stack([self.events(column, None) for column in source.columns], axis=-1)
        bad = (marks.sum(axis=-1) != 1) & ~self.gone
        self.reject(
            bad,
            "invalid outcome",
            lambda: InputError(
                f"Exactly one of {listing(map(repr, source.names))} must be 1, but that fails on "
                f"{source.columns[0].where(bad)}. Correct the data, or {DROP_ADVICE}"
            ),
        )
        return np.asarray(marks.argmax(axis=-1))

    def _probabilities(self, column: Table, owner: str, percent: bool, chosen: bool) -> Floats:
        (name,) = column.names
        p = column.numbers(name, strict=False)
        if percent:
            p = np.where(column.percent_signs(name), p, p / 100)
        if _within(p, 0, 1):
            return p
        needed = "percentages from 0 to 100" if percent else "probabilities from 0 to 1"
        good, high = (p >= 0) & (p <= 1), p[p > 1]
        # Dropping these would keep only the rows that say 0% or 1%, and misread them.
        if not percent and len(high) > good.sum() and np.median(high) <= 100 and np.ptp(high):
            advice = f"They look like percentages. {PERCENT_ADVICE}"
            raise column.refusal(name, p > 1, needed, advice)
        try:
            self._sift(column, good, f"forecast from {owner}", needed)
        except InputError as error:
            more = [PERCENT_ADVICE] if not percent and ((high >= 2) & (high <= 100)).any() else []
            more += (
                [f"The column may not be a forecaster at all. {NAMING_ADVICE}"] if chosen else []
            )
            raise InputError(" ".join([str(error), *more])) from None
        return p

    def forecast(self, source: Source, owner: str, percent: bool, chosen: bool) -> Floats:
        """Probabilities (n), or (n, K) with rows rescaled to sum to 1."""
        if len(source.columns) == 1:
            return self._probabilities(source.columns[0], owner, percent, chosen)
        p = source.matrix
        if p is None or percent or not _within(p, 0, 1):
            parts = [self._probabilities(one, owner, percent, chosen) for one in source.columns]
            p = np.stack(parts, axis=-1)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            total = np.einsum("ij->i", p, dtype=float)
            rescaled: Floats = p / divisor(total)[:, None]
        bad = np.abs(total - 1) > SUM_TOLERANCE
        self.reject(
            bad,
            f"invalid forecast from {owner}",
            lambda: InputError(
                f"The probabilities in {listing(map(repr, source.names))} must sum to 1, to within "
                f"0.02, but sum to {listing(f'{x:.6g}' for x in total[bad][:8])} on "
                f"{source.columns[0].where(bad)}. Correct the data, or {DROP_ADVICE}"
            ),
        )
        return rescaled

    def weights(self, column: Table) -> Floats:
        """Weights. A row of weight 0 is dropped."""
        w = column.numbers(column.names[0], strict=False)
        if not _within(w, 0, _LARGEST_WEIGHT):
            good = (w >= 0) & (w <= _LARGEST_WEIGHT)
            self._sift(column, good, "weight", f"weights from 0 to {_LARGEST_WEIGHT:g}")
        self.drop(w == 0, "weight 0")
        return w
