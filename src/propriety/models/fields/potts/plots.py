"""The contact map, and the map of mutations' effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from propriety._base.plot import COLOURS, axes, literal
from propriety._base.types import Floats
from propriety.models.fields.potts.layout import PottsLayout, separation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.models.fields.potts.effects import MutationEffects
    from propriety.models.fields.potts.field import PottsField


def _edges(layout: PottsLayout) -> Floats:
    """The edges of the sites, and so of each run of positions that is outside the model."""
    return np.unique(np.add.outer(layout.positions, [-0.5, 0.5]))


def _spaced(values: Floats, layout: PottsLayout, *along: int) -> Floats:
    """The values with a blank for each such run."""
    for axis in along:
        values = np.insert(values, np.flatnonzero(np.diff(layout.positions) > 1) + 1, np.nan, axis)
    return values


def contact_map(field: PottsField, ax: Axes | None) -> Axes:
    """Scores above the diagonal; below it, as many of the top pairs as there are sites."""
    from matplotlib.patches import Patch
    from matplotlib.ticker import MaxNLocator

    ax, layout, apart = axes(ax), field.layout, separation(field.layout)
    scores = np.where(np.tri(layout.sites, dtype=bool), np.nan, field.pair_scores())
    i, j = (sites[: layout.sites] for sites in field._judged_pairs())
    if field.distances is None:
        i, j = i[scores[i, j] > 0], j[scores[i, j] > 0]
    edges, highest = _edges(layout), float(scores[i, j].max(initial=0)) or 1.0
    cells = _spaced(scores, layout, 0, 1)
    mesh = ax.pcolormesh(edges, edges, cells, cmap="Blues", vmin=0, vmax=highest, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, shrink=0.6, extend="max", label="Pair score")
    largest = min(150.0, max(12.0, (600 / (edges[-1] - edges[0])) ** 2))
    sizes, at = largest * (0.2 + 0.8 * scores[i, j].clip(0) / highest), np.array(layout.positions)
    if field.distances is None:
        ax.scatter(at[i], at[j], sizes, color=COLOURS[1], linewidths=0)
    else:
        near = field.distances < field.cutoff
        known = np.where(np.tri(layout.sites, k=-1, dtype=bool) & near, 0.25, np.nan)
        cells = _spaced(known, layout, 0, 1)
        ax.pcolormesh(edges, edges, cells, cmap="Greys", vmin=0, vmax=0.8, rasterized=True)
        right, wrong = near[i, j], ~near[i, j]
        marks = [
            ax.scatter(at[i[right]], at[j[right]], sizes[right], color=COLOURS[0], linewidths=0),
            ax.scatter(at[i[wrong]], at[j[wrong]], sizes[wrong], COLOURS[1], marker="x", lw=0.9),
            Patch(color="0.75"),
        ]
        labels = (
            f"Right: {right.sum():,}",
            f"Wrong: {wrong.sum():,}",
            f"Closer than {field.cutoff:g}",
        )
        ax.legend(marks, labels, loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=3)
    rule = f", {apart} or more apart" if apart > 1 else ""
    ax.set_title(f"Marks: the top {len(i):,} pairs{rule}, sized by score", fontsize="medium")
    ends = edges[0], edges[-1]
    ax.set(xlim=ends, ylim=ends[::-1], xlabel="Position", ylabel="Position", aspect="equal")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return ax


def against_scan(effects: MutationEffects, ax: Axes | None) -> Axes:
    """Each mutant's first measurement against its predicted effect."""
    ax, first = axes(ax), effects.correlations[0]
    size = min(30.0, max(4.0, 5000 / len(effects.effects)))
    ax.scatter(
        effects.effects, effects.measured[first["column"]], size, COLOURS[0], alpha=0.5, lw=0
    )
    ax.set(xlabel="Predicted effect", ylabel=literal(first["column"]))
    ax.set_title(f"Spearman's correlation {first['spearman']:.3f}", fontsize="medium")
    return ax


def effect_map(effects: MutationEffects, ax: Axes | None) -> Axes:
    """States by positions, coloured by the effect of putting that state there."""
    from matplotlib.ticker import MaxNLocator

    ax, layout = axes(ax), effects.layout
    limit = float(np.nan_to_num(np.abs(effects.singles)).max()) or 1.0
    rows, cells = np.arange(layout.q + 1) - 0.5, _spaced(effects.singles.T, layout, 1)
    mesh = ax.pcolormesh(
        _edges(layout), rows, cells, cmap="RdBu", vmin=-limit, vmax=limit, rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax, label="Effect")
    own = [layout.alphabet.find(letter) for letter in effects.reference]
    ax.scatter(layout.positions, np.where(np.less(own, 0), np.nan, own), 3, color=COLOURS[6])
    ax.set_yticks(range(layout.q), map(literal, layout.alphabet), fontsize="small")
    # Grey where the model has no site, since white is an effect of 0.
    ax.set(xlabel="Position", ylim=(rows[-1], rows[0]), facecolor="0.75")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return ax
