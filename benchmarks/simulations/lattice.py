"""How often 95% intervals from one 128 x 128 image cover the truth."""

from dataclasses import replace

import numpy as np

import propriety as pr
from propriety._base.result import Grid

IMAGES = 1000
TRUTHS = [(-2.36, 0.84), (-2.4, 1.2)]

model = pr.models.Lattice()
template = pr.fit(model, np.random.default_rng(0).integers(2, size=(128, 128)))
rows = []
for seed, truth in enumerate(TRUTHS):
    images = replace(template, estimate=np.array(truth)).sample(IMAGES, thin=20, seed=seed)
    for rule in (pr.rules.log, pr.rules.brier):
        ends = np.array([pr.fit(model, image, rule).interval() for image in images])
        covered = 100 * ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=0)
        rows.append(
            {"truth": truth, "rule": rule.name, "field": covered[0], "coupling": covered[1]}
        )
print(Grid(rows, f"Coverage in per cent, from {IMAGES} images").text())
