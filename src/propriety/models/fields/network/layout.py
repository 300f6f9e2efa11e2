"""Where each parameter of a network sits.

A variable with K states has K - 1 features, the indicators of every state but its first. An ordinal
variable has one instead: its score. A column of ones, the features and any covariates form the
design X. The parameters form a table W with a column for each feature, such that X @ W holds the
local fields of a ``PairwiseField``. The rows of W hold, in turn:

- the field of each indicator, so that its local field is its log-odds against the first state;
- the symmetric couplings;
- the slopes of the covariates;
- the fields of each ordinal variable, which X meets with zeros.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.models.fields.family import PairwiseFamily
from propriety.models.fields.pairwise import Features, PairwiseField

States: TypeAlias = Mapping[str, Sequence[Any]]
"""Each variable's labels, with the reference state first."""


@dataclass(frozen=True, eq=False)
class NetworkLayout:
    """A network's parameters: the fields, each pair's couplings in column order, and any slopes.

    Attributes:
        sizes: The number of states of each variable.
        adjacent: (variables, variables): the pairs that have couplings to estimate.
        fixed: A table that is added to W, for couplings that are held where they are.
        scores: For each ordinal variable, the score of each state. The first is 0.
        blume_capel: Whether an ordinal variable's fields are α·s + β·(s - m)², for the middle m of
            its scores s. Otherwise each state but the first has a field of its own.
        covariates: The name of each column of covariates.
    """

    sizes: Ints
    adjacent: Bools
    fixed: Floats | None = None
    scores: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    blume_capel: bool = False
    covariates: tuple[str, ...] = ()

    @cached_property
    def ordinal(self) -> Bools:
        """Which variables have scores."""
        return np.isin(np.arange(len(self.sizes)), list(self.scores))

    @cached_property
    def features(self) -> Features:
        """The features that the couplings join."""
        if not self.scores:
            return Features.of(self.sizes)
        features = Features.of(self.sizes, self.ordinal)
        for variable, scores in self.scores.items():
            features.value[variable, : len(scores)] = scores
        return features

    @property
    def only_indicators(self) -> bool:
        """Whether there are neither scores nor covariates."""
        return not self.scores and not self.covariates

    @cached_property
    def indicators(self) -> NetworkLayout:
        """The same variables and graph, with an indicator for each state and no covariates."""
        return NetworkLayout(self.sizes, self.adjacent)

    @property
    def starts(self) -> Ints:
        """Each variable's first feature, and then the number of features."""
        return self.features.starts

    @cached_property
    def widths(self) -> Ints:
        """The number of features of each variable."""
        return np.diff(self.starts)

    @cached_property
    def owner(self) -> Ints:
        """The variable of each feature."""
        return self.features.owner

    @cached_property
    def state(self) -> Ints:
        """The state that each feature indicates, if it is an indicator."""
        return np.arange(self.width) - self.starts[self.owner] + 1

    @cached_property
    def width(self) -> int:
        """The number of features."""
        return len(self.owner)

    @cached_property
    def bases(self) -> dict[int, Floats]:
        """For each ordinal variable, the matrix that takes its fields to its states' log-odds."""
        bases = {}
        for variable, scores in self.scores.items():
            s = np.array(scores[1:], float)
            quadratic = np.column_stack([s, s * (s - s[-1])])  # (s - m)², less its value at 0.
            bases[variable] = quadratic if self.blume_capel else np.eye(len(s))
        return bases

    @cached_property
    def field_owner(self) -> Ints:
        """The variable of each field."""
        counts = np.where(self.ordinal & self.blume_capel, 2, self.sizes - 1)
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def field_count(self) -> int:
        """The number of fields, which are the first parameters."""
        return len(self.field_owner)

    @property
    def predictors(self) -> int:
        """The columns of the design that are not zero."""
        return 1 + self.width + len(self.covariates)

    @cached_property
    def height(self) -> int:
        """The rows of W."""
        return self.predictors + max((basis.shape[1] for basis in self.bases.values()), default=0)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        """The two features of each coupling."""
        left, right = np.nonzero(np.triu(self.adjacent, 1)[np.ix_(self.owner, self.owner)])
        order = np.lexsort((self.owner[right], self.owner[left]))
        return left[order], right[order]

    @property
    def coupled(self) -> slice:
        """Where the couplings stand among the parameters."""
        return slice(self.field_count, self.field_count + len(self.pairs[0]))

    @property
    def size(self) -> int:
        """The number of parameters."""
        return int(self.coupled.stop) + len(self.covariates) * self.width

    @cached_property
    def places(self) -> tuple[Ints, Ints]:
        """The row and column of each parameter in W. A coupling also has the mirrored place."""
        owner, (left, right) = self.field_owner, self.pairs
        nth, scored = np.arange(len(owner)) - np.searchsorted(owner, owner), self.ordinal[owner]
        feature, covariate = np.indices((self.width, len(self.covariates))).reshape(2, -1)
        return (
            np.concatenate(
                [(self.predictors + nth) * scored, 1 + left, 1 + self.width + covariate]
            ),
            np.concatenate([self.starts[owner] + nth * ~scored, right, feature]),
        )

    @cached_property
    def index(self) -> Ints:
        """The parameter at each place of W, or -1."""
        return self._place(np.arange(1, self.size + 1)) - 1

    @cached_property
    def patterns(self) -> Ints:
        """(parameters, variables): the states that each indicator or product needs; 0 for any."""
        own = np.zeros((self.width, len(self.sizes)), np.intp)
        own[np.arange(self.width), self.owner] = self.state
        return np.vstack([own, own[self.pairs[0]] + own[self.pairs[1]]])

    @cached_property
    def loadings(self) -> tuple[Ints, Floats]:
        """For each of the ``indicators``' features, the feature that its state sets, and how."""
        features, owner, state = self.features, self.indicators.owner, self.indicators.state
        kind = owner % len(features.value)
        return self.starts[owner] + features.column[kind, state], features.value[kind, state]

    def from_indicators(self, values: Floats) -> Floats:
        """Means of the features from those of the ``indicators``, along the last axis."""
        if not self.scores:
            return values
        feature, value = self.loadings
        return np.add.reduceat(values * value, np.flatnonzero(np.diff(feature, prepend=-1)), -1)

    @cached_property
    def field_basis(self) -> Any:
        """The sparse matrix that takes the parameters to the fields of the ``indicators``."""
        from scipy import sparse

        each = [self.bases.get(v, np.eye(size - 1)) for v, size in enumerate(self.sizes)]
        rest = np.empty((0, self.size - self.field_count))
        basis = sparse.csr_array(sparse.block_diag([*each, rest]))
        basis.eliminate_zeros()
        return basis

    def fields_for(self, log_odds: Floats) -> Floats:
        """The fields that come closest to these log-odds of the ``indicators``."""
        if not self.blume_capel:
            return log_odds
        each = np.split(log_odds, self.indicators.starts[1:-1])
        for variable, basis in self.bases.items():
            each[variable] = np.linalg.lstsq(basis, each[variable])[0]
        return np.concatenate(each)

    @cached_property
    def family(self) -> PairwiseFamily:
        """The same parameters as the general path takes them. It holds no ``fixed`` couplings."""
        from scipy import sparse

        most, marks = self.sizes.max(), self.indicators
        places = marks.owner * most + marks.state, np.arange(marks.width)
        states = sparse.csr_array(
            (np.ones(marks.width), places), (len(self.sizes) * most, marks.width)
        )
        slopes = self.index[1 : self.predictors]
        return PairwiseFamily(self.features, states @ self.field_basis, slopes)

    def distribution(self, theta: Floats, covariates: Floats | None = None) -> PairwiseField:
        """The field at these parameters, for rows with these covariates."""
        fields, table = np.zeros((len(self.sizes), self.sizes.max())), self.table(theta)
        fields[self.owner, self.state] = table[0]
        for variable, basis in self.bases.items():
            own = table[self.predictors :, self.starts[variable]]
            fields[variable, 1 : len(basis) + 1] = basis @ own[: basis.shape[1]]
        couplings, slopes = np.split(table[1 : self.predictors], [self.width])
        external = None if covariates is None else covariates @ slopes
        return PairwiseField(self.features, fields, couplings, external)

    @property
    def widest(self) -> int:
        """The most coefficients that one variable's conditional distribution has."""
        slopes = self.widths * (len(self.covariates) + self.adjacent @ self.widths)
        return int((np.bincount(self.field_owner) + slopes).max())

    def on_graph(self, adjacent: Bools) -> NetworkLayout:
        """The same variables, with couplings on other pairs."""
        return replace(self, adjacent=adjacent)

    def _place(self, values: Array) -> Array:
        left, right = self.pairs
        table = np.zeros((self.height, self.width), values.dtype)
        table[self.places], table[1 + right, left] = values, values[self.coupled]
        return table

    def table(self, theta: Floats) -> Floats:
        """W at these parameters."""
        table = self._place(theta)
        return table if self.fixed is None else table + self.fixed

    def couplings(self, theta: Floats) -> Floats:
        """J at these parameters, as (features, features)."""
        return self.table(theta)[1 : 1 + self.width]

    def gather(self, table: Floats) -> Floats:
        """Derivatives in the parameters from derivatives in W, where a coupling stands twice."""
        gradient = self.parameters(table)
        gradient[self.coupled] += table[1 + self.pairs[1], self.pairs[0]]
        return gradient

    def parameters(self, table: Floats) -> Floats:
        """The parameters of a table W."""
        return table[self.places]

    def design(self, states: Ints, covariates: Floats | None = None) -> Array:
        """X transposed, for (variables, rows) of states; at a byte an entry if no covariates."""
        marks = np.ones((self.width + 1, states.shape[1]), bool)
        spread = states if self.width == len(self.sizes) else states[self.owner]
        np.equal(spread, self.state.astype(states.dtype)[:, None], out=marks[1:])
        if self.only_indicators:
            return marks
        design = np.zeros((self.height, states.shape[1]), float if self.covariates else np.int8)
        design[: len(marks)] = marks
        for variable, scores in self.scores.items():
            design[1 + self.starts[variable]] = np.take(scores, states[variable])
        if covariates is not None:
            design[len(marks) : self.predictors] = covariates.T
        return design

    def block_sums(self, square: Array) -> Array:
        """Add up a (features, features) array within each pair of variables."""
        starts = self.starts[:-1]
        return np.add.reduceat(np.add.reduceat(square, starts, axis=0), starts, axis=1)

    def edge_weights(self, couplings: Floats) -> Floats:
        """(variables, variables): the size of each block of 0/1 couplings.

        That is twice its norm once its rows and columns, with the first states' zeros, are centred.
        It does not depend on the order of the states. Between binary or ordinal variables it is the
        coupling itself, and keeps its sign.
        """
        if self.width == len(self.sizes):
            return couplings
        centre = self.contrasts(False)[0]
        norms = 2 * np.sqrt(np.abs(self.block_sums(couplings * (centre @ couplings @ centre))))
        return np.where(self.signed, self.block_sums(couplings), norms)

    @property
    def signed(self) -> Bools:
        """(variables, variables): the pairs that have one coupling, and so a sign."""
        return np.outer(self.widths == 1, self.widths == 1)

    def names(self, states: States) -> list[str]:
        """``a``, ``a:b`` and ``a:covariate``. One of several states appears as ``a[label]``."""
        fields, features = list[str](), list[str]()
        for variable, (name, labels) in enumerate(states.items()):
            own = [name] if len(labels) == 2 else [f"{name}[{label}]" for label in labels[1:]]
            scored = variable in self.scores
            features += [name] if scored else own
            quadratic = scored and self.blume_capel
            fields += [f"{name}[linear]", f"{name}[quadratic]"] if quadratic else own
        left, right = (side.tolist() for side in self.pairs)
        couplings = [f"{features[a]}:{features[b]}" for a, b in zip(left, right, strict=True)]
        return fields + couplings + [f"{a}:{b}" for a in features for b in self.covariates]

    def contrasts(self, inverse: bool) -> tuple[Floats, Floats]:
        """M and m such that the features are x = M s + m, or s = M x + m if ``inverse``.

        s is the effect coding, in which the first state has -1 on every feature of its variable.
        """
        same = np.equal.outer(self.owner, self.owner)
        if inverse:
            return np.eye(self.width) + same, -np.ones(self.width)
        share = 1 / (self.widths[self.owner] + 1)
        return np.eye(self.width) - same * share, share

    def recode(self, theta: Floats, *, inverse: bool = False) -> Floats:
        """Parameters in the -1/+1 coding from those in the 0/1 coding, or back."""
        matrix, shift = self.contrasts(inverse)
        table = self.table(theta)
        fields = matrix @ (table[0] + table[1:] @ shift)
        return self.parameters(np.vstack([fields, matrix @ table[1:] @ matrix]))

    def recoding(self) -> Any:
        """``recode`` as a sparse matrix, which also carries a covariance across."""
        from scipy import sparse

        dense, shift = self.contrasts(False)
        matrix, width, (left, right) = sparse.csr_array(dense), self.width, self.pairs
        each = np.arange(len(left))
        places = (np.concatenate([left, right]), np.concatenate([each, each]))
        absorbed = sparse.csr_array(
            (shift[np.concatenate([right, left])], places), (width, len(each))
        )
        flat = left * width + right
        couplings = sparse.kron(matrix, matrix, "csr")[flat][:, flat]
        return sparse.block_array([[matrix, matrix @ absorbed], [None, couplings]], format="csr")
