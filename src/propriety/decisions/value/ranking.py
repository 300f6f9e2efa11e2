"""Experiments ranked by their value net of cost."""

from __future__ import annotations

import itertools
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import EstimateError, InputError, listing
from propriety._base.limits import require_memory
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Floats
from propriety.decisions.value.blackwell_order import Blackwell
from propriety.decisions.value.experiments import Experiment, Prior, value
from propriety.rules import inputs
from propriety.rules.base import Rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_EXPERIMENTS = 200
_MOST_ORDERED = 12
_MOST_SECONDS = 60


@result
class Ranking(Result):
    """Experiments from the best to the worst, net of cost. See ``rank_experiments``.

    Attributes:
        rule: The rule that values them.
        prior: The states' probabilities, in the order of each experiment's rows.
        experiments: Each, by name.
        values: What each is worth before its cost.
        costs: What each costs.
        perfect: What knowing the state would be worth, which no experiment can exceed.
        pairs: The Blackwell order of each pair, which depends on neither rule nor cost.
    """

    rule: Rule
    prior: Floats
    experiments: dict[str, Experiment]
    values: dict[str, float]
    costs: dict[str, float]
    perfect: float
    pairs: tuple[Blackwell, ...]

    @property
    def best(self) -> str | None:
        """The experiment of the highest net value, or None if none is worth its cost."""
        name = next(iter(self.values))
        return name if self.values[name] > self.costs[name] * (1 + 1e-12) else None

    @property
    def plan(self) -> list[Record]:
        """The best action with no experiment, and after each signal of the best experiment.

        Signals that call for the same action share a row. It is empty unless the rule holds
        exactly one table of actions.
        """
        tables = list(self.rule._tables("", list(range(len(self.prior)))))
        if len(tables) != 1:
            return []
        ((_, table, order),) = tables
        # The table's columns are in its own order, not in that of the states.
        back = np.argsort(order)
        blind = table.actions[table._choice(self.prior[back])]
        rows: list[Record] = [{"after": "no experiment", "chance": None, "action": blind}]
        if self.best is None:
            return rows
        best = self.experiments[self.best]
        joint = (self.prior[:, None] * best.likelihood).T
        possible = joint.any(axis=1)
        share, signals = joint[possible].sum(axis=1), np.array(best.signals, object)[possible]
        chosen = table._choice(joint[possible][:, back] / share[:, None])
        return rows + [
            {
                "after": f"{self.best}: {listing(signals[chosen == action], 4)}",
                "chance": float(share[chosen == action].sum()),
                "action": table.actions[action],
            }
            for action in dict.fromkeys(chosen.tolist())
        ]

    def records(self) -> Sequence[Record]:
        return [
            {"experiment": name, "value": worth, "cost": cost, "net": worth - cost}
            for (name, worth), cost in zip(self.values.items(), self.costs.values(), strict=True)
        ]

    def summary(self) -> Sequence[str | Grid]:
        rows, priced = self.records(), any(self.costs.values())
        verdict = f"no experiment is worth {'its cost' if priced else 'anything'}."
        if self.best is not None:
            top = rows[0]
            tied = [row["experiment"] for row in rows if row["net"] >= top["net"] * (1 - 1e-9)]
            verdict = (
                f"the best experiment is {self.best}, worth {top['net']:.6g}"
                if len(tied) == 1
                else f"{listing(tied)} are the best experiments, each worth {top['net']:.6g}"
            ) + (" after its cost." if priced else ".")
        parts: list[str | Grid] = [
            f"Under {self.rule.name}, {verdict}",
            f"Knowing the state for certain would be worth {self.perfect:.6g}.",
            Grid(rows),
        ]
        if plan := self.plan:
            parts.append(Grid(plan, "What to do"))
        if self.pairs:
            order = [
                {"a": x.names[0], "b": x.names[1], "never worth less": _never_worse(x)}
                for x in self.pairs
            ]
            parts.append(Grid(order, "In every decision, before cost"))
        return parts + [proof for pair in self.pairs for proof in pair.summary()[1:]]

    def to_dict(self) -> dict[str, Any]:
        rows = zip(self.records(), self.experiments.values(), strict=True)
        return {
            "rule": self.rule.name,
            "states": next(iter(self.experiments.values())).states,
            "prior": self.prior,
            "best": self.best,
            "perfect": self.perfect,
            "experiments": [{**row, "signals": x.names, "repeats": x.repeats} for row, x in rows],
            "plan": self.plan,
            "pairs": [pair.to_dict() for pair in self.pairs],
        }

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each experiment's value as a bar, with its cost marked."""
        from propriety.decisions.value import plots

        return plots.ranking(self, ax)

    def plot_thresholds(self, ax: Axes | None = None) -> Axes:
        """For two states, draw each experiment's value in the decision of every threshold."""
        from propriety.decisions.value import plots

        if len(self.prior) != 2:
            raise InputError(f"Thresholds go with two states, and there are {len(self.prior)}.")
        return plots.values_by_threshold(self, ax)

    def pictures(self) -> Sequence[Picture]:
        height = 1.6 + 0.4 * min(len(self.values), 20)
        bars = Picture("What each experiment is worth.", self.plot, (7.0, height))
        caption = (
            "The value, before cost, in a decision of stakes 1 at each threshold. An experiment "
            "whose curve is nowhere below another's is at least as valuable in every decision."
        )
        return [bars, Picture(caption, self.plot_thresholds)] if len(self.prior) == 2 else [bars]


