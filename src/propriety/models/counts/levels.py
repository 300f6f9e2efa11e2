"""Fitting a factor of many levels from its codes, in time that hardly grows with the levels.

A row bears on one level's effect γ only, so the Hessian is [[A, Bᵀ], [B, D]] with D diagonal,
where A belongs to the q other parameters β. With G = D⁻¹B and the Schur complement S = A - BᵀG,

    H⁻¹ = W·S⁻¹·Wᵀ + diag(0, D⁻¹),  for W = [I; -G].

The search and the jackknife both work in those terms, and only the covariance is ever square.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propriety._base.partitions import Partitions
from propriety._base.types import Floats, Ints
from propriety.fitting.cliques import Totals, sum_blocks
from propriety.fitting.covariance import Covariance
from propriety.fitting.jackknife import effective_df
from propriety.fitting.matrices import diagonal_scale
from propriety.fitting.objective import Objective
from propriety.models.counts.blocks import CountBlock

_SETTLED = 1e-4  # The step of γ that is left is taken on a quadratic, which errs by its square.
_MOST_STEPS = 25
_LOST = 1e-9  # The share of a curvature or a variance below which only rounding is left.
_MOST_LEVERAGE = 0.999


@dataclass(frozen=True)
class _Sums:
    """Arrays that add up over blocks."""

    parts: Sequence[Floats]

    def __add__(self, other: object) -> _Sums:
        if not isinstance(other, _Sums):
            return NotImplemented
        return _Sums([a + b for a, b in zip(self.parts, other.parts, strict=True)])


def _by_level(block: CountBlock, *values: Floats) -> Floats:
    """(values, levels + 1): each summed within the levels, with the base level last."""
    factor = block.covariates.factor
    assert factor is not None
    return np.array([np.bincount(factor.codes, each, factor.size + 1) for each in values])


def _derivatives(block: CountBlock, theta: Floats) -> _Sums:
    """The score, the gradient in β and A; and by level, the gradient in γ, D and B."""
    given, mass = block.covariates, block.rows.mass
    with np.errstate(all="ignore"):
        score, gradient, hessian = block.by_row(theta, 2)
        gradient, hessian = mass * gradient, mass * hessian
        cross = (
            x * c for matrix, c in zip(given.matrices, hessian[0], strict=True) for x in matrix.T
        )
        levels = _by_level(block, gradient[0], hessian[0, 0], *cross)
        return _Sums([mass @ score, given.gradient(gradient), given.hessian(hessian), levels])


def _own_terms(block: CountBlock, theta: Floats) -> Floats:
    """(2, levels + 1): the gradient and the curvature in each level's effect."""
    with np.errstate(all="ignore"):
        _, gradient, hessian = block.by_row(theta, 2)
        return _by_level(block, block.rows.mass * gradient[0], block.rows.mass * hessian[0, 0])


