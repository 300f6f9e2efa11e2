"""Blocks of sites solved apart, for alignments whose joint fit is too large for memory.

Each site i is regressed on all the others, with couplings W_ij of its own:

    minimise  Σ_rows weight·S(x_i, P(· | the rest)) + λ_h Σ h_i² + (λ_J / 2) Σ_j W_ij².

The penalty is halved because each pair is now held twice. Then J_ij = (W_ij + W_jiᵀ) / 2, and the
fields are set so that each site's log-weights keep their mean over the rows. No site's minimum
depends on another's, so a block is simply as many sites as the kernels take at once.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from propriety._base.files import os_errors
from propriety._base.limits import free_memory, require_memory, thread_count
from propriety._base.partitions import InMemory, OnWorkers
from propriety._base.progress import progress
from propriety._base.threads import chunks, parallel_map, serial_blas
from propriety._base.types import Floats
from propriety.fitting.solvers.lbfgs import lbfgs
from propriety.fitting.solvers.newton import Solution
from propriety.models.fields.potts.checkpoint import Checkpoint
from propriety.models.fields.potts.layout import WIDTH, PottsLayout
from propriety.models.fields.potts.preconditioner import Deflating
from propriety.models.fields.potts.scoring import Sparse, aligned

if TYPE_CHECKING:
    from propriety.models.fields.potts.problem import PottsProblem

F = np.float32
_TABLES = 20  # The tables' worth of memory that solving one block takes.
# The curvature assumed away from the principal components, as a share of the last of them. Values
# from 0.15 to 0.5 took about as many steps, on a real family and on a simulated one.
_BULK = 0.15


class Regressions:
    """What every block's regressions share, and all that a worker needs.

    A block's parameters are a matrix with a column for each state of its sites. It has a row for
    each state of every site, and a last row for the log-weights of the mean sequence. Rows and
    columns are both rotated to the eigenvectors of their site's covariance. That leaves the
    penalty as it is, and makes the Hessian diagonal apart from a few principal components.
    """

    def __init__(self, problem: PottsProblem) -> None:
        layout = self.layout = problem.layout
        self.scorer = Sparse(problem.codes, problem.rows, layout, problem.rule)
        self.search, self.penalties = problem.search, problem.penalties
        guess = problem.preconditioner(InMemory([self.scorer]), True)
        assert isinstance(guess, Deflating)
        self.shares, self.start = problem.counts / guess.size, guess.fields
        self.curvature, self.turn = np.linalg.eigh(guess.hessian)
        self.basis, self.mean = guess.basis.astype(F), guess.mean.ravel().astype(F)
        self.spread = (_BULK * guess.level * guess.spread).ravel().astype(F)
        self.axes, self.excess = guess.axes.reshape(len(self.mean), -1).astype(F), guess.excess
        # The kernels' tables are relative to each site's commonest state; see ``fill_table``.
        states = np.pad(self.basis, [(0, 0), (0, 1), (0, 0)])
        usual = states[np.arange(layout.sites), self.scorer.common]
        self.to_table, self.to_usual = states - usual[:, None], usual.ravel() - self.mean

    @serial_blas()
    def solve(self, sites: slice) -> Solution:
        """The minimum, as (sites·q + 1, the block's sites·q): W, and then the mean log-weights."""
        (length, q), search = self.start.shape, self.search
        width = (sites.stop - sites.start) * q
        turn = np.zeros((WIDTH, WIDTH), F)  # From the parameters' columns to states.
        for k, own in enumerate(self.turn[sites]):
            turn[k * q : (k + 1) * q, k * q : (k + 1) * q] = own
        start = np.zeros((length * q + 1, WIDTH), F)
        start[-1] = self.start[sites].ravel() @ turn[:width]
        # A conserved site's score is near 0. Its error matters only beside a typical site's.
        floor = 0.1 * float(self.curvature.sum()) * width / (length * q)
        found = lbfgs(
            self._objective(sites, turn, floor),
            start.ravel(),
            self._preconditioner(sites),
            tolerance=search.tolerance,
            max_iterations=search.max_iterations,
            memory=2 if search.compact else search.memory,
            advice=search.advice,
            compact=search.compact,
            quiet=True,
        )
        estimate = found.estimate.reshape(-1, WIDTH) @ turn[:width].T
        estimate[:-1] = (self.basis @ estimate[:-1].reshape(length, q, -1)).reshape(-1, width)
        return Solution(estimate, found.objective - floor, found.iterations)

    def _objective(
        self, sites: slice, turn: Floats, floor: float
    ) -> Callable[[Floats, Floats], float]:
        (length, q), (on_fields, on_couplings) = self.start.shape, self.penalties
        table = aligned(length * (q + 1) + 1, WIDTH)
        shape = length, -1, WIDTH

        @np.errstate(all="ignore")
        def objective(theta: Floats, gradient: Floats) -> float:
            point, slopes = theta.reshape(-1, WIDTH), gradient.reshape(-1, WIDTH)
            couplings, scores = point[:-1], [floor]
            np.matmul(self.to_table, couplings.reshape(shape), out=table[:-1].reshape(shape))
            to_base = np.stack([self.to_usual, -self.mean])
            base = point[-1] + to_base @ couplings
            table[-1], fields = base[0], base[1].copy()

            def change(batch: Any, products: Floats) -> None:
                logits = np.matmul(products, turn.T, out=aligned(*products.shape))
                scores.append(self.scorer.slopes(logits, batch, sites))
                np.matmul(logits, turn, out=products)

            sums = self.scorer.there_and_back(table, change)
            base[:] = sums[-1], 2 * on_fields * fields
            slopes[-1], squares = base.sum(axis=0), 0.0
            for part in chunks(length, 64):  # Small enough to stay in the cache.
                rows = slice(part.start * q, part.stop * q)
                back = self.to_table[part].transpose(0, 2, 1)
                np.matmul(
                    back, sums[:-1].reshape(shape)[part], out=slopes[:-1].reshape(shape)[part]
                )
                slopes[rows] += to_base[:, rows].T @ base
                slopes[rows] += on_couplings * couplings[rows]
                squares += float(np.vdot(couplings[rows], couplings[rows]))
            return sum(scores) + on_fields * float(fields @ fields) + on_couplings / 2 * squares

        return objective

    def _preconditioner(self, sites: slice) -> Callable[[Floats], Floats]:
        """D^-½ (I - U·diag(cut)·Uᵀ) D^-½ on each column, for the diagonal D and components U."""
        curvature = np.zeros(WIDTH, F)
        curvature[: self.curvature[sites].size] = self.curvature[sites].ravel()
        from_data = np.outer(self.spread, curvature)
        root = 1 / np.sqrt(from_data + F(self.penalties[1]))
        # A component is steep only so far as the data, and not the penalty, curve its column.
        share = (self.axes**2).T @ (from_data * root**2)
        cut = (1 - 1 / (1 + (self.excess[:, None] / (2 * _BULK) - 1) * share)).astype(F)
        q = self.layout.q
        root[sites.start * q : sites.stop * q] *= 1 - np.equal.outer(
            np.arange((sites.stop - sites.start) * q) // q, np.arange(WIDTH) // q
        )  # No step couples a site to itself.

        def precondition(gradient: Floats) -> Floats:
            slopes = gradient.reshape(-1, WIDTH)
            out = np.empty_like(slopes)
            along = cut * (self.axes.T @ np.multiply(slopes[:-1], root, out=out[:-1]))
            for rows in chunks(len(root), 1024):
                out[rows] -= self.axes[rows] @ along
                out[rows] *= root[rows]
            out[-1] = slopes[-1] / (curvature + 2 * self.penalties[0])
            return out.ravel()

        return precondition


def solve_blocks(problem: PottsProblem, checkpoint: Checkpoint) -> Solution:
    """Solve a few blocks at a time, here or on Dask's workers, and average them as they arrive."""
    layout, workers = problem.layout, problem.pieces or thread_count()
    working = 4.0 * WIDTH * layout.sites * layout.q * (_TABLES + 8) * workers
    working += 24.0 * problem.codes.size
    require_memory(working, f"Blocks of {layout.sites:,} sites", "Set PROPRIETY_THREADS lower.")
    estimate = _zeros(len(layout), working, checkpoint)
    regressions, blocks = Regressions(problem), chunks(layout.sites, WIDTH // layout.q)
    solve = _on_workers(regressions) if problem.pieces else _here(regressions)
    done, objective, iterations = checkpoint.restore(estimate) or (0, 0.0, 0)
    with progress("Fitting blocks of sites") as advance:
        while some := blocks[int(done) : int(done) + 8 * workers]:
            advance(done / len(blocks))
            for sites, found in zip(some, solve(some), strict=True):
                _add(estimate, layout, sites, found.estimate)
                objective += found.objective
                iterations = max(iterations, found.iterations)
            if (done := done + len(some)) < len(blocks):
                status = f"{some[-1].stop:,} of {layout.sites:,} sites are fitted."
                checkpoint.keep(estimate, [done, objective, iterations], status)
    (fields, couplings), shares = layout.split(estimate), regressions.shares.astype(F)
    for i in range(layout.sites - 1):
        fields[i] -= (couplings[layout.after(i)] @ shares[i + 1 :, :, None]).sum(axis=0)[:, 0]
        fields[i + 1 :] -= shares[i] @ couplings[layout.after(i)]
    return Solution(estimate, objective, int(iterations))


def _fits_in_memory(size: int, working: float) -> bool:
    return 4 * size < 2**27 or 5 * size + working < free_memory()


def _zeros(size: int, working: float, checkpoint: Checkpoint) -> Floats:
    """Room for the estimate: in memory, or else in a mapped file that has no name."""
    if _fits_in_memory(size, working):
        return np.zeros(size, F)
    with os_errors("hold the couplings in", checkpoint.folder):
        checkpoint.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=checkpoint.folder) as file:
            for part in chunks(4 * size, 2**24):  # A full disk fails here, not in a mapped write.
                file.write(bytes(part.stop - part.start))
            file.flush()
            return np.asarray(np.memmap(file, F, "r+", shape=size))


def _here(regressions: Regressions) -> Callable[[list[slice]], list[Solution]]:
    return lambda blocks: parallel_map(regressions.solve, blocks)


def _on_workers(regressions: Regressions) -> Callable[[list[slice]], list[Solution]]:
    """The rows are sent once. After that a task takes a slice, and returns its couplings."""
    import dask

    delayed: Any = dask.delayed  # type: ignore[attr-defined]
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        held = delayed(regressions, traverse=False).persist()
    return lambda blocks: OnWorkers(delayed((held, sites)) for sites in blocks).collect(_solve)


def _solve(task: tuple[Regressions, slice]) -> Solution:
    return task[0].solve(task[1])


def _add(estimate: Floats, layout: PottsLayout, sites: slice, found: Floats) -> None:
    """Add half of a block's couplings to the estimate. The fields take its mean log-weights."""
    (fields, couplings), q = layout.split(estimate), layout.q
    fields[sites] = found[-1].reshape(-1, q)
    halves = found[:-1].reshape(layout.sites, q, -1, q) / 2
    for k, i in enumerate(range(sites.start, sites.stop)):
        earlier = np.arange(i)
        couplings[earlier * (2 * layout.sites - earlier - 3) // 2 + i - 1] += halves[:i, :, k]
        couplings[layout.after(i)] += halves[i + 1 :, :, k].transpose(0, 2, 1)
