"""Every public function that reads rows takes Dask collections, and gives the same numbers."""

import inspect
import re
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

import propriety as pr
from propriety._base.partitions import OnWorkers
from propriety._base.result import Result

N, rng = 120, np.random.default_rng(0)
P = rng.uniform(0.1, 0.9, N)
FRAME = pd.DataFrame({"p": P, "q": rng.uniform(0.1, 0.9, N), "y": rng.binomial(1, P)})
FRAME[["u", "v", "arm"]] = rng.binomial(1, 0.5, (N, 3))
FRAME["count"], FRAME["site"] = 1 + rng.poisson(2 * P), np.arange(N) % 12
ARRAYS = {name: FRAME[name].to_numpy() for name in FRAME}
ARRAYS["image"], ARRAYS["draws"] = rng.binomial(1, 0.5, (2, 12, 12))[0], rng.poisson(2, (N, 9))
ARRAYS["three"], ARRAYS["bits"] = rng.dirichlet([2, 2, 2], N), FRAME[["y", "u", "v"]].to_numpy()
ISING, COUNTS, BOTH = pr.models.Ising(["y", "u", "v"]), pr.models.Counts("count ~ p"), ["p", "q"]
OWN = pr.models.LogLinear(lambda x: {"ones": x.sum(axis=1)}, pr.local.Product([2] * 3))
forms = pr.forecasts


def scored(form, *names, outcome="y"):
    return lambda x: pr.evaluate(x[outcome], form(*(x[name] for name in names)), "log")


def held_out(frame):
    fits = {x: pr.fit(pr.models.Counts(f"count ~ {x}"), FRAME) for x in BOTH}
    return pr.fitting.compare_fits(fits, frame)


# Each call takes a data frame, or a mapping of arrays. Its key starts with the function's name.
ON_FRAMES = {
    "evaluate": lambda x: pr.evaluate("y", BOTH, data=x),
    "Accumulator.update": lambda x: pr.Accumulator().update("y", BOTH, data=x).result(),
    "compare": lambda x: pr.compare("y", BOTH, data=x),
    "SequentialComparison.update": lambda x: pr.compare(
        "y", BOTH, data=FRAME[::-1], sequential=True
    ).update("y", BOTH, data=x),
    "rank": lambda x: pr.rank("y", BOTH, data=x),
    "calibration": lambda x: pr.calibration("y", BOTH, data=x),
    "murphy": lambda x: pr.murphy("y", "p", data=x),
    "recalibrate": lambda x: pr.recalibrate("y", "p", data=x),
    "Map.apply": lambda x: pr.recalibrate("y", "p", data=FRAME).apply(x),
    "trust": lambda x: pr.trust("p", outcome="y", data=x),
    "population_size": lambda x: pr.population_size(data=x, count="count"),
    "fit counts": lambda x: pr.fit(COUNTS, x),
    "fit ising": lambda x: pr.fit(ISING, x),
    "fit own": lambda x: pr.fit(OWN, x[["y", "u", "v"]]),
    "bootstrap": lambda x: pr.bootstrap(COUNTS, x, resamples=3),
    "bootstrap ising": lambda x: pr.bootstrap(ISING, x, resamples=3),
    "compare_fits": held_out,
    "compare_networks": lambda x: pr.models.compare_networks(ISING, x, by="arm", permutations=3),
    "network_stability": lambda x: pr.models.network_stability(ISING, x, subsamples=2),
    "asymptotic_efficiency": lambda x: pr.models.asymptotic_efficiency(
        COUNTS, [0.5, 1], "log", data=x
    ),
    "Recalibrator": lambda x: (
        pr.integrations.Recalibrator(LogisticRegression())
        .fit(x[BOTH], x["y"])
        .predict_proba(x[BOTH])
    ),
    "BoostedClassifier": lambda x: (
        pr.integrations.BoostedClassifier(LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1))
        .fit(x[BOTH], x["y"])
        .predict_proba(x[BOTH])
    ),
    "NetworkEstimator": lambda x: (
        pr.integrations.NetworkEstimator().fit(x[["y", "u"]]).score_samples(x[["y", "u"]])
    ),
    "Fit.check": lambda x: pr.fit(ISING, FRAME).check(x),
    "Fit.score": lambda x: pr.fit(ISING, FRAME).score(x),
    "Fit.score counts": lambda x: pr.fit(COUNTS, FRAME).score(x),
    "CountFit.predict": lambda x: pr.fit(COUNTS, FRAME).predict(x),
    "NetworkFit.conditional": lambda x: pr.fit(ISING, FRAME).conditional(x),
}
ON_COLUMNS = {
    "evaluate": lambda x: pr.evaluate(x["y"], x["p"]),
    "Accumulator.update": lambda x: pr.Accumulator().update(x["y"], x["p"]).result(),
    "compare": lambda x: pr.compare(x["y"], {name: x[name] for name in BOTH}),
    "rank": lambda x: pr.rank(x["y"], {name: x[name] for name in BOTH}),
    "calibration": lambda x: pr.calibration(x["y"], x["p"]),
    "murphy": lambda x: pr.murphy(x["y"], x["p"]),
    "recalibrate": lambda x: pr.recalibrate(x["y"], x["p"]),
    "Map.apply": lambda x: pr.recalibrate("y", "p", data=FRAME)(x["p"]),
    "trust": lambda x: pr.trust(x["p"], outcome=x["y"]),
    "population_size": lambda x: pr.population_size(captures=x["count"]),
    "fit": lambda x: pr.fit(COUNTS, {name: x[name] for name in ("count", "p")}),
    "fit clusters": lambda x: pr.fit(COUNTS, FRAME, cluster=x["site"], weight=x["q"]),
    "compare clusters": lambda x: pr.compare("y", BOTH, data=FRAME, cluster=x["site"]),
    "Rule.score": lambda x: pr.rules.log.score(x["y"], x["p"]),
    "Rule.mean_score": lambda x: pr.rules.log.mean_score(x["y"], x["p"], x["q"]),
    "logits": lambda x: pr.evaluate(x["y"], forms.logits(4 * x["p"] - 2)),
    "poisson": scored(forms.poisson, "p", outcome="count"),
    "negative_binomial": scored(forms.negative_binomial, "p", "q", outcome="count"),
}
ON_MATRICES = {
    "evaluate": lambda x: pr.evaluate(x["y"] + x["u"], x["three"]),
    "compare": lambda x: pr.compare(x["y"] + x["u"], {"a": x["three"], "b": x["three"][:, ::-1]}),
    "Rule.score": lambda x: pr.rules.log.score(x["y"], x["three"]),
    "fit lattice": lambda x: pr.fit(pr.models.Lattice(), x["image"]),
    "fit ising": lambda x: pr.fit(pr.models.Ising(), x["bits"]),
    "fit own": lambda x: pr.fit(OWN, x["bits"]),
    "samples": lambda x: pr.evaluate(x["count"], forms.samples(x["draws"]), "rps"),
    "weights": lambda x: pr.evaluate(x["y"] + x["u"], forms.weights(3 * x["three"])),
    "odds": lambda x: pr.evaluate(x["y"] + x["u"], forms.odds(1 / x["three"])),
    "log_probabilities": lambda x: pr.evaluate(
        x["y"] + x["u"], forms.log_probabilities(np.log(x["three"]))
    ),
}
CALLS = {"frame": ON_FRAMES, "series": ON_COLUMNS, "array": ON_COLUMNS, "matrix": ON_MATRICES}


