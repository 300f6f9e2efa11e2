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
from propriety.forecasts.curves import text as curve_text
from propriety.forecasts.curves.text import MOST_NAMED, MOST_ROWS
from propriety.forecasts.inputs.text import AS_AN_EVENT, choices

if TYPE_CHECKING:
    from propriety.fitting.means import MeanTest
    from propriety.forecasts.comparison.diagnosis import Suspect
    from propriety.forecasts.comparison.pairs import Pair, Tested
    from propriety.forecasts.comparison.result import Comparison
    from propriety.forecasts.comparison.sequential import SequentialComparison
    from propriety.forecasts.curves.dominance import MurphyDiagram
    from propriety.forecasts.inputs.cases import Cases
    from propriety.rules.base import Rule

_FEW_UNITS = 20


def _brief(value: float | None, figures: int = 4) -> float | None:
    return None if value is None else float(f"{value:.{figures}g}")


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
    return [f"{opening} these could be noise: {listing(found, MOST_NAMED)}."] if found else []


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
    part = f" ({MOST_ROWS} of {len(rows):,}; --json has all)" if rows[MOST_ROWS:] else ""
    return Grid(rows[:MOST_ROWS], title + part)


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
        alone = curve_text.against_defaults(found.standing())
        yield f"{alone} {curve_text.beyond_noise(found.ranking, found.standing())}{allowed}"
    else:
        yield f"{found.ranking[0]} is set against always and never acting, by outcome.{allowed}"
    yield from choices(cases.chosen, found.doubtful, cases.labels, found.order)
    if found.pairs and cases.binary:
        yield curve_text.by_threshold(found.standing()) + curve_text.no_help(found.standing())
        yield curve_text.beyond_noise(found.ranking, found.standing())
    yield _basis(found)
    yield _scores(found)
    if found.groups and found.pairs:
        yield _groups(found)
    elif found.groups and cases.binary:
        rows = [
            {
                "group": group_name(found, key),
                "n": group.n,
                **curve_text.choice_row(group.standing()),
            }
            for key, group in list(found.groups.items())[:MOST_ROWS]
        ]
        part = f" ({len(rows)} of {len(found.groups):,})" if len(rows) < len(found.groups) else ""
        yield Grid(rows, f"By {listing(found.by)}{part}, each group on its own")
    if found.standings and not cases.binary:
        rows = [
            {"outcome": label_text(x), **curve_text.choice_row(own)}
            for x, own in found.standings.items()
        ]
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


def _wins(found: Comparison, diagram: MurphyDiagram, event: str) -> Grid:
    pairs, part = [(pair.a, pair.b) for pair in found.pairs], ""
    if len(pairs) > MOST_ROWS:
        leader, *others = found.ranking
        pairs, part = [(leader, other) for other in others], " (the leader's; --json has all)"
    rows: list[dict[str, Any]] = [
        {
            "a": a,
            "b": b,
            "dominant": diagram.dominant(a, b) or "neither",
            "a wins at": diagram.wins_at[a, b],
            "b wins at": diagram.wins_at[b, a],
            "a clearly ahead": curve_text.named_runs(diagram.leads[a, b]),
            "b clearly ahead": curve_text.named_runs(diagram.leads[b, a]),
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
    for label, diagram in found.standings.items():
        event = "" if found.cases.binary else f", for {label} or not"
        yield curve_text.ranges_table(diagram, event)
        yield _wins(found, diagram, event)


def time_span(times: Array) -> str:
    """The range of the times as they were read, so that a misreading shows."""
    ends = np.array([times.min(), times.max()])
    first, last = np.datetime_as_string(ends, "auto") if ends.dtype.kind == "M" else ends
    return f"The times run from {label_text(first)} to {label_text(last)}."
