"""Dependence between cases that the user did not declare."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from propriety._base.errors import InputError
from propriety._base.ranks import centred_ranks
from propriety._base.types import Array, Floats, Ints
from propriety.data.table import Table
from propriety.fitting.dependence import Bartlett, Clustered, Dependence, combined, design_of
from propriety.fitting.means import Sample
from propriety.forecasts.inputs.cases import Cases

# A sign counts if it would widen a standard error by a tenth, and independent cases would show any
# sign so strong in about 1 comparison in 100.
_LEAST_RATIO = 1.1**2
_FALSE_ALARMS = 0.01
# A few large groups can double a variance and still not reach that, so they get 1 in 20.
_FEW_GROUPS, _FALSE_ALARMS_OF_FEW = 30, 0.05
_LAGS = 4
_FEWEST_GROUPS, _FEWEST_TIMES = 3, 10
_MOST_COLUMNS = 30


class Suspect(NamedTuple):
    """A way in which cases might be dependent.

    Attributes:
        kind: Groups by a column or by file, or a series along a column's dates or along the rows.
        column: The column, if there is one.
        unit: Each case's group or time, counted from 0; None for the rows.
    """

    kind: Literal["groups", "files", "dates", "rows"]
    column: str | None = None
    unit: Ints | None = None

    @property
    def serial(self) -> bool:
        """Whether it is a series."""
        return self.kind in ("dates", "rows")

    def way(self, share: Floats, rows: Ints | slice = slice(None)) -> Dependence:
        """The assumption that allows for it, among all the cases or some."""
        unit = np.arange(len(share)) if self.unit is None else self.unit[rows]
        return design_of(share, time=unit) if self.serial else design_of(share, cluster=unit)


def suspects_in(table: Table) -> Iterator[Suspect]:
    """What the columns and files of a table with a row a case suggest.

    A column of text, dates or whole numbers may hold clusters, and dates may be a series.
    """
    for name in table.names[:_MOST_COLUMNS]:
        try:
            kind = table.kind(name)
        except InputError:  # An unused column need not be readable, as when its name is repeated.
            continue
        if kind == "time":
            with contextlib.suppress(InputError):  # No one asked for these dates to be read.
                times, unit = np.unique(table.times(name), return_inverse=True)
                if len(times) >= _FEWEST_TIMES:
                    yield Suspect("dates", name, unit)
        if kind in ("text", "time") or (kind == "number" and _whole(table, name)):
            codes = table.categories(name)[0]
            # Cases with no value are not a group: each stands alone.
            codes = np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)
            present = np.bincount(codes) > 0
            if _FEWEST_GROUPS <= present.sum() < len(codes):
                yield Suspect("groups", name, (np.cumsum(present) - 1)[codes])
    if table.files is not None and (files := _file_codes(table, {})).max() >= _FEWEST_GROUPS - 1:
        yield Suspect("files", None, files)


def _whole(table: Table, name: str) -> bool:
    labels = table.select([name]).take(slice(1000)).categories(name)[1]
    return all(isinstance(label, int) for label in labels)


def _file_codes(table: Table, known: dict[str, int]) -> Ints:
    """A number for each row's file. New names are added to ``known``."""
    if (files := table.files) is None:
        return np.zeros(len(table), np.intp)
    starts = np.flatnonzero(np.append(True, files[1:] != files[:-1]))
    codes = [known.setdefault(name, len(known)) for name in files[starts]]
    return np.repeat(codes, np.diff(starts, append=len(files)))


def suspects(
    cases: Cases, table: Table | None, used: Iterable[object], *, repeated: bool = False
) -> list[Suspect]:
    """Each unused column that orders or groups the cases, their files, and their rows' order.

    A column that only renames the outcome is no suspect. Nor is the order of rows that are sorted
    by outcome or by forecast, or ``repeated`` by a frequency.
    """
    found = []
    if table is not None:
        taken = {table.resolve(name) for name in used if isinstance(name, str) and name in table}
        names = [name for name in (*table.index_names, *table) if name not in taken][:_MOST_COLUMNS]
        if names or table.files is not None:
            unused = table.select(names).take(_positions(cases, table))
            found = [x for x in suspects_in(unused) if not _renames(x, cases.outcome)]
    return found if repeated or _sorted(cases) else [*found, Suspect("rows")]


def _positions(cases: Cases, table: Table) -> Ints:
    """The row of the table that each case came from."""
    known: dict[str, int] = {}
    every, own = (
        (_file_codes(x, known) << 40) + x.row_numbers(np.arange(len(x)))
        for x in (table, next(iter(cases.places.values())))
    )
    order = every.argsort(kind="stable")
    return np.asarray(order[every[order].searchsorted(own).clip(max=len(order) - 1)])


def _renames(suspect: Suspect, outcome: Array) -> bool:
    assert suspect.unit is not None
    shown = np.zeros(suspect.unit.max() + 1, outcome.dtype)
    shown[suspect.unit] = outcome
    return len(np.unique(shown)) == len(shown) and bool((shown[suspect.unit] == outcome).all())


