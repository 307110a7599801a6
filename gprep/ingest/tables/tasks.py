"""Tables with many rows for a node, each with a time and a label."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from msgspec import structs

from gprep.columns.attributes import FEAT
from gprep.columns.categories import extended
from gprep.columns.context import NO_CODE, Context, dense
from gprep.columns.relabel.space import IdSpace
from gprep.errors import DataError, UsageError, unknown
from gprep.format.column import ColumnReader
from gprep.format.manifest import ID, Column, Manifest, NodeTask, Span
from gprep.ingest.tables import roles
from gprep.ingest.tables.keyed import OTHER_TIME, KeyedTable, listed_labels, shown_id
from gprep.ingest.tables.keys import key_in
from gprep.ingest.tables.nodes import NodeIndex
from gprep.ingest.tables.opening import open_keyed
from gprep.ingest.tables.plan import ID_SHARE
from gprep.ingest.tables.spec import NodeSpec, Spec, TaskSpec, as_list
from gprep.ingest.tables.split_files import SPLIT
from gprep.model.indexing import spans
from gprep.model.names import ORIGINAL_ID
from gprep.model.packed import TEXT, Encoding
from gprep.model.splits import TRAIN, rank
from gprep.model.times import TIME, lacks_time
from gprep.ops.choosing import choose_nodes
from gprep.ops.labels import LABEL
from gprep.ops.times import check_comparable, parse_date
from gprep.readers.table import Table, is_position
from gprep.units import counted

Rows = dict[str, Column]
Read = Callable[[Column], ColumnReader]


def check_columns(spec: Spec, context: Context) -> None:
    """So that a wrong name shows before the graph's tables are read."""
    for name, task in spec.tasks.items():
        if task.id is not None:  # Otherwise it may go by a name that only those tables tell.
            _opened(name, task, [], context)


def with_tasks(manifest: Manifest, spec: Spec, read: Read, context: Context, like: Mapping[str, NodeTask]) -> Manifest:
    """`read` opens the manifest's columns. A task that it has already keeps the splits that the spec does not give.

    A task in `like` passes on its classes, and the rules that the spec leaves open.
    """
    for name, task in spec.tasks.items():
        reader = _TaskReader(name, task, like.get(name), manifest, read, spec.missing_nodes == "drop", context)
        manifest = structs.replace(manifest, tasks=manifest.tasks | {name: reader.task()})
    return manifest


