"""One graph from its tables: read them all, settle the nodes' numbers, and put each row where it belongs."""

from typing import Any

import numpy as np
from msgspec import structs

from gprep.columns.attributes import add_attribute
from gprep.columns.context import Context
from gprep.columns.dates import check_unit_is_used
from gprep.columns.ids import RowsWithIds
from gprep.columns.lookalikes import lookalikes, refuse_placeholders
from gprep.errors import DataError
from gprep.format.graph_writer import Declarations
from gprep.format.manifest import Manifest, Span
from gprep.format.snapshot import Snapshot
from gprep.ingest.tables import attached, splits, tasks
from gprep.ingest.tables.assembly import Assembly
from gprep.ingest.tables.collection import build_collection
from gprep.ingest.tables.databases import copy_tables, forget_copies
from gprep.ingest.tables.edges import EdgeRows, EdgeSource, End
from gprep.ingest.tables.kinds import check_one_kind
from gprep.ingest.tables.nodes import NodeIndex
from gprep.ingest.tables.opening import lone_network
from gprep.ingest.tables.plan import ImportPlan
from gprep.ingest.tables.spec import Spec
from gprep.ingest.tables.subtypes import NodeRows, Subtypes, split_edges, types_of
from gprep.ingest.tables.unused import check_unused
from gprep.model.names import NODE, ORIGINAL_ID, describe
from gprep.ops.times import check_one_kind_of_time
from gprep.progress import log
from gprep.readers.databases.database import SAMPLE_ROWS
from gprep.units import counted


def build(spec: Spec, context: Context, indexed_next: bool = False, like: Snapshot | None = None) -> Manifest:
    if like is None:
        _check_databases(spec, context)
    if network := lone_network(spec, context):
        from gprep.ingest.tables import from_networkx

        spec = from_networkx.as_tables(*network, spec)
    tasks.check_columns(spec, context)
    manifest = context.reading(lambda: _build(spec, context, indexed_next, like))
    if network:
        manifest = from_networkx.with_graph_attributes(manifest, network[0], context)
    check_unit_is_used(spec.time_unit, (columns for _, _, columns in manifest.groups()))
    check_one_kind_of_time(manifest)
    return tasks.with_tasks(manifest, spec, context.draft.attribute, context, like.manifest.tasks if like else {})


def _check_databases(spec: Spec, context: Context) -> None:
    """Their tables are copied whole before they are opened, so what the first rows can show is found out beforehand."""
    if not spec.edges and not spec.references:
        raise DataError(
            "The database declares no foreign keys, so there would be no edges. Save the spec that "
            "`gprep import DATABASE --print-spec` gives, and add them as `references`."
        )
    if any(table.table is not None for table in spec.tables()):
        copy_tables(spec.tables(), context, SAMPLE_ROWS)
        ImportPlan(spec, context).relations.check_dates()
        forget_copies(context)
        copy_tables(spec.tables(), context)


def _build(spec: Spec, context: Context, indexed_next: bool, like: Snapshot | None) -> Manifest:
    plan = ImportPlan(spec, context, like)
    try:
        if plan.graphs is not None:
            manifest = build_collection(plan, plan.graphs, context)
        else:
            manifest = assemble(plan, spec.missing_nodes or "error", context, indexed_next).publish()
        return structs.replace(manifest, source=plan.source())
    finally:
        context.draft.warnings[:0] = [warning for table in plan.tables for warning in table.warnings]


def assemble(plan: ImportPlan, missing_nodes: str, context: Context, indexed_next: bool = False) -> Assembly:
    plan.relations.check_dates()
    for nodes in plan.nodes.values():
        nodes.read_table()
    plan.relations.read()
    read = [edges.read(plan.nodes[edges.spec.type[0]], plan.nodes[edges.spec.type[2]]) for edges in plan.edges]
    for name, array in plan.arrays.edge.items():
        column = attached.stored(array, name, read[0].length, "edges", plan.spec, context)
        add_attribute(read[0].attributes, name, column, f"{plan.edges[0].table.name}, with {array.name},")
    listed = {name for name, nodes in plan.nodes.items() if nodes.table or nodes.inherited}
    for name, nodes in plan.nodes.items():
        nodes.settle(add=missing_nodes == "add" or name not in listed)
    if not any(rows.length for rows in read) and not any(n.count or n.bound for n in plan.nodes.values()):
        raise DataError(f"{plan.tables[0].name} has no edges.")

    plan.relations.resolve(missing_nodes)
    checked = set() if missing_nodes == "add" else listed
    numbered = [
        _numbered(edges, rows, plan, checked, missing_nodes, context)
        for edges, rows in zip(plan.edges, read, strict=True)
    ]
    for edges, edge_rows in zip(plan.edges, numbered, strict=True):
        if not (edges.spec.has_type or plan.spec.is_typed or plan.nodes[NODE].inherited):
            check_one_kind(edges, edge_rows.src, edge_rows.dst, plan.nodes[NODE], False, context)
    assembly, subtypes, node_rows = Assembly(context), {}, {}
    for name, nodes in plan.nodes.items():
        if nodes.space is None and nodes.bound is None and nodes.added:
            ends = [end for rows in numbered for end in (rows.src, rows.dst)]
            check_unused(ends, nodes, plan.tables[0].name, indexed_next, context)
        node_rows[name] = _node_rows(nodes, plan, context)
    plan.relations.add_times({name: rows.attributes for name, rows in node_rows.items()})
    for name, rows in node_rows.items():
        nodes = plan.nodes[name]
        if types := types_of(nodes, context):
            subtypes[name] = Subtypes(types, (nodes.table.table if nodes.table else plan.tables[0]).name, context)
        for node_type, of_type in (subtypes[name].split(rows) if name in subtypes else {name: rows}).items():
            assembly.add_nodes(node_type, of_type)
    for edges, edge_rows in zip(plan.edges, numbered, strict=True):
        for edge_type, typed in split_edges(edge_rows, edges.spec.type, subtypes, edges.table.name, context).items():
            assembly.add_edges(edge_type, typed, Declarations(keys=tuple(edges.keys), static=edges.spec.static))
            if edges.spec.reverse:
                assembly.add_reverse(edge_type, edges.spec.reverse)
    plan.relations.add_edges(assembly, subtypes)
    _report(plan, context.draft.report)
    return assembly


