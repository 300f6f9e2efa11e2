"""Rows of a user's own model with their cliques, ready to be scored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from propriety._base.threads import chunks
from propriety._base.types import Floats, Ints
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block, Cliques, Curvature, Totals
from propriety.rules.base import NOT_ASKED
from propriety.rules.categorical import Log

BLOCK_VALUES = 2**21  # A block's points, or their derivatives, hold about this many numbers.


class CustomBlock(Block):
    """Rows with their cliques.

    Attributes:
        nbytes: Roughly the memory that the block holds.
        trouble: Where the model last failed to give a finite value, if it ever did.
    """

    nbytes: int = 0
    trouble: str | None = None


class LinearBlock(CustomBlock):
    """Cliques whose log-weights are those ``at_zero`` plus a fixed Jacobian times θ."""

    def __init__(self, rows: Rows, at_zero: Sequence[Cliques]) -> None:
        super().__init__(rows)
        self.at_zero = at_zero
        self.nbytes = sum(c._design().nbytes + 4 * c.log_weights.nbytes for c in at_zero)

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        for batch in self.at_zero:
            assert batch.jacobian is not None
            linear = batch.jacobian @ theta[batch.parameters]
            yield replace(batch, log_weights=batch.log_weights + linear)


class SharedClique(CustomBlock):
    """Rows that all lie in one large clique, such as the whole space, whose weights are found once.

    Under the log rule a row at x has score ln Z - w(x), gradient E[∇w] - ∇w(x) and, apart from the
    curvature of w, Hessian Cov[∇w]. Those cost one pass over the clique, whatever the rows.

    Args:
        clique: A block of one row, whose only clique it is.
        position: Where each of the ``rows`` stands in it.
    """

    def __init__(self, rows: Rows, clique: CustomBlock, position: Ints) -> None:
        super().__init__(rows)
        self.clique, self.position, self.nbytes = clique, position, clique.nbytes

    def _one(self, theta: Floats, order: int) -> Cliques:
        (one,) = self.clique.cliques(theta, order)
        self.trouble = self.clique.trouble
        return one

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        one = self._one(theta, order)
        size = one.log_weights.size * len(theta)
        for part in chunks(len(self.rows), BLOCK_VALUES // size + 1):
            rows = np.arange(part.start, part.stop)
            yield replace(
                one,
                outcome=self.position[part],
                log_weights=_repeated(one.log_weights, len(rows)),
                jacobian=None if one.jacobian is None else _repeated(one.jacobian, len(rows)),
                rows=rows,
                weight=np.asarray(one.weight).item(),
                curvature=one.curvature and (lambda c: one.curvature(c.sum(axis=0)[None])),  # type: ignore[misc]
            )

    def totals(self, theta: Floats, order: int) -> Totals:
        if not isinstance((one := self._one(theta, order)).rule, Log):
            return super().totals(theta, order)
        mass = np.bincount(self.position, self.rows.mass, one.log_weights.size) * one.weight
        log_p, size = _log_probabilities(one), len(theta)
        score, gradient, hessian = -float(mass @ log_p), NOT_ASKED, NOT_ASKED
        if order > 0:
            design, slopes = one._design()[0], mass.sum() * np.exp(log_p) - mass
            gradient = np.zeros(size)
            gradient[one._columns(size)] = slopes @ design
        if order > 1:
            second = mass.sum() * _moments(one)[1]
            if one.curvature is not None:
                second += one.curvature(slopes[None])
            hessian = np.zeros((size, size))
            hessian[np.ix_(one._columns(size), one._columns(size))] = second
        return Totals(score, gradient, hessian)

    def row_gradients(self, theta: Floats) -> Floats:
        if not isinstance((one := self._one(theta, 1)).rule, Log):
            return super().row_gradients(theta)
        gradients = np.zeros((len(self.rows), len(theta)))
        gradients[:, one._columns(len(theta))] = _moments(one)[0] - one._design()[0, self.position]
        return gradients * one.weight

    def curvatures(self, theta: Floats) -> Iterator[Curvature]:
        if not isinstance((one := self._one(theta, 1)).rule, Log):
            yield from super().curvatures(theta)
            return
        mean, covariance = _moments(one)
        slopes = (mean - one._design()[0, self.position]) * one.weight
        design, second = (
            _repeated(each[None], len(slopes))
            for each in (np.eye(len(mean)), covariance * one.weight)
        )
        yield Curvature(design, slopes, second, one.parameters)


def _repeated(values: Floats, count: int) -> Floats:
    return np.broadcast_to(values, (count, *values.shape[1:]))


def _log_probabilities(one: Cliques) -> Floats:
    shifted = one.log_weights[0] - one.log_weights.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def _moments(one: Cliques) -> tuple[Floats, Floats]:
    """The mean and the covariance of the log-weight's gradient within the clique."""
    p, design = np.exp(_log_probabilities(one)), one._design()[0]
    mean, covariance = p @ design, np.zeros((design.shape[1],) * 2)
    for part in chunks(len(p), 4096):
        scaled = (design[part] - mean) * np.sqrt(p[part, None])
        covariance += scaled.T @ scaled
    return mean, covariance
