"""Networks: the coverage of intervals, sparse tables, imputation, and learned graphs.

Rows are drawn from exactly enumerated distributions, so the sampler plays no part.
"""

import itertools
import sys

import numpy as np
from scipy.special import logit, softmax

import propriety as pr
from propriety._base.result import Grid

Network = pr.models.CategoricalNetwork
NETWORKS = {"10 binary": (2,) * 10, "2, 3, 3, 4 and 2 states": (2, 3, 3, 4, 2)}


def ring(sizes):
    """Every row, its probability and the true parameters, with couplings round a ring."""
    rng, rows = np.random.default_rng(0), np.array(list(itertools.product(*map(range, sizes))))
    marks = [[rows[:, a] == x for x in range(1, k)] for a, k in enumerate(sizes)]
    terms = [(mark, rng.uniform(-0.8, 0)) for own in marks for mark in own]
    for a, b in itertools.combinations(range(len(sizes)), 2):
        for x, y in itertools.product(marks[a], marks[b]):
            size = rng.uniform(0.5, 1.2) * rng.choice([-1, 1], p=[0.3, 0.7])
            terms.append((x & y, size * (b - a in (1, len(sizes) - 1))))
    statistics, truth = map(np.array, zip(*terms, strict=True))
    weights = np.exp(truth @ statistics)
    return rows, weights / weights.sum(), truth


def samples(sizes, count, missing=0.0):
    rng, (rows, p, truth) = np.random.default_rng(1), ring(sizes)
    for _ in range(count):
        x = rows[rng.choice(len(p), 1000, p=p)]
        yield np.where(rng.random(x.shape) < missing, np.nan, x), truth


def covered(fit, truth):
    lower, upper = fit.interval().T
    return 100 * np.mean((lower <= truth) & (truth <= upper))


def coverage():
    for name, sizes in NETWORKS.items():
        row = {"network": name}
        for rule in (pr.rules.log, pr.rules.brier):
            shares = [covered(pr.fit(Network(), x, rule), t) for x, t in samples(sizes, 300)]
            row[f"{rule.name}, %"] = round(np.mean(shares), 1)
        yield row


def symptoms():
    """15 symptoms of prevalence 5% to 40%, with couplings of 0.5 to 1.5 on a fifth of the pairs."""
    rng, rows = np.random.default_rng(0), np.indices((2,) * 15).reshape(15, -1).T * 1.0
    pairs, couplings = np.triu_indices(15, 1), np.zeros((15, 15))
    couplings[pairs] = (rng.random(105) < 0.2) * rng.uniform(0.5, 1.5, 105)
    energy, wanted = ((rows @ couplings) * rows).sum(axis=1), logit(np.linspace(0.05, 0.4, 15))
    fields = wanted.copy()
    for _ in range(100):
        fields += (wanted - logit(softmax(energy + rows @ fields) @ rows)) / 2
    return rows, softmax(energy + rows @ fields), np.concatenate([fields, couplings[pairs]])


def sparse():
    rng, (rows, p, truth) = np.random.default_rng(1), symptoms()
    real = 15 + np.flatnonzero(truth[15:])
    # With weights or clusters, the errors are the larger of the model's and the jackknife's.
    designs = {
        "150 rows": (150, 200, 1, {}),
        "500 rows": (500, 200, 1, {}),
        "500, weighted": (500, 40, 1, {"weight": rng.lognormal(0, 0.5, 500)}),
        "500, each twice": (500, 40, 2, {"cluster": np.arange(1000) // 2}),
    }
    for name, (n, count, copies, keywords) in designs.items():
        drawn = [rows[rng.choice(len(p), n, p=p)].repeat(copies, axis=0) for _ in range(count)]
        fits = [pr.fit(pr.models.Ising(), x, **keywords) for x in drawn]
        lower, upper = np.array([fit.interval() for fit in fits]).transpose(2, 0, 1)
        inside = (lower <= truth) & (truth <= upper)
        empty = sum(any("hold a 0" in note for note in fit.notes) for fit in fits)
        shares = {
            "empty cell, %": empty / count,
            "fields, %": inside[:, :15].mean(),
            "couplings, %": inside[:, 15:].mean(),
            "true edges, %": inside[:, real].mean(),
            "their bias, %": np.mean([f.estimate[real].sum() for f in fits]) / truth[real].sum()
            - 1,
        }
        yield {"sample": name, "count": count} | {k: round(100 * x, 1) for k, x in shares.items()}


def imputation():
    for name, sizes in NETWORKS.items():
        row = {"network": name}
        for missing, share in [("drop", 0.1), ("impute", 0.1), ("drop", 0.0)]:
            model = Network(missing=missing, bootstrap=0)
            errors = [pr.fit(model, x).estimate - t for x, t in samples(sizes, 50, share)]
            row[missing if share else "no gaps"] = round(np.mean(np.square(errors)), 4)
        yield row


def bootstrap():
    fits = ((pr.fit(Network(missing="impute"), x), t) for x, t in samples((2,) * 10, 10, 0.1))
    yield {"network": "10 binary", "log, %": round(np.mean([covered(*fit) for fit in fits]), 1)}


def selection():
    for name, sizes in NETWORKS.items():
        apart = np.subtract(*np.triu_indices(len(sizes), 1)[::-1])
        real = np.isin(apart, (1, len(sizes) - 1))
        for rule in (pr.rules.log, pr.rules.brier):
            fits = (pr.fit(Network(select="ebic"), x, rule) for x, _ in samples(sizes, 20))
            rates = 100 * np.mean([f.weights[np.triu_indices(len(sizes), 1)] != 0 for f in fits], 0)
            found = {"edges found, %": rates[real].mean(), "others, %": rates[~real].mean()}
            yield {"network": name, "rule": rule.name} | {k: round(x, 1) for k, x in found.items()}


STUDIES = {
    coverage: "Coverage of 95% intervals: 300 samples of 1,000 rows",
    sparse: "Coverage of 95% intervals with 15 rare symptoms",
    imputation: "Mean squared error with 10% of cells missing: 50 samples of 1,000 rows",
    selection: "Pairs chosen by EBIC: 20 samples of 1,000 rows",
    bootstrap: "Coverage of 95% bootstrap intervals after imputation: 10 samples of 1,000 rows",
}
for study, title in STUDIES.items():
    if study.__name__ in sys.argv or len(sys.argv) == 1:
        print(Grid(list(study()), title).text(), end="\n\n", flush=True)
