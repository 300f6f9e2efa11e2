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
    """Both edges of each site, so that positions outside the model are left blank."""
    return np.add.outer(layout.positions, [-0.5, 0.5]).ravel()


def _spaced(values: Floats, axis: int) -> Floats:
    return np.insert(values, range(1, values.shape[axis]), np.nan, axis=axis)


def contact_map(field: PottsField, ax: Axes | None) -> Axes:
    """Scores above the diagonal; below it, as many of the top pairs as there are sites."""
    from matplotlib.ticker import MaxNLocator

    ax, layout, apart = axes(ax), field.layout, separation(field.layout)
    top = field.ranked_pairs(apart, layout.sites)
    top = [pair for pair in top if pair["score"] > 0]
    scores = np.where(np.tri(layout.sites, dtype=bool), np.nan, field.pair_scores())
    edges, highest = _edges(layout), top[0]["score"] if top else 1.0
    cells = _spaced(_spaced(scores, 0), 1)
    mesh = ax.pcolormesh(edges, edges, cells, cmap="Blues", vmin=0, vmax=highest, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, shrink=0.6, extend="max", label="Pair score")
    largest = min(150.0, max(12.0, (600 / (edges[-1] - edges[0])) ** 2))
    ax.scatter(
        [pair["i"] for pair in top],
        [pair["j"] for pair in top],
        [largest * (0.2 + 0.8 * pair["score"] / highest) for pair in top],
        color=COLOURS[1],
        linewidths=0,
    )
    rule = f", {apart} or more apart" if apart > 1 else ""
    ax.set_title(f"Dots: the top {len(top):,} pairs{rule}, sized by score", fontsize="medium")
    ends = edges[0], edges[-1]
    ax.set(xlim=ends, ylim=ends[::-1], xlabel="Position", ylabel="Position", aspect="equal")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return ax


def effect_map(effects: MutationEffects, ax: Axes | None) -> Axes:
    """States by positions, coloured by the effect of putting that state there."""
    from matplotlib.ticker import MaxNLocator

    ax, layout = axes(ax), effects.layout
    limit = float(np.nan_to_num(np.abs(effects.singles)).max()) or 1.0
    rows, cells = np.arange(layout.q + 1) - 0.5, _spaced(effects.singles.T, 1)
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
