"""A user's own score function, as a rule."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats
from propriety.rules.base import Rule
from propriety.rules.counterexamples import better_forecast
from propriety.rules.loss_table import Scores
from propriety.rules.search import scattered, tie

# The number of scattered distributions in the search, as in ``pr.check.proper``.
_SAMPLES = 1000


@dataclass(frozen=True, repr=False, eq=False)
class ScoreFunction(Rule):
    """See ``from_score``."""

    scores: Scores
    title: str
    proper: bool = True
    strictly_proper: bool = True
    notes: tuple[str, ...] = ()
    differentiable = False

    @property
    def name(self) -> str:
        return self.title

    @property
    def outcomes(self) -> int:  # type: ignore[override]
        return self.scores.outcomes

    def _losses(self, p: Floats) -> Floats:
        rows = p.reshape(-1, self.outcomes)
        losses = self.scores.unchecked(rows)
        # A formula such as math.log(p[x]) fails on what was said to be impossible.
        losses[np.isnan(losses) & (rows == 0)] = np.inf
        return self.scores._checked(losses, rows).reshape(p.shape)

    def require_outcomes(self, count: int) -> None:
        if count != self.outcomes:
            raise InputError(
                f"{self.name} was made for {self.outcomes} outcomes, and these forecasts have "
                f"{count}. Make it with from_score(function, outcomes={count})."
            )

    def no_derivative(self) -> InputError:
        return InputError(
            f"{self.name} is known only by its values, and fitting needs derivatives. Give its "
            "expected score to pr.rules.from_entropy."
        )


def from_score(
    function: Callable[[int, Floats], Any], outcomes: int = 3, *, name: str | None = None
) -> Rule:
    """The rule whose loss is ``function(x, p)``, to score and compare forecasters with.

    The search of ``pr.check.proper`` is run once. If it finds a forecast that beats the truth, the
    rule's ``proper`` is False, and results that use the rule say so.

    Args:
        function: The loss when outcome x, from 0 to K - 1, follows the vector p of K
            probabilities. Smaller must be better.
        outcomes: K, from 2 to 256.
        name: What results call the rule; by default, the function's name.

    Examples:
        >>> linear = from_score(lambda x, p: 1 - p[x], outcomes=3)
        >>> float(linear.score(0, [0.75, 0.25, 0])), linear.proper
        (0.25, False)
    """
    if not callable(function):
        raise InputError(f"function must be a function score(x, p), not {function!r:.60}.")
    name = name or getattr(function, "__name__", "score").replace("<lambda>", "score")
    scores, rng = Scores(function, outcomes), np.random.default_rng(0)
    if pair := better_forecast(scores, _SAMPLES, rng)[0]:
        truth, forecast = (", ".join(f"{x:.4g}" for x in p) for p in pair)
        note = (
            f"{name} is improper, so the best forecaster need not score best: when the truth is "
            f"({truth}), quoting ({forecast}) does better."
        )
        return ScoreFunction(scores, name, False, False, (note,))
    flat = tie(scores, scattered(max(4, _SAMPLES // (2 + outcomes)), outcomes, rng))
    return ScoreFunction(scores, name, strictly_proper=flat is None)
