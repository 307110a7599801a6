"""SciPy's sparse `.npz`, which SciPy reads whole."""

import math
import tokenize
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format import npy
from gprep.model.indexing import spans
from gprep.readers.arrays import ArrayFile, heading_of
from gprep.readers.inputs import Input
from gprep.readers.table import TypedTable

SPARSE_MEMBERS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array"}
# Two indices and a value, and room for SciPy's conversions.
_ENTRY_BYTES = 32


def is_sparse(members: list[str]) -> bool:
    return {"format", "shape", "data"} <= set(members)


def load_sparse(file: Input, engine: Engine) -> Any:
    """The matrix that `scipy.sparse.save_npz` wrote, in COO form and in its stored order."""
    import scipy.sparse

    entries = math.prod(ArrayFile(file, "data").shape)
    engine.require_memory(entries * _ENTRY_BYTES, f"Reading the {entries:,} entries of {file.name}, a sparse matrix,")
    # SciPy checks little of what it loads, so a damaged file can fail in any of these ways.
    errors = ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RuntimeError, SyntaxError
    with file.open() as stream, file.reading(*errors, tokenize.TokenError):
        matrix = scipy.sparse.load_npz(stream)
        check_matrix(file.name, matrix)
        return matrix.tocoo(copy=False)


def check_matrix(name: str, matrix: Any) -> None:
    if matrix.ndim != 2 or matrix.dtype.name not in npy.DTYPES:
        raise DataError(f"{name} is {matrix.dtype} of shape {matrix.shape}; expected a matrix of real numbers.")
    if hasattr(matrix, "check_format"):
        try:
            matrix.check_format(full_check=True)  # The conversion trusts the offsets.
        except ValueError as error:
            raise DataError(f"{name} cannot be read: {error}.") from error


def table_of_matrix(name: str, matrix: Any) -> TypedTable:
    """A row for each stored entry: its two indices and its value."""
    arrays = {"src": matrix.row, "dst": matrix.col, "weight": matrix.data}

    def read(count: int) -> Iterator[list[pa.Array]]:
        for start, stop in spans(len(matrix.data), count):
            yield [pa.array(array[start:stop].astype(array.dtype.name)) for array in arrays.values()]

    return TypedTable(name, [heading_of(name, array.dtype) for name, array in arrays.items()], read)
