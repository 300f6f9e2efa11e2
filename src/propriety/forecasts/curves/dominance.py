"""The Murphy diagram: several forecasters of one event, compared at every threshold."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.limits import require_memory
from propriety._base.types import Bools, Floats
from propriety.fitting.dependence import Dependence
from propriety.forecasts.curves.bands import Band, runs, simultaneous_bands
from propriety.forecasts.curves.curve import MurphyCurve
from propriety.forecasts.curves.envelope import lowest_ranges, witness
from propriety.forecasts.inputs.cases import Cases

_BYTES_A_FORECAST = 48
_DEFAULTS = {"always acting": 1.0, "never acting": 0.0}


class Best(NamedTuple):
    """The forecasters with the lowest loss at thresholds between ``start`` and ``stop``."""

    start: float
    stop: float
    forecasters: tuple[str, ...]

    @property
    def width(self) -> float:
        """The length of the range."""
        return self.stop - self.start


@dataclass(frozen=True, eq=False, repr=False)
class MurphyDiagram:
    """The curves of ``cases.labels[code]`` against the rest, each part computed on first use.

    Each mapping of pairs (a, b) holds both orders. Ranges and leads lie within ``span``.
    """

    cases: Cases
    code: int
    share: Floats
    design: Dependence
    level: float
    seed: int | None
    span: tuple[float, float] = (0.0, 1.0)

    @cached_property
    def curves(self) -> dict[str, MurphyCurve]:
        """By forecaster."""
        count, n = len(self.cases.forecasts), len(self.cases)
        require_memory(_BYTES_A_FORECAST * count * n, f"Comparing {count} curves of {n:,} cases")
        return {name: MurphyCurve.of(self.cases, name, self.code) for name in self.cases.forecasts}

    @property
    def _defaults(self) -> list[MurphyCurve]:
        curve = next(iter(self.curves.values()))
        return [curve.constant(p, name) for name, p in _DEFAULTS.items()]

    def _lowest(self, curves: Sequence[MurphyCurve]) -> list[tuple[float, float, list[bool]]]:
        start, stop, lowest = lowest_ranges(curves)
        start, stop = start.clip(*self.span), stop.clip(*self.span)
        ranges = zip(start.tolist(), stop.tolist(), np.transpose(lowest).tolist(), strict=True)
        return [(low, high, who) for low, high, who in ranges if low < high]

    @cached_property
    def best(self) -> tuple[Best, ...]:
        """Who has the lowest loss, on ranges that cover the span."""
        return tuple(
            Best(low, high, tuple(itertools.compress(self.curves, who)))
            for low, high, who in self._lowest([*self.curves.values()])
        )

    @cached_property
    def no_help(self) -> list[tuple[float, float]]:
        """The runs of thresholds at which always or never acting does as well as any forecast."""
        found: list[tuple[float, float]] = []
        for low, high, who in self._lowest([*self._defaults, *self.curves.values()]):
            if any(who[:2]):
                found.append((found.pop()[0] if found and found[-1][1] == low else low, high))
        return found

    @cached_property
    def wins_at(self) -> dict[tuple[str, str], float | None]:
        """A threshold at which a loses less than b, or None if there is none."""
        pairs = itertools.permutations(self.curves, 2)
        return {(a, b): witness(self.curves[a], self.curves[b]) for a, b in pairs}

    def _bands(self, pairs: Sequence[tuple[int, int]], *, defaults: bool) -> list[Band]:
        """Bands for pairs of positions among the forecasters, who are followed by the defaults."""
        cases, curves = self.cases, [*self.curves.values()]
        forecasts = [cases.chance(name, self.code) for name in self.curves]
        if defaults:
            curves += self._defaults
            forecasts += [np.full(len(cases), p) for p in _DEFAULTS.values()]
        settings = self.share, self.design, self.level, self.seed
        return simultaneous_bands(cases.happened(self.code), forecasts, curves, pairs, *settings)

    @cached_property
    def bands(self) -> dict[tuple[str, str], Band]:
        """The band on a's loss less b's."""
        pairs = list(itertools.combinations(range(len(self.curves)), 2))
        bands = self._bands(pairs, defaults=False) if pairs else []
        return {(x.first.name, x.second.name): x for one in bands for x in (one, one.reversed())}

    @cached_property
    def over_defaults(self) -> dict[str, list[Band]]:
        """The bands on each forecaster's loss less that of always, and of never, acting."""
        count = len(self.curves)
        pairs = list(itertools.product(range(count), [count, count + 1]))
        bands = self._bands(pairs, defaults=True)
        return {name: bands[2 * i : 2 * i + 2] for i, name in enumerate(self.curves)}

    @cached_property
    def leads(self) -> dict[tuple[str, str], list[tuple[float, float]]]:
        """The runs of thresholds at which the band on a's loss less b's lies below 0."""
        return {pair: runs(band.below_zero, self.span) for pair, band in self.bands.items()}

    def dominant(self, a: str, b: str) -> str | None:
        """The one whose curve is somewhere below the other's and nowhere above it, if either."""
        first, second = self.wins_at[a, b] is not None, self.wins_at[b, a] is not None
        return None if first == second else a if first else b

    def dominance(self, a: str, b: str) -> dict[str, Any]:
        """The dominant forecaster of a pair, and a threshold at which each wins."""
        return {
            "dominant": self.dominant(a, b),
            "a_wins_at": self.wins_at[a, b],
            "b_wins_at": self.wins_at[b, a],
        }

    def rivals(self, name: str) -> list[Band]:
        """The bands on this forecaster's loss less that of each other one."""
        return [self.bands[name, other] for other in self.curves if other != name]

    def clear_at(self, name: str, q: Floats) -> Bools:
        """Whether a forecaster is clearly ahead of the others, and of always and never acting."""
        clear = np.ones(len(q), bool)
        for band in self.rivals(name):
            clear &= band.below_zero(q)
        for band in self.over_defaults[name] if clear.any() else ():
            clear &= band.below_zero(q)
        return clear

    def clearly_best(self) -> dict[str, list[tuple[float, float]]]:
        """The runs of thresholds at which each forecaster is the clear choice, by ``clear_at``."""
        found = {name: runs(partial(self.clear_at, name), self.span) for name in self.curves}
        return {name: own for name, own in found.items() if own}

    def best_shares(self) -> dict[str, float]:
        """The share of thresholds at which each forecaster alone is best, largest first."""
        shares = dict.fromkeys(self.curves, 0.0)
        for one in self.best:
            if len(one.forecasters) == 1:
                shares[one.forecasters[0]] += one.width
        return dict(sorted(shares.items(), key=lambda item: -item[1]))
