"""Exponential families, from a NumPy function of sufficient statistics."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.autodiff import float64
from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Floats
from propriety.data.rows import Rows
from propriety.fitting.cliques import Cliques
from propriety.local.additive_rule import AdditiveRule, evaluated
from propriety.local.spaces.neighbourhood import Neighbourhood, key
from propriety.local.spaces.product import Moves, Product
from propriety.models.custom.base import CustomModel
from propriety.models.custom.blocks import CustomBlock, LinearBlock
from propriety.models.custom.long_chain import LongChain
from propriety.models.custom.reach import ConditionedPoints, Reach
from propriety.models.custom.sampling import is_listable
from propriety.rules.base import Rule
from propriety.rules.inputs import column_names, numbers

# A contrast this small beside the statistics that gave it is their rounding error.
_ROUNDING = 8 * np.finfo(float).eps


class LogLinear(CustomModel):
    """The model p(x) ∝ exp(θ·statistics(x) + base(x)), on any space.

    Args:
        statistics: Takes an array of n points, one a row, and gives an (n, P) array, a vector for a
            single statistic, or a mapping from the parameters' names to vectors.
        neighbourhood: The space and its cliques: one of ``pr.local``'s, subsets, or a NetworkX
            graph. It may be left to an additive rule.
        base: Takes the same array and gives the part of the log-weight that has no parameter.
        names: The parameters' names; by default those that statistics gives, or theta0, theta1, ...
        columns: The columns of the data that hold a point; by default all but those of weights,
            frequencies, clusters and covariates.
        covariates: Columns of numbers to condition on. ``statistics`` and ``base`` then take their
            (n, C) array after the points, and ``change`` takes the point's C values last.
        ridge: λ, for all parameters or by name, to add Σ λθ² to the total score. A penalised fit
            has no standard errors.
        change: For a ``Product`` too large to copy a point for each neighbour.
            ``change(x, variables, values)`` takes one point and m changes to it, each to be made
            on its own: the positions of variables and their new values, as two vectors, or as
            (m, b) arrays for blocks of b. It gives the m changes in the statistics, laid out as
            they are, and then that in ``base`` if there is one. Some are checked.

    Examples:
        >>> import propriety as pr
        >>> from scipy.special import gammaln
        >>> poisson = LogLinear(lambda y: y, pr.local.Chain(), base=lambda y: -gammaln(y + 1))
        >>> rule = pr.local.additive(pr.rules.power(1), pr.local.Chain(weight=lambda y: y + 1))
        >>> np.exp(pr.fit(poisson, [0, 2, 3, 7], rule).estimate).round(9)
        array([3.])
    """

    def __init__(
        self,
        statistics: Callable[..., Any],
        neighbourhood: Any = None,
        *,
        base: Callable[..., ArrayLike] | None = None,
        names: Sequence[str] | None = None,
        columns: str | Sequence[str] | None = None,
        covariates: str | Sequence[str] = (),
        ridge: float | Mapping[str, float] = 0.0,
        change: Callable[..., Any] | None = None,
    ) -> None:
        if not callable(statistics) or not all(f is None or callable(f) for f in (base, change)):
            raise InputError("statistics, base and change must be functions of points.")
        super().__init__(neighbourhood, columns, covariates, ridge)
        self.statistics, self.base, self.change = statistics, base, change
        self.names = [names] if isinstance(names, str) else names
        if change and self.neighbourhood and not isinstance(self.neighbourhood, Product):
            raise InputError(f"change needs the variables of a Product, not {neighbourhood!r:.60}.")

    def _statistics(
        self, cases: ConditionedPoints, width: int | None
    ) -> tuple[Floats, list[str] | None]:
        given = _called(self.statistics, *cases.arguments)
        return _as_matrix(given, cases.points, width, "statistics")

    def _base(self, cases: ConditionedPoints) -> Floats:
        if self.base is None:
            return np.zeros(len(cases))
        return evaluated(_called(self.base, *cases.arguments), cases.points, (), "base")

    def terms(self, cases: ConditionedPoints, width: int | None = None) -> Floats:
        """(cases, parameters + 1): the statistics, and then the base."""
        return np.column_stack([self._statistics(cases, width)[0], self._base(cases)])

    def parameters(
        self, points: Array, covariates: Floats | None = None
    ) -> tuple[list[str], Floats]:
        some = ConditionedPoints.of(points, covariates)[
            np.linspace(0, len(points) - 1, 7).astype(int)
        ]
        values, keys = self._statistics(some, None)
        count = values.shape[1]
        # A function that mixes rows, as a sum over the wrong axis does, would fit nonsense.
        together = np.column_stack([values, self._base(some)])
        for row in (0, -1):
            alone = self.terms(some[[row, row]], count)
            if (np.abs(alone - together[row]) > 1e-6 * np.abs(together).max(axis=0)).any():
                raise InputError(
                    "statistics and base must treat each row of their argument on its own, but "
                    f"their values at {key(some.points[row])!r:.80} change with the other rows."
                )
        names = list(self.names or keys or (f"theta{j}" for j in range(count)))
        if not len(names) == len(set(names)) == count:
            raise InputError(f"names must name {count} statistics, each differently, not {names}.")
        return names, np.zeros(count)

    def gradients(self, points: Array, theta: Floats, covariates: Floats | None = None) -> Floats:
        return self._statistics(ConditionedPoints.of(points, covariates), len(theta))[0]

    def log_weights(self, points: Array, theta: Floats, covariates: Floats | None = None) -> Floats:
        cases = ConditionedPoints.of(points, covariates)
        return self._statistics(cases, len(theta))[0] @ theta + self._base(cases)

    def block(self, reach: Reach, rows: Rows, theta: Floats) -> CustomBlock:
        statistics, base = self._statistics(reach.cases, len(theta))[0], self._base(reach.cases)
        noise, batches = _ROUNDING * np.abs(statistics).max(axis=0), []
        for term in reach.terms:  # Only the statistics that change on a clique are kept for it.
            design, offset = term.contrasts(statistics), term.contrasts(base)
            used = np.flatnonzero(np.abs(design).reshape(-1, len(noise)).max(axis=0) > noise)
            batches.append(
                Cliques(
                    term.rule,
                    term.position,
                    offset,
                    design[..., used],
                    used,
                    term.rows,
                    term.weight,
                )
            )
        return LinearBlock(rows, batches)

    def changes(self, one: ConditionedPoints, moves: Moves) -> Floats:
        """(m, K, parameters + 1): ``terms`` at each point of the cliques, less those at ``one``."""
        assert self.change is not None
        m, size, width = moves.points.shape
        other = np.flatnonzero(np.arange(size) != moves.position[:, None])
        variables, values = moves.variables[other // size], moves.points.reshape(-1, width)[other]
        if width == 1:
            variables, values = variables[:, 0], values[:, 0]
        point, *covariates = (each[0] for each in one.arguments)
        given = _called(self.change, point, variables, values, *covariates)
        found = _as_matrix(given, variables, None, "change")[0]
        every = np.zeros((m * size, found.shape[1] + (self.base is None)))
        every[other, : found.shape[1]] = found
        return every.reshape(m, size, -1)

    def _require_right_changes(self, one: ConditionedPoints, moves: Moves, changes: Floats) -> None:
        """Compare each statistic's extreme changes, and some others, with the statistics' own."""
        flat = changes.reshape(-1, changes.shape[2])
        spread = np.linspace(0, len(moves.rows) - 1, 6).astype(int)
        extreme = np.r_[flat.argmax(axis=0), flat.argmin(axis=0)][:20] // changes.shape[1]
        picked = np.unique(np.r_[spread, extreme])
        some = moves.take(picked)
        there = self.terms(one.around(some.rows, some.in_full(one.points).points))
        right, found = there - self.terms(one), changes[picked].reshape(len(there), -1)
        if right.shape != found.shape:
            raise InputError(
                f"change must give a column for each of the {right.shape[1] - 1} statistics"
                f"{'' if self.base is None else ', and then one for base'}."
            )
        rounding = 1e-6 * np.abs(right).max(axis=0) + 1e-7 * np.abs(there).max(axis=0)
        if (wrong := (np.abs(found - right) > rounding).any(axis=1)).any():
            clique, place = divmod(row := int(wrong.argmax()), changes.shape[1])
            shown = slice(None if self.base else -1)
            raise InputError(
                f"change disagrees with statistics: when the variables at {some.variables[clique]} "
                f"become {some.points[clique, place]}, it gives {listing(found[row, shown], 8)}, "
                f"but the statistics change by {listing(right[row, shown], 8)}."
            )

    def _by_changes(self, rule: AdditiveRule) -> Product | None:
        """The rule's space, if ``change`` can stand in for the statistics on its cliques."""
        space = rule.neighbourhood
        if self.change is None or not isinstance(space, Product) or space.whole:
            return None
        own = self.neighbourhood or space
        return space if space is self._scored_on or space.space == own.space else None

    def _values_per_row(self, some: ConditionedPoints, rule: AdditiveRule, parameters: int) -> int:
        if (space := self._by_changes(rule)) is None:
            return super()._values_per_row(some, rule, parameters)
        reached = sum(moves.points.size for moves in space.moves(some.points[:1]))
        return max(reached, 1) * (parameters + 1)

    def _block_of(
        self, cases: ConditionedPoints, rows: Rows, rule: AdditiveRule, theta: Floats
    ) -> CustomBlock:
        if (space := self._by_changes(rule)) is None:
            return super()._block_of(cases, rows, rule, theta)
        rules: dict[int, Rule] = {}
        alike = defaultdict(list)
        for row in range(len(cases)):
            one = cases[row : row + 1]
            for part, moves in rule.weighted(space.moves(one.points)):
                changes = self.changes(one, moves)
                if row in (0, len(cases) - 1):
                    self._require_right_changes(one, moves, changes)
                size, rules[id(part)] = changes.shape[1], part
                contrasts = changes[:, 1] - changes[:, 0] if size == 2 else changes
                found = moves.position, contrasts, moves.rows + row, moves.weight
                alike[id(part), size].append(found)
        batches, used = [], np.arange(len(theta))
        for (identity, _), parts in alike.items():
            position, terms, index, weight = map(np.concatenate, zip(*parts, strict=True))
            design, offset = terms[..., :-1].copy(), terms[..., -1].copy()
            batches.append(Cliques(rules[identity], position, offset, design, used, index, weight))
        return LinearBlock(rows, batches)

    def _long_chain(
        self,
        space: Neighbourhood,
        theta: Floats,
        start: ConditionedPoints,
        rng: np.random.Generator,
    ) -> LongChain | None:
        """The sampler that uses ``change``, if the draws can share one chain."""
        if self.change is None or not isinstance(space, Product) or is_listable(space):
            return None
        if max(map(len, space.blocks)) > 1 or (start.covariates != start.covariates[0]).any():
            return None
        for moves in space.moves(start.points[:1]):
            self._require_right_changes(start[:1], moves, self.changes(start[:1], moves))
        return LongChain(self, space, theta, start[:1], rng)

    def draw(
        self,
        space: Neighbourhood,
        theta: Floats,
        start: ConditionedPoints,
        sweeps: int | None,
        rng: np.random.Generator,
    ) -> Array:
        if chain := self._long_chain(space, theta, start, rng):
            return chain.draw(len(start), sweeps)
        return super().draw(space, theta, start, sweeps, rng)

    def replicates(
        self, space: Neighbourhood, theta: Floats, one: ConditionedPoints, rng: np.random.Generator
    ) -> Array:
        if chain := self._long_chain(space, theta, one, rng):
            return chain.settled()[0]
        return super().replicates(space, theta, one, rng)


def _called(function: Callable[..., Any], *arguments: Array) -> Any:
    """A user's function of copies, which it may change. Its NaNs are reported later."""
    with float64(), np.errstate(all="ignore"):
        return function(*(each.copy() for each in arguments))


def _as_matrix(
    given: Any, points: Array, width: int | None, what: str
) -> tuple[Floats, list[str] | None]:
    """Statistics as a matrix with a row for each point, and the names that they were given."""
    names = column_names(given)
    if isinstance(given, Mapping):
        names = [str(name) for name in given]
        each = [evaluated(v, points, (), f"The statistic {n!r}") for n, v in given.items()]
        given = np.reshape(each, (len(each), len(points))).T
    values = numbers(given, f"The result of {what}")
    if values.ndim == 1 and width in (None, 1):
        return evaluated(values, points, (), what)[:, None], names
    if values.ndim == 2 and values.shape[1] == len(points) != len(values):
        raise InputError(
            f"{what} has the wrong shape: it must give a row for each of {len(points)} points, but "
            f"gave shape {values.shape}. Join the statistics with np.column_stack, or name them in "
            "a dict."
        )
    if width is None:
        width = max(values.shape[1], 1) if values.ndim == 2 else 1
    return evaluated(values, points, (width,), what), names
