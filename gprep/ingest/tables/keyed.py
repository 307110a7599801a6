"""A table with a row for each node, or for each graph."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from gprep.columns.attributes import OtherColumns, add_attribute
from gprep.columns.categories import CategorySink, ClassSink, SplitSink
from gprep.columns.context import Context, Misread
from gprep.columns.dates import TimeSink
from gprep.columns.numeric import NumberSink
from gprep.columns.relabel.space import Repeats
from gprep.columns.sinks import Sink, TextSink, scan
from gprep.errors import DataError, UsageError
from gprep.format.manifest import Column
from gprep.ingest.tables import roles
from gprep.ingest.tables.keys import Key, WithTextKeys, key_in
from gprep.ingest.tables.spec import Chosen, NodeSpec, Reference, as_list
from gprep.model.indexing import spans
from gprep.model.packed import Encoding, pack
from gprep.model.times import TIME
from gprep.readers.problems import quoted
from gprep.readers.table import Table
from gprep.readers.text.header import word
from gprep.readers.text.options import Several, items_of

OTHER_TIME = "column_time"
"""The attribute for a column that is named "time", but does not say when its rows appeared."""
_NAME = "label_text"
"""The attribute for a column "label" that holds names, which every step would otherwise take for classes."""
_MANY_ROWS, _DISTINCT_SHARE = 20, 0.75


class KeyedTable:
    """After `read`, it has `attributes`, a mask for each split and perhaps `types`, all in the order of its rows.

    `graph_id` is given for the nodes of a collection, which have no splits. `stored` are attributes to agree with.
    `node_type` is given for a table among others that refer to each other, and `ends` are the columns that it also
    gives as the ends of edges.
    """

    def __init__(
        self,
        table: Table,
        spec: NodeSpec,
        context: Context,
        stored: Mapping[str, Encoding],
        graph_id: str | int | None = None,
        gather: bool = True,
        id_flag: str = "--node-id",
        has_label: bool = False,
        node_type: str | None = None,
        ends: Collection[int] = (),
    ) -> None:
        if not table.headings:
            raise DataError(f"{table.name} has no columns.")
        self.table, self.spec, self._context, self._stored = table, spec, context, stored
        self.source = table
        """The table as it was opened, to which `table` may add columns of keys."""
        claims = roles.Claims(table, spec)
        self.graph = claims.choose(graph_id, "--graph-id")
        self._time = claims.choose(spec.time, "--time")
        self._type = claims.choose(spec.type_column, "--node-type-column")
        self._label_columns = [claims.take(column, "--label") for column in listed_labels(spec.label, table)]
        self._split = claims.choose(spec.split_column, "split_column")
        self._take_keys(claims, id_flag, node_type)
        features = {*table.positions(spec.features, "--features"), *ends}
        if self._time is None and spec.time_unit is not None and not spec.static:
            self._time = claims.guess({TIME}, "--time", features)
        # "target" counts last, since a table or a dataset that `has_label` may mean something else by it.
        named = self._own_names(claims) if spec.label is None else set()
        # Lists of names can be no label, and RecBole calls its genres "class".
        lists = {p for p, heading in enumerate(table.headings) if heading.kind == "words" and heading.name != "label"}
        for names in (roles.LABEL, () if has_label or "target" in stored else ("target",)):
            if spec.label is None and not self._label_columns:
                guess = claims.guess(names, "--label", features | named | lists)
                self._label_columns = [] if guess is None else [guess]
        self._masks: dict[int, str] = {}
        for position in claims.unclaimed() if graph_id is None else ():
            name = word(table.headings[position].name)
            if name == "split" and self._split is None and position not in features:
                self._split = claims.take(position, "split_column")
            elif name.endswith("mask") and name.removesuffix("mask") in roles.SPLITS:
                self._masks[claims.take(position, "A split's mask")] = roles.SPLITS[name.removesuffix("mask")]
        selection = claims.others(spec, gather)
        self._gathered = sorted(set(selection.gathered) - set(ends))
        selection = selection._replace(gathered=set(self._gathered))
        self._others = OtherColumns(self.table, selection, spec, context, stored)
        if node_type is not None or spec.static or self._time is not None or OTHER_TIME in stored:
            self._others.names |= {p: OTHER_TIME for p, name in self._others.names.items() if name == TIME}
        self._others.names |= {p: _NAME for p in named if self._others.names.get(p) == "label"}
        self.attributes: dict[str, Column] = {}
        self.masks: dict[str, np.ndarray] = {}
        self.has_split_column = self._split is not None
        self.types: Column | None = None
        self.report: dict[str, Any] = {}
        if node_type is None and self.has_id:
            context.say(f"{table.name}: rows by {self.table.title(self.id)}")

    @property
    def has_id(self) -> bool:
        return bool(self.key)

    @property
    def id(self) -> int:
        """The position in `table` of the ids."""
        if self._id is None:
            raise UsageError(f"{self.table.name} needs a column of ids. Name it with --node-id.")
        return self._id

    @property
    def never_shared(self) -> set[int]:
        """The columns of labels, splits and keys."""
        return {*self._label_columns, *as_list(self._split), *self._masks, *self._key_columns} - {self._time}

    @property
    def may_hold_names(self) -> bool:
        """Whether the column that was guessed to be the label may yet turn out to hold each row's own name."""
        if self.spec.label is not None or "label" in self._stored or not self._label_columns:
            return False
        heading = self.table.headings[self._label_columns[0]]
        return word(heading.name) == "label" and heading.kind != "number"

    @property
    def feat_candidates(self) -> list[int]:
        return self._gathered

    @property
    def positions(self) -> dict[str, int | list[int] | None]:
        """The position of the column, or for the label the columns, that each key of its spec came to mean."""
        return {"id": list(self.key), "label": self._label_columns, "time": self._time, "split_column": self._split}

    @property
    def kept(self) -> list[str | int]:
        return self._others.kept

    @property
    def count(self) -> int:
        return self._others.count

    @property
    def feat_sources(self) -> set[str | int]:
        return self._others.feat_sources

    def read(self, id_sinks: Sequence[Sink]) -> None:
        table, arguments = self.table, (self.spec, self._context)
        time = None if self._time is None else TimeSink(table, self._time, *arguments)
        types = None if self._type is None else CategorySink(table, self._type, *arguments)
        split = None if self._split is None else SplitSink(table, self._split, *arguments)
        labels = list(map(self._label_sink, self._label_columns))
        masks = {NumberSink(position, *arguments): name for position, name in self._masks.items()}
        unique = {name: TextSink(table, position, *arguments) for name, position in self._unique.items()}
        sinks = [*id_sinks, *filter(None, (time, types, split)), *labels, *masks, *unique.values()]
        self.attributes = self._others.read(sinks)
        for name, keys in unique.items():
            add_attribute(self.attributes, name, keys.close(), table.name)
        if self._others.feat_titles:
            self.report["feat_columns"] = self._others.feat_titles
        for name, column in time.columns(TIME).items() if time else ():
            add_attribute(self.attributes, name, column, table.name)
        if labels and self.count:
            label = self._labels(labels[0]) if len(labels) == 1 else self._side_by_side(labels)
            self._check_not_names(labels[0].position, label)
            add_attribute(self.attributes, "label", label, table.name)
        self.types = types.close() if types else None
        for sink, name in masks.items():
            self.masks[name] = self._mask(sink)
        if split:
            column = split.close()
            codes = self._context.values(column)
            for code, spelling in enumerate(column.categories):
                name = roles.SPLITS.get(word(spelling), spelling)
                self.masks[name] = (codes == code) | self.masks.get(name, False)

    def refuse_repeats(self, repeats: Repeats, noun: str = "node") -> NoReturn:
        file, place, cell = self.table.look_up(repeats.row, self.id, self._context.engine)
        earlier_file, earlier, _ = self.table.look_up(repeats.earlier, self.id, self._context.engine)
        where = f"{earlier_file.unit} {earlier}" + ("" if earlier_file is file else f" of {earlier_file.name}")
        total = f" ({repeats.count:,} repeated {noun}s in all.)" if repeats.count > 1 else ""
        raise DataError(
            f"{file.name}, {file.unit} {place}: {noun} {shown_id(cell, self.table, self.id)} is already in {where}. "
            f"If the ids are not in {self.table.title(self.id)}, choose theirs with --node-id.{total}"
        )

    def _take_keys(self, claims: roles.Claims, id_flag: str, node_type: str | None) -> None:
        """A column may be in several keys, and be the time too. `table` gains a column for each key that is text."""
        table, spec = self.table, self.spec
        self.key: Key = (self._find_id(claims),) if spec.id is None else key_in(table, spec.id, id_flag)
        self.foreign = {each: key_in(table, each.columns, "references") for each in spec.foreign_keys(node_type or "")}
        unique = {name: key_in(table, name, "references") for name in spec.unique}
        flags = dict.fromkeys((p for key in (*self.foreign.values(), *unique.values()) for p in key), "references")
        flags |= dict.fromkeys(self.key, id_flag)
        self._key_columns = set(flags)
        for position, flag in flags.items():
            is_guessed = spec.id is None and position in self.key
            if not is_guessed and not (position == self._time and node_type is not None):
                claims.take(position, flag)
        as_text: dict[Key, int] = {}

        def column_of(key: Key, is_text: bool = False) -> int:
            if len(key) == 1 and not is_text and not (table.headings[key[0]].kind == "time" and node_type is not None):
                return key[0]
            return as_text.setdefault(key, len(table.headings) + len(as_text))

        self._id = column_of(self.key) if self.key else None
        self._unique = {name: column_of(key, is_text=True) for name, key in unique.items()}
        self.references: dict[Reference, int] = {
            each: column_of(key, is_text=each.key is not None) for each, key in self.foreign.items()
        }
        if as_text:
            self.table = WithTextKeys(table, list(as_text), spec)

    def _find_id(self, claims: roles.Claims) -> int:
        """The column with a name such as "id", else the first. Row numbers give way to a key beside them."""
        if declared := [p for p in self.table.with_role("id") if p in claims.unclaimed()]:
            return claims.take(declared[0], "--node-id")
        if (position := claims.guess(roles.NODE_ID, "--node-id")) is not None:
            return position
        if not claims.unclaimed():
            raise DataError(f"{self.table.name} has no column left for the ids.")
        index = [p for p in claims.unclaimed() if self.table.headings[p].row_key and self.table.headings[p].is_text]
        first, named = (index or claims.unclaimed())[0], claims.free()[:1]
        if named and not index and roles.is_key(self.table.headings[named[0]].name):
            first = named[0]
        return claims.take(first, "--node-id")

    def _own_names(self, claims: roles.Claims) -> set[int]:
        """The columns named label that have turned out, now or at the import, to hold each row's own name."""
        found = {p for p in claims.unclaimed() if word(self.table.headings[p].name) == "label"}
        if self._stored and "label" not in self._stored:
            names = {p: self.table.headings[p].name for p in found}
            return {p for p, name in names.items() if (_NAME if name == "label" else name) in self._stored}
        return {p for p in found if self._context.was_misread(self.table, p)}

    def _check_not_names(self, position: int, label: Column) -> None:
        """Gephi calls a node's name its label. In other tables, a few rows may well have a class each."""
        heading = self.table.headings[position]
        is_gephi = heading.name == "Label" and [self.table.headings[p].name for p in self.key] == ["Id"]
        if self.may_hold_names and len(label.shape) == 1 and (is_gephi or label.categories):
            values = self._context.values(label)
            values = values[values >= 0]
            distinct = len(label.categories) or len(np.unique(values))
            if len(values) >= (2 if is_gephi else _MANY_ROWS) and distinct > _DISTINCT_SHARE * len(values):
                self._context.say(
                    f"{self.table.name}: {self.table.title(position)} is kept as the rows' names, since nearly all "
                    "differ. To have it as classes, choose it with --label"
                )
                raise Misread(self.table, position)

    def _label_sink(self, position: int) -> CategorySink | NumberSink:
        if len(self._label_columns) > 1:
            return NumberSink(position, self.spec, self._context)
        listed = self.table.positions(self.spec.categories, "--categories")
        stored = self._stored.get("label")
        if self.table.headings[position].is_text or position in listed or (stored and stored.categories):
            known = stored.categories if stored else ()
            return ClassSink(self.table, position, self.spec, self._context, known, position in listed)
        return NumberSink(position, self.spec, self._context)

    def _labels(self, sink: CategorySink | NumberSink) -> Column:
        """Numbers, with NaN where one is missing, or else the codes of the classes."""
        if sink.fault and self.table.headings[sink.position].kind == "empty" and len(self._label_columns) == 1:
            sink = ClassSink(self.table, sink.position, self.spec, self._context, ())  # The first rows had no label.
            scan(self.table, [sink], self._context)
        if sink.fault:
            raise DataError(
                f"{self.table.name}: the labels in {self.table.title(sink.position)} cannot be read: {sink.fault} "
                "If it marks a missing label, list it with --na. If the labels are names, list their column with "
                "--categories."
            )
        column = sink.close()
        if isinstance(sink, CategorySink):
            self.report["classes"] = list(column.categories)
        return column

    def _side_by_side(self, sinks: Sequence[CategorySink | NumberSink]) -> Column:
        """The labels of several tasks, in a dtype that holds them all."""
        columns, context = list(map(self._labels, sinks)), self._context
        for sink in (sink for sink, column in zip(sinks, columns, strict=True) if len(column.shape) > 1):
            title = self.table.title(sink.position)
            raise DataError(f"{self.table.name}: {title} holds lists, so it can only be the label by itself.")
        self.report["label_columns"] = [self.table.headings[sink.position].name or sink.position for sink in sinks]
        dtype = np.result_type(*(column.dtype for column in columns))
        blocks = spans(self.count, context.engine.block_rows(dtype.itemsize * len(columns)))
        rows = (pack(np.stack([context.values(column, *span) for column in columns], axis=1)) for span in blocks)
        return context.store(rows, Encoding("dense", dtype.name, (len(columns),)))

    def _mask(self, sink: NumberSink) -> np.ndarray:
        flags = self._context.values(sink.close())
        if sink.fault or flags.ndim > 1 or not (np.isin(flags, (0, 1)) | np.isnan(flags)).all():
            title = self.table.title(sink.position)
            raise DataError(f"{self.table.name}: {title} should hold 0 and 1, or true and false.")
        return flags == 1


def listed_labels(label: Chosen | Several, table: Table) -> list[str | int]:
    """Commas part the columns of labels, unless the whole is one column's name."""
    if isinstance(label, str) and not table.named(label):
        return items_of(label) or []
    return as_list(label)


def shown_id(cell: Any, table: Table, position: int) -> str:
    return quoted(cell) if table.headings[position].is_text else str(cell)


def repeats_among(keys: np.ndarray) -> Repeats:
    order = np.argsort(keys, kind="stable")
    again = np.flatnonzero(np.diff(keys[order]) == 0)
    if not again.size:
        return Repeats()
    first = again[order[again + 1].argmin()]
    return Repeats(len(again), int(order[first + 1]), int(order[first]))
