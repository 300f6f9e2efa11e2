"""``propriety population``."""

from typing import Annotated, Literal

import typer

import propriety as pr
from propriety._base.result import Result
from propriety.cli import fitting
from propriety.cli import options as o


def command(
    file: o.File,
    reading: o.TableOptions,
    count: Annotated[
        str | None, typer.Option(metavar="COL", help="The times that each unit was caught.")
    ] = None,
    frequency: o.Frequency = None,
    id: Annotated[
        str | None, typer.Option(metavar="COL", help="The unit, in a log with a row a capture.")
    ] = None,
    formula: Annotated[
        str | None, typer.Option(metavar="TEXT", help='Covariates of the capture rate: "a + b".')
    ] = None,
    exposure: o.Exposure = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Size each stratum; without a formula, at its own rate."),
    ] = None,
    cluster: fitting.Clusters = None,
    occasions: Annotated[
        int | None,
        typer.Option(metavar="N", help="A unit can be caught at most once on each of N occasions."),
    ] = None,
    lists: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="A column of 0 and 1 for each list or occasion."),
    ] = None,
    interactions: Annotated[
        list[str] | None,
        typer.Option(metavar="A:B,A:C", help="Pairs of lists that depend on each other, or all."),
    ] = None,
    mistyped: Annotated[
        bool,
        typer.Option(
            "--mistyped", help="Some single captures are mistyped ids, and no real units."
        ),
    ] = False,
    per_catch: Annotated[
        bool, typer.Option("--per-catch", help="Add catch: the captures over the pair rate.")
    ] = False,
    variance: Annotated[
        Literal["jackknife", "sandwich", "likelihood"],
        typer.Option(help="That of the coefficients. singleRcapture's is likelihood."),
    ] = "jackknife",
    bootstrap: Annotated[
        int | None,
        typer.Option(metavar="N", help="Intervals from N resamples, in place of log-normal ones."),
    ] = None,
    level: o.Level = o.LEVEL,
    seed: o.Seed = o.SEED,
    invalid: o.Invalid = "refuse",
) -> Result:
    """The size of a hidden population, from how often each unit was caught.

    Gives several estimates side by side, tests whether units differ in how easily they are caught
    and whether too many were caught once, and leads with what survives the answers. With --lists
    it compares models of how the lists overlap.
    """
    return pr.population_size(
        data=reading.table(file),
        count=count,
        frequency=frequency,
        id=id,
        formula=formula,
        exposure=exposure,
        by=by,
        cluster=fitting.ways(cluster),
        occasions=occasions,
        lists=o.names(lists),
        interactions=[pair for each in interactions or () for pair in o.names(each) or ()],
        mistyped=mistyped,
        per_catch=per_catch,
        variance=variance,
        bootstrap=bootstrap,
        level=level,
        seed=seed,
        invalid=invalid,
    )
