"""Solving a user's own model, and saying what is wrong with it when that fails."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from propriety._base.errors import EstimateError, listing
from propriety._base.partitions import InMemory
from propriety._base.result import result
from propriety._base.types import Floats
from propriety.fitting.cliques import Block, Cliques
from propriety.fitting.matrices import (
    idle_parameters,
)
from propriety.fitting.objective import Problem, Rules
from propriety.fitting.result import Fit
from propriety.fitting.solvers.newton import NoMinimumError, Solution, UnidentifiedError, newton
from propriety.local.additive_rule import AdditiveRule
from propriety.models.custom.fitted_data import Seen
from propriety.rules.categorical import log

if TYPE_CHECKING:
    from propriety.models.custom.base import CustomModel


class CustomBlock(Block):
    """Rows with their cliques.

    Attributes:
        nbytes: Roughly the memory that the block holds.
        linear: Whether the log-weights are linear in the parameters.
        trouble: Where the model last failed to give a finite value, if it ever did.
    """

    nbytes: int
    linear = True
    trouble: str | None = None


class _UnderLog(Block):
    """A block's cliques, under the log rule in place of their own."""

    def __init__(self, block: Block) -> None:
        super().__init__(block.rows)
        self.block = block

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        return (replace(batch, rule=log) for batch in self.block.cliques(theta, order))


@result
class CustomFit(Fit):
    """A fit of a ``LogLinear`` or a ``JaxModel``.

    Attributes:
        placed: The rule with its cliques. Scores on different cliques cannot be compared.
        seen: What it keeps of its data.
    """

    placed: AdditiveRule
    seen: Seen

    @property
    def rule_name(self) -> str:
        return self.placed.name

    def same_rows(self, other: Fit) -> bool:
        return not isinstance(other, CustomFit) or self.seen.same_rows(other.seen)

    def same_scale(self, other: Fit, rule: Rules | None) -> bool:
        if not isinstance(other, CustomFit):
            return True
        return self.seen.same_scores(self._on_cliques(rule), other._on_cliques(rule))

    def _on_cliques(self, rule: Rules | None) -> AdditiveRule:
        model = cast("CustomModel", self.model)
        return self.placed if rule is None else model.placed(rule)

    def heading(self) -> str:
        return (
            f"{self.model.name} fitted to {self.n:,} observations by {self.rule_name}: "
            f"objective {self.objective:.8g}."
        )


class CustomProblem(Problem[Fit]):
    def __init__(
        self,
        names: Sequence[str],
        start: Floats,
        blocks: Sequence[CustomBlock],
        missing: int,
        rule: AdditiveRule,
        seen: Seen,
    ) -> None:
        super().__init__(names, start, InMemory([blocks]), {"with a missing value": missing})
        self._blocks, self._rule, self._seen = blocks, rule, seen
        self._linear = blocks[0].linear

    def solve(self) -> Solution:
        self.require_matrices()
        try:
            solution = self._newton(self, self._start())
        except NoMinimumError as error:
            if self._linear:
                raise
            trouble = next((block.trouble for block in self._blocks if block.trouble), None)
            # The start may be special, as 0 is for a product, so points around it are tried too.
            rng = np.random.default_rng(0)
            around = self.start + 0.1 * rng.random((3, len(self.start))) * (1 + np.abs(self.start))
            self._require_identified([self.start, *around])
            message = (
                f"The fit found no minimum from its starting values"
                f"{f', along {listing(error.parameters)}' if error.parameters else ''}. Try a "
                "start nearer the data. If every start fails, the score may have no minimum: a "
                "parameter goes to infinity, or the model is not smooth."
            )
            if trouble:
                message += (
                    f" On the way, {trouble}: write the model so that every value of the "
                    "parameters is allowed, for instance with the logarithm of a positive one."
                )
            raise type(error)(message, error.parameters) from None
        if not self._linear:
            self._require_identified([solution.estimate])
        return solution

    def sandwich(self, solution: Solution) -> tuple[Floats, float] | None:
        found = super().sandwich(solution)
        if found is not None and found[1] <= 1e-20 * abs(solution.objective):
            self.notes.append(
                "No standard errors exist: the estimate suits every row alike, so the data shows "
                "nothing of its variance."
            )
            return None
        return found

    def _newton(self, problem: Problem[Fit], start: Floats) -> Solution:
        return newton(problem.totals, start, self.names, damped=not self._linear)

    def _start(self) -> Floats:
        """A bounded rule is flat far from the data, so it starts from the log rule's estimate."""
        if not self._rule.convex:
            twins = [_UnderLog(block) for block in self._blocks]
            pilot = _Pilot(self.names, self.start, InMemory([twins]))
            with contextlib.suppress(EstimateError):
                return self._newton(pilot, self.start).estimate
        return self.start

    def _require_identified(self, thetas: Sequence[Floats]) -> None:
        """Name the parameters of a ridge, if there is one at each of these values.

        The solver finds straight ridges. A curved one, as in a·b·x, shows only in the Jacobian.
        """
        idle: list[str] = []
        for theta in thetas:
            gram = np.zeros((len(theta), len(theta)))
            with np.errstate(all="ignore"):
                for batch in (each for b in self._blocks for each in b.cliques(theta, 1)):
                    assert batch.jacobian is not None
                    design = batch.jacobian.reshape(-1, len(theta))
                    gram += design.T @ design
            if np.isfinite(gram).all() and not (idle := idle_parameters(gram, self.names)):
                return
        if idle:
            raise UnidentifiedError(
                f"No estimate exists, because the parameters are not identified: {listing(idle)} "
                "can change without changing the model on any observation's cliques. Fix "
                f"{'it' if len(idle) == 1 else 'one of them'} at a constant.",
                idle,
            ) from None

    def result(self, **fields: Any) -> Fit:
        return CustomFit(placed=self._rule, seen=self._seen, **fields)


class _Pilot(Problem[Fit]):
    def result(self, **fields: Any) -> Fit:
        return Fit(**fields)
