"""From what a user has to checked cases that every forecaster shares."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from propriety._base.errors import InputError, listing, require_choice
from propriety._base.limits import require_memory
from propriety._base.types import Array
from propriety.data.alignment import check_indexes, headings, on_dimensions
from propriety.data.levels import Levels, Order, label_number, same_label
from propriety.data.rows import Weighting
from propriety.data.screening import Screen
from propriety.data.table import Table
from propriety.forecasts.inputs import cells, forms, grids, readers, sources
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.choice import Survey
from propriety.forecasts.inputs.forecast import as_forecast
from propriety.forecasts.inputs.hubs import Hub
from propriety.forecasts.inputs.layouts import arranged
from propriety.forecasts.inputs.long_tables import widened
from propriety.forecasts.inputs.text import (
    MANY_UNSHARED,
    UNSHARED,
    event_above,
    no_cases,
    rounds_as_clusters,
)
from propriety.forecasts.inputs.unchecked import Source, alike, levels_drawn, levels_named
from propriety.rules import classes
from propriety.rules.base import Rule

# The fields of a request that have a value for each case, or name columns that do.
PER_CASE = (
    "outcome", "forecast", "weight", "frequency", "forecaster", "case", "by", "time", "cluster",
    "made", "closed",
)  # fmt: skip


def words_of(rules: Iterable[Rule]) -> tuple[str, ...] | None:
    """The names that these rules give the outcomes, if some do and they agree on the event."""
    named = [rule.labels for rule in rules if rule.labels]
    return named[0] if named and all(same_label(x[-1], named[0][-1]) for x in named) else None


@dataclass(frozen=True, eq=False, repr=False)
class Request:
    """Where the cases are and how to read them; ``evaluate`` and ``compare`` describe each field.

    ``words`` are the rules' names for the outcomes, which say what the event is if the data uses
    them too. ``order`` says who ordered ``labels``. With ``gaps`` a forecaster may skip a case, and
    a long table keeps its rows. With ``independent``, no dependence is inferred from the layout of
    a grid, a multi-label table or a hub.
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
    by: Any = None
    time: Any = None
    cluster: Any = None
    words: tuple[str, ...] | None = None
    frequency: Any = None
    logits: bool = False
    odds: bool | Literal["proportional", "shin"] = False
    ragged: bool = False
    above: Any = None
    category: str | None = None
    truth: Any = None
    order: Order = "given"
    made: Any = None
    closed: Any = None
    gaps: bool = False
    multilabel: bool | None = False
    independent: bool = False

    def __post_init__(self) -> None:
        case_alone = self.forecaster is None and not (self.category is None and self.truth is None)
        if (self.forecaster is None) != (self.case is None) and not case_alone:
            raise InputError(
                "A long table needs both --forecaster COL and --case A,B (forecaster= and case=), "
                "so that forecasters are judged on the cases they share."
            )
        if self.frequency is not None and self.forecaster is not None:
            raise InputError(
                "In a long table each case is named, and so occurs once. Use --weight (weight=) in "
                "place of --frequency."
            )
        if self.percent + self.logits + bool(self.odds) > 1:
            raise InputError("Give only one of --percent, --logits and --odds.")
        if isinstance(self.odds, str):
            require_choice("odds", self.odds, ("proportional", "shin"))
        if self.above is not None and self.event is not None:
            raise InputError("--above (above=) and --event (event=) each name the event: give one.")
        if self.clip is not None and not 0 <= self.clip < 0.5:
            raise InputError(f"--clip (clip=) must lie in [0, 0.5), not {self.clip}.")

    @property
    def _scale(self) -> forms.Form | None:
        """The form of the forecasters that do not name their own, unless that is probabilities."""
        if self.odds:
            return forms.odds(None, "shin" if self.odds == "shin" else "proportional")
        return forms.logits(None) if self.logits else None

    @property
    def _scale_name(self) -> str:
        return self._scale.kind if self._scale else "percent" * self.percent

    def flattened(self, data: Any, mask: Any = None, also: Sequence[str] = ()) -> tuple[Self, Any]:
        """This request and its data, with a row for each point if they are an xarray grid.

        The table then holds the coordinates that the request names, and those in ``also``.
        """
        if not grids.is_grid(self, data, mask):
            return self, data
        return grids.on_grid(self, data, mask, list(also), self.independent)

    def by_rounds(self, data: Any) -> tuple[Self, Any]:
        """This request and its data, with a hub's rounds as clusters if nothing else was said."""
        said = self.independent or self.time is not None or self.cluster is not None
        if said or not isinstance(data, Hub) or not (rounds := data.rounds()):
            return self, data
        noted = Hub(data)
        noted.notes = (rounds_as_clusters(rounds), *data.notes)
        return replace(self, cluster=rounds), noted

    def read(self, data: Any = None) -> Cases:
        """The cases, of which there must be at least one."""
        cases = self.read_part(data, whole=True)
        if not len(cases):
            raise no_cases(cases.dropped)
        return cases

    def survey(self, data: Any) -> Survey:
        """What the columns with no other use hold."""
        request, data = arranged(self, data)
        table = Table.of(data)
        own = request._on(table)
        used = sources.source(table, own.outcome, "outcome").names
        used += [name for columns in own._roles(table).values() for name in columns]
        used += own._weighting(table).columns(table)
        used += [sources.series_name(getattr(own, role), "") for role in PER_CASE]
        return Survey.of(table, used, self._scale_name)

    def read_part(
        self, data: Any = None, chosen: Sequence[str] | None = None, *, whole: bool = False
    ) -> Cases:
        """The cases in a table or in part of one, for which forecasters were ``chosen`` already."""
        request, data = arranged(self, data, whole)
        return request._read(data, chosen, whole)

    def _read(self, data: Any, chosen: Sequence[str] | None, whole: bool) -> Cases:
        table = sources.base_table(data, self.outcome)
        if columns := grids.label_columns(self, table, self.multilabel):
            stacked, table = grids.on_labels(self, table, *columns, self.independent)
            return stacked._read(table, chosen, whole)
        own = self._on(table)
        notes: tuple[str, ...] = ()
        if self.forecast is None and chosen is None:
            if data is None:
                raise InputError("Give the forecasts, or a table that holds them as data=.")
            if not len(table):
                raise no_cases({})
            survey = own.survey(table)
            chosen, notes = survey.chosen(), survey.notes()
        cases = own._cases(table, chosen, whole)
        if self.event is not None:
            cases = cases.against_the_rest(self.event)
        if self.percent:
            notes += _already_probabilities(cases)
        if self.clip:
            cases = _clipped(cases, self.clip)
            notes += (f"Forecasts were clipped to keep them {self.clip:g} from 0 and 1.",)
        return replace(cases, notes=(*cases.notes, *notes)) if notes else cases

    def _on(self, table: Table) -> Request:
        """This request with labelled arrays lined up, and numbers that name columns as text."""
        given = [getattr(self, role) for role in PER_CASE]
        if all(spec is None or type(spec) in (np.ndarray, str) for spec in given):
            return self
        lined_up = on_dimensions([forms.bare(spec) for spec in given])
        check_indexes(table, *lined_up, *forms.frozen_parameters(self.forecast))
        given = [forms.refilled(*both) for both in zip(given, lined_up, strict=True)]
        specs: dict[str, Any] = {
            role: sources.as_names(table, spec) for role, spec in zip(PER_CASE, given, strict=True)
        }
        return replace(self, **specs)

    def _roles(self, table: Table) -> dict[str, Table]:
        return {
            role: sources.columns(table, spec, role)
            for role in ("forecaster", "case", "by", "made", "closed")
            if (spec := getattr(self, role)) is not None
        }

    def _weighting(self, table: Table) -> Weighting:
        for spec in self.weight, self.frequency, self.time, self.cluster:
            sources.require_data(table, spec)
        time = self.time
        if sources.is_frame(time) or sources.is_names(table, time):
            names = list(headings(time) or time)
            if len(names) != 1:
                raise InputError(f"--time (time=) takes one column, not {listing(names)}.")
            time = time[names[0]] if sources.is_frame(time) else names[0]
        return Weighting(self.weight, self.frequency, self.cluster, time=time)

    def _cases(self, table: Table, chosen: Sequence[str] | None, whole: bool) -> Cases:
        forecast = self.forecast if chosen is None else chosen
        # No pattern may take the outcome for part of its own forecast.
        own = isinstance(self.outcome, str) and self.outcome in table and len(table.names) > 1
        listed = table.unlisted([self.outcome]) if own else table
        found = sources.forecasters(listed, forecast, self.labels is not None)
        truth = sources.source(table, self.outcome, "outcome")
        found = sources.joined(found, truth, self.labels, self._scale is None)
        if self._scale:
            found = {name: replace(x, form=x.form or self._scale) for name, x in found.items()}
        told, above = self, _number(self.above)
        named = self.labels is not None or self.event is not None
        numeric = readers.of_numbers(truth, found, named, above)
        # A total of events is refused as a bad outcome, but a total of counts is a count.
        totals = numeric and (whole or table.totals is not None)
        screen = cells.CaseScreen(table, self._weighting(table), self.invalid, totals=totals)
        if numeric:
            outcome, levels = readers.numeric_outcomes(screen, truth, above)
        else:
            told, above = self._told(truth, found, whole), None
            outcome, levels, found = told._outcomes(truth, found, screen)
        reader = readers.Reader(
            screen, outcome, levels, above, self.percent, self.ragged, chosen is not None
        )
        before = screen.count(screen.gone)
        if self.gaps:
            forecasts, answered, unusable = reader.read_apart(found)
        else:
            forecasts = {name: reader.read(name, source) for name, source in found.items()}
            answered, unusable = None, {}
        lacking = screen.count(screen.gone) - before if len(found) > 1 else 0
        if self.above is not None:
            screen.remarks.append(event_above(self.above))
        roles = self._roles(table)
        for columns in roles.values():
            screen.present(columns)
        if self.gaps and whole:
            # The columns with no use so far may yet show that cases are dependent.
            used = {name for one in (truth, *found.values()) for name in one.names}
            used |= {name for role, one in roles.items() if role != "case" for name in one}
            used |= set(screen.weighting.columns(table))
            roles["unused"] = table.select(x for x in (*table.index_names, *table) if x not in used)
        dependent = self.time is not None or self.cluster is not None
        named = isinstance(self.outcome, str)
        cases = Cases(
            outcome,
            forecasts,
            levels.labels,
            screen.weight,
            carried={role: x for role, x in roles.items() if role == "by" or self.gaps},
            places=dict.fromkeys(forecasts, table.select([])),
            dropped={},
            notes=(),
            event=told.event,
            nonevent=told._nonevent(truth, found, outcome, screen),
            column=self.outcome if named else getattr(self.outcome, "name", None),
            order=levels.order,
            chosen=tuple(chosen or ()),
            rows=screen.rows(every=True) if dependent else None,
            answered=answered,
            unusable=unusable,
        )
        if self.forecaster is not None and not self.gaps:
            cases = widened(cases, roles["forecaster"], roles["case"], screen)
        elif screen.frequency is not None:
            cases = _repeated(cases, np.where(screen.gone, 0, screen.frequency))
        elif screen.gone.any():
            cases = cases.take(screen.kept)
        if self.above is not None and above is None:
            cases = cases.beyond(self.above)
        account = screen.account()
        lacking += account.reasons.get(UNSHARED, 0)
        many = (MANY_UNSHARED,) * (not self.gaps and lacking > max(5, account.n / 10))
        return replace(cases, dropped=dict(account.reasons), notes=account.remarks + many)

    def _one_column_each(self, truth: Source, found: dict[str, Source]) -> bool:
        every = [truth, *found.values()]
        return self.labels is None and all(len(x.columns) == 1 and not x.drawn for x in every)

    def _told(self, truth: Source, found: dict[str, Source], whole: bool) -> Request:
        """This request with the event that the rules imply, unless the user has named it."""
        if self.words is None or self.event is not None or not self._one_column_each(truth, found):
            return self
        seen = truth.seen().labels
        if not whole and len(seen) == 1 and label_number(seen[0]) is None:
            seen = self.words[-1:]  # The event may turn up in another part.
        labels, event = classes.implied(self.words, seen)
        return replace(self, labels=labels, event=event)

    def _nonevent(self, truth: Source, found: dict[str, Source], y: Array, screen: Screen) -> Any:
        """What the data call the other outcome, when only the event has been named."""
        if self.event is None or not self._one_column_each(truth, found):
            return None
        others = np.flatnonzero(~y & ~screen.gone)[:1]
        return next(iter(truth.seen(others)), None)

    def _outcomes(
        self, truth: Source, found: dict[str, Source], screen: Screen
    ) -> tuple[Array, Levels, dict[str, Source]]:
        """The outcomes, their levels, and the forecasters with columns in the levels' order."""
        if self._one_column_each(truth, found):
            pair = (0, 1) if self.event is None else (f"not {self.event}", self.event)
            return cells.events(screen, truth.columns[0], self.event), Levels(pair), found
        levels = (
            None if self.labels is None else Levels(Levels.given(self.labels).labels, self.order)
        )
        drawn = {name: source for name, source in found.items() if source.drawn}
        names, found = [*found], {name: found[name] for name in found if name not in drawn}
        levels = levels or levels_named(truth, list(found.values()))
        if levels is None and all(len(x.columns) == 1 for x in [truth, *found.values()]):
            levels = levels_drawn(truth, drawn.values(), self.event)
        if levels is None:
            count = max(len(source.columns) for source in [truth, *found.values()])
            levels, found = Levels(tuple(range(count)), "numeric"), alike(found, screen)
        found = {
            name: source.ordered(levels, repr(name))
            if len(source.columns) > 1 or len(levels) > 2
            else source
            for name, source in found.items()
        }
        lone = any(len(source.columns) == 1 for source in found.values())
        found = {name: (found | drawn)[name] for name in names}
        outcome = cells.outcomes(screen, truth, levels)
        if len(levels) > 2:
            return outcome, levels, found
        if lone and self.event is not None and levels.find(self.event) == 0:
            # A lone column is the probability of the second label, so the event goes there.
            found = {n: replace(x, columns=x.columns[::-1], matrix=None) for n, x in found.items()}
            return outcome == 0, Levels(levels.labels[::-1]), found
        return outcome == 1, levels, found


