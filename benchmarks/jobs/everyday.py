"""Small calls, columns of text, and the help: the jobs that nobody thinks of as work."""

from functools import partial

import numpy as np
from job import Job
from jobs.forecasts import agree, binary, python, sklearn

import propriety as pr


def small(function):
    y, p = binary(50)
    return lambda: float(function(y, p))


def batches(scale):
    y, p = binary(50)

    def run():
        running = pr.Accumulator()
        for _ in range(100 * scale):
            running.update(y, p)
        return running.result().score

    return run


def their_batches():
    (y, p), brier, log = binary(50), sklearn("brier_score_loss")(), sklearn("log_loss")()
    return lambda: np.mean([(brier(y, p), log(y, p)) for _ in range(100)], axis=0)[0]


def text_frame(library, scale=1):
    y, p = binary(10**6 * scale)
    site = np.array([f"site {k:03}" for k in range(200)], object)[np.arange(len(y)) % 200]
    words = np.array(["no", "yes"], object)[y]
    return __import__(library).DataFrame({"y": words.tolist(), "p": p, "site": site.tolist()})


def by_text(library, scale):
    data = text_frame(library, scale)

    def run():
        found = pr.evaluate("y", "p", "brier", data=data, by="site", decompose=False)
        return found.to_columns()["score"][1:]

    return run


def in_pandas():
    data = text_frame("pandas")
    return lambda: ((data.p - (data.y == "yes")) ** 2).groupby(data.site).mean().to_numpy()


def in_polars():
    import polars as pl

    data, error = text_frame("polars"), (pl.col("p") - (pl.col("y") == "yes")) ** 2
    return lambda: data.group_by("site").agg(error.mean()).sort("site")["p"].to_numpy()


def process(*words):
    return lambda: python(*words) and None


JOBS = [
    Job(
        "evaluate-small",
        "Brier score and skill with intervals, of 50 cases",
        lambda scale: small(lambda y, p: pr.evaluate(y, p, "brier").score),
        {"scikit-learn, mean only": lambda: small(sklearn("brier_score_loss")())},
    ),
    Job(
        "accumulator",
        "Brier and log scores of 100 batches of 50 cases",
        batches,
        {"scikit-learn, means only": their_batches},
        scales=True,
    ),
    *(
        Job(
            f"evaluate-text-{library}",
            f"a million rows of yes and no by 200 named sites, with intervals, from {library}",
            partial(by_text, library),
            {f"{library}, means only": peer},
            scales=True,
        )
        for library, peer in [("pandas", in_pandas), ("polars", in_polars)]
    ),
    Job(
        "help",
        "propriety --help, whole process",
        lambda scale: process("-m", "propriety", "--help"),
        {"import numpy, polars": partial(process, "-c", "import numpy, polars; print()")},
        agree,
    ),
]
