"""``propriety fit lattice``."""

from typing import Annotated, Literal

import typer

import propriety as pr
from propriety._base.result import Result
from propriety.cli import fitting
from propriety.cli import options as o


def _neighbours(text: str) -> int | list[list[int]]:
    try:
        if ":" not in text:
            return int(text)
        return [[int(step) for step in pair.split(":")] for pair in text.split(",")]
    except ValueError:
        raise pr.InputError(
            f"--neighbours takes 4, 8 or offsets like 1:0,0:2, not {text}."
        ) from None


def command(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A grid as CSV, NPY, PNG, TIFF or ESRI ASCII; with --outcome, a table of sites.",
        ),
    ],
    reading: o.TableOptions,
    rule: o.Rule = "log",
    cliques: fitting.Cliques = None,
    variance: fitting.Variance = "jackknife",
    neighbours: Annotated[
        str, typer.Option(metavar="N", help="4, 8, or offsets DOWN:RIGHT such as 1:0,0:1,0:2.")
    ] = "4",
    coupling: Annotated[
        Literal["distance", "shared", "direction"],
        typer.Option(help="One for each distance, one shared, or one a direction."),
    ] = "distance",
    boundary: Annotated[
        Literal["free", "periodic", "interior"],
        typer.Option(help="Fewer neighbours at the border, wrapping round, or no score there."),
    ] = "free",
    coding: Annotated[
        Literal["01", "pm1", "potts"] | None,
        typer.Option(help="By default 01 for two states with a field, and otherwise potts."),
    ] = None,
    field: Annotated[bool, typer.Option(help="Let states differ in frequency.")] = True,
    centred: Annotated[
        bool, typer.Option("--centred", "--centered", help="Fit the centred autologistic model.")
    ] = False,
    covariate: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A grid, or with --outcome a column. May be repeated."),
    ] = None,
    mask: Annotated[
        str | None, typer.Option(metavar="FILE", help="A grid that is 0 outside the region.")
    ] = None,
    coordinates: Annotated[
        str | None,
        typer.Option(metavar="ROW,COL", help="The columns that place each site on a grid."),
    ] = None,
    edges: Annotated[
        str | None, typer.Option(metavar="FILE", help="A table of pairs of neighbouring sites.")
    ] = None,
    outcome: Annotated[
        str | None, typer.Option(metavar="COL", help="In a table of sites, the column of states.")
    ] = None,
    id: Annotated[
        str | None, typer.Option(metavar="COL", help="With --edges, the column that names sites.")
    ] = None,
    event: o.Event = None,
    seed: o.Seed = o.SEED,
) -> Result:
    """Fit an autologistic or Potts field to one image, or to sites on a graph."""
    model = pr.models.Lattice(
        _neighbours(neighbours), coupling, boundary, coding, field, centred, event, seed
    )
    sites = pr.io.read_sites(
        file,
        covariates=covariate or (),
        mask=mask,
        coordinates=o.names(coordinates),
        edges=edges,
        outcome=outcome,
        id=id,
        **reading.options,
    )
    return pr.fit(model, sites, pr.io.read_rule(rule), cliques=cliques, variance=variance)
