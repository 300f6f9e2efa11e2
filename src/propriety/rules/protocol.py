"""What a rule supplies, and all that other packages may assume of one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Bools, Floats, Ints

NOT_ASKED: Floats = np.empty(0)


class Derivatives(NamedTuple):
    """A score with its first two derivatives; those above the order asked for are empty."""

    score: Floats
    gradient: Floats = NOT_ASKED
    hessian: Floats = NOT_ASKED


class RuleProtocol(ABC):
    """The unchecked half of ``Rule``: the methods that a subclass gives and the library calls.

    An underscore means that a method trusts its arguments, and not that it is private. To make a
    rule, subclass ``Rule`` with ``name`` and ``_losses``; add ``_from_log_weights`` to fit models.
    The other methods follow from those, and are overridden only for speed or accuracy.

    Attributes:
        proper: Reporting one's belief minimises the expected score.
        strictly_proper: No other forecast does as well.
        differentiable: The rule can fit models.
        convex: The score is convex in the log-weights, so a log-linear model has one minimum.
        fitting_only: The score is unbounded below, so it cannot judge forecasts.
        outcomes: The only number of outcomes whose forecasts the rule scores, if there is one.
        labels: The names of outcomes 0..K-1, if the rule has yet to be ``matched`` to data by name.
        notes: What a reader of this rule's scores should be told, such as their units.
    """

    proper: bool = True
    strictly_proper: bool = True
    differentiable: bool = True
    convex: bool = False
    fitting_only: bool = False
    outcomes: int | None = None
    labels: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    # Names the compiled formula that scores many cases in place of ``_score``, if there is one.
    _formula: Literal["brier", "log", "spherical", "rps"] | None = None

    @property
    @abstractmethod
    def name(self) -> str:
        """What results call this rule; for a named rule, its spelling on the command line."""

    @abstractmethod
    def _losses(self, p: Floats) -> Floats:
        """S(x, p) for every x, along the last axis of p."""

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        """The score of probability p for an event; q is 1 - p, as exactly as it is known."""
        losses = self._losses(np.stack([q, p], axis=-1))
        return np.where(event, losses[..., 1], losses[..., 0])

    def _score(self, outcome: Ints, p: Floats) -> Floats:
        """Scores of checked cases, as ``inputs.cases`` returns them."""
        with np.errstate(divide="ignore", over="ignore"):
            if p.ndim == outcome.ndim:
                return self._binary_score(outcome == 1, p, 1 - p)
            if p.shape[-1] == 2:
                return self._binary_score(outcome == 1, p[..., 1], p[..., 0])
            return observed(self._losses(p), outcome)

    def _from_log_weights(self, outcome: Ints, log_weights: Floats, order: int) -> Derivatives:
        """Score (...), gradient (..., K) and Hessian (..., K, K) in the log-weights."""
        raise self.no_derivative()

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        """Score, slope and curvature in t = log(p / (1 - p)), each shaped like t."""
        log_weights = np.stack([np.zeros_like(t), t], axis=-1)
        score, gradient, hessian = self._from_log_weights(event.astype(np.intp), log_weights, order)
        return Derivatives(
            score,
            gradient[..., 1] if order > 0 else NOT_ASKED,
            hessian[..., 1, 1] if order > 1 else NOT_ASKED,
        )

    @abstractmethod
    def _atoms(self) -> tuple[Floats, Floats]:
        """The thresholds at which the binary score jumps, and the measure of each."""

    @abstractmethod
    def _density(self, q: Floats) -> Floats:
        """The density of the binary rule's measure, at thresholds inside (0, 1)."""

    def _support(self) -> list[tuple[float, float]]:
        """Ranges of thresholds on which the binary rule is known to have a positive density."""
        return [(0.0, 1.0)] if self.strictly_proper else []

    def _tables(self, title: str, order: list[int]) -> Iterator[tuple[str, Any, list[int]]]:
        """Each ``Decision`` inside this rule, with its name and its column for each outcome."""
        return iter(())

    def no_derivative(self) -> InputError:
        """The error for fitting with a rule that is not differentiable."""
        if not self.proper:
            return InputError(f"Fitting needs a proper rule, and {self.name} is improper.")
        return InputError(
            f"Fitting needs a differentiable rule, and {self.name} has no derivative where its "
            "score jumps. Use a smooth rule, such as log, brier or beta:A,B."
        )

    def require_outcomes(self, count: int) -> None:
        """Refuse to judge forecasts of ``count`` outcomes, unless this rule can."""
        if self.fitting_only:
            raise InputError(
                f"{self.name} is unbounded below, so it fits models but cannot judge forecasts."
            )
        if self.outcomes not in (None, count):
            raise InputError(
                f"{self.name} scores forecasts of {self.outcomes} outcomes, and these have "
                f"{count}. Use brier, log, spherical or rps, which take any number."
            )


def observed(values: Floats, outcome: Ints) -> Floats:
    """The entry of the last axis that each outcome picks."""
    return np.take_along_axis(values, outcome[..., None], axis=-1)[..., 0]


def embed(diagonal: Floats) -> Floats:
    """Diagonal matrices (..., K, K) from their diagonals (..., K)."""
    return np.where(np.eye(diagonal.shape[-1], dtype=bool), diagonal[..., None], 0.0)
