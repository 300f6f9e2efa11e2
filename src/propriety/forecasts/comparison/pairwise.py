"""Comparing forecasters: tests of their mean scores, and their curves at every threshold."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing, plural
from propriety._base.threads import parallel_map, require_memory
from propriety._base.types import Floats
from propriety.data.table import Table
from propriety.fitting.dependence import Dependence, dependence_of, holm
from propriety.forecasts.comparison import diagnosis
from propriety.forecasts.comparison.result import Comparison, Pair
from propriety.forecasts.comparison.text import time_span
from propriety.forecasts.curves.curve import thresholds
from propriety.forecasts.curves.dominance import Standing
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.choice import moments, no_better_than_chance
from propriety.forecasts.inputs.request import Request, words_of
from propriety.forecasts.inputs.text import doubt
from propriety.rules.base import Rule
from propriety.rules.categorical import brier
from propriety.rules.inputs import require_whole
from propriety.rules.spelling import as_rule

MOST_FORECASTERS = 100
MOST_OUTCOMES_WITH_CURVES = 12
# Scores that agree to this relative accuracy differ only by rounding.
_ROUNDING = 1e-12
_FEW_UNITS = 20
_BYTES_A_FORECAST = 48


def compare(
    outcome: Any,
    forecast: Any = None,
    rule: Rule | str = brier,
    *,
    data: Any = None,
    weight: Any = None,
    time: Any = None,
    lags: int | None = None,
    cluster: Any = None,
    at: ArrayLike = (),
    level: float = 0.95,
    seed: int | None = 0,
    labels: Sequence[Any] | None = None,
    event: Any = None,
    forecaster: Any = None,
    case: Any = None,
    percent: bool = False,
    clip: float | None = None,
    invalid: Literal["refuse", "drop"] = "refuse",
) -> Comparison:
    """Say which forecaster is better, for which decisions, and how surely.

    On the cases that all of them share, each pair gets a test of equal expected score under
    ``rule``. The Murphy curves, which depend on no rule, give exact dominance and who is best at
    each threshold. Bands on their differences hold at all thresholds and for all pairs at once.
    With three or more outcomes the curves are for each outcome against the rest.

    Cases are taken as independent unless ``time``, ``lags`` or ``cluster`` is given. The arguments
    not described here are those of ``evaluate``.

    Args:
        outcome: What happened.
        forecast: Two or more forecasters: a mapping from names to forecasts, or names of columns.
        rule: The rule whose mean scores are tested.
        time: Each case's date or number in a time series. Cases may share a time, and gaps
            between times are ignored.
        lags: Use Bartlett's weights up to this lag in place of the default estimator for time
            series, which holds its level better. Without ``time`` the cases must be in order.
        cluster: One or more columns: cases that agree in all of them may be dependent. A list of
            lists, as ``[["station"], ["date"]]``, clusters in several ways at once.
        at: Thresholds at which to tabulate the loss, net benefit and relative value.
        level: The coverage of intervals and bands.
        seed: Fixes the bootstrap behind the bands. Nothing else is random.

    Examples:
        >>> found = compare([1, 0], {"a": [0.6, 0.1], "b": [0.6, 0.3]})
        >>> found.pairs[0].dominant, round(found.pairs[0].difference, 2)
        ('a', -0.04)
    """
    rule = as_rule(rule)
    _check_options(time, lags, cluster, level, seed)
    chosen = tuple(thresholds(at).ravel().tolist())
    table = None if data is None else Table.of(data)
    request = Request(
        outcome, forecast, weight, labels, event, forecaster, case, percent, clip, invalid
    )
    request = dataclasses.replace(request, time=time, cluster=cluster, words=words_of([rule]))
    cases = request.read(table)
    _check_size(cases)
    rule, order = cases.matched(rule), cases.order_used(rule)
    share = np.ones(len(cases)) if cases.weight is None else cases.weight / cases.weight.max()
    share /= share.sum()
    design = dependence_of(cases.rows, share, lags)
    names = list(cases.forecasts)
    scores = {name: cases.scores(name, rule) for name in names}
    # An infinite score stays so even if its case's share has underflowed to 0.
    means = {
        name: float((share * each).sum()) if np.isfinite(each).all() else math.inf
        for name, each in scores.items()
    }

    def influence(a: str, b: str) -> tuple[float, float, Floats | None]:
        return _influence(scores[a], scores[b], means[a], means[b], share)

    couples = list(itertools.combinations(names, 2))
    tests = parallel_map(lambda pair: _test(*influence(*pair), design, level), couples)
    standings = _standings(cases, share, design, level, seed)
    pairs = tuple(
        Pair(
            a=a,
            b=b,
            **test,
            p_adjusted=adjusted,
            **(standings[cases.labels[1]].dominance(a, b) if cases.binary else {}),
        )
        for (a, b), test, adjusted in zip(
            couples,
            tests,
            holm(np.array([test["p_value"] for test in tests])).tolist(),
            strict=True,
        )
    )
    warning = None
    if time is None and lags is None and cluster is None:
        leader = min(names, key=means.__getitem__)
        series = (influence(leader, name)[2] for name in names if name != leader)
        ways = diagnosis.suspects(cases, table, [outcome, weight, forecaster, *names])
        warning = diagnosis.dependence_note((x for x in series if x is not None), ways)
    doubtful = no_better_than_chance(moments(cases))
    times = None if cases.rows is None else cases.rows.time
    notes = [*cases.all_notes, *doubt(doubtful), *rule.notes]
    notes += _untested(cases, rule, scores, pairs)
    notes += filter(None, [warning, _few_units(design), _no_curves(cases)])
    return Comparison(
        rule=rule,
        scores=means,
        pairs=pairs,
        standings=standings,
        at=chosen,
        level=level,
        assumption=design.assumption + ("" if times is None else f" {time_span(times)}"),
        looks_dependent=warning is not None,
        cases=cases,
        doubtful=doubtful,
        order=order,
        notes=tuple(notes),
    )


def _check_options(time: Any, lags: Any, cluster: Any, level: Any, seed: Any) -> None:
    if not isinstance(level, int | float) or not 0.5 <= level <= 0.999:
        raise InputError(f"--level (level=) must lie between 0.5 and 0.999, not {level!r}.")
    for name, value in ("lags", lags), ("seed", seed):
        if value is not None:
            require_whole(value, f"--{name} ({name}=)", 0)
    if cluster is not None and (time is not None or lags is not None):
        raise InputError(
            "--cluster (cluster=) cannot go with --time or --lags (time=, lags=). Use --cluster "
            "if the groups are independent of one another, whatever happens over time within each; "
            "use --time if they share shocks, since cases at one time may then be dependent too."
        )


def _check_size(cases: Cases) -> None:
    count = len(cases.forecasts)
    if not 2 <= count <= MOST_FORECASTERS:
        raise InputError(
            f"A comparison takes from 2 to {MOST_FORECASTERS} forecasters, but there "
            f"{'is only' if count == 1 else f'are {count:,}:'} "
            f"{listing(map(repr, cases.forecasts))}. Choose them with --forecast (forecast=), or "
            "with --forecaster and --case in a long table; propriety score (pr.evaluate) takes "
            "any number."
        )
    size = _BYTES_A_FORECAST * count * len(cases) * max(len(_codes(cases)), 1)
    require_memory(size, f"Comparing {count} forecasters on {len(cases):,} cases")


def _influence(
    first: Floats, second: Floats, mean_first: float, mean_second: float, share: Floats
) -> tuple[float, float, Floats | None]:
    """The mean difference, a unit, and each case's influence in that unit if the cases vary.

    Working in units of the largest influence keeps squares from overflowing or vanishing.
    """
    if math.isinf(mean_first) or math.isinf(mean_second):
        return mean_first - mean_second, math.nan, None
    differences = first - second
    if (np.abs(differences) <= _ROUNDING * np.abs(first)).all():
        return 0.0, 0.0, None
    difference = float((share * differences).sum())
    differences -= difference
    differences *= share
    unit = float(np.abs(differences).max())
    if unit <= _ROUNDING * abs(difference) * share.max():
        return difference, math.nan, None
    return difference, unit, differences / unit


def _test(
    difference: float, unit: float, influence: Floats | None, design: Dependence, level: float
) -> dict[str, Any]:
    se = unit if influence is None else unit * math.sqrt(design.variance(influence))
    if influence is not None and se <= _ROUNDING * unit:  # Every cluster has the same mean.
        difference = difference if abs(difference) > _ROUNDING * unit else 0.0
        se = math.nan if difference else 0.0
    statistic = difference / se if se else 0.0
    margin = se * design.critical((1 - level) / 2)
    return {
        "difference": difference,
        "se": se,
        "lower": difference - margin,
        "upper": difference + margin,
        "statistic": statistic,
        "p_value": design.p_value(statistic),
    }


def _codes(cases: Cases) -> range:
    """The outcomes that get curves."""
    count = len(cases.labels)
    return range(1, 2) if cases.binary else range(count * (count <= MOST_OUTCOMES_WITH_CURVES))


def _standings(
    cases: Cases, share: Floats, design: Dependence, level: float, seed: int | None
) -> dict[Any, Standing]:
    codes = _codes(cases)
    # The outcomes divide the chance of error between them, so that all bands hold together.
    return {
        cases.labels[code]: Standing.of(
            cases, code, share, design, 1 - (1 - level) / len(codes), seed
        )
        for code in codes
    }


def _untested(
    cases: Cases, rule: Rule, scores: dict[str, Floats], pairs: Sequence[Pair]
) -> list[str]:
    notes = [
        f"{name} has an infinite {rule.name} score on {cases.places[name].where(bad)}, having "
        "given no chance to what happened, so its differences cannot be tested. Use a bounded "
        "rule such as --rule brier (rule=), or move forecasts off 0 and 1 with --clip EPS (clip=)."
        for name, each in scores.items()
        if (bad := np.isinf(each)).any()
    ]
    steady = [f"{p.a} - {p.b}" for p in pairs if math.isfinite(p.difference) and math.isnan(p.se)]
    if steady:
        notes.append(
            f"There is no test of {listing(steady)}: the difference never varies, so these cases "
            "cannot show how noisy it is."
        )
    return notes


def _few_units(design: Dependence) -> str | None:
    if design.units >= _FEW_UNITS:
        return None
    return (
        f"The standard errors rest on only {plural(design.units, design.noun)}, so the p-values "
        "and bands are rough."
    )


def _no_curves(cases: Cases) -> str | None:
    if _codes(cases):
        return None
    return (
        f"With more than {MOST_OUTCOMES_WITH_CURVES} outcomes there are no curves. To compare on "
        "one outcome against the rest, name it with --event (event=)."
    )
