"""A table with a row for each node, or for each graph."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from gprep.columns.attributes import OtherColumns, add_attribute
from gprep.columns.categories import CategorySink, ClassSink, SplitSink
from gprep.columns.context import Context
from gprep.columns.dates import TimeSink
from gprep.columns.numeric import NumberSink
from gprep.columns.relabel.space import Repeats
from gprep.columns.sinks import Sink, scan
from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.ingest.tables import roles
from gprep.ingest.tables.spec import Chosen, NodeSpec, as_list
from gprep.model.indexing import spans
from gprep.model.packed import Encoding, pack
from gprep.model.times import TIME
from gprep.readers.problems import quoted
from gprep.readers.table import Table
from gprep.readers.text.header import word
from gprep.readers.text.options import Several, items_of


class KeyedTable:
    """After `read`, it has `attributes`, a mask for each split and perhaps `types`, all in the order of its rows.

    `graph_id` is given for the nodes of a collection, which have no splits. `stored` are attributes to agree with.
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
    ) -> None:
        if not table.headings:
            raise DataError(f"{table.name} has no columns.")
        self.table, self.spec, self._context, self._stored = table, spec, context, stored
        claims = roles.Claims(table, spec)
        self.graph = claims.choose(graph_id, "--graph-id")
        self._time = claims.choose(spec.time, "--time")
        self._type = claims.choose(spec.type_column, "--node-type-column")
        self._label_columns = [claims.take(column, "--label") for column in _listed(spec.label, table)]
        self._split = claims.choose(spec.split_column, "split_column")
        self.id = self._find_id(claims) if spec.id is None else claims.take(spec.id, id_flag)
        features = set(table.positions(spec.features, "--features"))
        if self._time is None and spec.time_unit is not None:
            self._time = claims.guess({TIME}, "--time", features)
        # "target" counts last, since a table or a dataset that `has_label` may mean something else by it.
        for names in (roles.LABEL, () if has_label or "target" in stored else ("target",)):
            if not self._label_columns and (guess := claims.guess(names, "--label", features)) is not None:
                self._label_columns = [guess]
        self._masks: dict[int, str] = {}
        for position in claims.unclaimed() if graph_id is None else ():
            name = word(table.headings[position].name)
            if name == "split" and self._split is None and position not in features:
                self._split = claims.take(position, "split_column")
            elif name.endswith("mask") and name.removesuffix("mask") in roles.SPLITS:
                self._masks[claims.take(position, "A split's mask")] = roles.SPLITS[name.removesuffix("mask")]
        self._others = OtherColumns(table, claims.others(spec, gather), spec, context, stored)
        self.attributes: dict[str, Column] = {}
        self.masks: dict[str, np.ndarray] = {}
        self.has_split_column = self._split is not None
        self.types: Column | None = None
        self.report: dict[str, Any] = {}
        context.say(f"{table.name}: rows by {table.title(self.id)}")

    @property
    def positions(self) -> dict[str, int | list[int] | None]:
        """The position of the column, or for the label the columns, that each key of its spec came to mean."""
        return {"id": self.id, "label": self._label_columns, "time": self._time, "split_column": self._split}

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
        self.attributes = self._others.read([*id_sinks, *filter(None, (time, types, split)), *labels, *masks])
        if self._others.feat_titles:
            self.report["feat_columns"] = self._others.feat_titles
        for name, column in time.columns(TIME).items() if time else ():
            add_attribute(self.attributes, name, column, table.name)
        if labels and self.count:
            label = self._labels(labels[0]) if len(labels) == 1 else self._side_by_side(labels)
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

    def _find_id(self, claims: roles.Claims) -> int:
        """The column with a name such as "id", else the first. Row numbers give way to a key beside them."""
        if (position := claims.guess(roles.NODE_ID, "--node-id")) is not None:
            return position
        if not claims.unclaimed():
            raise DataError(f"{self.table.name} has no column left for the ids.")
        index = [p for p in claims.unclaimed() if self.table.headings[p].row_key and self.table.headings[p].is_text]
        first, named = (index or claims.unclaimed())[0], claims.free()[:1]
        if named and not index and roles.is_key(self.table.headings[named[0]].name):
            first = named[0]
        return claims.take(first, "--node-id")

    def _label_sink(self, position: int) -> CategorySink | NumberSink:
        if len(self._label_columns) > 1:
            return NumberSink(position, self.spec, self._context)
        listed = self.table.positions(self.spec.categories, "--categories")
        stored = self._stored.get("label")
        if self.table.headings[position].is_text or position in listed or (stored and stored.categories):
            return ClassSink(self.table, position, self.spec, self._context, stored.categories if stored else ())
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


def _listed(label: Chosen | Several, table: Table) -> list[str | int]:
    """Commas part the columns of labels, unless the whole is one column's name."""
    if isinstance(label, str) and not table.named(label):
        return items_of(label) or [label]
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
