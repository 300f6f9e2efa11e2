"""Binary rules as mixtures of thresholds: Schervish's construction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.types import Bools, Floats
from propriety.rules import inputs
from propriety.rules.base import NOT_ASKED, BinaryRule, Derivatives, LogOddsRule, Rule, Smooth
from propriety.rules.measure.quadrature import integrate
from propriety.rules.simplex import logistic


@dataclass(frozen=True, repr=False, eq=False)
class Atoms(BinaryRule):
    """Σ stakes·threshold(q), over increasing thresholds."""

    thresholds: Floats
    stakes: Floats
    name = "atoms"
    strictly_proper = False
    differentiable = False

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        alarms = np.append(0.0, np.cumsum(self.thresholds * self.stakes))
        misses = np.append(np.cumsum(((1 - self.thresholds) * self.stakes)[::-1])[::-1], 0.0)
        passed = np.searchsorted(self.thresholds, p)
        return np.where(event, misses[passed], alarms[passed])

    def _atoms(self) -> tuple[Floats, Floats]:
        return self.thresholds, self.stakes

    def _density(self, q: Floats) -> Floats:
        return np.zeros_like(q)


@dataclass(frozen=True, repr=False)
class Between(Smooth, BinaryRule):
    """See ``between``."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not (self.low >= 0 and self.low + 1e-15 < self.high <= 1):
            raise InputError(
                f"A range of thresholds must run upwards within [0, 1], not from {self.low} to "
                f"{self.high}."
            )

    @property
    def name(self) -> str:
        return f"between({self.low:.15g}, {self.high:.15g})"

    @property
    def strictly_proper(self) -> bool:  # type: ignore[override]
        return (self.low, self.high) == (0, 1)

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        x, end = np.where(event, q, p), np.where(event, 1 - self.high, self.low)
        width = self.high - self.low
        passed = np.clip(x - end, 0, width)
        score: Floats = passed * (end + passed / 2) / width
        return score

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        p, q = logistic(t)
        score = self._binary_score(event, p, q)
        if order == 0:
            return Derivatives(score)
        weight, residual = self._density(p) * p * q, np.where(event, -q, p)
        curvature = weight * (p * q + residual * (q - p)) if order > 1 else NOT_ASKED
        return Derivatives(score, weight * residual, curvature)

    def _density(self, q: Floats) -> Floats:
        return ((q >= self.low) & (q <= self.high)) / (self.high - self.low)

    def _support(self) -> list[tuple[float, float]]:
        return [(self.low, self.high)]


@dataclass(frozen=True, repr=False, eq=False)
class Density(Smooth, LogOddsRule):
    """The rule of a density that has been integrated into piecewise polynomials.

    Attributes:
        edges: The panels' ends, in log-odds.
        polynomials: The scores' coefficients, by power, outcome and panel.
        tails: The slopes' sizes at the outermost edges, and their rates of decay beyond, each by
            end and outcome.
        support: The ranges of thresholds with a positive density, a row each.
        monotone: Whether both slopes rise with the log-odds.
        accuracy: The estimated error of a score, relative to the larger of that score and the sum
            of the two scores of the forecast 1/2.
    """

    edges: Floats
    polynomials: Floats
    tails: Floats
    support: Floats
    monotone: bool
    accuracy: float
    name = "density"

    @property
    def strictly_proper(self) -> bool:  # type: ignore[override]
        return self._support() == [(0, 1)]

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return self.monotone

    def _support(self) -> list[tuple[float, float]]:
        # Rounded, so that two densities that meet at a threshold are seen to meet.
        return [(float(f"{low:.9g}"), float(f"{high:.9g}")) for low, high in self.support]

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        shape = np.shape(t)
        event, t = np.ravel(event), np.ravel(t)
        inside = np.clip(t, self.edges[0], self.edges[-1])
        panel = np.searchsorted(self.edges[1:-1], inside)
        half = np.diff(self.edges)[panel] / 2
        x = (inside - self.edges[panel]) / half - 1
        column = panel + event * (len(self.edges) - 1)
        values = np.zeros((order + 1, len(t)))
        for coefficients in self.polynomials[::-1]:  # Horner's scheme, with the derivatives.
            for k in range(order, -1, -1):
                values[k] *= x
                values[k] += k * values[k - 1] if k else coefficients.take(column)
        for k in range(1, order + 1):
            values[k] /= half**k
        if (beyond := t != inside).any():
            tail = self._tail(event[beyond], (t - inside)[beyond], values[0, beyond])
            values[:, beyond] = tail[: order + 1]
        np.maximum(values[0], 0.0, out=values[0])
        return Derivatives(*(value.reshape(shape) for value in values))

    def _tail(self, event: Bools, step: Floats, at_edge: Floats) -> Floats:
        """Score, slope and curvature past the outermost edges, where the slope is exponential."""
        upper, distance = step > 0, np.abs(step)
        size, rate = self.tails[:, upper.astype(np.intp), event.astype(np.intp)]
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            decay = np.where(rate == 0, 1.0, np.exp(-rate * distance))
            gained = np.where(rate == 0, distance, -np.expm1(-rate * distance) / rate)
            score = np.where(upper == event, size * decay / rate, at_edge + size * gained)
        slope = np.where(event, -size, size) * decay
        return np.stack([score, slope, np.where(upper, -rate, rate) * slope])


def between(low: float, high: float) -> Between:
    """The mean of ``threshold(q)`` over low ≤ q ≤ high, for a threshold known only that well."""
    return Between(float(low), float(high))


