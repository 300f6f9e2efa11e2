"""A fitted network's edges and nodes, as tables."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.result import Grid, Record, Result, result
from propriety._base.types import Array, Floats, Ints
from propriety.fitting.resample import percentile_interval
from propriety.models.fields.network import text
from propriety.models.fields.network.layout import NetworkLayout

if TYPE_CHECKING:
    from propriety.models.fields.network.result import NetworkFit

_CHANCE = 0.001  # Noise passes one level this rarely, however many couplings its edge has.


@result
class Edges(Result):
    """A network's edges, strongest first.

    Attributes:
        rows: ``from``, ``to`` and ``weight``; ``standardised``, where scales differ; and as far as
            the fit has them, ``se``, ``lower``, ``upper``, ``p_value`` and the bootstrap's
            ``inclusion`` rate. The ends are those of a 95% interval, except after selection: there
            they only hold the middle 95% of the resamples.
    """

    rows: Sequence[Record]

    def records(self) -> Sequence[Record]:
        return self.rows

    def to_columns(self) -> dict[str, list[Any]]:
        return super().to_columns() or {"from": [], "to": [], "weight": []}

    def summary(self) -> Sequence[str | Grid]:
        return [Grid(self.rows, "Edges, strongest first") if self.rows else "There are no edges."]


@result
class Nodes(Result):
    """How central each variable is, and how well the others predict it.

    Attributes:
        rows: ``name``; ``strength``, the sum of its edges' absolute weights;
            ``expected_influence``, the sum of those that have a sign; ``standardised_strength``,
            where scales differ; and ``predictability``, which is None without standard errors.
    """

    rows: Sequence[Record]

    def records(self) -> Sequence[Record]:
        return self.rows

    def summary(self) -> Sequence[str | Grid]:
        return [Grid(self.rows, "Nodes")]


@result
class Inference(Result):
    """Unshrunken weights with intervals that hold, to go with a learned graph.

    Attributes:
        method: ``"split"`` or ``"debiased"``.
        n: The rows that the weights are estimated from.
        rows: As in ``Edges``. ``"split"`` gives the edges that the other rows chose. ``"debiased"``
            gives every pair, and whether it was ``selected``.
    """

    method: str
    n: int
    rows: Sequence[Record]

    def records(self) -> Sequence[Record]:
        return self.rows

    def summary(self) -> Sequence[str | Grid]:
        return text.inference(self)

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.method, "n": self.n, "edges": list(self.rows)}


def centralities(layout: NetworkLayout, weights: Floats) -> Floats:
    """(2, variables): strength Σ|w|, and expected influence Σw over the edges with a sign."""
    return np.array([np.abs(weights).sum(axis=1), (weights * layout.signed).sum(axis=1)])


def node_rows(fit: NetworkFit) -> list[Record]:
    """The rows of ``Nodes``."""
    strength, influence = centralities(fit.layout, fit.weights).tolist()
    columns = {"name": list(fit.states), "strength": strength, "expected_influence": influence}
    if not fit.one_scale:
        columns["standardised_strength"] = np.abs(fit.standardised).sum(axis=1).tolist()
    skill = np.full(len(strength), np.nan) if fit.predictability is None else fit.predictability
    columns["predictability"] = [float(x) if np.isfinite(x) else None for x in skill]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _spans(layout: NetworkLayout) -> tuple[Ints, Ints, Ints]:
    """Each edge's two variables; and the parameter at which each begins, and then the end."""
    left, right = (layout.owner[side] for side in layout.pairs)
    firsts = np.flatnonzero(np.diff(left * len(layout.sizes) + right, prepend=-1))
    return left[firsts], right[firsts], np.append(firsts, len(left)) + layout.field_count


def standardised_weights(fit: NetworkFit) -> Floats:
    """The standard deviation of each edge's term in the log-weight, were its ends independent."""
    signs = np.where(fit.layout.signed, np.sign(fit.weights), 1)
    return np.asarray(signs * np.sqrt(np.maximum(standardised_squares(fit), 0)))


