"""Communities of one big graph, by label propagation (Raghavan, Albert and Kumara, 2007)."""

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.edges import EdgeReader
from gprep.format.reader import read_offsets
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import index_dtype, offsets_of
from gprep.model.names import end_type, opposite
from gprep.ops.sorted_copy import sorted_copy
from gprep.ops.vote import WAVES, Voters, propagate_labels
from gprep.progress import track

ROUNDS = 8


def communities(snapshot: Snapshot, draft: Draft, engine: Engine) -> dict[str, np.ndarray]:
    """A label for each node of each type. Nodes that share one have most of their neighbours in common."""
    counts = {name: nodes.count for name, nodes in snapshot.manifest.nodes.items()}
    sorted_edges = [
        snapshot.edges(edges)
        if edges.order
        else sorted_copy(snapshot, edges, draft, engine, attributes={}, keys=()).edges
        for edges in snapshot.manifest.edges
    ]
    starts = offsets_of(list(counts.values()))
    labels = dict(
        zip(counts, np.split(np.arange(starts[-1], dtype=index_dtype(starts[-1])), starts[1:-1]), strict=True)
    )
    with track("Finding communities", ROUNDS * WAVES, " waves") as advance:
        matrices = [_voters(edges, labels) for edges in sorted_edges]
        propagate_labels(matrices, ROUNDS, engine.block_rows(8), engine.threads, advance)
    return labels


def _voters(edges: EdgeReader, labels: dict[str, np.ndarray]) -> Voters:
    assert edges.order
    row, column = edges.order.rows, opposite(edges.order.rows)
    return Voters(
        own=labels[end_type(edges.type, row)],
        theirs=labels[end_type(edges.type, column)],
        offsets=lambda start, stop: read_offsets(edges.arrays["indptr"], start, stop, edges.count),
        columns=lambda start, stop: edges.read(start, stop, [column])[column],
    )
