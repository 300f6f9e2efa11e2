"""A function of the parameters to be minimised, and what it can tell a solver about itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from propriety._base.limits import require_memory
from propriety._base.types import Floats
from propriety.fitting.cliques import Totals

if TYPE_CHECKING:
    from propriety.fitting.solvers.newton import Solution


@dataclass(frozen=True)
class Search:
    """How L-BFGS is to minimise an objective whose Hessian is too large or too slow to form.

    Attributes:
        tolerance: The relative error allowed in the objective.
        max_iterations: The steps allowed.
        memory: The steps remembered.
        single: Whether to begin in single precision. Double takes over if rounding stops that.
        compact: Whether, in single precision, to hold the history in 16 bits and to overwrite the
            descent's start.
        restarts: The steps allowed to each early stage. After each, the solver starts afresh with
            a preconditioner measured where it stopped.
        newton_last: Whether Newton's method is affordable as a last resort. It names the cause
            when no minimum exists.
        advice: What an error tells the user to do.
    """

    tolerance: float = 1e-14
    max_iterations: int = 1000
    memory: int = 7
    single: bool = False
    compact: bool = False
    restarts: tuple[int, ...] = ()
    newton_last: bool = False
    advice: str = "An estimate may not exist under this rule."


@dataclass(frozen=True)
class Descent:
    """What one stage of L-BFGS works with.

    Attributes:
        evaluate: Takes a point and an array to fill with the gradient there, and returns the
            value. Both include any penalty.
        start: The first point, whose floating-point type the solver works in.
        precondition: Multiplies a vector by a positive definite guess at the inverse Hessian.
    """

    evaluate: Callable[[Floats, Floats], float]
    start: Floats
    precondition: Callable[[Floats], Floats] | None = None


class Objective(ABC):
    """A total score, which ``minimise`` turns into an estimate.

    Attributes:
        names: The parameters.
        start: Their starting values.
        near: A point known to be near the minimum, as the whole data's is for a resample.
        penalty: The ridge λ, for all parameters or for each: Σ λθ² is added to the score.
        convex: False if the rule can give local minima. The fit then starts from the log rule's.
        linear: False if log-weights are not linear in the parameters. Steps are then kept short.
        search: The settings of L-BFGS, or None for Newton's method.
    """

    names: Sequence[str]
    start: Floats
    near: Floats | None = None
    penalty: Floats | float = 0.0
    convex: bool = True
    linear: bool = True
    search: Search | None = None

    @abstractmethod
    def totals(self, theta: Floats, order: int) -> Totals:
        """The score without the penalty, and its derivatives up to ``order``."""

    def penalised(self, theta: Floats, order: int) -> Totals:
        """The score with the penalty, and its derivatives up to ``order``."""
        here = self.totals(theta, order)
        if not np.any(self.penalty):
            return here
        ridge = np.broadcast_to(self.penalty, theta.shape)
        return Totals(
            here.score + float(ridge @ theta**2),
            here.gradient + 2 * ridge * theta if order > 0 else here.gradient,
            here.hessian + np.diag(2 * ridge) if order > 1 else here.hessian,
        )

    def under_log(self) -> Objective | None:
        """The same model and data under the log rule, if that is to give the start."""
        return None

    def inspect_pilot(self, pilot: Solution) -> None:  # noqa: B027
        """A chance to refuse the fit, or to remark on it, once the log rule's minimum is known."""

    def descent(self, near: Floats | None, single: bool, restarted: bool) -> Descent:
        """One stage of L-BFGS. Kernels override this to bring a preconditioner.

        Args:
            near: The best point so far, if there is one.
            single: Whether single precision will do.
            restarted: Whether an earlier stage stopped at ``near``.
        """

        def evaluate(theta: Floats, gradient: Floats) -> float:
            here = self.penalised(theta, 1)
            gradient[:] = here.gradient
            return here.score

        return Descent(evaluate, self.start if near is None else near)

    def require_matrices(self) -> None:
        """Refuse a problem whose square matrices of parameters would not fit in memory."""
        size = len(self.start)
        require_memory(10 * 8.0 * size**2, f"Matrices for {size:,} parameters")
