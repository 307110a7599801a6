"""A stored attribute, read on demand."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gprep.errors import OutOfRangeError, unknown
from gprep.format.categories import Categories
from gprep.format.column import ColumnReader
from gprep.model.indexing import row_ids
from gprep.model.meaning import Time
from gprep.model.sparse import Sparse
from gprep.model.values import LazyValues, Values

# NumPy's methods that change an array in place, which here would be a copy that nobody sees.
_IN_PLACE = ("fill", "partition", "put", "resize", "setfield", "setflags", "sort")


class Attribute(LazyValues, NDArrayOperatorsMixin):
    """Behaves as a NumPy array that cannot be changed. An index reads the rows that it names; all else reads all."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __init__(self, column: ColumnReader, span: tuple[int, int] | None = None) -> None:
        self._column = column
        self._start, self._stop = span or (0, len(column))
        self.shape, self.dtype = (self._stop - self._start, *column.shape[1:]), column.dtype

    @property
    def categories(self) -> list[str] | None:
        """The name of each code, if the attribute is a category. The code -1 is a missing value."""
        names = self._column.encoding.categories
        return list(names.strings if isinstance(names, Categories) else names) or None

    @property
    def time(self) -> Time | None:
        """What kind of times it holds, if any. Dates are given as microseconds since 1970."""
        return self._column.encoding.time

    @property
    def columns(self) -> list[str | int] | None:
        """The name of each column, such as "age", "city=Oslo" or "emb[0]", if it was made of a table's columns."""
        return [feature.name for feature in self._column.encoding.columns] or None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def load(self) -> Values:
        """Every row. Dense rows in one file are mapped, privately: changing them changes nothing stored."""
        if self._column.encoding.kind == "dense":
            return self._column.arrays["values"].view(self._start, self._stop)
        return self._column.rows(self._start, self._stop)

    def __repr__(self) -> str:
        return f"Attribute({len(self)} rows of {self._column.encoding})"

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, tuple):
            found = self._select(index)
            if found is None:
                return np.asarray(self)[index]
            rows, first = found
            if isinstance(first, slice) or first.ndim == 1:
                return rows
            return np.asarray(rows).reshape(first.shape + self.shape[1:]) if first.ndim else rows[0]
        found = self._select(index[0]) if index else None
        if found is None:
            return np.asarray(self)[index]
        rows, first = found
        return np.asarray(rows)[first, *index[1:]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.load(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_loaded, options["out"]))
        if "where" in options:
            options["where"] = _loaded(options["where"])
        if method == "at" and isinstance(inputs[0], Attribute):
            return NotImplemented
        return getattr(ufunc, method)(*map(_loaded, inputs), **options)

    def __eq__(self, other: object) -> Any:
        return np.asarray(self) == self._comparable(other)

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != self._comparable(other)

    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"An Attribute has no {name!r}.")
        if name in _IN_PLACE:
            raise AttributeError(f"A stored attribute never changes. Call {name} on a copy: np.array(attribute).")
        return getattr(np.asarray(self), name)

    def _comparable(self, other: object) -> Any:
        """A category's name stands for its code."""
        categories = self.categories if isinstance(other, str) else None
        if categories is None:
            return _loaded(other)
        if other not in categories:
            raise unknown("category", other, categories)
        return categories.index(other)

    def _select(self, index: Any) -> tuple[Values, np.ndarray | slice] | None:
        """The rows that an index of the first axis names, and an index that does the same to those. Else None."""
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            if step == 1:
                return self._column.rows(self._start + start, self._start + max(start, stop)), slice(None)
            return self._column.rows_at(np.arange(start, stop, step) + self._start), slice(None)
        if index is None or index is Ellipsis:
            return None
        ids = np.asarray(index)
        if ids.dtype == bool and ids.ndim != 1:
            return None
        if ids.dtype.kind == "i" and ids.size and (least := ids.min()) < 0:
            if least < -len(self):
                raise OutOfRangeError(f"There is no row {least}; there are {len(self):,}.")
            ids = np.where(ids < 0, ids.astype(np.int64) + len(self), ids)
        ids = row_ids(ids, len(self))
        rows = self._column.rows_at(ids.reshape(-1) + self._start if self._start else ids.reshape(-1))
        return rows, np.arange(ids.size).reshape(ids.shape)


def _loaded(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Attribute | Sparse) else value
