"""Which nodes are joined to which, found by streaming the edges past an array of the nodes."""

from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.edges import EdgeReader
from gprep.format.manifest import Span
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import index_dtype, spans
from gprep.ops.filtering import EDGE_BYTES
from gprep.progress import track

Masks = dict[str, np.ndarray]
"""For each node type, whether each node is chosen."""


def components(snapshot: Snapshot, engine: Engine) -> tuple[np.ndarray, np.ndarray]:
    """Whatever the edges' directions: each node's component, and each component's size.

    Nodes count through all types. A component goes by its first node, so the other nodes' sizes are 0.
    """
    from gprep.ops.links.stored import first_ids
    from gprep.steps.subgraph.components import flatten, join

    count, firsts = snapshot.num_nodes, first_ids(snapshot.manifest)
    engine.require_memory(2 * count * index_dtype(count).itemsize, f"Finding the components of {count:,} nodes")
    parents = np.arange(count, dtype=index_dtype(count))
    with track("Finding components", snapshot.num_edges, " edges") as advance:
        for edges in map(snapshot.edges, snapshot.manifest.edges):
            blocks = spans(edges.count, engine.block_rows(EDGE_BYTES))
            for src, dst in engine.map(partial(_ends, edges), blocks, local=True):
                join(parents, src, firsts[edges.type[0]], dst, firsts[edges.type[2]])
                advance(len(src))
    return parents, flatten(parents)


def largest_component(snapshot: Snapshot, engine: Engine) -> Masks:
    """Of several as large, the one with the first node."""
    from gprep.ops.links.stored import first_ids

    roots, sizes = components(snapshot, engine)
    chosen, firsts = roots == (sizes.argmax() if len(sizes) else 0), first_ids(snapshot.manifest)
    return {name: chosen[firsts[name] :][: nodes.count] for name, nodes in snapshot.manifest.nodes.items()}


def neighbourhood(snapshot: Snapshot, seeds: Masks, hops: int, engine: Engine) -> Masks:
    """The seeds, and the nodes whose messages reach one within `hops`."""
    reached = seeds
    for _ in range(hops):
        before, reached = reached, {name: mask.copy() for name, mask in reached.items()}
        for edges in map(snapshot.edges, snapshot.manifest.edges):
            task = partial(_step, edges, before[edges.type[2]], reached[edges.type[0]])
            list(engine.map(task, spans(edges.count, engine.block_rows(EDGE_BYTES)), local=True))
        if all(np.array_equal(before[name], reached[name]) for name in reached):
            break
    return reached


def _ends(edges: EdgeReader, span: Span) -> list[np.ndarray]:
    return list(edges.read(*span).values())


def _step(edges: EdgeReader, receivers: np.ndarray, senders: np.ndarray, span: Span) -> None:
    src, dst = _ends(edges, span)
    senders[src[receivers.take(dst)]] = True
