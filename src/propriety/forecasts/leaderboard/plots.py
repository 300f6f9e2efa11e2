"""A leaderboard's pictures: the gaps to the leader, and the map of who answered what."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from propriety._base import plot
from propriety._base.result import Picture
from propriety.forecasts.leaderboard.result import Entry, Leaderboard
from propriety.forecasts.leaderboard.text import MOST_SHOWN

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _name_rows(ax: Axes, entries: Sequence[Entry], apart: bool) -> None:
    names = [plot.label(entry.name, 32, 1) for entry in entries]
    if apart:
        names = [f"{x} (set {one.component or '-'})" for x, one in zip(names, entries, strict=True)]
    ax.set_yticks(range(len(entries)), names, fontsize=8)
    ax.set_ylim(len(entries) - 0.5, -0.5)


def draw_leaderboard(found: Leaderboard, ax: Axes | None) -> Axes:
    """Each forecaster's gap to the leader, which is free of the cases' own noise."""
    ax = plot.axes(ax)
    entries = [entry for entry in found.forecasters[:MOST_SHOWN] if math.isfinite(entry.adjusted)]
    gaps = np.array([(x.behind, x.behind_lower, x.behind_upper) for x in entries]).reshape(-1, 3)
    kinds = (True, plot.COLOURS[0], "could be best"), (False, plot.COLOURS[-1], "ruled out")
    for kept, colour, label in kinds:
        if rows := [row for row, entry in enumerate(entries) if entry.could_be_best == kept]:
            ax.hlines(rows, gaps[rows, 1], gaps[rows, 2], color=colour, linewidth=1.5)
            face = colour if kept else "white"
            ax.plot(gaps[rows, 0], rows, "o", color=colour, mfc=face, markersize=5, label=label)
    ax.axvline(0, color=plot.MUTED, linewidth=0.8, zorder=0)
    ax.set_xlabel(f"Adjusted {plot.label(found.rule, 30, 1)} score less the leader's")
    if entries:
        _name_rows(ax, entries, len(found.overall.components) > 1)
        ax.legend(loc="upper right", fontsize=8)
    return ax


def draw_answers(found: Leaderboard, ax: Axes | None) -> Axes:
    """A row a forecaster, dark where it answered."""
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.ticker import MaxNLocator

    ax, count = plot.axes(ax), len(found.forecasters)
    shades = LinearSegmentedColormap.from_list("answered", ["#F2F2F2", plot.COLOURS[0]])
    rows = np.arange(count + 1) - 0.5
    ax.pcolormesh(found.runs, rows, found.answered, cmap=shades, vmin=0, vmax=1, rasterized=True)
    if count <= MOST_SHOWN:
        ax.hlines(rows, 0, found.n, color="white", linewidth=1.5)
        _name_rows(ax, found.forecasters, len(found.overall.components) > 1)
    else:
        ax.set(ylim=(count - 0.5, -0.5), ylabel="Forecasters, best first")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("Cases, in order")
    return ax


def pictures(found: Leaderboard) -> list[Picture]:
    """The pictures of the report."""
    size = 7.0, 1.2 + 0.2 * min(len(found.forecasters), MOST_SHOWN)
    return [
        Picture(
            f"How far each forecaster is behind the leader, with a {100 * found.level:g}% interval "
            "for that one difference. Who could be best allows for every rival, so one may be "
            "ruled out by a rival other than the leader.",
            found.plot,
            size,
        ),
        Picture(
            "Who answered what: blue is answered, and pale is skipped.", found.plot_answers, size
        ),
    ]
