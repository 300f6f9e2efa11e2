"""``propriety compare``."""

from typing import Annotated

import typer

import propriety as pr
from propriety._base.result import Result
from propriety.cli import fitting
from propriety.cli import options as o

Time = Annotated[
    str | None,
    typer.Option("--time", metavar="COL", help="Dates or numbers that order a time series."),
]
Lags = Annotated[
    int | None,
    typer.Option(
        "--lags",
        metavar="N",
        help="Use Bartlett weights up to this lag. --time alone holds the level better.",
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


def command(
    file: o.File,
    reading: o.TableOptions,
    outcome: o.Outcome,
    forecast: o.Forecasts = None,
    rule: o.Rule = "brier",
    time: Time = None,
    lags: Lags = None,
    cluster: fitting.Clusters = None,
    weight: o.Weight = None,
    at: At = None,
    event: o.Event = None,
    labels: o.Labels = None,
    forecaster: o.Forecaster = None,
    case: o.Case = None,
    percent: o.Percent = False,
    clip: o.Clip = None,
    invalid: o.Invalid = "refuse",
    level: o.Level = o.LEVEL,
    seed: o.Seed = o.SEED,
) -> Result:
    """Say which forecaster is better, for which decisions, and how surely.

    Tests each pair's mean scores, finds who loses least at each decision threshold, and marks the
    leads that are beyond noise. Rows are taken as independent unless you give `--time`, `--lags`
    or `--cluster`.
    """
    return pr.compare(
        outcome,
        forecast or None,
        pr.io.read_rule(rule),
        data=reading.table(file),
        weight=weight,
        time=time,
        lags=lags,
        cluster=fitting.ways(cluster),
        at=at or (),
        level=level,
        seed=seed,
        event=event,
        labels=o.names(labels),
        forecaster=forecaster,
        case=o.names(case),
        percent=percent,
        clip=clip,
        invalid=invalid,
    )
