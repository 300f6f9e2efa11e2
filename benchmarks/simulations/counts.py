"""How pair rules estimate the COM-Poisson nu of Poisson counts, with and without an outlier."""

import numpy as np

import propriety as pr
from propriety._base.result import Grid

SAMPLES = 1000
RULES = [(pr.rules.power(1), 1), (pr.rules.log, 1), (pr.rules.log, 0), (pr.rules.brier, 0)]

model = pr.models.Counts("y ~ 1", "com-poisson")
samples = np.random.default_rng(0).poisson(5, (SAMPLES, 200))
rows = []
for binary, a in RULES:
    rule = pr.local.pair(binary, a)
    fits = [pr.fit(model, {"y": y}, rule) for y in samples]
    lower, upper = np.transpose([fit.interval()[-1] for fit in fits])
    spoilt = [pr.fit(model, {"y": [*y[1:], 100]}, rule).estimate[-1] for y in samples]
    rows.append(
        {
            "rule": binary.name,
            "a": a,
            "mean": f"{np.mean([fit.estimate[-1] for fit in fits]):.2f}",
            "sd": f"{np.std([fit.estimate[-1] for fit in fits]):.3f}",
            "coverage": f"{100 * np.mean((lower <= 1) & (upper >= 1)):.1f}",
            "with outlier": f"{np.mean(spoilt):.2f}",
        }
    )
print(Grid(rows, f"Estimates of nu = 1, from {SAMPLES} samples of 200 counts").text())
