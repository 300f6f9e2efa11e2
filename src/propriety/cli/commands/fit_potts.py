"""``propriety fit potts``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import propriety as pr
from propriety._base.result import Result
from propriety.cli import options as o


def command(
    alignment: Annotated[
        str,
        typer.Argument(
            metavar="ALIGNMENT",
            help="FASTA, A2M, A3M, Stockholm, Clustal, PHYLIP, Nexus or bare lines.",
        ),
    ],
    focus: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Fit only this row's residues, and number as it does."),
    ] = None,
    alphabet: Annotated[
        str | None,
        typer.Option(
            metavar="LETTERS", help="protein, rna, dna or the states; by default guessed."
        ),
    ] = None,
    rule: o.Rule = "log",
    l2_fields: Annotated[float, typer.Option(metavar="X", help="The penalty on fields.")] = 0.01,
    l2_couplings: Annotated[
        float | None,
        typer.Option(metavar="X", help="The penalty on couplings; by default 0.2 (sites - 1)."),
    ] = None,
    gaps: Annotated[
        Literal["state", "ignore"], typer.Option(help="Treat the gap as a state, or leave it out.")
    ] = "state",
    unknown: Annotated[
        Literal["keep", "drop"], typer.Option(help="Rows with letters outside the alphabet.")
    ] = "keep",
    identity: Annotated[
        float,
        typer.Option(
            metavar="P",
            parser=o.share,
            help="Rows that match in this share of sites share weight.",
        ),
    ] = 0.8,
    reweight: Annotated[bool, typer.Option(help="Or give every row weight 1.")] = True,
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="Sequence weights to use, one a line.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="X", help="The relative error allowed in the objective.")
    ] = None,
    max_iterations: Annotated[int, typer.Option(metavar="N", help="Then give up.")] = 2000,
    estimator: Annotated[
        Literal["auto", "joint", "blocks"],
        typer.Option(
            help="Fit all sites jointly, or blocks apart; auto is joint if memory allows."
        ),
    ] = "auto",
    checkpoint: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Keep the state here after every step, to resume from."
        ),
    ] = None,
    distances: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Judge the top pairs by a table, PDB or mmCIF file."),
    ] = None,
    chain: Annotated[
        str | None,
        typer.Option(metavar="ID", help="The structure's chain; by default the best match."),
    ] = None,
    cutoff: Annotated[
        float, typer.Option(metavar="X", help="Pairs closer than this are in contact.")
    ] = 8.0,
    cliques: Annotated[
        str | None, typer.Option(metavar="sites", help="Only single sites can be scored.")
    ] = None,
    variance: Annotated[
        Literal["jackknife", "sandwich"],
        typer.Option(help="Changes nothing: a penalised fit has no standard errors."),
    ] = "jackknife",
    scheduler: o.Scheduler = None,
    couplings: Annotated[Path | None, o.writes("Write pair scores as plmc -c does.")] = None,
    plmc_model: Annotated[Path | None, o.writes("Write the .model that EVcouplings reads.")] = None,
    save_weights: Annotated[Path | None, o.writes("Write the sequence weights.")] = None,
) -> Result:
    """Fit a Potts model to an alignment, and rank its pairs of sites."""
    share = identity if reweight else None
    model = pr.models.Potts(
        l2_fields,
        l2_couplings,
        gaps,
        unknown,
        share,
        tolerance,
        max_iterations,
        estimator,
        checkpoint,
    )
    scoring = pr.io.read_rule(rule)
    rows = pr.read_alignment(alignment, focus=focus, alphabet=alphabet, weights=weights)
    if chain and not distances:
        raise pr.InputError("--chain names a chain of the structure in --distances, so give that.")
    known = pr.io.read_distances(distances, chain=chain) if distances else None
    if known is not None:  # A mismatch should not wait for the fit.
        from propriety.models.fields.potts.contacts import site_distances
        from propriety.models.fields.potts.field import checked_cutoff

        checked_cutoff(cutoff)
        site_distances(known, rows.positions.tolist(), rows.reference(rows.alphabet))
    data = rows.on_workers() if scheduler else rows
    fit = pr.fit(model, data, scoring, cliques=cliques, variance=variance)
    if couplings:
        pr.io.write_couplings(fit, couplings)
    if plmc_model:
        pr.io.write_plmc_model(fit, plmc_model)
    if save_weights:
        pr.io.write_weights(fit.weights, save_weights)
    return fit if known is None else fit.with_distances(known, cutoff=cutoff)
