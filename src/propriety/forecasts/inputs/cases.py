"""From what a user has to checked cases that every forecaster shares."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.types import Array, Bools, Floats
from propriety.data.table import Table, check_indexes, label_key
from propriety.forecasts.inputs import sources
from propriety.forecasts.inputs.cells import Sieve
from propriety.forecasts.inputs.choice import Survey
from propriety.forecasts.inputs.long_tables import UNSHARED, pivot
from propriety.forecasts.inputs.sources import Source
from propriety.forecasts.reliability.tally import Sorted, Tally
from propriety.rules.base import Rule
from propriety.rules.inputs import implied, labels_among


@dataclass(frozen=True, eq=False, repr=False)
class Cases:
    """Checked cases with nothing missing. The arrays may be the user's own: never change them.

    Attributes:
        outcome: With two outcomes, whether the event (the second label) happened. With more, the
            position of the outcome among the labels.
        forecasts: By forecaster, float64 probabilities: of the event (n), or of each label (n, K).
        labels: The outcomes' names.
        weight: Positive weights, or None.
        carried: Further columns by their role, such as ``"by"`` or ``"time"``, a row a case.
        places: By forecaster, a table of no columns that knows each case's line or row.
        dropped: How many rows of the input were left out, by reason.
        notes: Remarks for the user, apart from ``dropped_note(dropped)``.
        event: The outcome that the user called the event, if any.
        nonevent: What the data calls the other outcome, if ``labels`` does not say.
        column: The name of the column of outcomes, if it has one.
    """

    outcome: Array
    forecasts: dict[str, Floats]
    labels: tuple[Any, ...]
    weight: Floats | None
    carried: dict[str, Table]
    places: dict[str, Table]
    dropped: dict[str, int]
    notes: tuple[str, ...]
    event: Any = None
    nonevent: Any = None
    column: Any = None

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def binary(self) -> bool:
        """Whether there are two outcomes."""
        return len(self.labels) == 2

    @property
    def all_notes(self) -> tuple[str, ...]:
        """The notes, and one that counts the dropped rows."""
        return (*self.notes, *dropped_note(self.dropped))

    def happened(self, code: int = 1) -> Bools:
        """Whether the outcome was ``labels[code]``; by default, the event."""
        return self.outcome if self.binary and code == 1 else np.equal(self.outcome, code)

    def chance(self, name: str, code: int = 1) -> Floats:
        """A forecaster's probability of ``labels[code]``; by default, of the event."""
        p = self.forecasts[name]
        return p[:, code] if p.ndim == 2 else p if code == 1 else 1 - p

    def tally(self, name: str, code: int = 1) -> Tally:
        """A forecaster's sorted record on ``labels[code]`` against the rest."""
        return Tally.of(self.happened(code), self.chance(name, code), self.weight)

    def sorted(self, name: str) -> Sorted:
        """A forecaster's record on the event, in the form that merges."""
        return Sorted.of(self.happened(), self.chance(name), self.weight)

    def matched(self, rule: Rule) -> Rule:
        """The rule, checked against these outcomes, and in their order if it names its own."""
        rule.require_outcomes(len(self.labels))
        return rule.matched(self.labels, event=self.event, column=self.column)

    def scores(self, name: str, rule: Rule) -> Floats:
        """A forecaster's score on each case."""
        rule.require_outcomes(len(self.labels))
        return rule._score(self.outcome, self.forecasts[name])

    def take(self, rows: Any) -> Cases:
        """The cases at these positions, or in this slice."""
        return dataclasses.replace(
            self,
            outcome=self.outcome[rows],
            forecasts={name: p[rows] for name, p in self.forecasts.items()},
            weight=None if self.weight is None else self.weight[rows],
            carried={role: table.take(rows) for role, table in self.carried.items()},
            places=_take_each(self.places, rows),
        )


def _take_each(tables: Mapping[str, Table], rows: Any) -> dict[str, Table]:
    """Forecasters that share a table of places go on sharing one."""
    taken = {key: table.take(rows) for key, table in {id(t): t for t in tables.values()}.items()}
    return {name: taken[id(table)] for name, table in tables.items()}


def dropped_note(dropped: Mapping[str, int]) -> tuple[str, ...]:
    """A note that counts the dropped rows by reason, or no note."""
    reasons = "; ".join(f"{reason} ({count:,})" for reason, count in dropped.items())
    return (f"Dropped {plural(sum(dropped.values()), 'row')}: {reasons}.",) if dropped else ()


def words_of(rules: Iterable[Rule]) -> tuple[str, ...] | None:
    """The names that these rules give the outcomes, if some do and they agree on the event."""
    named = [rule.labels for rule in rules if rule.labels]
    return named[0] if len({label_key(labels[-1]) for labels in named}) == 1 else None


