"""Exponential families, from a NumPy function of sufficient statistics."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.autodiff import float64
from propriety._base.errors import InputError
from propriety._base.types import Array, Floats
from propriety.data.rows import Rows
from propriety.fitting.cliques import Cliques
from propriety.local.additive_rule import evaluated
from propriety.local.spaces.neighbourhood import key
from propriety.models.custom.base import CustomModel, Reach
from propriety.models.custom.problem import CustomBlock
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
            frequencies and clusters.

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
        statistics: Callable[[Array], Any],
        neighbourhood: Any = None,
        *,
        base: Callable[[Array], ArrayLike] | None = None,
        names: Sequence[str] | None = None,
        columns: str | Sequence[str] | None = None,
    ) -> None:
        if not callable(statistics) or not (base is None or callable(base)):
            raise InputError("statistics and base must be functions of an array of points.")
        super().__init__(neighbourhood, columns)
        self.statistics, self.base = statistics, base
        self.names = [names] if isinstance(names, str) else names

    def _statistics(self, points: Array, width: int | None) -> tuple[Floats, list[str] | None]:
        """The statistics as a matrix, with the names that the function gave them."""
        with float64(), np.errstate(all="ignore"):
            given = self.statistics(points.copy())
        names = column_names(given)
        if isinstance(given, Mapping):
            names = [str(name) for name in given]
            each = [evaluated(v, points, (), f"The statistic {n!r}") for n, v in given.items()]
            given = np.reshape(each, (len(each), len(points))).T
        values = numbers(given, "The result of statistics")
        if values.ndim == 1 and width in (None, 1):
            return evaluated(values, points, (), "statistics")[:, None], names
        if values.ndim == 2 and values.shape[1] == len(points) != len(values):
            raise InputError(
                f"statistics has the wrong shape: it must give a row for each of {len(points)} "
                f"points, but gave shape {values.shape}. Join the statistics with np.column_stack, "
                "or name them in a dict."
            )
        if width is None:
            width = max(values.shape[1], 1) if values.ndim == 2 else 1
        return evaluated(values, points, (width,), "statistics"), names

    def _base(self, points: Array) -> Floats:
        if self.base is None:
            return np.zeros(len(points))
        with float64(), np.errstate(all="ignore"):
            return evaluated(self.base(points.copy()), points, (), "base")

    def parameters(self, points: Array) -> tuple[list[str], Floats]:
        some = points[np.linspace(0, len(points) - 1, 7).astype(int)]
        values, keys = self._statistics(some, None)
        count = values.shape[1]
        # A function that mixes rows, as a sum over the wrong axis does, would fit nonsense.
        together = np.column_stack([values, self._base(some)])
        for row in (0, -1):
            twice = some[[row, row]]
            alone = np.column_stack([self._statistics(twice, count)[0], self._base(twice)])
            if (np.abs(alone - together[row]) > 1e-6 * np.abs(together).max(axis=0)).any():
                raise InputError(
                    "statistics and base must treat each row of their argument on its own, but "
                    f"their values at {key(some[row])!r} change with the other rows."
                )
        names = list(self.names or keys or (f"theta{j}" for j in range(count)))
        if not len(names) == len(set(names)) == count:
            raise InputError(f"names must name {count} statistics, each differently, not {names}.")
        return names, np.zeros(count)

    def gradients(self, points: Array, theta: Floats) -> Floats:
        return self._statistics(points, len(theta))[0]

    def log_weights(self, points: Array, theta: Floats) -> Floats:
        return self.gradients(points, theta) @ theta + self._base(points)

    def block(self, reach: Reach, rows: Rows, theta: Floats) -> CustomBlock:
        return _LinearBlock(
            reach, rows, self.gradients(reach.points, theta), self._base(reach.points)
        )


class _LinearBlock(CustomBlock):
    """The statistics' contrasts, found once, and kept only for those that change on a clique."""

    def __init__(self, reach: Reach, rows: Rows, statistics: Floats, base: Floats) -> None:
        super().__init__(rows)
        self.at_zero, self.nbytes = [], 0
        noise = _ROUNDING * np.abs(statistics).max(axis=0)
        for term in reach.terms:
            design = term.contrasts(statistics)
            largest = np.abs(design).reshape(-1, len(noise)).max(axis=0)
            used = np.flatnonzero(largest > noise)
            design, offset = design[..., used], term.contrasts(base)
            self.at_zero.append(
                Cliques(term.rule, term.position, offset, design, used, term.rows, term.weight)
            )
            self.nbytes += design.nbytes + 4 * offset.nbytes

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        for batch in self.at_zero:
            assert batch.jacobian is not None
            linear = batch.jacobian @ theta[batch.parameters]
            yield replace(batch, log_weights=batch.log_weights + linear)