class Profile(Objective):
    """The score as a function of β, at the best γ for each β. Its Hessian is S.

    It is infinite where that γ is not found, or S is singular. The general path then names the
    cause.
    """

    def __init__(
        self,
        problem: Objective,
        blocks: Partitions[Sequence[CountBlock]],
        scale: float,
        columns: slice,
    ) -> None:
        self.blocks, self.scale, self.columns = blocks, scale, columns
        self.others: Ints = np.delete(np.arange(len(problem.names)), columns)
        self.names, self.linear = [problem.names[i] for i in self.others.tolist()], problem.linear
        start = problem.start if problem.near is None else problem.near
        self.start = self.at = start[self.others]
        self.effects = start[columns]
        self.slopes = np.zeros((len(self.effects), len(self.others)))  # G
        self.diagonal, self.schur = np.ones(len(self.effects)), np.eye(len(self.others))

    def whole(self, beta: Floats) -> Floats:
        """All the parameters, with γ moved to first order from where it was last found."""
        effects = self.effects - self.slopes @ (beta - self.at)
        return np.insert(beta, self.columns.start, effects)

    def centre(self) -> None:
        """Start every level near its own minimum, with the base level moved by the intercept."""
        slope, curvature = self.blocks.sum(sum_blocks, _own_terms, 1, self.whole(self.start))
        if "Intercept" in self.names and (curvature > 0).all() and np.isfinite(slope).all():
            shifts = np.log1p(np.clip(-slope / curvature, -0.9, 9.0))
            self.start = self.at = self.start + shifts[-1] * (np.array(self.names) == "Intercept")
            self.effects = self.effects + shifts[:-1] - shifts[-1]

    def totals(self, theta: Floats, order: int) -> Totals:
        whole = self.whole(theta)
        for _ in range(_MOST_STEPS):
            sums = self.blocks.sum(sum_blocks, _derivatives, 1, whole).parts
            score, gradient, hessian, levels = (self.scale * part for part in sums)
            own, diagonal, cross = levels[0, :-1], levels[1, :-1], levels[2:, :-1].T
            if not (np.isfinite(levels).all() and (diagonal > 0).all()):
                break
            step = -own / diagonal
            if np.abs(step).max() > _SETTLED:
                # log(1 + step) is exact for Poisson counts, and keeps any other step short.
                whole[self.columns] += np.log1p(np.maximum(step, -0.6))
                continue
            slopes = cross / diagonal[:, None]
            schur, scale = hessian - cross.T @ slopes, diagonal_scale(hessian)
            if (np.abs(np.linalg.eigvalsh(schur / np.outer(scale, scale))) < _LOST).any():
                break
            self.at, self.effects = theta, whole[self.columns] + step
            self.slopes, self.diagonal, self.schur = slopes, diagonal, schur
            return Totals(float(score + own @ step / 2), gradient + step @ cross, schur)
        return Totals(np.inf, np.zeros(len(theta)), np.eye(len(theta)))

    def covariance(self, theta: Floats, n: int, jackknife: bool) -> tuple[Covariance, bool] | None:
        """The covariance over independent rows, and whether some level was fitted exactly.

        Such a level shows nothing of its own variance, which is taken to be the model's, or more
        if the other rows vary more. None if rows elsewhere are fitted exactly.
        """
        noise, base = np.split(self.blocks.sum(sum_blocks, _squared_slopes, 1, theta), [-1])
        blind = noise * self.scale**2 < _LOST * self.diagonal
        own = np.where(blind, 0.0, 1 / self.diagonal)
        bread, mean = np.linalg.inv(self.schur), np.average(self.slopes, 0, self.diagonal)
        given = np.vstack([self.slopes, np.zeros(len(bread))]), np.append(own, 0.0), bread, mean
        sums = self.blocks.sum(sum_blocks, _steps, 1, theta, *given, self.scale, jackknife).parts
        steps, curvature, squares, levels, (optimism, extreme) = sums
        if extreme or 0 < base[0] * self.scale**2 < _LOST or not np.diag(steps).all():
            return None
        variance, near, near_squares, far, *cross = levels[:, :-1]
        spread = (np.vdot(self.schur, steps) + self.diagonal @ variance) / (
            len(theta) - blind.sum()
        )
        variance = np.where(blind, max(spread, 1.0) / self.diagonal, variance)
        # Each row's step is W·a plus b at its own level, so Σddᵀ is a diagonal plus rank 2q.
        w = np.insert(np.eye(len(bread)), [self.columns.start] * len(own), -self.slopes, axis=0)
        half = w @ steps / 2
        half[self.columns] += np.reshape(cross, (len(bread), len(own))).T
        matrix = np.hstack([w, half]) @ np.hstack([half, w]).T
        np.einsum("ii->i", matrix)[self.columns] += variance
        optimism += max(spread, 1.0) * blind.sum()
        if not jackknife:
            return Covariance(matrix, optimism, rank=n - 1), bool(blind.any())
        shares = np.vecdot(w @ curvature, w)
        # A level's own rows are summed exactly. The rest are taken to share their part of its
        # variance as evenly as they do that of the mean level, which spares a pass for each level.
        rest = shares[self.columns] - far
        evenness = squares[-1] / max(mean @ curvature @ mean, 1e-150) ** 2
        shares[self.columns] = near + rest + blind * variance
        near_squares = near_squares + blind * variance**2 / n
        squares = np.insert(squares[:-1], self.columns.start, near_squares + evenness * rest**2)
        df = effective_df(shares, squares, n)
        return Covariance(matrix, optimism, df, "jackknife", n - 1), bool(blind.any())


def _squared_slopes(block: CountBlock, theta: Floats) -> Floats:
    rows, slopes = block.rows, block.by_row(theta, 1).gradient[0]
    return np.asarray(_by_level(block, rows.frequency * (rows.weight * slopes) ** 2 + 1e-300)[0])


def _steps(
    block: CountBlock,
    theta: Floats,
    slopes: Floats,
    own: Floats,
    bread: Floats,
    mean: Floats,
    scale: float,
    jackknife: bool,
) -> _Sums:
    """Sums of the rows' steps, and of their shares of each variance; see ``fitting.jackknife``.

    With Z a row's design less its level's G, its step is a = S⁻¹Zᵀr in β and b = r/D at its own
    level, where r = (I - CM)⁻¹s and M = ZS⁻¹Zᵀ + 1/D. Rows run along the last axis.
    """
    assert block.covariates.factor is not None
    codes, frequency = block.covariates.factor.codes, block.rows.frequency
    weight, term = scale * block.rows.weight, next(block.curvatures(theta))
    assert not callable(term.second)
    slope, second = weight * term.slopes.T, weight * term.second.T
    level, own = slopes.T.take(codes, axis=1), own[codes]
    design = np.array(term.design.T.swapaxes(0, 1), order="C")
    design[0] -= level
    moved = bread @ design
    inner = np.einsum("apm,bpm->abm", design, moved)
    inner[0, 0] += own
    leverage = np.einsum("abm,bcm->acm", second, inner)
    extreme, solved = np.trace(leverage) > _MOST_LEVERAGE, slope
    if jackknife and not extreme.any():
        left = np.eye(len(slope))[..., None] - leverage
        solved = slope / left[0] if len(left) == 1 else _solve(left, slope)
    a, b = np.einsum("am,apm->pm", solved, moved), solved[0] * own
    curved = np.einsum("abm,bpm->apm", weight * second, moved)

    def share(along: Floats) -> Floats:
        return np.asarray(np.einsum("am,abm,bm->m", along, second, along) * weight)

    along = -np.einsum("apm,pm->am", moved, level)
    far = share(along)
    along[0] += own
    near = share(along)
    shares = np.vstack([np.einsum("apm,apm->pm", moved, curved), share(mean @ moved)])
    by_level = (frequency * each for each in (b * b, near, near**2, far, *(a * b)))
    optimism = frequency @ np.einsum("am,abm,bm->m", slope, inner, slope)
    return _Sums(
        [
            (a * frequency) @ a.T,
            ((moved * frequency) @ curved.mT).sum(axis=0),
            shares**2 @ frequency,
            _by_level(block, *by_level),
            np.array([optimism, extreme.sum()]),
        ]
    )


def _solve(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.linalg.solve(matrices.transpose(2, 0, 1), vectors.T[..., None])[..., 0].T)
