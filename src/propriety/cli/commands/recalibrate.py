"""``propriety recalibrate``."""

from typing import Annotated

import typer

import propriety as pr
from propriety._base.errors import InputError
from propriety._base.result import Result
from propriety.cli import options as o

Map = Annotated[
    str, typer.Argument(metavar="MAP", help="A recalibration from `propriety calibration --save`.")
]
Forecast = Annotated[
    str | None,
    typer.Option(
        "--forecast",
        metavar="COL",
        help="The forecaster's column, or home=COL,draw=COL,away=COL. By default, the columns that "
        "the map was fitted to.",
    ),
]


def command(
    saved: Map,
    file: o.File,
    reading: o.TableOptions,
    forecast: Forecast = None,
    invalid: o.Invalid = "refuse",
) -> Result:
    """Apply a saved recalibration to new forecasts, which need no outcomes.

    `--output OUT` gets the file's own columns, and the new probabilities after them. Forecasts are
    read as they were when the map was fitted: as logits or percentages, say.
    """
    fitted = pr.load(saved)
    if not isinstance(fitted, pr.forecasts.Map):
        raise InputError(
            f"{saved} holds a {type(fitted).__name__}, and no recalibration. Make one with "
            "propriety calibration FILE --outcome COL --method M --save MAP."
        )
    return fitted.apply(reading.table(file), forecast, invalid=invalid)
