"""What an evaluation says."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from propriety._base.errors import listing, plural
from propriety._base.result import Grid
from propriety.forecasts.inputs.text import choices

if TYPE_CHECKING:
    from propriety.fitting.dependence import Dependence
    from propriety.forecasts.evaluation.result import Evaluation, Score
    from propriety.forecasts.evaluation.totals import Misses
    from propriety.rules.base import Rule

_MOST_GROUP_ROWS = 200
_MOST_RATES = 12
_FEW_UNITS = 20


def summary(found: Evaluation) -> list[str | Grid]:
    """The verdict, how to read the tables, and the tables."""
    read = choices(found.chosen, found.doubtful, found.labels, found.order)
    parts: list[str | Grid] = [_verdict(found), *read, _guide(found)]
    rankings = {rule: found.ranking(rule) for rule in found.rules}
    for rule, ranking in rankings.items():
        parts.append(Grid([_row(score, ranking) for score in ranking], f"Rule: {rule}"))
        if ranking[0].actions:
            rows = [{"forecaster": s.forecaster, **(s.actions or {})} for s in ranking]
            parts.append(Grid(rows, f"Share of cases with each action, under {rule}"))
    if split := {rule: own for rule, own in rankings.items() if own[0].uncertainty is not None}:
        parts.append(_calibration(*next(iter(split.items()))))
        parts += [Grid([*map(_split, own)], f"Parts of {rule}") for rule, own in split.items()]
    return [*parts, *_by_group(found)]


def _judged(found: Evaluation) -> Sequence[str]:
    return [name for name in found.forecasters if name != found.baseline] or found.forecasters


def _baseline(found: Evaluation) -> str:
    word, _, strata = (found.baseline or "the base rate").partition(":")
    if found.baseline is None or found.baseline in found.forecasters:
        return found.baseline or word
    return f"the climatology by {listing(strata.split(','))}"


def _verdict(found: Evaluation) -> str:
    if len(names := _judged(found)) == 1:
        scores = listing(_alone(found[names[0], rule], found) for rule in found.rules)
        return f"On {plural(found.n, 'case')}, {names[0]} scores {scores}."
    leaders: dict[tuple[str, ...], list[str]] = {}
    for rule in found.rules:
        ranking = found.ranking(rule)
        best = ranking[0].score
        tied = {s.forecaster for s in ranking if math.isclose(s.score, best, rel_tol=1e-12)}
        best_names = tuple(name for name in found.forecasters if name in tied)
        leaders.setdefault(best_names, []).append(
            f"{rule} ({'infinite' if math.isinf(best) else f'{best:.4g}'})"
        )
    claims = "; ".join(
        f"{listing(names)} {'scores best' if len(names) == 1 else 'tie'} under {listing(rules)}"
        for names, rules in leaders.items()
    )
    size = f"{len(found.forecasters)} forecasters on {plural(found.n, 'shared case')}"
    return f"Of {size}, {claims}."


def _alone(score: Score, found: Evaluation) -> str:
    words = f"{score.score:.4g} under {score.rule}"
    if score.skill is None or math.isinf(score.skill):
        return words
    if abs(score.skill) < 5e-4:
        return f"{words} (level with {_baseline(found)})"
    side = "better" if score.skill > 0 else "worse"
    unsure = (score.skill_lower or 0) <= 0 <= (score.skill_upper or 0)
    noise = ", which may be noise" if unsure else ""
    return f"{words} ({abs(score.skill):.1%} {side} than {_baseline(found)}{noise})"


def _guide(found: Evaluation) -> str:
    if found.baseline is not None:
        skill = f"Skill is 0 for scoring as {_baseline(found)} does"
    elif not 2 <= len(found.labels) <= _MOST_RATES:
        skill = "Skill is 0 for quoting the outcomes' frequencies in these cases"
    else:
        pairs = zip(found.labels, found.base_rates, strict=True)
        rates = f"rates are {listing((f'{rate:.3g} for {x}' for x, rate in pairs), _MOST_RATES)}"
        if len(found.labels) == 2:
            event = "" if found.labels == (0, 1) else f" of {found.labels[1]!r}"
            rates = f"rate{event} is {found.base_rates[1]:.3g}"
        skill = f"The base {rates}; skill is 0 for quoting that"
    skilled = _has_skill(found.ranking())
    lines = [
        "Smaller scores are better." + (f" {skill}, and 1 at best." if skilled else ""),
        f"{100 * found.level:g}% intervals {found.assumption.removeprefix('Intervals ')}",
    ]
    if skilled and len(names := _judged(found)) > 1:
        ahead = sum((score.skill_lower or 0) > 0 for score in found.ranking())
        who = {0: "none", len(names): "each"}.get(ahead, ahead)
        verb = "beats" if who in ("none", "each", 1) else "beat"
        lines.append(
            f"Under {found.rules[0]}, {who} of them clearly {verb} {_baseline(found)}. To tell a "
            "lead from noise, use compare."
        )
    return "\n".join(lines)


def _calibration(rule: str, ranking: Sequence[Score]) -> str:
    words = "Score = miscalibration - discrimination + uncertainty.\n"
    if ranking[0].p_value is None:
        return words + (
            "Even a calibrated forecaster shows some miscalibration. To judge it against chance, "
            "use calibration."
        )
    beyond = [s.forecaster for s in ranking if s.p_value is not None and s.p_value <= 0.05]
    verdict = f"beyond chance for {listing(beyond)}" if beyond else "within chance"
    verdict += ", and within it for the rest" if 0 < len(beyond) < len(ranking) else ""
    return (
        f"{words}A calibrated forecaster would show the miscalibration in by_chance.\n"
        f"Under {rule}, miscalibration is {verdict}."
    )


def _has_skill(ranking: Sequence[Score]) -> bool:
    """Whether the baseline has a score under this rule."""
    return not math.isnan(ranking[0].reference)


def _row(score: Score, ranking: Sequence[Score]) -> dict[str, Any]:
    skill = ("skill", "skill_lower", "skill_upper") if _has_skill(ranking) else ()
    return {key: getattr(score, key) for key in ("forecaster", "score", "lower", "upper", *skill)}


def _split(score: Score) -> dict[str, Any]:
    chance = () if score.p_value is None else ("by_chance", "p_value")
    keys = ("forecaster", "miscalibration", *chance, "discrimination", "uncertainty")
    return {key: getattr(score, key) for key in keys}


def _by_group(found: Evaluation) -> Iterator[str | Grid]:
    if not found.by:
        return
    count = len(found.groups[found.by[0]])
    if count * len(found.forecasters) > _MOST_GROUP_ROWS:
        yield (
            f"The {count:,} groups by {listing(found.by)} are too many to print. --output and "
            "--json have them all (to_frame() in Python)."
        )
        return
    for rule in found.rules:
        scores = (s for s in found.scores if s.rule == rule and s.group is not None)
        rows = []
        for group, own in itertools.groupby(scores, lambda score: score.group):
            for score in sorted(own, key=lambda score: score.score):
                row = {"n": score.n, **_row(score, found.ranking(rule))}
                labels = zip(found.by, group if found.by[1:] else [group], strict=True)
                rows.append({heading(name, row): str(label) for name, label in labels} | row)
        yield Grid(rows, f"Rule: {rule}, by {listing(found.by)}")


def heading(name: str, taken: Collection[str]) -> str:
    """A grouping column's name in a table that has these columns of its own."""
    return f"by {name}" if name in taken else name


