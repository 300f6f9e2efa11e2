"""The pairwise Markov random field that networks, Potts models and lattices all are.

    P(x) ∝ exp(Σ_i h_i(x_i) + Σ_{i<j} f_i(x_i)ᵀ J_ij f_j(x_j))

Variable i has a field h_i for each state and a vector of features f_i, and J holds the couplings.
Given the others, its log-weights are h_i(c) + f_i(c)ᵀ a_i, where a_i = Σ_j J_ij f_j(x_j) is its
*local field*.

States are small integers, in arrays of (rows, variables). A code that is no state of its variable,
such as -1, marks a cell that is missing: it has no features and is not scored.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.caching import cached_property
from propriety._base.threads import chunks
from propriety._base.types import Array, Bools, Floats, Ints
from propriety.rules.base import Rule
from propriety.rules.simplex import softmax


@dataclass(frozen=True, eq=False)
class Features:
    """The features f_i of every variable. A state sets at most one of its variable's features.

    Both tables are (variables, most states), or have one row that all the variables share.

    Attributes:
        sizes: The number of states of each variable.
        column: Which of its variable's features a state sets.
        value: What it sets that feature to.
    """

    sizes: Ints
    column: Ints
    value: Floats

    @classmethod
    def of(
        cls, sizes: ArrayLike, ordinal: ArrayLike = False, *, reference: bool = True
    ) -> Features:
        """An indicator for each state, or the one score 0, 1, 2, ... for ``ordinal`` variables.

        With ``reference``, a variable's first state has no indicator.
        """
        counts = np.asarray(sizes, np.intp)
        state, scored = np.arange(counts.max()), np.reshape(ordinal, (-1, 1))
        real = state < (counts[:1] if np.ptp(counts) == 0 else counts)[:, None]
        column = np.where(scored, 0, np.maximum(state - reference, 0)) * real
        return cls(counts, column, np.where(scored, state, state >= reference) * real * 1.0)

    @classmethod
    def scores(cls, variables: int, values: ArrayLike) -> Features:
        """One feature for each variable, with these values at its states: (-1, 1) for spins."""
        value = np.array([values], float)
        return cls(np.full(variables, value.size), np.zeros(value.shape, np.intp), value)

    @cached_property
    def starts(self) -> Ints:
        """Each variable's first feature, and then the number of features."""
        widths = np.broadcast_to(self.column.max(axis=1) + 1, self.sizes.shape)
        return np.concatenate([[0], np.cumsum(widths)])

    @property
    def width(self) -> int:
        """The number of features."""
        return int(self.starts[-1])

    @cached_property
    def owner(self) -> Ints:
        """The variable of each feature."""
        return np.repeat(np.arange(len(self.sizes)), np.diff(self.starts))

    def observed(self, codes: Ints) -> Bools:
        """Which cells hold a state."""
        return np.asarray((codes >= 0) & (codes < self.sizes))

    def at_states(self, table: Array, codes: Ints) -> Array:
        """Each cell's entry in a table of (variables or 1, states), and 0 if it is missing."""
        known = self.observed(codes)
        return np.where(known, table[np.arange(len(table)), np.where(known, codes, 0)], 0)

    def design(self, codes: Ints) -> Floats:
        """(rows, features): f(x) of each row."""
        design = np.zeros((len(codes), self.width))
        places = self.starts[:-1] + self.at_states(self.column, codes)
        np.put_along_axis(design, places, self.at_states(self.value, codes), axis=1)
        return design


@dataclass(frozen=True, eq=False)
class PairwiseField:
    """A field with known parameters. ``gibbs`` draws from one.

    Attributes:
        features: The variables' states and features.
        fields: h, as (variables or 1, most states). Entries past a variable's states are ignored.
        couplings: J, as a symmetric (features, features) array that is zero within each variable.
            Or, if all variables share their features, a symmetric sparse (variables, variables)
            matrix w of *tied* couplings J_ij = w_ij·I, which suits millions of sites.
        external: (rows, features), added to the local fields: the effect of each row's covariates.

    Examples:
        >>> field = PairwiseField(Features.of([2, 2]), np.zeros((2, 2)), 1 - np.eye(2))
        >>> field.log_weight(np.array([[0, 1], [1, 1]]))
        array([0., 1.])
    """

    features: Features
    fields: Floats
    couplings: Any
    external: Floats | None = None

    @property
    def tied(self) -> bool:
        """Whether the couplings are a sparse matrix over the variables."""
        return not isinstance(self.couplings, np.ndarray)

    def _coupled(self, design: Floats) -> Floats:
        """(rows, features): J f(x)."""
        if not self.tied:
            return np.asarray(design @ self.couplings)
        by_variable = design.reshape(len(design), len(self.features.sizes), -1).swapaxes(0, 1)
        local = self.couplings @ by_variable.reshape(len(by_variable), -1)
        return np.asarray(local.reshape(by_variable.shape).swapaxes(0, 1).reshape(design.shape))

    def _batches(self, codes: Ints) -> Iterator[tuple[Ints, Floats, Floats | float]]:
        """A few rows at a time: their states, their features and their external fields."""
        size = max(1, 2**21 // (len(self.features.sizes) * self.fields.shape[1]))
        for rows in chunks(len(codes), size):
            external = 0.0 if self.external is None else self.external[rows]
            yield codes[rows], self.features.design(codes[rows]), external

    def log_weight(self, codes: Ints) -> Floats:
        """The log-probability of each row, up to a constant."""
        sums = [
            self.features.at_states(self.fields, states).sum(axis=1)
            + np.einsum("rf,rf->r", design, self._coupled(design) / 2 + external)
            for states, design, external in self._batches(codes)
        ]
        return np.concatenate([[], *sums])

    def log_weights(self, codes: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Batches of rows, with their (rows, variables, most states) conditional log-weights."""
        features = self.features
        real = np.arange(self.fields.shape[1]) < features.sizes[:, None]
        fields = np.where(real, self.fields, -np.inf)
        places = features.starts[:-1, None] + features.column
        for states, design, external in self._batches(codes):
            yield states, fields + features.value * (self._coupled(design) + external)[:, places]

    def conditional(self, codes: Ints) -> Floats:
        """(rows, variables, most states): each variable's distribution given the rest."""
        none = np.empty((0, len(self.features.sizes), self.fields.shape[1]))
        return np.concatenate([none, *(softmax(each) for _, each in self.log_weights(codes))])

    def scores(self, codes: Ints, rules: Rule | Sequence[Rule]) -> Floats:
        """(rows, variables): the score of each conditional under one rule, or one a variable."""
        sizes = self.features.sizes
        if isinstance(rules, Rule):
            groups = [(rules, np.flatnonzero(sizes == size)) for size in np.unique(sizes)]
        else:
            groups = [(rule, np.array([variable])) for variable, rule in enumerate(rules)]
        parts: list[Floats] = [np.empty((0, len(sizes)))]
        for states, log_weights in self.log_weights(codes):
            known, scores = self.features.observed(states), np.zeros(states.shape)
            for rule, variables in groups:
                rows, at = np.nonzero(known[:, variables])
                cells = rows, variables[at]
                own = log_weights[cells][:, : sizes[variables[0]]]
                with np.errstate(all="ignore"):
                    scores[cells] = rule._from_log_weights(states[cells].astype(int), own, 0).score
            parts.append(scores)
        return np.concatenate(parts)
