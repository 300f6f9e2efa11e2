"""Count fits on small, skewed and clustered samples. Name tables to run only those."""

import contextlib
import sys

import numpy as np

import propriety as pr
from propriety._base.result import Grid

SAMPLES = 1000
SLOPE = 0.3


def covers(fit, truth):
    """Whether the last parameter's 95% interval holds the truth."""
    lower, upper = fit.interval()[-1]
    return lower <= truth <= upper


def skewed(rng, n, slope):
    """Geometric counts, with a lognormal covariate."""
    x = rng.lognormal(0, 0.7, n)
    return {"x": x, "y": rng.geometric(1 / (1 + np.exp(slope * x))) - 1}


def clustered(rng, clusters, slope):
    """Clusters of 20 Poisson counts that share a normal covariate and a random factor."""
    x, factor = rng.normal(size=clusters), rng.gamma(4, 1 / 4, clusters)
    site = np.repeat(np.arange(clusters), 20)
    return {"x": x[site], "y": rng.poisson((factor * np.exp(1 + slope * x))[site]), "site": site}


def coverage():
    """Coverage of a Poisson fit's slope, in per cent"""
    model = pr.models.Counts("y ~ x")
    cases = [(skewed, n, SLOPE) for n in (100, 500)] + [(clustered, n, SLOPE) for n in (8, 15, 30)]
    for seed, (draw, size, slope) in enumerate([*cases, (skewed, 500, 0.4)]):
        rng = np.random.default_rng(seed)
        row = {"data": draw.__name__, "size": size, "slope": slope}
        samples = [draw(rng, size, slope) for _ in range(SAMPLES)]
        for variance in ("jackknife", "sandwich"):
            fits = (pr.fit(model, x, cluster=x.get("site"), variance=variance) for x in samples)
            row[variance] = f"{100 * np.mean([covers(fit, slope) for fit in fits]):.1f}"
        yield row


def rules():
    """Estimates of nu = 1 from 200 Poisson counts, and with one of them changed to 100"""
    samples = np.random.default_rng(0).poisson(5, (SAMPLES, 200))
    cases = [("pairs", "power:1", 1), ("pairs", "log", 1), ("pairs", "log", 0)]
    for cliques, name, a in [*cases, ("pairs", "brier", 0), ("all", "log", 1)]:
        model = pr.models.Counts("y ~ 1", "com-poisson", cliques=cliques)
        rule = pr.local.pair(pr.io.read_rule(name), a)
        fits = [pr.fit(model, {"y": y}, rule) for y in samples]
        spoilt = [pr.fit(model, {"y": np.append(y[1:], 100)}, rule) for y in samples[:100]]
        yield {
            "cliques": cliques,
            "rule": name,
            "a": a if cliques == "pairs" else None,
            "mean": f"{np.mean([fit.estimate[-1] for fit in fits]):.2f}",
            "sd": f"{np.std([fit.estimate[-1] for fit in fits]):.3f}",
            "coverage": f"{100 * np.mean([covers(fit, 1) for fit in fits]):.1f}",
            "with outlier": f"{np.mean([fit.estimate[-1] for fit in spoilt]):.2f}",
        }


def check():
    """How often check() rejects a Poisson fit to 300 rows, in per cent"""
    rng, model = np.random.default_rng(0), pr.models.Counts("y ~ x")
    for name, shape, samples in (("Poisson", None, SAMPLES // 2), ("dispersed", 4, 100)):
        verdicts = []
        for x in rng.normal(size=(samples, 300)):
            factor = 1 if shape is None else rng.gamma(shape, 1 / shape, 300)
            y = rng.poisson(factor * np.exp(1 + SLOPE * x))
            verdicts.append(pr.fit(model, {"x": x, "y": y}).check().adequate is False)
        yield {"counts": name, "rejected": f"{100 * np.mean(verdicts):.1f}"}


def pairs():
    """How often check() rejects a Poisson fit on pairs under the log rule, in per cent"""
    model = pr.models.Counts("y ~ x")
    for n, mean, size, samples in ((300, 3, None, 500), (100, 20, None, 300), (300, 3, 4, 50)):
        rng = np.random.default_rng(0)
        fits = (
            pr.fit(model, regression(rng, n, mean, size), "log", standard_errors=False)
            for _ in range(samples)
        )
        rejected = np.mean([fit.check().adequate is False for fit in fits])
        yield {"rows": n, "mean": mean, "size": size, "rejected": f"{100 * rejected:.1f}"}


def regression(rng, n, mean, size=None, zeros=0.0):
    """Poisson or negative binomial counts on a normal covariate, with structural zeros."""
    x = rng.normal(size=n)
    factor = 1 if size is None else rng.gamma(size, 1 / size, n)
    return {"x": x, "y": rng.poisson(factor * mean * np.exp(SLOPE * x)) * (rng.random(n) >= zeros)}


def verdicts():
    """How often the verdict says that a fit does not fit, in per cent"""
    right = [(20, 3), (50, 0.3), (100, 100), (300, 3), (1000, 0.05)]
    cases = [("poisson", n, mean, None, 0, SAMPLES // 2) for n, mean in right]
    cases += [("negative-binomial", n, 3, 1, 0, SAMPLES // 4) for n in (50, 300)]
    cases += [("poisson", 300, 3, *fault, SAMPLES // 10) for fault in ((4, 0), (None, 0.1))]
    cases += [("negative-binomial", 1000, 8, 4, 0.3, SAMPLES // 10)]
    for seed, (family, n, mean, size, zeros, samples) in enumerate(cases):
        rng, model = np.random.default_rng(seed), pr.models.Counts("y ~ x", family)
        fits = (
            pr.fit(model, regression(rng, n, mean, size, zeros), standard_errors=False)
            for _ in range(samples)
        )
        failed = np.mean([fit.adequacy.adequate is False for fit in fits])
        row = {"family": family, "rows": n, "mean": mean, "size": size, "zeros": zeros}
        yield {**row, "samples": samples, "fails": f"{100 * failed:.1f}"}


def families():
    """Coverage by negative binomial fits, in per cent of those with a finite size"""
    cases = [(50, 3, 1, None), (200, 0.5, 0.5, None), (200, 3, 10, None)]
    for seed, (n, mean, size, zeros) in enumerate(
        [*cases, (300, 5, 2, "hurdle"), (300, 5, 2, "inflated")]
    ):
        rng, share = np.random.default_rng(seed), 0.3 if zeros else 0.0
        model = pr.models.Counts("y ~ x", "negative-binomial", zeros=zeros)
        fits = []
        for _ in range(SAMPLES // 4):
            with contextlib.suppress(pr.EstimateError):
                fits.append(pr.fit(model, regression(rng, n, mean, size, share)))
        sized = [fit for fit in fits if not fit.at_limit]
        ends = np.array([fit.interval()[1] for fit in sized])
        yield {
            "rows": n,
            "mean": mean,
            "size": size,
            "zeros": zeros,
            "no estimate": SAMPLES // 4 - len(fits),
            "Poisson limit": len(fits) - len(sized),
            "slope": f"{100 * np.mean((ends[:, 0] <= SLOPE) & (ends[:, 1] >= SLOPE)):.1f}",
            "of size": f"{100 * np.mean([covers(fit, size) for fit in sized]):.1f}",
        }


if __name__ == "__main__":
    for table in (coverage, rules, check, pairs, verdicts, families):
        if table.__name__ in sys.argv or len(sys.argv) == 1:
            print(Grid(list(table()), table.__doc__).text(), flush=True)