class _TaskReader:
    def __init__(
        self,
        name: str,
        spec: TaskSpec,
        old: NodeTask | None,
        manifest: Manifest,
        read: Read,
        drop: bool,
        context: Context,
    ) -> None:
        if manifest.num_graphs != 1:
            raise UsageError("A task is on the nodes of one graph, but this is a collection. Label its graphs instead.")
        self._name, self._spec, self._manifest = name, spec, manifest
        self._read, self._drop, self._context = read, drop, context
        self._type = choose_nodes(manifest, spec.type, [old.type] if old else ())
        self._old = old or NodeTask(type=self._type, splits={})
        if self._old.type != self._type:
            raise UsageError(f"The task {name!r} is on {self._old.type}. Choose another name, or pass --replace.")
        self._classes = self._old.classes

    def task(self) -> NodeTask:
        spec, old, context = self._spec, self._old, self._context
        removed = dict.fromkeys([*old.remove_columns, *filter(None, map(self._removed, spec.remove_columns or ()))])
        warnings, report = list(context.draft.warnings), dict(context.draft.report)
        new = context.reading(self._splits)
        # A second reading starts afresh, which must not lose what was said of the graph.
        context.draft.warnings[:] = dict.fromkeys([*warnings, *context.draft.warnings])
        context.draft.report.update(report)
        splits = old.splits if self._name in self._manifest.tasks else {}
        splits = splits | {split: context.publish_task(self._name, split, rows) for split, rows in new.items()}
        splits = {split: self._with_classes(splits[split]) for split in sorted(splits, key=rank)}
        self._check_labels(splits)
        sizes = ", ".join(f"{rows[ID].shape[0]:,} in {split}" for split, rows in splits.items())
        context.say(f"Task {self._name}, on {self._type}: {sizes}")
        return NodeTask(
            type=self._type,
            splits=splits,
            inclusive=old.inclusive if spec.inclusive is None else spec.inclusive,
            until=old.until if spec.until is None else self._until(splits),
            remove_columns=tuple(removed),
        )

    def _splits(self) -> dict[str, Rows]:
        context, found = self._context, dict[str, Rows]()
        self._classes = self._old.classes
        stored = {LABEL: Encoding("dense", "int64", categories=self._classes)} if self._classes else {}
        tables = {
            split: KeyedTable(table, own, context, stored, gather=False)
            for split, (table, own) in _opened(self._name, self._spec, self._key(), context).items()
        }
        nodes = self._nodes(list(tables.values()))
        sinks = {split: nodes.sink(table.table, table.id, table.spec) for split, table in tables.items()}
        for split, table in tables.items():
            table.read([sinks[split]])
            context.draft.warnings += table.table.warnings
        nodes.settle(add=False)
        for split, table in tables.items():
            rows = {ID: nodes.numbered(sinks[split].close()), TIME: self._times(table)}
            if LABEL in table.attributes:
                rows[LABEL] = table.attributes[LABEL]
            found |= self._by_split(split, table, rows, self._known(table, rows[ID], nodes))
        return {split: self._labelled(found[split]) for split in sorted(found, key=rank)}

    def _key(self) -> list[str]:
        """What the node type's own table calls the columns of its ids."""
        table = self._manifest.source.node_table(self._type)
        columns = as_list(table and table.id)
        return [] if any(map(is_position, columns)) else columns

    def _nodes(self, tables: Sequence[KeyedTable]) -> NodeIndex:
        nodes, context, space = self._manifest.nodes[self._type], self._context, None
        ids = self._read(nodes.attributes[ORIGINAL_ID]) if ORIGINAL_ID in nodes.attributes else None
        if ids is not None:
            space = IdSpace(ids.encoding.kind == TEXT.kind, context.engine.budget * ID_SHARE, context)
        for table in tables if space is None or space.encoding != TEXT else ():
            if table.table.headings[table.id].is_text and not table.table.is_empty:
                where = f"{table.table.name}: {table.table.title(table.id)}"
                raise DataError(f"{where} has text, but the ids of {self._type} are integers. Choose with --node-id.")
        index = NodeIndex(context, space, None)
        index.inherit(nodes.count, ids)
        return index

    def _times(self, table: KeyedTable) -> Column:
        column, context = table.attributes[TIME], self._context
        if (row := self._first(column, lacks_time)) is not None:
            file, place, _ = table.table.look_up(row, table.id, context.engine)
            raise DataError(f"{file.name}, {file.unit} {place}: the time is missing. Each row of a task needs one.")
        if column.shape[0]:
            others = [columns[TIME] for group, _, columns in self._manifest.groups() if group and TIME in columns]
            check_comparable(
                np.empty(0), column.time, list(map(self._read, others)), f"The time in {table.table.name}", TIME
            )
        return column

    def _known(self, table: KeyedTable, ids: Column, nodes: NodeIndex) -> Callable[[Span], np.ndarray]:
        context = self._context
        known = context.map_values(context.copy(ids), lambda numbers: ~nodes.unknown(numbers), dense(bool))
        if (row := self._first(known, np.logical_not)) is not None:
            count = sum(
                int(np.count_nonzero(~block.arrays["values"])) for block in context.blocks(context.reader(known))
            )
            if not self._drop:
                file, place, cell = table.table.look_up(row, table.id, context.engine)
                raise DataError(
                    f"{file.name}, {file.unit} {place}: {self._type} has no node "
                    f"{shown_id(cell, table.table, table.id)} ({counted(count, 'such row')} in all). "
                    "Pass `--missing-nodes drop` to leave those out."
                )
            context.say(f"{table.table.name}: dropped {counted(count, 'row')} whose node the dataset lacks")
        return lambda span: context.values(known, *span)

    def _by_split(
        self, split: str | None, table: KeyedTable, rows: Rows, known: Callable[[Span], np.ndarray]
    ) -> dict[str, Rows]:
        context = self._context

        def chosen(mask: np.ndarray | None) -> Rows:
            def keep(span: Span) -> np.ndarray:
                return known(span) if mask is None else known(span) & mask[slice(*span)]

            return dict(zip(rows, context.filter_rows(list(map(context.copy, rows.values())), keep), strict=True))

        if split is not None:
            return {split: chosen(None)}
        if not table.masks:
            raise DataError(f"{table.table.name} puts no row in a split.")
        if unsplit := table.count - sum(int(mask.sum()) for mask in table.masks.values()):
            context.warn(f"{table.table.name}: left out {counted(unsplit, 'row')} with no split.")
        return {name: chosen(mask) for name, mask in table.masks.items()}

    def _labelled(self, rows: Rows) -> Rows:
        """With int64 ids, and without labels if every one is missing, as in a hidden test set.

        New classes get the next codes, split by split, so that no held-out label changes the code of a training one.
        """
        context = self._context
        rows = rows | {ID: context.map_values(rows[ID], np.asarray, dense(np.int64))}
        label = rows.pop(LABEL, None)
        if label is None or self._first(label, partial(_has_label, label)) is None:
            return rows
        if not label.categories:
            return rows | {LABEL: label}
        used = np.zeros(len(label.categories) + 1, bool)
        for block in context.blocks(context.reader(label)):
            used[block.arrays["values"]] = True
        names = [name for name, is_used in zip(label.categories, used, strict=False) if is_used]
        used[NO_CODE], codes = True, np.full(len(used), NO_CODE)
        self._classes, codes[used] = extended(self._classes, names, context)
        return rows | {LABEL: context.map_values(label, codes.take, label.encoding)}

    def _with_classes(self, rows: Rows) -> Rows:
        if LABEL not in rows or not rows[LABEL].categories:
            return rows
        return rows | {LABEL: structs.replace(rows[LABEL], categories=self._classes)}

    def _check_labels(self, splits: Mapping[str, Rows]) -> None:
        kinds = {
            (bool(label.categories), label.shape[1:]): f"{label.encoding} in {split}"
            for split, rows in splits.items()
            if (label := rows.get(LABEL))
        }
        if len(kinds) > 1:
            raise DataError(
                f"The labels of the task {self._name!r} are {' but '.join(kinds.values())}. Give all splits one kind "
                "of label; to read numbers as names, list their column with --categories."
            )
        times = {rows[TIME].time for rows in splits.values()}
        if times >= {"dates", "numbers"}:
            raise DataError(f"The task {self._name!r} has dates in one split and bare numbers in another.")

    def _until(self, splits: Mapping[str, Rows]) -> int:
        given = str(self._spec.until)
        dated = any(rows[TIME].time == "dates" for rows in splits.values())
        is_number = given.removeprefix("-").isdecimal()
        until = None if is_number == dated else parse_date(given) if dated else int(given)
        if until is None:
            wanted = "dates, so give one such as 2021-01-01" if dated else "bare numbers, so give a whole number"
            raise UsageError(f"--until is {given!r}, but the times of the task {self._name!r} are {wanted}.")
        return until

    def _removed(self, given: str | int) -> tuple[str, str] | None:
        """TYPE.COLUMN as the dataset spells them, or None if the import dropped it. Either may hold dots."""
        known = {
            f"{node_type}.{name}": (node_type, stored)
            for node_type in self._manifest.nodes
            for name, stored in _stored_names(self._manifest, node_type).items()
        }
        dropped = [f"{table.type}.{column}" for table in self._manifest.source.nodes for column in table.drop]
        if given not in (*known, *dropped):
            raise UsageError(f"--remove-columns of the task {self._name!r}: {unknown('column', given, known)}")
        return known.get(str(given))

    def _first(self, column: Column, test: Callable[[np.ndarray], np.ndarray]) -> int | None:
        """The first row that passes the test."""
        context = self._context
        for start, stop in spans(column.shape[0], context.engine.block_rows(context.reader(column).row_bytes)):
            if (found := test(context.values(column, start, stop))).any():
                return start + int(found.argmax())
        return None


