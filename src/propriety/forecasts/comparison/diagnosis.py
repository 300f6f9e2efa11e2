"""Signs that cases which were taken as independent are not."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats, Ints
from propriety.data.table import Table
from propriety.fitting.dependence import Bartlett, Dependence
from propriety.forecasts.inputs.cases import Cases

# A sign is reported if it would widen a standard error by a tenth, and independent cases would
# show any sign so strong in no more than about 1 comparison in 100.
_LEAST_RATIO = 1.1**2
_FALSE_ALARMS = 0.01
_LAGS = 4
# Columns with fewer values, such as sex or season, are covariates rather than clusters.
_FEWEST_GROUPS = 10
_MOST_COLUMNS = 30


class Suspect(NamedTuple):
    """A way in which cases might be dependent.

    Attributes:
        design: The assumption that would allow for it.
        pairs: The sum of the squared weights that this gives to pairs of different cases.
        sign: What was seen, and what to do about it.
    """

    design: Dependence
    pairs: float
    sign: tuple[str, str]


def _suspect(sizes: Ints, unit: Ints | None, lags: int, what: str, advice: str) -> Suspect:
    """Dependence within units of these sizes, and between those up to ``lags`` apart."""
    pairs = sizes @ (sizes - 1) / 2
    pairs += sum((1 - k / (lags + 1)) ** 2 * (sizes[k:] @ sizes[:-k]) for k in range(1, lags + 1))
    sign = f"{what} have similar score differences", advice
    return Suspect(Bartlett(unit, len(sizes), math.inf, lags=lags), float(pairs), sign)


def _unused(cases: Cases, table: Table, used: Iterable[object]) -> Table:
    """The columns that the comparison has no use for, with a row for each case."""
    taken = {table.resolve(name) for name in used if isinstance(name, str) and name in table}
    lines = next(iter(cases.places.values())).row_numbers(np.arange(len(cases)))
    every = table.row_numbers(np.arange(len(table)))
    order = every.argsort(kind="stable")
    names = [name for name in table if name not in taken][:_MOST_COLUMNS]
    return table.select(names).take(order[every[order].searchsorted(lines)])


def _in_column(table: Table, name: str) -> Iterator[Suspect]:
    """A column of text, dates or whole numbers may hold clusters, and dates may be a series."""
    kind = table.kind(name)
    if kind == "time":
        with contextlib.suppress(
            InputError
        ):  # Unreadable dates, in a column that no one asked for.
            _, unit, sizes = np.unique(table.times(name), return_inverse=True, return_counts=True)
            if len(sizes) >= _FEWEST_GROUPS:
                advice = f"If they are a time series, use --time {name} (time=)."
                yield _suspect(sizes, unit, _LAGS, f"cases close in {name!r}", advice)
    if kind in ("text", "time") or (kind == "number" and _whole(table, name)):
        codes = table.categories(name)[0]
        # Cases with no value are not a group: each stands alone.
        codes = np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)
        sizes = np.bincount(codes)
        if _FEWEST_GROUPS <= np.count_nonzero(sizes) < len(codes):
            advice = f"If such cases share their luck, use --cluster {name} (cluster=)."
            yield _suspect(sizes, codes, 0, f"cases with the same {name!r}", advice)


def _whole(table: Table, name: str) -> bool:
    labels = table.select([name]).take(slice(1000)).categories(name)[1]
    return all(isinstance(label, int) for label in labels)


def suspects(cases: Cases, table: Table | None, used: Iterable[object]) -> list[Suspect]:
    """Each unused column that orders or groups the cases, and lastly the order of their rows."""
    found = []
    # Line numbers do not identify the rows of several files.
    if table is not None and table.files is None:
        unused = _unused(cases, table, used)
        found = [one for name in unused for one in _in_column(unused, name)]
    advice = (
        "If they are a time series, use --time COL (time=); if they come in groups, "
        "--cluster A,B (cluster=). Independent rows that were sorted look like this too."
    )
    return [*found, _suspect(np.ones(len(cases), int), None, _LAGS, "neighbouring rows", advice)]


def _centred_ranks(values: Floats) -> Floats:
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(ties) - (ties + len(values)) / 2)[place]
    return ranks


def _ratio(design: Dependence, influence: Floats) -> float:
    return design.variance(influence) / float(np.square(influence).sum())


def dependence_note(series: Iterable[Floats], ways: list[Suspect]) -> str | None:
    """A warning about the strongest sign of dependence in these influences, if there is one.

    Significance is judged on ranks, since a few cases often carry most of a score difference.
    """
    from scipy.special import chdtrc

    signs, checks = [], 0
    for influence in series:
        checks += len(ways)
        ratios = [(_ratio(way.design, influence), way) for way in ways]
        if large := [(ratio, way) for ratio, way in ratios if ratio > _LEAST_RATIO]:
            ranks = _centred_ranks(influence)
            for ratio, way in large:
                # Under independence the ratio has mean 1 and variance 4·pairs/n², like χ²/df.
                df = len(ranks) ** 2 / (2 * way.pairs)
                signs.append((ratio, chdtrc(df, df * _ratio(way.design, ranks)), way.sign))
    sure = [(ratio, sign) for ratio, p, sign in signs if p < _FALSE_ALARMS / checks]
    if not sure:
        return None
    ratio, (what, advice) = max(sure, key=lambda one: round(one[0], 6))
    return (
        f"The rows look dependent, but independence was assumed: {what}, and allowing for that "
        f"would make a standard error {math.sqrt(ratio):.1f} times as large. {advice}"
    )
