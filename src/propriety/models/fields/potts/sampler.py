"""The compiled Gibbs sampler."""

import functools

import numpy as np

from propriety._base.jit import kernel
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats


def draw(fields: Floats, square: Floats, n: int, sweeps: int, seed: int | None) -> Array:
    """(n, sites): the states at the ends of so many chains."""
    sites, q = fields.shape
    codes, seeds = np.empty((n, sites), np.uint8), np.random.SeedSequence(seed)
    # A task is a fraction of a second's work, so that an interrupt is soon heard.
    batch = max(1, min(1024, 2**22 // (sites * len(square))))
    run = max(1, min(2**20 // (batch * sites), 2**30 // (batch * sites * len(square))))

    def advance(length: int, task: tuple[Array, np.random.Generator]) -> None:
        rows, rng = task
        _gibbs(rows, fields.ravel(), square, rng.random((len(rows), length, sites)))

    parts = chunks(n, batch)
    for some in chunks(len(parts), 256):
        tasks = [(codes[part], np.random.default_rng(seeds.spawn(1)[0])) for part in parts[some]]
        for rows, rng in tasks:
            rows[:] = rng.integers(q, size=rows.shape)
        for stretch in chunks(sweeps, run):
            parallel_map(functools.partial(advance, stretch.stop - stretch.start), tasks)
    return codes


@kernel
def _gibbs(codes: Array, fields: Floats, square: Floats, uniforms: Floats) -> None:
    """Advance each row of ``codes`` by a sweep for each of its rows of uniforms.

    Every site's log-weights are kept up to date, so a draw that changes nothing costs little.
    """
    sites, size = codes.shape[1], len(fields)
    q = size // sites
    logits, running = np.empty(size), np.empty(q)
    for s in range(len(codes)):
        for k in range(size):
            logits[k] = fields[k]
        for i in range(sites):
            row = square[i * q + codes[s, i]]
            for k in range(size):
                logits[k] += row[k]
        for sweep in range(uniforms.shape[1]):
            for i in range(sites):
                top, total, state = -np.inf, 0.0, 0
                for a in range(q):
                    top = max(top, logits[i * q + a])
                for a in range(q):
                    total += np.exp(logits[i * q + a] - top)
                    running[a] = total
                for a in range(q - 1):
                    state += running[a] <= uniforms[s, sweep, i] * total
                if state != codes[s, i]:
                    old, new = square[i * q + codes[s, i]], square[i * q + state]
                    for k in range(size):
                        logits[k] += new[k] - old[k]
                    codes[s, i] = state
