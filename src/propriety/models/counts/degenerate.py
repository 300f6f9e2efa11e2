"""Count fits at the edge of their model: parameters with no limit, and rows with no residual."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from propriety._base.types import Floats
from propriety.fitting.covariance import Covariance
from propriety.fitting.solvers.newton import NoMinimumError, SeparationError, UnidentifiedError
from propriety.models.counts import text
from propriety.models.counts.blocks import Scoring
from propriety.models.counts.families import ComPoisson
from propriety.models.counts.groups import Ends, Stuck, ends, stuck
from propriety.models.counts.reading import CountLayout, Screened
from propriety.models.counts.zeros import Hurdle, OwnZeros

if TYPE_CHECKING:
    from propriety.models.counts.problem import CountProblem


def stuck_groups(problem: CountProblem) -> list[Stuck]:
    """The groups of rows whose counts all lie at one end."""
    return stuck(problem.pieces.collect(_ends, problem.layout, problem.scoring))


def _ends(piece: Screened, layout: CountLayout, scoring: Scoring) -> Ends:
    table, y = piece.table.take(piece.used), piece.y[piece.used]
    mass = piece.rows.frequency[piece.used]
    return ends(layout.designs[0], scoring, table, y, layout.largest(table), mass)


def explained(problem: CountProblem, error: NoMinimumError) -> NoMinimumError:
    """The error in terms of the counts, if they show why a parameter has no limit."""
    if groups := stuck_groups(problem):
        return type(error)(text.stuck_groups(groups), error.parameters)
    family, own = problem.family, problem.names[len(problem.layout.designs[0].names) :]
    if isinstance(family, OwnZeros):
        size = len(problem.layout.designs[1].names)
        zero, own = own[:size], own[size:]
        lost = [name for name in error.parameters if name in zero]
        if lost and not isinstance(error, UnidentifiedError):
            words = text.zeros_without_minimum(lost, isinstance(family, Hurdle))
            return type(error)(words, error.parameters)
        family = family.base
    if not isinstance(family, ComPoisson):
        return error
    if isinstance(error, SeparationError) and set(own) & set(error.parameters):
        words = text.dispersion_without_minimum(error.parameters, True, not family.linear)
        return SeparationError(words, error.parameters)
    if type(error) is NoMinimumError and problem.is_likelihood and family.linear:
        # This score is convex, so it can stall only where the weights cease to have a sum.
        return NoMinimumError(text.dispersion_without_minimum(own, False, True), own)
    return error


def mended(problem: CountProblem, found: Covariance, hessian: Floats) -> Covariance | None:
    """The covariance, mended where a row has a parameter to itself and leaves no residual."""
    root = np.linalg.cholesky(hessian)
    # Measured against the inverse Hessian, these variances are 1 for a true likelihood.
    spreads, axes = np.linalg.eigh(root.T @ found.matrix @ root)
    blind = spreads < max(1e-9 * spreads[-1], 1e-18)
    if not blind.any():
        few = found.method == "sandwich" and problem.n < 10 * len(spreads)
        problem.notes += [text.FEW_ROWS] * few
        return found
    sources = {} if blind.all() else {float(spreads[~blind].mean()): "the other rows"}
    sources |= {1.0: f"the {problem.family.name} model"} if problem.is_likelihood else {}
    stand_in = max(sources, default=0.0)
    problem.notes.append(text.exact_rows(sources.get(stand_in)))
    if not sources:
        return None
    half = np.linalg.solve(root.T, axes) * np.sqrt(np.where(blind, stand_in, spreads))
    matrix, optimism = half @ half.T, (found.optimism or 0.0) + stand_in * int(blind.sum())
    if blind.all():
        return Covariance(matrix, optimism, method="model")
    if (df := found.df) is not None:
        # By Satterthwaite's formula, since the stand-in rests on all the other rows.
        own = np.maximum(np.diag(found.matrix) / np.diag(matrix), 1e-6)
        df = np.minimum(df / own**2, np.maximum(df, problem.n - len(spreads)))
    return Covariance(matrix, optimism, df, found.method)
