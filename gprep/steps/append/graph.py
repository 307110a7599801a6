"""New nodes and edges in one big graph."""

from itertools import chain

import numpy as np
from msgspec import structs

from gprep.columns.context import Context, dense
from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.manifest import Column, Manifest
from gprep.format.snapshot import Snapshot
from gprep.ingest.like import NewFiles
from gprep.ingest.tables import provenance
from gprep.ingest.tables.assembly import Assembly
from gprep.ingest.tables.build import assemble
from gprep.ingest.tables.edges import EdgeRows
from gprep.ingest.tables.kinds import are_one_kind, check_one_kind
from gprep.ingest.tables.plan import ImportPlan
from gprep.model.indexing import spans
from gprep.model.meaning import Propagation
from gprep.model.names import NODE, EdgeType, Side
from gprep.model.packed import pack
from gprep.ops.times import check_one_kind_of_time
from gprep.pipeline.interim import side_draft
from gprep.steps.append.edges import EdgeAppender
from gprep.steps.append.links import with_links
from gprep.steps.append.nodes import with_members, with_parts, write_nodes
from gprep.steps.append.references import check_inherited_times, drop_known_references, refuse_repeated_rows
from gprep.steps.append.rows import Joiner
from gprep.steps.like.fitted import Fitter


def with_rows(snapshot: Snapshot, files: NewFiles, draft: Draft, engine: Engine) -> Manifest:
    old, side = snapshot.manifest, side_draft(draft)
    side.warnings = draft.warnings
    context = Context(side, engine)
    plan, new = context.reading(lambda: _read(snapshot, files, context))
    draft.warnings[:0] = [warning for table in plan.tables for warning in table.warnings]
    draft.report |= {key: side.report[key] for key in ("dropped_edges",) if key in side.report}

    counts = {name: nodes.count for name, nodes in old.nodes.items()} | {
        n: rows.length for n, rows in new.nodes.items()
    }
    parts, joiner = with_parts(old.parts, counts), Joiner(snapshot, context)
    _expect_shards(old, counts, parts, new, draft)
    nodes, splits, updated = dict(old.nodes), old.splits, 0
    for name, rows in new.nodes.items():
        if len(rows.listed) or name not in nodes or rows.length > nodes[name].count:
            updated += int(np.count_nonzero(rows.listed < nodes[name].count)) if name in nodes else 0
            nodes[name] = write_nodes(snapshot, name, rows, joiner, context, draft)
            splits = with_members(snapshot, splits, name, rows.members, draft)
    if updated:
        check_inherited_times(snapshot, nodes, draft, engine)
    for edge_type, links in new.links.items():
        splits = with_links(snapshot, splits, edge_type, links, joiner, context, draft)
    source = provenance.with_appended(old, plan.source())
    manifest = structs.replace(old, nodes=nodes, splits=splits, parts=parts, source=source)
    manifest = EdgeAppender(snapshot, manifest, joiner, context, draft).appended(new)
    check_one_kind_of_time(manifest)
    if old.history:
        draft.report["added_history"] = sum(e.count for e in manifest.history_edges) - snapshot.history.num_edges

    def is_stale(how: Propagation) -> bool:
        node_type, edge_type = how.edge_type[0], how.edge_type
        return nodes[node_type] != old.nodes[node_type] or manifest.edge_set(edge_type) != old.edge_set(edge_type)

    manifest = Fitter(snapshot, old, Context(draft, engine)).with_hops(manifest, is_stale)
    joiner.conformer.finish()
    draft.report |= {key: side.report[key] for key in ("unseen_categories", "new_classes")} | {"updated_nodes": updated}
    return manifest


def _read(snapshot: Snapshot, files: NewFiles, context: Context) -> tuple[ImportPlan, Assembly]:
    spec = files.spec_like(snapshot, files.network(context), context)
    if spec.tasks:
        context.warn(f"The task {next(iter(spec.tasks))!r} got no new rows. Give it anew with `gprep attach --task`.")
        spec = structs.replace(spec, tasks={})
    plan = ImportPlan(spec, context, snapshot, extends=True)
    # A new edge often names a new node, but a key that refers to no row is a fault.
    assembly = assemble(plan, spec.missing_nodes or ("error" if spec.is_relational else "add"), context)
    refuse_repeated_rows(snapshot, plan, assembly, context)
    for reference in spec.references:
        drop_known_references(snapshot, reference, assembly, context)
    for edges in plan.edges:
        is_open = not (edges.spec.has_type or spec.is_typed or are_one_kind(edges))
        if is_open and (rows := assembly.edges.get(edges.spec.type)):
            check_one_kind(
                edges, *_all_ends(snapshot, edges.spec.type, rows, context), plan.nodes[NODE], False, context
            )
    return plan, assembly


def _all_ends(snapshot: Snapshot, edge_type: EdgeType, new: EdgeRows, context: Context) -> tuple[Column, Column]:
    """The old and the new sources, and destinations. Edges that were mirrored no longer tell which end was which."""
    old = next((edges for edges in snapshot.manifest.edges if edges.type == edge_type), None)
    if old is None or old.undirected:
        return new.src, new.dst

    def joined(side: Side, added: Column) -> Column:
        blocks = spans(old.count, context.engine.block_rows(np.int64().itemsize))
        before = (pack(snapshot.edges(old).read(*span, [side])[side]) for span in blocks)
        return context.store(chain(before, context.blocks(context.reader(added))), dense(np.int64))

    return joined("src", new.src), joined("dst", new.dst)


def _expect_shards(
    old: Manifest, counts: dict[str, int], parts: dict[str, tuple[int, ...]], new: Assembly, draft: Draft
) -> None:
    """Say where a plain graph's shards are going to be cut, so that its arrays are written only once."""
    if len(counts) != 1 or len(old.shards) < 2 or counts.keys() != old.nodes.keys():
        return
    ((name, count),), nodes = counts.items(), next(iter(old.nodes.values()))
    if parts:
        draft.forecast.node_cuts = list(parts[name][1:-1])
        return
    nbytes = sum(column.nbytes for column in nodes.attributes.values()) * count / max(nodes.count, 1)
    for edges in old.edges:
        added = new.edges[edges.type].length * (1 + edges.undirected) if edges.type in new.edges else 0
        arrays = [*edges.arrays.values(), *(a for column in edges.attributes.values() for a in column.arrays.values())]
        nbytes += sum(part.bytes for array in arrays for part in array.parts) * (1 + added / max(edges.count, 1))
    draft.forecast.expect(count, int(nbytes))