def numbers(found):
    """The numbers of a result, in order."""
    if isinstance(found, Result):
        found = found.to_columns()
    if isinstance(found, dict):
        return np.concatenate([numbers(each) for each in found.values()])
    return np.array([x for x in np.ravel(np.array(found, object)) if isinstance(x, float | int)])


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in CALLS for name in CALLS[k]])
def test_a_dask_collection_gives_the_same_numbers(kind, name):
    call, plain = CALLS[kind][name], FRAME if kind in ("frame", "series") else ARRAYS
    if plain is FRAME:
        spread = dd.from_pandas(FRAME, npartitions=2)
    else:
        spread = {key: da.from_array(x, len(x) // 2) for key, x in ARRAYS.items()}
    with dask.config.set(scheduler="synchronous"):
        expected = numbers(call(plain))
        assert len(expected)
        np.testing.assert_allclose(numbers(call(spread)), expected, rtol=1e-5, atol=1e-8)


def test_a_bootstrap_says_that_it_does_not_run_on_workers():
    with pytest.raises(pr.InputError, match="does not run on a Dask cluster"):
        pr.bootstrap(COUNTS, OnWorkers([FRAME]))


def test_every_function_of_rows_is_tried_and_in_the_manual():
    modules = pr, pr.forecasts, pr.decisions, pr.fitting, pr.models, pr.population
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    of_rows = {
        name
        for name, one in public.items()
        if inspect.isfunction(one)
        and {"data", "values", "mean", "held_out"} & {*inspect.signature(one).parameters}
    }
    tried = {name.split()[0] for calls in CALLS.values() for name in calls}
    assert of_rows <= tried
    page = (Path(__file__).parents[2] / "docs" / "scale.md").read_text("utf-8")
    table = " ".join(line for line in page.splitlines() if line.startswith("|"))
    assert {name.split(".")[-1] for name in tried} <= set(re.findall(r"(\w+)`", table))
