"""Reading a CSR matrix whose arrays lie in many mappings, and may be damaged. Their rows are one int32 or int64.

Each kernel finds the addresses of a block before it reads any, so that their cache misses overlap.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gprep.engine.jit import bare
from gprep.engine.prefetch import prefetch
from gprep.format.gather import AddressTable, segment_of

_BLOCK = 128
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
def _address(table: AddressTable, segment: int, position: int) -> int:
    return table.addresses[segment] + (position - table.starts[segment]) * table.row_bytes


@bare
def read_bounds(
    indptr: AddressTable, indices: AddressTable, rows: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> int:
    """Where each of `rows`, which exist, starts and stops. Returns INTACT, or a row that leaves its own segment."""
    for low in range(0, len(rows), _BLOCK):
        high = min(low + _BLOCK, len(rows))
        for at in range(low, high):
            stops[at] = segment_of(indptr.starts, rows[at])
            starts[at] = _address(indptr, stops[at], rows[at])
            prefetch(starts[at])
        for at in range(low, high):
            address, segment = starts[at], stops[at]
            starts[at] = _load(address, indptr.row_bytes)
            stops[at] = _load(address + indptr.row_bytes, indptr.row_bytes)
            if not indices.starts[segment] <= starts[at] <= stops[at] <= indices.starts[segment + 1]:
                return rows[at]
    return INTACT


@bare
def read_columns(indices: AddressTable, entries: np.ndarray, num_columns: int, out: np.ndarray) -> int:
    """The column of each of `entries`, which exist. Returns INTACT, or an entry whose column does not."""
    for low in range(0, len(entries), _BLOCK):
        wanted, found = entries[low : low + _BLOCK], out[low : low + _BLOCK]
        for at in range(len(wanted)):
            found[at] = _address(indices, segment_of(indices.starts, wanted[at]), wanted[at])
            prefetch(found[at])
        for at in range(len(wanted)):
            found[at] = _load(found[at], indices.row_bytes)
            if not 0 <= found[at] < num_columns:
                return wanted[at]
    return INTACT


@bare
def narrow_to_columns(indices: AddressTable, columns: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> None:
    """Narrow each row's bounds, as `read_bounds` gave them, to its entries in one column."""
    for at in range(len(columns)):
        segment, low, high = segment_of(indices.starts, starts[at]), starts[at], stops[at]
        while low < high:
            middle = (low + high) // 2
            if _load(_address(indices, segment, middle), indices.row_bytes) < columns[at]:
                low = middle + 1
            else:
                high = middle
        while high < stops[at] and _load(_address(indices, segment, high), indices.row_bytes) == columns[at]:
            high += 1
        starts[at], stops[at] = low, high
