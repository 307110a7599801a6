"""A stored attribute, read on demand."""

from typing import Any

import numpy as np

from gprep.format.column import ColumnReader
from gprep.model.indexing import row_ids
from gprep.model.values import Values


class Attribute(ColumnReader):
    """Has `.shape` and `.dtype`; `attribute[ids]` copies rows, and `np.asarray(attribute)` gives them all."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def categories(self) -> list[str] | None:
        """The name of each code, if the attribute is a category. The code -1 is a missing value."""
        return list(self.encoding.categories) or None

    def __repr__(self) -> str:
        return f"Attribute({len(self)} rows of {self.encoding})"

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            rows = self[index[0]]
            return rows[(*[slice(None)] * (rows.ndim - len(self.shape) + 1), *index[1:])]
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop, _ = index.indices(len(self))
            return self.rows(start, max(start, stop))
        if isinstance(index, int) and -len(self) <= index < 0:
            index += len(self)
        ids = row_ids(index, len(self))
        rows = self.rows_at(ids.reshape(-1))
        if ids.ndim > 1 and isinstance(rows, np.ndarray):
            return rows.reshape(ids.shape + self.shape[1:])
        return rows if ids.ndim else rows[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.load(), dtype)

    def load(self) -> Values:
        """Every row. Dense rows in one file are mapped, privately: changing them changes nothing stored."""
        if self.encoding.kind == "dense":
            return self.arrays["values"].view(self._start, self._start + len(self))
        return self.rows(0, len(self))
