"""Users' values, from any framework, as the arrays that a Graph holds."""

from typing import Any

import numpy as np

from gprep.errors import DataError
from gprep.model.sparse import Sparse

Values = np.ndarray | Sparse

_NUMERIC = frozenset(map(np.dtype, "?bhilBHILefd"))


def as_values(value: Any, what: str) -> Values:
    """A NumPy or `Sparse` array, sharing memory where it can. Text becomes an array of objects.

    Frameworks are told by their methods, so that none has to be imported.
    """
    if isinstance(value, Sparse):
        return value
    if type(value) is np.ndarray and value.dtype in _NUMERIC:
        return value
    if hasattr(value, "encoding"):  # A stored attribute, which np.asarray would make dense.
        return value.load()
    if hasattr(value, "tocoo"):
        return _from_scipy(value)
    if hasattr(value, "detach"):
        value = _from_torch(value.detach().cpu())
        if isinstance(value, Sparse):
            return value
    if _is_text(value):  # NumPy would turn a number among strings into a string, and refuse ragged lists.
        value = _objects(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DataError(f"{what} has rows of different lengths. Pad them, or make it sparse.") from error
    if array.dtype.kind == "U" and isinstance(value, list | tuple):
        raise DataError(f"{what} mixes numbers with text. Use one or the other.")
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind in "UT" or (array.dtype == object and all(map(_is_text_row, array.flat))):
        return _objects(array.tolist())
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise DataError(f"{what} has dtype {array.dtype}; expected booleans, integers, floats or text.")
    return array.astype(array.dtype.name, copy=False)  # In the machine's byte order.


def as_row(value: Any, what: str) -> Any:
    """One graph's value of a graph attribute: as `as_values` gives it, except that text is a string or a list."""
    if isinstance(value, list) and not value:
        return value
    values = as_values(value, what)
    if values.dtype != object:
        return values
    if not _is_text_row(text := values.tolist()):  # type: ignore[union-attr]
        raise DataError(f"{what} is a list of lists of text; expected one string or one list of strings.")
    return text


def as_rows(row: Any) -> Values:
    """What `as_row` gives, with a leading axis of length 1."""
    return _objects([row]) if isinstance(row, str | list) else row[None]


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
