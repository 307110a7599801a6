"""The keys of a node table: its own, and those by which it refers to the rows of others."""

from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.ingest.tables import roles
from gprep.ingest.tables.spec import NodeSpec, Reference, as_list
from gprep.readers import cells
from gprep.readers.table import Heading, Reading, RowBlock, Table, Wanted
from gprep.readers.text.header import word
from gprep.readers.text.options import TextOptions, items_of

Key = tuple[int, ...]
"""The positions of a key's columns."""


def key_in(table: Table, columns: str | int | Sequence[str | int] | None, flag: str) -> Key:
    """Commas separate the columns, unless the whole is one column's name."""
    if isinstance(columns, str) and not table.named(columns):
        columns = items_of(columns) or [columns]
    return tuple(table.position(column, flag) for column in as_list(columns))


def usual_id(name: str, table: Table, spec: NodeSpec, referring: Sequence[Reference]) -> list[str | int]:
    """The id of a table that names none: a column such as "id", or the one that is named as those that refer to it.

    With neither, its rows are numbered, unless some are referred to.
    """
    foreign = {p for reference in spec.foreign_keys(name) for p in key_in(table, reference.columns, "references")}
    others = foreign | set(table.positions(spec.drop, "--drop"))
    names = {p: heading.name or "" for p, heading in enumerate(table.headings)}
    found = [p for p in names if names[p].casefold() == "id"]
    found = found or [p for p in names if word(names[p]) in roles.NODE_ID and p not in others]
    if len(found) == 1:
        return [table.key_of(found[0])]
    if not referring:
        return []
    alike = {reference.columns for reference in referring if reference.source != name}
    keys = [key for key in map(items_of, alike) if key and all(table.named(str(column)) for column in key)]
    if len(keys) == 1:
        return keys[0]
    raise UsageError(f"{referring[0].title} refers to {name}, so [nodes.{name}] needs `id`: the column of its keys.")


class WithTextKeys(Table):
    """A table with a further column for each of `keys`, which has that key as text.

    The cells of a composite key are joined by commas, with a backslash before each comma or backslash in them. If one
    is missing, so is the key.
    """

    def __init__(self, table: Table, keys: Sequence[Key], options: TextOptions) -> None:
        added = [Heading(",".join(str(table.headings[p].name or p) for p in key), "text") for key in keys]
        super().__init__(table.name, table.unit, [*table.headings, *added])
        self._table, self._options = table, options
        self._keys = dict(enumerate(keys, len(table.headings)))
        self.is_empty, self.warnings = table.is_empty, table.warnings

    def named(self, name: str) -> list[int]:
        return self._table.named(name)

    def readings(self, engine: Engine, wanted: Wanted) -> Iterator[Reading]:
        made = self._keys.keys() & wanted.columns
        parts = {part for position in made for part in self._keys[position]}
        for read in self._table.readings(engine, Wanted(*({*positions, *parts} - made for positions in wanted))):
            yield partial(self._with_keys, read, made) if made else read

    def check(self) -> None:
        self._table.check()

    def _with_keys(self, read: Reading, made: set[int]) -> RowBlock:
        rows = read()
        keys = [self._text(rows, key) if position in made else None for position, key in self._keys.items()]
        headings = [*rows.headings, *self.headings[len(rows.headings) :]]
        return RowBlock(rows.origin, headings, [*rows.columns, *keys], rows.places)

    def _text(self, rows: RowBlock, key: Key) -> pa.Array:
        parts = [self._part(rows.columns[position], rows.headings[position], len(key) > 1) for position in key]
        return pc.binary_join_element_wise(*parts, pa.scalar(",", pa.large_string()))

    def _part(self, column: pa.Array, heading: Heading, escape: bool) -> pa.Array:
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
            whole, fractions = cells.integers(column)
            if not fractions.size:  # As text, a large one would get an exponent.
                column = pc.if_else(column.is_valid(), whole, None)
        text = column.cast(pa.large_string())
        if pa.types.is_integer(column.type):
            return text
        if heading.decimal:
            text = cells.without_missing(text, self._options.nulls if heading.is_text else self._options.missing)
        if heading.kind in ("integer", "number", "empty"):  # pandas writes 7.0 in a column that has gaps.
            text = pc.replace_substring_regex(text, r"^(-?[0-9]+)\.0+$", r"\1")
        return pc.replace_substring(pc.replace_substring(text, "\\", "\\\\"), ",", "\\,") if escape else text
