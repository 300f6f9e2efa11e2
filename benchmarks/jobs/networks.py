"""Ising networks, against a logistic regression or a glmnet path for each variable."""

import functools
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from job import Job, MissingPeerError, Timed
from threadpoolctl import threadpool_limits

import propriety as pr
from propriety._base.threads import parallel_map

# Only the calls to glmnet are timed. EBIC and the AND rule follow, so that answers can be compared.
ELASSO = """
if (!suppressMessages(require(glmnet))) quit(status = 9)
files <- commandArgs(TRUE)
x <- as.matrix(read.table(files[1])); storage.mode(x) <- "double"; n <- nrow(x); p <- ncol(x)
path <- function(j) glmnet(x[, -j], x[, j], family = "binomial")
invisible(path(1))
seconds <- system.time(paths <- lapply(1:p, path))[["elapsed"]]
slopes <- matrix(0, p, p)
for (j in 1:p) {
  ebic <- deviance(paths[[j]]) + paths[[j]]$df * (log(n) + 2 * 0.25 * log(p - 1))
  slopes[j, -j] <- paths[[j]]$beta[, which.min(ebic)]
}
write(c(seconds, (slopes + t(slopes)) / 2 * (slopes != 0 & t(slopes) != 0)), files[2], 1)
"""


# glmnet cannot group a neighbour's indicators, so its paths give a time but no graph to compare.
MULTINOMIAL = """
if (!suppressMessages(require(glmnet))) quit(status = 9)
files <- commandArgs(TRUE)
x <- as.data.frame(lapply(read.table(files[1]), factor)); p <- ncol(x)
design <- lapply(1:p, function(j) model.matrix(~., x[, -j])[, -1])
path <- function(j) glmnet(design[[j]], x[, j], "multinomial", type.multinomial = "grouped")
write(c(system.time(lapply(1:p, path))[["elapsed"]], rep(0, p * p)), files[2], 1)
"""


def rows(n, p):
    """A sample from a network with five neighbours a variable, and couplings of either sign."""
    rng = np.random.default_rng(0)
    pairs = p * (p - 1) // 2
    couplings = rng.uniform(0.1, 0.25, pairs) * rng.choice([-1, 1], pairs, p=[0.25, 0.75])
    truth = np.concatenate([rng.normal(0, 0.2, p), couplings * (rng.random(pairs) < 5 / p)])
    model = pr.models.Ising(coding="pm1")
    blank = pr.fit(model, rng.integers(2, size=(20 * p, p)), standard_errors=False)
    return replace(blank, estimate=truth).sample(n, seed=1).astype(float)


def ising(scale):
    x = rows(20_000 * scale, 100)
    return lambda: pr.fit(pr.models.Ising(), x, standard_errors=False).couplings


def with_errors(variance, scale):
    x = rows(20_000 * scale, 100)
    return lambda: pr.fit(pr.models.Ising(), x, variance=variance).se


def node_by_node(solver):
    """At its fastest here: in single precision, with a regression on each core."""
    from sklearn.linear_model import LogisticRegression

    x = np.asfortranarray(rows(20_000, 100), np.float32)

    def node(j):
        model = LogisticRegression(C=np.inf, solver=solver)
        return np.insert(model.fit(np.delete(x, j, axis=1), x[:, j]).coef_[0], j, 0)

    def fit():
        with threadpool_limits(1):
            slopes = np.array(parallel_map(node, range(100)))
        return (slopes + slopes.T) / 2

    return fit


def elasso(scale):
    x = rows(5_000 * scale, 50)
    return lambda: pr.fit(pr.models.Ising(select="ebic"), x).couplings


def glmnet(make=lambda: rows(5_000, 50), program=ELASSO):
    if not shutil.which("Rscript"):
        raise MissingPeerError("Rscript is not on PATH")
    x = make()

    def fit():
        with tempfile.TemporaryDirectory() as folder:
            script, data, answer = (Path(folder, name) for name in ("elasso.R", "x", "answer"))
            script.write_text(program)
            np.savetxt(data, x, "%d")
            run = subprocess.run(["Rscript", script, data, answer], check=False)
            if run.returncode == 9:
                raise MissingPeerError("R has no glmnet")
            run.check_returncode()
            values = np.loadtxt(answer)
        return Timed(values[1:].reshape(x.shape[1], -1), values[0])

    return fit


def bfi():
    """The 2,436 complete rows of the R package psych's bfi: its 25 items, and then sex."""
    file = Path(os.environ.get("PROPRIETY_DATA", "data"), "fields", "bfi.csv")
    if not file.exists():
        raise MissingPeerError("fields/bfi.csv is not under PROPRIETY_DATA")
    table = pr.read_table(file)
    x = np.column_stack([table.numbers(name) for name in table.names[:26]])
    return x[~np.isnan(x).any(axis=1)]


def halved():
    x = bfi()[:, :25]
    return 1.0 * (x > np.median(x, axis=0))


def fitted(model, make, scale):
    x = make()
    return lambda: pr.fit(model, x).weights


def permuted(scale):
    x, model = bfi(), pr.models.OrdinalNetwork()
    return lambda: pr.models.compare_networks(model, x, by="x25", permutations=1000).p_largest


def same_graph(ours, theirs):
    return ((ours != 0) == (theirs != 0)).all() and np.abs(ours - theirs).max() < 0.005


JOBS = [
    *(
        Job(name, what, functools.partial(fitted, model, lambda: bfi()[:, :25]))
        for name, what, model in [
            ("ordinal", "bfi's 25 Likert items, with errors", pr.models.OrdinalNetwork()),
            ("ordinal-ebic", "their graph, by EBIC", pr.models.OrdinalNetwork(select="ebic")),
        ]
    ),
    Job("ordinal-groups", "1,000 permutations of bfi's two sexes", permuted, large=True),
    Job(
        "elasso-bfi",
        "a graph learned by EBIC from bfi's items, split at their medians",
        functools.partial(fitted, pr.models.Ising(select="ebic"), halved),
        {"glmnet": functools.partial(glmnet, halved)},
        same_graph,
    ),
    Job(
        "elasso-bootstrap",
        "the same selection on 1,000 resamples",
        functools.partial(fitted, pr.models.Ising(select="ebic", bootstrap=1000), halved),
        large=True,
    ),
    Job(
        "categorical-ebic",
        "a categorical graph of bfi's first 10 items",
        functools.partial(
            fitted, pr.models.CategoricalNetwork(select="ebic"), lambda: bfi()[:, :10]
        ),
        {"glmnet": functools.partial(glmnet, lambda: bfi()[:, :10], MULTINOMIAL)},
        lambda ours, theirs: ours.shape == theirs.shape and ours[0, 1] > 0,
    ),
    Job(
        "ising",
        "a full network on 20,000 rows of 100 variables, estimates only",
        ising,
        {
            f"scikit-learn, {solver}": functools.partial(node_by_node, solver)
            for solver in ("lbfgs", "newton-cholesky")
        },
        # Averaged regressions are another estimator. Standard errors here are about 0.03.
        lambda ours, theirs: np.abs(ours - theirs).max() < 0.015,
        scales=True,
    ),
    *(
        Job(
            f"ising-{variance}",
            f"the same network, with the {variance}'s standard errors",
            functools.partial(with_errors, variance),
            large=variance == "sandwich",
        )
        for variance in ("jackknife", "sandwich")
    ),
    Job(
        "elasso",
        "a graph learned by EBIC from 5,000 rows of 50 variables",
        elasso,
        {"glmnet": glmnet},
        same_graph,
        scales=True,
    ),
]