def group_name(group: Any) -> str | None:
    """A group's labels as one text."""
    if group is None:
        return None
    return ", ".join(map(str, group)) if isinstance(group, tuple) else str(group)


def assumption(design: Dependence | None) -> str:
    """What the intervals assume."""
    if design is None:
        return "Intervals assume independent cases; if they are not, use --cluster or --time."
    return design.assumption.replace("Tests and bands", "Intervals")


def warnings(rules: Mapping[str, Rule], design: Dependence | None) -> Iterator[str]:
    """Notes on rules that are not proper, and on too few clusters or times."""
    if improper := [name for name, rule in rules.items() if not rule.proper]:
        yield f"Not proper, so a dishonest forecaster can score best: {listing(improper)}."
    if design is not None and design.units == 1:
        yield "There are no intervals, since all the cases have the same cluster or time."
    elif design is not None and design.units < _FEW_UNITS:
        yield f"The intervals rest on only {plural(design.units, design.noun)}, so they are rough."


def infinite_notes(
    every: Mapping[tuple[str, int], Misses], rules: Sequence[str], unit: str
) -> Iterator[str]:
    """Where each forecaster's infinite scores are."""
    for (name, index), misses in every.items():
        words = [f"{row} of {file}" if file else str(row) for file, row in misses.places[:12]]
        words += [f"{misses.count - 12:,} more"] if misses.count > 12 else []
        yield (
            f"{name} has an infinite {rules[index]} score: it gave probability 0 to what happened "
            f"on {unit}{'s' * (misses.count > 1)} {listing(words, 13)}."
        )
    if every:
        yield "Nothing is clipped unless --clip EPS (clip=) asks for it."
