"""The pictures in the report of a comparison."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.plot import MUTED, axes, label
from propriety._base.result import Picture
from propriety.forecasts.comparison.text import score_name
from propriety.forecasts.curves.plots import AHEAD, BEHIND, THRESHOLD_LABEL, draw_band
from propriety.forecasts.evaluation.accumulator import evaluate_cases

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.forecasts.comparison.result import Comparison

_WIDE = 10.3
_HALF = 5.0
# Past these, a picture shows the forecasters with the best mean scores.
_MOST_PANELS = 12
_MOST_ROWS = 20


def _draw_gaps(found: Comparison, ax: Axes) -> None:
    axes(ax)
    leader, *others = names = found.ranking[:_MOST_ROWS]
    ax.axvline(0, color="#555555", linewidth=0.8)
    ax.plot(0, 0, "D", color=AHEAD)
    for row, name in enumerate(others, 1):
        pair = found.pair(name, leader)
        if not math.isfinite(pair.difference):
            place = ax.get_yaxis_transform()
            ax.text(1, row, "infinite score", transform=place, ha="right", va="center")
            continue
        colour = BEHIND if found.significant(pair) else "#777777"
        fill = colour if found.significant(pair) else "white"
        ax.plot([pair.lower, pair.upper], [row, row], color=colour, linewidth=1.6)
        ax.plot(pair.difference, row, "o", color=colour, markerfacecolor=fill)
    ax.set_yticks(range(len(names)), list(map(label, names)), fontsize="small")
    ax.locator_params("x", nbins=5)
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel="Mean score less the best")


def _draw_matrix(found: Comparison, ax: Axes) -> None:
    from matplotlib.colors import to_rgba

    names = found.ranking[:_MOST_ROWS]
    cells = np.zeros((len(names), len(names), 4))
    for i, j in zip(*np.nonzero(~np.eye(len(names), dtype=bool)), strict=True):
        pair = found.pair(names[i], names[j])
        colour = AHEAD if pair.difference < 0 else BEHIND
        cells[i, j] = to_rgba(colour, 0.75) if found.significant(pair) else to_rgba(MUTED, 0.3)
        if pair.dominant == pair.a:
            ax.plot(j, i, "o", color="#222222", markersize=5)
    ax.imshow(cells, aspect="auto")
    for gap in np.arange(len(names) - 1) + 0.5:
        ax.axhline(gap, color="white", linewidth=2)
        ax.axvline(gap, color="white", linewidth=2)
    places = range(len(names))
    ax.set_xticks(places, [str(k + 1) for k in places], fontsize="small")
    ax.set_yticks(places, [f"{label(names[k])}  ({k + 1})" for k in places], fontsize="small")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def _panels(count: int) -> tuple[int, int]:
    columns = 4 if count > 9 or count in (7, 8) else 2 if count == 4 else min(count, 3)
    return math.ceil(count / columns), columns


def _draw_bands(found: Comparison, outcome: Any, ax: Axes) -> None:
    """The leader against each rival, in panels that take over the figure of ``ax``."""
    leader, *others = found.ranking[: _MOST_PANELS + 1]
    figure = ax.figure
    ax.remove()
    grid = figure.subplots(*_panels(len(others)), sharey=True, squeeze=False).ravel()
    for panel, name in zip(grid, others, strict=False):
        draw_band(found.band(leader, name, outcome), panel).set(xlabel="", ylabel="")
        panel.set_title(f"against {label(name)}", fontsize="medium")
    for spare in grid[len(others) :]:
        spare.remove()
    figure.suptitle(f"{label(leader, 60)} does better where the line is below 0", fontsize="medium")
    figure.supxlabel(THRESHOLD_LABEL, fontsize="medium")
    figure.supylabel("Difference in mean loss", fontsize="medium")


def _by_threshold(found: Comparison, outcome: Any) -> list[Picture]:
    event = "" if found.cases.binary else f"{outcome} or not. "
    leader, *others = found.ranking
    shown = min(len(others), _MOST_PANELS)
    rivals = "each rival" if shown == len(others) else f"its {shown} nearest rivals"
    rivals = rivals if others[1:] else others[0]
    return [
        Picture(
            f"{event}What each forecaster would have cost. Your threshold is the cost of a false "
            "alarm over that of a false alarm and a miss together: if a miss is nine times as bad, "
            "read the curves at 0.1.",
            partial(found.plot, outcome=outcome),
            (_WIDE, 4.6),
        ),
        Picture(
            f"{event}{leader} against {rivals}. The {100 * found.level:g}% bands hold at all "
            f"thresholds and for all pairs at once. Blue: {leader} is clearly ahead. Orange: it is "
            "clearly behind. Grey: the gap could be noise.",
            partial(_draw_bands, found, outcome),
            (_WIDE, 1.3 + 1.8 * _panels(shown)[0]),
        ),
    ]


def _on_average(found: Comparison) -> list[Picture]:
    count = min(len(found.scores), _MOST_ROWS)
    if count == 2:
        return []
    lines = max(label(name).count("\n") + 1 for name in found.ranking[:count])
    size = _HALF, 1.5 + (0.14 + 0.08 * lines) * count
    whom = "" if count == len(found.scores) else f" Only the best {count} are shown."
    dots = " A dot: the row dominates on these cases." if found.cases.binary else ""
    return [
        Picture(
            f"How far each forecaster's {score_name(found)} trails the best, with "
            f"{100 * found.level:g}% intervals. Orange gaps stay beyond noise after allowing for "
            f"all the comparisons; open circles could be noise.{whom}",
            partial(_draw_gaps, found),
            size,
        ),
        Picture(
            "Every pair's test. Blue: the row beats the column. Orange: it loses. Grey: the gap "
            f"could be noise, or cannot be tested.{dots}{whom}",
            partial(_draw_matrix, found),
            size,
        ),
    ]


def pictures(found: Comparison) -> list[Picture]:
    """The Murphy diagram, the evidence for each lead, and then the reasons for it."""
    curves = [picture for outcome in found.standings for picture in _by_threshold(found, outcome)]
    if not found.cases.binary:
        return [*_on_average(found), *curves]
    benefit = Picture(
        "The same curves as net benefit: hits per case, less false alarms at the threshold's odds.",
        partial(found.plot, scale="net_benefit"),
    )
    reasons = evaluate_cases(found.cases, found.rule).pictures()
    return [*curves, *_on_average(found), benefit, *reasons]
