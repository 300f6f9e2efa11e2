"""From parameters to each row's predictors, and from derivatives in those back again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from propriety._base.threads import chunks
from propriety._base.types import Floats, Ints
from propriety.models.counts.families import Predictors

_CACHED_CELLS = 2**16  # A weighted copy of this size is still in the cache when it is multiplied.


class Factor(NamedTuple):
    """The ``size`` indicator columns from ``start`` on, as a code a row; ``size`` marks none."""

    codes: Ints
    start: int
    size: int


@dataclass(frozen=True)
class Covariates:
    """Everything about some rows but their counts. Predictor e is X_e·θ_e.

    Attributes:
        matrices: The design matrix X_e of each of the family's E predictors.
        offset: The log of the exposure, which is added to the first.
        trials: The largest count possible.
        factor: Columns that are kept out of the first matrix. The predictors take them in, but
            derivatives are then in the other parameters only.
    """

    matrices: Sequence[Floats]
    offset: Floats
    trials: Floats
    factor: Factor | None = None

    @classmethod
    def joined(cls, parts: Sequence[Covariates]) -> Covariates:
        """The rows of several that hold no coded factor, one after another."""
        each = zip(*(part.matrices for part in parts), strict=True)
        matrices = [np.asfortranarray(np.vstack(same)) for same in each]
        offset, trials = np.hstack([(part.offset, part.trials) for part in parts])
        return cls(matrices, offset, trials)

    @property
    def columns(self) -> list[slice]:
        """The parameters that belong to each matrix."""
        ends = [0, *accumulate(matrix.shape[1] for matrix in self.matrices)]
        return [slice(start, end) for start, end in pairwise(ends)]

    def take(self, rows: Any) -> Covariates:
        """These rows only."""
        factor = self.factor and self.factor._replace(codes=self.factor.codes[rows])
        matrices = [matrix[rows] for matrix in self.matrices]
        return Covariates(matrices, self.offset[rows], self.trials[rows], factor)

    def expanded(self) -> Covariates:
        """The same, with the factor's columns written out."""
        if self.factor is None:
            return self
        (codes, start, size), (first, *rest) = self.factor, self.matrices
        columns = np.vstack([first.T[:start], codes == np.arange(size)[:, None], first.T[start:]])
        return Covariates([columns.T, *rest], self.offset, self.trials)

    def predictors(self, theta: Floats) -> Predictors:
        """The predictors at these parameters."""
        offset = self.offset
        if self.factor is not None:
            codes, start, size = self.factor
            before, effects, after = np.split(theta, [start, start + size])
            theta, offset = np.append(before, after), offset + np.append(effects, 0.0)[codes]
        values = np.empty((len(self.matrices), len(offset)))
        for value, matrix, own in zip(values, self.matrices, self.columns, strict=True):
            np.dot(matrix, theta[own], out=value)
        values[0] += offset
        return Predictors(values.T, self.trials)

    def design(self) -> Floats:
        """(rows, E, P): the derivatives of the predictors in the parameters."""
        size = len(self.matrices)
        if size == 1:
            return self.matrices[0][:, None]
        columns = self.columns
        design = np.zeros((size, columns[-1].stop, len(self.offset))).transpose(2, 0, 1)
        for e, x in enumerate(self.matrices):
            design[:, e, columns[e]] = x
        return design

    def jacobian(self, slopes: Floats) -> Floats:
        """(rows, ..., P): derivatives in the parameters, from (rows, ..., E) in the predictors."""
        between = tuple(range(1, slopes.ndim - 1))
        pairs = zip(self.matrices, slopes.T, strict=True)
        return np.vstack([np.expand_dims(x, between).T * slope for x, slope in pairs]).T

    def gradient(self, slopes: Floats) -> Floats:
        """(P,): the gradient of a sum over rows, from slopes (E, rows) in the predictors."""
        return np.concatenate([slope @ x for slope, x in zip(slopes, self.matrices, strict=True)])

    def hessian(self, curvatures: Floats) -> Floats:
        """(P, P): the blocks X_e'·diag(c_ef)·X_f, from curvatures (E, E, rows)."""
        columns = self.columns
        hessian = np.empty((columns[-1].stop, columns[-1].stop))
        for e, x in enumerate(self.matrices):
            for f, z in enumerate(self.matrices[: e + 1]):
                inner = weighted_product(x, curvatures[e, f], z)
                hessian[columns[f], columns[e]], hessian[columns[e], columns[f]] = inner.T, inner
        return hessian


def weighted_product(left: Floats, weight: Floats, right: Floats) -> Floats:
    """left'·diag(weight)·right, weighting the narrower of the two."""
    if left.shape[1] > right.shape[1]:
        return weighted_product(right, weight, left).T
    parts = chunks(len(weight), max(_CACHED_CELLS // max(left.shape[1], 1), 4096))
    products = ((left[part].T * weight[part]) @ right[part] for part in parts)
    return np.asarray(sum(products, np.zeros((left.shape[1], right.shape[1]))))
