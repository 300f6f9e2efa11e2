"""What a calibration result says."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import listing, plural
from propriety._base.result import Grid
from propriety._base.types import Floats, Ints
from propriety.fitting.dependence import holm
from propriety.forecasts.inputs.text import choices

if TYPE_CHECKING:
    from propriety.forecasts.reliability.result import Assessment, Calibration

_BAND = (
    "A calibrated forecaster's curve is in the band 90% of the time at each point. The bars show "
    "which forecasts were made."
)
RELIABILITY = f"Reliability: how often the event happened at each forecast. {_BAND}"
TOP_LABEL = f"Top-label reliability: how often the likeliest outcome happened. {_BAND}"
PIT = (
    "Where the outcomes fell in their forecast distributions. A calibrated forecaster's bars are "
    "level with the line. High ends mean forecasts that are too narrow, a hump too wide, and a "
    "slope too high or too low."
)
_MOST_ROWS = 20
_WITH_LIMITS = {
    "slope": "slope",
    "intercept": "intercept",
    "observed_over_expected": "observed/expected",
    "auc": "AUC",
}


def each_outcome(name: str, some: bool) -> str:
    """The caption of the curves of each outcome."""
    which = "the outcomes whose frequencies are furthest from their forecasts" if some else "each"
    return f"The reliability of {name} for {which}{'' if some else ' outcome'}, against the rest."


def counts_rule(name: str) -> str:
    """Why forecasts of counts were split under another rule than was asked for."""
    return (
        f"Forecasts of counts can be split only under rps and brier, so rps stands in for {name}. "
        "The PIT depends on no rule."
    )


def title(one: Assessment, forecasters: int) -> str:
    """A forecaster's name, with its group if it has one."""
    if one.group is None:
        return one.name
    group = ", ".join(map(str, one.group))
    return f"{one.name} in {group}" if forecasters > 1 else group


def by_discrepancy(observed: Floats, expected: Floats) -> Ints:
    """The outcomes, from the one whose frequency is furthest from its mean forecast."""
    return np.argsort(-np.abs(np.sqrt(observed) - np.sqrt(expected)), kind="stable")


def notes(forecasters: Sequence[Assessment]) -> Iterator[str]:
    """Remarks on figures that are missing, or that leave out some cases."""
    if certain := [f"{one.name} ({one.certain:,})" for one in forecasters if one.certain]:
        yield (
            "Forecasts of 0 or 1 have no log-odds, so the slope, intercept and temperature leave "
            f"them out: {listing(certain)}."
        )
    if infinite := [one.name for one in forecasters if math.isinf(one.score)]:
        yield (
            f"The score of {listing(infinite)} is infinite, since an outcome had probability 0. "
            "Nothing is clipped unless --clip EPS (clip=) asks for it."
        )
    if lacking := [one.name for one in forecasters if one.reliability and not one.temperature]:
        yield (
            f"No temperature exists for {listing(lacking)}: the forecasts separate the outcomes "
            "perfectly, are all 0 or 1, or say nothing of them."
        )
    if any(one.sampled for one in forecasters):
        yield (
            "Samples are tested by the outcome's rank among the draws, which is fair to any number "
            "of draws. Their miscalibration is that of the draws' shares, and includes their "
            "noise. So does the score shown for two outcomes, which is not the fair one."
        )


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")


def _faults(one: Assessment, found: Calibration) -> list[str]:
    """The ways in which a forecaster is shown to be wrong."""
    faults = []
    if one.slope_lower is not None and one.slope_upper is not None:
        faults += ["too extreme"] * (0 < one.slope_upper < 1) + ["too timid"] * (
            one.slope_lower > 1
        )
    if one.intercept_lower is not None and one.intercept_upper is not None:
        faults += ["too high"] * (one.intercept_upper < 0) + ["too low"] * (one.intercept_lower > 0)
    if found.ordered and one.pit_fault and (one.pit_p_value or 0) <= 1 - found.level:
        faults.append(one.pit_fault)
    return faults


def _verdict(one: Assessment, found: Calibration) -> list[str]:
    start = f"On {plural(found.n, 'case')}, {one.name}"
    if one.p_value is None:
        return [f"{start} cannot be tested for calibration."]
    faults, p_value = _faults(one, found), f"p = {one.p_value:.2g}"
    if one.p_value <= 1 - found.level:
        words = f"{start} is miscalibrated beyond chance ({p_value})."
        words += f" Its forecasts are {listing(faults)}." if faults else ""
    elif faults:
        words = (
            f"{start} is not shown to be miscalibrated as a whole ({p_value}), but a narrower test "
            f"finds its forecasts {listing(faults)}."
        )
    else:
        words = f"{start} shows no miscalibration beyond chance ({p_value})."
    verdict, words = (
        words,
        f"Miscalibration is {one.miscalibration:.3g} of its {found.rule} score of ",
    )
    words += f"{one.score:.4g}"
    if one.by_chance is not None:
        words += f"; a calibrated forecaster would show {one.by_chance:.3g}"
    if one.accuracy is not None:
        words += (
            f".\nIt gave its likeliest outcome {one.confidence:.1%} on average, and that happened "
            f"{one.accuracy:.1%} of the time"
        )
    return [verdict, f"{words}."]