def standardised_squares(fit: NetworkFit) -> Floats:
    """The variance of each edge's term, less an allowance for noise that can make it negative.

    With C the covariance of a variable's features, the square is tr(C_a J C_b Jᵀ). For d couplings,
    sampling error adds about ν·χ²_d to it, where ν is the mean eigenvalue of (C_a ⊗ C_b)·cov(J), or
    1/n if that is not known. What an upper quantile of this exceeds one coupling's by is taken off,
    unless the lasso has shrunk the couplings already.
    """
    layout, marks, couplings = fit.layout, fit.layout.indicators, fit.couplings
    shares = 1 / marks.sizes[marks.owner] if fit.shares is None else fit.shares
    spread = np.diag(shares) - np.outer(shares, shares) * np.equal.outer(marks.owner, marks.owner)
    spread = layout.from_indicators(layout.from_indicators(spread).T)
    if fit.model.coding == "pm1":
        spread = layout.contrasts(True)[0] @ spread @ layout.contrasts(True)[0]
    squares = layout.block_sums(couplings * (spread @ couplings @ spread))
    if not fit.model.select and not layout.signed.all():
        from scipy.special import chdtri

        (left, right, places), starts = _spans(layout), layout.starts
        within = [spread[a:b, a:b] for a, b in itertools.pairwise(starts)]
        for a, b, begin, end in zip(left, right, places[:-1], places[1:], strict=True):
            noise = 1 / fit.n
            if fit.covariance is not None:
                own = fit.covariance[begin:end, begin:end]
                noise = float(np.vdot(np.kron(within[a], within[b]), own)) / (end - begin)
            excess = noise * (chdtri(end - begin, _CHANCE) - chdtri(1, _CHANCE))
            squares[a, b] = squares[b, a] = squares[a, b] - excess
    return squares


def edge_rows(fit: NetworkFit) -> list[Record]:
    """The rows of ``Edges``."""
    layout, names, weights = fit.layout, list(fit.states), fit.weights
    (a, b, places), records, rows = _spans(layout), fit.records(), list[Record]()
    drawn = None
    if fit.bootstrap is not None and layout.width > len(names):
        drawn = np.array([fit.weights_at(theta)[a, b] for theta in fit.bootstrap.draws])
    sizes = fit.comparable[a, b]
    for edge in np.lexsort((-np.abs(weights[a, b]), -np.abs(sizes))):
        own = np.arange(places[edge], places[edge + 1])
        if fit.model.select and not fit.estimate[own].any():
            continue
        row = {"from": names[a[edge]], "to": names[b[edge]]}
        more = {key: x for key, x in records[own[0]].items() if key not in ("name", "estimate")}
        if len(own) > 1:
            more |= _of_block(fit, own, None if drawn is None else drawn[:, edge], more)
        values = {"weight": float(weights[a[edge], b[edge]]), **(more if "lower" in more else {})}
        rows.append(row | values | ({} if fit.one_scale else {"standardised": float(sizes[edge])}))
    return rows


def _of_block(fit: NetworkFit, own: Array, drawn: Floats | None, keys: Record) -> Record:
    """What is known of an edge with several couplings: a norm has no normal interval."""
    found: dict[str, Any] = dict.fromkeys(["se", "lower", "upper", "p_value"])
    if drawn is not None:
        lower, upper = percentile_interval(drawn, 0.95).tolist()
        found["se"] = float(drawn.std(ddof=1))
        if np.isfinite(lower):
            found.update(lower=lower, upper=upper)
    if fit.covariance is not None and keys.get("p_value") is not None:
        df = None if fit.df is None else fit.df[own]
        square, values = fit.covariance[np.ix_(own, own)], fit.estimate[own]
        names = [fit.names[place] for place in own]
        edge = replace(fit, names=names, estimate=values, covariance=square, df=df)
        with contextlib.suppress(EstimateError):  # Too few rows or clusters leave no test.
            found["p_value"] = edge.wald(names).p_value
    return {key: value for key, value in found.items() if key in keys}
