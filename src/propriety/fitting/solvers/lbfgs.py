"""Preconditioned L-BFGS, for problems whose Hessian is too large or too slow to form.

With millions of parameters the solver's own cost is memory traffic. So the two-loop recursion runs
on a small table of inner products, and an iteration reads the history only twice: once for its
products with the new gradient, and once to combine it into a direction.
"""

import math
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import numpy as np

from propriety._base.errors import EstimateError, InputError
from propriety._base.progress import progress
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Floats
from propriety.fitting.solvers.newton import Solution

R = TypeVar("R")
Evaluate: TypeAlias = Callable[[Floats, Floats], float]
"""Takes a point and an array to fill with the gradient there; returns the value."""

_TILE = 2**15  # Stays in cache, and is too small for BLAS to start threads of its own.
_TASK = 2**19


class ConvergenceError(EstimateError):
    """The solver stopped short of a minimum, at ``estimate`` after so many ``iterations``."""

    def __init__(self, message: str, estimate: Floats | None = None, iterations: int = 0) -> None:
        super().__init__(message)
        self.estimate, self.iterations = estimate, iterations


class StalledError(ConvergenceError):
    """No step lowers the objective. Rounding can cause that, as well as a lack of any minimum."""


def lbfgs(
    objective: Evaluate,
    start: Floats,
    precondition: Callable[[Floats], Floats] | None = None,
    *,
    tolerance: float = 1e-14,
    max_iterations: int = 1000,
    memory: int = 7,
    advice: str = "An estimate may not exist under this rule.",
) -> Solution:
    """Minimise a smooth function, working in the floating-point type of ``start``.

    The fit has converged when two estimates of the distance from the objective to its minimum are
    both within ``tolerance`` times the objective: the fall that the quasi-Newton model predicts,
    and the sum of all later falls if they go on shrinking at their recent rate. The solver cannot
    tell a minimum from a score that levels off at infinity; that is for the model to rule out.

    Args:
        objective: ``objective(theta, gradient)`` fills ``gradient`` and returns the value, which
            may be infinite or NaN where ``theta`` is too far out.
        start: The first point.
        precondition: Multiplies a vector by a fixed, positive definite guess at the inverse
            Hessian. Without it, the parameters should be scaled to have curvatures near 1.
        tolerance: The relative error allowed in the objective. That of the estimate is about its
            square root.
        max_iterations: The steps allowed.
        memory: The steps remembered. The solver holds ``2 * memory + 5`` vectors.
        advice: What the error tells the user to do.

    Raises:
        ConvergenceError: The steps ran out, or none lowers the objective.
    """
    theta, trial = np.array(start), np.empty_like(start)
    gradient, ahead = np.empty_like(start), np.empty_like(start)
    value = objective(theta, gradient)
    if not math.isfinite(value):
        raise InputError("The score is not finite at the starting values.")
    history = _History(gradient, precondition or (lambda vector: vector), memory)
    first, falls = abs(value), list[float]()
    with progress("Fitting") as advance:
        for iteration in range(max_iterations + 1):
            slope = history.aim(theta, trial)
            size = max(abs(value), 1e-6 * first, 1e-300)
            gap = max(abs(slope) / 2, _remaining(falls))
            if gap <= tolerance * size or abs(slope) <= 1e-4 * tolerance * size:
                return Solution(theta, value, iteration)
            if iteration == max_iterations:
                break
            if gap < size:
                advance(math.log(gap / size) / math.log(tolerance))
            found = _search(objective, history.direction, theta, trial, ahead, value, slope)
            if found is None:
                raise StalledError(
                    "The fit did not converge: no step lowers the objective, though it has a "
                    f"slope. {advice}",
                    theta,
                    iteration,
                )
            length, value, end_slope = found
            # The trapezium rule measures falls that are lost in the rounding of the objective.
            falls.append(abs(length * (slope + end_slope)) / 2)
            history.record(length, length * (end_slope - slope), gradient, ahead)
            theta, trial, gradient, ahead = trial, theta, ahead, gradient
    raise ConvergenceError(
        f"The fit did not converge in {max_iterations:,} iterations: the objective, {value:.8g}, "
        f"is still falling. {advice}",
        theta,
        max_iterations,
    )


