"""From a table to checked counts, offsets and design matrices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.partitions import Partitions, partition
from propriety._base.types import Bools, Floats
from propriety.data.formula.design import Counted, Design
from propriety.data.formula.expressions import Interpreter, column_of, tree
from propriety.data.rows import Rows, Weighting
from propriety.data.table import Table
from propriety.models.counts.families import Predictors

LARGEST_COUNT = 10**12
_LARGEST_VALUE = 1e150  # Its square is still finite.
_DROP = "Correct the data, or leave such rows out with --invalid drop (invalid='drop')."
_OR_CATEGORIES = (
    "Correct the data, declare a code for missing values with --na VALUE (na= in read_table), or "
    "leave such rows out with --invalid drop (invalid='drop'). For categories, write C({})."
)


@dataclass(frozen=True)
class Covariates:
    """Everything about some rows but their counts.

    Attributes:
        matrices: The design matrix of each of the family's predictors.
        offset: The log of the exposure.
        trials: The largest count possible.
    """

    matrices: Sequence[Floats]
    offset: Floats
    trials: Floats

    def predictors(self, theta: Floats) -> Predictors:
        """The predictors at these parameters."""
        ends = np.cumsum([matrix.shape[1] for matrix in self.matrices])
        parts = zip(self.matrices, np.split(theta, ends[:-1]), strict=True)
        values = np.array([matrix @ part for matrix, part in parts])
        values[0] += self.offset
        return Predictors(values.T, self.trials)

    def take(self, rows: Any) -> Covariates:
        """These rows only."""
        return Covariates([m[rows] for m in self.matrices], self.offset[rows], self.trials[rows])


@dataclass(frozen=True)
class Screened:
    """A partition's usable rows, and the number left out for each reason.

    ``repeats`` are the frequencies in the data itself, even during a bootstrap.
    """

    table: Table
    rows: Rows
    repeats: Floats
    dropped: Counter[str]


@dataclass(frozen=True)
class CountLayout:
    """How a count model reads a table.

    Attributes:
        count: The expression for the count.
        designs: The design of each of the family's predictors.
        exposure: The column of exposures, if there is one.
        trials: The column that holds the largest count possible, or that number.
        invalid: Whether to "refuse" or "drop" rows that cannot be used.
    """

    count: str
    designs: tuple[Design, ...]
    exposure: str | None = None
    trials: str | int | None = None
    invalid: str = "refuse"

    @property
    def constant(self) -> bool:
        """Whether every row has the same distribution."""
        columns = isinstance(self.exposure, str) or isinstance(self.trials, str)
        return not columns and not any(design.sources for design in self.designs)

    def counts(self, table: Table) -> Floats:
        """The counts of screened rows."""
        return Interpreter(table, {}).numbers(tree(self.count))

    def covariates(self, table: Table) -> Covariates:
        """The rest of what screened rows hold."""
        matrices = [np.asfortranarray(design.matrix(table)) for design in self.designs]
        offset = np.zeros(len(table))
        if self.exposure is not None:
            offset = np.log(table.numbers(self.exposure))
        return Covariates(matrices, offset, self.largest(table))

    def largest(self, table: Table) -> Floats:
        """The largest count possible in each row."""
        if isinstance(self.trials, str):
            return table.numbers(self.trials, strict=False)
        return np.full(len(table), np.inf if self.trials is None else float(self.trials))

    def screen(
        self, table: Table, used: Bools | None = None, *, counts: bool = True, least: int = 0
    ) -> tuple[Bools, Counter[str]]:
        """Which of the ``used`` rows are fit for use, and why the others are not."""
        keep = np.ones(len(table), bool) if used is None else used.copy()
        dropped = Counter[str]()
        for reason, bad, refusal in self._faults(table, counts, least):
            if (bad := bad & keep).any():
                if refusal is not None and self.invalid != "drop":
                    raise refusal(bad)
                dropped[reason] += int(bad.sum())
                keep &= ~bad
        return keep, dropped

    def _faults(self, table: Table, counts: bool, least: int) -> Iterator[tuple[str, Bools, Any]]:
        """Each fault: its reason, its rows, and how to refuse it unless it is merely a gap."""

        def refusing(name: str, needed: str, *advice: str) -> Any:
            return lambda rows: table.refusal(name, rows, needed, *advice)

        def computed(name: str, values: Floats, needed: str) -> Any:
            return lambda rows: InputError(
                f"{name} must be {needed}, but is {values[rows][0]:g} on {table.where(rows)}. "
                + _DROP
            )

        reader = Interpreter(table, {})
        y = reader.numbers(tree(self.count)) if counts else np.zeros(len(table))
        for name in (self.exposure, self.trials):
            if isinstance(name, str):
                reader.read[table.resolve(name)] = True
        measures = set(reader.read)
        values = [each for design in self.designs for each in design.ingredients(reader)]
        for name in reader.read:
            yield f"with no value for {name!r}", table.missing(name), None
        for name in (name for name, numeric in reader.read.items() if numeric):
            advice = [] if name in measures else [_OR_CATEGORIES.format(name)]
            refusal = refusing(name, "numbers", *advice)
            yield f"where {name!r} is not a number", table.bad_cells(name), refusal
        if counts:
            needed = f"whole numbers from {least} to 10^12"
            column = column_of(tree(self.count))
            refusal = computed("The count", y, needed)
            if column is not None:
                refusal = refusing(column, f"counts, which are {needed}", _DROP)
                unseen = f"A unit that was never seen cannot be in capture data. {_DROP}"
                never = refusing(column, "counts of 1 or more", unseen)
                yield "with a count of 0", (y == 0) & (least > 0), never
            yield "with a negative, fractional or huge count", ~_whole(y, least), refusal
        if self.exposure is not None:
            exposure = table.numbers(self.exposure, strict=False)
            if counts:  # An empty stratum says nothing of the rate.
                yield "with no exposure and no count", (exposure == 0) & (y == 0), None
            refusal = refusing(self.exposure, "exposures above 0")
            yield "with no positive exposure", ~((exposure > 0) & np.isfinite(exposure)), refusal
        trials = self.largest(table)
        if isinstance(self.trials, str):
            refusal = refusing(self.trials, "whole numbers of trials")
            yield "with no whole number of trials", ~_whole(trials, 0), refusal
        refusal = computed("The count", y, f"at most the number of trials ({self.trials})")
        yield "with more successes than trials", y > trials, refusal
        for name, each in values:
            refusal = computed(name, each, "a finite number, under 10^150 in size")
            finite = (each < _LARGEST_VALUE) & (each > -_LARGEST_VALUE)
            yield f"where {name} is not finite", ~finite, refusal

    def columns(self, table: Table) -> list[str]:
        """The columns that the count, the covariates and the exposure read."""
        reader = Interpreter(table.take(slice(1)), {})
        reader.numbers(tree(self.count))
        for design in self.designs:
            list(design.ingredients(reader))
        return [*reader.read, *([] if self.exposure is None else [table.resolve(self.exposure)])]

    def learn(
        self, tables: Partitions[Table], weighting: Weighting
    ) -> tuple[CountLayout, Partitions[Screened], Counter[str]]:
        """Screen every partition, and fix the designs' columns from the rows that remain."""
        pieces = tables.map(_screened, self, weighting)
        sizes, reasons = zip(*pieces.collect(_outcome), strict=True)
        dropped = sum(reasons, Counter[str]())
        if not any(sizes):
            why = [f"Dropped {count:,} {reason}." for reason, count in dropped.items()]
            raise InputError(" ".join(["There are no rows to use.", *why]))
        counted = pieces.map(_counted)
        return replace(self, designs=tuple(d.learn(counted) for d in self.designs)), pieces, dropped


