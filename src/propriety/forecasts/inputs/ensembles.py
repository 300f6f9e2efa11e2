"""Forecasts that are known only through draws from them, and their fair scores.

The share f of m draws has variance p(1 - p)/m, which a squared error adds to the score. A fair
score subtracts the unbiased estimate f(1 - f)/(m - 1) for each outcome or cut.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats
from propriety.forecasts.inputs.counts import CountForecast
from propriety.forecasts.inputs.forecast import Forecast, Probabilities
from propriety.rules.base import Rule, Sum, observed
from propriety.rules.categorical import Brier, RankedProbability


def _unbounded(name: str) -> InputError:
    return InputError(
        f"Samples have no {name} score: it is infinite whenever no draw hits the outcome, and "
        "otherwise depends on the number of draws. Use rps or brier, which are fair to any number "
        "of draws, or give the distribution that they were drawn from."
    )


def _ranks(below: Floats, own: Floats, size: Floats) -> tuple[Floats, Floats]:
    """The PIT as the outcome's rank among itself and the draws, which is uniform for any size."""
    return below * size / (size + 1), (own * size + 1) / (size + 1)


@dataclass(frozen=True, eq=False)
class Shares(Forecast):
    """The share (n, K) of each case's ``size`` draws that fell on each outcome."""

    f: Floats
    size: Floats
    fair: bool

    def __len__(self) -> int:
        return len(self.f)

    @property
    def outcomes(self) -> int:
        return int(self.f.shape[1])

    def take(self, rows: Any) -> Shares:
        return Shares(self.f[rows], self.size[rows], self.fair)

    def probabilities(self) -> Floats:
        return Probabilities(self.f).probabilities()

    def event(self, code: int) -> Shares:
        return self.of_event(self.f[:, code] * self.size, self.size, self.fair)

    def more_than(self, code: int) -> Shares:
        return self.of_event(self.f[:, code + 1 :].sum(axis=1) * self.size, self.size, self.fair)

    @classmethod
    def of_event(cls, hits: Array, size: Floats, fair: bool) -> Shares:
        """From the number of draws in which an event happened."""
        hits = np.rint(hits)
        return cls(np.stack([size - hits, hits], axis=-1) / size[:, None], size, fair)

    def _correction(self, rule: Rule) -> Floats:
        """What a fair score subtracts. No other rule has an unbiased estimate to give."""
        if isinstance(rule, Sum):
            return rule._total(map(self._correction, rule.parts))
        if np.isinf(Probabilities(np.eye(1, self.outcomes)).every_loss(rule)).any():
            raise _unbounded(rule.name)
        if not (self.fair and isinstance(rule, Brier | RankedProbability)):
            return np.zeros(len(self))
        ranked = isinstance(rule, RankedProbability)
        f = self.f.cumsum(axis=1)[:, :-1] if ranked else self.f
        factor = 1.0 if ranked else Brier.factor(self.outcomes)
        return np.asarray(factor * np.vecdot(f, 1 - f) / (self.size - 1))

    def losses(self, rule: Rule, outcome: Array) -> Floats:
        correction = self._correction(rule)
        return Probabilities(self.f).losses(rule, outcome) - correction

    def every_loss(self, rule: Rule) -> Floats:
        correction = self._correction(rule)
        return Probabilities(self.f).every_loss(rule) - correction[:, None]

    def pit(self, outcome: Array) -> tuple[Floats, Floats]:
        return _ranks(*super().pit(outcome), self.size)


