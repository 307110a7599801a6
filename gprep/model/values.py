"""Users' values, from any framework, as the arrays that a Graph holds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from gprep.errors import DataError
from gprep.model.names import Attributes
from gprep.model.sparse import Sparse, SparseLayout
from gprep.model.times import as_dates, in_microseconds

Values = np.ndarray | Sparse

_NUMERIC = frozenset(map(np.dtype, "?bhilBHILefd"))


class LazyValues(ABC):
    """Values that are read on demand, as a stored attribute's are."""

    @abstractmethod
    def load(self) -> Values:
        """Every row. Sparse rows stay sparse, where `np.asarray` would make them dense."""


def as_values(value: Any, what: str) -> Values:
    """A NumPy or `Sparse` array, sharing memory where it can. Text becomes objects, and dates datetime64[us].

    Frameworks are told by their methods, so that none has to be imported.
    """
    if isinstance(value, Sparse):
        return value
    kind = type(value)
    if kind is np.ndarray and value.dtype in _NUMERIC:
        return value
    if isinstance(value, LazyValues):
        return value.load()
    if hasattr(kind, "tocoo"):
        return _from_scipy(value)
    if hasattr(kind, "nse"):
        return _from_jax(value)
    if hasattr(kind, "dense_shape"):
        return _from_entries(value.indices.numpy().T, value.values.numpy(), value.dense_shape.numpy(), "coo")
    if getattr(getattr(value, "dtype", None), "as_numpy_dtype", None) in (object, np.object_):
        return _objects(_decoded(value.to_list() if hasattr(value, "to_list") else np.asarray(value).tolist()))
    if hasattr(kind, "is_sparse_csr"):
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
    if array.dtype.kind in "MO" and (dates := as_dates(array)) is not None:
        return in_microseconds(dates, what)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise DataError(f"{what} has dtype {array.dtype}; expected booleans, integers, floats, dates or text.")
    return array.astype(array.dtype.name, copy=False)  # In the machine's byte order.


def check_sparse(sparse: Sparse, what: str) -> Sparse:
    """`sparse` with its entries in order. One that was built by hand, or by torch, may break any rule."""
    coords, data = np.asarray(sparse.coords), np.asarray(as_values(sparse.data, what))
    expected = (len(sparse.shape), data.size)
    if not sparse.shape or data.ndim != 1 or coords.shape != expected or (data.size and coords.dtype.kind not in "iu"):
        raise DataError(
            f"{what} has {coords.dtype} coords of shape {coords.shape} and data of shape {data.shape}; "
            f"expected integers of shape {expected} and data of shape ({data.size},), in one dimension or more."
        )
    if math.prod(sparse.shape[1:]) > np.iinfo(np.int64).max:
        raise DataError(f"{what} has shape {sparse.shape}; a row's places must be countable in 64 bits.")
    if (outside := ((coords.T < 0) | (sparse.shape <= coords.T)).any(axis=1)).any():
        raise DataError(f"{what} has an entry at {coords.T[outside][0].tolist()}, outside its shape {sparse.shape}.")
    coords = coords.astype(np.int64, copy=False)
    steps = np.diff(coords)
    if (steps[(steps != 0).argmax(axis=0), np.arange(steps.shape[1])] <= 0).any():
        return _from_entries(coords, data, sparse.shape, sparse.layout)
    return Sparse(coords, data, tuple(map(int, sparse.shape)), sparse.layout)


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


def mapped(attributes: Attributes[Any], change: Callable[[Any], Any]) -> Attributes[Any]:
    return Attributes({name: change(values) for name, values in attributes.items()})


def select(attributes: Attributes[Any], rows: int | slice) -> Attributes[Any]:
    return Attributes({name: values[rows] for name, values in attributes.items()})


def _is_text(value: Any) -> bool:
    """Whether `value` is a string, or lists whose first item, however deep, is one."""
    if isinstance(value, list | tuple):
        return _is_text(next((item for item in value if not isinstance(item, list) or item), None))
    return isinstance(value, str)


def _is_text_row(row: Any) -> bool:
    return isinstance(row, str) or (isinstance(row, list | tuple) and all(isinstance(item, str) for item in row))


def _objects(text: Any) -> np.ndarray:
    return np.array(text, object) if isinstance(text, str) else np.fromiter(text, object, len(text))


def _decoded(text: Any) -> Any:
    """TensorFlow's strings, which it gives as bytes."""
    return text.decode() if isinstance(text, bytes) else [_decoded(item) for item in text]


def _from_entries(coords: Any, data: np.ndarray, shape: Any, layout: SparseLayout) -> Sparse:
    """A copy in row-major order, with the entries at the same place added up."""
    coords = np.array(coords, np.int64)
    order = np.lexsort(coords[::-1])
    coords, data = coords[:, order], as_values(data, "A sparse array")[order]
    firsts = np.flatnonzero(np.diff(coords, prepend=-1).any(axis=0))
    return Sparse(coords[:, firsts], np.add.reduceat(data, firsts, dtype=data.dtype), tuple(map(int, shape)), layout)


def _from_scipy(matrix: Any) -> Sparse:
    entries = matrix.tocoo()
    return _from_entries(entries.coords, entries.data, matrix.shape, "csr" if matrix.format == "csr" else "coo")


def _from_jax(matrix: Any) -> Sparse:
    layout: SparseLayout = "csr" if hasattr(matrix, "indptr") else "coo"
    entries = (matrix.to_bcoo() if layout == "csr" else matrix).update_layout(n_batch=0, n_dense=0)
    coords = np.asarray(entries.indices)
    real = (coords < matrix.shape).all(axis=1)  # JAX pads with entries that are out of bounds.
    return _from_entries(coords[real].T, np.asarray(entries.data)[real], matrix.shape, layout)


def _from_torch(tensor: Any) -> Values:
    if str(tensor.dtype).startswith(("torch.bfloat16", "torch.float8")):  # NumPy lacks these; float32 holds them.
        tensor = tensor.float()
    layout = str(tensor.layout)
    if layout == "torch.strided":
        return tensor.numpy()
    entries = tensor.to_sparse().coalesce()
    if entries.dense_dim():
        entries = entries.to_dense().to_sparse()
    coords, data = entries.indices().numpy(), entries.values().numpy()
    return Sparse(coords, data, tuple(tensor.shape), "csr" if layout == "torch.sparse_csr" else "coo")
