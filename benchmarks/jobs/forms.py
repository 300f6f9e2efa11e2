"""Ranked scores of count distributions and of ensembles."""

import numpy as np
from job import Job

import propriety as pr


def means(size):
    """Outcomes and their Poisson means. Larger ones would overflow in scoringrules."""
    rng = np.random.default_rng(0)
    mean = np.minimum(rng.gamma(2, 10, size), 90)
    return rng.poisson(mean), mean


def ensembles(size):
    y, mean = means(size)
    return y, np.random.default_rng(1).poisson(mean[:, None], (size, 100)).astype(float)


def poisson(scale):
    from scipy import stats

    y, mean = means(10**6 * scale)
    return lambda: pr.evaluate(y, stats.poisson(mean), "rps").score


def their_poisson():
    import scoringrules

    y, mean = means(10**6)
    return lambda: float(scoringrules.crps_poisson(y, mean).mean())


def ensemble(scale):
    y, x = ensembles(10**5 * scale)
    return lambda: pr.evaluate(y, pr.forecasts.samples(x), "rps").score


def their_ensemble():
    import scoringrules

    y, x = ensembles(10**5)
    # Of its two fair estimators, this is the one that sorts and so is quick.
    return lambda: float(scoringrules.crps_ensemble(y * 1.0, x, estimator="pwm").mean())


JOBS = [
    Job(
        "rps-poisson",
        "Ranked score of a million Poisson forecasts",
        poisson,
        {"scoringrules": their_poisson},
        scales=True,
    ),
    Job(
        "rps-ensembles",
        "Fair ranked score of 100,000 ensembles of 100",
        ensemble,
        {"scoringrules": their_ensemble},
        scales=True,
    ),
]
