"""Users' values, from any framework, as the arrays that a Graph holds."""

from typing import Any

import numpy as np

from gprep.errors import DataError
from gprep.model.sparse import Sparse

Values = np.ndarray | Sparse


def as_values(value: Any, what: str) -> Values:
    """A NumPy or `Sparse` array, sharing memory where it can. Text becomes an array of objects.

    Frameworks are told by their methods, so that none has to be imported.
    """
    if isinstance(value, Sparse):
        return value
    if hasattr(value, "tocoo"):
        return _from_scipy(value)
    if hasattr(value, "detach"):
        return _from_torch(value.detach().cpu())
    if _is_text(value):  # NumPy would turn a number among strings into a string, and refuse ragged lists.
        value = _objects(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DataError(f"{what} has rows of different lengths. Pad them, or make it sparse.") from error
    if array.dtype.kind in "UT" or (array.dtype == object and all(map(_is_text_row, array.flat))):
        return _objects(array.tolist())
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise DataError(f"{what} has dtype {array.dtype}; expected booleans, integers, floats or text.")
    return array


def _is_text(value: Any) -> bool:
    """Whether `value` is a string, or lists whose first item, however deep, is one."""
    if isinstance(value, list | tuple):
        return _is_text(next((item for item in value if not isinstance(item, list) or item), None))
    return isinstance(value, str)


def _is_text_row(row: Any) -> bool:
    return isinstance(row, str) or (isinstance(row, list | tuple) and all(isinstance(item, str) for item in row))


def _objects(text: Any) -> np.ndarray:
    return np.array(text, object) if isinstance(text, str) else np.fromiter(text, object, len(text))


def _from_scipy(matrix: Any) -> Sparse:
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    coords = np.array(entries.coords, np.int64)
    order = np.lexsort(coords[::-1])
    shape = tuple(map(int, matrix.shape))
    return Sparse(coords[:, order], entries.data[order], shape, "csr" if matrix.format == "csr" else "coo")


def _from_torch(tensor: Any) -> Values:
    if str(tensor.dtype) == "torch.bfloat16":  # NumPy has no such type, and float32 holds it exactly.
        tensor = tensor.float()
    layout = str(tensor.layout)
    if layout == "torch.strided":
        return tensor.numpy()
    entries = tensor.to_sparse().coalesce()
    if entries.dense_dim():
        entries = entries.to_dense().to_sparse()
    coords, data = entries.indices().numpy(), entries.values().numpy()
    return Sparse(coords, data, tuple(tensor.shape), "csr" if layout == "torch.sparse_csr" else "coo")
