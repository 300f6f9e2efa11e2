"""Simulate ``hairpin.fasta``: an RNA stem whose positions 1 to 8 pair with 24 down to 17."""

from pathlib import Path

import numpy as np

import propriety as pr

STATES, SITES = "-ACGU", 24

fields = np.random.default_rng(0).normal(0, 0.5, (SITES, len(STATES)))
fields[:, 0] -= 2  # Gaps are rare.
couplings = np.zeros((SITES, SITES, len(STATES), len(STATES)))
for (a, b), strength in {"AU": 2.5, "UA": 2.5, "CG": 3, "GC": 3, "GU": 1.5, "UG": 1.5}.items():
    couplings[range(8), range(23, 15, -1), STATES.index(a), STATES.index(b)] = strength

field = pr.models.PottsField.of(fields, couplings[np.triu_indices(SITES, 1)], STATES)
rows = {f"simulated{k}": row for k, row in enumerate(field.sample(299, seed=0), 1)}
focus = {"hairpin/1-24": "GGCAUCGAUUACGAACUCGAUGCC"}
pr.io.write_fasta(focus | rows, Path(__file__).with_name("hairpin.fasta"))
