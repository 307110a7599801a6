"""Sorted edges where they lie: each shard's CSR arrays, mapped and never copied."""

from typing import NamedTuple

import numpy as np

from gprep.format.edges import EdgeReader


class MappedRows(NamedTuple):
    """Row `r` of `rows` has the edges from `indptr[r - rows.start]` up to the next offset.

    Edge `e` of `edges` has the column `indices[e - edges.start]`. Both arrays are read-only and shared by every process
    that maps them. Only their sizes and the first and last offset are checked, so whatever reads them checks the rest.
    """

    rows: range
    edges: range
    indptr: np.ndarray
    indices: np.ndarray


def mapped_rows(edges: EdgeReader) -> list[MappedRows]:
    """One entry for each shard that has rows, in order. The work is in proportion to the shards, not to the graph."""
    assert edges.order
    offsets, columns = edges.arrays["indptr"], edges.arrays["indices"]
    by_span = {range(part.start, part.stop): part for part in columns.parts}
    found = []
    for part in offsets.parts:
        indptr = offsets.mapped(part)
        span = range(indptr.item(0), indptr.item(-1))
        if span.start > span.stop or (span and span not in by_span):
            raise offsets.damaged("its offsets disagree with the number of edges", part.start)
        indices = columns.mapped(by_span[span]) if span else np.empty(0, columns.dtype)
        found.append(MappedRows(range(part.start, part.stop - 1), span, indptr, indices))
    return found
