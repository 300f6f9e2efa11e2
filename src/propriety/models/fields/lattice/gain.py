"""How much larger cliques would cut a fit's standard errors, as measured on part of the image."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from propriety._base.errors import InputError
from propriety._base.types import Floats
from propriety.models.fields.lattice.score import LatticeScore
from propriety.models.fields.lattice.terms import Scene
from propriety.rules.categorical import log

WORTHWHILE = 0.2  # The least cut in a standard error that a fit reports.
_WINDOW = 128
_FEWEST_NEIGHBOURHOODS = 40  # With fewer, the two errors are too noisy to be compared.
# Neighbours explain 0.4 of a site's variance where larger cliques begin to gain a fifth, so weakly
# coupled images are spared the sums over blocks.
_LEAST_EXPLAINED = 0.3


@dataclass(frozen=True)
class Gain:
    """Under the log rule, these cliques would cut one parameter's standard error by this share."""

    cliques: str
    parameter: int
    cut: float


def gain(score: LatticeScore, theta: Floats) -> Gain | None:
    """What the largest cliques that are quick to sum would gain over sites, if worthwhile."""
    scene = score.scene
    larger = "3x3" if scene.states == 2 else "2x2"
    if scene.geometry is None or scene.states > 4:
        return None
    window = _window(scene)
    if np.count_nonzero(window.scored) < _FEWEST_NEIGHBOURHOODS:
        return None
    sites = LatticeScore.of(window, "sites", score.rule)
    if not _is_strongly_coupled(sites, theta):
        return None
    try:
        blocks = LatticeScore.of(window, larger, log)
        if blocks.dependence.df < _FEWEST_NEIGHBOURHOODS:
            return None
        errors = [_variances(each, theta) for each in (sites, blocks)]
    except (InputError, np.linalg.LinAlgError):  # No room for them, or a covariate is constant.
        return None
    cuts = 1 - np.sqrt(errors[1] / errors[0])
    best = int(np.argmax(np.nan_to_num(cuts)))
    return Gain(larger, best, float(cuts[best])) if cuts[best] >= WORTHWHILE else None


def _is_strongly_coupled(sites: LatticeScore, theta: Floats) -> bool:
    """Whether the neighbours remove enough of a site's variance, 1 - Σp²."""
    p, share = sites.probabilities(theta), sites.rows.frequency / sites.rows.count
    given, alone = 1 - share @ np.vecdot(p, p), 1 - np.square(share @ p).sum()
    return bool(given < (1 - _LEAST_EXPLAINED) * alone)


def _variances(score: LatticeScore, theta: Floats) -> Floats:
    """The sandwich's diagonal at these parameters; NaN where the sites do not show it."""
    bread = np.linalg.inv(score.totals(theta, 2).hessian)
    variances = np.diag(bread @ score.variability(theta) @ bread)
    return np.where(variances > 0, variances, np.nan)


def _window(scene: Scene) -> Scene:
    """About 128² sites round the middle of those that are scored, given the sites beyond."""
    geometry, field = scene.geometry, scene.field
    assert geometry is not None
    if field.codes.size <= _WINDOW**2:
        return scene
    cuts = []
    for axis, reach in enumerate(geometry.reach):
        used = np.flatnonzero(scene.scored.any(axis=1 - axis))
        size = max(_WINDOW, _WINDOW**2 // geometry.shape[1 - axis]) + 2 * reach
        start = max(0, used[len(used) // 2] - size // 2)
        cuts.append(slice(start, start + size))
    part = tuple(cuts)
    inner = replace(geometry, shape=field.codes[part].shape, periodic=False)
    whole = inner.around(inner.pad(np.ones(inner.shape, bool), False), inner.offsets)
    covariates = {name: values[part] for name, values in field.covariates.items()}
    return replace(
        scene,
        field=replace(field, codes=field.codes[part], covariates=covariates),
        geometry=inner,
        scored=np.all([scene.scored[part], *whole], axis=0),
    )
