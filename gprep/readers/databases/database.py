"""One read-only snapshot of a database: its tables with their keys, and their rows copied to disk."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from gprep import progress
from gprep.engine.engine import Engine
from gprep.errors import DataError, GprepError, unknown
from gprep.optional import require
from gprep.readers import cells
from gprep.readers.buffers import from_strings
from gprep.readers.databases.places import Server
from gprep.readers.inputs import Input
from gprep.readers.listing import printable
from gprep.readers.parquet import ParquetTable
from gprep.readers.table import Heading, Table

SAMPLE_ROWS = 1000


class ForeignKey(NamedTuple):
    """`key` has the columns that it refers to. With none, those are the table's primary key."""

    columns: tuple[str, ...]
    table: str
    key: tuple[str, ...]


class Listing(NamedTuple):
    """A table or a view. `sql` names it in a query. Unless it is `plain`, it is read only if a spec names it."""

    sql: str
    plain: bool


class Schema(NamedTuple):
    """`types` has each column's, in the database's own words."""

    types: dict[str, str]
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()


class Selected(NamedTuple):
    """How a query gives a column. If it is `loose`, it comes as text, to be read as the cells of a CSV file are."""

    sql: str
    loose: bool = False


class Copy(NamedTuple):
    """A table's rows as a Parquet file, with the positions of its loose columns and what they seem to hold."""

    file: Input
    loose: dict[int, Heading]

    def open(self) -> Table:
        table = ParquetTable(self.file)
        table.headings[:] = [self.loose.get(position, heading) for position, heading in enumerate(table.headings)]
        return table


def identifier(name: str) -> str:
    """A name as SQL has it. Whatever it holds, it stays a name."""
    return '"' + name.replace('"', '""') + '"'