def _never_worse(pair: Blackwell) -> str:
    return pair.dominant or ("both" if pair.forward.holds else "neither")


def _pairs(chances: Floats, found: dict[str, Experiment]) -> tuple[list[Blackwell], list[str]]:
    pairs, notes, deadline = [], [], time.monotonic() + _MOST_SECONDS
    if len(found) > _MOST_ORDERED:
        notes.append(f"The Blackwell order is given for the best {_MOST_ORDERED} experiments.")
    for a, b in itertools.combinations(list(found.items())[:_MOST_ORDERED], 2):
        if time.monotonic() > deadline:
            notes.append(f"After {_MOST_SECONDS} seconds the remaining pairs were left unordered.")
            break
        try:
            pairs.append(Blackwell.of(chances, a, b))
        except EstimateError as error:
            notes.append(f"{a[0]} and {b[0]} were not put in the Blackwell order. {error}")
    return pairs, notes


def rank_experiments(
    prior: Any,
    experiments: Mapping[str, Any],
    rule: Rule | str,
    costs: Mapping[str, float] | None = None,
    *,
    event: Any = None,
) -> Ranking:
    """Rank experiments by their value less their cost, and put each pair in Blackwell's order.

    Args:
        prior: As in ``value_of_information``.
        experiments: Each one's likelihood, by name.
        rule: The rule that values them.
        costs: By name, in the rule's units. An experiment that is not named is free.
        event: As in ``value_of_information``.

    Examples:
        >>> import propriety as pr
        >>> tests = {"sharp": [[0.9, 0.1], [0.1, 0.9]], "blunt": [[0.7, 0.3], [0.3, 0.7]]}
        >>> pr.decisions.rank_experiments(0.5, tests, pr.rules.brier, {"sharp": 0.15}).best
        'blunt'
    """
    if not isinstance(experiments, Mapping) or not 1 <= len(experiments) <= _MOST_EXPERIMENTS:
        raise InputError(f"Give from 1 to {_MOST_EXPERIMENTS} experiments, each under its name.")
    if unknown := [name for name in costs or () if name not in experiments]:
        raise InputError(f"There are costs for {listing(unknown)}, but no such experiment.")
    found, prices = {}, {}
    for name, likelihood in experiments.items():
        try:
            found[str(name)] = Experiment.of(likelihood)
            cost = inputs.positive((costs or {}).get(name, 0), "Its cost", zero=True)
        except InputError as error:
            raise InputError(f"Experiment {name!r}: {error}") from None
        prices[str(name)] = float(cost)
    belief, rule = Prior.of(prior, list(found.values())).for_rule(rule, event)
    require_memory(80 * len(belief.chances) ** 2, f"Valuing {len(belief.chances):,} states")
    found = {name: one.under(belief) for name, one in found.items()}
    values = {name: value(belief.chances, one.likelihood, rule) for name, one in found.items()}
    order = sorted(found, key=lambda name: prices[name] - values[name])
    found = {name: found[name] for name in order}
    pairs, notes = _pairs(belief.chances, found)
    if any(prices.values()):
        notes.insert(0, f"Costs are taken to be in the units of the rule {rule.name}.")
    return Ranking(
        rule=rule,
        prior=belief.chances,
        experiments=found,
        values={name: values[name] for name in order},
        costs={name: prices[name] for name in order},
        perfect=value(belief.chances, np.eye(len(belief.chances)), rule),
        pairs=tuple(pairs),
        notes=(*rule.notes, *notes),
    )
