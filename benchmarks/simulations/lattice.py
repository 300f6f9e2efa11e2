"""Intervals and checks from single images of a lattice, against the truth that drew them.

Name the tables to run (``rules``, ``cliques``, ``small``, ``check``), or none for all.
"""

import sys
from dataclasses import replace

import numpy as np

import propriety as pr
from propriety._base.result import Grid

IMAGES = 1000
PLAIN, SPINS = pr.models.Lattice(), pr.models.Lattice(coding="pm1")


def draw(model, truth, side, seed=0, count=IMAGES):
    template = pr.fit(model, np.random.default_rng(0).integers(2, size=(side, side)))
    return replace(template, estimate=np.array(truth)).sample(count, thin=20, seed=seed)


def fits(model, images, *rule, **options):
    """The fits of the images that have an estimate."""
    found = []
    for image in images:
        try:
            found.append(pr.fit(model, image, *rule, **options))
        except pr.EstimateError:
            continue
    return found


def coverage(found, truth):
    ends = np.array([fit.interval() for fit in found])
    covered = 100 * ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=0)
    return {"field": covered[0], "coupling": covered[1]}


def rules():
    for seed, truth in enumerate([(-2.36, 0.84), (-2.4, 1.2)]):
        images = draw(PLAIN, truth, 128, seed)
        for rule in ("log", "brier"):
            yield {"truth": truth, "rule": rule, **coverage(fits(PLAIN, images, rule), truth)}


def cliques():
    truth, first = (0.05, 0.35), None
    images = draw(SPINS, truth, 128)
    for name in ("sites", "2x2", "3x3"):
        found = fits(SPINS, images, cliques=name)
        variance = np.var([fit.estimate for fit in found], axis=0)
        first = variance if first is None else first
        yield {
            "cliques": name,
            "variance of field": variance[0] / first[0],
            "of coupling": variance[1] / first[1],
            **coverage(found, truth),
            "advised": 100 * np.mean(["--cliques" in "".join(fit.notes) for fit in found]),
        }


def small():
    truth = (0.05, 0.25)
    for side, name in [(12, "sites"), (24, "sites"), (24, "2x2"), (24, "3x3")]:
        images = draw(SPINS, truth, side, count=500)
        for variance in ("sandwich", "jackknife"):
            found = fits(SPINS, images, cliques=name, variance=variance)
            yield {"side": side, "cliques": name, "variance": variance, **coverage(found, truth)}


def check():
    for side, truth, name in [
        (32, (0.05, 0.2), "sites"),
        (64, (0.05, 0.35), "sites"),
        (64, (-0.4, 0.2), "sites"),
        (64, (0.05, 0.35), "2x2"),
    ]:
        found = fits(SPINS, draw(SPINS, truth, side), cliques=name, standard_errors=False)
        rejected = 100 * np.mean([fit.check().adequate is False for fit in found])
        yield {"side": side, "truth": truth, "cliques": name, "rejected": rejected}


for table in sys.argv[1:] or ["rules", "cliques", "small", "check"]:
    print(Grid(list(globals()[table]()), f"{table}: shares are in per cent").text(), flush=True)
