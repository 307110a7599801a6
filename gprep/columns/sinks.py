"""Reading a table into stored columns. A sink converts its cells on any thread, and is then given them in order."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from gprep.columns.context import Context
from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.model.indexing import expand_ranges, offsets_of
from gprep.model.packed import TEXT, Encoding, Packed, pack
from gprep.readers import cells
from gprep.readers.buffers import to_packed
from gprep.readers.table import RowBlock, Table, Wanted
from gprep.readers.text.options import TextOptions
from gprep.readers.vectors import UnfitError


class Sink:
    """`spelled` are the columns that it needs as they were written. Once it has a `fault`, it is given no more."""

    positions: Collection[int] = ()
    spelled: Collection[int] = ()
    fault: UnfitError | None = None

    def convert(self, rows: RowBlock) -> Any:
        raise NotImplementedError

    def append(self, converted: Any) -> None:
        raise NotImplementedError

    def try_convert(self, rows: RowBlock) -> Any:
        """What `convert` gives, or the fault that it or an earlier block has met."""
        try:
            return self.fault or self.convert(rows)
        except UnfitError as fault:
            return fault

    def try_append(self, converted: Any) -> None:
        """`append` what `try_convert` gave. The first fault is kept."""
        try:
            if isinstance(converted, UnfitError):
                raise converted
            if self.fault is None:
                self.append(converted)
        except UnfitError as fault:
            self.fault = self.fault or fault.with_traceback(None)

    def finish(self) -> None:
        """Called once it has been given all rows."""

    def close(self) -> Column:
        raise NotImplementedError

    def columns(self, name: str) -> dict[str, Column]:
        """What it has made, as attributes."""
        return {name: self.close()}


def scan(table: Table, sinks: Sequence[Sink], context: Context) -> int:
    """Feed all rows to the sinks, and count them. Raises one error for all bad rows."""

    def convert(rows: RowBlock) -> tuple[int, list[Any]]:
        return len(rows), [sink.try_convert(rows) for sink in sinks]

    total = 0
    wanted = Wanted({p for sink in sinks for p in sink.positions}, {p for sink in sinks for p in sink.spelled})
    for count, results in table.map(convert, context.engine, wanted):
        total += count
        for sink, result in zip(sinks, results, strict=True):
            sink.try_append(result)
    for sink in sinks:
        sink.finish()
    return total


class ColumnSink(Sink):
    """One column of the table as one attribute."""

    encoding = TEXT

    def __init__(self, table: Table, position: int, options: TextOptions, context: Context) -> None:
        self.table, self.position, self.options, self.context = table, position, options, context
        self.positions = self.spelled = (position,)
        self.where = f"{table.name}: {table.title(position)}"
        self._writer = context.writer(self.encoding)

    def append(self, converted: Packed) -> None:
        self._writer.append(converted)

    def close(self) -> Column:
        return self._writer.close()


class TextSink(ColumnSink):
    """Text has no missing values, so every word stays."""

    def convert(self, rows: RowBlock) -> Packed:
        return to_packed(rows.columns[self.position].cast(pa.large_string()))


class WordsSink(ColumnSink):
    """`names` gathers the distinct words, up to a number that its user sets as `most_names`."""

    encoding = Encoding("string_list", "object")
    most_names = 0

    def __init__(self, table: Table, position: int, options: TextOptions, context: Context) -> None:
        super().__init__(table, position, options, context)
        self.names: set[str] = set()

    def convert(self, rows: RowBlock) -> Packed:
        if len(self.names) < self.most_names and (column := rows.columns[self.position]).null_count < len(column):
            self.names.update(filter(None, pc.unique(cells.plain(column.flatten())).to_pylist()))
        lists = ([word or "" for word in row or ()] for row in rows.columns[self.position].to_pylist())
        try:
            return pack(np.fromiter(lists, object, len(rows)))
        except DataError as error:
            raise UnfitError(str(error)) from error


class RaggedSink(ColumnSink):
    """Lists of numbers that differ in length, as sparse rows that are as wide as the longest."""

    encoding, _longest = Encoding("sparse", "float64", (0,), "csr"), 0

    def convert(self, rows: RowBlock) -> Packed:
        lists = rows.columns[self.position]
        if pa.types.is_null(lists.type):
            lists = lists.cast(pa.list_(pa.float64()))
        lengths = lists.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        try:
            values = cells.numbers(lists.flatten(), None)
        except cells.NotNumericError as error:
            raise UnfitError(f"an item of its lists {error}.") from error
        indices, _ = expand_ranges(np.zeros_like(lengths), lengths)
        encoding = self.encoding._replace(dtype=values.dtype.name, shape=(int(lengths.max()),))
        return Packed(encoding, {"indices": indices, "values": values}, offsets_of(lengths))

    def append(self, converted: Packed) -> None:
        if len(converted.arrays["values"]):
            dtype = converted.encoding.dtype
            if self._longest:
                dtype = np.result_type(dtype, self._writer.encoding.dtype).name
            if dtype != self._writer.encoding.dtype:
                self._writer.retype(dtype)
        self._longest = max(self._longest, converted.encoding.shape[0])
        super().append(converted)

    def close(self) -> Column:
        column = super().close()
        return structs.replace(column, shape=(column.shape[0], self._longest))
