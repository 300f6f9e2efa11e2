"""The wording of what fits report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from propriety._base.errors import listing

if TYPE_CHECKING:
    from propriety.fitting.adequacy import Check
    from propriety.fitting.units import Units


def dependence_notes(ways: Sequence[Units], variance: str, cluster: Any) -> list[str]:
    """What standard errors assume of the rows. ``cluster`` is the user's, and names the ways."""
    sizes = [len(units) for units in ways if not units.timed]
    each = [f"{size:,} clusters" for size in sizes]
    if len(each) > 1 and cluster is not None:
        given = (way if isinstance(way, list | tuple) else [way] for way in cluster)
        names: list[list[Any]] = [[getattr(x, "name", x) for x in way] for way in given if way]
        if all(isinstance(name, str) for way in names for name in way):
            each = [f"{x} of {' by '.join(way)}" for x, way in zip(each, names, strict=True)]
    notes = [f"Standard errors allow for dependence within {listing(each)}."] if each else []
    if variance == "sandwich" and min(sizes, default=30) < 30:
        notes.append("With fewer than 30 clusters, they tend to be too small.")
    times = (len(units) for units in ways if units.timed)
    return notes + [
        f"Standard errors allow for serial dependence across {n:,} times." for n in times
    ]


def too_few_clusters(clusters: int, names: Sequence[str], lost: Sequence[str]) -> str:
    """Why clustered errors are refused."""
    return (
        f"{clusters:,} clusters are too few for {len(names):,} parameters: they show nothing of "
        f"the variance of {listing(lost)}. Use smaller clusters or none, or leave out the terms "
        "that tell clusters apart."
    )


def rest_on_one_unit(lost: Sequence[str]) -> str:
    """Why some parameters have no errors."""
    return (
        f"No standard error is given for {listing(lost)}: a term that sets one cluster or time "
        "apart fits it exactly, so the data show nothing of that term's variance."
    )


def no_resample(failed: int, count: int, reason: str) -> str:
    """What became of resamples that gave no estimate."""
    return (
        f"{failed:,} of {count:,} resamples gave no estimate and are left out, which makes the "
        f"intervals too narrow. Most often: {reason}"
    )


def too_few_resamples(count: int, needed: int) -> str:
    """Why a bootstrap has no intervals."""
    return f"A 95% interval needs {needed} or more resamples, and there are {count}: none is given."


CHECK_TESTS = "Are the conditional probabilities calibrated, and do the log and Brier rules agree?"
CHECK_BINS = "Fitted conditional probabilities, and how often their outcomes happened"
BIN_KEYS = ("from", "to", "fitted", "observed", "share")
OTHER_DATA = (
    "A check needs the rows, weights and frequencies that the model was fitted to, and these "
    "differ. To judge it on new data, use fit.score or pr.fitting.compare_fits."
)
NO_DATA = (
    "Give the data that the model was fitted to, as in fit.check(data). A fit that was saved or "
    "copied holds none."
)
_OBSTACLES = {
    "penalised": "a penalty moves its probabilities even if the model is right",
    "large": "it has too many parameters",
    "few": "there are too few independent rows, clusters or times",
    "saturated": "it is free to fit every conditional probability exactly",
}


def verdict(check: Check) -> str:
    """What a check found, in a sentence or two."""
    if check.p_value is None:
        return f"The model is not tested against the data, as {_OBSTACLES[str(check.obstacle)]}."
    p = f"p = {check.p_value:.2g}" if check.p_value > 1e-10 else "p < 1e-10"
    if check.adequate:
        return f"The check finds no sign that the model is wrong ({p})."
    faults = {
        "its conditional probabilities are not calibrated": check.calibration,
        "the log and Brier rules disagree on its parameters": check.agreement,
    }
    found = " and ".join(why for why, test in faults.items() if test and test.p_value < 0.05)
    return (
        f"The check rejects the model ({p}){': ' * bool(found)}{found}. Its estimates describe an "
        "approximation, which depends on the rule."
    )


def few_data(parameters: int, values: int) -> str:
    """The warning before a long fit that the data can hardly inform."""
    return (
        f"The model has {parameters:,} parameters, and the data only {values:,} values. Without "
        "a penalty or selection there may be no estimate, and with one it will decide most of "
        "them. More data, or a smaller model, would give better estimates."
    )
