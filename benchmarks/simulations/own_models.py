"""How often 95% intervals cover the truth in the table of docs/methods/own-model.md.

Give a number of data sets, and the names of settings, to run fewer.
"""

import sys

import jax.numpy as jnp
import numpy as np

import propriety as pr
from propriety._base.result import Grid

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


def graph_model(nodes):
    first, second = np.triu_indices(nodes, 1)

    def adjacency(x):
        a = np.zeros((nodes, nodes), np.float32)
        a[first, second] = x
        return a + a.T

    def statistics(graphs):
        triangles = [np.vdot(a @ a, a) / 6 for a in map(adjacency, graphs)]
        return {"edges": graphs.sum(axis=1), "triangles": triangles}

    def change(x, pairs, values):
        a, step = adjacency(x), values - x[pairs]
        return {"edges": step, "triangles": step * (a @ a)[first[pairs], second[pairs]]}

    return pr.models.LogLinear(statistics, pr.local.Product([2] * len(first)), change=change)


mallows = pr.models.LogLinear(agreement, pr.local.Swaps(20))
chain = pr.models.JaxModel(log_weight, {"field": 0.0, "coupling": 0.1, "decay": 1.0}, space)
graph = graph_model(50)
# The model, the truth, what draws so many data sets, and their number by default.
SETTINGS = {
    "Mallows": (mallows, [0.4], lambda runs: (rankings() for _ in range(runs)), 400),
    "spins": (chain, truth, lambda runs: (chains() for _ in range(runs)), 400),
    "graph": (graph, [-2.3, 0.25], lambda runs: graph.sample([-2.3, 0.25], runs, seed=0), 200),
}

rows = []
for name in sys.argv[2:] or SETTINGS:
    model, true, draw, runs = SETTINGS[name]
    runs = int(sys.argv[1]) if sys.argv[1:] else runs
    fits = [pr.fit(model, data) for data in draw(runs)]
    with_errors = [fit for fit in fits if fit.se is not None]
    ends = np.array([fit.interval() for fit in with_errors])
    covered = 100 * ((ends[..., 0] <= true) & (true <= ends[..., 1])).mean(axis=0)
    means = np.mean([fit.estimate for fit in fits], axis=0)
    verdicts = [fit.check().adequate is False for fit in with_errors if fit.n == 1]
    rejected = 100 * np.mean(verdicts) if verdicts else None
    about = {"check rejects": rejected, "data sets": runs, "with errors": len(with_errors)}
    rows += [
        {"model": name, "parameter": each, "truth": value, "mean": mean, "coverage": share, **about}
        for each, value, mean, share in zip(fits[0].names, true, means, covered, strict=True)
    ]
print(Grid(rows, "Coverage, and rejections of one observation by fit.check(), in per cent").text())
