"""The result of scoring forecasters."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import InputError, listing, require
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Floats, Ints
from propriety.data.levels import Order, label_text
from propriety.forecasts.evaluation import text
from propriety.forecasts.evaluation.decomposition import Decomposition
from propriety.forecasts.evaluation.tallies import GroupKey
from propriety.forecasts.evaluation.totals import Misses
from propriety.forecasts.reliability.curve import Reliability
from propriety.rules.base import Rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PICTURED = 24
_PARTS = ("miscalibration", "discrimination", "uncertainty")
_NUMBERS = (
    *("score", "se", "lower", "upper", "skill", "skill_se", "skill_lower", "skill_upper"),
    *(*_PARTS, "by_chance", "p_value", "reference"),
)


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
        reference: The baseline's score; by default, that of forecasting the outcomes'
            frequencies in these cases.
        skill: 1 - score/reference: 1 is perfect, and 0 no better than the baseline. None if the
            reference is not positive.
        miscalibration: What isotonic recalibration would take off the score.
        discrimination: How much better than the base rate the recalibrated forecasts are.
        uncertainty: The score of the base rate.
        infinite: The number of cases whose score is infinite.
        infinite_rows: The first 100 of those: lines of a file, or else rows counted from 0.
        se: The score's standard error. It and the limits are None for an infinite score, and for
            a single case or cluster.
        lower: The lower limit of the expected score. The interval allows for skewness, so it is
            not symmetric.
        upper: The upper limit.
        skill_se: The skill's standard error.
        skill_lower: Its lower limit, which is -inf if the baseline's score cannot be told from 0.
        skill_upper: Its upper limit.
        by_chance: The miscalibration that a calibrated forecaster would show; None for a group.
        p_value: The chance that a calibrated forecaster would show as much as this one.
        actions: Under a decision rule, the weighted share of cases in which each action was taken.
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
    se: float | None = None
    lower: float | None = None
    upper: float | None = None
    skill_se: float | None = None
    skill_lower: float | None = None
    skill_upper: float | None = None
    by_chance: float | None = None
    p_value: float | None = None
    actions: Mapping[str, float] | None = None


@result
class Evaluation(Result):
    """Mean scores of forecasters on the cases they share.

    ``result["NOAA", "log"]`` is a ``Score``, and ``result["NOAA", "log", 2016]`` that of a group.
    With one forecaster besides any baseline, ``.score``, ``.lower``, ``.skill`` and the like give
    its values over all cases, under the first rule. The decomposition is computed on first use.

    Attributes:
        n: The number of cases.
        dropped: The number of rows that were left out.
        dropped_by_reason: Their number for each reason.
        labels: The outcomes' names; none for counts. With two, the second is the event.
        base_rates: The outcomes' weighted frequencies.
        forecasters: The forecasters' names, in the order given.
        rules: The rules' names, in the order given.
        groups: For each column that makes the groups, every group's label in it.
        baseline: What skill is measured against; None for the base rates.
        level: The coverage of the intervals.
        assumption: What they assume of the cases.
        seed: Fixes the draws behind ``by_chance``.
        chosen: The columns that were taken as forecasts, if none were named.
        doubtful: Those of them that do no better than chance.
        order: Who ordered the outcomes, if a rule depends on that.
    """

    n: int
    dropped: int
    dropped_by_reason: Mapping[str, int]
    labels: tuple[Any, ...]
    base_rates: tuple[float, ...]
    forecasters: tuple[str, ...]
    rules: tuple[str, ...]
    groups: Mapping[str, Sequence[Any]]
    baseline: str | None
    level: float
    assumption: str
    seed: int | None
    chosen: tuple[str, ...]
    doubtful: tuple[str, ...]
    order: Order | None
    # These have a row for all cases and then one for each group. Columns go on by forecaster and
    # rule, with NaN for None.
    _keys: tuple[GroupKey, ...]
    _counts: Ints
    _columns: Mapping[str, Floats]
    _actions: Mapping[tuple[str, int, str], Floats]
    _misses: Mapping[tuple[str, int, GroupKey], Misses]
    _decomposition: Decomposition | None

    @property
    def by(self) -> tuple[str, ...]:
        """The columns that make the groups."""
        return tuple(self.groups)

    @property
    def reliability(self) -> Mapping[str, Reliability]:
        """Each forecaster's reliability curve, if there is a decomposition."""
        return self._decomposition.reliability if self._decomposition else {}

    def _split(self, rows: slice) -> dict[str, Floats]:
        """The three parts of the scores over all cases (the first row), or of groups."""
        score, base = (self._columns[key][rows] for key in ("score", "uncertainty"))
        best = np.full_like(score, np.nan)
        if (fits := self._decomposition) and len(score):
            best = (
                fits.by_group[rows.start - 1 : rows.stop - 1] if rows.start else fits.overall[None]
            )
        # The fit can be worse than neither, but for rounding.
        parts = np.maximum(score - best, 0), np.maximum(base - best, 0), base + 0 * best
        return dict(zip(_PARTS, parts, strict=True))

    @cached_property
    def _parts_overall(self) -> dict[str, Floats]:
        return self._split(slice(0, 1))

    @cached_property
    def _chance(self) -> dict[str, Floats]:
        if not self._decomposition:
            return {}
        level, p = self._decomposition.chance(self._parts_overall["miscalibration"][0], self.seed)
        return {"by_chance": level[None], "p_value": p[None]}

    def _arrays(self, rows: slice) -> dict[str, Floats]:
        """Every number, for the first row or for a run of groups."""
        found = {key: column[rows] for key, column in self._columns.items()}
        found |= self._split(rows) if rows.start else self._parts_overall | self._chance
        return {key: found.get(key, np.full_like(found["score"], np.nan)) for key in _NUMBERS}

    def _table(self, rows: slice) -> dict[str, list[Any]]:
        """The fields of these rows' scores, a list a field."""
        series = list(itertools.product(self.forecasters, range(len(self.rules))))
        places, none = range(len(self._keys))[rows], Misses()
        labels = [x[0] if len(x) == 1 else x for x in self._labels(rows)] if rows.start else [None]
        arrays = self._arrays(rows)
        misses = [none] * (len(places) * len(series))
        if self._misses:
            misses = [self._misses.get((*x, key), none) for key in self._keys[rows] for x in series]
        actions: dict[tuple[str, int], dict[str, Floats]] = {one: {} for one in series}
        for (name, index, action), shares in self._actions.items():
            actions[name, index][action] = shares
        return {
            "forecaster": [name for name, _ in series] * len(places),
            "rule": [self.rules[index] for _, index in series] * len(places),
            "group": [label for label in labels for _ in series],
            "n": self._counts[rows].repeat(len(series)).tolist(),
            **{key: _listed(values) for key, values in arrays.items()},
            "reference": arrays["reference"].ravel().tolist(),
            "infinite": [some.count for some in misses],
            "infinite_rows": [some.places and tuple(x for _, x in some.places) for some in misses],
            "actions": [
                {action: float(shares[row]) for action, shares in own.items()} if own else None
                for row in places
                for own in actions.values()
            ],
        }

    def _labels(self, rows: slice) -> list[tuple[Any, ...]]:
        columns = (labels[rows.start - 1 : rows.stop - 1] for labels in self.groups.values())
        return list(zip(*columns, strict=True))

    def _scores(self, rows: slice) -> tuple[Score, ...]:
        table = self._table(rows)
        return tuple(map(Score, *(table[field.name] for field in dataclasses.fields(Score))))

    @cached_property
    def _overall(self) -> tuple[Score, ...]:
        return self._scores(slice(0, 1))

    @cached_property
    def scores(self) -> tuple[Score, ...]:
        """Every score: first over all cases, then by group."""
        return self._overall + self._scores(slice(1, len(self._keys)))

    @cached_property
    def _rows(self) -> dict[GroupKey, int]:
        return {key: row for row, key in enumerate(self._keys)}

    def __getitem__(self, key: str | tuple[Any, ...]) -> Score:
        forecaster, rule, group = (*(key if isinstance(key, tuple) else [key]), None, None)[:3]
        # One batch may read as the number 1 what another reads as the text "1".
        labels = () if group is None else group if isinstance(group, tuple) else [group]
        row = self._rows.get(tuple(map(label_text, labels)))
        if row is None or str(forecaster) not in self.forecasters:
            raise KeyError(
                f"No score for {key!r}. The forecasters are {listing(self.forecasters)}."
            )
        place = self.forecasters.index(str(forecaster)) * len(self.rules)
        scores = self._scores(slice(row, row + 1)) if row else self._overall
        return scores[place + self.rules.index(self._rule(rule))]

    def _rule(self, rule: Rule | str | None) -> str:
        name = self.rules[0] if rule is None else rule if isinstance(rule, str) else rule.name
        if name not in self.rules:
            raise InputError(f"These scores are under {listing(self.rules)}, not {name}.")
        return name

    def _only(self, columns: Mapping[str, Floats], key: str) -> float | None:
        names = [name for name in self.forecasters if name != self.baseline] or self.forecasters
        if len(names) > 1:
            raise InputError(
                f"There are several forecasters. Choose one, as in "
                f"result[{self.forecasters[0]!r}, {self.rules[0]!r}].{key}."
            )
        value = float(columns[key][0, self.forecasters.index(names[0]), 0])
        return None if np.isnan(value) else value

    @property
    def score(self) -> float:
        """The one forecaster's mean score."""
        return self._only(self._columns, "score") or 0.0

    @property
    def se(self) -> float | None:
        """Its standard error."""
        return self._only(self._columns, "se")

    @property
    def lower(self) -> float | None:
        """The lower limit of its interval."""
        return self._only(self._columns, "lower")

    @property
    def upper(self) -> float | None:
        """The upper limit."""
        return self._only(self._columns, "upper")

    @property
    def skill(self) -> float | None:
        """The one forecaster's skill against the baseline."""
        return self._only(self._columns, "skill")

    @property
    def miscalibration(self) -> float | None:
        """The one forecaster's miscalibration."""
        return self._only(self._parts_overall, "miscalibration")

    @property
    def discrimination(self) -> float | None:
        """The one forecaster's discrimination."""
        return self._only(self._parts_overall, "discrimination")

    @property
    def uncertainty(self) -> float | None:
        """The score of the base rate, as the third part of the decomposition."""
        return self._only(self._parts_overall, "uncertainty")

    def ranking(self, rule: Rule | str | None = None) -> list[Score]:
        """The scores over all cases under one rule, by default the first, from best to worst."""
        own = self._overall[self.rules.index(self._rule(rule)) :: len(self.rules)]
        return sorted(own, key=lambda score: score.score)

    def summary(self) -> Sequence[str | Grid]:
        return text.summary(self)

    def to_columns(self) -> dict[str, list[Any]]:
        overall, groups = self._table(slice(0, 1)), self._table(slice(1, len(self._keys)))
        table = {key: overall[key] + groups[key] for key in overall}
        size, actions = len(overall["n"]), table["actions"]
        keys = {
            text.heading(name, table): [None] * size
            + [x for x in _alike(labels) for _ in range(size)]
            for name, labels in self.groups.items()
        }
        if self.by:
            keys["group"] = [text.group_name(group) for group in table["group"]]
        shares = {
            f"action: {action}": [own and own.get(action) for own in actions]
            for *_, action in self._actions
        }
        kept = ("forecaster", "rule", "n", *_NUMBERS, "infinite")
        return keys | {key: table[key] for key in kept} | shares

    def records(self) -> Sequence[Record]:
        columns = self.to_columns()
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "dropped": self.dropped,
            "dropped_by_reason": dict(self.dropped_by_reason),
            "labels": list(self.labels),
            "base_rates": list(self.base_rates),
            "by": list(self.by),
            "baseline": self.baseline,
            "level": self.level,
            "assumption": self.assumption,
            "scores": [dict(vars(score)) for score in self.scores],
        }

    def to_xarray(self) -> Any:
        """The groups' scores as a Dataset along ``forecaster``, ``rule`` and each of ``by``.

        A combination with no cases, such as a masked point, has NaN. With no groups, it holds the
        scores over all cases.
        """
        xarray, pandas = (require(name, "xarray", "A Dataset") for name in ("xarray", "pandas"))
        rows = slice(1, len(self._keys)) if self.by else slice(0, 1)
        axes = {name: pandas.Index(labels) for name, labels in self.groups.items()}
        coords = {
            name: x.unique().sort_values() if x.dtype.kind in "iufM" else x.unique()
            for name, x in axes.items()
        }
        at = tuple(coords[name].get_indexer(labels) for name, labels in axes.items())
        coords |= {"forecaster": list(self.forecasters), "rule": list(self.rules)}
        variables = {}
        for key, values in {"n": self._counts[rows, None, None], **self._arrays(rows)}.items():
            grid = np.full([len(x) for x in coords.values()], 0 if key == "n" else np.nan)
            grid[at] = values if at else values[0]
            if not np.isnan(grid).all():
                variables[key] = tuple(coords), grid
        return xarray.Dataset(variables, coords).transpose("forecaster", "rule", ...)

    def plot(self, ax: Axes | None = None, *, rule: Rule | str | None = None) -> Axes:
        """Draw miscalibration against discrimination or, with no decomposition, the mean scores.

        ``reliability[name].plot()`` draws a forecaster's reliability diagram.
        """
        from propriety.forecasts.evaluation import plots

        ranking = self.ranking(rule)
        if ranking[0].uncertainty is None:
            return plots.mean_scores(ranking, ax, self.baseline or "Base rate")
        return plots.decomposition(ranking, ax)

    def pictures(self) -> Sequence[Picture]:
        pictures = []
        for rule in self.rules:
            caption = (
                f"Mean scores under {rule}. Whiskers are intervals, and the line is the baseline."
            )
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
            from propriety.forecasts.reliability import plots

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


def _alike(labels: Sequence[Any]) -> Sequence[Any]:
    """Labels of one type, as a data frame needs."""
    kinds = set(map(type, labels))
    return (
        labels
        if len(kinds) == 1
        else [*map(float if kinds == {int, float} else label_text, labels)]
    )


def _listed(values: Floats) -> list[Any]:
    """The values in one list, with None for NaN."""
    flat, gaps = values.ravel(), np.isnan(values.ravel())
    if gaps.all():
        return [None] * len(flat)
    return list((np.where(gaps, np.array(None), flat) if gaps.any() else flat).tolist())
