"""First answers for the coarsest graph, from METIS (Karypis and Kumar, 1998)."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import scipy.sparse

from gprep.engine.engine import Engine
from gprep.model.indexing import owners
from gprep.ops.hashing import pair_keys
from gprep.optional import require
from gprep.steps.partition.adjacency import Adjacency

# METIS needs about 100 bytes for each entry. The limit is the same for any budget, so that the result is.
MAX_ENTRIES = 1 << 19
# Its time grows with the square of the nodes that it cannot pair, such as those with no edges.
MAX_NODES = 1 << 14
_MOST_TRIES = 8
# In thousandths. Recursive bisection takes its slack anew at each level.
_SLACK = {False: 45, True: 15}


def in_memory(graph: Adjacency, engine: Engine) -> scipy.sparse.csr_array:
    """The weight between each pair of nodes. Of too many pairs it keeps the heavy ones, and a sample of the light."""
    light = 1 if graph.distinct <= MAX_ENTRIES else -(-len(graph.indices) // MAX_ENTRIES)
    pieces = []
    for first, indptr, columns in graph.blocks(engine):
        rows = owners(indptr, first)
        rows, columns = rows[rows < columns], columns[rows < columns].astype(np.int64)
        places = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(columns, prepend=-1))
        counts = np.diff(places, append=len(rows))
        kept = pair_keys(rows[places], columns[places], False, np.uint64(0)) % np.uint64(light) < counts
        pieces.append((rows[places[kept]], columns[places[kept]], np.maximum(counts[kept], light)))
    rows, columns, weights = map(np.concatenate, zip(*pieces, strict=True))
    upper = scipy.sparse.csr_array((weights, (rows, columns)), shape=(len(graph), len(graph)))
    return upper + upper.T


def first_answers(matrix: scipy.sparse.csr_array, weights: np.ndarray, count: int, seed: int) -> Iterator[np.ndarray]:
    """Each node's part, by both of METIS's methods in turn. A smaller graph gets more tries."""
    pymetis = require("pymetis", "metis")
    dtype = pymetis.zero_copy_dtype()
    graph = pymetis.CSRAdjacency(matrix.indptr.astype(dtype), matrix.indices.astype(dtype))
    given = {"vweights": weights.astype(dtype).ravel(), "eweights": matrix.data.astype(dtype) if matrix.nnz else None}
    tries = int(np.clip(2 * MAX_ENTRIES // (matrix.nnz + len(weights)), 2, _MOST_TRIES))
    for number, own_seed in enumerate(np.random.SeedSequence(seed).generate_state(tries) >> 1):
        recursive = bool(number % 2)
        options = pymetis.Options(seed=int(own_seed), ufactor=_SLACK[recursive])
        with _without_stdout():
            found = pymetis.part_graph(count, graph, recursive=recursive, options=options, **given)
        yield np.asarray(found.vertex_part)


@contextmanager
def _without_stdout() -> Iterator[None]:
    """METIS complains there when it leaves a part empty, which is mended later. A pipe would take that for a path."""
    flush, kept = ctypes.CDLL(None).fflush, os.dup(1)
    flush(None)
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        flush(None)
        os.dup2(kept, 1)
        os.close(kept)
