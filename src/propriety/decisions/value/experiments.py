"""Experiments, and what one is worth before its result is known."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Floats
from propriety.data.levels import Levels
from propriety.rules import inputs, matching
from propriety.rules.base import Rule
from propriety.rules.decision import unpack
from propriety.rules.simplex import softmax
from propriety.rules.spelling import as_rule

_MOST_REPEATED_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Experiment:
    """The chance of each signal in each state. Make one with ``Experiment.of``.

    Attributes:
        once: The likelihood of one run: a row a state and a column a signal.
        states: The states' names, if they have any.
        names: The names of one run's signals.
        repeats: How many independent runs are made.
    """

    once: Floats
    states: tuple[str, ...] | None
    names: tuple[str, ...]
    repeats: int = 1

    @classmethod
    def of(cls, likelihood: Any, repeats: int = 1) -> Experiment:
        """A checked experiment.

        Args:
            likelihood: ``likelihood[state, signal]``, ``{state: {signal: chance}}`` or a data
                frame. A row whose sum is within 0.02 of 1 is rescaled.
            repeats: For two signals, run it so many times and count the first, as a poll does.

        Examples:
            >>> Experiment.of([[0.5, 0.5], [1, 0]], repeats=2).likelihood.round(2)
            array([[0.25, 0.5 , 0.25],
                   [0.  , 0.  , 1.  ]])
        """
        if isinstance(likelihood, Experiment) and repeats == 1:
            return likelihood
        cells, rows, signals = unpack(likelihood, "state", "signal")
        table = inputs.numbers(cells, "A likelihood")
        if table.ndim != 2 or len(table) < 2 or not table.size:
            raise InputError(
                "A likelihood needs a row for each of two or more states and a column for each "
                f"signal, but its shape is {table.shape}."
            )
        states = _state_names(rows)
        if (bad := ~((table >= 0) & (table <= 1))).any():
            state = bad.any(axis=1).argmax()
            raise InputError(
                f"A likelihood must lie in [0, 1], but the row for state "
                f"{states[state] if states else state} holds {table[bad][0]:g}."
            )
        total = table.sum(axis=1)
        if (bad := np.abs(total - 1) > inputs.SUM_TOLERANCE).any():
            state, turned = bad.argmax(), np.allclose(table.sum(axis=0), 1, atol=0.02)
            raise InputError(
                "Each row of a likelihood holds the chances of the signals in one state, and must "
                f"sum to 1, but the row for state {states[state] if states else state} sums to "
                f"{total[state]:.6g}."
                + (" Its columns do sum to 1: transpose it." if turned else "")
            )
        most = _MOST_REPEATED_CELLS // len(table)
        if type(repeats) is bool or not isinstance(repeats, Integral) or not 1 <= repeats <= most:
            raise InputError(
                f"repeats must be a whole number from 1 to {most:,}, not {reprlib.repr(repeats)}."
            )
        if repeats > 1 and table.shape[1] != 2:
            raise InputError(f"repeats needs an experiment of two signals, not {table.shape[1]}.")
        names = tuple(map(str, signals or (f"signal {j}" for j in range(table.shape[1]))))
        return cls(table / total[:, None], states, names, int(repeats))

    @property
    def likelihood(self) -> Floats:
        """The chance of each signal in each state; with repeats, of each count."""
        if self.repeats == 1:
            return self.once
        from scipy.special import gammaln, xlogy

        k = np.arange(self.repeats + 1)
        logs = xlogy(k, self.once[:, :1]) + xlogy(k[::-1], self.once[:, 1:])
        logs -= gammaln(k + 1) + gammaln(k[::-1] + 1)
        return softmax(logs)

    @property
    def signals(self) -> tuple[str, ...]:
        """The names of the likelihood's columns."""
        if self.repeats == 1:
            return self.names
        return tuple(f"{k} x {self.names[0]}" for k in range(self.repeats + 1))

    def under(self, prior: Prior) -> Experiment:
        """This experiment with its states in a prior's order."""
        if len(self.once) != len(prior.chances):
            raise InputError(
                f"A likelihood needs a row for each of the {len(prior.chances)} states, but has "
                f"{len(self.once)}."
            )
        if self.states is None or prior.states is None:
            order = list(prior.order)
        else:
            order = Levels(prior.states).arrange(self.states) or []
            if not order:
                raise InputError(
                    f"The states are {listing(map(repr, prior.states))}, but a likelihood has "
                    f"rows for {listing(map(repr, self.states))}."
                )
        return replace(self, once=self.once[order], states=prior.states)


def _state_names(names: Sequence[Any] | None) -> tuple[str, ...] | None:
    """Names, unless they are only the positions that pandas gives by default."""
    if names is None or list(names) == list(range(len(names))):
        return None
    return matching.distinct(names, "The states")


