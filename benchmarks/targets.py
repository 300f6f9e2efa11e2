"""How fast each job is meant to be, on two cores."""

import math
from typing import NamedTuple


class Target(NamedTuple):
    """The least ratio of the fastest alternative's time to ours, and the most time and memory."""

    ratio: float | None = None
    seconds: float | None = None
    gigabytes: float | None = None

    def __str__(self):
        parts = zip(self, ("", " s", " GB"), strict=True)
        return ", ".join(f"{value:g}{unit}" for value, unit in parts if value)

    def met(self, ratio, seconds, peak_bytes):
        """None if there is no target, or if what it needs was not measured."""
        figures = 1 / ratio, seconds, peak_bytes / 1e9
        limits = self.ratio and 1 / self.ratio, self.seconds, self.gigabytes
        shares = [x / limit for x, limit in zip(figures, limits, strict=True) if limit]
        return max(shares) <= 1 if shares and not any(map(math.isnan, shares)) else None


TARGETS = {
    "brier-each": Target(1),
    "log-each": Target(2),
    "spherical": Target(5),
    "beta": Target(seconds=0.06),
    "rps": Target(4),
    "evaluate-frame": Target(1),
    "evaluate-groups": Target(1),
    "evaluate-wide": Target(1),
    "compare-pair": Target(0.5),
    "compare-pair-small": Target(0.25),
    "stream-parquet": Target(0.8),
    "temperature": Target(5, gigabytes=0.4),
    "rank": Target(seconds=5, gigabytes=1.5),
    "rank-wide": Target(seconds=5),
    "rank-set": Target(5),
    "counts": Target(0.5, gigabytes=1),
    "counts-negative-binomial": Target(5, gigabytes=1),
    "counts-factor": Target(2),
    "population-strata": Target(seconds=1),
    "ordinal": Target(seconds=0.5),
    "ordinal-ebic": Target(seconds=1),
    "ordinal-groups": Target(seconds=60),
    "elasso-bfi": Target(8),
    "elasso-bootstrap": Target(seconds=60),
    "categorical-ebic": Target(3),
    "ising-jackknife": Target(seconds=5),
    "lattice-covariate": Target(seconds=0.1),
    "potts": Target(50),
    "potts-spherical": Target(0.5),
    "potts-long": Target(seconds=900, gigabytes=8),
}
