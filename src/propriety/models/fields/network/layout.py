"""Where each parameter of a network sits.

A variable with K states has K - 1 features: the indicators of every state but its first. With a
leading column of ones, the features of the rows form the design X. The parameters form a table W
with the fields in its first row and the symmetric couplings below, so that X @ W holds the log-odds
of every feature against its variable's first state, given the rest of the row. This is a
``PairwiseField`` in which the local fields are those log-odds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from propriety._base.types import Array, Bools, Floats, Ints
from propriety.models.fields.family import PairwiseFamily
from propriety.models.fields.pairwise import Features, PairwiseField

States: TypeAlias = Mapping[str, Sequence[Any]]
"""Each variable's labels, with the reference state first."""


@dataclass(frozen=True, eq=False)
class NetworkLayout:
    """The parameters of a network: the fields, then the couplings of each pair in column order.

    Attributes:
        sizes: The number of states of each variable.
        adjacent: (variables, variables): the pairs that have couplings to estimate.
        fixed: A table that is added to W, for couplings that are held where they are.
    """

    sizes: Ints
    adjacent: Bools
    fixed: Floats | None = None

    @cached_property
    def features(self) -> Features:
        """The features that the couplings join."""
        return Features.of(self.sizes)

    @property
    def starts(self) -> Ints:
        """Each variable's first feature, and then the number of features."""
        return self.features.starts

    @property
    def owner(self) -> Ints:
        """The variable of each feature."""
        return self.features.owner

    @cached_property
    def state(self) -> Ints:
        """The state that each feature indicates."""
        return np.arange(self.width) - self.starts[self.owner] + 1

    @property
    def width(self) -> int:
        """The number of features, and so of fields."""
        return len(self.owner)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """The two features of each coupling."""
        left, right = np.nonzero(np.triu(self.adjacent, 1)[np.ix_(self.owner, self.owner)])
        order = np.lexsort((self.owner[right], self.owner[left]))
        return left[order], right[order]

    @property
    def size(self) -> int:
        """The number of parameters."""
        return self.width + len(self.pairs[0])

    @cached_property
    def index(self) -> Ints:
        """The parameter at each place of W, or -1."""
        return self._place(np.arange(1, self.size + 1)) - 1

    @cached_property
    def patterns(self) -> Ints:
        """(parameters, variables): the states that each parameter's statistic needs; 0 for any."""
        own = np.zeros((self.width, len(self.sizes)), np.intp)
        own[np.arange(self.width), self.owner] = self.state
        return np.vstack([own, own[self.pairs[0]] + own[self.pairs[1]]])

    @cached_property
    def family(self) -> PairwiseFamily:
        """The same parameters as the general path takes them. It holds no ``fixed`` couplings."""
        from scipy import sparse

        most = self.sizes.max()
        places = self.owner * most + self.state, np.arange(self.width)
        fields = sparse.csr_array(
            (np.ones(self.width), places), (len(self.sizes) * most, self.size)
        )
        return PairwiseFamily(self.features, fields, self.index[1:])

    def field(self, table: Floats) -> PairwiseField:
        """The distribution that a table W describes."""
        fields = np.zeros((len(self.sizes), self.sizes.max()))
        fields[self.owner, self.state] = table[0]
        return PairwiseField(self.features, fields, table[1:])

    @property
    def widest(self) -> int:
        """The most coefficients that one variable's conditional distribution has."""
        widths = np.diff(self.starts)
        return int((widths * (1 + self.adjacent @ widths)).max())

    def _place(self, values: Array) -> Array:
        left, right = self.pairs
        table = np.zeros((self.width + 1, self.width), values.dtype)
        table[0] = values[: self.width]
        table[1 + left, right] = table[1 + right, left] = values[self.width :]
        return table

    def table(self, theta: Floats) -> Floats:
        """W at these parameters."""
        table = self._place(theta)
        return table if self.fixed is None else table + self.fixed

    def gather(self, table: Floats) -> Floats:
        """Derivatives in the parameters from derivatives in W, where a coupling stands twice."""
        left, right = self.pairs
        return np.concatenate([table[0], table[1 + left, right] + table[1 + right, left]])

    def parameters(self, table: Floats) -> Floats:
        """The parameters of a table W."""
        left, right = self.pairs
        return np.concatenate([table[0], table[1 + left, right]])

    def design(self, states: Ints) -> Bools:
        """X transposed, at a byte an entry, for (variables, rows) of states."""
        design = np.ones((self.width + 1, states.shape[1]), bool)
        spread = states if self.width == len(self.sizes) else states[self.owner]
        np.equal(spread, self.state.astype(states.dtype)[:, None], out=design[1:])
        return design

    def block_sums(self, square: Array) -> Array:
        """Add up a (features, features) array within each pair of variables."""
        starts = self.starts[:-1]
        return np.add.reduceat(np.add.reduceat(square, starts, axis=0), starts, axis=1)

    def edge_weights(self, couplings: Floats) -> Floats:
        """(variables, variables): the size of each block of 0/1 couplings.

        That is twice its norm once its rows and columns, with the first states' zeros, are centred.
        It does not depend on the order of the states. Between binary variables it is the coupling
        itself, and keeps its sign.
        """
        if self.width == len(self.sizes):
            return couplings
        centre = self._contrasts(False)[0]
        norms = 2 * np.sqrt(np.abs(self.block_sums(couplings * (centre @ couplings @ centre))))
        binary = self.sizes == 2
        return np.where(np.outer(binary, binary), self.block_sums(couplings), norms)

    def names(self, states: States) -> list[str]:
        """``a`` and ``a:b``; a variable with more than two states appears as ``a[label]``."""
        fields = [
            name if len(labels) == 2 else f"{name}[{label}]"
            for name, labels in states.items()
            for label in labels[1:]
        ]
        left, right = (side.tolist() for side in self.pairs)
        return fields + [f"{fields[a]}:{fields[b]}" for a, b in zip(left, right, strict=True)]

    def _contrasts(self, inverse: bool) -> tuple[Floats, Floats]:
        """M and m such that the features are x = M s + m, or s = M x + m if ``inverse``.

        s is the effect coding, in which the first state has -1 on every feature of its variable.
        """
        same = np.equal.outer(self.owner, self.owner)
        if inverse:
            return np.eye(self.width) + same, -np.ones(self.width)
        share = 1 / self.sizes[self.owner]
        return np.eye(self.width) - same * share, share

    def recode(self, theta: Floats, *, inverse: bool = False) -> Floats:
        """Parameters in the -1/+1 coding from those in the 0/1 coding, or back."""
        matrix, shift = self._contrasts(inverse)
        table = self.table(theta)
        fields = matrix @ (table[0] + table[1:] @ shift)
        return self.parameters(np.vstack([fields, matrix @ table[1:] @ matrix]))

    def recoding(self) -> Any:
        """``recode`` as a sparse matrix, which also carries a covariance across."""
        from scipy import sparse

        dense, shift = self._contrasts(False)
        matrix, width, (left, right) = sparse.csr_array(dense), self.width, self.pairs
        each = np.arange(len(left))
        places = (np.concatenate([left, right]), np.concatenate([each, each]))
        absorbed = sparse.csr_array(
            (shift[np.concatenate([right, left])], places), (width, len(each))
        )
        flat = left * width + right
        couplings = sparse.kron(matrix, matrix, "csr")[flat][:, flat]
        return sparse.block_array([[matrix, matrix @ absorbed], [None, couplings]], format="csr")
