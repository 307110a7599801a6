"""Reading a CSR matrix whose arrays lie in many mappings, and may be damaged. Their rows are one int32 or int64.

A kernel asks for each address well before it reads it, so that the cache misses overlap.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gprep.engine.jit import bare
from gprep.engine.prefetch import prefetch
from gprep.format.gather import AddressTable, address_of, segment_of

U = np.uint64
_AHEAD = 64
INTACT = -1


def _loader(integer: Any) -> Callable[[int], int]:
    @intrinsic
    def load(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(builder.inttoptr(args[0], context.get_value_type(integer).as_pointer()))

        return integer(types.int64), emit

    return load


_load32, _load64 = _loader(types.int32), _loader(types.int64)


@bare
def _load(address: int, itemsize: int) -> int:
    return _load64(address) if itemsize == 8 else _load32(address)


@bare
def read_bounds(
    indptr: AddressTable, indices: AddressTable, rows: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> int:
    """Where each of `rows`, which exist, starts and stops. Returns INTACT, or a row that leaves its own segment."""
    for turn in range(len(rows) + _AHEAD):
        if turn < len(rows):
            stops[turn] = segment = segment_of(indptr, rows[turn])
            starts[turn] = address_of(indptr, segment, rows[turn])
            prefetch(starts[turn])
        if turn >= _AHEAD:
            at = U(turn - _AHEAD)
            address, segment = starts[at], U(stops[at])
            starts[at] = _load(address, indptr.row_bytes)
            stops[at] = _load(address + indptr.row_bytes, indptr.row_bytes)
            if not indices.starts[segment] <= starts[at] <= stops[at] <= indices.starts[segment + U(1)]:
                return rows[at]
    return INTACT


@bare
def read_columns(indices: AddressTable, entries: np.ndarray, num_columns: int, out: np.ndarray) -> int:
    """The column of each of `entries`, which exist. Returns INTACT, or an entry whose column does not."""
    for turn in range(len(entries) + _AHEAD):
        if turn < len(entries):
            out[turn] = address = address_of(indices, segment_of(indices, entries[turn]), entries[turn])
            prefetch(address)
        if turn >= _AHEAD:
            at = U(turn - _AHEAD)
            out[at] = column = _load(out[at], indices.row_bytes)
            if not 0 <= column < num_columns:
                return entries[at]
    return INTACT


@bare
def narrow_to_columns(indices: AddressTable, columns: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
    """Narrow each row's bounds, as `read_bounds` gave them, to its entries in one column."""
    for at in range(len(columns)):
        low, high = starts[at], stops[at]
        if low == high:
            continue
        segment = segment_of(indices, low)
        while low < high:
            middle = (low + high) // 2
            if _load(address_of(indices, segment, middle), indices.row_bytes) < columns[at]:
                low = middle + 1
            else:
                high = middle
        while high < stops[at] and _load(address_of(indices, segment, high), indices.row_bytes) == columns[at]:
            high += 1
        starts[at], stops[at] = low, high
