"""What every comparison has: mean scores, and a test of each pair of forecasters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import InputError, listing
from propriety._base.result import Record, Result, result
from propriety._base.types import Ints
from propriety.fitting.dependence import holm
from propriety.rules.base import Rule

if TYPE_CHECKING:
    from propriety.forecasts.curves.dominance import MurphyDiagram
    from propriety.forecasts.inputs.cases import Cases

# Enough corners of the simplex, and points inside it, to meet every action of a decision table.
_MOST_CORNERS, _PROBES = 64, 20_000


@dataclass(frozen=True, kw_only=True)
class Pair:
    """Two forecasters compared. The figures of a test that could not be made are NaN.

    Attributes:
        difference: The mean score of ``a`` less that of ``b``, so negative if ``a`` is better.
        se: Its standard error; NaN in a sequential comparison.
        lower: The lower end of its interval, which is not adjusted for other pairs.
        upper: The upper end.
        statistic: ``difference / se``.
        p_value: Two-sided, for equal expected scores. It agrees with the interval.
        p_adjusted: Holm's adjustment of it for all the pairs.
        e_value: In a sequential comparison, the evidence that the one who is ahead is better.
    """

    a: str
    b: str
    difference: float
    se: float = math.nan
    lower: float
    upper: float
    statistic: float = math.nan
    p_value: float
    p_adjusted: float
    e_value: float | None = None
    _standing: MurphyDiagram | None = field(default=None, repr=False, compare=False)

    @property
    def dominant(self) -> str | None:
        """The one that no proper rule ranks below the other on these cases, and some rule above.

        With three or more outcomes this and the next two are None.
        """
        return None if self._standing is None else self._standing.dominant(self.a, self.b)

    @property
    def a_wins_at(self) -> float | None:
        """A threshold at which ``a`` loses less, if there is one."""
        return None if self._standing is None else self._standing.wins_at[self.a, self.b]

    @property
    def b_wins_at(self) -> float | None:
        """The same for ``b``."""
        return None if self._standing is None else self._standing.wins_at[self.b, self.a]

    def reversed(self) -> Pair:
        """The same comparison, as ``b`` less ``a``."""
        signs = {"difference": -self.difference, "statistic": -self.statistic}
        ends: dict[str, Any] = {"lower": -self.upper, "upper": -self.lower} | signs
        return replace(self, a=self.b, b=self.a, **ends)

    def record(self, *, dominance: bool) -> Record:
        """The figures by name."""
        names = [one.name for one in fields(self)][: -2 if self.e_value is None else -1]
        names += ["dominant", "a_wins_at", "b_wins_at"] * dominance
        return {name: getattr(self, name) for name in names}


@result
class Tested(Result):
    """Mean scores and tests of pairs. A subclass gives ``scores``, ``pairs`` and ``n``.

    Attributes:
        rule: The rule of the scores and tests.
        level: The coverage of intervals. Tests are at 1 - level.
        by: The columns that define the groups.
        groups: The comparison within each group, by its value, or tuple of values.
    """

    rule: Rule
    level: float
    by: tuple[str, ...] = ()
    groups: dict[Any, Self] = field(default_factory=dict)

    if TYPE_CHECKING:

        @property
        def scores(self) -> dict[str, float]: ...
        @property
        def pairs(self) -> tuple[Pair, ...]: ...
        @property
        def n(self) -> int: ...

    @property
    def ranking(self) -> list[str]:
        """The forecasters, from the best mean score to the worst."""
        return sorted(self.scores, key=self.scores.__getitem__)

    def _require_pair(self, a: str, b: str) -> None:
        if a == b or a not in self.scores or b not in self.scores:
            raise InputError(
                f"A pair is two of {listing(map(repr, self.scores), 20)}, not {a!r} and {b!r}."
            )

    @cached_property
    def _by_names(self) -> dict[tuple[str, str], Pair]:
        return {(pair.a, pair.b): pair for pair in self.pairs}

    def pair(self, a: str, b: str) -> Pair:
        """The test of ``a`` less ``b``."""
        self._require_pair(a, b)
        return self._by_names.get((a, b)) or self._by_names[b, a].reversed()

    def significant(self, pair: Pair) -> bool:
        """Whether a difference is beyond noise, allowing for all the pairs tested."""
        return pair.p_adjusted < 1 - self.level

    @cached_property
    def p_behind(self) -> dict[str, float]:
        """For each rival, the p-value of its gap to the leader, adjusted for the leader's pairs."""
        leader, *others = self.ranking
        adjusted = holm(np.array([self.pair(leader, name).p_value for name in others]))
        return dict(zip(others, adjusted.tolist(), strict=True))

    @property
    def behind(self) -> list[str]:
        """The forecasters whom the leader beats by more than noise."""
        return [name for name, p in self.p_behind.items() if p < 1 - self.level]

    @cached_property
    def p_winners(self) -> dict[Any, float]:
        """For each group, the p-value of its leader's beating all rivals, adjusted for groups."""
        worst = [np.max([*group.p_behind.values()] or np.nan) for group in self.groups.values()]
        return dict(zip(self.groups, holm(np.array(worst)).tolist(), strict=True))

    def key_of(self, group: Any) -> dict[str, Any]:
        """A group's value in each of the columns ``by``."""
        return dict(zip(self.by, group if self.by[1:] else [group], strict=True))

    def _rows(self, *, whole: bool) -> list[Record]:
        """This comparison's part of the main table."""
        return [pair.record(dominance=False) for pair in self.pairs]

    def records(self) -> Sequence[Record]:
        """The pairs: of all the cases, and then of each group."""
        rows = self._rows(whole=True)
        keys = [f"{name} (group)" if rows and name in rows[0] else name for name in self.by]
        return [{**dict.fromkeys(keys), **row} for row in rows] + [
            {**dict(zip(keys, self.key_of(key).values(), strict=True)), **row}
            for key, group in self.groups.items()
            for row in group._rows(whole=False)
        ]

    def _figures(self) -> dict[str, Any]:
        """The part of ``to_dict`` that a group has too."""
        return {
            "n": self.n,
            "scores": [
                {"forecaster": name, "score": score, "p_behind": self.p_behind.get(name)}
                for name, score in self.scores.items()
            ],
            "leader": self.ranking[0],
            "behind": self.behind,
            "pairs": [pair.record(dominance=False) for pair in self.pairs],
        }

    def to_dict(self) -> dict[str, Any]:
        groups = [
            {"group": self.key_of(key), **group._figures(), "p_winner": self.p_winners[key]}
            for key, group in self.groups.items()
        ]
        found = {**self._figures(), "rule": self.rule.name, "level": self.level}
        return found | ({"groups": groups} if self.by else {})


