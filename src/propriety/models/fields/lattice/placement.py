"""The cliques of a lattice: single sites, pairs on edges, square blocks, or all sites at once.

A clique is placed wherever all its sites are scored. A scored site that no placement covers, as in
a narrow part of a mask, is a clique by itself, so every choice of cliques scores the same sites.
"""

from __future__ import annotations

import functools
import operator

import numpy as np

from propriety._base.errors import InputError
from propriety._base.limits import require_memory
from propriety._base.types import Bools
from propriety.models.fields.lattice.geometry import Geometry, Offset, margin_of
from propriety.models.fields.lattice.overlap import Overlap, PairTable, Planes
from propriety.models.fields.lattice.tallies import tally_cliques, tally_sites
from propriety.models.fields.lattice.terms import CliqueTerms, Scene, listed, placed

CLIQUES = ("sites", "pairs", "2x2", "3x3", "all")
SIDES = {"2x2": 2, "3x3": 3}
MOST_POINTS = 2**20  # Joint states of one clique.


def place(scene: Scene, cliques: str, *, tally: bool = True) -> tuple[list[CliqueTerms], Overlap]:
    """The terms of the score, for each shape of clique, and how they overlap.

    Without ``tally``, or where cliques cannot be counted by kind, each is a term of its own.
    """
    geometry = scene.geometry
    if cliques == "all":
        return _whole(scene)
    if geometry is None:
        return _on_graph(scene, cliques)
    tally &= not scene.field.covariates
    if cliques == "sites" and tally and (counted := tally_sites(scene, geometry)):
        return [counted[0]], counted[1]
    shapes = _shapes(cliques, geometry)
    _require_summable(scene, len(shapes[0]), cliques)
    terms: list[CliqueTerms] = []
    planes = []
    for members, anchors in _placements(scene.scored, geometry, shapes, cliques):
        stencil = geometry.stencil(members)
        found = tally_cliques(scene, stencil, anchors) if tally else None
        own, kind = found or (placed(scene, stencil, anchors), np.arange(np.count_nonzero(anchors)))
        planes.append(np.full(anchors.shape, -1, np.int32))
        planes[-1][anchors] = kind + sum(len(earlier.count) for earlier in terms)
        terms.append(own)
    extent = np.ptp([offset for members in shapes for offset in members], axis=0)
    return terms, Planes(geometry, planes, extent.tolist())


def _shapes(cliques: str, geometry: Geometry) -> list[list[Offset]]:
    if cliques == "pairs":
        return [[(0, 0), offset] for offset in geometry.offsets]
    side = SIDES.get(cliques, 1)
    if min(geometry.shape) < side:
        raise _no_room(cliques)
    return [[(r, c) for r in range(side) for c in range(side)]]


def _placements(
    scored: Bools, geometry: Geometry, shapes: list[list[Offset]], cliques: str
) -> list[tuple[list[Offset], Bools]]:
    """Each shape that fits somewhere, with its anchors; then the sites that are left over."""
    if cliques == "sites":
        return [(shapes[0], scored)]
    found, alone = [], scored.copy()
    for members in shapes:
        margin = margin_of(members)
        padded = geometry.pad(scored, False, margin)
        anchors = functools.reduce(operator.and_, (geometry.at(padded, at) for at in members))
        padded = geometry.pad(~anchors, True, margin)
        for r, c in members:
            alone &= geometry.at(padded, (-r, -c))
        if anchors.any():
            found.append((members, anchors))
    if not found:
        raise _no_room(cliques)
    return [*found, ([(0, 0)], alone)] if alone.any() else found


def _on_graph(scene: Scene, cliques: str) -> tuple[list[CliqueTerms], Overlap]:
    from scipy import sparse

    if cliques in SIDES:
        raise InputError(f"{cliques} cliques need a grid. On a graph, choose sites, pairs or all.")
    adjacency, sites = scene.field.adjacency, np.flatnonzero(scene.scored)
    families = [sites[:, None]]
    if cliques == "pairs":
        ends = sites[np.column_stack(sparse.triu(adjacency[sites][:, sites]).nonzero())]
        if not len(ends):
            raise _no_room(cliques)
        families = [each for each in (ends, np.setdiff1d(sites, ends)[:, None]) if len(each)]
        degrees = adjacency.sum(axis=1)
        require_memory(32.0 * degrees @ (adjacency @ degrees + degrees), "Pairs of touching edges")
    identity = sparse.eye_array(len(scene.scored), format="csr")
    holds = sparse.vstack([sum(identity[end] for end in members.T) for members in families])
    terms = [listed(scene, members, 1 - np.eye(members.shape[1])[None]) for members in families]
    touching = (holds @ (adjacency + identity) @ holds.T > 0) * 1.0
    return terms, PairTable(touching, touching.sum(axis=1).max())


def _whole(scene: Scene) -> tuple[list[CliqueTerms], Overlap]:
    sites = np.flatnonzero(scene.scored)
    _require_summable(scene, len(sites), "all")
    inner = np.array([matrix[sites][:, sites].toarray() for matrix in scene.links()])
    return [listed(scene, sites[None], inner)], PairTable(np.ones((1, 1)), 1)


def _require_summable(scene: Scene, sites: int, cliques: str) -> None:
    if sites * np.log2(scene.states) > np.log2(MOST_POINTS) + 1e-9:
        sizes = {"pairs": 2} | ({} if scene.geometry is None else {"2x2": 4, "3x3": 9})
        possible = [name for name, size in sizes.items() if scene.states**size <= MOST_POINTS]
        raise InputError(
            f"With cliques {cliques!r}, {sites:,} sites of {scene.states} states have "
            f"{scene.states}^{sites} joint states, and at most {MOST_POINTS:,} can be summed. "
            f"Choose {possible[-1]} or smaller cliques."
        )


def _no_room(cliques: str) -> InputError:
    return InputError(
        f"Cliques {cliques!r} fit nowhere: the grid, its mask or its missing values leave no such "
        "group of scored sites. Choose smaller cliques."
    )
