"""The wording of a network's summary and notes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from propriety._base.errors import listing, plural
from propriety._base.result import Grid, Record
from propriety.fitting.resample import fewest_resamples

if TYPE_CHECKING:
    from propriety.fitting.resample import Draws
    from propriety.models.fields.network.edges import Inference
    from propriety.models.fields.network.groups import NetworkComparison
    from propriety.models.fields.network.result import NetworkFit
    from propriety.models.fields.network.stability import Stability

SMALLER = (
    "Learn a sparse graph with --select ebic (select='ebic'), or give one with --edges (graph=)."
)
NO_ESTIMATE = f"Under the log rule, bias reduction gives a finite estimate. {SMALLER}"
BLANKS = (
    " Rows with a blank were dropped: if a blank is an answer, such as an unticked box or a "
    "skipped question, fill it in."
)
STABILITY_CAPTION = (
    "How centralities from subsamples correlate with those from all the cases: the mean, and the "
    "middle 90%. Where a band stays above 0.7, 95% of subsamples do."
)
_MOST_SHOWN, _MOST_DIFFERENCES = 200, 10
_CLIQUES = {"sites": "", "pairs": " on pairs", "all": " on whole rows"}


def heading(fit: NetworkFit) -> str:
    """One sentence on what was fitted, and how."""
    kind = "Ising" if fit.layout.width == len(fit.states) else "Categorical"
    kind, coding = ("Ordinal", "") if fit.ordinal else (kind, f" ({fit.model.coding} coding)")
    coding += " with Blume-Capel fields" if fit.ordinal and fit.model.blume_capel else ""
    coding += f" given {listing(fit.covariates)}" if fit.covariates else ""
    method = _CLIQUES[fit.model.cliques] + (" with bias reduction" if fit.bias_reduced else "")
    return (
        f"{kind} network of {len(fit.states):,} variables{coding}, fitted to "
        f"{plural(fit.n, 'row')} under the {fit.rule_name} rule{method}: objective "
        f"{fit.objective:.8g}."
    )


def _errors(fit: NetworkFit) -> list[str]:
    if fit.variance_method == "model":
        return ["Standard errors are model-based, and intervals are 95%."]
    if fit.bootstrap is not None:
        count = len(fit.bootstrap.draws)
        if fit.model.select:
            return [
                f"se, lower and upper show the spread of the shrunken weights over {count:,} "
                "bootstrap resamples (the middle 95%). That is no confidence interval: for one, "
                "use --inference split (inference='split')."
            ]
        ends = " and 95% intervals" if count >= fewest_resamples(0.95) else ""
        return [f"Standard errors{ends} are from {count:,} bootstrap resamples."]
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
    analyses = [one.summary() for one in (fit.groups, fit.stability, fit.inference) if one]
    parts += [part for own in analyses for part in own if isinstance(part, str)]
    title = "Edges, strongest first"
    if len(edges) > _MOST_SHOWN:
        title = f"The {_MOST_SHOWN} strongest edges; --edge-list writes all {len(edges):,}"
    tables = [Grid(edges[:_MOST_SHOWN], title)] if edges else []
    shown = ("name", "estimate", *(() if fit.se is None else ("se", "lower", "upper")))
    rows: list[Record] = [{key: row[key] for key in shown} for row in fit.records()]
    if not fit.ordinal:  # An ordinal network has too many fields for a screen; --output has them.
        tables.append(Grid(rows[: fit.layout.field_count], "Fields"))
    if fit.covariates:
        tables.append(Grid(rows[fit.layout.coupled.stop :], "Slopes of the covariates"))
    more = [part for own in analyses for part in own if isinstance(part, Grid)]
    return [*parts, *more, *tables, *fit.nodes().summary()]


def inference(found: Inference) -> Sequence[str | Grid]:
    """What the intervals after selection mean, and their table."""
    rows = found.rows[:_MOST_SHOWN]
    if found.method == "debiased":
        return [
            "For intervals, every pair was fitted with no penalty. Each holds for its pair, but "
            "a selected edge's p-value is flattered by its selection.",
            Grid(rows, "Debiased weights, with 95% intervals"),
        ]
    verdict = (
        f"For intervals, one random half chose {plural(len(found.rows), 'edge')}, and the "
        f"other {plural(found.n, 'row')} estimated them with no penalty."
    )
    return [verdict, *([Grid(rows, "Held-out weights, with 95% intervals")] if rows else [])]


def comparison(found: NetworkComparison) -> Sequence[str | Grid]:
    """The verdict on the groups, their strengths, and the edges that differ most."""
    labels = [group["group"] for group in found.groups]
    sense = f"{labels[0]} less {labels[1]}" if len(labels) == 2 else "between any two groups"
    ends = (found.variables.index(found.rows[0][end]) for end in ("from", "to"))
    if len(labels) == 2 and not found.signed[tuple(ends)]:
        sense = "over all its couplings, with no sign"
    judged = "" if found.standardised is None else ", once standardised,"
    ways = {"within": found.within, "of whole": found.whole}
    how = (
        listing(f"{way} clusters ({count:,})" for way, count in ways.items() if count) or "of rows"
    )
    # Either of two tests may find a difference, so each is held to half of 5%.
    verdict = f"No clear difference in the networks by {found.by}."
    if found.least_p > 0.025 + 1e-12:
        verdict = f"There are too few clusters to tell whether the networks differ by {found.by}."
    elif min(found.p_largest, found.p_strength) <= 0.025:
        verdict = f"The networks differ by {found.by}."
    elif found.permutations < 39:
        verdict = (
            f"Telling whether the networks differ by {found.by} takes 39 permutations or more."
        )
    title = "Edges by group, largest difference first; p_adjusted allows for testing them all"
    return [
        f"{verdict} The edge that differs most{judged} is {found.largest_edge}, by "
        f"{found.largest_difference:.3g} ({sense}; p = {found.p_largest:.2g}), and "
        f"the difference in total strength is {found.strength_difference:.3g} (p = "
        f"{found.p_strength:.2g}), from {found.permutations:,} permutations {how}.",
        Grid(found.groups, "Groups"),
        Grid(found.rows[:_MOST_DIFFERENCES], title),
    ]


def stability(found: Stability) -> Sequence[str | Grid]:
    """The stability coefficients, and the correlations behind them."""
    return [
        f"Stability is {found.strength:.2f} for strength and {found.expected_influence:.2f} for "
        "expected influence: the share of cases, of up to 0.75, that can be dropped while 95% of "
        f"{len(found.correlations):,} subsamples correlate above 0.7 with the full fit.",
        Grid(found.records(), "Mean correlation with the full fit, and the share above 0.7"),
    ]


def small_groups(labels: Sequence[Any]) -> tuple[str, ...]:
    """Groups whose own weights are unreliable."""
    note = (
        f"There are few rows for so large a network in {listing(map(repr, labels))}, which "
        "exaggerates their weights and strength. The permutation tests allow for that."
    )
    return (note,) if labels else ()


def ungrouped(by: str, grouped: int, rows: int) -> str:
    """Why the groups do not add up to the whole."""
    return (
        f"The comparison uses {grouped:,} of the {rows:,} rows: it leaves out those with no value "
        f"for {by!r}."
    )


def few_subsamples(count: int) -> tuple[str, ...]:
    """With under 20, not even one subsample stands for the worst 5%."""
    note = f"{count} subsamples are too few to show the worst 5%, so stability may be overstated."
    return (f"{note} Use 100 or more.",) if count < 20 else ()


def failed_permutations(drawn: Draws) -> tuple[str, ...]:
    """Permutations that gave no estimate."""
    return tuple(
        f"{plural(drawn.failures.total(), 'permutation')} gave no estimate, and the tests use the "
        f"others. Most often: {why}"
        for why, _ in drawn.failures.most_common(1)
    )


def failed_subsamples(failed: int, count: int) -> tuple[str, ...]:
    """Subsamples that gave no estimate."""
    note = f"{failed:,} of {count:,} subsamples gave no estimate, and count as uncorrelated."
    return (note,) if failed else ()


def scale_order(labels: Sequence[Any], names: Sequence[str]) -> str:
    """The order of a scale of words, which sets the signs of its edges."""
    return (
        f"Scored from 0 upwards in {listing(map(repr, names))}: {', '.join(map(str, labels))}. "
        "--labels (states=) sets another order, and --nominal (nominal=) none."
    )


def skipped_steps(steps: Sequence[str]) -> str:
    """Steps inside a scale that no row has."""
    return (
        f"Nobody chose {listing(steps)}. The other states keep their spacing, and these get "
        "probability 0 unless you use --fields blume-capel (fields='blume-capel')."
    )


def taken_as_nominal(names: Sequence[str]) -> str:
    """Columns of words that stand in no order."""
    return (
        f"Taken as unordered, so their edges have no sign: {listing(map(repr, names))}. "
        "--labels COL=A,B,C (states=) gives a column an order."
    )


def possible_code(name: str, value: float) -> str:
    """A value that stands apart from the rest of a scale."""
    return (
        f"Column {name!r} has the value {value:g}, apart from its others. If that stands for a "
        f"missing value, say so with --na {name}={value:g} (na= in read_table)."
    )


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
