"""A comparison in plain words, and its tables."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import listing, plural
from propriety._base.result import Grid, Record
from propriety._base.types import Array
from propriety.data.levels import label_text
from propriety.forecasts.inputs.text import choices

if TYPE_CHECKING:
    from propriety.forecasts.comparison.result import Comparison, Pair
    from propriety.forecasts.curves.dominance import Best, Standing

# People read this much; ``to_dict`` has everything.
_MOST_RANGES = 15
_MOST_PAIRS = 15
_MOST_NAMED = 3


def _brief(value: float | None, figures: int = 4) -> float | None:
    return None if value is None else float(f"{value:.{figures}g}")


def _span(start: float, stop: float, least: int = 3) -> str:
    """A range of thresholds, to as many figures as tell its ends apart."""
    for figures in range(least, 18):
        low, high = f"{start:.{figures}g}", f"{stop:.{figures}g}"
        if low != high:
            return f"{low} to {high}"
    return f"{start:.{least}g}"


def _widest(runs: Sequence[tuple[float, float]]) -> str:
    return _span(*max(runs, key=lambda run: run[1] - run[0]))


def _where(runs: Sequence[tuple[float, float]]) -> str:
    return _widest(runs) + (" and elsewhere" if runs[1:] else "") if runs else "-"


def score_name(found: Comparison) -> str:
    """What a sentence calls the rule's score."""
    name = found.rule.name
    return {"brier": "Brier", "rps": "ranked probability"}.get(name, name) + " score"


def _p(value: float) -> str:
    return "p < 0.0001" if value < 1e-4 else f"p = {value:.2g}"


def _of_two(found: Comparison, pair: Pair) -> str:
    a, b, score = pair.a, pair.b, f"mean {score_name(found)}"
    if pair.difference == 0:
        return f"Nothing separates {a} and {b}: they have the same {score}."
    gap = f"lower by {-pair.difference:.3g}"
    if math.isnan(pair.se):
        return f"{a} scores better than {b} here, its {score} being {gap}, but there is no test."
    interval = f"{100 * found.level:g}% interval {-pair.upper:.3g} to {-pair.lower:.3g}"
    evidence = f"is {gap} ({interval}; {_p(pair.p_value)})"
    if found.significant(pair):
        return f"{a} beats {b} by more than noise: its {score} {evidence}."
    return f"{a} is ahead of {b}, but the lead could be noise: its {score} {evidence}."


def _on_average(found: Comparison) -> str:
    leader, *others = found.ranking
    score = score_name(found)
    infinite = [name for name in found.ranking if math.isinf(found.scores[name])]
    if leader in infinite:
        return f"Every forecaster has an infinite {score}, so this rule cannot rank or test them."
    pairs = [found.pair(leader, other) for other in others if other not in infinite]
    if len(others) == len(pairs) == 1:
        return _of_two(found, pairs[0])
    equal = [pair.b for pair in pairs if pair.difference == 0]
    real = [pair.b for pair in pairs if found.significant(pair)]
    unsure = [pair.b for pair in pairs if pair.b not in (*equal, *real)]
    sentences = [
        f"{listing([leader, *equal])} {'share' if equal else 'has'} the best mean {score} of "
        f"{len(others) + 1} forecasters."
    ]
    lead = "The lead" if equal else "Its lead"
    if unsure:
        whom = "each of the others" if len(unsure) == len(others) else listing(unsure, 5)
        sentences.append(f"{lead} over {whom} could be noise.")
    if real:
        whom = listing(real) if len(real) <= 3 or infinite else f"the other {len(real)}"
        whom = "every other one" if len(real) == len(others) else whom
        sentences.append(f"{lead} over {whom} is beyond noise.")
    if infinite:
        sentences.append(
            f"{listing(infinite)} {'has' if len(infinite) == 1 else 'have'} an infinite score, "
            "which cannot be tested."
        )
    return " ".join(sentences)


def _by_threshold(standing: Standing) -> str:
    """What holds exactly on these cases."""
    names = list(standing.curves)
    unbeaten = [a for a in names if all(standing.wins_at[b, a] is None for b in names if b != a)]
    if len(unbeaten) == len(names):
        return "On these cases the forecasters lose the same at every decision threshold."
    if unbeaten:
        rest = [name for name in names if name not in unbeaten]
        return (
            f"On these cases {listing(unbeaten)} dominate{'s' if len(unbeaten) == 1 else ''} "
            f"{rest[0] if len(rest) == 1 else 'all the others'}: never worse at any decision "
            "threshold, and so never worse under any proper rule."
        )
    owned: dict[tuple[str, ...], list[tuple[float, float]]] = {}
    for one in standing.best:
        if len(one.forecasters) < len(names):
            owned.setdefault(one.forecasters, []).append((one.start, one.stop))
    shares = {who: sum(stop - start for start, stop in runs) for who, runs in owned.items()}
    parts: list[str] = []
    for who in sorted(shares, key=lambda who: -shares[who])[:_MOST_NAMED]:
        runs, share = owned[who], shares[who]
        name = who[0] + (f", tied with {listing(who[1:], _MOST_NAMED)}," if who[1:] else "")
        size = f"{min(share, 0.99):.0%}" if share >= 0.01 else "under 1%"
        size = f"at {size}" if parts else f"loses least at {size} of decision thresholds"
        parts.append(f"{name} {size} ({'including ' if runs[1:] else ''}{_widest(runs)})")
    where = f": {listing(parts)}" if parts else ""
    return f"On these cases no one is best for every decision{where}."


