"""Tables with a row for each category, or each draw, of a forecast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.limits import require_memory
from propriety._base.types import Bools, Floats, Ints
from propriety.data.grouped import Grouped, first_rows
from propriety.data.levels import Levels
from propriety.data.screening import NA_ADVICE, Screen
from propriety.data.table import Table
from propriety.forecasts.inputs.text import UPDATES_ADVICE


@dataclass(frozen=True)
class ForecastRows(Grouped):
    """The rows of a table, grouped into forecasts. A fault in one row takes its whole forecast.

    Attributes:
        keys: The columns that tell forecasts apart.
        category: The column that tells a forecast's rows apart.
    """

    keys: Sequence[str]
    category: str

    @classmethod
    def of(cls, screen: Screen, keys: Sequence[str], category: str) -> ForecastRows:
        """Gather the rows, refusing a category that stands twice in one forecast."""
        table = screen.table
        screen.present([*keys, category])
        found = cls(screen, np.where(screen.gone, -1, table.groups(keys)), keys, category)
        found._clash(table.labels(category)[0], True, f"the same {category!r}")
        return found

    def _clash(self, codes: Ints, same: bool, fault: str) -> None:
        def problem(pair: Ints) -> str:
            return (
                f"{self.screen.table.where(pair).capitalize()} are one forecast, by "
                f"{listing(map(repr, self.keys))}, but have {fault}. Add any column that tells "
                "cases apart to --case (case=), and name that of forecasters with --forecaster."
            ) + f" {UPDATES_ADVICE}" * same

        self.reject_clashes(codes, same, f"forecast with {fault}", problem)

    def require_constant(self, table: Table, names: Sequence[str]) -> None:
        """Refuse a forecast whose rows differ in any of these columns."""
        for name in names:
            self._clash(table.categories(name)[0], False, f"different values of {name!r}")

    def require(self, table: Table, name: str, good: Bools, needed: str, advice: str = "") -> None:
        """Refuse a forecast that has a cell which is not ``good``."""
        bad = ~good & ~self.screen.gone
        self.screen.reject(
            self.whole(bad), f"invalid {name}", lambda _: table.refusal(name, bad, needed, advice)
        )

    def positions(self) -> Ints:
        """Each row's place among those of its forecast, in the order of their categories' codes."""
        order = np.lexsort((self.screen.table.labels(self.category)[0], self.groups))
        sorted_forecast, place = self.groups[order], np.empty(len(order), np.intp)
        place[order] = np.arange(len(order)) - sorted_forecast.searchsorted(sorted_forecast)
        return place

    def levels(self, labels: Sequence[Any] | None) -> tuple[Ints, Levels]:
        """Each row's category, and the categories in their order.

        Words are taken as ordered if every forecast lists them alike, unless that order is the
        alphabet's, which a sort may have left.
        """
        table, kept = self.screen.table, np.flatnonzero(~self.screen.gone)
        if labels is not None:
            levels = Levels.given(labels)
            codes = levels.encode(table, self.category)
            self.require(table, self.category, codes >= 0, f"the outcomes {listing(levels, 12)}")
            return codes, levels
        codes, levels = Levels.of(table, self.category)
        if len(levels) < 2:
            raise InputError(
                f"--category (category=) needs a row for each of two or more outcomes, but "
                f"{self.category!r} holds only {listing(map(repr, levels)) or 'blanks'}."
            )
        if levels.ordered or len(levels) == 2 or not len(kept):
            return codes, levels
        rows = kept[np.argsort(self.groups[kept], kind="stable")]
        forecast = self.groups[rows]
        fullest = codes[rows[forecast == np.bincount(forecast).argmax()]]
        listed = Levels(tuple(levels.labels[code] for code in fullest))
        places = listed.recode(codes, levels)
        alike = (np.diff(places[rows]) > 0)[np.diff(forecast) == 0].all()
        words = [str(label) for label in listed]
        by_alphabet = (sorted(words, key=key) for key in (str, str.casefold))
        by_sort = any(words in (one, one[::-1]) for one in by_alphabet)
        if len(listed) < len(levels) or not alike or by_sort:
            return codes, levels
        return places, listed

    def most_options(self, case: Ints, codes: Ints) -> int:
        """The most categories that any one case has."""
        count = codes.max(initial=0) + 1
        offered = np.unique((case * count + codes)[~self.screen.gone])
        return int(np.bincount(offered // count).max(initial=0))

    def spread(self, values: Floats, place: Ints, width: int, absent: float) -> tuple[Ints, Floats]:
        """The first row of each kept forecast, and its values side by side."""
        rows = np.flatnonzero(~self.screen.gone)
        first = first_rows(self.groups, ~self.screen.gone)
        heads = np.sort(first[first >= 0])
        require_memory(16 * len(heads) * width, f"A table of {width:,} categories a forecast")
        matrix = np.full((width, len(heads)), absent, float)
        matrix[place[rows], heads.searchsorted(first[self.groups[rows]])] = values[rows]
        return heads, matrix


def own_options(rows: ForecastRows, case: Ints, codes: Ints, outcome: Ints) -> tuple[Ints, Ints]:
    """Categories and outcomes numbered within each case, where cases have different options.

    An outcome that is not among its case's options is -1.
    """
    count = codes.max() + 1
    offered = np.unique((case * count + codes)[~rows.screen.gone])
    start, wanted = offered.searchsorted(case * count), case * count + outcome
    happened = offered.searchsorted(wanted) - start
    known = np.isin(wanted, offered) & (outcome >= 0)
    return offered.searchsorted(case * count + codes) - start, np.where(known, happened, -1)


def numbers_of(rows: ForecastRows, table: Table, name: str, percent: bool) -> Floats:
    """A column of forecasts as numbers, in per cent if they are said to be."""
    rows.require(table, name, ~table.bad_cells(name), "numbers", NA_ADVICE)
    values = table.numbers(name, strict=False)
    return np.where(table.percent_signs(name), 100 * values, values) if percent else values
