"""The points that a model must be asked about: the observations and their neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.types import Array, Floats, Ints
from propriety.local.additive_rule import AdditiveRule
from propriety.rules.base import Rule


@dataclass(frozen=True)
class ConditionedPoints:
    """n points, each with the (n, C) covariates that it is conditioned on; C may be 0."""

    points: Array
    covariates: Floats

    @classmethod
    def of(cls, points: Array, covariates: Floats | None = None) -> ConditionedPoints:
        """Points with their own covariates, with one row of them for all, or with none."""
        given = np.empty(0) if covariates is None else covariates
        return cls(points, np.broadcast_to(given, (len(points), given.shape[-1])))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, which: Any) -> ConditionedPoints:
        return ConditionedPoints(self.points[which], self.covariates[which])

    @property
    def arguments(self) -> tuple[Array, ...]:
        """What a user's function takes: the points, and the covariates if there are any."""
        return (self.points, self.covariates) if self.covariates.shape[1] else (self.points,)

    def around(self, rows: Ints, cliques: Array) -> ConditionedPoints:
        """All the points of (m, K, ...) cliques, with the covariates of the rows that they hold."""
        points = cliques.reshape(-1, *self.points.shape[1:])
        return ConditionedPoints(points, self.covariates[np.repeat(rows, cliques.shape[1])])


@dataclass(frozen=True)
class Term:
    """Cliques of one size under one rule. ``members`` (m, K) indexes the cases of a ``Reach``."""

    rule: Rule
    rows: Ints
    position: Ints
    members: Ints
    weight: Floats

    def contrasts(self, values: Floats) -> Floats:
        """Values less that at each clique's first point: (m, K, ...), or (m, ...) for pairs.

        Whatever the points share, a normalising constant above all, cancels here.
        """
        first = values[self.members[:, 0]]
        if self.members.shape[1] == 2:
            return np.asarray(values[self.members[:, 1]] - first)
        return np.asarray(values[self.members] - first[:, None])


@dataclass(frozen=True)
class Reach:
    """Observations followed by their neighbours, and the cliques that they form."""

    cases: ConditionedPoints
    terms: Sequence[Term]

    @classmethod
    def of(cls, observed: ConditionedPoints, rule: AdditiveRule) -> Reach:
        count = len(observed)
        points, sources, terms = [observed.points], [np.arange(count)], []
        for part, held in rule.terms(observed.points):
            other = np.arange(held.points.shape[1]) != held.position[:, None]
            fresh = count - 1 + np.cumsum(other).reshape(other.shape)
            members = np.where(other, fresh, held.rows[:, None])
            terms.append(Term(part, held.rows, held.position, members, held.weight))
            points.append(held.points[other])
            sources.append(np.repeat(held.rows, other.shape[1] - 1))
            count += len(points[-1])
        covariates = observed.covariates[np.concatenate(sources)]
        return cls(ConditionedPoints(np.concatenate(points), covariates), terms)
