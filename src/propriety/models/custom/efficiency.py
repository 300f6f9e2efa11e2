"""The exact variances of a user's own model's estimates, by summing over its space."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.limits import require_memory
from propriety._base.threads import chunks
from propriety._base.types import Floats
from propriety.data.rows import Rows
from propriety.fitting.efficiency import (
    Parameters,
    Variances,
    as_vector,
    checked_inverse,
    expected_sandwich,
)
from propriety.fitting.problem import Rules
from propriety.local.additive_rule import AdditiveRule
from propriety.local.spaces.neighbourhood import key, keys
from propriety.models.custom.base import CustomModel
from propriety.models.custom.reach import ConditionedPoints, Reach
from propriety.rules.simplex import softmax

_NEGLIGIBLE = 1e-12  # The most probability that a neighbour left off the list may have.
_MOST_SUMMED = 2**24  # Points, times distinct rows of covariates.


def variances(
    model: CustomModel, parameters: Parameters, rules: Sequence[Rules], data: Any, points: Any
) -> Variances:
    """Those of one observation, whose covariates, if any, are a random row of ``data``."""
    placed = [model.placed_for_fit(rule) for rule in rules]
    space = model.neighbourhood or placed[0].neighbourhood
    if points is None and space.size is None:
        raise InputError(
            f"There is no list of the whole space, {space.name}. Give the points that hold all but "
            "a negligible probability, as in points=range(100)."
        )
    listed = space.points() if points is None else space.checked(points)
    if len(listed) < 2 or (points is not None and len(set(keys(listed))) < len(listed)):
        raise InputError("points must list two or more points, each once.")
    covariates, times = np.unique(model.given(data, "data"), axis=0, return_counts=True)
    if len(listed) * len(covariates) > _MOST_SUMMED:
        raise InputError(
            f"{len(listed):,} points for each of {len(covariates):,} different rows of covariates "
            f"are more than {_MOST_SUMMED:,} to sum over. Give a sample of the rows."
        )
    names, _ = model.parameters(listed, covariates[0])
    theta = as_vector(parameters, names)
    require_memory(80.0 * len(names) ** 2, f"Matrices for {len(names):,} parameters")
    information, outcomes = np.zeros((len(names),) * 2), []
    for row, share in zip(covariates, times / times.sum(), strict=True):
        cases = ConditionedPoints.of(listed, row)
        log_weights = model.checked_log_weights(cases, theta)
        p = softmax(log_weights)
        for rule in placed if points is not None else ():
            _require_coverage(model, rule, cases, theta, log_weights.max() - np.log(p.max()))
        information += share * _information(model, cases, p, theta)
        outcomes.append((cases[p > 0], Rows(np.ones(len(p)), share * p).take(p > 0)))

    def sandwich(rule: AdditiveRule) -> Floats:
        blocks = (block for each in outcomes for _, block in model.cut(*each, rule, theta))
        return expected_sandwich(blocks, theta, names, f"under {rule.name}")

    bound = checked_inverse(information, names, "by maximum likelihood")
    return Variances(names, np.array([sandwich(rule) for rule in placed]), bound)


def _require_coverage(
    model: CustomModel,
    rule: AdditiveRule,
    listed: ConditionedPoints,
    theta: Floats,
    log_total: float,
) -> None:
    known, reached = set(keys(listed.points)), Reach.of(listed, rule).cases
    outside = reached[[point not in known for point in keys(reached.points)]]
    if len(outside):
        share = model.checked_log_weights(outside, theta) - log_total
        if not share.max() < np.log(_NEGLIGIBLE):
            raise InputError(
                "points must hold all but a negligible probability, and the point "
                f"{key(outside.points[share.argmax()])} has more. List more points."
            )


def _information(model: CustomModel, cases: ConditionedPoints, p: Floats, theta: Floats) -> Floats:
    """The covariance of the log-weight's gradient, measured from that at the likeliest point."""
    likeliest = cases[[p.argmax()]]
    origin = model.gradients(likeliest.points, theta, likeliest.covariates)
    mean, square = np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
    for part in chunks(len(cases), 4096):
        slopes = model.gradients(cases.points[part], theta, cases.covariates[part]) - origin
        mean += p[part] @ slopes
        square += (slopes.T * p[part]) @ slopes
    return square - np.outer(mean, mean)
