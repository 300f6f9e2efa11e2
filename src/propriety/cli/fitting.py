"""The options that every command that fits a model spells alike."""

from typing import Annotated, Literal

import typer

from propriety.cli.options import names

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
Clusters = Annotated[
    list[str] | None,
    typer.Option(
        "--cluster",
        metavar="A,B",
        help="Rows that agree in these columns may be dependent. Repeat it to cluster in several "
        "ways at once.",
    ),
]


def ways(clusters: list[str] | None) -> list[list[str]] | None:
    """The columns of each ``--cluster``, as ``cluster=`` takes them."""
    return [names(each) or [] for each in clusters] if clusters else None
