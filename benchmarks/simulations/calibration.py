"""The calibration test's size and its intervals' coverage. Name `events`, `classes` or neither."""

import sys

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import norm

import propriety as pr
from propriety._base.result import Grid

FORECASTERS = 400


def event(rng, n, centre=0.0, spread=1.5):
    p = expit(rng.normal(centre, spread, n))
    return {"outcome": rng.random(n) < p, "forecast": p}


def weighted(rng):
    return event(rng, 200) | {"weight": rng.lognormal(0, 1, 200)}


def case_control(rng):
    """Every event, and a tenth of the others with weight 10."""
    y, p = event(rng, 2000, -3, 1).values()
    kept = y | (rng.random(2000) < 0.1)
    return {"outcome": y[kept], "forecast": p[kept], "weight": np.where(y[kept], 1.0, 10.0)}


def clustered(rng):
    """30 clusters of 10, whose latent errors have a correlation of one half."""
    p, cluster = expit(rng.normal(0, 1.5, 300)), np.arange(300) // 10
    error = (rng.normal(size=30)[cluster] + rng.normal(size=300)) / np.sqrt(2)
    return {"outcome": norm.cdf(error) < p, "forecast": p, "cluster": cluster}


def classes(rng, n, spread):
    z = rng.normal(0, spread, (n, 10))
    return {"outcome": (z + rng.gumbel(size=z.shape)).argmax(1), "forecast": softmax(z, axis=1)}


EVENTS = {
    "100 cases": lambda rng: event(rng, 100),
    "500 cases, about 15 events": lambda rng: event(rng, 500, -4, 1),
    "200 cases, lognormal weights": weighted,
    "Case-control weights": case_control,
    "30 clusters of 10": clustered,
}
CLASSES = [
    ("Ten outcomes, 100 cases", "brier", lambda rng: classes(rng, 100, 1.5)),
    ("Ten outcomes, 100 cases", "rps", lambda rng: classes(rng, 100, 1.5)),
    ("Ten outcomes, 100 cases", "log", lambda rng: classes(rng, 100, 1.5)),
    ("Ten outcomes, 300 confident forecasts", "log", lambda rng: classes(rng, 300, 6)),
]


def assessed(make, rule="brier"):
    rng = np.random.default_rng(0)
    return [pr.calibration(rule=rule, **make(rng)).forecasters[0] for _ in range(FORECASTERS)]


def size(name, rule, found):
    return {
        "setting": name,
        "rule": rule,
        "rejected, %": round(100 * np.mean([x.p_value <= 0.05 for x in found]), 1),
        "miscalibration": round(np.mean([x.miscalibration for x in found]), 4),
        "by chance": round(np.mean([x.by_chance for x in found]), 4),
    }


def coverage(name, make, found):
    rng = np.random.default_rng(1)
    many = [make(rng) for _ in range(500)]
    pooled = {key: np.concatenate([x[key] for x in many]) for key in many[0] if key != "cluster"}
    auc, row = pr.calibration(**pooled).auc, {"setting": name}
    for key, true in {"slope": 1, "intercept": 0, "observed_over_expected": 1, "auc": auc}.items():
        limits = [(getattr(x, f"{key}_lower"), getattr(x, f"{key}_upper")) for x in found]
        row[key] = round(100 * np.mean([x is not None and x <= true <= y for x, y in limits]), 1)
    return row


if __name__ == "__main__":
    if "events" in (asked := sys.argv[1:] or ["events", "classes"]):
        found = {name: assessed(make) for name, make in EVENTS.items()}
        print(Grid([size(name, "brier", x) for name, x in found.items()]).text(), end="\n\n")
        print(Grid([coverage(name, EVENTS[name], x) for name, x in found.items()]).text())
    if "classes" in asked:
        print(Grid([size(name, rule, assessed(make, rule)) for name, rule, make in CLASSES]).text())
