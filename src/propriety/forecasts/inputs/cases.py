"""Checked cases that every forecaster shares."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Bools, Floats
from propriety.data.levels import Levels, Order
from propriety.data.rows import Rows
from propriety.data.table import Table
from propriety.forecasts.inputs.forecast import Forecast, as_forecast
from propriety.forecasts.inputs.text import dropped_note
from propriety.forecasts.reliability.tally import Sorted, Tally
from propriety.rules.base import Rule
from propriety.rules.classes import no_order


@dataclass(frozen=True, eq=False, repr=False)
class Cases:
    """Checked cases with nothing missing. The arrays may be the user's own: never change them.

    Attributes:
        outcome: With two outcomes, whether the event (the second label) happened. With more, the
            position of the outcome among the labels. With no labels, a count.
        forecasts: By forecaster, a ``Forecast`` or an array of probabilities. ``forecast(name)``
            gives either as a ``Forecast``.
        labels: The outcomes' names; none if they are counts.
        weight: Positive weights, or None.
        carried: Further columns by their role, such as ``"by"``, a row a case.
        places: By forecaster, a table of no columns that knows each case's line or row.
        dropped: How many rows of the input were left out, by reason.
        notes: Remarks for the user, apart from ``dropped_note(dropped)``.
        event: The outcome that the user called the event, if any.
        nonevent: What the data calls the other outcome, if ``labels`` does not say.
        column: The name of the column of outcomes, if it has one.
        order: Who said in what order the labels stand, as in ``Levels``.
        chosen: The columns that were taken as forecasts, if the user named none.
        rows: Each case's cluster and time, if either was given.
        answered: By forecaster, the cases that it did not skip, if skipped cases were kept.
            Its forecast may hold anything on the others.
        unusable: By reason, the invalid forecasts that then count as skipped.
    """

    outcome: Array
    forecasts: dict[str, Any]
    labels: tuple[Any, ...]
    weight: Floats | None
    carried: dict[str, Table]
    places: dict[str, Table]
    dropped: dict[str, int]
    notes: tuple[str, ...]
    event: Any = None
    nonevent: Any = None
    column: Any = None
    order: Order = "given"
    chosen: tuple[str, ...] = ()
    rows: Rows | None = None
    answered: dict[str, Bools] | None = None
    unusable: dict[str, int] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def binary(self) -> bool:
        """Whether there are two outcomes."""
        return len(self.labels) == 2

    @property
    def counts(self) -> bool:
        """Whether the outcomes are the counts 0, 1, 2, ..., which have no labels."""
        return not self.labels

    def forecast(self, name: str) -> Forecast:
        """One forecaster's distributions."""
        return as_forecast(self.forecasts[name])

    @property
    def left_out(self) -> int:
        """The number of rows that were dropped."""
        return sum(self.dropped.values())

    @property
    def all_notes(self) -> tuple[str, ...]:
        """The notes, and one that counts the dropped rows."""
        return (*self.notes, *dropped_note(self.dropped))

    def happened(self, code: int = 1) -> Bools:
        """Whether the outcome was ``labels[code]``; by default, the event."""
        return self.outcome if self.binary and code == 1 else np.equal(self.outcome, code)

    def chance(self, name: str, code: int = 1) -> Floats:
        """A forecaster's probability of ``labels[code]``; by default, of the event."""
        return self.forecast(name).chance(code)

    def tally(self, name: str, code: int = 1) -> Tally:
        """A forecaster's sorted record on ``labels[code]`` against the rest."""
        return Tally.of(self.happened(code), self.chance(name, code), self.weight)

    def sorted(self, name: str) -> Sorted:
        """A forecaster's record on the event, in the form that merges."""
        return Sorted.of(self.happened(), self.chance(name), self.weight)

    def matched(self, rule: Rule) -> Rule:
        """The rule, checked against these outcomes, and in their order if it names its own."""
        if self.counts:
            from propriety.forecasts.inputs.counts import require_count_rule

            require_count_rule(rule)
            return rule
        rule.require_outcomes(len(self.labels))
        rule._require_order(Levels(self.labels, self.order))
        return rule.matched(self.labels, event=self.event, column=self.column)

    def order_used(self, rule: Rule) -> Order | None:
        """Who ordered three or more outcomes, if this rule's scores depend on their order."""
        ignored = len(self.labels) < 3 or rule.labels or rule._ignores_order(len(self.labels))
        return None if ignored else self.order

    def against_the_rest(self, event: Any) -> Cases:
        """Forecasts of several outcomes as forecasts of one of them."""
        code = Levels(self.labels).find(event)
        if code is None:
            raise InputError(f"The event {event!r} is none of the outcomes {listing(self.labels)}.")
        if self.binary and code == 1:
            return dataclasses.replace(self, order="given")
        return dataclasses.replace(
            self,
            outcome=self.happened(code),
            forecasts={
                name: x.event(code) if isinstance(x, Forecast) else self.chance(name, code)
                for name, x in self.forecasts.items()
            },
            labels=(f"not {event}", event),
            order="given",
        )

    def beyond(self, label: Any) -> Cases:
        """Forecasts of ordered outcomes as forecasts of whether the outcome is after this one."""
        levels = Levels(self.labels, self.order)
        if not levels.ordered:
            raise no_order("--above (above=)", self.labels)
        code = levels.find(label)
        if code is None or code == len(levels) - 1:
            raise InputError(
                f"--above (above=) must be one of the outcomes {listing(self.labels[:-1])}, not "
                f"{label!r}."
            )
        forecasts = {name: self.forecast(name).more_than(code) for name in self.forecasts}
        return dataclasses.replace(
            self, outcome=self.outcome > code, forecasts=forecasts, labels=(0, 1), order="given"
        )

    def scores(self, name: str, rule: Rule) -> Floats:
        """A forecaster's score on each case."""
        if not self.counts:
            rule.require_outcomes(len(self.labels))
        return self.forecast(name).losses(rule, self.outcome)

    def total(self, name: str, rule: Rule) -> float:
        """The weighted sum of a forecaster's scores, by the quickest way."""
        return self.forecast(name).total(rule, self.outcome, self.weight)

    def bounds(self, name: str, rule: Rule, less: str | None = None) -> tuple[Floats, Floats]:
        """The least and greatest score that each case could have had, ``less`` a rival's if named.

        For counts they span the plausible outcomes, so a case's own score may lie outside them.
        """
        own = self.forecast(name)
        return own.bounds(rule) if less is None else own.gap_bounds(self.forecast(less), rule)

    def take(self, rows: Any) -> Cases:
        """The cases at these positions, or in this slice."""
        taken = functools.cache(lambda table: table.take(rows))  # Forecasters may share places.
        return dataclasses.replace(
            self,
            outcome=self.outcome[rows],
            forecasts={name: p[rows] for name, p in self.forecasts.items()},
            weight=None if self.weight is None else self.weight[rows],
            carried={role: taken(table) for role, table in self.carried.items()},
            places={name: taken(table) for name, table in self.places.items()},
            rows=None if self.rows is None else self.rows.take(rows),
            answered=self.answered and {name: x[rows] for name, x in self.answered.items()},
        )
