"""Whether a score rewards honesty, and accuracy."""

from dataclasses import replace

import numpy as np

from propriety._base.types import Floats
from propriety.check.verdict import Verdict, apart, generator, vector
from propriety.rules.counterexamples import better_forecast
from propriety.rules.loss_table import TOLERANCE, Score, Scores
from propriety.rules.search import scattered, tie


def _expected(scores: Scores, p: Floats, q: Floats) -> float:
    return float(p @ np.where(p > 0, scores(q[None])[0], 0.0))


def proper(
    score: Score,
    outcomes: int | None = None,
    *,
    samples: int = 1000,
    tolerance: float = TOLERANCE,
    seed: int | None = 0,
) -> Verdict:
    """Look for a truth p and a forecast q with Σ p(x)·S(x, q) < Σ p(x)·S(x, p).

    The search takes round, scattered and lopsided distributions, lines from the centre to each
    corner and face, points with zeros at which the score has a value, and steps along the slope
    and least curvature of the expected score.

    Args:
        score: A rule, or any function ``score(x, p)`` that gives the loss when outcome x, from 0
            to K - 1, follows the vector p of K probabilities.
        outcomes: K, up to 256. By default the rule's own, or 3.
        samples: The number of scattered distributions; more find narrower faults.
        tolerance: Differences below this share of the scores' range are taken for rounding.
        seed: For the search. It is fixed by default, so that a verdict repeats.

    Returns:
        A verdict whose ``counterexample`` is None or ``(p, q)``.

    Examples:
        >>> bool(proper(lambda x, p: p @ p - 2 * p[x])), bool(proper(lambda x, p: 1 - p[x]))
        (True, False)
    """
    scores = Scores(score, outcomes, tolerance)
    pair, count = better_forecast(scores, samples, generator(samples, seed))
    searched = f"all pairs of {count:,} distributions on {scores.outcomes} outcomes"
    if pair is None:
        return Verdict(claim="proper", searched=searched)
    p, q = pair
    lie, truth = apart(_expected(scores, p, q), _expected(scores, p, p))
    evidence = (
        f"under p = {vector(p)}, quoting q = {vector(q)} has expected score {lie}, and quoting p "
        f"has {truth}"
    )
    return Verdict(claim="proper", searched=searched, counterexample=pair, evidence=evidence)


def strictly_proper(
    score: Score,
    outcomes: int | None = None,
    *,
    samples: int = 1000,
    tolerance: float = TOLERANCE,
    seed: int | None = 0,
) -> Verdict:
    """As ``proper``, and look also for positive p ≠ q that do equally well under p.

    Returns:
        A verdict whose ``counterexample`` is None or ``(p, q)``.

    Examples:
        >>> import propriety as pr
        >>> bool(strictly_proper(pr.rules.log)), bool(strictly_proper(pr.rules.threshold(0.4)))
        (True, False)
    """
    weak = proper(score, outcomes, samples=samples, tolerance=tolerance, seed=seed)
    verdict = replace(weak, claim="strictly proper")
    if not weak:
        return verdict
    scores = Scores(score, outcomes, tolerance)
    count = max(4, samples // (2 + scores.outcomes))
    pair = tie(scores, scattered(count, scores.outcomes, generator(samples, seed)))
    verdict = replace(
        verdict, searched=f"{weak.searched}, and the flattest lines through {count:,}"
    )
    if pair is None:
        return verdict
    evidence = (
        f"under p = {vector(pair[0])}, quoting q = {vector(pair[1])} has the same expected score "
        f"as quoting p, {_expected(scores, *pair):.6g}"
    )
    return replace(verdict, counterexample=pair, evidence=evidence)


def truth_directed(
    score: Score,
    outcomes: int | None = None,
    *,
    samples: int = 4000,
    tolerance: float = TOLERANCE,
    seed: int | None = 0,
) -> Verdict:
    """Look for a forecast q that is nowhere further from the truth x than p is, yet scores worse.

    q then gives every outcome but x no more probability than p does. Arguments are as for
    ``proper``.

    Returns:
        A verdict whose ``counterexample`` is None or ``(x, p, q)``.

    Examples:
        >>> bool(truth_directed(lambda x, p: 1 - p[x])), bool(truth_directed(lambda x, p: p[x]))
        (True, False)
    """
    scores, rng = Scores(score, outcomes, tolerance), generator(samples, seed)
    count, rows = scores.outcomes, np.arange(samples)
    p, x = scattered(samples, count, rng), rng.integers(count, size=samples)
    # Probability moves to x from one other outcome, or in half the cases from them all.
    source = (x + rng.integers(1, count, size=samples)) % count
    moving = (np.arange(count) == source[:, None]) | (rng.random((samples, 1)) < 0.5)
    moved = p * moving * rng.random(p.shape) * rng.choice([1, 0.1, 0.001], (samples, 1))
    moved[rows, x] = 0
    q = p - moved
    q[rows, x] += moved.sum(axis=1)
    before, after = scores.at(x, p), scores.at(x, q)
    excess = scores.excess(after, before)
    searched = f"{samples:,} moves towards the truth on {count} outcomes"
    verdict = Verdict(claim="truth-directed", searched=searched)
    if excess[row := excess.argmax()] <= 0:
        return verdict
    worse, better = apart(after[row], before[row])
    evidence = (
        f"when x = {x[row]}, q = {vector(q[row])} is nowhere further from the truth than "
        f"p = {vector(p[row])}, but scores {worse} against {better}"
    )
    return replace(verdict, counterexample=(int(x[row]), p[row], q[row]), evidence=evidence)
