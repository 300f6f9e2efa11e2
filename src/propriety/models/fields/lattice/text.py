"""The wording of what a lattice fit reports."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from propriety._base.errors import listing
from propriety.models.fields.lattice.gain import Gain
from propriety.models.fields.lattice.variance import SIMULATIONS, Middle

if TYPE_CHECKING:
    from propriety.models.fields.lattice.result import LatticeFit

CALIBRATION = (
    "Sites grouped by their fitted probability given their neighbours. Where the model holds, the "
    "points lie near the line; larger points hold more sites."
)


def heading(fit: LatticeFit) -> str:
    """One sentence on what was fitted."""
    model, labels = fit.model, fit.labels
    coding = model.coding_for(len(labels))
    states = f"states {listing(labels)}" if labels[2:] else f"{labels[1]!r} against {labels[0]!r}"
    kind = "Potts" if coding == "potts" else f"autologistic ({coding} coding)"
    kind = f"Centred {kind}" if model.centred else kind[0].upper() + kind[1:]
    cliques = {"sites": "", "pairs": " in pairs", "all": " jointly"}.get(
        model.cliques, f" in {model.cliques} blocks"
    )
    return (
        f"{kind} model of {states}, fitted to {fit.n:,} sites{cliques} under the {fit.rule_name} "
        f"rule: objective {fit.objective:.8g}."
    )


def variance_notes(middle: Middle) -> list[str]:
    """Why standard errors did not come from neighbouring cliques."""
    if middle.tiles is not None:
        return [
            "The model does not fit: sites depend on more than their neighbours. Standard errors "
            f"allow for that, by treating {middle.tiles.units:,} tiles of the grid as clusters."
        ]
    if middle.source == "simulation":
        return [
            "Neighbouring cliques give no valid variance, because they are few or the model does "
            f"not fit. Standard errors come from {SIMULATIONS} simulations of the fitted model."
        ]
    if middle.source == "model":
        return ["The sites are one observation, so standard errors assume that the model is right."]
    return []


def gain_note(gain: Gain, names: Sequence[str], under_log: bool) -> str:
    """The advice to use larger cliques."""
    rule = "" if under_log else " under the log rule"
    return (
        f"The sites are strongly coupled: larger cliques{rule} would cut the standard error of "
        f"{names[gain.parameter]} by about {gain.cut:.0%}. Use --cliques {gain.cliques} "
        f"(cliques='{gain.cliques}')."
    )
