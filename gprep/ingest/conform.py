"""A whole dataset of raw rows with the types, columns and codes of another."""

from collections.abc import Callable, Mapping

import numpy as np
from msgspec import structs

from gprep.columns.attributes import FEAT
from gprep.columns.conform import Conformer, raw_encoding
from gprep.columns.context import NANOSECONDS, Context
from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.graph_writer import Declarations, GraphWriter
from gprep.format.manifest import Column, Manifest, NodeTask
from gprep.format.paths import slug, split_path
from gprep.format.snapshot import Snapshot
from gprep.model.names import IS_REVERSE, ORIGINAL_ID, Group, describe
from gprep.model.packed import Encoding, blank
from gprep.model.splits import Split
from gprep.ops.choosing import domain, title
from gprep.ops.labels import LABEL

Change = Callable[[Group, str, Column], Column | None]
"""A temporary column to take the place of an attribute, or None to keep it."""

OWN_MARKS = (ORIGINAL_ID, IS_REVERSE)
"""Attributes that gprep gives, and no table has to."""


def is_optional(name: str) -> bool:
    """Whether new rows may lack this attribute without a word being said."""
    return name in (*OWN_MARKS, LABEL) or name.endswith(NANOSECONDS)


def conformed(
    manifest: Manifest, read: Callable[[Column], ColumnReader], like: Snapshot, draft: Draft, engine: Engine
) -> Manifest:
    context = Context(draft, engine)
    conformer = Conformer(context)
    keys: dict[Group, tuple[str, ...]] = {edges.type: edges.order.keys for edges in manifest.edges if edges.order}
    manifest = _with_all_types(manifest, like, draft)
    for group, count, columns in manifest.groups():
        _check_complete(group, count, columns, like, context)

    def change(group: Group, name: str, column: Column) -> Column | None:
        stored = like.columns[group].get(name) if group in like.columns else None
        if stored is None or name in OWN_MARKS or stored.encoding.propagation:
            return None
        changed = conformer(group, name, read(column), stored)
        if changed and changed.categories and name in keys.get(group, ()):
            raise DataError(f"The edges are sorted by {name!r}, whose codes differ. Give them as they were imported.")
        return changed

    manifest = map_copies(manifest, change, context)
    tasks = {name: _with_classes(task, like, name, read, conformer, context) for name, task in manifest.tasks.items()}
    for key in ("feat_columns", "edge_feat_columns", "graph_feat_columns", "classes", "graph_classes"):
        draft.report.pop(key, None)  # They describe the new rows alone.
    conformer.finish()
    return structs.replace(manifest, tasks=tasks)


def _with_classes(
    task: NodeTask,
    like: Snapshot,
    name: str,
    read: Callable[[Column], ColumnReader],
    conform: Conformer,
    context: Context,
) -> NodeTask:
    """A task whose classes have the codes of the dataset's task of that name."""
    old = like.manifest.tasks.get(name)
    if old is None or not old.classes:
        return task
    stored, splits = like.column(next(rows[LABEL] for rows in old.splits.values() if LABEL in rows)), {}
    for split, rows in task.splits.items():
        if LABEL in rows and (label := conform(task.type, LABEL, read(rows[LABEL]), stored)):
            stem = rows[LABEL].arrays["values"].parts[0].path.removesuffix(".values.npy")
            splits[split] = rows | {LABEL: context.draft.move_column(label, context.temporary, stem)}
    return structs.replace(task, splits=task.splits | splits)


