"""The wording of a network's summary and notes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from propriety._base.errors import listing, plural
from propriety._base.result import Grid

if TYPE_CHECKING:
    from propriety.models.fields.network.result import NetworkFit

SMALLER = (
    "Learn a sparse graph with --select ebic (select='ebic'), or give one with --edges (graph=)."
)
NO_ESTIMATE = f"Under the log rule, bias reduction gives a finite estimate. {SMALLER}"
BLANKS = (
    " Rows with a blank were dropped: if a blank is an answer, such as an unticked box or a "
    "skipped question, fill it in."
)
_MOST_SHOWN = 200
_CLIQUES = {"sites": "", "pairs": " on pairs", "all": " on whole rows"}


def heading(fit: NetworkFit) -> str:
    """One sentence on what was fitted, and how."""
    kind = "Ising" if fit.layout.width == len(fit.states) else "Categorical"
    method = _CLIQUES[fit.model.cliques] + (" with bias reduction" if fit.bias_reduced else "")
    return (
        f"{kind} network of {len(fit.states):,} variables ({fit.model.coding} coding), fitted to "
        f"{plural(fit.n, 'row')} under the {fit.rule_name} rule{method}: objective "
        f"{fit.objective:.8g}."
    )


def _errors(fit: NetworkFit) -> list[str]:
    if fit.variance_method == "model":
        return ["Standard errors are model-based, and intervals are 95%."]
    if fit.bootstrap is not None:
        count = len(fit.bootstrap.draws)
        return [f"Standard errors and 95% intervals are from {count:,} bootstrap resamples."]
    if fit.covariance is not None:
        return [f"Standard errors are {fit.variance_method} estimates, and intervals are 95%."]
    return []


def summary(fit: NetworkFit) -> Sequence[str | Grid]:
    """The heading, the method, the strongest edges and the fields."""
    parts: list[str | Grid] = [fit.heading()]
    edges, model = fit.edges().rows, fit.model
    if model.select:
        parts.append(
            f"The lasso with EBIC (gamma {model.gamma:g}, {model.combine.upper()} rule) keeps "
            f"{len(edges):,} of {fit.adjacent.sum() // 2:,} possible edges."
        )
    parts += _errors(fit)
    title = "Edges, strongest first"
    if len(edges) > _MOST_SHOWN:
        title = f"The {_MOST_SHOWN} strongest edges; --edge-list writes all {len(edges):,}"
    if edges:
        parts.append(Grid(edges[:_MOST_SHOWN], title))
    shown = ("name", "estimate", *(() if fit.se is None else ("se", "lower", "upper")))
    fields = [{key: row[key] for key in shown} for row in fit.records()[: fit.layout.width]]
    return [*parts, Grid(fields, "Fields")]


def _edges(pairs: Iterable[Sequence[str]]) -> str:
    return listing(f"{a}:{b}" for a, b in pairs)


def never_together(pairs: Iterable[Sequence[str]]) -> str:
    """Pairs of which no row holds both."""
    both = listing(f"{a!r} with {b!r}" for a, b in pairs)
    return f"Never observed together, so given no edge: {both}."


def ranked_order(labels: Sequence[Any]) -> str:
    """The order that the ranked probability score relies on."""
    return f"rps takes the states in this order: {', '.join(map(str, labels))}."


def imputed(cells: int, refits: int) -> str:
    """What imputation did and assumed."""
    return (
        f"Imputed {plural(cells, 'cell')}, taken to be missing at random; the estimates settled "
        f"after {refits} refits."
    )


def unfinished_paths(names: Iterable[str]) -> str:
    """Lasso paths that ended early."""
    return (
        f"The paths of {listing(map(repr, names))} did not converge at their smallest penalties, "
        "and were cut there."
    )


def held_by_penalty(pairs: Iterable[Sequence[str]]) -> str:
    """Edges that would be infinite without the lasso or bias reduction."""
    return f"Only the penalty keeps these finite, as their tables hold a 0: {_edges(pairs)}."


def why_reduced(pairs: Sequence[Sequence[str]], cell: int) -> str:
    """What in the data called for bias reduction."""
    cause = "the plain estimate does not exist"
    if pairs:
        cause = f"a cell of the two-way table is under {cell} for {_edges(pairs)}"
    return (
        f"Bias was reduced because {cause}. --no-bias-reduction (bias_reduction=False) turns that "
        "off."
    )


def widened(method: str) -> str:
    """How model-based errors allow for what the model leaves out."""
    return f"Where the {method}'s standard error is larger than the model's, it is the one given."


def too_few_rows(rows: int, coefficients: int) -> str:
    """A warning that a variable has too many neighbours for the sample."""
    return (
        f"{plural(rows, 'row')} are too few for a variable with {coefficients:,} coefficients: "
        f"weights and their significance are exaggerated. {SMALLER}"
    )
