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


def classes(scale=1, count=10):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.ones(count), 10**6 * scale)
    return rng.integers(count, size=len(p)), p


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


def streaming_polars():
    import polars as pl

    # Polars shares the arrays' memory, so making the frame costs nothing.
    error = ((pl.col("p") - pl.col("y")) ** 2).mean()
    return lambda y, p: (
        pl.LazyFrame({"y": y, "p": p}).select(error).collect(engine="streaming").item()
    )


def pair_job(name, description, data, ours, peer, theirs):
    """Two functions of the same data, each of which returns a small answer."""

    def set_up(function, scale=1):
        given = data(scale)
        return lambda: function(*given)

    peers = {peer: lambda: set_up(theirs)}
    return Job(name, description, lambda scale: set_up(ours, scale), peers, near, scales=True)


def near(ours, theirs):
    """To the accuracy of a peer that sums in single precision."""
    return np.allclose(
        ours, theirs, rtol=1e-6 if np.asarray(theirs).itemsize == 4 else 1e-9, atol=0
    )


def half(scale):
    return binary(CASES // 2 * scale)


def frame(scale):
    import polars as pl

    y, p = half(scale)
    groups = np.random.default_rng(1).integers(5000, size=len(y))
    return pl.DataFrame({"y": y, "p": p, "g": groups}), ((pl.col("p") - pl.col("y")) ** 2).mean()


def wide(scale):
    rng = np.random.default_rng(0)
    p = rng.random((50_000 * scale, 1000), np.float32)
    p += 1e-3
    p /= p.sum(axis=1, keepdims=True)
    return rng.integers(1000, size=len(p)), p


def numpy_spherical(y, p):
    return (1 - np.where(y == 1, p, 1 - p) / np.sqrt(p * p + (1 - p) ** 2)).mean()


def scipy_beta(y, p):
    from scipy.special import beta, betainc

    a, b = 2 + (y == 0), 8 + (y == 1)
    return (beta(a, b) * np.abs(y - betainc(a, b, p))).mean()


def numpy_wide(y, p):
    hit = p[np.arange(len(y)), y]
    return (np.einsum("ij,ij->i", p, p) - 2 * hit + 1).mean(), -np.log(hit).mean()


def by_groups(data, _):
    return (
        pr.evaluate("y", "p", "brier", data=data, by="g", decompose=False)
        .to_frame()["score"][1:]
        .to_numpy()
    )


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
    return Job(f"stream-{kind}", description, ours, peers, scales=True, large=kind == "csv")


def many(scale):
    return binary(CASES * scale)


JOBS = [
    mean_job(
        "brier",
        "brier",
        many,
        "mean Brier score of 10^7 binary forecasts, checks included",
        {
            "streaming Polars": streaming_polars,
            "scoringrules": scoringrules("brier_score"),
            "scikit-learn": sklearn("brier_score_loss"),
        },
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
    pair_job(
        "brier-each",
        "Brier score of each of 5 million cases",
        half,
        lambda y, p: pr.rules.brier.score(y, p)[::5000],
        "NumPy",
        lambda y, p: ((p - y) ** 2)[::5000],
    ),
    pair_job(
        "log-each",
        "log score of each of 5 million cases",
        half,
        lambda y, p: pr.rules.log.score(y, p)[::5000],
        "NumPy",
        lambda y, p: -np.log(np.where(y == 1, p, 1 - p))[::5000],
    ),
    pair_job(
        "spherical",
        "mean spherical score of 5 million binary forecasts",
        half,
        lambda y, p: pr.rules.spherical.mean_score(y, p),
        "NumPy",
        numpy_spherical,
    ),
    pair_job(
        "beta",
        "mean beta(2, 8) score of 5 million binary forecasts",
        half,
        lambda y, p: pr.rules.beta(2, 8).mean_score(y, p),
        "SciPy",
        scipy_beta,
    ),
    pair_job(
        "rps",
        "mean ranked score of 10^6 forecasts of 5 outcomes",
        lambda scale: classes(scale, 5),
        lambda y, p: pr.rules.rps.mean_score(y, p),
        "NumPy",
        lambda y, p: ((p.cumsum(axis=1) - (y[:, None] <= np.arange(5))) ** 2).sum(axis=1).mean(),
    ),
    pair_job(
        "evaluate-frame",
        "Brier score and skill with intervals, from a frame of 5 million rows",
        frame,
        lambda data, _: pr.evaluate("y", "p", "brier", data=data, decompose=False).score,
        "Polars, mean only",
        lambda data, error: data.select(error).item(),
    ),
    pair_job(
        "evaluate-groups",
        "the same by 5,000 groups, as a frame",
        frame,
        by_groups,
        "Polars, means only",
        lambda data, error: data.group_by("g").agg(error).sort("g")["p"].to_numpy(),
    ),
    pair_job(
        "evaluate-wide",
        "Brier and log scores with intervals, of 50,000 x 1,000 float32 probabilities",
        wide,
        lambda y, p: [score.score for score in pr.evaluate(y, p).scores],
        "NumPy, means only",
        numpy_wide,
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
