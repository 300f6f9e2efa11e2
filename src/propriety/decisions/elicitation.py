"""Paying for forecasts: what each report earns, and which is best for a belief."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.result import Grid, Record, Result, result
from propriety._base.types import Floats
from propriety.rules import inputs
from propriety.rules.base import Rule
from propriety.rules.simplex import normalised
from propriety.rules.spelling import as_rule

_MOST_OUTCOMES = 100
_MARGIN = 0.01


@result
class Schedule(Result):
    """What a forecaster is paid: ``top - rate * score``. See ``elicit``.

    With two outcomes, a belief or a report is the probability of the event. With more, its last
    axis runs over the outcomes.

    Attributes:
        rule: The rule behind the score.
        reports: The reports that the table lists, a row each.
        top: The pay for a score of 0.
        rate: What each unit of score costs.
    """

    rule: Rule
    reports: Floats
    top: float
    rate: float

    def _distribution(self, values: ArrayLike, name: str) -> Floats:
        return _distribution(values, self.reports.shape[1], name)

    def pay(self, report: ArrayLike) -> Floats:
        """The pay for a report under each outcome, along a last axis."""
        return self.top - self.rate * self.rule.losses(self._distribution(report, "report"))

    def cost(self, belief: ArrayLike, report: ArrayLike) -> Floats:
        """The pay that someone expects to lose by reporting other than their belief.

        It is ``rate`` times the rule's divergence, and is negative only under an improper rule.
        """
        p, q = self._distribution(belief, "belief"), self._distribution(report, "report")
        return self.rate * self.rule.divergence(p, q)

    def best_report(self, belief: ArrayLike) -> Floats:
        """A report with the highest expected pay for one belief.

        Under a proper rule that is the belief, and under a strictly proper one nothing ties with
        it. Under an improper rule it is found by a local search from the best of the belief, the
        listed reports and the certain ones.
        """
        p = self._distribution(belief, "belief")
        if p.ndim != 1:
            raise InputError(f"best_report takes one belief, not {p[..., 0].size:,}.")
        best = p if self.rule.proper else _search(self.rule, p, self.reports)
        return best[1] if len(p) == 2 else best

    def records(self) -> Sequence[Record]:
        count = self.reports.shape[1]
        pays = self.top - self.rate * self.rule.losses(self.reports)
        pays[np.abs(pays) < 1e-14 * abs(self.top)] = 0.0
        names = self.rule.labels or (("no", "yes") if count == 2 else range(count))
        said = ["report"] if count == 2 else [f"report on {name}" for name in names]
        keys = [*said, *(f"pay if {name}" for name in names)]
        table = np.hstack([self.reports[:, -len(said) :], pays])
        return [dict(zip(keys, row, strict=True)) for row in table.tolist()]

    def summary(self) -> Sequence[str | Grid]:
        verdict = "Honesty does not always pay best: the rule is improper."
        if self.rule.strictly_proper:
            verdict = "Reporting one's belief has a higher expected pay than any other report."
        elif self.rule.proper:
            verdict = "No report has a higher expected pay than one's belief, though some tie."
        formula = (
            f"The pay is {self.top:.6g} less {self.rate:.6g} times the {self.rule.name} score."
        )
        return [verdict, formula, Grid(self.records())]


def _distribution(values: ArrayLike, count: int, name: str) -> Floats:
    x = inputs.probabilities(values, name)
    if count == 2:
        return np.stack([1 - x, x], axis=-1)
    if x.shape[-1:] != (count,):
        raise InputError(f"{name} needs {count} probabilities on its last axis, not {x.shape}.")
    return inputs.distribution(x, name)


def _search(rule: Rule, belief: Floats, reports: Floats) -> Floats:
    """The report q that minimises the expected score Σ p(x)·S(x, q), by Nelder and Mead's method.

    Writing q = r²/Σr² lets the search over r be unconstrained and still reach the boundary.
    """
    from scipy.optimize import minimize

    def report(roots: Floats) -> Floats:
        return normalised(roots**2)

    starts = np.vstack([belief, reports, np.eye(len(belief))])
    scores = rule.expected_score(belief, starts)
    start = starts[scores.argmin()]
    found = minimize(
        lambda roots: rule.expected_score(belief, report(roots)),
        np.sqrt(start + 1e-3),
        method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-14, "adaptive": True},
    )
    return report(found.x) if found.fun < scores.min() - 1e-12 * abs(scores.min()) else start


def _menu(count: int, *, bounded: bool) -> Floats:
    """The default reports: tenths for two outcomes, or else steps towards each corner."""
    margin = 0.0 if bounded else _MARGIN
    if count == 2:
        x = np.clip(np.arange(11) / 10, margin, 1 - margin)
        return np.column_stack([1 - x, x])
    leaning = [lean * np.eye(count) + (1 - lean) / count for lean in (0.5, 1 - margin)]
    return np.vstack([np.full(count, 1 / count), *leaning])


def elicit(
    rule: Rule | str, outcomes: int | None = None, *, prize: float = 1.0, reports: Any = None
) -> Schedule:
    """A payment schedule from a rule, scaled so that the listed reports pay from 0 to ``prize``.

    Honesty maximises expected pay, and so suits a forecaster who is neutral to risk. For any
    other, pay in chances of winning a fixed prize.

    Args:
        rule: Any rule.
        outcomes: How many there are; by default the rule's own number, or two.
        prize: The highest pay.
        reports: The reports to list. By default they run from certainty to certainty, or under an
            unbounded rule stop 0.01 short. A report that scores worse than all these pays below 0.

    Examples:
        >>> import propriety as pr
        >>> schedule = pr.decisions.elicit(pr.rules.brier, prize=100)
        >>> schedule.pay(0.5), float(schedule.cost(belief=0.5, report=0.75))
        (array([75., 75.]), 6.25)
    """
    rule = as_rule(rule)
    count = (rule.outcomes or 2) if outcomes is None else outcomes
    inputs.require_whole(count, "outcomes", 2, _MOST_OUTCOMES)
    highest = float(inputs.positive(prize, "prize"))
    bounded = bool(np.isfinite(rule.losses(np.eye(count))).all())
    menu = _menu(count, bounded=bounded)
    if reports is not None:
        menu = _distribution(reports, count, "reports").reshape(-1, count)
    losses = rule.losses(menu)
    if not losses.size or not np.isfinite(losses).all() or losses.min() == losses.max():
        raise InputError(
            f"The reports need finite scores that are not all the same under {rule.name}. List "
            "several, and under an unbounded rule none that gives an outcome probability 0."
        )
    rate = highest / float(np.ptp(losses))
    warning = f"{rule.name} is unbounded: a report more extreme than those listed can pay below 0."
    return Schedule(
        rule=rule,
        reports=menu,
        top=rate * float(losses.max()),
        rate=rate,
        notes=() if bounded else (warning,),
    )
