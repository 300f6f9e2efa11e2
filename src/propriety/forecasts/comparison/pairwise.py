"""Comparing forecasters: tests of their mean scores, and their curves at every threshold."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing
from propriety._base.threads import parallel_map
from propriety._base.types import Floats, Ints
from propriety.data.table import Table
from propriety.fitting.dependence import Dependence, Independent, combined, dependence_of, holm
from propriety.fitting.means import ROUNDING, MeanTest, Sample
from propriety.forecasts.comparison import diagnosis, text
from propriety.forecasts.comparison.diagnosis import Suspect
from propriety.forecasts.comparison.pairs import Pair, groups_of, widest_gap
from propriety.forecasts.comparison.result import Comparison
from propriety.forecasts.curves import curve
from propriety.forecasts.curves.dominance import MurphyDiagram
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.choice import moments, no_better_than_chance
from propriety.forecasts.inputs.keywords import (
    ReadingOptions,
    check_inference,
    reads_forecasts,
)
from propriety.forecasts.inputs.layouts import arranged
from propriety.forecasts.inputs.request import Request, words_of
from propriety.forecasts.inputs.text import doubt
from propriety.rules.base import Rule
from propriety.rules.categorical import brier
from propriety.rules.spelling import as_rule

if TYPE_CHECKING:
    from propriety.forecasts.comparison.sequential import SequentialComparison

MOST_FORECASTERS = 100
MOST_OUTCOMES_WITH_CURVES = 12
_MOST_RIVALS_EXAMINED = 8  # For undeclared dependence, which shows in most pairs if in any.
_MANY_CASES = 20_000  # From here on threads, and knowing the rule's range, save time.


@overload
def compare(
    outcome: Any = ...,
    forecast: Any = ...,
    rule: Rule | str = ...,
    *,
    sequential: Literal[False] = ...,
    **options: Any,
) -> Comparison: ...
@overload
def compare(
    outcome: Any = ...,
    forecast: Any = ...,
    rule: Rule | str = ...,
    *,
    sequential: Literal[True] | SequentialComparison,
    **options: Any,
) -> SequentialComparison: ...
@reads_forecasts  # type: ignore[misc]
def compare(
    outcome: Any = None,
    forecast: Any = None,
    rule: Rule | str = brier,
    *,
    data: Any = None,
    weight: Any = None,
    by: Any = None,
    time: Any = None,
    lags: int | None = None,
    cluster: Any = None,
    independent: bool = False,
    mask: Any = None,
    multilabel: bool | None = None,
    sequential: bool | SequentialComparison = False,
    at: ArrayLike = (),
    thresholds: Sequence[float] | None = None,
    level: float = 0.95,
    seed: int | None = 0,
    **reading: Unpack[ReadingOptions],
) -> Comparison | SequentialComparison:
    """Say which forecaster is better, for which decisions, and how surely.

    On the cases that all of them share, each pair gets a test of equal expected score under
    ``rule``. The Murphy curves, which depend on no rule, give exact dominance, net benefit and who
    is best at each threshold. Bands on their differences hold at all thresholds and for all pairs
    at once. With three or more outcomes the curves are for each outcome against the rest. Curves
    and bands are computed on first use, so do not change the arrays that you gave until then.

    If the rows show dependence that ``time`` or ``cluster`` does not declare, the tests allow for
    it and say so. The arguments not described here are those of ``evaluate``.

    Args:
        outcome: What happened.
        forecast: A mapping from names to forecasts, or names of columns. One forecaster alone is
            compared with always acting and never acting.
        rule: The rule whose mean scores are tested.
        by: One or more columns: also compare within each of their groups.
        time: Each case's date or number in a time series. Cases may share a time, and gaps
            between times are ignored.
        lags: Make the textbook test with Bartlett's weights up to this lag; the default for time
            series holds its level better. With ``sequential``, the number of later forecasts that
            are made before an outcome is known. Without ``time`` the cases must be in order.
        cluster: One or more columns: cases that agree in all of them may be dependent. A list of
            lists, as ``[["station"], ["date"]]``, clusters in several ways at once.
        independent: Look for no undeclared dependence, and make the textbook t test.
        sequential: Give intervals and e-values that hold however often you look. An earlier
            sequential result is continued with these cases.
        at: Thresholds at which to tabulate the loss, net benefit and relative value.
        thresholds: The lowest and highest threshold that the verdict and the plots cover.
        level: The coverage of intervals and bands.
        seed: Fixes the bootstraps behind the bands and the test of very unequal clusters.

    Examples:
        >>> found = compare([1, 0], {"a": [0.6, 0.1], "b": [0.6, 0.3]})
        >>> found.pairs[0].dominant, round(found.pairs[0].difference, 2)
        ('a', -0.04)
    """
    rule = as_rule(rule)
    check_inference(level, seed, lags)
    chosen, span = tuple(curve.thresholds(at).ravel().tolist()), _span(thresholds)
    roles = {"by": by, "time": time, "cluster": cluster}
    roles |= {"multilabel": multilabel, "independent": independent and sequential is False}
    request = Request(outcome, forecast, weight, words=words_of([rule]), **roles, **reading)
    request, data = arranged(*request.flattened(data, mask))
    table = None if data is None else Table.of(data)
    cases = request.read(table)
    _check_size(cases, sequential is not False)
    repeated = request.frequency is not None
    used = [request.outcome, weight, request.frequency, request.forecaster, *cases.forecasts]
    diagnose = not independent and lags is None
    # The points of a grid and the labels of a row stand in an order that is not one of time.
    inferred = cases.rows is not None and time is None and cluster is None
    unordered = repeated or inferred
    suspects = diagnosis.suspects(cases, table, used, repeated=unordered) if diagnose else []
    if sequential is not False:
        from propriety.forecasts.comparison import sequential as looks

        if inferred and request.time is None:
            raise InputError(
                "The labels of one row are forecast together, so --sequential needs a column that "
                "orders the rows: give --time COL (time=)."
            )
        looks.check_options(
            weight=weight is not None,
            cluster=cluster is not None,
            frequency=repeated and request.time is None,
            at=bool(chosen),
            thresholds=thresholds is not None,
        )
        earlier = None if sequential is True else sequential
        return looks.continued(earlier, cases, rule, level, lags, suspects if diagnose else None)
    job = _Job(cases.matched(rule), level, seed, lags, independent, chosen, span)
    found = job.compared(cases, suspects)
    by, members = groups_of(cases)
    groups = {key: job.compared(cases.take(x), found.signs, x) for key, x in members.items()}
    doubtful = no_better_than_chance(moments(cases)) if cases.chosen else ()
    notes = [*cases.all_notes, *doubt(doubtful), *job.rule.notes, *found.notes]
    if not found.standings:
        notes.append(text.no_curves(cases.counts, MOST_OUTCOMES_WITH_CURVES))
    return dataclasses.replace(
        found,
        by=by,
        groups=groups,
        doubtful=doubtful,
        order=cases.order_used(rule),
        notes=tuple(notes),
    )


def _span(thresholds: Sequence[float] | None) -> tuple[float, float]:
    if thresholds is None:
        return 0.0, 1.0
    ends = curve.thresholds(thresholds).ravel().tolist()
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(
            "--thresholds (thresholds=) takes the lowest threshold and then the highest, such as "
            f"0.05,0.35, not {','.join(f'{end:g}' for end in ends) or 'nothing'}."
        )
    return ends[0], ends[1]


def _check_size(cases: Cases, sequential: bool) -> None:
    count, fewest = len(cases.forecasts), 2 if sequential or not _codes(cases) else 1
    if not fewest <= count <= MOST_FORECASTERS:
        raise InputError(
            f"This comparison takes from {fewest} to {MOST_FORECASTERS} forecasters, but there "
            f"{'is only' if count == 1 else f'are {count:,}:'} "
            f"{listing(map(repr, cases.forecasts))}. Choose them with --forecast (forecast=), or "
            "with --forecaster and --case in a long table; propriety score (pr.evaluate) takes "
            "any number."
        )


def _codes(cases: Cases) -> range:
    """The outcomes that get curves."""
    count = len(cases.labels)
    return range(1, 2) if cases.binary else range(count * (count <= MOST_OUTCOMES_WITH_CURVES))


class _Scores:
    """Each forecaster's scores, and the differences of pairs."""

    def __init__(self, cases: Cases, rule: Rule, share: Floats) -> None:
        self.share = None if cases.weight is None else share
        self.each = {name: cases.scores(name, rule) for name in cases.forecasts}
        self.means = {name: self._mean(scores) for name, scores in self.each.items()}
        self._kept: dict[tuple[str, str], Sample | None] = {}

    def _mean(self, scores: Floats) -> float:
        # An infinite score stays so even if its case's share has underflowed to 0.
        if (mean := float(scores.mean())) == math.inf or self.share is None:
            return mean
        return float(np.einsum("i,i", self.share, scores))

    def difference(self, a: str, b: str) -> Sample | None:
        """``a``'s scores less ``b``'s, or None if some are infinite."""
        if (a, b) in self._kept:
            return self._kept[a, b]
        if math.isinf(self.means[a]) or math.isinf(self.means[b]):
            return None
        gaps = self.each[a] - self.each[b]
        close = math.isclose(self.means[a], self.means[b], rel_tol=1e-9)
        if close and (np.abs(gaps) <= ROUNDING * np.abs(self.each[a])).all():
            gaps[:] = 0
        return Sample.of(gaps, self.share)

    def of_leader(self) -> list[Sample]:
        """The leader's differences from its nearest rivals, or its own scores if it has none."""
        names = list(self.each)
        leader, *others = sorted(names, key=self.means.__getitem__)
        if not others and math.isfinite(self.means[leader]):
            return [Sample.of(self.each[leader].copy(), self.share)]
        for other in others[:_MOST_RIVALS_EXAMINED]:
            a, b = sorted([leader, other], key=names.index)
            self._kept[a, b] = self.difference(a, b)
        return [sample for sample in self._kept.values() if sample is not None]


