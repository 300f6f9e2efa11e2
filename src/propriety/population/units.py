"""The units that were caught, from a frequency table, a row a unit or a row a capture."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.limits import require_memory
from propriety._base.partitions import InMemory
from propriety._base.types import Bools, Floats, Ints
from propriety.data.codes import require_whole_ids, spelling_notes
from propriety.data.formula.design import Design
from propriety.data.formula.syntax import Formula, column_source, parse
from propriety.data.levels import Levels
from propriety.data.rows import Rows, Weighting, clusters_of
from propriety.data.screening import Screen
from propriety.data.table import Table
from propriety.models.counts.covariates import Covariates
from propriety.models.counts.reading import CountLayout, others, variables
from propriety.models.counts.tables import ask_about_frequencies
from propriety.population.histories import point_to_lists
from propriety.population.laws import BinomialLaw, NaturalLaw, PoissonLaw


@dataclass(frozen=True)
class Columns:
    """What the user said about the table; see ``population_size``."""

    count: str | None
    frequency: str | int | None
    id: str | None
    formula: str | None
    exposure: str | None
    by: str | None
    invalid: str
    cluster: Sequence[Sequence[str]] = ()
    occasions: int | None = None
    mistyped: bool = False

    @property
    def own_rates(self) -> bool:
        """Whether the strata can be fitted apart: no covariate or cluster joins them."""
        return self.formula is None and not self.cluster


@dataclass(frozen=True)
class CapturedUnits:
    """A row for each distinct kind of unit, so that every layout of the data gives the same rows.

    Attributes:
        y: The times that each was caught.
        rows: The number of units of that kind, and their cluster.
        stratum: Each row's place in ``strata``; 0 if there are none.
        by: The column of the strata.
        own_rates: Whether each stratum has a rate of its own, which the design then leaves out.
        mistyped: Whether single captures may be no real units.
    """

    table: Table
    layout: CountLayout
    y: Floats
    rows: Rows
    covariates: Covariates
    stratum: Ints
    strata: tuple[str, ...]
    by: str | None
    own_rates: bool
    occasions: int | None
    mistyped: bool
    dropped: int
    notes: tuple[str, ...]

    @property
    def frequency(self) -> Floats:
        """The units of each kind."""
        return self.rows.frequency

    @property
    def real(self) -> Floats:
        """Those of them that are known to be real."""
        return self.frequency * (self.y > self.mistyped)

    @property
    def clustered(self) -> bool:
        """Whether clusters were declared."""
        return self.rows.cluster is not None

    @property
    def law(self) -> NaturalLaw:
        """The family of one unit's captures."""
        return PoissonLaw() if self.occasions is None else BinomialLaw(self.occasions)

    @property
    def design(self) -> Design:
        """The design of the log of the capture rate."""
        return self.layout.designs[0]

    @property
    def factors(self) -> tuple[str, ...]:
        """The variables that the capture rate depends on."""
        separate = self.own_rates and len(self.strata) > 1
        return (str(self.by),) if separate else tuple(self.design.sources)

    def totals(self, values: Floats) -> Floats:
        """The sum of the rows' values in the whole population, and then in each stratum."""
        return np.append(values.sum(), np.bincount(self.stratum, values)[: len(self.strata)])


