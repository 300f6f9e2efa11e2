"""A grid without covariates, reduced to counts of its patterns.

A clique's score then depends only on its own states and on how many neighbours in each state its
sites have. So an image of any size is read once, and the fit works on the tally.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.data.rows import distinct_rows
from propriety.models.fields.lattice.encoding import ABSENT
from propriety.models.fields.lattice.geometry import Geometry, Stencil, margin_of
from propriety.models.fields.lattice.overlap import PairTable
from propriety.models.fields.lattice.terms import (
    CliqueTerms,
    Scene,
    Surroundings,
    blanket_counts,
    require_terms,
)

# Past these, tables of patterns or of their pairs would cost more than the image.
_MOST_CODES, _MOST_PATTERNS = 2**20, 2048
_STRIP = 2**19  # Sites counted at a time, since bincount copies them as 64-bit integers.
_CACHED = 2**16  # Sites whose numbers stay in the processor's cache.


def tally_sites(scene: Scene, geometry: Geometry) -> tuple[CliqueTerms, PairTable] | None:
    """The kinds of single site, and of neighbouring pair; None if there could be too many."""
    states, codes = scene.states, scene.field.codes
    digits = [states] + [2 * len(g) + 1 for g in geometry.groups.values() for _ in range(states)]
    if np.prod(digits, dtype=float) >= _MOST_CODES:
        return None
    blank = int(np.prod(digits))  # The pattern of a site that is not scored.
    pattern = codes.astype(np.min_scalar_type(blank))
    padded = geometry.pad(codes, ABSENT)
    for offsets in geometry.groups.values():
        for state in range(states):
            pattern *= 2 * len(offsets) + 1
            for near in geometry.around((padded == state).view(np.uint8), offsets):
                pattern += near
    if not scene.scored.all():
        pattern[~scene.scored] = blank

    kinds = np.arange(blank)
    if blank > 255:  # Number only the patterns that occur, to keep the table of pairs small.
        kinds = np.flatnonzero(_histogram(pattern, blank + 1)[:blank])
        if len(kinds) > _MOST_PATTERNS:
            return None
        number = np.full(blank + 1, len(kinds), np.uint16)
        number[kinds] = np.arange(len(kinds))
        pattern = number[pattern]
    size = len(kinds) + 1
    padded = geometry.pad(pattern, len(kinds))
    tables = [
        _histogram(pattern, size * size, geometry.at(padded, offset), size).reshape(size, size)
        for offset in geometry.offsets
    ]
    tiles, pairs = _by_tile(pattern, size, geometry), np.sum(tables, axis=0)
    used = np.flatnonzero(tiles.sum(axis=0)[:-1])
    count = tiles[:, used].sum(axis=0).astype(float)
    own, *counts = np.unravel_index(kinds[used], digits)
    neighbours = np.transpose(counts).reshape(len(used), 1, len(geometry.groups), states)
    inner = np.zeros((len(geometry.groups), 1, 1))
    terms = CliqueTerms(own, count, np.arange(len(used)), inner, _given(scene, neighbours, inner))
    pairs = (pairs + pairs.T)[np.ix_(used, used)] + np.diag(count)
    return terms, PairTable(pairs, 2 * len(geometry.offsets) + 1, tiles[:, used])


def tally_cliques(
    scene: Scene, stencil: Stencil, anchors: Bools
) -> tuple[CliqueTerms, Array] | None:
    """The kinds of a stencil's placements, and the kind at each anchor in row order.

    A blanket is first read as a number, with a digit for each site. Blankets that give every
    member the same counts of neighbours are then merged. None if that number would overflow.
    """
    geometry, states = scene.geometry, scene.states
    assert geometry is not None
    base, length = states + 1, len(stencil.blanket)  # The last digit stands for no site.
    if not 0 < length < 62 / np.log2(base):
        return None
    margin = margin_of([*stencil.members, *stencil.blanket])
    padded = geometry.pad(np.minimum(scene.field.codes, states), states, margin)
    numbers = _as_numbers([geometry.at(padded, at) for at in stencil.blanket], base, anchors)
    blankets, _, blanket = _distinct(numbers, base**length)
    require_terms(scene, stencil, len(blankets))
    digits = np.array([blankets // base**place % base for place in range(length)[::-1]], np.uint8)
    counts = blanket_counts(digits, stencil, states)
    first, merged = distinct_rows(counts.reshape(len(blankets), -1))

    points = states ** len(stencil.members)
    numbers = _looked_up(merged * points, blanket)
    numbers += _as_numbers([geometry.at(padded, at) for at in stencil.members], states, anchors)
    kinds, count, kind = _distinct(numbers, len(first) * points)
    given = _given(scene, counts[first], stencil.inner)
    return CliqueTerms(
        kinds % points, count.astype(float), kinds // points, stencil.inner, given
    ), kind


def _given(scene: Scene, neighbours: Array, inner: Floats) -> Surroundings:
    """The surroundings that (R, S, couplings, states) counts describe, with no covariates."""
    degrees = (neighbours.sum(axis=3) + inner.sum(axis=2).T).reshape(-1, len(inner))
    return Surroundings(
        neighbours=neighbours.reshape(-1, *neighbours.shape[2:]).astype(float),
        covariates=np.ones((len(degrees), int(scene.intercept))),
        sources=np.ones((1, int(scene.intercept))),
        reach=list(degrees.T[:, :, None]),
    )


def _as_numbers(digits: Sequence[Array], base: int, anchors: Bools) -> Array:
    """At each anchor, the number whose digits are in these planes."""
    kind = np.min_scalar_type(-(base ** len(digits)) - 1)

    def strip(rows: slice) -> Array:
        number = digits[0][rows].astype(kind)
        for digit in digits[1:]:
            number *= base
            number += digit[rows].view(np.int8)
        return number[anchors[rows]]

    strips = chunks(len(anchors), max(1, _CACHED // anchors.shape[1]))
    return np.concatenate(parallel_map(strip, strips))


def _distinct(numbers: Array, size: int) -> tuple[Ints, Ints, Array]:
    """The values that occur, all below ``size``; their counts; and which one each number is."""
    if size > 4 * len(numbers):
        values, which, count = np.unique(numbers, return_inverse=True, return_counts=True)
        return values.astype(np.intp), count, which
    counts = _histogram(numbers[:, None], size)
    values = np.flatnonzero(counts)
    return values, counts[values], _looked_up(np.cumsum(counts > 0) - 1, numbers)


def _looked_up(table: Ints, positions: Array) -> Array:
    """``table[positions]``, on all threads and in 32 bits if that leaves room to add an outcome."""
    small = table.astype(np.int32 if table.max(initial=0) < 2**30 else np.intp)
    found = np.empty(len(positions), small.dtype)
    parallel_map(
        lambda part: small.take(positions[part], out=found[part], mode="clip"),
        chunks(len(positions), _STRIP),
    )
    return found


def _by_tile(pattern: Array, size: int, geometry: Geometry) -> Ints:
    """(tiles, size): the counts of each pattern in each tile."""
    down, across = geometry.tiles()
    bands = np.split(pattern, np.flatnonzero(np.diff(down)) + 1)
    column, bins = across.astype(np.uint8), int(across[-1] + 1) * size

    def band(part: Array) -> Ints:
        return _histogram(np.broadcast_to(column, part.shape), bins, part, size)

    return np.reshape(parallel_map(band, bands), (-1, size))


def _histogram(first: Array, bins: int, second: Array | None = None, base: int = 1) -> Ints:
    """Counts of the values in one plane, or of ``first * base + second`` in two."""

    def strip(rows: slice) -> Ints:
        keys = first[rows]
        if second is not None:
            keys = keys.astype(np.min_scalar_type(bins), order="C")
            keys *= base
            keys += second[rows]
        return np.bincount(keys.ravel(), minlength=bins)

    strips = chunks(len(first), max(1, max(_STRIP, 4 * bins) // first.shape[1]))
    return np.asarray(np.sum(parallel_map(strip, strips), axis=0))
