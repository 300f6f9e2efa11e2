"""``propriety mutations``."""

from typing import Annotated

import typer

import propriety as pr
from propriety._base.result import Result
from propriety.cli import options as o


def command(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A Potts model from --save, or plmc's .model.")
    ],
    reading: o.TableOptions,
    mutants: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MUTANT]...", help="G126A, or G126A,M1L; by default every single substitution."
        ),
    ] = None,
    listed: Annotated[
        str | None,
        typer.Option(
            "--list",
            metavar="FILE",
            help="One a line, or a scan: a table with a mutant column, whose others are kept.",
        ),
    ] = None,
) -> Result:
    """Predict the effects of mutations from a Potts model."""
    scan = pr.io.read_scan(listed, **reading.options) if listed else None
    return pr.io.read_potts(model).mutation_effects(mutants, scan=scan)
