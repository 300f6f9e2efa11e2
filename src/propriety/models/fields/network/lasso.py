"""Learning the graph: a lasso path for each variable, cut where the extended BIC is lowest.

For binary variables under the log score this is eLasso, with glmnet's standardisation, penalties
and stopping rule. A neighbour with several features enters as a group. Each point of a path is
predicted from the last, so that most take one pass over the data.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from propriety._base.progress import progress
from propriety._base.types import Bools, Floats, Ints
from propriety.models.fields.network.block import Blocks, NetworkBlock, add_up
from propriety.models.fields.network.conditionals import ConditionalGroup, conditional_groups
from propriety.models.fields.network.layout import NetworkLayout
from propriety.models.fields.network.regressions import Regressions, Standardised
from propriety.rules.base import Rule
from propriety.rules.categorical import log

_PENALTIES = 100
# The violation of the KKT conditions allowed before a point's last step, relative to the penalty.
# It is held to the tighter end while some neighbour is about to enter or leave.
_TOLERANCES = 2e-4, 1e-2
_PATIENCE = 200  # Steps at one penalty.


@dataclass(frozen=True)
class Selection:
    """Each variable's own regression on the others, at its chosen penalty, in the 0/1 coding.

    Attributes:
        intercepts: One a field: IsingFit's thresholds. They belong to no joint model.
        slopes: (features, features), with a row for each response.
        penalty: Each variable's λ, on the scale of its mean score, as in glmnet.
        unfinished: The variables whose path ended early, at a penalty where it did not converge.
    """

    intercepts: Floats
    slopes: Floats
    penalty: Floats
    unfinished: Bools

    def couplings(self, layout: NetworkLayout, combine: str) -> Floats:
        """The mean of each pair's two slopes, where both (``"and"``) or either is not zero."""
        chosen = layout.block_sums(np.abs(self.slopes)) > 0
        edges = chosen & chosen.T if combine == "and" else chosen | chosen.T
        return np.asarray(
            (self.slopes + self.slopes.T) / 2 * edges[np.ix_(layout.owner, layout.owner)]
        )