def _has_label(label: Column, values: np.ndarray) -> np.ndarray:
    present = values != NO_CODE if label.categories else ~np.isnan(values)
    return present.any(axis=tuple(range(1, values.ndim)))


def _stored_names(manifest: Manifest, node_type: str) -> dict[str, str]:
    """For each name of one of the type's columns, that of the attribute or of the source in "feat"."""
    attributes, table = manifest.nodes[node_type].attributes, manifest.source.node_table(node_type)
    names = {name: name for name in attributes}
    if OTHER_TIME in attributes:
        names[TIME] = OTHER_TIME
    for role, columns in {LABEL: table.label, TIME: table.time}.items() if table else ():
        names |= {str(column): role for column in as_list(columns)}
    in_feat = attributes[FEAT].columns if FEAT in attributes else ()
    return names | {str(feature.source): str(feature.source) for feature in in_feat}


def _opened(name: str, spec: TaskSpec, key: list[str], context: Context) -> dict[str | None, tuple[Table, NodeSpec]]:
    """Each split's table, or under None the one whose column gives the splits."""
    paths: dict[str | None, list] = {None: spec.path} if spec.path else {}
    paths |= {roles.SPLITS.get(split, split): as_list(path) for split, path in spec.split.items()}
    if len(paths) < len(spec.split):
        raise UsageError(f"The task {name!r} has a split twice, among {', '.join(spec.split)}.")
    if spec.header is None and not any(map(is_position, spec.chosen_columns())):
        spec = structs.replace(spec, header=True)  # Its columns are found by their names.
    tables = {split: open_keyed(structs.replace(spec, path=path, split={}), context) for split, path in paths.items()}
    labels = {split: listed_labels(spec.label, table) for split, table in tables.items()}
    having = [s for s, table in tables.items() if any(is_position(n) or table.has(str(n)) for n in labels[s])]
    if having:  # A split that is held out may lack its labels.
        labels = {split: labels[split] if split in (*having, TRAIN) else [] for split in tables}
    return {
        split: (table, _resolved(f"{table.name}, of the task {name!r},", table, spec, split, labels[split], key))
        for split, table in tables.items()
    }


