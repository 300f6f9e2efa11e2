"""Drawing a network: where its nodes and their names go, and its edges, rings and key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import networkx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Wedge
from matplotlib.textpath import TextPath

from propriety._base import plot
from propriety._base.types import Bools, Floats
from propriety.models.fields.network.states import NodeGroups, node_groups_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS = {"positive": plot.COLOURS[0], "negative": plot.COLOURS[1], "unsigned": "#666666"}
# Pale fills, under which black names stay legible and which no edge's colour resembles.
_FILLS = [
    "#F7E08B",
    "#A8DDB5",
    "#D9C2EC",
    "#FBC4C4",
    "#BFE3F0",
    "#D9C7A9",
    "#C9E37F",
    "#F5B8E0",
    "#9FD8D2",
    "#D0D0D0",
]
_INK = "#222222"
_MOST_DRAWN, _MOST_NAMED = 2000, 150


class Drawing:
    """The places and colours of a network's nodes, which several networks of them can share.

    Args:
        names: The variables.
        weights: (networks, variables, variables), all drawn on one scale.
        signed: The pairs whose weights have a sign.
        node_groups: The variables to colour alike.
        pooled: The network that places the nodes. By default, the mean of their sizes does.
    """

    def __init__(
        self,
        names: Sequence[str],
        weights: Floats,
        signed: Bools,
        node_groups: NodeGroups | None,
        pooled: Floats | None = None,
    ) -> None:
        self.weights, self.signed, self.largest = weights, signed, np.abs(weights).max()
        self.labels = [plot.label(name, 18, 2) for name in names]
        self.inside = max(map(len, names)) <= 4  # Short names fit within their nodes.
        self.radius = min(0.11, (0.38 if self.inside else 0.26) / np.sqrt(len(names)))
        strength = np.abs(weights).mean(axis=0) if pooled is None else np.abs(pooled)
        self.xy = _positions(strength / (strength.max() or 1.0))
        groups = node_groups_of(names, node_groups)
        self.fills = {group: _FILLS[place % len(_FILLS)] for place, group in enumerate(groups)}
        fill = {name: self.fills[group] for group, own in groups.items() for name in own}
        self.colours = [fill.get(name, "white") for name in names]

    def draw(self, ax: Axes, network: int = 0, rings: Floats | None = None) -> None:
        """One of the networks, with each node's ring filled to its share in ``rings``."""
        weights, xy, radius = self.weights[network], self.xy, self.radius
        a, b = np.nonzero(np.triu(weights))
        order = np.argsort(np.abs(weights[a, b]), kind="stable")[-_MOST_DRAWN:]
        a, b = a[order], b[order]
        shares = np.abs(weights[a, b]) / self.largest
        kinds = np.where(
            self.signed[a, b], np.where(weights[a, b] > 0, "positive", "negative"), "unsigned"
        )
        colours = [
            to_rgba(KINDS[k], min(0.12 + 1.5 * x, 0.95)) for k, x in zip(kinds, shares, strict=True)
        ]
        segments = list(np.stack([xy[a], xy[b]], axis=1))
        ax.add_collection(LineCollection(segments, colors=colours, linewidths=0.3 + 4.7 * shares))
        for node, place in enumerate(map(tuple, xy)):
            ax.add_patch(Circle(place, radius, fc=self.colours[node], ec=_INK, lw=0.7, zorder=3))
            if rings is not None:
                start, outer = 90 - 360 * np.clip(np.nan_to_num(rings[node]), 0, 1), 1.27 * radius
                ax.add_patch(Circle(place, outer, fc="#E6E6E6", zorder=2.1))
                ax.add_patch(Wedge(place, outer, start, 90, fc=_INK, lw=0, zorder=2.2))
        reach = 1 + 1.4 * radius + (0 if self.inside else 0.3)
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
        ax.set_axis_off()
        if len(xy) <= _MOST_NAMED:
            self._name(ax, reach)

    def _name(self, ax: Axes, reach: float) -> None:
        box = ax.get_window_extent()
        point = 2 * reach / (min(box.width, box.height) * 72 / ax.figure.dpi)  # In data units.
        lines = [label.split("\n") for label in self.labels]
        widths = np.array([max(map(_width, own)) for own in lines])
        if self.inside:
            size, places = min(11, self.radius / point * min(1.6 / widths.max(), 1.1)), self.xy
        else:
            size = 9 if len(lines) <= 16 else 7.5 if len(lines) <= 40 else 5.5
            halves = np.column_stack([widths + 0.4, [1.25 * len(own) for own in lines]]) / 2
            places = _name_places(self.xy, 1.3 * self.radius, halves * size * point, reach)
        paper = {
            "facecolor": "white",
            "edgecolor": "none",
            "alpha": 0.8 * (not self.inside),
            "pad": 0.5,
        }
        for label, (x, y) in zip(self.labels, places, strict=True):
            ax.text(x, y, label, size=size, ha="center", va="center", bbox=paper, zorder=4)

    def key(self, ax: Axes, measure: str, rings: bool) -> None:
        """A legend under the axes."""
        present = {
            "positive": (self.weights * self.signed > 0).any(),
            "negative": (self.weights * self.signed < 0).any(),
            "unsigned": (self.weights * ~self.signed != 0).any(),
        }
        keys = [Line2D([], [], color=c, lw=4, label=k) for k, c in KINDS.items() if present[k]]
        dot: dict[str, Any] = {"marker": "o", "ms": 9, "mec": _INK, "mew": 0.7, "ls": ""}
        keys += [Line2D([], [], mfc=c, label=plot.label(k), **dot) for k, c in self.fills.items()]
        title = f"The widest edge has {measure} {self.largest:.3g}" if self.largest else "No edges"
        legend = ax.legend(
            handles=keys,
            title=title + ("; rings show predictability" if rings else ""),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=7 if all(len(key) <= 4 for key in self.fills) else 4,
            frameon=False,
            fontsize=9,
            columnspacing=1.2,
            handletextpad=0.5,
        )
        legend.get_title().set_fontsize(9)


