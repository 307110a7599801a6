"""Graphs in memory, streamed into a dataset."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any, ClassVar, Unpack

import numpy as np
from msgspec import structs

from gprep.dataset.attribute import Attribute
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.dataset.subset import Subset
from gprep.dataset.views import Shard, StoredEdges, window
from gprep.engine.engine import Engine, Resources
from gprep.errors import UsageError, unknown
from gprep.format.draft import Draft
from gprep.format.manifest import Column, EdgeSet, Manifest, NodeSet
from gprep.format.snapshot import PathLike, Snapshot
from gprep.format.writer import ArrayWriter, ColumnWriter
from gprep.model.graph import Graph
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import SIDES, EdgeType, Group, end_type
from gprep.model.packed import Encoding, Packed
from gprep.model.stack import Stack, stacks
from gprep.pipeline.produce import produce
from gprep.pipeline.sharding import Sharding
from gprep.pipeline.stage import Source
from gprep.progress import track
from gprep.sources.from_pyg import ROLES, from_pyg, is_pyg, mask_schemes
from gprep.sources.given_splits import as_schemes, write_splits


def write(
    graphs: Any,
    path: PathLike,
    *,
    shard_size: int | str | None = "auto",
    splits: Mapping[str, Any] | None = None,
    roles: Mapping[str, str] | None = None,
    **resources: Unpack[Resources],
) -> Dataset:
    """Write a graph, or any iterable of graphs, as a dataset in the folder `path`. Few are in memory at a time.

    A graph is a `Graph`, or PyG's `Data` or `HeteroData`; `roles` says whether an attribute of a `Data` belongs
    to each "node", each "edge" or the "graph", where neither its name nor its length does.

    By default, graphs and edges keep their order: a collection is cut into shards and a single graph is left whole.
    A `shard_size` such as "64MiB" also cuts a single graph, which sorts its edges; None cuts nothing.

    `splits` maps names to ids or masks: of graphs in a collection, and of nodes in a single graph, where each may
    be a mapping by node type. It may also hold links, as OGB gives them, or be a dataset's `split_schemes`.
    By default, the `train_mask`, `val_mask` and `test_mask` of a single graph from PyG are its splits.
    """
    if isinstance(graphs, Graph) or is_pyg(graphs):
        graphs = [graphs]
    if not (isinstance(graphs, Iterable) or hasattr(graphs, "__getitem__")) or isinstance(graphs, str | Mapping):
        raise UsageError(f"write takes a graph or an iterable of graphs, then a path; got {type(graphs).__name__}.")
    for name, given in (("splits", splits), ("roles", roles)):
        if not isinstance(given, Mapping | None):
            raise UsageError(f"{name} is of type {type(given).__name__}; expected a mapping by name.")
    if stray := [role for role in (roles or {}).values() if role not in ROLES]:
        raise unknown("role", stray[0], ROLES)
    source = Writing(graphs=graphs, label=Path(path).resolve().name, splits=splits, roles=roles or {})
    if shard_size == "auto" and isinstance(graphs, list) and len(graphs) == 1 and isinstance(graphs[0], Graph):
        shard_size = None
    sharding = _ShardingOfCollections() if shard_size == "auto" else Sharding(size=shard_size)
    try:
        return produce(source, [] if shard_size is None else [sharding], {**resources, "out": path})
    except _FromGraphs as carrier:
        raise carrier.error from carrier.error.__cause__


class _FromGraphs(Exception):
    """Carries what the user's iterable raised past the code that would take it for a failure to write."""

    def __init__(self, error: OSError) -> None:
        self.error = error


class _ShardingOfCollections(Sharding, frozen=True, kw_only=True):
    """Whether a stream holds more than one graph is known only once it is written."""

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        return snapshot.manifest if snapshot.num_graphs == 1 else super().apply(snapshot, draft, engine)


class Writing(Source, frozen=True, kw_only=True):
    name: ClassVar[str] = "write"
    named: ClassVar[bool] = False

    graphs: Any
    label: str
    splits: Mapping[str, Any] | None
    roles: Mapping[str, str]

    def params(self) -> dict[str, Any]:
        return {}

    def dataset_name(self) -> str:
        return self.label

    def identity(self) -> None:
        return None

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        writer = _StackWriter(draft, engine.block_bytes)
        total = len(self.graphs) if isinstance(self.graphs, Sized) else None
        only_pyg: list[Graph] = []
        with track("Writing", total, "graph") as advance:
            for stack in stacks(self._graphs(total == 1, only_pyg), engine.block_bytes):
                writer.append(stack)
                advance(len(stack.ptr[None]) - 1)
        manifest = _with_declarations(writer.close(), self.graphs)
        if self.splits is None and manifest.num_graphs == 1 and only_pyg:
            schemes = mask_schemes(only_pyg[0])
        else:
            schemes = as_schemes(self.splits or {}, manifest)
        return structs.replace(manifest, splits=write_splits(schemes, manifest, draft, engine))

    def _graphs(self, alone: bool, only_pyg: list[Graph]) -> Iterator[Graph]:
        """`only_pyg` holds the first graph from PyG until another comes, since a stream may have just one."""
        count = 0
        for given in _guarded(self.graphs):
            if not is_pyg(given):
                yield given
                continue
            is_batch = hasattr(given, "to_data_list")
            for data in given.to_data_list() if is_batch else [given]:
                graph = from_pyg(data, self.roles, alone and not is_batch)
                count += 1
                only_pyg[:] = [graph] if count == 1 else []
                yield graph


