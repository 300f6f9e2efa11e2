"""Compiled loops for the preconditioner: small matrix products on each pair's block.

Matrices are padded with zeros to ``SIDE`` x ``SIDE``, and indexed by site.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from propriety._core.jit import kernel
from propriety._core.types import Floats
from propriety.models.potts.layout import SIDE

F = np.float32
U = np.uint64


@intrinsic  # type: ignore[untyped-decorator]
def _product(_: Any, out: Any, first: Any, left: Any, right: Any, rows: Any, inner: Any) -> Any:
    """out[:rows] = first[:rows] + left[:rows, :inner] @ right[:inner]; ``left`` may be strided.

    Four rows are summed in registers at once, so ``rows`` is rounded up to a multiple of four.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:4], args, strict=False)
        ]
        vector, intp = ir.VectorType(ir.FloatType(), SIDE), cgutils.intp_t
        out_, first_, _, right_ = (builder.bitcast(a.data, vector.as_pointer()) for a in arrays)
        down, across = cgutils.unpack_tuple(builder, arrays[2].strides)
        lanes = ir.VectorType(cgutils.int32_t, SIDE)([0] * SIDE)
        sums = [cgutils.alloca_once(builder, vector) for _ in range(4)]
        with cgutils.for_range_slice(builder, intp(0), args[4], intp(4)) as (top, _):
            four = [builder.add(top, intp(k)) for k in range(4)]
            for row, total in zip(four, sums, strict=True):
                builder.store(builder.load(builder.gep(first_, [row]), align=4), total)
            with cgutils.for_range(builder, args[5]) as loop:
                entries = builder.load(builder.gep(right_, [loop.index]), align=4)
                for row, total in zip(four, sums, strict=True):
                    offset = builder.add(builder.mul(row, down), builder.mul(loop.index, across))
                    factor = builder.load(cgutils.pointer_add(builder, arrays[2].data, offset))
                    factor = builder.insert_element(vector(None), factor, cgutils.int32_t(0))
                    factor = builder.shuffle_vector(factor, factor, lanes)
                    term = builder.fmul(factor, entries, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), term, flags=["contract"]), total
                    )
            for row, total in zip(four, sums, strict=True):
                builder.store(builder.load(total), builder.gep(out_, [row]), align=4)

    return types.void(out, first, left, right, types.intp, types.intp), build


@kernel
def _root(bend: Floats, ridge: Any, i: int, a: int, j: int, b: int) -> Any:
    return F(1) / np.sqrt(bend[i, a] * bend[j, b] + ridge)


@kernel
def whiten(
    out: Floats, blocks: Floats, site: Any, axes: Floats, ridge: Any, start: int, stop: int
) -> Floats:
    """Rotate, centre and scale the blocks (i, j > i) for i in start..stop, which start ``blocks``.

    Returns their share of the whole symmetric matrix times ``axes``.
    """
    basis, bend, mean, slope = site
    q, pair, along = blocks.shape[1], 0, np.zeros_like(axes)
    zero, x, y = np.zeros((SIDE, SIDE), F), np.zeros((SIDE, SIDE), F), np.zeros((SIDE, SIDE), F)
    for i in range(start, stop):
        for j in range(i + 1, len(basis)):
            for a in range(U(q)):
                for b in range(U(q)):
                    x[a, b] = blocks[pair, a, b]
            _product(y, zero, x, basis[j], q, q)
            _product(x, zero, basis[i].T, y, q, q)
            for a in range(q):
                for b in range(SIDE):
                    centred = x[a, b] - slope[i, a] * mean[j, b] - mean[i, a] * slope[j, b]
                    x[a, b] = centred * _root(bend, ridge, i, a, j, b)
            _product(along[i], along[i], x, axes[j], q, q)
            _product(along[j], along[j], x.T, axes[i], q, q)
            for a in range(U(q)):
                for b in range(U(q)):
                    out[pair, a, b] = x[a, b]
            pair += 1
    return along


@kernel
def restore(
    out: Floats, site: Any, left: Floats, right: Floats, ridge: Any, start: int, stop: int
) -> Floats:
    """Add ``left[i] @ right[j]`` to each block, scale it and rotate it back.

    Returns these blocks' share of the whole symmetric matrix times the means.
    """
    back, bend, mean = site
    q, pair, shift = out.shape[1], 0, np.zeros_like(mean)
    zero, x, y = np.zeros((SIDE, SIDE), F), np.zeros((SIDE, SIDE), F), np.zeros((SIDE, SIDE), F)
    for i in range(start, stop):
        for j in range(i + 1, len(back)):
            for a in range(U(q)):
                for b in range(U(q)):
                    x[a, b] = out[pair, a, b]
            _product(x, x, left[i], right[j], q, left.shape[2])
            for a in range(q):
                total = F(0)
                for b in range(SIDE):
                    x[a, b] *= _root(bend, ridge, i, a, j, b)
                    total += x[a, b] * mean[j, b]
                    shift[j, b] += x[a, b] * mean[i, a]
                shift[i, a] += total
            _product(y, zero, x, back[j], q, q)
            _product(x, zero, back[i].T, y, q, q)
            for a in range(U(q)):
                for b in range(U(q)):
                    out[pair, a, b] = x[a, b]
            pair += 1
    return shift