def _checked(function: Callable[[Any], Any] | float, name: str) -> Callable[[Floats], Floats]:
    """A user's function of q, or a constant, as a function of arrays with valid values."""
    if not callable(function) and not isinstance(function, Real):
        raise InputError(f"{name} must be a function of q or a number, not {type(function)}.")

    def evaluate(q: Floats) -> Floats:
        with np.errstate(all="ignore"):
            try:
                found = function(q.copy()) if callable(function) else function
            except (TypeError, ValueError):  # A function of one number, with an `if` or math.sqrt.
                found = [function(one) for one in q.tolist()]
        values = inputs.numbers(found, name)
        if values.shape not in ((), q.shape):
            raise InputError(f"{name} must give one number for each q, not shape {values.shape}.")
        values = np.broadcast_to(values, q.shape)
        bad = ~(np.isfinite(values) & (values >= 0))
        if bad.any():
            at = np.where(bad, np.abs(q - 0.5), np.inf).argmin()
            raise InputError(
                f"{name} must be finite and not negative for every q inside (0, 1), but is "
                f"{values[at]:.6g} at q = {q[at]:.6g}."
                + (" A negative weight would reward a wrong decision." if values[at] < 0 else "")
            )
        return values

    return evaluate


def _table(atoms: Mapping[float, float], name: str) -> tuple[Floats, Floats]:
    if not isinstance(atoms, Mapping):
        raise InputError(f"{name} must map each threshold to a number, as in {{0.4: 1.0}}.")
    places = inputs.numbers(list(atoms), f"The thresholds of {name}")
    if (bad := ~((places >= 0) & (places < 1))).any():
        raise InputError(f"A threshold must lie in [0, 1), not {places[bad][0]}.")
    masses = inputs.positive(list(atoms.values()), f"The values of {name}", zero=True)
    if places.ndim != 1 or masses.shape != places.shape:
        raise InputError(f"{name} must map each threshold to one number.")
    return np.sort(places), masses[np.argsort(places)]


def schervish(
    density: Callable[[Any], Any] | float | None = None,
    atoms: Mapping[float, float] | None = None,
    *,
    breaks: ArrayLike = (),
    tolerance: float = 1e-8,
) -> Rule:
    """The proper binary rule of a measure μ on thresholds.

    Forecast x scores ∫ (1 - q) dμ over q ≥ x if the event happens, and ∫ q dμ over q < x if not.
    The rule is strictly proper when μ charges every interval, and fits models if it has no atoms.

    Args:
        density: m(q) ≥ 0 on (0, 1). It may jump, and may be infinite at the ends while
            q(1 - q)·m(q) has a finite integral. It is sampled here and never called again. Below
            1e-27, and within 1e-13 of 1, it is continued as the power law that it follows there.
        atoms: The mass at single thresholds in [0, 1).
        breaks: Thresholds around any spike or gap narrower than 0.0005, which sampling could miss.
        tolerance: The largest estimated error to accept, relative to the larger of a score and the
            sum of the two scores of the forecast 1/2. A smooth density gets about 1e-13.

    Examples:
        >>> import propriety as pr
        >>> pr.rules.schervish(lambda q: 1 / q).score([0, 1], [0.25, 0.25]).round(6)
        array([0.25    , 0.636294])
    """
    parts: list[Rule] = []
    if density is not None:
        places = inputs.probabilities(breaks, "breaks").ravel()
        limit = float(inputs.positive(tolerance, "tolerance"))
        parts.append(Density(*integrate(_checked(density, "The density"), places, limit)))
    if atoms is not None:
        places, masses = _table(atoms, "atoms")
        if masses.any():
            parts.append(Atoms(places[masses > 0], masses[masses > 0]))
    if not parts:
        raise InputError("A rule needs some weight: give a density, atoms with mass, or both.")
    return sum(parts[1:], parts[0])


def from_thresholds(distribution: Any, stakes: Callable[[Any], Any] | float = 1.0) -> Rule:
    """The expected loss of a decision whose threshold q and stakes W are not yet known.

    The rule's measure is E(W | q) times the distribution of q.

    Args:
        distribution: Of q: a continuous distribution from ``scipy.stats`` that lies within [0, 1],
            a probability density as a function, or a mapping from thresholds to probabilities.
        stakes: E(W | q), a number or a function of q. W is the cost of a false alarm plus that
            of a miss.
    """
    worth = _checked(stakes, "The stakes")
    if isinstance(distribution, Mapping):
        places, chances = _table(distribution, "the distribution")
        masses = inputs.shares(chances, "The thresholds' probabilities") * worth(places)
        return schervish(atoms=dict(zip(places.tolist(), masses.tolist(), strict=True)))
    breaks = np.empty(0)
    pdf = _checked(getattr(distribution, "pdf", distribution), "The distribution's density")
    if hasattr(distribution, "cdf"):
        total = float(distribution.cdf(1.0) - distribution.cdf(0.0))
        # Quantiles put panels on the distribution, however narrow it is.
        quantile = distribution.ppf if hasattr(distribution, "ppf") else distribution.icdf
        breaks = np.clip(quantile(logistic(np.linspace(-30, 30, 61))[0]), 0, 1)
    else:
        total = float(schervish(pdf).measure().mass())
    if not abs(total - 1) < 1e-6:
        raise InputError(
            f"The distribution of q must put probability 1 between 0 and 1, but puts {total:.6g}. "
            "Truncate it, or give a weight of any size to pr.rules.schervish."
        )
    return schervish(lambda q: pdf(q) * worth(q), breaks=breaks)
