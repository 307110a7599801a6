"""Many graphs from tables that say which graph each row is in. Ids are held in memory; attributes are not."""

from typing import NamedTuple

import numpy as np
from msgspec import structs

from gprep.columns.attributes import add_attribute
from gprep.columns.context import Context, filler
from gprep.columns.ids import RowsWithIds
from gprep.errors import DataError
from gprep.format.graph_writer import Declarations, GraphWriter
from gprep.format.manifest import Column, Manifest
from gprep.ingest.tables import attached, splits
from gprep.ingest.tables.edges import unknown_ids
from gprep.ingest.tables.keyed import repeats_among
from gprep.ingest.tables.kinds import check_one_kind
from gprep.ingest.tables.nodes import NodeIndex
from gprep.ingest.tables.plan import ImportPlan
from gprep.model.indexing import index_dtype, offsets_of
from gprep.model.names import NODE, ORIGINAL_ID, SIDES, EdgeType
from gprep.model.packed import blank
from gprep.model.splits import in_order
from gprep.progress import log
from gprep.readers.table import Table
from gprep.units import counted

ROW_BYTES = 96
"""What the ids of an edge or a node take while they are sorted."""


class Grouping(NamedTuple):
    """Rows put in the order of their graphs: the old place of each, each old row's place in its graph, and `sizes`."""

    order: np.ndarray
    local: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, graphs: np.ndarray, num_graphs: int) -> "Grouping":
        order, sizes = np.argsort(graphs, kind="stable"), np.bincount(graphs, minlength=num_graphs)
        local = np.empty(len(graphs), index_dtype(int(sizes.max(initial=0))))
        local[order] = np.arange(len(graphs)) - offsets_of(sizes)[graphs[order]]
        return cls(order, local, sizes)


def write_grouped(
    writer: GraphWriter,
    group: str | EdgeType,
    grouping: Grouping,
    attributes: dict[str, Column],
    context: Context,
    rows: np.ndarray | None = None,
) -> None:
    """A type's sizes and attributes. `rows` has each node's or edge's row in those, or -1; by default, its own."""
    ids = grouping.order if rows is None else rows[grouping.order]
    in_order = (ids == np.arange(len(ids))).all()
    writer.append_sizes(group, grouping.sizes)
    for name, column in attributes.items():
        taken = None if in_order and len(ids) == column.shape[0] else ids
        column = context.take_rows(column, taken, len(ids), filler(name, column.encoding))
        writer.add_attributes(group, context.publish(group, {name: column}))


def write_grouped_ends(writer: GraphWriter, edge_type: EdgeType, grouping: Grouping, ends: list[np.ndarray]) -> None:
    """`ends` are local to their graphs."""
    for side, ids in zip(SIDES, ends, strict=True):
        writer.append_ends(edge_type, side, ids[grouping.order])


