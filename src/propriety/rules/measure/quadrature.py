"""Integrate a density of thresholds once, into piecewise polynomials.

By Schervish's theorem (Konek and Levinstein, Scoring Rules, 2022), the density m gives the forecast
x the scores

    S(0, x) = ∫ q·m(q) dq from 0 to x,    S(1, x) = ∫ (1 - q)·m(q) dq from x to 1.

In the log-odds t their derivatives are q²(1 - q)·m(q) and -q(1 - q)²·m(q). A density that is
infinite at an end like a power of q is there a smooth exponential in t. The quadrature is adaptive:
on each panel of t a polynomial interpolates each derivative at Chebyshev points, and the panel is
halved while the polynomial misses other points.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats
from propriety.rules.simplex import logistic, logit

# The panels end where q, and 1 - q, can still be told from their neighbours in double precision.
_LOWEST, _HIGHEST = 2.0**-90, 1 - 2.0**-43
_DEGREE = 8
# Chebyshev's extrema include the panel's ends, so no jump can hide beside one. The even ones give
# the polynomial and the odd ones check it.
_NODES = -np.cos(np.linspace(0, np.pi, 2 * _DEGREE + 1))
_MOST_PANELS = 100_000
_UNDERFLOW = 1e-200


class Integrals(NamedTuple):
    """See ``Density``, whose fields these are."""

    edges: Floats
    polynomials: Floats
    tails: Floats
    support: Floats
    monotone: bool
    accuracy: float


class _Panels(NamedTuple):
    """A row a panel, in order; a second axis of two runs over the outcomes."""

    low: Floats
    high: Floats
    slopes: Floats
    areas: Floats
    errors: Floats
    samples: Floats


def _resolution(t: Floats) -> Floats:
    """The least step in t that a density, which sees only q, can notice."""
    q, rest = logistic(t)
    step: Floats = np.maximum(np.spacing(q) / (q * rest), np.spacing(np.abs(t)))
    return step


def _slopes(density: Callable[[Floats], Floats], q: Floats) -> Floats:
    """The sizes of the two scores' slopes, on a new second axis."""
    weight = density(q.ravel()).reshape(q.shape) * (q * (1 - q))
    return np.stack([q * weight, (1 - q) * weight], axis=1)


def _fit(density: Callable[[Floats], Floats], low: Floats, high: Floats) -> _Panels:
    """Interpolate both slopes on each panel, and integrate the polynomials.

    On a panel of half-width h, Σ c_k·x^k has the area h·Σ 2c_k/(k + 1) over even k. Its error is
    estimated as 2h times the largest miss at the nodes that were not used.
    """
    middle, half = (low + high)[:, None] / 2, (high - low)[:, None] / 2
    q = logistic(middle + half * _NODES)[0]
    samples = _slopes(density, q)
    # Near 1 rounding moves a node by much of the panel, so fit where it actually fell.
    powers = np.polynomial.polynomial.polyvander((logit(q) - middle) / half, _DEGREE)
    slopes = np.linalg.solve(powers[:, ::2], samples[..., ::2].swapaxes(1, 2)).swapaxes(1, 2)
    misses = slopes @ powers[:, 1::2].swapaxes(1, 2) - samples[..., 1::2]
    areas = half * (slopes[..., ::2] @ (2 / np.arange(1, _DEGREE + 2, 2)))
    return _Panels(low, high, slopes, areas, 2 * half * np.abs(misses).max(axis=-1), samples)


