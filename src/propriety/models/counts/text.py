"""The wording of count fits: their headings, their notes, and why there may be no estimate."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from propriety._base.errors import listing, plural
from propriety._base.result import show
from propriety.data.formula.design import EVERY

if TYPE_CHECKING:
    from propriety.models.counts.groups import Stuck
    from propriety.models.counts.result import CountFit

_FULL_STOP = re.compile(r"(?<![\w.`'\"])\.(?![\w.`'\"])")

NOT_CONVEX = (
    "This rule's score is not convex. The estimate is the minimum reached from the log rule's, and "
    "lower scores may exist."
)
FEW_ROWS = "With under 10 observations a parameter, sandwich standard errors tend to be too small."


def heading(fit: CountFit) -> str:
    """What was fitted, to what, and how."""
    model, method = fit.model, f"under the {fit.rule_name} rule"
    if model.cliques == "all":
        method += " on all counts at once" + ", which is the likelihood" * fit.is_likelihood
    chosen = ""
    if _FULL_STOP.search(model.formula) and (variables := fit.layout.designs[0].sources):
        chosen = f" The full stop stands for {listing(variables, 20)}."
    return (
        f"{model.name} model {model.formula}, fitted to {fit.n:,} observations {method}: objective "
        f"{fit.objective:.8g}. Coefficients are for {model.ratios.meaning}.{chosen}"
    )


def dispersion(nu: float, lower: float, upper: float) -> str:
    """What the COM-Poisson ν says of the counts."""
    verdict = "less than" if lower > 1 else "more than" if upper < 1 else "about as much as"
    return (
        f"Given the covariates, the counts vary {verdict} Poisson counts, for which nu is 1: nu is "
        f"{show(nu)}, with 95% interval {show(lower)} to {show(upper)}. Its p_value tests nu = 1."
    )


def exact_rows(source: str | None) -> str:
    """Where the variance of rows with no residual was found, if anywhere."""
    return "Some rows are fitted exactly, so show nothing of their own variance. " + (
        f"The standard errors take it from {source}." if source else "There are no standard errors."
    )


def unbounded(rule: str) -> str:
    """A power rule's score falls without limit."""
    return (
        f"No estimate exists: on these data the {rule} score is unbounded below, so any minimum is "
        "only local. Use log, or power:M with M from 0 to 1."
    )


def stuck_groups(groups: Sequence[Stuck]) -> str:
    """Some groups have all their counts at one end."""
    named = (
        f"{group.name} ({plural(group.size, 'row')}, all at the "
        f"{'smallest' if group.lower else 'largest'} count in use)"
        for group in groups
    )
    advice = "" if groups[0].name == EVERY else " Merge such a group with another, or leave it out."
    return f"No estimate exists, since a parameter goes to infinity for {listing(named)}.{advice}"


def leaves_the_model(family: str, why: str) -> str:
    """The lowest score is not at any of the family's distributions."""
    return f"No estimate exists, because the fit leaves the {family} model: {why}"


def dispersion_without_minimum(parameters: Sequence[str], narrow: bool, wide: bool) -> str:
    """The COM-Poisson ν goes to infinity for ``narrow`` counts, or to 0 for ``wide`` ones."""
    causes = ["take only one or two neighbouring values, given the covariates"] * narrow
    causes += ["are more dispersed than any COM-Poisson distribution"] * wide
    return leaves_the_model(
        "COM-Poisson",
        f"the score has no minimum along {listing(parameters)}. Some counts "
        f"{', or '.join(causes)}. Simplify the model, or use another family.",
    )
