"""Rules that name their outcomes, and how those names are matched to data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Bools, Floats
from propriety.data.table import label_key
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


def distinct(names: Sequence[Any], what: str) -> tuple[str, ...]:
    """Names as text, refused if two of them would match the same label."""
    if len(set(map(label_key, names))) < len(names):
        raise InputError(f"{what} need names that differ in more than case, not {_quoted(names)}.")
    return tuple(map(str, names))


def event_last(names: Sequence[str], event: Any) -> list[int]:
    """The positions of named outcomes in a rule's order: as they are, but with an event second."""
    if len(names) != 2:
        if event is not None:
            raise InputError(f"An event goes with two outcomes, but these are {_quoted(names)}.")
        return list(range(len(names)))
    keys = [label_key(name) for name in names]
    if event is None and set(keys) == {0, 1}:
        event = 1
    if event is None or label_key(event) not in keys:
        raise InputError(
            f"Say which of {_quoted(names)} is the event whose probability is forecast, as in "
            f'event = "{names[0]}"' + ("." if event is None else f"; {event!r} is neither.")
        )
    place = keys.index(label_key(event))
    return [1 - place, place]


def positions(rule: Rule, labels: Sequence[Any] | None, event: Any, column: Any) -> list[int]:
    """Where each of the data's outcomes stands among the rule's. See ``Rule.matched``."""
    own = rule.labels or ()
    if labels is None and len(own) > 2:
        raise InputError(
            f"The rule {rule.name} names its outcomes {_quoted(own)}, so say which column of the "
            f"forecast is which: labels=[...], or --forecast {own[0]}=COL,{own[1]}=COL,..."
        )
    given = list(labels) if labels is not None else [0, 1]
    if labels is None and event is not None:
        given = [f"not {event}", event]
    rule.require_outcomes(len(given))
    keys, theirs = [label_key(x) for x in own], [label_key(x) for x in given]
    if set(keys) == set(theirs):
        return [keys.index(key) for key in theirs]
    if len(own) == 2:
        for mine, other in [(1, 1), (0, 1), (1, 0), (0, 0)]:
            # One name settles it if either side calls the second outcome just "not" the first.
            rest = label_key(f"not {own[mine]}"), label_key(f"not {given[other]}")
            if keys[mine] == theirs[other] and {keys[1 - mine], theirs[1 - other]} & set(rest):
                return [0, 1] if mine == other else [1, 0]
        if theirs[1] in (0, 1) and theirs[0] in (0, 1, label_key(f"not {given[1]}")):
            one = _meaning_of_one(rule, column, confirmed=event is not None and theirs[1] == 1)
            if theirs[1] == 1 or theirs[0] == 1 or _words(column) in map(_words, own):
                return [1 - one, one] if theirs[1] == 1 else [one, 1 - one]
    raise InputError(
        f"The rule {rule.name} is for the outcomes {_quoted(own)}, but the data's are "
        f"{_quoted(given)}. Give them the same names in both, so that none is taken for another."
    )


def _meaning_of_one(rule: Rule, column: Any, *, confirmed: bool) -> int:
    """Which of a rule's two outcomes a 1 in this column stands for."""
    other, event = rule.labels or ()
    heading = _words(column)
    if heading in (_words(other), _words(f"not {event}"), _words(f"no {event}")):
        return 0
    # "no rain today" mentions rain only as part of "no rain".
    longer_first = sorted([_words(other), _words(event)], key=len, reverse=True)
    doubtful = _words(other) in heading and (
        longer_first[0] == _words(other) or _words(other) in heading.replace(longer_first[0], " ")
    )
    if doubtful and not confirmed:
        raise InputError(
            f"The rule {rule.name} takes 1 to mean {event!r}, but the outcomes are in a column "
            f"called {column!r}. If 1 means {other!r}, call the column just that; if it does mean "
            f"{event!r}, say so with --event 1 (event=1)."
        )
    return 1


def _words(text: Any) -> str:
    words = re.findall(r"[^\W_]+", str(text or "").casefold())
    return f" {' '.join(words)} "


def _quoted(names: Sequence[Any]) -> str:
    return listing(repr(str(name)) for name in names)
