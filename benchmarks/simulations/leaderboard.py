"""How often rank keeps a best forecaster, covers a true score, and lets a chooser of cases win.

A case's log-odds are normal. Each forecaster adds an error of its own and multiplies by a boldness.
The first forecaster is always a best one, and the last is the one who may choose its cases.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

import propriety as pr
from propriety._base.result import Grid


@dataclass(frozen=True)
class Setting:
    cases: int
    errors: tuple
    answered: tuple = (0.5, 0.5)  # The share answered by the first and by the last.
    rule: str = "brier"
    odds: tuple = (0.0, 1.5)
    boldness: float = 1.0  # Of all but the first.
    dependence: str = ""
    chooses: str = ""


EQUAL, GRADED = (0.5,) * 10, tuple(np.linspace(0.3, 1.2, 10))
SETTINGS = {
    "10 equal, 60 cases": Setting(60, EQUAL),
    "10 equal, 300 cases": Setting(300, EQUAL),
    "50 equal, 40 cases, answering 90% to 10%": Setting(40, (0.5,) * 50, (0.9, 0.1)),
    "10 graded, 1,000 cases": Setting(1000, GRADED),
    "10 equal, log score, a 5% event": Setting(300, EQUAL, rule="log", odds=(-3.4, 1.0)),
    "the truth among overconfident rivals, 40 cases": Setting(
        40, (0, 0.1, 0.1, 0.1, 0.1), (1, 0.3), odds=(0, 3), boldness=1.5
    ),
    "10 equal, 15 clusters of 20": Setting(300, EQUAL, dependence="cluster"),
    "10 equal, AR(1) with 0.7, 200 times": Setting(200, EQUAL, dependence="time"),
    "a middling one answers the easiest 30%": Setting(300, (*GRADED, 0.7), (1, 1), chooses="easy"),
    "the second best answers the hardest 30%": Setting(
        300, (*GRADED, 0.35), (1, 1), chooses="hard"
    ),
}


def normal(rng, shape, dependence):
    """Standard normal series, and the option that allows for their dependence."""
    z, cases = rng.standard_normal(shape), np.arange(shape[1])
    if dependence == "time":
        z[:, 1:] *= np.sqrt(1 - 0.7**2)
        return lfilter([1], [1, -0.7], z), {"time": cases}
    if dependence == "cluster":
        shared = rng.standard_normal((shape[0], 15))[:, cases % 15]
        return np.sqrt(0.5) * (z + shared), {"cluster": cases % 15}
    return z, {}


def contest(rng, setting, cases):
    """Each case's true chance, everyone's forecasts, and the option for their dependence."""
    z, option = normal(rng, (len(setting.errors) + 1, cases), setting.dependence)
    odds = setting.odds[0] + setting.odds[1] * z[0]
    said = odds + np.array(setting.errors)[:, None] * z[1:]
    said[1:] *= setting.boldness
    return expit(odds), expit(said), option


def true_score(setting):
    """The first forecaster's expected score."""
    alone = Setting(0, setting.errors[:1], odds=setting.odds)
    chance, (p,), _ = contest(np.random.default_rng(1), alone, 10**6)
    rule = getattr(pr.rules, setting.rule)
    return np.mean(chance * rule.score(p > -1, p) + (1 - chance) * rule.score(p < -1, p))


def simulate(setting, replications, seed=0):
    """Percentages of the runs, and the mean size of the set."""
    rng, truth, runs = np.random.default_rng(seed), true_score(setting), []
    for _ in range(replications):
        chance, said, option = contest(rng, setting, setting.cases)
        answered = rng.random(said.shape) < np.linspace(*setting.answered, len(said))[:, None]
        if setting.chooses:
            doubt = chance * (1 - chance) * (1 if setting.chooses == "easy" else -1)
            answered[-1] = doubt < np.quantile(doubt, 0.3)
        forecasts = {f"f{k}": p for k, p in enumerate(np.where(answered, said, np.nan))}
        board = pr.rank(rng.random(len(chance)) < chance, forecasts, setting.rule, **option)
        best, leader = board["f0"], board.forecasters[0]
        runs.append(
            {
                "best kept": 100 * best.could_be_best,
                "size of set": len(board.could_be_best),
                "interval covers": 100 * (best.lower <= truth <= best.upper),
                "last leads": 100 * (leader.name == f"f{len(said) - 1}"),
                "choice flagged": 100 * any(entry.chose for entry in board),
            }
        )
    return {key: round(float(np.mean([run[key] for run in runs])), 1) for key in runs[0]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=500)
    count = parser.parse_args().replications
    rows = [{"setting": name} | simulate(one, count) for name, one in SETTINGS.items()]
    print(Grid(rows).text())
