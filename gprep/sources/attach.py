"""Add attributes, labels and splits to a dataset."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, Unpack

import numpy as np
from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError, unknown
from gprep.format.draft import Draft
from gprep.format.manifest import Column, EdgeSet, Manifest, Split
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.names import ORIGINAL_ID, Group, describe
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Transform
from gprep.progress import log
from gprep.sources.importing import ImportOptions, split_options
from gprep.sources.tables import attached, provenance, splits
from gprep.sources.tables.attributes import add_attribute
from gprep.sources.tables.flags import ANY_TYPE, given_options, node_files, pick
from gprep.sources.tables.keyed import KeyedTable, shown_id
from gprep.sources.tables.nodes import Census
from gprep.sources.tables.opening import open_keyed
from gprep.sources.tables.options import OF_ALL_FILES, OF_ATTACH
from gprep.sources.tables.plan import ID_SHARE, inheriting
from gprep.sources.tables.spec import NodeSpec, Spec
from gprep.sources.tables.workbench import Workbench
from gprep.units import counted

_OF_THE_TABLE = (*OF_ALL_FILES, "header", "skip_rows", "label", "time", "features", "categories", "drop")


def attach(dataset: Dataset | PathLike, *, type: str | None = None, **options: Unpack[ImportOptions]) -> Dataset:
    """Add the columns of the table `nodes` or `graphs`, joined on the original id, or arrays in the dataset's order.

    `type` names the node type, or the edge type of `edge_attr`, if there are several. An attribute or split that the
    dataset has already is replaced, with a warning. docs/tables.md lists the options.
    """
    files, rest = split_options(options)
    return produce(dataset, [Attach.of(type=type, **files)], rest)


class Attach(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = "attach"
    spec: Spec
    type: str | None = None

    @classmethod
    def of(cls, type: str | None = None, **files: Any) -> Self:
        options = given_options(files, OF_ATTACH)
        if not options.keys() & {"nodes", "graphs", "node_attr", "edge_attr", "split"}:
            raise UsageError("There is nothing to attach. Give --nodes, --graphs, --node-attr, --edge-attr or --split.")
        if options.keys() >= {"nodes", "graphs"}:
            raise UsageError("Attach a table of nodes or one of graphs, and then the other.")
        if options.get("missing_nodes") == "add":
            raise UsageError("attach adds no nodes. Use `gprep append`.")
        spec = Spec(**pick(options, ("missing_nodes", "node_attr", "edge_attr", "split")))
        of_table = {"id": options.get("node_id"), **pick(options, _OF_THE_TABLE)}
        if "graphs" in options:
            spec.graphs = NodeSpec(path=options["graphs"], **of_table)
        if "nodes" in options:
            (prefix, paths), *others = node_files(options, None).items() or [("", [])]
            if others or not paths:
                raise UsageError("Attach a table to one node type at a time.")
            spec.nodes, type = {ANY_TYPE: NodeSpec(path=paths, **of_table)}, prefix or type
        return cls(spec=spec, type=type)

    def with_paths(self, change: Callable[[Any], Any]) -> Self:
        return structs.replace(self, spec=self.spec.map_paths(change))

    def params(self) -> dict[str, Any]:
        return {"spec": provenance.params_of(self.spec), "type": self.type}

    def inputs(self) -> list[Any] | None:
        return provenance.stamps_of(self.spec)

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        bench, spec, manifest = Workbench(draft, engine), self.spec, snapshot.manifest
        arrays = attached.find_attached(spec, None, bench)
        new: dict[Group, dict[str, Column]] = {}
        new_splits: list[Split] = []
        table_spec = spec.nodes.get(ANY_TYPE) or spec.graphs
        if table_spec or arrays.splits:
            of_graphs = spec.graphs is not None or (not spec.nodes and snapshot.num_graphs > 1)
            group = None if of_graphs else self._node_type(snapshot)
            if group is not None and snapshot.num_graphs > 1:
                raise UsageError("In a collection, an id does not name one node. Use --node-attr, or --graphs.")
            rows = self._joined(snapshot, group, table_spec, bench)
            members = splits.members_of(rows, {}, 0)
            new[group] = rows.arranged(rows.table.attributes, np.nan) if rows.table else {}
            rows.table = rows.rows = None  # A mask in an array follows the dataset's order.
            members |= splits.members_of(rows, arrays.splits, rows.count)
            new_splits = splits.put_members(members, group, snapshot.node_types, bench)
        for name, array in arrays.node.items():
            group = self._node_type(snapshot)
            column = attached.stored(array, manifest.nodes[group].count, "nodes", bench)
            add_attribute(new.setdefault(group, {}), name, column, f"The table, with {array.name},")
        for name, array in arrays.edge.items():
            edges = self._edges(snapshot)
            if edges.order and name in edges.order.keys:
                raise UsageError(f"The edges are sorted by {name!r}, so it cannot be replaced. Choose another name.")
            new.setdefault(edges.type, {})[name] = attached.stored(array, edges.count, "edges", bench)

        def extended(group: Group, old: dict[str, Column]) -> dict[str, Column]:
            for name in (name for name in new.get(group, {}) if name in old):
                if name == ORIGINAL_ID:
                    raise UsageError(f"{ORIGINAL_ID} cannot be replaced. Join on it with --node-id, or use --drop.")
                bench.warn(f"Replaced the {describe(group)} attribute {name!r}.")
            return old | bench.publish(group, new.get(group, {}))

        manifest = manifest.map_attributes(extended)
        draft.report["attached"] = [name for columns in new.values() for name in columns]
        log.info("Attached %s", ", ".join([*draft.report["attached"], *(split.label for split in new_splits)]))
        merged = _with_splits(manifest.splits, new_splits, snapshot.node_types, bench)
        provenance.hide_folders(draft, provenance.paths_of(spec))
        return structs.replace(manifest, splits=merged, shards=())

    def _joined(self, snapshot: Snapshot, group: str | None, spec: NodeSpec | None, bench: Workbench) -> Census:
        """The dataset's nodes or graphs, each with its row in the table if there is one."""
        table = None
        if spec is not None:
            table = KeyedTable(open_keyed(spec, bench), spec, bench, {}, gather=False)
        rows = inheriting(snapshot, group, table, bench.engine.budget * ID_SHARE, bench)
        if table is None:
            return rows
        numbers, source = rows.join(), table.table
        rows.place(numbers)
        unknown = np.flatnonzero(numbers >= rows.count)
        if unknown.size and self.spec.missing_nodes != "drop":
            file, place, cell = source.look_up(int(unknown[0]), table.id, bench.engine)
            raise DataError(
                f"{file.name}, {file.unit} {place}: {rows.noun} {shown_id(cell, source, table.id)} is not in the "
                f"dataset ({counted(len(unknown), 'such row')} in all). Pass --missing-nodes drop to leave those out."
            )
        if unknown.size:
            bench.draft.report["dropped_rows"] = len(unknown)
            log.info("%s: dropped %s whose %s the dataset lacks", source.name, counted(len(unknown), "row"), rows.noun)
        if table.attributes and (lacking := rows.count - (len(numbers) - len(unknown))):
            bench.warn(
                f"{source.name} has no row for {lacking:,} of the {rows.count:,} {rows.noun}s. "
                "They get NaN for a float, -1 for a label or category, and otherwise 0 or no text."
            )
        bench.draft.warnings += source.warnings
        bench.draft.report.update(table.report)
        return rows

    def _node_type(self, snapshot: Snapshot) -> str:
        name, types = self.type, snapshot.node_types
        if name is None and len(types) > 1:
            raise UsageError(f"The dataset has the node types {', '.join(types)}. Choose one with --type.")
        if name is not None and name not in types:
            raise unknown("node type", name, types)
        return name or types[0]

    def _edges(self, snapshot: Snapshot) -> EdgeSet:
        edges = snapshot.manifest.edges
        found = [e for e in edges if len(edges) == 1 or self.type in (e.type[1], ",".join(e.type))]
        if len(found) != 1:
            raise UsageError(f"Choose an edge type with --type, from: {' '.join(','.join(e.type) for e in edges)}.")
        return found[0]


def _with_splits(
    old: tuple[Split, ...], new: list[Split], node_types: list[str], bench: Workbench
) -> tuple[Split, ...]:
    """The new splits' scheme becomes the default. Of a split by type, only the types that are given are replaced."""
    fields = {(split.scheme, split.name): split.field for split in new}
    kept = []
    for split in old:
        key = split.scheme, split.name
        if key in fields and (split.field == fields[key] or split.field not in node_types):
            bench.warn(f"Replaced the split {split.label}.")
        else:
            kept.append(split)
    return splits.in_order([*new, *kept]) if new else old
