"""Newton's method, which also recognises a score that has no minimum.

Each step is d = -H⁻¹g, for the score's gradient g and Hessian H, and is halved until the score
falls enough. The iteration ends when the step is negligible. If some direction then has neither
gradient nor curvature, there is no single minimum: the parameters are not identified if that
direction had no curvature at the start either, and otherwise the data are separated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from propriety._base.errors import EstimateError, InputError, listing
from propriety._base.types import Floats
from propriety.fitting.cliques import Totals
from propriety.fitting.matrices import (
    COLLINEAR,
    diagonal_scale,
    positive_definite,
)

# Lengths and curvatures are measured against the Hessian at the start, so that no test depends on
# the units of the parameters or of the rule.
_FLAT = 1e-10  # Curvature that has shrunk by this factor belongs to a saturated probability.
_CLOSE = 1e-8  # Convergence is quadratic, so a relative step this small ends at full precision.
_REACH = 0.5  # A damped step changes a parameter by at most this share of 1 plus its size.
_ITERATIONS = 300


@dataclass(frozen=True)
class Solution:
    """A minimum, with the Hessian there if the solver has it."""

    estimate: Floats
    objective: float
    iterations: int
    hessian: Floats | None = None


class NoMinimumError(EstimateError):
    """The score has no single, finite minimum along the named parameters."""

    def __init__(self, message: str, parameters: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.parameters = tuple(parameters)


class UnidentifiedError(NoMinimumError):
    """Some change in the parameters leaves every score as it is."""


class SeparationError(NoMinimumError):
    """The score approaches its lowest value only as parameters go to infinity."""


class UnboundedError(NoMinimumError):
    """The score falls without limit."""


def newton(
    totals: Callable[[Floats, int], Totals],
    start: Floats,
    names: Sequence[str],
    *,
    damped: bool = False,
) -> Solution:
    """Minimise ``totals(theta, order)``, or raise an ``EstimateError`` that names the cause.

    ``damped`` keeps steps short, for a model that is not linear in its parameters: there a long
    step can lower the score and still leap past the minimum, onto a plateau.
    """
    theta = np.array(start, dtype=float)
    here = totals(theta, 2)
    if not _finite(here):
        raise InputError(
            "The score or its derivatives are not finite at the starting values. Rescale very "
            "large values in the data, or start elsewhere."
        )
    first = here.score
    scale = diagonal_scale(here.hessian)
    squared = np.outer(scale, scale)
    metric, null_space = _metric(here.hessian / squared)

    def length(vector: Floats) -> float:
        return float(np.sqrt(abs(vector @ metric @ vector)))

    def involved(directions: Floats) -> list[str]:
        share = np.linalg.norm(np.linalg.qr(directions)[0], axis=1)
        return [names[i] for i in np.flatnonzero(share > 0.02 * share.max()).tolist()]

    for iteration in range(1, _ITERATIONS + 1):
        unit = float(np.hypot(np.sqrt(abs(first)), length(theta * scale))) or 1.0
        step, flat = _direction(here.gradient / scale, here.hessian / squared, metric, unit)
        if length(step) <= _CLOSE * unit:
            if flat.size:
                unidentified = null_space.size and np.linalg.norm(null_space.T @ flat, 2) > 0.5
                raise (
                    _unidentified(involved(null_space))
                    if unidentified
                    else _separated(involved(flat))
                )
            if not positive_definite(here.hessian / squared):
                # Steps also shrink where the curvature is infinite, as that of √a is at 0.
                raise NoMinimumError(
                    "The fit did not converge: it stopped where the score is not at a minimum."
                )
            return Solution(theta + step / scale, here.score, iteration, here.hessian)
        step *= min(1.0, 10 * unit / length(step))
        if damped:
            step = scale * _damped(step / scale, here, _REACH * (1 + np.abs(theta)))
        theta, here = _backtrack(totals, theta, here, step / scale, abs(first))
        if here.score < first - 1e12 * (abs(first) + length(np.asarray(start) * scale) ** 2 + 1):
            moving = involved(step[:, None])
            raise UnboundedError(
                f"No estimate exists: the score falls without limit along {listing(moving)}. A "
                "rule that is bounded below, such as log, cannot do that.",
                moving,
            )
    moving = involved(step[:, None])
    raise NoMinimumError(
        f"The fit did not converge in {_ITERATIONS} Newton steps; still moving: {listing(moving)}. "
        "An estimate may not exist under this rule.",
        moving,
    )


def _finite(totals: Totals) -> bool:
    return all(np.isfinite(part).all() for part in (totals.score, totals.gradient, totals.hessian))


def _metric(hessian: Floats) -> tuple[Floats, Floats]:
    """A positive definite metric from a Hessian, and a basis of the Hessian's null space.

    The metric has the Hessian's eigenvectors, with eigenvalues |λ|, or 1 where λ is 0.
    """
    if positive_definite(hessian - COLLINEAR * np.eye(len(hessian))):
        return hessian, np.empty((len(hessian), 0))
    values, vectors = np.linalg.eigh(hessian)
    null_space = np.abs(values) < COLLINEAR
    return (vectors * np.where(null_space, 1.0, np.abs(values))) @ vectors.T, vectors[:, null_space]


def _direction(
    gradient: Floats, hessian: Floats, metric: Floats, unit: float
) -> tuple[Floats, Floats]:
    """A descent step, and the directions that have neither gradient nor curvature left.

    Where H is not safely positive definite, the step is -Σ v·(v·g)/|λ| over the solutions of Hv =
    λMv for the metric M. Taking |λ| turns negative curvature downhill. At a saddle there is no
    gradient to follow, so the step there has a fixed length.
    """
    if positive_definite(hessian - _FLAT * metric):
        return -np.linalg.solve(hessian, gradient), np.empty((len(gradient), 0))
    from scipy.linalg import eigh

    values, vectors = eigh(hessian, metric)
    slopes = vectors.T @ gradient
    stationary = np.abs(slopes) <= _CLOSE * unit
    flat = stationary & (np.abs(values) <= _FLAT)
    steps = np.where(flat, 0.0, -slopes / np.maximum(np.abs(values), _FLAT))
    saddle = stationary & (values < -_FLAT)
    steps[saddle] = np.copysign(0.1 * unit, -slopes[saddle])
    return vectors @ steps, vectors[:, flat]


def _damped(step: Floats, here: Totals, reach: Floats) -> Floats:
    """The step itself if it lies in the trust region, or else a Levenberg-Marquardt step.

    In units of ``reach`` the region is the unit ball. The damped step is -(|H| + μI)⁻¹g, for the
    least μ on a halving grid that keeps it inside.
    """
    if (excess := np.linalg.norm(step / reach)) <= 1:
        return step
    values, vectors = np.linalg.eigh(here.hessian * np.outer(reach, reach))
    slopes = vectors.T @ (here.gradient * reach)
    if slopes.any():
        damping = np.linalg.norm(slopes) * 0.5 ** np.arange(50)[:, None]
        steps = -slopes / (np.abs(values) + damping)
        if (inside := np.linalg.norm(steps, axis=1) <= 1 + _CLOSE).sum() < len(steps):
            return np.asarray(reach * (vectors @ steps[inside][-1]))
    return np.asarray(step / excess)  # The way down from a saddle has no slope to follow.


def _backtrack(
    totals: Callable[[Floats, int], Totals], theta: Floats, here: Totals, step: Floats, size: float
) -> tuple[Floats, Totals]:
    """Halve the step d until Armijo's condition holds: f(θ + d) ≤ f(θ) + 1e-4·g·d.

    The condition allows for the rounding of the sum f, which near the minimum exceeds the fall.
    """
    slack = 1e-13 * max(abs(here.score), size)
    for halvings in range(60):
        moved = theta + step
        ceiling = here.score + 1e-4 * float(here.gradient @ step) + slack
        # The whole step is usually accepted, so it is tried with the derivatives that come next.
        if halvings == 0 or totals(moved, 0).score <= ceiling:
            there = totals(moved, 2)
            if there.score <= ceiling and _finite(there):
                return moved, there
        step = step / 2
    raise NoMinimumError(
        "The fit did not converge: no step lowers the score, though it has a slope. The score "
        "may be unbounded below, or not smooth in the parameters."
    )


def _unidentified(names: list[str]) -> UnidentifiedError:
    what = "has no effect on the score" if len(names) == 1 else "are collinear"
    return UnidentifiedError(
        f"No estimate exists, because the parameters are not identified: {listing(names)} {what}. "
        f"Leave {'it' if len(names) == 1 else 'one of them'} out of the model.",
        names,
    )


def _separated(names: list[str]) -> SeparationError:
    return SeparationError(
        f"No estimate exists: the score keeps falling as {listing(names)} "
        f"{'goes' if len(names) == 1 else 'go'} to infinity. Part of the data is predicted "
        "perfectly (separation); simplify the model there, or add data.",
        names,
    )
