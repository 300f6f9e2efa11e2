"""Variables whose conditional distributions have one shape, and any rule's scores of those.

Arrays here run over rows along their last axis, so that each variable's values are contiguous.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propriety._base.threads import chunks
from propriety._base.types import Bools, Floats, Ints
from propriety.models.fields.network.layout import NetworkLayout
from propriety.rules.base import NOT_ASKED, Derivatives, Rule
from propriety.rules.categorical import Brier, Log


@dataclass(frozen=True, eq=False)
class ConditionalGroup:
    """g variables with the same rule, k + 1 states and r features, which one call can score.

    Their coefficients are a (g, r, height) array: their columns of the layout's table W. Times the
    design, those give the local fields a. For indicators the log-odds against the first state are
    a itself, and for an ordinal variable they are s·a + Bh, with h its fields.

    Attributes:
        features: (g, r): the features of each.
        scores: s, (k), if they are ordinal.
        basis: B, (k, fields), if they are ordinal.
        fields: Where h stands among the coefficients.
    """

    rule: Rule
    variables: Ints
    features: Ints
    scores: Floats | None = None
    basis: Any = None
    fields: slice | None = None

    @property
    def odds(self) -> int:
        """k, the number of log-odds of each variable."""
        return self.features.shape[1] if self.scores is None else len(self.scores)

    @property
    def quick(self) -> bool:
        """Whether ``scored_in_place`` takes them."""
        return isinstance(self.rule, Log) or (self.odds == 1 and isinstance(self.rule, Brier))

    def take(self, members: Any) -> ConditionalGroup:
        """Some of the variables."""
        return replace(self, variables=self.variables[members], features=self.features[members])

    def batches(self, columns: int) -> list[slice]:
        """Runs of variables whose Hessians in so many columns take a few megabytes together."""
        g, r = self.features.shape
        return chunks(g, max(1, 2**20 // (r * columns) ** 2))

    def log_odds(self, coefficients: Floats, design: Floats) -> Floats:
        """(g, k, rows), in the precision of the design."""
        (g, r, height), kind = coefficients.shape, design.dtype
        local = (coefficients.reshape(g * r, height).astype(kind) @ design).reshape(g, r, -1)
        if self.scores is None:
            return local
        log_odds = self.scores.astype(kind)[:, None] * local
        log_odds += (coefficients[:, 0, self.fields] @ self.basis.T).astype(kind)[..., None]
        return np.asarray(log_odds)

    def in_local_fields(self, slopes: Floats) -> Floats:
        """(g, r, rows): derivatives in the local fields, from those in the log-odds."""
        return slopes if self.scores is None else self.scores.astype(slopes.dtype)[None] @ slopes

    def gradient(self, slopes: Floats, design: Floats) -> Floats:
        """Derivatives in the coefficients, from each row's in the log-odds."""
        local = self.in_local_fields(slopes)
        g, r, rows = local.shape
        gradient = (local.reshape(g * r, rows) @ design.T).reshape(g, r, -1)
        if self.scores is not None:
            gradient[:, 0, self.fields] = slopes.sum(axis=2) @ self.basis
        return gradient

    def jacobian(self, design: Floats, used: Bools) -> Floats:
        """(rows, k, coefficients): the log-odds' derivatives, given a (rows, height) design."""
        picked: Floats = design.compress(used, axis=1)[:, None]
        k = self.odds
        if self.scores is not None:
            jacobian = self.scores[:, None] * picked
            jacobian[..., -self.basis.shape[1] :] = self.basis
            return jacobian
        if k == 1:
            return picked
        return (np.eye(k)[:, :, None] * picked[:, None]).reshape(len(design), k, -1)


def conditional_groups(layout: NetworkLayout, rules: Sequence[Rule]) -> list[ConditionalGroup]:
    """Group the variables, given the rule of each."""
    members: dict[object, list[int]] = {}
    for variable, rule in enumerate(rules):
        shape = id(rule), layout.sizes[variable], layout.scores.get(variable)
        members.setdefault(shape, []).append(variable)
    groups = []
    for own in members.values():
        first, features = own[0], layout.starts[own, None] + np.arange(layout.widths[own[0]])
        group = ConditionalGroup(rules[first], np.array(own), features)
        if (basis := layout.bases.get(first)) is not None:
            scores, start = np.array(layout.scores[first][1:], float), layout.predictors
            fields = slice(start, start + basis.shape[1])
            group = replace(group, scores=scores, basis=basis, fields=fields)
        groups.append(group)
    return groups


