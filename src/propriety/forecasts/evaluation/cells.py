"""Sums of scores over cells: the cases that share a group, an outcome, a cluster and a time.

A mean, a skill and each case's influence on either are linear in w, w·s and w·b, for a weight w,
a score s and a baseline's score b. So a cell needs only sums of products of those, and the cells of
batches and partitions add up.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats, Ints
from propriety.forecasts.evaluation.actions import actions_taken
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.forecast import Probabilities
from propriety.rules.base import Rule
from propriety.rules.mean import losses

# A forecaster, a rule's position, and k and j for the sums of w^k·b^j·s^i; i runs from 0 to 3.
# In place of j, an action's name stands for s = 1 where it was taken.
Series: TypeAlias = tuple[str, int, int, int | str]
# The k and j that give a cell's total influence, and those that give the moments of its cases.
_FOR_TOTALS = (1, 0), (1, 1)
_FOR_MOMENTS = (*_FOR_TOTALS, (1, 2), (1, 3), (2, 0), (2, 1), (2, 2), (3, 0))


class Key(NamedTuple):
    """A column as positions among its distinct values."""

    codes: Array
    values: Array

    @classmethod
    def of(cls, column: Array) -> Key:
        """Code a column."""
        values, codes = np.unique(column, return_inverse=True)
        return cls(codes, values)

    def same(self, other: Key) -> bool:
        """Whether another column is coded just as this one."""
        return all(map(np.array_equal, self, other))

    @classmethod
    def joined(cls, parts: Sequence[Key]) -> Key:
        """One column after another."""
        places, values = cls.of(np.concatenate([part.values for part in parts]))
        starts = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
        codes = [places[start + part.codes] for start, part in zip(starts, parts, strict=True)]
        return cls(np.concatenate(codes), values)


def crossed(keys: Sequence[Key]) -> tuple[Array, list[Ints]]:
    """Each row's combination of the keys, and each combination's code in every key.

    Combinations are in the order of the codes, and some may have no rows.
    """
    cell = keys[0].codes
    parts: list[Ints] = [np.arange(len(keys[0].values))]
    for codes, values in keys[1:]:
        cell, size = np.multiply(cell, len(values), dtype=np.intp), len(parts[0]) * len(values)
        np.add(cell, codes, out=cell, dtype=np.intp, casting="unsafe")
        present, cell = Key.of(cell)[::-1] if size > len(cell) else (np.arange(size), cell)
        parts = [*(part[present // len(values)] for part in parts), present % len(values)]
    return cell, parts


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells that hold cases.

    Attributes:
        by: Each cell's label, as text, in each column that groups are made from.
        roles: Its ``"outcome"``, and its ``"cluster"`` and ``"time"`` if those were given.
        count: Its number of cases.
        sums: (cells, 4) for each series.
        scale: The largest weight, by which all were divided so that their cubes do not overflow.
    """

    by: tuple[Key, ...]
    roles: dict[str, Key]
    count: Floats
    sums: dict[Series, Floats]
    scale: float

    def __len__(self) -> int:
        return len(self.count)

    @property
    def dependent(self) -> bool:
        """Whether there are clusters or times."""
        return len(self.roles) > 1

    def weights(self, power: int = 1) -> Floats:
        """Each cell's sum of a power of the weights."""
        return next(x for (*_, k, j), x in self.sums.items() if (k, j) == (power, 0))[:, 0]

    @classmethod
    def of(
        cls, cases: Cases, by: Sequence[Key], rules: Sequence[Rule], baseline: str | None
    ) -> Cells:
        """Score and sum one or more cases."""
        labelled = Key(cases.outcome, np.arange(len(cases.labels)))
        roles = {"outcome": Key.of(cases.outcome) if cases.counts else labelled}
        if (rows := cases.rows) is not None:
            if rows.cluster is not None and rows.cluster_names is not None:
                roles["cluster"] = Key(rows.cluster, rows.cluster_names)
            if rows.time is not None:
                roles["time"] = Key.of(rows.time)
        keys = [*by, *roles.values()]
        cell, codes = crossed(keys)
        size, w = len(codes[0]), cases.weight
        scale = 1.0 if w is None else float(w.max())
        powers = _FOR_TOTALS if len(roles) > 1 else _FOR_MOMENTS
        sums = _summed(cases, rules, baseline, cell, size, scale, powers)
        count = next(iter(sums.values()))[:, 0] if w is None else np.bincount(cell, minlength=size)
        kept = slice(None) if count.all() else np.flatnonzero(count)
        keys = [Key(own[kept], key.values) for own, key in zip(codes, keys, strict=True)]
        roles = dict(zip(roles, keys[len(by) :], strict=True))
        sums = {series: x[kept] for series, x in sums.items()}
        return cls(tuple(keys[: len(by)]), roles, count[kept] * 1.0, sums, scale)

    @classmethod
    def merge(cls, parts: Sequence[Cells]) -> Cells:
        """All the parts' cases together."""
        first, scale = parts[0], max(part.scale for part in parts)
        if len(parts) == 1:
            return first
        columns = [*zip(*([*part.by, *part.roles.values()] for part in parts), strict=True)]
        alike = all(key.same(column[0]) for column in columns for key in column[1:])
        if alike and all(part.scale == scale for part in parts):
            added: Any = {x: sum(part.sums[x] for part in parts) for x in first.sums}
            return cls(first.by, first.roles, np.sum([x.count for x in parts], 0), added, scale)
        keys = [Key.joined(column) for column in columns]
        _, rows, cell = np.unique(crossed(keys)[0], return_index=True, return_inverse=True)
        keys = [Key(codes[rows], values) for codes, values in keys]
        sums: dict[Series, Any] = {}
        for series in first.sums:
            every = [part.sums[series] * (part.scale / scale) ** series[2] for part in parts]
            sums[series] = np.stack([np.bincount(cell, x) for x in np.concatenate(every).T], -1)
        count = np.bincount(cell, np.concatenate([part.count for part in parts])) * 1.0
        roles = dict(zip(first.roles, keys[len(first.by) :], strict=True))
        return cls(tuple(keys[: len(first.by)]), roles, count, sums, scale)


