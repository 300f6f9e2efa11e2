"""Named rules for one event."""

import math
from dataclasses import dataclass

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Bools, Floats
from propriety.rules.base import NOT_ASKED, BinaryRule, Derivatives, LogOddsRule, Smooth
from propriety.rules.simplex import softplus

# Past this the beta function underflows and every score would be 0.
_LARGEST_BETA_EXPONENT = 300


def _number(value: float) -> str:
    return f"{value:.15g}"


@dataclass(frozen=True, repr=False)
class Beta(Smooth, LogOddsRule):
    """See ``beta``."""

    a: float
    b: float

    def __post_init__(self) -> None:
        if not all(-1 < exponent <= _LARGEST_BETA_EXPONENT for exponent in (self.a, self.b)):
            raise InputError(
                f"The exponents of a beta rule must be above -1, where its scores are finite, and "
                f"at most {_LARGEST_BETA_EXPONENT}, not {self.a} and {self.b}."
            )

    @property
    def name(self) -> str:
        return f"beta:{_number(self.a)},{_number(self.b)}"

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return self.a <= 0 and self.b <= 0

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        from propriety.rules.measure.incomplete_beta import incomplete_beta

        score = np.empty(np.shape(t))
        score[event] = incomplete_beta(self.b + 1, self.a, -t[event])
        score[~event] = incomplete_beta(self.a + 1, self.b, t[~event])
        if order == 0:
            return Derivatives(score)
        log_p, log_q = -softplus(-t), -softplus(t)
        a, b = self.a + ~event, self.b + event
        slope = np.where(event, -1.0, 1.0) * np.exp(a * log_p + b * log_q)
        curvature = slope * (a * np.exp(log_q) - b * np.exp(log_p)) if order > 1 else NOT_ASKED
        return Derivatives(score, slope, curvature)


@dataclass(frozen=True, repr=False)
class Power(Smooth, LogOddsRule):
    """See ``power``."""

    m: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.m):
            raise InputError(f"The exponent of a power rule must be finite, not {self.m}.")
        if self.m and math.isinf(1 / self.m):
            raise InputError(f"A power rule divides by its exponent, and {self.m} is too near 0.")

    @property
    def name(self) -> str:
        return f"power:{_number(self.m)}"

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return 0 <= self.m <= 1

    @property
    def fitting_only(self) -> bool:  # type: ignore[override]
        return not 0 < self.m < 1

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        # Either score is exp(k·u)/k, and u in the limit k = 0, where u is the log-odds of the miss.
        sign, k = np.where(event, -1.0, 1.0), np.where(event, 1 - self.m, self.m)
        u = sign * t
        growth = np.exp(k * u)
        return Derivatives(
            np.where(k == 0, u, growth / np.where(k == 0, 1.0, k)),
            sign * growth if order > 0 else NOT_ASKED,
            k * growth if order > 1 else NOT_ASKED,
        )


@dataclass(frozen=True, repr=False)
class Boosting(Power):
    """The power rule at m = 1/2, under its own name."""

    m: float = 0.5
    name = "boosting"


@dataclass(frozen=True, repr=False)
class Threshold(BinaryRule):
    """See ``threshold``."""

    q: float
    strictly_proper = False
    differentiable = False

    def __post_init__(self) -> None:
        if not 0 <= self.q < 1:
            raise InputError(f"A threshold must lie in [0, 1), not {self.q}.")

    @property
    def name(self) -> str:
        return f"threshold:{_number(self.q)}"

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        acts = p > self.q
        return np.where(event, (1 - self.q) * ~acts, self.q * acts)

    def _atoms(self) -> tuple[Floats, Floats]:
        return np.array([self.q]), np.ones(1)

    def _density(self, q: Floats) -> Floats:
        return np.zeros_like(q)


def beta(a: float, b: float) -> Beta:
    """The binary rule that weights threshold q by q^(a-1)·(1 - q)^(b-1), for a, b > -1.

    ``beta(0, 0)`` is the log score and ``beta(1, 1)`` half the Brier score. For positive exponents
    the weight centres on a/(a + b), more tightly as they grow.
    """
    return Beta(float(a), float(b))


def power(m: float) -> Power:
    """The binary rule of the entropy G(v) = -v^m/(m(m - 1)) in the odds v.

    It scores v^(m-1)/(1 - m) if the event happens and v^m/m if not, with the limits -ln v at m = 1
    and ln v at m = 0. Outside 0 < m < 1 it is unbounded below, and for fitting only.
    """
    return Power(float(m))


def threshold(q: float) -> Threshold:
    """The loss of acting when the forecast is above q: a false alarm costs q, a miss 1 - q."""
    return Threshold(float(q))


boosting = Boosting()
"""2·sqrt(odds against what happened). It fits fields by minimum probability flow."""
