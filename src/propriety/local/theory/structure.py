"""A local rule as a multiple of the log score plus a key local rule: equations 17 to 21."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.result import Grid, Record, Result, result
from propriety._base.types import Floats, Ints
from propriety.local.theory.systems import System
from propriety.rules.counterexamples import better_forecast
from propriety.rules.entropy.interior import InteriorRule, differences
from propriety.rules.loss_table import Score, Scores, central
from propriety.rules.search import scattered, tie
from propriety.rules.simplex import normalised

# λ comes from differences, so what is left after taking it out is known less well than the score.
_TOLERANCE = 1e-8
_SAMPLES = 200


def outside_reading(
    scores: Scores, system: System, samples: int, rng: np.random.Generator, *, extension: bool
) -> tuple[int, Floats, Floats] | None:
    """An outcome x and two vectors that agree on N(x), but give it different scores.

    They are distributions, or with ``extension`` weights that are normalised before scoring.
    """
    count = scores.outcomes
    x = np.resize(np.arange(count), samples)
    inside = system.matrix()[x]
    p = scattered(samples, count, rng)[rng.permutation(samples)]
    fresh = np.where(inside, 0.0, p * rng.lognormal(0, 1.5, p.shape))
    if not extension:
        free = np.where(inside, 0.0, p).sum(axis=1, keepdims=True)
        fresh *= free / np.maximum(fresh.sum(axis=1, keepdims=True), 1e-300)
    q = np.where(inside, p, fresh)
    change = scores.change(scores.at(x, p), scores.at(x, normalised(q) if extension else q))
    row = int(change.argmax())
    return (int(x[row]), p[row], q[row]) if change[row] > 0 else None


class KeyRule(InteriorRule):
    """S(x, p) + λ·ln p(x). Its flags are the findings of a search."""

    name = "key local"

    def __init__(self, scores: Scores, log_multiple: float) -> None:
        self.scores, self.log_multiple, self.outcomes = scores, log_multiple, scores.outcomes

    def _interior(self, p: Floats) -> Floats:
        return np.asarray(self.scores.unchecked(p) + self.log_multiple * np.log(p))


@result
class Split(Result):
    """S(x, p) = -λ·ln p(x) + key(x, p).

    Attributes:
        log_multiple: λ.
        key: The key local rule, which needs no normalising constant. It need not be proper, since
            the log score may outweigh it; ``key.proper`` says what a search found.
        points: The two points of Condition 5.1, or None if the split exists without it.
    """

    log_multiple: float
    key: KeyRule
    points: tuple[Any, Any] | None

    def records(self) -> Sequence[Record]:
        return [{"log_multiple": self.log_multiple, "key_is_proper": self.key.proper}]

    def summary(self) -> Sequence[str | Grid]:
        return [
            f"The rule is {self.log_multiple:.8g} times the log score, plus a key local rule that "
            f"was {'not ' if self.key.proper else ''}found improper."
        ]


def split(score: Score, graph: Any, *, seed: int | None = 0) -> Split:
    """Split a smooth, proper, local rule into a multiple of the log score and a key local rule.

    λ is the rate at which Σ p(x)·S(x, p), summed over the x that read y and with p(x) held fixed,
    falls as probability moves to y from a point that is no relative of y. This stays on the
    simplex, so it does not matter how the formula treats weights that do not sum to 1.

    Args:
        score: A rule, or a function ``score(x, p)`` of a position and a vector of probabilities.
        graph: The neighbourhoods that it reads, as for ``relatives``. Its points are in sorted
            order.
        seed: For the points at which the premises and the result are checked.

    Raises:
        InputError: The rule is found improper or not local, or has no such split.

    Examples:
        >>> import networkx as nx, propriety as pr
        >>> path = nx.path_graph(9)
        >>> mixture = 0.7 * pr.rules.log + pr.local.additive(pr.rules.brier, path)
        >>> round(split(mixture, path).log_multiple, 9)
        0.7
    """
    system, rng = System.of(graph), np.random.default_rng(seed)
    scores = Scores(score, len(system.points))
    samples = max(_SAMPLES, 8 * scores.outcomes)
    if found := outside_reading(scores, system, samples, rng, extension=False):
        raise InputError(
            f"The rule must be local, but the score of {system.points[found[0]]!r} reads more than "
            "its neighbourhood. pr.check.neighbourhoods finds what it reads."
        )
    if better_forecast(scores, _SAMPLES, rng)[0]:
        raise InputError("The rule must be proper, and is not: pr.check.proper shows why.")
    points = system.separating()
    cause = "The rule must be smooth." if points else "Condition 5.1 fails on these neighbourhoods."
    multiples = _multiples(scores, system, rng)
    if len(multiples) == 0:
        raise InputError(f"λ cannot be found, as every two points are relatives. {cause}")
    noise = float(Scores(score, scores.outcomes, _TOLERANCE).slack(np.array(scores.centre)))
    if not np.ptp(multiples) <= 100 * noise:
        raise InputError(
            f"There is no split: λ must be constant, but runs from {multiples.min():.6g} to "
            f"{multiples.max():.6g}. {cause}"
        )
    multiple = float(np.median(multiples))
    key = KeyRule(scores, multiple if abs(multiple) > noise / 100 else 0.0)
    left = Scores(key, None, _TOLERANCE)
    # The key part may be next to nothing, so its rounding is judged against the whole.
    left.spread, left.precision = scores.spread, scores.precision
    if outside_reading(left, system.core(), samples, rng, extension=True):
        raise InputError(f"There is no split: without its log score, it is not key local. {cause}")
    key.proper = better_forecast(left, _SAMPLES, rng)[0] is None
    some = central(8, scores.outcomes, rng)
    varies = (left.change(left(some), left(some[:1])) > 0).any()
    key.strictly_proper = bool(key.proper and varies and tie(left, some) is None)
    notes = () if points else ("Condition 5.1 fails, but this rule was found to split anyway.",)
    return Split(log_multiple=key.log_multiple, key=key, points=points, notes=notes)


def _multiples(scores: Scores, system: System, rng: np.random.Generator) -> Floats:
    """λ by equation 18, at several distributions and for each y that has a non-relative."""
    reads = system.matrix()
    unrelated = ~(reads.T @ reads)
    usable = np.flatnonzero(unrelated.any(axis=1))
    chosen = np.resize(usable, max(len(usable), 24)) if len(usable) else usable

    def multiple(p: Floats, y: int, w: int, x: Ints) -> float:
        step, move = 0.2 * min(p[y], p[w]), np.zeros(len(p))
        move[[y, w]] = step, -step

        def along(t: float) -> Floats:
            return scores.of(x, p + t * move)

        with np.errstate(invalid="ignore"):
            return float(-p[x] @ differences(along, along(0.0))[0] / step)

    return np.array(
        [
            multiple(p, y, rng.choice(np.flatnonzero(unrelated[y])), np.flatnonzero(reads[:, y]))
            for y, p in zip(
                chosen.tolist(), central(len(chosen), scores.outcomes, rng), strict=True
            )
        ]
    )