def _scorer(cases: Cases, name: str, rule: Rule) -> Callable[[slice], Floats]:
    """What gives a forecaster's scores on a run of the cases."""
    forecast, y = cases.forecast(name), cases.outcome
    if type(forecast) is not Probabilities:
        return cases.scores(name, rule).__getitem__
    p = forecast.met_by(rule)
    loop = losses.Loop.of(rule, y, p)
    return lambda at: loop(y[at], p[at])


def _summed(
    cases: Cases,
    rules: Sequence[Rule],
    baseline: str | None,
    cell: Array,
    size: int,
    scale: float,
    powers: Sequence[tuple[int, int]],
) -> dict[Series, Floats]:
    """Every series' sums for these k and j, in one pass over runs of cases that fit the cache."""
    plain = any(type(cases.forecast(name)) is Probabilities for name in cases.forecasts)
    width = max(len(cases.labels), 1) if plain and not cases.binary else 1
    named = plain and any(rule._formula for rule in rules)  # Then Numba is loaded regardless.
    compiled = len(cases) * (width if named else 1) > losses.COMPILE_FROM
    scorers = [{name: _scorer(cases, name, rule) for name in cases.forecasts} for rule in rules]

    def of_run(at: slice) -> dict[Series, Floats]:
        w = None if cases.weight is None else cases.weight[at] / scale

        def summed(x: Array, k: int, b: Floats | None = None, j: int = 0) -> Floats:
            factors: list[Any] = [w] * (0 if w is None else k) + [b] * j
            factor = functools.reduce(operator.mul, factors) if factors else None
            return losses.power_sums(x, factor, cell[at], size, compiled)

        found: dict[Series, Floats] = {}
        for index, rule in enumerate(rules):
            b = None if baseline is None else scorers[index][baseline](at)
            for name, scorer in scorers[index].items():
                x = b if name == baseline and b is not None else scorer(at)
                for k, j in powers:
                    if b is not None or not j:
                        same = w is None and k > 1  # Without weights, k changes nothing.
                        sums = found[name, index, 1, j] if same else summed(x, k, b, j)
                        found[name, index, k, j] = sums
                for action, taken in actions_taken(rule, cases.forecast(name), at):
                    found[name, index, 1, action] = summed(taken * 1.0, 1)
        return found

    def quietly(at: slice) -> Mapping[Series, Floats]:
        with np.errstate(over="ignore", invalid="ignore"):  # Infinite scores are reported later.
            return of_run(at)

    length = max(losses.KERNEL_CHUNK // 2 if compiled else losses.NUMPY_CHUNK, 16 * size)
    length = max(length // width, size // 2)  # Each run's sums take room for every cell.
    runs = parallel_map(quietly, chunks(len(cases), max(length, 1)))
    return {series: functools.reduce(np.add, (run[series] for run in runs)) for series in runs[0]}
