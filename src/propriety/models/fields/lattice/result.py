"""A fitted lattice model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.limits import require_memory
from propriety._base.partitions import InMemory
from propriety._base.result import Picture, result
from propriety._base.types import Array, Floats
from propriety.fitting.adequacy import calibration_bins, plot_bins
from propriety.fitting.problem import Rules
from propriety.fitting.result import Fit
from propriety.models.fields.lattice import text
from propriety.models.fields.lattice.encoding import ABSENT, Field, encode
from propriety.models.fields.lattice.sampling import chain, showing
from propriety.models.fields.lattice.score import LatticeScore
from propriety.rules.categorical import log
from propriety.rules.inputs import require_whole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.models.fields.lattice.model import Lattice


def calibration(sites: LatticeScore, theta: Floats) -> Floats:
    """A row a bin of fitted probability: its mean, the share that happened, and the count."""
    bins, states = calibration_bins(InMemory([sites.strips]), theta), sites.scene.states
    count = sites.rows.count * (states if states > 2 else 1)
    return np.array([[row["fitted"], row["observed"], round(row["share"] * count)] for row in bins])


@result
class LatticeFit(Fit):
    """A fitted lattice model. Its ``score`` is that of each site given its neighbours.

    That has the shape of the image, whatever the cliques, and is NaN where a site is not scored.

    Attributes:
        labels: The states, in the order of their codes.
        shape: That of the data.
        covariates: The names of the covariates that new data must have.
        calibration: For each bin of fitted conditional probability: its mean, the observed share
            and the count.
    """

    model: Lattice
    labels: tuple[Any, ...]
    shape: tuple[int, ...]
    covariates: tuple[str, ...]
    calibration: Floats

    def encode(self, data: Any) -> Field:
        """New data, with states and covariates in this fit's order."""
        field = encode(data, self.labels)
        if lacking := [name for name in self.covariates if name not in field.covariates]:
            raise InputError(f"The model needs {listing(lacking)}: give Sites with covariates.")
        factors = tuple(
            name[: name.index("[T.")] + "[T." for name in self.covariates if "[T." in name
        )
        if new := [
            x for x in field.covariates if x.startswith(factors) and x not in self.covariates
        ]:
            raise InputError(f"The model has no effect for the category {listing(new)}.")
        return replace(field, covariates={name: field.covariates[name] for name in self.covariates})

    def conditional(self, data: Any) -> Floats:
        """Each site's distribution over ``labels`` given its neighbours; NaN where not scored."""
        scene = self.model.scene(self.encode(data))
        p = np.full((*scene.scored.shape, len(self.labels)), np.nan)
        if scene.scored.any():
            sites = LatticeScore.of(scene, "sites", log, tally=False)
            p[scene.scored] = sites.probabilities(self.estimate)
        return p

    def sample(
        self,
        n: int = 1,
        *,
        like: Any = None,
        burn_in: int = 500,
        thin: int = 20,
        seed: int | None = None,
    ) -> Array:
        """Draw images from one Gibbs chain, started at random.

        A strong coupling mixes slowly, and needs more sweeps than the defaults.

        Args:
            n: How many.
            like: An array or ``Sites`` that gives the shape, covariates, mask and graph; its
                states are not used. By default, a whole grid of the shape fitted.
            burn_in: Sweeps before the first draw.
            thin: Sweeps between draws.
            seed: Fixes the draws.

        Returns:
            States, with shape (n, ...); a masked array if ``like`` has a mask.
        """
        require_whole(n, "n", 1)
        require_whole(burn_in, "burn_in", 0)
        require_whole(thin, "thin", 1)
        if like is None and len(self.shape) == 1:
            raise InputError("This model was fitted on a graph: give it as like=Sites(...).")
        field = self.encode(np.full(self.shape, self.labels[0]) if like is None else like)
        require_memory(10.0 * n * field.codes.size, f"{n:,} images")
        rng, inside = np.random.default_rng(seed), field.codes != ABSENT
        start = rng.integers(len(self.labels), size=inside.shape, dtype=np.uint8)
        scene = showing(self.model.scene(field), np.where(inside, start, field.codes))
        images = chain(scene, self.estimate, rng, free=inside, burn_in=burn_in, thin=thin)
        draws = np.array(self.labels).take([next(images) for _ in range(n)], mode="clip")
        return draws if inside.all() else np.ma.array(draws, mask=np.resize(~inside, draws.shape))

    def heading(self) -> str:
        return text.heading(self)

    def same_scale(self, other: Fit, rule: Rules | None) -> bool:
        # A rule is given only with held-out data, which are always scored site by site.
        return rule is not None or super().same_scale(other, rule)

    def overview(self) -> dict[str, Any]:
        return super().overview() | {"cliques": self.model.cliques}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Fitted conditional probabilities against how often those states occurred."""
        fitted, observed, count = self.calibration.T
        return plot_bins(fitted, observed, count / count.sum(), ax)

    def main_picture(self) -> Picture:
        return Picture(text.CALIBRATION, self.plot, (4.6, 4.2))

    def pictures(self) -> Sequence[Picture]:
        # The report of a fit that still has its data shows the same plot with its check.
        return [] if "_source" in vars(self) else [self.main_picture()]
