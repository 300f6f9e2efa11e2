"""How forecasters of one event stand against each other at every threshold."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from propriety._base.types import Floats
from propriety.fitting.dependence import Dependence
from propriety.forecasts.curves.bands import Band, leads, simultaneous_bands
from propriety.forecasts.curves.curve import MurphyCurve
from propriety.forecasts.curves.envelope import lowest_ranges, witness
from propriety.forecasts.inputs.cases import Cases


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
class Standing:
    """The curves of one event. Each mapping of pairs (a, b) holds both orders.

    Attributes:
        curves: By forecaster.
        best: Who has the lowest loss, on ranges that cover [0, 1).
        wins_at: A threshold at which a loses less than b, or None if there is none.
        bands: The band on a's loss less b's.
        leads: The runs of thresholds at which that band lies below 0.
    """

    curves: dict[str, MurphyCurve]
    best: tuple[Best, ...]
    wins_at: dict[tuple[str, str], float | None]
    bands: dict[tuple[str, str], Band]
    leads: dict[tuple[str, str], list[tuple[float, float]]]

    @classmethod
    def of(
        cls,
        cases: Cases,
        code: int,
        share: Floats,
        design: Dependence,
        level: float,
        seed: int | None,
    ) -> Standing:
        """The standing on ``cases.labels[code]`` against the rest."""
        names = list(cases.forecasts)
        curves = [MurphyCurve.of(cases, name, code) for name in names]
        start, stop, lowest = lowest_ranges(curves)
        forecasts = [cases.chance(name, code) for name in names]
        found = simultaneous_bands(
            cases.happened(code), forecasts, curves, share, design, level, seed
        )
        bands = {(names[i], names[j]): band for (i, j), band in found.items()}
        bands |= {(b, a): band.reversed() for (a, b), band in bands.items()}
        return cls(
            curves=dict(zip(names, curves, strict=True)),
            best=tuple(
                Best(low, high, tuple(itertools.compress(names, who)))
                for low, high, who in zip(
                    start.tolist(), stop.tolist(), np.transpose(lowest).tolist(), strict=True
                )
            ),
            wins_at={pair: witness(band.first, band.second) for pair, band in bands.items()},
            bands=bands,
            leads={pair: leads([band]) for pair, band in bands.items()},
        )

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

    def clearly_best(self) -> dict[str, list[tuple[float, float]]]:
        """The runs of thresholds at which a forecaster is clearly ahead of all the others."""
        return {name: runs for name in self.curves if (runs := leads(self.rivals(name)))}

    def territory(self) -> dict[str, float]:
        """The share of thresholds at which each forecaster alone is best, largest first."""
        shares = dict.fromkeys(self.curves, 0.0)
        for one in self.best:
            if len(one.forecasters) == 1:
                shares[one.forecasters[0]] += one.width
        return dict(sorted(shares.items(), key=lambda item: -item[1]))