def _number(above: Any) -> Any:
    """A number as a Python float, which compares in the precision of an array; a label as it is."""
    number = label_number(above)
    return above if number is None else float(number)


def _repeated(cases: Cases, frequency: Array) -> Cases:
    """Each case as many times as it occurred, so that every later step counts it so."""
    size = 8 * frequency.sum() * (8 + len(cases.forecasts) * len(cases.labels))
    require_memory(size, "A case for each occurrence", "--weight gives the same mean scores.")
    if cases.rows is not None:
        cases = replace(cases, rows=replace(cases.rows, frequency=np.ones(len(cases))))
    return cases.take(np.repeat(np.arange(len(cases)), frequency.astype(np.intp)))


def _already_probabilities(cases: Cases) -> tuple[str, ...]:
    """A note on percentages that are all below 1, or a refusal if the outcomes contradict them."""
    plain = {name: p for name, p in cases.forecasts.items() if isinstance(p, np.ndarray)}
    small = [repr(name) for name, p in plain.items() if 0 < np.nanmax(p, initial=0) <= 0.01]
    # Outcomes that are all events may only stand in for unknown ones, as when a map is applied.
    for name, p in plain.items() if cases.binary and not cases.outcome.all() else ():
        made = ~np.isnan(p) if cases.answered is None else cases.answered[name]
        events = np.count_nonzero(cases.outcome[made])
        if repr(name) in small and p.ndim == 1 and events > 10 * p[made].sum() + 5:
            raise InputError(
                f"With --percent (percent=True), no forecast from {name!r} is above 1%, yet the "
                f"event happened in {events / made.sum():.0%} of the cases. So it seems to hold "
                "probabilities from 0 to 1. Put all the forecasters on one scale, or leave out "
                "--percent and write the percentages with their sign, as 25%."
            )
    note = f"Read as percentages, no forecast from {listing(small)} is above 1%."
    return (note,) if small else ()


def _clipped(cases: Cases, margin: float) -> Cases:
    forecasts = {}
    for name, held in cases.forecasts.items():
        p = as_forecast(held).probabilities()
        inside = np.clip(p, margin, min(1 - margin, np.nextafter(1, 0)))
        forecasts[name] = inside if p.ndim == 1 else inside / inside.sum(axis=1, keepdims=True)
    return replace(cases, forecasts=forecasts)
