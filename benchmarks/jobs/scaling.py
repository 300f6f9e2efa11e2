"""Jobs whose size is a number of groups, classes, forecasters or clusters, for ``--scaling``.

The rows grow with them, so ten times as many should cost little over ten times as much.
"""

import numpy as np
from job import Job

import propriety as pr


def binary(groups, size, forecasters=2):
    """Outcomes, forecasts, and the group of each case."""
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 1.5, groups * size)
    noisy = {f"m{k}x": odds + rng.normal(0, 0.5, len(odds)) for k in range(forecasters)}
    forecasts = {name: 1 / (1 + np.exp(-t)) for name, t in noisy.items()}
    return rng.logistic(size=len(odds)) < odds, forecasts, rng.permutation(len(odds)) % groups


def grouped(function, keyword, groups, size):
    def set_up(scale):
        y, forecasts, group = binary(groups * scale, size)
        return lambda: len(getattr(pr, function)(y, forecasts, **{keyword: group}).records())

    return set_up


def forecasters(function, count):
    def set_up(scale):
        y, forecasts, _ = binary(1, 2000, count * scale)
        return lambda: len(getattr(pr, function)(y, forecasts).records())

    return set_up


def classes(function, count):
    def set_up(scale):
        rng = np.random.default_rng(0)
        p = rng.dirichlet(np.ones(count * scale), 5000)
        y = (p.cumsum(axis=1)[:, :-1] < rng.random((5000, 1))).sum(axis=1)
        return lambda: len(getattr(pr, function)(y, p).records())

    return set_up


def regression(formula, groups, **keywords):
    def set_up(scale):
        rng = np.random.default_rng(0)
        site, x = np.arange(100 * groups * scale) // 100, rng.normal(size=100 * groups * scale)
        data = {"site": site.astype(str), "x": x, "y": rng.poisson(np.exp(1 + 0.2 * x))}
        return lambda: pr.fit(pr.models.Counts(formula), data, **keywords).se

    return set_up


def network(scale):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000 * scale, 10)) + rng.normal(size=(2000 * scale, 1)) > 0
    return lambda: pr.fit(pr.models.Ising(), x, cluster=np.arange(len(x)) // 10).se


SET_UPS = {
    "evaluate-groups": ("300 groups", grouped("evaluate", "by", 300, 100)),
    "evaluate-clusters": ("3,000 clusters", grouped("evaluate", "cluster", 3000, 10)),
    "evaluate-forecasters": ("10 forecasters", forecasters("evaluate", 10)),
    "evaluate-classes": ("100 classes", classes("evaluate", 100)),
    "compare-groups": ("30 groups", grouped("compare", "by", 30, 100)),
    "compare-clusters": ("3,000 clusters", grouped("compare", "cluster", 3000, 10)),
    "rank-groups": ("10 groups", grouped("rank", "by", 10, 100)),
    "rank-clusters": ("1,000 clusters", grouped("rank", "cluster", 1000, 10)),
    "rank-forecasters": ("20 forecasters", forecasters("rank", 20)),
    "calibration-groups": ("5 groups", grouped("calibration", "by", 5, 200)),
    "calibration-clusters": ("1,000 clusters", grouped("calibration", "cluster", 1000, 10)),
    "calibration-classes": ("10 classes", classes("calibration", 10)),
    "counts-levels": ("a factor of 100 levels", regression("y ~ x + site", 100)),
    "counts-clusters": ("100 clusters", regression("y ~ x", 100, cluster="site")),
    "ising-clusters": ("200 clusters", network),
}
JOBS = [
    Job(f"scale-{name}", f"{name.split('-')[0]}, from {size}", set_up, scales=True, large=True)
    for name, (size, set_up) in SET_UPS.items()
]