@dataclass(frozen=True, eq=False)
class Prior:
    """The chance of each state, its name if it has one, and its position as the user gave it."""

    chances: Floats
    states: tuple[str, ...] | None
    order: tuple[int, ...]

    @classmethod
    def of(cls, prior: Any, experiments: Sequence[Experiment]) -> Prior:
        """A checked prior. Without names of its own it takes those of the experiments."""
        if isinstance(prior, Mapping) or hasattr(prior, "iloc"):
            names, values = _state_names(list(prior.keys())), [x for _, x in prior.items()]
        else:
            named, values = [one.states for one in experiments if one.states], prior
            if named and np.ndim(inputs.numbers(prior, "The prior")) == 0:
                raise InputError(
                    f"The states are named, so give the prior by name too, as in "
                    f"{{{named[0][0]!r}: 0.3, ...}}."
                )
            names = named[0] if named else None
        chances = inputs.probabilities(values, "The prior")
        chances = np.array([1 - chances, chances]) if chances.ndim == 0 else chances
        chances = inputs.shares(chances, "The prior")
        if names is not None and len(names) != len(chances):
            raise InputError(f"The prior needs a probability for each of {listing(names)}.")
        return cls(chances, names, tuple(range(len(chances))))

    def for_rule(self, rule: Rule | str, event: Any) -> tuple[Prior, Rule]:
        """This prior and a rule, with the states of the one as the outcomes of the other."""
        rule = as_rule(rule)
        rule.require_outcomes(len(self.chances))
        if self.states is None:
            if event is not None:
                raise InputError("event= needs named states. Without names the event is state 1.")
            return self, rule
        if event is None and rule.labels and len(self.states) == 2:
            place = Levels(self.states).find(rule.labels[1])
            event = None if place is None else self.states[place]
        prior = self
        if event is not None or (len(self.states) == 2 and not (rule.labels or _symmetric(rule))):
            order = matching.event_last(self.states, event)
            prior = Prior(self.chances[order], tuple(self.states[i] for i in order), tuple(order))
        return prior, rule.matched(prior.states)


def _symmetric(rule: Rule) -> bool:
    """Whether a binary rule's entropy is the same whichever outcome is called the event."""
    x = np.linspace(0, 1, 202)
    entropy = rule.entropy(np.column_stack([x[::-1], x]))
    return bool(np.allclose(entropy, entropy[::-1], rtol=1e-9, atol=0))


def threshold_loss(joint: Floats, q: Floats) -> Floats:
    """The expected loss at each threshold, from the joint chances (state, signal) of two states.

    It is (1 - q)·P(state 1 and posterior ≤ q) + q·P(state 0 and posterior > q).
    """
    joint = joint[:, joint.sum(axis=0) > 0]
    posterior = joint[1] / joint.sum(axis=0)
    order = posterior.argsort()
    misses = np.append(0.0, joint[1, order].cumsum())
    alarms = np.append(joint[0, order[::-1]].cumsum()[::-1], 0.0)
    not_acting = posterior[order].searchsorted(q, "right")
    return np.asarray((1 - q) * misses[not_acting] + q * alarms[not_acting])


def value(chances: Floats, likelihood: Floats, rule: Rule) -> float:
    """H(prior) - Σ P(signal)·H(posterior given the signal), for checked arrays."""
    joint = (chances[:, None] * likelihood).T
    share = joint.sum(axis=1)
    posterior = joint[share > 0] / share[share > 0, None]
    before = float(rule.entropy(chances))
    gain = before - float(share[share > 0] @ rule.entropy(posterior))
    # Rounding must not give an experiment that changes no action a value, least of all a negative.
    return 0.0 if abs(gain) <= 1e-14 * abs(before) else gain


def value_of_information(
    prior: Any, likelihood: Any, rule: Rule | str, *, event: Any = None
) -> float:
    """The expected fall in the score from seeing an experiment's result: H(prior) - E H(posterior).

    H is the rule's entropy. The value is in the rule's units, and under a proper rule it is never
    negative. Under the log score it is the mutual information of state and signal.

    Args:
        prior: The probability of each state 0..K-1, or ``{state: probability}``. One number is
            the probability of state 1 of two.
        likelihood: ``likelihood[state, signal]``, or whatever ``Experiment.of`` takes or makes.
        rule: Any rule for that many outcomes. If both name them, they are matched by name.
        event: Of two named states, the one that a rule such as ``threshold(q)`` calls the event.

    Examples:
        >>> import propriety as pr
        >>> round(pr.value_of_information([0.7, 0.3], [[0.7, 0.3], [0.2, 0.8]], pr.rules.brier), 6)
        0.044545
    """
    experiment = Experiment.of(likelihood)
    belief, rule = Prior.of(prior, [experiment]).for_rule(rule, event)
    return value(belief.chances, experiment.under(belief).likelihood, rule)
