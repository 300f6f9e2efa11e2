"""Global scores: a binary rule summed over a family of events."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.limits import require_memory
from propriety._base.threads import chunks
from propriety._base.types import Bools, Floats, Ints
from propriety.rules import inputs
from propriety.rules.base import BinaryRule, Derivatives, Rule
from propriety.rules.categorical import brier
from propriety.rules.simplex import covariance, outer, softmax
from propriety.rules.spelling import as_rule

Family: TypeAlias = Literal["outcomes", "all"] | Iterable[Iterable[int]]
_MOST_FOR_ALL = 16


@dataclass(frozen=True, repr=False)
class Miss(BinaryRule):
    """|p - y|, which is improper."""

    name = "absolute"
    proper = False
    strictly_proper = False
    differentiable = False

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        return np.where(event, q, p)


@dataclass(frozen=True, repr=False, eq=False)
class OverEvents(Rule):
    """See ``over_events``. ``members[e, x]`` says whether event e holds outcome x."""

    rule: Rule
    members: Bools
    weights: Floats

    @property
    def name(self) -> str:
        return f"{self.rule.name} over {len(self.members):,} events"

    @property
    def outcomes(self) -> int:  # type: ignore[override]
        return int(self.members.shape[1])

    @property
    def proper(self) -> bool:  # type: ignore[override]
        return self.rule.proper

    @property
    def strictly_proper(self) -> bool:  # type: ignore[override]
        known = np.vstack([self.members, np.ones(self.outcomes)])
        return self.rule.strictly_proper and int(np.linalg.matrix_rank(known)) == self.outcomes

    @property
    def differentiable(self) -> bool:  # type: ignore[override]
        return self.rule.differentiable

    def _chances(self, p: Floats) -> tuple[Floats, Floats]:
        """Each event's probability and its complement's, as sums, so that neither cancels."""
        chance, rest = np.minimum(p @ self.members.T, 1.0), np.minimum(p @ ~self.members.T, 1.0)
        if self.rule.proper and not self.rule.differentiable:
            # The rounded sum of 0.1 and 0.2 must not pass a threshold of 0.3.
            chance = np.where(rest > 0, chance * (1 - 2.0**-50), 1.0)
        return chance, rest

    def _total(self, scores: Floats) -> Floats:
        total: Floats = scores @ self.weights
        return total

    def _score(self, outcome: Ints, p: Floats) -> Floats:
        if self.outcomes == 2:
            return super()._score(outcome, p)
        codes, rows = outcome.ravel(), p.reshape(-1, self.outcomes)
        scores = np.empty(len(rows))
        with np.errstate(divide="ignore", over="ignore"):
            for part in chunks(len(rows), max(1, 2**18 // len(self.members))):
                happened = self.members.T[codes[part]]
                each = self.rule._binary_score(happened, *self._chances(rows[part]))
                scores[part] = self._total(each)
        return scores.reshape(outcome.shape)

    def _losses(self, p: Floats) -> Floats:
        require_memory(64 * p[..., 0].size * len(self.members), "Scoring every event")
        chance, rest = self._chances(p)
        no, yes = (
            self.rule._binary_score(np.full(chance.shape, truth), chance, rest)
            for truth in (False, True)
        )
        return np.stack([self._total(np.where(holds, yes, no)) for holds in self.members.T], -1)

    def _from_log_weights(self, outcome: Ints, log_weights: Floats, order: int) -> Derivatives:
        shape, size = outcome.shape, self.outcomes
        totals = [np.zeros(shape + (size,) * k) for k in range(order + 1)]
        for holds, weight in zip(self.members, self.weights, strict=True):
            if holds.all() or not holds.any():
                continue
            sides = np.where(holds, log_weights, -np.inf), np.where(holds, -np.inf, log_weights)
            t = np.logaddexp.reduce(sides[0], axis=-1) - np.logaddexp.reduce(sides[1], axis=-1)
            score, slope, curvature = self.rule._from_log_odds(holds[outcome], t, order)
            totals[0] += weight * score
            if order > 0:
                within, without = map(softmax, sides)
                totals[1] += weight * slope[..., None] * (within - without)
            if order > 1:
                hessian = slope[..., None, None] * (covariance(within) - covariance(without))
                hessian += curvature[..., None, None] * outer(within - without, within - without)
                totals[2] += weight * hessian
        return Derivatives(*totals)

    def score_credences(self, outcome: ArrayLike, credences: ArrayLike) -> Floats:
        """The score of a probability for each event, along the last axis, coherent or not."""
        chance = inputs.probabilities(credences, "credences")
        if chance.shape[-1:] != (len(self.members),):
            raise InputError(
                f"The last axis of credences must run over the {len(self.members):,} events, but "
                f"its shape is {chance.shape}."
            )
        happened = self.members.T[inputs.outcome_codes(np.asarray(outcome), self.outcomes)]
        inputs.common_shape(outcome=happened.shape[:-1], credences=chance.shape[:-1])
        happened, chance = np.broadcast_arrays(happened, chance)
        with np.errstate(divide="ignore", over="ignore"):
            return self._total(self.rule._binary_score(happened, chance, 1 - chance))


@dataclass(frozen=True, repr=False, eq=False)
class Euclidean(OverEvents):
    """See ``euclidean``."""

    proper = False
    strictly_proper = False
    differentiable = False

    @property
    def name(self) -> str:
        return f"euclidean over {len(self.members):,} events"

    def _total(self, scores: Floats) -> Floats:
        return np.sqrt(super()._total(scores))

    def _from_log_weights(self, outcome: Ints, log_weights: Floats, order: int) -> Derivatives:
        raise self.no_derivative()


def _members(outcomes: int, events: Family) -> Bools:
    inputs.require_whole(outcomes, "outcomes", 2)
    if not isinstance(events, str):
        sets = [np.array(list(event) if np.iterable(event) else [event]) for event in events]
        if not sets or any(one.dtype == bool for one in sets):
            raise InputError("events must hold one or more sets of outcomes, as in [{0}, {0, 1}].")
        require_memory(9 * len(sets) * outcomes, "This family of events")
        members = np.zeros((len(sets), outcomes), bool)
        for row, one in zip(members, sets, strict=True):
            if not np.isin(one, np.arange(outcomes)).all():
                raise InputError(f"Events hold outcomes 0 to {outcomes - 1}, not {one.tolist()}.")
            row[one.astype(np.intp)] = True
        return members
    if events == "outcomes":
        require_memory(9 * outcomes**2, "This family of events")
        return np.eye(outcomes, dtype=bool)
    if events != "all":
        raise InputError(f"events must be 'outcomes', 'all' or sets of outcomes, not {events!r}.")
    if outcomes > _MOST_FOR_ALL:
        raise InputError(
            f"events='all' takes at most {_MOST_FOR_ALL} outcomes, not {outcomes}. List the events "
            "that matter."
        )
    return (np.arange(1, 2**outcomes - 1)[:, None] >> np.arange(outcomes) & 1).astype(bool)


def over_events(
    rule: Rule | str, outcomes: int, events: Family = "outcomes", weights: ArrayLike | None = None
) -> OverEvents:
    """Σ weight·rule(whether X happened, P(X)), over a family of events X.

    It is proper if the binary rule is, and strictly if that is and the events' probabilities
    determine the distribution.

    Args:
        rule: A rule for two outcomes.
        outcomes: How many outcomes there are.
        events: Sets of outcomes 0..K-1; ``"outcomes"`` for each one alone; ``"all"`` for every
            set but the empty and the whole one, which always score 0.
        weights: A positive weight for each event.

    Examples:
        >>> import propriety as pr
        >>> ranked = pr.rules.over_events(pr.rules.brier, 3, [{0}, {0, 1}])
        >>> float(ranked.score(2, [1, 0, 0]))
        2.0
    """
    rule = as_rule(rule)
    rule.require_outcomes(2)
    members = _members(outcomes, events)
    scales = np.ones(len(members)) if weights is None else inputs.positive(weights, "weights")
    if scales.shape != (len(members),):
        raise InputError(f"weights needs a number for each of the {len(members):,} events.")
    return OverEvents(rule, members, scales.copy())


def absolute(outcomes: int, events: Family = "outcomes") -> OverEvents:
    """Σ |P(X) - [X happened]| over events. It is improper: it pays to exaggerate."""
    return over_events(Miss(), outcomes, events)


def euclidean(outcomes: int, events: Family = "outcomes") -> OverEvents:
    """The root of Σ (P(X) - [X happened])² over events. It is improper, as ``absolute`` is."""
    members = _members(outcomes, events)
    return Euclidean(brier, members, np.ones(len(members)))
