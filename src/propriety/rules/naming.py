"""Rules that name their outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.types import Bools, Floats
from propriety.rules.base import BinaryRule, Derivatives, Rule


@dataclass(frozen=True, repr=False, eq=False)
class Named(Rule):
    """A proper rule in its user's words.

    Attributes:
        rule: The rule, with its outcomes by position.
        title: Its name.
        names: The names of that rule's outcomes, if they have any.
        order: For each outcome here, its position in that rule.
        units: What its scores are measured in, if that is known.
        settled: Whether it has been matched to data, so that positions now suffice.
    """

    rule: Rule
    title: str
    names: tuple[str, ...] | None
    order: tuple[int, ...]
    units: str = ""
    settled: bool = False

    @property
    def name(self) -> str:
        return self.title

    @property
    def strictly_proper(self) -> bool:  # type: ignore[override]
        return self.rule.strictly_proper

    @property
    def differentiable(self) -> bool:  # type: ignore[override]
        return self.rule.differentiable

    @property
    def outcomes(self) -> int:  # type: ignore[override]
        return len(self.order)

    @property
    def labels(self) -> tuple[str, ...] | None:  # type: ignore[override]
        if self.settled or self.names is None:
            return None
        return tuple(self.names[i] for i in self.order)

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        facts = []
        if self.names and len(self.names) == 2:
            facts.append(f"takes the event that is forecast to be {self.names[self.order[1]]!r}")
        if self.units:
            facts.append(f"scores in {self.units}")
        return (f"The rule {self.title} {' and '.join(facts)}.",) if facts else ()

    def _losses(self, p: Floats) -> Floats:
        return self.rule._losses(p[..., np.argsort(self.order)])[..., self.order]

    def _tables(self, title: str, order: list[int]) -> Iterator[tuple[str, Any, list[int]]]:
        return self.rule._tables(self.title, [self.order[i] for i in order])

    def _reordered(self, order: Sequence[int], *, matched: bool) -> Rule:
        if self.labels is None:
            return self
        return replace(self, order=tuple(self.order[i] for i in order), settled=matched)


@dataclass(frozen=True, repr=False, eq=False)
class NamedBinary(Named, BinaryRule):  # type: ignore[misc]
    """A rule for one event in its user's words; reordered, it is the rule for the other."""

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return self.rule.convex

    @property
    def _mirrored(self) -> bool:
        return self.order == (1, 0)

    def _binary_score(self, event: Bools, p: Floats, q: Floats) -> Floats:
        if not self._mirrored:
            return self.rule._binary_score(event, p, q)
        # 1 - 0.7 is a little above 0.3, and would act at a threshold of 0.3 where 0.3 does not.
        places = np.append(self.rule._atoms()[0], 1.0)
        nearest = places[np.searchsorted(places, q - 2.0**-53)]
        return self.rule._binary_score(~event, np.minimum(q, nearest), p)

    def _from_log_odds(self, event: Bools, t: Floats, order: int) -> Derivatives:
        if not self.differentiable:
            raise self.no_derivative()
        if not self._mirrored:
            return self.rule._from_log_odds(event, t, order)
        score, slope, curvature = self.rule._from_log_odds(~event, -t, order)
        return Derivatives(score, -slope, curvature)

    def _atoms(self) -> tuple[Floats, Floats]:
        places, masses = self.rule._atoms()
        return (1 - places[::-1], masses[::-1]) if self._mirrored else (places, masses)

    def _density(self, q: Floats) -> Floats:
        return self.rule._density(np.minimum(1 - q, 1 - 2.0**-53) if self._mirrored else q)

    def _support(self) -> list[tuple[float, float]]:
        spans = self.rule._support()
        return [(1 - high, 1 - low) for low, high in spans] if self._mirrored else spans


def named(rule: Rule, title: str, names: Sequence[str] | None = None, units: str = "") -> Named:
    """Give a rule of a fixed number of outcomes a name, units, and names for its outcomes."""
    if isinstance(rule, Named):
        return replace(rule, title=title, units=units)
    if rule.labels:
        names, rule = rule.labels, rule.matched(rule.labels)
    kind = NamedBinary if rule.outcomes == 2 else Named
    return kind(
        rule, title, tuple(names) if names else None, tuple(range(rule.outcomes or 0)), units
    )
