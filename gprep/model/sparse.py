"""A sparse attribute in memory, independent of any framework."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from gprep.model.indexing import expand_ranges, owners, row_ids

SparseLayout = Literal["coo", "csr"]


@dataclass(frozen=True, eq=False)
class Sparse:
    """`data[k]` is the entry at `coords[:, k]`. Entries are distinct and in row-major order.

    `layout` is the one that the values came in, and that `gprep.convert` gives back.
    """

    coords: np.ndarray
    data: np.ndarray
    shape: tuple[int, ...]
    layout: SparseLayout = "coo"

    @property
    def dtype(self) -> np.dtype:
        """That of `data`."""
        return self.data.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """Rows by id, slice or mask; one row for an integer; a new leading axis for None."""
        if index is None:
            coords = np.vstack([np.zeros(len(self.data), np.int64), self.coords])
            return replace(self, coords=coords, shape=(1, *self.shape))
        ids = row_ids(index, len(self))
        flat, rows = ids.reshape(-1), self.coords[0]
        entries, offsets = expand_ranges(np.searchsorted(rows, flat), np.searchsorted(rows, flat + 1))
        coords, data = self.coords[1:, entries], self.data[entries]
        if ids.ndim:
            coords = np.vstack([owners(offsets), coords])
            return Sparse(coords, data, (len(flat), *self.shape[1:]), self.layout)
        return Sparse(coords, data, self.shape[1:], self.layout) if len(coords) else data.sum(dtype=self.dtype)

    def toarray(self) -> np.ndarray:
        """The same as a dense array."""
        dense = np.zeros(self.shape, self.dtype)
        dense[tuple(self.coords)] = self.data
        return dense

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.toarray(), dtype)
