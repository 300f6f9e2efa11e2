"""The search for a forecast whose expected score is better than that of the truth."""

import numpy as np

from propriety._base.threads import chunks
from propriety._base.types import Floats
from propriety.rules.loss_table import Scores
from propriety.rules.search import (
    SHARES,
    distance_to_boundary,
    face_centres,
    from_centre,
    scattered,
    tangents,
)
from propriety.rules.simplex import normalised

_STEPS = 0.5 * 4.0 ** -np.arange(8)  # Shares of the way to the boundary.
_INFINITE = 1e200  # Stands for an infinite score in products, where 0 times it must be 0.


def better_forecast(
    scores: Scores, samples: int, rng: np.random.Generator
) -> tuple[tuple[Floats, Floats] | None, int]:
    """p and q with S(p, q) < S(p, p), if any are found, and the number of distributions tried.

    Every distribution is tried as the truth against every other as the forecast. Round numbers go
    first, so that a gross fault gives a counterexample that is easy to recompute.
    """
    count = scores.outcomes
    candidates = scattered(samples, count, rng)
    parts = 20 if count <= 10 else 100 if count <= 50 else 1000
    rounded = (
        np.unique(1 + rng.multinomial(parts - count, candidates[: samples // 4]), axis=0) / parts
    )
    losses = scores(rounded)
    if pair := _worst(scores, rounded, losses):
        return pair, len(rounded)
    some = candidates[: samples // 4]
    inside = np.vstack(
        [
            candidates,
            normalised(some**3 + 1e-9 * rng.uniform(0.1, 1, some.shape)),
            *_towards_faces(count, samples, rng),
            *(_near(scores, p) for p in candidates[: max(2, samples // (20 + count))]),
        ]
    )
    points, losses = np.vstack([rounded, inside]), np.vstack([losses, scores(inside)])
    if pair := _worst(scores, points, losses):
        plain = points.min(axis=1) > 0.1 / count
        return _rounded(scores, _worst(scores, points[plain], losses[plain]) or pair), len(points)
    # The boundary counts wherever the formula has a value there.
    edge = np.vstack([np.eye(count), rng.multinomial(10, some) / 10])
    edge = np.unique(edge[(edge == 0).any(axis=1)], axis=0)
    there = scores.unchecked(edge)
    defined = (there > -np.inf).all(axis=1)
    points, losses = np.vstack([points, edge[defined]]), np.vstack([losses, there[defined]])
    return _worst(scores, points, losses), len(points)


def _towards_faces(count: int, samples: int, rng: np.random.Generator) -> list[Floats]:
    """Lines from the centre: in small steps to each corner, and in a few to other faces."""
    ends = face_centres(count, 2 * count + 3 * samples // 2, rng)
    lines = [
        from_centre(ends[:count], SHARES),
        from_centre(ends[count : 2 * count], np.array([0.5, 0.9, 0.99, 0.9999])),
        from_centre(ends[2 * count :], np.array([0.7, 0.99])),
    ]
    return [line.reshape(-1, count) for line in lines]


def _rounded(scores: Scores, pair: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """The counterexample to as few decimal places as leave it one."""
    for digits in range(2, 7):
        short = np.round(pair, digits)
        short[[0, 1], short.argmax(axis=1)] += 1 - short.sum(axis=1)
        short = short.round(digits)
        if (short > 0).all() and (found := _worst(scores, short, scores(short))):
            return found
    return pair


def _near(scores: Scores, p: Floats) -> Floats:
    """Forecasts near p at which an improper rule is likeliest to show itself.

    A proper rule's expected score S(p, q) has zero gradient and no negative curvature at q = p. So
    the forecasts lie down that gradient, and both ways along the direction of least curvature.
    """
    with np.errstate(invalid="ignore"):
        moves, changes = tangents(scores, p)
    if not np.isfinite(changes).all():
        return p[None]
    size = np.sqrt(np.abs(moves).max(axis=1))
    moves, changes = moves / size[:, None], changes / size[:, None]
    curvature = moves @ changes.T
    flattest = np.linalg.eigh(curvature + curvature.T)[1][:, -1] @ moves
    ways = [-(changes @ p) @ moves, flattest, -flattest]
    steps = [
        np.outer(_STEPS, way * distance_to_boundary(p, way)) for way in ways if (way < 0).any()
    ]
    return normalised(p + np.vstack(steps))


def _worst(scores: Scores, points: Floats, losses: Floats) -> tuple[Floats, Floats] | None:
    """The truth p and the forecast q with the largest gain S(p, p) - S(p, q) beyond rounding."""
    capped, slack = np.minimum(losses, _INFINITE), scores.slack(losses)
    honest = (points * (capped - slack)).sum(axis=1)
    best, found = 0.0, None
    for part in chunks(len(points), 256):
        expected = points[part] @ (capped + slack).T
        expected[expected > _INFINITE**0.75] = np.inf
        forecast = expected.argmin(axis=1)
        gain = honest[part] - expected[np.arange(len(forecast)), forecast]
        if gain.max() > best:
            row = gain.argmax()
            best, found = gain.max(), (points[part][row], points[forecast[row]])
    return found
