"""A layer's rows for all nodes of one type: in memory while there is room, and otherwise in a file."""

import math
import os
from abc import ABC, abstractmethod
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import types
from torch import Tensor

from gprep.adapters import torch as tensors
from gprep.engine.jit import jit
from gprep.engine.prefetch import CACHE_LINE
from gprep.engine.space import require_space
from gprep.errors import GprepError
from gprep.format import npy
from gprep.format.column import ColumnReader
from gprep.model.indexing import ceil_div

# Layers keep to this share of the memory, so that there is always room for a strip of one that is in a file.
_LAYERS_SHARE = 0.75

_pread = types.ExternalFunction("pread", types.int64(types.int32, types.uintp, types.uintp, types.int64))


class Form(NamedTuple):
    """The shape and the dtype of one row."""

    shape: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, rows: Tensor) -> "Form":
        return cls(tuple(rows.shape[1:]), rows.dtype)

    @property
    def stored(self) -> np.dtype:
        """Half types are widened, since NumPy lacks one of them and the SpMM adds in float32 anyway."""
        is_half = self.dtype in (torch.float16, torch.bfloat16)
        return np.dtype(np.float32 if is_half else str(self.dtype).removeprefix("torch."))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.stored.itemsize

    def array(self, rows: Tensor) -> np.ndarray:
        return rows.detach().to("cpu", getattr(torch, self.stored.name)).contiguous().numpy()


class Rows(ABC):
    """Tensors come on the CPU. `array` has all rows, if they are in memory."""

    array: np.ndarray | None = None

    def __init__(self, count: int, form: Form) -> None:
        self.count, self.form = count, form

    @abstractmethod
    def read(self, start: int, stop: int) -> Tensor:
        """It may share the memory of these rows."""

    def take(self, ids: np.ndarray) -> Tensor:
        """A copy."""
        raise NotImplementedError

    def write(self, start: int, rows: Tensor) -> None:
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Give up its memory or its file."""


class Given(Rows):
    """A stored attribute or a user's array, which is only read through."""

    def __init__(self, source: ColumnReader | Tensor | np.ndarray, floats: torch.dtype | None) -> None:
        """`floats` is the dtype to give floating-point values."""
        self._source, self.count = source, len(source)
        first = self._tensor(0, min(self.count, 1))
        dtype = floats if floats is not None and first.is_floating_point() else first.dtype
        self.form = Form(tuple(first.shape[1:]), dtype)

    def read(self, start: int, stop: int) -> Tensor:
        return self._tensor(start, stop).to("cpu", self.form.dtype, copy=not isinstance(self._source, ColumnReader))

    def _tensor(self, start: int, stop: int) -> Tensor:
        return tensors.values(self._source[start:stop]).detach().to_dense()


class InMemory(Rows):
    array: np.ndarray

    def __init__(self, count: int, form: Form, space: "Space", start: int) -> None:
        super().__init__(count, form)
        self._space, self._start = space, start
        self.array = space.occupy(start, count * form.nbytes).view(form.stored).reshape(count, *form.shape)

    def read(self, start: int, stop: int) -> Tensor:
        return torch.from_numpy(self.array[start:stop]).to(self.form.dtype)

    def take(self, ids: np.ndarray) -> Tensor:
        return torch.from_numpy(self.array).index_select(0, torch.from_numpy(ids)).to(self.form.dtype)

    def write(self, start: int, rows: Tensor) -> None:
        torch.from_numpy(self.array[start : start + len(rows)]).copy_(rows)

    def close(self) -> None:
        self._space.vacate(self._start)


class InFile(Rows):
    """Nothing is mapped, since mapped pages count as resident memory."""

    def __init__(self, count: int, form: Form, path: Path) -> None:
        super().__init__(count, form)
        require_space(path.parent, count * form.nbytes, "Keeping a layer that does not fit in memory")
        self._path = path
        path.touch()

    def read(self, start: int, stop: int) -> Tensor:
        return self.take(np.arange(start, stop))

    def take(self, ids: np.ndarray) -> Tensor:
        rows = np.empty((len(ids), *self.form.shape), self.form.stored)
        with self._path.open("rb", buffering=0) as stream:
            if not _read_rows(stream.fileno(), ids, self.form.nbytes, rows.reshape(-1).view(np.uint8)):
                raise GprepError(f"Cannot read back {self._path}. Check the disk, and run it again.")
        return torch.from_numpy(rows).to(self.form.dtype)

    def write(self, start: int, rows: Tensor) -> None:
        with self._path.open("r+b") as stream:
            stream.seek(start * self.form.nbytes, os.SEEK_SET)
            stream.write(npy.raw(self.form.array(rows)))

    def close(self) -> None:
        self._path.unlink()


@jit
def _read_rows(descriptor: int, ids: np.ndarray, row_bytes: int, out: np.ndarray) -> bool:
    """One read for each run of consecutive ids."""
    first = 0
    while first < len(ids):
        last = first + 1
        while last < len(ids) and ids[last] == ids[last - 1] + 1:
            last += 1
        done, size = 0, (last - first) * row_bytes
        while done < size:
            address = np.uintp(out.ctypes.data) + np.uintp(first * row_bytes + done)
            got = _pread(np.int32(descriptor), address, np.uintp(size - done), ids[first] * row_bytes + done)
            if got <= 0:
                return False
            done += got
        first = last
    return True


class Space:
    """So many bytes of memory, and a folder for what does not fit. `largest` is the size of the largest layer.

    It is one allocation, in which a layer takes the place of those before it, since fresh pages are slow to touch.
    Pages that are never touched take no memory.
    """

    def __init__(self, size: int, largest: int, folder: Path) -> None:
        memory = np.empty(size + CACHE_LINE, np.uint8)
        self._memory = memory[-memory.ctypes.data % CACHE_LINE :][:size]
        # If the largest layer has to be in a file, wide strips of it gain more than small layers in memory would.
        self.keeps_layers = largest <= size * _LAYERS_SHARE
        self._limit = int(size * _LAYERS_SHARE) if self.keeps_layers else 0
        self._folder, self._numbers = folder, count()
        self._occupied: dict[int, int] = {}

    def rows(self, count: int, form: Form) -> Rows:
        size = max(count * form.nbytes, 1)
        start = next((start for start, stop in self._gaps() if start + size <= min(stop, self._limit)), None)
        if start is None:
            return InFile(count, form, self._folder / f"rows-{next(self._numbers)}")
        return InMemory(count, form, self, start)

    def most_columns(self, count: int, itemsize: int) -> int:
        """How wide a strip of so many rows can be."""
        return max(stop - start for start, stop in self._gaps()) // max(count * itemsize, 1)

    def strip(self, count: int, form: Form) -> InMemory:
        """Rows that `most_columns` has found room for."""
        size = max(count * form.nbytes, 1)
        return InMemory(count, form, self, next(start for start, stop in self._gaps() if start + size <= stop))

    def occupy(self, start: int, size: int) -> np.ndarray:
        self._occupied[start] = start + ceil_div(max(size, 1), CACHE_LINE) * CACHE_LINE
        return self._memory[start : start + size]

    def vacate(self, start: int) -> None:
        del self._occupied[start]

    def _gaps(self) -> Any:
        starts = sorted(self._occupied)
        return zip([0, *map(self._occupied.get, starts)], [*starts, len(self._memory)], strict=True)
