"""From a table to checked counts, offsets and design matrices."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from propriety._base.partitions import OnWorkers, Partitions, partition
from propriety._base.threads import parallel_map
from propriety._base.types import Bools, Floats, Ints
from propriety.data.codes import code_notes, extremes
from propriety.data.formula.design import Design
from propriety.data.formula.expressions import Interpreter, column_of, tree
from propriety.data.rows import Rows, Weighting
from propriety.data.screening import NA_ADVICE, Account, Screen
from propriety.data.table import Table
from propriety.models.counts.covariates import Covariates, Factor
from propriety.models.counts.tables import ask_about_frequencies

LARGEST_COUNT = 10**12
_LARGEST_VALUE = 1e150  # Its square is still finite.


@dataclass(frozen=True)
class Screened:
    """A partition's valid rows.

    Attributes:
        repeats: Their frequencies in the data itself, even during a bootstrap.
        y: Their counts.
        used: Which of them carry weight and lie in a clique of the rule.
    """

    table: Table
    rows: Rows
    repeats: Floats
    y: Floats
    used: Bools
    account: Account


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

    def covariates(
        self, table: Table, *, coded: bool = False, codes: Ints | None = None
    ) -> Covariates:
        """The rest of what screened rows hold; if ``coded``, with a large factor's ``codes``."""
        first, *others = self.designs
        factor = None
        if coded and (large := first.large_factor):
            codes = first.level_codes(table) if codes is None else codes
            factor = Factor(codes, large.start, large.size)
            first = large.rest
        matrices = [design.matrix(table) for design in (first, *others)]
        offset = np.zeros(len(table))
        if self.exposure is not None:
            offset = np.log(table.numbers(self.exposure))
        return Covariates(matrices, offset, self.largest(table), factor)

    def largest(self, table: Table) -> Floats:
        """The largest count possible in each row."""
        if isinstance(self.trials, str):
            return table.numbers(self.trials, strict=False)
        return np.full(len(table), np.inf if self.trials is None else float(self.trials))

    def screen(self, screen: Screen, table: Table, *, counts: bool = True, least: int = 0) -> None:
        """Check all that the model reads of a table, whose rows are those of the ``screen``."""

        def require(
            name: str, good: Bools, what: str, needed: str, advice: str = NA_ADVICE
        ) -> None:
            screen.require(table.select([name]), good, what, needed, advice)

        def computed(name: str, values: Floats, good: Bools, reason: str, needed: str) -> None:
            fault = f"{name} must be {needed}, but is"
            screen.reject(
                ~good, reason, lambda rows: f"{fault} {values[rows][0]:g} on {table.where(rows)}."
            )

        reader = Interpreter(table, {})
        y = reader.numbers(tree(self.count)) if counts else np.zeros(len(table))
        for name in (self.exposure, self.trials):
            if isinstance(name, str):
                reader.read[table.resolve(name)] = True
        measures = set(reader.read)
        values = [each for design in self.designs for each in design.ingredients(reader)]
        screen.present(table.select(reader.read))
        for name in (name for name, numeric in reader.read.items() if numeric):
            advice = NA_ADVICE + ("" if name in measures else f" For categories, write C({name}).")
            require(name, ~table.bad_cells(name), f"number for {name!r}", "numbers", advice)
        if counts:
            needed, good = f"whole numbers from {least} to 10^12", _whole(y, least)
            if (column := column_of(tree(self.count))) is None:
                computed("The count", y, good, "with an invalid count", needed)
            else:
                unseen = "A unit that was never seen cannot be in capture data."
                advice = unseen if least and (y == 0).any() else NA_ADVICE
                require(column, good, "count", f"counts, which are {needed}", advice)
        if self.exposure is not None:
            exposure = table.numbers(self.exposure, strict=False)
            if counts:  # An empty stratum says nothing of the rate.
                screen.drop((exposure == 0) & (y == 0), "with no exposure and no count")
            good = (exposure > 0) & np.isfinite(exposure)
            require(self.exposure, good, "exposure", "exposures above 0")
        trials = self.largest(table)
        if isinstance(self.trials, str):
            require(self.trials, _whole(trials, 0), "number of trials", "whole numbers of trials")
        needed = f"at most the number of trials ({self.trials})"
        computed("The count", y, y <= trials, "with more successes than trials", needed)
        for name, each in values:
            good = (each < _LARGEST_VALUE) & (each > -_LARGEST_VALUE)
            needed = "a finite number, under 10^150 in size"
            computed(name, each, good, f"where {name} is not finite", needed)

    def usable(self, table: Table, *, counts: bool = True) -> Bools:
        """Which rows of new data can be scored, or without ``counts`` predicted."""
        screen = Screen(table, invalid=self.invalid, totals=counts)
        self.screen(screen, table, counts=counts)
        return ~screen.gone

    def columns(self, table: Table) -> dict[str, bool]:
        """The columns that the model reads, and whether it reads each as numbers."""
        reader = Interpreter(table.take(slice(1)), {})
        reader.numbers(tree(self.count))
        for design in self.designs:
            list(design.ingredients(reader))
        named = (name for name in (self.exposure, self.trials) if isinstance(name, str))
        return reader.read | {table.resolve(name): True for name in named}

    def remarks(self, tables: Partitions[Table]) -> list[str]:
        """Notes on screened rows: codes for missing values, and categories that look misspelt."""
        found = tables.collect(_extremes, self)
        notes = [note for name in found[0] for note in code_notes(name, (x[name] for x in found))]
        return notes + [remark for design in self.designs for remark in design.remarks()]

    def learn(
        self, tables: Partitions[Table], weighting: Weighting, holds: Callable[[Floats], Bools]
    ) -> tuple[CountLayout, Partitions[Screened], Account]:
        """Screen every partition, and fix the designs' columns from the rows that remain.

        ``holds`` says which counts lie in a clique of the rule.
        """
        pieces = tables.map(_screened, self, weighting, holds)
        account, *rest = pieces.collect(operator.attrgetter("account"))
        account = sum(rest, account)
        account.require_rows()
        if not rest and weighting.frequency is None and not (self.exposure or self.trials):
            pieces.collect(_ask_about_frequencies, self, weighting)
        counted = pieces.map(operator.attrgetter("table", "repeats"))
        layout = replace(self, designs=tuple(design.learn(counted) for design in self.designs))
        remarks = layout.remarks(pieces.map(operator.attrgetter("table")))
        return layout, pieces, account + Account(remarks=tuple(remarks))


