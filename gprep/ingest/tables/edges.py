"""An edge table, read into stored columns."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from gprep.columns.attributes import OtherColumns, add_attribute
from gprep.columns.categories import CategorySink, SplitSink
from gprep.columns.context import Context
from gprep.columns.dates import TimeSink
from gprep.columns.ids import RowsWithIds
from gprep.columns.numeric import NumberSink
from gprep.columns.sinks import Sink, scan
from gprep.errors import DataError
from gprep.format.manifest import Column, Span
from gprep.ingest.tables import roles
from gprep.ingest.tables.keyed import shown_id
from gprep.ingest.tables.nodes import NodeIndex
from gprep.ingest.tables.spec import EdgeSpec, Spec
from gprep.model.indexing import spans
from gprep.model.packed import Encoding
from gprep.model.times import TIME
from gprep.readers.table import RowBlock, Table
from gprep.readers.text.header import word

RELATION = "reltype"


class EdgeRows(NamedTuple):
    """`types` and `splits` are categories that say where each edge goes."""

    src: Column
    dst: Column
    attributes: dict[str, Column]
    types: Column | None = None
    splits: Column | None = None

    @property
    def length(self) -> int:
        return self.src.shape[0]

    def map(self, change: Callable[[Column], Column]) -> "EdgeRows":
        attributes = {name: change(column) for name, column in self.attributes.items()}
        types, splits = (None if column is None else change(column) for column in (self.types, self.splits))
        return EdgeRows(change(self.src), change(self.dst), attributes, types, splits)

    def filter(self, keep: Callable[[Span], np.ndarray], context: Context) -> "EdgeRows":
        return self._with_columns(context.filter_rows(self._columns(), keep))

    def split(self, parts_of: Callable[[Span], np.ndarray], context: Context) -> dict[int, "EdgeRows"]:
        parts = context.split_rows(self._columns(), parts_of)
        return {part: self._with_columns(columns) for part, columns in parts.items()}

    def _columns(self) -> list[Column]:
        return [self.src, self.dst, *self.attributes.values(), *filter(None, (self.types, self.splits))]

    def _with_columns(self, columns: list[Column]) -> "EdgeRows":
        new = dict(zip(map(id, self._columns()), columns, strict=True))
        return self.map(lambda old: new[id(old)])


class End(NamedTuple):
    """One end of the edges: its node numbers, its column in the table, and its type's nodes."""

    numbers: Column
    position: int
    nodes: NodeIndex


