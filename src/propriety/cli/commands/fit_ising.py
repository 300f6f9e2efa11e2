from pathlib import Path
from typing import Annotated, Literal

import typer

import propriety as pr
from propriety._base.result import Result
from propriety.cli import fitting as f
from propriety.cli import options as o


def _by_column(texts: list[str], option: str) -> dict[str, str]:
    given: dict[str, str] = {}
    for text in texts:
        column, _, value = text.rpartition("=")
        column = column.strip() or "*"
        if column in given:
            raise pr.InputError(f"{option} takes COL=VALUE, once for each column, not {text}.")
        given[column] = value
    return given


def command(
    file: o.File,
    reading: o.TableOptions,
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="The variables, as in 'sex,Q*'. By default, all but ids."),
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Columns to leave out.")
    ] = None,
    categorical: Annotated[
        bool, typer.Option("--categorical", help="Allow columns with up to 32 states.")
    ] = False,
    states: Annotated[
        list[str] | None,
        typer.Option(
            "--states",
            "--labels",
            metavar="A,B",
            help="The order of a scale's states. COL=A,B sets one column's, and may be repeated.",
        ),
    ] = None,
    rule: Annotated[
        list[str] | None,
        typer.Option(
            "--rule",
            metavar="RULE",
            help="log (the default), brier or any other smooth rule. COL=RULE sets one column's, "
            "and may be repeated.",
        ),
    ] = None,
    coding: Annotated[
        Literal["01", "pm1"], typer.Option(help="States of 0 and 1, or spins of -1 and 1.")
    ] = "01",
    edges: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The pairs that may be coupled: a list or a matrix."),
    ] = None,
    select: Annotated[
        Literal["ebic"] | None,
        typer.Option(case_sensitive=False, help="Learn the graph by the lasso, as IsingFit does."),
    ] = None,
    gamma: Annotated[
        float, typer.Option(metavar="X", help="EBIC's gamma; larger gives fewer edges.")
    ] = 0.25,
    combine: Annotated[
        Literal["and", "or"],
        typer.Option(case_sensitive=False, help="Keep an edge that both ends choose, or either."),
    ] = "and",
    missing: Annotated[
        Literal["drop", "impute"], typer.Option(help="Drop incomplete rows, or impute their gaps.")
    ] = "drop",
    bootstrap: Annotated[
        int | None, typer.Option(metavar="N", help="Resamples for intervals and inclusion rates.")
    ] = None,
    cliques: f.Cliques = None,
    bias_reduction: Annotated[
        bool | None,
        typer.Option(
            help="Firth's correction. By default it is used under the log rule if a pair's table "
            "has a cell under 5, or no plain estimate exists."
        ),
    ] = None,
    variance: f.Variance = "jackknife",
    standard_errors: Annotated[bool, typer.Option(help="Compute standard errors.")] = True,
    weight: o.Weight = None,
    frequency: o.Frequency = None,
    cluster: f.Clusters = None,
    time: f.Time = None,
    seed: o.Seed = o.SEED,
    scheduler: o.Scheduler = None,
    edge_list: Annotated[
        Path | None, o.writes("Write the edges as .csv, .parquet or .json.", "--edge-list")
    ] = None,
) -> Result:
    """Fit a network to binary or categorical columns, on a given graph or a learned one."""
    if edge_list:
        pr.io.result_format(edge_list)
    orders = _by_column(states or [], "--labels")
    model = (pr.models.CategoricalNetwork if categorical else pr.models.Ising)(
        o.names(",".join(columns)) if columns else None,
        exclude=o.names(",".join(exclude or [])) or (),
        states={column: o.names(order) or [] for column, order in orders.items()},
        graph=pr.read_table(edges) if edges else None,
        coding=coding,
        select=select,
        gamma=gamma,
        combine=combine,
        missing=missing,
        bootstrap=bootstrap,
        seed=seed,
        bias_reduction=bias_reduction,
    )
    texts = _by_column(rule or ["log"], "--rule")
    rules = {text: pr.io.read_rule(text) for text in texts.values()}
    fit = pr.fit(
        model,
        reading.table(file),
        rules[texts["*"]] if list(texts) == ["*"] else {c: rules[x] for c, x in texts.items()},
        weight=weight,
        frequency=frequency,
        cluster=f.ways(cluster),
        time=time,
        cliques=cliques,
        variance=variance,
        standard_errors=standard_errors,
    )
    if edge_list:
        pr.io.write_result(fit.edges(), edge_list)
    return fit
