"""The one-step jackknife: how far the estimate moves when a row or a cluster is left out.

With H the Hessian of the total score, and U_g and H_g the gradient and Hessian of unit g's share
of it, one Newton step from the estimate moves it by d_g = (H - H_g)⁻¹U_g. The sum of d_g d_gᵀ
estimates the covariance. Unit g supplies a_g = (H⁻¹H_gH⁻¹)_jj of the variance of parameter j, so
that variance rests on (Σa)²/Σa² effective units, which are its degrees of freedom.

H_g is never formed. It has low rank, so its products with vectors are cheap.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from propriety._base.types import Bools, Floats
from propriety.fitting.cliques import Block, Curvature

_SINGULAR = 1e-6  # With so little curvature left without it, a unit has a parameter to itself.
_MOST_STEPS = 50
_MATERIAL = 0.1  # The share of a parameter's variance that may go unseen.


def deleted_steps(
    gradients: Floats, bread: Floats, times: Callable[[Floats], Floats], tolerance: float
) -> Floats:
    """Solve (H - H_g)d_g = U_g for all units at once, by conjugate gradients preconditioned by H⁻¹.

    The method is exact after as many steps as H_g has rank, and a unit of small leverage needs one.
    A direction that only the unit itself identifies has no gradient, and is left out of its step.

    Args:
        gradients: (units, P): each U_g.
        bread: H⁻¹.
        times: Multiplies row g of an array by H_g.
        tolerance: The relative error allowed in each d_g.
    """
    residual = curved = gradients  # ``curved`` is H times ``direction``, kept by recurrence.
    direction = gradients @ bread
    size = first = np.vecdot(residual, direction)
    moving, steps = size > 0, np.zeros_like(direction)
    for step in range(_MOST_STEPS):
        reduced = curved - times(direction)
        left = np.vecdot(direction, reduced)
        moving &= left > _SINGULAR * np.vecdot(direction, curved)
        # A unit with no curvature left keeps the sandwich's step, H⁻¹U_g.
        length = np.divide(size, left, out=np.full(len(size), float(step == 0)), where=moving)
        steps += length[:, None] * direction
        residual = residual - length[:, None] * reduced
        solved = residual @ bread
        before, size = size, np.vecdot(residual, solved)
        moving &= size > tolerance**2 * first
        if not moving.any():
            break
        memory = np.divide(size, before, out=np.zeros(len(size)), where=moving)[:, None]
        direction, curved = solved + memory * direction, residual + memory * curved
    return steps


def unsupported(
    shares: Floats, bread: Floats, times: Callable[[Floats], Floats], tolerance: float
) -> Bools:
    """The parameters whose variance lies in a direction that only one unit identifies.

    The fit leaves that unit no residual there, as when only one cluster is treated. For z = H⁻¹e_j,
    solving (H - H_g)d = (H - H_g)z leaves v = z - d, the part of z that no other unit bears on. It
    has vᵀH_g v = v_j, and brings v_k²/v_j to the variance of parameter k. Each unit is tried on the
    parameter that rests most on it, and again while that finds more.

    Args:
        shares: (units, P): each a_g.
        bread: H⁻¹.
        times: Multiplies row g of an array by H_g.
        tolerance: The relative error allowed in each d.
    """
    lost, each = np.zeros(len(bread), bool), np.arange(len(shares))
    shares = shares / np.maximum(shares.sum(axis=0), 1e-300)
    while (tried := (left := shares * ~lost).max(axis=1) > _MATERIAL).any():
        chosen = left.argmax(axis=1)
        z = bread[chosen] * tried[:, None]
        target = -times(z)
        target[each, chosen] += tried
        # If all of z is the unit's own, the target is rounding error and d is 0.
        target[np.vecdot(target, z) < _SINGULAR * z[each, chosen]] = 0.0
        v = z - deleted_steps(target, bread, times, tolerance)
        own = v[each, chosen]
        alone = (own > _SINGULAR * z[each, chosen]) & tried
        alone &= np.isclose(np.vecdot(v, times(v)), own, rtol=0.01, atol=0)
        found = (v[alone] ** 2 / own[alone, None]).sum(axis=0) > _MATERIAL * np.diag(bread)
        if not (found & ~lost).any():
            break
        lost |= found
    return lost


class Regression(NamedTuple):
    """m rows whose scores depend on θ only through k predictors, of which the a-th is X_a·θ_a.

    Attributes:
        matrices: Each X_a, which is (m, p_a).
        columns: The parameters in each θ_a.
        slopes: (k, m): s, the derivatives of each score in its predictors.
        second: (k, k, m): C, the second derivatives.
    """

    matrices: Sequence[Floats]
    columns: Sequence[slice]
    slopes: Floats
    second: Floats


class RegressionBlock(Block):
    """A block that can give its curvatures without writing out the zeros of their designs."""

    @abstractmethod
    def regression(self, theta: Floats) -> Regression:
        """The same terms as ``curvatures``, one for each row."""


class RowCurvatures:
    """The gradient and Hessian of one observation of each of a block's rows, before weighting."""

    def __init__(self, block: Block, theta: Floats) -> None:
        self.rows, self.shape = block.rows, (len(block.rows), len(theta))
        self.terms: Sequence[Curvature] = list(block.curvatures(theta))

    def _gathered(self, coefficients: Callable[[Curvature], Floats]) -> Floats:
        total = np.zeros(self.shape)
        for term in self.terms:
            each = np.einsum("mk,mkp->mp", coefficients(term), term.design)
            total[:, term.columns] += term.by_row(each, len(total))
        return total

    def gradients(self) -> Floats:
        """(rows, P): each row's gradient."""
        return self._gathered(lambda term: term.slopes)

    def times(self, vectors: Floats) -> Floats:
        """Each row's Hessian times its own vector."""

        def coefficients(term: Curvature) -> Floats:
            own = (vectors if term.rows is None else vectors[term.rows])[:, term.columns]
            return term.times(np.einsum("mkp,mp->mk", term.design, own)[..., None])[..., 0]

        return self._gathered(coefficients)

    def shares(self, bread: Floats) -> Floats:
        """(rows, P): the diagonal of H⁻¹H_iH⁻¹ for each row i."""
        total = np.zeros(self.shape)
        for term in self.terms:
            moved = term.project(bread[term.columns])
            total += term.by_row(np.einsum("mkp,mkp->mp", moved, term.times(moved)), len(total))
        return total


