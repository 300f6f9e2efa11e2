"""Whether to defer to a forecaster: reflection and simple trust."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Literal

import numpy as np

from propriety._base.errors import InputError, listing, plural
from propriety._base.result import Grid, Record, Result, result
from propriety._base.types import Floats
from propriety.data.alignment import check_indexes
from propriety.decisions.deference import significance as tests
from propriety.forecasts.inputs.request import Request
from propriety.forecasts.reliability.tally import Tally
from propriety.rules import inputs
from propriety.rules.base import Rule
from propriety.rules.binary import threshold
from propriety.rules.spelling import as_rule

# A table's entries are rounded, as 1/15 is, so an equality may miss by this share of x or 1 - x.
_ROUNDING = 1e-9
_MOST_SHOWN = 25


@result
class Trust(Result):
    """How far to defer to a forecaster A about an event X. See ``trust``.

    Attributes:
        reflects: Whether P(X | A = x) = x for every x. From data: whether that passes its test.
        simply_trusts: Whether P(X | A ≥ x) ≥ x and P(X | A ≤ x) ≤ x for every x. From data,
            likewise.
        witness: If simple trust fails, a threshold rule under which the base rate beats A.
        base_rate: P(X).
        tally: The weights of X and of not X at each value of A.
        n: The number of cases; None for a table, as are the three below.
        level: The least share of samples in which a true statement passes.
        p_reflects: The p-value of reflection.
        p_simply_trusts: The p-value of simple trust.
        dropped: The number of rows that were left out.
    """

    reflects: bool
    simply_trusts: bool
    witness: Rule | None
    base_rate: float
    tally: Tally
    n: int | None = None
    level: float | None = None
    p_reflects: float | None = None
    p_simply_trusts: float | None = None
    dropped: int = 0

    def expected_scores(self, rule: Rule | str) -> tuple[float, float]:
        """The expected score of the forecaster, and that of always forecasting the base rate."""
        rule, weights = as_rule(rule), np.column_stack([self.tally.nonevents, self.tally.events])
        share, x = weights.sum(axis=1), self.tally.values
        scores = rule.expected_score(weights / share[:, None], np.column_stack([1 - x, x]))
        alone = rule.entropy([1 - self.base_rate, self.base_rate])
        return float(share @ scores / share.sum()), float(alone)

    def records(self) -> Sequence[Record]:
        """For each forecast x, its probability and the chance of X given A = x, ≥ x and ≤ x."""
        weight = self.tally.events + self.tally.nonevents
        columns = {
            "forecast": self.tally.values,
            "probability": weight / weight.sum(),
            "chance": self.tally.events / weight,
            "chance_at_least": _rates(self.tally, upper=True)[0],
            "chance_at_most": _rates(self.tally, upper=False)[0],
        }
        table = np.column_stack(list(columns.values()))
        return [dict(zip(columns, row, strict=True)) for row in table.tolist()]

    def _verdicts(self) -> list[str]:
        if self.n is None:
            if self.reflects:
                return ["You reflect the forecaster, and so simply trust them."]
            if self.simply_trusts:
                return ["You simply trust the forecaster, but do not reflect them."]
            return ["You neither simply trust nor reflect the forecaster."]
        trusts, reflects = (
            "consistent with" if passed else "evidence against"
            for passed in (self.simply_trusts, self.reflects)
        )
        return [
            f"The record of {plural(self.n, 'case')} is {trusts} simple trust "
            f"(p = {self.p_simply_trusts:.2g}), and {reflects} reflection "
            f"(p = {self.p_reflects:.2g}).",
            "The tests assume that the cases are independent.",
        ]

    def summary(self) -> Sequence[str | Grid]:
        parts: list[str | Grid] = [*self._verdicts()]
        if self.witness is not None:
            theirs, own = self.expected_scores(self.witness)
            parts.append(
                f"Under {self.witness.name} the base rate of {self.base_rate:.6g} loses {own:.6g}, "
                f"and the forecaster {theirs:.6g}."
            )
        elif self.n is None:
            parts.append(f"No proper rule prefers the base rate of {self.base_rate:.6g} to them.")
        return parts + ([Grid(self.records())] if len(self.tally) <= _MOST_SHOWN else [])

    def to_dict(self) -> dict[str, Any]:
        keys = [field.name for field in fields(self) if field.name not in ("notes", "tally")]
        witness = None if self.witness is None else self.witness.name
        return {key: getattr(self, key) for key in keys} | {"witness": witness}


def _rates(tally: Tally, *, upper: bool) -> tuple[Floats, Floats]:
    """The chance of X given A ≥ x, or given A ≤ x, at each x; and the weight of that condition."""
    step = -1 if upper else 1
    events = tally.events[::step].cumsum()[::step]
    weight = events + tally.nonevents[::step].cumsum()[::step]
    return events / weight, weight


def _allowance(x: Floats) -> Floats:
    return np.asarray(_ROUNDING * np.minimum(x, 1 - x) + 4 * np.spacing(x))


def _failures(tally: Tally) -> Floats:
    """How much each condition of simple trust fails by, in loss: (A ≤ x then A ≥ x, value)."""
    x, gaps = tally.values, []
    for upper in (False, True):
        rate, weight = _rates(tally, upper=upper)
        gap = x - rate if upper else rate - x
        gaps.append(np.where(gap > _allowance(x), gap * weight, 0.0))
    return np.array(gaps)


def _witness(tally: Tally, upper: bool, index: int) -> Rule:
    """A threshold between a forecast and the chance that contradicts it, in few digits.

    If the chance given A ≥ x is below x, then just under x acting on A loses more than never
    acting. If the chance given A ≤ x is above x, then just over x it loses more than always acting.
    """
    x, rate = np.pad(tally.values, 1, constant_values=(0, 1)), _rates(tally, upper=upper)[0][index]
    low, high = (
        (max(rate, x[index]), x[index + 1]) if upper else (x[index + 1], min(rate, x[index + 2]))
    )
    middle = (low + high) / 2
    shorter = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return threshold(next((q for q in shorter if abs(q - middle) < (high - low) / 4), low))


def _base_rate(tally: Tally) -> float:
    return float(tally.events.sum() / (tally.events.sum() + tally.nonevents.sum()))


def _from_table(forecast: Any, chance: Any, probability: Any) -> Trust:
    check_indexes(forecast, chance, probability)
    x, given = inputs.probabilities(forecast, "forecast"), inputs.probabilities(chance, "chance")
    share = inputs.shares(probability, "probability")
    if not x.shape == given.shape == share.shape:
        raise InputError(
            "forecast, chance and probability need an entry for each row of the table, but their "
            f"shapes are {x.shape}, {given.shape} and {share.shape}."
        )
    weight = np.append(share * (1 - given), share * given)
    happened, possible = np.repeat([False, True], len(x)), weight > 0
    tally = Tally.of(happened[possible], np.tile(x, 2)[possible], weight[possible])
    failures = _failures(tally)
    side, index = divmod(int(failures.argmax()), len(tally))
    misses = np.abs(tally.events / (tally.events + tally.nonevents) - tally.values)
    trusts = not failures.any()
    return Trust(
        reflects=trusts and bool((misses <= _allowance(tally.values)).all()),
        simply_trusts=trusts,
        witness=None if trusts else _witness(tally, bool(side), index),
        base_rate=_base_rate(tally),
        tally=tally,
    )


def _from_cases(request: Request, data: Any, level: float, seed: int | None) -> Trust:
    inputs.require_level(level)
    cases = request.read(data)
    if len(cases.forecasts) > 1 or not cases.binary:
        raise InputError(
            f"Trust is in one forecaster of one event, but here are {listing(cases.forecasts)} on "
            f"the outcomes {listing(cases.labels)}. Choose with forecast= and event=."
        )
    tally = cases.tally(next(iter(cases.forecasts)))
    p_reflects = tests.reflection(tally, np.random.default_rng(seed))
    p_trusts, upper, index = tests.simple_trust(tally)
    # Reflection implies simple trust, so evidence against trust must count against reflection too.
    p_trusts = max(p_trusts, p_reflects)
    least = round(1 - level, 12)
    return Trust(
        reflects=p_reflects > least,
        simply_trusts=p_trusts > least,
        witness=None if p_trusts > least else _witness(tally, upper, index),
        base_rate=_base_rate(tally),
        tally=tally,
        n=len(cases),
        dropped=cases.left_out,
        level=level,
        p_reflects=p_reflects,
        p_simply_trusts=p_trusts,
        notes=cases.all_notes,
    )


def trust(
    forecast: Any,
    chance: Any = None,
    probability: Any = None,
    *,
    outcome: Any = None,
    data: Any = None,
    frequency: Any = None,
    event: Any = None,
    labels: Sequence[Any] | None = None,
    level: float = 0.95,
    seed: int | None = 0,
    invalid: Literal["refuse", "drop"] = "refuse",
) -> Trust:
    """Whether you reflect a forecaster A of an event X, and whether you simply trust them.

    You reflect A if P(X | A = x) = x for every x. You simply trust A if P(X | A ≥ x) ≥ x and
    P(X | A ≤ x) ≤ x for every x, which holds exactly when no proper rule expects your own P(X) to
    score better than A.

    With ``chance`` and ``probability`` the verdicts are exact. With ``outcome`` they are tests on
    independent cases, which a calibrated forecaster passes with probability at least ``level``.

    Args:
        forecast: The values that A can take; or with ``outcome``, A's forecast in each case.
        chance: P(X | A = x) for each value.
        probability: P(A = x) for each value.
        outcome: What happened in each case. It, ``data``, ``event``, ``labels`` and ``invalid``
            are as in ``evaluate``.
        data: A table, if the inputs name its columns.
        frequency: How many times each case occurred.
        event: The outcome that is forecast.
        labels: The outcomes' names.
        level: One less the tests' size.
        seed: Fixes the simulation behind the test of reflection.
        invalid: ``"drop"`` drops and counts the rows that would be refused.

    Examples:
        >>> found = trust([0.75, 0.25], chance=[0.7, 0.25], probability=[0.5, 0.5])
        >>> found.reflects, found.simply_trusts, found.witness
        (False, False, <Rule threshold:0.72>)
    """
    if outcome is not None and chance is None and probability is None:
        request = Request(
            outcome, forecast, None, labels, event, frequency=frequency, invalid=invalid
        )
        return _from_cases(request, data, level, seed)
    if (
        any(x is not None for x in (outcome, data, frequency))
        or chance is None
        or probability is None
    ):
        raise InputError(
            "Give a table, as trust(forecast, chance, probability), or cases, as "
            "trust(forecast, outcome=outcome)."
        )
    return _from_table(forecast, chance, probability)
