"""Each form of forecast, checked and made a ``Forecast``. The screen hears of each unfit row."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.types import Array, Bools, Floats
from propriety.data.levels import UNKNOWN, Levels
from propriety.data.screening import Screen, within
from propriety.data.table import Table
from propriety.forecasts.inputs import cells, forms, sources, text
from propriety.forecasts.inputs.counts import AS_AN_EVENT, LocalWeights, ParametricCounts
from propriety.forecasts.inputs.distributions import (
    Frozen,
    NegativeBinomialForecasts,
    PoissonForecasts,
)
from propriety.forecasts.inputs.ensembles import Samples, Shares
from propriety.forecasts.inputs.forecast import Forecast, as_forecast
from propriety.forecasts.inputs.scales import LogOdds, LogWeights, Ragged, shin
from propriety.forecasts.inputs.unchecked import Source
from propriety.rules.inputs import SUM_TOLERANCE
from propriety.rules.simplex import normalised

LARGEST = 2.0**53
# What each scale gives to an outcome that cannot happen.
IMPOSSIBLE = {"logits": -np.inf, "log-probabilities": -np.inf, "odds": np.inf}


@dataclass(frozen=True)
class Reader:
    """Reads one forecaster after another against the same outcomes.

    Attributes:
        screen: Hears of the unfit rows.
        outcome: As in ``Cases``.
        levels: The outcomes' labels; none for counts.
        above: The number whose passing is the event, if forecasts are of numbers.
        percent: Whether probabilities are percentages.
        ragged: Whether a blank cell is an outcome that the case did not offer.
        chosen: Whether the columns were chosen for the user.
    """

    screen: cells.CaseScreen
    outcome: Array
    levels: Levels
    above: float | None = None
    percent: bool = False
    ragged: bool = False
    chosen: bool = False

    def read(self, owner: str, source: Source) -> Floats | Forecast:
        """One forecaster's distributions. The rows that the screen drops may hold anything."""
        with np.errstate(all="ignore"):
            if source.kind == "samples":
                return self._samples(owner, source)
            if source.kind in forms.COUNTS:
                found = self._counts(owner, source)
                return (
                    found
                    if self.above is None
                    else found.more_than(math.floor(min(max(self.above, -1), LARGEST)))
                )
            if (self.ragged or source.ragged) and len(source.columns) > 1:
                return self._ragged(owner, source)
            if source.form is None:
                return cells.probabilities(
                    self.screen, source, self.outcome, owner, self.percent, self.chosen
                )
            if source.kind in ("logits", "log-probabilities"):
                return self._logarithms(owner, source)
            return (
                self._odds(owner, source) if source.kind == "odds" else self._weights(owner, source)
            )

    def read_apart(
        self, found: dict[str, Source]
    ) -> tuple[dict[str, Any], dict[str, Bools], dict[str, int]]:
        """Forecasters who may skip cases: their forecasts, their answers, and the invalid ones.

        Only the rows that nobody answered are dropped.
        """
        forecasts, answered, unusable = {}, {}, {}
        unanswered = np.ones(len(self.outcome), bool)
        for name, source in found.items():
            own = self.screen.apart()
            forecasts[name] = replace(self, screen=own).read(name, source)
            answered[name] = ~own.gone
            unanswered &= own.gone
            if count := own.account().reasons.get(reason := f"invalid forecast from {name}"):
                unusable[reason] = count
        self.screen.drop(unanswered, "no forecast")
        return forecasts, answered, unusable

    def _values(self, owner: str, source: Source, low: float, high: float, needed: str) -> Array:
        """The columns side by side, (n, K), of which each cell must lie in this range."""
        if source.matrix is not None and within(source.matrix, low, high):
            return source.matrix
        return np.stack([self._column(owner, x, low, high, needed) for x in source.columns], -1)

    def _column(self, owner: str, column: Table, low: float, high: float, needed: str) -> Floats:
        x = column.numbers(column.names[0], strict=False)
        if not within(x, low, high):
            self.screen.require(column, (x >= low) & (x <= high), f"forecast from {owner}", needed)
        return x

    def _reject(self, owner: str, rows: Bools, fault: str, cause: str = "") -> None:
        self.screen.reject(
            rows,
            f"invalid forecast from {owner}",
            lambda bad: f"On {self.screen.table.where(bad)}, {owner!r} {fault}.",
            cause,
        )

    def _ragged(self, owner: str, source: Source) -> Forecast:
        offered = np.stack([~x.missing(x.names[0]) for x in source.columns], axis=-1)
        blank = np.where(offered.any(axis=1), IMPOSSIBLE.get(source.kind, 0.0), np.nan)
        filled = tuple(
            x.column(np.where(own, x.numbers(name), blank), name)
            for x, name, own in zip(source.columns, source.names, offered.T, strict=True)
        )
        whole = replace(self, ragged=False).read(owner, Source(filled, form=source.form))
        codes = self.outcome.astype(np.intp).clip(0, offered.shape[1] - 1)
        self._reject(owner, ~offered[np.arange(len(codes)), codes], "does not offer the outcome")
        return Ragged(as_forecast(whole), offered)

    def _logarithms(self, owner: str, source: Source) -> Forecast:
        if len(source.columns) == 1 and source.kind == "logits":
            t = self._column(owner, source.columns[0], -np.inf, np.inf, "log-odds")
            if len(t) >= 30 and not ((t < 0).any() or (t > 1).any()) and not np.isnan(t).all():
                kept = ~self.screen.gone
                if _better_as_probabilities(t[kept], self.outcome[kept]):
                    raise InputError(text.logits_contradicted(owner))
                self.screen.remarks.append(text.logits_in_doubt(owner))
            return LogOdds(t)
        if len(source.columns) == 1:
            z = self._column(owner, source.columns[0], -np.inf, 0, "logarithms of probabilities")
            return LogOdds(z - np.log(-np.expm1(z)))
        z = self._values(owner, source, -np.inf, float(np.finfo(np.float32).max), "logits")
        head = z[:1000][~self.screen.gone[:1000]]
        if len(head) > 2 and (head >= 0).all() and (abs(head.sum(1) - 1) <= SUM_TOLERANCE).all():
            raise InputError(
                f"The values of {owner!r} are not negative and each row sums to 1, so they are "
                "probabilities and not logits. Give them as they are."
            )
        if not within(z[:, 0], -float(np.finfo(np.float32).max), np.inf):
            self._reject(owner, z.max(axis=1) == -np.inf, "gives every outcome a logit of -inf")
        if z.shape[1] == 2:
            return LogOdds(np.subtract(z[:, 1], z[:, 0], dtype=float))
        return LogWeights(z if z.dtype in (np.float32, np.float64) else z.astype(float))

    def _weights(self, owner: str, source: Source) -> Floats:
        if len(source.columns) == 1:
            raise InputError(f"The weights of {owner!r} need a column for each outcome.")
        w = self._values(owner, source, 0, np.finfo(float).max, "weights, 0 or more").astype(float)
        top = w.max(axis=1, keepdims=True)
        self._reject(owner, top[:, 0] == 0, "gives every outcome a weight of 0")
        return normalised(np.ldexp(w, -np.frexp(top)[1]))  # Exact, and the sum cannot overflow.

    def _odds(self, owner: str, source: Source) -> Floats:
        assert source.form is not None
        needed = "decimal odds, 1 or more"
        implied = 1 / self._values(owner, source, 1, np.inf, needed).astype(float)
        if implied.shape[1] == 1:
            self.screen.remarks.append(text.margin_unknown(owner))
            return np.asarray(implied[:, 0])
        book = implied.sum(axis=1)
        # The best prices of several bookmakers may fall a little short of 1, but not by this much.
        cause = "An outcome's column may be absent."
        self._reject(owner, book < 0.9, "has odds whose reciprocals sum to less than 0.9", cause)
        if len(kept := book[~self.screen.gone]):
            self.screen.remarks.append(text.margin(owner, kept - 1, source.form.option))
        return shin(implied) if source.form.option == "shin" else normalised(implied)

    def _samples(self, owner: str, source: Source) -> Forecast:
        assert source.form is not None
        fair = source.form.option
        found: Samples | Shares
        if self.levels.labels and self.above is None:
            codes = np.stack([self._drawn_labels(owner, one) for one in source.columns], axis=-1)
            hits = np.stack([(codes == k).sum(axis=1) for k in range(len(self.levels))], axis=-1)
            size = hits.sum(axis=1, dtype=float)
            found = Shares(hits / size[:, None], size, fair)
        elif self.above is not None:
            x = source.numbers()
            size = (~np.isnan(x)).sum(axis=1, dtype=float)
            # In the draws' own precision, so that a float32 0.3 is not above 0.3.
            found = Shares.of_event((x > self.above).sum(axis=1), size, fair)
        else:
            found = Samples.of(source.numbers(), fair)
            off = ~np.isfinite(found.moments()[1]) & (found.size > 0)
            self._reject(owner, off, "has draws that are not counts (0, 1, 2, ...)", AS_AN_EVENT)
        self.screen.drop(found.size == 0, f"missing forecast from {owner}")
        cause = "Give the other draws too, or score them as they are with samples(x, fair=False)."
        self._reject(owner, fair & (found.size == 1), "has one draw; a fair score needs two", cause)
        if (note := text.fair_scores(fair)) not in self.screen.remarks:
            self.screen.remarks.append(note)
        return found

    def _drawn_labels(self, owner: str, column: Table) -> Array:
        codes = self.levels.encode(column, column.names[0])
        if (codes == UNKNOWN).any():
            needed = f"the outcomes {listing(map(repr, self.levels), 12)}"
            good = codes != UNKNOWN
            self.screen.require(column, good, f"forecast from {owner}", needed, gaps=False)
        return codes

    def _counts(self, owner: str, source: Source) -> Forecast:
        assert source.form is not None
        if source.kind == "distribution":
            return self._distribution(owner, source.form.option)
        if source.kind == "log-weights":
            return self._log_weights(owner, source)
        mean = self._column(owner, source.columns[0], 0, LARGEST, "means, 0 or more")
        if source.kind == "poisson":
            return ParametricCounts(PoissonForecasts(mean))
        size = self._column(owner, source.columns[1], 1e-300, np.inf, "sizes above 0")
        return ParametricCounts(
            NegativeBinomialForecasts(mean, np.minimum(size, 1e20))
        )  # That is Poisson to 1e-16.

    def _distribution(self, owner: str, given: Any) -> Forecast:
        table = self.screen.table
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
                self.screen.drop(np.isnan(found.moments()[0]), f"missing forecast from {owner}")
            return found
        family, parameters = _frozen(owner, given)
        values = {}
        for name, spec in parameters.items():
            column = sources.parameter(table, spec, f"{owner}: {name}")
            values[name] = self._column(owner, column, -np.inf, np.inf, "numbers")
        self._reject(
            owner, np.not_equal(values["loc"] % 1, 0), text.OFF_THE_INTEGERS, text.COUNTS_ONLY
        )
        least = family.support(**values)[0]
        self._reject(owner, np.isnan(least), f"has parameters that {family.name} does not allow")
        self._reject(owner, least < 0, "gives probability to negative numbers", text.COUNTS_ONLY)
        if family.name == "poisson" and not values["loc"].any():
            self._reject(owner, np.asarray(values["mu"] > LARGEST), "has a mean above 2^53")
            return ParametricCounts(PoissonForecasts(values["mu"]))
        if family.name == "nbinom" and not values["loc"].any():
            size, p = values["n"], values["p"]
            return ParametricCounts(NegativeBinomialForecasts(size * (1 - p) / p, size))
        return ParametricCounts(Frozen(family, values))

    def _log_weights(self, owner: str, source: Source) -> Forecast:
        assert source.form is not None
        if self.above is not None:
            LocalWeights(self.outcome, np.empty((0, 3))).probabilities()
        function, y = source.form.option, self.outcome
        values = [self._column(owner, x, -np.inf, np.inf, "numbers") for x in source.columns]
        counts = np.maximum(y[:, None] + np.arange(-1, 2), 0)
        if callable(function):
            near = np.transpose([function(k, *values) for k in counts.T])
        else:
            near = np.array(
                [[one(k) for k in ks] for one, ks in zip(function, counts, strict=False)]
            )
        if near.shape != counts.shape or not (callable(function) or len(function) == len(y)):
            raise InputError(
                f"{owner!r} must give one log-weight for each of the {len(y):,} cases."
            )
        near = near.astype(float)
        self._reject(owner, ~(near.max(axis=1) < np.inf), "gives a log-weight of NaN or +inf")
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


