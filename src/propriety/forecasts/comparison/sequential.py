"""A comparison that may be looked at, saved and continued at any time."""

from __future__ import annotations

import dataclasses
import itertools
import math
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import InputError, listing, plural
from propriety._base.result import Grid, Picture, result
from propriety._base.types import Array, Floats, Ints
from propriety.fitting.dependence import holm
from propriety.fitting.means import Sample
from propriety.forecasts.comparison import diagnosis, evalues, text
from propriety.forecasts.comparison.pairs import Pair, Tested, groups_of, widest_gap
from propriety.forecasts.inputs.cases import Cases
from propriety.forecasts.inputs.choice import moments, no_better_than_chance
from propriety.forecasts.inputs.text import choices
from propriety.rules.base import Rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LOOKS = 400  # The history keeps this many steps, evenly spread, for the plot.
# One-step forecasts of daily solar flares have errors of autocorrelation 0.1 to 0.5, and the best
# of any two is under this. Overlap gives every forecaster such errors.
_OVERLAP = 0.4
_FEWEST_RECOGNISED = 10  # Fewer cases may repeat the last ones by chance.
_REFUSED = {
    "weight": "the range of weights to come is not known. Put the stakes in a decision file",
    "cluster": "it needs no independence. Give --time COL (time=), which pools each time's cases",
    "frequency": "repeated rows have no order. Give --time COL (time=) as well",
    "at": "it draws no curves. To watch one threshold, give --rule threshold:Q (rule=)",
    "thresholds": "it draws no curves. To watch one threshold, give --rule threshold:Q (rule=)",
}


def check_options(**given: bool) -> None:
    """Refuse the options that a sequential comparison has no use for."""
    for name in filter(given.get, _REFUSED):
        raise InputError(f"--sequential cannot go with --{name} ({name}=): {_REFUSED[name]}.")


