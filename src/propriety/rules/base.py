"""The rule object."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.types import Bools, Floats, Ints
from propriety.data.table import check_indexes
from propriety.rules import inputs

if TYPE_CHECKING:
    from propriety.rules.description import Description
    from propriety.rules.measure.recovery import Measure

NOT_ASKED: Floats = np.empty(0)


class Derivatives(NamedTuple):
    """A score with its first two derivatives; those above the order asked for are empty."""

    score: Floats
    gradient: Floats = NOT_ASKED
    hessian: Floats = NOT_ASKED


class Rule(ABC):
    """A scoring rule S(x, p): the loss for having quoted p when x happens. Smaller is better.

    A subclass gives ``name`` and ``_losses``, and ``_from_log_weights`` if it is differentiable.
    Methods with an underscore trust their arguments; the public ones check them.
    Rules add, and scale by a positive number: ``brier + 5 * threshold(0.4)`` is a rule.

    Attributes:
        proper: Quoting one's belief minimises the expected score.
        strictly_proper: No other quote does as well.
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
    __array_ufunc__ = None  # So that a NumPy number times a rule reaches __rmul__.

    @property
    @abstractmethod
    def name(self) -> str:
        """What results call this rule; for a named rule, its spelling on the command line."""

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"

    def __add__(self, other: Rule) -> Rule:
        from propriety.rules.sums import weighted_sum

        return weighted_sum([self, other], [1, 1]) if isinstance(other, Rule) else NotImplemented

    def __radd__(self, other: int) -> Rule:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # For sum().

    def __mul__(self, factor: float) -> Rule:
        from propriety.rules.sums import weighted_sum

        if not isinstance(factor, float | int | Real):
            return NotImplemented
        return weighted_sum([self], [factor])

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Rule:
        return self * (1 / divisor if divisor else math.inf)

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

    def _atoms(self) -> tuple[Floats, Floats]:
        """The thresholds at which the binary score jumps, and the measure of each."""
        from propriety.rules.measure.recovery import find_atoms

        return find_atoms(self)

    def _density(self, q: Floats) -> Floats:
        """The density of the binary rule's measure, at thresholds inside (0, 1)."""
        from propriety.rules.measure.recovery import find_density

        return find_density(self, q)

    def _support(self) -> list[tuple[float, float]]:
        """Ranges of thresholds on which the binary rule is known to have a positive density."""
        return [(0.0, 1.0)] if self.strictly_proper else []

    def measure(self) -> Measure:
        """The weight that this rule gives each decision threshold, when there are two outcomes.

        Examples:
            >>> import propriety as pr
            >>> measure = (pr.rules.brier + 5 * pr.rules.threshold(0.4)).measure()
            >>> float(measure.density(0.5)), measure.atoms
            (2.0, {0.4: 5.0})
        """
        from propriety.rules.measure.recovery import Measure

        return Measure(self)

    def describe(self) -> Description:
        """The rule's properties, losses, measure and entropy, as ``propriety rule`` shows them."""
        from propriety.rules.description import describe

        return describe(self)

    def matched(
        self, labels: Sequence[Any] | None = None, *, event: Any = None, column: Any = None
    ) -> Rule:
        """This rule with its outcomes in the order of some data's, if it names them.

        Names are compared without regard to case, and a mismatch is refused. In 0/1 data, 1 is the
        rule's own event, unless the column is named after the rule's other outcome.

        Args:
            labels: The data's outcomes, in the order of the forecast's last axis.
            event: Without ``labels``, the outcome whose probability is forecast.
            column: The name of the column of outcomes, if there is one.
        """
        if self.labels is None:
            return self
        from propriety.rules.naming import positions

        return self._reordered(positions(self, labels, event, column), matched=True)

    def _reordered(self, order: Sequence[int], *, matched: bool) -> Rule:
        """The rule whose named outcome i is this one's ``order[i]``."""
        return self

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

    def score(
        self,
        outcome: ArrayLike,
        forecast: ArrayLike,
        *,
        labels: Sequence[Any] | None = None,
        event: Any = None,
    ) -> Floats:
        """The score of each case.

        Args:
            outcome: What happened: 0 or 1, yes or no, 0..K-1, or one of ``labels``.
            forecast: With no more dimensions than ``outcome``, the probability of the event. With
                one more, probabilities along the last axis; sums within 0.02 of 1 are rescaled.
                The other axes broadcast.
            labels: The names of outcomes 0..K-1, in the order of the forecast's last axis.
            event: The outcome whose probability a binary forecast gives.

        Examples:
            >>> import propriety as pr
            >>> pr.rules.brier.score([1, 0], [0.75, 0.5])
            array([0.0625, 0.25  ])
        """
        check_indexes(outcome, forecast)
        if self.labels is not None and labels is None:
            labels = inputs.column_names(forecast)
        if self.labels is not None and labels is None and event is None:
            y = inputs.outcome_array(outcome)
            if y.dtype.kind not in "biuf" and inputs.numbers(forecast, "forecast").ndim <= y.ndim:
                labels, event = inputs.implied(self.labels, set(y.ravel().tolist()))
        codes, p = inputs.cases(outcome, forecast, labels, event)
        self.require_outcomes(2 if p.ndim == codes.ndim else p.shape[-1])
        rule = self.matched(labels, event=event, column=getattr(outcome, "name", None))
        return rule._score(codes, p)[()]

    def mean_score(
        self,
        outcome: ArrayLike,
        forecast: ArrayLike,
        weight: ArrayLike | None = None,
        *,
        labels: Sequence[Any] | None = None,
        event: Any = None,
    ) -> float:
        """The mean of ``score`` over all cases. A case of weight 0 is left out."""
        from propriety.rules.mean.weighted import mean_score

        return mean_score(self, outcome, forecast, weight, labels, event)

    def losses(self, p: ArrayLike) -> Floats:
        """S(x, p) for every outcome x. The last axis of ``p`` and of the result runs over x."""
        quote = inputs.distribution(p, "p")
        self.require_outcomes(quote.shape[-1])
        with np.errstate(divide="ignore", over="ignore"):
            return self._losses(quote)

    def expected_score(self, p: ArrayLike, q: ArrayLike) -> Floats:
        """Σ p(x)·S(x, q): the mean loss for quoting q when outcomes follow p."""
        truth, losses = inputs.distribution(p, "p"), self.losses(q)
        if truth.ndim == losses.ndim:  # Otherwise one index runs over outcomes, and one over cases.
            check_indexes(p, q)
        if truth.shape[-1] != losses.shape[-1]:
            raise InputError(f"p has {truth.shape[-1]} outcomes and q has {losses.shape[-1]}.")
        inputs.common_shape(p=truth.shape[:-1], q=losses.shape[:-1])
        # An outcome that cannot happen adds nothing, even if its score is infinite.
        expected: Floats = (truth * np.where(truth > 0, losses, 0.0)).sum(axis=-1)
        return expected

    def entropy(self, p: ArrayLike) -> Floats:
        """The expected score of quoting the truth, a concave function of p."""
        return self.expected_score(p, p)

    def divergence(self, p: ArrayLike, q: ArrayLike) -> Floats:
        """The expected extra loss for quoting q when outcomes follow p."""
        extra = self.expected_score(p, q) - self.entropy(p)
        # Rounding can dip below 0. Anything larger shows that the rule is not proper, and stays.
        scale = np.abs(np.nan_to_num(self.losses(q), posinf=0.0)).max(axis=-1)
        return np.where((extra < 0) & (extra >= -1e-9 * scale), 0.0, extra)[()]

    def from_log_weights(
        self, outcome: ArrayLike, log_weights: ArrayLike, order: int = 2
    ) -> Derivatives:
        """The score of unnormalised weights, with its derivatives in their logarithms.

        The last axis of ``log_weights`` runs over outcomes, and adding a constant along it changes
        nothing. A binary rule is summed over the pairs that the outcome forms with each other one.

        Returns:
            The score (...), gradient (..., K) and Hessian (..., K, K), up to ``order``.
        """
        check_indexes(outcome, log_weights)
        with np.errstate(divide="ignore", over="ignore"):
            return self._from_log_weights(*inputs.log_weight_cases(outcome, log_weights), order)

    def from_log_odds(self, outcome: ArrayLike, log_odds: ArrayLike, order: int = 2) -> Derivatives:
        """``from_log_weights`` for two outcomes: score, slope and curvature in the log-odds."""
        check_indexes(outcome, log_odds)
        t = inputs.numbers(log_odds, "log_odds")
        codes, both = inputs.log_weight_cases(outcome, np.stack([np.zeros_like(t), t], axis=-1))
        with np.errstate(divide="ignore", over="ignore"):
            return self._from_log_odds(codes == 1, both[..., 1], order)


