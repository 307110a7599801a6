"""Add attributes, labels, splits and tasks to a dataset."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import structs

from gprep.columns.attributes import FEAT, add_attribute
from gprep.columns.context import Context, filler, with_gaps
from gprep.columns.dates import check_unit_is_used
from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.column import row_blocks
from gprep.format.draft import Draft
from gprep.format.manifest import Column, EdgeSet, Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.ingest.tables import attached, provenance, splits
from gprep.ingest.tables.flags import ANY_TYPE, keys_by_table, keys_of_lone_table, node_files
from gprep.ingest.tables.keyed import KeyedTable, shown_id
from gprep.ingest.tables.nodes import NodeIndex
from gprep.ingest.tables.opening import open_keyed
from gprep.ingest.tables.options import TASK_OPTIONS, checked_options, options_for, split_options
from gprep.ingest.tables.plan import ID_SHARE, inheriting
from gprep.ingest.tables.spec import NodeSpec, Spec
from gprep.model.names import ORIGINAL_ID, EdgeType, Group, describe
from gprep.model.packed import Packed
from gprep.ops.choosing import choose_edges, choose_nodes
from gprep.ops.rows import repeat_row
from gprep.ops.times import check_one_kind_of_time
from gprep.options import Parameter
from gprep.pipeline.declaration import with_keywords
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Transform
from gprep.progress import log
from gprep.steps.attach.tasks import attach_task, spec_of_task
from gprep.steps.attach.updating import Updater
from gprep.steps.split.checks import check_labels_unspread
from gprep.units import counted


@with_keywords([*TASK_OPTIONS, *options_for("attach").values()])
def attach(
    dataset: Dataset | PathLike,
    *,
    type: str | EdgeType | None = None,
    replace: bool = False,
    **options: Any,
) -> Dataset:
    """Add the columns of the table `nodes` or `graphs`, joined on the original id, or arrays in the dataset's order.

    `type` names the node type, or the edge type of `edge_attr`, if there are several. Nodes without a row keep their
    values and splits, and "feat" its other columns, unless `replace` is set. docs/guides/tables.md lists the options.

    With `task`, the table's rows become that task instead; see docs/guides/tasks.md.
    """
    files, rest = split_options(options)
    files |= {each.name: rest.pop(each.name) for each in TASK_OPTIONS if each.name in rest}
    return produce(dataset, [Attach.of(type, replace, **files)], rest)


class Attach(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = "attach"
    version: ClassVar[int] = 3
    spec: Spec
    type: str | None = None
    replace: bool = False

    @classmethod
    def parameters(cls) -> list[Parameter]:
        return [*super().parameters()[1:], *TASK_OPTIONS, *options_for("attach").values()]

    @classmethod
    def of(cls, type: str | EdgeType | None = None, replace: bool = False, **files: Any) -> Self:
        type = ",".join(type) if isinstance(type, tuple) else type
        of_task = {each.name: value for each in TASK_OPTIONS if (value := files.pop(each.name, None)) is not None}
        options = checked_options(files, "attach")
        if options.get("missing_nodes") == "add":
            raise UsageError("attach adds no nodes. Use `gprep append`.")
        if "task" in of_task:
            return cls(spec=spec_of_task(of_task.pop("task"), of_task | {"type": type}, options), replace=replace)
        if stray := [each.flag for each in TASK_OPTIONS if each.name in of_task]:
            raise UsageError(f"{stray[0]} goes with --task.")
        if not options.keys() & {"nodes", "graphs", "node_attr", "edge_attr", "split"}:
            raise UsageError("There is nothing to attach. Give --nodes, --graphs, --node-attr, --edge-attr or --split.")
        if options.keys() >= {"nodes", "graphs"}:
            raise UsageError("Attach a table of nodes or one of graphs, and then the other.")
        of_table = keys_of_lone_table(options)
        spec = Spec(**keys_by_table(options, [])["spec"])
        if "graphs" in options:
            spec.graphs = NodeSpec(path=options["graphs"], **of_table)
        if "nodes" in options:
            (prefix, paths), *others = node_files(options["nodes"], None).items() or [("", [])]
            if others or not paths:
                raise UsageError("Attach a table to one node type at a time.")
            if prefix and type not in (None, prefix):
                raise UsageError(f"--nodes names the type {prefix!r}, but --type is {type!r}.")
            spec.nodes, type = {ANY_TYPE: NodeSpec(path=paths, **of_table)}, prefix or type
        return cls(spec=spec, type=type, replace=replace)

    def with_paths(self, change: Callable[[Any], Any]) -> Self:
        return structs.replace(self, spec=self.spec.map_paths(change))

    def params(self) -> dict[str, Any]:
        return {"spec": provenance.params_of(self.spec), "type": self.type, "replace": self.replace}

    def inputs(self) -> list[Any] | None:
        return provenance.stamps_of(self.spec)

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        context, spec, manifest = Context(draft, engine), self.spec, snapshot.manifest
        if spec.tasks:
            return attach_task(snapshot, spec, self.replace, context)
        has_nodes = spec.nodes or spec.node_attr or (spec.split and snapshot.num_graphs == 1)
        if self.type is not None and not (has_nodes or spec.edge_attr):
            raise UsageError("Graphs have no type. Leave out --type.")
        arrays = attached.find_attached(spec, None, context)
        new: dict[Group, dict[str, Column]] = {}
        updated: set[tuple[Group, str]] = set()
        all_splits, split_names, source = manifest.splits, [], manifest.source
        table_spec = spec.nodes.get(ANY_TYPE) or spec.graphs
        if table_spec or arrays.splits:
            of_graphs = spec.graphs is not None or (not spec.nodes and snapshot.num_graphs > 1)
            group = None if of_graphs else choose_nodes(manifest, self.type)
            if group is not None and snapshot.num_graphs > 1:
                raise UsageError("In a collection, an id does not name one node. Use --node-attr, or --graphs.")
            rows, listed = self._joined(snapshot, group, table_spec, context)
            updater, table, draft.report["group"] = Updater(snapshot, group, listed, context), rows.table, group
            members = splits.members_of(rows, {}, 0)
            stated = {name: listed for _, name in members}
            if table is not None:
                new[group], names = self._attributes(snapshot, group, rows, table, listed, updater, context)
                source = provenance.with_attached(source, table, group)
                updated = {(group, name) for name in names}
                stated |= {"": listed} if table.has_split_column else {}
            rows.table = rows.rows = None  # A mask in an array follows the dataset's order.
            members |= splits.members_of(rows, arrays.splits, rows.count)
            stated |= dict.fromkeys(arrays.splits, np.ones(rows.count, bool))
            if stated and group is not None:
                check_labels_unspread(manifest, group)
            if stated:
                all_splits = updater.all_splits(members, stated, self.replace)
                split_names = [f"the split {name}" for name in stated if name]
        for name, array in arrays.node.items():
            draft.report["group"] = group = choose_nodes(manifest, self.type)
            column = attached.stored(array, name, manifest.nodes[group].count, "nodes", spec, context)
            add_attribute(new.setdefault(group, {}), name, column, f"The table, with {array.name},")
        for name, array in arrays.edge.items():
            edges = choose_edges(manifest, None if has_nodes and self.type in manifest.nodes else self.type)
            if edges.order and name in edges.order.keys:
                raise UsageError(f"The edges are sorted by {name!r}, so it cannot be replaced. Choose another name.")
            draft.report.setdefault("group", edges.type)
            if manifest.history and name == manifest.history.time and edges.type in snapshot.history.edge_types:
                raise UsageError(f"The edges were split by {name!r}, so it cannot be replaced. Choose another name.")
            new.setdefault(edges.type, {})[name], manifest = _edge_attribute(
                manifest, edges, name, array, spec, context
            )

        def extended(group: Group, old: dict[str, Column]) -> dict[str, Column]:
            for name in new.get(group, {}):
                if name in old and name == ORIGINAL_ID:
                    raise UsageError(f"{ORIGINAL_ID} cannot be replaced. Join on it with --node-id, or use --drop.")
                if name in old and (group, name) not in updated:
                    draft.report.setdefault("replaced", []).append(name)
                    context.warn(f"Replaced the {describe(group)} attribute {name!r}.")
            return old | context.publish(group, new.get(group, {}))

        manifest = manifest.map_attributes(extended)
        check_unit_is_used(spec.time_unit, new.values())
        check_one_kind_of_time(manifest)
        changed = {name for columns in new.values() for name in columns}
        if any(step.name == "propagate" and step.params.get("attribute", FEAT) in changed for step in manifest.steps):
            context.warn("What `propagate` computed does not take the new values into account. Run it again.")
        draft.report["attached"] = [name for columns in new.values() for name in columns]
        log.info("Attached %s", ", ".join([*draft.report["attached"], *split_names]))
        provenance.hide_folders(draft, provenance.paths_of(spec))
        return structs.replace(manifest, splits=all_splits, shards=(), source=source)

    def _attributes(
        self,
        snapshot: Snapshot,
        group: str | None,
        rows: NodeIndex,
        table: KeyedTable,
        listed: np.ndarray,
        updater: Updater,
        context: Context,
    ) -> tuple[dict[str, Column], list[str]]:
        """The table's attributes with a row for every node, and the names of those that keep some old values."""
        old, lacking = {} if self.replace else snapshot.columns[group], rows.count - int(listed.sum())
        columns = dict(table.attributes)
        fresh = [name for name in columns if name not in old]
        if lacking and fresh:
            context.warn(
                f"{table.table.name} has no row for {lacking:,} of the {rows.count:,} {rows.noun}s. In "
                f"{', '.join(fresh)}, they get NaN for a number, -1 for a label or category, no time, and empty text."
            )
            for name in fresh:
                own, wider = columns[name].encoding, with_gaps(name, context.reader(columns[name]), context)
                if wider != own:
                    columns[name] = context.store(context.blocks(context.reader(columns[name])), wider)
        columns = rows.arranged(columns, np.nan)
        updated = [name for name in columns if name in old and (lacking or columns[name].columns)]
        for name in updated:
            if columns[name].columns:
                columns[name] = updater.feat(columns[name], table.feat_sources)
                context.draft.report["feat_columns"] = [feature.name for feature in columns[name].columns]
            else:
                columns[name] = updater.attribute(name, columns[name])
        if "label" in updated and columns["label"].categories:
            context.draft.report["classes"] = list(columns["label"].categories)
        return columns, updated

    def _joined(
        self, snapshot: Snapshot, group: str | None, spec: NodeSpec | None, context: Context
    ) -> tuple[NodeIndex, np.ndarray]:
        """The dataset's nodes or graphs, each with its row in the table if there is one, and which have a row."""
        stored = {} if self.replace else {name: column.encoding for name, column in snapshot.columns[group].items()}
        feat = {name: encoding for name, encoding in stored.items() if name == FEAT and encoding.columns}
        rows = context.reading(lambda: self._join(snapshot, group, spec, feat, context))
        if rows.table is None:
            return rows, np.zeros(rows.count, bool)
        listed = np.ones(rows.count, bool) if rows.rows is None else rows.rows >= 0
        if not listed.all() and stored.keys() & rows.table.attributes.keys():
            # Beside old values, a column is what the dataset has: a category, say, and not text.
            context.draft.warnings.clear()
            rows = context.reading(lambda: self._join(snapshot, group, spec, stored, context))
        return rows, listed

    def _join(
        self, snapshot: Snapshot, group: str | None, spec: NodeSpec | None, stored: dict[str, Any], context: Context
    ) -> NodeIndex:
        table = None if spec is None else self._open(snapshot, group, spec, stored, context)
        rows = inheriting(snapshot, group, table, context.engine.budget * ID_SHARE, context)
        if table is None:
            return rows
        numbers, source = rows.join(), table.table
        rows.place(numbers)
        unknown = np.flatnonzero(numbers >= rows.count)
        if unknown.size and self.spec.missing_nodes != "drop":
            file, place, cell = source.look_up(int(unknown[0]), table.id, context.engine)
            raise DataError(
                f"{file.name}, {file.unit} {place}: {rows.noun} {shown_id(cell, source, table.id)} is not in the "
                f"dataset ({counted(len(unknown), 'such row')} in all). Pass `--missing-nodes drop` to leave those out."
            )
        if unknown.size:
            context.draft.report["dropped_rows"] = len(unknown)
            context.say(f"{source.name}: dropped {counted(len(unknown), 'row')} whose {rows.noun} the dataset lacks")
        context.draft.warnings += source.warnings
        context.draft.report.update(table.report)
        return rows

    def _open(
        self, snapshot: Snapshot, group: str | None, spec: NodeSpec, stored: dict[str, Any], context: Context
    ) -> KeyedTable:
        """The table, with its columns spelled as the dataset's are."""
        source, old = open_keyed(spec, context), snapshot.columns[group]
        if not self.replace:
            names = [*old, *(str(feature.source) for column in old.values() for feature in column.encoding.columns)]
            found = {name: source.named(name) for name in names}
            for name, positions in found.items():
                if len(positions) == 1 and source.headings[positions[0]].name not in found:
                    source.rename(positions[0], name)
        return KeyedTable(source, spec, context, stored, gather=False, has_label="label" in old)


