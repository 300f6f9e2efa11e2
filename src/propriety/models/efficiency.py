"""How much precision a rule gives up against maximum likelihood, by summing over a small space."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError, InputError, listing
from propriety._base.result import Grid, Record, Result, result
from propriety._base.threads import chunks
from propriety._base.types import Array, Floats
from propriety.data.rows import Rows
from propriety.fitting.estimate import checked_rule
from propriety.fitting.matrices import (
    idle_parameters,
)
from propriety.local.additive_rule import AdditiveRule, evaluated
from propriety.local.spaces.neighbourhood import key, keys
from propriety.models.custom.base import CustomModel, as_vector
from propriety.models.custom.reach import Cases, Reach
from propriety.rules.base import Rule
from propriety.rules.simplex import softmax

_NEGLIGIBLE = 1e-12  # The most probability that a neighbour left off the list may have.


@result
class Efficiency(Result):
    """The asymptotic variances of minimum-score estimates, beside that of maximum likelihood.

    Attributes:
        names: The parameters.
        rules: The rules' names.
        covariance: (rules, P, P): n times the covariance of each rule's estimate, H⁻¹JH⁻¹.
        bound: (P, P): the same for maximum likelihood, the inverse of Fisher's information.
    """

    names: Sequence[str]
    rules: Sequence[str]
    covariance: Floats
    bound: Floats

    @property
    def efficiency(self) -> Floats:
        """(rules, P): the variance of maximum likelihood over the rule's, for each parameter."""
        return np.asarray(np.diag(self.bound) / np.diagonal(self.covariance, axis1=1, axis2=2))

    @property
    def overall(self) -> Floats:
        """For each rule, the P-th root of the ratio of determinants, which no recoding changes."""
        gap = np.linalg.slogdet(self.bound)[1] - np.linalg.slogdet(self.covariance)[1]
        return np.asarray(np.exp(gap / len(self.names)))

    def records(self) -> Sequence[Record]:
        return [
            {"rule": rule, "name": name, "efficiency": float(value)}
            for rule, row in zip(self.rules, self.efficiency, strict=True)
            for name, value in zip(self.names, row, strict=True)
        ]

    def summary(self) -> Sequence[str | Grid]:
        best = int(self.overall.argmax())
        rows = [
            {
                "rule": rule,
                "overall": overall,
                "lowest": each.min(),
                "for": self.names[each.argmin()],
            }
            for rule, overall, each in zip(self.rules, self.overall, self.efficiency, strict=True)
        ]
        verdict = (
            f"{self.rules[best]}{' does best: it' if len(rows) > 1 else ''} has "
            f"{self.overall[best]:.1%} of the efficiency of maximum likelihood."
        )
        return [verdict, Grid(rows, "Asymptotic efficiency, if the model is true")]


def asymptotic_efficiency(
    model: CustomModel,
    parameters: ArrayLike | Mapping[str, ArrayLike],
    rule: Rule | Sequence[Rule] | None = None,
    *,
    points: ArrayLike | None = None,
) -> Efficiency:
    """The exact efficiency of rules against maximum likelihood, at given true parameters.

    Args:
        model: A ``LogLinear`` or a ``JaxModel``.
        parameters: The true values, in the order of a fit's ``estimate`` or by name.
        rule: A rule, or several to choose from. The default is log.
        points: For an endless space, the points that hold all but a negligible probability. By
            default the whole space is listed, up to 2²⁰ points.

    Examples:
        >>> import propriety as pr
        >>> agreement = pr.models.LogLinear(lambda x: x[:, 0] == x[:, 1], pr.local.Product([2, 2]))
        >>> asymptotic_efficiency(agreement, [1.0], pr.rules.brier).efficiency.round(9)
        array([[1.]])
    """
    if not isinstance(model, CustomModel):
        raise InputError(f"Efficiency needs a LogLinear or a JaxModel, not {model!r:.60}.")
    given: Sequence[Any] = rule if isinstance(rule, list | tuple) and rule else [rule]
    checked = [checked_rule(model, each) for each in given]
    placed = [model.placed(each) for each in checked]
    space = model.neighbourhood or placed[0].neighbourhood
    if points is None and space.size is None:
        raise InputError(
            f"There is no list of the whole space, {space.name}. Give the points that hold all but "
            "a negligible probability, as in points=range(100)."
        )
    listed = space.points() if points is None else space.checked(points)
    if len(set(keys(listed))) != len(listed) or len(listed) < 2:
        raise InputError("points must list two or more points, each once.")
    names, _ = model.parameters(listed)
    theta = as_vector(parameters, names)
    log_weights = evaluated(_in_parts(model.log_weights, listed, theta), listed, (), "The model")
    p = softmax(log_weights)
    if points is not None:
        for each in placed:
            _require_coverage(model, each, listed, theta, log_weights.max() + np.log(1 / p.max()))
    return Efficiency(
        names=names,
        rules=[
            (r if isinstance(r, Rule) else a).name for r, a in zip(checked, placed, strict=True)
        ],
        bound=_inverse(_information(model, listed, p, theta), names, "by maximum likelihood"),
        covariance=np.array([_sandwich(model, each, listed, p, theta, names) for each in placed]),
    )


def _in_parts(function: Any, points: Array, theta: Floats) -> Floats:
    return np.concatenate([function(points[part], theta) for part in chunks(len(points), 4096)])


def _require_coverage(
    model: CustomModel, rule: AdditiveRule, listed: Array, theta: Floats, log_total: float
) -> None:
    known, reached = set(keys(listed)), Reach.of(Cases.of(listed), rule).cases.points
    outside = reached[[point not in known for point in keys(reached)]]
    if len(outside):
        share = _in_parts(model.log_weights, outside, theta) - log_total
        if not share.max() < np.log(_NEGLIGIBLE):
            raise InputError(
                "points must hold all but a negligible probability, and "
                f"{key(outside[share.argmax()])} is left out with too much. List more points."
            )


def _information(model: CustomModel, points: Array, p: Floats, theta: Floats) -> Floats:
    """The covariance of the log-weight's gradient, measured from that at the likeliest point."""
    origin = model.gradients(points[[p.argmax()]], theta)
    mean, square = np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
    for part in chunks(len(points), 4096):
        slopes = model.gradients(points[part], theta) - origin
        mean += p[part] @ slopes
        square += (slopes.T * p[part]) @ slopes
    return square - np.outer(mean, mean)


def _sandwich(
    model: CustomModel,
    rule: AdditiveRule,
    points: Array,
    p: Floats,
    theta: Floats,
    names: list[str],
) -> Floats:
    # With probabilities as frequencies, a sample's sums are the expectations.
    points, p = points[p > 0], p[p > 0]
    blocks = [b for _, b in model.cut(Cases.of(points), Rows(np.ones(len(p)), p), rule, theta)]
    hessian = np.sum([block.totals(theta, 2).hessian for block in blocks], axis=0)
    middle = np.sum([block.variability(theta) for block in blocks], axis=0)
    bread = _inverse(hessian, names, f"under {rule.name}")
    return np.asarray(bread @ middle @ bread)


def _inverse(matrix: Floats, names: list[str], how: str) -> Floats:
    if not np.isfinite(matrix).all():
        raise EstimateError(f"The variance {how} overflows at these parameters.")
    if idle := idle_parameters(matrix, names):
        raise EstimateError(f"Not identified {how}: {listing(idle)}.")
    return np.asarray(np.linalg.inv(matrix))
