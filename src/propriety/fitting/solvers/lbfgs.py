"""Preconditioned L-BFGS, for problems whose Hessian is too large or too slow to form.

Let g be the gradient and M the preconditioner. The columns of S are the recent steps, and those of
Y the changes in the gradient over them. With R the upper triangle of SᵀY, D its diagonal, and
γ = s·y / y·My for the latest step, the search direction is

    d = -γMg + γMYa - Sb,   where Ra = Sᵀg and Rᵀb = Da + γ(YᵀMYa - YᵀMg).

This is the two-loop recursion written as two triangular solves. With millions of parameters the
solver's own cost is memory traffic, and in this form an iteration reads the history only twice:
once for its products with the new gradient, and once to combine it into a direction.
"""

import contextlib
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
    compact: bool = False,
    quiet: bool = False,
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
        memory: The steps remembered. The solver holds ``2 * memory + 4`` vectors.
        advice: What the error tells the user to do.
        compact: Whether to hold the history in 16 bits and to overwrite ``start``. In float32 the
            solver then holds ``memory + 3`` vectors, of which ``start`` is one.
        quiet: Whether to show no progress, as for one fit among many.

    Raises:
        ConvergenceError: The steps ran out, or none lowers the objective.
    """
    theta, gradient = start if compact else np.array(start), np.empty_like(start)
    value = objective(theta, gradient)
    if not math.isfinite(value):
        raise InputError("The score is not finite at the starting values.")
    history = _History(theta, gradient, precondition or np.copy, memory, compact)
    first, falls = abs(value), list[float]()
    with contextlib.nullcontext(lambda share: None) if quiet else progress("Fitting") as advance:
        for iteration in range(max_iterations + 1):
            slope = history.set_direction()
            size = max(abs(value), 1e-6 * first, 1e-300)
            gap = max(abs(slope) / 2, _remaining_fall(falls))
            if gap <= tolerance * size or abs(slope) <= 1e-4 * tolerance * size:
                return Solution(theta, value, iteration)
            if iteration == max_iterations:
                break
            if gap < size:
                advance(math.log(gap / size) / math.log(tolerance))
            found = _line_search(objective, history, value, slope)
            if found is None:
                history.move(0.0)
                raise StalledError(
                    "The fit did not converge: no step lowers the objective, though it has a "
                    f"slope. {advice}",
                    theta,
                    iteration,
                )
            length, value, end_slope = found
            # The trapezium rule measures falls that are lost in the rounding of the objective.
            falls.append(abs(length * (slope + end_slope)) / 2)
            history.record(length * (end_slope - slope))
    raise ConvergenceError(
        f"The fit did not converge in {max_iterations:,} iterations: the objective, {value:.8g}, "
        f"is still falling. {advice}",
        theta,
        max_iterations,
    )


def _remaining_fall(falls: list[float]) -> float:
    """An estimate of how much further the objective will fall.

    If the latest stretch of steps lowered it by Δ, which is r times the fall over the stretch
    before, a geometric series leaves Δ·r/(1 - r) to come. The ratio is held below about 0.99.
    """
    stretch = max(2, len(falls) // 5)
    if len(falls) < 2 * stretch:
        return math.inf
    late, early = sum(falls[-stretch:]), sum(falls[-2 * stretch : -stretch])
    return late**2 / (early - late) if late < 0.99 * early else 100 * late


def _line_search(
    objective: Evaluate, history: "_History", value: float, slope: float
) -> tuple[float, float, float] | None:
    """Take a step that meets Wolfe's conditions, and return its length, end value and end slope.

    With φ(t) the objective at length t, they are φ(t) ≤ φ(0) + c₁·t·φ'(0) and φ'(t) ≥ c₂·φ'(0). The
    constants c₁ = 1e-4 and c₂ = 0.9 are those of SciPy's ``scalar_search_wolfe2``. A step that is
    too long is cut back by quadratic interpolation. Returns None if 40 trials fail.
    """
    theta = history.theta
    slack = float(np.finfo(theta.dtype).eps) * (4 if theta.itemsize == 4 else 500) * abs(value)
    length, low, high = 1.0, 0.0, math.inf
    for _ in range(40):
        history.move(length)
        there = objective(theta, history.gradient)
        end = history.slope() if math.isfinite(there) else math.nan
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
    """Recent steps s, and changes y in the gradient, each held as M·y for the preconditioner M.

    While a step is under way, its slot holds the direction and the M·g at its start. No earlier
    gradient is kept, since M is symmetric: y·My = g₁·Mg₁ - 2 g₁·Mg₀ + g₀·Mg₀.

    Each tile of a stored vector is multiplied by a scale of its own. That is what lets a compact
    history be rounded to 16-bit integers, which NumPy converts far faster than half floats.
    """

    def __init__(
        self,
        theta: Floats,
        gradient: Floats,
        precondition: Callable[[Floats], Floats],
        memory: int,
        compact: bool,
    ) -> None:
        self.theta, self.gradient, self.precondition = theta, gradient, precondition
        self.memory, self.compact = memory, compact
        kind = np.int16 if compact else theta.dtype
        self.pairs = np.empty((2 * memory, len(theta)), kind)  # s, My, s, My, ...
        self.scales = np.ones((2 * memory, -(-len(theta) // _TILE)), theta.dtype)
        self.origin = theta[:0] if compact else np.empty_like(theta)  # Where the step started.
        self.order: list[int] = []  # The slots in use, oldest first.
        self.slot, self.length = 0, 0.0  # Those of the step under way.
        self.with_gradient = np.zeros((memory, 2))  # s·g and My·g
        self.with_changes = np.zeros((memory, memory, 2))  # s_i·y_j and My_i·y_j, for i up to j
        self.products = np.zeros((0, 2))  # As with_gradient, at the point last tried.
        self.preconditioned = precondition(gradient)  # Mg
        self.squared_norm = _dot(self.preconditioned, gradient)  # g·Mg

    def _put(self, row: int, tile: slice, values: Floats) -> None:
        scale = float(max(values.max(), -values.min(), 1e-30)) / 32767 if self.compact else 1.0
        self.scales[row, tile.start // _TILE] = scale
        with np.errstate(invalid="ignore"):
            np.multiply(values, 1 / scale, out=self.pairs[row, tile], casting="unsafe")

    def _get(self, row: int, tile: slice, factor: float = 1.0) -> Floats:
        scale = self.scales[row, tile.start // _TILE] * self.theta.dtype.type(factor)
        return np.asarray(self.pairs[row, tile] * scale)

    def _stored(self, count: int, tile: slice) -> tuple[Floats, Floats]:
        """A tile of the first vectors, and their scales."""
        unscaled = self.pairs[:count, tile].astype(self.theta.dtype, copy=False)
        return unscaled, self.scales[:count, tile.start // _TILE]

    def set_direction(self) -> float:
        """Store the direction d in place of the oldest step, and return the slope g·d."""
        order, weights, scale = self.order, np.zeros((len(self.order), 2)), 1.0
        if order:
            table = self.with_changes[np.ix_(order, order)]
            sy, yy = np.triu(table[..., 0]), np.triu(table[..., 1]) + np.triu(table[..., 1], 1).T
            sg, yg = self.with_gradient[order].T
            scale = float(sy[-1, -1] / yy[-1, -1])
            a = np.linalg.solve(sy, sg)
            b = np.linalg.solve(sy.T, np.diag(sy) * a + scale * (yy @ a - yg))
            weights[order] = np.column_stack([-b, scale * a])
        slope = (
            float((weights * self.with_gradient[: len(order)]).sum()) - scale * self.squared_norm
        )
        self.slot = order.pop(0) if len(order) == self.memory else len(order)
        order.append(self.slot)
        mix = weights.ravel().astype(self.theta.dtype)

        def combine(tile: slice) -> None:
            used, scales = self._stored(len(mix), tile)
            self._put(
                2 * self.slot, tile, (mix * scales) @ used - scale * self.preconditioned[tile]
            )
            self._put(2 * self.slot + 1, tile, self.preconditioned[tile])

        over_tiles(combine, len(self.theta))
        self.origin[:], self.length = self.theta[: len(self.origin)], 0.0
        del self.preconditioned  # Its memory is the objective's to use until the step ends.
        return slope

    def move(self, length: float) -> None:
        """Put the point this far along the direction."""
        base, by = (self.theta, length - self.length) if self.compact else (self.origin, length)

        def add(tile: slice) -> None:
            np.add(base[tile], self._get(2 * self.slot, tile, by), out=self.theta[tile])

        over_tiles(add, len(base))
        self.length = length

    def slope(self) -> float:
        """The slope along the direction, found with the gradient's other products."""

        @np.errstate(all="ignore")
        def products(tile: slice) -> Floats:
            used, scales = self._stored(2 * len(self.order), tile)
            return np.asarray(used @ self.gradient[tile] * scales)

        with np.errstate(all="ignore"):
            sums = np.sum(over_tiles(products, len(self.theta)), axis=0, dtype=float)
        self.products = sums.reshape(-1, 2)
        return float(self.products[self.slot, 0])

    def record(self, curvature: float) -> None:
        """Remember the step that was just taken, given its s·y."""
        slot, now, preconditioned = self.slot, self.products, self.precondition(self.gradient)

        def change(tile: slice) -> float:
            self._put(2 * slot + 1, tile, preconditioned[tile] - self._get(2 * slot + 1, tile))
            return float(np.einsum("i,i", preconditioned[tile], self.gradient[tile]))

        squared_norm, across = sum(over_tiles(change, len(preconditioned))), now[slot, 1]
        self.scales[2 * slot] *= self.length
        now[slot] = self.length * now[slot, 0], squared_norm - across
        self.with_changes[: len(now), slot] = now - self.with_gradient[: len(now)]
        self.with_changes[slot, slot] = curvature, squared_norm - 2 * across + self.squared_norm
        self.with_gradient[: len(now)] = now
        self.preconditioned, self.squared_norm = preconditioned, squared_norm
