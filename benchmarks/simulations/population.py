"""How population estimates and their 95% intervals fare, for equal and for unequal rates."""

import numpy as np

import propriety as pr
from propriety._base.result import Grid

SIZE = 2000
POPULATIONS = 1000
METHODS = ("pair", "ml", "zelterman", "chao")

rows = []
cases = [(shape, mean) for shape in (None, 5, 1) for mean in (0.3, 1, 3)]
for seed, (shape, mean) in enumerate(cases):
    rng = np.random.default_rng(seed)
    found = []
    for _ in range(POPULATIONS):
        rates = np.full(SIZE, mean) if shape is None else rng.gamma(shape, mean / shape, SIZE)
        captures = rng.poisson(rates)
        found.append(pr.population_size(captures=captures[captures > 0]))
    row = {"rates": "equal" if shape is None else f"gamma({shape})", "mean": mean}
    for method in (*METHODS, "lead"):
        each = [result.lead if method == "lead" else result[method] for result in found]
        covered = np.mean([x.lower <= SIZE <= x.upper for x in each])
        row[method] = f"{100 * covered:5.1f} ({np.median([x.size for x in each]):.0f})"
    rows.append(row | {"differ": f"{100 * np.mean([x.units_differ for x in found]):5.1f}"})
print(Grid(rows, f"Coverage in per cent (median size), from {POPULATIONS} populations").text())
