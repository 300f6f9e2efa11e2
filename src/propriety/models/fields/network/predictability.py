"""How well the rest of a row predicts each variable, in rows that the fit has not seen.

Predictability is the skill 1 - S/S₀ under the variable's rule, where S scores its conditional
distribution and S₀ its marginal one. Both leave out each row in turn, by one Newton step, so no
random folds are needed.
"""

from __future__ import annotations

import numpy as np

from propriety._base.types import Floats
from propriety.fitting.cliques import Block, sum_blocks
from propriety.fitting.units import Grouping, Units, UnitSums
from propriety.models.fields.network.block import NetworkBlock, add_up
from propriety.models.fields.network.conditionals import ConditionalGroup
from propriety.models.fields.network.leverage import held_out_scores, stretch
from propriety.models.fields.network.sites import SiteObjective
from propriety.rules.categorical import Log

# With so many rows for each coefficient, the log score's optimism is Akaike's: the number of
# coefficients. Even if that is wrong by a tenth, the skill moves by only a few thousandths.
_PLENTY = 50
_RIDGE = 1e-9  # The lasso may keep neighbours that are collinear.


def predictability(sites: SiteObjective, theta: Floats, weighted: bool) -> Floats:
    """Each variable's held-out skill. ``sites`` has a parameter for each coefficient in use."""
    layout, blocks, scale = sites.layout, sites.kernels, sites.scale
    (fitted, marginal, held), table = np.zeros((3, len(layout.sizes))), layout.table(theta).T
    for group in sites.groups:
        own = group.variables
        fitted[own] = add_up(blocks, NetworkBlock.expansion, group, table[group.features])[:, 0]
        marginal[own] = _marginal_scores(group, add_up(blocks, NetworkBlock.margins, group))
    plenty = np.diag(sites.tallies.together).min() >= _PLENTY * layout.widest
    if plenty and not weighted and all(isinstance(rule, Log) for rule in sites.rules):
        held = fitted + np.bincount(layout.owner, (layout.index >= 0).sum(axis=0))
    else:
        for _, given in sites.informations(theta, _RIDGE):
            held[given[0].variables] = add_up(blocks, held_out_scores, *given, scale)
    for units in Grouping.of(sites.blocks).ways if sites.dependent else ():
        held = np.maximum(held, fitted + _optimism(sites, theta, units) / scale)
    return np.asarray(1 - held / np.where(marginal > 0, marginal, np.nan))


def _marginal_scores(group: ConditionalGroup, margins: Floats) -> Floats:
    """The held-out totals with no neighbours, where a row moves only its own log-weight."""
    cells, masses = margins[:, :1], margins[:, 1:]
    shares = np.maximum(masses / masses.sum(axis=1, keepdims=True), 1e-300)
    leverage, states = 1 / np.maximum(cells * shares, 1), np.arange(masses.shape[1])
    log_weights = np.log(shares)[:, None] - (leverage * stretch(leverage))[:, None] * np.eye(
        len(states)
    )
    outcomes = np.broadcast_to(states, masses.shape)
    with np.errstate(all="ignore"):
        scores = group.rule._from_log_weights(outcomes, log_weights, 0).score
    return np.asarray((np.where(masses > 0, scores, 0) * masses).sum(axis=1))


def _optimism(sites: SiteObjective, theta: Floats, units: Units) -> Floats:
    """Each conditional's tr H⁻¹J, to first order the cost of leaving out clusters or times."""
    sums = sites.blocks.sum(sum_blocks, _gradients, len(theta), theta, units)
    gradients, optimism, start = sums.table(len(units)) * sites.scale, np.zeros(len(sites.rules)), 0
    for variable, index, square in sites.hessians(sites.kernels, theta, np.array(True)):
        own, start = gradients[:, start : start + len(index)], start + len(index)
        bread = np.linalg.pinv(square, hermitian=True)
        optimism[variable] = units.dependence.product(own @ bread, own)
    return optimism


def _gradients(block: Block, theta: Floats, units: Units) -> UnitSums:
    each = [np.einsum("mk,mkp->mp", term.slopes, term.design) for term in block.curvatures(theta)]
    return units.sums(block.rows, np.hstack(each))
