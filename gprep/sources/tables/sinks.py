"""Reading a table into stored columns. A sink converts its cells on any thread, and is then given them in order."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.model.indexing import expand_ranges, offsets_of
from gprep.model.packed import Encoding, Packed, pack
from gprep.readers import cells, times
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock, Table, Wanted
from gprep.readers.vectors import UnfitError
from gprep.sources.tables.relabel.space import IdSpace
from gprep.sources.tables.spec import TableSpec
from gprep.sources.tables.workbench import NO_CODE, TEXT, Workbench, dense, to_packed

MAX_CATEGORIES = 1_000_000


class Sink:
    """`spelled` are the columns that it needs as they were written. Once it has a `fault`, it is given no more."""

    positions: Collection[int] = ()
    spelled: Collection[int] = ()
    fault: UnfitError | None = None

    def convert(self, rows: RowBlock) -> Any:
        raise NotImplementedError

    def append(self, converted: Any) -> None:
        raise NotImplementedError

    def close(self) -> Column:
        raise NotImplementedError


def scan(table: Table, sinks: Sequence[Sink], bench: Workbench) -> int:
    """Feed all rows to the sinks, and count them. Raises one error for all bad rows."""

    def convert(rows: RowBlock) -> tuple[int, list[Any]]:
        results = []
        for sink in sinks:
            try:
                results.append(sink.fault or sink.convert(rows))
            except UnfitError as fault:
                results.append(fault)
        return len(rows), results

    total = 0
    wanted = Wanted({p for sink in sinks for p in sink.positions}, {p for sink in sinks for p in sink.spelled})
    for count, results in table.map(convert, bench.engine, wanted):
        total += count
        for sink, result in zip(sinks, results, strict=True):
            try:
                if isinstance(result, UnfitError):
                    raise result
                if sink.fault is None:
                    sink.append(result)
            except UnfitError as fault:
                sink.fault = sink.fault or fault.with_traceback(None)
    return total


class ColumnSink(Sink):
    """One column of the table as one attribute."""

    encoding = TEXT

    def __init__(self, table: Table, position: int, spec: TableSpec, bench: Workbench) -> None:
        self.table, self.position, self.spec, self.bench = table, position, spec, bench
        self.positions = self.spelled = (position,)
        self.where = f"{table.name}: {table.title(position)}"
        self._writer = bench.writer(self.encoding)

    def append(self, converted: Packed) -> None:
        self._writer.append(converted)

    def close(self) -> Column:
        return self._writer.close()


class TextSink(ColumnSink):
    """Text has no missing values, so every word stays."""

    def convert(self, rows: RowBlock) -> Packed:
        return to_packed(rows.columns[self.position].cast(pa.large_string()))


class WordsSink(ColumnSink):
    encoding = Encoding("string_list", "object")

    def convert(self, rows: RowBlock) -> Packed:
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


class TimeSink(ColumnSink):
    """Integers as they are, and dates as microseconds. A missing time is an error if `required`."""

    encoding = dense(np.int64)

    def __init__(self, table: Table, position: int, spec: TableSpec, bench: Workbench, required: bool = False) -> None:
        super().__init__(table, position, spec, bench)
        kind = table.headings[position].kind
        if kind in ("vector", "words", "other"):
            raise DataError(f"{self.where} holds neither integers nor dates, so it cannot be the time.")
        self._integers = kind in ("integer", "number") and spec.time_format is None
        self.spelled = () if self._integers else self.positions
        self._required, self._gaps, self._finer = required, 0, False

    def convert(self, rows: RowBlock) -> tuple[np.ndarray, int, bool]:
        column = rows.columns[self.position]
        if cells.kind_of_type(column.type) == "text":
            column = cells.without_missing(column, self.spec.missing)
        if self._integers:
            values, bad = cells.integers(column)
            why = "is not an integer. Times are integers or dates; count in a smaller unit if they have fractions."
        else:
            parsed = times.microseconds(column, self.spec.time_format)
            values, bad = cells.to_int64(parsed), np.flatnonzero(parsed.is_null()) if parsed.null_count else np.empty(0)
        gaps = np.empty(0, np.int64)
        if column.null_count or len(bad):
            gaps = np.flatnonzero(column.is_null(nan_is_null=True))
            values, bad = values.copy(), np.setdiff1d(bad, gaps)
            values[gaps] = times.NO_TIME
        if len(bad):
            cell = column[int(bad[0])].as_py()
            why = why if self._integers else times.advice(cell, self.spec.time_format)
            rows.report("such times", bad, f"{quoted(cell)} in {rows.title(self.position)} {why}")
        if len(gaps) and self._required:
            rows.report("missing times", gaps, f"the time in {rows.title(self.position)} is missing.")
        return values, len(gaps), times.is_finer(column)

    def append(self, converted: Any) -> None:
        values, gaps, finer = converted
        self._gaps, self._finer = self._gaps + gaps, self._finer or finer
        super().append(pack(values))

    def close(self) -> Column:
        if self._gaps:
            self.bench.warn(f"{self.where} lacks {self._gaps:,} of its times, which are the lowest int64, NumPy's NaT.")
        if self._finer:
            self.bench.warn(f"{self.where} has nanoseconds, which were cut to microseconds.")
        return super().close()


class CategorySink(ColumnSink):
    """Codes in the sorted order of the names, and -1 for a missing one."""

    encoding = dense(np.int64)

    def __init__(self, table: Table, position: int, spec: TableSpec, bench: Workbench) -> None:
        super().__init__(table, position, spec, bench)
        if table.headings[position].kind in ("words", "other") or _holds_lists(table, position):
            raise DataError(f"{self.where} should hold names.")
        self._space = IdSpace(True, np.inf, bench)
        self._words: set[str] = set()

    def convert(self, rows: RowBlock) -> pa.DictionaryArray:
        return rows.columns[self.position].cast(pa.large_string()).fill_null("").dictionary_encode()

    def append(self, converted: Any) -> None:
        names = cells.without_missing(converted.dictionary, self.spec.missing)
        self._words.update(converted.dictionary.filter(names.is_null()).to_pylist())
        codes = np.full(len(names), NO_CODE)
        codes[np.flatnonzero(names.is_valid())] = self._space.add(names.drop_null())
        if codes.max() >= MAX_CATEGORIES:
            raise DataError(f"{self.where} has over {MAX_CATEGORIES:,} distinct values, the limit for a category.")
        super().append(pack(codes[converted.indices.to_numpy()]))

    def close(self) -> Column:
        if words := sorted(self._words - {""}):
            self.bench.warn(
                f"{self.table.name}: took {' and '.join(map(quoted, words))} in {self.table.title(self.position)} for "
                "a missing value. List the words that are one with --na, or pass --na '' to keep every word."
            )
        names = tuple(name for block in self._space.finish() for name in block.to_pylist())
        numbers = np.append(self._space.numbers(np.arange(len(names))), NO_CODE)
        return self.bench.changed(super().close(), numbers.take, self.encoding._replace(categories=names))


def codes_among(column: pa.Array, names: Sequence[str]) -> np.ndarray:
    """Each cell's position among `names`, or -1."""
    return pc.index_in(column.cast(pa.string()), pa.array(names, pa.string())).fill_null(NO_CODE).to_numpy()


def _holds_lists(table: Table, position: int) -> bool:
    return table.headings[position].kind == "vector" and table.headings[position].decimal is None
