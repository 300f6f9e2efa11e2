"""What a leaderboard says."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from propriety._base.errors import listing, plural
from propriety._base.result import Grid
from propriety.forecasts.leaderboard.result import Entry, Leaderboard, Standings

MOST_SHOWN = 50
_MOST_COMPONENTS = 5
# Below this coverage, what a leader left out could have changed its place.
_NEARLY_ALL = 0.9


def _names(entries: Sequence[Entry], most: int = 8) -> str:
    return listing((entry.name for entry in entries), most)


def _lead(found: Leaderboard, entries: Sequence[Entry]) -> str:
    leader, *rest = entries
    rivals = [entry for entry in rest if entry.could_be_best]
    said = f"{leader.name} has the best adjusted {found.rule} score, {leader.adjusted:.4g}"
    sure = f"{100 * found.level:g}% confidence"
    if not rivals:
        return f"{said}, and is the only one who could be best, with {sure}."
    if len(rivals) == len(rest):
        return f"{said}, but these cases rule out nobody as the best, with {sure}."
    return f"{said}, but {_names(rivals, 3)} could be best too, with {sure}."


def _unconnected(components: Sequence[Sequence[Entry]]) -> str:
    sets = [f"({k}) {_names(one, 6)}" for k, one in enumerate(components[:_MOST_COMPONENTS], 1)]
    more = len(components) - len(sets)
    return (
        f"The forecasters fall into {len(components):,} sets that are not connected by any shared "
        f"case, so each set is ranked apart, and scores cannot be compared between them: "
        f"{'; '.join(sets)}{f'; and {more:,} more' if more else ''}."
    )


def verdict(found: Leaderboard) -> list[str]:
    """Who leads and who could be best, and what that rests on."""
    components = found.overall.components
    if len(components) > 1:
        contested = list(enumerate(components[:_MOST_COMPONENTS], 1))
        leads = [f"In set {k}, {_lead(found, one)}" for k, one in contested if len(one) > 1]
        opening = [_unconnected(components), *leads]
    elif not components:
        opening = [f"Every forecaster has an infinite {found.rule} score."]
    elif len(components[0]) == 1:
        opening = [f"Only {components[0][0].name} has a finite {found.rule} score."]
    else:
        opening = [_lead(found, components[0])]
    skipped = 1 - sum(entry.coverage for entry in found) / len(found.forecasters)
    gaps = (
        f", with {100 * skipped:.2g}% of the answers missing. An adjusted score allows for how "
        "hard a forecaster's cases were, and lower is better."
        if skipped > 1e-12 and len(components) == 1
        else ". Lower is better."
    )
    size = f"{plural(len(found.forecasters), 'forecaster')} on {plural(found.n, 'case')}{gaps}"
    assumed = found.overall.assumption.replace("Tests and bands", "The intervals")
    return [*opening, *_cautions(found.overall), " ".join([size, assumed, *found.choices])]


def _cautions(standings: Standings) -> list[str]:
    """A paragraph on the choices of cases that could still bias the result, if there are any."""
    sentences = [
        f"{_names(chose, 5)} answered {kind} cases than the rest."
        for kind in ("easier", "harder")
        if (chose := [entry for entry in standings if entry.chose == kind])
    ]
    if sentences:
        sentences.append(
            "That choice of cases could still bias the result: the adjustment takes the gaps "
            "between forecasters to be the same on easy cases as on hard ones."
        )
    for leader, *rest in standings.components[:1]:
        if rest and leader.n < _NEARLY_ALL * max(entry.n for entry in rest):
            sentences.append(
                f"The leader answered only {plural(leader.n, 'case')} of {standings.n:,}. If it "
                "chose those that it knew best, that would bias its score, and no adjustment can "
                "see it."
            )
    return [" ".join(sentences)] if sentences else []


def _figure(value: float) -> float:
    return float(f"{value:.4g}")


def _interval(lower: float, upper: float) -> str | None:
    return None if math.isnan(lower) else f"{lower:.3g} to {upper:.3g}"


def tables(found: Leaderboard) -> list[Grid]:
    """The leaderboard, and each group's leader."""
    apart, count = len(found.overall.components) > 1, len(found.forecasters)
    rows: list[dict[str, object]] = [
        dict[str, object]({"set": entry.component} if apart else {})
        | {
            "forecaster": entry.name,
            "cases": entry.n,
            "mean": _figure(entry.mean),
            "adjusted": _figure(entry.adjusted),
            f"{100 * found.level:g}% interval": _interval(entry.lower, entry.upper),
            "relative skill": round(entry.relative_skill, 3),
            "could be best": entry.could_be_best,
        }
        for entry in found.forecasters[:MOST_SHOWN]
    ]
    cut = f": the first {MOST_SHOWN} of {count:,} (--output or .to_frame() has all)"
    grids = [Grid(rows, f"Leaderboard{cut if count > MOST_SHOWN else ''}")]
    groups = [_group(", ".join(key), own) for key, own in found.groups if own.forecasters]
    title = f"By {listing(found.by)} (--output or .to_frame() has each group's leaderboard)"
    return grids + ([Grid(groups, title)] if groups else [])


def _group(label: str, standings: Standings) -> dict[str, object]:
    leader, apart = standings.forecasters[0], len(standings.components) > 1
    return {
        "group": label,
        "cases": standings.n,
        "leader": "(not connected)" if apart else leader.name,
        "adjusted": None if apart else _figure(leader.adjusted),
        "could be best": _names([entry for entry in standings if entry.could_be_best], 3),
    }


def notes(overall: Standings, names: Sequence[str], rule: str, min_cases: int) -> list[str]:
    """Who is not ranked, or has no interval, and why."""
    found, ranked = [], {entry.name for entry in overall}
    if absent := [repr(name) for name in names if name not in ranked]:
        reason = f"fewer than {min_cases:,} cases" if min_cases > 1 else "no usable forecast"
        found.append(f"Left out, having {reason}: {listing(absent)}.")
    if infinite := [entry for entry in overall if math.isinf(entry.mean)]:
        found.append(
            f"An infinite {rule} score, from giving no chance to what happened, puts last: "
            f"{_names(infinite)}. Use a bounded rule such as --rule brier (rule=), or move "
            "forecasts off 0 and 1 with --clip EPS (clip=)."
        )
    if thin := [entry for entry in overall if math.isnan(entry.se) and entry.component]:
        found.append(
            f"Too few cases, clusters or times to show the noise in the score of {_names(thin)}. "
            "Such a forecaster rules nobody out, and is not ruled out. --min-cases N (min_cases=) "
            "leaves out those with few answers."
        )
    return found


def unusable(counts: Mapping[str, int]) -> list[str]:
    """A note that counts the invalid forecasts, if any were taken as skipped cases."""
    reasons = listing(f"{reason} ({count:,})" for reason, count in counts.items())
    return [f"Counted as skipped: {reasons}."] if counts else []


def too_few(overall: Standings, min_cases: int) -> str:
    """Why there is nothing to rank."""
    having = f" with {min_cases:,} or more cases" if min_cases > 1 else ""
    found = f"only {_names(overall.forecasters)}" if overall.forecasters else "none"
    return (
        f"A leaderboard needs two or more forecasters{having}, but there is {found}. Name them "
        "with --forecast (forecast=), or with --forecaster and --case in a long table."
    )
