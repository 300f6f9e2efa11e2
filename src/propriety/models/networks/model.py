"""The network models: their settings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._core.types import Floats
from propriety.fitting.problem import Model, Problem, Rules
from propriety.fitting.result import Fit
from propriety.fitting.rows import Weighting
from propriety.models.networks.block import blocks_of
from propriety.models.networks.data import read
from propriety.models.networks.layout import Layout
from propriety.models.networks.tallies import Tallies, require_variation, tally
from propriety.rules.categorical import log


class NetworkProblem(Problem[Fit]):
    def result(self, **fields: Any) -> Fit:
        return Fit(**fields)


@dataclass(frozen=True)
class Ising(Model[Fit]):
    """P(x) ∝ exp(Σ h_a·x_a + Σ J_ab·x_a·x_b), on binary columns."""

    columns: Sequence[str] | None = None

    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> Problem[Fit]:
        found = read(
            data, weighting, columns=self.columns, exclude=(), most=2, keep_incomplete=False
        )
        states, rule = found.states, self.one_rule(rule)
        require_variation([name for name, labels in states.items() if len(labels) < 2])
        layout = Layout(np.full(len(states), 2), ~np.eye(len(states), dtype=bool))
        names, start = layout.names(states), np.zeros(layout.size)
        tallies = Tallies(found.pieces.sum(tally, layout), layout, states)
        tallies.require_every_state()
        tallies.require_no_copies(layout.adjacent)
        tallies.require_full_tables(layout.adjacent, "")
        if not rule.convex:
            blocks = found.pieces.map(blocks_of, layout, [log] * len(states))
            start = NetworkProblem(names, start, blocks).solve().estimate
        blocks = found.pieces.map(blocks_of, layout, [rule] * len(states))
        problem = NetworkProblem(names, start, blocks, found.dropped)
        problem.notes += found.notes
        return problem

    def scores(self, data: Any, rule: Rules, fit: Fit) -> Floats:
        raise NotImplementedError
