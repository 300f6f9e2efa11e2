"""J, the variance of a lattice's total gradient, from one image."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from propriety._base.types import Floats
from propriety.fitting.dependence import Dependence, design_of
from propriety.fitting.matrices import least_eigenvalue
from propriety.models.fields.lattice.blocks import JointConditionals
from propriety.models.fields.lattice.sampling import chain, showing
from propriety.models.fields.lattice.score import LatticeScore

SIMULATIONS = 500
_FEWEST_TILES = 16
# With room for fewer neighbourhoods of larger cliques, a grid shows little of their variance.
_FEWEST_NEIGHBOURHOODS = 8


@dataclass(frozen=True)
class Middle:
    """J, and where it came from.

    Attributes:
        matrix: (P, P).
        source: Pairs of ``"neighbours"``, which is right if the model is; ``"tiles"`` taken as
            clusters; a ``"simulation"`` of the fitted model; or a sum over that ``"model"``.
        tiles: For that source, the dependence between them.
    """

    matrix: Floats
    source: Literal["neighbours", "tiles", "simulation", "model"]
    tiles: Dependence | None = None


def middle(
    score: LatticeScore, cliques: str, theta: Floats, gradients: Floats, seed: int
) -> Middle:
    """The first estimate that the data bear, given the gradient of each of the score's rows."""
    rng, whole = np.random.default_rng(seed), score.parts[0]
    if cliques == "all" and isinstance(whole, JointConditionals):
        return Middle(whole.expected_variability(theta, rng), "model")
    if cliques == "sites" or score.dependence.df >= _FEWEST_NEIGHBOURHOODS:
        matrix = score.dependence.covariance(gradients)
        if tiled := _by_tiles(score, gradients, matrix):
            return tiled
        if _is_positive(matrix):
            return Middle(matrix, "neighbours")
    images = itertools.islice(chain(score.scene, theta, rng), SIMULATIONS)
    scores = (LatticeScore.of(showing(score.scene, x), cliques, score.rule) for x in images)
    totals = np.array([each.totals(theta, 1).gradient for each in scores])
    return Middle(totals.T @ totals / SIMULATIONS, "simulation")


def _by_tiles(score: LatticeScore, gradients: Floats, by_neighbours: Floats) -> Middle | None:
    """The estimate that treats tiles as clusters, if it is significantly the larger."""
    table, size = score.overlap.tile_sums(gradients), gradients.shape[1]
    sums, count = np.split(table[table[:, -1] > 0], [size], axis=1)
    if len(sums) < max(_FEWEST_TILES, 4 * size):
        return None
    tiles = design_of(count[:, 0] / count.sum(), cluster=np.arange(len(sums)))
    matrix = tiles.covariance(sums)
    # Were the model right, this estimate would be a Wishart draw round the other, whose largest
    # relative eigenvalue passes this bound about once in a thousand times.
    bound = (1 + (np.sqrt(size) + 2.5) / np.sqrt(len(sums))) ** 2
    return None if _is_positive(bound * by_neighbours - matrix) else Middle(matrix, "tiles", tiles)


def _is_positive(matrix: Floats) -> bool:
    return least_eigenvalue(matrix) > 1e-9
