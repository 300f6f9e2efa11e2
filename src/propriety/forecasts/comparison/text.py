"""A comparison in plain words, and its tables."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import listing, plural
from propriety._base.result import Grid, Record
from propriety._base.types import Array, Bools
from propriety.data.levels import label_text
from propriety.fitting.dependence import Dependence, Serial
from propriety.forecasts.inputs.counts import AS_AN_EVENT
from propriety.forecasts.inputs.text import choices

if TYPE_CHECKING:
    from propriety.fitting.means import MeanTest
    from propriety.forecasts.comparison.diagnosis import Suspect
    from propriety.forecasts.comparison.pairs import Pair, Tested
    from propriety.forecasts.comparison.result import Comparison
    from propriety.forecasts.comparison.sequential import SequentialComparison
    from propriety.forecasts.curves.dominance import Best, Standing
    from propriety.forecasts.inputs.cases import Cases
    from propriety.rules.base import Rule

# People read this much; ``to_dict`` has everything.
_MOST_ROWS = 15
_MOST_NAMED = 3
_FEW_UNITS = 20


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


def score_name(found: Tested) -> str:
    """What a sentence calls the rule's score."""
    name = found.rule.name
    return {"brier": "Brier", "rps": "ranked probability"}.get(name, name) + " score"


def _p(value: float) -> str:
    return "p < 0.0001" if value < 1e-4 else f"p = {value:.2g}"


def _of_two(found: Tested, pair: Pair) -> str:
    a, b, score = pair.a, pair.b, f"mean {score_name(found)}"
    if pair.difference == 0:
        return f"Nothing separates {a} and {b}: they have the same {score}."
    gap = f"lower by {-pair.difference:.3g}"
    if math.isnan(pair.p_value):
        return f"{a} scores better than {b} here, its {score} being {gap}, but there is no test."
    interval = f"{100 * found.level:g}% interval {-pair.upper:.3g} to {-pair.lower:.3g}"
    test = _p(pair.p_value) if pair.e_value is None else f"e-value {pair.e_value:.3g}"
    evidence = f"is {gap} ({interval}; {test})"
    if found.significant(pair):
        return f"{a} beats {b} by more than noise: its {score} {evidence}."
    return f"{a} is ahead of {b}, but the lead could be noise: its {score} {evidence}."


def _on_average(found: Tested) -> str:
    leader, *others = found.ranking
    score = score_name(found)
    infinite = [name for name in found.ranking if math.isinf(found.scores[name])]
    if leader in infinite:
        return f"Every forecaster has an infinite {score}, so this rule cannot rank or test them."
    pairs = [found.pair(leader, other) for other in others if other not in infinite]
    if len(others) == len(pairs) == 1:
        return _of_two(found, pairs[0])
    equal = [pair.b for pair in pairs if pair.difference == 0]
    real = found.behind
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


def _share(runs: Sequence[tuple[float, float]], standing: Standing) -> str:
    share = sum(stop - start for start, stop in runs) / (standing.span[1] - standing.span[0])
    return "100%" if share == 1 else f"{min(share, 0.99):.0%}" if share >= 0.01 else "under 1%"


def _including(runs: Sequence[tuple[float, float]]) -> str:
    return f"({'including ' if runs[1:] else ''}{_widest(runs)})"


def _thresholds(standing: Standing) -> str:
    chosen = "" if standing.span == (0, 1) else f" from {_span(*standing.span)}"
    return f"decision thresholds{chosen}"


def _alone(standing: Standing) -> str:
    """One forecaster against having none."""
    (name,) = standing.curves
    ends = [standing.span[0], *(end for run in standing.no_help for end in run), standing.span[1]]
    helps = [
        (start, stop) for start, stop in zip(ends[::2], ends[1::2], strict=True) if start < stop
    ]
    where = (
        f"{_share(helps, standing)} of {_thresholds(standing)} {_including(helps)}"
        if helps
        else f"none of the {_thresholds(standing)}"
    )
    return (
        f"On these cases {name} has a higher net benefit than both always acting (treat all) and "
        f"never acting (treat none) at {where}."
    )


