"""Sums over cases that add up, whether the cases were in memory, in a stream or on a cluster."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Floats, Ints
from propriety.data.levels import Levels, Order, label_text, truth
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.choice import moments
from propriety.forecasts.reliability.tally import Sorted
from propriety.rules.base import Rule
from propriety.rules.mean.weighted import score_sum

MOST_ROWS_NAMED = 100
GroupKey: TypeAlias = tuple[str, ...]


@dataclass(frozen=True)
class Misses:
    """The cases with an infinite score: their number, and the file and line of the first few."""

    count: int = 0
    places: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, cases: Cases, name: str, rule: Rule) -> Misses:
        """Find them."""
        rows, table = np.flatnonzero(np.isinf(cases.scores(name, rule))), cases.places[name]
        first = rows[:MOST_ROWS_NAMED]
        files = [""] * len(first) if table.files is None else table.files[first].tolist()
        places = zip(files, table.row_numbers(first).tolist(), strict=True)
        return cls(len(rows), tuple(sorted(places)))

    def __add__(self, other: Misses) -> Misses:
        places = sorted(self.places + other.places)[:MOST_ROWS_NAMED]
        return Misses(self.count + other.count, tuple(places))

    def shifted(self, rows: int) -> Misses:
        """The same, after this many earlier rows."""
        return Misses(self.count, tuple((file, row + rows) for file, row in self.places))


@dataclass(frozen=True)
class Sums:
    """The sums over one group's cases.

    Attributes:
        labels: The group's value in each column that groups are made from.
        n: The number of cases.
        outcomes: The weight of each outcome.
        norm: The Euclidean norm of the weights.
        scores: By forecaster, the weighted sum of scores under each rule.
        misses: By forecaster and the rule's position, the infinite scores, where there are any.
        tallies: By forecaster, sorted cases that are yet to be merged; empty if none are kept.
    """

    labels: tuple[Any, ...]
    n: int
    outcomes: Floats
    norm: float
    scores: dict[str, Floats]
    misses: dict[tuple[str, int], Misses]
    tallies: dict[str, tuple[Sorted, ...]]

    @classmethod
    def of(cls, labels: tuple[Any, ...], cases: Cases, rules: Sequence[Rule], tally: bool) -> Sums:
        """Sum one or more cases."""
        y, w = cases.outcome, cases.weight
        scores = {
            name: np.array([score_sum(rule, y, p, w) for rule in rules])
            for name, p in cases.forecasts.items()
        }
        misses = {
            (name, index): Misses.of(cases, name, rules[index])
            for name, totals in scores.items()
            for index in np.flatnonzero(np.isinf(totals)).tolist()
        }
        if w is None and cases.binary:
            outcomes = np.array([len(y), 0.0]) + np.count_nonzero(y) * np.array([-1, 1])
        else:
            outcomes = np.bincount(y.astype(np.intp, copy=False), w, len(cases.labels)) * 1.0
        norm = len(y) ** 0.5 if w is None else w.max() * np.square(w / w.max()).sum() ** 0.5
        tallies: dict[str, tuple[Sorted, ...]] = {
            name: (cases.sorted(name),) for name in scores if tally
        }
        return cls(labels, len(y), outcomes, float(norm), scores, misses, tallies)

    def __add__(self, other: Sums) -> Sums:
        none = Misses()
        return Sums(
            self.labels,
            self.n + other.n,
            self.outcomes + other.outcomes,
            float(np.hypot(self.norm, other.norm)),
            {name: totals + other.scores[name] for name, totals in self.scores.items()},
            {
                key: self.misses.get(key, none) + other.misses.get(key, none)
                for key in self.misses | other.misses
            },
            {
                name: functools.reduce(_pile, other.tallies[name], pile)
                for name, pile in self.tallies.items()
            },
        )


def _pile(pile: tuple[Sorted, ...], tally: Sorted) -> tuple[Sorted, ...]:
    """Keep each tally over twice the size of the next, so a value is merged only log n times."""
    top = [tally]
    while pile and len(pile[-1]) <= 2 * sum(map(len, top)):
        pile, top = pile[:-1], [pile[-1], *top]
    return (*pile, Sorted.merge(top))


def _groups(
    cases: Cases, columns: list[tuple[Ints, Levels]]
) -> Iterator[tuple[tuple[Any, ...], Cases]]:
    """Each group's labels and cases."""
    if not len(cases):
        return
    if not columns:
        yield (), cases
        return
    codes = columns[0][0]
    for own, levels in columns[1:]:
        codes = np.unique(codes * len(levels) + own, return_inverse=True)[1]
    # Small integers are sorted by radix, in linear time.
    order = codes.astype(np.min_scalar_type(codes.max())).argsort(kind="stable")
    cases = dataclasses.replace(cases, carried={})
    for rows in np.split(order, np.bincount(codes).cumsum()[:-1]):
        if len(rows):
            yield tuple(levels.labels[own[rows[0]]] for own, levels in columns), cases.take(rows)


