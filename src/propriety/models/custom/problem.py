"""Solving a user's own model, and saying what is wrong with it when that fails."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.partitions import InMemory
from propriety._base.threads import chunks
from propriety._base.types import Floats
from propriety.data.rows import Rows
from propriety.data.screening import Account
from propriety.fitting.cliques import Block
from propriety.fitting.covariance import Covariance, Variance
from propriety.fitting.efficiency import checked_inverse
from propriety.fitting.matrices import collinear_parameters
from propriety.fitting.problem import Problem
from propriety.fitting.result import Fit
from propriety.fitting.solvers.newton import NoMinimumError, Solution, UnidentifiedError
from propriety.local.additive_rule import AdditiveRule
from propriety.models.custom import text
from propriety.models.custom.blocks import BLOCK_VALUES
from propriety.models.custom.long_chain import autocorrelations
from propriety.models.custom.reach import ConditionedPoints
from propriety.models.custom.result import CustomFit

if TYPE_CHECKING:
    from propriety.models.custom.base import CustomModel

_EXAMPLES = 64
# A right model leaves the data's statistics within a few standard deviations of the draws' mean,
# even when the estimate is far from efficient.
_UNLIKE = 6.0
_FEWEST_CLIQUES = 15  # A sum over fewer is too far from normal to bear an interval.


class CustomProblem(Problem[Fit]):
    """The total score of checked cases under a rule that has been placed on cliques."""

    def __init__(
        self,
        model: CustomModel,
        rule: AdditiveRule,
        cases: ConditionedPoints,
        rows: Rows,
        account: Account,
        columns: Sequence[str],
    ) -> None:
        names, start = model.parameters(cases.points, cases.covariates)
        self._blocks = [block for _, block in model.cut(cases, rows, rule, start)]
        super().__init__(names, start, InMemory([self._blocks]), account)
        self._model, self._rule, self._columns = model, rule, columns
        self._examples = cases[np.arange(0, len(cases), len(cases) // _EXAMPLES + 1)]
        self.linear, self.convex, self.penalty = model.linear, rule.convex, model.penalties(names)
        if not rule.strictly_proper:
            self.notes.append(text.NOT_STRICT)

    def solve(self) -> Solution:
        if self.linear:
            return super().solve()
        try:
            solution = super().solve()
        except NoMinimumError as error:
            trouble = next((block.trouble for block in self._blocks if block.trouble), None)
            # The start may be special, as 0 is for a product, so points around it are tried too.
            rng = np.random.default_rng(0)
            around = self.start + 0.1 * rng.random((3, len(self.start))) * (1 + np.abs(self.start))
            self._require_identified([self.start, *around])
            raise type(error)(
                text.no_minimum(error.parameters, trouble), error.parameters
            ) from None
        self._require_identified([solution.estimate])
        return solution

    def _require_identified(self, thetas: Sequence[Floats]) -> None:
        """Name the parameters along which the model is flat, if it is so at each of these values.

        The solver finds straight valleys. A curved one, as in a·b·x, shows only in the Jacobian.
        """
        collinear: list[str] = []
        for theta in thetas:
            gram = np.zeros((len(theta), len(theta)))
            with np.errstate(all="ignore"):
                for batch in (each for b in self._blocks for each in b.cliques(theta, 1)):
                    assert batch.jacobian is not None
                    design = batch.jacobian.reshape(-1, len(theta))
                    gram += design.T @ design
                gram += np.diag((np.asarray(self.penalty) > 0) * (1 + np.diag(gram)))
            if np.isfinite(gram).all() and not (
                collinear := collinear_parameters(gram, self.names)
            ):
                return
        if collinear:
            raise UnidentifiedError(text.unidentified(collinear), collinear) from None

    def covariance(self, solution: Solution, variance: Variance) -> Covariance | None:
        if np.any(self.penalty):
            return None
        if self.simulated:
            return self._by_simulation(solution.estimate)
        if self.n == 1:
            self.notes.append(text.TOO_SMALL)
            return None
        spread = np.diag(self.variability(solution.estimate))
        assert solution.hessian is not None
        if (spread <= 1e-20 * abs(solution.objective) * np.diag(solution.hessian)).all():
            self.notes.append(text.ALL_ALIKE)
            return None
        return super().covariance(solution, variance)

    @property
    def simulated(self) -> bool:  # type: ignore[override]
        if self.n > 1:
            return False
        batches = (batch for block in self._blocks for batch in block.cliques(self.start, 0))
        return sum(len(batch.outcome) for batch in batches) >= _FEWEST_CLIQUES

    def replicates(self, theta: Floats) -> Iterator[Block]:
        model, one = self._model, self._examples
        space = model.neighbourhood or self._rule.neighbourhood
        points = model.replicates(space, theta, one, np.random.default_rng(0))
        draws = ConditionedPoints.of(points, one.covariates[0])
        observed, drawn = (model.gradients(x.points, theta, x.covariates) for x in (one, draws))
        mean, gap = drawn.mean(axis=0), np.abs(observed[0] - drawn.mean(axis=0))
        if (unlike := gap > _UNLIKE * drawn.std(axis=0) + 1e-9 * np.abs(mean)).any():
            j = int(unlike.argmax())
            raise EstimateError(text.degenerate(self.names[j], observed[0, j], mean[j]))
        rows = Rows(np.ones(len(draws)), np.full(len(draws), 1 / len(draws)))
        for part in chunks(len(draws), BLOCK_VALUES // (4 * points[0].size) + 1):
            yield from (x for _, x in model.cut(draws[part], rows.take(part), self._rule, theta))

    def _by_simulation(self, theta: Floats) -> Covariance | None:
        """H⁻¹JH⁻¹, with H the mean Hessian and J the mean square gradient of draws from the fit.

        The cliques of one observation overlap, so their gradients are not independent, and their
        sum is 0 at the estimate. Only other observations can show J. N draws whose gradients have
        autocorrelations ρ estimate it with N/(1 + 2·Σρ²) degrees of freedom.
        """
        hessian, parts = np.zeros((len(theta),) * 2), []
        try:
            for block in self.replicates(theta):
                hessian += block.totals(theta, 2).hessian
                parts.append(block.row_gradients(theta))
            bread = checked_inverse(hessian, self.names, "in draws from the fitted model")
        except EstimateError as error:
            self.notes.append(text.not_simulated(str(error)))
            return None
        gradients = np.vstack(parts)
        steps, count = gradients @ bread, len(gradients)
        df = count / (1 + 2 * (autocorrelations(steps) ** 2).sum(axis=0))
        self.notes.append(text.simulated(count))
        optimism = float(np.vdot(steps, gradients)) / count
        return Covariance(steps.T @ steps / count, optimism, df, "simulated")

    def result(self, **fields: Any) -> Fit:
        examples = self._examples.points
        return CustomFit(placed=self._rule, columns=self._columns, examples=examples, **fields)
