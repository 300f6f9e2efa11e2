"""Fitting a count model: blocks, starting values, and the reasons that a fit can fail."""

from __future__ import annotations

import contextlib
import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import EstimateError, InputError, ProprietyError
from propriety._base.limits import require_memory
from propriety._base.partitions import Partitions
from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Floats
from propriety.data.rows import Rows
from propriety.data.screening import Account
from propriety.fitting.cliques import Totals
from propriety.fitting.covariance import Covariance, Variance
from propriety.fitting.minimise import minimise
from propriety.fitting.objective import Objective
from propriety.fitting.problem import Problem
from propriety.fitting.solvers.newton import (
    NoMinimumError,
    SeparationError,
    Solution,
    UnboundedError,
)
from propriety.fitting.units import FEWEST_UNITS
from propriety.local.additive_rule import AdditiveRule
from propriety.models.counts import text
from propriety.models.counts.blocks import (
    CountBlock,
    PairBlock,
    PairCliques,
    Scoring,
    count_block,
    is_likelihood,
    row_count,
    starting_values,
)
from propriety.models.counts.checking import CountCheck, checked, unchecked
from propriety.models.counts.covariates import Covariates
from propriety.models.counts.degenerate import explained, mended, stuck_groups
from propriety.models.counts.families import ComPoisson, Family, Poisson, Predictors
from propriety.models.counts.frequencies import sketch, tally
from propriety.models.counts.geometric_edge import minimise_with_nu
from propriety.models.counts.levels import Profile
from propriety.models.counts.negative_binomial import PoissonLimitError, minimise_with_size
from propriety.models.counts.reading import CountLayout, Screened
from propriety.models.counts.result import CountFit
from propriety.models.counts.unbounded import falling_direction
from propriety.models.counts.whole import WholeClique
from propriety.models.counts.zeros import OwnZeros
from propriety.rules.binary import Power
from propriety.rules.categorical import log

_BLOCK_CELLS = 2**18  # A block's design stays near the processor's cache.
_FEW_ROWS, _MANY_ROWS = 5000, 100_000
_MOST_SUMMED = 2e7  # Rows times counts, beyond which a family of the user's own is not summed.