def _guarded(graphs: Any) -> Iterator[Any]:
    try:
        yield from graphs
    except OSError as error:
        raise _FromGraphs(error) from error


def _with_declarations(manifest: Manifest, graphs: Any) -> Manifest:
    """A stored graph's arrays do not say what they mean, so that is taken from where they lie."""
    is_whole = isinstance(graphs, Dataset)
    if isinstance(graphs, Subset):
        graphs = graphs._dataset
    if isinstance(graphs, Dataset):
        graphs = [window(Shard, snapshot_of(graphs))]
    if not (isinstance(graphs, list) and len(graphs) == 1 and isinstance(graphs[0], Graph)):
        return manifest
    graph = graphs[0]
    given = {group: attributes for group, _, attributes in graph._groups()}

    def named(group: Group, columns: dict[str, Column]) -> dict[str, Column]:
        stored = {name: rows._column.encoding for name, rows in given[group].items() if isinstance(rows, Attribute)}
        return columns | {name: with_meaning(columns[name], encoding) for name, encoding in stored.items()}

    def with_meaning(column: Column, old: Encoding) -> Column:
        # In another graph, rows that were propagated are just numbers.
        propagation = old.propagation if is_whole else None
        origin = {"columns": old.columns, "scalings": old.scalings, "propagation": propagation}
        return structs.replace(column, categories=old.categories, time=old.time, **origin)

    def keyed(edges: EdgeSet) -> EdgeSet:
        stored = graph[edges.type]
        return structs.replace(edges, keys=stored._reader.keys) if isinstance(stored, StoredEdges) else edges

    return structs.replace(manifest, edges=tuple(map(keyed, manifest.edges))).map_attributes(named)


class _StackWriter:
    """Appends stacks to a draft's arrays. `counts` has the rows so far of each group."""

    def __init__(self, draft: Draft, block_bytes: int) -> None:
        self.counts: dict[Group, int] = {}
        self._draft, self._block_bytes = draft, block_bytes
        self._ptr: dict[Group, ArrayWriter] = {}
        self._ends: dict[EdgeType, dict[str, ArrayWriter]] = {}
        self._columns: dict[Group, dict[str, ColumnWriter]] = {}

    def append(self, stack: Stack) -> None:
        if not self.counts:
            self._begin(stack)
        for group, ptr in stack.ptr.items():
            if group is not None:
                self._ptr[group].append(ptr[1:] + self.counts[group])
            self.counts[group] += int(ptr[-1])
            for name, rows in stack.columns[group].items():
                self._append_rows(group, name, rows)
        for edge_type, edge_index in stack.edges.items():
            for side, ids in zip(SIDES, edge_index, strict=True):
                writer = self._ends[edge_type][side]
                if (dtype := index_dtype(self.counts[end_type(edge_type, side)])) != writer.dtype:
                    writer.retype(dtype)
                for start, stop in spans(len(ids), self._block_bytes // ids.itemsize):
                    writer.append(ids[start:stop])

    def close(self) -> Manifest:
        columns = {group: {name: w.close() for name, w in writers.items()} for group, writers in self._columns.items()}
        sets: dict[Any, dict[str, Any]] = {
            group: {"count": self.counts[group], "ptr": ptr.close(), "attributes": columns[group]}
            for group, ptr in self._ptr.items()
        }
        nodes = {name: NodeSet(**fields) for name, fields in sets.items() if isinstance(name, str)}
        edges = tuple(
            EdgeSet(type=name, arrays={side: writer.close() for side, writer in ends.items()}, **sets[name])
            for name, ends in self._ends.items()
        )
        return Manifest(num_graphs=self.counts[None], nodes=nodes, edges=edges, graph=columns[None])

    def _begin(self, stack: Stack) -> None:
        for group in stack.ptr:
            self.counts[group], self._columns[group] = 0, {}
            if group is not None:
                self._ptr[group] = self._draft.array(group, "ptr", np.int64)
                self._ptr[group].append(np.zeros(1, np.int64))
        self._ends = {name: {side: self._draft.array(name, side, np.int32) for side in SIDES} for name in stack.edges}

    def _append_rows(self, group: Group, name: str, rows: Packed) -> None:
        writer = self._columns[group].get(name)
        if writer and writer.encoding != rows.encoding and not writer.rows:
            # Graphs without rows could not say what the attribute holds.
            for array in writer.close().arrays.values():
                (self._draft.folder / array.parts[0].path).unlink()
            writer = None
        if writer is None:
            writer = self._columns[group][name] = self._draft.column(group, name, rows.encoding)
        if writer.encoding != rows.encoding:
            writer.retype(rows.encoding.dtype)
        writer.append(rows)
