"""``propriety calibration``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import propriety as pr
from propriety._base.errors import InputError
from propriety._base.result import Result
from propriety.cli import fitting
from propriety.cli import options as o
from propriety.cli.forecasts import By, ForecastOptions, Independent, Multilabel, takes_forecasts

Rule = Annotated[
    str | None,
    typer.Option(
        "--rule",
        metavar="RULE",
        help="The rule whose score is split, and that --method minimises. By default the split is "
        "under brier, or rps for counts, and the map under log.",
    ),
]
Method = Annotated[
    Literal["isotonic", "temperature", "offsets", "matrix"] | None,
    typer.Option("--method", help="Fit this recalibration, and score it on held-out cases."),
]
Save = Annotated[
    Path | None,
    o.writes("Save the recalibration, for `propriety recalibrate`.", "--save", metavar="MAP"),
]


@takes_forecasts()
def command(
    file: o.File,
    reading: o.TableOptions,
    given: ForecastOptions,
    rule: Rule = None,
    by: By = None,
    cluster: fitting.Clusters = None,
    time: fitting.Time = None,
    independent: Independent = False,
    multilabel: Multilabel = False,
    method: Method = None,
    save: Save = None,
    level: o.Level = o.LEVEL,
    seed: o.Seed = o.SEED,
) -> Result:
    """Say whether forecasters' probabilities mean what they say, and mend them.

    Judges miscalibration against chance. Gives the slope, intercept, observed over expected and AUC
    for two outcomes, the temperature for more, and the PIT for ordered outcomes and counts.
    """
    if save and not method:
        raise InputError(
            "--save needs a recalibration to save. Choose one with --method: temperature, offsets, "
            "matrix or isotonic."
        )
    return pr.calibration(
        given.outcome,
        given.forecast,
        pr.io.read_rule(rule) if rule else None,
        data=given.table(file, reading),
        by=o.names(by),
        cluster=fitting.ways(cluster),
        time=time,
        independent=independent,
        multilabel=multilabel or None,
        method=method,
        level=level,
        seed=seed,
        **given.keywords,
    )
