"""``propriety rank``."""

from dataclasses import replace
from typing import Annotated, Literal

import typer

import propriety as pr
from propriety._base.result import Result
from propriety.cli import fitting
from propriety.cli import options as o
from propriety.cli.forecasts import By, ForecastOptions, Independent, Multilabel, takes_forecasts

Lags = Annotated[
    int | None,
    typer.Option(
        "--lags",
        metavar="N",
        help="Use Bartlett weights up to this lag. --time alone holds the level better.",
    ),
]
Updates = Annotated[
    Literal["last", "mean", "time"] | None,
    typer.Option(
        "--updates",
        help="How a forecaster's several forecasts of one case count: the last, the mean of their "
        "scores, or that mean weighted by the time that each stood.",
    ),
]
Made = Annotated[
    str | None, typer.Option("--made", metavar="COL", help="When each forecast was made.")
]
Closed = Annotated[
    str | None,
    typer.Option(
        "--closed", metavar="COL", help="When each case closed. Later forecasts are dropped."
    ),
]
MinCases = Annotated[
    int, typer.Option("--min-cases", metavar="N", help="Leave out those who answered fewer cases.")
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
    independent: Independent = False,
    multilabel: Multilabel = False,
    updates: Updates = None,
    made: Made = None,
    closed: Closed = None,
    min_cases: MinCases = 1,
    level: o.Level = o.LEVEL,
    seed: o.Seed = o.SEED,
    scheduler: o.Scheduler = None,
) -> Result:
    """Rank forecasters who answered different cases, and say who could be best.

    A blank forecast is a skipped case. Each score is adjusted for how hard the forecaster's cases
    were. FILE is a wide or long table, a quoted pattern, or the folder of a forecast hub.
    """
    groups, ways = o.names(by), fitting.ways(cluster)
    # Any column may show a dependence that was not declared, so then all of them are read.
    read = given if ways or time or independent else replace(given, forecast=None)
    return pr.rank(
        given.outcome,
        given.forecast,
        pr.io.read_rule(rule),
        data=read.batches(file, reading, groups, time, made, closed, *ways or ()),
        by=groups,
        time=time,
        lags=lags,
        cluster=ways,
        independent=independent,
        multilabel=multilabel or None,
        updates=updates,
        made=made,
        closed=closed,
        min_cases=min_cases,
        level=level,
        seed=seed,
        **given.keywords,
    )