def _resolved(
    where: str, table: Table, spec: TaskSpec, split: str | None, labels: Sequence[str | int], key: list[str]
) -> NodeSpec:
    """The spec with a position for each role, and every other column dropped. `key` is the likely name of the ids."""
    claims = roles.Claims(table, spec)
    time = claims.choose(spec.time, "--time")
    chosen = key if spec.id is None and all(map(table.named, key)) else spec.id
    ids = [claims.take(position, "--node-id") for position in key_in(table, chosen, "--node-id")]
    labels = [claims.take(column, "--label") for column in labels]
    splits = claims.choose(spec.split_column, "--split-column")
    if splits is None and split is None and (splits := claims.guess({SPLIT}, "--split-column")) is None:
        raise UsageError(
            f"{where} has no column named split. Name its column of splits with --split-column, or give a table for "
            "each split, as in `--split train=FILE`."
        )
    if time is None and (time := claims.guess({TIME, "timestamp", "date"}, "--time")) is None:
        dated = [position for position in claims.free() if table.headings[position].kind == "time"]
        if len(dated) != 1:
            raise UsageError(f"{where} needs a time for each row. Name its column with --time.")
        time = claims.take(dated[0], "--time")
    if spec.label is None:
        labels = as_list(claims.guess({*roles.LABEL, "target"}, "--label"))
    if not ids and not (ids := as_list(claims.guess(roles.NODE_ID, "--node-id"))):
        if len(claims.free()) != 1:
            raise UsageError(f"{where} needs a node for each row. Name its column of ids with --node-id.")
        ids = [claims.take(claims.free()[0], "--node-id")]
    if not labels and split in (None, TRAIN) and claims.free():
        raise UsageError(f"{where} has no column named label. Name its column of labels with --label.")
    return structs.replace(
        spec, id=list(ids), time=time, label=list(labels), split_column=splits, drop=claims.unclaimed()
    )
