"""The Gibbs sampler's compiled loop. It has a file of its own so that Numba loads only on use."""

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Array, Bools, Floats, Ints


@kernel
def sweep(
    codes: Array,
    free: Bools,
    external: Floats,
    fields: Floats,
    features: tuple[Ints, Ints, Ints, Floats],
    square: Floats,
    links: tuple[Ints, Ints, Floats],
    sweeps: int,
    rng: np.random.Generator,
) -> None:
    """Redraw the free cells of each row in turn from their full conditionals, ``sweeps`` times.

    With a dense ``square`` of couplings, a row's local fields are kept up to date, so a draw that
    changes nothing costs little. With tied ``links`` in CSR form, a site's local field is summed
    from its few neighbours when it is needed. The one that does not apply is empty, as are ``free``
    when every cell is free and ``external`` when there are no covariates.
    """
    (sizes, starts, column, value), (first_link, neighbour, strength) = features, links
    tied, clamps, shifted = len(square) == 0, len(free) > 0, len(external) > 0
    own_features, own_fields = int(len(value) > 1), int(len(fields) > 1)
    width = starts[1] if tied else starts[-1]
    local, running = np.empty(width), np.empty(value.shape[1])
    for row in range(len(codes)):
        states = codes[row]
        if not tied:
            for f in range(width):
                local[f] = external[row, f] if shifted else 0.0
            for v in range(len(states)):
                kind = v * own_features
                if states[v] < sizes[v]:
                    feature = starts[v] + column[kind, states[v]]
                    _add(local, square, feature, value[kind, states[v]])
        for _ in range(sweeps):
            for v in range(len(states)):
                if clamps and not free[row, v]:
                    continue
                size, kind, site, first = sizes[v], v * own_features, v * own_fields, 0
                if tied:
                    for f in range(width):
                        local[f] = external[row, starts[v] + f] if shifted else 0.0
                    for link in range(first_link[v], first_link[v + 1]):
                        other = states[neighbour[link]]
                        if other < size:
                            local[column[0, other]] += strength[link] * value[0, other]
                else:
                    first = starts[v]
                top = -np.inf
                for k in range(size):
                    running[k] = fields[site, k] + value[kind, k] * local[first + column[kind, k]]
                    top = max(top, running[k])
                if size == 2:  # One exponential is enough, and an overflow picks the right state.
                    new = int(rng.random() * (1 + np.exp(running[1] - running[0])) >= 1)
                else:
                    total, new = 0.0, 0
                    for k in range(size):
                        total += np.exp(running[k] - top)
                        running[k] = total
                    mark = rng.random() * total
                    for k in range(size - 1):
                        new += running[k] <= mark
                old = states[v]
                states[v] = new
                if tied or new == old:
                    continue
                gained, gain = first + column[kind, new], value[kind, new]
                if old >= size:
                    _add(local, square, gained, gain)
                    continue
                lost, loss = first + column[kind, old], value[kind, old]
                if lost == gained:
                    _add(local, square, gained, gain - loss)
                else:
                    for f in range(width):
                        local[f] += gain * square[gained, f] - loss * square[lost, f]


@kernel
def _add(local: Floats, square: Floats, feature: int, amount: float) -> None:
    if amount != 0:
        for f in range(len(local)):
            local[f] += amount * square[feature, f]
