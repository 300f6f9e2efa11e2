"""From the sums over cases to an ``Evaluation``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.types import Ints
from propriety.data.codes import spelling_notes
from propriety.data.levels import Levels, label_text
from propriety.forecasts.evaluation import text
from propriety.forecasts.evaluation.cells import Cells, Key, crossed
from propriety.forecasts.evaluation.decomposition import Decomposition
from propriety.forecasts.evaluation.estimates import Groups, estimates
from propriety.forecasts.evaluation.reference import base_rate_scores
from propriety.forecasts.evaluation.result import Evaluation
from propriety.forecasts.evaluation.totals import Misses, ScoreSums
from propriety.forecasts.inputs.choice import no_better_than_chance
from propriety.forecasts.inputs.text import doubt, dropped_note, no_cases


def _in_order(key: Key, levels: Levels) -> Key:
    """A column of cells' texts as positions among its levels."""
    labels, texts = np.empty(len(levels), object), key.values.tolist()
    labels[:] = levels.labels
    places = {label_text(label): code for code, label in enumerate(levels)}
    return Key(np.array([places[one] for one in texts])[key.codes], labels)


def _groups(keys: Sequence[Key]) -> tuple[Ints, Ints]:
    """A cell of each combination of the keys that occurs, and each cell's combination."""
    return np.unique(crossed(keys)[0], return_index=True, return_inverse=True)[1:]


def summarise(
    totals: ScoreSums, level: float, seed: int | None, notes: Sequence[str] = ()
) -> Evaluation:
    """Turn sums into means, skills and intervals."""
    if not totals.cells:
        raise no_cases(totals.dropped)
    cells, rules, baseline = Cells.merge(totals.cells), totals.rules, totals.baseline
    keys = [_in_order(*pair) for pair in zip(cells.by, totals.by.values(), strict=True)]
    shown = totals.shown
    gatherings: list[Ints] = [np.zeros(len(cells), np.intp)]
    labels, texts = [], []
    if shown:
        first, group = _groups(keys[:shown])
        gatherings.append(group)
        labels = [values[codes[first]].tolist() for codes, values in keys[:shown]]
        texts = [values[codes[first]].tolist() for codes, values in cells.by[:shown]]
    weight, rates = cells.weights(), None
    if totals.labels:
        rates = np.bincount(cells.roles["outcome"].codes, weight, len(totals.labels)) / weight.sum()

    with np.errstate(all="ignore"):  # What cannot be estimated becomes NaN.
        levels = [Groups(cells, group, level) for group in gatherings]
        by_rule = []
        for index, rule in enumerate(rules.values()):
            against: Any = baseline.name
            if baseline.strata:
                strata = _groups([keys[[*totals.by].index(name)] for name in baseline.strata])[1]
                against = base_rate_scores(cells, strata, rule, rates is None)
            by_rule.append(
                [[*estimates(x, totals.forecasters, index, rule, rates, against)] for x in levels]
            )
        actions = {
            (name, index, action): np.concatenate([x.total(sums[:, 1]) / x.weight for x in levels])
            for (name, index, _, action), sums in cells.sums.items()
            if isinstance(action, str)
        }
    columns = {
        key: np.stack(
            [np.hstack([[x[key] for x in part] for part in own]).T for own in by_rule], -1
        )
        for key in by_rule[0][0][0]
    }
    overall: dict[tuple[str, int], Misses] = {}
    for (name, index, _), some in totals.misses.items():
        overall[name, index] = overall.get((name, index), Misses()) + some
    groups, whole = tuple(zip(*texts, strict=True)), levels[0]
    decomposition = None
    if totals.tallies is not None and totals.decomposable:
        size, matched = float(whole.size[0]), list(rules.values())
        decomposition = Decomposition(
            totals.tallies, totals.forecasters, matched, groups, size, cells.dependent
        )
    design = whole.designs[0][1] if whole.designs else None
    doubtful = tuple(x for x in no_better_than_chance(totals.moments) if x != baseline.name)
    return Evaluation(
        n=round(whole.count[0]),
        dropped=totals.dropped.total(),
        dropped_by_reason=dict(totals.dropped),
        labels=totals.labels,
        base_rates=() if rates is None else tuple(rates.tolist()),
        forecasters=totals.forecasters,
        rules=tuple(rules),
        groups=dict(zip(totals.by, labels, strict=False)),
        baseline=baseline.name,
        level=level,
        assumption=text.assumption(design),
        seed=seed,
        chosen=totals.chosen,
        doubtful=doubtful,
        order=totals.order,
        _keys=((), *groups),
        _counts=np.concatenate([x.count for x in levels]).round().astype(int),
        _columns=columns,
        _actions=actions,
        _misses=totals.misses | {(*key, ()): some for key, some in overall.items()},
        _decomposition=decomposition,
        notes=(
            *totals.notes,
            *doubt(doubtful),
            *(note for name, own in totals.by.items() for note in _spelling(name, own)),
            *dict.fromkeys(note for rule in rules.values() for note in rule.notes),
            *dropped_note(totals.dropped),
            *text.infinite_notes(overall, list(rules), totals.unit),
            *text.warnings(rules, design),
            *notes,
        ),
    )


def _spelling(name: str, levels: Levels) -> Sequence[str]:
    return () if levels.order == "numeric" else [*spelling_notes(name, levels)]
