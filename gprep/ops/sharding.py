"""Choosing where shards end, and copying each array's rows into them."""

import uuid
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import MAX_COUNT, Array, Column, EdgeSet, Manifest, Part, ShardSpan
from gprep.format.paths import shard_path
from gprep.format.reader import ArrayReader, checked_offsets, take_rising
from gprep.format.snapshot import Snapshot
from gprep.format.writer import ArrayWriter
from gprep.model.indexing import even_cuts, spans
from gprep.model.names import Group, end_type
from gprep.progress import track

Cuts = list[int]

# Offsets that lie within this many rows are read together.
_NEARBY = 1 << 13
_PTR_BYTES = 8
_MOST_OVER_MEAN = 1.05


class Cutter:
    """Cuts a collection between graphs, and a single graph between the rows of each node type."""

    def __init__(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> None:
        self._draft, self._engine = draft, engine
        self._single = snapshot.num_graphs == 1
        manifest = snapshot.manifest
        if self._single and not all(edges.order for edges in manifest.edges):
            from gprep.ops.sorting.sort import sort_edges

            edges = tuple(e if e.order else sort_edges(snapshot, e, draft, engine) for e in manifest.edges)
            manifest = structs.replace(manifest, edges=edges).with_history(
                e if e.order else sort_edges(snapshot.history, e, draft.history, engine) for e in manifest.history_edges
            )
        self._manifest = manifest
        self._readers = {
            array: draft.reader(array) if (draft.folder / array.parts[0].path).exists() else snapshot.reader(array)
            for array in manifest.arrays()
        }
        rows = [nodes.count for nodes in manifest.nodes.values()] if self._single else [snapshot.num_graphs]
        self.most_shards = max([1, manifest.num_parts, *rows])

    def total_bytes(self) -> int:
        if self._single:
            return sum(
                self._row_bytes_before(name, np.array([n.count])).item() for name, n in self._manifest.nodes.items()
            )
        return self._graph_bytes_before(np.array([self._manifest.num_graphs])).item()

    def cut(self, count: int, limit: float) -> Manifest:
        """`limit` is the bytes that a shard was asked to keep to."""
        manifest = self._manifest
        cuts = self._choose(count, limit)
        wanted: dict[Array, list[tuple[int, int]]] = {}

        def want(array: Array, rows: Cuts, offsets: bool = False) -> None:
            wanted[array] = [(start, stop + offsets if stop > start else stop) for start, stop in pairwise(rows)]

        for group, _, attributes in manifest.groups():
            for column in attributes.values() if group in cuts else ():
                entries = cuts[group]
                if offsets := column.arrays.get("offsets"):
                    want(offsets, entries, offsets=True)
                    entries = self._at(offsets, entries)
                for name in column.encoding.components():
                    want(column.arrays[name], entries)
        for edges in manifest.edges:
            for name, array in edges.arrays.items():
                want(array, cuts[_row_type(edges) if name == "indptr" else edges.type], offsets=name == "indptr")
        if not self._single:
            for ptr in [nodes.ptr for nodes in manifest.nodes.values()] + [edges.ptr for edges in manifest.edges]:
                want(ptr, cuts[None], offsets=True)
        shards = tuple(
            ShardSpan(
                graphs=(0, 1) if self._single else (cuts[None][i], cuts[None][i + 1]),
                nodes={name: (cuts[name][i], cuts[name][i + 1]) for name in manifest.nodes},
                edges=tuple((cuts[e.type][i], cuts[e.type][i + 1]) for e in manifest.edges),
            )
            for i in range(count)
        )
        copied = self._copy(wanted)
        return structs.replace(manifest.map_arrays(lambda array: copied.get(array, array)), shards=shards)

    def _choose(self, count: int, limit: float) -> dict[Group, Cuts]:
        manifest = self._manifest
        cuts: dict[Group, Cuts]
        if self._single:
            cuts = {name: self._node_cuts(name, count, limit) for name in manifest.nodes}
            return cuts | {e.type: self._at(e.arrays["indptr"], cuts[_row_type(e)]) for e in manifest.edges}
        graphs = _cuts_by_bytes(self._graph_bytes_before, manifest.num_graphs, count)
        cuts = {None: graphs, **{name: self._at(nodes.ptr, graphs) for name, nodes in manifest.nodes.items()}}
        return cuts | {edges.type: self._at(edges.ptr, graphs) for edges in manifest.edges}

    def _node_cuts(self, node_type: str, count: int, limit: float) -> Cuts:
        """Those of the parts, if there are as many of them. Otherwise a `Forecast`'s, if they are even enough."""
        if count == self._manifest.num_parts:
            return list(self._manifest.parts[node_type])
        bytes_before, rows = partial(self._row_bytes_before, node_type), self._manifest.nodes[node_type].count
        if len(self._manifest.nodes) == 1:
            sizes = np.diff(bytes_before(np.array(cuts := even_cuts(rows, count))))
            if sizes.max() <= min(limit, _MOST_OVER_MEAN * sizes.mean()):
                return cuts
        return _cuts_by_bytes(bytes_before, rows, count)

    def _copy(self, wanted: dict[Array, list[tuple[int, int]]]) -> dict[Array, Array]:
        """Write the parts that do not exist already. A shard with none of an array's rows gets no part of it."""
        parts: dict[Array, list[Part]] = {array: [] for array in wanted}
        owners, jobs = [], []
        for array, ranges in wanted.items():
            existing = {(part.path, part.start, part.stop): part for part in array.parts}
            for shard, (start, stop) in enumerate(ranges):
                path = shard_path(shard, array.parts[0].path) if len(ranges) > 1 else array.parts[0].path
                if part := existing.get((path, start, stop)):
                    parts[array].append(part)
                elif stop > start:
                    owners.append(array)
                    jobs.append((self._readers[array], start, stop, path))
        task = partial(_copy_rows, self._draft.folder, self._draft.scratch, self._engine.block_bytes)
        with track("Sharding", sum(reader.row_bytes * (stop - start) for reader, start, stop, _ in jobs)) as advance:
            for array, part in zip(owners, self._engine.map(task, jobs), strict=True):
                parts[array].append(part)
                advance(part.bytes)
        return {
            array: structs.replace(array, parts=tuple(sorted(found, key=lambda part: part.start)))
            for array, found in parts.items()
            if found
        }

    def _at(self, offsets: Array, rows: Cuts) -> Cuts:
        return self._offsets_at(offsets, np.array(rows)).tolist()

    def _offsets_at(self, offsets: Array, rows: np.ndarray) -> np.ndarray:
        """`rows` never fall. Nor do the offsets there, unless they are damaged."""
        reader = self._readers[offsets]
        found = take_rising(reader, rows, _NEARBY).astype(np.int64)
        return checked_offsets(reader, found, MAX_COUNT, int(rows[0]))

    def _bytes_before(self, attributes: dict[str, Column], rows: np.ndarray) -> np.ndarray:
        total = np.zeros(len(rows), np.int64)
        for column in attributes.values():
            offsets = column.arrays.get("offsets")
            entries = self._offsets_at(offsets, rows) if offsets else rows
            for array in column.arrays.values():
                total += self._readers[array].row_bytes * (rows if array is offsets else entries)
        return total

    def _edge_bytes_before(self, edges: EdgeSet, positions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        total = self._bytes_before(edges.attributes, positions)
        for name, array in edges.arrays.items():
            total += self._readers[array].row_bytes * (rows if name == "indptr" else positions)
        return total

    def _row_bytes_before(self, node_type: str, rows: np.ndarray) -> np.ndarray:
        total = self._bytes_before(self._manifest.nodes[node_type].attributes, rows)
        for edges in self._manifest.edges:
            if _row_type(edges) == node_type:
                total += self._edge_bytes_before(edges, self._offsets_at(edges.arrays["indptr"], rows), rows)
        return total

    def _graph_bytes_before(self, graphs: np.ndarray) -> np.ndarray:
        manifest = self._manifest
        rows = {name: self._offsets_at(nodes.ptr, graphs) for name, nodes in manifest.nodes.items()}
        total = self._bytes_before(manifest.graph, graphs) + _PTR_BYTES * graphs * (len(rows) + len(manifest.edges))
        for name, nodes in manifest.nodes.items():
            total += self._bytes_before(nodes.attributes, rows[name])
        for edges in manifest.edges:
            total += self._edge_bytes_before(edges, self._offsets_at(edges.ptr, graphs), rows[_row_type(edges)])
        return total


def _row_type(edges: EdgeSet) -> str:
    return end_type(edges.type, edges.order.rows if edges.order else "dst")


def _cuts_by_bytes(bytes_before: Callable[[np.ndarray], np.ndarray], rows: int, count: int) -> Cuts:
    """`count + 1` cuts that share the bytes evenly, and leave no shard empty if there are rows enough."""
    total, cuts, gap = bytes_before(np.array([rows])).item(), [0], int(rows >= count)
    if total:
        evens = _first_reaching(bytes_before, rows, np.array([total * shard // count for shard in range(1, count)]))
    else:
        evens = even_cuts(rows, count)[1:-1]
    for shard, even in enumerate(evens, 1):
        cuts.append(min(max(even, cuts[-1] + gap), rows - gap * (count - shard)))
    return [*cuts, rows]


def _first_reaching(bytes_before: Callable[[np.ndarray], np.ndarray], rows: int, targets: np.ndarray) -> Cuts:
    """The first row with so many bytes before it, for each target. They are bisected together, to share the reads."""
    low, high = np.zeros(len(targets), np.int64), np.full(len(targets), rows)
    while (low < high).any():
        middle = (low + high) // 2
        short = bytes_before(middle) < targets
        low, high = np.where(short, np.minimum(middle + 1, high), low), np.where(short, high, middle)
    return low.tolist()


def _copy_rows(folder: Path, scratch: Path, block_bytes: int, job: tuple[ArrayReader, int, int, str]) -> Part:
    reader, start, stop, path = job
    # Under a name of its own first, since a cluster may run a task twice at once.
    writer = ArrayWriter(scratch, f"part-{uuid.uuid4().hex}", reader.dtype, reader.shape[1:])
    buffer = None
    for span in spans(stop, max(1, min(block_bytes, 1 << 20) // max(reader.row_bytes, 1)), start):
        buffer = reader.read(*span, out=buffer)
        writer.append(buffer)
    (part,) = writer.close(start).parts
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (scratch / part.path).replace(folder / path)
    return structs.replace(part, path=path)
