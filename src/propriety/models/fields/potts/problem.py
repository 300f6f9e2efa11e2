"""The objective of a Potts fit: its rows and weights, its penalty and its preconditioner."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.caching import cached_property
from propriety._base.errors import EstimateError, InputError, listing, plural
from propriety._base.limits import free_memory, require_memory
from propriety._base.partitions import InMemory, OnWorkers, Partitions, is_dask, partition
from propriety._base.progress import announce
from propriety._base.types import Floats
from propriety.data.rows import Rows, Weighting
from propriety.data.screening import Screen
from propriety.data.table import Table
from propriety.fitting.cliques import Block
from propriety.fitting.covariance import Variance
from propriety.fitting.objective import Descent, Search
from propriety.fitting.problem import Problem
from propriety.fitting.solvers.lbfgs import over_tiles
from propriety.fitting.solvers.newton import Solution
from propriety.models.fields.potts import text
from propriety.models.fields.potts.alignment import (
    GAP,
    Alignment,
    Spread,
    even_parts,
    sequences_in,
)
from propriety.models.fields.potts.checkpoint import Checkpoint
from propriety.models.fields.potts.layout import PottsLayout
from propriety.models.fields.potts.preconditioner import Deflating, Preconditioner
from propriety.models.fields.potts.result import PottsFit
from propriety.models.fields.potts.scoring import Dense, Sparse
from propriety.models.fields.potts.weights import matches_needed, neighbours
from propriety.rules.base import Rule

if TYPE_CHECKING:
    from propriety.models.fields.potts.model import Potts

_LARGE = 1e6  # Parameters.
_LONG = 20_000_000  # Parameters that take more than a few seconds.
_MODEST = 8e9  # Bytes. Beyond them, the default leaves half of the free memory to other programs.
_SEPARATED = 15.0  # An unpenalised parameter this large stands for infinity.


def _gathered(data: Any) -> tuple[Alignment, int]:
    """The whole alignment, and the number of pieces that workers are to hold, if any are.

    Weights compare every row with every other, and the letters are few beside one gradient.
    """
    if isinstance(data, Spread):
        return data.whole, len(data.pieces)
    if not is_dask(data) and not isinstance(data, Partitions):
        return Alignment.of(data), 0
    source = partition(data)
    pieces = source.collect(sequences_in)
    whole = Alignment.of([row for piece in pieces for row in piece])
    return whole, len(pieces) * isinstance(source, OnWorkers)


def _scorer(blocks: Sequence[Block], single: bool) -> Dense:
    (block,) = blocks
    assert isinstance(block, Dense)
    return Sparse(block.codes, block.rows, block.layout, block.rule) if single else block


def _total(scorer: Dense, theta: Floats) -> tuple[float, Floats]:
    gradient = np.empty_like(theta)
    return scorer.total(theta.copy(), gradient), gradient  # What arrives may be read-only.


def screened(
    model: Potts, alignment: Alignment, weighting: Weighting, table: Table | None = None
) -> Screen:
    """Decide which sequences are used. ``table`` holds any columns that the weighting names."""
    if weighting.cluster is not None or weighting.time is not None:
        raise InputError("Clusters and times change only errors, and a Potts fit has none.")
    if weighting.weight is not None and alignment.weights is not None:
        raise InputError("The alignment has weights already, so leave out weight=.")
    screen = Screen(len(alignment) if table is None else table, weighting)
    screen.remarks += [note for note in alignment.notes if note not in screen.remarks]
    if alignment.weights is not None:
        screen.drop(alignment.weights == 0, "with a weight of 0")
    foreign = alignment.unknown()
    odd = foreign.any(axis=1) & ~screen.gone
    letters = listing(sorted(set(alignment.letters[foreign].tobytes().decode())))
    reason = f"with letters outside the alphabet ({letters})"
    if model.unknown == "drop":
        screen.drop(odd, reason)
    elif odd.any():
        kept = plural(screen.count(odd), "row")
        screen.remarks.append(f"Kept {kept} {reason}, less those letters.")
    return screen


class PottsProblem(Problem[PottsFit]):
    """Too many parameters for Newton's method, and no standard errors under a penalty.

    Attributes:
        rows: The frequencies and sequence weights of the rows that are kept.
        weights: Each row's frequency times its sequence weight; 0 if it is dropped.
        compiled: Whether the fit starts in float32, with the kernels.
        in_blocks: Whether blocks of sites are solved apart.
        reweighted: Whether the sequence weights came from the rows' likeness to each other.
    """

    reweighted = False
    _checkpoint: Checkpoint | None = None

    def __init__(self, model: Potts, data: Any, rule: Rule, weighting: Weighting) -> None:
        self.model, self.rule, table = model, rule, None
        if isinstance(data, Table) or any(
            isinstance(given, str) for given in (weighting.weight, weighting.frequency)
        ):
            described = weighting.columns(table := Table.of(data))
            data = table.select(name for name in table if name not in described)
        self.alignment, self.pieces = alignment, _ = _gathered(data)
        states = alignment.alphabet.replace(GAP, "" if model.gaps == "ignore" else GAP)
        self.layout = layout = PottsLayout(states, tuple(alignment.positions.tolist()))
        if layout.q < 2:
            raise InputError(f"A model needs two or more states, and has only {states}.")
        l2 = 0.2 * (layout.sites - 1) if model.l2_couplings is None else model.l2_couplings
        self.penalties = float(model.l2_fields), float(l2)
        self.unpenalised = not model.l2_fields or (not l2 and layout.pairs > 0)

        screen = screened(model, alignment, weighting, table)
        self.codes = codes = alignment.codes(states)[screen.kept]
        screen.account().require_rows()
        # Loading the kernels takes as long as NumPy does on about this much work.
        small = len(codes) * layout.sites * layout.q + 5 * len(layout) < 2e5
        exact = self.unpenalised or (model.tolerance or 1) < 1e-7
        forced = model.estimator == "blocks"
        if forced and exact:
            raise InputError(
                "Blocks of sites need both penalties above 0, and a tolerance of 1e-7 or more."
            )
        self.compiled = (forced or not small) and not exact and layout.pairs > 0
        self.search: Search = self._search()
        self.in_blocks = self.compiled and (forced or self._short_of_memory())
        if not self.in_blocks:
            self._require_room(self.compiled)
        self.width, self.parameters_per_value, self.few_parameters = layout.sites, 10, _LONG
        self.rows = rows = Rows(self._sequence_weights(screen, not small), screen.rows().frequency)
        self.weights = np.zeros(len(alignment))
        self.weights[screen.kept] = rows.mass

        parts = even_parts(len(codes), self.pieces or 1)
        blocks = [[Dense(codes[part], rows.take(part), layout, rule)] for part in parts]
        start = np.broadcast_to(np.zeros(1, np.float32 if self.compiled else float), len(layout))
        super().__init__(layout, start, InMemory(blocks), screen.account(codes))
        if self.pieces:
            self.blocks = OnWorkers(blocks)
        self.scale = 1.0  # The penalty is set against the effective size, which the weights carry.

    def _search(self) -> Search:
        large = len(self.layout) > _LARGE
        usual = 1e-6 if self.compiled else 1e-13
        if large and not self.unpenalised:
            # A bounded score creeps down in long, flat valleys, where its distance is underrated.
            usual = 5e-4 if self.rule.convex else 5e-5
        return Search(
            tolerance=self.model.tolerance or usual,
            max_iterations=int(self.model.max_iterations),
            # Each remembered step costs passes over memory, and more than three save no steps.
            memory=3 if large else 10,
            single=self.compiled,
            compact=large,
            advice="Raise --l2-couplings, --tolerance or --max-iterations, or use the log rule.",
        )

    def _sequence_weights(self, screen: Screen, compiled: bool) -> Floats:
        """The weight of each kept row: the user's, or 1 over the rows that are like it."""
        rows, identity, sites = screen.rows(), self.model.identity, self.layout.sites
        if self.alignment.weights is not None:
            return np.asarray(self.alignment.weights[screen.kept])
        if screen.weight is not None or identity is None:
            return np.asarray(rows.weight / rows.weight.max())
        counts = neighbours(self.alignment.letters[screen.kept], rows.frequency, identity, compiled)
        if identity < 1 and matches_needed(identity, sites) == sites and counts.max() > 1:
            # Every distinct row would count once, however common, and no frequency would be left.
            screen.remarks.append(
                f"Rows of {plural(sites, 'site')} are too short to reweight at {identity:.0%} "
                "identity, so each has weight 1. With --identity 1, copies count once."
            )
            return rows.weight
        self.reweighted = True
        return 1 / counts

    def _joint_bytes(self, single: bool) -> float:
        memory, sent = self.search.memory, 2 * self.pieces
        vectors = memory + 3 if single and self.search.compact else 2 * memory + 5
        each = 4.0 * (vectors + sent) + 1 if single else 8.0 * (vectors + sent + 8)
        return float(each * len(self.layout) + 16.0 * self.codes.size)

    def _short_of_memory(self) -> bool:
        needed = self._joint_bytes(True)
        if self.model.estimator == "joint" or needed < 2**27:
            return False
        free = free_memory()
        if short := needed > min(free, max(free / 2, _MODEST)):
            announce(text.short_of_memory(needed, free))
        return short

    def _require_room(self, single: bool) -> None:
        require_memory(
            self._joint_bytes(single),
            f"A Potts model of {self.layout.sites:,} sites and {self.layout.q} states",
            "Use --estimator blocks, with both penalties and the default tolerance, or fit fewer "
            "sites: give a focus sequence, or split the alignment into domains.",
        )

    @cached_property
    def penalty(self) -> Floats:  # type: ignore[override]
        """The ridge on each parameter. ``descent`` does without this long vector."""
        fields = self.layout.sites * self.layout.q
        return np.repeat(self.penalties, [fields, len(self.layout) - fields])

    @cached_property
    def counts(self) -> Floats:
        """(sites, q): the summed weight of each state at each site."""
        side, mass = self.layout.q + 1, self.rows.mass
        return np.array([np.bincount(x, mass, side)[:-1] for x in self.codes.T], float)

    def solve(self) -> Solution:
        layout, counts = self.layout, self.counts
        if not counts.any():
            raise InputError("The rows that are left hold none of the alphabet's letters.")
        if not self.model.l2_fields and not counts.all():
            raise EstimateError(
                f"No estimate exists without a penalty on fields: {layout[int(counts.argmin())]} "
                "never occurs. Give --l2-fields above 0."
            )
        with Checkpoint(self.model.checkpoint, self._identity) as self._checkpoint:
            if self.in_blocks:
                from propriety.models.fields.potts.blocks import solve_blocks

                solution = solve_blocks(self, self._checkpoint)
                self.notes.append(text.IN_BLOCKS)
            else:
                solution = super().solve()
        free = layout.split(solution.estimate)[0 if self.penalties[1] else 1]
        if self.unpenalised and np.ptp(free) > _SEPARATED:
            raise EstimateError(
                "No estimate exists without a penalty: some sites predict others perfectly. Give "
                "--l2-fields and --l2-couplings above 0."
            )
        return solution

    def _identity(self) -> list[Any]:
        """All that the estimate depends on. Rules can share a name, so their scores are taken."""
        q, rng = self.layout.q, np.random.default_rng(0)
        probe = self.rule._from_log_weights(np.arange(8 * q) % q, rng.normal(0, 3, (8 * q, q)), 0)
        settings = self.layout, self.penalties, self.search.tolerance, self.in_blocks
        return [settings, self.rule.name, probe.score, self.codes, self.rows.mass]

    def preconditioner(self, scorers: Partitions[Dense], single: bool) -> Preconditioner:
        """The guess at the inverse Hessian that suits these scorers."""
        maker = Deflating if single else Preconditioner
        made = maker(
            self.layout, self.rule, self.counts, float(self.rows.mass.sum()), self.penalties
        )
        if isinstance(made, Deflating):
            made.deflate(lambda vectors: scorers.sum(Sparse.moments, vectors))
        return made

    def descent(self, near: Floats | None, single: bool, restarted: bool) -> Descent:
        """Under any rule the start is the model of independent sites, which needs no pilot fit."""
        if self.compiled and not single:  # Scores near 0 were lost in float32's rounding.
            self._require_room(single)
        scorers, checkpoint = self.blocks.map(_scorer, single), self._checkpoint
        precondition, least = self.preconditioner(scorers, single), math.inf
        start = np.zeros(len(self.layout), np.float32 if single else float)
        if near is not None:
            start[:] = near
        elif checkpoint and checkpoint.restore(start) is not None:
            self.notes.append(text.RESUMED)
        else:
            self.layout.split(start)[0][:] = precondition.fields

        def evaluate(theta: Floats, gradient: Floats) -> float:
            nonlocal least
            if (value := self._evaluate(scorers, theta, gradient)) < least and checkpoint:
                least = value
                checkpoint.keep(theta, [value], f"The objective is down to {value:.7g}.")
            return value

        return Descent(evaluate, start, precondition)

    def _evaluate(self, scorers: Partitions[Dense], theta: Floats, gradient: Floats) -> float:
        """The summed score plus the penalties. Fills in its gradient."""
        if isinstance(scorers, InMemory):
            value = scorers.pieces[0].total(theta, gradient)
        else:
            import dask

            # The parameters travel in the graph, from which a lost worker's task can be redone.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
                parts = scorers.collect(_total, theta.copy())
            value, gradient[:] = 0.0, 0
            for score, part in parts:
                value += score
                gradient += part
        for penalty, values, slopes in zip(
            self.penalties, self.layout.split(theta), self.layout.split(gradient), strict=True
        ):
            value += _penalise(penalty, values.ravel(), slopes.ravel())
        return float(value) if math.isfinite(value) else math.inf

    def covariance(self, solution: Solution, variance: Variance) -> None:
        if variance != "jackknife":  # The default, which nobody need have asked for.
            self.notes.append(
                f"A Potts fit has no standard errors, by the {variance} or otherwise."
            )

    def result(self, **fields: Any) -> PottsFit:
        return PottsFit(
            **fields,
            layout=self.layout,
            reference=self.alignment.reference(self.layout.alphabet),
            alignment=self.alignment,
            weights=self.weights,
            l2_couplings=self.penalties[1],
            tolerance=self.search.tolerance,
            estimator="blocks" if self.in_blocks else "joint",
        )


def _penalise(penalty: float, values: Floats, slopes: Floats) -> float:
    def add(tile: slice) -> float:
        with np.errstate(all="ignore"):
            slopes[tile] += 2 * penalty * values[tile]
            return float(np.einsum("i,i", values[tile], values[tile]))

    return penalty * sum(over_tiles(add, len(values)))
