"""Graphs in memory, streamed into a dataset."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from msgspec import structs

from gprep.dataset.attribute import Attribute
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.dataset.subset import Subset
from gprep.dataset.views import Shard, StoredEdges, window
from gprep.engine.engine import Engine, Resources
from gprep.errors import UsageError, unknown
from gprep.format.draft import Draft
from gprep.format.graph_writer import Declarations, GraphWriter
from gprep.format.manifest import Column, Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.ingest.from_dgl import from_dgl, is_dgl
from gprep.ingest.from_pyg import ROLES, from_pyg, is_pyg, mask_schemes
from gprep.ingest.given_splits import as_schemes, write_splits
from gprep.model.graph import Graph
from gprep.model.names import SIDES, EdgeType, Group
from gprep.model.packed import Encoding
from gprep.model.stack import Stack, stacks
from gprep.pipeline import sharding
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Source
from gprep.progress import track
from gprep.spelling import public

_REVERSE_PREFIX = "rev_"


@public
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

    A graph is a `Graph`, PyG's `Data` or `HeteroData`, or DGL's; `roles` says whether an attribute of a `Data` belongs
    to each "node", each "edge" or the "graph", where neither its name nor its length does.

    By default, graphs and edges keep their order: a collection is cut into shards and a single graph is left whole.
    A `shard_size` such as "64MiB" also cuts a single graph, which sorts its edges; None cuts nothing.

    `splits` maps names to ids or masks: of graphs in a collection, and of nodes in a single graph, where each may
    be a mapping by node type. It may also hold links, as OGB gives them, or be a dataset's `split_schemes`.
    By default, the `train_mask`, `val_mask` and `test_mask` of a single graph from PyG or DGL are its splits.
    """
    if _is_graph(graphs):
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
    step = _ShardCollections() if shard_size == "auto" else sharding.Shard(size=shard_size)
    try:
        return produce(source, [] if shard_size is None else [step], {**resources, "out": path})
    except _FromGraphs as carrier:
        raise carrier.error from carrier.error.__cause__


def _is_graph(value: Any) -> bool:
    return isinstance(value, Graph) or is_pyg(value) or is_dgl(value)


def holds_graphs(value: Any) -> bool:
    """Whether it is a graph that `write` takes, or a list or a framework's dataset of them."""
    is_listing = isinstance(value, Sized) and hasattr(value, "__getitem__") and not isinstance(value, str | Mapping)
    is_table = any(hasattr(value, name) for name in ("columns", "shape", "is_multigraph"))
    return _is_graph(value) or (is_listing and not is_table and len(value) > 0 and _is_graph(value[0]))


class _FromGraphs(Exception):
    """Carries what the user's iterable raised past the code that would take it for a failure to write."""

    def __init__(self, error: OSError) -> None:
        self.error = error


class _ShardCollections(sharding.Shard, frozen=True, kw_only=True):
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
        writer, mirrors = GraphWriter(draft), dict[EdgeType, bool]()
        total = len(self.graphs) if isinstance(self.graphs, Sized) else None
        only_one: list[Graph] = []
        with track("Writing", total, "graph") as advance:
            for stack in stacks(self._graphs(total == 1, only_one), engine.block_bytes):
                _append(writer, stack)
                mirrors = {name: mirrors.get(name, True) and _is_mirror(stack, name) for name in stack.edges}
                advance(len(stack.ptr[None]) - 1)
        for edge_type in (name for name, is_mirror in mirrors.items() if is_mirror):
            forward = _forward_type(edge_type)
            writer.declare(forward, Declarations(reverse=edge_type[1]))
            writer.declare(edge_type, Declarations(reverse=forward[1]))
        manifest = _close(writer, self.graphs)
        if self.splits is None and manifest.num_graphs == 1 and only_one:
            schemes = mask_schemes(only_one[0])
        else:
            schemes = as_schemes(self.splits or {}, manifest)
        return structs.replace(manifest, splits=write_splits(schemes, manifest, draft, engine))

    def _graphs(self, alone: bool, only_one: list[Graph]) -> Iterator[Graph]:
        """`only_one` holds the first graph from a framework until another comes, since a stream may have just one."""
        count = 0
        for given in _guarded(self.graphs):
            if is_dgl(given):
                converted = from_dgl(given)
            elif is_pyg(given) and hasattr(given, "to_data_list"):
                converted = (from_pyg(data, self.roles, False) for data in given.to_data_list())
            elif is_pyg(given):
                converted = iter([from_pyg(given, self.roles, alone)])
            else:
                yield given
                continue
            for graph in converted:
                count += 1
                only_one[:] = [graph] if count == 1 else []
                yield graph


