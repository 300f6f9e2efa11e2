"""Sums of rules over cliques: equations 7 to 9 and 12 of Dawid, Lauritzen and Parry (2012)."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.caching import cached_property
from propriety._base.errors import InputError, listing
from propriety._base.limits import require_memory
from propriety._base.types import Array, Floats, Ints
from propriety.data.levels import label_text
from propriety.local.per_clique import Chooser, PerClique, multiplied, of_side
from propriety.local.spaces.neighbourhood import (
    MOST_LISTED,
    Holding,
    Neighbourhood,
    key,
    keys,
    matches,
    others_in,
)
from propriety.local.spaces.subsets import Subsets, cliques
from propriety.local.spaces.union import Union
from propriety.rules import inputs
from propriety.rules.base import Derivatives, Rule, observed
from propriety.rules.naming import Named
from propriety.rules.spelling import as_rule

H = TypeVar("H", bound=Holding)
_spelt = functools.lru_cache(as_rule)  # Cliques are batched by the identity of their rule.


class AdditiveRule(Rule):
    """A weighted sum of rules, each applied to the conditional distribution on a clique.

    It reads only the outcome's neighbours, and does not change when all weights are scaled.
    ``additive`` makes one. A forecast lists its probabilities in the order of ``points``.
    Multiples of additive rules, and their sums on one space, are additive too.

    Attributes:
        neighbourhood: The space and its cliques.
        strictly_proper: Whether it is so among positive distributions: its strictly proper parts
            join the whole space. Zeros can cut the graph in two.
    """

    def __init__(
        self,
        rule: PerClique[Rule | str],
        neighbourhood: Neighbourhood,
        weight: PerClique[float] = 1.0,
    ) -> None:
        self.neighbourhood = neighbourhood
        self._uniform = isinstance(rule, Rule | str) and isinstance(weight, Real)
        families = neighbourhood.families()
        self._rule_of = Chooser(rule, neighbourhood, "rule")
        self._weight_of = Chooser(weight, neighbourhood, "weight")
        common = self._part(0) if self._uniform else None
        parts = ((family, *(common or self._part(family))) for family in families)
        used = {family: part for family, part, multiple in parts if multiple > 0}
        if not used:
            raise InputError("An additive rule needs at least one clique of positive weight.")
        self.parts = tuple({id(part): part for part in used.values()}.values())
        self.proper = all(part.proper for part in self.parts)
        self.differentiable = all(part.differentiable for part in self.parts)
        self.convex = all(part.convex for part in self.parts)
        self.fitting_only = any(part.fitting_only for part in self.parts)
        self.outcomes = neighbourhood.size
        strict = [family for family, part in used.items() if part.strictly_proper]
        self.strictly_proper = self.proper and bool(strict) and neighbourhood.connects(strict)
        self._indexed: dict[int, list[tuple[Rule, Holding]]] = {}

    @property
    def name(self) -> str:
        names = listing(dict.fromkeys(part.name for part in self.parts), 3)
        weight = self._weight_of.given
        multiple = f"{weight:g}*" if isinstance(weight, Real) else "weighted "
        return f"{'' if weight == 1 else multiple}{names} on {self.neighbourhood.name}"

    def __mul__(self, factor: float) -> Rule:
        if not isinstance(factor, Real):
            return NotImplemented
        scale = float(inputs.positive(factor, "The multiple of a rule"))
        scaled = multiplied(scale, self._weight_of.given)
        return AdditiveRule(self._rule_of.given, self.neighbourhood, scaled)

    __rmul__ = __mul__

    def __add__(self, other: Rule) -> Rule:
        if not isinstance(other, AdditiveRule):
            return super().__add__(other)
        if self.neighbourhood.space != other.neighbourhood.space:
            raise InputError(
                f"Additive rules can be added only on one space, but these are on "
                f"{self.neighbourhood.name} and on {other.neighbourhood.name}."
            )
        return AdditiveRule(
            functools.partial(of_side, (self._rule_of, other._rule_of)),
            Union(self.neighbourhood, other.neighbourhood),
            functools.partial(of_side, (self._weight_of, other._weight_of)),
        )

    def _part(self, family: int) -> tuple[Rule, float]:
        rule, weight = self._rule_of(family), self._weight_of(family)
        rule = _spelt(rule) if isinstance(rule, str) else as_rule(rule)
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise InputError(f"A clique's weight must be finite and not negative, not {weight!r}.")
        return rule, float(weight)

    def terms(self, points: Array) -> Iterator[tuple[Rule, Holding]]:
        """The weighted cliques that hold checked points, in batches that share a rule."""
        return self.weighted(self.neighbourhood.cliques(points))

    def weighted(self, batches: Iterable[H]) -> Iterator[tuple[Rule, H]]:
        """Some of the neighbourhood's cliques, split by their rules and given their weights."""
        for batch in batches:
            family = batch.family[:1] if self._uniform else batch.family
            families, index = np.unique(family, return_inverse=True)
            parts = [self._part(each) for each in families.tolist()]
            for rule in {id(rule): rule for rule, _ in parts}.values():
                multiple = np.array([weight if part is rule else 0.0 for part, weight in parts])
                held = replace(batch, weight=batch.weight * multiple[index])
                used = held.weight > 0
                if used.any():
                    _require_size(rule, batch.points.shape[1])
                    yield rule, held if used.all() else held.take(used)

    @property
    def points(self) -> list[Any]:
        """The points of a finite space, in the order of a forecast's probabilities."""
        return keys(self.neighbourhood.points())

    @cached_property
    def graph(self) -> Any:
        """The NetworkX graph that joins points sharing a clique, if the space can be listed."""
        import networkx as nx

        points = self.points
        graph = nx.empty_graph(points)
        for _, held in self._listed_terms(len(points)):
            for members in held.points[held.position == 0].tolist():
                graph.add_edges_from(itertools.combinations([points[i] for i in members], 2))
        return nx.freeze(graph)

    def neighbours(self, point: Any) -> list[Any]:
        """The other points whose weights the score of this one reads, in a space of any size."""
        own = self.neighbourhood.single(point)
        return others_in((held for _, held in self.terms(own)), own)

    def score_unnormalised(
        self, outcome: ArrayLike, log_weight: Callable[[Array], ArrayLike]
    ) -> Floats:
        """The score of each outcome under a distribution known only up to a constant.

        Args:
            outcome: Points of the space, one a row.
            log_weight: Takes such an array and gives the logarithm of each point's weight. It is
                asked only about the outcomes and their neighbours.
        """
        points = self.neighbourhood.checked(outcome)
        total = np.zeros(len(points))
        for rule, held in self.terms(points):
            flat = held.points.reshape(-1, *points.shape[1:])
            values = evaluated(log_weight(flat), flat, (), "log_weight")
            scores = clique_scores(rule, held.position, values.reshape(len(held.rows), -1))
            total += np.bincount(held.rows, held.weight * scores, len(points))
        return total

    def _listed_terms(self, count: int) -> list[tuple[Rule, Holding]]:
        """The terms of every point of a forecast's space, with points given by their positions."""
        if count not in self._indexed:
            space = self.neighbourhood.first(count)
            points = space.points()
            index = {point: i for i, point in enumerate(keys(points))}
            terms = []
            for rule, held in self.weighted(space.cliques(points)):
                members = [index[p] for p in keys(held.points.reshape(-1, *space.shape))]
                terms.append(
                    (rule, replace(held, points=np.reshape(members, (len(held.rows), -1))))
                )
            self._indexed[count] = terms
        return self._indexed[count]

    def require_outcomes(self, count: int) -> None:
        self.neighbourhood.first(count)
        super().require_outcomes(count)

    def _losses(self, p: Floats) -> Floats:
        losses = np.zeros(p.shape)
        for rule, held in self._listed_terms(p.shape[-1]):
            once = held.take(held.position == 0)
            each = once.weight[:, None] * _conditional_losses(rule, p[..., once.points])
            np.add.at(losses, _last(once.points), each)
        return losses

    def _from_log_weights(self, outcome: Ints, log_weights: Floats, order: int) -> Derivatives:
        shape, count = outcome.shape, log_weights.shape[-1]
        x, values = outcome.ravel(), log_weights.reshape(-1, count)
        require_memory(8.0 * len(x) * count**order, "The derivatives of an additive rule")
        sums = [np.zeros((len(x), *[count] * k)) for k in range(order + 1)]
        for rule, held in self._listed_terms(count):
            case, clique = matches(x, held.rows, count)
            members = held.points[clique]
            parts = rule._from_log_weights(
                held.position[clique], values[case[:, None], members], order
            )
            places = [
                (case,),
                (case[:, None], members),
                (case[:, None, None], members[:, :, None], members[:, None, :]),
            ]
            for total, place, part in zip(sums, places, parts, strict=False):
                np.add.at(total, place, (part.T * held.weight[clique]).T)
        shaped = [total.reshape(shape + total.shape[1:]) for total in sums]
        return Derivatives(*shaped)

    @cached_property
    def labels(self) -> tuple[str, ...] | None:  # type: ignore[override]
        """The points, if they are single values other than 0..K-1, so that data must name them."""
        space = self.neighbourhood
        if space.shape or space.size is None or space.size > MOST_LISTED:
            return None
        names = tuple(map(str, self.points))
        plain = self.points == list(range(space.size))
        return None if plain or len(set(map(label_text, names))) < len(names) else names

    def matched(
        self, labels: Sequence[Any] | None = None, *, event: Any = None, column: Any = None
    ) -> Rule:
        if labels is not None and not self.neighbourhood.shape:
            points = keys(self.neighbourhood.first(len(labels)).points())
            place = {point: i for i, point in enumerate(points)}
            if set(labels) == set(place):
                return self._reordered([place[label] for label in labels], matched=True)
        return super().matched(labels, event=event, column=column)

    def _reordered(self, order: Sequence[int], *, matched: bool) -> Rule:
        self.require_outcomes(len(order))
        return Named(self, self.name, self.labels, tuple(order), settled=matched)

    def _default_labels(self, outcome: ArrayLike, forecast: ArrayLike) -> Sequence[Any] | None:
        """What outcomes go by if the user does not say: the forecast's columns, or the points."""
        if hasattr(forecast, "scored_by"):
            return None
        shape = inputs.numbers(forecast, "forecast").shape
        if self.neighbourhood.shape or len(shape) <= np.ndim(outcome):
            return None
        points = keys(self.neighbourhood.first(shape[-1]).points())
        named = inputs.column_names(forecast) if self.labels else None
        return named or (None if points == list(range(len(points))) else points)

    def score(
        self,
        outcome: ArrayLike,
        forecast: ArrayLike,
        *,
        labels: Sequence[Any] | None = None,
        event: Any = None,
    ) -> Floats:
        """``Rule.score``. An outcome is a point, or its position if points are vectors."""
        labels = self._default_labels(outcome, forecast) if labels is None else labels
        return super().score(outcome, forecast, labels=labels, event=event)

    def mean_score(
        self,
        outcome: ArrayLike,
        forecast: ArrayLike,
        weight: ArrayLike | None = None,
        *,
        labels: Sequence[Any] | None = None,
        event: Any = None,
    ) -> float:
        labels = self._default_labels(outcome, forecast) if labels is None else labels
        return super().mean_score(outcome, forecast, weight, labels=labels, event=event)


