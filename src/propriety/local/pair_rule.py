"""The pair rule on the counts: Example 4.1 of Dawid, Lauritzen and Parry (2012)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import EstimateError, InputError, listing
from propriety._base.types import Bools, Floats, Ints
from propriety.local.additive_rule import AdditiveRule
from propriety.local.pair_entropy import EdgeEntropies
from propriety.local.spaces.unlisted import Chain
from propriety.rules.base import Rule
from propriety.rules.binary import Power
from propriety.rules.categorical import log
from propriety.rules.inputs import numbers, positive
from propriety.rules.spelling import as_rule

_LARGEST_EXPONENT = 10  # Keeps (y + 1)^a and its square finite for any count.


@dataclass(eq=False, repr=False)
class PairRule(AdditiveRule):
    """A binary rule on each edge {y, y + 1} in use. ``pair`` makes one, and explains the fields."""

    rule: Rule | Callable[[int], Rule]
    a: float = 1.0
    lowest: int = 0
    highest: int | None = None
    without: tuple[int, ...] = ()
    edges: tuple[int, ...] | None = None
    weight: Callable[[Floats], ArrayLike] | None = None

    def __post_init__(self) -> None:
        ends = [self.lowest] if self.highest is None else [self.lowest, self.highest]
        for count in (*ends, *self.without, *(self.edges or ())):
            if not isinstance(count, Integral) or not 0 <= int(count) < 2**53:
                raise InputError(f"Edges are chosen by whole counts from 0, not by {count!r:.60}.")
        if self.highest is not None and self.highest <= self.lowest:
            raise InputError(
                f"An edge joins two counts, so highest ({self.highest}) must be above lowest "
                f"({self.lowest})."
            )
        if not isinstance(self.a, Real) or not abs(self.a) <= _LARGEST_EXPONENT:
            raise InputError(
                f"The power of the edge weights, --edge-power (a=), must be from "
                f"-{_LARGEST_EXPONENT} to {_LARGEST_EXPONENT}, not {self.a!r:.60}."
            )
        for part in (self.rule, *getattr(self.rule, "parts", ())):
            if isinstance(part, AdditiveRule):
                raise InputError(f"A pair rule is made from a binary rule, not {part.name}.")
        super().__init__(self.rule, Chain(weight=self.edge_weights))

    @property
    def name(self) -> str:
        settings = [f"a = {self.a:g}" + (" with further weights" if self.weight else "")]
        if self.lowest or self.highest is not None:
            upper = "up" if self.highest is None else f"to {self.highest}"
            settings.append(f"counts from {self.lowest} {upper}")
        if self.without:
            settings.append(f"without {listing(self.without)}")
        if self.edges is not None:
            settings.append(f"edges {listing(f'{y}-{y + 1}' for y in self.edges)}")
        names = listing(dict.fromkeys(part.name for part in self.parts), 3)
        return f"{names} pair ({', '.join(settings)})"

    def edge_weights(self, y: Floats) -> Floats:
        """The weight of each edge {y, y + 1}, which is 0 if it is left out."""
        used = (y >= self.lowest) & (y < (math.inf if self.highest is None else self.highest))
        if self.without:
            used &= ~np.isin(y, self.without) & ~np.isin(y + 1, self.without)
        if self.edges is not None:
            used &= np.isin(y, self.edges)
        weights = np.zeros(len(y))
        weights[used] = (y[used] + 1) ** self.a
        if self.weight is not None:
            weights[used] *= numbers(self.weight(y[used]), "The result of weight")
        return weights

    def poisson_rate(self, frequencies: Mapping[int, float]) -> float:
        """The Poisson rate with the lowest score, by the paper's closed form (10).

        It is Σ w(y)·(y + 1)^(1-m)·f(y + 1) / Σ w(y)·(y + 1)^-m·f(y) for the power rule m. On a
        single edge every strictly proper rule gives (y + 1)·f(y + 1)/f(y).

        Examples:
            >>> import propriety as pr
            >>> pr.local.pair(pr.rules.power(2), a=2).poisson_rate({0: 1, 1: 2, 5: 1})
            1.75
        """
        single = self.highest == self.lowest + 1 or len(self.edges or ()) == 1
        if not isinstance(self.rule, Power) and not (single and self.parts[0].strictly_proper):
            raise InputError(
                f"Only power rules, and rules on one edge, have a closed form, not {self.name}. "
                "Use pr.fit with pr.models.Counts."
            )
        f = positive(list(frequencies.values()), "Frequencies", zero=True)
        chain = Chain(weight=self.edge_weights)
        rows, lower, event, weight = chain.edges(chain.checked(list(frequencies)))
        m = self.rule.m if isinstance(self.rule, Power) else 1.0
        terms = weight * f[rows] * (lower + 1.0) ** (event - m)
        above, below = terms[event].sum(), terms[~event].sum()
        if not above or not below:
            raise EstimateError(
                f"No estimate exists: no count lies at the {'lower' if above else 'upper'} end of "
                f"an edge in use, so the rate goes to {'infinity' if above else 0}."
            )
        return float(above / below)


def in_use(rule: AdditiveRule, counts: Ints) -> Bools:
    """Which counts lie on an edge that a rule on the integers uses."""
    used = np.zeros(len(counts), bool)
    for _, held in rule.terms(counts):
        used[held.rows] = True
    return used


def pair(
    rule: Rule | str | Callable[[int], Rule] | None = None,
    a: float = 1.0,
    *,
    entropy: Callable[[Any, Any], Any] | None = None,
    lowest: int = 0,
    highest: int | None = None,
    without: Iterable[int] = (),
    edges: Iterable[int] | None = None,
    weight: Callable[[Floats], ArrayLike] | None = None,
) -> PairRule:
    """The rule that scores a count x on the edges {x - 1, x} and {x, x + 1}.

    With t(y) = log p(y + 1)/p(y), the score is w(x)·g0(t(x)) + w(x - 1)·g1(t(x - 1)), so it needs
    no normalising constant. ``pair(power(m), a)`` is the paper's (m, a) family, with its limits at
    m = 0 and 1. Leaving edges out keeps it proper, and blind to the counts that lose theirs.

    Args:
        rule: The binary rule (g0, g1), whose event is y + 1, or a function that gives one for each
            y. The default is log.
        a: Edge y has weight w(y) = (y + 1)^a. 1 is efficient, and 0 resists outliers.
        entropy: In place of ``rule``, the paper's G_y(v) as ``entropy(v, y)``: concave in the ratio
            v, and written with ``jax.numpy``. Give ``a=0`` to leave it unweighted.
        lowest: Ignore smaller counts: 1 for zero-truncated data, 2 for one-inflated data.
        highest: Ignore larger counts.
        without: Ignore these counts too, such as the round numbers that people heap on.
        edges: Use only the edges {y, y + 1} for these y.
        weight: Takes an array of y, and gives a further multiplier of each w(y).

    Examples:
        >>> import propriety as pr
        >>> zelterman = pr.local.pair(edges=[1])
        >>> round(zelterman.poisson_rate({1: 1645, 2: 183, 3: 37}), 6)
        0.222492
    """
    if entropy is not None:
        if rule is not None:
            raise InputError("Give a binary rule or an entropy, not both.")
        rule = EdgeEntropies(entropy)
    chosen = None if edges is None else tuple(edges)
    binary = log if rule is None else as_rule(rule) if isinstance(rule, str) else rule
    return PairRule(binary, a, lowest, highest, tuple(without), chosen, weight)
