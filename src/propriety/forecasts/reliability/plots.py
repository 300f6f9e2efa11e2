"""Reliability diagrams, PIT histograms and pictures of recalibration maps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from propriety._base.plot import COLOURS, MUTED, axes, label
from propriety._base.types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.forecasts.reliability.curve import Reliability

_PANELS_ACROSS = 4


def _square(ax: Axes | None, ylabel: str, top: float = 1.0) -> Axes:
    ax, limits = axes(ax), (-0.02 * top, 1.02 * top)
    ax.plot([0, top], [0, top], color=MUTED, linewidth=1)
    ax.set(xlim=limits, ylim=limits, xlabel="Forecast", ylabel=ylabel, aspect="equal")
    return ax


def reliability(curve: Reliability, ax: Axes | None, level: float, seed: int | None) -> Axes:
    """The isotonic curve, in its consistency band, over a histogram of the forecasts."""
    lower, upper = curve.band(level, seed=seed)
    x, y = curve.fit.knots()
    # Forecasts of a rare event would fill only a corner of the unit square.
    top = min(max(1.5 * x[-1], 1.1 * y[-1]), 1.0) if 1e-9 < x[-1] < 0.25 else 1.0
    ax = _square(ax, "Observed frequency", top)
    edges = top * np.linspace(-0.025, 1.025, 22)
    heights = np.histogram(curve.values, edges, weights=curve.share)[0]
    ax.stairs(0.15 * top * heights / heights.max(), edges, fill=True, color=MUTED, alpha=0.5)
    few = len(curve.values) <= 12
    if few:
        ax.vlines(curve.values, lower, upper, color=COLOURS[0], alpha=0.3, linewidth=6)
        x, y = curve.values, np.interp(curve.values, x, y)
    else:
        ax.fill_between(curve.values, lower, upper, color=COLOURS[0], alpha=0.2, linewidth=0)
    ax.plot(x, y, color=COLOURS[1], linewidth=1.8, marker="o" if few else "", markersize=4)
    ax.set_title(label(curve.name, 28), fontsize="medium")
    return ax


def _grid(count: int) -> tuple[int, int]:
    rows = math.ceil(count / _PANELS_ACROSS)
    return rows, math.ceil(count / rows)


def panels_size(count: int) -> tuple[float, float]:
    """The inches that ``panels`` needs."""
    rows, columns = _grid(count)
    side = 2.6 if count > 2 else 3.6
    return side * columns + 0.3, side * rows + 0.3


def panels(draws: Sequence[Callable[[Axes], Axes]], ax: Axes) -> Axes:
    """Small plots in the place of one Axes. Returns the first."""
    if len(draws) == 1:
        return draws[0](ax)
    place, figure = ax.get_subplotspec(), ax.figure
    assert place is not None
    ax.remove()
    rows, columns = _grid(len(draws))
    cells, drawn = place.subgridspec(rows, columns), []
    for index, draw in enumerate(draws):
        drawn.append(panel := draw(figure.add_subplot(cells[divmod(index, columns)])))
        panel.locator_params(nbins=3, steps=[1, 2, 5, 10])
        if index % columns:
            panel.set_ylabel("")
        if index + columns < len(draws):
            panel.set_xlabel("")
    return drawn[0]


def reliability_panels(curves: Sequence[Reliability], ax: Axes) -> None:
    """A reliability diagram for each forecaster, in the place of one Axes."""
    panels([curve.plot for curve in curves], ax)


def pit(name: str, shares: Sequence[float], ax: Axes | None) -> Axes:
    """The histogram of the probability integral transform, against the flat one."""
    ax, width = axes(ax), 1 / len(shares)
    ax.bar((np.arange(len(shares)) + 0.5) * width, shares, 0.94 * width, color=COLOURS[0])
    ax.axhline(width, color=COLOURS[6], linewidth=1)
    ax.set(
        xlim=(0, 1),
        ylim=(0, max(2 * width, 1.05 * max(shares))),
        xlabel="PIT",
        ylabel="Share of cases",
    )
    ax.set_title(label(name, 28), fontsize="medium")
    return ax


def recalibration(x: Floats, y: Floats, ax: Axes | None) -> Axes:
    """The map from old forecasts to new, as one line or a line a column."""
    ax = _square(ax, "Recalibrated probability")
    ax.plot(x, y, color=COLOURS[1], linewidth=1.8 if y.ndim == 1 else 1.0)
    return ax
