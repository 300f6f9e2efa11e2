"""A rule laid out for its user: what it charges, which decisions it weighs, and its entropy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import listing, require_choice
from propriety._base.limits import require_memory
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.types import Floats
from propriety.rules.measure.recovery import Measure
from propriety.rules.protocol import RuleProtocol

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORECASTS = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
_MOST_LEANED_TO = 8
_FLAGS = "proper", "strictly_proper", "differentiable", "convex", "fitting_only"


@result
class Description(Result):
    """What ``Rule.describe`` returns. A rule for any number of outcomes is shown for two.

    Attributes:
        rule: The rule.
        outcomes: The outcomes' names.
        atoms: The stakes at each single threshold; None if the rule has no measure.
    """

    rule: RuleProtocol
    outcomes: tuple[str, ...]
    atoms: dict[float, float] | None

    def along(self, x: Floats, outcome: int = 1) -> tuple[Floats, Floats]:
        """The losses and the entropy of forecasts that give one outcome x, and the rest alike."""
        count = len(self.outcomes)
        require_memory(64 * len(x) * count, f"Describing a rule of {count:,} outcomes")
        p = np.where(np.arange(count) == outcome, x[:, None], (1 - x[:, None]) / (count - 1))
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            losses = self.rule._losses(p)
            return losses, (p * losses).sum(axis=1)

    @property
    def leaned_to(self) -> range:
        """The outcomes whose probability is varied in the table and the plots."""
        count = len(self.outcomes)
        return range(1, 2) if count == 2 else range(min(count, _MOST_LEANED_TO))

    def records(self) -> Sequence[Record]:
        rows: list[Record] = []
        keys = ["forecast", *(f"loss if {name}" for name in self.outcomes), "entropy"]
        for outcome in self.leaned_to:
            table = np.column_stack([_FORECASTS, *self.along(_FORECASTS, outcome)])
            head = {} if len(self.outcomes) == 2 else {"of": self.outcomes[outcome]}
            rows += [head | dict(zip(keys, row, strict=True)) for row in table.tolist()]
        if self.atoms is None or not (density := Measure(self.rule).density(_FORECASTS)).any():
            return rows
        return [{**row, "density": m} for row, m in zip(rows, density.tolist(), strict=True)]

    def _verdict(self) -> str:
        rule = self.rule
        kind = "improper: a forecaster can gain by reporting other than their belief"
        if rule.strictly_proper:
            kind = "strictly proper: only reporting one's belief minimises the expected loss"
        elif rule.proper:
            kind = "proper, but not strictly: forecasts that lead to the same action score the same"
        return f"{rule.name} is {kind}."

    def _uses(self) -> str:
        rule = self.rule
        count = f"{rule.outcomes} outcomes" if rule.outcomes else "any number of outcomes"
        judges = f"It judges forecasts of {count}"
        if rule.fitting_only:
            judges = "It is unbounded below, so it cannot judge forecasts"
        fits = "It cannot fit models"
        if rule.differentiable:
            fits = f"It fits models, and is {'' if rule.convex else 'not '}convex in the log-odds"
        shown = "" if rule.outcomes else " It is shown here for two."
        return f"{judges}. {fits}.{shown}"

    def _actions(self) -> Iterator[str | Grid]:
        everything = list(range(len(self.outcomes)))
        for title, table, order in self.rule._tables(self.rule.name, everything):
            keys = [f"regret if {name}" for name in self.outcomes]
            rows: list[dict[str, Any]] = [
                {"action": action, **dict(zip(keys, row, strict=True))}
                for action, row in zip(table.actions, table.regret[:, order].tolist(), strict=True)
            ]
            if table.outcomes > 2:
                yield Grid(rows, f"Actions in {title}")
                continue
            ends = np.concatenate([[0.0], table.thresholds, [1.0]])
            spans = np.column_stack([ends[:-1], ends[1:]])
            spans = spans if order == everything else 1 - spans[:, ::-1]
            ladder = [
                rows[i] | {"from": low, "to": high}
                for i, (low, high) in zip(table.ladder, spans.tolist(), strict=True)
            ]
            yield Grid(ladder, f"The best action in {title}, by the chance of {self.outcomes[1]}")
            if unused := sorted(set(range(len(rows))) - set(table.ladder.tolist())):
                yield f"No forecast calls for {listing(repr(table.actions[i]) for i in unused)}."

    def summary(self) -> Sequence[str | Grid]:
        parts: list[str | Grid] = [self._verdict(), self._uses(), *self._actions()]
        if self.atoms:
            stakes = [{"threshold": q, "stakes": mass} for q, mass in self.atoms.items()]
            parts.append(Grid(stakes, "Thresholds at which the score jumps"))
        title = f"By the forecast chance of {self.outcomes[1]}"
        if len(self.outcomes) > 2:
            title = "By the forecast chance of one outcome, the others being equally likely"
        return [*parts, Grid(self.records(), title)]

    def to_dict(self) -> dict[str, Any]:
        atoms = [{"threshold": q, "stakes": mass} for q, mass in (self.atoms or {}).items()]
        return {
            "rule": self.rule.name,
            **{flag: bool(getattr(self.rule, flag)) for flag in _FLAGS},
            "outcomes": self.outcomes if self.rule.outcomes else None,
            "atoms": None if self.atoms is None else atoms,
            "actions": [grid.rows for grid in self._actions() if isinstance(grid, Grid)],
            "losses": self.records(),
        }

    def plot(self, ax: Axes | None = None, *, kind: str = "losses") -> Axes:
        """Draw the rule's ``"losses"``, its ``"measure"`` or its ``"entropy"``."""
        from propriety.rules import plots

        kinds = {"losses": plots.losses, "measure": plots.measure, "entropy": plots.entropy}
        require_choice("kind", kind, kinds)
        return kinds[kind](self, ax)

    def pictures(self) -> Sequence[Picture]:
        captions = {
            "losses": "Losses: what each forecast is charged.",
            "measure": "Measure: how much weight the decision at each threshold gets.",
            "entropy": "Entropy: the expected loss of a forecast that is the true chance.",
        }
        return [
            Picture(caption, partial(self.plot, kind=kind), (4.6, 3.4))
            for kind, caption in captions.items()
            if kind != "measure" or self.atoms is not None
        ]


def describe(rule: RuleProtocol) -> Description:
    """See ``Rule.describe``."""
    count = rule.outcomes or 2
    plain = ("no event", "event") if count == 2 else tuple(f"outcome {i}" for i in range(count))
    atoms = Measure(rule).atoms if rule.proper and count == 2 else None
    return Description(rule=rule, outcomes=rule.labels or plain, atoms=atoms, notes=rule.notes)
