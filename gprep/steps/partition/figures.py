"""What a partition costs: the edges between its parts, and the nodes that each part needs from the others."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.edges import EdgeReader
from gprep.format.manifest import Span
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.steps.partition.refine import mark_readers

_BLOCK = 1 << 18
_BITS = 64


def cut_edges(snapshot: Snapshot, parts: Mapping[str, np.ndarray], engine: Engine) -> int:
    """How many edges join two parts, given each node's part by type."""

    def count(edges: EdgeReader, span: Span) -> int:
        src, dst = edges.read(*span).values()
        return int(np.count_nonzero(parts[edges.type[0]].take(src) != parts[edges.type[2]].take(dst)))

    return sum(
        sum(engine.map(partial(count, edges), spans(edges.count, engine.block_rows(16)), local=True))
        for edges in map(snapshot.edges, snapshot.manifest.edges)
    )


def part_figures(snapshot: Snapshot) -> list[dict[str, int]]:
    """For each stored part: its nodes, the edges into it, those from other parts, and the nodes that they start at."""
    manifest, count = snapshot.manifest, snapshot.manifest.num_parts
    sizes = {name: np.diff(bounds) for name, bounds in manifest.parts.items()}
    parts = {name: np.arange(count, dtype=np.int16).repeat(size) for name, size in sizes.items()}
    figures = {name: np.zeros(count, np.int64) for name in ("nodes", "edges", "cut", "halo")}
    figures["nodes"] += sum(sizes.values())
    for first, stop in spans(count, _BITS):
        # A bit for each of these parts says whether it reads the node.
        marks = {name: np.zeros(len(own), np.uint64) for name, own in parts.items()}
        for edges in map(snapshot.edges, manifest.edges):
            bounds = manifest.parts[edges.type[2]]
            for src, dst in _edges_into(edges, bounds[first], bounds[stop]):
                readers = parts[edges.type[2]].take(dst)
                crossing = parts[edges.type[0]].take(src) != readers
                figures["edges"][first:stop] += np.bincount(readers, minlength=count)[first:stop]
                figures["cut"][first:stop] += np.bincount(readers[crossing], minlength=count)[first:stop]
                mark_readers(src[crossing], readers[crossing], first, marks[edges.type[0]])
        for part in range(first, stop):
            figures["halo"][part] = sum(np.count_nonzero(m & np.uint64(1 << part - first)) for m in marks.values())
    return [{name: int(values[part]) for name, values in figures.items()} for part in range(count)]


def _edges_into(edges: EdgeReader, low: int, high: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks with every edge into the nodes [low, high), and with the others too unless they are sorted that way."""
    start, stop = 0, edges.count
    if edges.order and edges.order.rows == "dst":
        start, stop = (edges.arrays["indptr"].read(row, row + 1).item() for row in (low, high))
    for span in spans(stop, _BLOCK, start):
        ends = edges.read(*span)
        yield ends["src"], ends["dst"]
