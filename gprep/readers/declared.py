"""Headers that declare what their columns are: those of Neo4j's and Neptune's bulk loaders, RecBole's and JODIE's."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.engine.engine import Engine
from gprep.readers import cells
from gprep.readers.problems import quoted
from gprep.readers.table import Heading, Reading, Role, RowBlock, Table, Wanted

Values = Literal["integer", "number", "boolean", "text", "time", "ignored"]

MARKS = re.compile(rb":(START_|END_)?ID|~id|~from|:token|state_label", re.IGNORECASE)
"""A file that has none of these near its start has no such header."""
NODE_LABELS = "node_labels"

_VALUES: dict[str, Values] = {
    **dict.fromkeys(("byte", "short", "int", "long"), "integer"),
    **dict.fromkeys(("float", "double"), "number"),
    **dict.fromkeys(("bool", "boolean"), "boolean"),
    **dict.fromkeys(("date", "datetime", "localdatetime"), "time"),
    **dict.fromkeys(("string", "char", "time", "localtime", "duration", "point"), "text"),
    "ignore": "ignored",
}
_ROLES: dict[str, Role] = {"start_id": "src", "end_id": "dst", "id": "id", "type": "type", "label": "type"}
_NEPTUNE: dict[str, Role] = {"~from": "src", "~to": "dst", "~id": "id", "~label": "type"}
# A name and a type. Then come an id space or a cardinality, options, and the brackets of an array.
_TYPED = re.compile(r"(?P<name>.*?):(?P<type>\w+)(?:\((?P<space>[^()]*)\))?(?:\{.*\})?(?P<array>\[\])?")
_RECBOLE = re.compile(r"(?P<name>.+):(?P<type>token|float)(?P<array>_seq)?", re.IGNORECASE)
# The columns that give the ends of edges or, alone, the ids of nodes, with their node types.
_RECBOLE_IDS: list[dict[str, str | None]] = [
    {"user_id": "user", "item_id": "item"},
    {"item_id": "item", "entity_id": None},
    {"head_id": None, "tail_id": None},
    {"source_id": "user", "target_id": "user"},
    {"user_id": "user"},
    {"item_id": "item"},
]
_JODIE = ["user_id", "item_id", "timestamp", "state_label"]


class Declaration(NamedTuple):
    """`values` is None where the cells are to tell. `between` separates the items of a list."""

    name: str
    role: Role | None = None
    node_type: str | None = None
    values: Values | None = None
    between: str | None = None


def declarations_of(names: Sequence[str]) -> list[Declaration] | None:
    """What a header says of each column, or None if it is an ordinary one."""
    if list(names[:4]) == _JODIE and len(names) > len(_JODIE):
        return [
            Declaration(names[0], "src", "user"),
            Declaration(names[1], "dst", "item"),
            *map(Declaration, names[2:]),
        ]
    if not any(":" in name or name.startswith("~") for name in names):
        return None
    if any(name.casefold().endswith(":token") for name in names):
        return _recbole(names)
    found = list(map(_of_bulk_loader, names))
    roles = [each.role for each in found]
    if roles.count("src") == roles.count("dst") == 1:
        return [each._replace(role=None) if each.role == "id" else each for each in found]
    if roles.count("id") != 1:
        return None
    # Where the ids say which type the nodes have, their labels only describe them.
    has_type = found[roles.index("id")].node_type is not None
    labels = Declaration(NODE_LABELS, "category")
    return [labels if each.role == "type" and has_type else each for each in found]


def _of_bulk_loader(name: str) -> Declaration:
    if name in _NEPTUNE:
        return Declaration("id" if name == "~id" else name, _NEPTUNE[name])
    if not (typed := _TYPED.fullmatch(name)):
        return Declaration(name)
    kind = typed["type"].casefold()
    # In a name such as "user:id", what follows the colon is no keyword.
    if kind in _ROLES and (typed["type"].isupper() or not typed["name"]):
        return Declaration(typed["name"] or ("id" if kind == "id" else name), _ROLES[kind], typed["space"] or None)
    if kind not in _VALUES:
        return Declaration(name)
    return Declaration(typed["name"] or name, values=_VALUES[kind], between=";" if typed["array"] else None)


def _recbole(names: Sequence[str]) -> list[Declaration]:
    found = list(map(_of_recbole, names))
    tokens = {each.name.casefold(): position for position, each in enumerate(found) if each.role == "category"}
    sides: tuple[Role, ...] = ("src", "dst")
    for ends in _RECBOLE_IDS:
        if tokens.keys() >= ends.keys():
            for (name, node_type), side in zip(ends.items(), sides, strict=False):
                found[tokens[name]] = found[tokens[name]]._replace(
                    role=side if len(ends) > 1 else "id", node_type=node_type
                )
            break
    return found


def _of_recbole(name: str) -> Declaration:
    if not (typed := _RECBOLE.fullmatch(name)):
        return Declaration(name)
    values = _VALUES.get(typed["type"].casefold(), "text")
    if values == "text" and not typed["array"]:
        return Declaration(typed["name"], "category")
    return Declaration(typed["name"], values=values, between=" " if typed["array"] else None)


class _Column(NamedTuple):
    """`source` is a position in the file, or None for a column that only other files of the table have."""

    source: int | None
    heading: Heading
    declared: Declaration


class Declared(Table):
    """A table as its header declares it. A node's type is the first of its labels, which are all kept beside it."""

    def __init__(self, table: Table, columns: list[_Column], missing: Collection[str]) -> None:
        super().__init__(table.name, table.unit, [column.heading for column in columns])
        self._table, self._columns, self._missing = table, columns, missing
        self.warnings, self.is_empty = table.warnings, table.is_empty

    def readings(self, engine: Engine, wanted: Wanted) -> Iterator[Reading]:
        columns = {position: self._columns[position] for position in wanted.columns}
        sources = {column.source for column in columns.values() if column.source is not None}
        spelled = {
            column.source
            for position, column in columns.items()
            if column.source is not None and (position in wanted.spelled or _needs_spelling(column))
        }
        for read in self._table.readings(engine, Wanted(sources or {0}, spelled)):
            yield partial(self._converted, read, columns)

    def check(self) -> None:
        self._table.check()

    def _converted(self, read: Reading, wanted: dict[int, _Column]) -> RowBlock:
        rows = read()
        columns = [self._cells(rows, wanted[p]) if p in wanted else None for p in range(len(self.headings))]
        return RowBlock(rows.origin, self.headings, columns, rows.places)

    def _cells(self, rows: RowBlock, column: _Column) -> pa.Array:
        heading, declared = column.heading, column.declared
        if column.source is None:
            if heading.kind in ("words", "vector"):
                return pa.nulls(len(rows), pa.list_(pa.string() if heading.kind == "words" else pa.float64()))
            return pa.repeat("", len(rows)) if heading.kind == "text" or heading.decimal else pa.nulls(len(rows))
        values, decimal = rows.columns[column.source], rows.headings[column.source].decimal
        if heading.role == "type" and self.with_role("id"):
            return pc.list_element(pc.split_pattern(values.cast(pa.string()), ";", max_splits=1), 0)
        if not decimal or declared.values is None:
            return values
        lists = None
        if declared.between:
            lists = pc.split_pattern(cells.without_missing(values, ()), declared.between)
            values = lists.flatten()
        if declared.values in ("integer", "number", "boolean"):
            try:
                values = _numbers(values, declared.values, decimal, self._missing)
            except cells.NotNumericError as error:
                row = error.index if lists is None else pc.list_parent_indices(lists)[error.index].as_py()
                cell = quoted(values[error.index].as_py())
                rows.report("such cells", np.array([row]), f"{cell} in {rows.title(column.source)} {error}.")
                values = pa.nulls(len(values), pa.float64())
        return values if lists is None else pa.ListArray.from_arrays(lists.offsets, values, mask=lists.is_null())


