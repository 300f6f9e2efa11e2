"""The wording of a population's estimates: the verdict, the tables, the notes and the reasons."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from propriety._base.errors import listing, plural
from propriety._base.result import Grid
from propriety.data.formula.design import EVERY

if TYPE_CHECKING:
    from propriety.models.counts.groups import Stuck
    from propriety.population.result import Estimate, Population, Size

_ASSUMES = {
    "zelterman": "the unseen are like those{} caught once or twice; can be too high",
    "chao": "Poisson rates, which may differ among units{}; then a lower bound",
}
UNDERDISPERSED = (
    "The counts vary less than Poisson counts, as when a unit can be caught only once on each of a "
    "few occasions. Every estimate then runs too high, Chao's included."
)


def assumes(method: str, covariates: bool) -> str:
    """What must hold for a method to be right."""
    words = _ASSUMES.get(method, "all units{} have one Poisson rate; too low if not")
    return words.format(" with the same covariates" * covariates)


def no_rate(groups: Sequence[Stuck], only_twice: bool) -> str:
    """Which groups lack the counts that a method needs."""
    lower, again = groups[0].lower, "exactly twice" if only_twice else "more than once"
    lacking = f"No unit was caught {again if lower else 'exactly once'}"
    if groups[0].name == EVERY:
        return f"{lacking}, so the capture rate cannot be estimated."
    named = (f"{g.name} ({plural(g.size, 'unit')})" for g in groups if g.lower == lower)
    return (
        f"{lacking} in the group {listing(named)}, so its capture rate cannot be estimated. Merge "
        "such a group with another, or leave that covariate out."
    )


def leans_on_one(where: str, unseen: float) -> str:
    """One unit stands for much of the population."""
    return (
        f"The estimates lean on one unit ({where}), which under ml stands for {unseen:,.0f} "
        "unseen. Check its covariates, and try a simpler formula."
    )


def summary(population: Population) -> list[str | Grid]:
    """The verdict, and the tables of estimates, strata and coefficients."""
    ranked = population.ranked()
    rate = () if population.covariates else ("rate",)
    rows = [
        {"method": x.method, **dict.fromkeys(rate, x.rate), **_whole(x), "assumes": x.assumes}
        for x in ranked
    ]
    title = f"Estimates, with {100 * population.level:g}% {population.interval} intervals"
    parts: list[str | Grid] = [*_verdict(population), Grid(rows, title)]
    for reason in dict.fromkeys(x.reason for x in ranked if x.reason):
        methods = listing(x.method for x in ranked if x.reason == reason)
        parts.append(f"No estimate from {methods}. {reason}")
    if strata := [
        {"stratum": name, "observed": size.observed, "method": x.method, **_whole(x.strata[name])}
        for name, size in population.lead.strata.items()
        for x in ranked
        if x.strata
    ]:
        parts.append(Grid(strata, "Sizes by stratum"))
    fitted = [x for x in ranked if x.coefficients]
    if population.covariates and fitted:
        terms = [
            {"term": term}
            | {x.method: "{:.4g} ({:.3g})".format(*x.coefficients[term]) for x in fitted}
            for term in fitted[0].coefficients
        ]
        title = "Coefficients (se) of the log rate; for zelterman and chao, of log(rate/2)"
        parts.append(Grid(terms, title))
    return parts


def _verdict(population: Population) -> list[str]:
    def quoted(x: Estimate) -> str:
        if x.lower is None or math.isnan(x.lower):
            return f"{x.size:,.0f} ({x.method})"
        interval = f"{100 * population.level:g}% interval {x.lower:,.0f} to {x.upper:,.0f}"
        return f"{x.size:,.0f} ({x.method}; {interval})"

    lead, chao, test = population.lead, population["chao"], population.heterogeneity
    seen = f"{plural(population.observed, 'unit')} seen"
    beyond = f", beyond {listing(population.covariates)}" if population.covariates else ""
    differ = f"differ in how easily they are caught{beyond}"
    caution = f"The data cannot show whether units {differ}."
    if test is not None:
        p = f"p = {test.p_value:.2g}" if test.p_value > 1e-12 else "p < 1e-12"
        caution = f"A test found no sign that units {differ} ({p}), but it can miss that."
        if test.found:
            low = [x.method for x in population.ranked() if not x.robust]
            survivor = (
                "Chao's estimate survives this as a lower bound: the truth can lie above its "
                "interval."
                if lead.robust
                else "No estimate here survives this: the truth can be far larger."
            )
            return [
                f"The population is at least about {quoted(lead)}, from {seen}.",
                f"Units {differ} ({p}), so {listing(low)} run too low. {survivor}",
            ]
    if chao.size is not None and lead is not chao:
        caution += f" If they do, rely on the lower bound {quoted(chao)}."
    return [f"The population is about {quoted(lead)}, from {seen}.", caution]


def _whole(size: Estimate | Size) -> dict[str, int | None]:
    figures = {key: getattr(size, key) for key in ("size", "se", "lower", "upper")}
    return {key: None if x is None or math.isnan(x) else round(x) for key, x in figures.items()}
