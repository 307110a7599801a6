"""`.npy` files and the members of `.npz` files, read in blocks."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa

from gprep.errors import DataError, unknown
from gprep.readers.npy_stream import NpyStream
from gprep.sources.files import roles
from gprep.sources.files.cells import kind_of_type
from gprep.sources.files.inputs import Input
from gprep.sources.files.table import Batches, Field

_EDGE_ARRAYS = {"edges", "edgeindex", "edgelist"}
# What zipfile raises for a member that is encrypted, packed in a way it lacks, or oddly named.
_ZIP_ERRORS = (RuntimeError, ValueError)


class ArrayFile:
    """An array of which only the header has been read: `file` itself, or its `member`."""

    def __init__(self, file: Input, member: str | None = None) -> None:
        self._file, self._member = file, member
        self.name = file.name if member is None else f"{file.name}[{member}]"
        with self._open() as stream:
            header = NpyStream(stream, self.name)
        self.shape, self.dtype = header.shape, header.dtype

    def blocks(self, block_bytes: int, transpose: bool = False) -> Iterator[np.ndarray]:
        with self._open() as stream:
            yield from NpyStream(stream, self.name).blocks(block_bytes, self._file.scratch, transpose)

    def load(self) -> np.ndarray:
        return np.concatenate([np.empty((0, *self.shape[1:]), self.dtype), *self.blocks(1 << 20)])

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with self._file.open() as stream, self._file.reading(*_ZIP_ERRORS):
            if self._member is None:
                yield stream
            else:
                with zipfile.ZipFile(stream) as archive, archive.open(f"{self._member}.npy") as member:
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


def edge_members(file: Input, members: list[str], chosen: str | None) -> list[str]:
    """The one member that holds the edges, or the two that hold their sources and their destinations."""
    if chosen is not None:
        if chosen not in members:
            raise unknown("array", chosen, members)
        return [chosen]
    pairs, sources, destinations = (roles.named(members, words) for words in (_EDGE_ARRAYS, roles.SRC, roles.DST))
    if len(pairs) == 1 or len(members) == 1:
        return [members[pairs[0] if pairs else 0]]
    if not pairs and len(sources) == len(destinations) == 1:
        return [members[sources[0]], members[destinations[0]]]
    raise DataError(f"{file.name} has the arrays {', '.join(members)}. Name the one with the edges with --edges.")


def table_of_pairs(array: ArrayFile, edges_in: str | None, ends_given: bool) -> Batches:
    """A two-dimensional array as a table with a row for each edge."""
    shape = array.shape
    if len(shape) != 2 or array.dtype == bool:
        raise DataError(f"{array.name} is {array.dtype} of shape {shape}; expected ids of shape (E, 2) or (2, E).")
    if edges_in is None and shape == (2, 2):
        raise DataError(
            f"{array.name} has shape (2, 2), so an edge may be a row or a column. "
            "Pass --edges-in rows for pairs, or --edges-in columns for an edge_index."
        )
    transpose = edges_in == "columns" if edges_in else shape[0] == 2
    width = shape[not transpose]
    if width != 2 and not (ends_given and 2 < width <= 1024):
        raise DataError(
            f"{array.name} has shape {shape}, which gives an edge {width:,} values instead of 2. If it is a table, "
            "choose --src and --dst. If it is an adjacency matrix, save it with scipy.sparse.save_npz."
        )

    def read(count: int) -> Iterator[list[pa.Array]]:
        for block in array.blocks(count * width * array.dtype.itemsize, transpose):
            yield [pa.array(np.ascontiguousarray(column)) for column in block.T]

    return Batches(array.name, [field_of(None, array.dtype)] * width, read)


def table_of_ends(name: str, src: ArrayFile, dst: ArrayFile) -> Batches:
    if len(src.shape) != 1 or src.shape != dst.shape:
        raise DataError(f"{src.name} has shape {src.shape} and {dst.name} {dst.shape}; expected (E,) for both.")

    def read(count: int) -> Iterator[list[pa.Array]]:
        for blocks in zip(*(array.blocks(count * array.dtype.itemsize) for array in (src, dst)), strict=True):
            yield list(map(pa.array, blocks))

    return Batches(name, [field_of("src", src.dtype), field_of("dst", dst.dtype)], read)


def field_of(name: str | None, dtype: np.dtype) -> Field:
    return Field(name, kind_of_type(pa.from_numpy_dtype(dtype)))
