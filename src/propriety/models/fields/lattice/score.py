"""The total score of a lattice, as one block whose rows are the kinds of its cliques."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from propriety._base.threads import parallel_map
from propriety._base.types import Floats
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block, Cliques, Curvature, Totals
from propriety.fitting.matrices import diagonal_scale
from propriety.fitting.neighbours import Neighbours
from propriety.models.fields.lattice.blocks import block_of
from propriety.models.fields.lattice.conditionals import Conditionals
from propriety.models.fields.lattice.overlap import Overlap
from propriety.models.fields.lattice.placement import place
from propriety.models.fields.lattice.terms import CliqueTerms, Scene
from propriety.rules.base import Rule
from propriety.rules.simplex import logistic, softmax

T = TypeVar("T")
Batch = TypeVar("Batch", Cliques, Curvature)


class LatticeScore(Block):
    """A rule placed on a scene's cliques.

    Attributes:
        parts: A block for each shape of clique. Their rows follow one another.
        strips: The same rows, with many single sites cut into runs that fit the cache.
        overlap: Which cliques may be correlated.
        dependence: The variance of a sum over them.
    """

    def __init__(
        self, scene: Scene, terms: Sequence[CliqueTerms], overlap: Overlap, rule: Rule
    ) -> None:
        self.scene, self.terms, self.overlap, self.rule = scene, terms, overlap, rule
        self.parts = [block_of(each, rule, scene.coding, scene.centred) for each in terms]
        first = self.parts[0]
        self.strips = first.strips() if isinstance(first, Conditionals) else [first]
        self.strips += self.parts[1:]
        count = np.concatenate([each.count for each in terms])
        super().__init__(Rows(np.ones(len(count)), count))
        self.dependence = Neighbours.of(overlap.products, round(count.sum()), overlap.width)

    @classmethod
    def of(cls, scene: Scene, cliques: str, rule: Rule, *, tally: bool = True) -> LatticeScore:
        """Without ``tally``, every clique has a row of its own, in row order."""
        return cls(scene, *place(scene, cliques, tally=tally), rule)

    def under(self, rule: Rule) -> LatticeScore:
        """The same rows under another rule."""
        return LatticeScore(self.scene, self.terms, self.overlap, rule)

    def _joined(self, batches: Sequence[Iterator[Batch]]) -> Iterator[Batch]:
        """Each part's batches, with their rows numbered as this block's."""
        if len(batches) == 1:
            yield from batches[0]
            return
        start = 0
        for part, own in zip(self.parts, batches, strict=True):
            for batch in own:
                rows = np.arange(len(part.rows)) if batch.rows is None else batch.rows
                yield replace(batch, rows=start + rows)
            start += len(part.rows)

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        return self._joined([part.cliques(theta, order) for part in self.parts])

    def curvatures(self, theta: Floats) -> Iterator[Curvature]:
        return self._joined([part.curvatures(theta) for part in self.parts])

    def _each(self, work: Callable[[Block], T]) -> list[T]:
        if len(self.strips) == len(self.parts):  # Larger cliques use the pool themselves.
            return [work(part) for part in self.parts]
        return parallel_map(work, self.strips)

    def totals(self, theta: Floats, order: int) -> Totals:
        return functools.reduce(operator.add, self._each(lambda part: part.totals(theta, order)))

    def row_gradients(self, theta: Floats) -> Floats:
        gradients = np.empty((len(self.rows), len(theta)))
        ends = np.cumsum([len(strip.rows) for strip in self.strips])
        places = dict(zip(self.strips, np.split(gradients, ends[:-1]), strict=True))
        self._each(lambda strip: np.copyto(places[strip], strip.row_gradients(theta)))
        return gradients

    def probabilities(self, theta: Floats) -> Floats:
        """(rows, states): for cliques that are single sites, their conditional distributions."""
        weights = next(self.cliques(theta, 0)).log_weights
        return softmax(weights) if weights.ndim == 2 else np.stack(logistic(-weights), -1)

    def spread(self, values: Floats) -> Floats:
        # Where the model is wrong the sum over neighbours can be negative, which no test can use.
        own = diagonal_scale((values.T * self.rows.frequency) @ values)
        scale = np.outer(own, own)
        sizes, directions = np.linalg.eigh(self.dependence.covariance(values) / scale)
        return np.asarray((directions * sizes.clip(min=1e-3)) @ directions.T * scale)

    def variability(self, theta: Floats) -> Floats:
        return self.dependence.covariance(self.row_gradients(theta))
