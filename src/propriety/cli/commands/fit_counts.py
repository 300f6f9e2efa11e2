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
        Literal["poisson", "negative-binomial", "geometric", "binomial", "com-poisson"],
        typer.Option(help="The distribution of a count."),
    ] = "poisson",
    zeros: Annotated[
        Literal["hurdle", "inflated"] | None,
        typer.Option(
            help="Give the zeros a regression of their own: all of them (hurdle), or those beyond "
            "what the family gives (inflated)."
        ),
    ] = None,
    zero_formula: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help='Covariates of the zeros: "a + b". By default, those of --formula.'
        ),
    ] = None,
    rule: Annotated[
        str | None,
        typer.Option(
            "--rule",
            metavar="RULE",
            help="Fit under this rule on pairs of counts, such as log, brier or power:M, and not "
            "by the likelihood.",
        ),
    ] = None,
    cliques: Annotated[
        Literal["pairs", "all"] | None,
        typer.Option(
            help="Score pairs of neighbouring counts, or all counts at once, which under the log "
            "rule is the likelihood. The default is all, unless a rule or edges are "
            "named."
        ),
    ] = None,
    exposure: o.Exposure = None,
    trials: Annotated[
        str | None, typer.Option(metavar="COL|N", help="The number of trials of a binomial.")
    ] = None,
    dispersion: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help='Covariates of log nu in com-poisson: "a + b".'),
    ] = None,
    edge_power: Annotated[
        float | None,
        typer.Option(
            metavar="A",
            help="Edge {y, y+1} has weight (y+1)^A: the default is 1, and 0 resists outliers.",
            rich_help_panel=_EDGES,
        ),
    ] = None,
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

    The default is maximum likelihood. Naming a rule, or counts to leave out, scores each count y on
    the edges that join it to y - 1 and y + 1, which needs no normalising constant. Every fit says
    whether its mean, zeros and dispersion match the data's.
    """
    limited = lowest or highest is not None or without
    if cliques is None and rule is None and edge_power is None:
        # Pairs estimate a size or the zeros poorly, so leaving counts out truncates those models.
        whole = family == "negative-binomial" or zeros is not None
        cliques = None if not limited else "all" if whole else "pairs"
    elif cliques is None:
        cliques = "pairs"
    model = pr.models.Counts(
        formula,
        family,
        exposure=exposure,
        dispersion=dispersion,
        trials=int(trials) if trials and trials.isdecimal() else trials,
        invalid=invalid,
        cliques=cliques,
        zeros=zeros,
        zero_formula=zero_formula,
    )
    binary = model.default_rule if rule is None else pr.io.read_rule(rule)
    a = 1.0 if edge_power is None else edge_power
    edges = pr.local.pair(binary, a, lowest=lowest, highest=highest, without=without or ())
    return pr.fit(
        model,
        reading.table(file),
        edges if limited or edge_power is not None else binary,
        weight=weight,
        frequency=frequency,
        cluster=f.ways(cluster),
        time=time,
        variance=variance,
    )
