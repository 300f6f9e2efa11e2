"""Dependence between a leaderboard's cases that the user did not declare."""

from dataclasses import replace

import numpy as np

from propriety._base.types import Floats
from propriety.data.rows import clusters_of
from propriety.data.table import Table
from propriety.fitting.means import Sample
from propriety.forecasts.comparison import diagnosis
from propriety.forecasts.leaderboard.losses import Losses
from propriety.forecasts.leaderboard.result import Standings

_RIVALS = 8


def signs_in(
    losses: Losses, names: tuple[str, ...], overall: Standings, suspects: list[diagnosis.Suspect]
) -> list[diagnosis.Suspect]:
    """The suspects that show in the leader's differences from its nearest rivals."""
    share = losses.rows.weight / losses.rows.weight.sum()
    finite = [entry.name for entry in overall if np.isfinite(entry.se)][: _RIVALS + 1]
    each = [losses.values[names.index(name)] for name in finite]
    gaps = (rival - each[0] for rival in each[1:])
    samples = [_sample(gap, share) for gap in gaps if not np.isnan(gap).all()]
    return diagnosis.undeclared(samples, suspects, [], share)


def _sample(gap: Floats, share: Floats) -> Sample:
    """The differences, in which a case that the two do not share has no influence."""
    shared = ~np.isnan(gap)
    return Sample.of(np.where(shared, gap, np.average(gap[shared], weights=share[shared])), share)


def allowing_for(losses: Losses, signs: list[diagnosis.Suspect]) -> Losses:
    """The same losses, with the clusters and times that these signs stand for."""
    units = [np.arange(len(losses.rows)) if sign.unit is None else sign.unit for sign in signs]
    both = list(zip(signs, units, strict=True))
    cluster, names = clusters_of([[Table({"unit": x})] for sign, x in both if not sign.serial])
    time = next((unit for sign, unit in both if sign.serial), None)
    return replace(
        losses, rows=replace(losses.rows, cluster=cluster, cluster_names=names, time=time)
    )