class CountProblem(Problem[CountFit]):
    """The summed score of screened rows.

    Attributes:
        summed: Whether the family is the user's own, so that its sums may be too long.
        may_use_pairs: Whether pairs may then stand in for the likelihood.
        coded: Whether the blocks hold a large factor as codes, which only a ``Profile`` can fit.
        at_limit: Whether the size went to infinity, so that the family has become Poisson.
    """

    blocks: Partitions[Sequence[CountBlock]]  # type: ignore[assignment]
    summed = may_use_pairs = at_limit = False
    profile: Profile | None = None

    def __init__(
        self,
        family: Family,
        scoring: Scoring,
        layout: CountLayout,
        pieces: Partitions[Screened],
        account: Account,
    ) -> None:
        self.family, self.scoring, self.layout, self.pieces = family, scoring, layout, pieces
        self.account, self.convex = account, scoring.rule.convex
        self.linear = not isinstance(family, OwnZeros)
        large, names = layout.designs[0].large_factor, _parameter_names(layout, family)
        self.coded = large is not None
        blocks = pieces.map(_blocks, layout, family, scoring)
        super().__init__(names, np.zeros(len(names)), blocks, account)  # type: ignore[arg-type]
        first = starting_values(blocks.sum(_least_squares))
        extras = zip(layout.designs[1:], family.extras.values(), strict=True)
        self.start = np.concatenate(
            [
                np.insert(first, large.start, np.zeros(large.size)) if large else first,
                *(start * (np.array(design.names) == "Intercept") for design, start in extras),
            ]
        )
        if not self.convex:
            self.expand()

    def expand(self) -> None:
        """Write out the columns of a large factor, as the general path needs them."""
        if self.coded:
            self.blocks, self.coded = self.blocks.map(_expanded, len(self.names)), False

    def totals(self, theta: Floats, order: int) -> Totals:
        self.expand()
        return super().totals(theta, order)

    @cached_property
    def observed(self) -> Floats:
        """(2, distinct): each valid count, and its mass."""
        return tally(*np.hstack(self.pieces.collect(_tallied)))

    def prepare_check(self) -> None:
        """Make ready for ``fit.check()``.

        The residuals of pairs are skewed, so a small sample that lacks the rare ones understates
        their variance and would reject too often. The variance then comes from ``replicates``.
        """
        self.expand()
        pairs = isinstance(self.scoring, PairCliques)
        self.simulated = pairs and not self.dependent and 3 * FEWEST_UNITS <= self.n <= _FEW_ROWS

    def replicates(self, theta: Floats) -> list[CountBlock]:
        pieces: list[list[CountBlock]] = self.blocks.collect(list)
        blocks = (block for piece in pieces for block in piece)
        return [x.scattered(theta, self.scale) for x in blocks if isinstance(x, PairBlock)]

    def _under(self, scoring: Scoring) -> CountProblem:
        twin = copy.copy(self)
        twin.scoring, twin.blocks, twin.convex = scoring, self.blocks.map(_under, scoring), True
        return twin

    def under_log(self) -> CountProblem:
        return self._under(self.scoring.under_log())

    def inspect_pilot(self, pilot: Solution) -> None:
        rule, settled = self.scoring.rule, False
        parts = rule.parts if isinstance(rule, AdditiveRule) else ()
        if self.family.linear and len(parts) == 1 and isinstance(parts[0], Power):
            assert pilot.hessian is not None
            direction, settled = falling_direction(self.blocks, np.linalg.inv(pilot.hessian))
            if direction is not None:
                raise UnboundedError(text.unbounded(rule.name))
        if not settled:
            self.notes.append(text.NOT_CONVEX)

    def solve(self) -> Solution:
        if isinstance(self.family, OwnZeros) and self.observed[0, 0] > 0:
            raise EstimateError(text.NO_ZEROS)
        if isinstance(self.family, OwnZeros) and self.observed[0, -1] == 1:
            raise EstimateError(text.ONLY_ONES)
        if self.near is not None and len(self.near) < len(self.start):
            self._become_poisson()  # This is a resample of counts that were at that limit.
        try:
            solution = self._with_fallback() if self.summed else self._minimum()
        except PoissonLimitError:
            if self.near is not None:  # A resample must have the whole sample's parameters.
                raise
            self._become_poisson()
            return self.solve()
        except NoMinimumError as error:
            raise explained(self, error) from None
        self._require_distribution(solution.estimate)
        return solution

    def _minimise(self, objective: Objective) -> Solution:
        base = self.family.base if isinstance(self.family, OwnZeros) else self.family
        if type(base) is ComPoisson and self.is_likelihood:
            mean = max(np.average(self.observed[0], weights=self.observed[1]), 1e-3)
            constant = None if self.coded else _constant(self.layout.designs[0].names)
            return minimise_with_nu(objective, float(mean), constant)
        if not self.family.has_size:
            return minimise(objective)
        # Beyond this size, the variance exceeds Poisson's by under 0.1%, and by far less than the
        # data could show. The mean count is weighted by count, as the information is.
        counts, mass = self.observed
        typical = max(counts**2 @ mass / max(counts @ mass, 1e-300), 1.0)
        return minimise_with_size(objective, typical * max(1e3, 10 * np.sqrt(self.n)))

    def _minimum(self) -> Solution:
        if self.coded and (large := self.layout.designs[0].large_factor):
            columns = slice(large.start, large.start + large.size)
            profile = Profile(self, self.blocks, self.scale, columns)
            try:
                if self.near is None:
                    profile.centre()
                if profile.names:
                    found = self._minimise(profile)
                else:
                    found = Solution(profile.start, profile.totals(profile.start, 2).score, 1)
                if np.isfinite(found.objective):
                    self.profile = profile
                    return replace(found, estimate=profile.whole(found.estimate), hessian=None)
            except (NoMinimumError, InputError):
                pass
            if groups := stuck_groups(self):
                raise SeparationError(text.stuck_groups(groups))
            self.expand()
        elif self.near is None and self.convex and self.blocks.sum(row_count) > _MANY_ROWS:
            with contextlib.suppress(ProprietyError):
                return self._from_a_sample()
        return self._minimise(self)

    def _from_a_sample(self) -> Solution:
        """The minimum, from that of every 16th row, which spares about half the passes."""
        few, every = copy.copy(self), copy.copy(self)
        few.blocks = self.blocks.map(_thinned)
        rough = self._minimise(few)
        every.start = rough.estimate
        found = self._minimise(every)
        # A start far from some rows would have loosened the solver's tolerance, and shows in this.
        if found.iterations > 6:
            every.start = found.estimate
            found = self._minimise(every)
        return found

    def _with_fallback(self) -> Solution:
        """For a family of the user's own: the fit on pairs, and from there that on all counts."""
        self.expand()
        if isinstance(self.scoring, PairCliques):
            return minimise(self)
        pairs = self._under(PairCliques.of(log))
        try:
            found = minimise(pairs)
        except NoMinimumError:
            if self._improper(self.start):
                raise
            return minimise(self)
        if self.may_use_pairs and not self._summable(found.estimate):
            self.scoring, self.blocks = pairs.scoring, pairs.blocks
            self.notes.append(text.NOT_SUMMED)
            return found
        if self._improper(self.start):
            self._require_distribution(found.estimate)
        if not self._improper(found.estimate):
            self.start = found.estimate
        return minimise(self)

    def _summable(self, theta: Floats) -> bool:
        """Whether the rows' distributions can be summed in good time, by trying a few."""
        rows = self._sketch(theta)
        if self.blocks.sum(row_count) * self.observed[0, -1] > _MOST_SUMMED:
            return False
        few = rows[np.argsort(rows[:, 0])[np.linspace(0, len(rows) - 1, 5).astype(int)]]
        at = Predictors(few[:, :-3], few[:, -3])
        with np.errstate(all="ignore"):
            return bool(
                np.isfinite(WholeClique(log).scores(self.family, few[:, -2], at, 0)[0]).all()
            )

    def _become_poisson(self) -> None:
        family = self.family
        family = replace(family, base=Poisson()) if isinstance(family, OwnZeros) else Poisson()
        layout = replace(self.layout, designs=self.layout.designs[:-1])
        limit = CountProblem(family, self.scoring, layout, self.pieces, self.account)
        vars(self).update(vars(limit), at_limit=True)
        self.notes.append(text.POISSON_LIMIT)

    def _improper(self, theta: Floats) -> list[Predictors]:
        return [x for part in self.blocks.collect(_improper, theta) for x in part]

    def _require_distribution(self, theta: Floats) -> None:
        if found := self._improper(theta):
            at = Predictors(*(np.concatenate(side) for side in zip(*found, strict=True)))
            why = self.family.why_improper(at)
            raise EstimateError(text.leaves_the_model(self.family.name, why))

    @property
    def is_likelihood(self) -> bool:
        """Whether the score is minus the log-likelihood, apart from a constant."""
        return is_likelihood(self.family, self.scoring)

    def covariance(self, solution: Solution, variance: Variance) -> Covariance | None:
        found = self._covariance(solution, variance)
        if found and self.family.has_size and found.df is not None and found.df[-1] > 0:
            # All rows bear on the size alike, though their curvatures in it are very noisy.
            found.df[-1] = np.nanmax(found.df)
        return found

    def _covariance(self, solution: Solution, variance: Variance) -> Covariance | None:
        if self.profile is not None:
            self.require_matrices()
            quick = not self.dependent and self.profile.covariance(
                solution.estimate, self.n, variance == "jackknife"
            )
            if quick:
                self.notes += [text.exact_rows("the other rows or the model")] * quick[1]
                return quick[0]
            solution = replace(solution, hessian=self.totals(solution.estimate, 2).hessian)
        found = super().covariance(solution, variance)
        if found is None or self.dependent:
            return found
        assert solution.hessian is not None
        return mended(self, found, solution.hessian)

    def _sketch(self, theta: Floats) -> Floats:
        """The predictors, trials, count and mass of a few rows that stand for all."""
        parts = self.blocks.collect(_sketched, theta)
        return sketch(np.vstack([each for part in parts for each in part]))

    def _checked(self, theta: Floats, rows: Floats) -> CountCheck:
        held = self.scoring.holds(self.observed[0])
        used = self.observed[:, held] * [[1], [self.scale]]
        if self.summed and not self._summable(theta):
            return unchecked(used)
        found = checked(self.blocks, self.scoring, self.family, theta, used, self.scale)
        if not found.faults or not held.all() or not self.scoring.holds(np.zeros(1))[0]:
            return found
        at = Predictors(rows[:, :-3], rows[:, -3])
        return found.with_misses(self.family, at, rows[:, -2], rows[:, -1])

    def result(self, **fields: Any) -> CountFit:
        theta, log_likelihood = fields["estimate"], None
        if isinstance(self.scoring, PairCliques):
            fields["rule"] = self.scoring.rule
        if self.at_limit:
            fields["model"] = replace(fields["model"], family="poisson")
        if self.is_likelihood:
            log_likelihood = -fields["objective"]
            if isinstance(self.scoring, PairCliques):
                log_likelihood = -self.scale * self.blocks.sum(_minus_log_likelihood, theta)
        rows = self._sketch(theta)
        return CountFit(
            **fields,
            layout=self.layout,
            observed=self.observed,
            sketch=np.delete(rows, -2, axis=1),
            log_likelihood=log_likelihood,
            adequacy=self._checked(theta, rows),
            at_limit=self.at_limit,
        )


