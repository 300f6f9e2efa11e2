"""Scoring the parts of the data as they are read, and keeping only their losses."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.limits import require_memory
from propriety.data.rows import Rows
from propriety.data.screening import Account
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.text import choices
from propriety.forecasts.leaderboard.losses import Losses, Spool, groups_of
from propriety.forecasts.leaderboard.updates import ScoredRows
from propriety.rules.base import Rule


@dataclass(frozen=True)
class Seen:
    """What was read. That of the parts adds up.

    Attributes:
        account: The rows that were kept and left out.
        names: The forecasters or, in a ``long`` table, the columns of forecasts.
        by: The names of the columns that make groups.
        choices: The sentence on which columns were taken, and the order of the outcomes.
        dependent: Whether the cases have clusters or times, from the user or from their layout.
        unusable: By reason, the invalid forecasts that the user asked to count as skipped.
    """

    account: Account = field(default_factory=Account)
    names: tuple[str, ...] = ()
    long: bool = False
    by: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    dependent: bool = False
    unusable: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: Seen) -> Seen:
        if self.account.n and other.account.n and self.names != other.names:
            raise InputError(
                f"Every part of the data needs the same forecasters, but one has "
                f"{listing(self.names)} and another {listing(other.names)}."
            )
        account, unusable = self.account + other.account, self.unusable + other.unusable
        return replace(self if self.account.n else other, account=account, unusable=unusable)


class BatchLosses:
    """The losses of the batches of one part of the data.

    Attributes:
        whole: The cases themselves, if they came in one batch.
    """

    def __init__(self, rule: Rule, parts: int = 1) -> None:
        self.rule, self.seen, self.losses = rule, Seen(), Spool()
        self.whole: Cases | None = None

    def _add(self, cases: Cases) -> Self:
        assert cases.answered is not None
        long, by = "forecaster" in cases.carried, cases.carried.get("by")
        seen = Seen(Account(len(cases), cases.dropped, cases.notes), tuple(cases.forecasts), long)
        if len(cases):
            self.whole = cases if "unused" in cases.carried else None
            said = choices(cases.chosen, (), cases.labels, cases.order_used(self.rule))
            seen = replace(seen, by=() if by is None else by.names, choices=tuple(said))
            seen = replace(seen, dependent=cases.rows is not None)
            rule, shape = cases.matched(self.rule), (len(cases.forecasts), len(cases))
            require_memory(8 * shape[0] * shape[1], f"Ranking on {len(cases):,} cases")
            values = np.full(shape, np.nan)
            for own, (name, answered) in zip(values, cases.answered.items(), strict=True):
                at = slice(None) if answered.all() else np.flatnonzero(answered)
                if answered.any():
                    own[at] = cases.forecast(name).take(at).losses(rule, cases.outcome[at])
            rows = cases.rows or Rows.plain(len(cases))
            rows = rows if cases.weight is None else replace(rows, weight=cases.weight)
            self.losses.add(
                ScoredRows(values, cases.outcome, rows, cases.carried)
                if long
                else Losses(values, rows, groups_of(by))
            )
        self.seen += replace(seen, unusable=Counter(cases.unusable))
        return self