def tables_of(data: Any, weighting: Weighting) -> tuple[Partitions[Table], list[str]]:
    """The data as partitions of tables, and the columns that do not describe rows' weights."""
    parts = partition(data)
    if in_parts := isinstance(parts, OnWorkers):
        weighting.require_names()
    # A total is that of all the rows, so it cannot be told within a part of them.
    tables = parts.map(partial(Table.of, totals="keep" if in_parts else None))
    return tables, tables.collect(variables, weighting)[0]


def others(columns: Sequence[str], *taken: object) -> list[str]:
    """The columns that none of these names picks, in any of its spellings."""
    header = Table({name: np.empty(0) for name in columns})
    picked = {header.resolve(name) for name in taken if isinstance(name, str) and name in header}
    return [name for name in columns if name not in picked]


def variables(table: Table, weighting: Weighting | None = None) -> list[str]:
    """The columns that a full stop in a formula can stand for."""
    taken = [] if weighting is None else weighting.columns(table)
    # This is what pandas' reset_index leaves. Any other column of that name may be a measurement.
    if "index" in table.names and np.array_equal(table["index"], np.arange(len(table))):
        taken.append("index")
    return [name for name in table.names if name not in taken]


def _whole(values: Floats, least: int) -> Bools:
    return np.asarray(values == np.clip(np.floor(values), least, LARGEST_COUNT))


def _extremes(table: Table, layout: CountLayout) -> dict[str, set[float]]:
    # Exposures and numbers of trials range too widely for a large one to be suspect.
    read = replace(layout, exposure=None, trials=None).columns(table)
    columns = {name: table.numbers(name, strict=False) for name in read if read[name]}
    return dict(zip(columns, parallel_map(extremes, columns.values()), strict=True))


def _screened(
    table: Table, layout: CountLayout, weighting: Weighting, holds: Callable[[Floats], Bools]
) -> Screened:
    screen = Screen(table, weighting, layout.invalid, totals=True)
    layout.screen(screen, table)
    valid, rows, y = screen.kept, screen.rows(), layout.counts(table)
    repeats = np.ones(len(rows)) if screen.frequency is None else screen.frequency[valid]
    outside = np.zeros(len(table), bool)
    outside[valid] = ~holds(y[valid])
    screen.drop(outside, "with a count that the rule leaves out")
    used, account = ~outside[valid] & (rows.mass > 0), screen.account(y[screen.kept])
    return Screened(table.take(valid), rows, repeats, y[valid], used, account)


def _ask_about_frequencies(piece: Screened, layout: CountLayout, weighting: Weighting) -> None:
    table = piece.table
    unused = others(table.names, *layout.columns(table), *weighting.columns(table))
    ask_about_frequencies(table, piece.y, unused)