def _edge_attribute(
    manifest: Manifest, edges: EdgeSet, name: str, array: Any, spec: Spec, context: Context
) -> tuple[Column, Manifest]:
    """The attribute of the graph's edges, and the manifest with that of their history, whose rows follow theirs."""
    later = next((each for each in manifest.history_edges if each.type == edges.type), None)
    if later is None:
        return attached.stored(array, name, edges.count, "edges", spec, context), manifest
    total, what = edges.count + later.count, f"edges, with the {later.count:,} of the history"
    whole = context.reader(
        attached.stored(array, name, edges.count if array.shape[0] == edges.count else total, what, spec, context)
    )
    encoding = whole.encoding
    if len(whole) < total:
        context.warn(f"{array.name} has no rows for the history, whose edges get NaN for a number, and empty text.")
        encoding = with_gaps(name, whole, context)

    def rows(start: int, stop: int) -> Iterator[Packed]:
        return (whole.read(*span) for span in row_blocks([whole], stop, context.engine.block_bytes, 0, start))

    writer = context.draft.history.column(edges.type, name, encoding)
    gaps = repeat_row(filler(name, encoding, np.nan), total - len(whole), context.engine)
    for block in chain(rows(edges.count, len(whole)), gaps):
        writer.append(block)
    extended = structs.replace(later, attributes=later.attributes | {name: writer.close()})
    history = (extended if each is later else each for each in manifest.history_edges)
    return context.store(rows(0, edges.count), encoding), manifest.with_history(history)
