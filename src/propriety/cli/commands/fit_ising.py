"""``propriety fit ising``."""

from typing import Annotated

import typer

import propriety as pr
from propriety._core.result import Result
from propriety.cli import options


def command(
    file: options.File,
    reading: options.Reading,
    columns: Annotated[str | None, typer.Option(metavar="A,B", help="The variables.")] = None,
    rule: options.Rule = "log",
    weight: options.Weight = None,
    frequency: options.Frequency = None,
    cluster: options.Cluster = None,
) -> Result:
    """Fit a network to binary columns."""
    return pr.fit(
        pr.models.Ising(options.names(columns)),
        reading.table(file),
        pr.io.read_rule(rule),
        weight=weight,
        frequency=frequency,
        cluster=options.names(cluster),
    )
