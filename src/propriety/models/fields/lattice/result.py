"""A fitted lattice model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.errors import InputError, listing
from propriety._base.result import Picture, result
from propriety._base.threads import require_memory
from propriety._base.types import Array, Floats
from propriety.fitting.result import Fit
from propriety.models.fields.lattice.conditionals import Conditionals
from propriety.models.fields.lattice.sites import ABSENT, Field, encode
from propriety.rules.categorical import log
from propriety.rules.inputs import require_whole
from propriety.rules.simplex import logistic, one_hot, softmax

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from propriety.models.fields.lattice.model import Lattice

_BINS = 20


def _probabilities(block: Conditionals, theta: Floats) -> Floats:
    log_weights = next(block.cliques(theta, 0)).log_weights
    return softmax(log_weights) if log_weights.ndim == 2 else np.stack(logistic(-log_weights), -1)


def calibration(block: Conditionals, theta: Floats) -> Floats:
    """A row a bin of fitted probability: its mean, the share that happened, and the count."""
    p = _probabilities(block, theta)
    happened = one_hot(block.terms.state, p.shape[1])
    if p.shape[1] == 2:
        p, happened = p[:, 1:], happened[:, 1:]
    bins = np.minimum(p * _BINS, _BINS - 1).astype(int).ravel()
    weight = block.terms.count[:, None]
    fitted, seen, count = (np.bincount(bins, (weight * x).ravel()) for x in (p, happened, p >= 0))
    used = count > 0
    return np.column_stack([fitted[used] / count[used], seen[used] / count[used], count[used]])


@result
class LatticeFit(Fit):
    """A fitted lattice model. Its ``score`` has the shape of the image, NaN where not scored.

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
        field = self.encode(data)
        scored = self.model.scored(field)
        p = np.full((*scored.shape, len(self.labels)), np.nan)
        block = self.model.conditionals(field, scored, log, tally=False)
        p[scored] = _probabilities(block, self.estimate)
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
        field = replace(field, codes=np.where(inside, start, field.codes))
        chain = self.model.chain(field, inside, self.estimate, (burn_in, thin), rng)
        draws = np.array(self.labels).take([next(chain) for _ in range(n)], mode="clip")
        return draws if inside.all() else np.ma.array(draws, mask=np.resize(~inside, draws.shape))

    def heading(self) -> str:
        coding = self.model.coding_for(len(self.labels))
        states = f"{self.labels[1]!r} against {self.labels[0]!r}"
        if len(self.labels) > 2:
            states = f"states {listing(self.labels)}"
        kind = "Potts" if coding == "potts" else f"autologistic ({coding} coding)"
        kind = f"Centred {kind}" if self.model.centred else kind[0].upper() + kind[1:]
        return (
            f"{kind} model of {states}, fitted to {self.n:,} sites under the {self.rule_name} "
            f"rule: objective {self.objective:.8g}."
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Fitted conditional probabilities against how often those states occurred."""
        from propriety.models.fields.lattice.plots import plot_calibration

        return plot_calibration(self.calibration, ax)

    def pictures(self) -> Sequence[Picture]:
        caption = (
            "Sites grouped by their fitted probability given their neighbours. Where the model "
            "holds, the points lie near the line; larger points hold more sites."
        )
        return [Picture(caption, self.plot, (5.0, 4.6))]
