"""The wording of Potts fits and their checks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from propriety._base.errors import plural
from propriety._base.result import Grid
from propriety.models.fields.potts.layout import separation

if TYPE_CHECKING:
    from propriety.models.fields.potts.result import PottsFit

_SHOWN = 15
CHECKED_WITHOUT_PENALTY = (
    "The check is of a refit with no penalty and no reweighting by identity, to the rows that have "
    "a state at every site. It takes them to be independent."
)
IN_BLOCKS = (
    "Blocks of sites were solved apart and each pair's two estimates were averaged. This is a "
    "different estimator from the joint fit, and its objective is not comparable with that one's."
)
RESUMED = "The fit resumed from a checkpoint, and counts only its iterations since then."


def short_of_memory(needed: float, free: float) -> str:
    """Why the default is not the joint fit."""
    return (
        f"The joint fit would take {needed / 1e9:,.1f} GB of the {free / 1e9:,.1f} GB of memory "
        "that is free, so blocks of sites are solved apart. --estimator joint insists on it."
    )


def checked_on_held_out(count: int) -> str:
    """What stands in for the tests."""
    return (
        f"Calibration is shown, without a test, for {plural(count, 'sequence')} held out of a "
        "refit to the rest. Whether two rules agree on the parameters cannot be judged, as a "
        "penalty binds each rule differently and there is no refit without one."
    )


def summary(fit: PottsFit) -> Sequence[str | Grid]:
    """What was fitted, and the strongest pairs."""
    focus, apart = fit.alignment.focus, separation(fit.layout)
    heading = (
        f"Potts model fitted to {plural(fit.n, 'sequence')} ({fit.n_effective:,.1f} "
        f"effective) of {plural(fit.layout.sites, 'site')} under the {fit.rule_name} rule"
        f"{', in blocks of sites' * (fit.estimator == 'blocks')}: "
        f"objective {fit.objective:.7g} after {plural(fit.iterations, 'iteration')}."
    )
    settings = (
        f"States {fit.alphabet}; penalties {fit.model.l2_fields:g} on fields and "
        f"{fit.l2_couplings:g} on couplings; "
        + (
            "columns numbered from 1, with their consensus letters."
            if focus is None
            else f"positions and letters of {fit.alignment.names[focus]}."
        )
    )
    title = "Strongest pairs" + (f", {apart} or more positions apart" if apart > 1 else "")
    pairs = fit.ranked_pairs(apart, _SHOWN)
    if fit.distances is not None:
        rows = fit.precision()
        verdict = (
            f"Of the top {plural(rows[2]['pairs'], 'pair')}, {rows[2]['contacts']:,} are in "
            f"contact (closer than {fit.cutoff:g})."
        )
        judged = Grid(rows, "Precision, among the pairs whose distance is known")
        return [heading, settings, verdict, judged, *([Grid(pairs, title)] if pairs else [])]
    return [heading, settings, *([Grid(pairs, title)] if pairs else [])]
