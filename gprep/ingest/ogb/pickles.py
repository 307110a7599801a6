"""Reading the files of `torch.save` in which OGB keeps link splits, without running anything in them.

torch's own restricted loader holds each array three times over. Here an array's bytes go to disk as they are met.
"""

import codecs
import errno
import mmap
import pickle
import shutil
import uuid
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError, GprepError, UsageError
from gprep.ingest.ogb.tree import ALWAYS_ALLOWED
from gprep.model.indexing import spans
from gprep.readers.sniff import HEAD_BYTES, what_instead
from gprep.units import format_size

_BLOCK = 1 << 16
# A byte of pickled lists and text becomes at most about this many in Python.
_OBJECT_BYTES = 10
_STORAGES = {
    **{"Bool": "?", "Byte": "u1", "Char": "i1", "Short": "<i2", "Int": "<i4", "Long": "<i8"},
    **{"Half": "<f2", "Float": "<f4", "Double": "<f8"},
}
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


@dataclass
class _Place:
    """Where bytes lie. A tensor's are found only after the pickle."""

    path: Path
    offset: int = 0


class _Dtype:
    """Stands in for NumPy's, whose pickled state could describe pointers."""

    def __init__(self, code: str, *flags: bool) -> None:
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class PickledArray:
    """An array or a tensor, whose data is a place on disk, a few bytes, or a list of objects."""

    def __init__(self, *ignored: Any) -> None:
        self.shape: tuple[int, ...] = ()
        self._layout: dict[str, Any] = {}
        self._skipped = 0

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, self.shape, kind, fortran, self._data = state
        self._layout = {"dtype": kind.dtype, "order": "F" if fortran else "C"}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._whole(), dtype)

    def blocks(self, block_bytes: int) -> Iterator[np.ndarray]:
        """At least one. Each is mapped afresh, so that the pages of the one before stop being resident."""
        whole = self._whole()
        step = max(1, block_bytes // max(whole[:1].nbytes, 1))
        for start, stop in spans(len(whole), step) or [(0, 0)]:
            yield self._whole()[start:stop].copy()

    def _whole(self) -> np.ndarray:
        data, offset = self._data, self._skipped
        if self._layout["dtype"].hasobject:
            return np.fromiter(data, object).reshape(self.shape)
        if isinstance(data, _Place):
            with data.path.open("rb") as file:
                offset += data.offset
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if data.path.stat().st_size else b""
        whole = np.ndarray(self.shape, buffer=memoryview(data), offset=offset, **self._layout)
        if whole.nbytes > max(len(data), ALWAYS_ALLOWED):  # A stride of 0 lets a few bytes stand for any number.
            raise ValueError(f"its {len(data):,} bytes claim the shape {whole.shape}")
        return whole


def _tensor(storage: tuple[np.dtype, _Place], skipped: int, shape: Any, strides: Any, *rest: Any) -> PickledArray:
    array, (dtype, place) = PickledArray(), storage
    array.shape, array._data, array._skipped = shape, place, skipped * dtype.itemsize
    array._layout = {"dtype": dtype, "strides": [stride * dtype.itemsize for stride in strides]}
    return array


_ALLOWED: dict[str, Any] = {
    "numpy.ndarray": None,
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": PickledArray,
    "numpy.core.multiarray.scalar": lambda kind, data: np.frombuffer(data, kind.dtype)[0],
    "_codecs.encode": lambda text, _: text if isinstance(text, _Place) else text.encode("latin-1"),
    "builtins.bytes": lambda: b"",
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_tensor_v2": _tensor,
    **{f"torch.{name}Storage": code for name, code in _STORAGES.items()},
}


def _spilling(length_bytes: int, text: bool) -> Callable[[Any], None]:
    """What to do at the opcode of a string or of bytes. Before protocol 3, bytes are pickled as Latin-1 text."""

    def load(self: Any) -> None:
        size = int.from_bytes(self.read(length_bytes), "little")
        if size < _BLOCK:
            self.append(self.read(size).decode() if text else self.read(size))
            return
        place, decoder = _Place(self.scratch / uuid.uuid4().hex), codecs.getincrementaldecoder("utf-8")()
        with place.path.open("wb") as file:
            while size:
                if not (block := self.read(min(size, _BLOCK))):
                    raise EOFError
                file.write(decoder.decode(block).encode("latin-1") if text else block)
                size, self.spilled = size - len(block), self.spilled + len(block)
        self.append(place)

    return load


def _build(self: Any) -> None:
    state = self.stack.pop()
    if type(self.stack[-1]) not in (PickledArray, _Dtype):
        raise pickle.UnpicklingError("only arrays have a state")
    self.stack[-1].__setstate__(state)


def _append_all(self: Any) -> None:
    """Lists are the only thing left that can be large, and they grow a batch at a time."""
    pickle._Unpickler.dispatch[pickle.APPENDS[0]](self)
    if (self.stream.tell() - self.spilled) * _OBJECT_BYTES > self.budget:
        raise UsageError(
            f"The lists in {self.name} need more than the {format_size(self.budget)} left. Raise --memory."
        )


class _Unpickler(pickle._Unpickler):
    dispatch = pickle._Unpickler.dispatch | {
        pickle.BINUNICODE[0]: _spilling(4, text=True),
        pickle.BINBYTES[0]: _spilling(4, text=False),
        pickle.BINBYTES8[0]: _spilling(8, text=False),
        pickle.BUILD[0]: _build,
        pickle.APPENDS[0]: _append_all,
    }

    def __init__(self, stream: IO[bytes], name: str, scratch: Path, budget: int) -> None:
        super().__init__(stream, encoding="bytes")
        self.stream, self.name, self.scratch, self.budget, self.spilled = stream, name, scratch, budget, 0
        self.storages: dict[str, tuple[np.dtype, _Place]] = {}

    def load(self) -> Any:
        self.memo: dict[int, Any] = {}  # From protocol 4 on, each pickle in a file numbers its objects afresh.
        return super().load()

    def find_class(self, module: str, name: str) -> Any:
        full = f"{module}.{name}".replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if full not in _ALLOWED:
            raise DataError(
                f"{self.name} was refused and not run: it names {module}.{name}, and a split may hold only arrays "
                "and plain containers."
            )
        return _ALLOWED[full]

    def persistent_load(self, description: Any) -> tuple[np.dtype, _Place]:
        _, code, key, *_ = description
        return self.storages.setdefault(key, (np.dtype(code), _Place(self.scratch / uuid.uuid4().hex)))


def load_pickle(path: Path, name: str, scratch: Path, engine: Engine) -> Any:
    """What `torch.save` wrote to `path`, with a `PickledArray` for each array or tensor."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        file.seek(0)
        try:
            if head.startswith(b"PK"):
                return _from_zip(zipfile.ZipFile(file), name, scratch, engine.budget)
            return _from_legacy(_Unpickler(file, name, scratch, engine.budget), path)
        except (MemoryError, GprepError):
            raise
        except Exception as error:  # A damaged pickle can fail in any way at all.
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise
            raise DataError(f"{name} is {what_instead(head, 'a whole torch.save file of arrays')}.") from error


def _from_zip(archive: zipfile.ZipFile, name: str, scratch: Path, budget: int) -> Any:
    top = archive.namelist()[0].partition("/")[0]
    if any(info.compress_type != zipfile.ZIP_STORED for info in archive.infolist()):
        raise zipfile.BadZipFile("torch compresses nothing")
    with archive.open(f"{top}/data.pkl") as stream:
        unpickler = _Unpickler(stream, name, scratch, budget)
        value = unpickler.load()
    for key, (_, place) in unpickler.storages.items():
        with archive.open(f"{top}/data/{key}") as source, place.path.open("wb") as target:
            shutil.copyfileobj(source, target)
    return value


def _from_legacy(unpickler: _Unpickler, path: Path) -> Any:
    """Five pickles, of which the fourth is the value; then each tensor's storage, after its length."""
    if unpickler.load() != _LEGACY_MAGIC:
        raise pickle.UnpicklingError("it has another magic number")
    _, _, value, keys = (unpickler.load() for _ in range(4))
    for key in keys:
        dtype, place = unpickler.storages[key]
        length = int.from_bytes(unpickler.stream.read(8), "little")
        place.path, place.offset = path, unpickler.stream.tell()
        unpickler.stream.seek(place.offset + length * dtype.itemsize)
    return value
