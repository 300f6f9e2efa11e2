"""A rule, or any function ``score(x, p)``, as a table of losses that a search can examine."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.autodiff import float64
from propriety._base.errors import InputError
from propriety._base.threads import chunks
from propriety._base.types import Floats, Ints
from propriety.rules.base import Rule, observed
from propriety.rules.simplex import normalised
from propriety.rules.spelling import as_rule

Score: TypeAlias = Rule | str | Callable[[int, Floats], Any]
"""A rule, its spelling, or a function of an outcome's position 0..K-1 and K probabilities."""

TOLERANCE = 1e-10
MOST_OUTCOMES = 256  # A search calls a function of K numbers some multiple of K² times.


def central(count: int, outcomes: int, rng: np.random.Generator) -> Floats:
    """Distributions far from the boundary, where any formula keeps its digits."""
    return normalised(rng.uniform(0.2, 1.0, (count, outcomes)))


class Scores:
    """The scores of ``outcomes`` outcomes, and how large a difference between them is real.

    Attributes:
        centre: A typical score.
        spread: The range of typical scores.
        precision: The machine epsilon of the type that the function returns.
    """

    score: Rule | Callable[[int, Floats], Any]
    outcomes: int
    tolerance: float
    centre: float
    spread: float
    precision: float

    def __init__(self, score: Score, outcomes: int | None, tolerance: float = TOLERANCE) -> None:
        score = as_rule(score) if isinstance(score, str) else score
        own = score.outcomes if isinstance(score, Rule) else None
        count = (own or 3) if outcomes is None else outcomes
        if not (isinstance(score, Rule) or callable(score)):
            raise InputError(f"score must be a Rule or a function score(x, p), not {score!r:.60}.")
        if not (isinstance(count, Integral) and 2 <= count <= MOST_OUTCOMES):
            raise InputError(
                f"A search takes 2 to {MOST_OUTCOMES} outcomes, not {count!r:.60}. Try the same "
                "formula on a smaller space."
            )
        if own not in (None, count):
            raise InputError(f"The rule scores {own} outcomes, not {count}.")
        if not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
            raise InputError(f"tolerance must lie in [0, 1), not {tolerance!r:.60}.")
        self.score, self.outcomes, self.tolerance = score, int(count), tolerance
        self.precision = float(np.finfo(float).eps)
        self.failure: Exception | None = None
        usual = self(central(8, self.outcomes, np.random.default_rng(0)))
        usual = usual[np.isfinite(usual)]
        self.centre = float(np.median(usual)) if usual.size else 0.0
        self.spread = float(np.ptp(usual)) if usual.size else 0.0

    def __call__(self, p: Floats) -> Floats:
        """S(x, p) for rows (n, K) of probabilities and every x."""
        return self._checked(self.unchecked(p), p)

    def unchecked(self, p: Floats) -> Floats:
        """The same, with NaN where the formula fails, as it may at a probability of 0."""
        if not isinstance(self.score, Rule):
            x = np.tile(np.arange(self.outcomes), len(p))
            rows = (row for row in p for _ in range(self.outcomes))
            return self._each(x, rows).reshape(p.shape)
        with np.errstate(all="ignore"):
            # An additive rule's working arrays are as wide as all its cliques together.
            parts = [self.score._losses(p[part]) for part in chunks(len(p), 256)]
        return np.concatenate([np.empty((0, self.outcomes)), *parts])

    def entropy(self, p: Floats) -> Floats:
        """Σ p(x)·S(x, p) for each row, with NaN where the formula fails."""
        with np.errstate(all="ignore"):
            return np.asarray((p * self.unchecked(p)).sum(axis=1))

    def at(self, x: Ints, p: Floats) -> Floats:
        """S(x, p) for one x a row."""
        if isinstance(self.score, Rule):
            return observed(self(p), x)
        return self._checked(self._each(x, p)[:, None], p, x)[:, 0]

    def of(self, x: ArrayLike, p: Floats) -> Floats:
        """S(x, p) for some x at one p."""
        some = np.asarray(x)
        rows = np.broadcast_to(p, (len(some), len(p)))
        if isinstance(self.score, Rule):
            return self._checked(self.unchecked(p[None])[0, some, None], rows, some)[:, 0]
        return self.at(some, rows)

    def slack(self, values: Floats) -> Floats:
        """The change in these scores that may be put down to rounding."""
        size = np.where(np.isfinite(values), values, self.centre)
        relative = self.tolerance * (self.spread + np.abs(size - self.centre))
        return np.asarray(relative + 64 * self.precision * (np.abs(size) + self.spread))

    def excess(self, left: Floats, right: Floats) -> Floats:
        """By how much ``left`` exceeds ``right`` beyond rounding; negative if it does not."""
        with np.errstate(invalid="ignore"):
            gap = np.where(left == right, 0.0, left - right)
        return np.asarray(gap - np.maximum(self.slack(left), self.slack(right)))

    def change(self, left: Floats, right: Floats) -> Floats:
        """``excess`` in either direction."""
        return np.maximum(self.excess(left, right), self.excess(right, left))

    def _each(self, outcomes: Ints, rows: Any) -> Floats:
        with float64(), np.errstate(all="ignore"):
            each = [self._one(x, p) for x, p in zip(outcomes.tolist(), rows, strict=True)]
        return np.array(each, dtype=float)

    def _one(self, x: int, p: Floats) -> float:
        assert not isinstance(self.score, Rule)
        try:
            value = self.score(x, p.copy())
        except (ArithmeticError, ValueError) as error:
            self.failure = error
            return np.nan
        except (IndexError, KeyError, TypeError) as error:
            raise InputError(
                f"score(x, p) must take a position x from 0 to {self.outcomes - 1} and a vector p "
                f"of {self.outcomes} probabilities, but for x = {x} it raised {error!r}."
            ) from error
        if isinstance(value, float):
            return value
        array = np.asarray(value)
        if array.shape or array.dtype.kind not in "biuf":
            raise InputError(f"score(x, p) must give one number, but gave {value!r:.60}.")
        if array.dtype.kind == "f":  # Single precision must not pass for a counterexample.
            self.precision = max(self.precision, float(np.finfo(array.dtype).eps))
        return float(array)

    def _checked(self, values: Floats, p: Floats, x: Ints | None = None) -> Floats:
        if (bad := ~(values > -np.inf)).any():
            row, column = np.argwhere(bad)[0]
            outcome = int(column if x is None else x[row])
            self.failure = None
            if not isinstance(self.score, Rule):
                self._each(np.array([outcome]), p[[row]])
            found = f"raised {self.failure!r}" if self.failure else f"gave {values[row, column]}"
            raise InputError(
                f"A score must be a number or +inf wherever p is positive, but for x = {outcome} "
                f"and p = {p[row].tolist()} it {found}."
            ) from self.failure
        return values