@dataclass(frozen=True, eq=False)
class Samples(CountForecast):
    """Draws (n, m) of counts, with NaN for any that are missing.

    Attributes:
        x: The draws.
        summary: For each case the number of draws, their mean and variance, and Σ|xᵢ - xⱼ| over
            the pairs i < j. A variance of NaN marks a case with a draw that is no count.
        fair: Whether scores are fair.
    """

    x: Array
    summary: Floats
    fair: bool

    @classmethod
    def of(cls, x: Array, fair: bool = True) -> Samples:
        """Summarise the draws, a few rows at a time."""
        pieces = chunks(max(len(x), 1), max(1, 2**16 // x.shape[1]))
        return cls(x, np.concatenate(parallel_map(lambda at: _summary(x[at]), pieces)), fair)

    def __len__(self) -> int:
        return len(self.x)

    @property
    def size(self) -> Floats:
        """The number of draws in each case."""
        return self.summary[:, 0]

    def take(self, rows: Any) -> Samples:
        return replace(self, x=self.x[rows], summary=self.summary[rows])

    def moments(self) -> tuple[Floats, Floats]:
        return self.summary[:, 1], self.summary[:, 2]

    def _share(self, relation: Any, y: Array) -> Floats:
        """The share of each case's draws that stand in this relation to its count."""

        def hits(part: Samples, at: slice) -> Array:
            return np.asarray(np.count_nonzero(relation(part.x, y[at, None]), axis=1))

        return self._in_chunks(hits, self.x.shape[1]) / self.size

    def chance(self, code: int = 1) -> Floats:
        return self._share(np.equal, np.full(len(self), code))

    def more_than(self, code: int) -> Shares:
        return Shares.of_event((self.x > code).sum(axis=1), self.size, self.fair)

    def pit(self, outcome: Array) -> tuple[Floats, Floats]:
        return _ranks(self._share(np.less, outcome), self._share(np.equal, outcome), self.size)

    def draw(self, rng: np.random.Generator) -> Array:
        x = self.x if (self.size == self.x.shape[1]).all() else np.sort(self.x)  # NaN goes last.
        return observed(x, rng.integers(self.size.astype(np.intp))).astype(np.int64)

    def _log_mass(self, k: Array) -> Floats:
        raise _unbounded("log or pair")

    def _ranked(self, y: Array) -> Floats:
        """mean|x - y| less Σ|xᵢ - xⱼ| over m(m - 1) if fair, and otherwise over m²."""

        def distance(part: Samples, at: slice) -> Floats:
            gaps = np.subtract(part.x, y[at, None].astype(float))
            total: Floats = np.abs(gaps, out=gaps) @ np.ones(gaps.shape[1])
            return np.nansum(gaps, axis=1) if np.isnan(total).any() else total

        m = self.size
        total = self._in_chunks(distance, self.x.shape[1])
        return np.asarray((total - self.summary[:, 3] / (m - self.fair)) / m)

    def _ties(self) -> Floats:
        """The number of ordered pairs of different draws that are equal."""

        def ties(part: Samples, _: slice) -> Floats:
            x, places = np.sort(part.x), np.arange(1, part.x.shape[1])
            starts = np.maximum.accumulate(np.where(x[:, 1:] != x[:, :-1], places, 0), axis=1)
            return np.asarray(2.0 * (places - starts).sum(axis=1))

        return self._in_chunks(ties, self.x.shape[1])

    def _brier(self, y: Array) -> Floats:
        m = self.size
        squares = self._ties() / (m * (m - 1)) if self.fair else (self._ties() + m) / m**2
        return squares - 2 * self._share(np.equal, y) + 1

    def _spherical(self, y: Array) -> Floats:
        return 1 - self._share(np.equal, y) * self.size / np.sqrt(self._ties() + self.size)


def _summary(draws: Array) -> Floats:
    """See ``Samples``. In sorted draws, Σ|xᵢ - xⱼ| over pairs is Σ (2i - m - 1)·xᵢ."""
    x, width = np.array(draws, float, order="C"), draws.shape[1]
    x.sort()
    size = np.full(len(x), float(width))
    if np.isnan(x[:, -1]).any():
        missing = np.isnan(x)
        size, x[missing] = size - missing.sum(axis=1), 0.0
    counts = x[:, 0] >= 0
    if draws.dtype.kind == "f" and not (whole := x == np.floor(x)).all():
        counts &= whole.all(axis=1)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        total, ranked = x @ np.ones(width), x @ np.arange(1.0, width + 1)
        variance = np.where(counts, np.vecdot(x, x) / size - (total / size) ** 2, np.nan)
        return np.stack([size, total / size, variance, 2 * ranked - (size + 1) * total], axis=-1)
