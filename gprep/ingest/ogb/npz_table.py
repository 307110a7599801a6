"""An array of OGB's, in an `.npz` file or by itself, streamed in blocks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.ingest.ogb.tables import whole_numbers
from gprep.ingest.ogb.tree import Tree, ZipTree
from gprep.model.names import SIDES, Side
from gprep.progress import track
from gprep.readers.npy_stream import NpyStream


def npz_tables(tree: Tree, name: str, engine: Engine, scratch: Path) -> dict[str, "NpzTable"]:
    """The arrays in the file `name`, by their keys."""
    members = ZipTree(tree.on_disk(tree.need(name), scratch, engine), tree, name)
    keys = [member.removesuffix(".npy") for member in members.sizes if member.endswith(".npy")]
    return {key: NpzTable(members, f"{key}.npy", f"{name}: {key}", engine, scratch) for key in keys}


class NpzTable:
    def __init__(self, members: Tree, member: str, name: str, engine: Engine, scratch: Path) -> None:
        self.name = name
        self._members, self._member, self._engine, self._scratch = members, member, engine, scratch

    def place(self, row: int) -> str:
        return f"{self.name}, position {row}"

    def least_row_bytes(self) -> int:
        with self._open() as array:
            return array.dtype.itemsize * math.prod(array.shape[1:])

    def ids(self) -> Iterator[np.ndarray]:
        with self._open() as array:
            if math.prod(array.shape[1:]) != 1:
                raise DataError(f"{self.name} has shape {array.shape}; expected one number for each graph.")
            yield from self._whole(block.reshape(-1) for block in self._blocks(array))

    def num_edges(self) -> int:
        with self._open() as array:
            if not math.prod(array.shape):
                return 0
            if len(array.shape) != 2 or array.shape[0] != 2:
                fix = " If each row is an edge, transpose it." if array.shape[1:] == (2,) else ""
                raise DataError(f"{self.name} has shape {array.shape}; expected (2, num_edges).{fix}")
            return array.shape[1]

    def ends(self) -> Iterator[dict[Side, np.ndarray]]:
        if not self.num_edges():
            return
        with self._open() as array:
            if array.fortran_order:
                for block in self._whole(self._blocks(array, transpose=True)):
                    yield {"src": block[:, 0], "dst": block[:, 1]}
                return
            for side in SIDES:
                blocks = self._tracked(array.next_values(array.shape[1], self._engine.block_bytes))
                yield from ({side: block} for block in self._whole(blocks))

    def values(self, rows: int, floats: bool) -> Iterator[np.ndarray]:
        with self._open() as array:
            yield np.empty((0, *array.shape[1:]), array.dtype)
            yield from self._blocks(array)

    @contextmanager
    def _open(self) -> Iterator[NpyStream]:
        with self._members.open(self._member) as stream:
            array = NpyStream(stream, self.name)
            if math.prod(array.shape) * array.dtype.itemsize > self._members.sizes[self._member]:
                raise DataError(f"{self.name} is truncated: it is too short for its shape, {array.shape}.")
            yield array

    def _blocks(self, array: NpyStream, transpose: bool = False) -> Iterator[np.ndarray]:
        return self._tracked(array.blocks(self._engine.block_bytes, self._scratch, transpose))

    def _tracked(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        with track(self.name, self._members.sizes[self._member]) as advance:
            for block in blocks:
                self._engine.check_running()
                advance(block.nbytes)
                yield block

    def _whole(self, blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        rows = 0
        for block in blocks:
            yield whole_numbers(block, self, rows)
            rows += len(block)