@dataclass(frozen=True)
class ScoreSums:
    """Everything that an evaluation needs to remember of its cases.

    Attributes:
        forecasters: Their names.
        rules: The rules, by name, matched to the outcomes.
        labels: The outcomes' names.
        nonevent: What the data calls the other outcome, if ``labels`` does not say.
        by: The columns that make the groups, with the levels of each.
        groups: Each group's sums. Without groups there is one, under the key ``()``.
        tallied: Whether the sums hold tallies.
        rows: How many rows were read.
        unit: ``"line"`` or ``"row"``.
        from_file: Whether rows know their place already, or are counted from each batch's first.
        order: Who ordered the outcomes, if a rule depends on that.
        chosen: The columns that were taken as forecasts, if the user named none.
        moments: The sums that tell whether those do better than chance.
    """

    forecasters: tuple[str, ...]
    rules: dict[str, Rule]
    labels: tuple[Any, ...]
    nonevent: Any
    by: dict[str, Levels]
    groups: dict[GroupKey, Sums]
    tallied: bool
    rows: int
    unit: str
    from_file: bool
    dropped: Counter[str] = field(default_factory=Counter)
    notes: tuple[str, ...] = ()
    order: Order | None = None
    chosen: tuple[str, ...] = ()
    moments: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, cases: Cases, rules: Mapping[str, Rule], tally: bool) -> ScoreSums:
        """Sum any number of cases."""
        matched = [cases.matched(rule) for rule in rules.values()]
        tally = tally and cases.binary
        place = next(iter(cases.places.values()))
        by = {name: Levels.of(table, name) for table in cases.carried.values() for name in table}
        groups = _groups(cases, list(by.values()))
        return cls(
            tuple(cases.forecasts),
            dict(zip(rules, matched, strict=True)),
            cases.labels,
            cases.nonevent,
            {name: levels for name, (_, levels) in by.items()},
            {tuple(map(label_text, g)): Sums.of(g, part, matched, tally) for g, part in groups},
            tally,
            len(cases) + cases.left_out,
            place.unit,
            place.source is not None,
            Counter(cases.dropped),
            cases.notes,
            next(filter(None, map(cases.order_used, rules.values())), None),
            cases.chosen,
            moments(cases),
        )

    @property
    def held(self) -> int:
        """How many forecast values the tallies hold."""
        return sum(len(t) for s in self.groups.values() for ts in s.tallies.values() for t in ts)

    def untallied(self) -> ScoreSums:
        """The same, in constant memory."""
        groups = {key: dataclasses.replace(sums, tallies={}) for key, sums in self.groups.items()}
        return dataclasses.replace(self, groups=groups, tallied=False) if self.tallied else self

    def overall(self) -> Sums:
        """The sums over all groups, with their tallies listed but not merged."""
        every = self.groups.values()
        total = functools.reduce(operator.add, self.untallied().groups.values())
        names = self.forecasters if self.tallied else ()
        tallies = {name: tuple(t for sums in every for t in sums.tallies[name]) for name in names}
        return dataclasses.replace(total, labels=(), tallies=tallies)

    def _require_alike(self, other: ScoreSums) -> None:
        same_outcomes = self.labels == other.labels or (
            Levels(self.labels).arrange(other.labels) == [*range(len(self.labels))]
        )
        names = [set(totals.forecasters) for totals in (self, other)]
        for what, same, ours, theirs in (
            ("forecasters", names[0] == names[1], self.forecasters, other.forecasters),
            ("outcomes", same_outcomes, self.labels, other.labels),
            ("grouping columns", len(self.by) == len(other.by), self.by, other.by),
        ):
            if not same:
                raise InputError(
                    f"Every batch of cases needs the same {what}, but one has "
                    f"{listing(ours) or 'none'} and another {listing(theirs) or 'none'}."
                )
        others = [one for one in (self.nonevent, other.nonevent) if one is not None]
        if len({label_text(x) if truth(x) is None else truth(x) for x in others}) > 1:
            raise InputError(
                f"The outcome must have two values, but beside the event {self.labels[1]!r} one "
                f"batch of cases has {others[0]!r} and another {others[1]!r}. Correct the data, or "
                "declare a code for missing values with --na VALUE (na= in read_table)."
            )

    def __add__(self, other: ScoreSums) -> ScoreSums:
        if not (self.rows and other.rows):  # With no rows, its labels were not known.
            notes = tuple(dict.fromkeys(self.notes + other.notes))
            return dataclasses.replace(self if self.rows else other, notes=notes)
        self._require_alike(other)
        if self.tallied != other.tallied:
            return self.untallied() + other.untallied()
        groups = dict(self.groups)
        for key, sums in other.groups.items():
            if sums.misses and not other.from_file:
                misses = {at: some.shifted(self.rows) for at, some in sums.misses.items()}
                sums = dataclasses.replace(sums, misses=misses)
            groups[key] = groups[key] + sums if key in groups else sums
        by = self.by
        if len(groups) > len(self.groups):
            by = {name: a + b for (name, a), b in zip(by.items(), other.by.values(), strict=True)}
            places = [{label_text(x): k for k, x in enumerate(levels)} for levels in by.values()]
            ranks = {key: [at[x] for at, x in zip(places, key, strict=True)] for key in groups}
            groups = {key: groups[key] for key in sorted(groups, key=ranks.__getitem__)}
        return dataclasses.replace(
            self,
            nonevent=other.nonevent if self.nonevent is None else self.nonevent,
            by=by,
            groups=groups,
            moments={name: x + other.moments.get(name, 0) for name, x in self.moments.items()},
            rows=self.rows + other.rows,
            dropped=self.dropped + other.dropped,
            notes=tuple(dict.fromkeys(self.notes + other.notes)),
        )