def _width(line: str) -> float:
    """The width of a line of text, in multiples of its size. Wide scripts take a square each."""
    if not line.isascii():
        return sum(1.0 if ord(letter) > 0x2E7F else 0.65 for letter in line)
    return float(np.ptp(TextPath((0, 0), f"|{line}|", size=1).vertices[:, 0])) - 0.4


def _positions(strength: Floats) -> Floats:
    """A spring layout within [-1, 1]², whose nodes are then pushed apart until they have room."""
    count = len(strength)
    turns = np.exp(2j * np.pi * (np.arange(count) / count + 0.25))
    circle = np.column_stack([turns.real, turns.imag])
    if count > 2 * _MOST_NAMED:
        return circle
    # A faint attraction between all nodes keeps those with no edges in the picture.
    graph = networkx.from_numpy_array(strength**2 + 0.15 / count * (1 - np.eye(count)))
    places = networkx.spring_layout(graph, seed=0, iterations=300)
    xy = np.array([places[node] for node in range(count)])
    if count <= 10:  # On a circle no edge passes behind a node, and so few edges stay legible.
        return np.asarray(circle[np.arctan2(*(xy - xy.mean(axis=0)).T).argsort().argsort()])
    for _ in range(100):
        gaps = xy[:, None] - xy
        distance = np.linalg.norm(gaps, axis=2, keepdims=True) + 1e-9
        xy += 0.4 * (gaps / distance * np.maximum(1.6 / np.sqrt(count) - distance, 0)).sum(axis=1)
        xy = 2 * (xy - (xy.min(axis=0) + xy.max(axis=0)) / 2) / np.maximum(np.ptp(xy, axis=0), 0.5)
    return np.asarray(xy)


def _name_places(xy: Floats, radius: float, halves: Floats, reach: float) -> Floats:
    """A centre beside each node for its name, which has these half-widths and half-heights.

    Each name in turn moves to where it covers least of the nodes, the other names and the margin.
    """
    turns = np.exp(2j * np.pi * np.arange(16) / 16)
    directions, places = np.column_stack([turns.real, turns.imag]), xy.copy()
    sizes = np.vstack([np.full_like(xy, radius), halves])
    for _ in range(5):
        for node, half in enumerate(halves):
            tried = xy[node] + directions * radius + np.clip(1.6 * directions, -1, 1) * half
            others = np.arange(2 * len(xy)) % len(xy) != node
            gaps = np.abs(tried[:, None] - np.vstack([xy, places])[others])
            covered = np.maximum(half + sizes[others] - gaps, 0).prod(axis=2).sum(axis=1)
            covered += np.maximum(np.abs(tried) + half - reach, 0).sum(axis=1) * half[1]
            # Among free places, the outermost has the fewest edges under it.
            places[node] = tried[(covered - 1e-5 * directions @ xy[node]).argmin()]
    return places