class EdgeSource:
    """`keys` are the attributes that tell its parallel edges apart. `stored` are attributes to agree with."""

    def __init__(
        self, table: Table, spec: EdgeSpec, context: Context, stored: Mapping[str, Encoding], whole: Spec
    ) -> None:
        self.table, self.spec, self._context, self._stored = table, spec, context, stored
        graph_id = whole.graph_id
        claims = roles.Claims(table, spec)
        self.graph = claims.choose(graph_id, "--graph-id")
        self._time = claims.choose(spec.time, "--time")
        self._relation = claims.choose(spec.relation, "--relation")
        self._type = claims.choose(spec.type_column, "--edge-type-column")
        self._split = claims.choose(spec.split_column, "--split-column")
        self.ends = roles.edge_ends(claims, spec.src, spec.dst)
        if whole.missing_nodes == "drop":
            self.table = claims.table = RowsWithIds(table, self.ends, spec)
        features = set(table.positions(spec.features, "--features"))
        kinds = {p: table.headings[p].kind for p in claims.unclaimed()}
        if self._time is None and not spec.static:
            self._time = self._guess_time(claims, features | set(table.positions(spec.categories, "--categories")))
        if self._relation is None:
            spared = features | {
                p for p, kind in kinds.items() if kind not in ("text", "integer") and not table.is_empty
            }
            self._relation = claims.guess(roles.RELATION, "--relation", spared)
        if self._split is None and graph_id is None:
            spared = features | {p for p, kind in kinds.items() if kind != "text"}
            self._split = claims.guess({"split"}, "--split-column", spared)
        self._others = OtherColumns(self.table, claims.others(spec, gather=False), spec, context, stored)
        self._others.keep_coded()
        filled = [p for p in self._others.names if table.headings[p].kind != "empty"]
        if filled == [2] and not table.headings[2].name and table.headings[2].kind in ("integer", "number"):
            self._others.names[2] = "weight"
        self.keys: list[str] = []

    def _guess_time(self, claims: roles.Claims, spared: set[int]) -> int | None:
        """The column named time or else timestamp, unless it has turned out to hold something else."""
        table, stored = self.table, self._stored
        found = [p for name in (TIME, "timestamp") for p in table.named(name) if p in claims.unclaimed()]
        if not found or found[0] in spared:
            return None
        if self._context.was_misread(table, found[0]):
            self._context.say(
                f"{table.name}: {table.title(found[0])} is an attribute and not the time, since not every cell is an "
                "integer or an ISO date. For other dates, pass --time-format or --time-unit"
            )
            return None
        heading = table.headings[found[0]]
        has_time = TIME in stored and stored[TIME]._replace(time=None) == TimeSink.encoding
        if stored and (not has_time or (heading.name != TIME and heading.name in stored)):
            return None
        holds_times = heading.kind in ("integer", "number", "time", "text") or table.is_empty
        return claims.take(found[0], "--time") if holds_times and not heading.coded else None

    @property
    def positions(self) -> dict[str, int | None]:
        """The position of the column that each key of its spec came to mean."""
        src, dst = self.ends
        return {"src": src, "dst": dst, "time": self._time, "relation": self._relation, "split_column": self._split}

    @property
    def kept(self) -> list[str | int]:
        return self._others.kept

    @property
    def feat_titles(self) -> list[str | int]:
        return self._others.feat_titles

    def read(self, src: NodeIndex, dst: NodeIndex, more: Sequence[Sink] = ()) -> EdgeRows:
        """The edges, with their ends as codes."""
        table, arguments = self.table, (self.spec, self._context)
        ends = [nodes.sink(table, position, self.spec) for nodes, position in zip((src, dst), self.ends, strict=True)]
        guessed = self.spec.time is None and self.spec.time_unit is None and not self._stored
        time = None if self._time is None else TimeSink(table, self._time, *arguments, True, guessed)
        types = None if self._type is None else CategorySink(table, self._type, *arguments)
        split = None if self._split is None else SplitSink(table, self._split, *arguments)
        relation = None if self._relation is None else self._relation_sink(self._relation)
        guard = _RepeatedHeader(table, self.ends) if src.strings and dst.strings and table.unit == "line" else None
        attributes = self._others.read([*ends, *more, *filter(None, (time, types, split, relation, guard))])
        self._say_how(" and ".join(dict.fromkeys("string" if nodes.strings else "integer" for nodes in (src, dst))))
        if src is dst and not (self.spec.has_type or src.inherited) and table.headings[self.ends[0]].name is None:
            self._context.say(
                "Both ends share one set of ids. If they are different things, such as users and items, name their "
                "types with --src-type and --dst-type"
            )
        for lone in table.lone_sources():
            scan(lone, [src.sink(lone, 0, self.spec)], self._context)
        if time:
            for name, column in time.columns(TIME).items():
                add_attribute(attributes, name, column, table.name)
            self.keys.append(TIME)
        if relation:
            self._add_relation(attributes, relation)
            self.keys.append(RELATION)
        splits = split.close() if split else None
        if split and splits and self.spec.split_column is None and not _are_splits(splits.categories):
            scan(table, [names := CategorySink(table, split.position, *arguments)], self._context)
            add_attribute(attributes, table.headings[split.position].name or "", names.close(), table.name)
            splits = self._split = None
        return EdgeRows(ends[0].close(), ends[1].close(), attributes, types.close() if types else None, splits)

    def refuse_unknown(self, ends: list[End], length: int) -> None:
        """Raise an error if some of these ends are nodes that are not known."""
        found, total = [], 0
        for start, stop in spans(length, self._context.engine.block_rows(np.int64().itemsize)):
            for numbers, position, nodes in ends:
                if (unknown := np.flatnonzero(nodes.unknown(self._context.values(numbers, start, stop)))).size:
                    found.append((start + int(unknown[0]), position, nodes))
                    total += unknown.size
        if found:
            row, position, nodes = min(found, key=lambda first: first[0])
            listing = nodes.table.table.name if nodes.table else "the dataset"
            raise unknown_ids(self.table, row, position, total, nodes.noun, listing, self._context)

    def _relation_sink(self, position: int) -> CategorySink | NumberSink:
        stored = self._stored.get(RELATION)
        if self.table.headings[position].kind == "text" or (stored and stored.categories):
            return CategorySink(self.table, position, self.spec, self._context)
        return NumberSink(position, self.spec, self._context)

    def _add_relation(self, attributes: dict[str, Column], sink: CategorySink | NumberSink) -> None:
        """Integers stay as they are, and anything else is a category."""
        column, name = sink.close(), self.table.headings[sink.position].name or ""
        if isinstance(sink, NumberSink):
            if name != RELATION and name in self._stored and not sink.fault:  # Format 2 stored it under both names.
                add_attribute(attributes, name, self._context.copy(column), self.table.name)
            if (
                sink.fault
                or (sink.profile and sink.profile.padded)
                or np.dtype(column.dtype).kind not in "iu"
                or len(column.shape) > 1
            ):
                scan(
                    self.table,
                    [names := CategorySink(self.table, sink.position, self.spec, self._context)],
                    self._context,
                )
                column = names.close()
        add_attribute(attributes, RELATION, column, self.table.name)

    def _say_how(self, ids: str) -> None:
        table, (src, dst) = self.table, map(self.table.title, self.ends)
        uses = {
            self._time: "the time",
            self._relation: "the relation",
            self._type: "the type",
            self._split: "the split",
        }
        uses |= {p: name for p, name in self._others.names.items() if name == "weight" and not table.headings[p].name}
        how = "".join(f", {table.title(p)} as {use}" for p, use in uses.items() if p is not None)
        self._context.say(f"{table.name}: edges from {src} to {dst}, with {ids} ids{how}")
        unnamed_integers = [(h.name, h.kind) for h in table.headings] == [(None, "integer")] * 3
        if unnamed_integers and self.spec.src is None and self.spec.time is self.spec.relation is None:
            self._context.say("If the rows are triples of head, relation and tail, pass `--src 0 --relation 1 --dst 2`")


class _RepeatedHeader(Sink):
    """Files joined with cat repeat their header, which among string ids would pass for an edge."""

    def __init__(self, table: Table, ends: tuple[int, int]) -> None:
        self._names = {position: table.headings[position].name for position in ends}

    def convert(self, rows: RowBlock) -> None:
        if all(self._names.values()):
            same = pc.and_(*(pc.equal(rows.columns[position], name) for position, name in self._names.items()))
            if same.true_count:
                rows.report("repeated headers", np.flatnonzero(same), "the header is repeated. Remove it.")

    def append(self, converted: None) -> None:
        pass


def unknown_ids(
    table: Table, row: int, position: int, total: int, noun: str, listing: str, context: Context
) -> DataError:
    file, place, cell = table.look_up(row, position, context.engine)
    count = f" ({total:,} such ids in all.)" if total > 1 else ""
    way_out = " Pass `--missing-nodes drop` or add." if noun == "node" else ""
    shown = shown_id(cell, table, position)
    return DataError(f"{file.name}, {file.unit} {place}: {noun} {shown} is not in {listing}.{way_out}{count}")


def _are_splits(names: Sequence[str]) -> bool:
    return any(word(name) in roles.LINK_SPLITS for name in names)
