"""What results say of how the cases were read."""

from collections.abc import Mapping, Sequence
from typing import Any

from propriety._base.errors import InputError, listing, plural
from propriety._base.types import Floats
from propriety.data.levels import Order

UNSHARED = "case that not every forecaster has"
RANK_ADVICE = "propriety rank (pr.rank) ranks forecasters on all the cases that each one answered."
MANY_UNSHARED = f"Many cases were dropped because some forecaster skipped them. {RANK_ADVICE}"
UPDATES_ADVICE = (
    "If forecasters update their forecasts, propriety rank (pr.rank) takes them all, with "
    "--made COL and --updates last, mean or time."
)
AS_AN_EVENT = 'To judge forecasts of "more than K", give --above K (above=).'
NAMING_ADVICE = "Name the forecasters with --forecast COL (forecast=)."
OFF_THE_INTEGERS = "puts probability on values that are not whole numbers"
COUNTS_ONLY = (
    "Forecasts of counts must keep to 0, 1, 2, ...: give a discrete distribution on those, or the "
    "probability of an event."
)


def margin(owner: str, margins: Floats, method: str) -> str:
    """How large a bookmaker's margin was, and how it was removed."""
    how = "by Shin's method" if method == "shin" else "proportionally"
    return (
        f"The odds of {owner!r} hold a margin of {margins.mean():.2%} on average over "
        f"{plural(len(margins), 'row')} (from {margins.min():.2%} to {margins.max():.2%}). It was "
        f"removed {how}."
    )


def margin_unknown(owner: str) -> str:
    """The warning for odds on one outcome alone."""
    return (
        f"{owner!r} has odds on the event alone, so its probabilities are 1/odds and keep any "
        "margin. To remove that, give both sides: --forecast no=COL,yes=COL."
    )


def logits_in_doubt(owner: str) -> str:
    """The query of log-odds that look like probabilities."""
    return f"Every value of {owner!r} is from 0 to 1. Are they log-odds, and not probabilities?"


def logits_contradicted(owner: str) -> str:
    """The refusal of log-odds that the outcomes show to be probabilities."""
    return (
        f"Every value of {owner!r} is from 0 to 1, and they fit the outcomes far better as "
        "probabilities than as log-odds. Leave out --logits, and name each column that does hold "
        "log-odds as --forecast 'logits(COL)'."
    )


def fair_scores(fair: bool) -> str:
    """How samples were scored."""
    if not fair:
        return "Samples are scored by their shares as they are, which favours large ensembles."
    return (
        "The Brier and ranked scores of samples are fair: they do not depend on the number of "
        "draws. Other rules, curves and calibration take the draws' shares as they are."
    )


def event_above(above: Any) -> str:
    """What the event is, when it was made from numbers or ordered outcomes."""
    return f"The event is an outcome of more than {above}."


def dropped_note(dropped: Mapping[str, int]) -> tuple[str, ...]:
    """A note that counts the dropped rows by reason, or no note."""
    reasons = "; ".join(f"{reason} ({count:,})" for reason, count in dropped.items())
    return (f"Dropped {plural(sum(dropped.values()), 'row')}: {reasons}.",) if dropped else ()


def no_cases(dropped: Mapping[str, int]) -> InputError:
    """The error for having nothing left to score."""
    if not dropped:
        return InputError("There are no cases to score.")
    advice = "Or choose forecasters that overlap with --forecast (forecast=)."
    if UNSHARED in dropped:
        advice = "Or keep the rows of forecasters that overlap, with --where."
    return InputError(
        "There are no shared cases: none has an outcome and a forecast from every forecaster. "
        f"{dropped_note(dropped)[0]} {RANK_ADVICE} {advice}"
    )


def doubt(columns: Sequence[str]) -> tuple[str, ...]:
    """A query of the chosen columns that do no better than chance, if there are any."""
    names = listing(map(repr, columns))
    asked = f"Are {names} forecasts? They do" if columns[1:] else f"Is {names} a forecast? It does"
    return (f"{asked} no better than chance on these cases. {NAMING_ADVICE}",) if columns else ()


def choices(
    chosen: Sequence[str], doubtful: Sequence[str], labels: Sequence[Any], order: Order | None
) -> list[str]:
    """A paragraph on the columns that were chosen and the order that a rule relied on, if any."""
    sentences = [f"Columns taken as forecasts: {listing(chosen, 12)}."] if chosen else []
    sentences += doubt(doubtful)
    if order is not None:
        source = {"given": "as given", "declared": "as their column declares"}.get(
            order, "by value"
        )
        sentences.append(f"The outcomes are ordered {source}: {' < '.join(map(str, labels))}.")
    return [" ".join(sentences)] if sentences else []


def rounds_as_clusters(column: str) -> str:
    """Why a hub's cases were clustered."""
    return (
        f"The forecasts of one round share their luck, so the cases were clustered by {column}. "
        f"--time {column} (time=) also allows for dependence between rounds, and --independent "
        "(independent=True) for none."
    )