def _no_help(standing: Standing) -> str:
    if not (runs := standing.no_help):
        return ""
    return (
        f" Always or never acting does as well as any forecaster at {_share(runs, standing)} of "
        f"{_thresholds(standing)} {_including(runs)}."
    )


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
        name = who[0] + (f", tied with {listing(who[1:], _MOST_NAMED)}," if who[1:] else "")
        size = _share(owned[who], standing)
        size = f"at {size}" if parts else f"loses least at {size} of {_thresholds(standing)}"
        parts.append(f"{name} {size} {_including(owned[who])}")
    where = f": {listing(parts)}" if parts else ""
    return f"On these cases no one is best for every decision{where}."


def _beyond_noise(found: Comparison, standing: Standing) -> str:
    """What the bands support: who is clearly the best, or else whom the leader is clearly past."""
    leader, *others = found.ranking
    opening = "Allowing for noise,"
    if best := standing.clearly_best():
        parts = [f"{name} for thresholds from {_where(runs)}" for name, runs in best.items()]
        return f"{opening} the clear choice is {'; '.join(parts[:5])}."
    if not others:
        return f"{opening} it is not clearly better than both at any one threshold."
    if not any(standing.leads.values()):
        return f"{opening} no one has a clear lead at any one threshold."
    beaten = [name for name in others if standing.leads[leader, name]]
    behind = [name for name in others if standing.leads[name, leader]]
    parts = [
        f"clearly {word} {listing(names, _MOST_NAMED)}"
        for word, names in (("ahead of", beaten), ("behind", behind))
        if names
    ]
    more = f" In places, {leader} is {', and '.join(parts)}." if parts else ""
    return (
        f"{opening} at no threshold is anyone ahead both of all the rest and of always and "
        f"never acting.{more}"
    )


def _sign(suspect: Suspect) -> tuple[str, str]:
    """The cases that were seen to be alike, and the option that declares it."""
    name = suspect.column
    return {
        "groups": (f"cases with the same {name!r}", f"--cluster {name} (cluster=)"),
        "files": ("cases in the same file", "a column for --cluster (cluster=)"),
        "dates": (f"cases close in {name!r}", f"--time {name} (time=)"),
        "rows": ("neighbouring rows", "--time COL (time=) or --cluster COL (cluster=)"),
    }[suspect.kind]


def _allowed_for(signs: Sequence[Suspect]) -> str:
    if not signs:
        return ""
    alike = listing(_sign(one)[0] for one in signs)
    return f" The rows look dependent, so this allows for {alike} being alike."


def signs_note(signs: Sequence[Suspect]) -> list[str]:
    """A note on the undeclared dependence that was found, if any was."""
    if not signs:
        return []
    alike, options = zip(*map(_sign, signs), strict=True)
    return [
        f"The rows look dependent: {listing(alike)} have similar scores, so the tests use the more "
        f"cautious variance. To declare it, give {listing(options)}. If the rows are independent, "
        "as when they differ by a covariate or were sorted, say so with --independent "
        "(independent=True)."
    ]


def overlap_note(signs: Sequence[Suspect]) -> list[str]:
    """The same for a sequential comparison, which needs no independence."""
    return [
        f"The score differences of {_sign(one)[0]} are alike. That does no harm if each outcome "
        "was known before the next forecasts were made. If they overlap, give --lags N (lags=)."
        for one in signs[:1]
    ]


def alike_together(suspect: Suspect) -> str:
    """Why a sequential comparison cannot take these cases one at a time."""
    return (
        f"--sequential takes each outcome to be known before the next forecasts were made, but "
        f"{_sign(suspect)[0]} have similar score differences. If they were forecast together, give "
        "--time COL (time=), which pools the cases of each time. If they came one at a time, say "
        "so with --lags 0 (lags=0)."
    )


def untested(
    cases: Cases, rule: Rule, infinite: Mapping[str, Bools], pairs: Sequence[Pair]
) -> list[str]:
    """Notes on the pairs that have no test."""
    notes = [
        f"{name} has an infinite {rule.name} score on {cases.places[name].where(bad)}, having "
        "given no chance to what happened, so its differences cannot be tested. Use a bounded "
        "rule such as --rule brier (rule=), or move forecasts off 0 and 1 with --clip EPS (clip=)."
        for name, bad in infinite.items()
    ]
    steady = [f"{p.a} - {p.b}" for p in pairs if math.isfinite(p.difference) and math.isnan(p.se)]
    if steady:
        notes.append(
            f"There is no test of {listing(steady)}: the difference never varies, so these cases "
            "cannot show how noisy it is."
        )
    return notes


