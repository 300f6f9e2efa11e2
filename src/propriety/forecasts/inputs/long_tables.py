"""Tables with a row for each forecaster and case."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Floats, Ints
from propriety.data.codes import spelling_notes
from propriety.data.grouped import Grouped
from propriety.data.rows import Rows
from propriety.data.screening import Screen
from propriety.data.table import Table
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.text import UNSHARED, UPDATES_ADVICE, no_cases


@dataclass(frozen=True)
class LongRows(Grouped):
    """Whose forecast each row is. The groups are the cases.

    Attributes:
        who: Each row's forecaster, as a position among ``names``.
        order: The rows that were kept so far, by case and then by forecaster.
        case_columns: The names of the columns that name the case.
    """

    who: Ints
    names: list[str]
    order: Ints
    case_columns: tuple[str, ...]

    @classmethod
    def of(cls, forecaster: Table, case: Table, screen: Screen) -> LongRows:
        """Read the columns that name the forecaster and the case."""
        if len(forecaster.names) != 1:
            names = listing(forecaster.names)
            raise InputError(f"One column must name the forecaster, not {names}.")
        who, labels = forecaster.categories(forecaster.names[0])
        screen.remarks += spelling_notes(forecaster.names[0], labels)
        cases, rows = case.groups(case.names), np.flatnonzero(~screen.gone)
        order = rows[np.argsort((cases * len(labels) + who)[rows], kind="stable")]
        return cls(screen, cases, who, [str(label) for label in labels], order, case.names)

    def _reject(self, values: Array, same: bool, reason: str, fault: str, cause: str) -> None:
        def problem(pair: Ints) -> str:
            both = self.screen.table.take(pair)
            differ = [repr(name) for name in both if len(set(both.categories(name)[0])) > 1]
            return (
                f"{self.screen.table.where(pair).capitalize()} {fault}. The case is named by "
                f"{listing(map(repr, self.case_columns))}: add any column that tells cases apart "
                "to --case (case=)."
                + (f" These rows differ in {listing(differ)}." if differ else "")
                + (f" {UPDATES_ADVICE}" if same else "")
            )

        self.reject_clashes(values, same, reason, problem, cause)

    def require_once(self) -> None:
        """Reject the cases that one forecaster forecast twice."""
        reason, fault = "case forecast twice by one forecaster", "have the same forecaster and case"
        self._reject(self.who, True, reason, fault, "Each forecaster needs one row a case.")

    def require_alike(
        self, outcome: Array, weight: Floats | None, rows: Rows | None, more: Mapping[str, Table]
    ) -> None:
        """Reject the cases whose rows differ in anything that belongs to the case."""
        shared = {"outcome": outcome, "weight": weight}
        shared |= {name: t.categories(name)[0] for t in more.values() for name in t}
        if rows is not None:
            shared |= {"cluster": rows.cluster, "time": rows.time}
        for what, values in shared.items():
            if values is not None:
                cause = f"Every forecaster's row for a case needs the same {what}."
                cause += " The time of each forecast goes in rank's --made." * (what == "time")
                reason = f"case whose rows differ in {what}"
                self._reject(values, False, reason, f"are one case but differ in {what}", cause)


def widened(long: Cases, forecaster: Table, case: Table, screen: Screen) -> Cases:
    """The cases that all of a long table's forecasters share. They keep their order."""
    found = LongRows.of(forecaster, case, screen)
    codes, first = np.unique(found.who[~screen.gone], return_index=True)
    found.require_once()
    found.require_alike(long.outcome, long.weight, long.rows, long.carried)
    if not len(codes):
        raise no_cases(screen.account().reasons)
    rows = found.order[~screen.gone[found.order]]
    answers = np.bincount(found.groups[rows], minlength=found.groups.max() + 1)
    screen.drop(answers[found.groups] < len(codes), UNSHARED)
    grid = rows[~screen.gone[rows]].reshape(-1, len(codes))
    grid = grid[grid.min(axis=1).argsort()]
    lined_up = {found.names[codes[place]]: grid[:, place] for place in np.argsort(first)}
    if absent := [repr(name) for name in found.names if name not in lined_up]:
        screen.remarks.append(f"Left out, having no usable row: {listing(absent)}.")
    forecasts, places = {}, {}
    for who, own in lined_up.items():
        for column, p in long.forecasts.items():
            name = who if len(long.forecasts) == 1 else f"{who}: {column}"
            forecasts[name], places[name] = p[own], long.places[column].take(own)
    return replace(long.take(next(iter(lined_up.values()))), forecasts=forecasts, places=places)
