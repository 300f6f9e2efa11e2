"""Fitting maps of log-weights z, by minimising any smooth rule.

| Method | The new log-weights |
|---|---|
| temperature | z/T |
| offsets | z/T + v |
| matrix | (I + A)z/T + v, with T fitted first, z normalised, and ridges on A and v |
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.limits import require_memory
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Bools, Floats
from propriety.fitting.cliques import Totals
from propriety.fitting.minimise import minimise
from propriety.fitting.objective import Descent, Objective, Search
from propriety.forecasts.inputs.forecast import Forecast
from propriety.rules.base import NOT_ASKED, Rule, observed
from propriety.rules.categorical import Log, log

Method: TypeAlias = Literal["temperature", "offsets", "matrix"]

# A finite stand-in for ln 0, whose products with a probability of 0 are 0.
_NEVER = -1e100
_LEAST_MIXED = -36.0
_CHUNK = 2**16


def centred(z: Array) -> Floats:
    """A float64 copy of log-weights, whose largest in each row is 0 and which are all finite."""
    own = np.array(z, float)
    own -= z.max(axis=1, keepdims=True)
    np.maximum(own, _NEVER, out=own)
    return own


def row_chunks(z: Array) -> list[slice]:
    """Slices of rows that fit in the cache."""
    return chunks(len(z), max(_CHUNK // z.shape[1], 32))


@dataclass(frozen=True, eq=False)
class Coefficients:
    """The numbers of a map: ``slope`` is 1/T, ``offsets`` is v, and ``matrix`` is I + A.

    A matrix sees no log-probability below ``floor``, since one near -inf would swamp the rest.
    """

    slope: float
    offsets: Floats | None = None
    matrix: Floats | None = None
    floor: float = _LEAST_MIXED

    def features(self, z: Array) -> Floats:
        """The log-probabilities after the temperature, which a matrix multiplies."""
        scaled = self.slope * centred(z)
        scaled -= np.log(np.exp(scaled).sum(axis=1, keepdims=True))
        return scaled.clip(min=self.floor)

    def __call__(self, z: Array) -> Floats:
        mapped = (
            self.slope * centred(z) if self.matrix is None else self.features(z) @ self.matrix.T
        )
        return mapped if self.offsets is None else mapped + self.offsets


class Logistic(Objective):
    """Two outcomes, whose log-odds are t + Xθ."""

    def __init__(
        self,
        y: Bools,
        t: Floats,
        design: Mapping[str, Floats],
        w: Floats,
        rule: Rule,
        ridge: float = 0,
    ) -> None:
        self.y, self.t, self.design, self.w, self.rule = y, t, design, w, rule
        self.x = np.array(list(design.values()))
        self.names, self.start = list(design), np.zeros(len(design))
        self.penalty, self.convex = ridge, rule.convex

    def totals(self, theta: Floats, order: int) -> Totals:
        def part(at: slice) -> Totals:
            x, w = self.x[:, at], self.w[at]
            own = self.rule._from_log_odds(self.y[at], self.t[at] + theta @ x, order)
            return Totals(
                float(w @ own.score),
                x @ (w * own.gradient) if order > 0 else NOT_ASKED,
                (x * (w * own.hessian)) @ x.T if order > 1 else NOT_ASKED,
            )

        return functools.reduce(operator.add, parallel_map(part, chunks(len(self.y), _CHUNK)))

    def under_log(self) -> Logistic:
        return Logistic(self.y, self.t, self.design, self.w, log, float(self.penalty))


@dataclass(eq=False)
class _Softmax(Objective):
    """Any number of outcomes. θ is the change from ``base`` in the slope or matrix, and then v."""

    y: Array
    z: Array
    w: Floats
    rule: Rule
    method: Method
    base: Coefficients
    ridge: float = 0.0

    def __post_init__(self) -> None:
        count = self.z.shape[1]
        self.names, self.convex, self.penalty = ["1/temperature"], self.rule.convex, self.ridge
        self.start = np.zeros({"temperature": 1, "offsets": 1 + count}.get(self.method, 0))
        if self.method == "matrix":
            require_memory(300.0 * count**2, f"A matrix for {count:,} outcomes")
            self.start = np.zeros(count**2 + count)
            ridges = np.where(np.eye(count, dtype=bool), count, count * (count - 1.0))
            self.penalty = np.append(ridges, np.full(count, count))
        if self.method != "temperature" or not isinstance(self.rule, Log):
            self.search = Search(tolerance=1e-11 if self.method == "matrix" else 1e-13, memory=20)

    def coefficients(self, theta: Floats) -> Coefficients:
        count = self.z.shape[1]
        offsets = None if self.method == "temperature" else theta[-count:]
        if self.method != "matrix":
            return Coefficients(self.base.slope + float(theta[0]), offsets)
        matrix = np.eye(count) + theta[:-count].reshape(count, count)
        return replace(self.base, offsets=offsets, matrix=matrix)

    def totals(self, theta: Floats, order: int) -> Totals:
        work = functools.partial(self._part, self.coefficients(theta))
        every = row_chunks(self.z)
        if self.method == "matrix":  # Each part holds a K x K gradient.
            every = chunks(len(self.z), max(every[0].stop, self.z.shape[1]))
        return functools.reduce(operator.add, parallel_map(work, every))

    def _inputs(self, at: slice) -> Floats:
        return self.base.features(self.z[at]) if self.method == "matrix" else centred(self.z[at])

    def _part(self, now: Coefficients, at: slice) -> Totals:
        y, z, w = self.y[at].astype(np.intp), self._inputs(at), self.w[at]
        mapped = now.slope * z if now.matrix is None else z @ now.matrix.T
        if now.offsets is not None:
            mapped += now.offsets
        if isinstance(self.rule, Log):
            if now.offsets is not None or now.slope < 0:
                mapped -= mapped.max(axis=1, keepdims=True)
            happened = np.arange(len(y)), y
            own, total = mapped[happened], np.exp(mapped, out=mapped).sum(axis=1)
            score = np.log(total) - own
            if self.method == "temperature":
                # In the slope, the gradient is E z - z(y) and the curvature is Var z.
                mapped *= z
                mean, square = mapped.sum(axis=1) / total, np.vecdot(mapped, z) / total
                slope, curvature = w @ (mean - z[happened]), w @ (square - mean**2)
                return Totals(float(w @ score), np.array([slope]), np.array([[curvature]]))
            gradient = np.multiply(mapped, (w / total)[:, None], out=mapped)
            gradient[happened] -= w
        else:
            score, gradient, _ = self.rule._from_log_weights(y, mapped, 1)
            gradient = gradient * w[:, None]
        return Totals(float(w @ score), self._chained(gradient, z), NOT_ASKED)

    def _chained(self, gradient: Floats, z: Floats) -> Floats:
        first = gradient.T @ z if self.method == "matrix" else np.vdot(gradient, z)
        return np.append(first, () if self.method == "temperature" else gradient.sum(axis=0))

    def descent(self, near: Floats | None, single: bool, restarted: bool) -> Descent:
        """The preconditioner is the diagonal of the log rule's curvature at ``base``."""

        def part(at: slice) -> Floats:
            p, z = np.exp(self.base.features(self.z[at])), self._inputs(at)
            spread = self.w[at, None] * p * (1 - p)
            if self.method == "matrix":
                return self._chained(spread, z**2)
            z = np.maximum(z, _LEAST_MIXED / self.base.slope)
            variance = self.w[at] @ (np.vecdot(p, z**2) - np.vecdot(p, z) ** 2)
            return np.append(variance, spread.sum(axis=0))[: len(self.start)]

        step = max(row_chunks(self.z)[0].stop, self.z.shape[1])
        diagonal = sum(parallel_map(part, chunks(len(self.z), step))) + 2 * self.penalty + 0.01
        plain = super().descent(near, single, restarted)
        return replace(plain, precondition=lambda vector: vector / diagonal)

    def under_log(self) -> _Softmax:
        return replace(self, rule=log)


