"""The pictures in the report of a comparison."""

from __future__ import annotations

import dataclasses
import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.plot import MUTED, axes, label
from propriety._base.result import Picture
from propriety.forecasts.comparison.text import group_name, score_name
from propriety.forecasts.curves.plots import (
    AHEAD,
    BEHIND,
    THRESHOLD_LABEL,
    draw_band,
    draw_diagram,
    styles_of,
)
from propriety.forecasts.evaluation.accumulator import evaluate_cases

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.forecasts.comparison.result import Comparison
    from propriety.forecasts.comparison.sequential import SequentialComparison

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
        colour, fill = (BEHIND, BEHIND) if name in found.behind else ("#777777", "white")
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


def _grid(ax: Axes, count: int, x: str, y: str, title: str = "", *, sharey: bool = True) -> Any:
    """Panels that take over the figure of ``ax``."""
    figure = ax.figure
    ax.remove()
    grid = figure.subplots(*_panels(count), sharey=sharey, squeeze=False).ravel()
    for spare in grid[count:]:
        spare.remove()
    for write, words in (figure.suptitle, title), (figure.supxlabel, x), (figure.supylabel, y):
        if words:
            write(words, fontsize="medium")
    return grid[:count]


def _draw_bands(found: Comparison, outcome: Any, ax: Axes) -> None:
    """The leader against each rival or, if it has none, against always and never acting."""
    leader, *others = found.ranking[: _MOST_PANELS + 1]
    diagram = found.standing(outcome)
    bands = [diagram.bands[leader, name] for name in others] or diagram.over_defaults[leader]
    title = f"{label(leader, 60)} does better where the line is below 0"
    grid = _grid(
        ax, len(bands), THRESHOLD_LABEL, "Difference in mean loss", title, sharey=bool(others)
    )
    for panel, band in zip(grid, bands, strict=True):
        draw_band(band, panel, diagram.span).set(xlabel="", ylabel="")
        panel.set_title(f"against {label(band.second.name)}", fontsize="medium")


def _draw_groups(found: Comparison, keys: list[Any], ax: Axes) -> None:
    """Each group's decision curves, in the colours that the forecasters have overall."""
    styles = styles_of(found.standing())
    grid = _grid(ax, len(keys), "Threshold probability", "Net benefit", sharey=False)
    for panel, key in zip(grid, keys, strict=True):
        group = found.groups[key]
        draw_diagram(group.standing(), panel, "net_benefit", styles=styles)
        panel.set(xlabel="", ylabel="")
        panel.set_title(f"{label(group_name(found, key), 36)} (n = {group.n:,})", fontsize="medium")
        if panel is not grid[0]:
            panel.get_legend().remove()


def decision_curves(found: Comparison, *, grouped: bool = True) -> Picture:
    """Net benefit against the threshold: of each group if there are any, or of all the cases."""
    caption = "Decision curves: hits per case, less false alarms at the threshold's odds."
    if not (found.groups and grouped):
        return Picture(caption, partial(found.plot, scale="net_benefit"))
    largest = sorted(found.groups, key=lambda key: -found.groups[key].n)[:_MOST_PANELS]
    keys = [key for key in found.groups if key in largest]
    part = "" if len(keys) == len(found.groups) else f" of the {len(keys)} largest groups"
    size = _WIDE, 0.8 + 2.8 * _panels(len(keys))[0]
    return Picture(
        f"{caption} A panel for each{part or ' group'}.", partial(_draw_groups, found, keys), size
    )


