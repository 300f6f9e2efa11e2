"""The lattice model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from propriety._base.errors import EstimateError, InputError, listing, require_choice
from propriety._base.types import Floats
from propriety.data.levels import Levels, label_number, truths
from propriety.data.rows import Weighting
from propriety.fitting.problem import Model, Problem, Resampler, Rules
from propriety.models.fields.lattice.encoding import Field, encode
from propriety.models.fields.lattice.geometry import Geometry, coupling_groups, half_offsets
from propriety.models.fields.lattice.placement import CLIQUES
from propriety.models.fields.lattice.problem import LatticeProblem
from propriety.models.fields.lattice.result import LatticeFit
from propriety.models.fields.lattice.sampling import THIN, chain
from propriety.models.fields.lattice.score import LatticeScore
from propriety.models.fields.lattice.terms import Scene, scored_sites

_CHOICES = {
    "coupling": ("distance", "shared", "direction"),
    "boundary": ("free", "periodic", "interior"),
    "coding": (None, "01", "pm1", "potts"),
    "cliques": CLIQUES,
}


@dataclass(frozen=True)
class Lattice(Model[LatticeFit]):
    """An autologistic or Potts field on one image, or on any graph of sites.

    By default a site's log-odds are ``field + coupling * (neighbours in state 1)``. Fit it to a
    2-D array, or to ``Sites`` for covariates, a mask or a graph. Standard errors allow for the
    dependence between neighbouring sites.

    Attributes:
        neighbours: 4, 8, or offsets (rows down, columns right); their opposites are implied.
        coupling: One for each ``"distance"``, one ``"shared"``, or one for each ``"direction"``.
        boundary: ``"free"``: border sites have fewer neighbours. ``"periodic"``: the grid wraps
            round. ``"interior"``: border sites are conditioned on and not scored.
        coding: ``"01"``; ``"pm1"`` for spins of -1 and 1; or ``"potts"``, in which a coupling is
            gained for each pair that agrees. By default ``"01"`` for two states with a field, and
            otherwise ``"potts"``.
        field: Whether states may differ in frequency.
        centred: Count each neighbour less its mean under independence, so that the field and
            covariates describe the marginal log-odds (Caragea and Kaiser 2009).
        event: The state coded 1, if it is not the larger of two numbers.
        seed: For the simulation that gives standard errors on very small data.
        cliques: The sites that are scored together, given the rest: single ``"sites"``, ``"pairs"``
            of neighbours, ``"2x2"`` or ``"3x3"`` blocks, or ``"all"`` on up to 20 binary sites.

    Examples:
        >>> import propriety as pr
        >>> image = [[0, 0, 1, 1], [0, 1, 1, 0], [1, 0, 1, 1], [0, 0, 0, 1]]
        >>> pr.fit(pr.models.Lattice(), image).names
        ['field', 'coupling']
    """

    neighbours: int | Sequence[Sequence[int]] = 4
    coupling: Literal["distance", "shared", "direction"] = "distance"
    boundary: Literal["free", "periodic", "interior"] = "free"
    coding: Literal["01", "pm1", "potts"] | None = None
    field: bool = True
    centred: bool = False
    event: Any = None
    seed: int = 0
    cliques: str = "sites"

    def __post_init__(self) -> None:
        half_offsets(self.neighbours)
        for setting, choices in _CHOICES.items():
            require_choice(setting, getattr(self, setting), choices)
        if self.centred and self.coding not in (None, "01"):
            raise InputError(f"The centred model is coded 01, not {self.coding}.")

    def coding_for(self, states: int) -> str:
        """The coding in force for this many states."""
        coding = self.coding or ("01" if self.centred or (states == 2 and self.field) else "potts")
        if states > 2 and coding != "potts":
            what = "The centred model" if self.centred else f"Coding {coding}"
            raise InputError(f"{what} is for two states, and the data has {states}.")
        return coding

    def on_cliques(self, cliques: str) -> Lattice:
        return replace(self, cliques=cliques)

    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> Problem[LatticeFit]:
        if not weighting.plain:
            raise InputError("A lattice takes no weights, frequencies or clusters; use a mask.")
        field = data if isinstance(data, Field) else self._checked(encode(data))
        return LatticeProblem(self, self.scene(field), self.one_rule(rule))

    def _checked(self, field: Field) -> Field:
        """Refuse states that are likelier mistakes than meant, and put the event second."""
        labels = field.labels
        if len(labels) < 2:
            found = f"every site is {labels[0]!r}" if labels else "every site is missing"
            raise EstimateError(f"No estimate exists: {found}.")
        if len(labels) > 2 and self.coding != "potts":
            _refuse_strays(field)
        if self.event is not None:
            event = Levels(labels).find(self.event)
            if len(labels) != 2 or event is None:
                raise InputError(
                    f"The event must be one of two states, but it is {self.event!r} and the "
                    f"states are {listing(labels)}."
                )
            if event == 0:
                swapped = np.where(field.codes < 2, field.codes ^ 1, field.codes)
                return replace(field, codes=swapped, labels=labels[::-1])
        elif self.coding_for(len(labels)) != "potts" and not _ascending(labels):
            raise InputError(
                f"The states are {listing(map(repr, labels))}. Which is the event? Say so with "
                "--event VALUE (event= in Python)."
            )
        return field

    def scene(self, field: Field) -> Scene:
        """Encoded sites, with their neighbours and coding under this model."""
        groups, geometry = coupling_groups(half_offsets(self.neighbours), self.coupling), None
        if field.adjacency is None:
            geometry = Geometry(field.codes.shape, groups, self.boundary == "periodic")
        elif groups != {"coupling": half_offsets(4)} or self.boundary != "free":
            raise InputError("A graph gives its own neighbours and boundary, with one coupling.")
        scored = scored_sites(field, geometry, self.boundary == "interior")
        coding = self.coding_for(len(field.labels))
        return Scene(field, geometry, scored, self.field, coding, self.centred)

    def for_check(
        self, data: Any, weighting: Weighting, fit: LatticeFit
    ) -> tuple[Problem[LatticeFit], Floats]:
        return self.on_cliques("sites").problem(data, fit.rule, weighting), fit.estimate

    def scores(self, data: Any, rule: Rules, fit: LatticeFit) -> Floats:
        scene = self.scene(fit.encode(data))
        scores = np.full(scene.scored.shape, np.nan)
        if scene.scored.any():
            sites = LatticeScore.of(scene, "sites", self.one_rule(rule), tally=False)
            scores[scene.scored] = sites.row_scores(fit.estimate)
        return scores

    def resampler(self, data: Any, weighting: Weighting, fit: LatticeFit) -> Resampler:
        scene = self.scene(fit.encode(data))

        def draw(rng: np.random.Generator) -> tuple[Field, Weighting]:
            codes = next(chain(scene, fit.estimate, rng, burn_in=5 * THIN))
            return replace(scene.field, codes=codes), weighting

        return draw


def _ascending(labels: Sequence[Any]) -> bool:
    """Whether the second of two states is plainly the event: the larger number, or yes."""
    low, high = map(label_number, labels)
    return truths(labels) == [0, 1] or (low is not None and high is not None and low < high)


def _refuse_strays(field: Field) -> None:
    """A typing error or a missing-value code must not turn a binary image into a Potts one."""
    counts = np.bincount(field.codes.ravel(), minlength=256)[: len(field.labels)]
    rare = np.sort(counts)[:-2].sum() < 0.01 * counts.sum()
    numbered = [x is not None and x >= 0 and x == int(x) for x in map(label_number, field.labels)]
    if rare or (sum(numbered) >= 2 and not all(numbered)):
        stray = int(counts.argmin()) if rare else numbered.index(False)
        raise InputError(
            f"The states are {listing(field.labels)}, and {field.labels[stray]!r}, first at "
            f"{field.place(field.codes == stray)}, looks like a mistake. Correct it, declare it "
            "missing with --na VALUE, or confirm the states with --coding potts (coding='potts')."
        )
