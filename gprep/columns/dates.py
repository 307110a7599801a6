"""A column of times."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from gprep.columns.context import NANOSECONDS, Context, Misread, dense
from gprep.columns.sinks import ColumnSink
from gprep.errors import DataError, UsageError
from gprep.format.manifest import Column
from gprep.format.writer import ColumnWriter
from gprep.model.meaning import NO_TIME, TimeUnit
from gprep.model.packed import blank, pack
from gprep.model.times import lacks_time
from gprep.ops.rows import repeat_row
from gprep.readers import cells, times
from gprep.readers.buffers import to_int64
from gprep.readers.problems import quoted
from gprep.readers.table import RowBlock, Table
from gprep.readers.text.options import TextOptions

_NO_DATE = "is not the exact count of a date in the years 1 to 9999, going by `--time-unit {}`."
_ALL_DIGITS = re.compile(r"(%[YymdjHMSf]\.?)+")


class TimeSink(ColumnSink):
    """Dates as microseconds, and integers as they are unless they have a unit.

    A missing time is an error if `required`. If the column was only `guessed` to be the time, a cell that is none makes
    it a column like any other.
    """

    encoding = dense(np.int64)

    def __init__(
        self,
        table: Table,
        position: int,
        options: TextOptions,
        context: Context,
        required: bool = False,
        guessed: bool = False,
    ) -> None:
        super().__init__(table, position, options, context)
        kind = table.headings[position].kind
        if kind in ("vector", "words", "other") and not table.is_empty:
            raise DataError(f"{self.where} holds neither integers nor dates, so it cannot be the time.")
        # Where the first rows are blank, a later one shows that the column has numbers.
        self._is_blank = kind == "empty" and not context.was_misread(table, position)
        has_numbers = kind in ("integer", "number", "empty") and not self._is_blank
        self._unit = options.time_unit if has_numbers or (kind != "time" and options.time_format is None) else None
        if self._unit and _ALL_DIGITS.fullmatch(options.time_format or ""):
            raise UsageError(
                f"{self.where} could be read by `--time-format {options.time_format!r}` or by "
                f"`--time-unit {self._unit}`. Give only one; in a spec, each table can have its own."
            )
        self._integers = has_numbers and not self._unit and options.time_format is None
        self.spelled = () if self._integers or (self._unit and kind == "integer") else self.positions
        self._required, self._guessed, self._gaps = required, guessed, 0
        self._nanoseconds: ColumnWriter | None = None

    def convert(self, rows: RowBlock) -> tuple[np.ndarray, int, np.ndarray]:
        column = rows.columns[self.position]
        if cells.kind_of_type(column.type) == "text":
            column = cells.without_missing(column, self.options.missing)
        values, bad, nanoseconds = self._parsed(column)
        gaps = np.empty(0, np.int64)
        if column.null_count or len(bad):
            gaps = np.flatnonzero(column.is_null(nan_is_null=True))
            values, bad = values.copy(), np.setdiff1d(bad, gaps)
            values[gaps] = NO_TIME
        cell = column[int(bad[0])].as_py() if len(bad) else None
        # Dates beside integers are two kinds of time, and no reason to doubt that the column is the time.
        if self._guessed and (len(gaps) or (len(bad) and not times.is_time(cell))):
            raise Misread(self.table, self.position)
        if self._is_blank and len(bad) and cells.is_integer(str(cell)):
            raise Misread(self.table, self.position)
        if len(bad):
            rows.report("such times", bad, f"{quoted(cell)} in {rows.title(self.position)} {self._objection(cell)}")
        if len(gaps) and self._required:
            rows.report("missing times", gaps, f"the time in {rows.title(self.position)} is missing.")
        return values, len(gaps), nanoseconds

    def _parsed(self, column: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The times, the positions of cells that may hold none, and the nanoseconds that the times leave out."""
        if self._integers:
            return *cells.integers(column), np.zeros(len(column), np.int16)
        if self._unit and not pa.types.is_temporal(column.type):
            parsed, nanoseconds = times.from_counts(column, self._unit, self.table.headings[self.position].decimal)
            if parsed.null_count > column.null_count and cells.kind_of_type(column.type) == "text":
                dates = times.written_dates(column)
                parsed = parsed.fill_null(times.microseconds(dates, None))
                nanoseconds = nanoseconds + times.nanoseconds(dates)
        else:
            try:
                parsed, nanoseconds = times.microseconds(column, self.options.time_format), times.nanoseconds(column)
            except pa.ArrowInvalid as error:
                raise DataError(f"{self.where} has a time too far from 1970 to count in microseconds.") from error
        return to_int64(parsed), np.flatnonzero(parsed.is_null()) if parsed.null_count else np.empty(0), nanoseconds

    def _objection(self, cell: object) -> str:
        if self._integers:
            return (
                "is not an integer. If the times count from 1970, as Unix seconds do, pass "
                "`--time-unit s`, ms, us or ns."
            )
        if self._unit and cells.is_number(str(cell)):
            return _NO_DATE.format(self._unit)
        return times.advice(cell, self.options.time_format)

    def append(self, converted: Any) -> None:
        values, gaps, nanoseconds = converted
        if self._nanoseconds is None and nanoseconds.any():
            self._nanoseconds = self.context.writer(dense(nanoseconds.dtype))
            for zeros in repeat_row(blank(self._nanoseconds.encoding, 1), self._writer.rows, self.context.engine):
                self._nanoseconds.append(zeros)
        if self._nanoseconds is not None:
            self._nanoseconds.append(pack(nanoseconds))
        self._gaps += gaps
        super().append(pack(values))

    def close(self) -> Column:
        column = super().close()
        if self._gaps == column.shape[0]:
            return structs.replace(column, time="unknown")  # No time decides no kind.
        return structs.replace(column, time="numbers" if self._integers else "dates")

    def columns(self, name: str) -> dict[str, Column]:
        """The times and, if some have a fraction of a microsecond, that fraction, so that no two become one."""
        if self._gaps:
            self.context.warn(
                f"{self.where} lacks {self._gaps:,} of its times, which are the lowest int64, NumPy's NaT."
            )
        finer = {} if self._nanoseconds is None else {name + NANOSECONDS: self._nanoseconds.close()}
        return {name: self.close()} | finer


