"""The result of ``rank``."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from propriety._base.errors import InputError, listing
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One forecaster's line on a leaderboard. A figure that the data cannot give is NaN.

    Attributes:
        n: The cases that it answered.
        coverage: Their share of all the cases.
        mean: Its mean score on them.
        adjusted: The mean score that it would be expected to have on all the cases.
        se: The standard error of that. Much of it comes from the cases, and is shared by all.
        lower: The lower end of the adjusted score's interval.
        upper: The upper end.
        relative_skill: The geometric mean of its score over each rival's, on shared cases.
        could_be_best: Whether it is in a set that holds the best with probability ``level``.
        behind: Its adjusted score less the leader's.
        behind_lower: The lower end of the interval of that difference, taken alone.
        behind_upper: The upper end.
        component: A number from 1, shared by forecasters whom overlapping cases connect. Scores
            with different numbers cannot be compared.
        chose: ``"easier"`` or ``"harder"``, if its cases were so by more than chance.
    """

    name: str
    n: int
    coverage: float
    mean: float
    adjusted: float
    se: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    relative_skill: float = math.nan
    could_be_best: bool
    behind: float = math.nan
    behind_lower: float = math.nan
    behind_upper: float = math.nan
    component: int | None = None
    chose: str | None = None


@dataclass(frozen=True)
class Standings:
    """The entries for some cases, best first. ``standings["name"]`` is one of them.

    Attributes:
        n: The number of cases.
        assumption: What the intervals assume about them.
    """

    n: int
    forecasters: tuple[Entry, ...]
    assumption: str

    def __getitem__(self, name: object) -> Entry:
        for entry in self.forecasters:
            if entry.name == str(name):
                return entry
        known = listing((repr(entry.name) for entry in self.forecasters), 20)
        raise InputError(f"The forecasters are {known}, not {name!r}.")

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.forecasters)

    @property
    def components(self) -> list[list[Entry]]:
        """The sets of forecasters whom overlapping cases connect, largest first."""
        found: dict[int, list[Entry]] = {}
        for entry in self.forecasters:
            if entry.component is not None:
                found.setdefault(entry.component, []).append(entry)
        return list(found.values())

    def to_dict(self) -> dict[str, Any]:
        """The cases' number, the entries, and the names in each component."""
        return {
            "n": self.n,
            "assumption": self.assumption,
            "forecasters": [dict(vars(entry)) for entry in self.forecasters],
            "components": [[entry.name for entry in one] for one in self.components],
        }


@result
class Leaderboard(Result):
    """Forecasters ranked on the cases that each answered. ``result["name"]`` is an ``Entry``.

    Attributes:
        rule: The name of the rule.
        overall: The standings on all the cases.
        by: The names of the columns that make the groups.
        groups: Each group's labels in those columns, and its standings.
        level: The coverage of the intervals, and of the set of those who could be best.
        dropped_by_reason: How many rows were left out.
        choices: What was taken as forecasts, and in what order the outcomes stand.
        answered: For the map: the share that each entry answered, of each run of cases.
        runs: The number of cases before each run, and then that of them all.
    """

    rule: str
    overall: Standings
    by: tuple[str, ...]
    groups: tuple[tuple[tuple[str, ...], Standings], ...]
    level: float
    dropped_by_reason: dict[str, int]
    choices: tuple[str, ...]
    answered: Floats
    runs: Floats

    def __getitem__(self, name: object) -> Entry:
        return self.overall[name]

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.overall)

    @property
    def forecasters(self) -> tuple[Entry, ...]:
        """The entries, best first."""
        return self.overall.forecasters

    @property
    def could_be_best(self) -> list[str]:
        """The names of those who could be best."""
        return [entry.name for entry in self.forecasters if entry.could_be_best]

    @property
    def n(self) -> int:
        """The number of cases that anyone answered."""
        return self.overall.n

    @property
    def dropped(self) -> int:
        """The number of rows left out."""
        return sum(self.dropped_by_reason.values())

    def group(self, *labels: object) -> Standings:
        """The standings of the group that has these labels in the columns of ``by``."""
        for key, standings in self.groups:
            if key == tuple(map(str, labels)):
                return standings
        known = listing((", ".join(key) for key, _ in self.groups), 20) or "none, without by="
        raise InputError(f"The groups are {known}, not {', '.join(map(str, labels))}.")

    def records(self) -> Sequence[Record]:
        """The entries: overall, where the columns of ``by`` are empty, and then in each group."""
        own = Entry.__dataclass_fields__
        headings = [f"group {name}" if name in own else name for name in self.by]
        every: list[tuple[Sequence[str | None], Standings]] = [
            ([None] * len(self.by), self.overall)
        ]
        return [
            dict(zip(headings, key, strict=True)) | vars(entry)
            for key, standings in (*every, *self.groups)
            for entry in standings
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "level": self.level,
            "dropped": self.dropped,
            "dropped_by_reason": self.dropped_by_reason,
            **self.overall.to_dict(),
            "groups": [
                {"group": dict(zip(self.by, key, strict=True)), **standings.to_dict()}
                for key, standings in self.groups
            ],
        }

    def summary(self) -> Sequence[str | Grid]:
        from propriety.forecasts.leaderboard import text

        return [*text.verdict(self), *text.tables(self)]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw how far each of the first forecasters is behind the leader, with its interval."""
        from propriety.forecasts.leaderboard.plots import draw_leaderboard

        return draw_leaderboard(self, ax)

    def plot_answers(self, ax: Axes | None = None) -> Axes:
        """Draw the map of who answered what."""
        from propriety.forecasts.leaderboard.plots import draw_answers

        return draw_answers(self, ax)

    def pictures(self) -> Sequence[Picture]:
        from propriety.forecasts.leaderboard.plots import pictures

        return pictures(self)
