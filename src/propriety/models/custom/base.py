"""What users' own models share: reading points, and finding the cliques that hold them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.threads import chunks, parallel_map, require_memory
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.rows import Rows, Weighting, distinct_rows
from propriety.data.table import Table, label_key
from propriety.fitting.objective import Model, Problem, Rules
from propriety.fitting.result import Fit
from propriety.local.additive_rule import AdditiveRule, as_neighbourhood
from propriety.local.spaces.neighbourhood import Neighbourhood, key, keys
from propriety.local.spaces.product import Product
from propriety.models.custom.fitted_data import Seen
from propriety.models.custom.problem import CustomBlock, CustomFit, CustomProblem
from propriety.rules.base import Rule, Sum
from propriety.rules.inputs import numbers

_BLOCK_VALUES = 2**21  # A block's points, or their derivatives, hold about this many numbers.
_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Term:
    """Cliques of one size under one rule. ``members`` (m, K) indexes the points of a ``Reach``."""

    rule: Rule
    rows: Ints
    position: Ints
    members: Ints
    weight: Floats

    def contrasts(self, values: Floats) -> Floats:
        """Values less that at each clique's first point: (m, K, ...), or (m, ...) for pairs.

        Whatever the points share, a normalising constant above all, cancels here.
        """
        first = values[self.members[:, 0]]
        if self.members.shape[1] == 2:
            return np.asarray(values[self.members[:, 1]] - first)
        return np.asarray(values[self.members] - first[:, None])


@dataclass(frozen=True)
class Reach:
    """Observations followed by their neighbours, and the cliques that they form."""

    points: Array
    terms: Sequence[Term]

    @classmethod
    def of(cls, observed: Array, rule: AdditiveRule) -> Reach:
        points, terms, count = [observed], [], len(observed)
        for part, held in rule.terms(observed):
            other = np.arange(held.points.shape[1]) != held.position[:, None]
            fresh = count - 1 + np.cumsum(other).reshape(other.shape)
            members = np.where(other, fresh, held.rows[:, None])
            terms.append(Term(part, held.rows, held.position, members, held.weight))
            points.append(held.points[other])
            count += len(points[-1])
        return cls(np.concatenate(points), terms)


class CustomModel(Model[Fit]):
    """Log-weights at any point of a space, to be scored on the cliques of a neighbourhood."""

    def __init__(self, neighbourhood: Any, columns: str | Sequence[str] | None) -> None:
        self.neighbourhood = None if neighbourhood is None else as_neighbourhood(neighbourhood)
        self.columns = [columns] if isinstance(columns, str) else columns

    @abstractmethod
    def parameters(self, points: Array) -> tuple[list[str], Floats]:
        """The parameters' names and starting values, once the model is seen to take points."""

    @abstractmethod
    def log_weights(self, points: Array, theta: Floats) -> Floats:
        """The logarithm of each point's unnormalised weight."""

    @abstractmethod
    def gradients(self, points: Array, theta: Floats) -> Floats:
        """(points, parameters): the derivatives of ``log_weights``."""

    @abstractmethod
    def block(self, reach: Reach, rows: Rows, theta: Floats) -> CustomBlock:
        """Rows ready to be scored. The model must be finite on them at ``theta``."""

    def placed(self, rule: Rules) -> AdditiveRule:
        """The rule on this model's cliques. An additive rule brings its own."""
        if isinstance(rule, AdditiveRule):
            return rule
        if isinstance(rule, Sum) and any(isinstance(part, AdditiveRule) for part in rule.parts):
            raise InputError(
                f"{rule.name} adds a rule on cliques to one on the whole space, which needs the "
                "normalising constant. Place every part with pr.local.additive."
            )
        if self.neighbourhood is None:
            raise InputError(
                "The model needs a neighbourhood: give it one, such as pr.local.Chain(), or fit "
                "with a rule from pr.local.additive."
            )
        return AdditiveRule(rule, self.neighbourhood)

    def blocks(
        self, points: Array, rows: Rows, rule: AdditiveRule, theta: Floats
    ) -> list[CustomBlock]:
        """Checked points, cut into blocks of a size that does not depend on the machine."""

        def make(part: slice) -> CustomBlock:
            reach = Reach.of(points[part], rule)
            self._require_inside(reach.points, rule)
            return self.block(reach, rows.take(part), theta)

        first, *rest = _parts(points, rule, len(theta))
        block = make(first)
        job = f"The cliques of {len(points):,} different observations"
        require_memory(block.nbytes * len(rest), job)
        return [block, *parallel_map(make, rest)]

    def _require_inside(self, points: Array, rule: AdditiveRule) -> None:
        """A clique that strays outside the model's space would bias the estimate."""
        space = self.neighbourhood
        if space is None or space is rule.neighbourhood:
            return
        if points.shape[1:] != space.shape or not space.contains(points).all():
            raise InputError(
                f"The additive rule's cliques reach outside the model's space, {space.name}. Place "
                "the rule on that space, or make the model without a neighbourhood."
            )

    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> Problem[Fit]:
        placed, table = self.placed(rule), self._table(data)
        rows = weighting.rows(table)
        wanted = rows.mass > 0
        columns = self._point_columns(table, placed.neighbourhood, weighting)
        points, complete = _read(table.take(wanted), placed.neighbourhood, columns)
        missing = round(rows.frequency[wanted][~complete].sum())
        rows = rows.take(wanted).take(complete)
        seen = Seen.of(columns, points, rows.mass)
        if len(points) == 0:
            return CustomProblem([], np.empty(0), [], missing, placed, seen)
        points, rows = _merged(points, rows)
        names, start = self.parameters(points)
        blocks = self.blocks(points, rows, placed, start)
        problem = CustomProblem(names, start, blocks, missing, placed, seen)
        if not placed.strictly_proper:
            problem.notes.append(
                "The rule is not known to be strictly proper on this neighbourhood, so it may not "
                "tell all distributions apart."
            )
        return problem

    def scores(self, data: Any, rule: Rules, fit: Fit) -> Floats:
        assert isinstance(fit, CustomFit)
        placed, table, columns = self.placed(rule), self._table(data), fit.seen.columns
        # An array's columns have only positional names, which say nothing of what they hold.
        positional = all(name == f"x{j}" for j, name in enumerate(table.names))
        if positional or not all(name in table for name in columns):
            columns = self._point_columns(table, placed.neighbourhood, Weighting())
        points, complete = _read(table, placed.neighbourhood, columns)

        def log_weights(some: Array) -> Floats:
            self._require_inside(some, placed)
            return self.log_weights(some, fit.estimate)

        scores = np.full(len(complete), np.nan)
        if len(points):
            parts = [points[part] for part in _parts(points, placed, len(fit.estimate))]
            each = parallel_map(lambda some: placed.score_unnormalised(some, log_weights), parts)
            scores[complete] = np.concatenate(each)
        return scores

    def rows(self, data: Any, weighting: Weighting) -> Rows:
        return weighting.rows(self._table(data))

    def _table(self, data: Any) -> Table:
        """The data as a table; a plain vector is one column."""
        vector = isinstance(data, list | tuple | range) and all(map(np.isscalar, data[:1]))
        if vector or (len(getattr(data, "shape", ())) == 1 and not _has_fields(data)):
            return Table.of({"x0": list(data) if isinstance(data, range) else data})
        return Table.of(data)

    def _point_columns(self, table: Table, space: Neighbourhood, weighting: Weighting) -> list[str]:
        named = self.columns
        if named is None and isinstance(space, Product) and space.variables is not None:
            named = space.variables if any(name in table for name in space.variables) else None
        if named is None:
            named = [name for name in table.names if name not in weighting.columns(table)]
        width = space.shape[0] if space.shape else 1
        if len(named) != width:
            raise InputError(
                f"A point of {space.name} takes {plural(width, 'column')}, but the data has "
                f"{len(named)}: {listing(named)}. Choose them with the model's columns=."
            )
        return [table.resolve(name) for name in named]


