"""Rows of any kind of attribute as plain numeric arrays: the form in which they are stored and moved."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from gprep.errors import DataError
from gprep.model.indexing import offsets_of, owners, take_runs
from gprep.model.meaning import Feature, Narrow, Propagation, Scaling, Time
from gprep.model.sparse import Sparse, SparseLayout
from gprep.model.values import Values

Kind = Literal["dense", "bfloat16", "int8", "string", "string_list", "sparse"]

ORIGIN = ("columns", "scalings", "propagation")
"""The fields of an `Encoding` that say where its numbers came from."""


class Encoding(NamedTuple):
    """What one row is. `dtype` and `shape` describe it unpacked."""

    kind: Kind
    dtype: str
    shape: tuple[int, ...] = ()
    layout: SparseLayout | None = None
    categories: Sequence[str] = ()
    """If there are any, the values are positions among these names, and -1 stands for none."""
    rounded: bool = False
    """Whether float16 values stand for wider floats, to which a feature store expands them."""
    time: Time | None = None
    columns: tuple[Feature, ...] = ()
    """Where each value of a row came from, if the attribute was put together from a table's columns."""
    scalings: tuple[Scaling, ...] = ()
    propagation: Propagation | None = None

    def with_origin_of(self, other: "Encoding") -> "Encoding":
        """For the same quantities in another form, as when they are rounded or scaled."""
        return self._replace(**{name: getattr(other, name) for name in ORIGIN})

    @property
    def cast(self) -> Narrow | None:
        """What the values were cast to, if they were."""
        if self.kind == "bfloat16" or self.kind == "int8":
            return self.kind
        return "float16" if self.rounded else None

    @property
    def ragged(self) -> bool:
        """Whether rows differ in size, so that offsets say where each lies in the components."""
        return self.kind in ("string", "string_list", "sparse")

    def components(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        """The dtype and row shape of each array, apart from offsets."""
        match self.kind:
            case "dense":
                return {"values": (self.dtype, self.shape)}
            case "bfloat16":
                return {"values": ("uint16", self.shape)}
            case "int8":
                return {"values": ("int8", self.shape), "scales": ("float32", ())}
            case "sparse":
                return {"indices": ("int64", ()), "values": (self.dtype, ())}
        return {"bytes": ("uint8", ())}

    def __str__(self) -> str:
        if self.categories:
            return f"category ({len(self.categories):,})"
        stored = {"dense": self.dtype, "sparse": f"sparse {self.dtype}"}.get(self.kind, self.kind)
        if self.time == "dates":
            stored = "dates"
        return f"{stored} {list(self.shape)}" if self.shape else stored


TEXT = Encoding("string", "object")


@dataclass(frozen=True)
class Packed:
    """Component arrays, with one entry per row or, if there are `offsets` (from 0), a run per row."""

    encoding: Encoding
    arrays: dict[str, np.ndarray]
    offsets: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.arrays["values"]) if self.offsets is None else len(self.offsets) - 1

    def take(self, ids: np.ndarray) -> "Packed":
        if self.offsets is None:
            return Packed(self.encoding, {name: a.take(ids, axis=0) for name, a in self.arrays.items()})
        starts = self.offsets[ids]
        offsets = offsets_of(self.offsets[ids + 1] - starts)
        return Packed(self.encoding, {name: take_runs(a, starts, offsets) for name, a in self.arrays.items()}, offsets)

    def bytes_before(self, rows: np.ndarray) -> np.ndarray:
        """What the rows before each of `rows` take."""
        entry_bytes = sum(array.itemsize * math.prod(array.shape[1:]) for array in self.arrays.values())
        if self.offsets is None:
            return rows * entry_bytes
        return self.offsets[rows] * entry_bytes + rows * self.offsets.itemsize

    def unpack(self) -> Values:
        """The rows as users see them. Dense rows share memory; quantised ones expand to float32."""
        encoding, arrays = self.encoding, self.arrays
        if encoding.kind == "dense":
            return arrays["values"]
        if encoding.kind == "bfloat16":
            return (arrays["values"].astype(np.uint32) << 16).view(np.float32)
        if encoding.kind == "int8":
            return arrays["values"] * arrays["scales"].reshape(-1, *[1] * len(encoding.shape))
        assert self.offsets is not None
        if encoding.kind == "sparse":
            inner = np.unravel_index(arrays["indices"], encoding.shape) if encoding.shape else ()
            coords = np.vstack([owners(self.offsets), *inner])
            return Sparse(coords, arrays["values"], (len(self), *encoding.shape), encoding.layout or "coo")
        data = arrays["bytes"].tobytes()
        rows = (data[start:stop].decode() for start, stop in pairwise(self.offsets.tolist()))
        items = rows if encoding.kind == "string" else (row.split("\0")[:-1] for row in rows)
        return np.fromiter(items, object, len(self))


def pack(values: Values) -> Packed:
    """Pack what `as_values` returns, whose first axis is the rows. Dense values are shared."""
    if isinstance(values, Sparse):
        shape, rows = values.shape[1:], values.coords[0]
        indices = np.zeros(len(rows), np.int64)
        for axis, coords in enumerate(values.coords[1:], 1):
            indices += coords * math.prod(shape[axis:])
        encoding = Encoding("sparse", values.dtype.name, shape, values.layout)
        offsets = np.searchsorted(rows, np.arange(len(values) + 1))
        return Packed(encoding, {"indices": indices, "values": values.data}, offsets)
    if values.dtype.kind == "M":
        return Packed(Encoding("dense", "int64", values.shape[1:], time="dates"), {"values": values.view(np.int64)})
    if values.dtype != object:
        return Packed(Encoding("dense", values.dtype.name, values.shape[1:]), {"values": values})
    return _pack_text(values.tolist())


def _pack_text(rows: list) -> Packed:
    kind: Kind = "string"
    if not all(isinstance(row, str) for row in rows):
        if any(isinstance(row, str) for row in rows):
            raise DataError("An attribute mixes strings with lists of strings. Make every row a list.")
        if any("\0" in item for row in rows for item in row):
            raise DataError("A list of strings holds a NUL character, which the format uses to end an item.")
        kind, rows = "string_list", ["".join(f"{item}\0" for item in row) for row in rows]
    try:
        encoded = [row.encode() for row in rows]
    except UnicodeEncodeError as error:
        raise DataError(f"The text {error.object!r} is not valid Unicode. Decode it with its real encoding.") from error
    data = np.frombuffer(b"".join(encoded), np.uint8)
    return Packed(Encoding(kind, "object"), {"bytes": data}, offsets_of([len(row) for row in encoded]))


def concat(blocks: Sequence[Packed]) -> Packed:
    """The rows of one or more blocks of the same encoding, in order."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    arrays = {name: np.concatenate([block.arrays[name] for block in blocks]) for name in first.arrays}
    lengths = [np.diff(block.offsets) for block in blocks if block.offsets is not None]
    return Packed(first.encoding, arrays, offsets_of(np.concatenate(lengths)) if lengths else None)


def blank(encoding: Encoding, count: int = 0) -> Packed:
    """`count` rows of zeros, empty text or no entries."""
    length = 0 if encoding.ragged else count
    arrays = {name: np.zeros((length, *shape), dtype) for name, (dtype, shape) in encoding.components().items()}
    return Packed(encoding, arrays, np.zeros(count + 1, np.int64) if encoding.ragged else None)
