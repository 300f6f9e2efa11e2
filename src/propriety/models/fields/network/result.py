"""A fitted network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field as dataclass_field
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import InputError
from propriety._base.limits import require_memory
from propriety._base.result import Grid, Picture, Record, result
from propriety._base.types import Array, Bools, Floats
from propriety.fitting.problem import Rules
from propriety.fitting.resample import Bootstrap
from propriety.fitting.result import Fit
from propriety.models.fields.gibbs import draw
from propriety.models.fields.network import text
from propriety.models.fields.network.covariates import Covariates, column_names, covariate_values
from propriety.models.fields.network.data import encode
from propriety.models.fields.network.edges import (
    Edges,
    Inference,
    Nodes,
    edge_rows,
    node_rows,
    standardised_weights,
)
from propriety.models.fields.network.lasso import Selection
from propriety.models.fields.network.layout import NetworkLayout
from propriety.models.fields.network.states import NodeGroups, node_groups_of
from propriety.models.fields.pairwise import PairwiseField
from propriety.rules.inputs import require_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.models.fields.network.groups import NetworkComparison
    from propriety.models.fields.network.model import Ising
    from propriety.models.fields.network.stability import Stability


@result
class NetworkFit(Fit):
    """A fitted network. Its parameters are the fields, the couplings in column order, and slopes.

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
        ordinal: For each ordinal variable, the score of each of its states.
        covariates: Each covariate's labels, with the reference first; none if it holds numbers.
        shares: The observed share of every state but each variable's first.
        predictability: Each variable's held-out skill under its rule, if errors were asked for.
        inference: The intervals that hold after selection, if the model asked for them.
        groups: A comparison of groups, if ``with_analyses`` added one.
        stability: The stability of the centralities, likewise.
        node_groups: The variables that plots colour alike, likewise.
    """

    model: Ising
    states: Mapping[str, tuple[Any, ...]]
    adjacent: Bools
    imputed: int = 0
    selection: Selection | None = None
    bootstrap: Bootstrap | None = None
    bias_reduced: bool = False
    ordinal: Mapping[str, tuple[int, ...]] = dataclass_field(default_factory=dict)
    covariates: Covariates = dataclass_field(default_factory=dict)
    shares: Floats | None = None
    predictability: Floats | None = None
    inference: Inference | None = None
    groups: NetworkComparison | None = None
    stability: Stability | None = None
    node_groups: NodeGroups | None = None

    @cached_property
    def layout(self) -> NetworkLayout:
        """Where each parameter sits."""
        sizes = np.array([len(labels) for labels in self.states.values()])
        scores = {v: self.ordinal[x] for v, x in enumerate(self.states) if x in self.ordinal}
        given = column_names(self.covariates)
        return NetworkLayout(sizes, self.adjacent, None, scores, self.model.blume_capel, given)

    def _plain(self, theta: Floats) -> Floats:
        return self.layout.recode(theta, inverse=True) if self.model.coding == "pm1" else theta

    @property
    def plain_estimate(self) -> Floats:
        """The estimate in the 0/1 coding, whatever the model's is."""
        return self._plain(self.estimate)

    @property
    def table(self) -> Floats:
        """The fields above the couplings, as the layout arranges them, in the 0/1 coding."""
        return self.layout.table(self.plain_estimate)

    @property
    def field(self) -> PairwiseField:
        """The fitted distribution, over the codes of the states, with any covariates at 0."""
        return self.layout.distribution(self.plain_estimate)

    @property
    def fields(self) -> Floats:
        """One for each state but every variable's first: for binary columns, one a variable."""
        return self.estimate[: self.layout.field_count]

    @property
    def couplings(self) -> Floats:
        """A symmetric matrix. A categorical variable has a row for each field; others have one."""
        return self.layout.couplings(self.estimate)

    def weights_at(self, theta: Floats) -> Floats:
        """The ``weights`` that other values of the parameters give."""
        weights = self.layout.edge_weights(self.layout.couplings(self._plain(theta)))
        return weights / 4 if self.model.coding == "pm1" else weights

    @property
    def weights(self) -> Floats:
        """(variables, variables): each binary or ordinal pair's coupling, and any other's size.

        That size is twice the norm of the pair's doubly centred block (half of it with ``"pm1"``).
        It does not depend on the order of the states, and for a binary pair it would be ``|J|``.
        """
        return self.weights_at(self.estimate)

    @cached_property
    def standardised(self) -> Floats:
        """The weights on one scale for all: for one coupling, J times both ends' SDs."""
        return standardised_weights(self)

    @property
    def one_scale(self) -> bool:
        """Whether every edge has one coupling, and every variable the same range of scores."""
        layout = self.layout
        return layout.width == len(self.states) and not np.ptp(layout.features.value.max(axis=1))

    @property
    def comparable(self) -> Floats:
        """What ranks and draws the edges: ``weights`` on one scale, or else ``standardised``."""
        return self.weights if self.one_scale else self.standardised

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
        return Edges(rows=edge_rows(self))

    def nodes(self) -> Nodes:
        """Each variable's strength, expected influence and predictability."""
        return Nodes(rows=node_rows(self))

    def with_analyses(
        self,
        *,
        groups: NetworkComparison | None = None,
        stability: Stability | None = None,
        node_groups: NodeGroups | None = None,
    ) -> Self:
        """This fit with more to show in its summary, JSON and report.

        Args:
            groups: From ``compare_networks``.
            stability: From ``network_stability``.
            node_groups: Names for sets of variables, such as ``{"Mood": ["sad", "low_*"]}``.
        """
        notes = [*self.notes, *(note for x in (groups, stability) if x for note in x.remarks)]
        if groups and groups.n < self.n:
            notes.append(text.ungrouped(groups.by, groups.n, self.n))
        fit = replace(
            self,
            groups=groups or self.groups,
            stability=stability or self.stability,
            node_groups=node_groups_of(self.states, node_groups)
            if node_groups
            else self.node_groups,
            notes=tuple(dict.fromkeys(notes)),
        )
        if "_source" in vars(self):
            fit._remember(*vars(self)["_source"])
        return fit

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
        given = covariate_values(data, self.covariates)
        p = self.layout.distribution(self.plain_estimate, given).conditional(codes)
        p[(codes < 0).astype(np.float32) @ (self.weights != 0) > 0] = np.nan
        return {
            name: p[:, j, : len(labels)] for j, (name, labels) in enumerate(self.states.items())
        }

    def sample(
        self,
        n: int = 1,
        *,
        burn_in: int | None = None,
        seed: int | None = None,
        covariates: Any = None,
    ) -> Array:
        """Draw independent rows, each the end of a Gibbs chain of its own.

        Args:
            n: How many.
            burn_in: The sweeps of each chain. By default, pilot chains find how many are needed.
            seed: Fixes the draws.
            covariates: If the fit has any, a table of them with ``n`` rows, or one row for all.

        Returns:
            (n, variables) of labels, in the order of ``states``.

        Raises:
            EstimateError: The pilot chains do not mix.
        """
        require_whole(n, "n", 1)
        if burn_in is not None:
            require_whole(burn_in, "burn_in", 1)
        require_memory(18.0 * n * len(self.states), f"A sample of {n:,} rows")
        layout = self.layout
        given = None if covariates is None else covariate_values(covariates, self.covariates)
        if self.covariates:
            if given is None or len(given) not in (1, n) or np.isnan(given).any():
                raise InputError(
                    f"This network is given {', '.join(self.covariates)}. Pass covariates=, "
                    f"a table of them with no gaps, and with one row or n = {n:,}."
                )
            given = np.broadcast_to(given, (n, given.shape[1]))
        field = layout.distribution(self.plain_estimate, given)
        codes = draw(field, n, burn_in, np.random.default_rng(seed))
        labels = [label for own in self.states.values() for label in own]
        words = any(isinstance(label, str) for label in labels)
        places = codes + (layout.sizes.cumsum() - layout.sizes)
        return np.asarray(np.array(labels, object if words else None)[places])

    def plot(self, ax: Axes | None = None, node_groups: NodeGroups | None = None) -> Axes:
        """Draw the network: blue for positive edges, orange for negative, grey for unsigned.

        A node's ring shows its predictability. Its colour shows its place in ``node_groups``; by
        default, numbered items such as A1 and A2 are grouped by their stem.
        """
        from propriety.models.fields.network.plots import plot_network

        return plot_network(self, ax, node_groups or self.node_groups)

    def plot_edges(self, ax: Axes | None = None, most: int = 40) -> Axes:
        """Draw the strongest edges' weights, with their 95% intervals if the fit has any."""
        from propriety.models.fields.network.plots import plot_edges

        return plot_edges(self.edges().rows[:most], ax)

    def pictures(self) -> Sequence[Picture]:
        from propriety.models.fields.network.plots import fit_pictures

        return fit_pictures(self)

    def main_picture(self) -> Picture | None:
        return self.groups.pictures(self.node_groups)[0] if self.groups else super().main_picture()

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
            "nodes": list(self.nodes().rows),
            "ordinal": self.ordinal,
            "covariates": list(self.covariates),
            **{
                key: x.to_dict()
                for key in ("inference", "groups", "stability")
                if (x := getattr(self, key))
            },
            "imputed": self.imputed,
            "bootstrap": drawn and {"resamples": len(drawn.draws), "failed": drawn.failed},
        }


def _pairs(fit: Any) -> set[frozenset[str]]:
    names = list(fit.states)
    return {frozenset((names[a], names[b])) for a, b in np.argwhere(fit.adjacent)}
