"""Coverage of the 95% intervals of ``evaluate``, for the tables in docs/methods/scoring.md.

Each replication is one group of a single call. The truth is the mean expected score over all of
them. Run as ``python benchmarks/simulations/scores.py [REPLICATIONS]``.
"""

import sys

import numpy as np
from scipy import signal, special, stats

import propriety as pr

N = 300
rng = np.random.default_rng(0)


def binary(truth, said=None, latent=None, **options):
    """Log-odds of the event, and of the forecast, as functions of a standard normal z."""

    def draw(runs):
        z = rng.normal(size=runs * N) if latent is None else latent(runs).ravel()
        q, p = special.expit(truth(z)), special.expit((said or truth)(z))
        tiled = {key: x(len(z)) if callable(x) else np.tile(x, runs) for key, x in options.items()}
        return rng.random(len(z)) < q, p, np.c_[1 - q, q], np.c_[1 - p, p], tiled

    return draw


def classes(runs):
    p = special.softmax(4 * rng.normal(size=(runs * N, 10)), axis=1)
    return (p.cumsum(axis=1)[:, :-1] < rng.random((len(p), 1))).sum(axis=1), p, p, p, {}


def clustered(runs):
    return (rng.normal(size=(runs, 30, 1)) + rng.normal(size=(runs, 30, 10))) / 2**0.5


def crossed(runs):
    shapes = (runs, 15, 1), (runs, 1, 20), (runs, 15, 20)
    return sum(rng.normal(size=x) * v**0.5 for x, v in zip(shapes, (0.2, 0.2, 0.6), strict=True))


def serial(runs):
    return signal.lfilter([0.6], [1, -0.8], rng.normal(size=(runs, N + 50)))[:, 50:]


def crossed_design(runs):
    y, p, q, said, _ = binary(lambda z: 2 * z - 1, latent=crossed)(runs)
    return y, p, q, said, {"cluster": [[np.arange(len(y)) % N // 20], [np.arange(len(y)) % 20]]}


SETTINGS = {
    "Calibrated, σ(z)": binary(lambda z: z),
    "Sharp, σ(4z)": binary(lambda z: 4 * z),
    "Very sharp, σ(15z)": binary(lambda z: 15 * z),
    "Overconfident: says σ(4z), truth σ(2z)": binary(lambda z: 2 * z, lambda z: 4 * z),
    "3% events, σ(z - 3.9)": binary(lambda z: z - 3.9),
    "2% events, σ(2z - 5.5)": binary(lambda z: 2 * z - 5.5),
    "1% events, σ(z - 5.08)": binary(lambda z: z - 5.08),
    "1% events, always says 0.01": binary(lambda z: z - 5.08, lambda z: 0 * z - 4.595),
    "Ten classes, softmax(4z)": classes,
    "Lognormal weights, σ(2z)": binary(
        lambda z: 2 * z, weight=lambda size: rng.lognormal(size=size)
    ),
    "30 clusters of 10": binary(lambda z: 2 * z - 1, latent=clustered, cluster=np.arange(N) // 10),
    "15 stations by 20 dates": crossed_design,
    "Time series, AR(1) 0.8": binary(lambda z: 2 * z - 1, latent=serial, time=np.arange(N)),
}


def covered(table, prefix, truth):
    """The share of the intervals that hold the truth, in per cent, among those that exist."""
    lower, upper = (table[prefix + end].dropna() for end in ("lower", "upper"))
    return f"{100 * ((lower <= truth) & (truth <= upper)).mean():.1f}"


def row(y, forecast, truth, said, options, rules=("brier", "log")):
    found = pr.evaluate(y, forecast, rules, by=np.arange(len(y)) // N, decompose=False, **options)
    for name, table in found.to_frame("pandas")[2:].groupby("rule", sort=False):
        if isinstance(truth, np.ndarray):
            rule = getattr(pr.rules, name)
            expected = rule.expected_score(truth, said).mean()
            skill = covered(table, "skill_", 1 - expected / rule.entropy(truth.mean(axis=0)))
        else:
            expected, skill = table["score"].mean(), "-"
        plain = table.assign(
            lower=table.score - 1.968 * table.se, upper=table.score + 1.968 * table.se
        )
        yield from (covered(table, "", expected), covered(plain, "", expected), skill)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 4000
    print("| Setting | Brier | ± t·se | Its skill | Log | ± t·se | Its skill |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, draw in SETTINGS.items():
        print("|", " | ".join([name, *row(*draw(runs))]), "|", flush=True)
    mean = rng.lognormal(1, 1, runs * N)
    counts = rng.negative_binomial(3, 3 / (3 + mean))
    cells = row(counts, stats.poisson(mean), None, None, {})
    print("|", " | ".join(["Poisson forecasts of overdispersed counts", *cells]), "|")
