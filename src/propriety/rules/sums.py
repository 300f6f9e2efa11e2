"""Sums and multiples of rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Bools, Floats, Ints
from propriety.rules import inputs
from propriety.rules.base import BinaryRule, Derivatives, Rule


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
            from propriety.rules.naming import positions

            rule = rule._reordered(positions(rule, labels, None, None), matched=False)
        parts += rule.parts if isinstance(rule, Sum) else [rule]
        scales += [factor * w for w in rule.weights] if isinstance(rule, Sum) else [factor]
    inputs.positive(scales, "The multiple of a rule")
    if scales == [1]:
        return parts[0]
    kind = BinarySum if all(isinstance(part, BinaryRule) for part in parts) else Sum
    return kind(tuple(parts), tuple(scales))


def from_problems(problems: Sequence[Rule], probabilities: Sequence[float]) -> Rule:
    """The expected loss of someone who will face one of several decision problems.

    Args:
        problems: A rule for each problem, as from ``from_decision`` or ``stakes * threshold(q)``.
        probabilities: The chance of facing each, which must not depend on the outcome.

    Examples:
        >>> import propriety as pr
        >>> problems = [pr.rules.threshold(0.5), 15 * pr.rules.threshold(0.75)]
        >>> pr.rules.from_problems(problems, [0.5, 0.5]).measure().atoms
        {0.5: 0.5, 0.75: 7.5}
    """
    chances = inputs.shares(probabilities, "The problems' probabilities")
    if len(problems) != len(chances) or not all(isinstance(one, Rule) for one in problems):
        raise InputError(
            f"problems must hold a rule for each of the {len(chances)} probabilities. Make a table "
            "into a rule with pr.rules.from_decision."
        )
    faced = np.flatnonzero(chances).tolist()
    return weighted_sum([problems[i] for i in faced], chances[faced].tolist())
