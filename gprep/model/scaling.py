"""Rows under a `Scaling`. `normalize` writes them with this, so new rows get the very bits that old ones did."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gprep.model.indexing import owners
from gprep.model.meaning import MEAN, Narrow, Scaling
from gprep.model.narrow import narrow
from gprep.model.packed import Encoding, Packed, pack
from gprep.model.times import lacks_time


def numbers_of(rows: Packed) -> np.ndarray:
    """The rows as an array. If some lack their time, it is of floats, with NaN for those."""
    values = np.asarray(rows.unpack())
    if rows.encoding.time and (missing := lacks_time(values)).any():
        return np.where(missing, np.nan, values)
    return values


def scaled_encoding(encoding: Encoding) -> Encoding:
    dtype = "float64" if encoding.dtype == "float64" else "float32"
    return Encoding("sparse" if encoding.kind == "sparse" else "dense", dtype, encoding.shape, encoding.layout)


class Scaler:
    """Gives rows scaled, and how many of their values were NaN or infinite. The work is in float64."""

    def __init__(self, scaling: Scaling) -> None:
        self._method, self._width = scaling.method, scaling.width
        self._mean, std = np.array(scaling.mean), np.array(scaling.std)
        self._factors = np.divide(1, std, out=np.zeros_like(std), where=std > 0)
        self._fill = np.nan if scaling.fill is None else self._mean if scaling.fill == MEAN else float(scaling.fill)

    def __call__(self, rows: Packed) -> tuple[Packed, int]:
        encoding = scaled_encoding(rows.encoding)
        if rows.offsets is not None:
            values = rows.arrays["values"].astype(np.float64)
            missing = self._scale(values, rows.offsets)
            return Packed(encoding, rows.arrays | {"values": values.astype(encoding.dtype)}, rows.offsets), missing
        values = np.array(numbers_of(rows), np.float64).reshape(len(rows), math.prod(encoding.shape))
        missing = self._scale(values[:, : self._width], None)
        return pack(values.astype(encoding.dtype, copy=False).reshape(len(rows), *encoding.shape)), missing

    def _scale(self, values: np.ndarray, offsets: np.ndarray | None) -> int:
        finite = np.isfinite(values)
        if missing := values.size - int(np.count_nonzero(finite)):
            np.copyto(values, self._fill, where=~finite)
        if self._method == "standard":
            values -= self._mean
            values *= self._factors
        else:
            values /= self._norms(np.nan_to_num(values) if missing else values, offsets)
        return missing

    def _norms(self, values: np.ndarray, offsets: np.ndarray | None) -> np.ndarray:
        """The norm of each value's row, or 1 in a row of zeros."""
        sizes = np.abs(values) if self._method == "l1" else np.square(values)
        if offsets is None:
            totals = sizes.sum(axis=1, keepdims=True)
        else:
            rows = owners(offsets)
            totals = np.bincount(rows, sizes)[rows]
        return np.where(totals > 0, totals if self._method == "l1" else np.sqrt(totals), 1)


class Rescaler:
    """Gives rows as `scalings`, and then a `cast`, would leave them. Nothing is fitted."""

    def __init__(self, scalings: Sequence[Scaling], cast: Narrow | None) -> None:
        self._steps, self._cast = [(scaling.cast, Scaler(scaling)) for scaling in scalings], cast

    def __call__(self, rows: Packed, place: Callable[[int], str]) -> Packed:
        """`place` names a row that cannot be cast."""
        for cast, scaler in self._steps:
            rows, _ = scaler(_narrowed(rows, cast, place))
        return _narrowed(rows, self._cast, place)


def _narrowed(rows: Packed, cast: Narrow | None, place: Callable[[int], str]) -> Packed:
    if cast in (None, rows.encoding.cast):
        return rows
    values = np.asarray(rows.unpack())
    return narrow(values if values.dtype.kind == "f" else values.astype(np.float64), cast, place)
