"""The measure on thresholds behind a proper binary rule: Schervish's theorem, read backwards."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.caching import cached_property
from propriety._base.errors import InputError
from propriety._base.types import Floats
from propriety.rules import inputs
from propriety.rules.protocol import RuleProtocol
from propriety.rules.simplex import logistic, logit


@dataclass(frozen=True, repr=False)
class Measure:
    """The measure μ on [0, 1) of which a binary rule is the mixture of ``threshold(q)``.

    Up to constants, forecast x scores ∫ (1 - q) dμ over q ≥ x if the event happens, and ∫ q dμ
    over q < x if not. The density is minus the second derivative of the rule's entropy. For a rule
    that does not know its own atoms, they are found by searching its score for jumps.
    """

    rule: RuleProtocol

    def __post_init__(self) -> None:
        if not self.rule.proper or self.rule.outcomes not in (None, 2):
            raise InputError(
                f"Only a proper rule for two outcomes has a measure on thresholds, and "
                f"{self.rule.name} is not one."
            )

    def __repr__(self) -> str:
        return f"<Measure of {self.rule.name}>"

    @cached_property
    def atoms(self) -> dict[float, float]:
        """The mass at each threshold that has any, in increasing order."""
        places, masses = self.rule._atoms()
        return dict(zip(places.tolist(), masses.tolist(), strict=True))

    def density(self, q: ArrayLike) -> Floats:
        """The density m(q), at thresholds strictly between 0 and 1."""
        places = inputs.probabilities(q, "q")
        if (ends := (places == 0) | (places == 1)).any():
            raise InputError(
                f"A density is read inside (0, 1), not at {inputs.first(ends, places)}."
            )
        with np.errstate(divide="ignore", over="ignore"):
            return self.rule._density(places.ravel()).reshape(places.shape)[()]

    def mass(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> Floats:
        """The measure of low ≤ q < high, atoms included. It may be infinite at the ends."""
        start, stop = inputs.probabilities(low, "low"), inputs.probabilities(high, "high")
        inputs.common_shape(low=start.shape, high=stop.shape)
        with np.errstate(invalid="ignore"):
            between = _cumulative(self.rule, stop) - _cumulative(self.rule, start)
        return np.where(start < stop, np.maximum(between, 0.0), 0.0)[()]


def _cumulative(rule: RuleProtocol, x: Floats) -> Floats:
    """g0(x) - g1(x), which is the measure of [0, x) plus a constant."""
    flat = x.ravel()
    with np.errstate(divide="ignore", over="ignore"):
        losses = rule._losses(np.stack([1 - flat, flat], axis=-1))
    return (losses[:, 0] - losses[:, 1]).reshape(x.shape)


def _below(places: Floats, masses: Floats, x: Floats) -> Floats:
    return np.concatenate([[0.0], np.cumsum(masses)])[np.searchsorted(places, x)]


def find_atoms(rule: RuleProtocol) -> tuple[Floats, Floats]:
    """Jumps in a rule's score, by halving 2,048 cells towards their heavier half."""
    places, masses = np.empty(0), np.empty(0)
    edges = logistic(np.linspace(-16, 16, 2049) + 1e-3)[0]  # Offset, to miss round thresholds.
    for _ in range(8):  # A pass finds at most one atom a cell.

        def rest(x: Floats, places: Floats = places, masses: Floats = masses) -> Floats:
            return _cumulative(rule, x) - _below(places, masses, x)

        low, high = edges[:-1], edges[1:]
        at_low, at_high = rest(low), rest(high)
        cell, size = at_high - at_low, np.abs(at_low) + np.abs(at_high)
        for _ in range(50):
            middle = (low + high) / 2
            at_middle = rest(middle)
            left = at_middle - at_low > at_high - at_middle
            low, at_low = np.where(left, low, middle), np.where(left, at_low, at_middle)
            high, at_high = np.where(left, middle, high), np.where(left, at_middle, at_high)
        # A density leaves about 2^-50 of the cell's mass between adjacent floats.
        found = at_high - at_low > 1e-4 * np.abs(cell) + 1e-9 * (size + np.median(size))
        if not found.any():
            break
        places = np.concatenate([places, low[found]])
        masses = np.concatenate([masses, (at_high - at_low)[found]])
        masses, places = masses[np.argsort(places)], np.sort(places)
    # A rule may take the mean of the two sides at a jump, which shows as two halves of one atom.
    starts = np.flatnonzero(np.diff(places, prepend=-1.0) > 1e-12)
    return places[starts], np.add.reduceat(masses, starts)


def find_density(rule: RuleProtocol, q: Floats) -> Floats:
    """The density from a rule's slopes, or failing those from differences of its score.

    It is m(q) = d/dq [S(0, q) - S(1, q)], which is the derivative in the log-odds over q(1 - q).
    """
    variance = q * (1 - q)
    if rule.differentiable:
        t, happens = logit(q), np.ones(q.shape, bool)
        up, down = (rule._from_log_odds(event, t, 1).gradient for event in (~happens, happens))
        return np.maximum((up - down) / variance, 0.0)
    ends = np.stack([q - 1e-5 * variance, q + 1e-5 * variance])
    low, high = _cumulative(rule, ends) - _below(*rule._atoms(), ends)
    density: Floats = np.maximum((high - low) / (2e-5 * variance), 0.0)
    return density
