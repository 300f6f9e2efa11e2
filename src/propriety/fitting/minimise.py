"""From an objective to its minimum: the start, the solver, its restarts and its precision."""

from dataclasses import replace

from propriety._base.errors import EstimateError
from propriety._base.progress import progress
from propriety._base.types import Floats
from propriety.fitting.objective import Objective, Search
from propriety.fitting.solvers.lbfgs import ConvergenceError, StalledError, lbfgs
from propriety.fitting.solvers.newton import Solution, newton


def minimise(objective: Objective, near: Floats | None = None) -> Solution:
    """The minimum, from a point ``near`` it if one is known.

    Only Newton's method can tell a minimum from a score that levels off at infinity. A solution
    with no ``hessian`` came from L-BFGS, and its model must rule that out.

    Raises:
        EstimateError: No minimum exists, or the solver did not reach it.
    """
    near = objective.near if near is None else near
    if near is None and not objective.convex:
        near = _pilot(objective)
    if (search := objective.search) is not None:
        try:
            return _in_stages(objective, search, near)
        except ConvergenceError:
            if not search.newton_last:
                raise
    objective.require_matrices()
    start = objective.start if near is None else near
    with progress("Fitting"):
        return newton(objective.penalised, start, objective.names, damped=not objective.linear)


def _pilot(objective: Objective) -> Floats | None:
    """The log rule's estimate. A bounded rule is flat far from the data, and would stop there."""
    if (twin := objective.under_log()) is None:
        return None
    try:
        pilot = minimise(twin)
    except EstimateError:
        if objective.linear:  # What separates the data under one rule does so under all.
            raise
        return None
    objective.inspect_pilot(pilot)
    return pilot.estimate


def _in_stages(objective: Objective, search: Search, near: Floats | None) -> Solution:
    """L-BFGS, started afresh after each early stage and, in double precision, after a stall."""
    stages = [(search.single, steps, ConvergenceError) for steps in search.restarts]
    if search.single and not stages:
        stages.append((True, search.max_iterations, StalledError))
    taken = 0

    def stage(single: bool, steps: int) -> Solution:
        descent = objective.descent(near, single, taken > 0)
        found = lbfgs(
            descent.evaluate,
            descent.start,
            descent.precondition,
            tolerance=search.tolerance,
            max_iterations=steps,
            memory=search.memory,
            advice=search.advice,
            compact=search.compact and single,
        )
        return replace(found, iterations=taken + found.iterations)

    for single, steps, survivable in stages:
        try:
            return stage(single, steps)
        except survivable as stopped:
            near, taken = stopped.estimate, taken + max(stopped.iterations, 1)
    return stage(False, search.max_iterations)
