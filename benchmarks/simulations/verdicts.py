"""How often compare's 95% intervals hold the truth, and its 5% tests reject, in hard settings.

Each setting gives the true probabilities, two forecasts, the outcomes, and the options for
``compare``. The true difference is the mean expected difference over many samples.
"""

import argparse
import re
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, ndtr

import propriety as pr
from propriety._base.result import Grid
from propriety.forecasts.comparison import evalues

DRAWS = 2000  # Samples behind each true difference.


def drawn(rng, p, a, b, **options):
    return p, a, b, rng.random(len(p)) < p, options


def series(rng, rho, shape):
    """Standard normal AR(1) series along the last axis."""
    z = rng.standard_normal(shape)
    z[..., 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], z)


def rare(rng, n=1000):
    p = expit(rng.standard_normal(n) - 5.08)
    return drawn(rng, p, p, np.full(n, 0.01))


def rare_weighted(rng, n=1000):
    *cases, _ = rare(rng, n)
    return *cases, {"weight": rng.lognormal(0, 1, n)}


def overconfident(rng, n):
    z = rng.standard_normal(n)
    sure = np.where(abs(z) > 1, np.where(z > 0, 1 - 1e-15, 1e-15), expit(4 * z))
    return drawn(rng, expit(4 * z), expit(2 * z), sure, rule="log")


def sharp(rng, n=30):
    z = rng.standard_normal(n)
    return drawn(rng, expit(4 * z), expit(4 * z), expit(2 * z))


