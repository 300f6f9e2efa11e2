"""Population sizes with their intervals: Example 4.2 of Dawid, Lauritzen and Parry (2012)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing, require_choice
from propriety._base.threads import serial_blas
from propriety.data.alignment import check_indexes
from propriety.data.rows import Weighting
from propriety.data.table import Table
from propriety.fitting.student import tail
from propriety.population.counts import CountSizing
from propriety.population.histories import interacting, read_histories
from propriety.population.rates import Variance
from propriety.population.result import Population
from propriety.population.units import Columns, read_units


@serial_blas()  # Its threads only slow products with so few columns, and change their last bits.
def population_size(
    *,
    captures: ArrayLike | None = None,
    frequencies: Mapping[int, float] | None = None,
    data: Any = None,
    count: str | ArrayLike | None = None,
    frequency: str | ArrayLike | None = None,
    id: str | ArrayLike | None = None,
    formula: str | None = None,
    exposure: str | ArrayLike | None = None,
    by: str | ArrayLike | None = None,
    cluster: Any = None,
    occasions: int | None = None,
    lists: str | Sequence[str] | None = None,
    interactions: str | Sequence[str | Sequence[str]] | None = None,
    mistyped: bool = False,
    per_catch: bool = False,
    variance: Variance = "jackknife",
    bootstrap: int | None = None,
    level: float = 0.95,
    seed: int | None = 0,
    invalid: Literal["refuse", "drop"] = "refuse",
) -> Population:
    """Estimate the size of a closed population from how often each unit was caught.

    Estimates stand side by side: ``pair``, the paper's (11); ``ml``, the truncated likelihood;
    ``zelterman``; ``chao``; and the ``one-inflated`` ones, which do not trust single captures.
    Score tests ask whether units differ in catchability, and whether single captures are in excess.
    If so the result leads with Chao's lower bound, and ``at_least`` is one that holds either way.
    With ``lists`` the estimates are ``equal``, ``independent`` and ``interactions``.

    Args:
        captures: The times that each unit was caught. Give this, ``frequencies`` or ``data``.
        frequencies: The number of units caught once, twice and so on, as ``{1: f1, 2: f2}``.
        data: A table. The next arguments name its columns, or are arrays with a value a row.
        count: The times caught.
        frequency: How many units each row stands for. 1 says that no column does.
        id: The unit, in a log with a row a capture. With ``count``, a unit's counts are added.
        formula: Covariates of the log of the capture rate, such as ``"gender + age"``.
        exposure: Each unit's time at risk.
        by: Strata to size separately. Without a formula, each has its own rate.
        cluster: Groups of units, such as households, that may be caught together; as in ``fit``.
        occasions: The number of occasions, if a unit can be caught at most once on each.
        lists: In place of ``count``, a column of 0 and 1 for each list or occasion.
        interactions: Pairs of lists that may depend on each other, such as ``["a:b"]``; or "all".
        mistyped: Whether some single captures are mistyped ids, and so no real units.
        per_catch: Add the paper's c/θ, captures over the ``pair`` rate, as the method ``catch``.
        variance: That of the coefficients: the ``"jackknife"`` with Student's t, the
            ``"sandwich"``, or for ``ml``, ``zelterman`` and ``chao`` the inverse information of
            the ``"likelihood"``.
        bootstrap: Give percentile intervals from so many resamples, in place of log-normal ones.
        level: The coverage of the intervals.
        seed: Fixes the resamples.
        invalid: Whether to refuse rows with a bad count or a missing value, or to drop them.

    Raises:
        InputError: The data are not capture counts.
        EstimateError: No method has an estimate, as when no unit was caught again.

    Examples:
        >>> import propriety as pr
        >>> found = pr.population_size(frequencies={1: 1645, 2: 183, 3: 37, 4: 13, 5: 1, 6: 1})
        >>> round(found["pair"].size), found.lead.method, round(found.lead.size)
        (7530, 'chao', 9274)
    """
    tail(level)
    require_choice("variance", variance, ("jackknife", "sandwich", "likelihood"))
    require_choice("invalid", invalid, ("refuse", "drop"))
    table, implied = _table(captures, frequencies, data)
    roles = {"count": count, "frequency": frequency, "id": id, "exposure": exposure, "by": by}
    if twice := [role for role in implied if roles[role] is not None]:
        raise InputError(f"{twice[0]}= names a column of data=, and there is none.")
    ways = Weighting(cluster=cluster).ways(table)
    specs = {f"cluster {i}.{j}": x for i, way in enumerate(ways) for j, x in enumerate(way)}
    table, names = _named(table, roles | implied | specs)
    clusters = [[names.pop(f"cluster {i}.{j}") for j in range(len(x))] for i, x in enumerate(ways)]
    if lists is not None:
        given = names | {"formula": formula, "occasions": occasions, "bootstrap": bootstrap}
        given |= {"frequency": None, "mistyped": mistyped or None, "per-catch": per_catch or None}
        _refuse(given, "--lists (lists=)")
        weighting = Weighting(frequency=names["frequency"], cluster=clusters or None)
        return _from_lists(
            table, _each(lists), _each(interactions or ()), weighting, invalid, level
        )
    if interactions:
        raise InputError("Interactions join lists. Name those with --lists A,B,C (lists=).")
    least = 2 + mistyped
    if occasions is not None and not (
        isinstance(occasions, int | np.integer) and occasions >= least
    ):
        raise InputError(f"occasions must be a whole number, {least} or more, not {occasions!r}.")
    if per_catch:
        _refuse({"occasions": occasions, "mistyped": mistyped or None}, "--per-catch (per_catch=)")
    columns = Columns(**names, formula=formula, invalid=invalid, cluster=clusters)
    units = read_units(table, replace(columns, occasions=occasions, mistyped=mistyped))
    if per_catch and (not units.layout.constant or units.strata):
        raise InputError("--per-catch is for one rate, with no formula, exposure or strata.")
    return CountSizing(units, per_catch, variance, bootstrap, level, seed).population()


def _from_lists(
    table: Table,
    lists: Sequence[str],
    interactions: Sequence[str | Sequence[str]],
    weighting: Weighting,
    invalid: str,
    level: float,
) -> Population:
    """The models of the lists, and the test of whether units differ in their numbers of lists."""
    from propriety.population.lists import size_from_lists

    histories = read_histories(table, lists, weighting, invalid)
    found = size_from_lists(histories, interacting(table, histories.names, interactions), level)
    rows = histories.rows
    sums = {"lists": histories.codes.sum(axis=1)[histories.kind], "units": rows.frequency}
    ways = {str(place): way for place, way in enumerate(rows.ways)}
    given = Columns("lists", "units", None, None, None, None, invalid, [[x] for x in ways])
    units = read_units(Table.of(sums | ways), replace(given, occasions=len(lists)))
    return replace(found, heterogeneity=CountSizing(units).heterogeneity())


def _each(given: Any) -> list[Any]:
    return [name.strip() for name in given.split(",")] if isinstance(given, str) else list(given)


def _refuse(options: Mapping[str, Any], what: str) -> None:
    if given := [f"--{name}" for name, value in options.items() if value is not None]:
        raise InputError(f"{what} cannot be used with {listing(given)}.")


def _table(captures: Any, frequencies: Any, data: Any) -> tuple[Table, dict[str, str]]:
    """The one form of data that was given, and the roles of columns that it implies."""
    forms = {"captures": captures, "frequencies": frequencies, "data": data}
    given = [name for name, value in forms.items() if value is not None]
    if len(given) != 1:
        raise InputError(
            f"Give one of captures=, frequencies= and data=, not {listing(given) or 'none'}."
        )
    if data is not None:
        return Table.of(data), {}
    if isinstance(captures, Mapping):
        raise InputError(
            "captures is a list with a count for each unit, such as list(counter.values()). Give a "
            "frequency table as frequencies=."
        )
    if captures is not None:
        return Table.of({"captures": captures}), {"count": "captures"}
    if not hasattr(frequencies, "items"):
        raise InputError("frequencies must map each count to its units, such as {1: 164, 2: 18}.")
    pairs = dict(frequencies.items())
    table = Table.of({"captures": list(pairs), "frequencies": list(pairs.values())})
    return table, {"count": "captures", "frequency": "frequencies"}


def _named(table: Table, roles: Mapping[str, Any]) -> tuple[Table, dict[str, Any]]:
    """The table with a column for each role that was given as an array, and every role's name."""
    arrays = {role: spec for role, spec in roles.items() if not isinstance(spec, str | int | None)}
    check_indexes(table, *arrays.values())
    names = {role: f"({role})" for role in arrays}
    added = {names[role]: table.column(spec, role)._column(role) for role, spec in arrays.items()}
    return table._like(table._columns | added), {**roles, **names}
