"""Matrix Market files: SciPy reads the banner, and the entries are read as any other text.

`scipy.io.mmread` would hold the whole matrix, read the entry "1 2.5 5" as "1 2 .5" and the value "0,5" as 0, and
crash on a file that ends with a space.
"""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gprep.errors import DataError
from gprep.readers import cells
from gprep.readers.cells import BLANKS
from gprep.readers.inputs import BANNER, Input
from gprep.readers.problems import quoted
from gprep.readers.table import Heading, RowBlock
from gprep.readers.text.delimited import Lines, Text
from gprep.readers.text.dialect import COMMENT_MARKS, Dialect
from gprep.readers.text.header import Hints
from gprep.readers.text.records import SPACES, Line, is_comment, records
from gprep.readers.vectors import UnfitError, numbers_of


class Market(Text):
    """A row for each entry, with indices from 0, followed by its mirror image if the matrix is symmetric."""

    def _find_dialect(self, file: Input, lines: Iterator[Line], hints: Hints) -> Dialect:
        import scipy.io

        warnings = []
        for number, line in lines:
            if banner := BANNER.match(line):
                break
            if line.strip(BLANKS) and not is_comment(line, COMMENT_MARKS):
                warnings = [f"{file.name}: skipped what stands above the Matrix Market banner, up to line {number}."]
        assert banner is not None
        number, sizes = next(records(lines, SPACES, COMMENT_MARKS), (1, []))
        if not all(size.isdecimal() for size in sizes):
            raise DataError(f"{file.name}, line {number}: {quoted(' '.join(sizes))} should be the matrix's sizes.")
        with file.reading(ValueError, OverflowError, RuntimeError):
            head = f"%%MatrixMarket {line[banner.end() :].strip(BLANKS).lower()}\n{' '.join(sizes)}\n"
            *self.shape, self._entries, form, values, self._symmetry = scipy.io.mminfo(io.BytesIO(head.encode()))
        if form != "coordinate" or values == "complex":
            raise DataError(f"{file.name} is a {values} matrix in {form} form; expected a real one in coordinate form.")
        headings = [Heading("src", "integer"), Heading("dst", "integer")]
        if values != "pattern":
            headings.append(Heading("weight", "integer" if "integer" in values else "number", hints.decimal or "."))
        return Dialect(SPACES, " ", COMMENT_MARKS, number, headings, warnings)

    def check(self) -> None:
        super().check()
        if (found := sum(self._counts)) != self._entries:
            raise DataError(f"{self.name} declares {self._entries:,} entries, but has {found:,}.")

    def _parse(self, block: Lines, types: list[pa.DataType]) -> RowBlock:
        rows = super()._parse(block, types)
        if not len(rows):
            return rows
        src, dst = (self._indices(rows, axis) for axis in (0, 1))
        columns, entries = [src, dst], np.arange(len(src))
        try:
            columns += [numbers_of(rows, position) for position in range(len(columns), len(self.headings))]
        except UnfitError as error:
            raise DataError(f"{self.name}: {error}") from error
        if self._symmetry != "general":
            sign = -1 if self._symmetry == "skew-symmetric" else 1
            mirrors = [dst, src, *(sign * values for values in columns[2:])]
            kept = np.column_stack([np.ones(len(src), bool), src != dst])
            columns = [np.column_stack(pair)[kept] for pair in zip(columns, mirrors, strict=True)]
            entries = np.nonzero(kept)[0]
        return RowBlock(self, self.headings, list(map(pa.array, columns)), rows.at(entries))

    def _indices(self, rows: RowBlock, axis: int) -> np.ndarray:
        ids, bad = cells.integers(rows.columns[axis])
        if bad.size:
            cell = quoted(rows.columns[axis][int(bad[0])].as_py())
            rows.report("indices that are not integers", bad, f"{cell} in {rows.title(axis)} is not an exact integer.")
        if (outside := np.setdiff1d(np.flatnonzero((ids < 1) | (ids > self.shape[axis])), bad)).size:
            message = f"the index {ids[outside[0]]} is outside the matrix, whose indices are 1 to {self.shape[axis]}."
            rows.report("such indices", outside, message)
        return ids.clip(1, max(self.shape[axis], 1)) - 1
