"""A fitted Potts model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from propriety._base.result import Grid, Picture, Record, result
from propriety._base.types import Floats
from propriety.data.rows import Weighting
from propriety.fitting.result import Fit
from propriety.models.fields.potts import text as wording
from propriety.models.fields.potts.alignment import Alignment
from propriety.models.fields.potts.field import PottsField
from propriety.models.fields.potts.layout import separation

if TYPE_CHECKING:
    from propriety.fitting.adequacy import Check
    from propriety.models.fields.potts.model import Potts


@result
class PottsFit(Fit, PottsField):
    """A ``PottsField`` with the record of its fit. Its main table ranks every pair of sites.

    Attributes:
        alignment: The rows, from which plmc's model file takes its frequencies.
        weights: Each row's sequence weight; 0 if it was dropped.
        l2_couplings: The penalty on couplings that was used.
        tolerance: The relative error in the objective at which the solver stopped.
        estimator: ``joint`` or ``blocks``. For blocks, ``objective`` is the sum of theirs and
            ``iterations`` the most that any took.
    """

    model: Potts
    alignment: Alignment
    weights: Floats
    l2_couplings: float
    tolerance: float
    estimator: str = "joint"

    @property
    def n_effective(self) -> float:
        """The sum of the sequence weights."""
        return float(self.weights.sum())

    def _noted(self, notes: tuple[str, ...], original: Self) -> Self:
        noted = replace(self, notes=self.notes + notes)
        if source := vars(original).get("_source"):
            noted._remember(*source)
        return noted

    def _check(self, data: Any, weighting: Weighting) -> Check:
        from propriety.models.fields.potts.adequacy import check

        return check(self, data, weighting)

    def records(self) -> Sequence[Record]:
        return self.ranked_pairs()

    def summary(self) -> Sequence[str | Grid]:
        return wording.summary(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.overview(),
            "sites": self.layout.sites,
            "n_effective": self.n_effective,
            "alphabet": self.alphabet,
            "l2_fields": self.model.l2_fields,
            "l2_couplings": self.l2_couplings,
            "tolerance": self.tolerance,
            "estimator": self.estimator,
            **(
                {}
                if self.distances is None
                else {"cutoff": self.cutoff, "precision": self.precision()}
            ),
            "top_pairs": self.ranked_pairs(separation(self.layout), self.layout.sites),
        }

    def pictures(self) -> Sequence[Picture]:
        caption = "Above the diagonal, every pair's score. Below it, the predicted contacts."
        return [Picture(caption, self.plot, (7.0, 6.0)), *self.mutation_effects().pictures()]