def _parameter_names(layout: CountLayout, family: Family) -> tuple[str, ...]:
    names = list(layout.designs[0].names)
    for extra, design in zip(family.extras, layout.designs[1:], strict=True):
        named = design.sources or (extra == "zero" and isinstance(family, OwnZeros))
        names += [f"{extra}:{name}" for name in design.names] if named else [extra]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two parameters would be called {repeated[0]!r}. Rename that column.")
    return tuple(names)


def _constant(names: Sequence[str]) -> Floats:
    """Coefficients of 1 for the intercept, or if there is none for the levels that stand for it."""
    marks = [x == "Intercept" if "Intercept" in names else "[" in x and ":" not in x for x in names]
    return np.array(marks, float)


def _tallied(piece: Screened) -> Floats:
    y, mass = piece.y, piece.rows.mass
    parts = parallel_map(lambda rows: tally(y[rows], mass[rows]), chunks(len(y), _BLOCK_CELLS))
    return np.hstack([np.empty((2, 0)), *parts])


def _blocks(
    piece: Screened, layout: CountLayout, family: Family, scoring: Scoring
) -> Sequence[CountBlock]:
    width, size = sum(len(design.names) for design in layout.designs), len(piece.y)
    width -= large.size if (large := layout.designs[0].large_factor) else 0
    require_memory(8.0 * size * (width + 20), f"A design of {size:,} by {width:,}")

    # Labels are matched to levels in Python, so that is done once for all the blocks.
    codes = layout.designs[0].level_codes(piece.table) if large and size else None

    def block(part: slice) -> CountBlock:
        used = piece.used[part]
        rows = part if used.all() else part.start + np.flatnonzero(used)
        covariates = layout.covariates(
            piece.table.take(rows), coded=True, codes=None if codes is None else codes[rows]
        )
        return count_block(scoring, family, piece.y[rows], covariates, piece.rows.take(rows))

    # A coded factor's jackknife holds several copies of a block's design at once.
    parts = chunks(size, max(_BLOCK_CELLS // max(width, 12 if large else 8), 4096))
    return parallel_map(block, [part for part in parts if piece.used[part].any()])


def _expanded(blocks: Sequence[CountBlock], width: int) -> Sequence[CountBlock]:
    size = row_count(blocks)
    require_memory(8.0 * size * (width + 20), f"A design of {size:,} by {width:,}")
    return [block.expanded(part) for block in blocks for part in chunks(len(block.y), 4096)]


def _thinned(blocks: Sequence[CountBlock]) -> Sequence[CountBlock]:
    """Every 16th row, gathered into blocks that are large enough to be worth a call."""
    thinned, part = [], slice(None, None, 16)
    for group in (blocks[some] for some in chunks(len(blocks), 8)):
        y = np.concatenate([block.y[part] for block in group])
        given = Covariates.joined([block.covariates.take(part).expanded() for block in group])
        mass = np.concatenate([block.rows.take(part).mass for block in group])
        rows = Rows(mass, np.ones(len(y)))
        thinned.append(count_block(group[0].scoring, group[0].family, y, given, rows))
    return thinned


def _minus_log_likelihood(blocks: Sequence[CountBlock], theta: Floats) -> float:
    return float(sum(x.rows.mass @ x.row_scores(theta) for x in _under(blocks, WholeClique(log))))


def _under(blocks: Sequence[CountBlock], scoring: Scoring) -> Sequence[CountBlock]:
    return [count_block(scoring, b.family, b.y, b.covariates, b.rows) for b in blocks]


def _least_squares(blocks: Sequence[CountBlock]) -> Any:
    return sum(parallel_map(CountBlock.least_squares, blocks))


def _improper(blocks: Sequence[CountBlock], theta: Floats) -> list[Predictors]:
    """A few of the rows that have no distribution."""

    def one(block: CountBlock) -> Predictors:
        at = block.covariates.predictors(theta)
        return at.take(np.flatnonzero(block.family.improper(at))[:10])

    return [at for at in parallel_map(one, blocks) if len(at.trials)]


def _sketched(blocks: Sequence[CountBlock], theta: Floats) -> list[Floats]:
    def one(block: CountBlock) -> Floats:
        at = block.covariates.predictors(theta)
        return sketch(np.column_stack([at.values, at.trials, block.y, block.rows.mass]))

    return parallel_map(one, blocks)
