"""Keep a subgraph."""

from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.draft import Draft
from gprep.format.manifest import EdgeSet, Manifest
from gprep.format.manifest_io import digest_of
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import row_ids
from gprep.model.names import Group
from gprep.model.values import as_values
from gprep.ops.choosing import choose_nodes, domain, find_attribute
from gprep.ops.filtering import filter_edges
from gprep.ops.numbering import Renumbering
from gprep.options import Option
from gprep.pipeline.declaration import function_of
from gprep.pipeline.stage import Summary, Transform, stamps
from gprep.steps.propagate.recompute import with_fresh_hops
from gprep.steps.subgraph.conditions import Test, parse_condition
from gprep.steps.subgraph.node_lists import listed_nodes
from gprep.steps.subgraph.reach import Masks, largest_component, neighbourhood
from gprep.units import counted

# A node's mark, its old id and its new one.
_BYTES_PER_NODE = 20
# Unpacking a row of text makes a Python object.
_ROW_BYTES = 64


def _plain_ids(nodes: Any) -> tuple[int, ...]:
    ids = np.asarray(as_values(nodes, "nodes"))
    if ids.size and ids.dtype.kind not in "biu":
        raise UsageError(f"--nodes holds {ids.dtype}; give positions or a mask. `ds.index_of` finds original ids.")
    return tuple(ids.ravel().tolist())


class Subgraph(Transform, frozen=True, kw_only=True):
    """Keep a subgraph.

    Attributes, edges and splits follow their nodes, and the attribute orig_id keeps the old ids.

    Example: gprep fetch demo | gprep subgraph --where 'label in (0, 1)' | gprep subgraph --largest-component
    """

    name: ClassVar[str] = "subgraph"
    version: ClassVar[int] = 4

    where: Annotated[
        str | None, Option("Keep the nodes, or the edges, where this holds: 'year < 2018'.", "CONDITION")
    ] = None
    nodes: Annotated[
        Any,
        Option(
            "Keep these nodes: original ids, one a line, or a .npy file of positions.",
            "FILE",
            in_python="They may also be an array of positions, or a mask.",
            path=True,
            convert=_plain_ids,
        ),
    ] = None
    hops: Annotated[int, Option("With --nodes, also those that reach them in K hops.", "K", least=0)] = 0
    type: Annotated[str | None, Option("The type of those nodes.", "TYPE")] = None
    largest_component: Annotated[bool, Option("Keep the largest weakly connected component.")] = False

    def __post_init__(self) -> None:
        if [self.where is not None, self.nodes is not None, self.largest_component].count(True) != 1:
            raise UsageError("Give one of --where, --nodes and --largest-component. For several, chain the step.")
        if self.nodes is None and (self.hops or self.type is not None):
            raise UsageError("--hops and --type go with --nodes. In a condition, write the type as in paper.year.")
        if self.where is not None:
            if not isinstance(self.where, str):
                raise UsageError('where takes a condition as text, such as "year < 2018". Give a mask as nodes.')
            parse_condition(self.where)

    def params(self) -> dict[str, Any]:
        nodes = Path(self.nodes).name if isinstance(self.nodes, str) else None
        if isinstance(self.nodes, tuple):
            nodes = digest_of(self.nodes)
        return structs.asdict(self) | {"nodes": nodes}

    def summary(self, result: Dataset) -> Summary:
        nodes, edges = result.report["removed_nodes"], result.report["removed_edges"]
        line = f"Removed {counted(nodes, 'node')} and {counted(edges, 'edge')}"
        line += f", leaving {result.num_nodes:,} and {result.num_edges:,}"
        return Summary([line], {"removed_nodes": nodes, "removed_edges": edges})

    def inputs(self) -> list[Any] | None:
        if not isinstance(self.nodes, str):
            return []
        if not Path(self.nodes).exists() or Path(self.nodes).is_dir():
            raise UsageError(f"There is no file {self.nodes} to read nodes from.")
        return stamps([Path(self.nodes)])

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        tests = {} if self.where is None else _tests(snapshot, self.where)
        if any(isinstance(group, tuple) for group in tests):
            manifest = _filtered(snapshot, str(self.where), draft, engine)
        else:
            _check_follows(snapshot, engine)
            manifest = _induced(snapshot, self._chosen(snapshot, tests, engine), draft, engine)
        draft.report["removed_nodes"] = snapshot.num_nodes - sum(nodes.count for nodes in manifest.nodes.values())
        draft.report["removed_edges"] = snapshot.num_edges - sum(edges.count for edges in manifest.edges)
        if tests and not any(count for group, count, _ in manifest.groups() if group in tests):
            draft.warnings.append(f"No {domain(next(iter(tests)))} meets the condition {self.where!r}.")
        return manifest

    def _chosen(self, snapshot: Snapshot, tests: dict[Group, Test], engine: Engine) -> Masks:
        if self.largest_component:
            return largest_component(snapshot, engine)
        masks = {name: np.full(nodes.count, bool(tests)) for name, nodes in snapshot.manifest.nodes.items()}
        if tests:
            for name in masks.keys() & tests.keys():
                texts = [column for column in snapshot.columns[name].values() if column.encoding.ragged]
                blocks = list(row_blocks(texts, len(masks[name]), engine.block_bytes, _ROW_BYTES))
                for span, holds in zip(blocks, engine.map(tests[name], blocks), strict=True):
                    masks[name][slice(*span)] = holds
            return masks
        name = choose_nodes(snapshot.manifest, self.type)
        if isinstance(self.nodes, str) and not self.nodes.endswith(".npy"):
            masks[name] = listed_nodes(Path(self.nodes), snapshot, name, engine)
        else:
            ids = _load(self.nodes) if isinstance(self.nodes, str) else self.nodes
            masks[name][row_ids(ids, len(masks[name]), name)] = True
        return neighbourhood(snapshot, masks, self.hops, engine)