class NoMapError(EstimateError):
    """No map of this kind has the least score."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """A map's numbers, and how many cases it could not use because they were called impossible."""

    coefficients: Coefficients
    impossible: int


def fit_map(
    y: Array,
    forecast: Forecast,
    weight: Floats | None,
    rule: Rule,
    method: Method,
    ridge: float = 0,
) -> Fitted:
    """The map that gives these cases the least total score.

    A ridge penalty, counted in cases of mean weight, shrinks it towards the identity map.

    Raises:
        EstimateError: The score has no minimum, or has it where forecasts are turned upside down.
    """
    z = forecast.log_weights()
    possible = observed(z, y.astype(np.intp)) > -np.inf
    w = np.ones(len(y)) if weight is None else weight / weight.max()
    w = w / w.mean()
    if not possible.all():
        y, z, w = y[possible], z[possible], w[possible]
    if not len(y):
        raise NoMapError("No map can be fitted: every outcome had probability 0.")
    if method != "matrix" and z.shape[1] == 2:
        found = _of_log_odds(
            y == 1, np.subtract(z[:, 1], z[:, 0], dtype=float), w, rule, method, ridge
        )
    else:
        found = _of_log_weights(y, z, w, rule, method, ridge)
    if found.slope <= 0:
        raise NoMapError(
            "No temperature exists, because the outcomes that were given higher probabilities did "
            "not happen more often. Check that each column forecasts the outcome that you mean."
        )
    return Fitted(found, int((~possible).sum()))


