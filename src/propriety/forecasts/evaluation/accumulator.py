"""Mean scores of cases that arrive in batches."""

from __future__ import annotations

import copy
import dataclasses
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias

from propriety._base.errors import InputError, listing
from propriety.forecasts.evaluation.result import Evaluation, summarise
from propriety.forecasts.evaluation.totals import ScoreSums
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.request import Request, words_of
from propriety.forecasts.inputs.sources import is_frame
from propriety.forecasts.inputs.text import no_cases
from propriety.rules.base import Rule
from propriety.rules.categorical import brier, log
from propriety.rules.spelling import as_rule

Rules: TypeAlias = Rule | str | Iterable[Rule | str] | Mapping[str, Rule | str] | None

# At up to 16 bytes a value and 40 more while merging, this keeps a stream's process under 1 GB.
MOST_HELD = 10**7


def named_rules(rule: Rules) -> dict[str, Rule]:
    """Rules by the names that results give them; by default, Brier and log."""
    given: Any = (brier, log) if rule is None else rule
    several = isinstance(given, Iterable) and not isinstance(given, str)
    every = list(given.values() if isinstance(given, Mapping) else given if several else [given])
    if not every or not all(isinstance(one, Rule | str) for one in every) or is_frame(given):
        raise InputError(
            f"rule must be one or more rules, such as pr.rules.brier or 'log', but it is "
            f"{rule!r:.60}. A table goes in data=."
        )
    every = [as_rule(one) for one in every]
    names = map(str, given) if isinstance(given, Mapping) else (one.name for one in every)
    rules: dict[str, Rule] = {}
    for name, one in zip(names, every, strict=True):
        known = rules.setdefault(name, one)
        if known is not one and known != one:
            rules[f"{name} ({len(rules) + 1})"] = one
    return rules


class Accumulator:
    """Scores of a stream of cases, for training loops and monitoring.

    Updating with several batches, or merging accumulators that saw them, gives what ``evaluate``
    gives on them all. Accumulators pickle, and several threads may update one.

    Args:
        rule: One rule or several; by default, Brier and log.
        decompose: Mean scores take constant memory, but a decomposition needs each distinct
            forecast. By default it is given up, with a note, once 10 million values are held.
            True keeps it regardless, and False never starts it, which is faster.
        labels: The outcomes' names. It and the rest are as in ``evaluate``.
        event: The outcome that is forecast.
        percent: Forecasts are percentages.
        clip: Keep forecasts this far from 0 and 1.
        invalid: ``"drop"`` drops and counts the rows that would be refused.

    Examples:
        >>> running = Accumulator(brier)
        >>> running.update([1, 0], [0.75, 0.5]).update([1], [0.75]).result().score
        0.125
    """

    def __init__(
        self,
        rule: Rules = None,
        *,
        decompose: bool | None = None,
        labels: Sequence[Any] | None = None,
        event: Any = None,
        percent: bool = False,
        clip: float | None = None,
        invalid: Literal["refuse", "drop"] = "refuse",
    ) -> None:
        self._rules, self._decompose = named_rules(rule), decompose
        self._reading: dict[str, Any] = {"labels": labels, "event": event, "invalid": invalid}
        self._reading |= {"percent": percent, "clip": clip, "words": words_of(self._rules.values())}
        self._totals: ScoreSums | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __repr__(self) -> str:
        return f"<Accumulator of {self.n:,} cases under {listing(self._rules)}>"

    @property
    def n(self) -> int:
        """The number of cases so far."""
        return sum(sums.n for sums in self._totals.groups.values()) if self._totals else 0

    def update(
        self, outcome: Any, forecast: Any, weight: Any = None, *, data: Any = None, by: Any = None
    ) -> Self:
        """Add a batch, given as to ``evaluate``. A batch that is refused changes nothing."""
        if forecast is None:
            raise InputError("Name the forecasters, so that they are the same in every batch.")
        request = Request(outcome, forecast, weight, by=by, **self._reading)
        return self._add(request.read_part(data))

    def _add(self, cases: Cases, parts: int = 1) -> Self:
        before = self._totals
        tally = self._decompose is not False and (before is None or before.tallied)
        return self._absorb(ScoreSums.of(cases, self._rules, tally), parts)

    def _absorb(self, totals: ScoreSums, parts: int = 1) -> Self:
        """Add sums. One of several ``parts`` of the data gets only its share of the limit."""
        with self._lock:
            held = totals.held + (self._totals.held if self._totals else 0)
            if self._decompose is False or (self._decompose is None and held * parts > MOST_HELD):
                totals = totals.untallied()
            self._totals = _added(self._totals, totals) if self._totals else totals
        return self

    def merge(self, other: Accumulator) -> Self:
        """Add the cases of another accumulator, which is left as it is."""
        if list(self._rules) != list(other._rules):
            raise InputError(
                f"Accumulators must have the same rules to merge, but one has "
                f"{listing(self._rules)} and the other {listing(other._rules)}."
            )
        return self._absorb(other._totals) if other._totals else self

    def __add__(self, other: Accumulator) -> Accumulator:
        return copy.copy(self).merge(other)

    def __radd__(self, other: int) -> Accumulator:
        return copy.copy(self) if other == 0 else NotImplemented  # For sum().

    def result(self) -> Evaluation:
        """The scores so far. More batches may follow."""
        totals = self._totals
        if totals is None:
            raise no_cases({})
        presumed = totals.nonevent is not None and self._reading["event"] is None
        if presumed and totals.groups and not any(s.outcomes[1] for s in totals.groups.values()):
            raise InputError(
                f"Every outcome is {totals.nonevent!r}, and the rule's event is "
                f"{totals.labels[1]!r}. Which is the event? Say so with --event VALUE (event= in "
                "Python)."
            )
        notes = []
        if len(totals.labels) == 2 and not totals.tallied and self._decompose is not False:
            notes.append(
                "The scores are not decomposed, because that takes memory for each distinct "
                "forecast and there are too many. --decompose (decompose=True) does it regardless."
            )
        return summarise(totals, notes)


def _added(first: ScoreSums, second: ScoreSums) -> ScoreSums:
    """Their sum. A batch with no usable row may not have shown what the outcomes are called."""
    if not second.groups:
        second = dataclasses.replace(second, labels=first.labels)
    elif not first.groups:
        first = dataclasses.replace(
            first, labels=second.labels, rules=second.rules, order=second.order
        )
    return first + second


def evaluate_cases(cases: Cases, rule: Rules = None, decompose: bool | None = None) -> Evaluation:
    """Score cases that are in memory, and so can afford a decomposition."""
    return (
        Accumulator(rule, decompose=decompose is not False, event=cases.event)._add(cases).result()
    )
