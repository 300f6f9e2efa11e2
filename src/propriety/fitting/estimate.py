"""Minimum-score estimation."""

import contextlib
from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from propriety._base.errors import InputError, require_choice
from propriety._base.progress import announce, progress
from propriety._base.threads import serial_blas
from propriety.data.rows import Weighting
from propriety.fitting import text
from propriety.fitting.covariance import Variance
from propriety.fitting.problem import F, GivenRules, Model, Problem, Rules, as_rules

_SMALL = 1000  # Parameters.


def fit(
    model: Model[F],
    data: Any,
    rule: GivenRules | None = None,
    *,
    weight: str | ArrayLike | None = None,
    frequency: str | ArrayLike | None = None,
    cluster: Any = None,
    time: str | ArrayLike | None = None,
    cliques: str | None = None,
    variance: Variance = "jackknife",
    standard_errors: bool = True,
) -> F:
    """Find the parameters with the lowest total score on the data.

    The rule is applied on each clique that holds an observation, so the model's normalising
    constant is never computed.

    Args:
        model: One of ``pr.models``.
        data: What that model reads: usually a data frame or an array, a row an observation.
        rule: Any differentiable rule, or its spelling, such as ``"brier"``. The default is the
            model's, which is log for fields.
        weight: Each row's importance, as a column's name or an array. Only ratios matter.
        frequency: How many identical rows each row stands for.
        cluster: Columns or an array that group rows which may depend on each other. A list of
            lists, such as ``[["ward"], ["week"]]``, groups them in several ways at once.
        time: When each row was observed, if rows close in time may depend on each other.
        cliques: The sets of points that the rule is placed on, where the model has a choice:
            ``"sites"``, ``"pairs"``, ``"2x2"``, ``"3x3"`` or ``"all"``. Larger ones give smaller
            errors and take longer.
        variance: The one-step ``"jackknife"`` with Student's t, or the ``"sandwich"`` with normal
            intervals, which are too narrow in small, skewed or clustered samples.
        standard_errors: Whether to compute the covariance.

    Raises:
        InputError: The data or the rule does not suit the model.
        EstimateError: No estimate exists, or the solver did not reach it.

    Examples:
        >>> import propriety as pr
        >>> rows = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": [40, 20, 10, 30]}
        >>> pr.fit(pr.models.Ising(), rows, frequency="n").estimate.round(4)
        array([-1.3863, -0.6931,  1.7918])
    """
    require_choice("variance", variance, ("jackknife", "sandwich"))
    model, rule = checked_pair(model, rule, cliques)
    weighting = Weighting(weight, frequency, cluster, time=time)
    with serial_blas():
        problem = model.problem(data, rule, weighting)
    problem.cluster = cluster
    size, values = len(problem.names), problem.n * problem.width
    if size > max(problem.few_parameters, problem.parameters_per_value * values):
        announce(text.few_data(size, values))
    fitted = solved(problem, model, rule, variance if standard_errors else None)
    fitted._remember(data, weighting)
    return fitted


def solved(problem: Problem[F], model: Model[F], rule: Rules, variance: Variance | None) -> F:
    """The fit of a model's problem, with no covariance if ``variance`` is None."""
    # BLAS's threads change the last bits, and pay only on a large covariance.
    with serial_blas():
        if variance:
            problem.before_sandwich()
        solution = problem.solve()
    blas = serial_blas() if len(problem.names) <= _SMALL else contextlib.nullcontext()
    with blas, progress("Standard errors"):
        found = problem.covariance(solution, variance) if variance else None
    return problem.result(
        model=model,
        rule=rule,
        names=problem.names,
        estimate=solution.estimate,
        covariance=found and found.matrix,
        optimism=found and found.optimism,
        df=found and found.df,
        rank=found and found.rank,
        variance_method=found.method if found else "sandwich",
        objective=solution.objective,
        iterations=solution.iterations,
        n=problem.n,
        dropped=sum(problem.dropped.values()),
        fingerprint=problem.fingerprint,
        notes=tuple(problem.notes),
    )


def checked_pair(
    model: Model[F], rule: GivenRules | None, cliques: str | None
) -> tuple[Model[F], Rules]:
    """The model on the chosen cliques, and the rule to fit it with."""
    if cliques is not None and isinstance(model, Model):
        model = model.on_cliques(cliques)
    return model, checked_rule(model, rule)


def checked_rule(model: Model[Any], rule: GivenRules | None) -> Rules:
    """The rule to fit with, once it is known to suit fitting."""
    if not isinstance(model, Model):
        raise InputError(f"The model comes first, such as pr.models.Ising(), not {model!r:.60}.")
    if rule is None:
        return model.default_rule
    placed = as_rules(rule)
    for each in placed.values() if isinstance(placed, Mapping) else [placed]:
        if not each.proper:
            raise InputError(f"{each.name} is not proper, so its estimates would be biased.")
        if not each.differentiable:
            raise each.no_derivative()
    return placed
