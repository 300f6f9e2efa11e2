"""Named rules for any number of outcomes."""

from dataclasses import dataclass

import numpy as np

from propriety._base.types import Bools, Floats, Ints
from propriety.rules.base import NOT_ASKED, Derivatives, SimplexRule, Smooth, observed
from propriety.rules.simplex import (
    covariance,
    logistic,
    one_hot,
    others,
    outer,
    softmax,
    softplus,
)


def _residuals(outcome: Ints, p: Floats) -> Floats:
    """p less the outcome's indicator, accurate when the outcome's probability is near 1."""
    return np.where(one_hot(outcome, p.shape[-1]), -others(p), p)


@dataclass(frozen=True, repr=False)
class Log(Smooth):
    """The log score, -ln p(x). It is infinite if what happened had probability 0.

    Fitted over full conditionals, it is Besag's pseudo-likelihood.
    """

    name = "log"
    _formula = "log"
    convex = True

    def _losses(self, p: Floats) -> Floats:
        return _minus_log(p, others(p))

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        return _minus_log(np.where(event, p, q), np.where(event, q, p))

    def _from_log_weights(self, outcome: Ints, log_weights: Floats, order: int) -> Derivatives:
        # The score is -ln p(top) plus the gap to the top state, which cannot underflow.
        p, top = softmax(log_weights), log_weights.argmax(axis=-1)
        gap = observed(log_weights, top) - observed(log_weights, outcome)
        return Derivatives(
            gap - np.log1p(-observed(others(p), top)),
            _residuals(outcome, p) if order > 0 else NOT_ASKED,
            covariance(p) if order > 1 else NOT_ASKED,
        )

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        sign = 1 - 2 * np.asarray(event, np.int8)
        against = sign * t  # The log-odds of what did not happen.
        if order == 0:
            return Derivatives(softplus(against))
        # As softplus and logistic, with the one exponential that they share.
        small = np.exp(-np.abs(against))
        large = 1 / (1 + small)
        return Derivatives(
            np.maximum(against, 0) + np.log1p(small),
            sign * np.maximum(small, against >= 0) * large,
            small * large * large if order > 1 else NOT_ASKED,
        )


def _minus_log(p: Floats, rest: Floats) -> Floats:
    """-ln p, from whichever of p and rest = 1 - p is smaller, and so the more exact."""
    return np.where(p < rest, -np.log(p), -np.log1p(-np.minimum(rest, 0.5)))


@dataclass(frozen=True, repr=False)
class Brier(Smooth, SimplexRule):
    """The Brier score: (p - y)² for two outcomes, and Σ (p(k) - [k = x])², 0 to 2, for more.

    Fitted over full conditionals, it is Hyvärinen's ratio matching.
    """

    name = "brier"
    _formula = "brier"

    @staticmethod
    def factor(outcomes: int) -> float:
        """The multiple of the sum over outcomes that is reported."""
        return 0.5 if outcomes == 2 else 1.0

    def _losses(self, p: Floats) -> Floats:
        return self.factor(p.shape[-1]) * (others(p) ** 2 + others(p**2))

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        return np.where(event, q, p) ** 2

    def _slopes(self, outcome: Ints, p: Floats) -> Floats:
        return 2 * self.factor(p.shape[-1]) * _residuals(outcome, p)

    def _curvatures(self, outcome: Ints, p: Floats) -> Floats:
        return 2 * self.factor(p.shape[-1]) * np.eye(p.shape[-1])

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        p, q = logistic(t)
        residual, variance = np.where(event, -q, p), p * q
        return Derivatives(
            residual**2,
            2 * residual * variance if order > 0 else NOT_ASKED,
            2 * variance * (variance + residual * (q - p)) if order > 1 else NOT_ASKED,
        )


@dataclass(frozen=True, repr=False)
class Spherical(Smooth, SimplexRule):
    """The spherical score, 1 - p(x)/|p|, with |p| the Euclidean norm."""

    name = "spherical"
    _formula = "spherical"

    def _losses(self, p: Floats) -> Floats:
        norm = np.linalg.norm(p, axis=-1, keepdims=True)
        losses: Floats = others(p**2) / (norm * (norm + p))  # 1 - p/norm would cancel.
        return losses

    def _slopes(self, outcome: Ints, p: Floats) -> Floats:
        own = one_hot(outcome, p.shape[-1])
        top = np.where(own, -others(p**2), observed(p, outcome)[..., None] * p)
        slopes: Floats = top / np.linalg.norm(p, axis=-1, keepdims=True) ** 3
        return slopes

    def _curvatures(self, outcome: Ints, p: Floats) -> Floats:
        own = one_hot(outcome, p.shape[-1])
        norm = np.linalg.norm(p, axis=-1)[..., None, None]
        spread = np.eye(p.shape[-1]) - 3 * outer(p, p) / norm**2
        top = outer(own, p) + outer(p, own) + observed(p, outcome)[..., None, None] * spread
        curvatures: Floats = top / norm**3
        return curvatures

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        right, wrong = logistic(np.where(event, t, -t))
        square = right * right + wrong * wrong
        norm = np.sqrt(square)
        score = wrong * wrong / (norm * (norm + right))
        if order == 0:
            return Derivatives(score)
        size, curvature = right * wrong * wrong / (square * norm), NOT_ASKED
        if order > 1:
            curvature = size * (2 * right - wrong + 3 * right * wrong * (right - wrong) / square)
        return Derivatives(score, np.where(event, -size, size), curvature)


@dataclass(frozen=True, repr=False)
class RankedProbability(Smooth, SimplexRule):
    """The ranked probability score for ordered outcomes, Σ (P(X ≤ k) - [x ≤ k])², 0 to K - 1."""

    name = "rps"
    _formula = "rps"

    def _losses(self, p: Floats) -> Floats:
        below, above = _tails(p)
        losses = np.zeros_like(p)
        losses[..., 1:] += np.cumsum(below**2, axis=-1)
        losses[..., :-1] += _cumsum_from_end(above**2)
        return losses

    def _slopes(self, outcome: Ints, p: Floats) -> Floats:
        below, above = _tails(p)
        errors = np.where(np.arange(p.shape[-1] - 1) < outcome[..., None], below, -above)
        slopes = np.zeros_like(p)
        slopes[..., :-1] = 2 * _cumsum_from_end(errors)
        return slopes

    def _curvatures(self, outcome: Ints, p: Floats) -> Floats:
        cuts = np.arange(p.shape[-1] - 1.0, -1, -1)
        return 2 * np.minimum.outer(cuts, cuts)

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        return brier._from_log_odds(event, t, order)


def _cumsum_from_end(values: Floats) -> Floats:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


def _tails(p: Floats) -> tuple[Floats, Floats]:
    """The probability on each side of the K - 1 cuts."""
    return np.cumsum(p[..., :-1], axis=-1), _cumsum_from_end(p[..., 1:])


log = Log()
"""The log score, -ln p(x)."""
brier = Brier()
"""The Brier score: (p - y)² for two outcomes, and the sum over outcomes for more."""
spherical = Spherical()
"""The spherical score, 1 - p(x)/|p|."""
rps = RankedProbability()
"""The ranked probability score, summed over the K - 1 cuts."""
