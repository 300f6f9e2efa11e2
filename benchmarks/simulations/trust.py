"""How often forecasters pass the tests of reflection and simple trust, at the 95% level."""

import numpy as np
from scipy.special import expit

import propriety as pr
from propriety._base.result import Grid

SAMPLES = 1000


def logistic(boldness):
    """True log-odds of spread 1.5, which the forecaster multiplies."""

    def draw(rng, n):
        t = rng.normal(0, 1.5, n)
        return expit(boldness * t), expit(t)

    return draw


def table(forecast, chance, probability):
    def draw(rng, n):
        rows = rng.choice(len(forecast), n, p=probability)
        return np.take(forecast, rows), np.take(chance, rows)

    return draw


FORECASTERS = {
    "calibrated, continuous": logistic(1),
    "calibrated, two values": table([0.25, 0.75], [0.25, 0.75], [0.5, 0.5]),
    "timid": logistic(0.5),
    "first table": table([1, 0.75, 0.25, 0], [1, 0.7, 0.25, 0], [1 / 15, 1 / 3, 2 / 5, 1 / 5]),
    "second table": table([0.75, 0.25], [0.7, 0.3], [0.5, 0.5]),
    "overconfident": logistic(2),
}

rows = []
for index, (name, draw) in enumerate(FORECASTERS.items()):
    rows.append({"forecaster": name})
    for n in (200, 2000):
        rng, passed = np.random.default_rng([index, n]), np.zeros(2)
        for seed in range(SAMPLES):
            forecast, chance = draw(rng, n)
            found = pr.trust(forecast, outcome=rng.random(n) < chance, seed=seed)
            passed += found.reflects, found.simply_trusts
        reflects, trusts = 100 * passed / SAMPLES
        rows[-1] |= {f"reflection, {n}": reflects, f"trust, {n}": trusts}
print(Grid(rows, f"Per cent of {SAMPLES} samples that pass").text())
