"""``propriety score``."""

import dataclasses
from typing import Annotated

import typer

import propriety as pr
from propriety._base.result import Result
from propriety.cli import fitting
from propriety.cli import options as o
from propriety.cli.forecasts import By, ForecastOptions, Independent, Multilabel, takes_forecasts

Decompose = Annotated[
    bool | None,
    typer.Option(
        "--decompose/--no-decompose",
        show_default=False,
        help="Split scores into miscalibration, discrimination and uncertainty. By default this "
        "is done for up to 10 million distinct forecasts, since each takes memory.",
    ),
]
Baseline = Annotated[
    str | None,
    typer.Option(
        "--baseline",
        metavar="NAME",
        help="Measure skill against this forecaster or column; or against climatology:A,B, the "
        "base rate within each value of those columns. By default, against the base rate.",
    ),
]


@takes_forecasts()
def command(
    file: o.File,
    reading: o.TableOptions,
    given: ForecastOptions,
    rule: o.Rules = None,
    by: By = None,
    baseline: Baseline = None,
    cluster: fitting.Clusters = None,
    time: fitting.Time = None,
    independent: Independent = False,
    multilabel: Multilabel = False,
    level: o.Level = o.LEVEL,
    seed: o.Seed = o.SEED,
    decompose: Decompose = None,
    scheduler: o.Scheduler = None,
) -> Result:
    """Mean scores of forecasters with intervals, their skill, and their calibration.

    The rules are brier and log unless `--rule` says otherwise. Intervals take rows as independent
    unless you give `--cluster` or `--time`. FILE is read in batches, and may be a quoted pattern
    such as `'logs/*.parquet'`.
    """
    rules = [pr.io.read_rule(text) for text in rule] if rule else None
    groups, ways = o.names(by), fitting.ways(cluster)
    # Only the table can tell whether a baseline is one of its columns, so all are then read.
    needs = dataclasses.replace(given, forecast=None) if baseline else given
    return pr.evaluate(
        given.outcome,
        given.forecast,
        rules,
        data=needs.batches(file, reading, groups, time, *ways or ()),
        by=groups,
        baseline=baseline,
        cluster=ways,
        time=time,
        independent=independent,
        multilabel=multilabel or None,
        level=level,
        seed=seed,
        decompose=decompose,
        **given.keywords,
    )
