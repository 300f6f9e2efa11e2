"""Tables with a row for each forecaster and case."""

from collections.abc import Mapping

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Bools, Ints
from propriety.data.table import Table
from propriety.forecasts.inputs.cells import DROP_ADVICE, Sieve

UNSHARED = "case that not every forecaster has"


def pivot(
    forecaster: Table, case: Table, shared: Mapping[str, Array], sieve: Sieve
) -> tuple[dict[str, Ints], list[str]]:
    """Each forecaster's rows, lined up on the cases that all of them forecast.

    Args:
        forecaster: The column that names the forecaster.
        case: The columns that name the case.
        shared: Values on which the rows of one case must agree, by what messages call them.
        sieve: The rows dropped so far. Those of cases that are not shared are added.

    Returns:
        The rows, with cases in order of first appearance, and the forecasters who have no row left.
    """
    sieve.present(forecaster)
    sieve.present(case)
    who, labels = forecaster.categories(forecaster.names[0])
    cases = case.groups(case.names)
    rows = np.flatnonzero(~sieve.gone)
    first = np.unique(who[rows], return_index=True)[1]
    present = who[rows[np.sort(first)]]

    def of_cases(bad: Ints) -> Bools:
        return np.isin(cases, cases[bad]) & ~sieve.gone

    rows = rows[np.lexsort((who[rows], cases[rows]))]
    before, after = rows[:-1], rows[1:]
    same_case = cases[before] == cases[after]
    named = f"The case is named by {listing(map(repr, case.names))}"

    def reject(clash: Bools, reason: str, problem: str) -> None:
        def error() -> InputError:
            pair = np.sort([before[clash][0], after[clash][0]])
            return InputError(
                f"{forecaster.where(pair).capitalize()} {problem}. {named}: add any column that "
                f"tells cases apart to --case (case=), or {DROP_ADVICE}"
            )

        sieve.reject(of_cases(after[clash]), reason, error)

    twice = same_case & (who[before] == who[after])
    reject(twice, "case forecast twice by one forecaster", "have the same forecaster and case")
    for what, values in shared.items():
        clash = same_case & (values[before] != values[after])
        reject(clash, f"case whose rows differ in {what}", f"are one case but differ in {what}")

    rows = rows[~sieve.gone[rows]]
    complete = np.bincount(cases[rows])[cases[rows]] == len(present)
    sieve.drop(of_cases(rows[~complete]), UNSHARED)
    grid = rows[complete].reshape(-1, max(len(present), 1))
    grid = grid[grid.min(axis=1).argsort()]
    ranks = np.sort(present).searchsorted(present)
    lined_up = {str(labels[code]): grid[:, rank] for code, rank in zip(present, ranks, strict=True)}
    return lined_up, [str(label) for label in labels if str(label) not in lined_up]