def disputed(tests: Mapping[tuple[str, str], MeanTest]) -> list[str]:
    """A note on the pairs that only the textbook test separates."""
    found = [f"{a} - {b} ({_p(test.p_value)})" for (a, b), test in tests.items()]
    opening = "This is the textbook test. Allowing for skew and for outcomes that did not occur,"
    return [f"{opening} these could be noise: {listing(found, _MOST_NAMED)}."] if found else []


def little_evidence(design: Dependence, times: Sequence[float]) -> list[str]:
    """A note if there are few clusters, cases or effective times."""
    effective = [x for x in times if not math.isnan(x)]
    series = [way for way in design.ways if isinstance(way, Serial)]
    if series and effective:
        worth = f"{min(effective):.0f}"
        return [
            f"The test has little power: the {series[0].units:,} times are worth about {worth} "
            "independent ones, so a real difference may well be missed."
        ]
    if design.units >= _FEW_UNITS:
        return []
    return [
        f"The standard errors rest on only {plural(design.units, design.noun)}, so the test has "
        "little power and the bands are rough."
    ]


def no_curves(counts: bool, most: int) -> str:
    """Why there is nothing by threshold."""
    if counts:
        return f"Counts have no curves. {AS_AN_EVENT}"
    return (
        f"With more than {most} outcomes there are no curves. To compare on one outcome against "
        "the rest, name it with --event (event=)."
    )


def _capped(rows: Sequence[Record], title: str) -> Grid:
    part = f" ({_MOST_ROWS} of {len(rows):,}; --json has all)" if rows[_MOST_ROWS:] else ""
    return Grid(rows[:_MOST_ROWS], title + part)


def _scores(found: Tested) -> Grid:
    leader, *others = found.ranking
    behind = found.behind

    def row(name: str) -> Record:
        pair = found.pair(name, leader)
        words = (
            "beyond noise" if name in behind else "could be noise" if pair.difference else "none"
        )
        return {
            "forecaster": name,
            "score": found.scores[name],
            "gap": _brief(pair.difference),
            "lower": _brief(pair.lower),
            "upper": _brief(pair.upper),
            **(
                {"statistic": _brief(pair.statistic)}
                if pair.e_value is None
                else {"e-value": _brief(pair.e_value, 3)}
            ),
            "p (Holm)" if others[1:] else "p": _brief(found.p_behind[name], 2),
            "gap to the best": "not tested" if math.isnan(pair.p_value) else words,
        }

    rows = list(map(row, others))
    first = dict.fromkeys(rows[0] if rows else ()) | {
        "forecaster": leader,
        "score": found.scores[leader],
    }
    intervals = f", with {100 * found.level:g}% intervals on the gaps" if rows else ""
    return _capped([first, *rows], f"Mean {score_name(found)} (lower is better){intervals}")


def group_name(found: Tested, key: Any) -> str:
    """``site = north``."""
    return ", ".join(f"{name} = {label_text(value)}" for name, value in found.key_of(key).items())


def _groups(found: Tested) -> Grid:
    """Each group's leader against its runner-up."""

    def row(key: Any, group: Tested) -> Record:
        leader, second, *_ = group.ranking
        pair, p = group.pair(second, leader), found.p_winners[key]
        sure = "beyond noise" if p < 1 - found.level else "could be noise"
        return {
            "group": ", ".join(map(label_text, found.key_of(key).values())),
            "n": group.n,
            "best": leader,
            "next": second,
            "gap": _brief(pair.difference, 3),
            "lower": _brief(pair.lower, 3),
            "upper": _brief(pair.upper, 3),
            "p (Holm)": _brief(p, 2),
            "lead over all": "not tested" if math.isnan(p) else sure,
        }

    rows = [row(*item) for item in found.groups.items()]
    return _capped(rows, f"By {listing(found.by)}, allowing for {plural(len(rows), 'group')}")


def _choice(standing: Standing) -> Record:
    """One line on the curves of a group, or of one outcome among several."""
    name, share = next(iter(standing.territory().items()))
    most = f"{name} ({_share([(0, share)], standing)})" if share else "-"
    clear = [f"{name}: {_where(runs)}" for name, runs in standing.clearly_best().items()]
    return {
        **({"loses least most often": most} if len(standing.curves) > 1 else {}),
        "no help at": _share(standing.no_help, standing) if standing.no_help else "-",
        "clear choice, at thresholds": "; ".join(clear[:2]) or "no one",
    }