def no_cases(dropped: Mapping[str, int]) -> InputError:
    """The error for having nothing left to score."""
    if not dropped:
        return InputError("There are no cases to score.")
    advice = "Choose forecasters that overlap with --forecast (forecast=)."
    if UNSHARED in dropped:
        advice = (
            "Keep the rows of forecasters that overlap. With --by in place of --forecaster and "
            "--case, each is scored on its own cases, which is no fair comparison."
        )
    return InputError(
        "There are no shared cases: none has an outcome and a forecast from every forecaster. "
        f"{dropped_note(dropped)[0]} {advice}"
    )


@dataclass(frozen=True, eq=False, repr=False)
class Request:
    """Where the cases are and how to read them; ``evaluate`` describes each field.

    ``carry`` maps a role to columns that are needed for each case, or to None. ``words`` are the
    rules' names for the outcomes, which say what the event is if the data uses them too.
    """

    outcome: Any
    forecast: Any = None
    weight: Any = None
    labels: Sequence[Any] | None = None
    event: Any = None
    forecaster: Any = None
    case: Any = None
    percent: bool = False
    clip: float | None = None
    invalid: Literal["refuse", "drop"] = "refuse"
    carry: Mapping[str, Any] = field(default_factory=dict)
    words: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if (self.forecaster is None) != (self.case is None):
            raise InputError(
                "A long table needs both --forecaster COL and --case A,B (forecaster= and case=), "
                "so that forecasters are judged on the cases they share."
            )
        if self.clip is not None and not 0 <= self.clip < 0.5:
            raise InputError(f"--clip (clip=) must lie in [0, 0.5), not {self.clip}.")

    def read(self, data: Any = None) -> Cases:
        """The cases, of which there must be at least one."""
        cases = self.read_part(data, whole=True)
        if not len(cases):
            raise no_cases(cases.dropped)
        return cases

    def _roles(self, table: Table) -> dict[str, Table]:
        specs = {"forecaster": self.forecaster, "case": self.case, **self.carry}
        return {
            role: sources.columns(table, spec, role)
            for role, spec in specs.items()
            if spec is not None
        }

    def survey(self, data: Any) -> Survey:
        """What the columns with no other use hold."""
        table = Table.of(data)
        used = sources.source(table, self.outcome, "outcome").names
        used += [name for columns in self._roles(table).values() for name in columns]
        used += [table.resolve(self.weight)] if isinstance(self.weight, str) else []
        used += [sources.series_name(spec, "") for spec in (self.outcome, self.weight)]
        return Survey.of(table, used, self.percent)

    def read_part(
        self, data: Any = None, chosen: Sequence[str] | None = None, *, whole: bool = False
    ) -> Cases:
        """The cases in a table or in part of one, for which forecasters were ``chosen`` already."""
        given = [self.outcome, self.forecast, self.weight, self.forecaster, self.case]
        check_indexes(data, *given, *self.carry.values())
        table = sources.base_table(data, self.outcome)
        notes: list[str] = []
        if self.forecast is None and chosen is None:
            if data is None:
                raise InputError("Give the forecasts, or a table that holds them as data=.")
            if not len(table):
                raise no_cases({})
            survey = self.survey(table)
            chosen, notes = survey.chosen(), [*survey.notes()]
        forecast = self.forecast if chosen is None else chosen
        found = sources.forecasters(table, forecast, self.labels is not None)
        truth = sources.source(table, self.outcome, "outcome")
        found = sources.joined(found, truth)
        sieve = Sieve(len(table), self.invalid)
        told = self._told(truth, found, whole)
        outcome, labels, found = told._outcomes(truth, found, sieve)
        forecasts = {
            name: sieve.forecast(source, name, self.percent, chosen is not None)
            for name, source in found.items()
        }
        weight = None
        if self.weight is not None:
            weight = sieve.weights(sources.column(table, self.weight, "weight"))
        roles = self._roles(table)
        carried = {role: columns for role, columns in roles.items() if role in self.carry}
        for columns in carried.values():
            sieve.present(columns)

        places = dict.fromkeys(forecasts, table.select([]))
        cases = Cases(outcome, forecasts, labels, weight, carried, places, {}, ())
        name = (
            self.outcome if isinstance(self.outcome, str) else getattr(self.outcome, "name", None)
        )
        cases = dataclasses.replace(cases, event=told.event, nonevent=sieve.nonevent, column=name)
        if self.forecaster is not None:
            cases = _widen(cases, roles["forecaster"], roles["case"], sieve)
        elif sieve.dropped:
            cases = cases.take(np.flatnonzero(~sieve.gone))
        if self.event is not None:
            cases = _against_the_rest(cases, self.event)
        if self.percent:
            notes += _already_probabilities(cases)
        if self.clip:
            cases = _clipped(cases, self.clip)
            notes.append(f"Forecasts were clipped to keep them {self.clip:g} from 0 and 1.")
        return dataclasses.replace(cases, dropped=dict(sieve.dropped), notes=(*notes, *cases.notes))

    def _told(self, truth: Source, found: dict[str, Source], whole: bool) -> Request:
        """This request with the event that the rules imply, unless the user has named it."""
        wide = any(len(source.columns) > 1 for source in [truth, *found.values()])
        if wide or self.words is None or self.labels is not None or self.event is not None:
            return self
        seen = truth.columns[0].categories(truth.names[0])[1]
        if not whole and len(seen) == 1 and isinstance(label_key(seen[0]), str):
            seen = [self.words[-1]]  # The event may turn up in another part.
        labels, event = implied(self.words, seen)
        return dataclasses.replace(self, labels=labels, event=event)

    def _outcomes(
        self, truth: Source, found: dict[str, Source], sieve: Sieve
    ) -> tuple[Array, tuple[Any, ...], dict[str, Source]]:
        """The outcomes, their labels, and the forecasters with columns in the labels' order."""
        count = max(len(source.columns) for source in [truth, *found.values()])
        named = None if self.labels is None else sources.distinct(self.labels)
        labels: tuple[Any, ...]
        if count == 1 and named is None:
            labels = (0, 1) if self.event is None else (f"not {self.event}", self.event)
            return sieve.events(truth.columns[0], self.event), labels, found
        named = named or _labels_given(truth, found.values())
        labels = named or tuple(range(count))
        single = [len(source.columns) == 1 for source in found.values()]
        if any(single) and self.event is not None and len(labels) == 2:
            # A lone column is the probability of the second label, so the event goes there.
            code = _position(self.event, labels)
            truth = truth.labelled(labels)
            found = {name: source.labelled(labels) for name, source in found.items()}
            named = labels = (labels[1 - code], labels[code])
        found = {
            name: source if one and len(labels) == 2 else source.ordered(labels, repr(name))
            for (name, source), one in zip(found.items(), single, strict=True)
        }
        outcome = sieve.outcomes(truth, labels, named is not None)
        return outcome == 1 if len(labels) == 2 else outcome, labels, found


