"""The result of scoring forecasters."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from propriety._base.errors import InputError, listing, plural
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety.data.codes import spelling_notes
from propriety.data.levels import Order, label_text
from propriety.forecasts.evaluation.totals import Misses, ScoreSums, Sums
from propriety.forecasts.inputs.choice import no_better_than_chance
from propriety.forecasts.inputs.text import choices, doubt, dropped_note, no_cases
from propriety.forecasts.reliability.isotonic import Isotonic
from propriety.forecasts.reliability.recalibration import Reliability
from propriety.forecasts.reliability.tally import Sorted
from propriety.rules.base import Rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARTS = ("miscalibration", "discrimination", "uncertainty")
_MOST_PICTURED = 24


@dataclass(frozen=True)
class Score:
    """One forecaster under one rule: score = miscalibration - discrimination + uncertainty.

    The three parts are None unless there are two outcomes and the rule is proper.

    Attributes:
        forecaster: The forecaster's name.
        rule: The rule's name.
        group: The group's label, a tuple of labels for several columns, or None for all cases.
        n: The number of cases.
        score: The weighted mean score. Smaller is better.
        reference: The score of always quoting the outcomes' frequencies in these cases.
        skill: 1 - score/reference: 1 is perfect, and 0 no better than the base rate. None if the
            reference is not positive.
        miscalibration: What isotonic recalibration would take off the score.
        discrimination: How much better than the base rate the recalibrated forecasts are.
        uncertainty: The reference score.
        infinite: The number of cases whose score is infinite.
        infinite_rows: The first 100 of those: lines of a file, or else rows counted from 0.
    """

    forecaster: str
    rule: str
    group: Any
    n: int
    score: float
    reference: float
    skill: float | None
    miscalibration: float | None
    discrimination: float | None
    uncertainty: float | None
    infinite: int
    infinite_rows: tuple[int, ...]


@result
class Evaluation(Result):
    """Mean scores of forecasters on the cases they share.

    ``result["NOAA", "log"]`` is a ``Score``, and ``result["NOAA", "log", 2016]`` that of a group.
    With one forecaster, ``.score``, ``.skill``, ``.miscalibration``, ``.discrimination`` and
    ``.uncertainty`` give its values over all cases, under the first rule.

    Attributes:
        n: The number of cases.
        dropped: The number of rows that were left out.
        dropped_by_reason: Their number for each reason.
        labels: The outcomes' names. With two, the second is the event.
        base_rates: The outcomes' weighted frequencies.
        by: The columns that make the groups.
        scores: Every score: first over all cases, then by group.
        reliability: Each forecaster's reliability curve, if there is a decomposition.
        chosen: The columns that were taken as forecasts, if none were named.
        doubtful: Those of them that do no better than chance.
        order: Who ordered the outcomes, if a rule depends on that.
    """

    n: int
    dropped: int
    dropped_by_reason: Mapping[str, int]
    labels: tuple[Any, ...]
    base_rates: tuple[float, ...]
    by: tuple[str, ...]
    scores: tuple[Score, ...]
    reliability: Mapping[str, Reliability]
    chosen: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()
    order: Order | None = None

    @property
    def forecasters(self) -> tuple[str, ...]:
        """The forecasters' names, in the order given."""
        return tuple(dict.fromkeys(score.forecaster for score in self.scores))

    @property
    def rules(self) -> tuple[str, ...]:
        """The rules' names, in the order given."""
        return tuple(dict.fromkeys(score.rule for score in self.scores))

    def __getitem__(self, key: str | tuple[Any, ...]) -> Score:
        forecaster, rule, group = (*(key if isinstance(key, tuple) else [key]), None, None)[:3]
        wanted = (str(forecaster), self._rule(rule), _group_key(group))
        for score in self.scores:
            if (score.forecaster, score.rule, _group_key(score.group)) == wanted:
                return score
        raise KeyError(f"No score for {key!r}. The forecasters are {listing(self.forecasters)}.")

    def _rule(self, rule: Rule | str | None) -> str:
        name = self.rules[0] if rule is None else rule if isinstance(rule, str) else rule.name
        if name not in self.rules:
            raise InputError(f"These scores are under {listing(self.rules)}, not {name}.")
        return name

    def _only(self) -> Score:
        if len(self.forecasters) > 1:
            raise InputError(
                f"There are several forecasters. Choose one, as in "
                f"result[{self.forecasters[0]!r}, {self.rules[0]!r}].score."
            )
        return self.scores[0]

    @property
    def score(self) -> float:
        """The one forecaster's mean score."""
        return self._only().score

    @property
    def skill(self) -> float | None:
        """The one forecaster's skill against the base rate."""
        return self._only().skill

    @property
    def miscalibration(self) -> float | None:
        """The one forecaster's miscalibration."""
        return self._only().miscalibration

    @property
    def discrimination(self) -> float | None:
        """The one forecaster's discrimination."""
        return self._only().discrimination

    @property
    def uncertainty(self) -> float | None:
        """The score of the base rate, as the third part of the decomposition."""
        return self._only().uncertainty

    def ranking(self, rule: Rule | str | None = None) -> list[Score]:
        """The scores over all cases under one rule, by default the first, from best to worst."""
        name = self._rule(rule)
        return sorted(
            (score for score in self.scores if score.rule == name and score.group is None),
            key=lambda score: score.score,
        )

    def _verdict(self) -> str:
        if len(self.forecasters) == 1:
            scores = listing(_against_base_rate(*self.ranking(rule)) for rule in self.rules)
            return f"On {plural(self.n, 'case')}, {self.forecasters[0]} scores {scores}."
        leaders: dict[tuple[str, ...], list[str]] = {}
        for rule in self.rules:
            ranking = self.ranking(rule)
            best = ranking[0].score
            tied = {s.forecaster for s in ranking if math.isclose(s.score, best, rel_tol=1e-12)}
            names = tuple(name for name in self.forecasters if name in tied)
            leaders.setdefault(names, []).append(
                f"{rule} ({'infinite' if math.isinf(best) else f'{best:.4g}'})"
            )
        claims = "; ".join(
            f"{listing(names)} {'scores best' if len(names) == 1 else 'tie'} under {listing(rules)}"
            for names, rules in leaders.items()
        )
        size = f"{len(self.forecasters)} forecasters on {plural(self.n, 'shared case')}"
        return f"Of {size}, {claims}."

    def _guide(self) -> str:
        if len(self.labels) > 2:
            pairs = zip(self.labels, self.base_rates, strict=True)
            rates = f"The base rates are {listing(f'{rate:.3g} for {x}' for x, rate in pairs)}"
        else:
            event = "" if self.labels == (0, 1) else f" of {self.labels[1]!r}"
            rates = f"The base rate{event} is {self.base_rates[1]:.3g}"
        words = f"Smaller scores are better. {rates}; skill is 0 for quoting that, and 1 at best."
        if len(self.forecasters) > 1:
            ahead = sum(score.score < score.reference * (1 - 1e-12) for score in self.ranking())
            who = {0: "none", len(self.forecasters): "each"}.get(ahead, ahead)
            words += (
                f"\nUnder {self.rules[0]}, {who} of them beat{'s' * (who in ('none', 'each', 1))} "
                "the base rate. To tell a lead from noise, use compare."
            )
        if self.reliability:
            words += "\nScore = miscalibration - discrimination + uncertainty."
        return words

    def summary(self) -> Sequence[str | Grid]:
        read = choices(self.chosen, self.doubtful, self.labels, self.order)
        parts: list[str | Grid] = [self._verdict(), *read, self._guide()]
        parts += [Grid([*map(_row, self.ranking(rule))], f"Rule: {rule}") for rule in self.rules]
        for rule in self.rules if self.by else ():
            scores = (s for s in self.scores if s.rule == rule and s.group is not None)
            rows = [
                {"group": _group_name(group), "n": score.n, **_row(score)}
                for group, own in itertools.groupby(scores, lambda score: score.group)
                for score in sorted(own, key=lambda score: score.score)
            ]
            parts.append(Grid(rows, f"Rule: {rule}, by {listing(self.by)}"))
        return parts

    def records(self) -> Sequence[Record]:
        keys = ("forecaster", "rule", "n", "score", "skill", *_PARTS, "reference", "infinite")
        return [
            ({"group": _group_name(score.group)} if self.by else {})
            | {key: getattr(score, key) for key in keys}
            for score in self.scores
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "dropped": self.dropped,
            "dropped_by_reason": dict(self.dropped_by_reason),
            "labels": list(self.labels),
            "base_rates": list(self.base_rates),
            "by": list(self.by),
            "scores": [dict(vars(score)) for score in self.scores],
        }

    def plot(self, ax: Axes | None = None, *, rule: Rule | str | None = None) -> Axes:
        """Draw miscalibration against discrimination or, with no decomposition, the mean scores.

        ``reliability[name].plot()`` draws a forecaster's reliability diagram.
        """
        from propriety.forecasts import plots

        ranking = self.ranking(rule)
        draw = plots.mean_scores if ranking[0].uncertainty is None else plots.decomposition
        return draw(ranking, ax)

    def pictures(self) -> Sequence[Picture]:
        pictures = []
        for rule in self.rules:
            caption = f"Mean scores under {rule}. The line is the score of the base rate."
            size = (9.0, min(1.6 + 0.2 * len(self.forecasters), 4.2))
            if self.ranking(rule)[0].uncertainty is not None:
                size = (9.0, 4.2)
                caption = (
                    f"What makes up each score under {rule}. Up and to the left is better, and "
                    "scores are equal along each line. Above the dark line, a forecaster beats "
                    "the base rate."
                )
            pictures.append(Picture(caption, functools.partial(self.plot, rule=rule), size))
        if self.reliability:
            from propriety.forecasts import plots

            best = [self.reliability[s.forecaster] for s in self.ranking()[:_MOST_PICTURED]]
            which = f" of the best {len(best)}" if len(best) < len(self.reliability) else ""
            caption = (
                f"Reliability{which}: how often the event happened at each forecast. With "
                "independent cases, a calibrated forecaster's curve is in the band 90% of the time "
                "at each point. The bars show which forecasts were made."
            )
            panels = functools.partial(plots.reliability_panels, best)
            pictures.append(Picture(caption, panels, plots.panels_size(len(best))))
        return pictures


