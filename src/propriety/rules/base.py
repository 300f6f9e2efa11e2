"""The rule object, the kinds of rule to subclass, and the sums that its operators make."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing
from propriety._base.types import Bools, Floats, Ints
from propriety.data.alignment import aligned, check_indexes, headings
from propriety.data.levels import Levels
from propriety.rules import classes, inputs
from propriety.rules.matching import positions
from propriety.rules.mean.weighted import compiled_scores, mean_score
from propriety.rules.measure.recovery import Measure, find_atoms, find_density
from propriety.rules.protocol import NOT_ASKED, Derivatives, RuleProtocol, embed, observed
from propriety.rules.simplex import covariance, outer, softmax

if TYPE_CHECKING:
    from propriety.rules.description import Description

__all__ = ["NOT_ASKED", "BinaryRule", "Derivatives", "Rule", "embed", "observed"]


class Rule(RuleProtocol):
    """A scoring rule S(x, p): the loss of the forecast p when x happens. Smaller is better.

    A subclass gives ``name`` and ``_losses``, and ``_from_log_weights`` if it is differentiable.
    ``RuleProtocol`` describes those and the attributes. The public methods check their arguments.
    Rules add, and scale by a positive number: ``brier + 5 * threshold(0.4)`` is a rule.
    """

    __array_ufunc__ = None  # So that a NumPy number times a rule reaches __rmul__.

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"

    def __add__(self, other: Rule) -> Rule:
        return weighted_sum([self, other], [1, 1]) if isinstance(other, Rule) else NotImplemented

    def __radd__(self, other: int) -> Rule:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # For sum().

    def __mul__(self, factor: float) -> Rule:
        if not isinstance(factor, float | int | Real):
            return NotImplemented
        return weighted_sum([self], [factor])

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Rule:
        return self * (1 / divisor if divisor else math.inf)

    def _atoms(self) -> tuple[Floats, Floats]:
        return find_atoms(self)

    def _density(self, q: Floats) -> Floats:
        return find_density(self, q)

    def measure(self) -> Measure:
        """The weight that this rule gives each decision threshold, when there are two outcomes.

        Examples:
            >>> import propriety as pr
            >>> measure = (pr.rules.brier + 5 * pr.rules.threshold(0.4)).measure()
            >>> float(measure.density(0.5)), measure.atoms
            (2.0, {0.4: 5.0})
        """
        return Measure(self)

    def describe(self) -> Description:
        """The rule's properties, losses, measure and entropy, as ``propriety rule`` shows them."""
        from propriety.rules.description import describe

        return describe(self)

    def matched(
        self, labels: Sequence[Any] | None = None, *, event: Any = None, column: Any = None
    ) -> Rule:
        """This rule with its outcomes in the order of some data's, if it names them.

        Names are matched as all labels are, and a mismatch is refused. In 0/1 data, 1 is the
        rule's own event, unless the column is named after the rule's other outcome.

        Args:
            labels: The data's outcomes, in the order of the forecast's last axis.
            event: Without ``labels``, the outcome whose probability is forecast.
            column: The name of the column of outcomes, if there is one.
        """
        if self.labels is None:
            return self
        return self._reordered(positions(self, labels, event, column), matched=True)

    def _reordered(self, order: Sequence[int], *, matched: bool) -> Rule:
        """The rule whose named outcome i is this one's ``order[i]``."""
        return self

    def _ignores_order(self, count: int) -> bool:
        """Whether losses survive a swap and a rotation of the outcomes, which make every order."""
        if self._formula in ("brier", "log", "spherical"):
            return True
        if count == 2:  # A grid that avoids 1/2, where a symmetric rule must break a tie.
            p = np.linspace([0.0, 1.0], [1.0, 0.0], 202)[1:-1]
        else:
            p = np.random.default_rng(0).dirichlet(np.ones(count), max(2, min(64, 4096 // count)))
        orders = [1, 0, *range(2, count)], [*range(1, count), 0]
        losses = self.losses(p)
        return all(np.allclose(self.losses(p[:, o]), losses[:, o], 1e-7, 0) for o in orders)

    def _require_order(self, levels: Levels) -> None:
        """Refuse outcomes whose order is an accident, if it would change this rule's scores."""
        if not (levels.ordered or self.labels or self._ignores_order(len(levels))):
            raise classes.no_order(self.name, levels.labels)

    def score(
        self,
        outcome: ArrayLike,
        forecast: ArrayLike,
        *,
        labels: Sequence[Any] | None = None,
        event: Any = None,
    ) -> Floats:
        """The score of each case. Frames and xarrays are matched by their labels, or refused.

        Args:
            outcome: What happened: 0 or 1, yes or no, 0..K-1, or one of ``labels``.
            forecast: With no more dimensions than ``outcome``, the probability of the event. With
                one more, probabilities along the last axis; sums within 0.02 of 1 are rescaled.
                The other axes broadcast. Or a form such as ``pr.forecasts.logits(z)``.
            labels: The names of outcomes 0..K-1, in the order of the forecast's last axis.
            event: The outcome whose probability a binary forecast gives.

        Examples:
            >>> import propriety as pr
            >>> pr.rules.brier.score([1, 0], [0.75, 0.5])
            array([0.0625, 0.25  ])
        """
        if scored_by := getattr(type(forecast), "scored_by", None):
            return np.asarray(scored_by(forecast, self, outcome, labels, event))
        outcome, forecast = aligned(outcome, forecast)
        forecast = forecast if self.differentiable else inputs.with_round_numbers(forecast)
        plain = labels is None and event is None
        if plain and (scores := compiled_scores(self, outcome, forecast)) is not None:
            return scores
        if self.labels is not None and labels is None:
            labels = inputs.column_names(forecast)
        forecast, levels = inputs.by_class(outcome, forecast, labels)
        if levels is not None:
            self._require_order(levels)
            labels = levels.labels
        if self.labels is not None and labels is None and event is None:
            y = inputs.outcome_array(outcome)
            if y.dtype.kind not in "biuf" and inputs.numbers(forecast, "forecast").ndim <= y.ndim:
                labels, event = classes.implied(self.labels, set(y.ravel().tolist()))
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
        forecast = forecast if self.differentiable else inputs.with_round_numbers(forecast)
        return mean_score(self, self.score, outcome, forecast, weight, labels, event)

    def losses(self, p: ArrayLike) -> Floats:
        """S(x, p) for every outcome x. The last axis of ``p`` and of the result runs over x."""
        forecast = inputs.distribution(p, "p")
        self.require_outcomes(forecast.shape[-1])
        with np.errstate(divide="ignore", over="ignore"):
            return self._losses(forecast)

    def expected_score(self, p: ArrayLike, q: ArrayLike) -> Floats:
        """Σ p(x)·S(x, q): the mean loss of the forecast q when outcomes follow p."""
        if headings(p) and headings(q):  # The two may have their outcomes in different orders.
            p, q = aligned(p, q)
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
        """The expected score of forecasting the truth, a concave function of p."""
        return self.expected_score(p, p)

    def divergence(self, p: ArrayLike, q: ArrayLike) -> Floats:
        """The expected extra loss of the forecast q when outcomes follow p."""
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
        outcome, log_weights = aligned(outcome, log_weights)
        with np.errstate(divide="ignore", over="ignore"):
            return self._from_log_weights(*inputs.log_weight_cases(outcome, log_weights), order)

    def from_log_odds(self, outcome: ArrayLike, log_odds: ArrayLike, order: int = 2) -> Derivatives:
        """``from_log_weights`` for two outcomes: score, slope and curvature in the log-odds."""
        outcome, log_odds = aligned(outcome, log_odds)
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


class SimplexRule(Rule):
    """A rule whose derivatives are simplest in the probabilities; the chain rule does the rest."""

    @abstractmethod
    def _slopes(self, outcome: Ints, p: Floats) -> Floats:
        """∂S(x, p)/∂p, for any smooth extension of S off the simplex."""

    @abstractmethod
    def _curvatures(self, outcome: Ints, p: Floats) -> Floats:
        """∂²S(x, p)/∂p², for the same extension; it may broadcast over the cases."""

    def _from_log_weights(self, outcome: Ints, log_weights: Floats, order: int) -> Derivatives:
        p = softmax(log_weights)
        score = self._score(outcome, p)
        if order == 0:
            return Derivatives(score)
        slopes = self._slopes(outcome, p)
        # Measuring from the likeliest state keeps that state's own gradient from cancelling.
        slopes = slopes - np.take_along_axis(slopes, p.argmax(axis=-1)[..., None], axis=-1)
        gradient = p * (slopes - (p * slopes).sum(axis=-1, keepdims=True))
        hessian = NOT_ASKED
        if order > 1:
            jacobian = covariance(p)
            hessian = jacobian @ self._curvatures(outcome, p) @ jacobian
            hessian += embed(gradient) - outer(gradient, p) - outer(p, gradient)
        return Derivatives(score, gradient, hessian)


@dataclass(frozen=True, repr=False, eq=False)
class Sum(Rule):
    """Σ weight·rule, with positive weights. Parts that name their outcomes do so in one order."""

    parts: tuple[Rule, ...]
    weights: tuple[float, ...]

    @property
    def name(self) -> str:
        terms = [part.name if w == 1 else f"{w:.6g}*{part.name}" for w, part in self._terms()]
        return " + ".join(terms if len(terms) <= 4 else [*terms[:3], f"{len(terms) - 3:,} more"])

    @property
    def proper(self) -> bool:  # type: ignore[override]
        return all(part.proper for part in self.parts)

    @property
    def strictly_proper(self) -> bool:  # type: ignore[override]
        if not self.proper:
            return False
        if any(part.strictly_proper for part in self.parts):
            return True
        # Parts that each miss some thresholds may cover them all together.
        reach = 0.0
        for low, high in sorted(self._support()):
            if low <= reach:
                reach = max(reach, high)
        return reach == 1

    @property
    def differentiable(self) -> bool:  # type: ignore[override]
        return all(part.differentiable for part in self.parts)

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return all(part.convex for part in self.parts)

    @property
    def fitting_only(self) -> bool:  # type: ignore[override]
        return any(part.fitting_only for part in self.parts)

    @property
    def outcomes(self) -> int | None:  # type: ignore[override]
        return next((part.outcomes for part in self.parts if part.outcomes), None)

    @property
    def labels(self) -> tuple[str, ...] | None:  # type: ignore[override]
        return next((part.labels for part in self.parts if part.labels), None)

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(dict.fromkeys(note for part in self.parts for note in part.notes))

    def _terms(self) -> Iterable[tuple[float, Rule]]:
        return zip(self.weights, self.parts, strict=True)

    def _total(self, values: Iterable[Floats]) -> Floats:
        return np.asarray(sum(w * value for w, value in zip(self.weights, values, strict=True)))

    def _losses(self, p: Floats) -> Floats:
        return self._total(part._losses(p) for part in self.parts)

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        return self._total(part._binary_score(event, p, q) for part in self.parts)

    def _from_log_weights(self, outcome: Ints, log_weights: Floats, order: int) -> Derivatives:
        each = [part._from_log_weights(outcome, log_weights, order) for part in self.parts]
        return Derivatives(*(self._total(one[k] for one in each) for k in range(order + 1)))

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        each = [part._from_log_odds(event, t, order) for part in self.parts]
        return Derivatives(*(self._total(one[k] for one in each) for k in range(order + 1)))

    def _atoms(self) -> tuple[Floats, Floats]:
        each = [(part._atoms(), w) for w, part in self._terms()]
        places, group = np.unique(np.concatenate([q for (q, _), _ in each]), return_inverse=True)
        masses = np.concatenate([w * mass for (_, mass), w in each])
        return places, np.bincount(group, masses).astype(float)

    def _density(self, q: Floats) -> Floats:
        return self._total(part._density(q) for part in self.parts)

    def _support(self) -> list[tuple[float, float]]:
        return [span for part in self.parts for span in part._support()]

    def _tables(self, title: str, order: list[int]) -> Iterator[tuple[str, Any, list[int]]]:
        return (table for part in self.parts for table in part._tables(title, order))

    def _reordered(self, order: Sequence[int], *, matched: bool) -> Rule:
        return replace(self, parts=tuple(p._reordered(order, matched=matched) for p in self.parts))


@dataclass(frozen=True, repr=False, eq=False)
class BinarySum(Sum, BinaryRule):  # type: ignore[override]
    """A sum of rules for one event, which a fit applies to pairs of states as it does each."""


def weighted_sum(rules: Sequence[Rule], weights: Sequence[float]) -> Rule:
    """Σ weight·rule."""
    factors = [float(inputs.positive(weight, "The multiple of a rule")) for weight in weights]
    if len(sizes := {rule.outcomes for rule in rules} - {None}) > 1:
        raise InputError(
            f"Rules can be added only if they score as many outcomes, but these score "
            f"{listing(sizes)}."
        )
    labels = next((rule.labels for rule in rules if rule.labels), None)
    parts: list[Rule] = []
    scales: list[float] = []
    for factor, rule in zip(factors, rules, strict=True):
        if rule.labels not in (None, labels):
            rule = rule._reordered(positions(rule, labels, None, None), matched=False)
        parts += rule.parts if isinstance(rule, Sum) else [rule]
        scales += [factor * w for w in rule.weights] if isinstance(rule, Sum) else [factor]
    inputs.positive(scales, "The multiple of a rule")
    if scales == [1]:
        return parts[0]
    kind = BinarySum if all(isinstance(part, BinaryRule) for part in parts) else Sum
    return kind(tuple(parts), tuple(scales))
