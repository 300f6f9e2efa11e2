"""Results are the same bit for bit on any number of threads, after a fork, and at the same time."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import propriety as pr


def answers(_=None):
    """Each job is large enough to be cut into chunks for the pool."""
    rng = np.random.default_rng(0)
    p = rng.random(1_200_000)
    y = rng.random(len(p)) < p
    x = rng.normal(size=150_000)
    items = rng.random((12_000, 12)) < rng.random((12_000, 1))
    letters = np.array(list("ACGU"))[
        (rng.integers(4, size=(400, 1)) + rng.poisson(1, (400, 30))) % 4
    ]
    return [
        pr.rules.log.mean_score(y, p),
        pr.evaluate(y, p, rule=pr.rules.brier).miscalibration,
        pr.fit(pr.models.Counts("y ~ x"), {"x": x, "y": rng.poisson(np.exp(x))}).covariance,
        pr.fit(pr.models.Ising(), items).covariance,
        pr.fit(pr.models.Potts(), ["".join(row) for row in letters]).estimate,
        pr.fit(pr.models.Lattice(), y.reshape(1000, -1)).covariance,
    ]


def blas_threads():
    return {one["filepath"]: one["num_threads"] for one in threadpool_info()}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_change_nothing(monkeypatch):
    before = blas_threads()
    monkeypatch.setenv("PROPRIETY_THREADS", "1")
    expected = answers()
    monkeypatch.setenv("PROPRIETY_THREADS", "2")
    runs = [answers()]
    with multiprocessing.get_context("fork").Pool(1) as child:
        runs.append(child.apply_async(answers).get(timeout=200))
    with ThreadPoolExecutor(2) as callers:
        runs += callers.map(answers, range(2))
    for run in runs:
        np.testing.assert_equal(run, expected)
    assert before.items() <= blas_threads().items()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_that_needs_polars_is_told_so(examples):
    file = examples / "wine_forecasts.csv"
    pr.read_table(file)
    with multiprocessing.get_context("fork").Pool(1) as child:
        for job in [(pr.read_table, [file]), (pr.fit, [pr.models.Ising(), {"a": ["no", "yes"]}])]:
            with pytest.raises(pr.InputError, match="spawn"):
                child.apply_async(*job).get(timeout=60)
