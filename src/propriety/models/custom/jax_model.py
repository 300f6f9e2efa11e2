"""Any smooth model, from a JAX function for the log-weight of one point."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.autodiff import Compiling, batches, float64, over_rows, require_scalar
from propriety._base.caching import cached_property
from propriety._base.errors import InputError, listing, require
from propriety._base.types import Array, Floats
from propriety.data.rows import Rows
from propriety.fitting.cliques import Cliques
from propriety.fitting.efficiency import flattened
from propriety.local.additive_rule import evaluated
from propriety.local.spaces.neighbourhood import key
from propriety.models.custom.base import CustomModel
from propriety.models.custom.blocks import CustomBlock
from propriety.models.custom.reach import ConditionedPoints, Reach, Term


class _Compiled(NamedTuple):
    values: Callable[..., Any]
    gradients: Callable[..., Any]
    curvature: Callable[..., Any]


class JaxModel(Compiling, CustomModel):
    """The model p(x) ∝ exp(log_weight(parameters, x)), differentiated by JAX in float64.

    The score need not be convex in the parameters, so the fit is the minimum that Newton's method
    reaches from ``start``.

    Args:
        log_weight: Takes the parameters, laid out like ``start``, and one point, and gives one
            number. Write it with ``jax.numpy``; keep constants in NumPy arrays, since JAX's own
            are float32 when made outside it. With ``covariates`` it takes their vector third.
        start: The starting values: an array, or a mapping from names to numbers or arrays.
        neighbourhood: As for ``LogLinear``. Points must be numbers or vectors of them.
        columns: As for ``LogLinear``.
        covariates: As for ``LogLinear``.
        ridge: As for ``LogLinear``. The name of an array of parameters stands for them all.

    Examples:
        >>> import propriety as pr
        >>> model = JaxModel(lambda p, y: -((y - p["mid"]) ** 2), {"mid": 0}, pr.local.Chain())
        >>> model.unpack(pr.fit(model, [1, 2, 2, 3]).estimate.round(6))
        {'mid': np.float64(2.0)}
    """

    linear = False

    def __init__(
        self,
        log_weight: Callable[..., Any],
        start: ArrayLike | Mapping[str, ArrayLike],
        neighbourhood: Any = None,
        *,
        columns: str | Sequence[str] | None = None,
        covariates: str | Sequence[str] = (),
        ridge: float | Mapping[str, float] = 0.0,
    ) -> None:
        _jax()
        if not callable(log_weight):
            raise InputError("log_weight must be a function of the parameters and one point.")
        super().__init__(neighbourhood, columns, covariates, ridge)
        self.log_weight, self._named = log_weight, isinstance(start, Mapping)
        parts = start if isinstance(start, Mapping) else {"theta": start}
        flat = flattened(parts, "The start")
        self.names, self.start = list(flat), np.array(list(flat.values()))
        self._shapes = {name: np.shape(value) for name, value in parts.items()}
        if not (self.start.size and np.isfinite(self.start).all()):
            raise InputError(f"start must hold one or more finite numbers, not {start!r:.60}.")

    def unpack(self, theta: Any) -> Any:
        """A vector of parameters, such as a fit's ``estimate``, laid out like ``start``."""
        parts, used = {}, 0
        for name, shape in self._shapes.items():
            size = int(np.prod(shape))
            parts[name] = theta[used : used + size].reshape(shape) if shape else theta[used]
            used += size
        return parts if self._named else parts["theta"]

    def _one(self, theta: Any, *case: Any) -> Any:
        return self.log_weight(self.unpack(theta), *case)

    @cached_property
    def _compiled(self) -> _Compiled:
        jax, axes = _jax(), (None, 0, 0) if self.covariates else (None, 0)
        values = jax.vmap(self._one, axes)
        return _Compiled(
            jax.jit(values),
            jax.jit(jax.vmap(jax.grad(self._one), axes)),
            jax.jit(jax.hessian(lambda theta, c, *cases: c @ values(theta, *cases))),
        )

    def _require_scalar(self, theta: Floats, cases: ConditionedPoints, row: int) -> None:
        case = (each[row] for each in cases.arguments)
        require_scalar(_jax(), self._one, "log_weight", theta, *case)

    def parameters(
        self, points: Array, covariates: Floats | None = None
    ) -> tuple[list[str], Floats]:
        if points.dtype.kind not in "iuf":
            raise InputError("JAX takes only numbers as points. Number them, or use LogLinear.")
        self._require_scalar(self.start, ConditionedPoints.of(points, covariates), 0)
        return self.names, self.start

    def log_weights(self, points: Array, theta: Floats, covariates: Floats | None = None) -> Floats:
        function = functools.partial(self._compiled.values, theta)
        return over_rows(function, (), *ConditionedPoints.of(points, covariates).arguments)

    def gradients(self, points: Array, theta: Floats, covariates: Floats | None = None) -> Floats:
        function = functools.partial(self._compiled.gradients, theta)
        return over_rows(function, theta.shape, *ConditionedPoints.of(points, covariates).arguments)

    def curvature(
        self, points: Array, theta: Floats, coefficients: Floats, covariates: Floats | None = None
    ) -> Floats:
        """The Hessian of Σ coefficient·log-weight over the points."""
        total, cases = np.zeros((len(theta), len(theta))), ConditionedPoints.of(points, covariates)
        with float64():
            for length, (c, *some) in batches(len(theta) ** 2, coefficients, *cases.arguments):
                c[length:] = 0
                total += np.asarray(self._compiled.curvature(theta, c, *some))
        return total

    def block(self, reach: Reach, rows: Rows, theta: Floats) -> CustomBlock:
        points, given, at = reach.cases.points, reach.cases.covariates, self.describe(theta)
        # A point that indexes the parameters is likeliest to overrun them where it is largest.
        self._require_scalar(theta, reach.cases, int(points.argmax()) // points[0].size)
        evaluated(self.log_weights(points, theta, given), points, (), f"At {at}, log_weight")
        slopes = self.gradients(points, theta, given)
        evaluated(slopes, points, theta.shape, f"At {at}, the derivative of log_weight")
        return _JaxBlock(self, reach, rows)

    def describe(self, theta: Floats) -> str:
        """Parameters as a message shows them."""
        return listing((f"{n} = {v:.6g}" for n, v in zip(self.names, theta, strict=True)), 5)


def _jax() -> Any:
    return require("jax", "jax", "JaxModel")


class _JaxBlock(CustomBlock):
    def __init__(self, model: JaxModel, reach: Reach, rows: Rows) -> None:
        super().__init__(rows)
        self.model, self.points, self.covariates = model, reach.cases.points, reach.cases.covariates
        # Each batch costs a pass through JAX for its curvature, so like ones are joined.
        alike = defaultdict(list)
        for term in reach.terms:
            alike[id(term.rule), term.members.shape[1]].append(term)
        self.terms = [_joined(terms) for terms in alike.values()]
        self.nbytes = self.points.nbytes + sum(3 * term.members.nbytes for term in self.terms)

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        values = self.model.log_weights(self.points, theta, self.covariates)
        if not (finite := np.isfinite(values)).all():
            first = finite.argmin()
            self.trouble = (
                f"log_weight gave {str(values[first]).replace('nan', 'NaN')} at the point "
                f"{key(self.points[first])} with {self.model.describe(theta)}"
            )
            values = np.full_like(values, np.nan)  # An infinite weight could pass for a good score.
        slopes = self.model.gradients(self.points, theta, self.covariates) if order > 0 else None
        for term in self.terms:
            yield Cliques(
                term.rule,
                term.position,
                term.contrasts(values),
                None if slopes is None else term.contrasts(slopes),
                rows=term.rows,
                weight=term.weight,
                curvature=functools.partial(self._curvature, term, theta),
            )

    def _curvature(self, term: Term, theta: Floats, coefficients: Floats) -> Floats:
        # A rule's gradient sums to 0 over a clique, so contrasts and log-weights curve alike.
        each = np.outer(coefficients, [-1, 1]) if coefficients.ndim == 1 else coefficients
        at_points = np.bincount(term.members.ravel(), each.ravel(), len(self.points))
        return self.model.curvature(self.points, theta, at_points.astype(float), self.covariates)


def _joined(terms: Sequence[Term]) -> Term:
    parts = ((term.rows, term.position, term.members, term.weight) for term in terms)
    return Term(terms[0].rule, *map(np.concatenate, zip(*parts, strict=True)))
