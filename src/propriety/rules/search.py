"""Searches of the simplex for failures of concavity, of continuity and of strict propriety."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from propriety._base.types import Floats
from propriety.rules.simplex import normalised

OnRows: TypeAlias = Callable[[Floats], Floats]
"""A function of rows (n, K) of probabilities."""

SHARES = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99, 0.999, 0.9999]
"""Steps along a line from the centre. They crowd at its ends, where entropies curve the most."""


def scattered(count: int, outcomes: int, rng: np.random.Generator) -> Floats:
    """Positive distributions: the uniform one, then from its surroundings out to the corners."""
    spread = np.resize([1.0, 0.3, 1.0, 5.0, 1.0, 0.1], count)
    p: Floats = rng.gamma(spread[:, None], size=(count, outcomes))
    # Formulas that compute 1 - p lose too many digits any nearer to the boundary.
    p = normalised(normalised(p + 1e-300) + 1e-5)
    p[0] = 1 / outcomes
    return p


def face_centres(outcomes: int, most: int, rng: np.random.Generator) -> Floats:
    """The centres of up to ``most`` faces of the simplex, at which lines from its centre end.

    With many outcomes a scattered point is almost never near a given corner or face, so a search
    must go there on purpose. The corners come first, then the face opposite each, then the edges.
    Where not all of a kind are allowed, some are drawn at random.
    """
    first, second = np.triu_indices(min(outcomes, most), 1)
    edges = rng.permutation(len(first))[: max(most - 2 * outcomes, 0) if outcomes > 3 else 0]
    single = np.sort(rng.permutation(outcomes)[:most])[:, None] == np.arange(outcomes)
    opposite = ~single[: most - len(single) if outcomes > 2 else 0]
    return normalised(np.vstack([single, opposite, single[first[edges]] | single[second[edges]]]))


def from_centre(ends: Floats, shares: Floats) -> Floats:
    """(ends, shares, K): the points at these shares of the way from the centre to each end."""
    return np.asarray(shares[:, None] * ends[:, None] + (1 - shares[:, None]) / ends.shape[1])


def concavity_failure(
    entropy: OnRows, p: Floats, q: Floats, slack: float
) -> tuple[Floats, Floats] | None:
    """Points a and b between p and q with H((a + b)/2) < (H(a) + H(b))/2 - ``slack``, if any.

    Such a pair shows that the entropy H is not concave. The widest pairs are tried first.
    """
    line = np.linspace(p, q, 129)
    values = entropy(line)
    for span in (64, 32, 16, 8, 4, 2, 1):
        deficit = (values[: -2 * span] + values[2 * span :]) / 2 - values[span:-span]
        if deficit.max() > slack:
            return line[deficit.argmax()], line[deficit.argmax() + 2 * span]
    return None


def jumps(losses: OnRows, starts: Floats, ends: Floats) -> bool:
    """Whether the score jumps somewhere on one of these segments.

    Each is cut into 16, and each piece is halved again and again towards its larger change.
    Only a jump keeps its size.
    """
    line = np.linspace(starts, ends, 17)
    low, high = (part.reshape(-1, starts.shape[1]) for part in (line[:-1], line[1:]))
    at_low, at_high = losses(low), losses(high)
    size = np.abs(at_high - at_low).max(axis=1)
    floor = 1e-4 * size + 1e-11 * np.abs(at_low).max(axis=1)
    for _ in range(30):
        middle = (low + high) / 2
        there = losses(middle)
        left = np.abs(there - at_low).max(axis=1) > np.abs(at_high - there).max(axis=1)
        high, at_high = np.where(left[:, None], [middle, there], [high, at_high])
        low, at_low = np.where(left[:, None], [low, at_low], [middle, there])
        if not (np.abs(at_high - at_low).max(axis=1) > floor).any():
            return False
    return True


def tangents(losses: OnRows, p: Floats) -> tuple[Floats, Floats]:
    """K - 1 small moves δ from p within the simplex, and the change in every score along each.

    The change is the central difference (S(p + δ) - S(p - δ))/2.
    """
    top = p.argmax()
    moves = np.delete(np.diag(p), top, axis=0) * 1e-5
    moves[:, top] = -moves.sum(axis=1)
    return moves, (losses(p + moves) - losses(p - moves)) / 2


def distance_to_boundary(p: Floats, direction: Floats) -> float:
    """How far p can go in a direction before a probability falls to 0."""
    falling = direction < 0
    return float((p[falling] / -direction[falling]).min())


def tie(losses: OnRows, points: Floats) -> tuple[Floats, Floats] | None:
    """Distinct p and q such that, under p, the forecast q has the same expected score as p.

    The entropy is then linear between them. So the search follows the straight line along which the
    scores change least, which is the last singular vector of their derivative.
    """
    for p, here in zip(points, losses(points), strict=True):
        with np.errstate(invalid="ignore"):
            moves, changes = tangents(losses, p)
        if not np.isfinite(changes).all():
            continue
        direction = np.linalg.svd(changes)[0][:, -1] @ moves
        steps = [way * distance_to_boundary(p, way) for way in (direction, -direction)]
        forecasts = normalised(p + np.vstack([np.outer([0.5, 0.1, 0.01, 0.001], s) for s in steps]))
        for q, there in zip(forecasts, losses(forecasts), strict=True):
            same = (np.abs(there - here) <= 1e-7 * np.abs(here) + 1e-300).all()
            rounding = 4e-15 * (p @ np.abs(here))
            if same and abs(p @ (there - here)) <= rounding and np.abs(q - p).max() > 1e-4:
                return p, q
    return None
