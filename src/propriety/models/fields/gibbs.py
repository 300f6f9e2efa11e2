"""Gibbs sampling of a pairwise field, with a chain of its own for each row.

Draws depend on the generator alone, and not on the number of threads.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.models.fields.pairwise import PairwiseField

_PILOTS, _LONGEST_PILOT = 1000, 2048
# Compiled code cannot be interrupted, so one call visits about this many states at most.
_TASK = 2**19


def redraw(
    field: PairwiseField,
    codes: Array,
    sweeps: int,
    rng: np.random.Generator,
    free: Bools | None = None,
) -> None:
    """Advance each row's chain in place.

    Args:
        field: The distribution.
        codes: (rows, variables) of states, as contiguous 8-bit integers. An image is one row.
        sweeps: How often each free cell is redrawn.
        rng: The source of the draws.
        free: Shaped like ``codes``: the cells to redraw, by default all. The rest are clamped.
    """
    from propriety.models.fields.sweeps import sweep

    assert codes.itemsize == 1, "states are redrawn in place, as bytes"
    features, states = field.features, codes.view(np.uint8)
    tables = features.sizes, features.starts, features.column, features.value
    fields, couplings = np.ascontiguousarray(field.fields, float), _couplings(field)
    # Slices of these empty arrays are empty too, which is how the kernel is told of their absence.
    clamps = np.empty((0, 0), bool) if free is None else np.ascontiguousarray(free)
    external = np.empty((0, 0)) if field.external is None else np.ascontiguousarray(field.external)

    def run(task: tuple[slice, int, np.random.Generator]) -> None:
        rows, turns, own = task
        sweep(states[rows], clamps[rows], external[rows], fields, tables, *couplings, turns, own)

    # A change of state also updates every local field, about a thousand in the time of one draw.
    cost = int(features.sizes.sum()) * (1 if field.tied else 1 + features.width // 1024)
    for stretch in chunks(sweeps, max(1 if field.tied else 16, _TASK // cost)):
        turns = stretch.stop - stretch.start
        size = max(1, _TASK // (turns * cost))
        for group in chunks(len(codes), 1024 * size):
            parts = [slice(start, start + size) for start in range(group.start, group.stop, size)]
            streams = rng.spawn(len(parts)) if len(parts) > 1 else [rng]
            parallel_map(
                run, [(rows, turns, own) for rows, own in zip(parts, streams, strict=True)]
            )


def _couplings(field: PairwiseField) -> tuple[Floats, tuple[Ints, Ints, Floats]]:
    """The dense and the tied couplings as the kernel takes them, with one of the two empty."""
    if not field.tied:
        none = np.empty(0, np.int32)
        return np.ascontiguousarray(field.couplings), (none, none, np.empty(0))
    links = field.couplings.tocsr()
    return np.empty((0, 0)), (links.indptr, links.indices, np.asarray(links.data, float))


def draw(field: PairwiseField, count: int, sweeps: int | None, rng: np.random.Generator) -> Array:
    """(count, variables): the ends of chains that start from uniformly random states.

    With ``sweeps=None``, pilot chains find how many are needed.
    """
    sizes = field.features.sizes
    sweeps = mixing_time(field, rng) if sweeps is None else sweeps
    codes = rng.integers(sizes, size=(count, len(sizes)), dtype=np.int8)
    redraw(field, codes, sweeps, rng)
    return codes


def mixing_time(field: PairwiseField, rng: np.random.Generator) -> int:
    """Sweeps enough for a chain to forget where it started.

    Pilot chains run for twice as long each time, until no feature keeps a correlation of 0.15
    across the last stretch. Four such stretches leave about 0.15⁴ of it.
    """
    if field.external is not None:  # Differences between rows' covariates would pass for memory.
        field = replace(field, external=np.tile(field.external.mean(axis=0), (_PILOTS, 1)))
    sweeps = 8
    codes = draw(field, _PILOTS, sweeps, rng)
    while sweeps <= _LONGEST_PILOT:
        before = field.features.design(codes)
        redraw(field, codes, sweeps, rng)
        after = field.features.design(codes)
        memory = (before * after).mean(axis=0) - before.mean(axis=0) * after.mean(axis=0)
        # The floor keeps a chance repeat of a rare state from counting as memory.
        if (np.abs(memory) < 0.15 * np.maximum(before.var(axis=0), 0.02)).all():
            return 4 * sweeps
        sweeps *= 2
    raise EstimateError(
        f"The sampler does not mix: after {sweeps:,} sweeps its chains still remember where they "
        "started, so the model has modes whose shares it would get wrong. To accept that, give "
        "the number of sweeps as burn_in=."
    )
