"""The matrix that `bench-spmm` takes from a dataset."""

import math

import numpy as np

from gprep.dataset.views import window
from gprep.errors import DataError
from gprep.format.manifest import EdgeSet
from gprep.format.snapshot import Snapshot
from gprep.model.csr import CSR
from gprep.model.graph import Graph
from gprep.model.indexing import index_dtype, spans
from gprep.ops.choosing import choose_edges
from gprep.progress import log

DEFAULT_WIDTH = 128
_BLOCK = 1 << 22


def edges_to_time(snapshot: Snapshot, name: str | None) -> EdgeSet:
    """The type that `name` stands for, or else that with most edges."""
    edges = snapshot.manifest.edges if name is None else [choose_edges(snapshot.manifest, name, option="--edge-type")]
    if not any(e.count for e in edges):
        raise DataError(f"{snapshot.name} has no {f'{name} ' if name else ''}edges, so there is nothing to time.")
    return max(edges, key=lambda e: e.count)


def matrix_of(snapshot: Snapshot, edges: EdgeSet) -> CSR:
    """Rows are destinations, and each row is sorted. A collection gives one block-diagonal matrix."""
    stored = window(Graph, snapshot)[edges.type]
    if edges.order and edges.order.rows == "dst":
        return stored.csr("dst")
    log.info("Building CSR in memory; `gprep csr` would store it")
    return from_edges(stored.edge_index, stored.sizes[::-1])


def from_edges(edge_index: np.ndarray, shape: tuple[int, int]) -> CSR:
    """Keeps no edge ids, so that it can sort packed keys in place, which is many times faster than an argsort."""
    keys = edge_index[1].astype(np.int64)
    keys *= shape[1]
    keys += edge_index[0]
    keys.sort()
    indptr = np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1]).astype(index_dtype(len(keys)))
    keys %= shape[1]
    return CSR(indptr, keys.astype(index_dtype(shape[1]), copy=False), shape)


def count_duplicates(adj: CSR) -> int:
    """How many entries repeat the one before them in their row."""
    indices = adj.indices
    repeats = sum(np.count_nonzero(indices[a:b] == indices[a - 1 : b - 1]) for a, b in spans(len(indices), _BLOCK, 1))
    starts = adj.indptr[:-1][(np.diff(adj.indptr) > 0) & (adj.indptr[:-1] > 0)]
    return int(repeats - np.count_nonzero(indices[starts] == indices[starts - 1]))


def feature_width(snapshot: Snapshot, edges: EdgeSet) -> int:
    """That of the source nodes' dense `feat`, if they have one."""
    feat = snapshot.manifest.nodes[edges.type[0]].attributes.get("feat")
    return (math.prod(feat.shape[1:]) if feat and feat.kind == "dense" else 0) or DEFAULT_WIDTH
