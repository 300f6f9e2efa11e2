"""The expansion of a key local rule over cliques: Theorem 5.5 of Dawid, Lauritzen and Parry."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError
from propriety._base.result import Grid, Record, Result, result
from propriety._base.types import Floats
from propriety.local.spaces.neighbourhood import key
from propriety.local.theory.structure import outside_reading
from propriety.local.theory.systems import System
from propriety.rules.entropy.interior import differences
from propriety.rules.inputs import numbers
from propriety.rules.loss_table import Score, Scores, central
from propriety.rules.simplex import normalised

Signed: TypeAlias = Mapping[frozenset[int], int]
"""Σ coefficient·η(A), as the coefficient of each subset A."""

_ZERO = 1e-100  # Stands for a weight of 0, at which a score need not be defined.
_MOST_SUBSETS = 2**16
# Evenly spaced in the logarithm. The second sequence serves formulas that compute 1 - p.
_APPROACHES = ((1e-40, 1e-80, 1e-120), (2.0**-16, 2.0**-32, 2.0**-48))


def falling_corner(entropy: Callable[[Floats], Floats], outcomes: int) -> Floats | None:
    """Three distributions, ever nearer a corner, along which an entropy falls without limit.

    A concave function that is finite at the corners is bounded, and so regular. A fall counts as
    endless if its second step is over half its first: a logarithm's steps are equal.
    """
    for corner in np.eye(outcomes):
        for sequence in _APPROACHES:
            p = normalised(corner + np.array([1.0, *sequence])[:, None])
            with np.errstate(all="ignore"):
                h = entropy(p)
            if np.isfinite(h).all():
                break
        else:
            return p[1:]
        first, second = -np.diff(h[1:])
        if second > max(first / 2, 1e-9 * np.abs(h[:2]).max()):
            return p[1:]
    return None


@result
class Expansion(Result):
    """H(α) = Σ h_C(α_C) and S(x, α) = Σ s_C(x, α_C), over the maximal cliques C (equation 23).

    The Möbius term of each complete set is collected into the first clique that holds it. Terms
    need not be concave. Weights α are positive, and listed in the order of ``points``.

    Attributes:
        points: The points of the space.
        cliques: The maximal cliques of the symmetric core.
        regular: Whether the entropy was found to be finite on the boundary.
        reference: α*. If it is 0, every h_C is 1-homogeneous.
    """

    points: Sequence[Any]
    cliques: Sequence[tuple[Any, ...]]
    regular: bool
    reference: float
    _scores: Scores
    _terms: Sequence[Signed]

    def entropy(self, weights: ArrayLike) -> dict[tuple[Any, ...], float]:
        """h_C(α_C) for each clique."""
        alpha = self._weights(weights)
        eta = {part: self._eta(part, alpha) for part in set().union(*self._terms)}
        sums = (sum(sign * eta[part] for part, sign in term.items()) for term in self._terms)
        return dict(zip(self.cliques, sums, strict=True))

    def score(self, point: Any, weights: ArrayLike) -> dict[tuple[Any, ...], float]:
        """s_C(x, α_C), the derivative of h_C in α(x), for each clique that holds the point x."""
        alpha, (x,) = self._weights(weights), self._positions([point])
        return {
            clique: sum(
                c * float(self._slopes(a, [x], alpha)[0]) for a, c in term.items() if x in a
            )
            for clique, term in zip(self.cliques, self._terms, strict=True)
            if self.points[x] in clique
        }

    def mobius(self, subset: Iterable[Any], weights: ArrayLike) -> float:
        """The term h_B(α_B) of equation 25, for any subset B of up to 16 points.

        It vanishes unless B is complete, and those of all subsets sum to H(α).
        """
        alpha, members = self._weights(weights), self._positions(subset)
        if 2 ** len(members) > _MOST_SUBSETS:
            raise InputError(f"A Möbius term takes up to 16 points, not {len(members)}.")
        return sum(
            (-1.0) ** (len(members) - size) * self._eta(frozenset(part), alpha)
            for size in range(len(members) + 1)
            for part in itertools.combinations(members, size)
        )

    def _weights(self, weights: ArrayLike) -> Floats:
        alpha = numbers(weights, "weights")
        if alpha.shape != (len(self.points),) or not (np.isfinite(alpha) & (alpha > 0)).all():
            raise InputError(
                f"weights must be {len(self.points)} positive numbers, not {weights!r:.60}."
            )
        return alpha

    def _positions(self, points: Iterable[Any]) -> list[int]:
        wanted = dict.fromkeys(map(key, points))
        if unknown := [point for point in wanted if point not in self.points]:
            raise InputError(f"{unknown[0]!r} is not a point of the graph.")
        return [self.points.index(point) for point in wanted]

    def _filled(self, part: frozenset[int], alpha: Floats) -> Floats:
        """α on a subset, and α* elsewhere."""
        own = alpha[list(part)]
        filled = np.full(len(alpha), self.reference or _ZERO * own.min())
        filled[list(part)] = own
        return filled

    def _slopes(self, part: frozenset[int], x: Sequence[int], alpha: Floats) -> Floats:
        return self._scores.of(x, normalised(self._filled(part, alpha)))

    def _eta(self, part: frozenset[int], alpha: Floats) -> float:
        """Equation 24. A point of weight 0 adds nothing to a regular entropy."""
        x = list(range(len(alpha)) if self.reference else part)
        return float(self._filled(part, alpha)[x] @ self._slopes(part, x, alpha)) if x else 0.0

    def records(self) -> Sequence[Record]:
        return [{"clique": clique} for clique in self.cliques]

    def summary(self) -> Sequence[str | Grid]:
        return [
            f"The entropy is {'' if self.regular else 'not '}regular. It is expanded about "
            f"α* = {self.reference:g}, into one {'' if self.reference else '1-homogeneous '}term "
            "for each clique.",
            Grid(self.records()),
        ]


def expansion(
    score: Score, graph: Any, *, reference: float | None = None, seed: int | None = 0
) -> Expansion:
    """Expand a key local rule and its entropy over the maximal cliques of a graph.

    A term is a signed sum over the clique's intersections with earlier cliques, so the cost grows
    with those and not with all subsets, even of one clique.

    Args:
        score: A rule, or a function ``score(x, p)``, whose 0-homogeneous extension is local.
            For an entropy, take ``from_entropy``; for another local rule, ``split(...).key``.
        graph: As for ``relatives``. A directed system gives way to its symmetric core.
        reference: α*, the weight of points outside a subset. By default 0 if the entropy is
            regular, and otherwise 1.
        seed: For the points at which the premise and the sum are checked.

    Examples:
        >>> import networkx as nx, propriety as pr
        >>> path = nx.path_graph(3)
        >>> terms = expansion(pr.local.additive(pr.rules.brier, path), path).entropy([1, 1, 3])
        >>> {clique: round(h, 9) for clique, h in terms.items()}
        {(0, 1): 0.5, (1, 2): 0.75}
    """
    import networkx as nx

    core, rng = System.of(graph).core(), np.random.default_rng(seed)
    scores = Scores(score, len(core.points), 1e-8)
    if found := outside_reading(scores, core, max(200, 8 * scores.outcomes), rng, extension=True):
        raise InputError(
            f"The rule must be key local, but the score of {core.points[found[0]]!r} changes with "
            "weights outside its neighbourhood. pr.local.split takes out a log score."
        )
    if not _obeys_key_equation(scores, rng):
        raise InputError(
            "The rule must be the gradient of its entropy, and is not, so it is not proper: "
            "pr.check.proper shows why."
        )

    regular = falling_corner(scores.entropy, scores.outcomes) is None
    if reference is None:
        reference = 0.0 if regular else 1.0
    if not (0 < reference < np.inf or (reference == 0 and regular)):
        raise InputError(
            f"reference must be positive, or 0 for a regular entropy, not {reference}."
        )
    joined = nx.Graph({x: near - {x} for x, near in enumerate(core.reads)})
    found_cliques = list(itertools.islice(nx.find_cliques(joined), _MOST_SUBSETS + 1))
    cliques = sorted(map(sorted, found_cliques))
    expanded = Expansion(
        points=core.points,
        cliques=[tuple(core.points[i] for i in clique) for clique in cliques],
        regular=regular,
        reference=float(reference),
        _scores=scores,
        _terms=list(_collected(list(map(frozenset, cliques)))),
    )
    alpha = rng.uniform(0.2, 1.0, scores.outcomes)
    whole = alpha.sum() * scores.entropy(normalised(alpha)[None])[0]
    terms = np.array(list(expanded.entropy(alpha).values()))
    if not abs(terms.sum() - whole) <= 1e-7 * (np.abs(terms).sum() + alpha.sum() * scores.spread):
        raise InputError(
            f"The terms must sum to the entropy, but give {terms.sum():.8g} for {whole:.8g}. "
            "The rule may lose its digits near a weight of 0: try reference=1."
        )
    return expanded


def _obeys_key_equation(scores: Scores, rng: np.random.Generator) -> bool:
    """Whether Σ α(x)·dS(x, α) = 0 along most of a few directions; a jump may spoil the rest."""
    p = central(9, scores.outcomes, rng)
    way = 0.01 * rng.uniform(-1, 1, p.shape)
    here = scores(p)
    with np.errstate(invalid="ignore"):
        slopes = differences(lambda t: scores(normalised(p * np.exp(t * way))), here)[0]
    noise = (p * (1e-6 * np.abs(slopes) + 1e4 * scores.precision * np.abs(here))).sum(axis=1)
    return bool((np.abs((p * slopes).sum(axis=1)) <= noise + 1e-11 * scores.spread).sum() > 4)


def _collected(cliques: Sequence[frozenset[int]]) -> Iterator[Signed]:
    """For each clique, the sum of h_B over its subsets B that lie in no earlier clique.

    η(A) sums h_B over all B ⊆ A, so inclusion and exclusion remove each earlier clique in turn.
    """
    too_many = InputError(
        f"The cliques and their intersections must number at most {_MOST_SUBSETS:,}."
    )
    if len(cliques) > _MOST_SUBSETS:
        raise too_many
    holders, total = defaultdict[int, list[frozenset[int]]](list), 0
    for index, clique in enumerate(cliques):
        shared = {clique & other for x in clique for other in holders[x]}
        term = {clique: 1}
        # The empty set belongs to the first clique.
        for overlap in sorted(shared or ([frozenset()] if index else []), key=len, reverse=True):
            signs = Counter(term)
            for part, sign in term.items():
                signs[part & overlap] -= sign
            term = {part: sign for part, sign in signs.items() if sign}
            if total + len(term) > _MOST_SUBSETS:
                raise too_many
        total += len(term)
        for x in clique:
            holders[x].append(clique)
        yield term