def _sorted(cases: Cases) -> bool:
    """Whether the outcomes or some forecasts only rise or only fall, in a thousand even steps."""
    some = slice(None, None, len(cases) // 1000 + 1)
    columns = [cases.outcome[some].astype(float)]
    if cases.binary:
        columns += [cases.forecast(name).take(some).chance() for name in cases.forecasts]
    steps = np.diff(columns)
    return bool(((steps > 0).any(axis=1) != (steps < 0).any(axis=1)).any())


def _between_groups(values: Floats, group: Ints) -> float:
    """The p-value of the analysis of variance of the values' ranks."""
    from scipy.special import fdtrc

    ranks, sizes = centred_ranks(values), np.bincount(group)
    groups = np.count_nonzero(sizes)
    between = (np.bincount(group, ranks) ** 2 / np.maximum(sizes, 1)).sum()
    if not 1 < groups < len(ranks) or not between:
        return 1.0
    within = max(np.square(ranks).sum() - between, 1e-12 * between)
    df = groups - 1, len(ranks) - groups
    return float(fdtrc(*df, between / within * df[1] / df[0]))


def _along_series(values: Floats, probe: Bartlett) -> float:
    """The p-value of the ratio of Bartlett's variance of the ranks to their plain one.

    Under independence it has mean 1 and variance 4·pairs/n², like χ²/df, where ``pairs`` sums the
    squared weights of the pairs of different cases.
    """
    from scipy.special import chdtrc

    ranks, sizes = centred_ranks(values), probe.sums(np.ones(len(values)))
    pairs = sizes @ (sizes - 1) / 2
    pairs += sum((1 - k / (_LAGS + 1)) ** 2 * sizes[k:] @ sizes[:-k] for k in range(1, _LAGS + 1))
    df = len(ranks) ** 2 / (2 * pairs)
    return float(chdtrc(df, df * probe.variance(ranks) / np.square(ranks).sum()))


def _sign_alone(suspect: Suspect, sample: Sample, alarms: float) -> float:
    """The factor on the variance of independent cases; 0 if chance may explain it."""
    x, unit = sample.influence, suspect.unit
    units = len(x) if unit is None else int(unit.max()) + 1
    if suspect.serial:
        probe = Bartlett(unit, units, math.inf, lags=_LAGS)
        ratio = probe.variance(x) / sample.squares if units >= _FEWEST_TIMES else 0.0
        return ratio if ratio > _LEAST_RATIO and _along_series(x, probe) < alarms else 0.0
    assert unit is not None
    ratio = Clustered(unit, units, units - 1).variance(x) / sample.squares
    return ratio if ratio > _LEAST_RATIO and _between_groups(x, unit) < alarms else 0.0


def _sign_beyond(
    suspect: Suspect, sample: Sample, alarms: float, ways: Sequence[Dependence], share: Floats
) -> float:
    """The factor on the variance under these ways; 0 if they or chance may explain it.

    The suspect's groups, or runs of its times, must hold alike parts of *different* clusters.
    """
    if suspect.unit is None or (suspect.serial and not all(type(x) is Clustered for x in ways)):
        return 0.0
    x, group = sample.influence, suspect.unit // (_LAGS + 1 if suspect.serial else 1)
    for way in ways:
        assert way.partition is not None
        names, cell = np.unique(group * len(x) + way.partition, return_inverse=True)
        if _between_groups(np.asarray(np.bincount(cell, x), float), names // len(x)) >= alarms:
            return 0.0
    before, after = (
        combined(share, each).variance(x) for each in (ways, [*ways, suspect.way(share)])
    )
    return after / before if after > _LEAST_RATIO * before > 0 else 0.0


def _is_a_scale(suspect: Suspect, sample: Sample) -> bool:
    """Three groups that all favour one side are likelier low, middle and high than three sites."""
    if suspect.unit is None or suspect.unit.max() >= _FEWEST_GROUPS:
        return False
    means = np.bincount(suspect.unit, sample.centred) / np.bincount(suspect.unit)
    return bool(((sample.mean + sample.unit * means) * sample.mean > 0).all())


def undeclared(
    samples: Sequence[Sample],
    candidates: Sequence[Suspect],
    declared: Sequence[Dependence],
    share: Floats,
) -> list[Suspect]:
    """The strongest sign of dependence beyond the declared ways, and then one more beyond that.

    Significance is judged on ranks, since a few cases often carry most of a score difference.
    """
    samples = [sample for sample in samples if sample.unit]
    few = [x.unit is not None and not x.serial and x.unit.max() < _FEW_GROUPS for x in candidates]
    found: list[Suspect] = []
    for _ in range(2):
        ways = [*declared, *(x.way(share) for x in found)]
        strongest, ratio = None, 0.0
        for suspect, small in zip(candidates, few, strict=True):
            for sample in samples:
                if any(suspect is x for x in found) or _is_a_scale(suspect, sample):
                    continue
                alarms = _FALSE_ALARMS_OF_FEW if small else _FALSE_ALARMS
                alarms /= few.count(small) * len(samples)
                if ways:
                    sign = _sign_beyond(suspect, sample, alarms, ways, share)
                else:
                    sign = _sign_alone(suspect, sample, alarms)
                if sign > ratio * (1 + 1e-6):  # Of equal signs, a named column comes first.
                    strongest, ratio = suspect, sign
        if strongest is None:
            break
        found.append(strongest)
    return found
