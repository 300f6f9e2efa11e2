"""What a model must supply, and the problem that it sets for a solver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

import numpy as np

from propriety._base.errors import EstimateError, InputError, listing, plural
from propriety._base.partitions import Partitions
from propriety._base.threads import parallel_map, require_memory
from propriety._base.types import Array, Floats
from propriety.data.rows import Rows as Rows
from propriety.data.rows import Weighting as Weighting
from propriety.data.table import Table
from propriety.fitting.cliques import Block, Totals, sum_by
from propriety.fitting.solvers.newton import Solution, newton
from propriety.rules.base import Rule
from propriety.rules.categorical import log

if TYPE_CHECKING:
    from propriety.fitting.result import Fit

F = TypeVar("F", bound="Fit")
Rules: TypeAlias = Rule | Mapping[str, Rule]
"""One rule, or one for each variable."""
Resampler: TypeAlias = Callable[["np.random.Generator"], tuple[Any, Weighting]]


class Model(ABC, Generic[F]):
    """A family of distributions known up to a constant. It holds settings, never data."""

    @property
    def name(self) -> str:
        """What results call this model."""
        return type(self).__name__

    @property
    def default_rule(self) -> Rule:
        """The rule that fits it when the user names none."""
        return log

    @abstractmethod
    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> Problem[F]:
        """Check and encode the data for fitting."""

    @abstractmethod
    def scores(self, data: Any, rule: Rules, fit: F) -> Floats:
        """The score of each row of new data at a fit's estimate; NaN for an incomplete row."""

    def rows(self, data: Any, weighting: Weighting) -> Rows:
        """The rows that a bootstrap draws from."""
        return weighting.rows(Table.of(data))

    def resampler(self, data: Any, weighting: Weighting, fit: F) -> Resampler:
        """What draws a bootstrap sample: by default, new frequencies for the same rows."""
        rows = self.rows(data, weighting)
        return lambda rng: (data, replace(weighting, resampled=rows.resample(rng)))

    def one_rule(self, rule: Rules) -> Rule:
        """Refuse a rule for each variable, for models that have no use for that."""
        if not isinstance(rule, Rule):
            raise InputError(f"The {self.name} model takes one rule, not one for each variable.")
        return rule


class Problem(ABC, Generic[F]):
    """A summed score to minimise. Models override the steps that they can do better.

    Args:
        names: The parameters.
        start: Their starting values.
        blocks: The usable rows: for each partition of the data, a list of blocks.
        dropped: The number of rows left out, by reason ("with a missing value").
    """

    unit = "row"
    _cluster_count = 0

    def __init__(
        self,
        names: Sequence[str],
        start: Floats,
        blocks: Partitions[Sequence[Block]],
        dropped: Mapping[str, int] | None = None,
    ) -> None:
        self.names, self.start, self.blocks = names, start, blocks
        self.dropped = {reason: count for reason, count in (dropped or {}).items() if count}
        self.notes = [f"Dropped {plural(n, self.unit)} {why}." for why, n in self.dropped.items()]
        count, mass, clustered = blocks.sum(_sizes)
        if count == 0:
            raise InputError(" ".join([f"There are no {self.unit}s to fit.", *self.notes]))
        self.n, self.clustered = round(count), bool(clustered)
        # Weights are scaled to average 1, so that multiplying them all changes nothing.
        self.scale = float(count / mass)

    def totals(self, theta: Floats, order: int) -> Totals:
        """The objective, with its derivatives up to ``order``."""
        raw = self.blocks.sum(_total, "totals", theta, order)
        return Totals(raw.score * self.scale, raw.gradient * self.scale, raw.hessian * self.scale)

    def solve(self) -> Solution:
        """The minimum, or an ``EstimateError``."""
        self.require_matrices()
        return newton(self.totals, self.start, self.names)

    def require_matrices(self) -> None:
        """Refuse a problem whose square matrices of parameters would not fit in memory."""
        size = len(self.start)
        require_memory(10 * 8.0 * size**2, f"Matrices for {size:,} parameters")

    def before_sandwich(self) -> None:
        """A chance to refuse standard errors before the user has waited for the estimate."""

    def variability(self, theta: Floats) -> Floats:
        """The estimated variance of the objective's gradient: the middle of the sandwich."""
        if not self.clustered:
            return self._as_independent(theta)
        parts = [part for piece in self.blocks.collect(_clusters, theta) for part in piece]
        names, index = np.unique(np.concatenate([part[0] for part in parts]), return_inverse=True)
        count = self._cluster_count = len(names)
        if count < 2:
            raise InputError("Clustered standard errors need two or more clusters, not one.")
        self.notes.append(f"Standard errors allow for dependence within {count:,} clusters.")
        if count < 30:
            self.notes.append("With fewer than 30 clusters, they tend to be too small.")
        sums = sum_by(index, np.concatenate([part[1] for part in parts]), count) * self.scale
        return count / (count - 1) * (sums.T @ sums)

    def _as_independent(self, theta: Floats) -> Floats:
        return np.asarray(self.blocks.sum(_total, "variability", theta) * self.scale**2)

    def sandwich(self, solution: Solution) -> tuple[Floats, float] | None:
        """The covariance H⁻¹JH⁻¹ and the trace of H⁻¹J; None for a fit that has neither."""
        self.require_matrices()
        hessian = solution.hessian
        if hessian is None:
            hessian = self.totals(solution.estimate, 2).hessian
        middle = self.variability(solution.estimate)
        try:
            bread = np.linalg.inv(hessian)
        except np.linalg.LinAlgError:
            raise EstimateError("No standard errors exist: the Hessian is singular.") from None
        half = bread @ middle
        covariance = half @ bread
        if self.clustered and self._cluster_count <= len(self.names):
            # Parameters can then fit whole clusters exactly, which leaves those no residual.
            plain = ((bread @ self._as_independent(solution.estimate)) * bread).sum(axis=1)
            if lost := np.flatnonzero(np.diag(covariance) < plain / 9).tolist():
                raise InputError(
                    f"{self._cluster_count:,} clusters are too few for {len(self.names):,} "
                    f"parameters: they show nothing of the variance of "
                    f"{listing(self.names[i] for i in lost)}. Use smaller clusters or none, or "
                    "leave out the terms that tell clusters apart."
                )
        return (covariance + covariance.T) / 2, float(np.trace(half))

    @abstractmethod
    def result(self, **fields: Any) -> F:
        """The model's kind of ``Fit``, from the fields that all fits share."""


def _sizes(blocks: Sequence[Block]) -> Floats:
    sizes = [(b.rows.count, b.rows.mass.sum(), b.rows.cluster is not None) for b in blocks]
    return np.asarray(np.reshape(sizes, (-1, 3)).sum(axis=0))


class _Nothing:
    """The sum over a partition that has no rows."""

    __array_ufunc__ = None  # Makes an array defer to __radd__.

    def __add__(self, other: Any) -> Any:
        return other

    __radd__ = __add__


def _total(blocks: Sequence[Block], method: str, theta: Floats, *args: Any) -> Any:
    # Blocks are summed a few at a time, so that their Hessians are never all held at once.
    group = max(2, 2**24 // len(theta) ** 2)
    total: Any = _Nothing()
    for start in range(0, len(blocks), group):
        some = blocks[start : start + group]
        for part in parallel_map(lambda block: getattr(block, method)(theta, *args), some):
            total = total + part
    return total


def _clusters(blocks: Sequence[Block], theta: Floats) -> list[tuple[Array, Floats]]:
    return parallel_map(lambda block: block.cluster_gradients(theta), blocks)