def additive(
    rule: PerClique[Rule | str],
    on: Neighbourhood | Iterable[Any],
    weight: PerClique[float] = 1.0,
) -> AdditiveRule:
    """Place rules on cliques: S(x, α) = Σ weight(C)·S_C(x, α given C), over the C that hold x.

    A binary rule takes the later point of a pair as the event, and on a larger clique is summed
    over the pairs that hold x. A clique whose points all have probability 0 counts as uniform.

    Args:
        rule: One rule for all cliques; or a list in their order, a mapping from their labels, or a
            function of the label.
        on: A ``Neighbourhood``, subsets of points, or a NetworkX graph for its maximal cliques.
        weight: The multiple of each clique's rule, given in any of the same ways.

    Examples:
        >>> import propriety as pr
        >>> rule = pr.local.additive(pr.rules.brier, [(0, 1), (1, 2)], weight=[1, 4])
        >>> rule.losses([0.25, 0.25, 0.5]).round(4), rule.strictly_proper
        (array([0.25  , 2.0278, 0.4444]), True)
    """
    return AdditiveRule(rule, as_neighbourhood(on), weight)


def as_neighbourhood(given: Any) -> Neighbourhood:
    """A neighbourhood itself, the cliques of a NetworkX graph, or subsets."""
    if isinstance(given, Neighbourhood):
        return given
    return cliques(given) if hasattr(given, "is_directed") else Subsets(given)


