"""The wording of count fits: their headings, their notes, and why there may be no estimate."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from propriety._base.errors import listing, plural
from propriety._base.result import show
from propriety.data.formula.design import EVERY

if TYPE_CHECKING:
    from propriety.models.counts.checking import CountCheck
    from propriety.models.counts.groups import Stuck
    from propriety.models.counts.result import CountFit

_FULL_STOP = re.compile(r"(?<![\w.`'\"])\.(?![\w.`'\"])")

NOT_CONVEX = (
    "This rule's score is not convex. The estimate is the minimum reached from the log rule's, and "
    "lower scores may exist."
)
FEW_ROWS = "With under 10 observations a parameter, sandwich standard errors tend to be too small."
NO_ZEROS = (
    "No estimate exists: there are no zeros, so a hurdle or zero inflation has nothing to fit. If "
    "zeros could not be recorded, truncate the counts with --lowest 1 --cliques all "
    "(pr.local.pair(lowest=1), cliques='all'). Otherwise leave out --zeros (zeros=)."
)
ONLY_ONES = (
    "No estimate exists: every positive count is 1, which leaves the count part nothing to fit. "
    "Use --family binomial --trials 1 (family='binomial', trials=1)."
)
SIZE_IS_INFINITE = (
    "The counts are not over-dispersed: they vary no more than Poisson counts, so the negative "
    "binomial has no finite size."
)
POISSON_LIMIT = f"{SIZE_IS_INFINITE} The fit is its limit, which is the Poisson model."
SIZE_IS_ZERO = (
    "No estimate exists: the negative binomial's size goes to 0, as the positive counts have too "
    "long a tail for it, or too many are 1. Use --family geometric (family='geometric'), or model "
    "the zeros with the other counts."
)
NOT_SUMMED = (
    "This family's distributions are too wide to sum, so it is fitted on pairs of counts, and not "
    "by the likelihood."
)
CHECKS_DIFFER = (
    "The two verdicts answer different questions. The first asks whether the mean, zeros or "
    "dispersion are off by enough to matter. The second asks whether the model is exactly right, "
    "which in a large sample few are. The rootogram shows where it departs, and by how much."
)
_DEPARTURES = {
    "mean": "have a different mean",
    "more zeros": "have more zeros",
    "fewer zeros": "have fewer zeros",
    "more spread": "vary more",
    "less spread": "vary less",
}


def heading(fit: CountFit) -> str:
    """What was fitted, to what, and how."""
    model, family = fit.model, fit.model.ratios
    if fit.cliques == "all" and fit.is_likelihood:
        method = f"by maximum likelihood, which is the {fit.rule_name} rule on all counts at once"
    elif fit.cliques == "all":
        method = f"under the {fit.rule_name} rule on all counts at once"
    else:
        method = f"under the {fit.rule_name} rule on neighbouring counts"
        method += ", which gives the maximum likelihood" * fit.is_likelihood
    if fit.log_likelihood is None:
        method += f": objective {fit.objective:.8g}"
    more = ""
    if zero := getattr(family, "zero_meaning", None):
        more = f", and those marked zero for {zero}"
        if fit.layout.exposure is not None and model.zero_formula is None:
            more += (
                f", which ignores the exposure unless --zero-formula has log({fit.layout.exposure})"
            )
    if _FULL_STOP.search(model.formula) and (variables := fit.layout.designs[0].sources):
        more += f". The full stop stands for {listing(variables, 20)}"
    limit = " (the limit of the negative binomial)" * fit.at_limit
    return (
        f"{model.name} model {model.formula}{limit}, fitted to {fit.n:,} observations {method}. "
        f"Coefficients are for {family.meaning}{more}."
    )


def verdict(fit: CountFit, check: CountCheck) -> str:
    """Whether the model fits, by what figures, and what to try if it does not."""
    if check.fitted_mean is None or check.fitted_zeros is None:
        return (
            "The fit could not be checked against the data, since its distributions are too wide "
            "to sum. Do not rely on its predictions."
        )
    if check.dispersion is None:
        return "The fit cannot be checked against the data: it has a parameter for every count."
    figures = [f"the mean is {check.observed_mean:.4g} (fitted {check.fitted_mean:.4g})"]
    if check.observed_zeros or check.fitted_zeros >= 0.5:
        zeros = plural(round(check.observed_zeros), "zero")
        figures.append(f"the data have {zeros} (fitted {check.fitted_zeros:,.0f})")
    figures.append(f"the variance is {check.dispersion:.3g} times the model's")
    facts = ", ".join(figures[:-1]) + f", and {figures[-1]}"
    if not check.faults:
        words = f"The fit is close to the data in mean, zeros and dispersion: {facts}."
        if check.slight:
            words += f" The counts {_departures(check.slight)} than it says, but not by much."
        return words
    words = (
        f"The {_name(fit)} model does not fit: the counts {_departures(check.faults)} than it "
        f"says. In figures, {facts}. Do not rely on its probabilities or quantiles"
    )
    if fit.model.family == "poisson" and fit.model.zeros is None and fit.is_likelihood:
        robust = "mean" not in check.faults and "(" not in fit.rule_name
        words += ", though the coefficients and their errors still describe the mean" * robust
    return f"{words}. {_advice(fit, check)}"


def _name(fit: CountFit) -> str:
    """The family's name within a sentence, where only people's names keep their capitals."""
    return re.sub(r"^(Negative|Geometric|Binomial)\b", lambda word: word[0].lower(), fit.model.name)


def _departures(names: Sequence[str]) -> str:
    return listing([_DEPARTURES[name] for name in names])


def _advice(fit: CountFit, check: CountCheck) -> str:
    """The change of family or method that answers these faults."""
    faults, family, zeros = check.faults, fit.model.family, fit.model.zeros
    more, less = "more spread" in faults, "less spread" in faults
    tries = []
    if "mean" in faults and not fit.is_likelihood:
        tries.append("the likelihood (name no rule, and give --cliques all)")
    if family == "binomial":
        tries += ["--family negative-binomial, with the trials as --exposure"] * more
    elif (less and family == "geometric") or (more and family != "negative-binomial"):
        tries.append("--family negative-binomial")
    elif less and family != "com-poisson":
        tries.append("--family com-poisson")
    if "fewer zeros" in faults and not check.observed_zeros and not less:
        tries.append("--lowest 1 if zeros could not be recorded")
    elif "fewer zeros" in faults and zeros != "hurdle" and not less:
        tries.append("--zeros hurdle")
    elif "more zeros" in faults and zeros is None:
        tries.append("--zeros hurdle or --zeros inflated")
    if not tries:
        return "Look for outliers, a missing covariate, or one that needs a logarithm or a spline."
    return f"Try {', and if need be '.join(tries)}."


def uncovered(fit: CountFit, share: float, missed: float | None) -> str:
    """Why quantiles are withheld."""
    assert fit.adequacy is not None
    found = ""
    if missed is not None:
        side, due = ("above", 1 - share) if share > 0.5 else ("below", share)
        found = (
            f": {missed:.1%} of its own counts lie {side} its {share:.1%} quantile, not {due:.1%}"
        )
    return (
        f"The {_name(fit)} model does not fit, so its quantiles would not cover{found}. "
        f"{_advice(fit, fit.adequacy)} For the model's own quantiles, give checked=False."
    )


def ratios_title(fit: CountFit) -> str:
    """What the exponentials of the coefficients are."""
    part = " of the count part" * (fit.model.zeros is not None)
    return f"{fit.model.ratios.ratio} ratios{part}, with 95% intervals"


def criterion(fit: CountFit, log_likelihood: float) -> str:
    """The likelihood and Akaike's criterion, which compare across families."""
    return (
        f"Log-likelihood {log_likelihood:.3f} with {plural(len(fit.names), 'parameter')}: AIC "
        f"{2 * (len(fit.names) - log_likelihood):.1f}. Among fits of any family to the same "
        "counts, lower is better."
    )


def zeros_without_minimum(parameters: Sequence[str], hurdle: bool) -> str:
    """A coefficient of the zeros goes to infinity."""
    cause, ways = "some rows are all zeros or have none", []
    if hurdle or list(parameters) != ["zero:Intercept"]:
        ways.append('give --zero-formula (zero_formula=) fewer terms, or just "1"')
    if not hurdle:
        cause = "some or all rows have no more zeros than the family gives by itself"
        ways += ["use --zeros hurdle", "leave out --zeros"]
    return (
        f"No estimate exists for {listing(parameters)}, since {cause}. You can "
        f"{'; or '.join(ways)}."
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
        f"{', or '.join(causes)}. Simplify the model, or use another family"
        + (", such as negative-binomial." if wide else "."),
    )
