"""Whether a power rule outside [0, 1] has a score that falls without limit.

With log ratios linear in the parameters θ, such a score is a sum of terms c·exp(p·θ), some with
c < 0. It is unbounded below if the p of a negative term lies outside the convex hull of 0 and the
positive terms' p: along some direction that term outgrows all the others. Newton's method cannot
see this, for it may settle in a local minimum.
"""

from collections.abc import Sequence

import numpy as np

from propriety._base.partitions import Partitions
from propriety._base.types import Floats
from propriety.models.counts.blocks import CountBlock
from propriety.rules.binary import Power

MOST_TRIED = 100
_MOST_CORNERS = 2000


def falling_direction(
    blocks: Partitions[Sequence[CountBlock]], covariance: Floats
) -> tuple[Floats | None, bool]:
    """A direction of endless descent, if one is found, and whether every suspect was tried.

    Points are measured in the metric of ``covariance``, so that no tolerance depends on units.
    Only the hull's corners that the search needs leave their partitions.
    """
    from scipy.optimize import nnls

    root = np.linalg.cholesky(covariance)
    points = blocks.map(_exponents, root)
    suspects = _outermost(np.vstack(points.collect(_suspects)))
    corners = np.zeros((1, len(root)))
    size = max(np.abs(suspects).max(initial=0.0), 1e-300)
    for suspect in suspects[:MOST_TRIED]:
        while len(corners) < _MOST_CORNERS:
            # The point of the hull so far that is nearest; the last row makes the shares sum to 1.
            system = np.vstack([(corners - suspect).T / size, np.ones(len(corners))])
            shares = nnls(system, np.eye(len(system))[-1])[0]
            away = suspect - shares @ corners / shares.sum()
            if np.linalg.norm(away) < 1e-7 * size:
                break
            away /= np.linalg.norm(away)
            farthest = max(points.collect(_farthest, away), key=lambda point: point @ away)
            if max(farthest @ away, 0.0) < suspect @ away - 1e-9 * size:
                return root @ away, True
            corners = np.vstack([corners, farthest])
    return None, len(suspects) <= MOST_TRIED and len(corners) < _MOST_CORNERS


def _exponents(blocks: Sequence[CountBlock], root: Floats) -> tuple[Floats, Floats]:
    """The p of the positive terms, and of those negative ones that their own row does not cover."""
    positive, negative = [np.zeros((1, len(root)))], [np.empty((0, len(root)))]
    for block in blocks:
        for batch in block.cliques(np.zeros(len(root)), 1):
            assert isinstance(batch.rule, Power)
            assert batch.jacobian is not None
            assert batch.rows is not None
            m, slopes = batch.rule.m, batch.jacobian @ root
            exponents = (m - batch.outcome)[:, None] * slopes
            falls = (batch.outcome == 1) == (m > 1)
            own = np.full((len(block.y), len(root)), np.nan)
            own[batch.rows[~falls]] = slopes[~falls]
            covered = (own[batch.rows] == slopes).all(axis=1)
            positive.append(exponents[~falls])
            negative.append(exponents[falls & ~covered])
    return np.vstack(positive), np.vstack(negative)


def _outermost(points: Floats) -> Floats:
    distinct = np.unique(points, axis=0)
    if not len(distinct):
        return distinct
    spread = np.linalg.norm(distinct - distinct.mean(axis=0), axis=1)
    return distinct[np.argsort(-spread)[: MOST_TRIED + 1]]


def _suspects(points: tuple[Floats, Floats]) -> Floats:
    return _outermost(points[1])


def _farthest(points: tuple[Floats, Floats], direction: Floats) -> Floats:
    return np.asarray(points[0][(points[0] @ direction).argmax()])