def _against_base_rate(score: Score) -> str:
    words = f"{score.score:.4g} under {score.rule}"
    if score.skill is None or math.isinf(score.skill):
        return words
    if abs(score.skill) < 5e-4:
        return f"{words} (level with the base rate)"
    side = "better" if score.skill > 0 else "worse"
    return f"{words} ({abs(score.skill):.1%} {side} than the base rate)"


def _group_key(group: Any) -> list[str]:
    """One batch may read as the number 1 what another reads as the text "1"."""
    labels = group if isinstance(group, tuple) else [group]
    return [] if group is None else [label_text(label) for label in labels]


def _group_name(group: Any) -> str | None:
    if group is None:
        return None
    return ", ".join(map(str, group)) if isinstance(group, tuple) else str(group)


def _row(score: Score) -> dict[str, Any]:
    keys = ("forecaster", "score", "skill", *(() if score.uncertainty is None else _PARTS))
    return {key: getattr(score, key) for key in keys}


def _scores(
    sums: Sums, name: str, rules: Mapping[str, Rule], fit: Isotonic | None
) -> Iterator[Score]:
    weight = sums.outcomes.sum()
    for index, (rule_name, rule) in enumerate(rules.items()):
        score = float(sums.scores[name][index] / weight)
        reference = float(rule.entropy(sums.outcomes / weight))
        parts: list[float | None] = [None] * 3
        if fit is not None and rule.proper:
            best = fit.mean_score(rule)
            # The fit can be worse than neither, but for rounding.
            parts = [max(score - best, 0.0), max(reference - best, 0.0), reference]
        misses = sums.misses.get((name, index), Misses())
        yield Score(
            name,
            rule_name,
            sums.labels[0] if len(sums.labels) == 1 else sums.labels or None,
            sums.n,
            score,
            reference,
            1 - score / reference if reference > 0 else None,
            parts[0],
            parts[1],
            parts[2],
            misses.count,
            tuple(row for _, row in misses.places),
        )


