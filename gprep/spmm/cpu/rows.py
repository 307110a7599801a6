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

from gprep.engine.jit import bare, jit
from gprep.engine.openmp import named, share
from gprep.engine.prefetch import CACHE_LINE, emit_prefetch, prefetch

U = np.uint64
_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
# The first line of a wide row of `x` is asked for this many entries ahead, which also has its page looked up in time.
REACH = 64
_WIDE_BYTES = 4 * CACHE_LINE
# In another order than the stored one, the coming columns are listed for this many rows at once, and a few more.
_LISTED_ROWS, _MORE_ROWS = 64, 8


class Variant(NamedTuple):
    """What a kernel is compiled for. It reduces a tile of `vectors` times `lanes` features at once.

    If `exact`, that is the whole width, and constants then replace much of the arithmetic for each row.
    """

    reduce: str
    dtype: str
    lanes: int
    vectors: int
    exact: bool


@cache
def kernel_for(variant: Variant) -> Callable[..., bool]:
    """The kernel that fills the rows `order[first:last]` of `out`. It returns False if it meets a bad index.

    Half types come as uint16. `order`, `weight` and `winners` may be None. `x` has `lanes` features or more. The row
    of `x` that is needed `ahead` entries later is prefetched, unless that is 0. It is at most `REACH`.
    """
    reduce, dtype, lanes, vectors, exact = variant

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
        width = lanes * vectors if exact else x.shape[1]
        tile = min(width, lanes * vectors)
        tiles = (width + tile - 1) // tile
        coming, listed = np.zeros(REACH * (1 if order is None else _LISTED_ROWS + _MORE_ROWS + 1), indices.dtype), 0
        for turn in range(first, last):
            row = turn if order is None else np.int64(order[U(turn)])
            start, stop = np.int64(indptr[U(row)]), np.int64(indptr[U(row + 1)])
            if not 0 <= start <= stop <= len(indices):
                return False
            # The address of the columns that follow this row's. `REACH` of them can be read.
            following = np.int64(coming.ctypes.data)
            if order is not None and ahead:
                if (turn - first) % _LISTED_ROWS == 0:
                    _list_columns(order, turn, indptr, indices, coming)
                    listed = 0
                listed += min(int(stop - start), REACH)
                following += listed * indices.itemsize
                for offset in range(0, out.strides[0] + CACHE_LINE - 1, CACHE_LINE):
                    prefetch(np.int64(out.ctypes.data) + row * out.strides[0] + offset)
            elif ahead and stop + REACH <= len(indices):
                following = np.int64(indices.ctypes.data) + stop * indices.itemsize
            for number in range(tiles):
                place = row, start, stop, following, min(number * tile, width - tile), tile, ahead
                if not _tile(reduce, dtype, lanes, vectors, exact, place, indices, x, weight, out, winners):
                    return False
        return True

    # The name is that of the cache file and of the compiled symbol, and no two variants may share those.
    kernel.__qualname__ = "_".join(map(str, variant))
    return jit(kernel)


@cache
def team_kernel_for(variant: Variant) -> Callable[..., bool]:
    """The same for each range of `bounds`, on OpenMP's threads."""
    name = named(kernel_for(variant))

    def kernel(launch: int, threads: int, bounds: np.ndarray, arguments: tuple[Any, ...]) -> bool:
        return share(name, launch, threads, bounds, arguments)

    kernel.__qualname__ = "_".join(map(str, ("team", *variant)))
    return jit(kernel)


@bare
def _list_columns(order: np.ndarray, turn: int, indptr: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    """The first `REACH` columns of each row from `turn` on, since the processor cannot guess where those rows lie."""
    listed, last = 0, len(order) - 1
    for at in range(turn, min(turn + _LISTED_ROWS + _MORE_ROWS, len(order))):
        prefetch(np.int64(indptr.ctypes.data) + order[min(at + 16, last)] * indptr.itemsize)
        for offset in range(0, REACH * indices.itemsize, CACHE_LINE):
            prefetch(np.int64(indices.ctypes.data) + indptr[order[min(at + 8, last)]] * indices.itemsize + offset)
        start, stop = indptr[order[at]], indptr[order[at] + 1]
        if 0 <= start <= min(stop, len(indices) - REACH):
            for place in range(REACH):  # Always as many, which takes a few instructions and no branch.
                out[U(listed + place)] = indices[U(start + place)]
            listed += min(stop - start, REACH)


@intrinsic(prefer_literal=True)
def _tile(typing, reduce, dtype, lanes, vectors, exact, place, indices, x, weight, out, winners):  # type: ignore[no-untyped-def]
    constants = reduce, dtype, lanes, vectors, exact
    variant = Variant(*(constant.literal_value for constant in constants))

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        arrays = [
            None if kind == types.none else context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[6:], arguments[6:], strict=True)
        ]
        return _Tile(builder, variant, *arrays).emit(*cgutils.unpack_tuple(builder, arguments[5]))

    return types.boolean(*constants, types.UniTuple(types.int64, 7), indices, x, weight, out, winners), generate


class _Tile:
    """Emits the code that reduces one row's entries over one tile of features."""

    def __init__(self, builder: Any, variant: Variant, indices: Any, x: Any, weight: Any, out: Any, winners: Any):
        self.b, self.variant = builder, variant
        self.indices, self.x, self.weight, self.out, self.winners = indices, x, weight, out, winners
        self.real = ir.DoubleType() if variant.dtype == "float64" else ir.FloatType()
        self.num_columns, width = cgutils.unpack_tuple(builder, x.shape)
        self.width = _I64(variant.lanes * variant.vectors) if variant.exact else width

    def emit(self, row: Any, start: Any, stop: Any, following: Any, feature: Any, tile: Any, ahead: Any) -> Any:
        b, (reduce, _, lanes, vectors, _) = self.b, self.variant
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
                self.prefetch(loop.index, ahead, stop, following, feature, tile)
            source = self.address(self.x, column, feature)
            weight = self.splat(b.load(b.gep(self.weight.data, [loop.index]))) if self.weight else None
            entry = self.splat(b.trunc(loop.index, entry_type))
            for offset, total, winner in zip(offsets, totals, winners, strict=True):
                value = self.widen(b.load(self.vector_at(source, offset), align=1))
                value = b.fmul(value, weight, flags=["contract"]) if weight else value
                b.store(self.combine(b.load(total), value, winner, entry), total)

        empty = b.icmp_signed("==", start, stop) if reduce != "sum" else cgutils.false_bit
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

    def prefetch(self, entry: Any, ahead: Any, stop: Any, following: Any, feature: Any, tile: Any) -> None:
        """Ask for the features that later entries need. Their columns are not checked, as a prefetch cannot fault."""
        b, (_, dtype, lanes, vectors, _) = self.b, self.variant
        per_line = CACHE_LINE * 8 // int(dtype[-2:])
        beyond = b.gep(b.inttoptr(following, self.indices.data.type), [b.neg(stop)])

        def source(distance: Any) -> Any:
            later = b.add(entry, distance)
            columns = b.select(b.icmp_signed("<", later, stop), self.indices.data, beyond)
            return self.address(self.x, b.sext(b.load(b.gep(columns, [later])), _I64), feature)

        if lanes * vectors * CACHE_LINE >= _WIDE_BYTES * per_line:
            emit_prefetch(b, source(_I64(REACH)))
        near = source(ahead)
        for offset in (*map(_I64, range(0, lanes * (vectors - 1) + 1, per_line)), b.sub(tile, _I64(1))):
            emit_prefetch(b, b.gep(near, [offset]))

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
