"""The sizes of many strata, against NumPy's truncated Poisson estimate alone, with no errors."""

import numpy as np
from job import Job

import propriety as pr

STRATA, SIZE = 1000, 100


def units(scale=1):
    """About 63 of each stratum's 100 units are seen."""
    y = np.random.default_rng(0).poisson(1, (STRATA * scale, SIZE))
    return y[y > 0], np.nonzero(y)[0]


def ours(scale):
    y, stratum = units(scale)

    def run():
        found = pr.population_size(captures=y, by=stratum)
        return [part.size for part in found["ml"].strata.values()]

    return run


def by_hand():
    from scipy.special import lambertw

    y, stratum = units()

    def run():
        seen = np.bincount(stratum)
        mean = np.bincount(stratum, y) / seen
        return seen / -np.expm1(-mean - lambertw(-mean * np.exp(-mean)).real)

    return run


def regression(scale):
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, 300_000 * scale))
    y = rng.poisson(np.exp(0.2 * u))
    seen = {"y": y[y > 0], "u": u[y > 0], "v": v[y > 0]}
    return lambda: pr.population_size(data=seen, count="y", formula="u + v")["ml"].size


JOBS = [
    Job(
        "population-regression",
        "Population size from 190,000 units with two covariates: every method, with intervals",
        regression,
        scales=True,
    ),
    Job(
        "population-strata",
        "Population sizes of 1,000 strata, 63,000 units: every method, with intervals",
        ours,
        {"NumPy, one estimate with no interval": by_hand},
        scales=True,
    ),
]
