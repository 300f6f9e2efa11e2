"""The estimators that fit capture rates, from which every unit seen stands for some unseen."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from propriety._base.types import Floats
from propriety.local.pair_rule import pair
from propriety.models.counts.blocks import PairCliques, Scoring
from propriety.models.counts.whole import WholeClique
from propriety.population.laws import GeometricLaw, Law, NaturalLaw, PoissonLaw
from propriety.rules.binary import power
from propriety.rules.categorical import log


@dataclass(frozen=True)
class Method:
    """The Horvitz-Thompson size: a unit that is counted with chance P stands for 1/P.

    Attributes:
        law: The family of a unit's captures.
        scoring: The rule that fits the rates, and its cliques.
        lowest: The smallest count that the rule reads.
        highest: The largest, if there is one.
        counted: The fewest captures that show a unit to be real.
        shift: η, less the linear predictor that is reported.
        likelihood: The score is minus a log-likelihood, so its Hessian is an information.
    """

    law: Law
    scoring: Scoring
    lowest: int = 1
    highest: int | None = None
    counted: int = 1
    shift: float = 0.0
    likelihood: bool = True

    def unseen(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The uncounted units that each unit stands for, and their slope in η."""
        odds, slope = self.law.missed(eta, self.counted)
        return np.where(y >= self.counted, odds, 0.0), np.where(y >= self.counted, slope, 0.0)


@dataclass(frozen=True)
class Chao(Method):
    """A unit caught once or twice stands for p(0)/(p(1) + p(2)) unseen, and the rest for none."""

    law: NaturalLaw

    def unseen(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        once, twice = (self.law.ways(count) * np.exp(count * eta) for count in (1, 2))
        odds = np.where(y <= 2, 1 / (once + twice), 0.0)
        return odds, np.where(odds > 0, -odds * (2 - once * odds), 0.0)


class PerCatch(Method):
    """Each capture stands for 1/λ units."""

    def unseen(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        return y * np.exp(-eta) - 1, -y * np.exp(-eta)


RECAPTURES = PairCliques(pair(power(1), lowest=1))
# With weight 1 on the one edge, this is logistic regression of "twice" against "once".
_ONCE_OR_TWICE = PairCliques(pair(a=0, edges=[1]))


def methods(
    law: NaturalLaw, *, mistyped: bool = False, per_catch: bool = False
) -> dict[str, Method]:
    """The estimators that suit a law, by name."""
    ml, chao = Method(law, WholeClique(log, lowest=1)), Chao(law, _ONCE_OR_TWICE, highest=2)
    from_two = Method(law, WholeClique(log, lowest=2), lowest=2, counted=1 + mistyped)
    if isinstance(law, PoissonLaw):
        plain = {
            "pair": Method(law, RECAPTURES, likelihood=False),
            "ml": ml,
            "zelterman": Method(law, _ONCE_OR_TWICE, highest=2, shift=math.log(2)),
            "chao": replace(chao, shift=math.log(2)),
        } | ({"catch": PerCatch(law, RECAPTURES, likelihood=False)} if per_catch else {})
        inflated = {
            "one-inflated-poisson": from_two,
            "one-inflated-geometric": replace(from_two, law=GeometricLaw()),
        }
    else:
        plain = {"ml": ml, "chao": chao}
        inflated = {"one-inflated-binomial": from_two} if law.ways(3) else {}
    return inflated if mistyped else plain | inflated
