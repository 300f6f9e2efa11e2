"""A site's log-weights given its neighbours, under each coding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from propriety._base.threads import require_memory
from propriety._base.types import Floats
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block, Cliques
from propriety.models.fields.lattice.terms import Terms
from propriety.rules.base import Rule
from propriety.rules.simplex import logistic


def potentials(coding: str, states: int) -> tuple[Floats, Floats]:
    """The multiple of each field that a state gets, and of a coupling that two states get."""
    if coding == "potts":
        return np.eye(states)[:, 1:], np.eye(states)
    values = np.array([0.0, 1.0] if coding == "01" else [-1.0, 1.0])
    return values[:, None], np.outer(values, values)


def centring(theta: Floats, sources: Floats, reach: Sequence[Any]) -> Floats:
    """(m, couplings): the summed means that a site's neighbours would have if independent."""
    means = logistic(sources @ theta[: sources.shape[1]])[0]
    return np.column_stack([matrix @ means for matrix in reach])


class Conditionals(Block):
    """The full conditionals of the scored sites. The parameters are fields, then couplings."""

    def __init__(self, terms: Terms, rule: Rule, coding: str, centred: bool) -> None:
        m, couplings, states = terms.neighbours.shape
        super().__init__(Rows(np.ones(m), terms.count))
        self.terms, self.rule, self.centred = terms, rule, centred
        single, pair = potentials(coding, states)
        fields = terms.covariates.shape[1] * single.shape[1]
        width = 1 if states == 2 else states
        require_memory(32.0 * m * width * (fields + couplings + width), f"Fitting {m:,} sites")
        if states == 2:  # Log-odds are enough.
            single, pair = np.diff(single, axis=0), np.diff(pair, axis=0)
        own = np.einsum("mc,kr->mkcr", terms.covariates, single).reshape(m, width, fields)
        design = np.concatenate([own, pair @ terms.neighbours.swapaxes(1, 2)], axis=2)
        self.design = design[:, 0] if states == 2 else design

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        if self.centred:
            yield self._centred(theta)
        else:
            yield Cliques(self.rule, self.terms.state, self.design @ theta, self.design)

    def _centred(self, theta: Floats) -> Cliques:
        """Each neighbour counts less its mean under independence, which is not linear in theta."""
        sources, reach = self.terms.sources, self.terms.reach
        fields = sources.shape[1]
        couplings = theta[fields:]
        p, q = logistic(sources @ theta[:fields])
        slopes = sources * (p * q)[:, None]
        jacobian = self.design.copy()
        jacobian[:, fields:] -= centring(theta, sources, reach)
        log_odds = jacobian @ theta
        for coupling, matrix in zip(couplings, reach, strict=True):
            jacobian[:, :fields] -= coupling * (matrix @ slopes)

        def curvature(coefficients: Floats) -> Floats:
            pulled = np.column_stack([matrix.T @ coefficients for matrix in reach])
            own = (slopes.T * (pulled @ couplings) * (q - p)) @ sources
            cross = slopes.T @ pulled
            return -np.block([[own, cross], [cross.T, np.zeros((len(reach), len(reach)))]])

        return Cliques(self.rule, self.terms.state, log_odds, jacobian, curvature=curvature)

    def variability(self, theta: Floats) -> Floats:
        # A site's gradient has mean zero given the rest, so only neighbours are correlated.
        u = self.row_gradients(theta)
        return np.asarray(u.T @ (u * self.terms.count[:, None] + self.terms.pairs @ u))

    def tile_gradients(self, theta: Floats) -> Floats:
        """The summed gradient of each tile that holds a scored site."""
        sums = self.terms.tiles @ self.row_gradients(theta)
        return np.asarray(sums[self.terms.tiles @ self.terms.count > 0])
