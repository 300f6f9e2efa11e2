"""The Gibbs sampler's inner loop."""

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Bools, Floats, Ints


@kernel
def sweep(
    codes: Ints, free: Bools, table: Floats, starts: Ints, sweeps: int, rng: np.random.Generator
) -> None:
    """Redraw the free cells of each row in turn, keeping the row's log-odds up to date."""
    width = table.shape[1]
    log_odds, weights = np.empty(width), np.empty(width + 1)
    for row in range(len(codes)):
        for f in range(width):
            log_odds[f] = table[0, f]
        for variable in range(codes.shape[1]):
            if codes[row, variable] > 0:
                held = starts[variable] + codes[row, variable]
                for f in range(width):
                    log_odds[f] += table[held, f]
        for _ in range(sweeps):
            for variable in range(codes.shape[1]):
                if not free[row, variable]:
                    continue
                first, count = starts[variable], starts[variable + 1] - starts[variable]
                top = 0.0
                if count > 1:  # With two states an overflow picks the right one.
                    for k in range(count):
                        top = max(top, log_odds[first + k])
                weights[0] = np.exp(-top) if count > 1 else 1.0
                for k in range(count):
                    weights[k + 1] = weights[k] + np.exp(log_odds[first + k] - top)
                mark, old, new = rng.random() * weights[count], codes[row, variable], 0
                for k in range(count):
                    new += mark >= weights[k]
                if new == old:
                    continue
                codes[row, variable] = new
                if old > 0:
                    for f in range(width):
                        log_odds[f] -= table[first + old, f]
                if new > 0:
                    for f in range(width):
                        log_odds[f] += table[first + new, f]
