"""The wording of what each method assumes, and of the notes, reasons and questions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from propriety._base.errors import listing, plural
from propriety.data.formula.design import EVERY

if TYPE_CHECKING:
    from propriety.models.counts.groups import Stuck
    from propriety.population.histories import Histories
    from propriety.population.units import CapturedUnits

_ONE_RATE = "all units{alike} have one {rate}"
_ASSUMES = {
    "zelterman": "the unseen are like those{alike} caught once or twice; can be too high",
    "chao": "units{alike} may differ, but single captures are not inflated; then a lower bound",
    "one-inflated-poisson": _ONE_RATE + ", and {singles}; too low if rates differ",
    "one-inflated-binomial": _ONE_RATE + ", and {singles}; too low if chances differ",
    "one-inflated-geometric": "units{alike} have exponentially distributed rates, and {singles}",
    "one-inflated-chao": "units may differ, and {singles}; a lower bound",
}
_TIMES = {1: "once", 2: "twice"}
SMALL_STRATA = (
    "The strata are small, so each one's size runs a little high, and their total more so. Its "
    "interval reaches lower to allow for that. For a better total, leave out --by."
)


def assumes(method: str, units: CapturedUnits) -> str:
    """What must hold for a method of counts to be right."""
    singles = "some avoid capture after the first"
    return _ASSUMES.get(method, _ONE_RATE + "; too low if not").format(
        alike=" with the same covariates" * bool(units.factors),
        rate="chance on every occasion" if units.occasions else "Poisson rate",
        singles="some single captures are no real units" if units.mistyped else singles,
    )


def lists_assume(method: str, pairs: Sequence[str]) -> str:
    """What must hold for a model of lists to be right."""
    return {
        "equal": "the lists are independent, and every unit has one chance of being on each",
        "independent": "the lists are independent, and each has its own chance for every unit",
        "interactions": f"lists depend on each other only in the pairs {listing(pairs)}",
    }[method]


def underdispersed(occasions: int | None) -> str:
    """The counts vary too little."""
    if occasions:
        return (
            "The counts vary less than binomial counts, as when some occasions catch far more than "
            "others. The estimates then run too high; give each occasion a column, with --lists."
        )
    return (
        "The counts vary less than Poisson counts, and every estimate then runs too high, Chao's "
        "included. If a unit can be caught only once on each of N occasions, add --occasions N."
    )


def no_rate(groups: Sequence[Stuck], lowest: int, highest: int | None) -> str:
    """Which groups lack the counts that a method needs."""

    def lacks(group: Stuck) -> str:
        if highest is not None:
            return f"No unit was caught exactly {_TIMES[highest if group.lower else lowest]}"
        if group.upper:
            return f"No unit that was caught {_TIMES[lowest]} or more was ever missed"
        return f"No unit was caught more than {_TIMES[lowest]}"

    lacking = lacks(groups[0])
    if groups[0].name == EVERY:
        return f"{lacking}, so the capture rate cannot be estimated."
    named = (f"{g.name} ({plural(g.size, 'unit')})" for g in groups if lacks(g) == lacking)
    return (
        f"{lacking} in the group {listing(named)}, so its capture rate cannot be estimated. Merge "
        "such a group with another, or leave that covariate out."
    )


def no_bound(strata: bool) -> str:
    """The bound from f2 and f3 finds none unseen."""
    where = " in every stratum" * strata
    return f"Fewer than three units were caught exactly twice{where}, which is too few for it."


def chao_from_frequencies(units: CapturedUnits, *, corrected: bool) -> list[str]:
    """How Chao's estimate was found where its regression has no estimate."""
    notes = [
        "Where no unit was caught exactly twice, chao takes the bias-corrected form, in which "
        "f1(f1 - 1) replaces f1²/f2."
    ] * corrected
    if not units.layout.constant:
        notes.append(
            "Too few units were caught once or twice to fit chao's rates, so it leaves out the "
            "covariates and exposure. It is still a lower bound."
        )
    return notes


def leans_on_one(where: str, method: str, unseen: float) -> str:
    """One unit stands for much of the population."""
    return (
        f"The estimates lean on one unit ({where}), which under {method} stands for {unseen:,.0f} "
        "unseen. Check its covariates, and try a simpler formula."
    )


def looks_like_histories(names: Sequence[str]) -> str:
    """A table of histories was given as counts."""
    return (
        f"The columns {listing(map(repr, names))} look like capture histories: whether each unit "
        f"was on each list, or caught on each occasion. Name them with --lists {','.join(names)} "
        "(lists=), and add --frequency COL if a column says how many units have each history. To "
        "use only the number of captures, add --occasions N. If they are covariates, name them in "
        "--formula."
    )


def never_overlap(seen: int) -> str:
    """No unit is on two lists."""
    return (
        "No estimate exists: the lists never overlap. With no unit on more than one, the data show "
        f"only that the population has at least the {plural(seen, 'unit')} seen. Check that the "
        "same unit is recognised across lists, and that one list does not exclude another."
    )


def no_list_estimate(histories: Histories, parameters: Sequence[str]) -> str:
    """Why a model of lists has no estimate."""
    if full := [x for x, on in zip(histories.names, histories.codes.T, strict=True) if on.all()]:
        return (
            f"Every unit is on {listing(full)}, so nothing shows that any unit can be missed. The "
            "population may be just the units seen."
        )
    terms = f" {listing(parameters)}" if parameters else " its terms"
    return f"The lists overlap too little to estimate{terms}. Try fewer interactions."


def apart(pairs: Sequence[str]) -> str:
    """Interacting lists share no unit."""
    return (
        f"No unit is on both lists of {listing(pairs)}, so interactions takes that as impossible."
    )