def _tails(density: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """Each slope at each end with its rate of decay beyond, and the error of each tail's area.

    Beyond the last panel a slope s is taken to decay as exp(-r·|t|), which leaves the area s/r. The
    rate r is measured over two spans, and the two areas' difference estimates the error.
    """
    steps = np.array([1.0, 8.0, 64.0])
    q = np.array([_LOWEST * steps, 1 - (1 - _HIGHEST) * steps])
    values = _slopes(density, q)
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = np.diff(np.log(values)) / np.abs(np.diff(logit(q)))[:, None, :]
    rates[values[..., 0] < _UNDERFLOW] = 1.0
    # At a rate of exactly 0 a score is unbounded, as the log score is. Rounding must not bound it.
    rates[np.abs(rates) < 1e-7] = 0.0
    for end, name in enumerate(["q", "(1 - q)"]):
        if not (rates[end, end] > 0).all():
            raise InputError(
                f"The density grows too fast towards q = {end}: {name}·m(q) must have a finite "
                "integral, or every forecast would get an infinite score."
            )
    own = np.diagonal(values[..., 0])[:, None] / np.diagonal(rates).T
    return np.stack([values[..., 0], rates[..., 0]]), np.abs(own[:, 0] - own[:, 1])


def _running(start: Floats, steps: Floats) -> Floats:
    """Totals for each outcome at the far side of each panel, each from the end where it is 0."""
    totals = np.column_stack([np.cumsum(steps[:, 0]), np.cumsum(steps[::-1, 1])[::-1]])
    return np.asarray(start + totals)


def _first_edges(breaks: Floats) -> Floats:
    """The first panels' edges in log-odds: a grid that is finer near 1/2, and the breaks."""
    ends = logit(np.array([_LOWEST, _HIGHEST]))
    inner = np.concatenate(
        [
            np.arange(np.ceil(ends[0]), ends[1], 0.25),
            np.arange(-8, 8, 1 / 64),
            logit(breaks[(breaks > 2 * _LOWEST) & (breaks < 2 * _HIGHEST - 1)]),
        ]
    )
    edges = np.unique(np.concatenate([ends, inner]))
    apart: Floats = edges[np.diff(edges, append=np.inf) > 128 * _resolution(edges)]
    return apart


def integrate(density: Callable[[Floats], Floats], breaks: Floats, tolerance: float) -> Integrals:
    """Both scores of a checked density, refused if their estimated error is above the tolerance."""
    edges = _first_edges(breaks)
    panels = _fit(density, edges[:-1], edges[1:])
    tails, tail_errors = _tails(density)
    start = np.diagonal(tails[0]) / np.diagonal(tails[1])
    while True:
        scores = _running(start, panels.areas)
        # The two scores of the forecast 1/2 sum to ∫ min(q, 1 - q) dμ, the rule's natural size.
        size = start.sum() + np.abs(panels.areas).min(axis=1).sum()
        scale = np.maximum(scores, size)
        split = (panels.errors > 1e-4 * tolerance * scale).any(axis=1)
        split &= panels.high - panels.low > 256 * _resolution(panels.high)
        if not split.any() or len(split) + split.sum() > _MOST_PANELS:
            break
        low, high = panels.low[split], panels.high[split]
        middle = (low + high) / 2
        halves = _fit(density, np.concatenate([low, middle]), np.concatenate([middle, high]))
        joined = [np.concatenate([a[~split], b]) for a, b in zip(panels, halves, strict=True)]
        order = np.argsort(joined[0])
        panels = _Panels(*(field[order] for field in joined))
    if not size > 0:
        raise InputError(
            "The density is 0 wherever it was sampled. If it is positive only on a narrow range, "
            "give that range's ends as breaks=."
        )
    accuracy = float((_running(tail_errors, panels.errors) / scale).max())
    if not accuracy <= tolerance:
        raise InputError(
            f"The density could be integrated only to a relative accuracy of {accuracy:.1g}, not "
            f"{tolerance:g}: it is noisy, infinite inside (0, 1), or irregular at an end. Accept "
            "that with a larger tolerance=."
        )
    steps = np.diff(panels.samples) * np.array([[1.0], [-1.0]])
    return Integrals(
        np.append(panels.low, panels.high[-1]),
        _antiderivatives(panels, scores),
        tails,
        _support(panels),
        bool((steps >= -1e-12 * panels.samples[..., 1:]).all()),
        max(accuracy, 1e-13),  # Rounding in the sums.
    )


def _antiderivatives(panels: _Panels, scores: Floats) -> Floats:
    """The scores as polynomials in x from -1 to 1 across each panel: (power, outcome, panel)."""
    direction = np.array([1.0, -1.0])
    half = (panels.high - panels.low)[:, None] / 2
    terms = np.polynomial.polynomial.polyint((panels.slopes * (half * direction)[..., None]).T)
    terms[0] = scores.T - np.polynomial.polynomial.polyval(direction[:, None], terms, tensor=False)
    return np.ascontiguousarray(terms)


def _support(panels: _Panels) -> Floats:
    """The ranges of q with positive density. Isolated zeros, and underflow, leave no gap."""
    values = panels.samples.max(axis=1)
    filled = values.max(axis=1) > 0
    runs = np.flatnonzero(np.diff(filled, prepend=True, append=True)).reshape(-1, 2)
    least = np.where(values > 0, values, np.inf).min(axis=1)
    beside = np.concatenate([[np.inf], least, [np.inf]])
    gaps = runs[np.minimum(beside[runs[:, 0]], beside[runs[:, 1] + 1]) > _UNDERFLOW]
    edges = np.concatenate([[0.0], logistic(panels.low[1:])[0], [1.0]])
    spans = np.concatenate([[0.0], edges[gaps].ravel(), [1.0]]).reshape(-1, 2)
    positive: Floats = spans[spans[:, 0] < spans[:, 1]]
    return positive
