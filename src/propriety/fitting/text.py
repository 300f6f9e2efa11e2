"""The wording of what fits report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from propriety._base.errors import listing

if TYPE_CHECKING:
    from propriety.fitting.units import Units


def dependence_notes(units: Units, variance: str) -> list[str]:
    """What standard errors assume of one way of grouping the rows."""
    if units.timed:
        return [f"Standard errors allow for serial dependence across {len(units):,} times."]
    notes = [f"Standard errors allow for dependence within {len(units):,} clusters."]
    if variance == "sandwich" and len(units) < 30:
        notes.append("With fewer than 30 clusters, they tend to be too small.")
    return notes


def too_few_clusters(clusters: int, names: Sequence[str], lost: Sequence[str]) -> str:
    """Why clustered errors are refused."""
    return (
        f"{clusters:,} clusters are too few for {len(names):,} parameters: they show nothing of "
        f"the variance of {listing(lost)}. Use smaller clusters or none, or leave out the terms "
        "that tell clusters apart."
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
