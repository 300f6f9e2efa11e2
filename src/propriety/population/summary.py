"""The verdict on a population's size, and the tables beneath it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from propriety._base.errors import listing, plural
from propriety._base.result import Grid
from propriety.population.heterogeneity import SIGNIFICANCE

if TYPE_CHECKING:
    from propriety.population.result import Estimate, Population, Size


def summary(population: Population) -> list[str | Grid]:
    """The verdict, the estimates with what they assume, and any strata and coefficients."""
    ranked = population.ranked()
    found = [x for x in ranked if x.size is not None]
    kinds = " or ".join(dict.fromkeys(str(x.interval) for x in found))
    title = f"Estimates, with {100 * population.level:g}% {kinds} intervals"
    verdict = _of_lists(population) if population.lists else _of_counts(population)
    assumed = [
        f"- {listing(x.method for x in found if x.assumes == words)}: {words}."
        for words in dict.fromkeys(x.assumes for x in found)
    ]
    parts: list[str | Grid] = [*verdict, Grid([_row(population, x) for x in ranked], title)]
    parts.append("\n".join(["What each assumes:", *assumed]))
    for reason in dict.fromkeys(x.reason for x in ranked if x.reason):
        methods = listing(x.method for x in ranked if x.reason == reason)
        parts.append(f"No estimate from {methods}. {reason}")

    # A table of every method would be too long or too wide, so these show those in the verdict.
    lead = population.lead
    quoted = ["chao", *["one-inflated-chao"] * (population.at_least is not None)]
    if strata := [
        {"stratum": name, "observed": size.observed, "method": x.method, **_whole(x.strata[name])}
        for name, size in lead.strata.items()
        for x in found
        if x is lead or x.method in quoted
    ]:
        parts.append(Grid(strata, "Sizes by stratum"))
    shown = (lead.method, "ml", "one-inflated-poisson", "one-inflated-binomial")
    fitted = [x for x in found if x.coefficients and x.method in shown]
    contrasts = any(len(x.coefficients) == len(x.strata) > 20 for x in fitted)
    if fitted and (population.covariates or lead.method == "interactions") and not contrasts:
        terms = [
            {"term": term} | {x.method: _with_error(*x.coefficients[term]) for x in fitted}
            for term in fitted[0].coefficients
        ]
        scale = "log rate" + "; for chao, of log(rate/2)" * (fitted[0].method == "chao")
        odds = population.lists or population.occasions
        parts.append(Grid(terms, f"Coefficients (se) of the {'log-odds' if odds else scale}"))
    return parts


def _row(population: Population, x: Estimate) -> dict[str, object]:
    if population.lists:
        fit = {key: _rounded(getattr(x, key), 1) for key in ("deviance", "df", "aic")}
        return {"method": x.method, **_whole(x), **fit}
    return {"method": x.method, **({} if population.covariates else {"rate": x.rate}), **_whole(x)}


def _rounded(value: float | None, digits: int | None = None) -> float | None:
    return round(value, digits) if value is not None and math.isfinite(value) else value


def _whole(size: Estimate | Size) -> dict[str, float | None]:
    return {key: _rounded(getattr(size, key)) for key in ("size", "se", "lower", "upper")}


def _with_error(value: float, se: float) -> str:
    return f"{value:.4g}" + ("" if math.isnan(se) else f" ({se:.3g})")


def _p(value: float) -> str:
    return f"p = {value:.2g}" if value > 1e-12 else "p < 1e-12"


def _quoted(x: Estimate, level: float) -> str:
    if x.lower is None or x.upper is None or not x.lower < x.upper:
        return f"{x.size:,.0f} ({x.method})"
    reach = f"to {x.upper:,.0f}" if math.isfinite(x.upper) else "upwards"
    return f"{x.size:,.0f} ({x.method}; {100 * level:g}% interval {x.lower:,.0f} {reach})"


def _of_counts(population: Population) -> list[str]:
    lead, test, level = population.lead, population.heterogeneity, population.level
    quoted, seen = _quoted(lead, level), f"{plural(population.observed, 'unit')} seen"
    beyond = f", beyond {listing(population.covariates)}" if population.covariates else ""
    differ = f"differ in how easily they are caught{beyond}"
    by_name = {x.method: x for x in population.estimates if x.size is not None}
    if population.mistyped:
        counts, units = population.frequencies
        seen = f"the {plural(units[counts > 1].sum(), 'unit')} caught more than once"
    elif population.singles is not None and (least := population.at_least) is not None:
        misfit = f"Too many units were caught just once ({_p(population.singles.p_value)})"
        if test is not None and not population.singles.found:
            misfit = f"The counts vary too much ({_p(test.p_value)})"
        one_rate = by_name.get("one-inflated-poisson") or by_name.get("one-inflated-binomial")
        inflated = (
            f" If they are, and units share one rate, it is about {_quoted(one_rate, level)}."
            if one_rate
            else ""
        )
        return [
            f"The population is at least {least:,.0f} even if single captures are inflated, and "
            f"at least about {quoted} if they are not, from {seen}.",
            f"{misfit} for one capture rate. Either units {differ}, or some avoid capture after "
            "the first, which inflates the single captures. The counts cannot tell which.",
            f"If single captures are not inflated, Chao's estimate is a lower bound.{inflated} If "
            "they may be mistyped ids, and so no real units, even the first figure can be too "
            "high: add --mistyped.",
        ]
    if test is not None and test.found:
        low = [
            x
            for x in ("ml", "pair", "one-inflated-poisson", "one-inflated-binomial")
            if x in by_name
        ]
        survivor = "No estimate here survives this: the truth can be far larger."
        if lead.robust:
            condition = "" if population.mistyped else ", unless single captures are inflated"
            survivor = (
                f"Chao's estimate is a lower bound{condition}: the truth can lie above its "
                "interval."
            )
        return [
            f"The population is at least about {quoted}, from {seen}.",
            f"Units {differ} ({_p(test.p_value)}), so expect too little from {listing(low)}. "
            f"{survivor}",
        ]
    caution = f"The data cannot show whether units {differ}."
    if test is not None:
        caution = (
            f"A test found no sign that units {differ} ({_p(test.p_value)}), but it can miss that."
        )
    bound = by_name.get("one-inflated-chao" if population.mistyped else "chao")
    if bound is not None and bound is not lead:
        condition = "" if population.mistyped else ", and single captures are not inflated"
        caution += f" If they do{condition}, rely on the lower bound {_quoted(bound, level)}."
    return [f"The population is about {quoted}, from {seen}.", caution]


def _of_lists(population: Population) -> list[str]:
    lead, test, lists = population.lead, population.heterogeneity, population.lists
    condition = "the lists are independent"
    if lead.method == "interactions":
        condition = lead.assumes
    headline = (
        f"The population is about {_quoted(lead, population.level)} if {condition}, from "
        f"{plural(population.observed, 'unit')} seen on {len(lists)} lists."
    )
    fit = "Of the models here, that one has the least AIC."
    if lead.p_value is not None:
        poor = lead.p_value < SIGNIFICANCE
        fit += f" {'It does not fit' if poor else 'It fits'} the overlaps ({_p(lead.p_value)})"
        fit += ", so its interval is not to be trusted." if poor else "."
    if len(lists) == 2:
        fit += " Two lists cannot show whether they are independent."
    if population.missing_interaction is not None:
        pair, p_value = population.missing_interaction
        fit += f" The pair {pair} looks dependent ({_p(p_value)}): add it to --interactions."
    if test is not None and test.found and lead.method != "interactions":
        fit += (
            f" More units are on many lists than independence allows ({_p(test.p_value)}), as when "
            "units differ in how easily they are caught. The size then runs too low; "
            "interactions between all pairs of lists allow for much of that."
        )
    return [headline, f"{fit} Models that fit alike can still disagree about the unseen."]
