"""Pictures of mean scores and of their parts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from propriety._base.plot import COLOURS, MUTED, axes, label, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.forecasts.evaluation.result import Score

_MOST_NAMED = 24


def mean_scores(ranking: Sequence[Score], ax: Axes | None, baseline: str) -> Axes:
    """A bar for each forecaster, best first, with its interval and the baseline's score."""
    ax, shown = axes(ax), ranking[:_MOST_NAMED]
    lengths = [score.score if math.isfinite(score.score) else 0.0 for score in shown]
    limits = np.array([(score.lower, score.upper) for score in shown], float).T
    errors = np.nan_to_num(np.abs(limits - lengths), posinf=0)
    style = {"ecolor": COLOURS[6], "elinewidth": 1, "capsize": 3}
    bars = ax.barh(range(len(shown)), lengths, 0.6, color=COLOURS[0], xerr=errors, error_kw=style)
    words = [f"{s.score:.4g}" if math.isfinite(s.score) else "infinite" for s in shown]
    blank = {"facecolor": "white", "linewidth": 0, "pad": 1}  # Hides the base rate's line.
    ax.bar_label(bars, words, padding=4, fontsize="small", bbox=blank)
    if math.isfinite(ranking[0].reference):
        ax.axvline(ranking[0].reference, color=COLOURS[1], linewidth=1, label=label(baseline, 40))
        ax.legend(frameon=False, fontsize="small", loc="lower right", bbox_to_anchor=(1, 1))
    ax.set_yticks(range(len(shown)), [label(score.forecaster, 32) for score in shown])
    ax.set(xlabel=literal(f"Mean score: {ranking[0].rule}"), ylim=(max(len(shown), 3) - 0.5, -0.7))
    ax.margins(x=0.14)
    return ax


def decomposition(ranking: Sequence[Score], ax: Axes | None) -> Axes:
    """Discrimination against miscalibration, with lines of equal score.

    Points carry their rank, and the legend their names, which would collide among close points.
    """
    from matplotlib.lines import Line2D
    from matplotlib.ticker import MaxNLocator

    ax, base = axes(ax), ranking[0].uncertainty or 0.0
    x, y = np.array([(score.miscalibration, score.discrimination) for score in ranking], float).T
    finite = np.isfinite(x)
    least = 0.01 * abs(base) or 1.0
    right, top = 1.2 * max(x[finite].max(initial=0), least), 1.12 * max(y.max(), least)
    for level in np.asarray(MaxNLocator(8).tick_values(base - top, base + right)):
        ax.plot([0, right], base - level + np.array([0, right]), color="#E1E4E8", linewidth=0.8)
    ax.plot([0, right], [0, right], color=COLOURS[6], linewidth=1)
    x = np.where(finite, x, right)
    ax.scatter(x[_MOST_NAMED:], y[_MOST_NAMED:], s=12, color=MUTED, zorder=2)
    for index in range(min(len(ranking), _MOST_NAMED)):
        colour = COLOURS[0] if finite[index] else COLOURS[1]
        at, layer = (x[index], y[index]), 4 - index / _MOST_NAMED  # The better lies on top.
        ax.plot(*at, "o", color=colour, markersize=12, mec="w", clip_on=False, zorder=layer)
        ax.text(*at, str(index + 1), color="w", size=7, ha="center", va="center", zorder=layer)
    ax.set(xlim=(0, right), ylim=(0, top), ylabel="Discrimination")
    ax.set_xlabel("Miscalibration" + ("" if finite.all() else " (infinite at the right edge)"))
    ax.set_title(literal(ranking[0].rule), loc="left", fontsize="medium")
    ax.locator_params(nbins=5)
    entries = [
        f"{rank}  {label(score.forecaster, 40)}  ({score.score:.4g})".replace("\n", "\n     ")
        for rank, score in enumerate(ranking[:_MOST_NAMED], 1)
    ]
    ax.legend(
        [Line2D([], [], visible=False)] * len(entries),
        entries,
        loc="upper left",
        bbox_to_anchor=(1.02, 1),
        frameon=False,
        handlelength=0,
        fontsize="small" if len(entries) <= 16 else "x-small",
    )
    return ax
