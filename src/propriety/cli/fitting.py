"""The options that every command that fits a model spells alike."""

from typing import Annotated, Literal

import typer

Variance = Annotated[
    Literal["jackknife", "sandwich"],
    typer.Option(
        "--variance",
        help="The jackknife with Student's t, or the sandwich with normal intervals, which are too "
        "narrow in small, skewed or clustered samples.",
    ),
]
Cliques = Annotated[
    Literal["sites", "pairs", "2x2", "3x3", "all"] | None,
    typer.Option(
        "--cliques",
        help="The points that are scored together. Larger cliques give smaller errors and take "
        "longer; all is the likelihood under the log rule.",
    ),
]
Time = Annotated[
    str | None,
    typer.Option("--time", metavar="COL", help="Rows that are close in time may be dependent."),
]
