"""The compiled Gibbs sweep."""

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Array, Floats, Ints


@kernel
def sweep(
    states: Array,
    free: Ints,
    fields: Floats,
    pair: Floats,
    starts: Ints,
    neighbours: Ints,
    couplings: Floats,
    uniforms: Floats,
) -> None:
    """Redraw each free site in turn from its full conditional, once for each row of uniforms."""
    count = len(pair)
    weights = np.empty(count)
    for turn in range(len(uniforms)):
        for i in range(len(free)):
            for k in range(count):
                weights[k] = fields[i, k]
            for edge in range(starts[i], starts[i + 1]):
                other = states[neighbours[edge]]
                if other < count:  # Not outside the region.
                    for k in range(count):
                        weights[k] += couplings[edge] * pair[other, k]
            top = weights[0]
            for k in range(1, count):
                top = max(top, weights[k])
            total = 0.0
            for k in range(count):
                total += np.exp(weights[k] - top)
                weights[k] = total
            drawn = 0
            for k in range(count - 1):
                drawn += weights[k] <= uniforms[turn, i] * total
            states[free[i]] = drawn