subgraph = function_of(Subgraph)


def _load(path: str) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise DataError(f"{path} is not a .npy file of positions or a mask: {error}") from error


def _tests(snapshot: Snapshot, where: str, rows: Snapshot | None = None) -> dict[Group, Test]:
    """The condition, for each type that has all its attributes. It tests the snapshot's own rows, or `rows`."""
    condition = parse_condition(where)
    found = {name: find_attribute(snapshot.manifest, name) for name in condition.names()}
    groups = [group for group in snapshot.columns if all(group in owners for owners in found.values())]
    if not groups:
        raise UsageError(f"No type has all of {', '.join(found)}. For a condition on each, chain the step.")
    if groups == [None]:
        raise UsageError("The condition is on whole graphs. For some of a collection's graphs, use ds[ids].")
    groups = [group for group in groups if group is not None]
    if len(set(map(domain, groups))) > 1:
        name = next(iter(found))
        raise UsageError(f"Both nodes and edges have {name!r}. Write node.{name} or edge.{name}.")

    stored = (rows or snapshot).columns

    def columns(group: Group) -> dict[str, ColumnReader]:
        return {name: stored[group][owners[group]] for name, owners in found.items()}

    return {group: condition.bind(columns(group)) for group in groups if group in stored}


def _filtered(snapshot: Snapshot, where: str, draft: Draft, engine: Engine) -> Manifest:
    from gprep.ops.links.reverses import reverses_of, with_reverse

    manifest, tests = snapshot.manifest, _tests(snapshot, where)
    filtered = structs.replace(manifest, edges=_passing(snapshot, tests, draft, engine), shards=())
    if any(edges.type in tests for edges in manifest.history_edges):
        later = _tests(snapshot, where, snapshot.history)
        filtered = filtered.with_history(_passing(snapshot.history, later, draft.history, engine))
    for old in manifest.edges:
        if old.type in tests:
            filtered = with_reverse(filtered, old, reverses_of(snapshot, old, engine))
    return with_fresh_hops(snapshot, filtered, draft, engine)


def _passing(snapshot: Snapshot, tests: dict[Group, Test], draft: Draft, engine: Engine) -> tuple[EdgeSet, ...]:
    return tuple(
        filter_edges(snapshot, old, tests[old.type], draft, engine) if old.type in tests else old
        for old in snapshot.manifest.edges
    )


def _check_follows(snapshot: Snapshot, engine: Engine) -> None:
    if snapshot.num_graphs != 1:
        raise UsageError(
            f"{snapshot.name} has {snapshot.num_graphs:,} graphs, and subgraph chooses nodes in one big graph. "
            "For some of a collection's graphs, use ds[ids]."
        )
    snapshot.manifest.check_splits_can_follow()
    engine.require_memory(_BYTES_PER_NODE * snapshot.num_nodes, f"Choosing among {snapshot.num_nodes:,} nodes")


def _induced(snapshot: Snapshot, masks: Masks, draft: Draft, engine: Engine) -> Manifest:
    from gprep.ops.renumbering import renumber

    renumberings = {name: Renumbering.of(np.flatnonzero(mask), len(mask), name, draft) for name, mask in masks.items()}
    return renumber(snapshot, renumberings, draft, engine)
