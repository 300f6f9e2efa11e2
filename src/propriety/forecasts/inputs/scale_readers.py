"""Forecasts given as logits, weights or odds, or with options that differ by case."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Array, Floats
from propriety.data.screening import within
from propriety.forecasts.inputs import text
from propriety.forecasts.inputs.forecast import Forecast, as_forecast
from propriety.forecasts.inputs.readers import IMPOSSIBLE, Reader
from propriety.forecasts.inputs.scales import LogOdds, LogWeights, Ragged, shin
from propriety.forecasts.inputs.unchecked import Source
from propriety.rules.inputs import SUM_TOLERANCE
from propriety.rules.simplex import normalised


def read(reader: Reader, owner: str, source: Source) -> Floats | Forecast:
    """One forecaster's distributions over the outcomes' labels."""
    if (reader.ragged or source.ragged) and len(source.columns) > 1:
        return _ragged(reader, owner, source)
    return {"odds": _odds, "weights": _weights}.get(source.kind, _logarithms)(reader, owner, source)


def _ragged(reader: Reader, owner: str, source: Source) -> Forecast:
    offered = np.stack([~x.missing(x.names[0]) for x in source.columns], axis=-1)
    blank = np.where(offered.any(axis=1), IMPOSSIBLE.get(source.kind, 0.0), np.nan)
    filled = tuple(
        x.column(np.where(own, x.numbers(name), blank), name)
        for x, name, own in zip(source.columns, source.names, offered.T, strict=True)
    )
    whole = replace(reader, ragged=False).read(owner, Source(filled, form=source.form))
    codes = reader.outcome.astype(np.intp).clip(0, offered.shape[1] - 1)
    reader.reject(owner, ~offered[np.arange(len(codes)), codes], "does not offer the outcome")
    return Ragged(as_forecast(whole), offered)


def _logarithms(reader: Reader, owner: str, source: Source) -> Forecast:
    if len(source.columns) == 1 and source.kind == "logits":
        t = reader.column(owner, source.columns[0], -np.inf, np.inf, "log-odds")
        if len(t) >= 30 and not ((t < 0).any() or (t > 1).any()) and not np.isnan(t).all():
            kept = ~reader.screen.gone
            if _better_as_probabilities(t[kept], reader.outcome[kept]):
                raise InputError(text.logits_contradicted(owner))
            reader.screen.remarks.append(text.logits_in_doubt(owner))
        return LogOdds(t)
    if len(source.columns) == 1:
        z = reader.column(owner, source.columns[0], -np.inf, 0, "logarithms of probabilities")
        return LogOdds(z - np.log(-np.expm1(z)))
    z = reader.values(owner, source, -np.inf, float(np.finfo(np.float32).max), "logits")
    head = z[:1000][~reader.screen.gone[:1000]]
    if len(head) > 2 and (head >= 0).all() and (abs(head.sum(1) - 1) <= SUM_TOLERANCE).all():
        raise InputError(
            f"The values of {owner!r} are not negative and each row sums to 1, so they are "
            "probabilities and not logits. Give them as they are."
        )
    if not within(z[:, 0], -float(np.finfo(np.float32).max), np.inf):
        reader.reject(owner, z.max(axis=1) == -np.inf, "gives every outcome a logit of -inf")
    if z.shape[1] == 2:
        return LogOdds(np.subtract(z[:, 1], z[:, 0], dtype=float))
    return LogWeights(z if z.dtype in (np.float32, np.float64) else z.astype(float))


def _weights(reader: Reader, owner: str, source: Source) -> Floats:
    if len(source.columns) == 1:
        raise InputError(f"The weights of {owner!r} need a column for each outcome.")
    w = reader.values(owner, source, 0, np.finfo(float).max, "weights, 0 or more").astype(float)
    top = w.max(axis=1, keepdims=True)
    reader.reject(owner, top[:, 0] == 0, "gives every outcome a weight of 0")
    return normalised(np.ldexp(w, -np.frexp(top)[1]))  # Exact, and the sum cannot overflow.


def _odds(reader: Reader, owner: str, source: Source) -> Floats:
    assert source.form is not None
    needed = "decimal odds, 1 or more"
    implied = 1 / reader.values(owner, source, 1, np.inf, needed).astype(float)
    if implied.shape[1] == 1:
        reader.screen.remarks.append(text.margin_unknown(owner))
        return np.asarray(implied[:, 0])
    book = implied.sum(axis=1)
    # The best prices of several bookmakers may fall a little short of 1, but not by this much.
    cause = "An outcome's column may be absent."
    reader.reject(owner, book < 0.9, "has odds whose reciprocals sum to less than 0.9", cause)
    if len(kept := book[~reader.screen.gone]):
        reader.screen.remarks.append(text.margin(owner, kept - 1, source.form.option))
    return shin(implied) if source.form.option == "shin" else normalised(implied)


def _better_as_probabilities(t: Floats, happened: Array) -> bool:
    """Whether values have a better Brier score as they are than as log-odds, by 3 standard errors.

    Outcomes that are all alike say nothing, since they may only stand in for unknown ones.
    """
    if happened.all() or not happened.any():
        return False
    gain = np.square(LogOdds(t).chance() - happened) - np.square(t - happened)
    return bool(gain.mean() * math.sqrt(len(gain)) > 3 * gain.std())
