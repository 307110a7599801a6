"""New edges, given the steps that the old ones have had, and then put among them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
from msgspec import structs

from gprep.columns.conform import raw_encoding, widened
from gprep.columns.context import Context
from gprep.errors import DataError
from gprep.format.draft import Draft
from gprep.format.graph_writer import Declarations, GraphWriter
from gprep.format.manifest import Column, EdgeSet, Manifest
from gprep.format.snapshot import Snapshot
from gprep.ingest.conform import OWN_MARKS
from gprep.ingest.tables.assembly import Assembly, write_edges
from gprep.ingest.tables.edges import EdgeRows
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import ORIGINAL_ID, EdgeType, Side, end_type
from gprep.model.packed import Encoding, Packed
from gprep.model.scaling import Rescaler
from gprep.ops.filtering import EDGE_BYTES
from gprep.ops.links.history import cut_at, timed_types
from gprep.ops.sorted_copy import EdgeTable, stored_table
from gprep.ops.sorting.job import Job
from gprep.ops.sorting.sort import sort_edges, write_sorted
from gprep.pipeline.interim import interim, run_within, side_draft
from gprep.steps.append.links import refuse_held_out
from gprep.steps.append.merge import Merge
from gprep.steps.append.rows import Joiner
from gprep.steps.dedup import OTHERS, Dedup
from gprep.steps.like import dedups_of


class _Repeat(Dedup, frozen=True, kw_only=True):
    """A dataset's `dedup` for its new edges alone. `known` counts its old nodes, which have their self-loops.

    With `mirrors`, the types that are declared undirected get their reverses. With `only_mirrors`, no other changes.
    """

    known: dict[str, int] = {}
    mirrors: bool = False
    only_mirrors: bool = False

    def within(self, manifest: Manifest) -> Self:
        """Without what it says of attributes that only other types have. Self-loops lack those that came since."""
        columns = {name: column for edges in manifest.edges for name, column in edges.attributes.items()}
        names, adds_loops = {OTHERS, *columns}, self.self_loops == "add"
        gaps = {name: _no_value(column) for name, column in columns.items() if adds_loops and name not in OWN_MARKS}
        return structs.replace(
            self,
            keys=None if self.keys is None else [key for key in self.keys if key in names],
            reduce={name: rule for name, rule in self._reduce.items() if name in names},
            fill=gaps | {name: value for name, value in self._fill.items() if name in names},
        )

    def job_for(self, snapshot: Snapshot, edges: EdgeSet) -> Job:
        return self._job(snapshot, edges)

    def _is_done(self, manifest: Manifest, edges: EdgeSet) -> bool:
        return not edges.undirected if self.only_mirrors else super()._is_done(manifest, edges)

    def _job(self, snapshot: Snapshot, edges: EdgeSet) -> Job:
        step = structs.replace(self, undirected=True) if self.mirrors and edges.undirected else self
        return replace(Dedup._job(step, snapshot, edges), loops_from=self.known.get(edges.type[0], 0))


class EdgeAppender:
    """`manifest` has the nodes as they are going to be, in `draft`, and the edges as they were."""

    def __init__(self, snapshot: Snapshot, manifest: Manifest, joiner: Joiner, context: Context, draft: Draft) -> None:
        self._snapshot, self._manifest, self._joiner = snapshot, manifest, joiner
        self._context, self._draft, self._engine = context, draft, context.engine
        self._old = {edges.type: edges for edges in snapshot.manifest.edges}
        self._history = {edges.type: edges for edges in snapshot.manifest.history_edges}
        self._dedups = _repeats(snapshot.manifest)
        self._one_sided: dict[EdgeType, dict[str, str]] = {}
        """The attributes that only the old edges or only the new ones have, with the rule that keeps that value."""

    def appended(self, assembly: Assembly) -> Manifest:
        new = self._staged(assembly)
        for edges in new.manifest.edges:
            if edges.type in self._old:
                refuse_held_out(self._snapshot, new, edges, self._engine)
        new = self._with_history(new)
        for dedup in self._dedups:
            new = run_within(dedup.within(new.manifest), new, self._draft, self._engine)

        graph, history = dict(self._old), dict(self._history)
        for edges in new.manifest.edges:
            sides = [(self._snapshot, new, self._draft, graph)]
            if edges.type in new.history.columns:
                sides.append((self._snapshot.history, new.history, self._draft.history, history))
            tables = [self._fitted(added, edges.type, draft) for _, added, draft, _ in sides]
            encodings = self._encodings(edges.type, tables)
            for (old, added, draft, written), table in zip(sides, tables, strict=True):
                written[edges.type] = self._joined(old, added, table, encodings, draft)
        edge_sets = tuple(self._with_all_rows(edges, self._draft) for edges in graph.values())
        later = (structs.replace(self._with_all_rows(e, self._draft.history), reverse=None) for e in history.values())
        return structs.replace(self._manifest, edges=edge_sets).with_history(later)

    def _staged(self, assembly: Assembly) -> Snapshot:
        """The new edges as a dataset, with every attribute that the old ones have, and the nodes with their times."""
        context, history = self._context, self._manifest.history
        kept = (ORIGINAL_ID, history.time) if history else (ORIGINAL_ID,)
        nodes = {
            name: structs.replace(own, attributes={n: c for n, c in own.attributes.items() if n in kept})
            for name, own in self._manifest.nodes.items()
        }
        base = Manifest(name=self._snapshot.name, num_graphs=1, nodes=nodes, edges=(), task=self._manifest.task)
        writer, rows = GraphWriter(context.draft, base), dict(assembly.edges)
        for edge_type in self._changed_by_nodes():
            none = np.empty(0, np.int32)
            rows.setdefault(edge_type, EdgeRows(context.put(none), context.put(none), {}))
        for edge_type, own in rows.items():
            declarations = self._declarations(edge_type, assembly)
            write_edges(writer, edge_type, self._completed(edge_type, own), declarations, context)
        folders = [context.draft.folder, self._draft.folder, self._snapshot.path]
        return interim(writer.close(), folders, self._draft)

    def _changed_by_nodes(self) -> Iterable[EdgeType]:
        """The types that new nodes give self-loops or wider ids."""
        adds_loops = any(dedup.self_loops == "add" for dedup in self._dedups)
        before, now = self._snapshot.manifest.nodes, self._manifest.nodes
        for src, relation, dst in self._old:
            gets_loops = adds_loops and src == dst and before[src].count < now[src].count
            if gets_loops or self._gets_wider_ids((src, relation, dst)):
                yield src, relation, dst

    def _gets_wider_ids(self, edge_type: EdgeType) -> bool:
        before, now = self._snapshot.manifest.nodes, self._manifest.nodes
        return any(index_dtype(before[name].count) != index_dtype(now[name].count) for name in edge_type[::2])

    def _declarations(self, edge_type: EdgeType, assembly: Assembly) -> Declarations:
        """An old type keeps its own. A new one is the reverse of no old one, whose earlier edges it lacks."""
        added = assembly.declarations.get(edge_type, Declarations())
        if edge_type in self._old:
            old = Declarations.of(self._old[edge_type])
            return structs.replace(old, keys=tuple(dict.fromkeys((*old.keys, *added.keys))))
        return (
            structs.replace(added, reverse=None) if (edge_type[2], added.reverse, edge_type[0]) in self._old else added
        )

    def _completed(self, edge_type: EdgeType, rows: EdgeRows) -> EdgeRows:
        old = self._old.get(edge_type)
        if old is None:
            return rows
        # What only the other direction has stays there.
        theirs = self._old[old.reverse_type].attributes.keys() - old.attributes.keys() if old.reverse_type else ()
        given = self._joiner.conformed(edge_type, {n: c for n, c in rows.attributes.items() if n not in theirs})
        lacking = [name for name in old.attributes if name not in given]
        keys = (*self._snapshot.manifest.dedup_keys(old), *(old.order.keys if old.order else ()))
        if rows.length and (missing := [name for name in lacking if name in keys]):
            raise DataError(
                f"The new edges lack {missing[0]!r}, which tells the dataset's apart. See --time and --relation."
            )
        if not rows.length:
            stored = self._joiner.stored(edge_type)
            empty = {name: self._context.store([], _raw(stored[name].encoding)) for name in stored}
            return rows._replace(attributes=empty)
        extra = [name for name in given if name not in (*old.attributes, *OWN_MARKS)]
        self._joiner.warn_of_gaps(edge_type, lacking, extra if old.count else [])
        rules = {name: "first" for name in lacking if name not in OWN_MARKS} | dict.fromkeys(extra, "last")
        self._one_sided[edge_type] = rules
        gaps = {name: self._joiner.raw_gaps(edge_type, name, rows.length) for name in lacking}
        for name in extra if old.count else ():  # The old edges, and any added self-loops, have gaps there.
            given[name] = self._joiner.with_room_for_gaps(edge_type, name, given[name])
        return rows._replace(
            attributes={name: (given | gaps)[name] for name in dict.fromkeys([*old.attributes, *given])}
        )

    def _with_history(self, new: Snapshot) -> Snapshot:
        """With the events from the dataset's first cut on as its history."""
        history = self._manifest.history
        if history is None:
            return new
        timed = [name for name in timed_types(new.manifest, history.time) if name not in self._old]
        types = [name for name in new.edge_types if name in (*self._history, *timed)]
        side = side_draft(self._draft)
        cut = cut_at(new, types, history.time, history.since, side, self._engine)
        return interim(cut, [side.folder, new.path], self._draft)

    def _fitted(self, new: Snapshot, edge_type: EdgeType, draft: Draft) -> EdgeTable:
        """Scaled and cast. Marks that `dedup` has added are left out if the old edges have none."""
        old, table = self._old.get(edge_type), stored_table(new, new.manifest.edge_set(edge_type))
        rows = self._rows_of(edge_type, draft is self._draft)
        if rows is not None and (table.edges.order is None or table.edges.order.rows != rows):
            side = side_draft(self._draft)
            edges = sort_edges(new, table.edges.record, side, self._engine, rows)
            alone = structs.replace(new.manifest, edges=(structs.replace(edges, reverse=None),), history=None)
            copy = interim(alone, [side.folder, new.path], self._draft)
            table = stored_table(copy, copy.manifest.edges[0])
        names = [n for n in table.attributes if old is None or n in old.attributes or n not in OWN_MARKS]
        return table._replace(attributes={n: self._joiner.fitted(edge_type, n, table.attributes[n]) for n in names})

    def _rows_of(self, edge_type: EdgeType, in_graph: bool) -> Side | None:
        """The end by which these edges are to be sorted, if any. A new type is sorted if all the old ones are."""
        old = (self._old if in_graph else self._history).get(edge_type)
        orders = [edges.order for edges in ([old] if old else self._old.values())]
        return orders[0].rows if orders and orders[0] and all(orders) else None

    def _encodings(self, edge_type: EdgeType, tables: list[EdgeTable]) -> dict[str, Encoding]:
        """The graph and its history have the same."""
        sides = [
            each.columns[edge_type] for each in (self._snapshot, self._snapshot.history) if edge_type in each.columns
        ]
        encodings = {}
        for name, new in tables[0].attributes.items():
            old = max((side[name] for side in sides if name in side), key=len, default=None)
            has_gaps = old is None and any(e[edge_type].count for e in (self._old, self._history) if edge_type in e)
            encodings[name] = self._joiner.encoding(edge_type, name, old, new, has_gaps)
        return encodings

    def _joined(
        self, snapshot: Snapshot, new: Snapshot, added: EdgeTable, encodings: dict[str, Encoding], draft: Draft
    ) -> EdgeSet:
        edge_type, record = added.edges.type, new.manifest.edge_set(added.edges.type)
        old = snapshot.manifest.edge_set(edge_type) if edge_type in snapshot.columns else None
        is_same = old is not None and encodings == {name: column.encoding for name, column in old.attributes.items()}
        if is_same and not added.edges.count and not self._gets_wider_ids(edge_type):
            return (self._old if draft is self._draft else self._history)[edge_type]
        added = self._widened(added, encodings)
        table = self._widened(stored_table(snapshot, old), encodings, lacking_only=True) if old else None
        if table is not None and old is not None and old.order is not None:
            edges = self._merge(table, new, added, draft is self._draft).write(draft, self._engine)
        elif table is None and added.edges.order is not None:
            job = replace(Job.of(new, added.edges.record), edges=added.edges, attributes=added.attributes)
            edges = write_sorted(job, draft, self._engine).edges
        else:
            edges = self._concatenated([*filter(None, [table]), added], encodings, draft)
        declared = structs.asdict(Declarations.of(old or record)) | {"keys": record.keys}
        return structs.replace(edges, **declared)

    def _widened(self, table: EdgeTable, encodings: dict[str, Encoding], lacking_only: bool = False) -> EdgeTable:
        """With temporary columns in place of those that it lacks, or that have another encoding."""
        group, columns = table.edges.type, {}
        for name, encoding in encodings.items():
            column = table.attributes.get(name)
            if column is None or not (column.encoding == encoding or (lacking_only and len(column))):
                blocks = self._joiner.blocks(group, name, column, table.edges.count, encoding)
                column = self._context.reader(self._context.store(blocks, encoding))
            columns[name] = column
        return table._replace(attributes=columns)

    def _merge(self, old: EdgeTable, new: Snapshot, added: EdgeTable, in_graph: bool) -> Merge:
        """Duplicates are merged by the first rule that the dataset's steps gave each attribute."""
        order, record = old.edges.order, new.manifest.edge_set(old.edges.type)
        assert order is not None
        dedups = [dedup for dedup in self._dedups if not dedup.only_mirrors]
        plain = [structs.replace(dedup.within(new.manifest), self_loops="keep", fill=None) for dedup in dedups]
        jobs = [dedup.job_for(new, record) for dedup in plain]
        rules = {name: rule for job in reversed(jobs) for name, rule in (job.rules or {}).items()}
        rules |= self._one_sided.get(record.type, {})
        rules = {name: rule for name, rule in rules.items() if name in added.attributes and name not in order.keys}
        inexact = {n: why for n, rule in rules.items() if (why := _inexact(rule, added.attributes[n].encoding))}
        job = replace(
            Job.of(new, record, order.rows),
            edges=added.edges,
            attributes=added.attributes,
            keys=order.keys,
            rules=rules | dict.fromkeys(inexact, "first") if jobs else None,
            compared=tuple(
                name
                for name in added.attributes
                if jobs and name not in (*order.keys, *rules)
                if all(name in (*each.keys, *each.compared) for each in jobs)
            ),
        )
        return Merge(old, job, inexact, self._fill(dedups, new, record, job) if in_graph else None)

    def _fill(self, dedups: list[_Repeat], new: Snapshot, record: EdgeSet, job: Job) -> dict[str, Packed] | None:
        """The attributes of the self-loops that `dedup` added, as they are stored."""
        adding = next((dedup for dedup in dedups if dedup.self_loops == "add"), None)
        values = adding and adding.within(new.manifest).job_for(new, record).loop_values
        if not values:
            return None
        return {
            name: widened(Rescaler(encoding.scalings, encoding.cast)(values[name], str), encoding, name)
            for name, encoding in job.encodings.items()
        }

    def _concatenated(self, tables: list[EdgeTable], encodings: dict[str, Encoding], draft: Draft) -> EdgeSet:
        edge_type, writer = tables[0].edges.type, GraphWriter(draft, self._manifest)
        writer.append_sizes(edge_type, [sum(table.edges.count for table in tables)])
        columns = {name: draft.column(edge_type, name, encoding) for name, encoding in encodings.items()}
        for table in tables:
            for span in spans(table.edges.count, self._engine.block_rows(EDGE_BYTES)):
                for side, ids in table.edges.read(*span).items():
                    writer.append_ends(edge_type, side, ids)
            for name, column in columns.items():
                for rows in self._joiner.blocks(
                    edge_type, name, table.attributes[name], table.edges.count, column.encoding
                ):
                    column.append(rows)
        writer.add_attributes(edge_type, {name: column.close() for name, column in columns.items()})
        return writer.close().edge_set(edge_type)

    def _with_all_rows(self, edges: EdgeSet, draft: Draft) -> EdgeSet:
        """Sorted edges get an empty row for each new node."""
        count = self._manifest.nodes[end_type(edges.type, edges.order.rows)].count if edges.order else 0
        if edges.order is None or edges.arrays["indptr"].shape[0] == count + 1:
            return edges
        indptr = self._snapshot.reader(edges.arrays["indptr"])
        writer, step = draft.array(edges.type, "indptr", indptr.dtype), self._engine.block_rows(np.int64().itemsize)
        for span in spans(len(indptr), step):
            writer.append(indptr.read(*span))
        for start, stop in spans(count + 1, step, len(indptr)):
            writer.append(np.full(stop - start, edges.count))
        return structs.replace(edges, arrays=edges.arrays | {"indptr": writer.close()})


