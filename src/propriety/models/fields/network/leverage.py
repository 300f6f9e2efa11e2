"""How far each row moves its own fitted log-odds, for bias reduction and for held-out scores.

A row whose log-odds have the Jacobian Z in a conditional's coefficients has the k x k leverage
L = Z I⁻¹Zᵀ, where I is that conditional's Hessian over all rows. ``inverses`` holds each I⁻¹,
shaped as ``NetworkBlock.curvature`` gives I for the columns ``places``, and zero in the padding.
"""

import numpy as np

from propriety._base.threads import chunks
from propriety._base.types import Floats, Ints
from propriety.models.fields.network.block import CELLS, NetworkBlock
from propriety.models.fields.network.conditionals import ConditionalGroup, normalised, scored


def _leverages(group: ConditionalGroup, design: Floats, places: Ints, inverses: Floats) -> Floats:
    """(g, k, k, rows)."""
    (g, r), m, rows = group.features.shape, places.shape[1], design.shape[1]
    squares, local = inverses.reshape(g, r, m, r, m), np.empty((g, r, r, rows))
    for some in chunks(g, max(1, 2 * CELLS // (m * rows))):
        picked = design[places[some]]
        for a in range(r):
            for b in range(a + 1):
                entry = np.einsum("gmr,gmr->gr", squares[some, a, :, b] @ picked, picked)
                local[some, a, b] = local[some, b, a] = entry
    if group.scores is None:
        return local
    # Z = sxᵀ + B, where x is the row's design and B stands in the columns of the fields.
    basis = np.zeros((len(design), group.odds))
    basis[group.fields] = group.basis.T
    moved = basis[places].swapaxes(1, 2) @ inverses
    spread = np.zeros((g, group.odds, len(design)))
    np.put_along_axis(spread, places[:, None], moved, axis=2)
    half = (spread @ design + group.scores[:, None] * local[:, 0] / 2)[:, :, None]
    half = half * group.scores[:, None]
    return np.asarray(half + half.swapaxes(1, 2) + (moved @ basis[places])[..., None])


def leverage_gradient(
    block: NetworkBlock,
    group: ConditionalGroup,
    coefficients: Floats,
    places: Ints,
    inverses: Floats,
) -> Floats:
    """The gradient of ½ ln det I in each variable's coefficients, under the log rule.

    A row with probabilities p and V = diag(p) - ppᵀ adds ½ V(diag L - 2Lp) to the slopes of its
    log-odds. For two states that is h(½ - p), where h = VL is the row's usual leverage.
    """
    design = block.design.astype(float)
    p = normalised(group.log_odds(coefficients, design))[0]
    leverages = _leverages(group, design, places, inverses)
    terms = np.einsum("gaar->gar", leverages) - 2 * np.einsum("gabr,gbr->gar", leverages, p)
    slopes = p * (terms - (p * terms).sum(axis=1, keepdims=True)) * block.mass(group)[:, None]
    return group.gradient(slopes, design) / 2


def held_out_scores(
    block: NetworkBlock,
    group: ConditionalGroup,
    coefficients: Floats,
    places: Ints,
    inverses: Floats,
    scale: float,
) -> Floats:
    """Each variable's total score, with each row's log-odds as they would be without that row.

    One Newton step moves them by Ls/(1 - h), where s holds the row's slopes, and h is its share of
    the curvature along that step. ``scale`` makes the weights average 1.
    """
    design, states = block.design.astype(float), block.states[group.variables]
    log_odds, mass = group.log_odds(coefficients, design), block.mass(group)
    slopes = scored(group.rule, states, log_odds, 1).gradient * (scale * block.rows.weight)
    step = np.einsum("gabr,gbr->gar", _leverages(group, design, places, inverses), slopes)
    second = block.second_derivatives(group, coefficients, design, True)
    curved = np.einsum("gabr,gar,gbr->gr", second, step, step) * scale / block.rows.frequency
    share = curved / np.maximum((step * slopes).sum(axis=1), 1e-300)
    moved = log_odds + step * stretch(share)[:, None]
    return np.asarray((scored(group.rule, states, moved, 0).score * mass).sum(axis=1))


def stretch(leverage: Floats) -> Floats:
    """1/(1 - h), kept finite for a row that has a coefficient to itself."""
    return np.asarray(1 / np.maximum(1 - leverage, 0.1))
