"""Pictures of a frequency table beside fitted ones."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from propriety._base.plot import MUTED, axes, line_style
from propriety._base.types import Floats
from propriety.fitting.student import tail

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RATIO_CAPTION = (
    "Ratios of successive frequencies, with exact intervals. They are level for one Poisson rate, "
    "and rise when rates differ."
)


def _whole_ticks(ax: Axes) -> None:
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def frequencies(
    counts: Floats, observed: Floats, fitted: Mapping[str, Floats], ax: Axes | None = None
) -> Axes:
    """Bars of observed frequencies under fitted ones, on a square-root scale to show the tail."""
    ax = axes(ax)
    width = counts[-1] - counts[-2]
    centres = counts + (width - 1) / 2
    apart = width > 1 and counts[1] == 1  # Zeros have a bar of their own, left of the wide bins.
    centres[0] -= apart * (width - 1)
    ax.bar(centres, observed, 0.85 * width, color=MUTED, label="observed")
    for index, (name, values) in enumerate(fitted.items()):
        ax.plot(centres, values, marker="o", markersize=4, label=name, **line_style(index))
    ax.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
    ax.set_ylim(bottom=0)
    ticks = [float(f"{x:.1g}") for x in ax.get_ylim()[1] * np.linspace(0, 0.9, 8) ** 2]
    ax.set_yticks([x for x in ticks if x <= ax.get_ylim()[1]])
    ax.yaxis.set_major_formatter("{x:,.10g}")
    first = "the first bar is 0; " * bool(apart)
    ax.set_xlabel(f"count ({first}the last bin is {counts[-1]:,.0f} or more)")
    ax.set_ylabel("frequency (square-root scale)")
    _whole_ticks(ax)
    ax.legend(frameon=False)
    return ax


def ratios(
    tallied: Floats,
    counts: Floats,
    fitted: Mapping[str, Floats],
    ax: Axes | None = None,
    level: float = 0.95,
) -> Axes:
    """(y + 1)·f(y + 1)/f(y) wherever both counts occur, and the same of fitted frequencies.

    Given their sum, the two frequencies are binomial, which gives Clopper and Pearson's interval.
    """
    from scipy.special import betaincinv

    ax = axes(ax)
    values, totals = tallied
    pairs = np.flatnonzero((np.diff(values) == 1) & (values[1:] <= counts[-1]))
    y, below, above = values[pairs], totals[pairs], totals[pairs + 1]
    ratio = (y + 1) * above / below
    least, rest = (
        betaincinv(above, below + 1, tail(level)),
        betaincinv(below, above + 1, tail(level)),
    )
    with np.errstate(all="ignore"):
        bars = [ratio - (y + 1) * least / (1 - least), (y + 1) * (1 - rest) / rest - ratio]
        label = f"observed, with {100 * level:g}% interval"
        ax.errorbar(y, ratio, bars, fmt="o", color="#222222", ecolor=MUTED, label=label)
        for index, (name, f) in enumerate(fitted.items() if counts[-1] - counts[-2] == 1 else ()):
            curve = counts[1:-1] * f[1:-1] / f[:-2]
            shown = np.isfinite(curve) & (curve > 0)
            ax.plot(counts[:-2][shown], curve[shown], marker=".", label=name, **line_style(index))
    if len(y):
        ax.set_yscale("log")
        ax.yaxis.set_minor_formatter("{x:g}" if np.ptp(np.log10(ax.get_ylim())) < 1 else "")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.legend(frameon=False, loc="upper left")
    else:
        ax.set_title("No two successive counts both occur", fontsize="medium")
    ax.set_xlabel("count y")
    ax.set_ylabel("(y + 1) f(y + 1) / f(y)")
    _whole_ticks(ax)
    return ax