class Database:
    """Use it in a `with` statement, which is one transaction. A subclass knows one system's catalogue and types."""

    extra: ClassVar[str]
    driver: ClassVar[str]
    example_rows: ClassVar[int] = 0
    """So many rows of `_query` come before the table's."""

    def __init__(self, place: str | Server, engine: Engine, scratch: Path) -> None:
        self.place, self.name = place, printable(str(place))
        self._engine, self._scratch = engine, scratch
        self._module = require(self.driver, self.extra)
        # Its DB-API would load pandas and Polars, which take more memory than a small budget has.
        self._adbc = require("adbc_driver_manager", self.extra)

    def __enter__(self) -> "Database":
        with ExitStack() as stack:
            with self._reading(f"{self.name} cannot be opened", GprepError):
                database = stack.enter_context(self._connect())
                self._connection = stack.enter_context(self._adbc.AdbcConnection(database))
            for statement in self._opening():
                self._rows(statement)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    @cached_property
    def tables(self) -> dict[str, Listing]:
        return dict(sorted(self._list()))

    def find(self, name: str) -> str:
        """The table of this name or, if there is none, of this name in another letter case."""
        alike = [name] if name in self.tables else [own for own in self.tables if own.casefold() == name.casefold()]
        if len(alike) != 1:
            raise type(error := unknown("table", name, self.tables))(f"{self.name}: {error}")
        return alike[0]

    def schema(self, name: str) -> Schema:
        raise NotImplementedError

    def hold(self, name: str) -> None:
        """Keep a table from being emptied or changed in shape, which a snapshot would not hide."""
        self._rows(f"SELECT 1 FROM {self.tables[name].sql} LIMIT 0", name)

    def copy(self, name: str, unwanted: Collection[str], keys: Collection[str], limit: int | None = None) -> Copy:
        """The first `limit` rows, or all. `unwanted` columns are not read, and `keys` that are bytes come as hex."""
        schema = self.schema(name)
        wanted = {column: kind for column, kind in schema.types.items() if column not in unwanted}
        keys = {*keys, *schema.primary_key}
        selected = self._select(name, wanted, keys, limit)
        samples: dict[str, list[str]] = {column: [] for column, how in selected.items() if how.loose}
        with (
            self._reading(f"{self.title(name)} cannot be read"),
            tempfile.NamedTemporaryFile(dir=self._scratch, delete=False) as file,
            self._stream(self._query(name, [how.sql for how in selected.values()], limit)) as batches,
            progress.track(f"Reading {self.title(name)}", None, "rows") as advance,
        ):
            found = dict(zip(selected, batches.schema.types, strict=False))
            fields = pa.schema([(column, found.get(column, pa.null())) for column in schema.types])
            with pq.ParquetWriter(file, fields, compression=None, use_dictionary=False, write_statistics=False) as out:
                for rows in _blocks(batches, self._engine.block_bytes, self.example_rows):
                    columns = dict(zip(selected, rows.columns, strict=False))
                    for column, sample in samples.items():
                        if len(sample) < SAMPLE_ROWS:
                            sample += columns[column].drop_null()[:SAMPLE_ROWS].to_pylist()
                    whole = [columns[column] if column in columns else pa.nulls(len(rows)) for column in schema.types]
                    out.write_table(pa.table(whole, schema=fields))
                    advance(len(rows))
        copy = Input(file.name, self._scratch)
        copy.name = self.title(name)
        positions = {column: position for position, column in enumerate(schema.types)}
        return Copy(copy, {positions[column]: _heading(column, sample) for column, sample in samples.items()})

    def title(self, name: str) -> str:
        return f"{self.name}, table {name}"

    def _connect(self) -> Any:
        raise NotImplementedError

    def _opening(self) -> list[str]:
        """The statements that begin the snapshot."""
        raise NotImplementedError

    def _list(self) -> Iterator[tuple[str, Listing]]:
        raise NotImplementedError

    def _select(
        self, name: str, types: dict[str, str], keys: Collection[str], limit: int | None
    ) -> dict[str, Selected]:
        """It may leave out the columns that hold only nulls."""
        raise NotImplementedError

    def _query(self, name: str, columns: Sequence[str], limit: int | None) -> str:
        """In the order of the primary key, since a table has none of its own. A sample does without the sort."""
        key = self._order(name) if limit is None else ()
        # An unqualified name could mean the result's column, which may be the key as text.
        order = f" ORDER BY {', '.join(f't.{identifier(column)}' for column in key)}" if key else ""
        listed = ", ".join(f"{sql} AS c{number}" for number, sql in enumerate(columns or ["1"]))
        return f"SELECT {listed} FROM {self.tables[name].sql} AS t{order}{'' if limit is None else f' LIMIT {limit}'}"

    def _order(self, name: str) -> tuple[str, ...]:
        return self.schema(name).primary_key

    @contextmanager
    def _stream(self, query: str, parameter: str | None = None) -> Iterator[pa.RecordBatchReader]:
        with self._adbc.AdbcStatement(self._connection) as statement:
            if options := self._options():
                statement.set_options(**options)
            statement.set_sql_query(query)
            if parameter is not None:
                statement.bind(pa.record_batch([from_strings([parameter])], ["0"]))
            with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as batches:
                yield batches

    def _options(self) -> dict[str, str]:
        return {}

    def _rows(self, query: str, table: str | None = None, parameter: str | None = None) -> list[tuple[Any, ...]]:
        """The result of a small query."""
        what = f"{self.name if table is None else self.title(table)} cannot be read"
        with self._reading(what), self._stream(query, parameter) as batches:
            return list(zip(*(column.to_pylist() for column in batches.read_all().columns), strict=True))

    @contextmanager
    def _reading(self, what: str, kind: type[GprepError] = DataError) -> Iterator[None]:
        try:
            yield
        except (self._adbc.Error, pa.ArrowException, OSError, UnicodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            reason = self.place.without_secrets(str(error)) if isinstance(self.place, Server) else str(error)
            # Not from `error`, since a traceback would show its message as it was.
            raise kind(f"{what}: {_plain_reason(reason)}.") from None


def _plain_reason(message: str) -> str:
    """A driver's message, without its codes and without the query."""
    for start in ("\nQuery was", "\nquery:", "\nLINE ", ". SQLSTATE", ". Vendor code"):
        message = message.partition(start)[0]
    for prefix in ("[libpq] ", "[SQLite] ", "Failed to connect: ", "Failed to prepare query: ", "ERROR:  "):
        message = message.rpartition(prefix)[2] if prefix in message[:80] else message
    return " ".join(message.split()).rstrip(".")


def _blocks(batches: Iterator[pa.RecordBatch], size: int, skip: int) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    total = 0
    for batch in batches:
        held.append(batch.slice(skip))
        skip = max(0, skip - len(batch))
        total += batch.get_total_buffer_size()
        if total >= size // 2:
            yield pa.Table.from_batches(held)
            held, total = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _heading(name: str, sample: list[str]) -> Heading:
    kind = cells.kind_of_cells(sample)
    width = max(map(cells.vector_width, sample)) if kind == "vector" else 0
    return Heading(name, kind, ".", width)
