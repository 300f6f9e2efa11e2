"""Which columns are forecasters, when the user does not say."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Floats
from propriety.data.table import Table
from propriety.forecasts.inputs.cases import Cases
from propriety.rules.inputs import ROUNDING, other_scales

# This many evenly spaced cases show a correlation of 0.01 with the outcome.
_MOST_SAMPLED = 200_000


@dataclass(frozen=True)
class _Cells:
    """Counts of a column's cells. They add up over the parts of a table."""

    zeros: int = 0
    ones: int = 0
    fractions: int = 0
    others: int = 0
    # Up to three of the numbers among the others: one or two are codes for "missing".
    strays: frozenset[float] = frozenset()
    least: float = np.inf
    most: float = -np.inf
    kinds: frozenset[str] = frozenset()
    whole: bool = True

    @classmethod
    def of(cls, table: Table, name: str, scale: str) -> _Cells:
        kind = table.kind(name)
        if kind in ("empty", "text", "time", "boolean"):
            filled = len(table) - int(table.missing(name).sum())
            return cls(others=filled, kinds=frozenset([kind]))
        try:
            values = table.numbers(name, strict=False)
        except InputError:  # An unsettled decimal mark: reading the column will say so.
            return cls(fractions=len(table), kinds=frozenset(["number"]))
        top = 100 if scale == "percent" else 1
        if len(values) > 2 and values[1] == values[0] + 1 and (np.diff(values) == 1).all():
            return cls(others=len(values), kinds=frozenset(["count"]))
        if scale in ("logits", "odds"):  # Any such numbers will do, unless they are all whole.
            low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
            good = (np.floor(values) < values) & ((values > 1) | (scale == "logits"))
            wrong = np.count_nonzero(values < 1) if scale == "odds" else 0
            kinds, strays = frozenset(["number"]), frozenset([0.0, 1.0, 2.0])
            return cls(0, 0, int(good.sum()), int(wrong), strays, low, high, kinds)
        if (
            len(values)
            and 0 <= (low := float(values.min())) <= (high := float(values.max())) <= top
        ):
            zeros = int(np.count_nonzero(values == 0)) if low == 0 else 0
            ones = int(np.count_nonzero(values == top)) if high == top else 0
            fractions, kinds = len(values) - zeros - ones, frozenset(["number"])
            return cls(zeros, ones, fractions, least=low, most=high, kinds=kinds)
        outside = values[(values < -ROUNDING) | (values > top + ROUNDING)]
        return cls(
            zeros=int(np.count_nonzero(values == 0)),
            ones=int(np.count_nonzero(values == top)),
            fractions=int(np.count_nonzero((values > 0) & (values < top))),
            others=len(outside) + int(table.bad_cells(name).sum()),
            strays=frozenset(np.unique(outside)[:3].tolist()),
            least=float(np.fmin.reduce(values)),
            most=float(np.fmax.reduce(values)),
            kinds=frozenset(["number"]),
            whole=not (np.floor(outside) < outside).any(),
        )

    def __add__(self, other: _Cells) -> _Cells:
        return _Cells(
            self.zeros + other.zeros,
            self.ones + other.ones,
            self.fractions + other.fractions,
            self.others + other.others,
            frozenset(sorted(self.strays | other.strays)[:3]),
            min(self.least, other.least),
            max(self.most, other.most),
            self.kinds | other.kinds,
            self.whole and other.whole,
        )

    def objection(self) -> str | None:
        """Why this is no forecaster. One with some bad cells is, so that they get refused."""
        inside = self.zeros + self.ones + self.fractions
        if inside and not self.others:
            return None
        if self.fractions and (inside >= self.others or len(self.strays) <= 2):
            return None
        # Whole numbers are more often counts or codes than yes-or-no forecasts with slips.
        if self.zeros and self.ones and inside > 2 * self.others and self._few_strays(inside):
            return None
        words = {"time": "dates", "boolean": "yes/no", "text": "text", "count": "row numbers"}
        if "number" in self.kinds:
            return f"numbers from {self.least:g} to {self.most:g}"
        return next((word for kind, word in words.items() if kind in self.kinds), "empty")

    def _few_strays(self, inside: int) -> bool:
        counts_on = 2 in self.strays and self.others > max(1, inside // 100)
        return len(self.strays) <= 2 and not counts_on

    def scales(self) -> str:
        """The other scales that these numbers could be forecasts on, as advice."""
        if "number" not in self.kinds or not self.objection():
            return ""
        return other_scales(self.least, self.most, self.whole and not self.fractions)


@dataclass(frozen=True)
class Survey:
    """What the columns that might be forecasters hold. Surveys of a table's parts add up."""

    columns: dict[str, _Cells] = field(default_factory=dict)
    noun: str = "probabilities"

    @classmethod
    def of(cls, table: Table, used: Iterable[str], scale: str) -> Survey:
        """Survey every column that has no other use, as ``"percent"``, ``"logits"`` or the like."""
        taken = set(used)
        found = {n: _Cells.of(table, n, scale) for n in table.names if n not in taken}
        return cls(found, scale) if scale in ("logits", "odds") else cls(found)

    def __add__(self, other: Survey) -> Survey:
        none = _Cells()
        names = self.columns | other.columns
        added = {n: self.columns.get(n, none) + other.columns.get(n, none) for n in names}
        return Survey(added, other.noun if other.columns else self.noun)

    def chosen(self) -> list[str]:
        """The columns of probabilities. It is an error that there are none."""
        names = [name for name, cells in self.columns.items() if cells.objection() is None]
        if not names:
            suspects: dict[str, list[str]] = {}
            for name, cells in self.columns.items():
                suspects.setdefault(cells.scales(), []).append(repr(name))
            hints = [f"See {listing(own)}. {scales}" for scales, own in suspects.items() if scales]
            found = self._left_out() or "There is no other column."
            raise InputError(" ".join([f"No column holds {self.noun}.", found, *hints]))
        return names

    def _left_out(self) -> str:
        reasons: dict[str, list[str]] = {}
        for name, cells in self.columns.items():
            if reason := cells.objection():
                reasons.setdefault(reason, []).append(repr(name))
        parts = [f"{listing(names, 30)} ({reason})" for reason, names in reasons.items()]
        more = f"; and {len(parts) - 30:,} more" if len(parts) > 30 else ""
        return f"Left out: {'; '.join(parts[:30])}{more}." if parts else ""

    def notes(self) -> tuple[str, ...]:
        """Which columns were left out and why, and which of the chosen are in doubt."""
        notes = []
        if left_out := self._left_out():
            percent = self.noun == "probabilities" and any(
                c.objection() and c.least >= 0 and 2 < c.most <= 100 for c in self.columns.values()
            )
            notes.append(
                f"Every column of {self.noun} was taken as a forecaster. {left_out}"
                + (" For percentages, use --percent (percent=True)." if percent else "")
            )
        if certain := [repr(name) for name in self.chosen() if not self.columns[name].fractions]:
            notes.append(
                f"Taken as forecasts, though they hold only 0 and 1: {listing(certain)}. "
                "--forecast COL (forecast=) chooses the forecasters."
            )
        return tuple(notes)


def moments(cases: Cases) -> dict[str, Floats]:
    """For each column that was chosen for the user, n, Σy, Σp, Σp² and Σyp. They add up."""
    found, some = {}, slice(None, None, len(cases) // _MOST_SAMPLED + 1)
    for name in cases.forecasts:
        if name in cases.chosen and cases.binary:
            y, p = cases.outcome[some], cases.forecast(name).take(some).probabilities()
            sums = np.count_nonzero(y), p.sum(), np.einsum("i,i", p, p), np.einsum("i,i", p, y)
            found[name] = np.array([len(p), *sums])
    return found


def no_better_than_chance(sums: Mapping[str, Floats]) -> tuple[str, ...]:
    """The columns whose ``moments`` do not show that they know anything of the outcome.

    For an unrelated column, z = √n·cor(p, y) is about standard normal. One passes at z > 1.645 if
    its Brier score also beats the base rate's, and otherwise at z > 3. Fewer than 30 cases can
    seldom show as much, so there it is enough to beat the base rate.
    """
    doubtful = []
    for name, (n, *totals) in sums.items():
        y, p, pp, yp = np.array(totals) / n
        spread = y * (1 - y) * max(pp - p * p, 1e-12)
        needed = 1.645 * (n >= 30) if pp - 2 * yp + y < y * (1 - y) else 3
        if spread and (yp - y * p) * (n / spread) ** 0.5 <= needed:
            doubtful.append(name)
    return tuple(doubtful)