def evaluated(values: Any, points: Array, shape: tuple[int, ...], what: str) -> Floats:
    """What a user's function gave for these points, once it has the right shape and is finite."""
    numbers = inputs.numbers(values, f"The result of {what}")
    if numbers.shape != (len(points), *shape):
        raise InputError(
            f"{what} has the wrong shape: for points of shape {points.shape} it must give shape "
            f"{(len(points), *shape)}, but gave {numbers.shape}."
        )
    if not (finite := np.isfinite(numbers)).all():
        place = tuple(np.argwhere(~finite)[0])
        raise InputError(
            f"{what} gave {'NaN' if np.isnan(numbers[place]) else numbers[place]} at the point "
            f"{key(points[place[0]])!r:.80}. It must be finite at each observation and its "
            "neighbours; leave points that cannot occur out of the neighbourhood."
        )
    return numbers


def _last(index: Array) -> Any:
    """An index into the last axis."""
    return (..., index)


def _require_size(rule: Rule, size: int) -> None:
    if rule.outcomes not in (None, 2, size):
        raise InputError(f"{rule.name} scores {rule.outcomes} outcomes, but a clique has {size}.")


def clique_scores(rule: Rule, position: Ints, log_weights: Floats) -> Floats:
    """Scores from (m, K) log-weights or (m,) log-odds, under a rule that need not be smooth."""
    if log_weights.ndim == 1:
        log_weights = np.outer(log_weights, [0, 1])
    with np.errstate(divide="ignore", over="ignore"):
        if rule.differentiable:
            return rule._from_log_weights(position, log_weights, 0).score
        weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
        return observed(_conditional_losses(rule, weights), position)


def _conditional_losses(rule: Rule, weights: Floats) -> Floats:
    """The rule's loss at each point of a clique, given weights along the last axis."""
    size = weights.shape[-1]
    if size > 2 and rule.outcomes == 2:
        pairs = np.column_stack(np.triu_indices(size, 1))
        losses = np.zeros(weights.shape)
        np.add.at(losses, _last(pairs), _conditional_losses(rule, weights[..., pairs]))
        return losses
    total = weights.sum(axis=-1, keepdims=True)
    uniform = np.full(weights.shape, 1 / size)
    return rule._losses(np.divide(weights, total, out=uniform, where=total > 0))
