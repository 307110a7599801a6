"""Matrix Market files: SciPy reads the banner, and the entries are read as any other text.

`scipy.io.mmread` would hold the whole matrix, read the entry "1 2.5 5" as "1 2 .5" and the value "0,5" as 0, and
crash on a file that ends with a space.
"""

import io
from collections.abc import Callable, Collection, Iterator

import numpy as np
import pyarrow as pa

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.sources.files.cells import BLANKS
from gprep.sources.files.header import Hints
from gprep.sources.files.ids import read_ids
from gprep.sources.files.inputs import BANNER, Input
from gprep.sources.files.layout import COMMENT_MARKS, Layout
from gprep.sources.files.problems import quoted
from gprep.sources.files.records import SPACES, Line, is_comment, records
from gprep.sources.files.table import Field, R, Rows
from gprep.sources.files.text import Text


class Market(Text):
    """An edge from `i - 1` to `j - 1` for each entry, followed by its mirror image if the matrix is symmetric."""

    def _find_layout(self, file: Input, lines: Iterator[Line], hints: Hints) -> Layout:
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
        fields = [Field("src", "integer"), Field("dst", "integer")]
        if values != "pattern":
            fields.append(Field("weight", "integer" if "integer" in values else "number", hints.decimal or "."))
        return Layout(SPACES, " ", COMMENT_MARKS, number, fields, warnings)

    def map(self, task: Callable[[Rows], R], engine: Engine, text: Collection[int] = ()) -> Iterator[R]:
        found = 0
        for count, result in super().map(lambda rows: (len(rows.places), task(self._edges(rows))), engine):
            found += count
            yield result
        self.problems.check()
        if found != self._entries:
            raise DataError(f"{self.name} declares {self._entries:,} entries, but has {found:,}.")

    def _edges(self, rows: Rows) -> Rows:
        src, dst = (self._indices(rows, axis) for axis in (0, 1))
        weights = [self.numbers(rows, 2)] if len(self.fields) > 2 else []
        if weights and isinstance(weights[0], str):
            raise DataError(f"{self.name}: {weights[0]}.")
        columns, entries = [src, dst, *map(np.asarray, weights)], np.arange(len(src))
        if self._symmetry != "general":
            sign = -1 if self._symmetry == "skew-symmetric" else 1
            mirrors = [dst, src, *(sign * values for values in columns[2:])]
            kept = np.column_stack([np.ones(len(src), bool), src != dst])
            columns = [np.column_stack(pair)[kept] for pair in zip(columns, mirrors, strict=True)]
            entries = np.nonzero(kept)[0]
        return Rows(list(map(pa.array, columns)), rows.at(entries))

    def _indices(self, rows: Rows, axis: int) -> np.ndarray:
        ids, bad = read_ids(self, rows, axis, strings=False)
        if (outside := np.setdiff1d(np.flatnonzero((ids < 1) | (ids > self.shape[axis])), bad)).size:
            message = f"the index {ids[outside[0]]} is outside the matrix, whose indices are 1 to {self.shape[axis]}."
            self.problems.add("such indices", rows.at(outside), message)
        return ids.clip(1, max(self.shape[axis], 1)) - 1
