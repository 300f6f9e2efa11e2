"""Approximate inverse Hessians of a large network, each as cheap to apply as a few products.

Once each variable's predictors are centred, the Hessian takes couplings J to about CJV + VJC. C is
the covariance of the features, and V the Hessian in the fields. The generalised eigenvectors B,
with BᵀCB = diag(λ) and BᵀVB = I, invert that map: a gradient G gives J = B·X·Bᵀ, where X_ij =
(BᵀGB)_ij/(λ_i + λ_j).
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from propriety._base.types import Floats
from propriety.models.fields.network.block import Blocks, NetworkBlock, add_up
from propriety.models.fields.network.conditionals import ConditionalGroup
from propriety.models.fields.network.layout import NetworkLayout
from propriety.models.fields.network.tallies import PairTallies

Preconditioner: TypeAlias = Callable[[Floats], Floats]


def gaussian(tallies: PairTallies, layout: NetworkLayout, n: int) -> tuple[Preconditioner, Floats]:
    """A preconditioner and a guess at the couplings, from a normal model of the features."""
    covariance = _positive(tallies.covariance())
    precision = np.linalg.inv(covariance)
    inverse_v = precision * np.equal.outer(layout.owner, layout.owner) / n
    means = np.broadcast_to(tallies.means, precision.shape)
    return _inverting(layout, covariance, inverse_v, means), -precision


def measured(
    blocks: Blocks,
    groups: Sequence[ConditionalGroup],
    layout: NetworkLayout,
    theta: Floats,
    scale: float,
) -> Preconditioner:
    """A preconditioner from the curvature at ``theta``, which strong couplings make uneven."""
    fields, sums, products = add_up(blocks, NetworkBlock.moments, groups, layout.table(theta))
    sums = sums[: len(layout.sizes)]
    means = sums[:, 1:] / np.maximum(sums[:, :1], np.finfo(float).tiny)
    covariance = (products[1:, 1:] - means.T @ sums[:, 1:]) / products[0, 0]
    inverse_v = np.linalg.inv(_positive(scale * fields[:-1, :-1]))
    return _inverting(layout, _positive(covariance), inverse_v, means[layout.owner])


def _positive(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    floor = max(1e-4 * np.median(np.abs(values)), 1e-10 * values[-1], np.finfo(float).tiny)
    return np.asarray((vectors * np.maximum(values, floor)) @ vectors.T)


def _inverting(
    layout: NetworkLayout, covariance: Floats, inverse_v: Floats, means: Floats
) -> Preconditioner:
    """``means`` has a row for each feature: the centre of the predictors of its log-odds."""
    root = np.linalg.cholesky(inverse_v)
    values, vectors = np.linalg.eigh(root.T @ covariance @ root)
    basis, divisor = root @ vectors, np.abs(np.add.outer(values, values))
    (left, right), width = layout.pairs, layout.width
    # Each variable weights the rows in its own way, which one C cannot show on the diagonal.
    weight = 1 / np.diag(inverse_v)[:, None]
    own, shared = weight * means * (1 - means), weight * np.diag(covariance)
    ratio = (own + own.T)[left, right] / (shared + shared.T)[left, right]
    scale = np.clip(ratio, 1e-4, 1e4) ** -0.5

    def precondition(gradient: Floats) -> Floats:
        square, shift = np.zeros((width, width)), means * gradient[:width, None]
        centred = gradient[width:] - (shift + shift.T)[left, right]
        square[left, right] = square[right, left] = scale * centred
        step = scale * (basis @ (basis.T @ square @ basis / divisor) @ basis.T)[left, right]
        square[left, right] = square[right, left] = step
        return np.concatenate([inverse_v @ gradient[:width] - (square * means).sum(axis=1), step])

    return precondition
