"""Mean scores of cases that arrive in batches."""

from __future__ import annotations

import copy
import dataclasses
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias, Unpack

from propriety._base.errors import InputError, listing
from propriety.data.table import Table
from propriety.forecasts.evaluation.request import ScoreRequest
from propriety.forecasts.evaluation.result import Evaluation
from propriety.forecasts.evaluation.summary import summarise
from propriety.forecasts.evaluation.totals import ScoreSums
from propriety.forecasts.evaluation.waiting import Waiting
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.keywords import (
    ReadingOptions,
    check_inference,
    reads_forecasts,
)
from propriety.forecasts.inputs.request import words_of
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
        baseline: The name of what skill is measured against. It and the rest are as in
            ``evaluate``.
        multilabel: Whether each column of the outcome is an event of its own.
        level: The coverage of the intervals.
        seed: Fixes the draws that judge miscalibration against chance.
        **reading: The keywords of ``ReadingOptions``, such as ``labels`` and ``event``.

    Examples:
        >>> running = Accumulator(brier)
        >>> running.update([1, 0], [0.75, 0.5]).update([1], [0.75]).result().score
        0.125
    """

    @reads_forecasts
    def __init__(
        self,
        rule: Rules = None,
        *,
        decompose: bool | None = None,
        baseline: str | None = None,
        multilabel: bool | None = None,
        level: float = 0.95,
        seed: int | None = 0,
        **reading: Unpack[ReadingOptions],
    ) -> None:
        check_inference(level, seed)
        if not isinstance(baseline, str | None):
            raise InputError(
                "Put the baseline among the forecasts, and give its name as baseline=."
            )
        self._rules, self._decompose = named_rules(rule), decompose
        self._baseline, self._level, self._seed = baseline, level, seed
        self._reading: dict[str, Any] = {**reading, "multilabel": multilabel}
        self._reading["words"] = words_of(self._rules.values())
        self._totals: ScoreSums | None = None
        self._parts = 1  # Each of several parts of the data gets its share of MOST_HELD.
        self._sorts = True  # Whether a batch is sorted on arrival, so that repeats take no room.
        self._lock, self._waiting = threading.RLock(), Waiting()

    def __getstate__(self) -> dict[str, Any]:
        self._summed()
        return {name: x for name, x in vars(self).items() if name not in ("_lock", "_waiting")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock(), _waiting=Waiting())

    def __repr__(self) -> str:
        return f"<Accumulator of {self.n:,} cases under {listing(self._rules)}>"

    @property
    def n(self) -> int:
        """The number of cases so far."""
        totals = self._summed()
        return round(sum(part.count.sum() for part in totals.cells)) if totals else 0

    def update(
        self,
        outcome: Any,
        forecast: Any,
        weight: Any = None,
        *,
        data: Any = None,
        by: Any = None,
        cluster: Any = None,
        time: Any = None,
        mask: Any = None,
    ) -> Self:
        """Add a batch, given as to ``evaluate``. A batch that is refused changes nothing.

        A cluster or a time may go on from one batch to another.
        """
        if forecast is None:
            raise InputError("Name the forecasters, so that they are the same in every batch.")
        request = ScoreRequest(
            outcome, forecast, weight, by=by, cluster=cluster, time=time, **self._reading
        )
        request, data = request.against(self._baseline).flattened(data, mask)
        if data is not None:
            from propriety.data.totals import as_a_batch

            data = as_a_batch(Table.of(data))
        cases = request.read_part(data)
        with self._lock:
            if self._waiting.keep(cases):
                return self
            self._summed()
        self._add(cases)
        with self._lock:
            self._summed()  # Another thread may have added to them meanwhile.
            self._waiting = Waiting(cases)
        return self

    def _summed(self) -> ScoreSums | None:
        """The sums over every batch, including those that were waiting."""
        with self._lock:
            if (cases := self._waiting.release()) is not None:
                self._add(cases)
            return self._totals

    def _part_of(self, parts: int) -> Self:
        """A copy of this empty accumulator, for one of so many parts of the data."""
        part = copy.copy(self)
        part._parts = parts
        return part

    def _add(self, cases: Cases) -> Self:
        before = self._totals
        tally = self._decompose is not False and (before is None or before.tallies is not None)
        totals = ScoreSums.of(cases, self._rules, self._baseline, tally)
        # The first batch may be the only one, and nobody may ask for its decomposition.
        if self._sorts and totals.tallies and (before is not None or self._parts > 1):
            size, totals = totals.held, totals.sorted()
            self._sorts = size < 2**16 or not (totals.tallies and totals.tallies.distinct)
        return self._absorb(totals)

    def _absorb(self, totals: ScoreSums) -> Self:
        with self._lock:
            if before := self._totals:
                totals = _added(before.sorted() if self._sorts else before, totals)
            limited = self._decompose is None and (before is not None or self._parts > 1)
            if self._decompose is False or (limited and totals.held * self._parts > MOST_HELD):
                totals = dataclasses.replace(totals, tallies=None)
            self._totals = totals
        return self

    def merge(self, other: Accumulator) -> Self:
        """Add the cases of another accumulator, which is left as it is."""
        if list(self._rules) != list(other._rules):
            raise InputError(
                f"Accumulators must have the same rules to merge, but one has "
                f"{listing(self._rules)} and the other {listing(other._rules)}."
            )
        self._summed()
        return self._absorb(totals) if (totals := other._summed()) else self

    def __add__(self, other: Accumulator) -> Accumulator:
        return copy.copy(self).merge(other)

    def __radd__(self, other: int) -> Accumulator:
        return copy.copy(self) if other == 0 else NotImplemented  # For sum().

    def result(self) -> Evaluation:
        """The scores so far. More batches may follow."""
        totals = self._summed()
        if totals is None:
            raise no_cases({})
        presumed = totals.nonevent is not None and self._reading.get("event") is None
        events = (part.roles["outcome"].codes.any() for part in totals.cells)
        if presumed and totals.cells and not any(events):
            raise InputError(
                f"Every outcome is {totals.nonevent!r}, and the rule's event is "
                f"{totals.labels[1]!r}. Which is the event? Say so with --event VALUE (event= in "
                "Python)."
            )
        notes = []
        if totals.decomposable and totals.tallies is None and self._decompose is not False:
            notes.append(
                "The scores are not decomposed, because that takes memory for each distinct "
                "forecast and there are too many. --decompose (decompose=True) does it regardless."
            )
        return summarise(totals, self._level, self._seed, notes)


def _added(first: ScoreSums, second: ScoreSums) -> ScoreSums:
    """Their sum. A batch with no usable row may not have shown what the outcomes are called."""
    if not second.cells:
        second = dataclasses.replace(second, labels=first.labels)
    elif not first.cells:
        known = {key: getattr(second, key) for key in ("labels", "rules", "order", "decomposable")}
        first = dataclasses.replace(first, **known)
    return first + second


def evaluate_cases(cases: Cases, rule: Rules = None) -> Evaluation:
    """Score cases that have been read already."""
    return Accumulator(rule, event=cases.event)._add(cases).result()
