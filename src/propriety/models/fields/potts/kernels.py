"""Compiled loops for the Potts model's gradient and preconditioner, in float32.

The log-weights of a few sites are a sparse matrix (rows by states; see ``sparse_kernels``) times a
table of couplings ``WIDTH`` numbers wide, and their gradient is the transposed product. A table has
q + 1 rows a site, the last for a letter that is not in the model.

The intrinsics work on LLVM's own vector types, which it maps to the processor's registers. They
share a file with their callers because Numba's cache would miss an edit made elsewhere.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from propriety._base.jit import kernel
from propriety._base.types import Array, Floats, Ints
from propriety.models.fields.potts.layout import SIDE, STEPS, WIDTH

_TILE = WIDTH  # Rows whose probabilities are worked out together, within the first-level cache.
# The rows of the work space in ``slopes``: the largest and the observed log-weight, the observed
# state, Σw (later 1/Σw) and Σw², the score, and the parts of its gradient.
_TOP, _OWN, _SEEN, _TOTAL, _SQUARES, _SCORE = range(6)
_ALPHA, _SHIFT, _OWN_SLOPE, _ERROR, _SLOPE, _WORK = range(6, 12)
F = np.float32
_intrinsic: Callable[[Any], Callable[..., None]] = intrinsic  # Callers omit the first argument.


def _arrays(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    pairs = zip(signature.args, args, strict=True)
    return [context.make_array(t)(context, builder, x) for t, x in pairs if hasattr(t, "ndim")]


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(one, one, ir.VectorType(cgutils.int32_t, lanes)(None))


def _add_product(builder: Any, total: Any, factor: Any, vector: Any) -> None:
    term = builder.fmul(_splat(builder, factor, vector.type.count), vector, flags=["contract"])
    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)


@_intrinsic
def _sum_rows(_: Any, out: Any, first: Any, table: Any, entries: Any) -> Any:
    """out = first + the table's rows, row r added for an entry 2r and subtracted for 2r + 1.

    Numba would keep the running sum in memory; here it stays in registers.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        *floats, index = _arrays(context, builder, signature, args)
        vector, intp = ir.VectorType(ir.FloatType(), WIDTH), cgutils.intp_t
        out_, first_, table_ = (builder.bitcast(a.data, vector.as_pointer()) for a in floats)
        signs = cgutils.global_constant(builder, ".signs", ir.ArrayType(vector.element, 2)([1, -1]))
        total = cgutils.alloca_once_value(builder, builder.load(first_, align=4))
        with cgutils.for_range(builder, index.nitems) as loop:
            entry = builder.zext(builder.load(builder.gep(index.data, [loop.index])), intp)
            row = builder.load(builder.gep(table_, [builder.lshr(entry, intp(1))]), align=4)
            sign = builder.load(builder.gep(signs, [intp(0), builder.and_(entry, intp(1))]))
            _add_product(builder, total, sign, row)
        builder.store(builder.load(total), out_, align=4)

    return types.void(out, first, table, entries), build


