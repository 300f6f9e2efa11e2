"""``propriety compare``."""

from pathlib import Path
from typing import Annotated, Any

import typer

import propriety as pr
from propriety._base.files import check_not_an_output
from propriety._base.result import Result
from propriety.cli import fitting
from propriety.cli import options as o
from propriety.cli.forecasts import By, ForecastOptions, Multilabel, takes_forecasts

Lags = Annotated[
    int | None,
    typer.Option(
        "--lags",
        metavar="N",
        help="The textbook test with Bartlett weights up to this lag; --time alone holds the level "
        "better. With --sequential: forecasts are made N + 1 steps ahead, and so overlap.",
    ),
]
At = Annotated[
    list[float] | None,
    typer.Option(
        "--at",
        metavar="Q",
        parser=o.share,
        help="Show loss, net benefit and relative value at this threshold. May be repeated.",
    ),
]
Thresholds = Annotated[
    str | None,
    typer.Option(
        "--thresholds", metavar="LOW,HIGH", help="The range that the verdict and the curves cover."
    ),
]
Textbook = Annotated[
    bool,
    typer.Option(
        "--independent", help="Look for no undeclared dependence, and make the textbook t test."
    ),
]
Sequential = Annotated[
    bool,
    typer.Option("--sequential", help="Intervals and e-values that hold however often you look."),
]
State = Annotated[
    Path | None,
    typer.Option(
        "--state",
        metavar="FILE",
        callback=lambda path: o.writable(path),  # It is an input too, so it is no planned output.
        help="Continue the sequential comparison in this file if it exists, and save it there.",
    ),
]


@takes_forecasts()
def command(
    file: o.File,
    reading: o.TableOptions,
    given: ForecastOptions,
    rule: o.Rule = "brier",
    by: By = None,
    time: fitting.Time = None,
    lags: Lags = None,
    cluster: fitting.Clusters = None,
    independent: Textbook = False,
    multilabel: Multilabel = False,
    sequential: Sequential = False,
    state: State = None,
    at: At = None,
    thresholds: Thresholds = None,
    level: o.Level = o.LEVEL,
    seed: o.Seed = o.SEED,
) -> Result:
    """Say which forecaster is better, for which decisions, and how surely.

    Tests each pair's mean scores, finds who loses least at each decision threshold, and marks the
    leads that are beyond noise. One forecaster alone is set against treating all and treating
    none. `--figure` draws the decision curves.
    """
    looks: Any = sequential
    if state:
        check_not_an_output(state)
        looks = pr.load(state) if state.exists() else True
    found: Result = pr.compare(
        given.outcome,
        given.forecast,
        pr.io.read_rule(rule),
        data=given.table(file, reading),
        by=o.names(by),
        time=time,
        lags=lags,
        cluster=fitting.ways(cluster),
        independent=independent,
        multilabel=multilabel or None,
        sequential=looks,
        at=at or (),
        thresholds=None if thresholds is None else [o.share(x) for x in thresholds.split(",")],
        level=level,
        seed=seed,
        **given.keywords,
    )
    if state:
        pr.save(found, state)
    return found