def _basis(found: Comparison | SequentialComparison) -> str:
    left_out = f" ({plural(found.dropped, 'row')} dropped)" if found.dropped else ""
    rivals = len(found.scores) - 1
    adjusted = f" The verdict allows for the leader's {rivals} comparisons." if rivals > 1 else ""
    cases = plural(found.n, "shared case" if found.pairs else "case")
    return f"{cases}{left_out}. {found.assumption}{adjusted}"


def summary(found: Comparison) -> Iterator[str | Grid]:
    """The verdict on average, then by threshold, then what it rests on; and the main figures."""
    cases, allowed = found.cases, _allowed_for(found.signs)
    if found.pairs:
        yield _on_average(found) + allowed
    elif cases.binary:
        yield f"{_alone(found.standing())} {_beyond_noise(found, found.standing())}{allowed}"
    else:
        yield f"{found.ranking[0]} is set against always and never acting, by outcome.{allowed}"
    yield from choices(cases.chosen, found.doubtful, cases.labels, found.order)
    if found.pairs and cases.binary:
        yield _by_threshold(found.standing()) + _no_help(found.standing())
        yield _beyond_noise(found, found.standing())
    yield _basis(found)
    yield _scores(found)
    if found.groups and found.pairs:
        yield _groups(found)
    elif found.groups and cases.binary:
        rows = [
            {"group": group_name(found, key), "n": group.n, **_choice(group.standing())}
            for key, group in list(found.groups.items())[:_MOST_ROWS]
        ]
        part = f" ({len(rows)} of {len(found.groups):,})" if len(rows) < len(found.groups) else ""
        yield Grid(rows, f"By {listing(found.by)}{part}, each group on its own")
    if found.standings and not cases.binary:
        rows = [{"outcome": label_text(x), **_choice(own)} for x, own in found.standings.items()]
        yield Grid(rows, "By decision threshold, for each outcome against the rest")
    if at := found.loss_at:
        spaced = [{key.replace("_", " "): value for key, value in row.items()} for row in at]
        yield Grid(spaced, "At the chosen thresholds")


def sequential_summary(found: SequentialComparison) -> Iterator[str | Grid]:
    """The verdict so far, what it rests on, and the main figures."""
    yield _on_average(found)
    yield from found.choices
    yield _basis(found)
    yield _scores(found)
    if found.groups:
        yield _groups(found)


def sequential_assumption(found: SequentialComparison) -> str:
    """What the intervals hold for."""
    order = "Rows are taken in the order given."
    if found.times is not None:
        pooled = (
            ""
            if found.steps[-1] == found.n
            else " The cases of each time are averaged, and each time counts once."
        )
        order = time_span(found.times) + pooled
    known = "before the next forecasts were made"
    if found.lags:
        known = f"with at most {plural(found.lags, 'later forecast')} already made"
    return (
        "The intervals hold however often you look, for the expected difference over the cases so "
        f"far. They assume only that each outcome was known {known}. {order}"
    )


def _tests(found: Comparison) -> Grid:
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
            **({"p (Holm, all pairs)": _brief(pair.p_adjusted, 2)} if found.pairs[1:] else {}),
        }
        for pair in found.pairs
    ]
    return Grid(rows, f"Differences in mean score, with {100 * found.level:g}% intervals")


def _ranges(standing: Standing, event: str) -> Grid:
    def row(one: Best) -> Record:
        everyone = len(one.forecasters) == len(standing.curves)
        who = "(all tie)" if everyone else listing(one.forecasters, 4)
        return {"thresholds": _span(one.start, one.stop, 4), "lowest loss": who}

    widest = sorted(sorted(standing.best, key=lambda one: -one.width)[:_MOST_ROWS])
    total = len(standing.best)
    part = f" (the {len(widest)} widest of {total:,} ranges)" if total > len(widest) else ""
    return Grid(list(map(row, widest)), f"Best on these cases, by threshold{event}{part}")


def _wins(found: Comparison, standing: Standing, event: str) -> Grid:
    pairs, part = [(pair.a, pair.b) for pair in found.pairs], ""
    if len(pairs) > _MOST_ROWS:
        leader, *others = found.ranking
        pairs, part = [(leader, other) for other in others], " (the leader's; --json has all)"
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
        for a, b in pairs
    ]
    return Grid(rows, f"Pairs, by threshold{event}{part}")


def details(found: Comparison) -> Iterator[str | Grid]:
    """The tables that only the report shows."""
    if not found.pairs:
        return
    yield "The tables under the pictures give the figures for every pair."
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
