"""Rows of a network, scored on the cliques in which one variable changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from propriety._core.machine import chunks
from propriety._core.types import Bools, Floats, Ints
from propriety.fitting.blocks import Block, Cliques, Totals
from propriety.fitting.rows import Rows
from propriety.models.networks.data import Coded
from propriety.models.networks.layout import Layout
from propriety.rules.base import NOT_ASKED, Derivatives, Rule

_CELLS = 2**16  # A block's log-odds and their temporaries then stay in a core's cache.


@dataclass(frozen=True, eq=False)
class Family:
    """Variables with the same rule and number of states, which one call can score.

    Attributes:
        features: (variables, K - 1): the features of each.
    """

    rule: Rule
    variables: Ints
    features: Ints


def families(layout: Layout, rules: Sequence[Rule]) -> list[Family]:
    """Group the variables, given the rule of each."""
    members: dict[tuple[int, int], list[int]] = {}
    for variable, rule in enumerate(rules):
        members.setdefault((id(rule), layout.sizes[variable]), []).append(variable)
    return [
        Family(rules[group[0]], np.array(group), layout.starts[group, None] + np.arange(size - 1))
        for (_, size), group in members.items()
    ]


def with_reference(log_odds: Floats) -> Floats:
    """Log-weights of all states, from log-odds against the first."""
    return np.concatenate([np.zeros((*log_odds.shape[:-1], 1)), log_odds], axis=-1)


def scored(rule: Rule, states: Ints, log_odds: Floats, mass: Floats, order: int) -> Derivatives:
    """A rule on m rows of g variables, from their (m, g, K - 1) log-odds and (m, g or 1) mass.

    Returns:
        Each variable's total score (g), and the weighted slopes (m, g, K - 1) and curvatures
        (m, g, K - 1, K - 1) in the log-odds.
    """
    with np.errstate(all="ignore"):  # Solvers step back from overflow.
        if log_odds.shape[-1] == 1:
            score, slope, bend = rule._from_log_odds(states == 1, log_odds[..., 0], order)
            slope, bend = slope[..., None], bend[..., None, None]
        else:
            score, slope, bend = rule._from_log_weights(states, with_reference(log_odds), order)
            slope, bend = slope[..., 1:], bend[..., 1:, 1:] if order > 1 else bend
        return Derivatives(
            (mass * score).sum(axis=0),
            mass[..., None] * slope if order > 0 else NOT_ASKED,
            mass[..., None, None] * bend if order > 1 else NOT_ASKED,
        )


class NetworkBlock(Block):
    """Complete rows of states.

    Args:
        observed: Which cells are data. The others were imputed: they condition their neighbours,
            and are not scored themselves.
    """

    def __init__(
        self,
        codes: Ints,
        rows: Rows,
        layout: Layout,
        rules: Sequence[Rule],
        observed: Bools | None = None,
    ) -> None:
        super().__init__(rows)
        self.codes, self.layout, self.rules, self.observed = codes, layout, rules, observed
        self.design = layout.design(codes)

    def mass(self, variables: Ints | slice = slice(None)) -> Floats:
        """The multiplier of each cell's score, which may broadcast over the variables."""
        mass = self.rows.mass[:, None]
        return mass if self.observed is None else mass * self.observed[:, variables]

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        layout, design = self.layout, self.design.astype(float)
        log_odds = design @ layout.table(theta)
        for variable, rule in enumerate(self.rules):
            own = layout.features(variable)
            index = layout.index[:, own]
            used = index[:, 0] >= 0
            values, jacobian = log_odds[:, own], design[:, used] if order else None
            if index.shape[1] == 1:
                values = values[:, 0]
            else:
                values = with_reference(values)
                if jacobian is not None:
                    picks = np.eye(values.shape[1])[:, 1:, None]
                    jacobian = (picks * jacobian[:, None, None, :]).reshape(*values.shape, -1)
            weight = 1.0 if self.observed is None else self.observed[:, variable].astype(float)
            outcome = self.codes[:, variable]
            yield Cliques(rule, outcome, values, jacobian, index[used].T.ravel(), weight=weight)

    def totals(self, theta: Floats, order: int) -> Totals:
        if order > 1:
            return super().totals(theta, order)
        groups = families(self.layout, self.rules)
        score, slopes, _ = self.expand(self.layout.table(theta), groups, order)
        return Totals(score, self.layout.gather(slopes) if order else NOT_ASKED, NOT_ASKED)

    def expand(
        self, table: Floats, groups: Sequence[Family], order: int
    ) -> tuple[float, Floats, list[Floats]]:
        """The score, its gradient in W, and each family's curvatures, by two matrix products."""
        design, score, bends = self.design.astype(float), 0.0, []
        gradient = np.empty_like(table) if order else NOT_ASKED
        for family in groups:
            columns, shape = family.features.ravel(), (len(design), *family.features.shape)
            log_odds = (design @ table[:, columns]).reshape(shape)
            states, mass = self.codes[:, family.variables], self.mass(family.variables)
            each = scored(family.rule, states, log_odds, mass, order)
            score += float(each.score.sum())
            bends.append(each.hessian)
            if order:
                with np.errstate(all="ignore"):
                    gradient[:, columns] = design.T @ each.gradient.reshape(len(design), -1)
        return score, gradient, bends


def blocks_of(
    piece: Coded, layout: Layout, rules: Sequence[Rule], observed: Bools | None = None
) -> list[NetworkBlock]:
    """Cut rows into blocks, whose size depends on the variables alone."""
    size = max(256, _CELLS // layout.width)
    return [
        NetworkBlock(
            piece.codes[part],
            piece.rows.take(part),
            layout,
            rules,
            None if observed is None else observed[part],
        )
        for part in chunks(len(piece.codes), size)
    ]
