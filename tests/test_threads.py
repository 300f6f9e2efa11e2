"""Results are the same bit for bit on any number of threads, after a fork, and at the same time."""

import multiprocessing
import subprocess
import sys
import textwrap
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
        for job in [(pr.read_table, [file]), (pr.fit, [pr.models.Ising(), {"a": ["0.5", "1,5"]}])]:
            with pytest.raises(pr.InputError, match="spawn"):
                child.apply_async(*job).get(timeout=60)


def run(code, *arguments, **options):
    """The output of a program in a process of its own."""
    command = [sys.executable, "-c", textwrap.dedent(code), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_forks_during_fits_on_another_thread_do_not_hang():
    assert run("""
        import os, signal, threading
        import numpy as np, propriety as pr

        rows = np.random.default_rng(0).integers(2, size=(200, 4))
        fit = lambda: pr.fit(pr.models.Ising(), rows)
        def fit_for_ever():
            while True:
                fit()
        threading.Thread(target=fit_for_ever, daemon=True).start()

        for _ in range(200):
            if not (child := os.fork()):
                signal.alarm(30)
                fit()
                os._exit(0)
            if status := os.waitpid(child, 0)[1]:
                break
        print(status, flush=True)
        os._exit(0)
    """) == ["0"]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lists threads by name.")
def test_a_fork_after_the_users_own_polars_fits_words_and_refuses_files(examples):
    code = """
        import os, signal, sys
        import polars as pl, propriety as pr

        pl.Series(["a", "b"]).unique().sort()
        if not (child := os.fork()):
            signal.alarm(60)
            rows = {"a": ["no", "yes"] * 20, "b": ["up", "up", "down", "down"] * 10}
            print(pr.fit(pr.models.Ising(), rows, cluster=[f"s{i // 3}" for i in range(40)]).n)
            print(pr.evaluate(rows["a"], [0.4] * 40, by=rows["b"]).n)
            try:
                pr.read_table(sys.argv[1])
            except pr.InputError as error:
                print("spawn" in str(error), flush=True)
            os._exit(0)
        sys.exit(os.waitpid(child, 0)[1] != 0)
    """
    assert run(code, examples / "wine_forecasts.csv") == ["40", "40", "True"]


def test_a_thread_that_outlives_the_main_one_can_fit():
    assert run("""
        import threading
        import numpy as np, propriety as pr

        def fit():
            threading.main_thread().join()
            rows = np.random.default_rng(0).integers(2, size=(30_000, 9))
            print(pr.fit(pr.models.Ising(), rows).n)
        threading.Thread(target=fit).start()
    """) == ["30000"]
