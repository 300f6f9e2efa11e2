"""What the score needs of an image: the states of each clique, and of the sites around it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.limits import require_memory
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.models.fields.lattice.encoding import ABSENT, UNKNOWN, Field
from propriety.models.fields.lattice.geometry import Geometry, Stencil, margin_of
from propriety.rules.simplex import one_hot


@dataclass(frozen=True)
class Surroundings:
    """What is given when the states of n sites are predicted.

    Attributes:
        neighbours: (n, couplings, states) How many neighbours outside its clique are in each state.
        covariates: (n, C), with a first column of ones if the model has a field.
        sources: (N, C) The covariates that neighbours have, for the centred model.
        reach: For each coupling, (n, N): how many of all its neighbours have each of those.
    """

    neighbours: Floats
    covariates: Floats
    sources: Floats
    reach: Sequence[Any]


@dataclass(frozen=True)
class CliqueTerms:
    """The cliques of one shape, of S sites each, as m kinds that have R different surroundings.

    Attributes:
        outcome: (m,) The sites' joint state, as a number with the first site's state leading.
        count: (m,) How many cliques are of each kind.
        blanket: (m,) Which of the surroundings each kind has.
        inner: (couplings, S, S) Which of a clique's sites are neighbours.
        given: The surroundings of R·S sites, clique by clique.
    """

    outcome: Ints
    count: Floats
    blanket: Ints
    inner: Floats
    given: Surroundings


@dataclass(frozen=True)
class Scene:
    """A field as one model sees it.

    Attributes:
        field: The sites.
        geometry: The neighbours on its grid, or None if it has a graph of its own.
        scored: The sites whose conditional distributions are known.
        intercept: Whether the model has a field.
        coding: How states are coded.
        centred: Whether it is the centred model.
    """

    field: Field
    geometry: Geometry | None
    scored: Bools
    intercept: bool
    coding: str
    centred: bool

    @property
    def states(self) -> int:
        """The number of states."""
        return len(self.field.labels)

    def covariates(self) -> Floats:
        """(sites, C): the covariates of every site, in row order."""
        size = self.field.codes.size
        columns = [np.ones(size)] * self.intercept + [
            x.ravel() for x in self.field.covariates.values()
        ]
        return np.reshape(columns, (len(columns), size)).T

    def links(self) -> list[Any]:
        """For each coupling, a sparse matrix of the neighbours that are inside the region."""
        if self.geometry is None:
            matrices = [self.field.adjacency.copy()]
        else:
            matrices = self.geometry.adjacency()
        inside = self.field.codes.ravel() != ABSENT
        for matrix in matrices:
            matrix.data *= inside[matrix.indices]
        return matrices


def scored_sites(field: Field, geometry: Geometry | None, interior: bool) -> Bools:
    """The observed sites whose neighbours all are, and for ``interior`` that lack none."""
    codes = field.codes
    scored: Bools = codes < ABSENT
    spoiling = codes >= (ABSENT if interior else UNKNOWN)
    if geometry is None:
        scored &= field.adjacency @ spoiling == 0
    elif interior or spoiling.any():
        for near in geometry.around(geometry.pad(spoiling, interior), geometry.offsets):
            scored &= ~near
    return scored


def listed(scene: Scene, members: Ints, inner: Floats) -> CliqueTerms:
    """A term for each row of ``members``, which holds the positions of a clique's sites."""
    states = one_hot(scene.field.codes.ravel(), scene.states)
    around = np.stack([matrix[members.ravel()] @ states for matrix in scene.links()], axis=1)
    within = np.einsum("cst,mtk->msck", inner, states[members])
    return _singly(scene, members, inner, around - within.reshape(around.shape))


def placed(scene: Scene, stencil: Stencil, anchors: Bools) -> CliqueTerms:
    """A term for each placement of a stencil on a grid, in row order."""
    geometry, codes = scene.geometry, scene.field.codes
    assert geometry is not None
    margin = margin_of([*stencil.members, *stencil.blanket])
    require_terms(scene, stencil, int(np.count_nonzero(anchors)))
    positions = geometry.pad(np.arange(codes.size).reshape(codes.shape), -1, margin)
    members = np.column_stack([geometry.at(positions, at)[anchors] for at in stencil.members])
    padded = geometry.pad(codes, ABSENT, margin)
    blankets = np.array([geometry.at(padded, at)[anchors] for at in stencil.blanket], np.uint8)
    counts = blanket_counts(
        blankets.reshape(len(stencil.blanket), len(members)), stencil, scene.states
    )
    return _singly(scene, members, stencil.inner, counts.reshape(-1, *counts.shape[2:]))


def require_terms(scene: Scene, stencil: Stencil, count: int) -> None:
    """Refuse more separate surroundings than fit in memory."""
    couplings, size, blanket = stencil.outer.shape
    each = 16.0 * size * (couplings * scene.states + len(scene.field.covariates) + 2) + 2 * blanket
    require_memory(each * count, f"Fitting {count:,} different cliques")


def blanket_counts(blankets: Array, stencil: Stencil, states: int) -> Array:
    """(R, S, couplings, states): each member's neighbours in blankets given as (sites, R)."""
    couplings, size, _ = stencil.outer.shape
    counts = np.zeros((size, couplings, states, blankets.shape[1]), np.uint8)
    for coupling, member, other in np.argwhere(stencil.outer):
        counts[member, coupling] += blankets[other] == np.arange(states, dtype=np.uint8)[:, None]
    return np.moveaxis(counts, -1, 0)


def _singly(scene: Scene, members: Ints, inner: Floats, neighbours: Array) -> CliqueTerms:
    sites, covariates = members.ravel(), scene.covariates()
    reach = [matrix[sites] for matrix in scene.links()] if scene.centred else []
    places = scene.states ** np.arange(members.shape[1])[::-1]
    every = members.shape == (len(covariates), 1)  # Single sites are always in order.
    own = covariates if every else covariates[sites]
    return CliqueTerms(
        outcome=np.einsum("ms,s->m", scene.field.codes.ravel()[members], places),
        count=np.ones(len(members)),
        blanket=np.arange(len(members)),
        inner=inner,
        given=Surroundings(neighbours.astype(float), own, covariates, reach),
    )
