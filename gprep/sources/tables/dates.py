"""A column of times."""

from typing import Any

import numpy as np
import pyarrow as pa

from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.model.packed import pack
from gprep.readers import cells, times
from gprep.readers.buffers import to_int64
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock, Table
from gprep.sources.tables.sinks import ColumnSink
from gprep.sources.tables.spec import TableSpec
from gprep.sources.tables.workbench import Workbench, dense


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
            try:
                parsed = times.microseconds(column, self.spec.time_format)
            except pa.ArrowInvalid as error:
                raise DataError(f"{self.where} has a time too far from 1970 to count in microseconds.") from error
            values, bad = to_int64(parsed), np.flatnonzero(parsed.is_null()) if parsed.null_count else np.empty(0)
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
