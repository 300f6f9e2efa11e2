"""Ranks, without the second that importing ``scipy.stats`` takes."""

import numpy as np

from propriety._base.types import Floats


def centred_ranks(values: Floats) -> Floats:
    """Each value's rank less the mean rank. Ties share the mean of their ranks."""
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(ties) - (ties + len(values)) / 2)[place]
    return ranks
