"""What a network's objectives share, whichever cliques they score, and their bias reduction.

Bias reduction adds -½ Σ_c ln det I_c(θ) to the log score, where I_c is the information in the
conditional distributions on clique c. That is Firth's correction to each clique's own regression.
It removes the leading term of that regression's bias, and keeps its estimate finite.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import listing
from propriety._base.partitions import Partitions
from propriety._base.types import Floats
from propriety.fitting.cliques import Block, Totals
from propriety.fitting.matrices import collinear_parameters, inverse
from propriety.fitting.minimise import minimise
from propriety.fitting.objective import Descent, Search
from propriety.fitting.problem import Problem
from propriety.fitting.result import Fit
from propriety.fitting.solvers.newton import Solution, UnidentifiedError
from propriety.models.fields.network.data import Coded
from propriety.models.fields.network.layout import NetworkLayout
from propriety.models.fields.network.tallies import PairTallies, tally
from propriety.models.fields.network.text import SMALLER
from propriety.rules.base import Rule
from propriety.rules.categorical import log

EXACT = 1e-14
_PILOT = 1e-8  # The tolerance of a fit that only gives another its start.


class NetworkObjective(Problem[Fit]):
    """One network's summed score on rows with no gaps, in the 0/1 coding.

    Args:
        pieces: The rows.
        layout: The parameters.
        rules: The rule of each variable.
        tallies: The two-way tables of the observed cells.
        reduced: Whether to add the penalty that reduces bias. All the rules must then be log.
        tolerance: The relative error allowed in the objective.

    Attributes:
        bread: The inverse of one row's mean Hessian at ``near``, if that is known.
    """

    bread: Floats | None = None

    def __init__(
        self,
        pieces: Partitions[Coded],
        layout: NetworkLayout,
        rules: Sequence[Rule],
        tallies: PairTallies,
        *,
        reduced: bool = False,
        tolerance: float = EXACT,
    ) -> None:
        self.pieces, self.layout, self.rules, self.tallies = pieces, layout, rules, tallies
        self.reduced, self.tolerance = reduced, tolerance
        self.convex = all(rule.convex for rule in rules)
        start = self.with_fields(np.zeros((layout.width, layout.width)))
        super().__init__(layout.names(tallies.states), start, self.make_blocks())
        # The penalty's own Hessian would cost far more than the score's, so it needs L-BFGS.
        penalised = Search(tolerance / 100, restarts=(6, 30), advice=SMALLER)
        self.search = penalised if reduced else self.plain_search()

    def plain_search(self) -> Search | None:
        """How to minimise the score alone: by default, with Newton's method."""
        return None

    @abstractmethod
    def make_blocks(self) -> Partitions[Sequence[Block]]:
        """The rows, cut into blocks that score them on this objective's cliques."""

    @abstractmethod
    def half_log_determinant(self, theta: Floats) -> tuple[float, Floats]:
        """½ Σ_c ln det I_c, and its gradient."""

    @abstractmethod
    def model_covariance(self, theta: Floats) -> Floats:
        """The covariance of the log rule's estimate, if rows are independent draws of the model."""

    def with_fields(self, couplings: Floats) -> Floats:
        """These couplings, with the fields that give each state its share at the mean row."""
        layout, tallies = self.layout, self.tallies
        theta, (feature, value) = np.zeros(layout.size), layout.loadings
        theta[layout.coupled] = couplings[layout.pairs]
        local = (tallies.means @ layout.couplings(theta))[feature]
        theta[: layout.field_count] = layout.fields_for(tallies.log_odds - value * local)
        return theta

    @cached_property
    def _log_twin(self) -> Self:
        rules = [log] * len(self.rules)
        return type(self)(self.pieces, self.layout, rules, self.tallies, tolerance=_PILOT)

    def under_log(self) -> Self:
        return self._log_twin

    def penalised(self, theta: Floats, order: int) -> Totals:
        """With bias reduction, the Hessian is still that of the score alone."""
        here = self.totals(theta, order)
        if not self.reduced:
            return here
        try:
            value, gradient = self.half_log_determinant(theta)
        except np.linalg.LinAlgError:  # Probabilities have reached 0 or 1: the solver steps back.
            return replace(here, score=np.inf)
        slope = here.gradient - gradient if order else here.gradient
        return Totals(here.score - value, slope, here.hessian)

    def descent(self, near: Floats | None, single: bool, restarted: bool) -> Descent:
        plain = super().descent(near, single, restarted)
        self.require_matrices()
        # The log rule's Hessian is positive definite everywhere, and cheap on any cliques.
        bread = inverse((self if self.reduced else self.under_log()).totals(plain.start, 2).hessian)
        return replace(plain, precondition=lambda gradient: bread @ gradient)

    def solve(self) -> Solution:
        if not self.reduced:
            return minimise(self)
        self._require_regressions()
        found = minimise(self)
        return replace(found, objective=self.totals(found.estimate, 1).score)

    def _require_regressions(self) -> None:
        """Refuse bias reduction where some variable's regression has collinear predictors."""
        layout, names = self.layout, list(self.tallies.states)
        filled = replace(self.tallies, counts=self.pieces.sum(tally, layout))
        spread, count = filled.covariance(), len(names)
        # With every edge, one look at all the columns stands for a look at each regression.
        complete = count > 2 and layout.adjacent.sum() == count * (count - 1)
        for neighbours in [np.ones(count, bool)] if complete else layout.adjacent:
            used = np.flatnonzero(neighbours[layout.owner])
            own = [names[variable] for variable in layout.owner[used]]
            if collinear := list(
                dict.fromkeys(collinear_parameters(spread[np.ix_(used, used)], own))
            ):
                raise UnidentifiedError(
                    "No estimate exists, even with bias reduction: "
                    f"{listing(map(repr, collinear))} are "
                    f"collinear in the rows used. {SMALLER}",
                    collinear,
                )

    def result(self, **fields: Any) -> Fit:
        return Fit(**fields)


def half_log_determinants(matrices: Floats) -> float:
    """½ Σ ln det over positive definite matrices in the last two axes, or a ``LinAlgError``."""
    return float(np.log(np.diagonal(np.linalg.cholesky(matrices), axis1=-2, axis2=-1)).sum())
