"""Pictures of experiments' values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from propriety._base.plot import COLOURS, MUTED, axes, label, line_style
from propriety.decisions.value.experiments import threshold_loss

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.decisions.value.ranking import Ranking

_MOST_BARS = 20
_MOST_CURVES = 12


def _label(name: str) -> str:
    return label(name, 26, lines=2)


def ranking(found: Ranking, ax: Axes | None) -> Axes:
    """See ``Ranking.plot``."""
    ax = axes(ax)
    names = list(found.values)[:_MOST_BARS]
    places, costs = np.arange(len(names)), [found.costs[name] for name in names]
    ax.barh(places, [found.values[name] for name in names], 0.6, color=COLOURS[0], label="value")
    if any(costs):
        ax.vlines(costs, places - 0.4, places + 0.4, color=COLOURS[1], lw=2.5, label="cost")
    ax.axvline(found.perfect, color=MUTED, linestyle="--", label="knowing the state")
    ax.set_yticks(places, map(_label, names))
    ax.invert_yaxis()
    ax.set_xlabel(f"Fall in expected loss under {_label(found.rule.name)}")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    return ax


def values_by_threshold(found: Ranking, ax: Axes | None) -> Axes:
    """See ``Ranking.plot_thresholds``."""
    ax = axes(ax)
    prior = found.prior[:, None]
    q = np.union1d(np.linspace(0, 1, 1001), prior[1])
    blind = threshold_loss(prior, q)
    ax.plot(q, blind, color=MUTED, linestyle="--", label="knowing the state")
    shown = list(found.experiments.items())[:_MOST_CURVES]
    for index, (name, one) in enumerate(shown):
        gain = blind - threshold_loss(prior * one.likelihood, q)
        ax.plot(q, gain, label=_label(name), **line_style(index))
    event = (shown[0][1].states or ("", "state 1"))[1]
    ax.set_xlabel(f"Threshold (act when the chance of {_label(event)} is above it)")
    ax.set(ylabel="Value", xlim=(0, 1))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax
