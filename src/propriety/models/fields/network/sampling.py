"""Gibbs sampling, with a chain of its own for each row."""

from __future__ import annotations

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Bools, Floats, Ints
from propriety.models.fields.network.layout import NetworkLayout

_PILOTS, _LONGEST_PILOT = 1000, 2048
_TASK = 2**18  # Cells redrawn by one call, which cannot be interrupted.


def redraw(
    codes: Ints,
    free: Bools,
    layout: NetworkLayout,
    table: Floats,
    sweeps: int,
    rng: np.random.Generator,
) -> None:
    """Sweep over the free cells of (rows, variables) of states, in place."""
    from propriety.models.fields.network.gibbs import sweep

    def run(task: tuple[slice, int, np.random.Generator]) -> None:
        rows, turns, own = task
        sweep(codes[rows], free[rows], table, layout.starts, turns, own)

    for turns in chunks(sweeps, 256):
        count = turns.stop - turns.start
        parts = chunks(len(codes), max(1, _TASK // (count * layout.width)))
        streams = rng.spawn(len(parts))
        parallel_map(run, [(rows, count, own) for rows, own in zip(parts, streams, strict=True)])


def draw(
    count: int, layout: NetworkLayout, table: Floats, sweeps: int, rng: np.random.Generator
) -> Ints:
    """The ends of chains that start from uniformly random states."""
    codes = rng.integers(layout.sizes, size=(count, len(layout.sizes)), dtype=np.int8)
    redraw(codes, np.ones(codes.shape, bool), layout, table, sweeps, rng)
    return codes


def mixing_time(layout: NetworkLayout, table: Floats, rng: np.random.Generator) -> int:
    """Sweeps enough for a chain to forget where it started.

    Pilot chains run for twice as long each time, until no feature keeps a correlation of 0.15
    across the last stretch. Four such stretches leave about 0.15⁴ of it.
    """
    sweeps = 8
    codes = draw(_PILOTS, layout, table, sweeps, rng)
    while sweeps <= _LONGEST_PILOT:
        before = layout.design(codes.T)[1:]
        redraw(codes, np.ones(codes.shape, bool), layout, table, sweeps, rng)
        after = layout.design(codes.T)[1:]
        a, b = before.mean(axis=1), after.mean(axis=1)
        memory = (before & after).mean(axis=1) - a * b
        # The floor keeps a chance repeat of a rare state from counting as memory.
        if (np.abs(memory) < 0.15 * np.maximum(a * (1 - a), 0.02)).all():
            return 4 * sweeps
        sweeps *= 2
    raise EstimateError(
        f"The sampler does not mix: after {sweeps:,} sweeps its chains still remember where they "
        "started, so the network has modes whose shares it would get wrong. To accept that, give "
        "the number of sweeps as burn_in=."
    )
