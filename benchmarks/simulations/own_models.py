"""How often 95% intervals cover the truth in the two examples of docs/own-model.md."""

import jax.numpy as jnp
import numpy as np

import propriety as pr
from propriety._base.result import Grid

RUNS = 1000
rng = np.random.default_rng(0)


def agreement(orders):
    return {"theta": -np.triu(orders[:, :, None] > orders[:, None, :]).sum(axis=(1, 2))}


def rankings(theta=0.4, items=20, count=200):
    """Exact Mallows draws: each item is inserted ahead of a geometric number of earlier ones."""
    places = np.zeros((count, items), dtype=int)
    for item in range(items):
        weights = np.exp(theta * np.arange(item + 1))
        places[:, item] = rng.choice(item + 1, count, p=weights / weights.sum())
        places[:, :item] += places[:, :item] >= places[:, [item]]
    return places.argsort(axis=1)


i, j = np.triu_indices(12, 1)
space = pr.local.Product([(-1, 1)] * 12)
spins, truth = space.points(), np.array([0.1, 0.3, 1.5])
weights = np.exp(0.1 * spins.sum(axis=1) + 0.3 * (spins[:, i] * spins[:, j]) @ (j - i) ** -1.5)


def log_weight(p, x):
    strength = p["coupling"] * jnp.power(j - i, -p["decay"])
    return p["field"] * x.sum() + (x[i] * x[j]) @ strength


def chains():
    return rng.choice(spins, 500, p=weights / weights.sum())


mallows = pr.models.LogLinear(agreement, pr.local.Swaps(20))
chain = pr.models.JaxModel(log_weight, {"field": 0.0, "coupling": 0.1, "decay": 1.0}, space)
rows = []
for name, model, draw, true in [
    ("Mallows", mallows, rankings, [0.4]),
    ("chain", chain, chains, truth),
]:
    fits = [pr.fit(model, draw()) for _ in range(RUNS)]
    ends = np.array([fit.interval() for fit in fits])
    covered = 100 * ((ends[..., 0] <= true) & (true <= ends[..., 1])).mean(axis=0)
    means = np.mean([fit.estimate for fit in fits], axis=0)
    rows += [
        {"model": name, "parameter": each, "truth": value, "mean": mean, "coverage": share}
        for each, value, mean, share in zip(fits[0].names, true, means, covered, strict=True)
    ]
print(Grid(rows, f"Coverage in per cent, from {RUNS:,} data sets each").text())