def select(blocks: Blocks, layout: NetworkLayout, rules: Sequence[Rule], gamma: float) -> Selection:
    """Choose each variable's neighbours among those that the layout allows."""
    count, design = len(layout.sizes), Standardised(blocks, layout)
    table, penalty = np.zeros((layout.width, layout.height)), np.zeros(count)
    unfinished, done = np.zeros(count, bool), 0
    with progress("Learning the graph") as advance:
        for whole in conditional_groups(layout, rules):
            for responses in map(whole.take, whole.batches((layout.height + 1) // 2)):
                paths = _Paths(blocks, responses, design, gamma)
                table[responses.features] = paths.follow()
                penalty[responses.variables] = paths.chosen_penalty
                unfinished[responses.variables] = paths.unfinished
                done += len(responses.variables)
                advance(done / count)
    intercepts = layout.parameters(table.T)[: layout.field_count]
    return Selection(intercepts, table[:, 1 : 1 + layout.width], penalty, unfinished)


class _Paths:
    """The paths of a group of variables. Arrays have a row for each; ``who`` picks some."""

    def __init__(
        self, blocks: Blocks, responses: ConditionalGroup, design: Standardised, gamma: float
    ) -> None:
        self.blocks, self.responses, self.design = blocks, responses, design
        self.fits = fits = Regressions(blocks, responses, design)
        layout, g = design.layout, len(responses.variables)
        self.n, self.everyone = fits.n, np.arange(g)
        self.grouped = layout.width > len(layout.sizes)
        self._solve(self.everyone)
        weights = np.where(fits.weights > 0, fits.weights, np.inf)
        fits.penalty[:] = (fits.norms(fits.gradient) / weights).max(axis=1)
        adjacent = layout.adjacent[responses.variables]
        shortest = np.where(self.n < adjacent @ layout.widths, 1e-2, 1e-4)
        self.shrink = shortest ** (1 / (_PENALTIES - 1))
        self.cost = np.log(self.n)
        self.search_cost = 2 * gamma * np.log(np.maximum(adjacent.sum(axis=1), 1))
        self.null = self._deviance(self.everyone)
        self.deviance, self.best, self.floor = self.null.copy(), self.null.copy(), self._floor()
        self.chosen, self.chosen_penalty = fits.trial.copy(), fits.penalty.copy()
        self.live, self.unfinished = fits.penalty > fits.noise, np.zeros(g, bool)
        self.passed, self.tries = np.ones(g, int), np.zeros(g, int)
        self._move_on(np.flatnonzero(self.live))

    def _solve(self, who: Ints) -> None:
        """Solve in double precision at the present penalties, from the present ``trial``."""
        fits = self.fits
        fits.score[who], fits.age[who] = np.inf, 0
        for _ in range(_PATIENCE // 4):
            if len(who):
                fits.step(who, exact=True)
                who = who[fits.violation[who] > 0.1 * fits.noise[who]]

    def _deviance(self, who: Ints) -> Floats:
        """EBIC is calibrated for the likelihood, so that judges the path of any rule."""
        fits, score = self.fits, self.fits.predicted[who]
        if self.responses.rule != log:
            given = (
                replace(self.responses.take(who), rule=log),
                fits.coefficients(who, fits.trial[who]),
            )
            score = add_up(self.blocks, NetworkBlock.expansion, *given)[:, 0] / fits.mass[who]
        return 2 * self.n[who] * score

    def _floor(self) -> Floats:
        """A deviance that no path goes below: that with no penalty, or 0 if it is hard to reach."""
        floor, r = np.zeros(len(self.n)), self.responses.features.shape[1]
        who = np.flatnonzero(self.n > 10 * r * self.fits.allowed.sum(axis=1))
        if not len(who):
            return floor
        free = Regressions(self.blocks, replace(self.responses, rule=log), self.design)
        free.penalty[:] = 0.0
        for _ in range(12):
            if len(who):
                free.age[:] = 0  # A rough answer does not repay a Hessian.
                free.step(who)
                fall = 2 * self.n[who] * (free.score - free.predicted)[who]
                # What is left to fall is then well within ten times the model's estimate.
                near = (fall < 1) & np.isfinite(free.violation[who])
                floor[who[near]] = (2 * self.n[who] * free.score[who] - 10 * fall)[near]
                who = who[~near]
        return floor

    def follow(self) -> Floats:
        """Take every path to its end, and give the coefficients at each one's best point."""
        fits = self.fits
        while self.live.any():
            who = np.flatnonzero(self.live)
            fits.step(who)
            self.tries[who] += 1
            least, most = (share * fits.penalty[who] for share in _TOLERANCES)
            allowed = np.minimum(np.maximum(fits.margin[who], least), most) + fits.noise[who]
            if len(solved := who[fits.violation[who] <= allowed]):
                self._record(solved)
            self.unfinished |= self.tries > _PATIENCE
            self.live &= ~self.unfinished
        # The best points are solved again closely, among the neighbours that EBIC counted.
        fits.weights[(fits.norms(self.chosen) == 0) & (fits.weights > 0)] = np.inf
        fits.trial[:], fits.penalty[:] = self.chosen, self.chosen_penalty
        self._solve(self.everyone)
        chosen = fits.coefficients(self.everyone, fits.trial)
        if self.responses.scores is not None:  # The fields take up what centring added.
            absorbed = np.linalg.lstsq(self.responses.basis, self.responses.scores)[0]
            chosen[..., self.responses.fields] += chosen[..., :1] * absorbed
        return chosen

    def _record(self, who: Ints) -> None:
        """Judge solutions, and move on to the next penalty unless the path ends here."""
        fits = self.fits
        groups = freedom = fits.neighbours[who]
        if self.grouped:
            freedom = np.maximum([fits.freedom(variable) for variable in who], groups)
        price = freedom * self.cost[who] + groups * self.search_cost[who]
        deviance = self._deviance(who)
        better = who[deviance + price < self.best[who]]
        self.chosen[better], self.chosen_penalty[better] = fits.trial[better], fits.penalty[better]
        self.best[who] = np.minimum(self.best[who], deviance + price)
        self.passed[who] += 1
        gain = np.abs(self.deviance[who] - deviance) / self.null[who]
        level = (self.passed[who] >= 5) & ((gain < 1e-5) | (deviance < 1e-3 * self.null[who]))
        # No later point can win, even if it has lost two groups and a tenth of the rest.
        beaten = self.floor[who] + price * (0.9 - 2 / np.maximum(groups, 1)) > self.best[who]
        self.live[who] = ~(level | beaten) & (self.passed[who] < _PENALTIES)
        self.deviance[who], self.tries[who] = deviance, 0
        self._move_on(who[self.live[who]])

    def _move_on(self, who: Ints) -> None:
        self.fits.penalty[who] *= self.shrink[who]
        self.fits.aim(who)