def build_collection(plan: ImportPlan, graphs: NodeIndex, context: Context) -> Manifest:
    """A node is an id within a graph. Nodes are in the order of their table, or else of their ids."""
    (edges,), ids, missing_nodes = plan.edges, plan.nodes[NODE], plan.spec.missing_nodes
    table, attributes = ids.table, {}
    assert edges.graph is not None
    graphs.read_table()
    if table is not None and table.graph is not None:
        of_rows = graphs.sink(table.table, table.graph, table.spec), ids.sink(table.table, table.id, table.spec)
        table.read(of_rows)
        attributes = table.attributes
        for name, array in plan.arrays.node.items():
            add_attribute(
                attributes,
                name,
                attached.stored(array, name, table.count, "rows of nodes", plan.spec, context),
                array.name,
            )
        context.draft.report.update(table.report)
    rows = edges.read(ids, ids, [of_edges := graphs.sink(edges.table, edges.graph, edges.spec)])
    for name, array in plan.arrays.edge.items():
        column = attached.stored(array, name, rows.length, "edges", plan.spec, context)
        add_attribute(rows.attributes, name, column, array.name)
    context.engine.require_memory(
        ROW_BYTES * (rows.length + (table.count if table else 0)), "Holding the ids of a collection's edges and nodes"
    )
    graphs.settle(add=graphs.table is None)
    ids.settle(add=True)
    if not graphs.count:
        raise DataError(f"{edges.table.name} has no edges.")

    def graphs_in(codes: Column, source: Table, position: int) -> np.ndarray:
        numbers = context.values(graphs.numbered(codes)).astype(np.int64)
        if graphs.table and (unknown := np.flatnonzero(graphs.unknown(numbers))).size:
            raise unknown_ids(
                source, int(unknown[0]), position, len(unknown), "graph", graphs.table.table.name, context
            )
        return numbers

    # A node's key is its graph and its id in one number.
    edge_graphs = graphs_in(of_edges.close(), edges.table, edges.graph)
    src, dst = ids.numbered(rows.src), ids.numbered(rows.dst)
    if not edges.spec.has_type:
        check_one_kind(edges, src, dst, ids, True, context)
    ends = [edge_graphs * ids.count + context.values(end) for end in (src, dst)]
    listed, kept = np.empty(0, np.int64), np.arange(rows.length)
    if table is not None and table.graph is not None:
        listed = graphs_in(of_rows[0].close(), table.table, table.graph) * ids.count
        listed += context.values(ids.numbered(of_rows[1].close()))
        if (repeats := repeats_among(listed)).count:
            table.refuse_repeats(repeats)
        unlisted = [~np.isin(end, listed) for end in ends]
        if missing_nodes == "drop":
            kept = np.flatnonzero(~(unlisted[0] | unlisted[1]))
        for position, mask in zip(edges.ends, unlisted, strict=True):
            if mask.any() and missing_nodes not in ("drop", "add"):
                listing = f"that graph in {table.table.name}"
                raise unknown_ids(edges.table, int(mask.argmax()), position, int(mask.sum()), "node", listing, context)
    if isinstance(edges.table, RowsWithIds):
        context.draft.report["dropped_edges"] = dropped = rows.length - len(kept) + edges.table.dropped
        log.info("Dropped %s whose node is missing or has no row", counted(dropped, "edge"))
    ends = [end[kept] for end in ends]
    keys = np.concatenate([listed, np.setdiff1d(np.concatenate(ends), listed)])
    if table is not None and missing_nodes == "add":
        context.draft.report["added_nodes"] = len(keys) - len(listed)
        log.info("Added %s that only an edge names", counted(len(keys) - len(listed), "node"))

    node_graphs, node_ids = np.divmod(keys, max(ids.count, 1))
    nodes, by_key = Grouping.of(node_graphs, graphs.count), np.argsort(keys)
    node_rows = np.where(np.arange(len(keys)) < len(listed), np.arange(len(keys)), -1)
    writer = GraphWriter(context.draft)
    write_grouped(writer, NODE, nodes, attributes, context, node_rows)
    if ids.ids is not None and ORIGINAL_ID not in attributes:
        originals = context.take_rows(ids.ids, node_ids[nodes.order], len(keys), blank(ids.ids.encoding, 1))
        writer.add_attributes(NODE, context.publish(NODE, {ORIGINAL_ID: originals}))
    local = [nodes.local[by_key[np.searchsorted(keys[by_key], end)]] for end in ends]
    grouping = Grouping.of(edge_graphs[kept], graphs.count)
    write_grouped(writer, edges.spec.type, grouping, rows.attributes, context, kept)
    write_grouped_ends(writer, edges.spec.type, grouping, local)
    writer.declare(edges.spec.type, Declarations(keys=tuple(edges.keys)))
    return _with_graphs(writer, graphs, context)


def _with_graphs(writer: GraphWriter, graphs: NodeIndex, context: Context) -> Manifest:
    assert graphs.ids is not None
    attributes = {ORIGINAL_ID: graphs.ids} | (graphs.table.attributes if graphs.table else {})
    if graphs.table:
        context.draft.report.update({f"graph_{key}": value for key, value in graphs.table.report.items()})
    members = splits.with_members([], splits.members_of(graphs, {}, graphs.count), None, context.draft)
    writer.add_attributes(None, context.publish(None, attributes))
    return structs.replace(writer.close(), splits=in_order(members))
