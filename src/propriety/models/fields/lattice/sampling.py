"""A lattice at given parameters, as a pairwise field to draw images from."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from propriety._base.types import Array, Bools, Floats
from propriety.models.fields.gibbs import redraw
from propriety.models.fields.lattice.conditionals import potentials
from propriety.models.fields.lattice.terms import Scene
from propriety.models.fields.pairwise import Features, PairwiseField
from propriety.rules.simplex import logistic

THIN = 20  # Sweeps between draws, which is ample away from the critical coupling.


def pairwise_field(scene: Scene, theta: Floats) -> PairwiseField:
    """The joint distribution of the sites, in row order."""
    links, covariates, size = scene.links(), scene.covariates(), scene.field.codes.size
    single = potentials(scene.coding, scene.states)[0]
    slopes, couplings = np.split(theta, [len(theta) - len(links)])
    fields = covariates @ slopes.reshape(-1, single.shape[1]) @ single.T
    weights = functools.reduce(operator.add, map(operator.mul, links, couplings)).tocsr()
    if scene.centred:
        fields[:, 1] -= weights @ logistic(fields[:, 1])[0]
    if scene.coding == "potts":
        features = Features.of(np.full(size, scene.states), reference=False)
    else:
        features = Features.scores(size, single[:, 0])
    return PairwiseField(features, fields, weights)


def chain(
    scene: Scene,
    theta: Floats,
    rng: np.random.Generator,
    *,
    free: Bools | None = None,
    burn_in: int = THIN,
    thin: int = THIN,
) -> Iterator[Array]:
    """Gibbs draws that start from the scene's states. By default the scored sites are redrawn."""
    field, codes = pairwise_field(scene, theta), scene.field.codes
    states, sweeps = codes.flatten()[None], burn_in
    movable = (scene.scored if free is None else free).reshape(1, -1)
    while True:
        redraw(field, states, sweeps, rng, movable)
        yield states.reshape(codes.shape).copy()
        sweeps = thin


def showing(scene: Scene, codes: Array) -> Scene:
    """The same sites in other states."""
    return replace(scene, field=replace(scene.field, codes=codes))