def draw_looks(found: SequentialComparison, a: str, b: str, ax: Axes | None) -> Axes:
    """The running difference of two mean scores, in the interval that holds at every look."""
    ax = axes(ax)
    steps, difference, lower, upper = found.history(a, b)
    x = steps if found.times is None else found.times
    ax.fill_between(x, lower, upper, color="#E2E5E9", linewidth=0)
    for clear, colour in (upper < 0, AHEAD), (lower > 0, BEHIND):
        ax.fill_between(x, lower, upper, where=clear.tolist(), color=colour, alpha=0.5, linewidth=0)
    ax.axhline(0, color="#555555", linewidth=0.8)
    ax.plot(x, difference, color="#222222", linewidth=1.1)
    # The first intervals are as wide as the rule's range, and would flatten the rest.
    later = steps >= steps[-1] / 4
    low, high = min(lower[later].min(), 0.0), max(upper[later].max(), 0.0)
    ax.set_ylim(low - 0.15 * (high - low), high + 0.15 * (high - low))
    if x.dtype.kind == "M":
        import matplotlib.dates

        dates: Any = matplotlib.dates  # It has no types.
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    ax.margins(x=0)
    ax.set_title(f"{label(a)} − {label(b)}", fontsize="medium")
    ax.set(xlabel=_looked_at(found), ylabel="Difference in mean score so far")
    return ax


def _looked_at(found: SequentialComparison) -> str:
    return "Cases so far" if found.times is None else "Time"


def _draw_all_looks(found: SequentialComparison, ax: Axes) -> None:
    leader, *others = found.ranking[: _MOST_PANELS + 1]
    title = f"{label(leader, 60)} has done better where the line is below 0"
    grid = _grid(
        ax, len(others), _looked_at(found), "Difference in mean score so far", title, sharey=False
    )
    for panel, name in zip(grid, others, strict=True):
        draw_looks(found, leader, name, panel).set(xlabel="", ylabel="")
        panel.set_title(f"against {label(name)}", fontsize="medium")


def looks(found: SequentialComparison) -> Picture:
    """The leader's running difference from each of its nearest rivals."""
    count = min(len(found.scores) - 1, _MOST_PANELS)
    return Picture(
        f"The difference in mean {score_name(found)} so far. Each {100 * found.level:g}% interval "
        "holds at all times at once, and is coloured where it leaves out 0.",
        partial(_draw_all_looks, found),
        (_WIDE, 1.3 + 2.2 * _panels(count)[0]) if count > 1 else (7.0, 4.2),
    )


def _by_threshold(found: Comparison, outcome: Any) -> list[Picture]:
    event = "" if found.cases.binary else f"{outcome} or not. "
    leader, *others = found.ranking
    shown = min(len(others), _MOST_PANELS) or 2
    rivals = "each rival" if shown == len(others) else f"its {shown} nearest rivals"
    rivals = rivals if others[1:] else others[0] if others else "always and never acting"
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


def _on_average(found: Comparison, fewest: int = 3) -> list[Picture]:
    count = min(len(found.scores), _MOST_ROWS)
    if count < fewest:
        return []
    lines = max(label(name).count("\n") + 1 for name in found.ranking[:count])
    size = _HALF, 1.5 + (0.14 + 0.08 * lines) * count
    whom = "" if count == len(found.scores) else f" Only the best {count} are shown."
    dots = " A dot: the row dominates on these cases." if found.cases.binary else ""
    return [
        Picture(
            f"How far each forecaster's {score_name(found)} trails the best, with "
            f"{100 * found.level:g}% intervals. Orange gaps stay beyond noise after allowing for "
            f"the leader's comparisons; open circles could be noise.{whom}",
            partial(_draw_gaps, found),
            size,
        ),
        Picture(
            "Every pair's test, allowing for all pairs. Blue: the row beats the column. Orange: it "
            f"loses. Grey: the gap could be noise, or cannot be tested.{dots}{whom}",
            partial(_draw_matrix, found),
            size,
        ),
    ][: count - 1]


def pictures(found: Comparison) -> list[Picture]:
    """The Murphy diagram, the evidence for each lead, and then the reasons for it."""
    curves = [picture for outcome in found.standings for picture in _by_threshold(found, outcome)]
    if not found.cases.binary:
        return [*_on_average(found, fewest=2), *curves]
    benefit = [decision_curves(found, grouped=x) for x in (False, True)[: 1 + bool(found.groups)]]
    reasons = evaluate_cases(dataclasses.replace(found.cases, carried={}), found.rule).pictures()
    if not found.pairs:
        return [*benefit, *curves[::-1], *reasons]
    return [*curves, *_on_average(found), *benefit, *reasons]