def _several(some: Sequence[Assessment], found: Calibration, what: str) -> str:
    """Who is miscalibrated, by Holm's method; or else how many tests fail, beside chance."""
    plain, size = np.array([one.p_value for one in some], float), 1 - found.level
    names = np.array([title(one, len(found.forecasters)) for one in some], object)
    if bad := names[holm(plain) <= size].tolist():
        return (
            f"{what}, {listing(bad)} {'are' if bad[1:] else 'is'} miscalibrated beyond chance, "
            f"allowing for {plural(len(some), 'test')}."
        )
    if doubtful := names[plain <= size].tolist():
        return (
            f"{what}, {len(doubtful):,} of {len(some):,} tests find miscalibration, where chance "
            f"alone would give {size * len(some):.3g}: {listing(doubtful)}."
        )
    return f"{what}, none shows miscalibration beyond chance."


def _tables(some: Sequence[Assessment], found: Calibration, heading: str) -> Iterator[Grid]:
    def start(one: Assessment) -> dict[str, Any]:
        named = {"forecaster": one.name} if one.group is None or found.forecasters[1:] else {}
        group = {"group": ", ".join(map(str, one.group))} if one.group else {}
        return group | named

    keys = ["score", "miscalibration", "by_chance", "p_value", "discrimination", "uncertainty"]
    keys += ["temperature"] * (len(found.labels) > 2)
    rows = [
        start(one)
        | ({"n": one.n} if one.group else {})
        | {key.replace("_value", "").replace("_", " "): _short(getattr(one, key)) for key in keys}
        for one in some
    ]
    yield Grid(rows, f"Rule: {found.rule}{heading}")
    if len(found.labels) == 2:
        rows = [
            start(one) | {name: _limits(one, key) for key, name in _WITH_LIMITS.items()}
            for one in some
        ]
        yield Grid(rows, f"With {100 * found.level:g}% intervals{heading}")
    elif found.ordered:
        rows = [
            start(one)
            | {"shares": " ".join(f"{x:.2f}" for x in one.pit or ()), "p": _short(one.pit_p_value)}
            for one in some
        ]
        yield Grid(rows, f"PIT, in tenths that should each hold 0.10{heading}")


def _limits(one: Assessment, key: str) -> str:
    value, lower, upper = (getattr(one, key + end) for end in ("", "_lower", "_upper"))
    if value is None:
        return "-"
    value, lower, upper = (x if x is None else round(x, 3) + 0.0 for x in (value, lower, upper))
    return f"{value:.3f}" + ("" if lower is None else f" ({lower:.3f} to {upper:.3f})")


def summary(found: Calibration) -> list[str | Grid]:
    """The verdict, and tables that fit a screen."""
    first, count = found.forecasters[0], len(found.forecasters)
    several = f"Of {count} forecasters on {plural(found.n, 'shared case')}"
    parts: list[str | Grid] = [
        *(_verdict(first, found) if count == 1 else [_several(found.forecasters, found, several)]),
        *choices(found.chosen, (), found.labels, found.order),
        *_tables(found.forecasters, found, ""),
    ]
    if count == 1 and first.observed and first.expected and not found.ordered:
        observed, expected = np.array(first.observed), np.array(first.expected)
        worst = by_discrepancy(observed, expected)[:5]
        rows = [
            {"outcome": str(found.labels[k]), "observed": _short(x), "expected": _short(y)}
            for k, x, y in zip(worst, observed[worst], expected[worst], strict=True)
        ]
        parts.append(Grid(rows, "Frequencies, with those furthest from their forecasts first"))
    if found.groups:
        parts.append(_several(found.groups, found, f"By {listing(found.by)}"))
        shown, heading = found.groups, f", by {listing(found.by)}"
        if len(shown) > _MOST_ROWS:
            ranked = sorted(shown, key=lambda one: 2 if one.p_value is None else one.p_value)
            shown = tuple(ranked[:_MOST_ROWS])
            heading += f": the {_MOST_ROWS} least p-values (--output writes all)"
        parts += _tables(shown, found, heading)
    if found.recalibration is not None:
        words = f"The recalibration {found.recalibration.describe()}."
        if found.held_out_score is not None:
            words += (
                f" On held-out cases it takes the score from {first.score:.4g} to "
                f"{found.held_out_score:.4g}"
                f"{'' if found.held_out_score < first.score else ', which is no gain'}."
            )
        parts.append(words)
    guide = "Score = miscalibration - discrimination + uncertainty."
    if len(found.labels) == 2:
        event = "" if found.labels == (0, 1) else f" The event is {found.labels[1]!r}."
        guide += f" Calibrated forecasts have slope 1 and intercept 0.{event}"
    elif found.labels:
        guide += " A temperature above 1 means too much confidence."
    return [*parts, f"{guide}\n{found.assumption}"]
