"""The units that were caught, from a frequency table, a row a unit or a row a capture."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.partitions import InMemory
from propriety._base.threads import require_memory
from propriety._base.types import Bools, Floats, Ints
from propriety.data.formula.design import Design
from propriety.data.formula.syntax import Formula, column_source, parse
from propriety.data.rows import Weighting
from propriety.data.table import Table
from propriety.models.counts.reading import CountLayout, Covariates, others


@dataclass(frozen=True)
class Columns:
    """What the user said about the table; see ``population_size``."""

    count: str | None
    frequency: str | None
    id: str | None
    formula: str | None
    exposure: str | None
    by: str | None
    invalid: str


@dataclass(frozen=True)
class Units:
    """A row for each distinct kind of unit, so that every layout of the data gives the same rows.

    Attributes:
        y: The times that each was caught.
        frequency: The units of that kind.
        stratum: Each row's place in ``strata``; 0 if there are none.
    """

    table: Table
    layout: CountLayout
    y: Floats
    frequency: Floats
    covariates: Covariates
    stratum: Ints
    strata: tuple[str, ...]
    dropped: int
    notes: tuple[str, ...]

    @property
    def design(self) -> Design:
        """The design of the log of the capture rate."""
        return self.layout.designs[0]

    def parts(self) -> list[Bools]:
        """The rows of the whole population, and then those of each stratum."""
        return [self.stratum >= 0, *(self.stratum == i for i in range(len(self.strata)))]


def read_units(table: Table, given: Columns) -> Units:
    """Check a table, and gather its rows."""
    notes: list[str] = []
    formula = _formula(table, given)
    count = formula.response or (given.count and column_source(given.count))
    if not count and given.id is None:
        raise InputError(
            "Say which column holds the times that each unit was caught, with --count COL "
            "(count=), or for a row a capture which holds the unit, with --id COL (id=). The "
            f"columns are {listing(map(repr, table.names), 20)}."
        )
    counts = CountLayout(count or "1", (), invalid=given.invalid)
    design = Design.of(formula, InMemory([table]))
    layout = CountLayout("1", (design,), formula.exposure(given.exposure), invalid=given.invalid)
    read = layout.columns(table)
    traits = list(dict.fromkeys([*read, *([table.resolve(given.by)] if given.by else [])]))

    frequency = Weighting(frequency=given.frequency).rows(table).frequency
    dropped = Counter[str]()
    complete = _complete(table, frequency > 0, counts.columns(table), given.invalid, dropped)
    keep, unusable = counts.screen(table, complete, least=int(given.id is None))
    dropped += unusable
    table, frequency = table.take(keep), frequency[keep]
    y = counts.counts(table)
    if given.id is not None:
        table, y = _from_log(table, y * frequency, given, traits, dropped, notes)
        frequency = np.ones(len(y))
    elif given.frequency is None:
        unused = others(table.names, given.count, *formula.counted, *traits)
        _refuse_frequency_table(table, y, table.groups(traits), unused)

    complete = _complete(table, frequency > 0, traits, given.invalid, dropped)
    keep, unusable = layout.screen(table, complete, counts=False)
    dropped += unusable
    notes += [f"Dropped {plural(n, 'row')} {why}." for why, n in dropped.items() if n]
    if not keep.any():
        raise InputError(" ".join(["There are no captures to use.", *notes]))
    if lost := frequency[~keep].sum():
        notes.append(f"The sizes leave out {plural(lost, 'unit')} seen, and the unseen like them.")
    table, y, frequency = table.take(keep), y[keep], frequency[keep]

    kind = table.groups(traits) * len(y) + np.unique(y, return_inverse=True)[1]
    _, first, kind = np.unique(kind, return_index=True, return_inverse=True)
    table, y, frequency = table.take(first), y[first], np.bincount(kind, frequency).astype(float)
    design = layout.designs[0].learn(InMemory([(table, frequency)]))
    layout = replace(layout, designs=(design,))
    require_memory(80.0 * len(y) * len(design.names), f"A design of {len(y):,} rows")
    notes += design.remarks()

    stratum, labels = table.categories(given.by) if given.by else (np.zeros(len(y), np.intp), [])
    if len(labels) > 1 and given.by and table.resolve(given.by) not in read:
        notes.append(
            f"{given.by} is not in the formula, so the sizes of its strata assume that it has no "
            "effect of its own on the capture rate."
        )
    return Units(
        table,
        layout,
        y,
        frequency,
        layout.covariates(table),
        stratum,
        tuple(map(str, labels)),
        dropped.total(),
        tuple(notes),
    )


def _formula(table: Table, given: Columns) -> Formula:
    """The user's formula; without one, a rate for each stratum."""
    if given.formula is None and given.by and len(table.categories(given.by)[1]) > 1:
        name = table.resolve(given.by)
        return Formula(None, ((), (name,)), {name: f"C({column_source(name)})"})
    free = others(table.names, given.count, given.frequency, given.id, given.exposure)
    formula = parse("1" if given.formula is None else given.formula, free)
    if given.count and formula.counted and others([table.resolve(given.count)], *formula.counted):
        raise InputError(
            f"The counts are given twice, as {given.count!r} and on the left of ~. Give the "
            "formula as 'a + b'."
        )
    return formula