def of_numbers(truth: Source, found: dict[str, Source], named: bool, above: Any) -> bool:
    """Whether the outcomes are to be read as numbers, and not as labels.

    ``named`` says that the user gave labels or an event. Draws and outcomes that are all 0 or 1
    are those of an event.
    """
    counted = [name for name, one in found.items() if one.kind in forms.COUNTS]
    drawn = [one for one in found.values() if one.kind == "samples"]
    listed = {n: one for n, one in found.items() if n not in counted and one.kind != "samples"}
    if above is not None:
        listed = {name: one for name, one in listed.items() if len(one.columns) > 1}
    if counted and (listed or named or len(truth.columns) > 1):
        other = f"{listing(map(repr, listed))} cannot" if listed else "labels and events do not"
        raise InputError(
            f"{counted[0]!r} forecasts the counts 0, 1, 2, ..., so {other} go with it. "
            + AS_AN_EVENT
        )
    if counted and not isinstance(above, float | None):
        raise InputError(
            f"--above (above=) must be a number for forecasts of counts, not {above!r}."
        )
    if counted or listed or named or len(truth.columns) > 1:
        return bool(counted)
    if (drawn or above is not None) and truth.columns[0].kind(truth.names[0]) in (
        "text",
        "boolean",
    ):
        return False
    if above is not None or not drawn:
        return isinstance(above, float)
    every = [truth.columns[0].numbers(truth.names[0], strict=False), *(x.numbers() for x in drawn)]
    return any(((x != 0) & (x != 1) & ~np.isnan(x)).any() for x in every)