@dataclass(frozen=True)
class RowSums:
    """Sums over independent rows. In ``conditional_sums`` the first two are only diagonals.

    Attributes:
        jackknife: Σ d dᵀ.
        sandwich: The diagonal of Σ v vᵀ, for v = H⁻¹U.
        shares: (2, P): Σa and Σa².
        optimism: Σ UᵀH⁻¹U.
    """

    jackknife: Floats
    sandwich: Floats
    shares: Floats
    optimism: float = 0.0

    def __add__(self, other: object) -> RowSums:
        if not isinstance(other, RowSums):
            return NotImplemented
        return RowSums(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def df(self, rows: int) -> Floats:
        """Each parameter's degrees of freedom."""
        return effective_df(self.shares[0], self.shares[1], rows)

    @property
    def inflation(self) -> Floats:
        """The jackknife's variance of each parameter over the sandwich's."""
        own = np.diag(self.jackknife) if self.jackknife.ndim == 2 else self.jackknife
        return np.asarray(
            np.divide(own, self.sandwich, out=np.ones(len(own)), where=self.sandwich > 0)
        )


def effective_df(sums: Floats, squares: Floats, units: float) -> Floats:
    """(Σa)²/Σa² for each parameter, kept between 1 and one less than the number of units."""
    df = np.divide(sums**2, squares, out=np.ones(len(sums)), where=squares > 0)
    return np.asarray(np.clip(df, 1, max(units - 1, 1)))


def exact_sums(
    block: Block, theta: Floats, bread: Floats, scale: float, tolerance: float
) -> RowSums:
    """The jackknife over a block's rows. A row of frequency f is f units, left out one by one."""
    frequency, weight = block.rows.frequency, scale * block.rows.weight[:, None]
    own = block.regression(theta) if isinstance(block, RegressionBlock) else None
    if own and (found := _in_predictors(own, bread, weight[:, 0], frequency)):
        return found
    curvatures = RowCurvatures(block, theta)
    plain_form = None if own else _as_regression(curvatures.terms)
    if plain_form and (found := _in_predictors(plain_form, bread, weight[:, 0], frequency)):
        return found
    gradients = weight * curvatures.gradients()
    steps = deleted_steps(
        gradients, bread, lambda vectors: weight * curvatures.times(vectors), tolerance
    )
    plain, shares = gradients @ bread, weight**2 * curvatures.shares(bread)
    steps *= np.sqrt(frequency)[:, None]
    return RowSums(
        steps.T @ steps,
        frequency @ plain**2,
        np.stack([frequency @ shares, frequency @ shares**2]),
        float(frequency @ np.vecdot(plain, gradients)),
    )


def _as_regression(terms: Sequence[Curvature]) -> Regression | None:
    term, *others = terms
    if others or term.rows is not None or term.parameters is not None or callable(term.second):
        return None
    matrices = list(term.design.swapaxes(0, 1))
    return Regression(matrices, [slice(None)] * len(matrices), term.slopes.T, term.second.T)


def _in_predictors(
    rows: Regression, bread: Floats, weight: Floats, frequency: Floats
) -> RowSums | None:
    """The sums for a regression with one or two predictors, whose designs together make Z.

    By Woodbury's identity d = H⁻¹Zᵀ(I - CM)⁻¹s, where M = ZH⁻¹Zᵀ. None for more predictors, and if
    some row has so much leverage that I - CM may be singular.
    """
    if (size := len(rows.matrices)) > 2:
        return None
    # The rows run along the last axis, which is where NumPy's loops are quick.
    slopes, second = weight * rows.slopes, weight * rows.second
    moved, inner = np.empty((size, len(bread), len(weight))), np.empty(second.shape)
    for a, (x, own) in enumerate(zip(rows.matrices, rows.columns, strict=True)):
        product: np.ufunc = np.multiply if x.shape[1] == 1 else np.matmul
        product(bread[:, own], x.T, out=moved[a])
        inner[a, : a + 1] = inner[: a + 1, a] = np.einsum("bpm,pm->bm", moved[: a + 1, own], x.T)
    leverage = np.einsum("abm,bcm->acm", second, inner)
    if not np.abs(leverage).sum(axis=(0, 1)).max(initial=0) < 0.9:
        return None
    # For a 2 x 2 matrix L, (I - L)⁻¹ = ((1 - tr L)I + L)/(1 - tr L + det L); a 1 x 1 has det 0.
    rest, pushed = 1 - np.trace(leverage), np.einsum("abm,bm->am", leverage, slopes)
    determinant = leverage[0, 0] * leverage[-1, -1] - leverage[0, -1] * leverage[-1, 0]
    root = np.sqrt(frequency)
    solved = (rest * slopes + pushed) * (root / (rest + determinant))
    work = np.einsum("am,apm->pm", solved, moved)
    jackknife = work @ work.T
    np.einsum("am,apm->pm", root * slopes, moved, out=work)
    sandwich = np.vecdot(work, work)
    # A row's shares are a quadratic form in the one or two columns of its H⁻¹Zᵀ.
    second *= root * weight
    second[0, 1:] *= 2
    np.einsum("am,apm->pm", second[0], moved, out=work)
    work *= moved[0]
    if size == 2:
        work += np.multiply(np.square(moved[1], out=moved[1]), second[1, 1], out=moved[1])
    optimism = np.vdot(np.einsum("abm,bm->am", inner, slopes), frequency * slopes)
    shares = np.stack([work @ root, np.vecdot(work, work)])
    return RowSums(jackknife, sandwich, shares, float(optimism))


def conditional_shares(block: Block, theta: Floats, bread: Floats) -> Floats:
    """(rows, P): ``RowCurvatures.shares``, with each conditional in its own parameters only."""
    total = np.zeros((len(theta), len(block.rows)))
    for term in block.curvatures(theta):
        moved = term.project(bread[term.columns][:, term.columns])
        each = np.einsum("mkp,mkp->mp", moved, term.times(moved))
        total[term.columns] += term.by_row(each, len(block.rows)).T
    return total.T


def conditional_sums(
    block: Block, theta: Floats, bread: Floats, scale: float, sharing: float
) -> RowSums:
    """The jackknife of each conditional apart, in its own parameters.

    In a network each conditional holds few of the parameters, so this costs a small part of the
    exact sums. The residual of each clique is divided by 1 - h, where h is its leverage along
    H⁻¹U. Every coupling is in two conditionals, and leaving out a row takes it from both, so h is
    multiplied by ``sharing``: the mean number of conditionals that hold a parameter.
    """
    sums, rows = np.zeros((4, len(theta))), block.rows
    for term in block.curvatures(theta):
        own = slice(None) if term.rows is None else term.rows
        weight, frequency = scale * rows.weight[own], rows.frequency[own]
        moved = term.project(bread[term.columns][:, term.columns])
        if moved.shape[1] == 1:  # Two states: every sum is a weighted sum of the same squares.
            moved, slope = moved[:, 0], term.slopes[:, 0]
            second = term.times(np.ones((len(moved), 1, 1)))[:, 0, 0]
            leverage = second * np.vecdot(moved, term.design[:, 0])
            plain = shares = np.square(moved, out=moved)
        else:
            plain = np.einsum("mk,mkp->mp", term.slopes, moved)
            change = np.einsum("mkp,mp->mk", term.design, plain)
            curved = np.vecdot(change, term.times(change[..., None])[..., 0])
            leverage = curved / np.maximum(np.vecdot(change, term.slopes), 1e-300)
            plain, shares = plain**2, np.einsum("mkp,mkp->mp", moved, term.times(moved))
            slope = second = np.ones(len(moved))
        # The factor ``sharing`` is right on average, and can take one leverage past 1.
        left = np.maximum(1 - sharing * weight * leverage, 0.1)
        squared, second = frequency * (weight * slope) ** 2, weight**2 * second
        sums[:2, term.columns] += np.stack([squared / left**2, squared]) @ plain
        sums[2, term.columns] += (frequency * second) @ shares
        sums[3, term.columns] += sharing * (frequency * second**2) @ np.square(shares, out=shares)
    return RowSums(sums[0], sums[1], sums[2:])
