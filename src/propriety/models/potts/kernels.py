"""Compiled loops for the Potts model.

The log-weights of a few sites are a sparse 0/1 matrix (rows by states) times a table of couplings
64 numbers wide, and their gradient is the transposed product. ``add_rows`` does both.

A table has ``q + 1`` rows a site, the last for a letter that is not in the model. Each site's
commonest state is subtracted from its others, so the sparse matrix leaves that state out.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from propriety._core.jit import kernel
from propriety._core.types import Array, Floats, Ints
from propriety.models.potts.layout import WIDTH

_TILE = 64  # Rows whose probabilities are worked out together, within the first-level cache.
F = np.float32
U = np.uint64  # Numba tests every signed index for being negative, which stops vectorisation.


@intrinsic  # type: ignore[untyped-decorator]
def _sum_rows(_: Any, out: Any, first: Any, table: Any, rows: Any, start: Any, stop: Any) -> Any:
    """out = first + table[rows[start:stop]].sum(axis=0), for rows of ``WIDTH`` numbers.

    Numba would keep the running sum in memory. As an LLVM vector it stays in registers, of
    whatever size the processor has.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out_, first_, table_, rows_ = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:4], args, strict=False)
        )
        vector = ir.VectorType(context.get_data_type(table.dtype), WIDTH)
        out_, first_, table_ = (
            builder.bitcast(data, vector.as_pointer()) for data in (out_, first_, table_)
        )
        total = cgutils.alloca_once_value(builder, builder.load(first_, align=4))
        with cgutils.for_range(builder, args[5], start=args[4]) as loop:
            row = builder.zext(builder.load(builder.gep(rows_, [loop.index])), cgutils.intp_t)
            entry = builder.load(builder.gep(table_, [row]), align=4)
            builder.store(builder.fadd(builder.load(total), entry), total)
        builder.store(builder.load(total), out_, align=4)

    return types.void(out, first, table, rows, types.intp, types.intp), build