@result
class SequentialComparison(Tested):
    """Who has forecast better so far. ``update`` adds cases, and ``pr.save`` keeps the state.

    A step is one case, or the mean of the cases that share a time. Sums are in units of ``gap``.

    Attributes:
        forecasters: Their names.
        labels: The outcomes' names.
        lags: How many later forecasts are made before an outcome is known.
        gap: The most by which two scores of one case can differ.
        n: The number of cases so far.
        dropped: The number of rows that the last update left out.
        steps: The steps at which the history was kept. The last is the present.
        times: Their times, if the cases have any.
        totals: At those steps, each forecaster's summed score.
        spreads: At those steps, each pair's sum of squared surprises.
        recent: The totals at each of the last ``lags + 1`` steps.
        last_added: The number and checksum of the last cases added, if they had no times.
        choices: What is said of the columns that were chosen.
    """

    forecasters: tuple[str, ...]
    labels: tuple[Any, ...]
    lags: int
    gap: float
    n: int = 0
    dropped: int = 0
    steps: Ints
    times: Array | None = None
    totals: Floats
    spreads: Floats
    recent: Floats
    last_added: tuple[int, int] = (0, 0)
    choices: tuple[str, ...] = ()

    @cached_property
    def scores(self) -> dict[str, float]:
        """Each forecaster's mean score over the steps so far."""
        means = self.gap * self.totals[-1] / self.steps[-1]
        return dict(zip(self.forecasters, means.tolist(), strict=True))

    def _interval(self, total: Floats, spread: Floats, steps: Array) -> list[Floats]:
        """The mean difference and its interval, in the rule's units."""
        margin = evalues.margin(spread, 1 - self.level, self.lags + 1)
        return [self.gap * np.clip((total + x) / steps, -1, 1) for x in (0, -margin, margin)]

    @cached_property
    def pairs(self) -> tuple[Pair, ...]:
        """Every pair. Its interval holds at every look, and its p-value is 2/``e_value``."""
        first, second = np.triu_indices(len(self.forecasters), 1)
        total, spread = self.totals[-1, first] - self.totals[-1, second], self.spreads[-1]
        log_e = evalues.log_e_value(total, spread, 1 - self.level, self.lags + 1)
        e = np.exp(np.minimum(log_e, 700.0))  # More would overflow.
        p = np.minimum(2 / e, 1.0)
        columns = np.transpose([*self._interval(total, spread, self.steps[-1]), p, holm(p), e])
        keys = "difference", "lower", "upper", "p_value", "p_adjusted", "e_value"
        couples = itertools.combinations(self.forecasters, 2)
        return tuple(
            Pair(a=a, b=b, **dict(zip(keys, row, strict=True)))
            for (a, b), row in zip(couples, columns.tolist(), strict=True)
        )

    @property
    def assumption(self) -> str:
        """What the intervals hold for."""
        return text.sequential_assumption(self)

    def history(self, a: str, b: str) -> tuple[Ints, Floats, Floats, Floats]:
        """At up to 400 past steps: the step, ``a``'s mean score less ``b``'s, and its interval."""
        self._require_pair(a, b)
        i, j = self.forecasters.index(a), self.forecasters.index(b)
        place = [{pair.a, pair.b} for pair in self.pairs].index({a, b})
        total = self.totals[:, i] - self.totals[:, j]
        difference, lower, upper = self._interval(total, self.spreads[:, place], self.steps)
        return self.steps, difference, lower, upper

    def update(self, outcome: Any, forecast: Any = None, **options: Any) -> SequentialComparison:
        """The comparison with these further cases, given as to ``compare``. This one is unchanged.

        With ``time``, cases up to the last time seen are left out, so the whole of a growing table
        may be given each time.
        """
        from propriety.forecasts.comparison.pairwise import compare

        own = {"level": self.level, "by": list(self.by) if "data" in options and self.by else None}
        return compare(outcome, forecast, self.rule, sequential=self, **own | options)

    def _advanced(self, scores: Floats, time: Array | None) -> SequentialComparison:
        """The state after cases with these scores (cases, forecasters), in units of ``gap``."""
        count = len(scores)
        scores, time = _pooled(scores, time)
        before = int(self.steps[-1]) if self.n else 0
        steps = before + np.arange(1, len(scores) + 1)
        totals = np.vstack([self.recent, self.recent[-1] + scores.cumsum(axis=0)])
        # A surprise is a score's distance from the mean of those that were known when it was made.
        known = np.maximum(steps - 1 - self.lags, 1)
        surprises = np.ascontiguousarray((scores - totals[: len(steps)] / known[:, None]).T)
        stride = 2 ** max(math.ceil(math.log2(steps[-1] / _MOST_LOOKS)), 0)
        old = (self.steps % stride == 0) | (self.steps == 1)
        new = (steps % stride == 0) | (steps == 1) | (steps == steps[-1])
        couples = itertools.combinations(surprises, 2)
        spreads = np.transpose([np.square(a - b).cumsum()[new] for a, b in couples])
        if time is not None:
            time = time[new] if self.times is None else np.append(self.times[old], time[new])
        return dataclasses.replace(
            self,
            n=self.n + count,
            steps=np.append(self.steps[old], steps[new]),
            times=time,
            totals=np.vstack([self.totals[old], totals[self.lags + 1 :][new]]),
            spreads=np.vstack([self.spreads[old], spreads + self.spreads[-1:].sum(axis=0)]),
            recent=totals[-self.lags - 1 :].copy(),
        )

    def to_dict(self) -> dict[str, Any]:
        own = {"dropped": self.dropped, "steps": int(self.steps[-1]), "lags": self.lags}
        return super().to_dict() | own | {"assumption": self.assumption}

    def summary(self) -> Sequence[str | Grid]:
        return list(text.sequential_summary(self))

    def plot(self, ax: Axes | None = None, *, a: str | None = None, b: str | None = None) -> Axes:
        """Draw ``a``'s mean score less ``b``'s over time; by default, those of the best two."""
        from propriety.forecasts.comparison.plots import draw_looks

        a = a or next(name for name in self.ranking if name != b)
        return draw_looks(self, a, b or next(name for name in self.ranking if name != a), ax)

    def pictures(self) -> Sequence[Picture]:
        from propriety.forecasts.comparison.plots import looks

        return [looks(self)]


