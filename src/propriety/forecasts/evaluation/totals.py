"""Sums over cases that add up, whether the cases were in memory, in a stream or on a cluster."""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Floats
from propriety.data.levels import Levels, Order, label_text, truth
from propriety.forecasts.evaluation.baseline import CLIMATOLOGY, Baseline
from propriety.forecasts.evaluation.cells import Cells, Key
from propriety.forecasts.evaluation.tallies import Batch, GroupKey, Tallies, grouped, piled
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.choice import moments
from propriety.rules.base import Rule

MOST_ROWS_NAMED = 100


@dataclass(frozen=True)
class Misses:
    """The cases with an infinite score: their number, and the file and line of the first few."""

    count: int = 0
    places: tuple[tuple[str, int], ...] = ()

    def __add__(self, other: Misses) -> Misses:
        places = sorted(self.places + other.places)[:MOST_ROWS_NAMED]
        return Misses(self.count + other.count, tuple(places))

    def shifted(self, rows: int) -> Misses:
        """The same, after this many earlier rows."""
        return Misses(self.count, tuple((file, row + rows) for file, row in self.places))


def _misses(cases: Cases, name: str, rule: Rule, by: Sequence[Key]) -> dict[GroupKey, Misses]:
    """A forecaster's infinite scores in each group that has any."""
    every, table = np.flatnonzero(np.isinf(cases.scores(name, rule))), cases.places[name]
    found = {}
    for group, at in grouped([Key(codes[every], x) for codes, x in by]) if len(every) else ():
        first = every[at][:MOST_ROWS_NAMED]
        files = [""] * len(first) if table.files is None else table.files[first].tolist()
        places = zip(files, table.row_numbers(first).tolist(), strict=True)
        found[group] = Misses(len(every[at]), tuple(sorted(places)))
    return found


@dataclass(frozen=True)
class ScoreSums:
    """Everything that an evaluation needs to remember of its cases.

    Attributes:
        forecasters: Their names.
        rules: The rules, by name, matched to the outcomes.
        labels: The outcomes' names; none for counts.
        nonevent: What the data calls the other outcome, if ``labels`` does not say.
        baseline: What skill is measured against.
        by: The columns that make the groups, then any others of a climatology, with their levels.
        shown: How many of those make the groups.
        cells: The sums, in parts that are yet to be merged; none if there are no cases.
        misses: The infinite scores, by forecaster, the rule's position and group.
        tallies: The forecasts themselves, if they are kept for a decomposition.
        decomposable: Whether these are forecasts that a decomposition applies to.
        rows: How many rows were read.
        unit: ``"line"`` or ``"row"``.
        from_file: Whether rows know their place already, or are counted from each batch's first.
        dropped: The rows that were left out, by reason.
        notes: Remarks on the cases.
        order: Who ordered the outcomes, if a rule depends on that.
        chosen: The columns that were taken as forecasts, if the user named none.
        moments: The sums that tell whether those do better than chance.
    """

    forecasters: tuple[str, ...]
    rules: dict[str, Rule]
    labels: tuple[Any, ...]
    nonevent: Any
    baseline: Baseline
    by: dict[str, Levels]
    shown: int
    cells: tuple[Cells, ...]
    misses: dict[tuple[str, int, GroupKey], Misses]
    tallies: Tallies | None
    decomposable: bool
    rows: int
    unit: str
    from_file: bool
    dropped: Counter[str]
    notes: tuple[str, ...]
    order: Order | None
    chosen: tuple[str, ...]
    moments: dict[str, Floats]

    @classmethod
    def of(
        cls, cases: Cases, rules: Mapping[str, Rule], against: str | None, tally: bool
    ) -> ScoreSums:
        """Sum any number of cases."""
        matched = [cases.matched(rule) for rule in rules.values()]
        # A fair score is that of an endless ensemble, whose forecasts cannot be recalibrated.
        decomposable = cases.binary and not any(
            getattr(forecast, "fair", False) for forecast in cases.forecasts.values()
        )
        place, baseline = next(iter(cases.places.values())), Baseline.of(against, cases)
        tables = [cases.carried[role] for role in ("by", CLIMATOLOGY) if role in cases.carried]
        by = {name: Levels.of(table, name) for table in tables for name in table}
        keys = [Key(codes, np.array([*map(label_text, x)], str)) for codes, x in by.values()]
        shown = keys[: len(cases.carried["by"].names) if "by" in cases.carried else 0]
        cells, misses, batches = [], {}, []
        if len(cases):
            cells = [Cells.of(cases, keys, matched, baseline.forecaster)]
            batches = [Batch.of(cases, shown)] if tally and decomposable else []
            for (name, index, *powers), sums in cells[0].sums.items():
                if powers == [1, 0] and not np.isfinite(sums[:, 1]).all():
                    for group, some in _misses(cases, name, matched[index], shown).items():
                        misses[name, index, group] = some
        return cls(
            tuple(cases.forecasts),
            dict(zip(rules, matched, strict=True)),
            cases.labels,
            cases.nonevent,
            baseline,
            {name: levels for name, (_, levels) in by.items()},
            len(shown),
            tuple(cells),
            misses,
            Tallies(batches=tuple(batches)) if tally and (decomposable or not cells) else None,
            decomposable,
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
        return self.tallies.held if self.tallies else 0

    def sorted(self) -> ScoreSums:
        """The same, with its tallies sorted."""
        return dataclasses.replace(self, tallies=self.tallies and self.tallies.sorted())

    def _require_alike(self, other: ScoreSums) -> None:
        same_outcomes = self.labels == other.labels or (
            Levels(self.labels).arrange(other.labels) == [*range(len(self.labels))]
        )
        names = [set(totals.forecasters) for totals in (self, other)]
        roles = [[*x.roles] for x in (*self.cells[:1], *other.cells[:1])] or [[]]
        if {self.labels, other.labels} == {(), (0, 1)}:
            raise InputError(
                "One batch of cases has counts, and another only 0 and 1, as for an event. If all "
                "are draws of counts, say so with pr.forecasts.samples(x, counts=True)."
            )
        for what, same, ours, theirs in (
            ("forecasters", names[0] == names[1], self.forecasters, other.forecasters),
            ("outcomes", same_outcomes, self.labels, other.labels),
            (
                "baseline",
                self.baseline == other.baseline,
                [self.baseline.name],
                [other.baseline.name],
            ),
            ("declared dependence", roles[0] == roles[-1], roles[0][1:], roles[-1][1:]),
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
        notes = tuple(dict.fromkeys(self.notes + other.notes))
        if not (self.rows and other.rows):  # With no rows, its labels were not known.
            return dataclasses.replace(self if self.rows else other, notes=notes)
        self._require_alike(other)
        misses = dict(self.misses)
        for key, some in other.misses.items():
            misses[key] = misses.get(key, Misses()) + some.shifted(
                self.rows * (not other.from_file)
            )
        levels = zip(self.by.items(), other.by.values(), strict=True)
        return dataclasses.replace(
            self,
            nonevent=other.nonevent if self.nonevent is None else self.nonevent,
            by={name: a if a == b else a + b for (name, a), b in levels},
            cells=functools.reduce(piled, other.cells, self.cells),
            misses=misses,
            tallies=self.tallies + other.tallies if self.tallies and other.tallies else None,
            moments={name: x + other.moments.get(name, 0) for name, x in self.moments.items()},
            rows=self.rows + other.rows,
            dropped=self.dropped + other.dropped,
            notes=notes,
        )
