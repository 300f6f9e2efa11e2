"""What a fit keeps of its data, to read more of it and to know which fits can be compared."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from propriety._base.types import Array, Floats
from propriety.local.additive_rule import AdditiveRule
from propriety.local.spaces.neighbourhood import keys

_KEPT = 64


@dataclass(frozen=True)
class Seen:
    """A few facts about the observations.

    Attributes:
        columns: The columns that held them.
        sample: Some of them.
        digest: Their weighted mean of an arbitrary function, whatever the order of the rows.
    """

    columns: Sequence[str]
    sample: Array
    digest: float

    @classmethod
    def of(cls, columns: Sequence[str], points: Array, mass: Floats) -> Seen:
        digest = np.average(_arbitrary(points), weights=mass) if len(points) else 0.0
        return cls(columns, points[:: len(points) // _KEPT + 1].copy(), float(digest))

    def same_rows(self, other: Seen) -> bool:
        return abs(self.digest - other.digest) < 1e-11

    def same_scores(self, left: AdditiveRule, right: AdditiveRule) -> bool:
        """Whether two rules score an arbitrary model alike. Their names do not tell."""
        points, space = self.sample, right.neighbourhood
        if points.shape[1:] != space.shape or _labelled(points.dtype) != _labelled(space.dtype):
            return True  # The spaces are coded differently, so only the user can say.
        points = points[space.contains(points)]
        scores = (rule.score_unnormalised(points, _arbitrary) for rule in (left, right))
        return len(points) == 0 or np.allclose(next(scores), next(scores), rtol=1e-7, atol=0)


def _labelled(dtype: np.dtype[np.generic]) -> bool:
    return dtype.kind in "OU"


def _arbitrary(points: Array) -> Floats:
    """A fixed number from -1 to 1 for each point."""
    if _labelled(points.dtype):
        points = np.array([zlib.crc32(repr(point).encode()) for point in keys(points)])
    flat = points.reshape(len(points), -1)
    return np.asarray(np.sin(1 + (flat * np.sqrt(2 + np.arange(flat.shape[1]))).sum(axis=1)))