def _pooled(values: Floats, time: Array | None) -> tuple[Floats, Array | None]:
    """The mean of the rows (cases, columns) that share each time, in order; and the times."""
    if time is None:
        return values, None
    times, step, sizes = np.unique(time, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(step, column) / sizes for column in values.T]), times


def _started(cases: Cases, rule: Rule, level: float, lags: int) -> SequentialComparison:
    """The state before any case."""
    gap, count = widest_gap(cases.matched(rule), len(cases.labels)), len(cases.forecasts)
    if math.isinf(gap):
        raise InputError(
            f"--sequential needs a bounded rule, and the {rule.name} score of one case has no "
            "bound. Use brier, spherical, threshold:Q or a decision file (--rule, rule=)."
        )
    if lags > 10**6:
        raise InputError(
            f"--lags (lags=) can be at most 1,000,000 with --sequential, not {lags:,}."
        )
    return SequentialComparison(
        rule=rule,
        level=level,
        by=groups_of(cases)[0],
        forecasters=tuple(cases.forecasts),
        labels=cases.labels,
        lags=lags,
        gap=gap or 1.0,
        steps=np.zeros(0, np.intp),
        totals=np.zeros((0, count)),
        spreads=np.zeros((0, math.comb(count, 2))),
        recent=np.zeros((lags + 1, count)),
    )


def _require_same(
    state: Any, fresh: SequentialComparison, cases: Cases, time: Array | None
) -> None:
    """Refuse to continue a comparison under other settings."""

    def settings(one: SequentialComparison, times: Array | None) -> dict[str, Any]:
        kind = "none" if times is None else "dates" if times.dtype.kind == "M" else "numbers"
        return {
            "forecasters": sorted(one.forecasters),
            "outcomes": list(one.labels),
            "--rule": one.rule.name,
            "--level": one.level,
            "--lags": one.lags,
            "--by": list(one.by),
            "--time": kind,
        }

    then, now = settings(state, state.times), settings(fresh, time)
    changes = [f"{name} {then[name]}, not {now[name]}" for name in then if then[name] != now[name]]
    if not changes and (_probed(state.rule, cases) != _probed(fresh.rule, cases)).any():
        changes = ["another table of decisions"]
    if changes:
        raise InputError(
            f"The comparison so far has {listing(changes)}. Give the same options as before, or "
            "start a new one."
        )


def _probed(rule: Rule, cases: Cases) -> Floats:
    """A rule's losses on fixed forecasts, which tell two decision files of one name apart."""
    forecasts = np.random.default_rng(0).dirichlet(np.ones(len(cases.labels) or 3), 200)
    return cases.matched(rule)._losses(forecasts)


