"""The fit of a user's own model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.result import result
from propriety._base.types import Array, Floats
from propriety.fitting.problem import Rules
from propriety.fitting.result import Fit
from propriety.local.additive_rule import AdditiveRule
from propriety.models.custom import text
from propriety.models.custom.reading import as_numbers

if TYPE_CHECKING:
    from propriety.models.custom.base import CustomModel


@result
class CustomFit(Fit):
    """A fit of a ``LogLinear`` or a ``JaxModel``.

    Attributes:
        placed: The rule with its cliques. Scores on different cliques cannot be compared.
        columns: The columns that held the observations.
        examples: Some of the observations.
    """

    model: CustomModel
    placed: AdditiveRule
    columns: Sequence[str]
    examples: Array

    @property
    def rule_name(self) -> str:
        return self.placed.name

    @property
    def responses(self) -> Sequence[str]:
        positional = all(name == f"x{j}" for j, name in enumerate(self.columns))
        return () if positional else self.columns

    def sample(
        self,
        n: int,
        *,
        covariates: Any = None,
        sweeps: int | None = None,
        seed: int | np.random.Generator | None = None,
    ) -> Array:
        """The model's ``sample`` at the estimate, with chains that start at observations."""
        space = self.model.neighbourhood or self.placed.neighbourhood
        start = self.model.starts(self.examples, n, covariates, sweeps)
        return self.model.draw(space, self.estimate, start, sweeps, np.random.default_rng(seed))

    def same_scale(self, other: Fit, rule: Rules | None) -> bool:
        """Whether the two rules score an arbitrary model alike. Their names do not tell."""
        if not isinstance(other, CustomFit):
            mine, theirs = (getattr(fit.model, "cliques", None) for fit in (self, other))
            whole = self.placed.neighbourhood.whole
            return whole == (theirs == "all") and (mine is None or mine == (theirs or "sites"))
        left, right = (
            fit.placed if rule is None else fit.model.placed(rule) for fit in (self, other)
        )
        points, space = self.examples, right.neighbourhood
        if points.shape[1:] != space.shape or _labelled(points) != _labelled(space):
            return True  # The spaces are coded differently, so only the user can say.
        if left.neighbourhood is space and (rule is not None or self.rule is other.rule):
            return True
        points = points[space.contains(points)]
        scores = (each.score_unnormalised(points, _arbitrary) for each in (left, right))
        return len(points) == 0 or np.allclose(next(scores), next(scores), rtol=1e-7, atol=0)

    def heading(self) -> str:
        return text.heading(self)


def _labelled(points: Any) -> bool:
    return points.dtype.kind in "OU"


def _arbitrary(points: Array) -> Floats:
    """A fixed log-weight from -1 to 1 for each point."""
    flat = as_numbers(points).reshape(len(points), -1)
    return np.asarray(np.sin(1 + (flat * np.sqrt(2 + np.arange(flat.shape[1]))).sum(axis=1)))