@_intrinsic
def _copy(_: Any, out: Any, left: Any, source: Any, start: Any, q: Any) -> Any:
    """out[:q, left : left + q] = source[:q, start : start + q], a masked vector a row."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, word = ir.VectorType(ir.FloatType(), SIDE), cgutils.int32_t
        count = _splat(builder, builder.trunc(args[4], word), SIDE)
        mask = builder.icmp_signed("<", count.type(list(range(SIDE))), count)

        def masked(name: str, returns: Any, *given: Any) -> Any:
            kind = ir.FunctionType(returns, [value.type for value in given])
            name = f"llvm.masked.{name}.v{SIDE}f32.p0"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)

        arrays = _arrays(context, builder, signature, args)
        with cgutils.for_range(builder, args[4]) as loop:
            there, here = (
                cgutils.pointer_add(
                    builder,
                    builder.gep(array.data, [column]),
                    builder.mul(loop.index, builder.extract_value(array.strides, 0)),
                )
                for array, column in zip(arrays, (args[1], args[3]), strict=True)
            )
            row = masked("load", vector, here, word(4), mask, vector(None))
            masked("store", ir.VoidType(), row, there, word(4), mask)

    return types.void(out, types.intp, source, types.intp, types.intp), build


@_intrinsic
def _transpose(_: Any, out: Any, source: Any, side: Any) -> Any:
    """out = source.T for matrices of this side, 16 x 16 at a time, by interleaving four times."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, intp = ir.VectorType(ir.FloatType(), 16), cgutils.intp_t
        out_, source_ = _arrays(context, builder, signature, args)
        halves = [
            ir.VectorType(cgutils.int32_t, 16)([half + k // 2 + k % 2 * 16 for k in range(16)])
            for half in (0, 8)
        ]
        count = builder.lshr(args[2], intp(4))

        def square(array: Any, down: Any, across: Any) -> list[Any]:
            data = builder.bitcast(array.data, vector.as_pointer())
            corner = builder.gep(data, [builder.add(builder.mul(down, args[2]), across)])
            return [builder.gep(corner, [builder.mul(count, intp(k))]) for k in range(16)]

        with cgutils.for_range(builder, count) as i, cgutils.for_range(builder, count) as j:
            rows = [builder.load(row, align=4) for row in square(source_, i.index, j.index)]
            for _round in range(4):
                pairs = zip(rows[:8], rows[8:], strict=True)
                rows = [builder.shuffle_vector(a, b, half) for a, b in pairs for half in halves]
            for row, place in zip(rows, square(out_, j.index, i.index), strict=True):
                builder.store(row, place, align=4)

    return types.void(out, source, types.intp), build


@_intrinsic
def _product(_: Any, out: Any, first: Any, left: Any, right: Any, rows: Any, inner: Any) -> Any:
    """out[:rows] = first[:rows] + left[:rows, :inner] @ right[:inner], ``SIDE`` columns wide.

    ``left`` may be strided. Rows are summed four at a time, so their number is rounded up.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        arrays = _arrays(context, builder, signature, args)
        vector, intp = ir.VectorType(ir.FloatType(), SIDE), cgutils.intp_t
        out_, first_, _, right_ = (builder.bitcast(a.data, vector.as_pointer()) for a in arrays)
        down, across = cgutils.unpack_tuple(builder, arrays[2].strides)
        sums = [cgutils.alloca_once(builder, vector) for _ in range(4)]
        with cgutils.for_range_slice(builder, intp(0), args[4], intp(4)) as (top, _):
            four = [(builder.add(top, intp(k)), total) for k, total in enumerate(sums)]
            for row, total in four:
                builder.store(builder.load(builder.gep(first_, [row]), align=4), total)
            with cgutils.for_range(builder, args[5]) as loop:
                entries = builder.load(builder.gep(right_, [loop.index]), align=4)
                for row, total in four:
                    offset = builder.add(builder.mul(row, down), builder.mul(loop.index, across))
                    factor = builder.load(cgutils.pointer_add(builder, arrays[2].data, offset))
                    _add_product(builder, total, factor, entries)
            for row, total in four:
                builder.store(builder.load(total), builder.gep(out_, [row]), align=4)

    return types.void(out, first, left, right, types.intp, types.intp), build


@kernel
def _zeros(rows: int, columns: int) -> Floats:
    """A matrix that starts on a cache line; Numba's own start on half of one."""
    raw = np.zeros(rows * columns + 16, F)
    start = -np.int64(raw.ctypes.data) % 64 // 4
    return raw[start : start + rows * columns].reshape(rows, columns)


@kernel
def multiply(
    out: Floats, table: Floats, parents: Ints, starts: Ints, entries: Ints, span: int
) -> None:
    """out = the rows' indicators times the table, each found from its parent's.

    The sparse matrix is as ``scoring._banded`` gives it.
    """
    zero, whole = _zeros(1, WIDTH)[0], len(starts) == 1
    for band in range(len(starts)):
        rows, at = table[band * span :], starts[band]
        for s in range(len(parents)):
            if band:
                first = out[s]
            else:
                first = table[-1] if parents[s] < 0 else out[parents[s]] if whole else zero
            _sum_rows(out[s], first, rows, entries[at[s] : at[s + 1]])
    for s in range(0 if whole else len(parents)):
        if parents[s] >= 0:
            above, own = out[parents[s]], out[s]
            for c in range(WIDTH):
                own[c] += above[c]


@kernel
def multiply_back(
    out: Floats,
    first: Floats,
    values: Floats,
    parents: Ints,
    starts: Ints,
    entries: Ints,
    span: int,
) -> None:
    """The transpose of ``multiply``, added to ``first``: one row or all. It spoils ``values``."""
    for s in range(len(parents) - 1, 0, -1):
        if parents[s] >= 0:
            above, own = values[parents[s]], values[s]
            for c in range(WIDTH):
                above[c] += own[c]
    for band in range(len(starts)):
        rows, at, before = values[band * span :], starts[band], out if band else first
        step = 1 if len(before) > 1 else 0
        for k in range(len(out)):
            _sum_rows(out[k], before[k * step], rows, entries[at[k] : at[k + 1]])


@kernel
def _pair(i: int, j: int, sites: int) -> int:
    return i * (2 * sites - i - 3) // 2 + j - 1


@kernel
def fill_table(
    table: Floats, fields: Floats, couplings: Floats, common: Ints, start: int, stop: int
) -> None:
    """The table of sites start..stop. Its last row is for a sequence of the commonest states."""
    sites, q = fields.shape
    base, usual, x, y = table[-1], _zeros(1, WIDTH)[0], _zeros(SIDE, SIDE), _zeros(SIDE, SIDE)
    for c in range(WIDTH):
        base[c] = fields[start + c // q, c % q] if c < (stop - start) * q else 0
    for j in range(sites):
        rows = table[j * (q + 1) : (j + 1) * (q + 1)]
        for b in range(q + 1):
            for c in range(WIDTH):
                rows[b, c] = 0
        for i in range(start, stop):
            if i < j:
                _copy(x, 0, couplings[_pair(i, j, sites)], 0, q)
                _transpose(y, x, SIDE)
                _copy(rows, (i - start) * q, y, 0, q)
            elif i > j:
                _copy(rows, (i - start) * q, couplings[_pair(j, i, sites)], 0, q)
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
    usual, x, y = _zeros(1, WIDTH)[0], _zeros(SIDE, SIDE), _zeros(SIDE, SIDE)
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
            if i < j:
                _copy(x, 0, rows, (i - start) * q, q)
                _transpose(y, x, SIDE)
                _copy(upper[_pair(i, j, sites)], 0, y, 0, q)
            elif i > j:
                _copy(lower[_pair(j, i, sites)], 0, rows, (i - start) * q, q)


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
def _pair_terms(out: Floats, site: Floats, work: Floats, table: Floats) -> None:
    """Add a binary rule's score for the observed state against each other, and fill its slopes."""
    half, last = F(table.shape[1] // 2), F(table.shape[1] - 1)
    for a in range(len(site)):
        for s in range(_TILE):
            place = (site[a, s] - work[_OWN, s]) * F(STEPS) + half
            step = np.floor(min(place, last)) if place > 0 else F(0)
            side, k, u = np.uint32(F(a) < work[_SEEN, s]), np.uint32(step), place - step
            one, two, three = table[side, k, 1], table[side, k, 2], table[side, k, 3]
            other = F(F(a) != work[_SEEN, s])
            work[_SCORE, s] += other * (table[side, k, 0] + u * (one + u * (two + u * three)))
            out[a, s] = other * F(STEPS) * (one + u * (two + two + F(3) * u * three))
            work[_OWN_SLOPE, s] -= out[a, s]


@kernel
def _ranked_terms(out: Floats, site: Floats, work: Floats, weight: Any) -> None:
    """Add weight·Σ e_k² for e_k = P(X ≤ k) - [x ≤ k]. Its slope in p_a is -2·weight·Σ_{k<a} e_k."""
    for s in range(_TILE):
        work[_ERROR, s], work[_SLOPE, s] = 0, 0
    for a in range(len(site)):
        for s in range(_TILE):
            p = site[a, s] * work[_TOTAL, s]
            out[a, s] += p * work[_SLOPE, s]
            work[_SHIFT, s] -= p * work[_SLOPE, s]
            work[_ERROR, s] += p - F(work[_SEEN, s] == F(a))
            work[_SLOPE, s] -= F(2) * weight * work[_ERROR, s]
            work[_SCORE, s] += weight * work[_ERROR, s] * work[_ERROR, s]


@kernel
def slopes(
    logits: Floats, codes: Array, mass: Floats, q: int, mix: Floats, table: Floats, out: Floats
) -> None:
    """Replace log-weights by the gradient of the weighted score that ``terms.Terms`` describes.

    ``codes`` and ``mass`` are (sites, rows), in whole tiles. The score is ``out[0] + mix[0] *
    log(out[1])``. Each tile is transposed, so that every inner loop runs along the rows, however
    few the states.

    The log, Brier and spherical terms have slopes ∂S/∂p_a = α·p_a - (β + mix[0]/p_x)·[a = x], and
    the gradient in log-weight a is p_a·(∂S/∂p_a - Σ_b p_b·∂S/∂p_b).
    """
    tile, work, rest = _zeros(WIDTH, _TILE), _zeros(_WORK, _TILE), _zeros(SIDE, _TILE)
    of_log, of_brier, of_spherical, of_rps = mix[0], mix[1], mix[2], mix[3]
    only_log = of_brier == 0 and of_spherical == 0 and of_rps == 0 and table.size == 0
    for start in range(0, len(logits), _TILE):
        _transpose(tile, logits[start:], WIDTH)
        for i in range(len(codes)):
            site, seen, weight = tile[i * q : (i + 1) * q], codes[i, start:], mass[i, start:]
            score, total = out[0, i, start:], out[1, i, start:]
            for s in range(_TILE):
                work[_TOP, s], work[_SEEN, s] = site[0, s], seen[s]
                work[_OWN, s] = work[_TOTAL, s] = work[_SQUARES, s] = 0
                work[_SCORE, s] = work[_OWN_SLOPE, s] = 0
            for a in range(q):
                for s in range(_TILE):
                    x = site[a, s]
                    work[_TOP, s] = x if x > work[_TOP, s] else work[_TOP, s]
                    work[_OWN, s] += x * F(work[_SEEN, s] == F(a))
            if table.size:
                _pair_terms(rest, site, work, table)
            for a in range(q):
                for s in range(_TILE):
                    site[a, s] = x = _exp(site[a, s] - work[_TOP, s])
                    work[_TOTAL, s] += x
                    work[_SQUARES, s] += x * x
            for s in range(_TILE):
                work[_OWN, s] -= work[_TOP, s]
                score[s], total[s] = -of_log * work[_OWN, s], work[_TOTAL, s]
                work[_TOTAL, s] = F(1) / work[_TOTAL, s]
            if only_log:
                for a in range(q):
                    for s in range(_TILE):
                        residual = site[a, s] * work[_TOTAL, s] - F(work[_SEEN, s] == F(a))
                        site[a, s] = of_log * weight[s] * residual
                continue
            for s in range(_TILE):
                p = _exp(min(work[_OWN, s], F(0))) * work[_TOTAL, s]
                squares = work[_SQUARES, s] * work[_TOTAL, s] * work[_TOTAL, s]
                by_norm = of_spherical / np.sqrt(squares)
                work[_SCORE, s] += of_brier * (squares - p - p + F(1)) + of_spherical - p * by_norm
                alpha, beta = F(2) * of_brier + p * by_norm / squares, F(2) * of_brier + by_norm
                work[_ALPHA, s], work[_SHIFT, s] = alpha, of_log + beta * p - alpha * squares
                work[_OWN_SLOPE, s] -= of_log + beta * p
            if of_rps:
                _ranked_terms(rest, site, work, of_rps)
            for s in range(_TILE):
                score[s] += work[_SCORE, s]
            for a in range(q):
                for s in range(_TILE):
                    p = site[a, s] * work[_TOTAL, s]
                    slope = rest[a, s] + p * (work[_ALPHA, s] * p + work[_SHIFT, s])
                    slope += work[_OWN_SLOPE, s] * F(work[_SEEN, s] == F(a))
                    site[a, s], rest[a, s] = weight[s] * slope, 0
        _transpose(logits[start:], tile, WIDTH)


@kernel
def _root(factor: Floats, ridge: Any, i: int, a: int, j: int, b: int) -> Any:
    return F(1) / np.sqrt(factor[i, a] * factor[j, b] + ridge)


@kernel
def whiten(
    out: Floats, blocks: Floats, site: Any, axes: Floats, ridge: Any, start: int, stop: int
) -> Floats:
    """Rotate, centre and scale the blocks (i, j > i) for i in start..stop, which start ``blocks``.

    Returns their share of the whole symmetric matrix times ``axes``.
    """
    basis, factor, mean, slope = site
    q, pair = blocks.shape[1], 0
    along = _zeros(len(axes) * SIDE, SIDE).reshape(axes.shape)
    zero, x, y = _zeros(SIDE, SIDE), _zeros(SIDE, SIDE), _zeros(SIDE, SIDE)
    for i in range(start, stop):
        for j in range(i + 1, len(basis)):
            _copy(x, 0, blocks[pair], 0, q)
            _product(y, zero, x, basis[j], q, q)
            _product(x, zero, basis[i].T, y, q, q)
            for a in range(q):
                for b in range(SIDE):
                    centred = x[a, b] - slope[i, a] * mean[j, b] - mean[i, a] * slope[j, b]
                    x[a, b] = centred * _root(factor, ridge, i, a, j, b)
            _product(along[i], along[i], x, axes[j], q, q)
            _product(along[j], along[j], x.T, axes[i], q, q)
            _copy(out[pair], 0, x, 0, q)
            pair += 1
    return along


@kernel
def restore(
    out: Floats, site: Any, left: Floats, right: Floats, ridge: Any, start: int, stop: int
) -> Floats:
    """Add ``left[i] @ right[j]`` to each block, scale it and rotate it back.

    Returns these blocks' share of the whole symmetric matrix times the means.
    """
    back, factor, mean = site
    q, pair, shift = out.shape[1], 0, _zeros(len(mean), SIDE)
    zero, x, y = _zeros(SIDE, SIDE), _zeros(SIDE, SIDE), _zeros(SIDE, SIDE)
    for i in range(start, stop):
        for j in range(i + 1, len(back)):
            _copy(x, 0, out[pair], 0, q)
            _product(x, x, left[i], right[j], q, left.shape[2])
            for a in range(q):
                total = F(0)
                for b in range(SIDE):
                    x[a, b] *= _root(factor, ridge, i, a, j, b)
                    total += x[a, b] * mean[j, b]
                    shift[j, b] += x[a, b] * mean[i, a]
                shift[i, a] += total
            _product(y, zero, x, back[j], q, q)
            _product(x, zero, back[i].T, y, q, q)
            _copy(out[pair], 0, x, 0, q)
            pair += 1
    return shift
