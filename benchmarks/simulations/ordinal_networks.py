"""Ordinal networks: the coverage of intervals, the size of group tests, and selected edges.

Rows are drawn from exactly enumerated distributions, so the sampler plays no part.
"""

import sys

import numpy as np
from scipy.special import softmax

import propriety as pr
from propriety._base.result import Grid

Ordinal = pr.models.OrdinalNetwork
EVEN, SKEWED = [0.1, 0.2, 0.35, 0.25, 0.1], [0.55, 0.27, 0.12, 0.05, 0.01]


def network(shares, count, sparse=False):
    """Every row, its probability and the couplings, for items with these shares of five answers."""
    rng, rows = np.random.default_rng(0), np.indices((5,) * count, np.int8).reshape(count, -1).T
    a, b = np.triu_indices(count, 1)
    couplings, kept = np.zeros((count, count)), rng.random(len(a)) < (0.4 if sparse else 0.7)
    sizes = rng.uniform(0.08, 0.35, len(a)) * rng.choice([-1, 1], len(a), p=[0.2, 0.8])
    couplings[a, b] = couplings[b, a] = kept * sizes
    centred = rows - np.dot(shares, range(5))
    energy = np.vecdot(centred @ couplings, centred).reshape((5,) * count) / 2
    p = softmax(energy)
    for axis in list(range(count)) * 8:  # Proportional fitting gives each item its shares.
        p *= np.reshape(shares, [-1] + [1] * (count - 1 - axis)) / p.sum(
            tuple(set(range(count)) - {axis}), keepdims=True
        )
    return rows, np.cumsum(p), couplings


def sample(truth, n, rng):
    return truth[0][np.searchsorted(truth[1], rng.random(n) * truth[1][-1])]


def against_truth(edges, couplings):
    """For each edge: whether it is real, whether its interval covers, and whether it excludes 0."""
    for edge in edges:
        true = couplings[int(edge["from"][1:]), int(edge["to"][1:])]
        yield true != 0, edge["lower"] <= true <= edge["upper"], edge["lower"] * edge["upper"] > 0


def percent(values):
    return round(100 * float(np.mean(values)), 1)


def coverage():
    for name, shares, rule in [
        ("even", EVEN, "log"),
        ("skewed", SKEWED, "log"),
        ("even", EVEN, "rps"),
    ]:
        rng, truth = np.random.default_rng(1), network(shares, 6)
        count = 200 if rule == "log" else 80
        fits = [pr.fit(Ordinal(), sample(truth, 500, rng), rule) for _ in range(count)]
        found = np.array([x for fit in fits for x in against_truth(fit.edges().rows, truth[2])])
        yield {"answers": name, "rule": rule, "samples": count, "covered, %": percent(found[:, 1])}


DESIGNS = [  # Each with its items, permutations and samples.
    ("100 and 200 rows", 4, 19, 300),
    ("150 pairs", 4, 19, 100),
    ("150 pairs", 3, 39, 600),
    ("60 clusters of 5", 4, 19, 100),
]


def groups():
    for design, items, permutations, count in DESIGNS:
        truth = network(EVEN, items)
        rng, p = np.random.default_rng(1), []
        for seed in range(count):
            x, row = sample(truth, 300, rng), np.arange(300)
            group, cluster = row < 100, None
            if design != "100 and 200 rows":
                cluster = row // (2 if design == "150 pairs" else 5)
                group = row % 2 if design == "150 pairs" else group
                # Half of the rows repeat one that their cluster shares.
                x = np.where(rng.random((300, 1)) < 0.5, sample(truth, 150, rng)[cluster], x)
            data = {"group": group} | dict(zip("abcd"[:items], x.T, strict=True))
            found = pr.models.compare_networks(
                Ordinal(), data, by="group", cluster=cluster, permutations=permutations, seed=seed
            )
            p.append([found.p_largest, found.p_strength, *(x["p_value"] for x in found.rows)])
        rejected = np.array(p) <= 0.05
        tests = {"largest edge, %": 0, "strength, %": 1, "each edge, %": slice(2, None)}
        yield {"design": design, "items": items, "permutations": permutations, "samples": count} | {
            key: percent(rejected[:, at]) for key, at in tests.items()
        }


def selection():
    truth = network(EVEN, 8, sparse=True)
    for method in ("split", "debiased"):
        rng, found = np.random.default_rng(1), []
        for seed in range(100):
            model = Ordinal(select="ebic", inference=method, seed=seed)
            edges = pr.fit(model, sample(truth, 500, rng)).inference.rows
            found += against_truth([x for x in edges if x.get("selected", True)], truth[2])
        real, covered, significant = np.array(found).T
        yield {
            "inference": method,
            "true edges chosen, %": round(real.sum() / np.count_nonzero(truth[2]) * 2, 1),
            "covered, %": percent(covered[real]),
            "false edges chosen": int((~real).sum()),
            "significant, %": percent(significant[~real]),
        }


STUDIES = {
    coverage: "Coverage of 95% intervals for the weights of 6 items: samples of 500 rows",
    groups: "True nulls rejected at 5%",
    selection: "Intervals of the selected edges: 100 samples of 500 rows of 8 items",
}
for study, title in STUDIES.items():
    if study.__name__ in sys.argv or len(sys.argv) == 1:
        print(Grid(list(study()), title).text(), end="\n\n", flush=True)