def tables_of(data: Any, weighting: Weighting) -> tuple[Partitions[Table], list[str]]:
    """The data as partitions of tables, and the columns that do not describe rows' weights."""
    tables = partition(data).map(Table.of)
    found = tables.collect(_variables, weighting)
    specs = (weighting.weight, weighting.frequency, weighting.resampled)
    if len(found) > 1 and any(not isinstance(spec, str | None) for spec in specs):
        raise InputError("With partitioned data, give weight and frequency as columns' names.")
    return tables, found[0]


def others(columns: Sequence[str], *taken: object) -> list[str]:
    """The columns that none of these names picks, in any of its spellings."""
    header = Table({name: np.empty(0) for name in columns})
    picked = {header.resolve(name) for name in taken if isinstance(name, str) and name in header}
    return [name for name in columns if name not in picked]


def _variables(table: Table, weighting: Weighting) -> list[str]:
    taken = weighting.columns(table)
    return [name for name in table.names if name not in taken]


def _whole(values: Floats, least: int) -> Bools:
    return np.asarray(values == np.clip(np.floor(values), least, LARGEST_COUNT))


def _screened(table: Table, layout: CountLayout, weighting: Weighting) -> Screened:
    rows = weighting.rows(table)
    own = rows if weighting.resampled is None else replace(weighting, resampled=None).rows(table)
    keep, dropped = layout.screen(table, own.mass > 0)
    if keep.all():
        return Screened(table, rows, own.frequency, dropped)
    return Screened(table.take(keep), rows.take(keep), own.frequency[keep], dropped)


def _outcome(piece: Screened) -> tuple[int, Counter[str]]:
    return len(piece.table), piece.dropped


def _counted(piece: Screened) -> Counted:
    return piece.table, piece.repeats
