"""The compiled Gibbs sampler."""

import numpy as np

from propriety._core.jit import kernel
from propriety._core.types import Array, Floats


@kernel
def gibbs(codes: Array, fields: Floats, square: Floats, uniforms: Floats) -> None:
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
