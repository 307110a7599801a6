"""A column of times."""

from typing import Any

import numpy as np
import pyarrow as pa

from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.format.writer import ColumnWriter
from gprep.model.packed import blank, pack
from gprep.readers import cells, times
from gprep.readers.buffers import to_int64
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock, Table
from gprep.sources.tables.sinks import ColumnSink
from gprep.sources.tables.spec import TableSpec
from gprep.sources.tables.workbench import Misread, Workbench, dense


class TimeSink(ColumnSink):
    """Integers as they are, and dates as microseconds. A missing time is an error if `required`.

    If the column was only `guessed` to be the time, a cell that is none makes it a column like any other.
    """

    encoding = dense(np.int64)

    def __init__(
        self,
        table: Table,
        position: int,
        spec: TableSpec,
        bench: Workbench,
        required: bool = False,
        guessed: bool = False,
    ) -> None:
        super().__init__(table, position, spec, bench)
        kind = table.headings[position].kind
        if kind in ("vector", "words", "other") and not table.is_empty:
            raise DataError(f"{self.where} holds neither integers nor dates, so it cannot be the time.")
        self._integers = kind in ("integer", "number") and spec.time_format is None
        self.spelled = () if self._integers else self.positions
        self._required, self._guessed, self._gaps = required, guessed, 0
        self._nanoseconds: ColumnWriter | None = None

    def convert(self, rows: RowBlock) -> tuple[np.ndarray, int, np.ndarray]:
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
        if self._guessed and (len(bad) or len(gaps)):
            raise Misread(self.table, self.position)
        if len(bad):
            cell = column[int(bad[0])].as_py()
            why = why if self._integers else times.advice(cell, self.spec.time_format)
            rows.report("such times", bad, f"{quoted(cell)} in {rows.title(self.position)} {why}")
        if len(gaps) and self._required:
            rows.report("missing times", gaps, f"the time in {rows.title(self.position)} is missing.")
        return values, len(gaps), times.nanoseconds(column)

    def append(self, converted: Any) -> None:
        values, gaps, nanoseconds = converted
        if self._nanoseconds is None and nanoseconds.any():
            self._nanoseconds = self.bench.writer(dense(nanoseconds.dtype))
            for zeros in self.bench.repeated(blank(self._nanoseconds.encoding, 1), self._writer.rows):
                self._nanoseconds.append(zeros)
        if self._nanoseconds is not None:
            self._nanoseconds.append(pack(nanoseconds))
        self._gaps += gaps
        super().append(pack(values))

    def columns(self, name: str) -> dict[str, Column]:
        """The times and, if some have a fraction of a microsecond, that fraction, so that no two become one."""
        if self._gaps:
            self.bench.warn(f"{self.where} lacks {self._gaps:,} of its times, which are the lowest int64, NumPy's NaT.")
        finer = {} if self._nanoseconds is None else {f"{name}_nanoseconds": self._nanoseconds.close()}
        return {name: self.close()} | finer