def _labels_given(truth: Source, forecasts: Iterable[Source]) -> tuple[Any, ...] | None:
    """Labels written beside columns, or else a frame's column names if outcomes bear them."""
    every = [*forecasts, truth]
    if written := next((source.labels for source in every if source.labels), None):
        return written
    hints = next((s.hints for s in every[:-1] if s.hints and len(s.hints) > 1), None)
    if hints is None:
        return None
    seen = truth.hints or ()
    if len(truth.columns) == 1:
        seen = tuple(truth.columns[0].categories(truth.names[0])[1])
    return labels_among(hints, seen)


def _position(event: Any, labels: Sequence[Any]) -> int:
    keys = [label_key(label) for label in labels]
    if label_key(event) not in keys:
        raise InputError(f"The event {event!r} is none of the outcomes {listing(labels)}.")
    return keys.index(label_key(event))


def _against_the_rest(cases: Cases, event: Any) -> Cases:
    """Forecasts of several outcomes as forecasts of one of them."""
    code = _position(event, cases.labels)
    if cases.binary and code == 1:
        return cases
    return dataclasses.replace(
        cases,
        outcome=cases.happened(code),
        forecasts={name: cases.chance(name, code) for name in cases.forecasts},
        labels=(f"not {event}", event),
    )


def _already_probabilities(cases: Cases) -> list[str]:
    small = [repr(name) for name, p in cases.forecasts.items() if 0 < p.max(initial=0) <= 0.01]
    return [f"Read as percentages, no forecast from {listing(small)} is above 1%."] if small else []


def _clipped(cases: Cases, margin: float) -> Cases:
    forecasts = {}
    for name, p in cases.forecasts.items():
        inside = np.clip(p, margin, min(1 - margin, np.nextafter(1, 0)))
        forecasts[name] = inside if p.ndim == 1 else inside / inside.sum(axis=1, keepdims=True)
    return dataclasses.replace(cases, forecasts=forecasts)


def _widen(rows: Cases, forecaster: Table, case: Table, sieve: Sieve) -> Cases:
    """The cases of a long table, from its rows."""
    if len(forecaster.names) != 1:
        raise InputError(f"One column must name the forecaster, not {listing(forecaster.names)}.")
    shared = {"outcome": rows.outcome} | ({} if rows.weight is None else {"weight": rows.weight})
    shared |= {name: t.categories(name)[0] for t in rows.carried.values() for name in t}
    lined_up, absent = pivot(forecaster, case, shared, sieve)
    if not lined_up:
        raise no_cases(sieve.dropped)
    forecasts, places = {}, {}
    for who, own in lined_up.items():
        for column, p in rows.forecasts.items():
            name = who if len(rows.forecasts) == 1 else f"{who}: {column}"
            forecasts[name], places[name] = p[own], rows.places[column].take(own)
    notes = (f"Left out, having no usable row: {listing(map(repr, absent))}.",) if absent else ()
    first = rows.take(next(iter(lined_up.values())))
    return dataclasses.replace(first, forecasts=forecasts, places=places, notes=notes)
