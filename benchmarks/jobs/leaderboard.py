"""Leaderboards with gaps, and the set of those who could be best beside arch's."""

import numpy as np
from job import Job

import propriety as pr


def contest(forecasters, cases, skipped):
    """Outcomes, and forecasts whose noise grows from the first forecaster to the last."""
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 1.5, cases)
    outcome = rng.logistic(size=cases) < odds
    forecasts = {}
    for k, noise in enumerate(np.linspace(0.2, 1.5, forecasters)):
        p = 1 / (1 + np.exp(-odds - noise * rng.standard_normal(cases)))
        forecasts[f"f{k}"] = np.where(rng.random(cases) < skipped, np.nan, p)
    return outcome, forecasts


def ranking(forecasters, cases):
    def set_up(scale):
        outcome, forecasts = contest(forecasters, cases * scale, 0.5)

        def run():
            adjusted = {entry.name: entry.adjusted for entry in pr.rank(outcome, forecasts)}
            return [adjusted[name] for name in forecasts]

        return run

    return set_up


def least_squares(forecasters, cases):
    def set_up():
        outcome, forecasts = contest(forecasters, cases, 0.5)

        def run():
            loss = (np.array([*forecasts.values()]) - outcome) ** 2
            answered, mean = 1.0 * ~np.isnan(loss), np.nanmean(loss, axis=0)
            matrix = np.diag(answered.sum(axis=1)) - answered / answered.sum(axis=0) @ answered.T
            a = np.linalg.solve(matrix + 1, np.nansum(loss - mean, axis=1))
            return a + np.nanmean(loss - a[:, None], axis=0).mean()

        return run

    return set_up


def best_set(scale):
    outcome, forecasts = contest(50, 10_000 * scale, 0)
    return lambda: set(pr.rank(outcome, forecasts).could_be_best)


def arch():
    from arch.bootstrap import MCS

    outcome, forecasts = contest(50, 10_000, 0)
    names = list(forecasts)

    def run():
        losses = (np.column_stack([*forecasts.values()]) - outcome[:, None]) ** 2
        found = MCS(losses, size=0.05, reps=1000, block_size=1, seed=0)
        found.compute()
        return {names[k] for k in found.included}

    return run


def nearly_the_same(ours, theirs):
    """Both sets hold the best. They come of different tests, so may differ at their edges."""
    return "f0" in ours & theirs and len(ours ^ theirs) <= 3


JOBS = [
    Job(
        "rank",
        "300 forecasters by 100,000 cases, half skipped; the peer gives no intervals and no set",
        ranking(300, 100_000),
        {"numpy": least_squares(300, 100_000)},
    ),
    Job(
        "rank-wide",
        "3,000 forecasters by 50 cases, half skipped; the peer gives no intervals and no set",
        ranking(3000, 50),
        {"numpy": least_squares(3000, 50)},
    ),
    Job(
        "rank-set",
        "who could be best, of 50 forecasters on 10,000 cases; the peer's model confidence set",
        best_set,
        {"arch": arch},
        agree=nearly_the_same,
        scales=True,
    ),
]
