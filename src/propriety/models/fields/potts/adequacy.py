"""What can be checked of a penalised fit.

A penalty shrinks the conditional probabilities, and shrinks them differently under each rule, so
even a right model would fail both of the usual tests. They are run on a refit with no penalty where
one is possible. Otherwise calibration is only described, on rows that were not fitted.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import InputError, ProprietyError
from propriety._base.partitions import InMemory
from propriety._base.threads import serial_blas
from propriety.data.rows import Rows, Weighting
from propriety.fitting import estimate
from propriety.fitting.adequacy import Check, calibration_bins
from propriety.fitting.problem import known_to_differ
from propriety.fitting.text import OTHER_DATA
from propriety.models.fields.network.model import CategoricalNetwork
from propriety.models.fields.potts import text
from propriety.models.fields.potts.scoring import Dense

if TYPE_CHECKING:
    from propriety.models.fields.potts.problem import PottsProblem
    from propriety.models.fields.potts.result import PottsFit

_MOST_REFITTED = 600  # Free parameters.
_MOST_HELD_OUT = 1e8  # Parameters. Beyond them a refit takes minutes, and its check gigabytes.
_HELD_OUT = 0.2


@serial_blas()
def check(fit: PottsFit, data: Any, weighting: Weighting) -> Check:
    """See ``Fit.check``."""
    if len(fit.layout) > _MOST_HELD_OUT:
        return Check(bins=[], obstacle="large")
    estimator: Any = fit.estimator
    problem = replace(fit.model, estimator=estimator, checkpoint=None).problem(
        data, fit.rule, weighting
    )
    if problem.layout != fit.layout or known_to_differ(fit.fingerprint, problem.fingerprint):
        raise InputError(OTHER_DATA)
    return _without_penalty(problem) or _held_out(problem)


def _without_penalty(problem: PottsProblem) -> Check | None:
    """With no penalty, the model of the complete rows is a categorical network."""
    free = np.maximum(np.count_nonzero(problem.counts, axis=1) - 1, 0)
    if free.sum() + (free.sum() ** 2 - free @ free) / 2 > _MOST_REFITTED:
        return None
    whole = (problem.codes < problem.layout.q).all(axis=1)
    rows, sites = (
        problem.rows.take(whole),
        zip(problem.layout.positions, problem.codes[whole].T, strict=True),
    )
    columns = {str(position): codes for position, codes in sites if len(np.unique(codes)) > 1}
    with contextlib.suppress(ProprietyError):  # Most often, no such estimate exists.
        plain = estimate.fit(
            CategoricalNetwork(list(columns)),
            columns,
            # Weights that depend on the letters would fail a right model.
            weight=None if problem.reweighted else rows.weight,
            frequency=rows.frequency,
            standard_errors=False,
        )
        if (found := plain.check()).p_value is not None:
            return replace(found, notes=(text.CHECKED_WITHOUT_PENALTY,))
    return None


def _held_out(problem: PottsProblem) -> Check:
    rows, layout = problem.rows, problem.layout
    held = np.random.default_rng(0).binomial(rows.frequency.astype(np.int64), _HELD_OUT)
    if not 0 < held.sum() < problem.n:
        return Check(bins=[], obstacle="few")
    weights = np.zeros(len(problem.alignment))
    weights[problem.weights > 0] = rows.weight * (rows.frequency - held)
    rest = replace(problem.alignment, weights=weights)
    theta = problem.model.problem(rest, problem.rule, Weighting()).solve().estimate
    tested = Rows(rows.weight, held.astype(float)).take(held > 0)
    block = Dense(problem.codes[held > 0], tested, layout, problem.rule)
    bins = calibration_bins(InMemory([[block]]), theta)
    obstacle: Any = "penalised" if any(problem.penalties) else "large"
    return Check(bins=bins, obstacle=obstacle, notes=(text.checked_on_held_out(tested.count),))