@intrinsic  # type: ignore[untyped-decorator]
def _transpose(_: Any, out: Any, source: Any) -> Any:
    """out = source.T for 64 x 64 floats, in squares of 16 x 16: four rounds of interleaving."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), 16)
        out_, source_ = (
            builder.bitcast(context.make_array(kind)(context, builder, v).data, vector.as_pointer())
            for kind, v in zip(signature.args, args, strict=True)
        )
        halves = [
            ir.VectorType(cgutils.int32_t, 16)([half + k // 2 + k % 2 * 16 for k in range(16)])
            for half in (0, 8)
        ]

        def square(data: Any, down: Any, across: Any) -> list[Any]:
            corner = builder.gep(data, [builder.add(builder.mul(down, down.type(64)), across)])
            return [builder.gep(corner, [down.type(4 * k)]) for k in range(16)]

        four = cgutils.intp_t(4)
        with cgutils.for_range(builder, four) as i, cgutils.for_range(builder, four) as j:
            rows = [builder.load(row, align=4) for row in square(source_, i.index, j.index)]
            for _round in range(4):
                pairs = zip(rows[:8], rows[8:], strict=True)
                rows = [builder.shuffle_vector(a, b, half) for a, b in pairs for half in halves]
            for row, place in zip(rows, square(out_, j.index, i.index), strict=True):
                builder.store(row, place, align=4)

    return types.void(out, source), build


@kernel
def add_rows(out: Floats, first: Floats, table: Floats, starts: Ints, rows: Ints) -> None:
    """out = first + a sparse 0/1 matrix times table. ``first`` is one row, or one for each."""
    step = 1 if len(first) > 1 else 0
    for k in range(len(starts) - 1):
        _sum_rows(out[k], first[k * step], table, rows, starts[k], starts[k + 1])


@kernel
def index_rows(codes: Ints, common: Ints, q: int, by_row: Any, by_state: Any) -> None:
    """Fill the starts and entries of the sparse matrix and of its transpose, in zeroed arrays.

    The transpose has one more row, which sums over every sequence.
    """
    (row_starts, states), (state_starts, rows) = by_row, by_state
    n, sites = codes.shape
    count = 0
    for s in range(n):
        for j in range(sites):
            states[count] = j * (q + 1) + codes[s, j]
            count += codes[s, j] != common[j]
        row_starts[s + 1] = count
    # Each state's start runs one place ahead, so that filling it leaves it at its end.
    for k in range(count):
        state_starts[states[k] + 2] += 1
    for k in range(2, len(state_starts)):
        state_starts[k] += state_starts[k - 1]
    for s in range(n):
        rows[count + s] = s
        for k in range(row_starts[s], row_starts[s + 1]):
            rows[state_starts[states[k] + 1]] = s
            state_starts[states[k] + 1] += 1
    state_starts[-1] = count + n


@kernel
def _pair(i: int, j: int, sites: int) -> int:
    return i * (2 * sites - i - 3) // 2 + j - 1


@kernel
def fill_table(
    table: Floats, fields: Floats, couplings: Floats, common: Ints, start: int, stop: int
) -> None:
    """The table of sites start..stop. Its last row is for a sequence of the commonest states."""
    sites, q = fields.shape
    base, usual = table[-1], np.zeros(WIDTH, table.dtype)
    for c in range(WIDTH):
        base[c] = fields[start + c // q, c % q] if c < (stop - start) * q else 0
    for j in range(sites):
        rows = table[j * (q + 1) : (j + 1) * (q + 1)]
        for b in range(q + 1):
            for c in range(WIDTH):
                rows[b, c] = 0
        for i in range(start, stop):
            if i != j:
                block, left = couplings[_pair(min(i, j), max(i, j), sites)], U((i - start) * q)
                for b in range(U(q)):
                    for a in range(U(q)):
                        rows[b, left + a] = block[a, b] if i < j else block[b, a]
        for c in range(WIDTH):
            usual[c] = rows[common[j], c]
            base[c] += usual[c]
        for b in range(q + 1):
            for c in range(WIDTH):
                rows[b, c] -= usual[c]


@kernel
def empty_table(
    table: Floats, fields: Floats, upper: Floats, lower: Floats, common: Ints, start: int, stop: int
) -> None:
    """The transpose of ``fill_table``. A pair's first site fills ``upper``, its last ``lower``."""
    sites, q = fields.shape
    usual = np.zeros(WIDTH, table.dtype)
    for c in range((stop - start) * q):
        fields[start + c // q, c % q] = table[-1, c]
    for j in range(sites):
        rows = table[j * (q + 1) : (j + 1) * (q + 1)]
        for c in range(WIDTH):
            usual[c] = table[-1, c]
        for b in range(q + 1):
            for c in range(WIDTH):
                usual[c] -= rows[b, c]
        for c in range(WIDTH):
            rows[common[j], c] = usual[c]
        for i in range(start, stop):
            left = U((i - start) * q)
            if i < j:
                block = upper[_pair(i, j, sites)]
                for a in range(U(q)):
                    for b in range(U(q)):
                        block[a, b] = rows[b, left + a]
            elif i > j:
                block = lower[_pair(j, i, sites)]
                for b in range(U(q)):
                    for a in range(U(q)):
                        block[b, a] = rows[b, left + a]


@kernel
def _exp(x: Any) -> Any:
    """exp(x) for x ≤ 0, to float32's accuracy, in operations that vectorise. NaN stays NaN."""
    t = (F(-87) if x < F(-87) else x) * F(1.4426950408889634)
    whole = np.floor(t + F(0.5))
    r = (t - whole) * F(0.6931471805599453)
    series = F(1 / 24) + r * (F(1 / 120) + r * (F(1 / 720) + r * F(1 / 5040)))
    series = F(1) + r * (F(1) + r * (F(0.5) + r * (F(1 / 6) + r * series)))
    return series * np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(F)


@kernel
def slopes(
    logits: Floats, codes: Array, mass: Floats, q: int, brier: bool, first: Floats, second: Floats
) -> None:
    """Replace log-weights by the gradient of the weighted log score, or of Σ (p - y)².

    ``codes`` and ``mass`` are (sites, rows), in whole tiles. The log score is ``log(second) -
    first``, and the sum of squares is ``first``. Each tile is transposed, so that every inner loop
    runs along the rows, however few the states.
    """
    tile, work = np.empty((WIDTH, _TILE), F), np.empty((5, _TILE), F)
    for start in range(0, len(logits), _TILE):
        _transpose(tile, logits[start:])
        for i in range(len(codes)):
            site, seen, weight = tile[i * q : (i + 1) * q], codes[i, start:], mass[i, start:]
            one, two = first[i, start:], second[i, start:]
            for s in range(_TILE):  # The largest log-weight, the observed one, Σw and Σw².
                work[0, s], work[1, s], work[2, s], work[3, s] = site[0, s], 0, 0, 0
                work[4, s] = seen[s]
            for a in range(q):
                for s in range(_TILE):
                    x = site[a, s]
                    work[0, s] = x if x > work[0, s] else work[0, s]
                    work[1, s] += x * F(work[4, s] == F(a))
            for a in range(q):
                for s in range(_TILE):
                    site[a, s] = x = _exp(site[a, s] - work[0, s])
                    work[2, s] += x
                    work[3, s] += x * x
            for s in range(_TILE):
                one[s], two[s] = work[1, s] - work[0, s], work[2, s]
                work[2, s] = F(1) / work[2, s]
            if not brier:
                for a in range(q):
                    for s in range(_TILE):
                        site[a, s] = weight[s] * (site[a, s] * work[2, s] - F(work[4, s] == F(a)))
                continue
            for s in range(_TILE):
                p, squares = _exp(one[s]) * work[2, s], work[3, s] * work[2, s] * work[2, s]
                one[s], work[0, s] = squares - p - p + F(1), p - squares
            for a in range(q):
                for s in range(_TILE):
                    p = site[a, s] * work[2, s]
                    site[a, s] = F(2) * weight[s] * p * (p + work[0, s] - F(work[4, s] == F(a)))
        _transpose(logits[start:], tile)


@kernel
def count_neighbours(
    columns: Array, frequency: Floats, least: int, start: int, stop: int
) -> Floats:
    """Each row's neighbours, counted over the pairs whose earlier row is in start..stop.

    ``columns`` is (sites, rows). Neighbours match in ``least`` sites or more.
    """
    (sites, n), span = columns.shape, 512
    counts, few, matches = np.zeros(n), np.empty(span, np.uint8), np.empty(span, np.int32)
    for left in range(start, n, span):
        width = min(span, n - left)
        for s in range(start, stop):
            for t in range(span):
                matches[t] = 0
            for group in range(0, sites, 255):  # As many as a byte can count.
                for t in range(span):
                    few[t] = 0
                for j in range(group, min(group + 255, sites)):
                    letter, others = columns[j, s], columns[j, left:]
                    for t in range(width):
                        few[t] += others[t] == letter
                for t in range(span):
                    matches[t] += few[t]
            for t in range(max(s - left, 0), width):
                if matches[t] >= least:
                    counts[s] += frequency[left + t]
                    counts[left + t] += frequency[s] * (left + t != s)
    return counts
