"""A large sandwich H⁻¹JH⁻¹ from products in single precision, which take half as long or less.

Each parameter is scaled so that H⁻¹ has a unit diagonal, which keeps units from overflowing. A
relative error ε in the entries of J moves the variance bᵀJb, for a row b of H⁻¹, by about
ε·Σ b_i²J_ii. The ratio of that sum to the variance is the cancellation, and is checked afterwards.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats
from propriety.fitting.cliques import Block
from propriety.fitting.matrices import diagonal_scale, mirrored

_MOST_CANCELLATION = 200  # With ε under 10⁻⁶, a standard error is then right to 10⁻⁴ of itself.
_TILE = 640  # The side of the squares that threads share out.
_CELLS = 2**25  # So many entries of rows' gradients are held at once.


def single_sandwich(bread: Floats, scaled: Floats) -> tuple[Floats, float] | None:
    """H⁻¹JH⁻¹ and the trace of H⁻¹J, or None if rounding would show in the standard errors.

    Args:
        bread: H⁻¹.
        scaled: J, with each row and column multiplied by the ``diagonal_scale`` of H⁻¹.
    """
    scale, parts = diagonal_scale(bread), chunks(len(bread), _TILE)
    middle = scaled.astype(np.float32)
    left, half = np.empty_like(middle), np.empty_like(middle)

    def multiply(part: slice) -> tuple[Floats, float]:
        unit = bread[part] / scale
        unit /= scale[part, None]
        left[part] = unit
        np.matmul(left[part], middle, out=half[part])
        trace = float(np.vdot(unit, scaled[part]))
        return np.square(unit, out=unit) @ np.diag(scaled), trace

    sizes, traces = zip(*parallel_map(multiply, parts), strict=True)
    matrix = np.zeros(bread.shape)
    _add_upper(matrix, half, left)
    if not (np.concatenate(sizes) <= _MOST_CANCELLATION * np.diag(matrix)).all():
        return None
    matrix *= scale
    matrix *= scale[:, None]
    return mirrored(matrix), sum(traces)


def scaled_variability(blocks: Sequence[Block], theta: Floats, scale: Floats) -> Floats:
    """J for independent rows, with each parameter's gradient multiplied by its ``scale``.

    The products of a few blocks are formed in single precision, and added up in double.
    """

    def fill(job: tuple[Block, Array]) -> None:
        block, out = job
        values, rows = block.row_gradients(theta).T, block.rows
        values *= rows.weight * np.sqrt(rows.frequency)
        np.multiply(values, scale[:, None], out=out)

    total = np.zeros((len(theta), len(theta)))
    longest = max((len(block.rows) for block in blocks), default=1)
    for wave in chunks(len(blocks), 2 * max(1, _CELLS // (2 * len(theta) * max(longest, 1)))):
        ends = np.cumsum([len(block.rows) for block in blocks[wave]])
        held = np.empty((len(theta), ends[-1]), np.float32)
        parallel_map(fill, zip(blocks[wave], np.split(held, ends[:-1], axis=1), strict=True))
        _add_upper(total, held, held)
    return mirrored(total)


def _add_upper(total: Floats, left: Array, right: Array) -> None:
    """Add left·rightᵀ to the tiles on and above the diagonal. Threads change none of the digits."""

    def add(tile: tuple[slice, slice]) -> None:
        total[tile] += left[tile[0]] @ right[tile[1]].T

    parallel_map(add, combinations_with_replacement(chunks(len(total), _TILE), 2))
