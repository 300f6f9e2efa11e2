"""Exact Murphy curves and a whole comparison, against a curve on a grid of 100 thresholds."""

from functools import partial

import numpy as np
from job import Job

import propriety as pr

THRESHOLDS = (np.arange(100) + 0.5) / 100


def cases(forecasters, scale=1):
    """Forecasters of like skill, whose curves cross often: the hard case for finding the best."""
    rng = np.random.default_rng(0)
    odds = rng.normal(-1, 1.5, 10**6 * scale)
    outcome = rng.logistic(size=len(odds)) < odds
    noisy = (odds + rng.normal(0, 0.5, len(odds)) for _ in range(forecasters))
    return outcome, {f"f{k}": 1 / (1 + np.exp(-t)) for k, t in enumerate(noisy)}


def murphy(scale):
    outcome, forecasts = cases(1, scale)
    return lambda: pr.murphy(outcome, forecasts["f0"])(THRESHOLDS)


def compare(scale):
    outcome, forecasts = cases(10, scale)

    def run():
        found = pr.compare(outcome, forecasts)
        found.to_dict()  # Curves and bands are computed on first use.
        return found.curves["f0"](THRESHOLDS)

    return run


def pair(n):
    outcome, forecasts = cases(2, -(-n // 10**6))
    return outcome[:n], {name: p[:n] for name, p in forecasts.items()}


def one_test(n, scale):
    outcome, forecasts = pair(n * scale)
    return lambda: pr.compare(outcome, forecasts).pairs[0].statistic


def paired_t(n):
    from scipy.stats import ttest_rel

    outcome, forecasts = pair(n)
    a, b = forecasts.values()
    # SciPy divides the variance by n - 1, and we put that factor in the critical value.
    factor = np.sqrt(n / (n - 1))
    return lambda: factor * ttest_rel((a - outcome) ** 2, (b - outcome) ** 2).statistic


def scores():
    import xarray
    from scores.continuous import murphy_score

    outcome, forecasts = cases(1)
    p, y = xarray.DataArray(forecasts["f0"]), xarray.DataArray(outcome.astype(float))
    thetas = THRESHOLDS.tolist()
    # Its elementary score for the mean is half our loss.
    return lambda: 2 * murphy_score(p, y, thetas, functional="expectile", alpha=0.5)["total"].values


JOBS = [
    Job(
        "murphy",
        "the whole exact curve of 10^6 cases; the peer does 100 thresholds",
        murphy,
        {"scores": scores},
        scales=True,
    ),
    Job(
        "compare",
        "10 forecasters by 10^6 cases, with tests and bands; the peer does one curve",
        compare,
        {"scores": scores},
    ),
    *(
        Job(
            name,
            f"one pair's test on {n:,} cases, with the checks; the peer does a paired t test",
            partial(one_test, n),
            {"scipy": partial(paired_t, n)},
        )
        for name, n in [("compare-pair", 5 * 10**6), ("compare-pair-small", 200)]
    ),
]