def _read(table: Table, space: Neighbourhood, names: Sequence[str]) -> tuple[Array, Bools]:
    """The points of the complete rows, and which rows those are."""
    complete = ~np.any([table.missing(name) for name in names], axis=0)
    table = table.take(complete)
    if space.dtype.kind in "OU":
        codes, labels = table.categories(names[0])
        known = {label_key(point): point for point in keys(space.points())}
        if len(known) != space.size:
            raise InputError(
                "Labels in data are matched without regard to case, so the points of "
                f"{space.name} must differ in more than that."
            )
        found = (known.get(label_key(label), label) for label in labels)
        values = np.fromiter(found, dtype=object, count=len(labels))[codes]
    else:
        values = np.column_stack([table.numbers(name) for name in names])
        values = values.reshape(-1, *space.shape)
    if not (inside := space.contains(values)).all():
        raise InputError(
            f"Every observation must be in {space.name}, and on {table.where(~inside)} it is "
            f"not; the first is {key(values[inside.argmin()])!r}."
        )
    return values.astype(space.dtype), complete


def flattened(parts: Mapping[str, Any], what: str) -> dict[str, float]:
    """Named numbers and arrays as single parameters, such as ``rate`` and ``worth[2]``."""
    return {
        f"{name}[{','.join(map(str, index))}]" if index else str(name): float(value)
        for name, part in parts.items()
        for index, value in np.ndenumerate(numbers(part, f"{what} of {name}"))
    }


def _has_fields(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.names is not None


def _parts(points: Array, rule: AdditiveRule, parameters: int) -> list[slice]:
    sample = points[:: len(points) // 8 + 1]
    per_row = len(Reach.of(sample, rule).points) / len(sample)
    size = int(_BLOCK_VALUES / (per_row * max(parameters, points[:1].size)))
    return chunks(len(points), min(max(size, 1), _BLOCK_ROWS))


def _merged(points: Array, rows: Rows) -> tuple[Array, Rows]:
    """Rows that agree in point, weight and cluster, as one with their summed frequency."""
    if points.dtype.kind in "OU":
        return points, rows
    cluster = np.zeros(len(rows)) if rows.cluster is None else rows.cluster
    first, index = distinct_rows(np.column_stack([points, rows.weight, cluster]))
    frequency = np.bincount(index, rows.frequency).astype(float)
    return points[first], replace(rows.take(first), frequency=frequency)
