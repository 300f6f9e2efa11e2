"""Forecasts given as draws, or as distributions of counts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array
from propriety.data.levels import UNKNOWN
from propriety.data.table import Table
from propriety.forecasts.inputs import sources, text
from propriety.forecasts.inputs.counts import LocalWeights, ParametricCounts
from propriety.forecasts.inputs.distributions import (
    Frozen,
    NegativeBinomialForecasts,
    PoissonForecasts,
)
from propriety.forecasts.inputs.ensembles import Samples, Shares
from propriety.forecasts.inputs.forecast import Forecast
from propriety.forecasts.inputs.readers import LARGEST, Reader
from propriety.forecasts.inputs.text import AS_AN_EVENT
from propriety.forecasts.inputs.unchecked import Source


def read(reader: Reader, owner: str, source: Source) -> Forecast:
    """One forecaster's distributions, or its chances of a number above the reader's."""
    if source.drawn:
        return _samples(reader, owner, source)
    found, above = _counts(reader, owner, source), reader.above
    return found if above is None else found.more_than(math.floor(min(max(above, -1), LARGEST)))


def _samples(reader: Reader, owner: str, source: Source) -> Forecast:
    assert source.form is not None
    fair = source.form.option
    found: Samples | Shares
    if reader.levels.labels and reader.above is None:
        codes = np.stack([_drawn_labels(reader, owner, one) for one in source.columns], axis=-1)
        hits = np.stack([(codes == k).sum(axis=1) for k in range(len(reader.levels))], axis=-1)
        size = hits.sum(axis=1, dtype=float)
        found = Shares(hits / size[:, None], size, fair)
    elif reader.above is not None:
        x = source.numbers()
        size = (~np.isnan(x)).sum(axis=1, dtype=float)
        # In the draws' own precision, so that a float32 0.3 is not above 0.3.
        found = Shares.of_event((x > reader.above).sum(axis=1), size, fair)
    else:
        found = Samples.of(source.numbers(), fair)
        off = ~np.isfinite(found.moments()[1]) & (found.size > 0)
        reader.reject(owner, off, "has draws that are not counts (0, 1, 2, ...)", AS_AN_EVENT)
    reader.screen.drop(found.size == 0, f"missing forecast from {owner}")
    cause = "Give the other draws too, or score them as they are with samples(x, fair=False)."
    reader.reject(owner, fair & (found.size == 1), "has one draw; a fair score needs two", cause)
    if (note := text.fair_scores(fair)) not in reader.screen.remarks:
        reader.screen.remarks.append(note)
    return found


def _drawn_labels(reader: Reader, owner: str, column: Table) -> Array:
    codes = reader.levels.encode(column, column.names[0])
    if (codes == UNKNOWN).any():
        needed = f"the outcomes {listing(map(repr, reader.levels), 12)}"
        good = codes != UNKNOWN
        reader.screen.require(column, good, f"forecast from {owner}", needed, gaps=False)
    return codes


def _counts(reader: Reader, owner: str, source: Source) -> Forecast:
    assert source.form is not None
    if source.kind == "distribution":
        return _distribution(reader, owner, source.form.option)
    if source.kind == "log-weights":
        return _log_weights(reader, owner, source)
    mean = reader.column(owner, source.columns[0], 0, LARGEST, "means, 0 or more")
    if source.kind == "poisson":
        return ParametricCounts(PoissonForecasts(mean))
    size = reader.column(owner, source.columns[1], 1e-300, np.inf, "sizes above 0")
    size = np.minimum(size, 1e20)  # That is Poisson to 1e-16.
    return ParametricCounts(NegativeBinomialForecasts(mean, size))


def _distribution(reader: Reader, owner: str, given: Any) -> Forecast:
    table = reader.screen.table
    if hasattr(type(given), "distribution"):
        if not table.names:
            raise InputError("A fit makes its forecasts from a table: give that as data=.")
        given = given.distribution(table)
    if isinstance(given, Forecast) or hasattr(given, "take"):
        found = given if isinstance(given, Forecast) else ParametricCounts(given)
        if len(found) == 1:
            found = found.take(np.zeros(len(table), np.intp))
        table.column(np.empty(len(found), bool), owner)  # Refuses another length.
        if isinstance(found, ParametricCounts):
            reader.screen.drop(np.isnan(found.moments()[0]), f"missing forecast from {owner}")
        return found
    family, parameters = _frozen(owner, given)
    values = {}
    for name, spec in parameters.items():
        column = sources.parameter(table, spec, f"{owner}: {name}")
        values[name] = reader.column(owner, column, -np.inf, np.inf, "numbers")
    reader.reject(
        owner, np.not_equal(values["loc"] % 1, 0), text.OFF_THE_INTEGERS, text.COUNTS_ONLY
    )
    least = family.support(**values)[0]
    reader.reject(owner, np.isnan(least), f"has parameters that {family.name} does not allow")
    reader.reject(owner, least < 0, "gives probability to negative numbers", text.COUNTS_ONLY)
    if family.name == "poisson" and not values["loc"].any():
        reader.reject(owner, np.asarray(values["mu"] > LARGEST), "has a mean above 2^53")
        return ParametricCounts(PoissonForecasts(values["mu"]))
    if family.name == "nbinom" and not values["loc"].any():
        size, p = values["n"], values["p"]
        return ParametricCounts(NegativeBinomialForecasts(size * (1 - p) / p, size))
    return ParametricCounts(Frozen(family, values))


def _log_weights(reader: Reader, owner: str, source: Source) -> Forecast:
    assert source.form is not None
    if reader.above is not None:
        LocalWeights(reader.outcome, np.empty((0, 3))).probabilities()
    function, y = source.form.option, reader.outcome
    values = [reader.column(owner, x, -np.inf, np.inf, "numbers") for x in source.columns]
    counts = np.maximum(y[:, None] + np.arange(-1, 2), 0)
    if callable(function):
        near = np.transpose([function(k, *values) for k in counts.T])
    else:
        near = np.array([[one(k) for k in ks] for one, ks in zip(function, counts, strict=False)])
    if near.shape != counts.shape or not (callable(function) or len(function) == len(y)):
        raise InputError(f"{owner!r} must give one log-weight for each of the {len(y):,} cases.")
    near = near.astype(float)
    reader.reject(owner, ~(near.max(axis=1) < np.inf), "gives a log-weight of NaN or +inf")
    return LocalWeights(y, near)


def _frozen(owner: str, given: Any) -> tuple[Any, dict[str, Any]]:
    """A frozen SciPy distribution's family, and its parameters by name."""
    from scipy import stats

    if isinstance(given, stats.rv_discrete) and not given.shapes:
        given = given()
    family = getattr(given, "dist", None)
    listed = np.asarray(getattr(family, "xk", 0))
    if isinstance(family, stats.rv_continuous) or (listed % 1).any():
        raise InputError(f"{owner!r} {text.OFF_THE_INTEGERS}. {text.COUNTS_ONLY}")
    if not isinstance(family, stats.rv_discrete):
        raise InputError(
            f"{owner!r} must be a discrete distribution with its parameters, such as "
            f"scipy.stats.poisson(means), but it is {given!r:.60}."
        )
    names = [*(family.shapes or "").replace(",", " ").split(), "loc"]
    return family, {"loc": 0} | dict(zip(names, given.args, strict=False)) | given.kwds
