"""Joining the rows and the edges of many small graphs."""

import numpy as np

from gprep.engine.copying import copy_bytes
from gprep.engine.jit import bare
from gprep.engine.prefetch import CACHE_LINE, prefetch

U = np.uint64
_SLICES_AHEAD = 2
_PREFETCH_BYTES = 2048


@bare
def copy_slices(sources: np.ndarray, sizes: np.ndarray, target: int) -> None:
    """Lay `sizes[i]` bytes from each address `sources[i]` end to end, from the address `target` on."""
    for i in range(len(sources)):
        if i + _SLICES_AHEAD < len(sources):
            for offset in range(0, min(sizes[i + _SLICES_AHEAD], _PREFETCH_BYTES), CACHE_LINE):
                prefetch(sources[i + _SLICES_AHEAD] + offset)
        copy_bytes(target, sources[i], sizes[i])
        target += sizes[i]


@bare
def shift_ids(ids: np.ndarray, edge_ptr: np.ndarray, node_ptr: np.ndarray, out: np.ndarray) -> bool:
    """Make each graph's `ids` count through all the graphs. Returns whether each lies in its own."""
    valid = True
    for graph in range(len(edge_ptr) - 1):
        first, count = node_ptr[graph], U(node_ptr[graph + 1] - node_ptr[graph])
        for edge in range(U(edge_ptr[graph]), U(edge_ptr[graph + 1])):
            valid &= bool(U(ids[edge]) < count)
            out[edge] = first + ids[edge]
    return valid
