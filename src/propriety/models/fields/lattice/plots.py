"""Pictures of a lattice fit."""

from matplotlib.axes import Axes

from propriety._base.plot import COLOURS, MUTED, axes
from propriety._base.types import Floats


def plot_calibration(calibration: Floats, ax: Axes | None) -> Axes:
    ax = axes(ax)
    fitted, observed, count = calibration.T
    ax.plot([0, 1], [0, 1], color=MUTED, zorder=1)
    ax.scatter(fitted, observed, s=12 + 250 * count / count.max(), color=COLOURS[0], clip_on=False)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    ax.set(xlabel="Fitted conditional probability", ylabel="Observed share")
    return ax
