"""Fitting a count model: blocks, starting values, and the reasons that a fit can fail."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from propriety._base.errors import EstimateError, InputError, listing, plural
from propriety._base.partitions import Partitions
from propriety._base.threads import chunks, parallel_map, require_memory
from propriety._base.types import Floats
from propriety.data.formula.design import EVERY
from propriety.data.screening import Account
from propriety.fitting.objective import Problem
from propriety.fitting.solvers.newton import (
    NoMinimumError,
    SeparationError,
    Solution,
    UnboundedError,
    newton,
)
from propriety.local.pair_rule import PairRule, pair
from propriety.models.counts.blocks import (
    CountBlock,
    PairCliques,
    Scoring,
    count_block,
    starting_values,
)
from propriety.models.counts.families import ComPoisson, Family, Poisson, Predictors
from propriety.models.counts.frequencies import sketch, tally
from propriety.models.counts.groups import Ends, ends, stuck
from propriety.models.counts.reading import CountLayout, Screened
from propriety.models.counts.result import CountFit
from propriety.models.counts.unbounded import falling_direction
from propriety.rules.binary import Power
from propriety.rules.categorical import log

_BLOCK_CELLS = 2**18  # A block's design stays near the processor's cache.


class CountProblem(Problem[CountFit]):
    """The summed pair score of screened rows."""

    def __init__(
        self,
        family: Family,
        scoring: Scoring,
        layout: CountLayout,
        pieces: Partitions[Screened],
        account: Account,
    ) -> None:
        self.family, self.scoring, self.layout, self.pieces = family, scoring, layout, pieces
        self.rule = scoring.rule
        self.observed = tally(*np.hstack(pieces.collect(_tallied)))
        self.count_blocks = pieces.map(_blocks, layout, family, scoring)
        names = _parameter_names(layout, family)
        super().__init__(names, np.zeros(len(names)), self.count_blocks, account.reasons)  # type: ignore[arg-type]
        self.notes[:0] = account.remarks
        extras = zip(layout.designs[1:], family.extras.values(), strict=True)
        self.start = np.concatenate(
            [
                starting_values(self.count_blocks.sum(_least_squares)),
                *(start * (np.array(design.names) == "Intercept") for design, start in extras),
            ]
        )

    def solve(self) -> Solution:
        try:
            if not self.rule.convex:
                self.start = self._pilot()
            solution = super().solve()
        except NoMinimumError as error:
            raise self._explained(error) from None
        self._require_distribution(solution.estimate)
        return solution

    def _pilot(self) -> Floats:
        """A rule that is not convex starts from the log rule's fit, if its score has a minimum."""
        rule = PairRule(log, 0.0, weight=self.rule.neighbourhood.weight)  # type: ignore[attr-defined]
        own, self.blocks = self.blocks, self.count_blocks.map(_under, PairCliques(rule))
        pilot = newton(self.totals, self.start, self.names)
        self.blocks, settled = own, False
        if (
            self.family.linear
            and len(self.rule.parts) == 1
            and isinstance(self.rule.parts[0], Power)
        ):
            assert pilot.hessian is not None
            direction, settled = falling_direction(self.count_blocks, np.linalg.inv(pilot.hessian))
            if direction is not None:
                raise UnboundedError(
                    f"No estimate exists: on these data the {self.rule.name} score is unbounded "
                    "below, so any minimum is only local. Use log, or power:M with M from 0 to 1."
                )
        if not settled:
            self.notes.append(
                "This rule's score is not convex. The estimate is the minimum reached from the log "
                "rule's, and lower scores may exist."
            )
        return pilot.estimate

    def _explained(self, error: NoMinimumError) -> NoMinimumError:
        """The error, naming any groups whose counts drive their parameter to infinity."""
        named = [
            f"{group.name} ({plural(group.size, 'row')}, all at the "
            f"{'smallest' if group.lower else 'largest'} count in use)"
            for group in stuck(self.pieces.collect(_ends, self.layout, self.scoring))
        ]
        if named:
            advice = " Merge such a group with another, or leave it out."
            return type(error)(
                f"No estimate exists, since a parameter goes to infinity for {listing(named)}."
                + ("" if named[0].startswith(EVERY) else advice),
                error.parameters,
            )
        dispersed = any(name == "nu" or name.startswith("log(nu)") for name in error.parameters)
        if dispersed and isinstance(self.family, ComPoisson) and isinstance(error, SeparationError):
            cause = "take only one or two neighbouring values, given the covariates"
            if not self.family.linear:
                cause += ", or are more dispersed than any COM-Poisson distribution"
            return SeparationError(
                "No estimate exists, because the fit leaves the COM-Poisson model: the score has "
                f"no minimum along {listing(error.parameters)}. Some counts {cause}. Simplify the "
                "model, or use another family.",
                error.parameters,
            )
        return error

    def sandwich(self, solution: Solution) -> tuple[Floats, float] | None:
        """The sandwich, mended where a row has a parameter to itself and so leaves no residual."""
        found = super().sandwich(solution)
        if found is None or self.clustered:
            return found
        assert solution.hessian is not None
        root = np.linalg.cholesky(solution.hessian)
        # Measured against the inverse Hessian, these variances are 1 for a true likelihood.
        spreads, axes = np.linalg.eigh(root.T @ found[0] @ root)
        blind = spreads < max(1e-9 * spreads[-1], 1e-18)
        if not blind.any():
            if self.n < 10 * len(spreads):
                self.notes.append(
                    "With under 10 observations a parameter, standard errors tend to be too small."
                )
            return found
        exact = "Some rows are fitted exactly, so show nothing of their own variance. "
        stand_ins = [] if blind.all() else [spreads[~blind].mean()]
        if self.family == Poisson() and self.rule.name == pair(Poisson.default_rule).name:
            stand_ins.append(1.0)
        if not stand_ins:
            self.notes.append(exact + "There are no standard errors.")
            return None
        source = "the Poisson model" if max(stand_ins) == 1 else "the other rows"
        self.notes.append(exact + f"The standard errors take it from {source}.")
        spreads[blind] = max(stand_ins)
        half = np.linalg.solve(root.T, axes) * np.sqrt(spreads)
        return half @ half.T, float(spreads.sum())

    def _require_distribution(self, theta: Floats) -> None:
        found = [x for part in self.count_blocks.collect(_improper, theta) for x in part]
        if found:
            at = Predictors(*(np.concatenate(side) for side in zip(*found, strict=True)))
            raise EstimateError(
                f"No estimate exists, because the fit leaves the {self.family.name} model: "
                f"{self.family.why_improper(at)}"
            )

    def result(self, **fields: Any) -> CountFit:
        parts = self.count_blocks.collect(_sketched, fields["estimate"])
        fields["rule"] = self.rule
        return CountFit(
            **fields,
            layout=self.layout,
            observed=self.observed,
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