def copied(rng):
    *cases, _ = sharp(rng, 15)
    return *(np.repeat(x, 10) for x in cases), {"cluster": np.arange(150) // 10}


def probit(z, second=1.0, **options):
    """From a signal, the outcome's noise and two errors; ``second`` scales the second error."""
    a, b = (
        ndtr(0.8 * (z[0] + spread * e))
        for spread, e in zip((0.7, 0.7 * second), z[2:], strict=True)
    )
    return ndtr(z[0]), a, b, z[0] + z[1] > 0, options


def panel(rng, declared=(["station"], ["date"])):
    station, date = np.divmod(np.arange(1800), 60)
    z = rng.standard_normal((3, 4, 1800))
    z = np.sqrt(0.2) * (z[0][:, station] + z[1][:, date]) + np.sqrt(0.6) * z[2]
    data = {"station": station, "date": date}
    return probit(z, data=data, cluster=list(declared) or None)


def stations_in_time(rng):
    station, date = np.divmod(np.arange(2000), 100)
    z = np.sqrt(0.2) * (
        rng.standard_normal((4, 20))[:, station] + series(rng, 0.6, (4, 100))[:, date]
    )
    return probit(z + np.sqrt(0.6) * rng.standard_normal((4, 2000)), cluster=station, time=date)


def one_large_cluster(rng, shared=0.05, second=2.0):
    group = np.append(np.zeros(980, int), 1 + np.arange(980) // 20)
    z = np.sqrt(shared) * rng.standard_normal((4, 50))[:, group]
    return probit(z + np.sqrt(1 - shared) * rng.standard_normal((4, 1960)), second, cluster=group)


def slow_series(rng, n=200):
    z = series(rng, 0.9, n + 4)
    p = ndtr((0.9**4 * z[:-4] - 1.1) / np.sqrt(1 - 0.9**8))
    return p, p, (p + ndtr(-1.1)) / 2, z[4:] > 1.1, {"time": np.arange(n)}


def ordinary(rng, n=500, second=1.5, **options):
    return probit(rng.standard_normal((4, n)), second, **options)


def persistent(rng, rho, n):
    """Forecasts that move slowly, of outcomes whose noise is independent."""
    z = series(rng, rho, (4, n))
    z[1] = rng.standard_normal(n)
    return probit(z, 2.0, time=np.arange(n))


def sites(rng, shared, count=8):
    site = rng.integers(count, size=800)
    z = np.sqrt(shared) * rng.standard_normal((4, count))[:, site]
    return probit(z + np.sqrt(1 - shared) * rng.standard_normal((4, 800)), data={"site": site})


def dated(rng, rho, n=400):
    order = rng.permutation(n)
    return probit(
        series(rng, rho, (4, n))[:, order], data={"day": np.datetime64("2020-01-01") + order}
    )


SETTINGS = {
    "Rare event, n = 1000": rare,
    "The same, with lognormal weights": rare_weighted,
    "Overconfident, log score, n = 100": partial(overconfident, n=100),
    "Overconfident, log score, n = 300": partial(overconfident, n=300),
    "Sharp forecasts, n = 30": sharp,
    "15 clusters of 10 identical rows": copied,
    "30 stations by 60 dates": panel,
    "20 stations by an AR(1) series": stations_in_time,
    "One of 50 clusters has half the rows": one_large_cluster,
    "The same, equally good": partial(one_large_cluster, shared=0.2, second=1.0),
    "Slow series, 4 steps ahead, T = 200": slow_series,
    "Ordinary, n = 200": partial(ordinary, n=200),
    "Ordinary, n = 1000": partial(ordinary, n=1000),
    "Ordinary, log score, n = 500": partial(ordinary, rule="log"),
    "Ordinary, 25 clusters": partial(ordinary, cluster=np.arange(500) % 25),
    "AR(1) 0.5, T = 300": partial(persistent, rho=0.5, n=300),
    "AR(1) 0.9, T = 300": partial(persistent, rho=0.9, n=300),
    "Undeclared: none": partial(ordinary, second=1.0),
    "Undeclared: none, 8 sites": partial(sites, shared=0.0),
    "Undeclared: 8 sites, 5% shared": partial(sites, shared=0.05),
    "Undeclared: 8 sites, 15% shared": partial(sites, shared=0.15),
    "Undeclared: 8 sites, 50% shared": partial(sites, shared=0.5),
    "Undeclared: AR(1) 0.5": partial(dated, rho=0.5),
    "Undeclared: AR(1) 0.9": partial(dated, rho=0.9),
    "Undeclared: stations and dates": partial(panel, declared=()),
    "Undeclared: dates, stations declared": partial(panel, declared=(["station"],)),
}


def true_difference(setting, rng):
    gaps = []
    for _ in range(DRAWS):
        p, a, b, _, options = setting(rng)
        rule = getattr(pr.rules, options.get("rule", "brier"))
        for y, chance in (0, 1 - p), (1, p):
            outcome = np.full(len(p), y)
            gaps.append(2 * np.mean(chance * (rule.score(outcome, a) - rule.score(outcome, b))))
    mean, error = np.mean(gaps), np.std(np.add(gaps[::2], gaps[1::2]) / 2) / np.sqrt(DRAWS)
    return mean if abs(mean) > 4 * error else 0.0  # Forecasters who are alike by construction.


def rates(setting, samples, rng):
    """Per cent covered and rejected, by default and then with ``independent=True``."""
    truth, found = true_difference(setting, rng), []
    for _ in range(samples):
        _, a, b, y, options = setting(rng)
        for independent in False, True:
            (pair,) = pr.compare(y, {"a": a, "b": b}, independent=independent, **options).pairs
            found += [pair.lower <= truth <= pair.upper, pair.p_value < 0.05]
    return 100 * np.reshape(found, (samples, 4)).mean(axis=0)


def looks(samples, rng, horizon, n=2000):
    """Per cent of true nulls that are ever rejected: by e-values, and by t tests every 20 cases."""
    d = []
    for _ in range(samples):
        # Each outcome and error lasts for the horizon, as when forecasts overlap fully.
        _, a, b, y, _ = ordinary(rng, n // horizon, 1.0)
        d.append(np.repeat((a - y) ** 2 - (b - y) ** 2, horizon))
    total, t = np.cumsum(d, axis=1), np.arange(1, n + 1)
    centre = np.pad(total / t, [(0, 0), (horizon, 0)])[:, :n]
    evidence = evalues.log_e_value(total, np.square(d - centre).cumsum(axis=1), 0.05, horizon)
    z = total / np.sqrt(np.square(d).cumsum(axis=1) - total**2 / t + 1e-12)
    ever = (evidence >= np.log(40)).any(axis=1), (abs(z[:, 19::20]) > 1.96).any(axis=1)
    return 100 * np.mean(ever, axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--only", default="", help="A pattern for the settings to run.")
    given = parser.parse_args()
    keys = "covers", "rejects", "t covers", "t rejects"
    rows = []
    for seed, (name, setting) in enumerate(SETTINGS.items()):
        if re.search(given.only, name):
            found = rates(setting, given.samples, np.random.default_rng(seed)).round(1)
            rows.append({"setting": name, **dict(zip(keys, found, strict=True))})
    print(Grid(rows, f"Per cent of {given.samples} samples").text())
    for horizon in (1, 4) if re.search(given.only, "Looking") else ():
        ours, naive = looks(given.samples, np.random.default_rng(0), horizon)
        print(f"Looking, {horizon} ahead: a false winner in {ours:.1f}%; by t tests {naive:.1f}%.")


if __name__ == "__main__":
    main()
