"""The arrays of a CSR matrix from any library, and the rules that kernels rely on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gprep.errors import DataError
from gprep.model.indexing import id_span


class Structure(NamedTuple):
    """A matrix without its values. The arrays are all NumPy's or all torch's; see `CSR` for their meaning."""

    indptr: Any
    indices: Any
    edge_ids: Any
    shape: tuple[int, int]

    def map(self, change: Callable[[Any], Any]) -> "Structure":
        edge_ids = None if self.edge_ids is None else change(self.edge_ids)
        return Structure(change(self.indptr), change(self.indices), edge_ids, self.shape)


def check_structure(structure: Structure) -> None:
    """Raise unless every index is in range. Tensors are checked on their device."""
    indptr, indices, edge_ids, (num_rows, num_columns) = structure
    if indices.ndim != 1 or tuple(indptr.shape) != (num_rows + 1,) or num_rows < 0:
        raise DataError(
            f"The matrix has an indptr of shape {tuple(indptr.shape)} and indices of shape {tuple(indices.shape)}; "
            f"for {num_rows:,} rows, expected ({num_rows + 1},) and (entries,)."
        )
    if indptr[0] != 0 or indptr[-1] != len(indices):
        raise DataError(
            f"The matrix's indptr runs from {int(indptr[0]):,} to {int(indptr[-1]):,}; "
            f"it must run from 0 to the number of entries, {len(indices):,}."
        )
    if (falls := indptr[1:] < indptr[:-1]).any():
        row = _first(falls)
        raise DataError(
            f"The matrix's indptr falls from {int(indptr[row]):,} to {int(indptr[row + 1]):,} at row {row}; "
            "it must never fall."
        )
    if len(indices) and (int(indices.min()) < 0 or int(indices.max()) >= num_columns):
        entry = _first(indices < 0 if indices.min() < 0 else indices >= num_columns)
        raise DataError(
            f"Row {_first(indptr > entry) - 1} of the matrix has the column {int(indices[entry])}, which does not "
            f"exist; there are {num_columns:,} columns ({id_span(num_columns)})."
        )
    if edge_ids is not None and not _is_permutation(np.asarray(edge_ids), len(indices)):
        raise DataError(f"The matrix's edge_ids must name each of its {len(indices):,} entries once.")


def _first(mask: Any) -> int:
    return int((mask * 1).argmax())  # torch has no argmax of booleans.


def _is_permutation(ids: np.ndarray, count: int) -> bool:
    if ids.shape != (count,) or (count and not 0 <= ids.min() <= ids.max() < count):
        return False
    seen = np.zeros(count, bool)
    seen[ids] = True
    return bool(seen.all())
