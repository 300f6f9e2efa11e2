"""Whether training under a decision's own rule beats log loss, over repeated samples.

Every model's number of trees is chosen on validation cases. Regret is the expected cost above that
of the true probabilities, on fresh cases, so it is free of the noise of their outcomes.
"""

import lightgbm
import numpy as np
from scipy.special import expit

import propriety as pr
from propriety._base.result import Grid

REPEATS, TREES = 20, range(10, 401, 10)
COSTS = pr.rules.between(0.05, 0.15)


def machines(n, random):
    """Either of two faults stops a machine: a common mild one, or a rare and sudden one."""
    x = random.normal(size=(n, 4))
    wear, burst = 0.5 * expit(2 * x[:, 0] + x[:, 1] - 2), expit(4 * (x[:, 1] + x[:, 2]) - 9)
    risk = 1 - (1 - wear) * (1 - burst)
    return x, (random.random(n) < risk).astype(int), risk


def regrets(size, leaves, seed):
    random = np.random.default_rng(seed)
    (x, y, _), (check_x, check_y, _), (new_x, _, risk) = (
        machines(n, random) for n in (size, size // 2, 10_000)
    )

    def trained(rule):
        settings = {"num_leaves": leaves, "verbose": -1, "num_threads": 1}
        target = pr.integrations.objective(rule)
        start = target.start(y)
        model = lightgbm.train(
            settings | {"objective": target},
            lightgbm.Dataset(x, y, init_score=np.full(len(y), start)),
            TREES[-1],
        )

        def path(rows):
            steps = [
                model.predict(rows, n - TREES.step, TREES.step, raw_score=True, num_threads=1)
                for n in TREES
            ]
            return expit(start + np.cumsum(steps, axis=0))

        return list(zip(path(check_x), path(new_x), strict=True))

    def chosen(path, rule):
        return min(path, key=lambda step: rule.mean_score(check_y, step[0]))

    usual = trained(pr.rules.log)
    check, new = chosen(usual, COSTS)
    forecasts = {
        "log": chosen(usual, pr.rules.log)[1],
        "log, chosen by cost": new,
        "and recalibrated": pr.recalibrate(check_y, check)(new),
        "own rule": chosen(trained(COSTS), COSTS)[1],
    }
    truth = np.column_stack([1 - risk, risk])
    least = COSTS.entropy(truth).mean()
    return {
        name: 100 * COSTS.divergence(truth, np.column_stack([1 - p, p])).mean() / least
        for name, p in forecasts.items()
    }


rows = []
for leaves in (2, 8):
    for size in (2_000, 20_000):
        runs = [regrets(size, leaves, seed) for seed in range(REPEATS)]
        means = {name: round(np.mean([run[name] for run in runs]), 1) for name in runs[0]}
        gains = [run["log, chosen by cost"] - run["own rule"] for run in runs]
        gain = f"{np.mean(gains):.1f} ± {np.std(gains, ddof=1) / REPEATS**0.5:.1f}"
        rows.append({"leaves": leaves, "cases": size, **means, "gain": gain})
print(Grid(rows, f"Cost above the least possible, in per cent; means of {REPEATS} samples").text())
