"""The tables of docs/methods/inference.md. Name the ones to run, or run all:

python benchmarks/simulations/inference.py [approximation] [dependence] [wald] [check]
"""

import itertools
import os
import sys
from dataclasses import replace

import numpy as np
from scipy import signal, stats

import propriety as pr
from propriety.fitting import Weighting
from propriety.fitting.covariance import covariance

SETS = int(os.environ.get("SETS", "600"))
VARIANCES = ("sandwich", "jackknife")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def rates(trial, sets=SETS):
    """The mean of a trial's results over data sets, in per cent."""
    results = [trial(rng) for rng in np.random.default_rng(0).spawn(sets)]
    return [f"{100 * rate:.1f}" for rate in np.mean(results, axis=0)]


def network(variables, size, triple=0.0):
    """Draws from an Ising model in which 3 pairs in 10 are coupled, plus a three-way term."""
    states = np.array(list(itertools.product([0, 1], repeat=variables)))
    couplings = 0.6 * np.triu(np.random.default_rng(0).random((variables, variables)) < 0.3, 1)
    log_weight = ((states @ couplings - 1) * states).sum(axis=1)
    weight = np.exp(log_weight + triple * states[:, :3].prod(axis=1))
    return lambda rng: rng.choice(states, size, p=weight / weight.sum())


def approximation():
    """The width of intervals on large networks, over that of the exact jackknife's."""
    row("Variables", "Rows", "Share of ones", "Clusters", "Sandwich", "Approximation", "Its range")
    for variables, size, ones, clusters in (
        (30, 600, 0.5, None),
        (30, 2000, 0.1, None),
        (50, 2000, 0.3, None),
        (30, 2000, 0.3, 40),
    ):
        rng = np.random.default_rng(0)
        latent = 0.5 * rng.normal(size=(size, 1)) + 0.75**0.5 * rng.normal(size=(size, variables))
        data, groups = latent < stats.norm.ppf(ones), clusters and np.arange(size) % clusters
        problem = pr.models.Ising().problem(data * 1, pr.rules.log, Weighting(cluster=groups))
        solution, width = problem.solve(), {}
        for problem.leverage in ("exact", "conditional"):
            found = covariance(problem, solution)
            width[problem.leverage] = stats.t.ppf(0.975, found.df) * np.diag(found.matrix) ** 0.5
        plain = 1.96 * np.diag(covariance(problem, solution, "sandwich").matrix) ** 0.5
        plain, ratio = plain / width["exact"], width["conditional"] / width["exact"]
        ends = f"{ratio.min():.2f} to {ratio.max():.2f}"
        medians = (f"{np.median(each):.3f}" for each in (plain, ratio))
        row(variables, f"{size:,}", ones, clusters or "", *medians, ends)


def dependence():
    """Coverage of a Poisson slope whose covariate and errors share a dependence."""

    def crossed(rng):
        ward, week = np.divmod(np.arange(600), 30)
        x, noise = (rng.normal(size=20)[ward] + rng.normal(size=30)[week] for _ in range(2))
        return {"x": x, "noise": noise, "ward": ward, "week": week}

    def series(rng):
        x, noise = signal.lfilter([1], [1, -0.7], rng.normal(size=(2, 350)))[:, 50:]
        return {"x": x, "noise": noise, "day": np.arange(300)}

    row("Rows", "Taken as independent", *VARIANCES)
    for name, draw, given in (
        ("20 wards by 30 weeks", crossed, {"cluster": [["ward"], ["week"]]}),
        ("300 days", series, {"time": "day"}),
    ):

        def trial(rng, draw=draw, given=given):
            data = draw(rng)
            data["y"] = rng.poisson(np.exp(1 + 0.2 * data["x"] + 0.25 * data["noise"]))
            settings = [{}, *({"variance": each, **given} for each in VARIANCES)]
            fits = (pr.fit(pr.models.Counts("y ~ x"), data, **each) for each in settings)
            return [fit.p_values(0.2)[1] > 0.05 for fit in fits]

        row(name, *rates(trial, SETS // 2))


def wald():
    """How often a true joint hypothesis is rejected at 5%."""

    def regression(size, terms, clusters=None):
        def fits(rng):
            group = np.arange(size) % (clusters or size)
            data = {f"x{j}": rng.normal(size=size)[group] for j in range(terms)}
            data["y"] = rng.poisson(3 * rng.gamma(4, 1 / 4, size)[group])
            given = {"cluster": group} if clusters else {}
            return [pr.fit(pr.models.Counts("y ~ ."), data, variance=v, **given) for v in VARIANCES]

        return fits, slice(1, None)

    def independent(size, variables, ones):
        def fits(rng):
            data = (rng.random((size, variables)) < ones) * 1
            return [pr.fit(pr.models.Ising(), data, variance=each) for each in VARIANCES]

        return fits, slice(variables, None)

    row("Hypothesis", *VARIANCES)
    for name, (fits, tested) in {
        "4 slopes, 50 rows": regression(50, 4),
        "10 slopes, 300 rows": regression(300, 10),
        "3 slopes, 20 clusters": regression(200, 3, 20),
        "28 edges, 300 rows, 40% ones": independent(300, 8, 0.4),
        "28 edges, 600 rows, 20% ones": independent(600, 8, 0.2),
    }.items():

        def trial(rng, fits=fits, tested=tested):
            return [fit.wald(fit.names[tested]).p_value < 0.05 for fit in fits(rng)]

        row(name, *rates(trial, SETS // 2))


def check():
    """How often ``fit.check()`` rejects a model at 5%."""

    def counts(size, spread=0.0):
        def draw(rng):
            x = rng.normal(size=size)
            return {"x": x, "y": rng.poisson(np.exp(1 + 0.5 * x + spread * rng.normal(size=size)))}

        return draw

    def image(rng):
        return field.sample(1, burn_in=100, seed=rng.integers(2**32))[0]

    ising, poisson = pr.models.Ising(), pr.models.Counts("y ~ x")
    blank = np.random.default_rng(0).integers(2, size=(48, 48))
    field = replace(pr.fit(pr.models.Lattice(), blank), estimate=np.array([-1.0, 0.6]))
    row("Model and data", "Samples", "Rejected")
    for name, model, draw, sets in (
        ("Ising, 5 variables, 2,000 rows", ising, network(5, 2000), SETS),
        ("Ising, 10 variables, 2,000 rows", ising, network(10, 2000), SETS // 2),
        ("Ising, 8 variables, 400 rows", ising, network(8, 400), SETS),
        ("Lattice, 48 x 48", pr.models.Lattice(), image, SETS // 2),
        ("Poisson, 200 rows", poisson, counts(200), SETS),
        ("Poisson, 2,000 rows", poisson, counts(2000), SETS // 2),
        ("Ising, 5 variables, with the three-way term", ising, network(5, 2000, 1.0), SETS // 5),
        ("Ising, 10 variables, with the three-way term", ising, network(10, 2000, 1.0), SETS // 5),
        ("Poisson, 2,000 overdispersed rows", poisson, counts(2000, 0.3), SETS // 5),
    ):

        def trial(rng, model=model, draw=draw):
            return [not pr.fit(model, draw(rng), standard_errors=False).check().adequate]

        row(name, sets, *rates(trial, sets))


if __name__ == "__main__":
    for table in sys.argv[1:] or ("approximation", "dependence", "wald", "check"):
        globals()[table]()
