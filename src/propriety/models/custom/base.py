"""What users' own models share: finding the cliques that hold the data, and drawing new data."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from propriety._base.errors import InputError, listing
from propriety._base.limits import require_memory
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats, Ints
from propriety.data.rows import Rows, Weighting
from propriety.data.screening import Screen
from propriety.data.table import Table
from propriety.fitting.efficiency import Parameters, as_vector
from propriety.fitting.problem import Model, Problem, Rules
from propriety.fitting.result import Fit
from propriety.local.additive_rule import AdditiveRule, as_neighbourhood, clique_scores, evaluated
from propriety.local.spaces.neighbourhood import Neighbourhood
from propriety.models.custom.blocks import BLOCK_VALUES, CustomBlock, SharedClique
from propriety.models.custom.problem import CustomProblem
from propriety.models.custom.reach import ConditionedPoints, Reach
from propriety.models.custom.reading import as_table, read, read_covariates
from propriety.models.custom.result import CustomFit
from propriety.models.custom.sampling import Sampler
from propriety.rules.base import Sum
from propriety.rules.inputs import positive, require_whole

Placed: TypeAlias = list[tuple[Ints, CustomBlock]]
"""Blocks, each with the positions of its rows among all."""

_BLOCK_ROWS = 4096
_WORTH_SHARING = 512  # Rows times points, below which a shared clique costs more than it saves.


class CustomModel(Model[Fit]):
    """Log-weights at any point of a space, to be scored on the cliques of a neighbourhood.

    Attributes:
        cliques: The name of any that a fit's ``cliques=`` put in place of the neighbourhood's own.
        linear: Whether the log-weights are linear in the parameters.
    """

    linear = True
    cliques: str | None = None

    def __init__(
        self,
        neighbourhood: Any,
        columns: str | Sequence[str] | None,
        covariates: str | Sequence[str],
        ridge: float | Mapping[str, float],
    ) -> None:
        self.neighbourhood = None if neighbourhood is None else as_neighbourhood(neighbourhood)
        self._scored_on = self.neighbourhood
        self.columns = [columns] if isinstance(columns, str) else columns
        self.covariates = [covariates] if isinstance(covariates, str) else list(covariates)
        if not all(isinstance(name, str) for name in self.covariates):
            raise InputError(f"covariates must name columns of the data, not {covariates!r:.60}.")
        each = list(ridge.values()) if isinstance(ridge, Mapping) else [ridge]
        if positive(each, "ridge", zero=True).ndim != 1:
            raise InputError("ridge must be one number, or a mapping from parameters to numbers.")
        self.ridge = ridge

    @abstractmethod
    def parameters(
        self, points: Array, covariates: Floats | None = None
    ) -> tuple[list[str], Floats]:
        """The parameters' names and starting values, once the model is seen to take points."""

    @abstractmethod
    def log_weights(self, points: Array, theta: Floats, covariates: Floats | None = None) -> Floats:
        """The logarithm of each point's unnormalised weight."""

    @abstractmethod
    def gradients(self, points: Array, theta: Floats, covariates: Floats | None = None) -> Floats:
        """(points, parameters): the derivatives of ``log_weights``."""

    @abstractmethod
    def block(self, reach: Reach, rows: Rows, theta: Floats) -> CustomBlock:
        """Rows ready to be scored. The model must be finite on them at ``theta``."""

    def checked_log_weights(self, cases: ConditionedPoints, theta: Floats) -> Floats:
        """``log_weights`` of any number of cases, refused unless they are all finite."""
        parts = (cases[part] for part in chunks(len(cases), 2**14))
        each = [self.log_weights(some.points, theta, some.covariates) for some in parts]
        return evaluated(np.concatenate([np.empty(0), *each]), cases.points, (), "The model")

    def on_cliques(self, cliques: Any) -> Self:
        twin = copy.copy(self)
        twin._scored_on = self._space().with_cliques(cliques)
        twin.cliques = cliques if isinstance(cliques, str) else "blocks"
        return twin

    def _space(self) -> Neighbourhood:
        if self.neighbourhood is None:
            raise InputError(
                "The model needs a neighbourhood: give it one, such as pr.local.Chain(), or fit "
                "with a rule from pr.local.additive."
            )
        return self.neighbourhood

    def placed(self, rule: Rules) -> AdditiveRule:
        """The rule on this model's cliques. An additive rule brings its own."""
        if isinstance(rule, AdditiveRule):
            return rule
        if isinstance(rule, Sum) and any(isinstance(part, AdditiveRule) for part in rule.parts):
            raise InputError(
                f"{rule.name} adds a rule on cliques to one on the whole space, which needs the "
                "normalising constant. Place every part with pr.local.additive."
            )
        return AdditiveRule(rule, self._scored_on or self._space())

    def cut(
        self, cases: ConditionedPoints, rows: Rows, rule: AdditiveRule, theta: Floats
    ) -> Placed:
        """Checked cases, cut into blocks of a size that does not depend on the machine."""
        if (space := rule.neighbourhood).whole and space.size and space.size > 2:
            group = np.unique(cases.covariates, axis=0, return_inverse=True)[1].ravel()
            if len(cases) * space.size >= _WORTH_SHARING * (group.max() + 1):
                return self._sharing(cases, rows, rule, theta, group)

        def make(part: slice) -> tuple[Ints, CustomBlock]:
            block = self._block_of(cases[part], rows.take(part), rule, theta)
            return np.arange(part.start, part.stop), block

        size = BLOCK_VALUES // self._values_per_row(cases[:: len(cases) // 8 + 1], rule, len(theta))
        first, *rest = chunks(len(cases), min(max(size, 1), _BLOCK_ROWS))
        made = make(first)
        job = f"The cliques of {len(cases):,} different observations"
        require_memory(made[1].nbytes * len(rest), job)
        return [made, *parallel_map(make, rest)]

    def _sharing(
        self, cases: ConditionedPoints, rows: Rows, rule: AdditiveRule, theta: Floats, group: Ints
    ) -> Placed:
        """Blocks of rows that have the same covariates, and so the same weights on the space."""
        space, found = rule.neighbourhood, []
        width = len(theta) * (group.max() + 3) + 3 * cases.points[0].size
        job = f"Summing over all {space.size:,} points"
        require_memory(8.0 * (space.size or 0) * width, job, "Use smaller cliques.")
        position = space.positions(cases.points)
        for members in np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1]):
            clique = self._block_of(cases[members[:1]], Rows.plain(1), rule, theta)
            for part in chunks(len(members), 8 * BLOCK_VALUES // len(theta) ** 2 + 1):
                index = members[part]
                found.append((index, SharedClique(rows.take(index), clique, position[index])))
        return list(found)

    def _values_per_row(self, some: ConditionedPoints, rule: AdditiveRule, parameters: int) -> int:
        reached = len(Reach.of(some, rule).cases) // len(some)
        return reached * max(parameters, some.points[:1].size)

    def _block_of(
        self, cases: ConditionedPoints, rows: Rows, rule: AdditiveRule, theta: Floats
    ) -> CustomBlock:
        reach = Reach.of(cases, rule)
        self._require_inside(reach.cases.points, rule)
        return self.block(reach, rows, theta)

    def _require_inside(self, points: Array, rule: AdditiveRule) -> None:
        """A clique that strays outside the model's space would bias the estimate."""
        space = self.neighbourhood
        if space is None or self._scored_on is rule.neighbourhood:
            return
        if points.shape[1:] != space.shape or not space.contains(points).all():
            raise InputError(
                f"The additive rule's cliques reach outside the model's space, {space.name}. Place "
                "the rule on that space, or make the model without a neighbourhood."
            )

    def penalties(self, names: Sequence[str]) -> Floats:
        """The ridge on each parameter. The name of an array stands for all its entries."""
        if not isinstance(self.ridge, Mapping):
            return np.full(len(names), float(self.ridge))
        arrays = [name.partition("[")[0] for name in names]
        if unknown := [name for name in self.ridge if name not in (*names, *arrays)]:
            raise InputError(
                f"ridge names {unknown[0]!r}, but the parameters are {listing(names)}."
            )
        each = zip(names, arrays, strict=True)
        return np.array([self.ridge.get(name, self.ridge.get(array, 0.0)) for name, array in each])

    def placed_for_fit(self, rule: Rules) -> AdditiveRule:
        """``placed``, unless that would pass over the user's choice of cliques."""
        if self.cliques is not None and isinstance(rule, AdditiveRule):
            raise InputError("An additive rule brings its own cliques, so leave out cliques=.")
        return self.placed(rule)

    def problem(self, data: Any, rule: Rules, weighting: Weighting) -> Problem[Fit]:
        placed = self.placed_for_fit(rule)
        seen = read(data, placed.neighbourhood, weighting, self.columns, self.covariates)
        seen.account.require_rows()
        return CustomProblem(self, placed, *seen.merged(), seen.account, seen.columns)

    def for_check(self, data: Any, weighting: Weighting, fit: Fit) -> tuple[Problem[Fit], Floats]:
        # The points of a large clique are each too improbable to show calibration.
        own = copy.copy(self)
        own.cliques, own._scored_on = None, self.neighbourhood
        rule = fit.rule if self.cliques is None else self.default_rule
        return own.problem(data, rule, weighting), fit.estimate

    def scores(self, data: Any, rule: Rules, fit: Fit) -> Floats:
        assert isinstance(fit, CustomFit)
        placed, theta = self.placed(rule), fit.estimate
        space = placed.neighbourhood
        seen = read(data, space, Weighting(), self.columns, self.covariates, fit.columns)
        scores, kept = np.where(seen.kept, 0.0, np.nan), np.flatnonzero(seen.kept)
        for part in chunks(len(kept), _BLOCK_ROWS):
            for index, block in self.cut(seen.cases[part], seen.rows.take(part), placed, theta):
                for batch in block.cliques(theta, 0):
                    each = batch.weight * clique_scores(
                        batch.rule, batch.outcome, batch.log_weights
                    )
                    np.add.at(scores, kept[part][index[batch._row_index()]], each)
        return scores

    def rows(self, data: Any, weighting: Weighting) -> Rows:
        return Screen(as_table(data, self.neighbourhood), weighting, totals=True).rows(every=True)

    def sample(
        self,
        parameters: Parameters,
        n: int,
        *,
        covariates: Any = None,
        start: ArrayLike | None = None,
        sweeps: int | None = None,
        seed: int | np.random.Generator | None = None,
    ) -> Array:
        """n draws from the model, one a row: exact on a small space, or else by Gibbs sampling.

        Args:
            parameters: Their values, in the order of a fit's ``estimate`` or by name.
            n: The number of draws.
            covariates: A table with the model's covariates, in one row or in a row for each draw.
            start: Points for chains to start at, one a row; by default the space's first.
            sweeps: The Gibbs sweeps for each draw. By default a pilot run finds how many it needs.
            seed: Makes the draws repeatable.
        """
        space = self._space()
        if start is None and not space.connects(space.families()):
            raise InputError(
                f"The cliques are not known to join all of {space.name}, so a chain stays in the "
                "part where it begins. Say where with start=."
            )
        begin = space.origin() if start is None else space.checked(start)
        cases = self.starts(begin, n, covariates, sweeps)
        theta = as_vector(parameters, self.parameters(cases.points, cases.covariates)[0])
        return self.draw(space, theta, cases, sweeps, np.random.default_rng(seed))

    def starts(
        self, points: Array, n: int, covariates: Any, sweeps: int | None
    ) -> ConditionedPoints:
        """n cases for chains to start at, which go through the points in turn."""
        require_whole(n, "n", 1)
        require_whole(1 if sweeps is None else sweeps, "sweeps", 1)
        if not len(points):
            raise InputError("start must hold at least one point.")
        require_memory(32.0 * n * points[:1].size, f"{n:,} draws")
        if len(given := self.given(covariates, "covariates")) not in (1, n):
            raise InputError(f"covariates must have 1 or {n:,} rows, not {len(given):,}.")
        return ConditionedPoints.of(points[np.arange(n) % len(points)], given)

    def given(self, data: Any, keyword: str) -> Floats:
        """The covariates in the table that a keyword gave; one empty row if the model has none."""
        if not self.covariates:
            if data is not None:
                raise InputError(f"The model has no covariates, so leave out {keyword}=.")
            return np.empty((1, 0))
        if data is None:
            raise InputError(
                f"The model is conditioned on {listing(self.covariates)}: give {keyword}=."
            )
        screen = Screen(Table.of(data))
        values = read_covariates(screen, self.covariates)
        if screen.gone.any() or not len(values):
            raise InputError(f"{keyword} must have rows, with a value for every covariate.")
        return values

    def draw(
        self,
        space: Neighbourhood,
        theta: Floats,
        start: ConditionedPoints,
        sweeps: int | None,
        rng: np.random.Generator,
    ) -> Array:
        """A nearly independent draw for each case, given its covariates."""
        return Sampler(self, space, theta, rng).draw(start, sweeps)

    def replicates(
        self, space: Neighbourhood, theta: Floats, one: ConditionedPoints, rng: np.random.Generator
    ) -> Array:
        """Other values that one observation could have had. Successive ones may be correlated."""
        # The standard error of a standard error is then 3%.
        return self.draw(space, theta, one[np.zeros(500, np.intp)], None, rng)
