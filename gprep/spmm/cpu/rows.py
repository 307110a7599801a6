"""The CPU SpMM kernel, with its inner loop written in LLVM's vector instructions.

The loop waits for memory, and the fewer instructions an entry takes, the more rows of `x` the core has in flight.
Numba's vectoriser would load and store the running totals for each entry; here they stay in registers.

The kernel and its intrinsic share this file because Numba's disk cache notices changes to one file only.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gprep.engine.jit import jit
from gprep.engine.prefetch import CACHE_LINE, emit_prefetch, prefetch

_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)


class Variant(NamedTuple):
    """What a kernel is compiled for. It reduces a tile of `vectors` times `lanes` features at once."""

    reduce: str
    dtype: str
    lanes: int
    vectors: int


@cache
def kernel_for(variant: Variant) -> Callable[..., bool]:
    """The kernel that fills the rows `order[first:last]` of `out`. It returns False if it meets a bad index.

    Half types come as uint16. `order`, `weight` and `winners` may be None. `x` has `lanes` features or more. The row
    of `x` that is needed `ahead` entries later is prefetched, unless that is 0.
    """
    reduce, dtype, lanes, vectors = variant

    def kernel(
        first: int,
        last: int,
        order: Any,
        indptr: Any,
        indices: Any,
        x: Any,
        weight: Any,
        out: Any,
        winners: Any,
        ahead: int,
    ) -> bool:
        width = x.shape[1]
        tile = min(width, lanes * vectors)
        tiles = (width + tile - 1) // tile
        for turn in range(first, last):
            row = turn if order is None else np.int64(order[turn])
            start, stop = np.int64(indptr[row]), np.int64(indptr[row + 1])
            if not 0 <= start <= stop <= len(indices):
                return False
            reach, following = ahead, stop
            if order is not None:  # The entries that follow are the next row's, and no more of them are known.
                reach, following = min(ahead, int(stop - start)), np.int64(indptr[order[min(turn + 1, last - 1)]])
                _prefetch_rows(order[turn:last], indptr, indices, out)
            for number in range(tiles):
                place = row, start, stop, following, min(number * tile, width - tile), tile, reach
                if not _tile(reduce, dtype, lanes, vectors, place, indices, x, weight, out, winners):
                    return False
        return True

    # The name is that of the cache file and of the compiled symbol, and no two variants may share those.
    kernel.__qualname__ = "_".join(map(str, variant))
    return jit(kernel)


@jit
def _prefetch_rows(rows: np.ndarray, indptr: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    """Ask for what the coming `rows` need, since the processor cannot guess their order."""
    if len(rows) > 6:
        prefetch(np.int64(indptr.ctypes.data) + rows[6] * indptr.itemsize)
        for line in range(3):
            prefetch(np.int64(indices.ctypes.data) + indptr[rows[3]] * indices.itemsize + line * CACHE_LINE)
        for offset in range(0, out.strides[0], CACHE_LINE):
            prefetch(np.int64(out.ctypes.data) + rows[0] * out.strides[0] + offset)


@intrinsic(prefer_literal=True)
def _tile(typing, reduce, dtype, lanes, vectors, place, indices, x, weight, out, winners):  # type: ignore[no-untyped-def]
    constants = reduce, dtype, lanes, vectors
    variant = Variant(*(constant.literal_value for constant in constants))

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        arrays = [
            None if kind == types.none else context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[5:], arguments[5:], strict=True)
        ]
        return _Tile(builder, variant, *arrays).emit(*cgutils.unpack_tuple(builder, arguments[4]))

    return types.boolean(*constants, types.UniTuple(types.int64, 7), indices, x, weight, out, winners), generate


class _Tile:
    """Emits the code that reduces one row's entries over one tile of features."""

    def __init__(self, builder: Any, variant: Variant, indices: Any, x: Any, weight: Any, out: Any, winners: Any):
        self.b, self.variant = builder, variant
        self.indices, self.x, self.weight, self.out, self.winners = indices, x, weight, out, winners
        self.real = ir.DoubleType() if variant.dtype == "float64" else ir.FloatType()
        self.num_columns, self.width = cgutils.unpack_tuple(builder, x.shape)

    def emit(self, row: Any, start: Any, stop: Any, following: Any, feature: Any, tile: Any, ahead: Any) -> Any:
        b, (reduce, _, lanes, vectors) = self.b, self.variant
        # The last vector overlaps the one before it, so that no width needs a mask or a scalar loop.
        offsets = [*(_I64(vector * lanes) for vector in range(vectors - 1)), b.sub(tile, _I64(lanes))]
        identity = self.real({"min": np.inf, "max": -np.inf}.get(reduce, 0.0))
        totals = [cgutils.alloca_once_value(b, self.splat(identity)) for _ in offsets]
        entry_type = self.winners.data.type.pointee if self.winners else _I32
        winners = [cgutils.alloca_once_value(b, self.splat(entry_type(-1))) for _ in offsets]
        valid = cgutils.alloca_once_value(b, cgutils.true_bit)

        with cgutils.for_range(b, stop, start) as loop:
            column = self.column(loop.index)
            # One fused instruction, which keeps arrays that were changed after their check from causing a crash.
            with b.if_then(b.icmp_unsigned(">=", column, self.num_columns), likely=False):
                b.store(cgutils.false_bit, valid)
                loop.do_break()
            with b.if_then(b.icmp_signed("!=", ahead, _I64(0))):
                later = b.add(loop.index, ahead)
                beyond = b.add(following, b.sub(later, stop))
                self.prefetch(b.select(b.icmp_signed("<", later, stop), later, beyond), feature, tile)
            source = self.address(self.x, column, feature)
            weight = self.splat(b.load(b.gep(self.weight.data, [loop.index]))) if self.weight else None
            entry = self.splat(b.trunc(loop.index, entry_type))
            for offset, total, winner in zip(offsets, totals, winners, strict=True):
                value = self.widen(b.load(self.vector_at(source, offset), align=1))
                value = b.fmul(value, weight, flags=["contract"]) if weight else value
                b.store(self.combine(b.load(total), value, winner, entry), total)

        empty = b.icmp_signed("==", start, stop)
        count = self.splat(b.sitofp(b.sub(stop, start), self.real))
        for offset, total, winner in zip(offsets, totals, winners, strict=True):
            value = b.fdiv(b.load(total), count) if reduce == "mean" else b.load(total)
            value = self.narrow(b.select(empty, self.splat(self.real(0.0)), value))
            b.store(value, self.vector_at(self.address(self.out, row, feature), offset), align=1)
            if self.winners:
                b.store(b.load(winner), self.vector_at(self.address(self.winners, row, feature), offset), align=1)
        return b.load(valid)

    def combine(self, total: Any, value: Any, winner: Any, entry: Any) -> Any:
        b = self.b
        if self.variant.reduce in ("sum", "mean"):
            return b.fadd(total, value, flags=["contract"])
        beats = ">" if self.variant.reduce == "max" else "<"
        if self.winners:
            wins = b.or_(b.fcmp_ordered(beats, value, total), b.fcmp_unordered("uno", value, value))
            b.store(b.select(wins, entry, b.load(winner)), winner)
            return b.select(wins, value, total)
        # The inner choice is x86's own min or max, which takes a NaN `value`. The outer one keeps it.
        best = b.select(b.fcmp_ordered(beats, total, value), total, value)
        return b.select(b.fcmp_ordered("ord", total, total), best, total)

    def prefetch(self, entry: Any, feature: Any, tile: Any) -> None:
        """Ask for the features that `entry` needs. Its column is not checked, since a prefetch cannot fault."""
        b, (_, dtype, lanes, vectors) = self.b, self.variant
        per_line = CACHE_LINE * 8 // int(dtype[-2:])
        with b.if_then(b.icmp_unsigned("<", entry, self.indices.nitems), likely=True):
            source = self.address(self.x, self.column(entry), feature)
            for offset in (*map(_I64, range(0, lanes * (vectors - 1) + 1, per_line)), b.sub(tile, _I64(1))):
                emit_prefetch(b, b.gep(source, [offset]))

    def widen(self, stored: Any) -> Any:
        b = self.b
        if self.variant.dtype == "float16":
            return b.fpext(b.bitcast(stored, self.vector(ir.HalfType())), self.vector(self.real))
        if self.variant.dtype == "bfloat16":
            return b.bitcast(b.shl(b.zext(stored, self.vector(_I32)), self.splat(_I32(16))), self.vector(self.real))
        return stored

    def narrow(self, value: Any) -> Any:
        b = self.b
        if self.variant.dtype == "float16":
            return b.bitcast(b.fptrunc(value, self.vector(ir.HalfType())), self.vector(_I16))
        if self.variant.dtype == "bfloat16":  # The upper half of the bits, rounded to nearest and ties to even.
            bits, half = b.bitcast(value, self.vector(_I32)), self.splat(_I32(16))
            odd = b.and_(b.lshr(bits, half), self.splat(_I32(1)))
            rounded = b.trunc(b.lshr(b.add(bits, b.add(odd, self.splat(_I32(0x7FFF)))), half), self.vector(_I16))
            return b.select(b.fcmp_ordered("ord", value, value), rounded, self.splat(_I16(0x7FC0)))
        return value

    def column(self, entry: Any) -> Any:
        return self.b.sext(self.b.load(self.b.gep(self.indices.data, [entry])), _I64)

    def address(self, array: Any, row: Any, feature: Any) -> Any:
        return self.b.gep(array.data, [self.b.add(self.b.mul(row, self.width), feature)])

    def vector(self, element: Any) -> Any:
        return ir.VectorType(element, self.variant.lanes)

    def vector_at(self, address: Any, offset: Any) -> Any:
        return self.b.bitcast(self.b.gep(address, [offset]), self.vector(address.type.pointee).as_pointer())

    def splat(self, scalar: Any) -> Any:
        vector = self.b.insert_element(self.vector(scalar.type)(ir.Undefined), scalar, _I32(0))
        return self.b.shuffle_vector(vector, vector, self.vector(_I32)(None))
