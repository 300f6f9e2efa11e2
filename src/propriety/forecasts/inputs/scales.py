"""Forecasts of named outcomes that are held as logarithms, as odds, or with gaps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.types import Array, Bools, Floats
from propriety.forecasts.inputs.forecast import Forecast
from propriety.local.additive_rule import AdditiveRule
from propriety.rules.base import Rule, Sum, observed
from propriety.rules.categorical import Log
from propriety.rules.events import OverEvents
from propriety.rules.mean.losses import Loop
from propriety.rules.simplex import logistic, softmax


@dataclass(frozen=True, eq=False)
class LogOdds(Forecast):
    """The log-odds of an event (n), which may be infinite."""

    t: Floats

    def __len__(self) -> int:
        return len(self.t)

    @property
    def outcomes(self) -> int:
        return 2

    def take(self, rows: Any) -> LogOdds:
        return LogOdds(self.t[rows])

    def probabilities(self) -> Floats:
        return logistic(self.t)[0]

    def _table(self) -> Floats:
        return np.stack(logistic(-self.t), axis=-1)

    def log_odds(self) -> Floats:
        return self.t

    def log_weights(self) -> Array:
        return np.stack([np.minimum(-self.t, 0), np.minimum(self.t, 0)], axis=-1)

    def chance(self, code: int = 1) -> Floats:
        return self.event(code).probabilities()

    def event(self, code: int) -> LogOdds:
        return self if code == 1 else LogOdds(-self.t)

    def more_than(self, code: int) -> LogOdds:
        return self if code == 0 else LogOdds(np.full(len(self), -np.inf))

    def losses(self, rule: Rule, outcome: Array) -> Floats:
        def scores(part: LogOdds, at: slice) -> Floats:
            event, t = outcome[at] == 1, part.t
            with np.errstate(divide="ignore", over="ignore"):
                if not rule.differentiable:
                    return rule._binary_score(event, *logistic(t))
                certain = np.isinf(t)
                found = rule._from_log_odds(event, np.where(certain, 0.0, t), 0).score
                if certain.any():
                    found[certain] = rule._binary_score(event[certain], *logistic(t[certain]))
                return found

        return self._in_chunks(scores)


@dataclass(frozen=True, eq=False)
class LogWeights(Forecast):
    """Log-probabilities (n, K) of three or more outcomes, up to a constant a case.

    They keep the user's precision, and are widened to float64 a few rows at a time.
    """

    z: Array

    def __len__(self) -> int:
        return len(self.z)

    @property
    def outcomes(self) -> int:
        return int(self.z.shape[1])

    def take(self, rows: Any) -> LogWeights:
        return LogWeights(self.z[rows])

    def probabilities(self) -> Floats:
        return self._in_chunks(lambda part, _: softmax(part.z.astype(float)))

    def log_weights(self) -> Array:
        return self.z

    def chance(self, code: int = 1) -> Floats:
        return self.event(code).probabilities()

    def event(self, code: int) -> LogOdds:
        return self._among(np.arange(self.outcomes) == code)

    def more_than(self, code: int) -> LogOdds:
        return self._among(np.arange(self.outcomes) > code)

    def _among(self, chosen: Bools) -> LogOdds:
        def log_odds(part: LogWeights, _: slice) -> Floats:
            return np.subtract(*(np.add(*_log_sum(part.z[:, side])) for side in (chosen, ~chosen)))

        return LogOdds(self._in_chunks(log_odds))

    def losses(self, rule: Rule, outcome: Array) -> Floats:
        if isinstance(rule, Sum):
            return rule._total(self.losses(part, outcome) for part in rule.parts)

        def scores(part: LogWeights, at: slice) -> Floats:
            y, z = outcome[at].astype(np.intp), part.z
            if isinstance(rule, Log):
                top, rest = _log_sum(z)
                return top - observed(z, y) + rest
            # These rules may take logarithms of probabilities that would underflow.
            in_logs = isinstance(rule, OverEvents | AdditiveRule) and rule.differentiable
            if in_logs and np.isfinite(z).all():
                with np.errstate(divide="ignore", over="ignore"):
                    return rule._from_log_weights(y, z.astype(float), 0).score
            p = part.probabilities()
            return Loop.of(rule, y, p)(y, p)

        return self._in_chunks(scores)

    def bounds(self, rule: Rule) -> tuple[Floats, Floats]:
        return self._bounds_by_order(rule, self.z)

    def every_loss(self, rule: Rule) -> Floats:
        if isinstance(rule, Sum):
            return rule._total(self.every_loss(part) for part in rule.parts)
        if not isinstance(rule, Log):
            return super().every_loss(rule)
        top, rest = _log_sum(self.z)
        return top[:, None] - self.z + rest[:, None]


def _log_sum(z: Array) -> tuple[Floats, Floats]:
    """ln Σ exp(z) of each row in two parts, so that neither rounds the other away.

    They are the greatest z, and ln(1 + Σ exp(z - greatest)) over the other entries.
    """
    if not z.shape[1]:
        return np.full(len(z), -np.inf), np.zeros(len(z))
    place = z.argmax(axis=1)
    top = observed(z, place).astype(float)
    terms = np.exp(z - np.where(np.isinf(top), 0.0, top)[:, None])
    terms[np.arange(len(z)), place] = 0
    return top, np.log1p(terms.sum(axis=1))


@dataclass(frozen=True, eq=False)
class Ragged(Forecast):
    """Forecasts whose cases offer only some of the outcomes; the rest have probability 0.

    Attributes:
        whole: The forecasts over all the outcomes.
        offered: Which of those each case could have had (n, K).
    """

    whole: Forecast
    offered: Bools

    def __len__(self) -> int:
        return len(self.whole)

    @property
    def outcomes(self) -> int | None:
        return self.whole.outcomes

    def take(self, rows: Any) -> Ragged:
        return Ragged(self.whole.take(rows), self.offered[rows])

    def probabilities(self) -> Floats:
        return self.whole.probabilities()

    def log_weights(self) -> Array:
        return self.whole.log_weights()

    def losses(self, rule: Rule, outcome: Array) -> Floats:
        return self.whole.losses(rule, outcome)

    def every_loss(self, rule: Rule) -> Floats:
        """An outcome that was not offered repeats the loss of the first that was."""
        losses = self.whole.every_loss(rule)
        first = observed(losses, self.offered.argmax(axis=1))
        return np.where(self.offered, losses, first[:, None])


def shin(implied: Floats) -> Floats:
    """Probabilities from the reciprocals q of decimal odds, by Shin's method.

    With Q = Σq, p = (√(z² + 4(1 - z)q²/Q) - z) / (2(1 - z)), and z makes these sum to 1. In Shin's
    model z is the share of the stakes that insiders place. A book with no margin has no such z
    above 0, and is scaled in proportion.
    """
    scaled = implied**2 / implied.sum(axis=1, keepdims=True)

    def chances(z: Floats) -> Floats:  # The formula above, rearranged so that nothing cancels.
        return np.asarray(2 * scaled / (np.sqrt(z * z + 4 * (1 - z) * scaled) + z))

    z = np.full((len(implied), 1), 0.5)
    for step in 0.5 ** np.arange(2, 52):  # Bisection: the sum falls as z rises.
        z += np.where(chances(z).sum(axis=1, keepdims=True) > 1, step, -step)
    p = chances(z)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
