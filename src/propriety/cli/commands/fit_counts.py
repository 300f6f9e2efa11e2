"""``propriety fit counts``."""

from typing import Annotated, Literal

import typer

import propriety as pr
from propriety._base.result import Result
from propriety.cli import fitting as f
from propriety.cli import options as o

_EDGES = "Choosing the counts and edges"


def command(
    file: o.File,
    reading: o.TableOptions,
    formula: Annotated[
        str, typer.Option(metavar="TEXT", help='The counts and their covariates: "y ~ a + log(b)".')
    ],
    family: Annotated[
        Literal["poisson", "geometric", "binomial", "com-poisson"],
        typer.Option(help="The distribution of a count."),
    ] = "poisson",
    rule: Annotated[
        str | None,
        typer.Option(
            "--rule",
            metavar="RULE",
            help="The rule on each clique, such as log, brier or power:M. The default is log, "
            "except for Poisson pairs, on which power:1 is maximum likelihood.",
        ),
    ] = None,
    cliques: Annotated[
        Literal["pairs", "all"],
        typer.Option(
            help="Score pairs of neighbouring counts, or all counts at once, which under the log "
            "rule is the likelihood."
        ),
    ] = "pairs",
    exposure: o.Exposure = None,
    trials: Annotated[
        str | None, typer.Option(metavar="COL|N", help="The number of trials of a binomial.")
    ] = None,
    dispersion: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help='Covariates of log nu in com-poisson: "a + b".'),
    ] = None,
    edge_power: Annotated[
        float,
        typer.Option(
            metavar="A",
            help="Edge {y, y+1} has weight (y+1)^A: 1 is efficient, and 0 resists outliers.",
            rich_help_panel=_EDGES,
        ),
    ] = 1.0,
    lowest: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="Ignore smaller counts: 1 if zeros are missing or inflated.",
            rich_help_panel=_EDGES,
        ),
    ] = 0,
    highest: Annotated[
        int | None, typer.Option(metavar="N", help="Ignore larger counts.", rich_help_panel=_EDGES)
    ] = None,
    without: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N", help="Ignore this count. May be repeated.", rich_help_panel=_EDGES
        ),
    ] = None,
    weight: o.Weight = None,
    frequency: o.Frequency = None,
    cluster: f.Clusters = None,
    time: f.Time = None,
    variance: f.Variance = "jackknife",
    invalid: o.Invalid = "refuse",
    scheduler: o.Scheduler = None,
) -> Result:
    """Regression for counts.

    By default each count y is scored on the edges that join it to y - 1 and y + 1, which needs no
    normalising constant. Leaving counts out handles truncated, inflated and outlying ones.
    """
    model = pr.models.Counts(
        formula,
        family,
        exposure=exposure,
        dispersion=dispersion,
        trials=int(trials) if trials and trials.isdecimal() else trials,
        invalid=invalid,
        cliques=cliques,
    )
    binary = model.default_rule if rule is None else pr.io.read_rule(rule)
    return pr.fit(
        model,
        reading.table(file),
        pr.local.pair(binary, edge_power, lowest=lowest, highest=highest, without=without or ()),
        weight=weight,
        frequency=frequency,
        cluster=f.ways(cluster),
        time=time,
        variance=variance,
    )
