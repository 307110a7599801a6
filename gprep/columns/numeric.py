"""Columns of numbers: what they hold, and each as an attribute."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gprep.columns.context import Context
from gprep.columns.sinks import Sink
from gprep.format.manifest import Column
from gprep.format.writer import ColumnWriter
from gprep.model.packed import pack
from gprep.readers import cells
from gprep.readers.table import RowBlock, Table
from gprep.readers.text.options import TextOptions
from gprep.readers.vectors import FLOAT32_EXACT, UnfitError, numbers_of, plain_numbers


class Profile(NamedTuple):
    """What a column's blocks have in common.

    `largest` is the greatest magnitude in those that hold integers. `coarse` says that some value is so large that
    float32, whose steps are then whole units, would change it. `padded` is the first integer with a leading zero.
    """

    dtype: np.dtype
    shape: tuple[int, ...]
    size: int
    gaps: int
    largest: int
    coarse: bool
    padded: str | None

    def join(self, other: "Profile") -> "Profile":
        dtype, largest = np.result_type(self.dtype, other.dtype), max(self.largest, other.largest)
        if self.shape != other.shape:
            raise UnfitError("its lists differ in length.")
        if dtype.kind == "f" and largest > cells.FLOAT64_EXACT:
            raise UnfitError("its large integers would be rounded, as its gaps or fractions need floats.")
        size, gaps = self.size + other.size, self.gaps + other.gaps
        return Profile(dtype, self.shape, size, gaps, largest, self.coarse or other.coarse, self.padded or other.padded)


class NumberSink(Sink):
    """Its dtype widens as its blocks require. Unless it is to `keep` the numbers, it only takes their profile."""

    def __init__(self, position: int, options: TextOptions, context: Context, keep: bool = True) -> None:
        self.position, self.positions, self.keep = position, (position,), keep
        self.profile: Profile | None = None
        self._missing, self._context = options.missing, context
        self._writer: ColumnWriter | None = None
        self._all_whole = True

    @property
    def is_empty(self) -> bool:
        return self.profile is None or self.profile.gaps == self.profile.size

    @property
    def holds_large_integers(self) -> bool:
        """Integers with gaps among them come as floats."""
        profile = self.profile
        if profile is None or (profile.dtype.kind == "f" and not (profile.gaps and self._all_whole)):
            return False
        return profile.coarse or profile.largest > FLOAT32_EXACT

    def convert(self, rows: RowBlock) -> tuple[np.ndarray, Profile, bool]:
        values = numbers_of(rows, self.position, self._missing)
        gaps, largest, coarse, whole = 0, 0, False, True
        if values.dtype.kind in "iu":
            largest = max(-int(values.min(initial=0)), int(values.max(initial=0)))
        elif values.dtype.kind == "f":
            gaps = int(np.count_nonzero(np.isnan(values)))
            whole = self.keep or np.count_nonzero(np.floor(values) != values) == gaps
        if not self.keep and values.dtype.itemsize >= np.float32().itemsize:
            large = values[(values > FLOAT32_EXACT) | (values < -FLOAT32_EXACT)]
            with np.errstate(over="ignore"):
                coarse = bool((large.astype(np.float32) != large).any())
        padded = (
            cells.first_padded(rows.columns[self.position]) if rows.headings[self.position].kind == "integer" else None
        )
        return values, Profile(values.dtype, values.shape[1:], values.size, gaps, largest, coarse, padded), whole

    def append(self, converted: tuple[np.ndarray, Profile, bool]) -> None:
        values, profile, whole = converted
        dtype = self.note(profile, whole).dtype
        if self.keep:
            rows = pack(values)
            self._writer = self._writer or self._context.writer(rows.encoding)
            if dtype != self._writer.encoding.dtype:
                self._writer.retype(dtype)
            self._writer.append(rows)

    def note(self, profile: Profile, whole: bool) -> Profile:
        """Take more of its rows into account, and give the profile so far. `whole` says that they have no fractions."""
        self.profile = profile if self.profile is None else self.profile.join(profile)
        self._all_whole = self._all_whole and whole
        return self.profile

    def close(self) -> Column:
        return self._writer.close() if self._writer else self._context.put(np.empty(0, np.int64))


class ProfileSink(Sink):
    """Takes the profiles of many columns at once, in place of their `sinks`, which have them after `finish`.

    A sink is given only the blocks in which its column is not plain.
    """

    def __init__(self, sinks: Sequence[NumberSink], table: Table, options: TextOptions) -> None:
        self._sinks, self._missing, self._table = sinks, options.missing, table
        self.positions: list[int] = [sink.position for sink in sinks]
        self._counts = np.zeros((3, len(sinks)), np.int64)

    def convert(self, rows: RowBlock) -> tuple[np.ndarray, dict[int, Any]]:
        """Each plain column's counts of cells, of gaps and of cells that are not whole, and the others converted."""
        values, is_plain = plain_numbers(rows, self.positions, self._missing)
        gaps, not_whole = np.isnan(values).sum(axis=1), (np.floor(values) != values).sum(axis=1)
        counts = np.stack([np.full(len(values), len(rows)), gaps, not_whole]) * is_plain
        return counts, {place: self._sinks[place].try_convert(rows) for place in np.flatnonzero(~is_plain).tolist()}

    def append(self, converted: tuple[np.ndarray, dict[int, Any]]) -> None:
        counts, others = converted
        self._counts += counts
        for place, result in others.items():
            self._sinks[place].try_append(result)

    def finish(self) -> None:
        for sink, (size, gaps, not_whole) in zip(self._sinks, self._counts.T.tolist(), strict=True):
            if size and sink.fault is None:
                is_integer = self._table.headings[sink.position].kind == "integer" and not not_whole
                dtype = np.dtype(np.int64 if is_integer else np.float64)
                try:
                    sink.note(Profile(dtype, (), size, gaps, 0, False, None), not_whole == gaps)
                except UnfitError as fault:
                    sink.fault = fault.with_traceback(None)