def _repeats(manifest: Manifest) -> list[_Repeat]:
    """The dataset's `dedup` steps. The first also mirrors the types that came with their reverses, as OGB's do."""
    known = {name: nodes.count for name, nodes in manifest.nodes.items()}
    steps = [_Repeat(**structs.asdict(dedup), known=known) for dedup in dedups_of(manifest)]
    if not any(edges.undirected for edges in manifest.edges) or any(step.undirected for step in steps):
        return steps
    return [structs.replace(steps[0] if steps else _Repeat(only_mirrors=True), mirrors=True), *steps[1:]]


def _no_value(column: Column) -> str:
    """As `--fill` spells it."""
    if column.categories:
        return "-1"
    if column.kind != "dense":
        return ""
    return "nan" if column.time or np.dtype(column.dtype).kind == "f" else "0"


def _raw(stored: Encoding) -> Encoding:
    return raw_encoding(stored, Encoding("dense", "float32"))


def _inexact(rule: str, encoding: Encoding) -> str | None:
    """Why a stored value is not enough to merge a new one with by this rule, if it is not."""
    if rule == "mean":
        return "is a mean from `dedup`, of a number of edges that is not stored"
    keeps_order = encoding.kind == "dense" and all(scaling.method == "standard" for scaling in encoding.scalings)
    if (rule == "sum" or (rule in ("min", "max") and not keeps_order)) and (encoding.scalings or encoding.cast):
        return f"was {'normalized' if encoding.scalings else 'cast'} after `dedup` took its {rule}"
    return None
