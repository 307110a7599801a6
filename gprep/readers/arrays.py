"""`.npy` files and the members of `.npz` files, read in blocks."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa

from gprep.errors import DataError
from gprep.readers.cells import kind_of_type
from gprep.readers.inputs import Input
from gprep.readers.npy_stream import NpyStream
from gprep.readers.table import Heading, TypedTable

# What zipfile raises for a member that is encrypted, packed in a way it lacks, or oddly named.
_ZIP_ERRORS = (RuntimeError, ValueError)


class ArrayFile:
    """An array of which only the header has been read: `file` itself, or its `member`."""

    def __init__(self, file: Input, member: str | None = None) -> None:
        self._file, self._member = file, member
        self.name = file.name if member is None else f"{file.name}[{member}]"
        self._size = file.size
        with self._open() as stream:
            header = NpyStream(stream, self.name, dates=True)
        self.shape, self.dtype = header.shape, header.dtype
        if self._size is not None and math.prod(self.shape) * self.dtype.itemsize > self._size:
            raise DataError(f"{self.name} is truncated: it is too short for the {self.shape} values that it declares.")

    def blocks(self, block_bytes: int, transpose: bool = False) -> Iterator[np.ndarray]:
        with self._open() as stream:
            yield from NpyStream(stream, self.name, dates=True).blocks(block_bytes, self._file.scratch, transpose)

    def load(self) -> np.ndarray:
        return np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *self.blocks(1 << 20)])

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self._file.open() as stream, self._file.reading(*_ZIP_ERRORS):
            if self._member is None:
                yield stream
            else:
                with zipfile.ZipFile(stream) as archive, archive.open(f"{self._member}.npy") as member:
                    self._size = archive.getinfo(member.name).file_size
                    yield member


def members_of(file: Input) -> list[str]:
    """The names of the arrays in an `.npz` file."""
    with file.open() as stream, file.reading(*_ZIP_ERRORS):
        names = zipfile.ZipFile(stream).namelist()
    if not (members := [name.removesuffix(".npy") for name in names if name.endswith(".npy")]):
        raise DataError(
            f"{file.name} is a zip archive without NumPy arrays. Unpack it or, if it is a spreadsheet, save it as CSV."
        )
    return members


def table_of_array(array: ArrayFile, transpose: bool) -> TypedTable:
    """A two-dimensional array, or its transpose, as a table without a header."""
    width = array.shape[0 if transpose else 1]

    def read(count: int) -> Iterator[list[pa.Array]]:
        for block in array.blocks(count * width * array.dtype.itemsize, transpose):
            yield [pa.array(np.ascontiguousarray(column)) for column in block.T]

    return TypedTable(array.name, [heading_of(None, array.dtype)] * width, read)


def table_of_vectors(name: str, arrays: dict[str, ArrayFile]) -> TypedTable:
    """One-dimensional arrays of one length as the columns of a table."""

    def read(count: int) -> Iterator[list[pa.Array]]:
        for blocks in zip(*(array.blocks(count * array.dtype.itemsize) for array in arrays.values()), strict=True):
            yield list(map(pa.array, blocks))

    return TypedTable(name, [heading_of(column, array.dtype) for column, array in arrays.items()], read)


def heading_of(name: str | None, dtype: np.dtype) -> Heading:
    return Heading(name, kind_of_type(pa.from_numpy_dtype(dtype)))