def _numbered(
    edges: EdgeSource, rows: EdgeRows, plan: ImportPlan, checked: set[str], missing_nodes: str, context: Context
) -> EdgeRows:
    """The edges between numbered nodes. Those of a type in `checked` must be known."""
    types = edges.spec.type[::2]
    rows = rows._replace(src=plan.nodes[types[0]].numbered(rows.src), dst=plan.nodes[types[1]].numbered(rows.dst))
    ends = [
        End(end, position, plan.nodes[name])
        for end, position, name in zip((rows.src, rows.dst), edges.ends, types, strict=True)
        if name in checked
    ]
    if missing_nodes != "drop":
        edges.refuse_unknown(ends, rows.length)
        return rows

    def has_known_ends(span: Span) -> np.ndarray:
        return ~np.any([nodes.unknown(context.values(end, *span)) for end, _, nodes in ends], axis=0)

    kept = rows.filter(has_known_ends, context) if ends else rows
    report, dropped = context.draft.report, rows.length - kept.length
    dropped += edges.table.dropped if isinstance(edges.table, RowsWithIds) else 0
    report["dropped_edges"] = report.get("dropped_edges", 0) + dropped
    log.info("%s: dropped %s whose node is missing or has no row", edges.table.name, counted(dropped, "edge"))
    return kept


def _node_rows(nodes: NodeIndex, plan: ImportPlan, context: Context) -> NodeRows:
    table, source = nodes.table, (nodes.table.table if nodes.table else plan.tables[0]).name
    if table:
        count, what = table.count, f"rows in {source}"
    else:
        count, what = nodes.bound or (nodes.count, source)
        what = f"nodes, going by {what}"
    attributes = dict(table.attributes) if table else {}
    for name, array in plan.arrays.node.items():
        add_attribute(
            attributes,
            name,
            attached.stored(array, name, count, what, plan.spec, context),
            f"{source}, with {array.name},",
        )
    members = splits.members_of(nodes, plan.arrays.splits, count)
    attributes = nodes.arranged(attributes)
    if table and nodes.space is None and not nodes.inherited and nodes.count > count:
        first = count if nodes.rows is None else np.append(nodes.rows, -1).argmin()
        context.warn(
            f"{source} has no row for {nodes.count - count:,} of the ids 0 to {nodes.count - 1}, first for {first}. "
            "Such nodes get zeros, no label and no split; --relabel leaves out those without an edge."
        )
    if nodes.ids is not None:
        if nodes.strings:
            context.draft.warnings += lookalikes(nodes.ids, source, "nodes", context)
        if nodes.strings and nodes.added and plan.edges and plan.edges[0].spec.na is None:
            refuse_placeholders(nodes.ids, nodes.count - nodes.added, plan.tables[0].name, context)
        # Ids that an earlier import or reorder kept are the more original ones.
        attributes.setdefault(ORIGINAL_ID, nodes.ids)
    rows = NodeRows(nodes.count, attributes, members)
    return rows._replace(listed=nodes.where(np.ones(count, bool))) if table and plan.extends else rows


def _report(plan: ImportPlan, report: dict[str, Any]) -> None:
    """With several node types, what is said of their tables is by type."""
    tables = {name: nodes.table for name, nodes in plan.nodes.items() if nodes.table}
    for name, table in tables.items():
        for key, value in table.report.items():
            report[key] = report.get(key, {}) | {name: value} if len(plan.nodes) > 1 else value
    if titles := {describe(edges.spec.type): edges.feat_titles for edges in plan.edges if edges.feat_titles}:
        report["edge_feat_columns"] = titles
    if plan.spec.is_relational:
        report["tables"] = plan.relations.summary()
    if plan.spec.missing_nodes == "add" and tables:
        report["added_nodes"] = sum(plan.nodes[name].count - table.count for name, table in tables.items())
        log.info("Added %s without a row", counted(report["added_nodes"], "node"))
