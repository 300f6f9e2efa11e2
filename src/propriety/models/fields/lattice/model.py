"""The lattice model."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from propriety._base.errors import EstimateError, InputError, listing, require_choice
from propriety._base.partitions import InMemory
from propriety._base.threads import chunks
from propriety._base.types import Array, Bools, Floats
from propriety.data.rows import Weighting
from propriety.data.table import label_key
from propriety.fitting.matrices import (
    least_eigenvalue,
)
from propriety.fitting.objective import Model, Problem, Resampler, Rules
from propriety.fitting.solvers.newton import Solution, newton
from propriety.models.fields.lattice import terms
from propriety.models.fields.lattice.conditionals import Conditionals, centring, potentials
from propriety.models.fields.lattice.geometry import Geometry, coupling_groups, half_offsets
from propriety.models.fields.lattice.result import LatticeFit, calibration
from propriety.models.fields.lattice.sites import ABSENT, UNKNOWN, Field, encode
from propriety.rules.base import Rule
from propriety.rules.categorical import log

_CHOICES = {
    "coupling": ("distance", "shared", "direction"),
    "boundary": ("free", "periodic", "interior"),
    "coding": (None, "01", "pm1", "potts"),
}
_SIMULATIONS, _THIN = 500, 20
_FEWEST_TILES = 16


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
        seed: For the simulation that replaces an indefinite sandwich, on very small data.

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

    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> Problem[LatticeFit]:
        if not weighting.plain:
            raise InputError("A lattice takes no weights, frequencies or clusters; use a mask.")
        return _LatticeProblem(self, self._checked(encode(data)), self.one_rule(rule))

    def _checked(self, field: Field) -> Field:
        """Refuse states that are likelier mistakes than meant, and put the event second."""
        labels, keys = field.labels, [label_key(label) for label in field.labels]
        if len(labels) < 2:
            found = f"every site is {labels[0]!r}" if labels else "every site is missing"
            raise EstimateError(f"No estimate exists: {found}.")
        if len(labels) > 2 and self.coding != "potts":
            _refuse_strays(field)
        if self.event is not None:
            if len(labels) != 2 or label_key(self.event) not in keys:
                raise InputError(
                    f"The event must be one of two states, but it is {self.event!r} and the "
                    f"states are {listing(labels)}."
                )
            if label_key(self.event) == keys[0]:
                swapped = np.where(field.codes < 2, field.codes ^ 1, field.codes)
                return replace(field, codes=swapped, labels=labels[::-1])
        elif self.coding_for(len(labels)) != "potts" and isinstance(keys[1], str):
            raise InputError(
                f"The states are {listing(map(repr, labels))}. Which is the event? Say so with "
                "--event VALUE (event= in Python)."
            )
        return field

    def geometry(self, field: Field) -> Geometry | None:
        """The neighbours on this field's grid, or None if it has a graph of its own."""
        groups = coupling_groups(half_offsets(self.neighbours), self.coupling)
        if field.adjacency is None:
            return Geometry(field.codes.shape, groups, self.boundary == "periodic")
        if groups != {"coupling": half_offsets(4)} or self.boundary != "free":
            raise InputError("A graph gives its own neighbours and boundary, with one coupling.")
        return None

    def scored(self, field: Field) -> Bools:
        """The sites whose conditional distributions are known."""
        return terms.scored_sites(field, self.geometry(field), self.boundary == "interior")

    def conditionals(self, field: Field, scored: Bools, rule: Rule, *, tally: bool) -> Conditionals:
        """The scored sites as a block: one by one, or with ``tally`` by pattern if that can be."""
        geometry = self.geometry(field)
        found = terms.tallied(field, scored, geometry, self.field) if tally and geometry else None
        found = found or terms.site_by_site(field, scored, geometry, self.field)
        return Conditionals(found, rule, self.coding_for(len(field.labels)), self.centred)

    def scores(self, data: Any, rule: Rules, fit: LatticeFit) -> Floats:
        field = fit.encode(data)
        scored, scores = self.scored(field), np.full(field.codes.shape, np.nan)
        block = self.conditionals(field, scored, self.one_rule(rule), tally=False)
        scores[scored] = block.row_scores(fit.estimate)
        return scores

    def chain(
        self,
        field: Field,
        free: Bools,
        theta: Floats,
        sweeps: tuple[int, int],
        rng: np.random.Generator,
    ) -> Iterator[Array]:
        """Gibbs draws of the free sites, from the field's states; ``sweeps`` is (first, later)."""
        from propriety.models.fields.lattice.gibbs import sweep

        states, sites = field.codes.flatten(), np.flatnonzero(free)
        covariates = terms.design(field, self.field)
        single, pair = potentials(self.coding_for(len(field.labels)), len(field.labels))
        adjacency = terms.adjacency(field, self.geometry(field))
        reach = [matrix[sites].multiply(states != ABSENT) for matrix in adjacency]
        slopes, couplings = np.split(theta, [len(theta) - len(reach)])
        fields = covariates[sites] @ slopes.reshape(-1, single.shape[1]) @ single.T
        if self.centred:
            fields[:, 1] -= centring(theta, covariates, reach) @ couplings
        links = functools.reduce(operator.add, map(operator.mul, reach, couplings)).tocsr()
        edges = links.indptr.astype(np.intp), links.indices.astype(np.intp), links.data
        count = sweeps[0]
        while True:
            for turns in chunks(count, max(1, 2**20 // len(sites))):
                uniforms = rng.random((turns.stop - turns.start, len(sites)))
                sweep(states, sites, fields, pair, *edges, uniforms)
            yield states.reshape(field.codes.shape).copy()
            count = sweeps[1]

    def resampler(self, data: Any, weighting: Weighting, fit: LatticeFit) -> Resampler:
        field = fit.encode(data)

        def draw(rng: np.random.Generator) -> tuple[Field, Weighting]:
            chain = self.chain(field, self.scored(field), fit.estimate, (5 * _THIN, 0), rng)
            return replace(field, codes=next(chain)), weighting

        return draw


def _refuse_strays(field: Field) -> None:
    """A typing error or a missing-value code must not turn a binary image into a Potts one."""
    counts = np.bincount(field.codes.ravel(), minlength=256)[: len(field.labels)]
    keys = [label_key(label) for label in field.labels]
    rare = np.sort(counts)[:-2].sum() < 0.01 * counts.sum()
    numbered = [isinstance(key, float) and key >= 0 and key.is_integer() for key in keys]
    if rare or (sum(numbered) >= 2 and not all(numbered)):
        stray = int(counts.argmin()) if rare else numbered.index(False)
        raise InputError(
            f"The states are {listing(field.labels)}, and {field.labels[stray]!r}, first at "
            f"{field.place(field.codes == stray)}, looks like a mistake. Correct it, declare it "
            "missing with --na VALUE, or confirm the states with --coding potts (coding='potts')."
        )


def _is_positive(matrix: Floats) -> bool:
    return least_eigenvalue(matrix) > 1e-9


class _LatticeProblem(Problem[LatticeFit]):
    unit = "site"

    def __init__(self, model: Lattice, field: Field, rule: Rule) -> None:
        self.model, self.field, self.scored = model, field, model.scored(field)
        self.block = model.conditionals(field, self.scored, rule, tally=True)
        labels, geometry = field.labels, model.geometry(field)
        states = [""] if len(labels) == 2 else [f"[{label}]" for label in labels[1:]]
        fields = ["field"] * model.field + list(field.covariates)
        names = [name + state for name in fields for state in states]
        names += list(geometry.groups) if geometry else ["coupling"]
        if len(set(names)) < len(names):
            raise InputError("A covariate has the name of one of the model's own parameters.")
        absent, unknown = (int(np.count_nonzero(field.codes == code)) for code in (ABSENT, UNKNOWN))
        beside = field.codes.size - int(np.count_nonzero(self.scored)) - absent - unknown
        border = "on the border or " if model.boundary == "interior" else ""
        dropped = {
            "outside the mask": absent,
            "with a missing value": unknown,
            f"{border}next to a missing value": beside,
        }
        super().__init__(names, np.zeros(len(names)), InMemory([[self.block]]), dropped)
        self.notes[:0] = field.notes

    def solve(self) -> Solution:
        if not self.block.rule.convex:  # Start in the basin of the pseudo-likelihood estimate.
            pilot = self.model.conditionals(self.field, self.scored, log, tally=True)
            self.start = newton(pilot.totals, self.start, self.names).estimate
        return super().solve()

    def variability(self, theta: Floats) -> Floats:
        """From neighbouring pairs, which is right if the model is; otherwise by a fallback."""
        middle, sums = self.block.variability(theta), self.block.tile_gradients(theta)
        if (tiles := len(sums)) >= max(_FEWEST_TILES, 4 * len(theta)):
            robust = sums.T @ sums * tiles / (tiles - 1)
            # Were the model right, the tiles' estimate would be a Wishart draw round the other,
            # whose largest relative eigenvalue passes this bound about once in a thousand times.
            bound = (1 + (np.sqrt(len(theta)) + 2.5) / np.sqrt(tiles)) ** 2
            if not _is_positive(bound * middle - robust):
                self.notes.append(
                    "The model does not fit: sites depend on more than their neighbours. Standard "
                    f"errors allow for that, by treating {tiles:,} tiles of the grid as clusters."
                )
                return np.asarray(robust)
        return middle if _is_positive(middle) else self._simulated(theta)

    def _simulated(self, theta: Floats) -> Floats:
        self.notes.append(
            "Neighbouring sites give no valid variance, because they are few or the model does "
            f"not fit. Standard errors come from {_SIMULATIONS} simulations of the fitted model."
        )
        rng = np.random.default_rng(self.model.seed)
        chain = self.model.chain(self.field, self.scored, theta, (_THIN, _THIN), rng)
        fields = (replace(self.field, codes=next(chain)) for _ in range(_SIMULATIONS))
        rule = self.block.rule
        blocks = (self.model.conditionals(one, self.scored, rule, tally=True) for one in fields)
        gradients = np.array([block.totals(theta, 1).gradient for block in blocks])
        return gradients.T @ gradients / _SIMULATIONS

    def result(self, **fields: Any) -> LatticeFit:
        return LatticeFit(
            **fields,
            labels=self.field.labels,
            shape=self.field.codes.shape,
            covariates=tuple(self.field.covariates),
            calibration=calibration(self.block, fields["estimate"]),
        )
