"""Pairwise fields that are linear in a vector of parameters, and their cliques.

This is the general path of every field model: each kernel is tested against ``FieldBlock``.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from propriety._base.types import Floats, Ints
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block, Cliques
from propriety.models.fields.pairwise import Features, PairwiseField
from propriety.rules.base import Rule


@dataclass(frozen=True, eq=False)
class PairwiseFamily:
    """Where the parameters θ stand in a ``PairwiseField``. One may stand in many places.

    Attributes:
        features: The variables' states and features.
        fields: A SciPy CSR matrix of (variables · most states, parameters), such that h is
            ``fields @ θ``. It may give each state a parameter, or be a basis such as Blume-Capel's.
        couplings: (features + covariates, features): the parameter at each place of J, or -1 where
            the graph has no edge. Any rows past the features hold the slopes of covariates.
    """

    features: Features
    fields: Any
    couplings: Ints

    def at(self, theta: Floats, covariates: Floats | None = None) -> PairwiseField:
        """The field at these parameters, for rows with these (rows, covariates)."""
        table, width = np.append(theta, 0)[self.couplings], self.features.width
        fields = (self.fields @ theta).reshape(len(self.features.sizes), -1)
        external = None if covariates is None else covariates @ table[width:]
        return PairwiseField(self.features, fields, table[:width], external)


class FieldBlock(Block):
    """Rows scored on the joint distribution of each group of variables, given the other variables.

    Args:
        family: The model.
        codes: (rows, variables) of states. A row is not scored on a group with a missing cell.
        rows: Their weights.
        rules: One rule, or one for each group.
        groups: By default each variable alone, which under the log rule is pseudo-likelihood. One
            group of all the variables gives the likelihood.
        covariates: (rows, covariates), if the family has slopes.
    """

    def __init__(
        self,
        family: PairwiseFamily,
        codes: Ints,
        rows: Rows,
        rules: Rule | Sequence[Rule],
        groups: Sequence[Sequence[int]] | None = None,
        covariates: Floats | None = None,
    ) -> None:
        super().__init__(rows)
        self.family, self.codes, self.covariates = family, codes, covariates
        self.groups = (
            [[variable] for variable in range(codes.shape[1])] if groups is None else groups
        )
        self.rules = [rules] * len(self.groups) if isinstance(rules, Rule) else rules

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        family, features = self.family, self.family.features
        design, known = features.design(self.codes), features.observed(self.codes)
        if self.covariates is not None:
            design = np.hstack([design, self.covariates])
        table = np.append(theta, 0)[family.couplings]
        for members, rule in zip(self.groups, self.rules, strict=True):
            group, rows = list(members), np.flatnonzero(known[:, list(members)].all(axis=1))
            if not len(rows):
                continue
            inside, own, fields = self._joint_states(group)
            outside = design[rows]
            outside[:, inside] = 0
            within = np.einsum("kf,kf->k", own @ table[np.ix_(inside, inside)], own) / 2
            log_weights = fields @ theta + within + outside @ table[:, inside] @ own.T
            outcome = np.ravel_multi_index(self.codes[rows][:, group].T, features.sizes[group])
            jacobian, used = self._jacobian(inside, own, fields, outside) if order else (None, None)
            yield Cliques(rule, np.asarray(outcome), log_weights, jacobian, used, rows)

    def _joint_states(self, group: list[int]) -> tuple[Ints, Floats, Any]:
        """A group's features, with their values and the rows of ``fields`` at each joint state."""
        features, most = self.family.features, self.family.features.value.shape[1]
        sizes = features.sizes[group]
        states = np.indices(tuple(sizes)).reshape(len(group), -1).T
        kinds = group if len(features.value) > 1 else [0]
        inside = np.concatenate([np.arange(*features.starts[v : v + 2]) for v in group])
        fields = sum(self.family.fields[v * most + states[:, i]] for i, v in enumerate(group))
        return (
            inside,
            Features(sizes, features.column[kinds], features.value[kinds]).design(states),
            fields,
        )

    def _jacobian(
        self, inside: Ints, own: Floats, fields: Any, outside: Floats
    ) -> tuple[Floats, Ints]:
        """(rows, joint states, P) derivatives of the log-weights, and which P parameters enter."""
        from scipy import sparse

        index = self.family.couplings[:, inside]
        used = np.union1d(index[index >= 0], fields.indices)
        constant, varying = (
            fields[:, used].toarray(),
            np.empty((len(outside), len(inside), len(used))),
        )
        for feature, column in enumerate(index.T):
            partners = np.flatnonzero(column >= 0)
            places = partners, np.searchsorted(used, column[partners])
            picks = sparse.csr_array((np.ones(len(partners)), places), (len(column), len(used)))
            varying[:, feature] = outside @ picks
            constant += own[:, [feature]] * (own @ picks[inside]) / 2
        return constant + own @ varying, used