def _from_log(
    table: Table,
    captures: Floats,
    given: Columns,
    traits: list[str],
    dropped: Counter[str],
    notes: list[str],
) -> tuple[Table, Floats]:
    """Each unit's most complete row, and its captures."""
    assert given.id is not None
    unit, labels = table.categories(given.id)
    dropped[f"with no value for {table.resolve(given.id)!r}"] += int((unit < 0).sum())
    dropped["with no capture"] += int(((unit >= 0) & (captures == 0)).sum())
    keep = (unit >= 0) & (captures > 0)
    table, unit, captures = table.take(keep), unit[keep], captures[keep]
    folded = Counter(str(label).casefold() for label in labels)
    if alike := [label for label in labels if folded[str(label).casefold()] > 1]:
        notes.append(f"Ids that differ only in case are separate units: {listing(alike)}.")
    gaps = np.zeros(len(table))
    for name in traits:
        codes, values = table.categories(name)
        gaps += codes < 0
        top = np.full(len(labels), -1)
        np.maximum.at(top, unit, codes)
        if (differs := (codes >= 0) & (codes != top[unit])).any():
            one = unit[differs][0]
            raise InputError(
                f"Column {name!r} must be the same for every capture of a unit, but for "
                f"{labels[one]!r:.60} it is {values[codes[differs][0]]!r:.60} and "
                f"{values[top[one]]!r:.60}, on {table.where(unit == one)}. Give each unit one "
                "value, such as that at its first capture."
            )
    order = np.lexsort((gaps, unit))
    present, first = np.unique(unit[order], return_index=True)
    return table.take(order[first]), np.bincount(unit, captures)[present].astype(float)


def _complete(
    table: Table, used: Bools, names: list[str], invalid: str, dropped: Counter[str]
) -> Bools:
    """The rows with no gap. The rest belong to the population too, so are not just dropped."""
    complete = used.copy()
    for name in names:
        gaps = table.missing(name) & complete
        if gaps.any() and invalid != "drop":
            raise InputError(
                f"Column {name!r} has no value on {table.where(gaps)}. Leaving those units out "
                "would make the population too small. Fill the cells in (a covariate can have a "
                "category for them), or size the rest alone with --invalid drop (invalid='drop')."
            )
        dropped[f"with no value for {name!r}"] += int(gaps.sum())
        complete &= ~gaps
    return complete


def _refuse_frequency_table(table: Table, y: Floats, group: Ints, unused: list[str]) -> None:
    """Read as a row a unit, a frequency table would give a population of a handful."""
    if not unused or not np.isin([1, 2, 3], y).all():
        return
    groups = len(np.unique(group))
    if np.count_nonzero(y == 1) != groups or 2 * np.count_nonzero(y == 2) <= groups:
        return
    order = np.lexsort((y, group))
    within = np.diff(group[order]) == 0
    if (np.diff(y[order])[within] == 0).any() or 2 * within.sum() < len(y):
        return
    for name in (name for name in unused if table.kind(name) == "number"):
        values = table.numbers(name)[order]
        falls = (np.diff(values)[within] < 0).any()
        if (values % 1 == 0).all() and values.max() > len(y) and falls:
            raise InputError(
                f"No count is repeated, so this looks like a frequency table. Add --frequency "
                f"{name} (frequency={name!r}). If each row is one unit, remove that column."
            )
