"""A rule summed over every site's conditional distribution, with its gradient.

A code of q marks a letter that is not in the model. Its site is not scored in that row, and it adds
nothing to the log-weights of the other sites.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from propriety._base.threads import chunks, parallel_map
from propriety._base.types import Array, Floats
from propriety.data.rows import Rows
from propriety.fitting.cliques import Block, Cliques, Totals
from propriety.models.fields.family import FieldBlock
from propriety.models.fields.potts.alignment import even_parts
from propriety.models.fields.potts.layout import WIDTH, PottsLayout
from propriety.models.fields.potts.terms import Terms
from propriety.rules.base import NOT_ASKED, Rule

_ROWS = 4096  # A megabyte of log-weights, which stays in a core's own cache.
_BAND = 2500  # Rows of a table or of log-weights that stay there while the other streams past.


def scored(rule: Rule, codes: Array, logits: Floats, order: int) -> tuple[Floats, Floats]:
    """Each site's score and its gradient in the log-weights; both 0 where the letter is missing."""
    q = logits.shape[-1]
    with np.errstate(all="ignore"):  # The solver steps back from overflow.
        outcome = np.minimum(codes, q - 1).astype(np.intp)
        score, slopes, _ = rule._from_log_weights(outcome, logits.astype(float), order)
    present = codes < q
    return np.where(present, score, 0), np.where(present[..., None], slopes, 0) if order else slopes