class ImportGraphs(Writing, frozen=True, kw_only=True):
    """The same, for `import_` and `prepare`, whose results have a name in the root."""

    name: ClassVar[str] = "import"
    named: ClassVar[bool] = True

    @classmethod
    def of(cls, graphs: Any, label: str) -> Self:
        return cls(graphs=[graphs] if _is_graph(graphs) else graphs, label=label, splits=None, roles={})


def _guarded(graphs: Any) -> Iterator[Any]:
    try:
        # DGL's datasets have a length, but need not end an iteration.
        yield from graphs if isinstance(graphs, Iterable) or not isinstance(graphs, Sized) else _by_position(graphs)
    except OSError as error:
        raise _FromGraphs(error) from error


def _by_position(graphs: Any) -> Iterator[Any]:
    return (graphs[position] for position in range(len(graphs)))


def _append(writer: GraphWriter, stack: Stack) -> None:
    for group, ptr in stack.ptr.items():
        writer.append_sizes(group, np.diff(ptr))
        for name, rows in stack.columns[group].items():
            writer.append_rows(group, name, rows)
    for edge_type, edge_index in stack.edges.items():
        for side, ids in zip(SIDES, edge_index, strict=True):
            writer.append_ends(edge_type, side, ids)


def _forward_type(edge_type: EdgeType) -> EdgeType:
    return edge_type[2], edge_type[1].removeprefix(_REVERSE_PREFIX), edge_type[0]


def _is_mirror(stack: Stack, edge_type: EdgeType) -> bool:
    """Whether it has the name and the edges that PyG's `ToUndirected` gives the reverse of another type."""
    forward = _forward_type(edge_type)
    return (
        edge_type[1].startswith(_REVERSE_PREFIX)
        and not forward[1].startswith(_REVERSE_PREFIX)
        and forward in stack.edges
        and np.array_equal(stack.ptr[edge_type], stack.ptr[forward])
        and np.array_equal(stack.edges[edge_type], stack.edges[forward][::-1])
    )


def _close(writer: GraphWriter, graphs: Any) -> Manifest:
    """A stored graph's arrays do not say what they mean, so that is taken from where they lie."""
    is_whole = isinstance(graphs, Dataset)
    if isinstance(graphs, Subset):
        graphs = graphs._dataset
    if isinstance(graphs, Dataset):
        graphs = [window(Shard, snapshot_of(graphs))]
    if not (isinstance(graphs, list) and len(graphs) == 1 and isinstance(graphs[0], Graph)):
        return writer.close()
    graph = graphs[0]
    for edge_type in graph.edge_types:
        if isinstance(stored := graph[edge_type], StoredEdges):
            writer.declare(edge_type, Declarations.of(stored._reader.record))
    given = {group: attributes for group, _, attributes in graph._groups()}

    def named(group: Group, columns: dict[str, Column]) -> dict[str, Column]:
        stored = {name: rows._column.encoding for name, rows in given[group].items() if isinstance(rows, Attribute)}
        return columns | {name: with_meaning(columns[name], encoding) for name, encoding in stored.items()}

    def with_meaning(column: Column, old: Encoding) -> Column:
        # In another graph, rows that were propagated are just numbers.
        propagation = old.propagation if is_whole else None
        origin = {"columns": old.columns, "scalings": old.scalings, "propagation": propagation}
        return structs.replace(column, categories=old.categories, time=old.time, **origin)

    return writer.close().map_attributes(named)
