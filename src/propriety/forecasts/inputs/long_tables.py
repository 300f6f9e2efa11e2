"""Tables with a row for each forecaster and case."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Bools, Ints
from propriety.data.codes import spelling_notes
from propriety.data.screening import Screen
from propriety.data.table import Table
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.text import UNSHARED, no_cases


def widened(long: Cases, forecaster: Table, case: Table, screen: Screen) -> Cases:
    """The cases of a long table, from its rows."""
    if len(forecaster.names) != 1:
        raise InputError(f"One column must name the forecaster, not {listing(forecaster.names)}.")
    shared = {"outcome": long.outcome, "weight": long.weight}
    shared |= {name: t.categories(name)[0] for t in long.carried.values() for name in t}
    if long.rows is not None:
        shared |= {"cluster": long.rows.cluster, "time": long.rows.time}
    lined_up = _pivot(forecaster, case, {k: x for k, x in shared.items() if x is not None}, screen)
    if not lined_up:
        raise no_cases(screen.account().reasons)
    forecasts, places = {}, {}
    for who, own in lined_up.items():
        for column, p in long.forecasts.items():
            name = who if len(long.forecasts) == 1 else f"{who}: {column}"
            forecasts[name], places[name] = p[own], long.places[column].take(own)
    first = long.take(next(iter(lined_up.values())))
    return replace(first, forecasts=forecasts, places=places)


def _pivot(
    forecaster: Table, case: Table, shared: Mapping[str, Array], screen: Screen
) -> dict[str, Ints]:
    """Each forecaster's rows, lined up on the cases that all of them forecast.

    The rows of one case must agree on the ``shared`` values. Cases keep their order.
    """
    who, labels = forecaster.categories(forecaster.names[0])
    screen.remarks += spelling_notes(forecaster.names[0], labels)
    cases = case.groups(case.names)
    rows = np.flatnonzero(~screen.gone)
    first = np.unique(who[rows], return_index=True)[1]
    present = who[rows[np.sort(first)]]

    def of_cases(bad: Ints) -> Bools:
        return np.isin(cases, cases[bad]) & ~screen.gone

    rows = rows[np.lexsort((who[rows], cases[rows]))]
    before, after = rows[:-1], rows[1:]
    same_case = cases[before] == cases[after]

    def reject(clash: Bools, reason: str, fault: str, cause: str) -> None:
        def problem(_: Bools) -> str:
            pair = np.sort([before[clash][0], after[clash][0]])
            both = screen.table.take(pair)
            differ = [repr(name) for name in both if len(set(both.categories(name)[0])) > 1]
            return (
                f"{forecaster.where(pair).capitalize()} {fault}. The case is named by "
                f"{listing(map(repr, case.names))}: add any column that tells cases apart to "
                "--case (case=)." + (f" These rows differ in {listing(differ)}." if differ else "")
            )

        screen.reject(of_cases(after[clash]), reason, problem, cause)

    reject(
        same_case & (who[before] == who[after]),
        "case forecast twice by one forecaster",
        "have the same forecaster and case",
        "If forecasters update their forecasts, add the time of each to --case, or keep one row "
        "for each forecaster and case, such as the last.",
    )
    for what, values in shared.items():
        reject(
            same_case & (values[before] != values[after]),
            f"case whose rows differ in {what}",
            f"are one case but differ in {what}",
            f"Every forecaster's row for a case needs the same {what}.",
        )

    rows = rows[~screen.gone[rows]]
    complete = np.bincount(cases[rows])[cases[rows]] == len(present)
    screen.drop(of_cases(rows[~complete]), UNSHARED)
    grid = rows[complete].reshape(-1, max(len(present), 1))
    grid = grid[grid.min(axis=1).argsort()]
    ranks = np.sort(present).searchsorted(present)
    lined_up = {str(labels[code]): grid[:, rank] for code, rank in zip(present, ranks, strict=True)}
    if absent := [repr(str(label)) for label in labels if str(label) not in lined_up]:
        screen.remarks.append(f"Left out, having no usable row: {listing(absent)}.")
    return lined_up