class Dense(Block):
    """Sequences, whose score and gradient come from matrix products in float64.

    With indicators X and slopes G of the score in the log-weights, the gradient in the square of
    couplings is XᵀG + GᵀX. It needs no compiling, and so suits small inputs.
    """

    def __init__(self, codes: Array, rows: Rows, layout: PottsLayout, rule: Rule) -> None:
        super().__init__(rows)
        self.codes, self.layout, self.rule = codes, layout, rule

    def cliques(self, theta: Floats, order: int) -> Iterator[Cliques]:
        if order:  # A site's Jacobian has sites·q² columns, so only small models can afford it.
            general = FieldBlock(self.layout.family(), self.codes, self.rows, self.rule)
            yield from general.cliques(theta, order)
            return
        first = 0
        for codes, log_weights in self.layout.field(theta.astype(float)).log_weights(self.codes):
            known = codes < self.layout.q
            rows = first + np.nonzero(known)[0]
            yield Cliques(self.rule, codes[known].astype(np.intp), log_weights[known], rows=rows)
            first += len(codes)

    def totals(self, theta: Floats, order: int) -> Totals:
        if order > 1:
            return super().totals(theta, order)
        gradient = np.empty_like(theta)
        return Totals(self.total(theta, gradient), gradient if order else NOT_ASKED, NOT_ASKED)

    def total(self, theta: Floats, gradient: Floats) -> float:
        """The weighted sum of the rows' scores. Fills in its gradient."""
        field, total, mass = self.layout.field(theta), 0.0, self.rows.mass
        by_field, by_coupling = self.layout.split(gradient)
        products, by_field[:] = np.zeros_like(field.couplings), 0
        with np.errstate(all="ignore"):
            for part in chunks(len(self.codes), max(1, 2**21 // by_field.size)):
                x = field.features.design(self.codes[part])
                logits = field.fields + (x @ field.couplings).reshape(-1, *by_field.shape)
                scores, slopes = scored(self.rule, self.codes[part], logits, 1)
                slopes *= mass[part, None, None]
                total += float(mass[part] @ scores.sum(axis=1))
                by_field += slopes.sum(axis=0)
                products += x.T @ slopes.reshape(len(x), -1)
            by_coupling[:] = self.layout.upper(products + products.T)
        return total


def aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line; a load across two takes twice as long."""
    size = math.prod(shape)
    raw = np.empty(size + 16, np.float32)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + size].reshape(shape)


def _banded(starts: Array, entries: Array, columns: int) -> tuple[Array, Array, int]:
    """A sparse matrix cut into bands of columns, so that what each band multiplies stays in cache.

    Returns each row's start in each band, the entries counted from their band's first column, and
    the columns in a band.
    """
    entries, rows = entries[: starts[-1]], len(starts) - 1
    if columns <= _ROWS:
        return starts[None], entries, columns
    bands = round(columns / _BAND)
    span = -(-columns // bands)
    band, within = (x.astype(np.uint16) for x in np.divmod(entries, 2 * span))
    cells = np.repeat(np.arange(rows), np.diff(starts)) + band * np.intp(rows)
    ends = np.append(0, np.bincount(cells, minlength=bands * rows).cumsum())
    places = np.add.outer(rows * np.arange(bands), np.arange(rows + 1))
    return ends[places], within[np.argsort(band, kind="stable")], span


class _Batch:
    """Some rows, as a sparse matrix of their less common states and its transpose.

    Rows of the commonest states, with no weight, pad them to a multiple of ``WIDTH``.
    """

    def __init__(self, codes: Array, weights: Floats, common: Array, q: int) -> None:
        from propriety.models.fields.potts.sparse_kernels import find_parents, index_rows

        extra = -len(codes) % WIDTH
        codes = np.vstack([codes, np.tile(common, (extra, 1))])
        self.weights = np.append(weights, np.zeros(extra)).astype(np.float32)
        (n, sites), count = codes.shape, int((codes != common).sum())
        size = sites * (q + 1)
        kind: Any = np.uint16 if size <= 2**15 else np.uint32
        by_row = np.zeros(n + 1, np.intp), np.zeros(count + 1, kind)
        by_state = np.zeros(size + 2, np.intp), np.zeros(count + n, kind)
        self.codes, self.parents = np.ascontiguousarray(codes.T), np.empty(n, np.intp)
        parallel_map(
            lambda part: find_parents(self.parents, self.codes, part.start, part.stop),
            chunks(n, 256),
        )
        index_rows(codes, common, self.parents, q, by_row, by_state)
        self.by_row, self.by_state = _banded(*by_row, size), _banded(*by_state, n)
        self.mass = np.where(self.codes < q, self.weights, np.float32(0))


class Sparse(Dense):
    """The sums of ``Dense`` by compiled kernels in float32, a few sites to a task."""

    def __init__(self, codes: Array, rows: Rows, layout: PottsLayout, rule: Rule) -> None:
        super().__init__(codes, rows, layout, rule)
        weights, self.terms = rows.mass, Terms.of(rule, layout.q)
        self.common = np.array([np.bincount(column).argmax() for column in codes.T], np.uint8)
        # A long table is banded anyway, and in a larger batch a row finds a closer parent.
        most = _ROWS * (4 if layout.sites * (layout.q + 1) > 2 * _ROWS else 1)
        self.batches = parallel_map(
            lambda part: _Batch(codes[part], weights[part], self.common, layout.q),
            even_parts(len(codes), -(-len(codes) // most)),
        )

    def totals(self, theta: Floats, order: int) -> Totals:
        return super().totals(theta if order > 1 else theta.astype(np.float32), order)

    def total(self, theta: Floats, gradient: Floats) -> float:
        from propriety.models.fields.potts import kernels

        layout, common = self.layout, self.common
        (fields, couplings), (by_field, upper) = layout.split(theta), layout.split(gradient)
        lower = np.empty_like(upper)

        def task(sites: slice) -> float:
            table, scores = aligned(layout.sites * (layout.q + 1) + 1, WIDTH), list[float]()
            kernels.fill_table(table, fields, couplings, common, sites.start, sites.stop)
            sums = self.there_and_back(
                table, lambda batch, logits: scores.append(self.slopes(logits, batch, sites))
            )
            kernels.empty_table(sums, by_field, upper, lower, common, sites.start, sites.stop)
            return sum(scores)

        total = sum(parallel_map(task, chunks(layout.sites, WIDTH // layout.q)))
        add = np.errstate(all="ignore")(np.add)
        parallel_map(
            lambda part: add(upper[part], lower[part], upper[part]), chunks(len(upper), 2048)
        )
        return total

    def moments(self, vectors: Floats) -> Floats:
        """Σ weight·x·x' times at most ``WIDTH`` vectors (sites, q, k), for indicators x."""
        (sites, q, k), own = vectors.shape, (np.arange(len(vectors)), self.common)
        table = np.zeros((sites * (q + 1) + 1, WIDTH), np.float32)
        rows = table[:-1].reshape(sites, q + 1, WIDTH)
        rows[:, :q, :k] = vectors
        table[-1] = rows[own].sum(axis=0)
        rows -= rows[own][:, None]
        sums = self.there_and_back(table, lambda b, x: np.multiply(x, b.weights[:, None], out=x))
        rows = sums[:-1].reshape(rows.shape)
        rows[own] = sums[-1] - rows.sum(axis=1)
        return rows[:, :q, :k]

    def there_and_back(self, table: Floats, change: Callable[[_Batch, Floats], object]) -> Floats:
        """Multiply the rows by a table, change the products in place, and multiply back."""
        from propriety.models.fields.potts import kernels

        first: Floats = np.zeros((1, WIDTH), np.float32)
        # After the last product the table is spent, and reusing it spares the cache.
        sums = table if len(self.batches) == 1 else aligned(*table.shape)
        for batch in self.batches:
            products = aligned(len(batch.weights), WIDTH)
            kernels.multiply(products, table, batch.parents, *batch.by_row)
            change(batch, products)
            kernels.multiply_back(sums, first, products, batch.parents, *batch.by_state)
            first = sums
        return sums

    def slopes(self, logits: Floats, batch: _Batch, sites: slice) -> float:
        """Replace these sites' log-weights by the gradient of their score, and return it."""
        from propriety.models.fields.potts import kernels

        q, codes, mass = self.layout.q, batch.codes[sites], batch.mass[sites]
        with np.errstate(all="ignore"):
            if (terms := self.terms) is not None and terms.covers(logits):
                out = np.empty((2, *mass.shape), np.float32)
                kernels.slopes(logits, codes, mass, q, terms.mix, terms.table, out)
                scores = out[0] + terms.mix[0] * np.log(out[1]) if terms.mix[0] else out[0]
                return float((mass * scores).sum(dtype=float))
            used = logits[:, : len(codes) * q]
            scores, slopes = scored(self.rule, codes.T, used.reshape(len(used), -1, q), 1)
            held = mass.T > 0
            used[:] = np.where(held[..., None], slopes * mass.T[..., None], 0).reshape(used.shape)
            return float((mass.T[held] * scores[held]).sum())
