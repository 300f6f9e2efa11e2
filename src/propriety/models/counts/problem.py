"""Fitting a count model: blocks, starting values, and the reasons that a fit can fail."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.errors import EstimateError, InputError
from propriety._base.partitions import Partitions
from propriety._base.threads import chunks, parallel_map, require_memory
from propriety._base.types import Floats
from propriety.data.screening import Account
from propriety.fitting.covariance import Covariance, Variance
from propriety.fitting.minimise import minimise
from propriety.fitting.problem import Problem
from propriety.fitting.solvers.newton import (
    NoMinimumError,
    SeparationError,
    Solution,
    UnboundedError,
)
from propriety.local.additive_rule import AdditiveRule
from propriety.models.counts import text
from propriety.models.counts.blocks import (
    CountBlock,
    PairCliques,
    Scoring,
    count_block,
    is_likelihood,
    starting_values,
)
from propriety.models.counts.families import ComPoisson, Family, Predictors
from propriety.models.counts.frequencies import sketch, tally
from propriety.models.counts.groups import Ends, ends, stuck
from propriety.models.counts.reading import CountLayout, Screened
from propriety.models.counts.result import CountFit
from propriety.models.counts.unbounded import falling_direction
from propriety.models.counts.whole import WholeClique
from propriety.rules.binary import Power
from propriety.rules.categorical import log

_BLOCK_CELLS = 2**18  # A block's design stays near the processor's cache.


class CountProblem(Problem[CountFit]):
    """The summed score of screened rows."""

    blocks: Partitions[Sequence[CountBlock]]  # type: ignore[assignment]

    def __init__(
        self,
        family: Family,
        scoring: Scoring,
        layout: CountLayout,
        pieces: Partitions[Screened],
        account: Account,
    ) -> None:
        self.family, self.scoring, self.layout, self.pieces = family, scoring, layout, pieces
        self.convex = scoring.rule.convex
        names, blocks = (
            _parameter_names(layout, family),
            pieces.map(_blocks, layout, family, scoring),
        )
        super().__init__(names, np.zeros(len(names)), blocks, account)  # type: ignore[arg-type]
        extras = zip(layout.designs[1:], family.extras.values(), strict=True)
        self.start = np.concatenate(
            [
                starting_values(blocks.sum(_least_squares)),
                *(start * (np.array(design.names) == "Intercept") for design, start in extras),
            ]
        )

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
        try:
            if isinstance(self.scoring, WholeClique) and self._improper(self.start):
                # Weights with no finite sum still have ratios, so pairs can find a proper start.
                self.start = minimise(self._under(PairCliques.of(log))).estimate
                self._require_distribution(self.start)
            solution = minimise(self)
        except NoMinimumError as error:
            raise self._explained(error) from None
        self._require_distribution(solution.estimate)
        return solution

    def _explained(self, error: NoMinimumError) -> NoMinimumError:
        """The error in terms of the counts, if they show why a parameter has no limit."""
        if groups := stuck(self.pieces.collect(_ends, self.layout, self.scoring)):
            return type(error)(text.stuck_groups(groups), error.parameters)
        if not isinstance(self.family, ComPoisson):
            return error
        own = self.names[len(self.layout.designs[0].names) :]
        if isinstance(error, SeparationError) and set(own) & set(error.parameters):
            words = text.dispersion_without_minimum(error.parameters, True, not self.family.linear)
            return SeparationError(words, error.parameters)
        if type(error) is NoMinimumError and self.is_likelihood and self.family.linear:
            # This score is convex, so it can stall only where the weights cease to have a sum.
            return NoMinimumError(text.dispersion_without_minimum(own, False, True), own)
        return error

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
        """The covariance, mended where a row has a parameter to itself and leaves no residual."""
        found = super().covariance(solution, variance)
        if found is None or self.dependent:
            return found
        assert solution.hessian is not None
        root = np.linalg.cholesky(solution.hessian)
        # Measured against the inverse Hessian, these variances are 1 for a true likelihood.
        spreads, axes = np.linalg.eigh(root.T @ found.matrix @ root)
        blind = spreads < max(1e-9 * spreads[-1], 1e-18)
        if not blind.any():
            self.notes += [text.FEW_ROWS] * (variance == "sandwich" and self.n < 10 * len(spreads))
            return found
        sources = {} if blind.all() else {float(spreads[~blind].mean()): "the other rows"}
        sources |= {1.0: f"the {self.family.name} model"} if self.is_likelihood else {}
        stand_in = max(sources, default=0.0)
        self.notes.append(text.exact_rows(sources.get(stand_in)))
        if not sources:
            return None
        half = np.linalg.solve(root.T, axes) * np.sqrt(np.where(blind, stand_in, spreads))
        matrix, optimism = half @ half.T, (found.optimism or 0.0) + stand_in * int(blind.sum())
        if blind.all():
            return Covariance(matrix, optimism, method="model")
        if (df := found.df) is not None:
            # By Satterthwaite's formula, since the stand-in rests on all the other rows.
            own = np.maximum(np.diag(found.matrix) / np.diag(matrix), 1e-6)
            df = np.minimum(df / own**2, np.maximum(df, self.n - len(spreads)))
        return Covariance(matrix, optimism, df, found.method)

    def result(self, **fields: Any) -> CountFit:
        parts = self.blocks.collect(_sketched, fields["estimate"])
        if isinstance(self.scoring, PairCliques):
            fields["rule"] = self.scoring.rule
        return CountFit(
            **fields,
            layout=self.layout,
            observed=tally(*np.hstack(self.pieces.collect(_tallied))),
            sketch=sketch(np.vstack([each for part in parts for each in part])),
        )


def _parameter_names(layout: CountLayout, family: Family) -> tuple[str, ...]:
    names = list(layout.designs[0].names)
    for extra, design in zip(family.extras, layout.designs[1:], strict=True):
        names += [f"{extra}:{name}" for name in design.names] if design.sources else [extra]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two parameters would be called {repeated[0]!r}. Rename that column.")
    return tuple(names)


def _tallied(piece: Screened) -> Floats:
    y, mass = piece.y, piece.rows.mass
    parts = parallel_map(lambda rows: tally(y[rows], mass[rows]), chunks(len(y), _BLOCK_CELLS))
    return np.hstack([np.empty((2, 0)), *parts])


def _blocks(
    piece: Screened, layout: CountLayout, family: Family, scoring: Scoring
) -> Sequence[CountBlock]:
    width, size = sum(len(design.names) for design in layout.designs), len(piece.y)
    require_memory(8.0 * size * (width + 20), f"A design of {size:,} by {width:,}")

    def block(part: slice) -> CountBlock:
        used = piece.used[part]
        rows = part if used.all() else part.start + np.flatnonzero(used)
        covariates = layout.covariates(piece.table.take(rows))
        return count_block(scoring, family, piece.y[rows], covariates, piece.rows.take(rows))

    parts = chunks(size, max(_BLOCK_CELLS // max(width, 8), 4096))
    return parallel_map(block, [part for part in parts if piece.used[part].any()])


def _under(blocks: Sequence[CountBlock], scoring: Scoring) -> Sequence[CountBlock]:
    return [count_block(scoring, b.family, b.y, b.covariates, b.rows) for b in blocks]


def _least_squares(blocks: Sequence[CountBlock]) -> Any:
    return sum(block.least_squares() for block in blocks)


def _ends(piece: Screened, layout: CountLayout, scoring: Scoring) -> Ends:
    table, y = piece.table.take(piece.used), piece.y[piece.used]
    mass = piece.rows.frequency[piece.used]
    return ends(layout.designs[0], scoring, table, y, layout.largest(table), mass)


def _improper(blocks: Sequence[CountBlock], theta: Floats) -> list[Predictors]:
    """A few of the rows that have no distribution."""
    found = []
    for block in blocks:
        at = block.covariates.predictors(theta)
        if (bad := np.flatnonzero(block.family.improper(at))).size:
            found.append(at.take(bad[:10]))
    return found


def _sketched(blocks: Sequence[CountBlock], theta: Floats) -> list[Floats]:
    def one(block: CountBlock) -> Floats:
        at = block.covariates.predictors(theta)
        return sketch(np.column_stack([at.values, at.trials, block.rows.mass]))

    return parallel_map(one, blocks)
