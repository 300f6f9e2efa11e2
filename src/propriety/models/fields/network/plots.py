"""Pictures of a fitted network, its centralities, and its differences between groups."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from propriety._base import plot
from propriety._base.result import Picture, Record
from propriety.models.fields.network.drawing import KINDS, Drawing
from propriety.models.fields.network.stability import MEASURES, THRESHOLD, Stability
from propriety.models.fields.network.states import NodeGroups

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.models.fields.network.groups import NetworkComparison
    from propriety.models.fields.network.result import NetworkFit

_MOST_EDGES, _MOST_DIFFERENCES, _MOST_NODES = 40, 15, 60


def _side(nodes: int) -> float:
    return float(np.clip(0.9 * np.sqrt(nodes) + 2, 4.5, 10.0))


def _list_size(rows: int) -> tuple[float, float]:
    return 7.0, 1.2 + 0.18 * rows


def fit_pictures(fit: NetworkFit) -> list[Picture]:
    """Everything that a fit's report shows."""
    side = _side(len(fit.states))
    caption = "Estimated edges; wider is stronger. A weak one may be due to chance."
    pictures = [Picture(caption, fit.plot, (side + 0.5, side + 0.7))]
    pictures += fit.groups.pictures(fit.node_groups) if fit.groups else []
    nodes = fit.nodes().rows
    caption = "Each node's centrality, and how well the others predict it in held-out rows."
    pictures.append(
        Picture(caption, partial(plot_nodes, nodes), _list_size(len(nodes[:_MOST_NODES]) + 2))
    )
    pictures += fit.stability.pictures() if fit.stability else []
    ends = "the middle 95% of their resamples" if fit.model.select else "95% intervals"
    edges = fit.edges().rows
    bars = any(edge.get("lower") is not None for edge in edges)
    lists = [(edges, "The strongest edges" + (f", with {ends}." if bars else "."))]
    if fit.inference:
        lists.append((fit.inference.rows, "Weights with no penalty, and their 95% intervals."))
    return pictures + [
        Picture(
            caption, partial(plot_edges, rows[:_MOST_EDGES]), _list_size(len(rows[:_MOST_EDGES]))
        )
        for rows, caption in lists
        if rows
    ]


def comparison_pictures(found: NetworkComparison, node_groups: NodeGroups | None) -> list[Picture]:
    """The groups' networks, and the edges that differ most."""
    (rows, columns), side = _panels(len(found.groups)), 0.8 * _side(len(found.variables)) + 0.5
    shown = found.rows[:_MOST_DIFFERENCES]
    return [
        Picture(
            "Each group's network, with one layout and one scale.",
            partial(found.plot, node_groups=node_groups),
            (side * columns, (side + 0.3) * rows + 0.7),
        ),
        Picture(
            "The edges that differ most, with p-values that allow for testing every edge.",
            partial(_plot_differences, found, shown),
            _list_size(len(shown) + 3),
        ),
    ]


def plot_network(fit: NetworkFit, ax: Axes | None, node_groups: NodeGroups | None) -> Axes:
    ax = plot.axes(ax)
    drawing = Drawing(list(fit.states), fit.comparable[None], fit.layout.signed, node_groups)
    drawing.draw(ax, rings=fit.predictability)
    measure = "weight" if fit.one_scale else "standardised weight"
    drawing.key(ax, measure, fit.predictability is not None)
    return ax


def _panels(count: int) -> tuple[int, int]:
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    return math.ceil(count / columns), columns


def _divided(ax: Axes, rows: int, columns: int, gap: float, headroom: float) -> list[Axes]:
    """Panels that fill the axes, row by row."""
    ax.set_axis_off()
    width, height = (1 + gap) / columns, 1 / rows
    return [
        ax.inset_axes((j * width, 1 - (i + 1) * height, width - gap, height * (1 - headroom)))
        for i, j in np.ndindex(rows, columns)
    ]