def _beyond_noise(found: Comparison, standing: Standing) -> str:
    """What the bands support: who is clearly the best, or else whom the leader is clearly past."""
    leader, *others = found.ranking
    opening = "Allowing for noise,"
    if not any(standing.leads.values()):
        return f"{opening} no one has a clear lead at any one threshold."
    if best := standing.clearly_best():
        parts = [f"{name} for thresholds from {_where(runs)}" for name, runs in best.items()]
        return f"{opening} the clear choice is {'; '.join(parts)}."
    beaten = [name for name in others if standing.leads[leader, name]]
    behind = [name for name in others if standing.leads[name, leader]]
    parts = [
        f"clearly {word} {listing(names, _MOST_NAMED)}"
        for word, names in (("ahead of", beaten), ("behind", behind))
        if names
    ]
    more = f" In places, {leader} is {', and '.join(parts)}." if parts else ""
    return f"{opening} no one is ahead of all the rest at any one threshold.{more}"


def paragraphs(found: Comparison) -> Iterator[str]:
    """The verdict on average, then by threshold, then what it rests on."""
    doubt = " But the rows look dependent, so this may overstate the evidence: see the notes."
    yield _on_average(found) + (doubt if found.looks_dependent else "")
    yield from choices(found.cases.chosen, found.doubtful, found.cases.labels, found.order)
    for label, standing in found.standings.items():
        words = [_by_threshold(standing), _beyond_noise(found, standing)]
        yield from words if found.cases.binary else [" ".join([f"{label} or not:", *words])]
    left_out = f" ({plural(found.dropped, 'row')} dropped)" if found.dropped else ""
    count = len(found.pairs)
    adjusted = f" They allow for making {count:,} comparisons." if count > 1 else ""
    yield f"{plural(found.n, 'shared case')}{left_out}. {found.assumption}{adjusted}"


def _scores(found: Comparison) -> Grid:
    leader, *others = found.ranking

    def gap(name: str) -> str:
        pair = found.pair(name, leader)
        if math.isnan(pair.se):
            return "not tested"
        return (
            "beyond noise" if found.significant(pair) else "could be noise" if pair.se else "none"
        )

    gaps = {leader: "", **{name: gap(name) for name in others}}
    rows = [
        {"forecaster": name, "score": found.scores[name], "gap to the best": words}
        for name, words in gaps.items()
    ]
    return Grid(rows, f"Mean {score_name(found)} (lower is better)")


def _shown_pairs(found: Comparison) -> tuple[Sequence[Pair], str]:
    if len(found.pairs) <= _MOST_PAIRS:
        return found.pairs, ""
    leader, *others = found.ranking
    pairs = [found.pair(leader, other) for other in others]
    return pairs, f" ({len(pairs)} of {len(found.pairs):,} pairs; --json has all)"


def _tests(found: Comparison) -> Grid:
    pairs, part = _shown_pairs(found)
    rows = [
        {
            "a": pair.a,
            "b": pair.b,
            "a - b": _brief(pair.difference),
            "se": _brief(pair.se),
            "lower": _brief(pair.lower),
            "upper": _brief(pair.upper),
            "statistic": pair.statistic,
            "p": _brief(pair.p_value, 2),
            **({"p (Holm)": _brief(pair.p_adjusted, 2)} if len(found.pairs) > 1 else {}),
        }
        for pair in pairs
    ]
    return Grid(rows, f"Differences in mean score, with {100 * found.level:g}% intervals{part}")


def _ranges(standing: Standing, event: str) -> Grid:
    def row(one: Best) -> Record:
        everyone = len(one.forecasters) == len(standing.curves)
        who = "(all tie)" if everyone else listing(one.forecasters, 4)
        return {"thresholds": _span(one.start, one.stop, 4), "lowest loss": who}

    widest = sorted(sorted(standing.best, key=lambda one: -one.width)[:_MOST_RANGES])
    total = len(standing.best)
    part = f" (the {len(widest)} widest of {total:,} ranges)" if total > len(widest) else ""
    return Grid(list(map(row, widest)), f"Best on these cases, by threshold{event}{part}")


def _wins(found: Comparison, standing: Standing, event: str) -> Grid:
    pairs, part = _shown_pairs(found)
    rows: list[dict[str, Any]] = [
        {
            "a": a,
            "b": b,
            "dominant": standing.dominant(a, b) or "neither",
            "a wins at": standing.wins_at[a, b],
            "b wins at": standing.wins_at[b, a],
            "a clearly ahead": _where(standing.leads[a, b]),
            "b clearly ahead": _where(standing.leads[b, a]),
        }
        for a, b in ((pair.a, pair.b) for pair in pairs)
    ]
    return Grid(rows, f"Pairs, by threshold{event}{part}")


def tables(found: Comparison) -> Iterator[Grid]:
    """The figures behind the verdict."""
    yield _scores(found)
    if rows := found.loss_at:
        spaced = [{key.replace("_", " "): value for key, value in row.items()} for row in rows]
        yield Grid(spaced, "At the chosen thresholds")
    yield _tests(found)
    for label, standing in found.standings.items():
        event = "" if found.cases.binary else f", for {label} or not"
        yield _ranges(standing, event)
        yield _wins(found, standing, event)


def time_span(times: Array) -> str:
    """The range of the times as they were read, so that a misreading shows."""
    ends = np.array([times.min(), times.max()])
    first, last = np.datetime_as_string(ends, "auto") if ends.dtype.kind == "M" else ends
    return f"The times run from {label_text(first)} to {label_text(last)}."
