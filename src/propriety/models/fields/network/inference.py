"""Intervals that hold after selection. Neither method uses the lasso's weights, which are shrunk.

``"debiased"`` takes the penalty off: it fits every candidate edge on all the rows. Each interval
holds for its pair, but the selected pairs are those that the same rows favoured. ``"split"`` learns
the graph on half of the rows and fits on the other half, so its intervals hold given the selection.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from propriety._base.errors import EstimateError, InputError
from propriety._base.partitions import InMemory
from propriety._base.types import Bools
from propriety.data.screening import Account
from propriety.fitting.covariance import Variance
from propriety.fitting.estimate import solved
from propriety.models.fields.network.data import Coded, Data, gathered
from propriety.models.fields.network.edges import Inference
from propriety.models.fields.network.estimator import FEWEST_ROWS
from propriety.models.fields.network.restriction import Restriction

if TYPE_CHECKING:
    from propriety.models.fields.network.problem import NetworkProblem


def after_selection(problem: NetworkProblem, variance: Variance) -> Inference:
    """The inference that a solved problem's model asks for."""
    layout, data, theta = problem.layout, problem.data, problem.found.estimate
    method, names = str(problem.model.inference), list(data.levels)
    if method == "split":
        piece = gathered(data.pieces).one_by_one("Splitting the rows", data.levels)
        first = piece.shuffled_units(problem.rng) < 0.5
        try:
            theta = problem.estimator.again(piece.take(first), theta, problem.rng)
        except EstimateError as error:
            raise EstimateError(f"In the half of the rows that chooses edges: {error}") from None
        data = _part(problem, piece.take(~first))
    chosen: Bools = layout.edge_weights(layout.couplings(theta)) != 0
    # Edges that the lasso missed would bias their neighbours, so all are fitted if rows allow it.
    enough = data.account.n >= FEWEST_ROWS * layout.widest
    if not enough and method == "debiased":
        raise InputError(
            f"Debiasing fits every edge and takes {FEWEST_ROWS * layout.widest:,} rows here, and "
            f"there are {data.account.n:,}. Use --inference split (inference='split')."
        )
    model = problem.model.unpenalised(layout.adjacent if enough else chosen)
    try:
        fit = solved(type(problem)(model, data, problem.rule), model, problem.rule, variance)
    except EstimateError as error:
        raise EstimateError(f"In the fit with no penalty, for intervals: {error}") from None
    rows, kept = fit.edges().rows, {(names[a], names[b]) for a, b in np.argwhere(chosen)}
    if method == "split":
        rows = [row for row in rows if (row["from"], row["to"]) in kept]
    else:
        rows = [{**row, "selected": (row["from"], row["to"]) in kept} for row in rows]
    return Inference(method=method, n=fit.n, rows=rows)


def _part(problem: NetworkProblem, piece: Coded) -> Data:
    data = replace(problem.data, account=Account(piece.rows.count))
    if fewer := Restriction.of(problem.estimator.tallied(piece), problem.estimator.rules):
        states, piece = fewer.states(data.states), fewer.rows(piece)
        levels = {name: replace(own, labels=states[name]) for name, own in data.levels.items()}
        data = replace(data, levels=levels, scores=fewer.layout.scores)
    return replace(data, pieces=InMemory([piece]))
