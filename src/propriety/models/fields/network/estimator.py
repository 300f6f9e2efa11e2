"""From rows of states to an estimate: on a given or a learned graph, with or without gaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from propriety._base.errors import EstimateError
from propriety._base.partitions import InMemory, Partitions
from propriety._base.progress import progress
from propriety._base.types import Floats
from propriety.fitting.matrices import inverse
from propriety.fitting.solvers.newton import Solution
from propriety.models.fields.gibbs import redraw
from propriety.models.fields.network.block import blocks_of
from propriety.models.fields.network.cliques import OBJECTIVES
from propriety.models.fields.network.data import Coded
from propriety.models.fields.network.lasso import Selection, select
from propriety.models.fields.network.layout import NetworkLayout, States
from propriety.models.fields.network.objective import EXACT, NetworkObjective
from propriety.models.fields.network.restriction import Restriction
from propriety.models.fields.network.sites import SiteObjective
from propriety.models.fields.network.tallies import PairTallies, tally
from propriety.models.fields.network.text import NO_ESTIMATE
from propriety.rules.base import Rule

SMALL_CELL = 5
FEWEST_ROWS = 5  # For each coefficient of a conditional; with fewer, noise gets tiny p-values.
_MOST_WARMED = 2000  # Parameters. With more, a product with the inverse Hessian outweighs a pass.
ROUGH = 1e-9  # The tolerance of a refit whose data are themselves a random draw.
_SWEEPS = 10
_FEWEST_REFITS, _MOST_REFITS = 9, 600


@dataclass(frozen=True)
class Estimator:
    """Estimates the parameters of a layout.

    Attributes:
        gamma: EBIC's γ, if the graph is to be learned. Most couplings are then set to 0.
        reduction: Whether to reduce bias; None leaves that to the data.
        small_cell: A cell of a pair's table is small if it is under this.
        bread: The inverse of one row's mean Hessian, if refits can borrow it from a whole fit.
    """

    states: States
    layout: NetworkLayout
    rules: Sequence[Rule]
    gamma: float | None
    combine: str
    cliques: str
    reduction: bool | None
    small_cell: int = SMALL_CELL
    bread: Floats | None = None

    def warmed(self, objective: NetworkObjective, theta: Floats) -> Estimator:
        """This estimator, with the curvature at a fit that its refits will be near."""
        if self.gamma is not None or objective.reduced or len(theta) > _MOST_WARMED:
            return self
        hessian = objective.under_log().totals(theta, 2).hessian
        return replace(self, bread=objective.n * inverse(hessian))

    def tallied(self, piece: Coded) -> PairTallies:
        """The two-way tables of some rows' observed cells."""
        if piece.observed is not None:
            piece = replace(piece, codes=np.where(piece.observed, piece.codes, -1))
        return PairTallies(tally(piece, self.layout), self.layout, self.states)

    def check(self, tallies: PairTallies) -> None:
        """Name what the two-way tables show to be infinite."""
        tallies.require_every_state()
        tallies.require_no_copies(self.layout.adjacent)
        if self.gamma is None and self.reduction is False:
            tallies.require_full_tables(self.layout.adjacent, NO_ESTIMATE)

    def minimum(
        self,
        pieces: Partitions[Coded],
        tallies: PairTallies,
        near: Floats | None = None,
        tolerance: float = EXACT,
        plain: NetworkObjective | None = None,
    ) -> tuple[NetworkObjective, Solution]:
        """The estimate on the given graph, and the objective that it minimises.

        Left to the data, bias is reduced if a pair's table is sparse or the plain estimate does
        not exist. ``plain`` is the objective without reduction, if it has been built already.
        """

        def solved(reduced: bool) -> tuple[NetworkObjective, Solution]:
            objective = plain
            if reduced or objective is None:
                objective = OBJECTIVES[self.cliques](
                    pieces, self.layout, self.rules, tallies, reduced=reduced, tolerance=tolerance
                )
            objective.near, objective.bread = near, self.bread
            return objective, objective.solve()

        if self.reduction is not None:
            return solved(self.reduction)
        sparse = len(tallies.sparse(self.small_cell, self.layout.adjacent)) > 0
        try:
            return solved(sparse)
        except EstimateError as failure:
            if len(tallies.with_empty_cells(self.layout.adjacent)):
                raise
            try:
                return solved(not sparse)
            except EstimateError:
                raise failure from None

    def learn(self, pieces: Partitions[Coded], tallies: PairTallies) -> tuple[Solution, Selection]:
        """Couplings from each variable's lasso path, and the fields that go with them."""
        assert self.gamma is not None
        layout = replace(self.layout, adjacent=self.layout.adjacent & (tallies.together > 0))
        selection = select(
            pieces.map(blocks_of, layout, self.rules), layout, self.rules, self.gamma
        )
        return self._fields(pieces, tallies, selection.couplings(layout, self.combine)), selection

    def _fields(
        self, pieces: Partitions[Coded], tallies: PairTallies, couplings: Floats
    ) -> Solution:
        table = np.zeros((self.layout.height, self.layout.width))
        table[1 : 1 + self.layout.width] = couplings
        held = replace(self.layout, adjacent=np.zeros_like(self.layout.adjacent), fixed=table)
        found = SiteObjective(pieces, held, self.rules, tallies).solve()
        theta = self.layout.parameters(held.table(found.estimate))
        return Solution(theta, found.objective, found.iterations)

    def _refit(
        self, piece: Coded, tallies: PairTallies, near: Floats | None, tolerance: float = ROUGH
    ) -> tuple[Floats, bool]:
        """An estimate from rows that are a random draw, and whether its bias was reduced."""
        pieces = InMemory([piece])
        if self.gamma is not None:
            return self.learn(pieces, tallies)[0].estimate, False
        objective, found = self.minimum(pieces, tallies, near, tolerance)
        return found.estimate, objective.reduced

    def resampled(self, piece: Coded, near: Floats, rng: np.random.Generator) -> Floats:
        """The estimate from one bootstrap sample of the rows."""
        frequency = piece.rows.resample(rng)
        piece = replace(piece, rows=replace(piece.rows, frequency=frequency)).take(frequency > 0)
        return self.again(piece, near, rng)

    def again(
        self, piece: Coded, near: Floats, rng: np.random.Generator, tolerance: float = ROUGH
    ) -> Floats:
        """The estimate from other rows of the same variables, which may lack ordinal states."""
        tallies = self.tallied(piece)
        if fewer := Restriction.of(tallies, self.rules):
            smaller = replace(
                self, states=fewer.states(self.states), layout=fewer.layout, bread=None
            )
            found = smaller.again(fewer.rows(piece), fewer.inward(near), rng, tolerance)
            return fewer.outward(found, near)
        self.check(tallies)
        if piece.codes.min() >= 0:
            return self._refit(piece, tallies, near, tolerance)[0]
        # Monte Carlo error of a fifth of a standard error widens an interval by 2%.
        return self.impute(piece, tallies, rng, near, error=0.2)[1].estimate

    def impute(
        self,
        piece: Coded,
        tallies: PairTallies,
        rng: np.random.Generator,
        near: Floats | None = None,
        error: float = 0.05,
    ) -> tuple[NetworkObjective, Solution]:
        """Draw the missing cells and refit in turn, until the running average settles.

        Only observed cells are scored. If cells are missing at random, whether a cell is observed
        does not depend on its own value, so the estimating equation stays unbiased.
        """
        chain, coupled = Imputation(piece, self.layout, tallies, rng), self.layout.coupled
        rough, history, theta = tallies.rough_errors(self.layout), list[Floats](), near
        with progress("Imputing") as advance:
            for _ in range(_MOST_REFITS):
                theta, reduced = self._refit(chain.fill(theta), tallies, theta)
                history.append(theta)
                if len(history) < _FEWEST_REFITS:
                    continue
                kept = np.array(history[len(history) // 3 :])
                drift = _drift(kept[:, coupled], rough)
                # Edges that come and go make a learned graph's estimates vary far more.
                limit = error * (1 if self.gamma is None else 3)
                typical = np.sqrt((drift**2).sum() / max(np.count_nonzero(drift), 1))
                excess = max(typical, drift.max(initial=0) / 6) / limit
                if excess <= 1:
                    break
                advance(1 / excess**2)
            else:
                name = self.layout.names(self.states)[coupled.start + int(drift.argmax())]
                raise EstimateError(
                    f"The imputation did not settle in {_MOST_REFITS} refits: {name} is still "
                    "moving. Leave out columns that are mostly missing with --exclude (exclude=)."
                )
        theta = kept.mean(axis=0) if self.gamma is None else self._consensus(kept, chain, tallies)
        filled = InMemory([chain.fill(theta)])
        last = SiteObjective(filled, self.layout, self.rules, tallies, reduced=reduced)
        return last, Solution(theta, last.totals(theta, 0).score, len(history))

    def _consensus(self, estimates: Floats, chain: Imputation, tallies: PairTallies) -> Floats:
        """The edges that most refits chose, each at its mean in those, with fields to match."""
        votes = (estimates != 0).sum(axis=0)
        theta = estimates.sum(axis=0) / np.maximum(votes, 1) * (votes > len(estimates) / 2)
        couplings, refits = self.layout.couplings(theta), [theta]
        for _ in range(_FEWEST_REFITS):
            pieces = InMemory([chain.fill(refits[-1])])
            refits.append(self._fields(pieces, tallies, couplings).estimate)
        return np.asarray(np.mean(refits[3:], axis=0))


def _drift(couplings: Floats, errors: Floats) -> Floats:
    """The Monte Carlo error of each mean in standard errors, from the gap between two halves."""
    early, late = (half.mean(axis=0) for half in np.array_split(couplings, 2))
    return np.asarray(np.abs(late - early) / (2 * errors))


class Imputation:
    """The current draw of the missing cells."""

    def __init__(
        self, piece: Coded, layout: NetworkLayout, tallies: PairTallies, rng: np.random.Generator
    ) -> None:
        # Each of the observations that an incomplete row stands for needs a draw of its own.
        copies = np.where(piece.codes.min(axis=1) < 0, piece.rows.frequency, 1).astype(np.int64)
        piece = piece.repeated(copies, "Imputing")
        codes = np.ascontiguousarray(piece.codes)
        self.piece = replace(piece, codes=np.maximum(codes, 0), observed=codes >= 0)
        self.gaps = np.flatnonzero(codes.min(axis=1) < 0)
        self.free, self.layout, self.tallies, self.rng = codes[self.gaps] < 0, layout, tallies, rng

    def fill(self, theta: Floats | None, sweeps: int = _SWEEPS) -> Coded:
        """Draw from the model at ``theta``, or with none from the variables' own distributions."""
        if theta is None:
            theta = np.zeros(self.layout.size)
            theta[: self.layout.field_count] = self.layout.fields_for(self.tallies.log_odds)
        gaps = self.piece.take(self.gaps)
        field = self.layout.distribution(theta, gaps.covariates)
        redraw(field, gaps.codes, sweeps, self.rng, self.free)
        self.piece.codes[self.gaps] = gaps.codes
        return self.piece
