"""Compiled loops that compare rows, for sequence weights and for the sparse matrix.

The matrix of indicators is made sparser twice. Each site's commonest state is left out, its
couplings being subtracted from the others'. And a row is stored as its difference from a similar,
earlier row, its parent. On a protein family each step about halves the entries.
"""

from typing import Any

import numpy as np

from propriety._base.jit import kernel
from propriety._base.types import Array, Floats, Ints

_SPAN = 1024
U = np.uint64  # Numba tests every signed index for being negative, which stops vectorisation.


@kernel
def _match(matches: Ints, few: Ints, columns: Array, s: int, left: int, width: int) -> None:
    """The sites at which row s matches each of ``width`` rows from ``left``."""
    for t in range(_SPAN):
        matches[t] = 0
    for group in range(0, len(columns), 252):  # As many as a byte can count.
        for t in range(_SPAN):
            few[t] = 0
        j, end = group, min(group + 252, len(columns))
        while j + 4 <= end:
            a, b, c, d = columns[j, s], columns[j + 1, s], columns[j + 2, s], columns[j + 3, s]
            for t in range(width):
                k = U(left + t)
                few[t] += (columns[U(j), k] == a) + (columns[U(j + 1), k] == b)
                few[t] += (columns[U(j + 2), k] == c) + (columns[U(j + 3), k] == d)
            j += 4
        for last in range(j, end):
            a = columns[last, s]
            for t in range(width):
                few[t] += columns[U(last), U(left + t)] == a
        for t in range(_SPAN):
            matches[t] += few[t]


@kernel
def count_neighbours(
    columns: Array, frequency: Floats, least: int, start: int, stop: int
) -> Floats:
    """Each row's neighbours, counted over the pairs whose earlier row is in start..stop.

    ``columns`` is (sites, rows). Neighbours match in ``least`` sites or more.
    """
    n = len(frequency)
    counts, few, matches = np.zeros(n), np.empty(_SPAN, np.uint8), np.empty(_SPAN, np.int32)
    for left in range(start, n, _SPAN):
        width = min(_SPAN, n - left)
        for s in range(start, stop):
            _match(matches, few, columns, s, left, width)
            for t in range(max(s - left, 0), width):
                if matches[U(t)] >= least:
                    counts[s] += frequency[left + t]
                    counts[left + t] += frequency[s] * (left + t != s)
    return counts


@kernel
def find_parents(parents: Ints, columns: Array, start: int, stop: int) -> None:
    """For rows start..stop, the closest earlier row."""
    few, matches = np.empty(_SPAN, np.uint8), np.empty(_SPAN, np.int32)
    for s in range(start, stop):
        most, parents[s] = -1, -1
        for left in range(0, s, _SPAN):
            width = min(_SPAN, s - left)
            _match(matches, few, columns, s, left, width)
            for t in range(width):
                if matches[t] > most:
                    most, parents[s] = matches[t], left + t


@kernel
def index_rows(
    codes: Array, common: Array, parents: Ints, q: int, by_row: Any, by_state: Any
) -> None:
    """Fill the starts and entries of the sparse matrix and of its transpose, in zeroed arrays.

    An entry 2k adds state or row k, and 2k + 1 subtracts it. A parent that saves no entries becomes
    -1. The transpose has one more row, which sums over the sequences that have no parent.
    """
    (row_starts, states), (state_starts, rows) = by_row, by_state
    (n, sites), count = codes.shape, 0
    for s in range(n):
        saved = 0
        for j in range(sites * (parents[s] >= 0)):
            old = codes[parents[s], j]
            saved += (old != common[j]) * (1 if old == codes[s, j] else -1)
        if saved <= 0:
            parents[s] = -1
        base = common if parents[s] < 0 else codes[parents[s]]
        for j in range(sites):
            for sign, state in enumerate((codes[s, j], base[j])):
                states[count] = 2 * (j * (q + 1) + state) + sign
                count += (codes[s, j] != base[j]) & (state != common[j])
        row_starts[s + 1] = count
    # Each state's start runs one place ahead, so that filling it leaves it at its end.
    for k in range(count):
        state_starts[states[k] // 2 + 2] += 1
    for k in range(2, len(state_starts)):
        state_starts[k] += state_starts[k - 1]
    for s in range(n):
        rows[count] = 2 * s
        count += parents[s] < 0
        for k in range(row_starts[s], row_starts[s + 1]):
            rows[state_starts[states[k] // 2 + 1]] = 2 * s + states[k] % 2
            state_starts[states[k] // 2 + 1] += 1
    state_starts[-1] = count
