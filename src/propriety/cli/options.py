"""The one spelling of each option that commands share, as annotations for their parameters."""

import csv
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from propriety._base.files import check_writable
from propriety.cli.reading import TableOptions as TableOptions

SEED = 0
LEVEL = 0.95


def writable(path: Path | None) -> Path | None:
    """Mark an option as an output, and refuse it now if it cannot be written."""
    if path is not None:
        check_writable(path)
    return path


def writes(help: str, *names: str, metavar: str = "OUT") -> Any:
    """An option that names an output, which is checked before the work starts."""
    return typer.Option(
        *names, help=help, metavar=metavar, callback=writable, rich_help_panel="Output"
    )


def names(text: str | None) -> list[str] | None:
    """The names in ``A,B`` or ``A,"B, or C"``; None if the option was not given."""
    if text is None:
        return None
    rows = csv.reader(text.splitlines(), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def share(text: str) -> float:
    """A probability, typed as 0.1, 10% or 1/10."""
    from propriety.rules.spelling import read_number

    try:
        return read_number(str(text))
    except (ValueError, ZeroDivisionError):
        raise typer.BadParameter(
            f"write a number such as 0.1, 10% or 1/10, not {text!r}."
        ) from None


def _column(name: str, help: str, metavar: str = "COL") -> Any:
    return typer.Option(name, metavar=metavar, help=help)


_RULES = (
    "brier, log, spherical, rps, boosting, beta:A,B, threshold:Q, power:M, or a TOML file of "
    "decision problems."
)

File = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="A table in CSV, Parquet, Excel or another format; - for standard input.",
    ),
]
Rule = Annotated[str, typer.Option("--rule", metavar="RULE", help=_RULES)]
Rules = Annotated[
    list[str] | None, typer.Option("--rule", metavar="RULE", help=f"{_RULES} May be repeated.")
]
Outcome = Annotated[
    str, _column("--outcome", "What happened: a column, or one-hot columns as home=COL,away=COL.")
]
Event = Annotated[
    str | None,
    _column("--event", "The outcome that is forecast, if it is not 1, yes or true.", "VALUE"),
]
Labels = Annotated[
    str | None,
    _column("--labels", "The outcomes in their order. Of two, the second is the event.", "A,B,C"),
]
Forecaster = Annotated[
    str | None, _column("--forecaster", "In a long table, the column that names the forecaster.")
]
Case = Annotated[
    str | None, _column("--case", "In a long table, the columns that name the case.", "A,B")
]
Percent = Annotated[
    bool, typer.Option("--percent", help="Forecasts are percentages, from 0 to 100.")
]
Clip = Annotated[
    float | None,
    typer.Option(
        "--clip", metavar="EPS", parser=share, help="Keep forecasts at least this far from 0 and 1."
    ),
]
Weight = Annotated[
    str | None, _column("--weight", "Each row's importance; scaling all weights changes nothing.")
]
Frequency = Annotated[str | None, _column("--frequency", "How many times each row occurred.")]
Exposure = Annotated[str | None, _column("--exposure", "Each row's time at risk, or its size.")]
Cluster = Annotated[
    str | None, _column("--cluster", "Rows that agree in these columns may be dependent.", "A,B")
]
Seed = Annotated[int, typer.Option("--seed", min=0, metavar="N", help="Fixes the random draws.")]
Level = Annotated[
    float, typer.Option("--level", metavar="P", parser=share, help="The coverage of intervals.")
]
Invalid = Annotated[
    Literal["refuse", "drop"],
    typer.Option("--invalid", help="Refuse invalid rows, or drop and count them."),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Work on this Dask scheduler's cluster."),
]

Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON object.", rich_help_panel="Output")
]
Report = Annotated[
    Path | None, writes("Write a self-contained page.", "--report", metavar="OUT.html")
]
Figure = Annotated[Path | None, writes("Write the main picture as .svg, .pdf or .png.", "--figure")]
Output = Annotated[Path | None, writes("Write the table as .csv, .parquet or .json.", "--output")]
Save = Annotated[Path | None, writes("Save the result, for pr.load.", "--save")]
