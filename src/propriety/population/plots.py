"""Pictures of population estimates and of the frequencies behind them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from propriety._base.plot import COLOURS, MUTED, axes
from propriety._base.types import Floats
from propriety.models.counts import plots
from propriety.models.counts.frequencies import Frequencies
from propriety.population.methods import METHODS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.population.result import Population


def estimates(population: Population, ax: Axes | None = None) -> Axes:
    """A bar for each interval, with the leading estimate on top and in colour."""
    ax = axes(ax)
    shown = [each for each in population.ranked() if each.size is not None]
    for row, each in enumerate(shown):
        lower, size, upper = np.array([each.lower, each.size, each.upper], dtype=float)
        colour = COLOURS[-1] if row else COLOURS[0]
        ax.plot([lower, upper], [row, row], color=colour, linewidth=2)
        ax.plot(size, row, "o", color=colour)
        ax.annotate(f"{size:,.0f}", (size, row), (0, 6), textcoords="offset points", ha="center")
    ax.axvline(population.observed, color=MUTED, linestyle=":")
    place = (population.observed, len(shown) - 0.6)
    ax.annotate(f" {population.observed:,} seen", place, color=COLOURS[-1])
    ax.set_yticks(range(len(shown)), [each.method for each in shown])
    ax.set_ylim(len(shown) - 0.4, -0.7)
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter("{x:,.10g}")
    ax.set_xlabel(f"population size, with {100 * population.level:g}% interval")
    return ax


def _binned(population: Population) -> tuple[Floats, Floats, dict[str, Floats]]:
    """The bins that can be seen, their units, and those that each fit of the rates expects."""
    from scipy.stats import poisson

    tables = {}
    for name in ("ml", "pair", "zelterman"):
        if (sketch := population[name].sketch) is not None:
            rule, rows = METHODS["pair"].scoring, poisson(sketch[:, 0])
            tables[name] = Frequencies.of(population.frequencies, rule, rows, sketch[:, 1])
    if not tables:
        counts, observed = population.frequencies
        return np.append(counts, counts[-1] + 1), np.append(observed, 0), {}
    bins = next(iter(tables.values()))
    seen = slice(int(bins.counts[1] == 1), None)
    return bins.counts[seen], bins.observed[seen], {k: v.fitted[seen] for k, v in tables.items()}


def frequencies(population: Population, ax: Axes | None = None) -> Axes:
    """Observed against fitted frequencies."""
    return plots.frequencies(*_binned(population), ax)


def ratios(population: Population, ax: Axes | None = None) -> Axes:
    """Observed against fitted ratios of successive frequencies."""
    counts, _, fitted = _binned(population)
    return plots.ratios(population.frequencies, counts, fitted, ax, population.level)
