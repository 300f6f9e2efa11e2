"""Population sizes with their intervals: Example 4.2 of Dawid, Lauritzen and Parry (2012)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing, require_choice
from propriety._base.types import Floats
from propriety.data.alignment import check_indexes
from propriety.data.table import Table
from propriety.fitting.result import tail
from propriety.models.counts.frequencies import sketch, tally
from propriety.population import text
from propriety.population.heterogeneity import score_test
from propriety.population.intervals import (
    Variance,
    log_normal,
    rate_covariance,
    require_resamples,
    resampled,
)
from propriety.population.methods import METHODS, NoRateError, Rates, fit_rates
from propriety.population.result import Estimate, Population, Size
from propriety.population.units import Columns, Units, read_units

_UNDERDISPERSED = -2.33  # The lower 1% point of the test's statistic.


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
    per_catch: bool = False,
    variance: Variance = "jackknife",
    bootstrap: int | None = None,
    level: float = 0.95,
    seed: int | None = 0,
    invalid: Literal["refuse", "drop"] = "refuse",
) -> Population:
    """Estimate the size of a closed population from how often each unit was caught.

    Four estimates stand side by side: ``pair``, the paper's (11); ``ml``, the truncated Poisson
    likelihood; ``zelterman``; and ``chao``. A score test asks whether units differ in catchability.
    If they do, the first two run too low, and the result leads with Chao's lower bound.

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
        EstimateError: No method has an estimate, as when no unit was caught twice.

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
    table, names = _named(table, roles | implied)
    units = read_units(table, Columns(**names, formula=formula, invalid=invalid))
    if per_catch and (not units.layout.constant or units.strata):
        raise InputError("c/θ (--per-catch) is for one rate, with no formula, exposure or strata.")

    if bootstrap is not None:
        require_resamples(units, bootstrap, level)

    estimates, failures, notes, test = [], [], list(units.notes), None
    for name, method in METHODS.items():
        if name == "catch" and not per_catch:
            continue
        assumes = text.assumes(name, bool(units.design.sources))
        try:
            rates = fit_rates(method, units, units.frequency)
        except NoRateError as error:
            estimates.append(Estimate(method=name, assumes=assumes, reason=error.reason))
            failures.append(error)
            continue
        if name == "ml":
            test = score_test(units, rates)
            notes += _extrapolation(units, rates)
        spread = rate_covariance(method, rates, variance)
        sizes = [log_normal(method, rates, spread, units, part, level) for part in units.parts()]
        if bootstrap is not None:
            sizes, remarks = resampled(method, units, sizes, bootstrap, level, seed)
            notes += [f"{name}: {remark}" for remark in remarks]
        estimates.append(_estimate(name, assumes, units, rates, spread.matrix, sizes))
    if len(failures) == len(estimates):
        raise failures[0]
    if test is not None and test.statistic < _UNDERDISPERSED:
        notes.append(text.UNDERDISPERSED)
    return Population(
        observed=round(units.frequency.sum()),
        dropped=units.dropped,
        frequencies=tally(units.y, units.frequency),
        estimates=tuple(estimates),
        heterogeneity=test,
        covariates=tuple(units.design.sources),
        interval="log-normal" if bootstrap is None else "bootstrap",
        level=level,
        variance=variance,
        notes=tuple(notes),
    )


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


def _extrapolation(units: Units, rates: Rates) -> list[str]:
    row = int(rates.unseen.argmax())
    if rates.unseen[row] < max(0.2 * units.frequency @ rates.unseen, 100):
        return []
    return [text.leans_on_one(units.table.where([row]), rates.unseen[row])]


def _estimate(
    name: str, assumes: str, units: Units, rates: Rates, covariance: Floats, sizes: list[Size]
) -> Estimate:
    whole, theta, rate = sizes[0], rates.coefficients, None
    coefficients = {}
    if theta is not None:
        errors = np.sqrt(np.maximum(np.diag(covariance), 0.0))
        pairs = zip(theta.tolist(), errors.tolist(), strict=True)
        coefficients = dict(zip(units.design.names, pairs, strict=True))
        rate = None if units.design.sources else math.exp(theta[0] + METHODS[name].shift)
    return Estimate(
        method=name,
        assumes=assumes,
        rate=rate,
        size=whole.size,
        se=whole.se,
        lower=whole.lower,
        upper=whole.upper,
        coefficients=coefficients,
        strata=dict(zip(units.strata, sizes[1:], strict=True)),
        sketch=sketch(np.column_stack([rates.rate, units.frequency])),
    )
