"""The one place where rows are refused, dropped and counted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from propriety._base.errors import InputError, plural, require_choice
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Bools, Floats
from propriety.data.alignment import check_indexes
from propriety.data.codes import code_notes, extremes, spelling_notes
from propriety.data.fingerprint import Fingerprint
from propriety.data.levels import Levels
from propriety.data.rows import Rows, Weighting, clusters_of
from propriety.data.table import NA_ADVICE as NA_ADVICE
from propriety.data.table import Table

# Sums of larger weights, or their products with scores, could overflow.
_LARGEST_WEIGHT = 1e280


def within(values: Array, low: float, high: float) -> bool:
    """Whether all values are in the range, without making a mask. NaN is not."""
    # Read as unsigned integers, doubles from 0 up keep their order, and all others come later.
    limit = np.float64(high).view(np.uint64) if low == 0 < high and values.dtype == float else None

    def holds(part: Array) -> bool:
        if limit is not None and part.view(np.uint64).max() <= limit:
            return True
        return bool(part.min() >= low and part.max() <= high)

    return all(parallel_map(holds, [values[rows] for rows in chunks(len(values), 2**18)]))


@dataclass(frozen=True)
class Account:
    """What became of the observations. The accounts of partitions and batches add up.

    Attributes:
        n: The observations that were kept. Here and below, a row counts as its frequency.
        reasons: The observations that were left out, by reason ("with a missing value").
        remarks: What the reader did, and anything else that the user should know of the data.
        fingerprint: That of the kept observations, if their values were given.
    """

    n: int = 0
    reasons: Mapping[str, int] = field(default_factory=dict)
    remarks: tuple[str, ...] = ()
    fingerprint: Fingerprint = field(default_factory=Fingerprint)

    def __add__(self, other: Account) -> Account:
        return Account(
            self.n + other.n,
            dict(Counter(self.reasons) + Counter(other.reasons)),
            tuple(dict.fromkeys(self.remarks + other.remarks)),
            self.fingerprint + other.fingerprint,
        )

    @property
    def dropped(self) -> int:
        """The number of observations that were left out."""
        return sum(self.reasons.values())

    def notes(self, unit: str = "row") -> tuple[str, ...]:
        """The remarks, and a sentence for each reason that observations were left out."""
        counts = (f"Dropped {plural(n, unit)} {why}." for why, n in self.reasons.items() if n)
        return (*self.remarks, *counts)

    def require_rows(self, unit: str = "row", purpose: str = "fit") -> None:
        """Refuse data of which nothing is left."""
        if not self.n:
            raise InputError(" ".join([f"There are no {unit}s to {purpose}.", *self.notes(unit)]))


class Screen:
    """Decides which rows of a table, or of one partition of it, are used.

    A row with a missing value is dropped. A row with an impossible value is refused, unless the
    user has asked to drop those too. A dropped row counts under its first reason, and is not
    checked again. The weights, frequencies, clusters and times are read first.

    Args:
        data: A table, or the number of rows of other data.
        weighting: What the user said about the rows.
        invalid: ``"refuse"`` or ``"drop"``, or None where the user has no such option.
        totals: Look for rows of totals in a data frame, since they would pass for valid rows.

    Attributes:
        gone: The rows dropped so far.
        weight: Every row's weight, or None.
        frequency: Every row's frequency in the data itself, even during a bootstrap; or None.
        remarks: Notes for the result, beginning with the reader's.

    Examples:
        >>> table = Table.of({"x": [1, None, 3], "f": [2, 50, 0]})
        >>> screen = Screen(table, Weighting(frequency="f"))
        >>> screen.present(["x"])
        >>> screen.account().n, screen.account().notes()
        (2, ("Dropped 50 rows with no value for 'x'.",))
    """

    # The reasons for dropping a row, each to be completed by a role or a column's name.
    MISSING, INVALID = "with no {}", "with an invalid {}"
    NO_VALUE, ZERO = "with no value for {!r}", "with a {} of 0"

    def __init__(
        self,
        data: Table | int,
        weighting: Weighting | None = None,
        invalid: str | None = None,
        *,
        totals: bool = False,
    ) -> None:
        if invalid is not None:
            require_choice("invalid", invalid, ("refuse", "drop"))
        self.table = table = Table({}, rows=range(data)) if isinstance(data, int) else data
        self.weighting = given = weighting or Weighting()
        self.invalid, self.gone = invalid, np.zeros(len(table), bool)
        self.remarks, self._reasons = list(table.notes), dict(table.left_out)
        self._any_gone = False
        self.frequency: Floats | None = None
        self.weight: Floats | None = None
        if totals and table.totals != "keep":
            from propriety.data.totals import TOTALS, total_rows

            rows, notes = total_rows(table, table.totals)
            self.drop(rows, TOTALS)
            self.remarks += notes
        ways = given.ways(table)
        check_indexes(given.weight, given.frequency, given.time, *(x for w in ways for x in w))
        if given.frequencies(table) is not None:
            column = table.column(given.frequency, "frequency")
            f = column.numbers(column.names[0], strict=False)
            # A row with no frequency stands for an unknown number, so it is not merely a gap.
            good = (f >= 0) & (f < 2**53) & (f == np.floor(f))
            self.require(column, good, "frequency", "whole numbers, 0 or more", gaps=False)
            self.frequency = np.where(good, f, 0.0)
            self.drop(self.frequency == 0, self.ZERO.format("frequency"))
        if given.weight is not None:
            column = table.column(given.weight, "weight")
            self.weight = w = column.numbers(column.names[0], strict=False)
            if not within(w, 0, _LARGEST_WEIGHT):
                good = (w >= 0) & (w <= _LARGEST_WEIGHT)
                self.require(column, good, "weight", f"weights from 0 to {_LARGEST_WEIGHT:g}")
                self.weight = np.where(good, w, 0.0)
            self.drop(w == 0, self.ZERO.format("weight"))
            if isinstance(given.weight, str):
                self.remarks += code_notes(column.names[0], [extremes(self.weight)])
        self._ways = [[table.column(spec, "cluster") for spec in way] for way in ways]
        self._time = None if given.time is None else table.column(given.time, "time")
        for column in (x for way in self._ways for x in way):
            self.present(column)
            if column.holds_text(name := column.names[0]):
                self.remarks += spelling_notes(name, Levels.of(column, name)[1])
        if self._time is not None:
            self.present(self._time)

    def count(self, rows: Bools) -> int:
        """The observations that these rows stand for."""
        if self.frequency is None:
            return int(np.count_nonzero(rows))
        return round(float(self.frequency[rows].sum()))

    def drop(self, rows: Bools, reason: str) -> None:
        """Leave out these rows. The reason follows "Dropped 3 rows", as "with no exposure"."""
        if rows.any():
            self._reasons[reason] = self._reasons.get(reason, 0) + self.count(rows & ~self.gone)
            self.gone |= rows
            self._any_gone = True

    def reject(
        self, rows: Bools, reason: str, problem: Callable[[Bools], object], cause: str = ""
    ) -> None:
        """Refuse these rows, or drop them if the user has asked for that.

        ``problem`` words the fault for the rows that have it, and the way out is added here.
        Dropping is advised only for a few rows; ``cause`` is the likely reason for more.
        """
        if self.invalid != "drop" and (bad := rows & ~self.gone).any():
            count, total = self.count(bad), self.count(~self.gone)
            if count > max(5, total / 5) or count > max(1, total / 2):
                advice = f"That is {count:,} of {plural(total, 'row')}, too many to be slips. " + (
                    cause or "Check that this is the column meant, and how its values are written."
                )
            elif self.invalid is None:
                advice = "Correct the data."
            else:
                advice = (
                    "Correct the data, or leave such rows out with --invalid drop (invalid='drop')."
                )
            raise InputError(f"{problem(bad)} {advice}")
        self.drop(rows, reason)

    def require(
        self,
        column: Table | str,
        good: Bools,
        what: str,
        needed: str,
        advice: str = NA_ADVICE,
        *,
        cause: str = "",
        gaps: bool = True,
    ) -> None:
        """Reject the cells of a column that are not ``good``, and drop those that are missing.

        ``what`` is the column's role, as "outcome", and ``needed`` is what it must hold. With
        ``gaps=False`` a missing cell is rejected too.
        """
        table = self.table.select([column]) if isinstance(column, str) else column
        (name,) = table.names
        missing = table.missing(name) if gaps else np.zeros(len(table), bool)
        self.reject(
            ~good & ~missing,
            self.INVALID.format(what),
            lambda rows: table.refusal(name, rows, needed, advice),
            cause,
        )
        self.drop(missing, self.MISSING.format(what))

    def present(self, columns: Table | Iterable[str]) -> None:
        """Drop the rows that lack a value in any of these columns."""
        table = columns if isinstance(columns, Table) else self.table.select(columns)
        for name in table:
            self.drop(table.missing(name), self.NO_VALUE.format(name))

    @property
    def kept(self) -> Any:
        """What picks the kept rows of a table or array: a slice, which copies nothing, if all."""
        return np.flatnonzero(~self.gone) if self._any_gone else slice(None)

    def rows(self, *, every: bool = False) -> Rows:
        """The kept rows; or with ``every``, all of them, with frequency 0 for the dropped.

        During a bootstrap the frequencies are the resample's, so kept rows may have 0 too.
        """
        picked, size = slice(None) if every else self.kept, len(self.table)
        frequency = self.frequency if self.weighting.resampled is None else self.weighting.resampled
        weight, frequency = (np.ones(size) if x is None else x for x in (self.weight, frequency))
        if every and self._any_gone:
            frequency = np.where(self.gone, 0.0, frequency)
        cluster, names = clusters_of([[x.take(picked) for x in way] for way in self._ways])
        time = None if self._time is None else self._time.take(picked).times(self._time.names[0])
        return Rows(weight[picked], frequency[picked], cluster, names, time)

    def account(self, values: Array | None = None, names: Sequence[str] = ()) -> Account:
        """What became of the rows. The kept rows' ``values`` give it a ``Fingerprint``."""
        n = len(self.table)
        if self._any_gone or self.frequency is not None:
            n = self.count(~self.gone)
        mark = Fingerprint() if values is None else Fingerprint.of(self.rows(), values, names)
        reasons = {reason: count for reason, count in self._reasons.items() if count}
        return Account(n, reasons, tuple(self.remarks), mark)
