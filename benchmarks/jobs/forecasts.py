"""Mean scores and their decomposition, in memory, from files and from a cold start."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from job import Job, MissingPeerError

import propriety as pr
from propriety._base.threads import chunks, parallel_map

CASES = 10**7
BATCH = 10**6


def binary(size=CASES, seed=0):
    """Outcomes (int64) and distinct forecasts (float64) of a slightly miscalibrated forecaster."""
    rng = np.random.default_rng(seed)
    y, p = np.empty(size, np.int64), rng.random(size)
    for rows in chunks(size, BATCH):  # In pieces, so that the set-up does not set the peak memory.
        y[rows] = rng.random(len(p[rows])) < p[rows] ** 1.2
    return y, p


def classes(scale=1):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.ones(10), 10**6 * scale)
    return rng.integers(10, size=len(p)), p


def read_only(arrays):
    """The machine's limit: every thread reads its share of the input once, and keeps nothing."""
    words = [array.reshape(-1).view(np.int64) for array in arrays]
    pieces = [one[rows] for one in words for rows in chunks(len(one), BATCH)]

    def call():
        parallel_map(np.max, pieces)

    return call


def sort_only():
    """The limit of a decomposition: copy and sort the forecasts, half on each of two threads."""
    halves = np.split(binary()[1].view(np.uint64), 2)

    def call():
        parallel_map(np.sort, halves)

    return call


def agree(ours, theirs):
    """A contender that only measures a limit has no answer."""
    return theirs is None or np.allclose(ours, theirs, rtol=1e-9, atol=0)


def mean_job(name, rule, data, description, peers):
    def ours(scale):
        y, p = data(scale)
        return lambda: getattr(pr.rules, rule).mean_score(y, p)

    def peer(function):
        def set_up():
            call, (y, p) = function(), data(1)
            return lambda: float(call(y, p))

        return set_up

    contenders = {who: peer(function) for who, function in peers.items()}
    contenders["reading the arrays"] = lambda: read_only(data(1))
    return Job(name, description, ours, contenders, agree, scales=True)


def scoringrules(name):
    def load():
        import scoringrules

        return lambda y, p: getattr(scoringrules, name)(y, p).mean()

    return load


def sklearn(name):
    def load():
        from sklearn import metrics

        return getattr(metrics, name)

    return load


def decomposition(scale):
    y, p = binary(CASES * scale)

    def call():
        found = pr.evaluate(y, p, pr.rules.brier)
        return found.miscalibration, found.discrimination, found.uncertainty, found.score

    return call


def model_diagnostics():
    from model_diagnostics.scoring import SquaredError, decompose

    y, p = binary()
    parts = ["miscalibration", "discrimination", "uncertainty", "score"]
    return lambda: decompose(y, p, scoring_function=SquaredError()).select(parts).row(0)


def python(*args):
    return subprocess.run([sys.executable, *args], check=True, capture_output=True).stdout


def score_command(path, *options):
    """The first mean score that the command prints, from a new process."""
    output = python("-m", "propriety", "score", path, "--outcome", "y", "--json", *options)
    return json.loads(output)["scores"][0]["score"]


def start_up(scale):
    path = Path(os.environ.get("PROPRIETY_DATA", "")) / "forecasts" / "solar_flares_c1.csv"
    if not path.is_file():
        raise MissingPeerError("PROPRIETY_DATA does not hold forecasts/solar_flares_c1.csv")
    return lambda: score_command(path)


def import_sklearn():
    import sklearn  # noqa: F401

    return lambda: python("-c", "import sklearn.metrics") or None


def written(kind, rows):
    """One temporary file of distinct forecasts, written a batch at a time."""
    import polars as pl
    from polars.io.plugins import register_io_source

    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)

    def batches(*_):
        for seed in range(rows // BATCH):
            y, p = binary(BATCH, seed)
            yield pl.DataFrame({"y": y.astype(np.int8), "p": p})

    path = os.path.join(folder, f"forecasts.{kind}")
    frame = register_io_source(batches, schema={"y": pl.Int8, "p": pl.Float64})
    getattr(frame, f"sink_{kind}")(path)
    return path


def stream_job(kind, rows):
    def ours(scale):
        path = written(kind, rows * scale)
        return lambda: score_command(path)

    def polars():
        program = (
            "import sys, polars as pl; y, p = pl.col('y'), pl.col('p'); "
            f"print(pl.scan_{kind}(sys.argv[1]).select(((p - y) ** 2).mean(), "
            "log=-pl.when(y == 1).then(p).otherwise(1 - p).log().mean())"
            ".collect(engine='streaming').item(0, 0))"
        )
        path = written(kind, rows)
        return lambda: float(python("-c", program, path))

    description = f"propriety score on {rows:,} rows of {kind}, default options, whole process"
    peers = {"Polars, with no checks": polars}
    return Job(f"stream-{kind}", description, ours, peers, scales=True, large=True)


def many(scale):
    return binary(CASES * scale)


JOBS = [
    mean_job(
        "brier",
        "brier",
        many,
        "mean Brier score of 10^7 binary forecasts, checks included",
        {"scoringrules": scoringrules("brier_score"), "scikit-learn": sklearn("brier_score_loss")},
    ),
    mean_job(
        "log",
        "log",
        many,
        "mean log score of 10^7 binary forecasts, checks included",
        {"scoringrules": scoringrules("log_score"), "scikit-learn": sklearn("log_loss")},
    ),
    mean_job(
        "brier-classes",
        "brier",
        classes,
        "mean Brier score of 10^6 forecasts of 10 classes",
        {"scikit-learn": sklearn("brier_score_loss")},
    ),
    mean_job(
        "log-classes",
        "log",
        classes,
        "mean log score of 10^6 forecasts of 10 classes",
        {"scikit-learn": sklearn("log_loss")},
    ),
    Job(
        "decomposition",
        "Brier score of 10^7 distinct forecasts, split by isotonic regression",
        decomposition,
        {"model-diagnostics": model_diagnostics, "sorting the forecasts": sort_only},
        agree,
        scales=True,
    ),
    Job(
        "start-up",
        "propriety score on the solar flare file, whole process",
        start_up,
        {"import sklearn.metrics": import_sklearn},
        agree,
    ),
    stream_job("parquet", 3 * 10**7),
    stream_job("csv", 2 * 10**7),
]
