"""The `.npy` header as gprep writes it."""

import math

import numpy as np

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
)
_MAGIC = b"\x93NUMPY\x01\x00"
_ALIGNMENT = 64
_ROW_DIGITS = 20


def header(dtype: str, shape: tuple[int, ...]) -> bytes:
    """A version 1.0 header whose length does not depend on `shape[0]`, so rows can be counted as they come.

    NumPy's own writer changes its padding between releases, which would change the bytes of a dataset.
    """
    text = f"{{'descr': '{np.dtype(dtype).str}', 'fortran_order': False, 'shape': {shape}, }}"
    least = len(_MAGIC) + 2 + len(text) - len(str(shape[0])) + _ROW_DIGITS + 1
    length = -(-least // _ALIGNMENT) * _ALIGNMENT - len(_MAGIC) - 2
    return _MAGIC + length.to_bytes(2, "little") + text.ljust(length - 1).encode() + b"\n"


def file_bytes(dtype: str, shape: tuple[int, ...]) -> int:
    return len(header(dtype, shape)) + np.dtype(dtype).itemsize * math.prod(shape)


def raw(array: np.ndarray) -> memoryview:
    """The bytes of a C-contiguous array, shared."""
    return array.reshape(-1).view(np.uint8).data
