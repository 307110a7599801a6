"""A dataset's rows, followed by new ones."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from msgspec import structs

from gprep.columns.attributes import FEAT
from gprep.columns.conform import Common
from gprep.columns.context import NO_CODE, Context, dense, filler, with_gaps
from gprep.errors import DataError, UsageError
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.graph_writer import Declarations, GraphWriter
from gprep.format.manifest import Column, EdgeSet, Manifest
from gprep.format.snapshot import Snapshot
from gprep.ingest.tables import splits
from gprep.ingest.tables.assembly import Assembly, write_edges, write_nodes
from gprep.ingest.tables.edges import EdgeRows
from gprep.ingest.tables.kinds import check_one_kind
from gprep.ingest.tables.plan import ImportPlan
from gprep.ingest.tables.subtypes import NodeRows
from gprep.model.indexing import spans
from gprep.model.meaning import Feature
from gprep.model.names import NODE, ORIGINAL_ID, SIDES, EdgeType, Group, describe, end_type
from gprep.model.packed import Packed, pack
from gprep.model.splits import Split
from gprep.ops.rows import repeat_row
from gprep.progress import log
from gprep.units import counted

_FILLERS = "NaN for a number, zeros in feat, -1 for a label or category, no time, and empty text"


def merged(snapshot: Snapshot, new: Assembly, plan: ImportPlan, context: Context) -> Manifest:
    """`new` has a row for every node, old ones included, and the new edges alone."""
    if new.links:
        raise UsageError("append does not extend link splits. Leave the column of splits out with --drop.")
    old, merger = snapshot.manifest, _Merger(snapshot, context)
    writer, old_edges = GraphWriter(context.draft, base=old), {edges.type: edges for edges in old.edges}
    found = list(old.splits)
    for name, rows in new.nodes.items():
        before, table = old.nodes[name].count if name in old.nodes else 0, plan.nodes[name].table
        if table and (known := int((plan.nodes[name].where(np.ones(table.count, bool)) < before).sum())):
            context.warn(
                f"{table.table.name}: passed over {counted(known, 'row')} for nodes that the dataset has. "
                "To change their attributes, use `gprep attach`."
            )
        if rows.length > before or name not in old.nodes:
            attributes = merger.attributes(name, before, rows.attributes, before, rows.length - before)
            write_nodes(writer, name, NodeRows(rows.length, attributes, {}), context)
            found = merger.with_members(found, name, rows, before)
    for edge_type, added in new.edges.items():
        if edge_type in old_edges:
            added = merger.edges(old_edges[edge_type], added)
            if not (plan.edges[0].spec.has_type or plan.spec.is_typed):
                check_one_kind(plan.edges[0], added.src, added.dst, plan.nodes[NODE], False, context)
        write_edges(writer, edge_type, added, _declarations(edge_type, old_edges, new, context), context)
    manifest = writer.close()
    counts = {name: nodes.count for name, nodes in manifest.nodes.items()}
    edges = {edges.type: edges for edges in manifest.edges}
    for edge_type, kept in edges.items():
        if kept.order and kept.arrays["indptr"].shape[0] != counts[end_type(edge_type, kept.order.rows)] + 1:
            edges[edge_type] = merger.with_more_rows(kept, counts[end_type(edge_type, kept.order.rows)])
    added_nodes, added_edges = (
        sum(counts.values()) - snapshot.num_nodes,
        sum(e.count for e in edges.values()) - snapshot.num_edges,
    )
    for key in ("feat_columns", "edge_feat_columns", "classes"):  # They describe the new rows alone.
        context.draft.report.pop(key, None)
    context.draft.report.update(added_nodes=added_nodes, added_edges=added_edges)
    log.info("Appended %s and %s", counted(added_nodes, "node"), counted(added_edges, "edge"))
    parts = {} if added_nodes else old.parts
    if old.parts and added_nodes:
        context.warn("The new nodes are in no part, so the partition is gone. Run `gprep partition` again.")
    return structs.replace(manifest, edges=tuple(edges.values()), splits=tuple(found), shards=(), parts=parts)


def _declarations(edge_type: EdgeType, old: dict[EdgeType, EdgeSet], new: Assembly, context: Context) -> Declarations:
    """An old type keeps its own. A new one is the reverse of no old one, whose earlier edges it lacks."""
    added = new.declarations[edge_type]
    if edge_type not in old:
        has_old_reverse = (edge_type[2], added.reverse, edge_type[0]) in old
        return structs.replace(added, reverse=None) if has_old_reverse else added
    edges = old[edge_type]
    if edges.reverse_type is not None and edges.reverse_type not in new.edges:
        context.warn(
            f"{describe(edges.reverse_type)} is the reverse of {describe(edge_type)}, but got none of the new edges. "
            f"To add them to both, pass --reverse {edges.reverse}."
        )
    return structs.replace(Declarations.of(edges), keys=tuple(dict.fromkeys((*edges.keys, *added.keys))))


class _Merger:
    def __init__(self, snapshot: Snapshot, context: Context) -> None:
        self._snapshot, self._context = snapshot, context

    def edges(self, old: EdgeSet, new: EdgeRows) -> EdgeRows:
        context, reader = self._context, self._snapshot.edges(old)
        for key in (key for key in self._snapshot.manifest.dedup_keys(old) if key not in new.attributes):
            raise DataError(f"The new edges lack {key!r}, which tells the dataset's apart. See --time and --relation.")
        ends = []
        for side, added in zip(SIDES, (new.src, new.dst), strict=True):
            blocks = spans(old.count, context.engine.block_rows(np.int64().itemsize))
            before = (pack(reader.read(*span, [side])[side]) for span in blocks)
            ends.append(
                context.store(
                    chain(before, context.blocks(context.reader(added))),
                    dense(np.result_type(reader.dtype, added.dtype)),
                )
            )
        return EdgeRows(ends[0], ends[1], self.attributes(old.type, old.count, new.attributes, 0, new.length))

    def with_more_rows(self, edges: EdgeSet, count: int) -> EdgeSet:
        """Sorted edges, with empty rows for the new nodes."""
        indptr = self._snapshot.reader(edges.arrays["indptr"])
        writer = self._context.draft.array(edges.type, "indptr", edges.arrays["indptr"].dtype)
        step = self._context.engine.block_rows(np.int64().itemsize)
        for span in spans(len(indptr), step):
            writer.append(indptr.read(*span))
        for start, stop in spans(count + 1, step, len(indptr)):
            writer.append(np.full(stop - start, edges.count))
        return structs.replace(edges, arrays=edges.arrays | {"indptr": writer.close()})

    def with_members(
        self, found: list[Split[Column]], node_type: str, rows: NodeRows, before: int
    ) -> list[Split[Column]]:
        """The splits, with the new nodes that their table puts in them."""
        members = {key: ids[ids >= before] for key, ids in rows.members.items()}
        for split in found:
            if (key := (split.scheme, split.name)) in members and node_type in split.nodes:
                members[key] = np.concatenate([self._snapshot.column(split.nodes[node_type])[:], members[key]])
        return splits.with_members(found, members, node_type, self._context.draft)

    def attributes(
        self, group: Group, before: int, new: dict[str, Column], start: int, count: int
    ) -> dict[str, Column]:
        """The `before` old rows of each attribute, and then `count` rows of `new` from `start` on."""
        context = self._context
        old: dict[str, ColumnReader] = self._snapshot.columns.get(group, {})
        result, what = {}, "edge" if isinstance(group, tuple) else "node"
        for name in dict.fromkeys([*old, *new]):
            where = f"the {describe(group)} attribute {name!r}"
            added = context.reader(new[name]) if name in new else None
            has_old = name in old and (before > 0 or added is None)  # No rows decide no type.
            encoding = old[name].encoding if has_old else new[name].encoding
            if (count and added is None) or (before and not has_old):
                encoding = with_gaps(name, old[name] if has_old else context.reader(new[name]), context)
            gap = filler(name, encoding, 0 if name == FEAT else np.nan)
            head = context.blocks(old[name]) if has_old else repeat_row(gap, before, context.engine)
            tail: Iterator[Packed]
            if added is None:
                # -1 is what dedup gives the edges that it adds.
                row = pack(np.array([NO_CODE])) if name == ORIGINAL_ID and not encoding.ragged else gap
                tail = repeat_row(row, count, context.engine)
            else:
                tail = (
                    added.read(*span)
                    for span in row_blocks([added], start + count, context.engine.block_bytes, 0, start)
                )
                own = added.encoding
                if has_old and encoding.columns and own.columns and encoding.columns != own.columns:
                    tail = self._in_old_columns(tail, encoding.columns, own.columns, where)
                    own = own._replace(shape=encoding.shape)
                if has_old:
                    if encoding.cast:
                        raise UsageError(f"Rows cannot be added to {where}, which has been cast.")
                    common = Common(encoding, own, where, context)
                    encoding, head, tail = common.encoding, map(common.of_old, head), map(common.of_new, tail)
            result[name] = context.store(chain(head, tail), encoding)
        if count and (lacking := [name for name in old if name not in new and name != ORIGINAL_ID]):
            context.warn(f"The new {what}s have no {', '.join(lacking)}, and get {_FILLERS}.")
        if before and (extra := [name for name in new if name not in old]):
            context.warn(f"The old {what}s have no {', '.join(extra)}, and get {_FILLERS}.")
        return result

    def _in_old_columns(
        self, blocks: Iterator[Packed], old: Sequence[Feature], new: Sequence[Feature], where: str
    ) -> Iterator[Packed]:
        """New rows of "feat" in the old columns, which differ where a one-hot category has other values."""
        were, are = ({f.source: "numbers" if f.category is None else "names" for f in side} for side in (old, new))
        changed = next((source for source in are if were.get(source, are[source]) != are[source]), None)
        if changed is not None:
            raise DataError(
                f"The new rows have {are[changed]} in the column {changed!r}, but {where} was made of {were[changed]} "
                "from it. Correct the cells or, if a word marks a missing number, list it with --na."
            )
        known, places = {feature.key for feature in old}, {feature.key: place for place, feature in enumerate(new)}
        if unseen := [str(feature.name) for feature in new if feature.key not in known]:
            self._context.warn(f"There is no column for {', '.join(sorted(unseen))} in {where}, which keeps its width.")
        if lacking := [str(source) for source in were if source not in are and were[source] == "numbers"]:
            self._context.warn(f"The new rows have no {', '.join(lacking)}, and get zeros for that in {where}.")
        chosen = [places.get(feature.key, len(new)) for feature in old]
        return (pack(np.pad(rows.arrays["values"], ((0, 0), (0, 1)))[:, chosen]) for rows in blocks)
