"""Learning the graph: a lasso path for each variable, cut where the extended BIC is lowest.

For binary variables under the log score this is eLasso, with glmnet's standardisation, penalties
and stopping rule. A neighbour with several features enters as a group. Each point of a path is
predicted from the last, so that most take one pass over the data.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from propriety._base.limits import thread_count
from propriety._base.partitions import InMemory
from propriety._base.progress import progress
from propriety._base.threads import parallel_map
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.models.fields.network.block import Blocks, NetworkBlock, add_up
from propriety.models.fields.network.conditionals import ConditionalGroup, conditional_groups
from propriety.models.fields.network.layout import NetworkLayout
from propriety.models.fields.network.regressions import LassoRegressions, Standardised
from propriety.rules.base import Rule
from propriety.rules.categorical import log

_MOST_CELLS = 2**19  # A larger design leaves the cache, and is quicker shared by all the paths.
_MOST_EXACT_STEPS = 50
# Where a path stands. ``cost`` is EBIC's price for a degree of freedom, and ``search_cost`` for a
# neighbour. ``null``, ``deviance`` and ``floor`` are the first, latest and least possible deviance,
# and ``best`` the least EBIC. It has ``passed`` so many points, and spent ``tries`` on the next.
_NUMBERS = "n", "cost", "search_cost", "shrink", "null", "deviance", "floor", "best"
_PATH = np.dtype(
    [(name, float) for name in (*_NUMBERS, "chosen_penalty")]
    + [("passed", int), ("tries", int), ("live", bool)],
    align=True,
)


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
                penalty[responses.variables] = paths.paths["chosen_penalty"]
                unfinished[responses.variables] = paths.paths["live"]
                done += len(responses.variables)
                advance(done / count)
    intercepts = layout.parameters(table.T)[: layout.field_count]
    return Selection(intercepts, table[:, 1 : 1 + layout.width], penalty, unfinished)


class _Paths:
    """The paths of a group of variables. Arrays have a row for each; ``who`` picks some."""

    def __init__(
        self, blocks: Blocks, responses: ConditionalGroup, design: Standardised, gamma: float
    ) -> None:
        from propriety.models.fields.network.lasso_steps import PENALTIES

        self.blocks, self.responses, self.design = blocks, responses, design
        self.fits = fits = LassoRegressions(blocks, responses, design)
        layout, g = design.layout, len(responses.variables)
        self.n, self.everyone = fits.n, np.arange(g)
        self.grouped = layout.width > len(layout.sizes)
        self._solve(self.everyone)
        weights = np.where(fits.weights > 0, fits.weights, np.inf)
        fits.penalty[:] = (fits.norms(fits.gradient) / weights).max(axis=1)
        adjacent = layout.adjacent[responses.variables]
        shortest = np.where(self.n < adjacent @ layout.widths, 1e-2, 1e-4)
        self.paths = paths = np.zeros(g, _PATH)
        paths["n"], paths["shrink"] = self.n, shortest ** (1 / (PENALTIES - 1))
        paths["cost"] = np.log(self.n)
        paths["search_cost"] = 2 * gamma * np.log(np.maximum(adjacent.sum(axis=1), 1))
        paths["null"] = paths["deviance"] = paths["best"] = self._deviance(self.everyone)
        paths["floor"], paths["passed"] = self._floor(), 1
        self.chosen, paths["chosen_penalty"] = fits.trial.copy(), fits.penalty
        paths["live"] = fits.penalty > fits.noise
        self._move_on(self.everyone)

    def _solve(self, who: Ints) -> None:
        """Solve in double precision at the present penalties, from the present ``trial``."""
        fits = self.fits
        fits.score[who], fits.age[who] = np.inf, 0
        for _ in range(_MOST_EXACT_STEPS):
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
        free = LassoRegressions(self.blocks, replace(self.responses, rule=log), self.design)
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
        """Take every path to its end, and give the coefficients at each one's best point.

        A path that is still ``live`` afterwards did not converge at its last penalty.
        """
        from propriety.models.fields.network.lasso_steps import PATIENCE

        fits, paths, rows = self.fits, self.paths, self._logistic_rows()
        while len(who := np.flatnonzero(paths["live"] & (paths["tries"] <= PATIENCE))):
            if rows is None:
                self._step(who)
            else:
                self._run(who, rows)
        # The best points are solved again closely, among the neighbours that EBIC counted.
        fits.weights[(fits.norms(self.chosen) == 0) & (fits.weights > 0)] = np.inf
        fits.trial[:], fits.penalty[:] = self.chosen, paths["chosen_penalty"]
        self._solve(self.everyone)
        chosen = fits.coefficients(self.everyone, fits.trial)
        if self.responses.scores is not None:  # The fields take up what centring added.
            absorbed = np.linalg.lstsq(self.responses.basis, self.responses.scores)[0]
            chosen[..., self.responses.fields] += chosen[..., :1] * absorbed
        return chosen

    def _logistic_rows(self) -> tuple[Array, Array, Array] | None:
        """The rows as ``follow_logistic`` takes them, if it can take these regressions."""
        responses = self.responses
        logistic = responses.rule == log and responses.odds == 1 and responses.scores is None
        if self.grouped or not logistic or not isinstance(self.blocks, InMemory):
            return None
        blocks = [block for piece in self.blocks.pieces for block in piece]
        if sum(block.design.size for block in blocks) > _MOST_CELLS:
            return None
        design = self.design.across.T @ np.hstack([block.design for block in blocks])
        signs = 1 - 2 * np.hstack([block.states[responses.variables] for block in blocks])
        shares = np.hstack([block.mass(responses) for block in blocks]) / self.fits.mass[:, None]
        design, signs, shares = (x.astype(np.float32, "C") for x in (design, signs, shares))
        return design, signs, shares

    def _run(self, who: Ints, rows: tuple[Array, Array, Array]) -> None:
        """Many of ``_step``, compiled. It frees the GIL, so resamples can share the cores."""
        from propriety.models.fields.network.lasso_steps import follow_logistic

        fits = self.fits
        fits.refresh(who)
        given = rows, self.paths, self.chosen, fits.state, fits.starts, fits.weights, fits.gauges
        parallel_map(
            lambda some: follow_logistic(some, *given), np.array_split(who, thread_count())
        )

    def _step(self, who: Ints) -> None:
        """One pass over the data. Points that it solves are judged, and their paths move on."""
        from propriety.models.fields.network.lasso_steps import allowance, record

        fits, paths = self.fits, self.paths
        fits.step(who)
        paths["tries"][who] += 1
        who = who[(fits.violation <= allowance(fits.margin, fits.penalty, fits.noise))[who]]
        if not len(who):
            return
        for v, deviance in zip(who, self._deviance(who), strict=True):
            groups = fits.neighbours[v]
            freedom = max(fits.freedom(v), groups) if self.grouped else groups
            if record(paths[v], deviance, freedom, groups):
                self.chosen[v], paths["chosen_penalty"][v] = fits.trial[v], fits.penalty[v]
        self._move_on(who)

    def _move_on(self, who: Ints) -> None:
        who = who[self.paths["live"][who]]
        self.fits.penalty[who] *= self.paths["shrink"][who]
        self.fits.propose_steps(who)
