"""Pictures of a rule."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from propriety._base.plot import COLOURS, axes, line_style, literal
from propriety._base.types import Floats
from propriety.rules.measure.recovery import Measure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.rules.description import Description


def _short(name: str) -> str:
    return literal(textwrap.shorten(name, 28, placeholder="…") if " " in name else name[:28])


def _forecasts(found: Description) -> Floats:
    """An even grid inside (0, 1), with both sides of each jump."""
    jumps = np.array(list(found.atoms or ()))
    x = np.concatenate([np.linspace(0, 1, 1001), jumps - 1e-9, jumps + 1e-9])
    return np.unique(x[(x > 0) & (x < 1)])


def _frame(ax: Axes, xlabel: str, ylabel: str, x: Floats, heights: Floats) -> Axes:
    """Label the axes, and cut off a curve that runs away at an end."""
    finite = np.isfinite(heights)
    shown = np.append(heights[finite], 0.0)
    middle = np.append(heights[finite & (x >= 0.02) & (x <= 0.98)], 0.0)
    last, next_in, third = (np.abs(heights[..., [k, -1 - k]]) for k in range(3))
    steep = (last > 1.1 * next_in) & (next_in > 1.1 * third)
    if middle.any() and (steep.any() or not finite.all()):
        shown = middle
    if span := np.ptp(shown):
        ax.set_ylim(shown.min() - 0.02 * span, shown.max() + 0.06 * span)
    ax.set(xlabel=xlabel, ylabel=ylabel, xlim=(0, 1))
    if len(ax.get_legend_handles_labels()[1]) > 1:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    return ax


def _chance(found: Description) -> str:
    return _short(found.outcomes[1]) if len(found.outcomes) == 2 else "the outcome (others equal)"


def losses(found: Description, ax: Axes | None) -> Axes:
    """With two outcomes, both losses. With more, each outcome's loss against its own forecast."""
    ax, x = axes(ax), _forecasts(found)
    if len(found.outcomes) == 2:
        curves = found.along(x)[0].T
    else:
        curves = np.array([found.along(x, i)[0][:, i] for i in found.leaned_to])
    for i, curve in enumerate(curves):
        ax.plot(x, curve, label=f"if {_short(found.outcomes[i])}", **line_style(i))
    return _frame(ax, f"Forecast chance of {_chance(found)}", "Loss", x, curves)


def entropy(found: Description, ax: Axes | None) -> Axes:
    """The entropy, as one outcome's probability rises."""
    ax, x = axes(ax), _forecasts(found)
    curves = np.array([found.along(x, i)[1] for i in found.leaned_to])
    for index, (i, curve) in enumerate(zip(found.leaned_to, curves, strict=True)):
        ax.plot(x, curve, label=_short(found.outcomes[i]), **line_style(index))
    return _frame(ax, f"Chance of {_chance(found)}", "Entropy", x, curves)


def measure(found: Description, ax: Axes | None) -> Axes:
    """The density as an area, and the atoms as stems."""
    x, weights = _forecasts(found), Measure(found.rule)
    ax, density = axes(ax), weights.density(x)
    if density.any():
        ax.plot(x, density, color=COLOURS[0], label="density")
        ax.fill_between(x, density, color=COLOURS[0], alpha=0.15, linewidth=0)
    if found.atoms:
        places, masses = list(found.atoms), list(found.atoms.values())
        ax.vlines(places, 0, masses, color=COLOURS[1])
        ax.plot(places, masses, "o", color=COLOURS[1], label="stakes at one threshold")
    _frame(ax, "Decision threshold", "Weight", x, density)
    if found.atoms:
        top = max(1.1 * max(found.atoms.values()), ax.get_ylim()[1] if density.any() else 0)
        ax.set_ylim(0, top)
    return ax
