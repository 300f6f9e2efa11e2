"""Sequence weights, which stop a cluster of near copies from counting many times."""

import math

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats
from propriety.data.rows import distinct_rows


def matches_needed(identity: float, sites: int) -> int:
    """The number of sites at which neighbours agree."""
    return math.ceil(identity * sites - 1e-9)


def neighbours(letters: Array, frequency: Floats, identity: float, compiled: bool) -> Floats:
    """For each row, the rows, itself included, that match it in this share of sites or more."""
    n, sites = letters.shape
    least = matches_needed(identity, sites)
    if least == sites or not compiled:  # Copies are compared once.
        first, index = distinct_rows(letters)
        distinct, counts = letters[first], np.bincount(index, frequency)
        if least < sites:
            parts = chunks(len(distinct), max(1, 2**22 // distinct.size))
            close = ((distinct[part, None] == distinct).sum(axis=2) >= least for part in parts)
            counts = np.concatenate([near @ counts for near in close])
        return np.asarray(counts[index], float)
    from propriety.models.fields.potts.sparse_kernels import count_neighbours

    columns, total = np.ascontiguousarray(letters.T), np.zeros(n)
    parts = chunks(n, max(8, min(256, 2**32 // letters.size)))
    for some in chunks(len(parts), 64):  # Each task returns a count for every row.
        shares = parallel_map(
            lambda part: count_neighbours(columns, frequency, least, part.start, part.stop),
            parts[some],
        )
        total += np.sum(shares, axis=0)
    return total
