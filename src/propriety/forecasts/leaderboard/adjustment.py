"""Scores adjusted for the difficulty of the cases, from sums that add up over partitions.

The model is loss(i, j) = a_i + b_j for forecaster i and case j, fitted by least squares on the
answers that exist. Let w_j be a case's share of the weight, M_ij be 1 for an answer, and n_j count
a case's answers. Eliminating the difficulties b leaves A a = g, where

    A = diag(Σ_j w_j M_j) - Σ_j w_j M_j M_jᵀ / n_j,    g = Σ_j w_j M_j (loss_j - mean loss on j).

A fixes only the differences among forecasters who are connected by shared cases. Asking that the
mean of b be 0 fixes their level: with c = Σ_j w_j M_j / n_j, it adds ccᵀ/Σc to their block of A.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from propriety._base.types import Floats, Ints
from propriety.forecasts.leaderboard.losses import Losses, Sums


@dataclass(frozen=True)
class Coverage(Sums):
    """The number and weight of all the cases, and each forecaster's answers, weight and loss."""

    cases: int
    total_weight: float
    answers: Ints
    weight: Floats
    loss: Floats
    negative: int  # How many losses are below 0.

    @classmethod
    def of(cls, block: Losses) -> Coverage:
        answered, w = ~np.isnan(block.values), block.rows.weight
        loss = np.einsum("ij,j", _zero_filled(block.values), w)
        weight, negative = np.einsum("ij,j", answered, w), np.count_nonzero(block.values < 0)
        return cls(len(w), w.sum(), answered.sum(axis=1), weight, loss, int(negative))


@dataclass(frozen=True)
class Entrants:
    """The forecasters who have enough answers and a finite score, and the cases' total weight."""

    members: Ints
    total_weight: float

    def answers(self, block: Losses) -> tuple[Floats, Floats, Floats, Floats]:
        """M, the losses with 0 where there is no answer, w, and 1/n."""
        everyone = len(self.members) == len(block.values)
        values = block.values if everyone else block.values[self.members]
        answered = (~np.isnan(values)).astype(float)
        each = 1 / np.maximum(answered.sum(axis=0), 1)
        share = block.rows.weight / self.total_weight
        return answered, _zero_filled(values), share, each


@dataclass(frozen=True)
class Overlaps(Sums):
    """The sums in the normal equations.

    Attributes:
        links: Σ w M Mᵀ/n, which is positive for a pair who share a case.
        shared_loss: The loss of a row's forecaster on the cases shared with a column's.
        case_means: Σ w M · (mean loss on the case).
        level: The same, divided among each case's forecasters.
    """

    links: Floats
    shared_loss: Floats
    case_means: Floats
    level: Floats

    @classmethod
    def of(cls, block: Losses, field: Entrants) -> Overlaps:
        answered, loss, share, each = field.answers(block)
        means, root = share * loss.sum(axis=0) * each, answered * np.sqrt(share * each)
        loss *= share
        return cls(root @ root.T, loss @ answered.T, answered @ means, answered @ (means * each))

    def relative_skill(self) -> Floats:
        """The geometric mean of a forecaster's loss over each one's, on the cases that they share.

        A rival with no loss on those cases gives no ratio. Negative losses give none at all.
        """
        if (self.shared_loss < 0).any():
            return np.full(len(self.level), np.nan)
        rival = self.shared_loss.T
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(np.divide(self.shared_loss, rival, np.ones_like(rival), where=rival > 0))
            return np.asarray(np.exp(logs.sum(axis=1) / np.count_nonzero(rival, axis=1)))


@dataclass(frozen=True)
class Adjustment:
    """The solution of the normal equations.

    Attributes:
        field: Whose scores these are.
        scores: The adjusted scores a.
        component: A number shared by the forecasters whom overlapping cases connect.
        inverse: The inverse of A + ccᵀ/Σc.
        centre: c/Σc, within each component.
        reach: Σc for each forecaster's component: the share of the cases that it answered.
    """

    field: Entrants
    scores: Floats
    component: Ints
    inverse: Floats
    centre: Floats
    reach: Floats

    @classmethod
    def solve(cls, field: Entrants, sums: Overlaps, coverage: Coverage) -> Adjustment:
        component = _components(sums.links)
        share = sums.links.sum(axis=1)
        c = np.diag(sums.links)
        reach = np.asarray(np.bincount(component, c), float)[component]
        centre = c / reach
        matrix = np.outer(c, centre) * (component[:, None] == component) - sums.links
        matrix[np.diag_indices_from(matrix)] += share
        # Scaled to a unit diagonal, so that rare forecasters cost the others no accuracy.
        scale = 1 / np.sqrt(np.diag(matrix))
        matrix *= scale
        matrix *= scale[:, None]
        inverse = _positive_inverse(matrix)
        inverse *= scale
        inverse *= scale[:, None]
        right = coverage.loss[field.members] / field.total_weight - sums.case_means
        right += centre * np.bincount(component, sums.level)[component]
        return cls(field, inverse @ right, component, inverse, centre, reach)

    def residuals(self, block: Losses) -> Residuals:
        """What the fitted model leaves of a block's losses."""
        answered, left, share, each = self.field.answers(block)
        difficulty = (left.sum(axis=0) - self.scores @ answered) * each
        left -= self.scores[:, None]
        left -= difficulty
        left *= answered
        squares = np.einsum("ij,ij->j", left, left) @ share
        spread = SumsOfSquares(squares, float(share @ (1 / each - 1)), float(share @ difficulty**2))
        level = np.outer(self.centre, difficulty)
        if self.component.any():
            level *= self.component[:, None] == self.component[answered.argmax(axis=0)]
        left += level
        left *= share
        answered *= share
        return Residuals(self.inverse @ left, answered, share, spread)


@dataclass(frozen=True)
class SumsOfSquares(Sums):
    """Weighted sums of squared residuals, of their degrees of freedom, and of squared b."""

    squares: float
    freedom: float
    difficulty: float


@dataclass(frozen=True)
class Residuals:
    """For a block: each case's influence on each adjusted score, w·M, w, and their spread."""

    influence: Floats
    answered: Floats
    share: Floats
    spread: SumsOfSquares


def _zero_filled(values: Floats) -> Floats:
    """The values with 0 for NaN. ``np.where`` is several times slower on scattered gaps."""
    if not np.isnan(values).any():
        return values.copy()
    filled: Floats = np.fmax(values, 0.0)
    return filled + np.fmin(values, 0.0) if (values < 0).any() else filled


def _positive_inverse(matrix: Floats) -> Floats:
    from scipy.linalg import lapack

    half = lapack.dpotri(lapack.dpotrf(matrix.T, overwrite_a=True)[0], overwrite_c=True)[0].T
    return np.asarray(half + np.tril(half, -1).T)


def _components(links: Floats) -> Ints:
    """A number for each set of forecasters whom links connect, the largest set being 0."""
    component = np.full(len(links), -1)
    # A breadth-first search on the dense matrix, which SciPy would first copy to a sparse one.
    for start in range(len(links)):
        frontier = np.array([start] if component[start] < 0 else [], int)
        while len(frontier):
            component[frontier] = start
            frontier = np.flatnonzero(links[frontier].any(axis=0) & (component < 0))
    _, place, sizes = np.unique(component, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[place]