def _of_log_odds(
    y: Bools, t: Floats, w: Floats, rule: Rule, method: Method, ridge: float
) -> Coefficients:
    finite = np.isfinite(t)  # No map moves a forecast of 0 or 1.
    y, t, w = y[finite], t[finite], w[finite]
    if not len(y):
        raise NoMapError("No map can be fitted: every forecast is 0 or 1.")
    design = {"1/temperature": t} | ({"offset": np.ones(len(t))} if method == "offsets" else {})
    start = starting_slope(t)
    slope, *offset = minimise(Logistic(y, start * t, design, w, rule, ridge)).estimate.tolist()
    return Coefficients(start + slope, np.array([0.0, *offset]) if offset else None)


def starting_slope(spans: Floats) -> float:
    """1, or less if typical log-odds are so large that the score would have no curvature."""
    typical = float(np.median(np.abs(spans[:: max(len(spans) // 1000, 1)])))
    return 1.0 if typical < 20 else 5 / typical


def _of_log_weights(
    y: Array, z: Array, w: Floats, rule: Rule, method: Method, ridge: float
) -> Coefficients:
    step = max(z.size // 2**21, 1)
    head = centred(z[:: max(len(z) // 200, 1)])
    base = Coefficients(starting_slope(np.where(head > _NEVER, head, 0).mean(axis=1)))
    # A fit to a share of many cases leaves only two or three passes over them all.
    for every in sorted({step, 1}, reverse=True):
        objective = _Softmax(y[::every], z[::every], w[::every], log, "temperature", base, ridge)
        try:
            base = objective.coefficients(minimise(objective).estimate)
        except EstimateError:
            if every == 1:
                raise
    if base.slope <= 0 or (method == "temperature" and isinstance(rule, Log)):
        return base
    if method == "offsets" and not np.bincount(y.astype(np.intp), minlength=z.shape[1]).all():
        ridge = ridge or 0.5  # An outcome that never happened would get an offset of -inf.
    if method == "matrix":  # A probability of 0 counts as the least other one that was given.
        lows = (base.features(z[at])[z[at] > -np.inf].min() for at in row_chunks(z))
        base = replace(base, floor=float(min(lows)))
    objective = _Softmax(y, z, w, rule, method, base, ridge)
    solution = minimise(objective)
    if not np.any(objective.penalty) and abs(solution.objective) < 1e-6:
        raise NoMapError("No map is best: the cases can be predicted perfectly (separation).")
    found = objective.coefficients(solution.estimate)
    if found.offsets is None:
        return found
    return replace(found, offsets=found.offsets - found.offsets.mean())