def plot_groups(found: NetworkComparison, ax: Axes | None, node_groups: NodeGroups | None) -> Axes:
    ax = plot.axes(ax)
    weights = found.weights if found.standardised is None else found.standardised
    drawing = Drawing(found.variables, weights, found.signed, node_groups, found.pooled)
    for place, panel in enumerate(_divided(ax, *_panels(len(found.groups)), 0.03, 0.06)):
        panel.set_axis_off()
        if place < len(found.groups):
            group = found.groups[place]
            drawing.draw(panel, place)
            name = plot.label(f"{found.by} = {group['group']}", 40, 1)
            panel.set_title(f"{name} (n = {group['n']:,})", fontsize=10)
    drawing.key(ax, "weight" if found.standardised is None else "standardised weight", False)
    return ax


def _list(ax: Axes, names: Sequence[str]) -> None:
    """Set up the axes for one line a name, from the top down."""
    ax.axvline(0, color=plot.MUTED, lw=1, zorder=0)
    ax.set_yticks(range(len(names)), names, fontsize=8)
    ax.set_ylim(len(names) - 0.3, -0.7)


def _edge_names(edges: Sequence[Record]) -> list[str]:
    return [" – ".join(plot.label(edge[end], 24, 1) for end in ("from", "to")) for edge in edges]


def plot_edges(edges: Sequence[Record], ax: Axes | None) -> Axes:
    ax = plot.axes(ax)
    for place, edge in enumerate(edges):
        colour = KINDS["positive" if edge["weight"] > 0 else "negative"]
        if edge.get("lower") is not None:
            ax.hlines(place, edge["lower"], edge["upper"], color=colour, lw=1.5)
        ax.plot(edge["weight"], place, "o", color=colour, ms=4)
    _list(ax, _edge_names(edges))
    ax.set_xlabel("Weight")
    return ax


def _plot_differences(found: NetworkComparison, edges: Sequence[Record], ax: Axes) -> None:
    ax, places = plot.axes(ax), np.arange(len(edges))
    keys = [f"{found.by}={group['group']}" for group in found.groups]
    weights = np.array([[edge[key] for edge in edges] for key in keys])
    ax.hlines(places, weights.min(axis=0), weights.max(axis=0), color=plot.MUTED, lw=1.5)
    for place, (key, own) in enumerate(zip(keys, weights, strict=True)):
        colour, marker = plot.line_style(place + 2)["color"], "os^Dv"[place % 5]
        ax.plot(own, places, marker, color=colour, ms=5, label=plot.label(key))
    _list(ax, _edge_names(edges))
    tests = ax.secondary_yaxis("right")
    tests.set_ticks(places, [f"p = {edge['p_adjusted']:.2g}" for edge in edges], fontsize=8)
    ax.set_xlabel("Weight")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize=9)


def plot_nodes(nodes: Sequence[Record], ax: Axes) -> None:
    first = "standardised_strength" if "standardised_strength" in nodes[0] else "strength"
    nodes = sorted(nodes, key=lambda node: -node[first])[:_MOST_NODES]
    keys = [x for x in (first, "expected_influence", "predictability") if nodes[0][x] is not None]
    for key, panel in zip(keys, _divided(ax, 1, len(keys), 0.05, 0), strict=True):
        values = np.array([node[key] for node in nodes], float)
        plot.axes(panel).hlines(range(len(nodes)), 0, values, color=plot.MUTED, lw=0.8)
        panel.plot(values, range(len(nodes)), "o", color="#222222", ms=4)
        _list(panel, [plot.label(node["name"], 24, 1) if key == first else "" for node in nodes])
        panel.set_xlabel(key.replace("_", " ").capitalize())


def plot_stability(found: Stability, ax: Axes | None) -> Axes:
    ax, dropped = plot.axes(ax), 100 * found.shares
    for place, measure in enumerate(MEASURES):
        own, style = found.correlations[..., place], plot.line_style(place + 2)
        low, high = np.quantile(own, [0.05, 0.95], axis=0)
        ax.fill_between(dropped, low, high, color=style["color"], alpha=0.2, lw=0)
        label = f"{measure.replace('_', ' ').capitalize()}: stability {getattr(found, measure):.2f}"
        ax.plot(dropped, own.mean(axis=0), "o-", color=style["color"], ms=3, label=label)
    ax.axhline(THRESHOLD, color=plot.MUTED, lw=1, ls="--")
    ax.set(xlabel="Cases dropped, %", ylabel="Correlation with the full fit")
    ax.set_ylim(min(ax.get_ylim()[0], 0), 1.02)
    ax.legend(loc="lower left", frameon=False)
    return ax