def map_copies(manifest: Manifest, change: Change, context: Context) -> Manifest:
    """With `change` applied to each attribute, and to its copies in the history and in link splits."""

    def changed(group: Group, columns: dict[str, Column], stem: Callable[[str], str]) -> dict[str, Column]:
        found = {name: change(group, name, column) for name, column in columns.items()}
        move = context.draft.move_column
        return columns | {name: move(new, context.temporary, stem(name)) for name, new in found.items() if new}

    def in_draft(draft: Draft) -> Callable[[Group, dict[str, Column]], dict[str, Column]]:
        return lambda group, columns: changed(group, columns, lambda name: draft.path_of(group, name))

    def of_split(split: Split[Column]) -> Split[Column]:
        types = [edges.type for edges in manifest.edges if split.links and split.links.may_be(edges.type)]
        if split.links is None or len(types) != 1:
            return split
        stem = f"{split_path(split.scheme, split.name, None)}.attributes"
        attributes = changed(types[0], split.links.attributes, lambda name: f"{stem}/{slug(name)}")
        return structs.replace(split, links=structs.replace(split.links, attributes=attributes))

    later = in_draft(context.draft.history)
    history = [
        structs.replace(edges, attributes=later(edges.type, edges.attributes)) for edges in manifest.history_edges
    ]
    manifest = manifest.map_attributes(in_draft(context.draft)).with_history(history)
    return structs.replace(manifest, splits=tuple(map(of_split, manifest.splits)))


def _with_all_types(manifest: Manifest, like: Snapshot, draft: Draft) -> Manifest:
    """A type that the new files lack is there with no rows, and all are in the order that a model knows them in."""
    if manifest.num_graphs != 1:
        return manifest
    writer, present = GraphWriter(draft, manifest), {group for group, _, _ in manifest.groups()}
    for group, columns in like.columns.items():
        if group in present:
            continue
        writer.append_sizes(group, [0])
        for name, column in columns.items():
            if name != IS_REVERSE and column.encoding.propagation is None:
                writer.append_rows(group, name, blank(raw_encoding(column.encoding, Encoding("dense", "float32"))))
        if isinstance(group, tuple):
            writer.declare(group, Declarations.of(like.manifest.edge_set(group)))
    manifest, places = writer.close(), {group: place for place, group in enumerate(like.columns)}
    nodes = dict(sorted(manifest.nodes.items(), key=lambda item: places.get(item[0], np.inf)))
    edges = tuple(sorted(manifest.edges, key=lambda edges: places.get(edges.type, np.inf)))
    return structs.replace(manifest, nodes=nodes, edges=edges)


def _check_complete(group: Group, count: int, columns: dict[str, Column], like: Snapshot, context: Context) -> None:
    stored: Mapping[str, ColumnReader] = like.columns.get(group, {})
    lacking = [n for n, c in stored.items() if not (n in columns or is_optional(n) or c.encoding.propagation)]
    if count and FEAT in stored and FEAT in columns and columns[FEAT].columns:
        given = {feature.source for feature in columns[FEAT].columns}
        # A column of names gives "feat" nothing if all its cells are empty, but is then an attribute without names.
        empty = {name for name, column in columns.items() if column.kind != "string" and not column.categories}
        if missing := [f.source for f in stored[FEAT].encoding.columns if f.source not in given | empty]:
            raise DataError(f"The new rows lack the column {missing[0]!r} in the {title(group, FEAT)}.")
    if not count or not lacking:
        return
    if FEAT in lacking:
        ways = {
            "node": f"Give their table with `--nodes {group}=FILE`, or an array with `--node-attr feat=FILE`.",
            "edge": "Give its columns with --features, or an array with `--edge-attr feat=FILE`.",
            "graph": "Give their table with --graphs.",
        }
        raise DataError(f"The new data lacks the {title(group, FEAT)}. {ways[domain(group)]}")
    keys = like.manifest.dedup_keys(like.manifest.edge_set(group)) if isinstance(group, tuple) else ()
    if absent := [name for name in lacking if name in keys]:
        raise DataError(
            f"The new edges lack {absent[0]!r}, which tells the dataset's apart. See --time and --relation."
        )
    context.warn(f"The new data lacks the {describe(group)} attributes {', '.join(lacking)}, which the dataset has.")
