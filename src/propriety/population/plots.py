"""Pictures of population estimates and of the frequencies behind them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from propriety._base.errors import listing
from propriety._base.plot import COLOURS, MUTED, axes
from propriety._base.types import Floats
from propriety.models.counts import plots
from propriety.models.counts.frequencies import Frequencies
from propriety.models.counts.whole import WholeClique
from propriety.rules.categorical import log

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.population.result import Population

# The fits that are drawn, and the smallest count that each describes.
_DRAWN = {"ml": 1, "zelterman": 1, "one-inflated-poisson": 2, "one-inflated-binomial": 2}


def estimates(population: Population, ax: Axes | None = None) -> Axes:
    """A bar for each interval, with the leading estimate on top and in colour."""
    ax = axes(ax)
    shown = [each for each in population.ranked() if each.size is not None]
    # A wild estimate would squeeze the rest, so the axis is logarithmic when they range widely.
    figures = np.array([[x.size, x.upper] for x in shown], dtype=float)
    largest = figures[np.isfinite(figures)].max()
    for row, each in enumerate(shown):
        lower, size, upper = np.array([each.lower, each.size, each.upper], dtype=float)
        colour = COLOURS[-1] if row else COLOURS[0]
        ax.plot([lower, min(upper, 2 * largest)], [row, row], color=colour, linewidth=2)
        ax.plot(size, row, "o", color=colour)
        ax.annotate(f"{size:,.0f}", (size, row), (0, 6), textcoords="offset points", ha="center")
    ax.axvline(population.observed, color=MUTED, linestyle=":")
    place = (population.observed, len(shown) - 0.35)
    ax.annotate(f" {population.observed:,} seen", place, color=COLOURS[-1])
    ax.set_yticks(range(len(shown)), [each.method for each in shown])
    ax.set_ylim(len(shown) - 0.2, -0.7)
    if largest > 100 * population.observed:
        ax.set_xscale("log")
        ax.tick_params(which="minor", labelbottom=False)
    else:
        ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter("{x:,.10g}")
    ax.set_xlabel(f"population size, with {100 * population.level:g}% interval")
    return ax


def _binned(population: Population) -> tuple[Floats, Floats, dict[str, Floats]]:
    """The bins that can be seen, their units, and those that each fit of the rates expects."""
    from scipy.stats import binom, poisson

    tables, occasions = {}, population.occasions
    for each in population.estimates:
        if (lowest := _DRAWN.get(each.method)) and (sketch := each.sketch) is not None:
            rate, mass = sketch.T
            rows = binom(occasions, rate / occasions) if occasions else poisson(rate)
            clique = WholeClique(log, lowest)
            tables[each.method] = Frequencies.of(population.frequencies, clique, rows, mass)
    if not tables:
        counts, observed = population.frequencies
        return np.append(counts, counts[-1] + 1), np.append(observed, 0), {}
    bins = next(iter(tables.values()))
    seen = slice(int(bins.counts[1] == 1), None)
    return bins.counts[seen], bins.observed[seen], {k: v.fitted[seen] for k, v in tables.items()}


def frequencies(population: Population, ax: Axes | None = None) -> Axes:
    """Observed against fitted frequencies."""
    return plots.frequencies(*_binned(population), ax)


def histories(population: Population, ax: Axes | None = None) -> Axes:
    """A bar for each of the commonest histories, and a mark for what each model expects."""
    ax = axes(ax)
    assert population.histories is not None
    codes, observed = population.histories[:, :-1].astype(int), population.histories[:, -1]
    places = np.arange(len(codes))
    ax.barh(places, observed, color=MUTED, label="observed")
    for each, colour, marker in zip(population.ranked(), COLOURS, "oxs", strict=False):
        if each.sketch is not None:
            ax.plot(each.sketch, places, marker, color=colour, fillstyle="none", label=each.method)
    ax.set_yticks(places, ["".join(map(str, row)) for row in codes], family="monospace")
    ax.invert_yaxis()
    ax.set_xscale("function", functions=(lambda x: np.sqrt(np.maximum(x, 0)), np.square))
    ax.set_xlabel("units (square-root scale)")
    ax.set_ylabel(f"on {listing(population.lists, 6)}", parse_math=False)
    ax.legend(frameon=False, loc="lower right")
    return ax


def ratios(population: Population, ax: Axes | None = None) -> Axes:
    """Observed against fitted ratios of successive frequencies."""
    counts, _, fitted = _binned(population)
    return plots.ratios(population.frequencies, counts, fitted, ax, population.level)
