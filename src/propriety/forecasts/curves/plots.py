"""Murphy diagrams, and the band on a difference of two curves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from propriety._base.errors import require_choice
from propriety._base.plot import COLOURS, MUTED, axes, label, line_style, literal
from propriety._base.types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.forecasts.curves.bands import Band
    from propriety.forecasts.curves.curve import MurphyCurve, Scale
    from propriety.forecasts.curves.dominance import MurphyDiagram

Span: TypeAlias = tuple[float, float]

_ALL = 0.0, 1.0
AHEAD, BEHIND = COLOURS[:2]
THRESHOLD_LABEL = "Decision threshold (act when the forecast is above it)"
_SCALES = {
    "loss": "Mean loss (lower is better)",
    "net_benefit": "Net benefit",
    "relative_value": "Relative economic value (1 is perfect)",
}
_POINTS = 2000  # More than a picture has pixels across.
_MOST_COLOURED = 7  # The eighth colour is the grey of the rest.


def _reach(curves: Sequence[MurphyCurve], span: Span) -> Span:
    """Where a picture starts and ends, if the user has not said.

    No one acts past the largest forecast, so it ends soon after, and rare events fill it too.
    """
    largest = max(float(curve.knots[-1]) for curve in curves)
    return (0.0, 1.1 * largest) if span == _ALL and 0 < largest < 0.5 else span


def _thresholds(curves: Sequence[MurphyCurve], reach: Span) -> Floats:
    """An even grid, with both sides of each jump, or of as many jumps as can be seen."""
    knots = np.concatenate([curve.knots[:: len(curve.knots) // _POINTS + 1] for curve in curves])
    q = np.concatenate([np.linspace(*reach, _POINTS + 1), knots, np.nextafter(knots, 0)])
    return np.unique(np.minimum(q.clip(*reach), np.nextafter(1.0, 0.0)))


def _values(curve: MurphyCurve, q: Floats, scale: Scale) -> Floats:
    values: Floats = (curve if scale == "loss" else getattr(curve, scale))(q)
    return values


def draw_curves(
    curves: Sequence[MurphyCurve],
    ax: Axes | None,
    scale: Scale,
    styles: Mapping[str, dict[str, Any]] | None = None,
    title: str = "",
    span: Span = _ALL,
) -> Axes:
    """Curves of the same cases, beside having no forecast. Those with no style are grey."""
    require_choice("scale", scale, _SCALES)
    ax = axes(ax)
    if styles is None:
        styles = {curve.name: line_style(index) for index, curve in enumerate(curves)}
    rest = [curve.name for curve in curves if curve.name not in styles]
    top, reach = 0.0, _reach(curves, span)
    for curve in sorted(curves, key=lambda curve: curve.name in rest):
        q = _thresholds([curve], reach)
        values = _values(curve, q, scale)
        top = max(top, float(np.nanmax(values, initial=0)))
        if curve.name in styles:
            ax.plot(q, values, linewidth=1.5, label=label(curve.name), **styles[curve.name])
        else:
            others = f"{len(rest)} others" if len(rest) > 1 else label(curve.name)
            named = others if curve.name == rest[0] else None
            ax.plot(q, values, color=MUTED, linewidth=0.7, zorder=1.5, label=named)
    q, first = _thresholds(curves[:1], reach), curves[0]
    if scale == "net_benefit":
        treat_all = first.treat_all(q)
        top = max(top, treat_all[0])
        ax.plot(q, treat_all, color="#777777", linewidth=1.1, linestyle="--", label="Treat all")
        ax.plot(reach, [0, 0], color="#222222", linewidth=1.1, zorder=1.8, label="Treat none")
    else:
        unaided = first.without_forecast(q) if scale == "loss" else np.zeros_like(q)
        ax.plot(
            q, unaided, color="#555555", linewidth=1, linestyle=(0, (2, 2)), label="no forecast"
        )
    # Harm has no bound as q nears 1, and a good forecaster loses far less than none: both run off.
    top = 1.08 * (top or 1.0)
    ax.set(xlim=reach, ylim=(0 if scale == "loss" else -0.15 * top, top))
    ax.set(xlabel=THRESHOLD_LABEL, ylabel=_SCALES[scale])
    if scale == "net_benefit":
        ax.set(xlabel="Threshold probability")
    ax.legend(title=label(title), loc="best", alignment="left", fontsize="small", edgecolor="none")
    return ax


def styles_of(diagram: MurphyDiagram) -> dict[str, dict[str, Any]]:
    """Colours for the forecasters who are best most widely, or else lose least overall."""
    shares, q = diagram.best_shares(), np.arange(100) / 100
    merit = sorted(diagram.curves, key=lambda n: (-round(shares[n], 2), diagram.curves[n](q).sum()))
    chosen = merit if len(merit) <= _MOST_COLOURED else merit[: _MOST_COLOURED - 2]
    in_order = (name for name in diagram.curves if name in chosen)
    return {name: line_style(index) for index, name in enumerate(in_order)}


def _draw_strip(ax: Axes, diagram: MurphyDiagram, styles: Mapping[str, dict[str, Any]]) -> None:
    """Above the axes: who has the lowest loss, in full colour where that is beyond noise."""
    from matplotlib.colors import to_rgba

    low, high = ax.get_xlim()
    q = low + (high - low) * (np.arange(_POINTS) + 0.5) / _POINTS
    which = np.array([one.start for one in diagram.best]).searchsorted(q, "right") - 1
    owners = np.array([diagram.best[i].forecasters[0] for i in which], object)
    alone = np.array([len(diagram.best[i].forecasters) == 1 for i in which])
    colours = np.zeros((1, _POINTS, 4))
    for name in diagram.curves:
        if (own := alone & (owners == name)).any():
            colours[0, own] = to_rgba(styles[name]["color"] if name in styles else MUTED)
            colours[0, own, 3] = np.where(diagram.clear_at(name, q[own]), 0.8, 0.3)
    strip = ax.inset_axes((0, 1.025, 1, 0.075), xticks=[], yticks=[])
    strip.imshow(colours, extent=(low, high, 0, 1), aspect="auto", interpolation="nearest")
    strip.spines[:].set_color(MUTED)
    strip.set_title(
        "Lowest loss: pale unless it is the clear choice, white where tied",
        loc="left",
        fontsize="medium",
    )
    characters = 15 * ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    for start, stop, (name, *tied) in diagram.best:
        if not tied and len(name) + 1 < characters * (min(stop, high) - start) / (high - low):
            middle = (start + min(stop, high)) / 2
            strip.text(middle, 0.45, literal(name), ha="center", va="center", fontsize="small")


def draw_diagram(
    diagram: MurphyDiagram,
    ax: Axes | None,
    scale: Scale,
    title: str = "",
    styles: Mapping[str, dict[str, Any]] | None = None,
) -> Axes:
    """The curves, under a strip that shows who is best at each threshold."""
    styles = styles or styles_of(diagram)
    ax = draw_curves(list(diagram.curves.values()), ax, scale, styles, title, diagram.span)
    if scale == "loss" and len(diagram.curves) > 1:
        _draw_strip(ax, diagram, styles)
    return ax


def draw_band(band: Band, ax: Axes | None, span: Span = _ALL) -> Axes:
    """A difference of two curves in its band, coloured where the band leaves out 0."""
    ax = axes(ax)
    reach = _reach([band.first, band.second], span)
    q = _thresholds([band.first, band.second], reach)
    (lower, upper), centre = band(q), band.difference(q)
    ax.fill_between(q, lower, upper, color="#E2E5E9", linewidth=0)
    for clear, colour in (upper < 0, AHEAD), (lower > 0, BEHIND):
        ax.fill_between(q, lower, upper, where=clear.tolist(), color=colour, alpha=0.5, linewidth=0)
    ax.axhline(0, color="#555555", linewidth=0.8)
    ax.plot(q, centre, color="#222222", linewidth=1.1)
    ax.set_title(f"{label(band.first.name)} − {label(band.second.name)}", fontsize="medium")
    ax.set(xlim=reach, xlabel=THRESHOLD_LABEL, ylabel="Difference in mean loss")
    return ax
