"""A distribution for each case, however it is held; and the plainest form, probabilities."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats
from propriety.rules.base import Rule, observed
from propriety.rules.inputs import as_written, divisor
from propriety.rules.mean.losses import Digest, case_scores, rescaled

# Arrays of this many numbers stay in the cache.
_CHUNK = 2**16


class Forecast(ABC):
    """One forecaster's checked distributions, a case each.

    A form gives ``outcomes``, ``take`` and ``probabilities``. The rest follows from those, and is
    overridden where the form knows better. An outcome is a position among the labels (of two, the
    event is 1 or True), or a count. Arrays may be the user's own: never change them.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def outcomes(self) -> int | None:
        """The number of outcomes, or None for the counts 0, 1, 2, ..."""

    @abstractmethod
    def take(self, rows: Any) -> Forecast:
        """The cases at these positions, or in this slice."""

    def __getitem__(self, rows: Any) -> Forecast:
        return self.take(rows)

    @abstractmethod
    def probabilities(self) -> Floats:
        """Of two outcomes, the event's probability (n); of more, each outcome's (n, K)."""

    def _table(self) -> Floats:
        """The probabilities (n, K), with two outcomes too."""
        p = self.probabilities()
        return p if p.ndim == 2 else np.stack([1 - p, p], axis=-1)

    def log_weights(self) -> Array:
        """Log-probabilities (n, K), up to a constant a case. They may be float32, and -inf."""
        with np.errstate(divide="ignore"):
            return np.log(self._table())

    def log_odds(self) -> Floats:
        """The log-odds of the event, when there are two outcomes."""
        z = self.log_weights()
        return np.subtract(z[:, 1], z[:, 0], dtype=float)

    def chance(self, code: int = 1) -> Floats:
        """The probability of one outcome; by default, of the event."""
        p = self.probabilities()
        return p[:, code] if p.ndim == 2 else p if code == 1 else 1 - p

    def event(self, code: int) -> Forecast:
        """The forecast of whether this outcome happens."""
        return Probabilities(self.chance(code))

    def more_than(self, code: int) -> Forecast:
        """The forecast of whether the outcome is beyond this one."""
        # Without the rounding, the sum of 0.1 and 0.2 would pass a threshold of 0.3.
        total = self._table()[:, code + 1 :].sum(axis=1)
        return Probabilities(np.minimum(np.where(total > 0.01, total.round(15), total), 1.0))

    def losses(self, rule: Rule, outcome: Array) -> Floats:
        """Each case's loss, under a rule that has been matched to the outcomes."""
        return self._in_chunks(lambda part, at: rule._score(outcome[at], part.probabilities()))

    def total(self, rule: Rule, outcome: Array, weight: Floats | None = None) -> float:
        """The weighted sum of the losses."""
        losses = self.losses(rule, outcome)
        return float(losses.sum() if weight is None else (losses * weight).sum())

    def every_loss(self, rule: Rule) -> Floats:
        """The loss (n, K) that each outcome would have brought. It is not for counts."""
        if self.outcomes == 2:
            return np.stack([self.losses(rule, np.full(len(self), y)) for y in (False, True)], -1)
        with np.errstate(divide="ignore", over="ignore"):
            return rule._losses(self.probabilities())

    def bounds(self, rule: Rule) -> tuple[Floats, Floats]:
        """The least and the greatest loss that each case could have had. Either may be infinite.

        Counts have no last outcome, so theirs are taken over the counts that are plausible.
        """
        least, most = self._in_chunks(lambda part, _: extremes(part.every_loss(rule))).T
        return least, most

    def _bounds_by_order(self, rule: Rule, values: Array) -> tuple[Floats, Floats]:
        """``bounds``, given values that rise with the probabilities. The usual losses then fall."""
        if values.ndim == 1 or rule._formula not in ("brier", "log", "spherical"):
            return Forecast.bounds(self, rule)
        return self.losses(rule, values.argmax(axis=1)), self.losses(rule, values.argmin(axis=1))

    def gap_bounds(self, other: Forecast, rule: Rule) -> tuple[Floats, Floats]:
        """As ``bounds``, for this forecaster's loss less another's on the same outcome."""

        def gaps(part: Forecast, at: slice) -> Floats:
            ours, theirs = part.every_loss(rule), other.take(at).every_loss(rule)
            return extremes(np.subtract(ours, theirs, np.zeros_like(ours), where=ours != theirs))

        least, most = self._in_chunks(gaps).T
        return least, most

    def pit(self, outcome: Array) -> tuple[Floats, Floats]:
        """F(y - 1) and p(y): the probability below each outcome, and the probability of it."""

        def both(part: Forecast, at: slice) -> Floats:
            p, y = part._table(), outcome[at].astype(np.intp)
            below = np.where(np.arange(p.shape[1]) < y[:, None], p, 0.0).sum(axis=1)
            return np.stack([below, observed(p, y)], axis=-1)

        below, own = self._in_chunks(both).T
        return below, own

    def draw(self, rng: np.random.Generator) -> Array:
        """An outcome for each case, drawn from its forecast."""
        u = rng.random(len(self))
        if self.outcomes == 2:
            return u < self.chance()
        return self._in_chunks(
            lambda part, at: (part.probabilities()[:, :-1].cumsum(1) <= u[at, None]).sum(axis=1)
        )

    def _in_chunks(self, work: Callable[[Any, slice], Array], width: int | None = None) -> Array:
        """``work(self[at], at)`` for slices small enough for the cache, joined."""
        slices = chunks(len(self), max(1, _CHUNK // (width or self.outcomes or 1)))
        if len(slices) < 2:
            return work(self, slice(None))
        return np.concatenate(parallel_map(lambda at: work(self.take(at), at), slices))


def extremes(values: Floats) -> Floats:
    """The least and greatest of each row, as (n, 2)."""
    if values.shape[1] == 2:  # NumPy is slow to reduce a short axis.
        return np.stack([np.minimum(*values.T), np.maximum(*values.T)], axis=-1)
    return np.stack([values.min(axis=1), values.max(axis=1)], axis=-1)


@dataclass(frozen=True, eq=False)
class Probabilities(Forecast):
    """Probabilities as the user holds them: of the event (n), or of each outcome (n, K).

    They may be in single or half precision, and rows need sum to 1 only to within the tolerance.
    Smooth rules score the values as they are, and thresholds meet them ``as_written``.
    """

    p: Array

    def __len__(self) -> int:
        return len(self.p)

    @property
    def outcomes(self) -> int:
        return 2 if self.p.ndim == 1 else int(self.p.shape[1])

    def take(self, rows: Any) -> Probabilities:
        return Probabilities(self.p[rows])

    def probabilities(self) -> Floats:
        p = rescaled(self.p)
        return p[:, 1] if p.shape[1:] == (2,) else p

    def _table(self) -> Floats:
        return rescaled(self.p) if self.p.ndim == 2 else super()._table()

    @cached_property
    def _divisor(self) -> Floats:
        return self._in_chunks(lambda part, _: divisor(np.einsum("ij->i", as_written(part.p))))

    def chance(self, code: int = 1) -> Floats:
        if self.p.ndim == 2:
            return as_written(self.p[:, code]) / self._divisor
        return as_written(self.p) if code == 1 else 1 - as_written(self.p)

    def more_than(self, code: int) -> Forecast:
        return Forecast.more_than(Probabilities(as_written(self.p)), code)

    def met_by(self, rule: Rule) -> Array:
        """The values that this rule is to score."""
        return self.p if rule.differentiable else as_written(self.p)

    def losses(self, rule: Rule, outcome: Array) -> Floats:
        return case_scores(rule, outcome, self.met_by(rule))

    def every_loss(self, rule: Rule) -> Floats:
        return Forecast.every_loss(Probabilities(self.met_by(rule)), rule)

    def bounds(self, rule: Rule) -> tuple[Floats, Floats]:
        return self._bounds_by_order(rule, self.p)


@dataclass(frozen=True, eq=False)
class Digested(Probabilities):
    """Long rows of probabilities, with what was learned of them when they were checked."""

    digest: Digest

    def losses(self, rule: Rule, outcome: Array) -> Floats:
        scores = self.digest.scores(rule, outcome)
        return super().losses(rule, outcome) if scores is None else scores


def as_forecast(held: Floats | Forecast) -> Forecast:
    """A forecast as it is, or the one that checked probabilities make."""
    return held if isinstance(held, Forecast) else Probabilities(held)