@dataclasses.dataclass(frozen=True)
class _Job:
    """The options that the comparison of all the cases shares with that of each group."""

    rule: Rule
    level: float
    seed: int | None
    lags: int | None
    independent: bool
    at: tuple[float, ...]
    span: tuple[float, float]

    def compared(
        self, cases: Cases, suspects: Sequence[Suspect], group: Ints | None = None
    ) -> Comparison:
        """The comparison of all the cases, which examines the suspects; or of a group of them."""
        share, declared = self._declared(cases, part=group is not None)
        scores = _Scores(cases, self.rule, share)
        ways = [way for way in declared.ways if type(way) is not Independent]
        if group is None and suspects:
            suspects = diagnosis.undeclared(scores.of_leader(), suspects, ways, share)
        extra = [x.way(share, slice(None) if group is None else group) for x in suspects]
        extra = [way for way in extra if way.units > 1]
        design = combined(share, [*ways, *extra]) if extra else declared
        couples = list(itertools.combinations(cases.forecasts, 2))
        tests, notes = self._tests(cases, scores, couples, [declared, design][: 1 + bool(extra)])
        # The outcomes divide the chance of error between them, so that all bands hold together.
        codes = _codes(cases)
        level = 1 - (1 - self.level) / max(len(codes), 1)
        standings = {
            cases.labels[code]: MurphyDiagram(
                cases, code, share, design, level, self.seed, self.span
            )
            for code in codes
        }
        adjusted = holm(np.array([test.p_value for test in tests])).tolist()
        pairs = tuple(
            Pair(
                a=a,
                b=b,
                difference=test.mean,
                se=test.se,
                lower=test.lower,
                upper=test.upper,
                statistic=test.statistic,
                p_value=test.p_value,
                p_adjusted=p,
                _standing=standings[cases.labels[1]] if cases.binary else None,
            )
            for (a, b), test, p in zip(couples, tests, adjusted, strict=True)
        )
        infinite = {x: np.isinf(scores.each[x]) for x in scores.each if math.isinf(scores.means[x])}
        notes += text.untested(cases, self.rule, infinite, pairs)
        notes += text.signs_note(suspects)
        notes += text.little_evidence(design, [test.times for test in tests])
        times = None if cases.rows is None else cases.rows.time
        return Comparison(
            rule=self.rule,
            level=self.level,
            scores=scores.means,
            pairs=pairs,
            standings=standings,
            at=self.at,
            assumption=design.assumption + ("" if times is None else f" {text.time_span(times)}"),
            signs=tuple(suspects),
            cases=cases,
            notes=tuple(notes),
        )

    def _declared(self, cases: Cases, *, part: bool) -> tuple[Floats, Dependence]:
        """Each case's share of the weight, and the dependence that the user declared."""
        n = len(cases)
        if cases.weight is not None:
            share = cases.weight / cases.weight.max()
            share /= share.sum()
        else:
            share = np.broadcast_to(1 / n, n)
            if cases.rows is None and self.lags is None:
                return share, Independent.alike(n)
        return share, dependence_of(cases.rows, share, self.lags, part=part)

    def _tests(
        self,
        cases: Cases,
        scores: _Scores,
        couples: Sequence[tuple[str, str]],
        designs: Sequence[Dependence],
    ) -> tuple[list[MeanTest], list[str]]:
        """Each pair's test under the more cautious design, and a note on textbook tests."""
        textbook, many = self.independent or self.lags is not None, len(cases) >= _MANY_CASES
        gap = widest_gap(self.rule, len(cases.labels)) if textbook or many else math.inf
        disputed = {}

        def test(couple: tuple[str, str]) -> MeanTest:
            a, b = couple
            if (sample := scores.difference(a, b)) is None:
                return MeanTest(scores.means[a] - scores.means[b], *[math.nan] * 5)

            def bounded(design: Dependence) -> MeanTest:
                bounds = lambda: cases.bounds(a, self.rule, less=b)  # noqa: E731
                return sample.test(design, self.level, bounds, span=2 * gap, seed=self.seed)

            if not textbook:
                first, *rest = map(bounded, designs)
                return first.or_wider(rest[0]) if rest else first
            plain, alpha = sample.test(designs[0], self.level), 1 - self.level
            if plain.p_value < alpha and (careful := bounded(designs[0])).p_value >= alpha:
                disputed[couple] = careful
            return plain._replace(lower=max(plain.lower, -gap), upper=min(plain.upper, gap))

        tests = parallel_map(test, couples) if many else list(map(test, couples))
        return tests, text.disputed({x: disputed[x] for x in couples if x in disputed})