def groups_of(cases: Cases) -> tuple[tuple[str, ...], dict[Any, Ints]]:
    """The columns that group the cases, and the positions of each group's cases."""
    if (table := cases.carried.get("by")) is None:
        return (), {}
    return table.names, {key if key[1:] else key[0]: x for key, x in table.members().items()}


def widest_gap(rule: Rule, outcomes: int) -> float:
    """The most by which two forecasts' losses on one outcome can differ; 0 outcomes are counts.

    A proper rule loses least on certainty of the outcome, and most on certainty of another. Only
    a decision among three or more outcomes can lose more on a hedge, so there we try many hedges.
    """
    if not outcomes:
        few, more = widest_gap(rule, 3), widest_gap(rule, 6)
        return few if few == more else math.inf
    corners = np.linspace(0, outcomes - 1, min(outcomes, _MOST_CORNERS)).round()
    forecasts = (corners[:, None] == np.arange(outcomes)).astype(float)
    if outcomes > 2 and not rule.strictly_proper:
        hedges = np.random.default_rng(0).dirichlet(np.full(outcomes, 0.5), _PROBES)
        forecasts = np.vstack([forecasts, hedges])
    with np.errstate(all="ignore"):
        gap = float(np.ptp(rule._losses(forecasts), axis=0).max())
    return math.inf if math.isnan(gap) else gap