def _remaining(falls: list[float]) -> float:
    """The sum of the falls to come, from the ratio of the last two stretches of them."""
    stretch = max(2, len(falls) // 5)
    if len(falls) < 2 * stretch:
        return math.inf
    late, early = sum(falls[-stretch:]), sum(falls[-2 * stretch : -stretch])
    return late**2 / (early - late) if late < 0.99 * early else 100 * late


def _search(
    objective: Evaluate,
    direction: Floats,
    theta: Floats,
    trial: Floats,
    gradient: Floats,
    value: float,
    slope: float,
) -> tuple[float, float, float] | None:
    """A step that meets Wolfe's conditions: its length, and the value and slope at its end.

    ``trial`` arrives holding the whole step, and leaves holding the one that was taken.
    """
    slack = float(np.finfo(theta.dtype).eps) * (4 if theta.itemsize == 4 else 500) * abs(value)
    length, low, high = 1.0, 0.0, math.inf
    for attempt in range(40):
        if attempt:
            np.add(theta, np.multiply(direction, length, out=trial), out=trial)
        there = objective(trial, gradient)
        with np.errstate(all="ignore"):
            end = _dot(direction, gradient) if math.isfinite(there) else math.nan
        # Within rounding, only the slope can show that a step went too far.
        if not (
            there <= value + 1e-4 * length * slope or (there <= value + slack and end < -slope)
        ):
            high = length
            excess = there - value - length * slope
            share = -slope * length / (2 * excess) if excess > 0 else 0.0
            length = low + (high - low) * min(max(share, 0.1), 0.5)
        elif end < 0.9 * slope:
            low = length
            length = min(4 * length, (low + high) / 2)
        elif math.isfinite(end):
            return length, there, end
        else:
            high, length = length, (low + length) / 2
    return None


def over_tiles(function: Callable[[slice], R], size: int) -> list[R]:
    """The function's result, in order, on each small slice of a vector of this size."""

    def task(part: slice) -> list[R]:
        starts = range(part.start, part.stop, _TILE)
        return [function(slice(start, min(start + _TILE, part.stop))) for start in starts]

    return [each for some in parallel_map(task, chunks(size, _TASK)) for each in some]


def _dot(left: Floats, right: Floats) -> float:
    return sum(over_tiles(lambda tile: float(np.einsum("i,i", left[tile], right[tile])), len(left)))


class _History:
    """Recent steps s, and changes y in the gradient, each held as M·y for the preconditioner M."""

    def __init__(
        self, gradient: Floats, precondition: Callable[[Floats], Floats], memory: int
    ) -> None:
        self.precondition, self.memory = precondition, memory
        self.pairs = np.empty((2 * memory, len(gradient)), gradient.dtype)  # s, My, s, My, ...
        self.direction = np.empty_like(gradient)
        self.order: list[int] = []  # The slots in use, oldest first.
        self.with_gradient = np.zeros((memory, 2))  # s·g and My·g
        self.with_changes = np.zeros((memory, memory, 2))  # s_i·y_j and My_i·y_j, for i up to j
        self.steepest = precondition(gradient)
        self.steepness = _dot(self.steepest, gradient)

    def aim(self, theta: Floats, trial: Floats) -> float:
        """Set the direction, put the whole step in ``trial``, and return the slope along it."""
        order, weights, scale = self.order, np.zeros((len(self.order), 2)), 1.0
        if order:
            table = self.with_changes[np.ix_(order, order)]
            sy, yy = np.triu(table[..., 0]), np.triu(table[..., 1]) + np.triu(table[..., 1], 1).T
            sg, yg = self.with_gradient[order].T
            scale = float(sy[-1, -1] / yy[-1, -1])
            back = np.linalg.solve(sy, sg)
            forth = np.linalg.solve(sy.T, np.diag(sy) * back + scale * (yy @ back - yg))
            weights[order] = np.column_stack([-forth, scale * back])
        mix, used = weights.ravel().astype(theta.dtype), self.pairs[: weights.size]

        def combine(tile: slice) -> None:
            step = np.matmul(mix, used[:, tile], out=self.direction[tile])
            step -= scale * self.steepest[tile]
            np.add(theta[tile], step, out=trial[tile])

        over_tiles(combine, len(theta))
        return float((weights * self.with_gradient[: len(order)]).sum()) - scale * self.steepness

    def record(self, length: float, curvature: float, before: Floats, after: Floats) -> None:
        """Remember a step along the direction, given s·y and the gradients at its two ends."""
        slot = self.order.pop(0) if len(self.order) == self.memory else len(self.order)
        self.order.append(slot)
        used, steepest = self.pairs[: 2 * len(self.order)], self.precondition(after)

        def products(tile: slice) -> Floats:
            np.multiply(self.direction[tile], length, out=used[2 * slot, tile])
            change = np.subtract(steepest[tile], self.steepest[tile], out=used[2 * slot + 1, tile])
            own = [
                np.einsum("i,i", a[tile], b) for a, b in ((before, change), (after, steepest[tile]))
            ]
            return np.append(used[:, tile] @ after[tile], own)

        sums = np.sum(over_tiles(products, len(after)), axis=0, dtype=float)
        now = sums[:-2].reshape(-1, 2)
        self.with_changes[: len(now), slot] = now - self.with_gradient[: len(now)]
        self.with_changes[slot, slot] = curvature, now[slot, 1] - sums[-2]
        self.with_gradient[: len(now)] = now
        self.steepest, self.steepness = steepest, float(sums[-1])
