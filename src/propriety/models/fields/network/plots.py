"""Pictures of a fitted network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import networkx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from propriety._base import plot
from propriety._base.result import Record
from propriety._base.types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.models.fields.network.result import NetworkFit

_KINDS = {"positive": plot.COLOURS[0], "negative": plot.COLOURS[1], "unsigned": "#666666"}
_MOST_DRAWN, _MOST_NAMED = 2000, 150


def _short(name: str, most: int = 24) -> str:
    return plot.literal(name if len(name) <= most else name[: most - 1] + "…")


def _positions(strength: Floats) -> Floats:
    """A spring layout, in which nodes are then pushed apart until their names have room."""
    count = len(strength)
    # A faint pull between all nodes keeps those with no edges in the picture.
    graph = networkx.from_numpy_array(strength**2 + 0.15 / count * (1 - np.eye(count)))
    places = networkx.spring_layout(graph, seed=0, iterations=300)
    xy = np.array([places[node] for node in range(count)])
    for _ in range(60):
        xy = 2 * (xy - xy.min(axis=0)) / np.maximum(np.ptp(xy, axis=0), 0.5) - 1
        gaps = (xy[:, None] - xy) * [0.6, 1.0]  # Names are wide.
        distance = np.linalg.norm(gaps, axis=2, keepdims=True) + 1e-9
        xy += 0.4 * (gaps / distance * np.maximum(1.15 / np.sqrt(count) - distance, 0)).sum(axis=1)
    return np.asarray(xy)


def plot_network(fit: NetworkFit, ax: Axes | None) -> Axes:
    ax = plot.axes(ax)
    weights, binary, count = fit.weights, fit.layout.sizes == 2, len(fit.states)
    largest = np.abs(weights).max()
    strength = np.abs(weights) / (largest or 1.0)
    if count <= 2 * _MOST_NAMED:
        xy = _positions(strength)
    else:
        xy = np.exp(2j * np.pi * np.arange(count) / count).view(float).reshape(-1, 2)
    a, b = np.nonzero(np.triu(weights))
    order = np.argsort(strength[a, b], kind="stable")[-_MOST_DRAWN:]
    a, b = a[order], b[order]
    signs = np.where(weights[a, b] > 0, "positive", "negative")
    kinds, shares = np.where(binary[a] & binary[b], signs, "unsigned"), strength[a, b]
    colours = [to_rgba(_KINDS[k], 0.15 + 0.8 * x) for k, x in zip(kinds, shares, strict=True)]
    segments = list(np.stack([xy[a], xy[b]], axis=1))
    ax.add_collection(LineCollection(segments, colors=colours, linewidths=0.3 + 4.2 * shares))
    ax.scatter(
        xy[:, 0], xy[:, 1], s=min(130, 3500 / count), c="white", edgecolors="#222222", zorder=2
    )
    if count <= _MOST_NAMED:
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.6}
        size = 9 if count <= 30 else 6
        for name, place in zip(fit.states, xy, strict=True):
            ax.annotate(
                _short(name),
                place,
                (0, size - 1),
                textcoords="offset points",
                ha="center",
                va="bottom",
                fontsize=size,
                bbox=box,
            )
    if len(a):
        keys = [Line2D([], [], color=c, lw=4.5, label=k) for k, c in _KINDS.items() if k in kinds]
        ax.legend(
            handles=keys,
            title=f"The widest edge has weight {largest:.3g}",
            loc="upper center",
            bbox_to_anchor=(0.5, 0.02),
            ncols=3,
            frameon=False,
        )
    ax.margins(0.08)
    ax.set_axis_off()
    return ax


def plot_edges(edges: Sequence[Record], ax: Axes | None) -> Axes:
    ax = plot.axes(ax)
    ax.axvline(0, color=plot.MUTED, lw=1)
    for place, edge in enumerate(edges):
        colour = _KINDS["positive" if edge["weight"] > 0 else "negative"]
        if edge.get("lower") is not None:
            ax.hlines(place, edge["lower"], edge["upper"], color=colour, lw=1.5)
        ax.plot(edge["weight"], place, "o", color=colour, ms=4)
    names = [f"{_short(edge['from'])} – {_short(edge['to'])}" for edge in edges]
    ax.set_yticks(range(len(edges)), names, fontsize=8)
    ax.set(xlabel="Weight", ylim=(len(edges) - 0.3, -0.7))
    return ax
