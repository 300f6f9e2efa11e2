"""``propriety score``."""

from typing import Annotated

import typer

import propriety as pr
from propriety._base.result import Result
from propriety.cli import options as o

By = Annotated[
    str | None, typer.Option("--by", metavar="A,B", help="Also score each group of these columns.")
]
Decompose = Annotated[
    bool | None,
    typer.Option(
        "--decompose/--no-decompose",
        show_default=False,
        help="Split scores into miscalibration, discrimination and uncertainty. By default this "
        "is done for up to 10 million distinct forecasts, since each takes memory.",
    ),
]


def command(
    file: o.File,
    reading: o.TableOptions,
    outcome: o.Outcome,
    forecast: o.Forecasts = None,
    rule: o.Rules = None,
    by: By = None,
    weight: o.Weight = None,
    event: o.Event = None,
    labels: o.Labels = None,
    forecaster: o.Forecaster = None,
    case: o.Case = None,
    percent: o.Percent = False,
    clip: o.Clip = None,
    invalid: o.Invalid = "refuse",
    decompose: Decompose = None,
    scheduler: o.Scheduler = None,
) -> Result:
    """Mean scores of forecasters, with their skill and calibration.

    The rules are brier and log unless `--rule` says otherwise. FILE is read in batches, and may be
    a quoted pattern such as `'logs/*.parquet'`.
    """
    rules = [pr.io.read_rule(text) for text in rule] if rule else None
    groups, cases = o.names(by), o.names(case)
    columns = pr.forecasts.columns_named(outcome, forecast, weight, groups, forecaster, cases)
    return pr.evaluate(
        outcome,
        forecast or None,
        rules,
        data=reading.table(file)
        if scheduler
        else pr.io.scan_tables(file, columns, **reading.options),
        weight=weight,
        by=groups,
        event=event,
        labels=o.names(labels),
        forecaster=forecaster,
        case=cases,
        percent=percent,
        clip=clip,
        invalid=invalid,
        decompose=decompose,
    )
