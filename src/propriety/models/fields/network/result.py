"""A fitted network, and its edges."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.result import Grid, Picture, Record, Result, result
from propriety._base.threads import require_memory
from propriety._base.types import Array, Bools, Floats
from propriety.fitting.problem import Rules
from propriety.fitting.resample import Bootstrap, percentile_interval
from propriety.fitting.result import Fit
from propriety.models.fields.gibbs import draw
from propriety.models.fields.network import text
from propriety.models.fields.network.data import encode
from propriety.models.fields.network.lasso import Selection
from propriety.models.fields.network.layout import NetworkLayout
from propriety.models.fields.pairwise import PairwiseField
from propriety.rules.inputs import require_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.models.fields.network.model import Ising


@result
class Edges(Result):
    """A network's edges, strongest first.

    Attributes:
        rows: ``from``, ``to`` and ``weight``; and as far as the fit has them, ``se``, the 95%
            interval ``lower`` to ``upper``, ``p_value`` and the bootstrap's ``inclusion`` rate.
    """

    rows: Sequence[Record]

    def records(self) -> Sequence[Record]:
        return self.rows

    def to_columns(self) -> dict[str, list[Any]]:
        return super().to_columns() or {"from": [], "to": [], "weight": []}

    def summary(self) -> Sequence[str | Grid]:
        return [Grid(self.rows, "Edges, strongest first") if self.rows else "There are no edges."]


@result
class NetworkFit(Fit):
    """A fitted network. Its parameters are the fields, and then the couplings in column order.

    With a learned graph the couplings that were not chosen are 0. ``objective`` is the summed score
    with no penalty. With a bootstrap, ``se`` and ``interval`` come from its draws, unless bias was
    reduced: resamples cannot fill an empty cell, so they then only widen the model's errors.

    Attributes:
        states: Each variable's labels, in the order of their codes.
        adjacent: (variables, variables): the pairs whose couplings are parameters.
        imputed: The number of cells that were imputed.
        selection: The regressions behind a graph that was learned from complete rows.
        bootstrap: The resampled estimates, if there are any.
        bias_reduced: Whether the estimate has Firth's correction.
    """

    model: Ising
    states: Mapping[str, tuple[Any, ...]]
    adjacent: Bools
    imputed: int = 0
    selection: Selection | None = None
    bootstrap: Bootstrap | None = None
    bias_reduced: bool = False

    @cached_property
    def layout(self) -> NetworkLayout:
        """Where each parameter sits."""
        return NetworkLayout(
            np.array([len(labels) for labels in self.states.values()]), self.adjacent
        )

    def _table(self, theta: Floats) -> Floats:
        spins = self.model.coding == "pm1"
        return self.layout.table(self.layout.recode(theta, inverse=True) if spins else theta)

    @property
    def table(self) -> Floats:
        """The fields above the couplings, in the 0/1 coding whatever the model's is."""
        return self._table(self.estimate)

    @property
    def field(self) -> PairwiseField:
        """The fitted distribution, over the codes of the states."""
        return self.layout.field(self.table)

    @property
    def fields(self) -> Floats:
        """One for each state but every variable's first: for binary columns, one a variable."""
        return self.estimate[: self.layout.width]

    @property
    def couplings(self) -> Floats:
        """A symmetric matrix, with a row and a column for each of the ``fields``."""
        return self.layout.table(self.estimate)[1:]

    def _weights(self, theta: Floats) -> Floats:
        weights = self.layout.edge_weights(self._table(theta)[1:])
        return weights / 4 if self.model.coding == "pm1" else weights

    @property
    def weights(self) -> Floats:
        """(variables, variables): the coupling of each binary pair, and the size of any other's.

        That size is twice the norm of the pair's doubly centred block (half of it with ``"pm1"``).
        It does not depend on the order of the states, and for a binary pair it would be ``|J|``.
        """
        return self._weights(self.estimate)

    @property
    def _resampled(self) -> Bootstrap | None:
        """The bootstrap, if it alone gives the errors and intervals."""
        return None if self.variance_method == "model" else self.bootstrap

    @property
    def se(self) -> Floats | None:
        """Standard errors: the bootstrap's if there was one, or else the covariance's."""
        return super().se if self._resampled is None else self._resampled.se

    def interval(self, level: float = 0.95) -> Floats:
        """(parameters, 2): the bootstrap's percentile intervals, or else the covariance's."""
        drawn = self._resampled
        return super().interval(level) if drawn is None else drawn.interval(level)

    @property
    def responses(self) -> Sequence[str]:
        return list(self.states)

    def same_scale(self, other: Fit, rule: Rules | None) -> bool:
        """On pairs, two graphs have different cliques."""
        paired = self.model.cliques == "pairs" and isinstance(other, NetworkFit)
        return super().same_scale(other, rule) and (not paired or _pairs(self) == _pairs(other))

    def records(self) -> Sequence[Record]:
        rows = [dict(row) for row in super().records()]
        if self.model.select and self.bootstrap is not None:
            for row, rate in zip(rows, (self.bootstrap.draws != 0).mean(axis=0), strict=True):
                del row["p_value"]  # A shrunken estimate is not normal about the truth.
                row["inclusion"] = float(rate)
        return rows

    def edges(self) -> Edges:
        """The pairs whose couplings are not all 0, with their ``weights`` and uncertainty."""
        layout, names, weights = self.layout, list(self.states), self.weights
        left, right = (layout.owner[side] for side in layout.pairs)
        firsts = np.flatnonzero(np.diff(left * len(names) + right, prepend=-1))
        a, b, places = left[firsts], right[firsts], np.append(firsts, len(left)) + layout.width
        rows, records = [], self.records()
        drawn = None
        if self.bootstrap is not None and layout.width > len(names):
            drawn = np.array([self._weights(theta)[a, b] for theta in self.bootstrap.draws])
        for edge in np.argsort(-np.abs(weights[a, b]), kind="stable"):
            own = np.arange(places[edge], places[edge + 1])
            if self.model.select and not self.estimate[own].any():
                continue
            row = {"from": names[a[edge]], "to": names[b[edge]]}
            more = {key: x for key, x in records[own[0]].items() if key not in ("name", "estimate")}
            if len(own) > 1:
                more |= self._of_block(own, None if drawn is None else drawn[:, edge], more)
            weight = float(weights[a[edge], b[edge]])
            rows.append({**row, "weight": weight, **(more if "lower" in more else {})})
        return Edges(rows=rows)

    def _of_block(self, own: Array, drawn: Floats | None, keys: Record) -> Record:
        """What is known of an edge with several couplings: a norm has no normal interval."""
        found: dict[str, Any] = dict.fromkeys(["se", "lower", "upper", "p_value"])
        if drawn is not None:
            lower, upper = percentile_interval(drawn, 0.95).tolist()
            found["se"] = float(drawn.std(ddof=1))
            if np.isfinite(lower):
                found.update(lower=lower, upper=upper)
        if self.covariance is not None and keys.get("p_value") is not None:
            df = None if self.df is None else self.df[own]
            square, values = self.covariance[np.ix_(own, own)], self.estimate[own]
            names = [self.names[place] for place in own]
            edge = replace(self, names=names, estimate=values, covariance=square, df=df)
            with contextlib.suppress(EstimateError):  # Too few rows or clusters leave no test.
                found["p_value"] = edge.wald(names).p_value
        return {key: value for key, value in found.items() if key in keys}

    def to_networkx(self) -> Any:
        """A ``networkx.Graph``. Nodes have ``states``, and edges the columns of ``edges()``."""
        import networkx

        graph = networkx.Graph()
        for name, labels in self.states.items():
            graph.add_node(name, states=", ".join(map(str, labels)))
        for row in self.edges().rows:
            known = {key: x for key, x in row.items() if x is not None}
            graph.add_edge(known.pop("from"), known.pop("to"), **known)
        return graph

    def conditional(self, data: Any) -> dict[str, Floats]:
        """For each variable, (rows, states): its distribution given the rest of each row.

        The variable's own cell may be missing. A row that lacks one of its neighbours gives NaN.
        """
        codes = encode(data, self.states)
        p = self.field.conditional(codes)
        p[(codes < 0).astype(np.float32) @ (self.weights != 0) > 0] = np.nan
        return {
            name: p[:, j, : len(labels)] for j, (name, labels) in enumerate(self.states.items())
        }

    def sample(self, n: int = 1, *, burn_in: int | None = None, seed: int | None = None) -> Array:
        """Draw independent rows, each the end of a Gibbs chain of its own.

        Args:
            n: How many.
            burn_in: The sweeps of each chain. By default, pilot chains find how many are needed.
            seed: Fixes the draws.

        Returns:
            (n, variables) of labels, in the order of ``states``.

        Raises:
            EstimateError: The pilot chains do not mix.
        """
        require_whole(n, "n", 1)
        if burn_in is not None:
            require_whole(burn_in, "burn_in", 1)
        require_memory(18.0 * n * len(self.states), f"A sample of {n:,} rows")
        layout, codes = self.layout, draw(self.field, n, burn_in, np.random.default_rng(seed))
        labels = [label for own in self.states.values() for label in own]
        words = any(isinstance(label, str) for label in labels)
        places = codes + (layout.sizes.cumsum() - layout.sizes)
        return np.asarray(np.array(labels, object if words else None)[places])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the network: blue for positive edges, orange for negative, grey for unsigned."""
        from propriety.models.fields.network.plots import plot_network

        return plot_network(self, ax)

    def plot_edges(self, ax: Axes | None = None, most: int = 40) -> Axes:
        """Draw the strongest edges' weights, with their 95% intervals if the fit has any."""
        from propriety.models.fields.network.plots import plot_edges

        return plot_edges(self.edges().rows[:most], ax)

    def pictures(self) -> Sequence[Picture]:
        side = float(np.clip(1.05 * np.sqrt(len(self.states)) + 2, 5.0, 10.0))
        caption = "Estimated edges; wider is stronger. A weak one may be due to chance."
        pictures = [Picture(caption, self.plot, (side + 1, side))]
        if shown := min(len(self.edges().rows), 40):
            caption = "The strongest edges" + ("." if self.se is None else ", with 95% intervals.")
            pictures.append(Picture(caption, self.plot_edges, (7.0, 1.2 + 0.18 * shown)))
        return pictures

    def heading(self) -> str:
        return text.heading(self)

    def summary(self) -> Sequence[str | Grid]:
        return text.summary(self)

    def to_dict(self) -> dict[str, Any]:
        drawn = self.bootstrap
        return {
            **super().to_dict(),
            "coding": self.model.coding,
            "cliques": self.model.cliques,
            "bias_reduced": self.bias_reduced,
            "states": self.states,
            "edges": list(self.edges().rows),
            "imputed": self.imputed,
            "bootstrap": drawn and {"resamples": len(drawn.draws), "failed": drawn.failed},
        }


def _pairs(fit: Any) -> set[frozenset[str]]:
    names = list(fit.states)
    return {frozenset((names[a], names[b])) for a, b in np.argwhere(fit.adjacent)}