def read_units(table: Table, given: Columns) -> CapturedUnits:
    """Check a table, and gather its rows."""
    notes: list[str] = []
    formula = _formula(table, given)
    count = formula.response or (given.count and column_source(given.count))
    if not count and given.id is None:
        point_to_lists(table, table.names)
        raise InputError(
            "Say which column holds the times that each unit was caught, with --count COL "
            "(count=), or for a row a capture which holds the unit, with --id COL (id=). For a "
            "column of 0 and 1 for each list or occasion, name them with --lists A,B,C (lists=). "
            f"The columns are {listing(map(repr, table.names), 20)}."
        )
    counts = CountLayout(count or "1", (), invalid=given.invalid)
    design = Design.of(formula, InMemory([table]))
    exposure = formula.exposure(given.exposure)
    if exposure and given.occasions:
        raise InputError("Fixed occasions take no exposure. Give it as a covariate in the formula.")
    layout = CountLayout("1", (design,), exposure, given.occasions, given.invalid)
    read, by = layout.columns(table), given.by and table.resolve(given.by)
    clusters = [table.resolve(name) for way in given.cluster for name in way]
    traits = list(dict.fromkeys([*read, *([by] if by else []), *clusters]))
    if given.id is None and given.occasions is None:
        y = counts.counts(table)
        valid = None if (y <= 1).all() else y
        point_to_lists(table, others(table.names, *traits), valid, plain=given.frequency is None)

    screen = Screen(table, Weighting(frequency=given.frequency), given.invalid, totals=True)
    _require_values(screen, table, counts.columns(table))
    counts.screen(screen, table, least=int(given.id is None))
    y = counts.counts(table)
    if given.id is not None:
        screen.present([given.id])
        screen.drop(y == 0, "with no capture")
    account, frequency = screen.account(), screen.rows().frequency
    table, y = table.take(screen.kept), y[screen.kept]
    notes += counts.remarks(InMemory([table]))
    if given.id is not None:
        table, y = _from_log(table, y * frequency, given.id, traits, notes)
        frequency = np.ones(len(y))
        if (y == 1).all():
            point_to_lists(table, others(table.names, given.id, *traits))
    elif given.frequency is None:
        unused = others(table.names, *counts.columns(table), *traits)
        ask_about_frequencies(table, y, unused, captures=True)

    # Covariates belong to units, so they are checked once a log's captures have been gathered.
    screen = Screen(len(table), Weighting(frequency=frequency), given.invalid)
    _require_values(screen, table, traits)
    layout.screen(screen, table, counts=False)
    screen.reject(
        y > (given.occasions or np.inf),
        "with more captures than occasions",
        lambda rows: (
            f"A unit can be caught at most once on each of {given.occasions} occasions, but the "
            f"one on {table.where([int(rows.argmax())])} was caught {y[rows][0]:g} times."
        ),
    )
    account = replace(account, n=0) + screen.account()
    account.require_rows("capture", "use")
    if lost := screen.count(screen.gone):
        notes.append(f"The sizes leave out {plural(lost, 'unit')} seen, and the unseen like them.")
    table, y, frequency = table.take(screen.kept), y[screen.kept], frequency[screen.kept]

    kind = table.groups(traits) * len(y) + np.unique(y, return_inverse=True)[1]
    _, first, kind = np.unique(kind, return_index=True, return_inverse=True)
    table, y, frequency = table.take(first), y[first], np.bincount(kind, frequency).astype(float)
    design = layout.designs[0].learn(InMemory([(table, frequency)]))
    layout = replace(layout, designs=(design,))
    require_memory(80.0 * len(y) * len(design.names), f"A design of {len(y):,} rows")
    notes += layout.remarks(InMemory([table]))

    stratum, labels = Levels.of(table, by) if by else (np.zeros(len(y), np.intp), ())
    if len(labels) > 1 and by not in read and not given.own_rates:
        notes.append(
            f"{given.by} is not in the formula, so the sizes of its strata assume that it has no "
            "effect of its own on the capture rate."
        )
    ways = [[table.select([name]) for name in way] for way in given.cluster]
    return CapturedUnits(
        table,
        layout,
        y,
        Rows(np.ones(len(y)), frequency, *clusters_of(ways)),
        layout.covariates(table),
        stratum,
        tuple(map(str, labels)),
        by,
        given.own_rates,
        given.occasions,
        given.mistyped,
        account.dropped,
        (*account.notes(), *notes),
    )


def _formula(table: Table, given: Columns) -> Formula:
    """The user's formula; without one, a rate for each stratum if clusters join them."""
    joined = given.formula is None and given.cluster
    if joined and given.by and len(Levels.of(table, given.by)[1]) > 1:
        name = table.resolve(given.by)
        return Formula(None, ((), (name,)), {name: f"C({column_source(name)})"})
    free = others(variables(table), given.count, given.frequency, given.id, given.exposure)
    formula = parse("1" if given.formula is None else given.formula, free)
    if given.count and formula.counted and others([table.resolve(given.count)], *formula.counted):
        raise InputError(
            f"The counts are given twice, as {given.count!r} and on the left of ~. Give the "
            "formula as 'a + b'."
        )
    return formula


def _from_log(
    table: Table, captures: Floats, id: str, traits: list[str], notes: list[str]
) -> tuple[Table, Floats]:
    """Each unit's most complete row, and its captures."""
    unit, labels = table.categories(id)
    require_whole_ids(table.resolve(id), labels)
    notes += spelling_notes(table.resolve(id), labels)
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


def _require_values(screen: Screen, table: Table, names: Iterable[str]) -> None:
    """Units with a gap belong to the population too, so they are not just dropped."""

    def problem(name: str, rows: Bools) -> str:
        return (
            f"Column {name!r} has no value on {table.where(rows)}. Leaving those units out would "
            "make the population too small; a covariate can have a category for them."
        )

    for name in names:
        cause = "To size the rest alone, take those rows out of the data."
        screen.reject(
            table.missing(name), f"with no value for {name!r}", partial(problem, name), cause
        )