def times_of_array(column: Column, unit: TimeUnit | None, source: str, context: Context) -> Column:
    """An array that was attached as the time: its integers as bare numbers, or with a `unit` any numbers as dates."""
    kind = np.dtype(column.dtype).kind
    if column.time or column.kind != "dense" or kind not in ("iuf" if unit else "i"):
        return column

    def converted(values: np.ndarray) -> np.ndarray:
        if unit is None:
            return values
        counts = pa.array(values.reshape(-1), mask=lacks_time(values).reshape(-1))
        parsed, nanoseconds = times.from_counts(counts, unit, None)
        if parsed.null_count > counts.null_count:
            number = counts.filter(parsed.is_null()).drop_null()[0]
            raise DataError(f"{source}: {number} {_NO_DATE.format(unit)}")
        if nanoseconds.any():
            raise DataError(
                f"{source}: {counts[int(nanoseconds.argmax())]} has a fraction of a microsecond. Round the times, or "
                "give them in a table, which keeps such fractions."
            )
        return parsed.fill_null(NO_TIME).to_numpy().reshape(values.shape)

    encoding = column.encoding._replace(dtype="int64", time="dates" if unit else "numbers")
    return context.map_values(column, converted, encoding)


def check_unit_is_used(unit: TimeUnit | None, groups: Iterable[dict[str, Column]]) -> None:
    if unit and not any(c.time in ("dates", "unknown") for columns in groups for c in columns.values()):
        raise UsageError("--time-unit is for the column of times, but there is none. Name it with --time.")