def numeric_outcomes(screen: Screen, truth: Source, above: float | None) -> tuple[Array, Levels]:
    """The outcomes as counts, or as whether they are above a number."""
    (column,), (name,) = truth.columns, truth.names
    y = column[name]
    if above is None and y.dtype.kind in "iu" and within(y, 0, LARGEST):
        return y.astype(np.int64, copy=False), Levels(())
    y = y if y.dtype.kind == "f" and above is not None else column.numbers(name, strict=False)
    if above is not None:
        screen.require(column, ~np.isnan(y), "outcome", "numbers")
        return y > above, Levels((0, 1))
    good = (y >= 0) & (y <= LARGEST) & (y == np.floor(y))
    screen.require(column, good, "outcome", "counts (0, 1, 2, ...)", cause=AS_AN_EVENT)
    return np.where(good, y, 0).astype(np.int64), Levels(())


def _better_as_probabilities(t: Floats, happened: Array) -> bool:
    """Whether values have a better Brier score as they are than as log-odds, by 3 standard errors.

    Outcomes that are all alike say nothing, since they may only stand in for unknown ones.
    """
    if happened.all() or not happened.any():
        return False
    gain = np.square(LogOdds(t).chance() - happened) - np.square(t - happened)
    return bool(gain.mean() * math.sqrt(len(gain)) > 3 * gain.std())
