"""One look for every plot. Only plotting modules import this, and only on use."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart, with grey for their yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222", "#8C8C8C")
MUTED = "#B0B0B0"
_DASHES = ("-", "--", ":", "-.")


def axes(ax: Axes | None = None) -> Axes:
    """The given axes, or those of a new figure, in the house style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7.0, 4.2), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def line_style(index: int) -> dict[str, Any]:
    """A colour and dash that tell the ``index``-th series from 31 others."""
    lap, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[lap % len(_DASHES)]}


def literal(text: object) -> str:
    """Users' text, such that Matplotlib draws it as typed.

    Dollar signs would start mathematics, and legends skip a label that starts with an underscore.
    """
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def label(name: object, width: int = 24, lines: int = 3) -> str:
    """A user's name as typed, on several lines if it is long."""
    return literal(textwrap.fill(str(name), width, max_lines=lines, placeholder="…"))