def _require_one_step(
    cases: Cases, scores: Floats, time: Array | None, suspects: Sequence[diagnosis.Suspect]
) -> list[str]:
    """Refuse forecasts that seem to overlap, or to come in batches; note weaker signs of it."""
    # The mid-point of the outcome's PIT, less 1/2, is half of y - p when there are two outcomes.
    pits = (cases.forecast(name).pit(cases.outcome) for name in cases.forecasts)
    errors = _pooled(np.column_stack([below + own / 2 for below, own in pits]), time)[0]
    errors -= errors.mean(axis=0)
    power = np.square(errors).sum(axis=0)
    rho = float(((errors[1:] * errors[:-1]).sum(axis=0) / np.maximum(power, 1e-12)).min())
    if rho > max(_OVERLAP, 3 / math.sqrt(len(errors))):
        raise InputError(
            f"The forecasts seem to overlap: every forecaster's errors have an autocorrelation of "
            f"{rho:.2f} or more. If they are made h steps ahead, give --lags h-1 (lags=), which is "
            "0 if each outcome was known before the next forecasts. If the rows are not in order "
            "of time, give --time COL (time=)."
        )
    if time is not None:
        suspects = [diagnosis.Suspect("rows")]
    steps = _pooled(scores, time)[0]
    leader, *others = steps.mean(axis=0).argsort()[:9]
    samples = [Sample.of(steps[:, leader] - steps[:, other]) for other in others]
    signs = diagnosis.undeclared(samples, suspects, [], np.full(len(steps), 1 / len(steps)))
    for sign in signs:
        shared = sign.unit is not None and sign.unit.max() < len(steps) / 2
        if shared:
            raise InputError(text.alike_together(sign))
    return text.overlap_note(signs)


def _checksum(scores: Floats) -> tuple[int, int]:
    return len(scores), zlib.crc32(scores.tobytes())


def continued(
    earlier: SequentialComparison | None,
    cases: Cases,
    rule: Rule,
    level: float,
    lags: int | None,
    suspects: Sequence[diagnosis.Suspect] | None,
) -> SequentialComparison:
    """An earlier comparison, or else a new one, with these cases added.

    A new one looks for overlap among the ``suspects``, unless those are None.
    """
    if earlier is not None and not isinstance(earlier, SequentialComparison):
        raise InputError(
            f"Only a sequential comparison can be continued, not a {type(earlier).__name__}."
        )
    fresh = _started(cases, rule, level, earlier.lags if earlier and lags is None else lags or 0)
    state, matched = earlier or fresh, cases.matched(rule)
    time = None if cases.rows is None else cases.rows.time
    notes, dropped = [*cases.all_notes, *matched.notes], cases.left_out
    doubtful = no_better_than_chance(moments(cases)) if earlier is None else ()
    chosen = choices(cases.chosen, doubtful, cases.labels, cases.order_used(rule))
    if earlier is not None:
        _require_same(earlier, fresh, cases, time)
    if time is not None and state.times is not None and (seen := time <= state.times[-1]).any():
        cases, time, count = cases.take(np.flatnonzero(~seen)), time[~seen], int(seen.sum())
        notes.append(
            f"Left out {plural(count, 'case')} at or before the last time already counted."
        )
        dropped += count
    if len(cases):
        scores = np.column_stack([cases.scores(x, matched) for x in state.forecasters]) / state.gap
        if not (np.ptp(scores, axis=1) <= 1 + 1e-9).all():
            raise InputError(
                f"--sequential needs scores that differ by at most {state.gap:g}, the range found "
                f"for {rule.name}, but some of these differ by more. Use --rule brier (rule=)."
            )
        head = scores[: state.last_added[0]]
        if (
            len(head) >= _FEWEST_RECOGNISED
            and _checksum(head) == state.last_added
            and (head != head[0]).any()
        ):
            raise InputError(
                f"These cases begin with the {len(head):,} that were added last, which would count "
                "twice. Give only new cases; or start again with --time COL (time=), which lets a "
                "growing table be given whole."
            )
        if earlier is None and suspects is not None:
            notes += _require_one_step(cases, scores, time, suspects)
        groups = dict(state.groups)
        blank = dataclasses.replace(fresh, by=(), forecasters=state.forecasters)
        for key, rows in groups_of(cases)[1].items():
            own = groups.get(key, blank)
            groups[key] = own._advanced(scores[rows], None if time is None else time[rows])
        last = _checksum(scores) if time is None else (0, 0)
        state = dataclasses.replace(state._advanced(scores, time), groups=groups, last_added=last)
    return dataclasses.replace(state, dropped=dropped, choices=tuple(chosen), notes=tuple(notes))