def packed(used: Bools) -> tuple[Ints, Bools]:
    """The true columns of each row, padded to one length, and which entries are not padding."""
    columns = np.argsort(~used, axis=1, kind="stable")[:, : used.sum(axis=1).max()]
    return columns, np.take_along_axis(used, columns, axis=1)


def with_reference(log_odds: Floats) -> Floats:
    """Log-weights of all states, from log-odds against the first along the last axis."""
    return np.concatenate([np.zeros((*log_odds.shape[:-1], 1)), log_odds], axis=-1)


def scored(rule: Rule, states: Ints, log_odds: Floats, order: int) -> Derivatives:
    """Scores (g, rows), slopes (g, k, rows) and curvatures (g, k, k, rows) in the log-odds."""
    log_odds = log_odds.astype(float, copy=False)
    if log_odds.shape[1] == 1:
        score, slope, second = rule._from_log_odds(states == 1, log_odds[:, 0], order)
        return Derivatives(
            score,
            slope[:, None] if order > 0 else NOT_ASKED,
            second[:, None, None] if order > 1 else NOT_ASKED,
        )
    if isinstance(rule, Log):
        score, slope, _ = scored_in_place(rule, states, log_odds.copy())
        return Derivatives(score, slope, information(log_odds.copy()) if order > 1 else NOT_ASKED)
    log_weights = with_reference(log_odds.swapaxes(1, 2))
    score, slope, second = rule._from_log_weights(states.astype(np.intp), log_weights, order)
    return Derivatives(
        score,
        slope[..., 1:].swapaxes(1, 2) if order > 0 else NOT_ASKED,
        np.moveaxis(second[..., 1:, 1:], 1, 3) if order > 1 else NOT_ASKED,
    )


def normalised(log_odds: Floats) -> tuple[Floats, Floats]:
    """The probabilities of all states but the first, in place, and -ln p of the first."""
    top = log_odds.max(axis=1, initial=0)
    log_odds -= top[:, None]
    total = np.exp(log_odds, out=log_odds).sum(axis=1) + np.exp(-top)
    log_odds /= total[:, None]
    return log_odds, np.log(total) + top


def information(log_odds: Floats) -> Floats:
    """The log rule's curvatures, diag(p) - ppᵀ. The log-odds are overwritten."""
    g, k, rows = log_odds.shape
    if k == 1:
        odds = np.exp(-np.abs(log_odds, out=log_odds), out=log_odds)[:, None]
        return np.asarray(odds / np.square(odds + 1))
    p = normalised(log_odds)[0]
    second = -p[:, None] * p[:, :, None]
    second.reshape(g, k * k, rows)[:, :: k + 1] += p
    return second


def scored_in_place(rule: Rule, states: Ints, log_odds: Floats) -> Derivatives:
    """``scored`` to order 1 for a ``quick`` group, with one exponential a state and no branches."""
    if (k := log_odds.shape[1]) > 1:
        marks = states[:, None] == np.arange(1, k + 1, dtype=states.dtype)[:, None]
        observed = marks.astype(log_odds.dtype)
        own = np.einsum("gkr,gkr->gr", log_odds, observed)
        p, first = normalised(log_odds)
        return Derivatives(first - own, np.subtract(p, observed, out=p))
    sign = (1 - 2 * states).astype(log_odds.dtype)
    miss = log_odds[:, 0]
    miss *= sign
    np.exp(miss, out=miss)  # The odds against what happened.
    total = miss + 1
    miss /= total
    sign *= miss
    if isinstance(rule, Log):
        return Derivatives(np.log(total, out=total), sign[:, None])
    sign *= miss
    sign /= total
    sign *= 2
    return Derivatives(np.square(miss, out=miss), sign[:, None])
