"""One network, fitted again and again to subsets of its rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from propriety._base.errors import InputError
from propriety._base.threads import serial_blas
from propriety._base.types import Bools, Floats
from propriety.data.rows import Weighting
from propriety.fitting.estimate import checked_rule, solved
from propriety.fitting.problem import GivenRules
from propriety.models.fields.network.data import gathered
from propriety.models.fields.network.estimator import ROUGH
from propriety.models.fields.network.model import Ising
from propriety.models.fields.network.problem import NetworkProblem


class Refits:
    """The fit to all the rows, which gives each refit its start and its Hessian.

    Gaps are imputed once, from that fit. It does not see which group a row is in, so permutations
    stay exact, and only observed cells are scored.

    Attributes:
        fit: The fit to all the rows, with no errors.
        piece: Those rows in this process, one for each observation.
    """

    def __init__(
        self,
        model: Ising,
        data: Any,
        rule: GivenRules | None,
        weighting: Weighting,
        job: str,
        by: str | None = None,
    ) -> None:
        if not isinstance(model, Ising):
            raise InputError(f"{job} takes a network model first, such as OrdinalNetwork().")
        rules, model = checked_rule(model, rule), replace(model, inference=None)
        with serial_blas():
            self.data = model.read(data, weighting, by)
            self.problem = problem = NetworkProblem(model, self.data, rules)
            self.fit = solved(problem, model, rules, None)
            self.near = problem.found.estimate
            self.estimator = problem.estimator.warmed(problem.objective, self.near)
        self.piece = gathered(problem.objective.pieces).one_by_one(job, self.data.levels)

    def estimate(self, rows: Bools, tolerance: float = ROUGH) -> Floats:
        """The parameters for some of the rows, in the model's coding."""
        theta = self.estimator.again(self.piece.take(rows), self.near, self.problem.rng, tolerance)
        return self.problem.recoded(theta)