def as_declared(parts: list[Table], missing: Collection[str]) -> list[Table]:
    """The files of one table, each with the columns of them all if their headers declare any.

    A file without a header has that of the file before it, since Neo4j's loader takes a header by itself.
    """
    columns: list[list[_Column]] = []
    names: list[str] = []
    for part in parts:
        if part.headings and (part.headings[0].name is not None or len(part.headings) != len(names)):
            names = [heading.name or "" for heading in part.headings]
        if (declarations := declarations_of(names)) is None:
            return parts
        columns.append(_columns_of(part, names, declarations))
    union = {_key(column): column for own in reversed(columns) for column in own}
    order = dict.fromkeys(_key(column) for own in columns for column in own)
    tables: list[Table] = []
    for part, own in zip(parts, columns, strict=True):
        if len(parts) > 1:
            by_key = {_key(column): _named_as(column, union[_key(column)]) for column in own}
            own = [by_key.get(key) or union[key]._replace(source=None) for key in order]
        tables.append(Declared(part, own, missing))
    return tables


def _key(column: _Column) -> str | None:
    """One file may call its ids movieId, and another personId."""
    return f":{column.heading.role}" if column.heading.role in _ROLES.values() else column.heading.name


def _named_as(column: _Column, other: _Column) -> _Column:
    return column._replace(heading=column.heading._replace(name=other.heading.name))


def _columns_of(table: Table, names: list[str], declarations: list[Declaration]) -> list[_Column]:
    columns, of_nodes = [], any(declared.role == "id" for declared in declarations)
    for position, (heading, declared) in enumerate(zip(table.headings, declarations, strict=True)):
        role, node_type = declared.role or heading.role, declared.node_type
        heading = heading._replace(name=declared.name, role=role, node_type=node_type, spelling=names[position])
        if declared.values != "ignored":
            columns.append(_Column(position, _of_kind(heading, declared), declared))
        if role == "type" and of_nodes:
            labels = heading._replace(name=NODE_LABELS, role="category", spelling=None)
            columns.append(_Column(position, labels, Declaration(NODE_LABELS)))
    return columns


def _of_kind(heading: Heading, declared: Declaration) -> Heading:
    """Parquet has types of its own. A heading without a decimal mark says that its cells need no more parsing."""
    if not heading.decimal or declared.values is None:
        return heading
    if declared.between:
        return heading._replace(kind="words" if declared.values in ("text", "time") else "vector", decimal=None)
    if declared.values == "time":
        return heading._replace(kind="time")
    kinds: dict[Values, cells.Kind] = {"text": "text", "integer": "integer"}
    return heading._replace(kind=kinds.get(declared.values, "number"), decimal=None)


def _needs_spelling(column: _Column) -> bool:
    return column.heading.kind not in ("integer", "number") or column.heading.role == "type"


def _numbers(column: pa.Array, values: Values, decimal: str, missing: Collection[str]) -> pa.Array:
    numbers = cells.numbers(column, decimal, missing)
    if values == "number":
        return pa.array(numbers.astype(np.float64, copy=False))
    gaps = np.isnan(numbers)
    if (broken := np.flatnonzero((numbers != np.floor(numbers)) & ~gaps if numbers.dtype.kind == "f" else ())).size:
        raise cells.NotNumericError(int(broken[0]), "is not an integer")
    whole = np.where(gaps, 0, numbers) if gaps.any() else numbers
    return pa.array(whole.astype(bool if values == "boolean" else np.int64, copy=False), mask=gaps)