def _infinite_notes(sums: Sums, rules: Sequence[str], unit: str) -> Iterator[str]:
    for (name, index), misses in sums.misses.items():
        words = [f"{row} of {file}" if file else str(row) for file, row in misses.places[:12]]
        words += [f"{misses.count - 12:,} more"] if misses.count > 12 else []
        yield (
            f"{name} has an infinite {rules[index]} score: it gave probability 0 to what happened "
            f"on {unit}{'s' * (misses.count > 1)} {listing(words, 13)}."
        )
    if sums.misses:
        yield "Nothing is clipped unless --clip EPS (clip=) asks for it."


def summarise(totals: ScoreSums, notes: Sequence[str] = ()) -> Evaluation:
    """Turn sums into means, and tallies into decompositions."""
    if not totals.groups:
        raise no_cases(totals.dropped)
    overall, rules = totals.overall(), totals.rules
    scores: list[Score] = []
    reliability = {}
    for sums in [overall, *(totals.groups.values() if totals.by else ())]:
        for name in totals.forecasters:
            fit = None
            if totals.tallied:
                tally = Sorted.merge(sums.tallies[name])
                fit = Isotonic.of(tally)
                if sums is overall:
                    size = float(sums.outcomes.sum() / sums.norm) ** 2
                    reliability[name] = Reliability.of(name, tally, fit, size)
            scores += _scores(sums, name, rules, fit)
    improper = [name for name, rule in rules.items() if not rule.proper]
    warning = f"Not proper, so a dishonest forecaster can score best: {listing(improper)}."
    doubtful = no_better_than_chance(totals.moments)
    return Evaluation(
        n=overall.n,
        dropped=totals.dropped.total(),
        dropped_by_reason=dict(totals.dropped),
        labels=totals.labels,
        base_rates=tuple((overall.outcomes / overall.outcomes.sum()).tolist()),
        by=tuple(totals.by),
        scores=tuple(scores),
        reliability=reliability,
        chosen=totals.chosen,
        doubtful=doubtful,
        order=totals.order,
        notes=(
            *totals.notes,
            *doubt(doubtful),
            *(note for name, levels in totals.by.items() for note in spelling_notes(name, levels)),
            *dict.fromkeys(note for rule in rules.values() for note in rule.notes),
            *dropped_note(totals.dropped),
            *_infinite_notes(overall, list(rules), totals.unit),
            *([warning] if improper else []),
            *notes,
        ),
    )