class Smooth(Rule):
    """A rule that is known to have no jumps, so that none need be looked for."""

    def _atoms(self) -> tuple[Floats, Floats]:
        return np.empty(0), np.empty(0)


class BinaryRule(Rule):
    """A rule for one event: it gives ``_binary_score``, and ``_from_log_odds`` if it is smooth."""

    outcomes: int | None = 2

    @abstractmethod
    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats: ...

    def _losses(self, p: Floats) -> Floats:
        event, chance, rest = np.broadcast_arrays(np.array([False, True]), p[..., 1:], p[..., :1])
        return self._binary_score(event, chance, rest)

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        raise self.no_derivative()

    def _from_log_weights(self, outcome: Ints, log_weights: Floats, order: int) -> Derivatives:
        # In each pair the later state is the event. Both of its states must agree on that, or an
        # asymmetric rule would not be proper.
        states = np.arange(log_weights.shape[-1])
        own = states == outcome[..., None]
        event = states < outcome[..., None]
        sign = np.where(event, -1.0, 1.0)
        t = sign * (log_weights - observed(log_weights, outcome)[..., None])
        pairs = self._from_log_odds(event, t, order)
        score = np.where(own, 0.0, pairs.score).sum(axis=-1)
        if order == 0:
            return Derivatives(score)
        slope = np.where(own, 0.0, sign * pairs.gradient)
        gradient = np.where(own, -slope.sum(axis=-1, keepdims=True), slope)
        if order == 1:
            return Derivatives(score, gradient)
        curvature = np.where(own, 0.0, pairs.hessian)
        diagonal = np.where(own, curvature.sum(axis=-1, keepdims=True), curvature)
        cross = np.where(own[..., :, None], curvature[..., None, :], 0.0)
        return Derivatives(score, gradient, embed(diagonal) - cross - cross.swapaxes(-1, -2))


class LogOddsRule(BinaryRule):
    """A binary rule whose one formula is ``_from_log_odds``."""

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return self._from_log_odds(event, np.log(p) - np.log(q), 0).score


def not_a_rule(value: object) -> InputError:
    """The error for something else where one rule is needed."""
    return InputError(
        f"rule must be one Rule, such as pr.rules.brier, not {value!r:.60}. pr.io.read_rule reads "
        "one from its name or a decision file."
    )


def observed(values: Floats, outcome: Ints) -> Floats:
    """The entry of the last axis that each outcome picks."""
    return np.take_along_axis(values, outcome[..., None], axis=-1)[..., 0]


def embed(diagonal: Floats) -> Floats:
    """Diagonal matrices (..., K, K) from their diagonals (..., K)."""
    return np.where(np.eye(diagonal.shape[-1], dtype=bool), diagonal[..., None], 0.0)
