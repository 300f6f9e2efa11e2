from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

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


def _listed(texts: list[str] | None) -> list[str]:
    return o.names(",".join(texts or [])) or []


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
    ordinal: Annotated[
        bool,
        typer.Option(
            "--ordinal", help="Ordered answers, such as Likert items: one weight an edge."
        ),
    ] = False,
    nominal: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="With --ordinal, columns whose states have no order."),
    ] = None,
    fields: Annotated[
        Literal["free", "blume-capel"] | None,
        typer.Option(help="With --ordinal, a field for each state (the default), or two an item."),
    ] = None,
    covariates: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Columns to condition on, such as age.")
    ] = None,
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
    inference: Annotated[
        Literal["split", "debiased"] | None,
        typer.Option(
            help="With --select, intervals that hold: from held-out rows, or unpenalised."
        ),
    ] = None,
    missing: Annotated[
        Literal["drop", "impute"], typer.Option(help="Drop incomplete rows, or impute their gaps.")
    ] = "drop",
    bootstrap: Annotated[
        int | None, typer.Option(metavar="N", help="Resamples for errors and inclusion rates.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Test whether groups differ. --cluster ID pairs rows."),
    ] = None,
    permutations: Annotated[
        int | None, typer.Option(metavar="N", min=2, help="With --by, how many. By default, 1000.")
    ] = None,
    stability: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=2, help="Subsamples at each of ten sizes, to judge the centralities."
        ),
    ] = None,
    node_group: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B", help="Nodes to colour alike. May be repeated."),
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
    """Fit a network to binary, ordinal or categorical columns, on a given or learned graph."""
    if edge_list:
        pr.io.result_format(edge_list)
    orders = _by_column(states or [], "--labels")
    node_groups = {k: o.names(x) or [] for k, _, x in (g.partition("=") for g in node_group or [])}
    if not all(node_groups.values()):
        raise pr.InputError("--node-group takes a name and its variables, as in 'Mood=sad,low_*'.")
    if (nominal or fields) and not ordinal:
        raise pr.InputError("--nominal and --fields apply only with --ordinal.")
    if permutations and by is None:
        raise pr.InputError("--permutations needs the groups to permute: give --by COL.")
    if time and (by or stability):
        raise pr.InputError("--by and --stability deal out rows or clusters, so take no --time.")
    kind: Any = pr.models.CategoricalNetwork if categorical else pr.models.Ising
    if ordinal:
        kind = partial(pr.models.OrdinalNetwork, nominal=_listed(nominal), fields=fields or "free")
    model = kind(
        _listed(columns) or None,
        exclude=[*_listed(exclude), *([] if by is None else [by])],
        covariates=_listed(covariates),
        inference=inference,
        cliques=cliques or "sites",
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
    placed = rules[texts["*"]] if list(texts) == ["*"] else {c: rules[x] for c, x in texts.items()}
    given = model, reading.table(file), placed
    rows: dict[str, Any] = {"weight": weight, "frequency": frequency, "cluster": f.ways(cluster)}
    groups = None
    if by is not None:  # This comes first, as it is the likeliest to refuse the data.
        count = permutations or 1000
        groups = pr.models.compare_networks(*given, by=by, permutations=count, seed=seed, **rows)
    fit: pr.models.NetworkFit = pr.fit(
        *given, time=time, variance=variance, standard_errors=standard_errors, **rows
    )
    fit = fit.with_analyses(groups=groups, node_groups=node_groups)
    if stability:
        dropping = pr.models.network_stability(*given, subsamples=stability, seed=seed, **rows)
        fit = fit.with_analyses(stability=dropping)
    if edge_list:
        pr.io.write_result(fit.edges(), edge_list)
    return fit
