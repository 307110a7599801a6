"""Floats in fewer bits: what `cast` stores, and what the feature store keeps."""

import math
from collections.abc import Callable
from typing import get_args

import numpy as np

from gprep.errors import DataError
from gprep.model.meaning import Narrow
from gprep.model.packed import Encoding, Packed

NARROW: tuple[Narrow, ...] = get_args(Narrow)

_INT8_LIMIT = 127
_BFLOAT16_NAN = 0x7FC0
_WAY_OUT = {
    "float16": "float16 reaches only 65,504. Use bfloat16, or scale the values.",
    "bfloat16": "bfloat16 reaches only 3.39e38. Scale the values.",
    "int8": "int8 stands only for finite values in the range of float32. Use bfloat16, or replace the value.",
}


def narrow_encoding(kind: Narrow, shape: tuple[int, ...]) -> Encoding:
    if kind == "float16":
        return Encoding("dense", "float16", shape, rounded=True)
    return Encoding(kind, "float32", shape)


def narrow(values: np.ndarray, kind: Narrow, place: Callable[[int], str]) -> Packed:
    """Rows of floats, rounded to the nearest value of `kind`. `place` names a row with a value that has none."""
    with np.errstate(all="ignore"):
        rows = Packed(narrow_encoding(kind, values.shape[1:]), _ENCODERS[kind](values))
        suspect = ~np.isfinite(rows.unpack())
    if kind != "int8":
        suspect &= np.isfinite(values)
    if suspect.any():
        row = int(np.argmax(suspect.reshape(len(values), -1).any(axis=1)))
        candidates = np.extract(suspect[row], values[row])
        raise DataError(f"{place(row)} holds {candidates[np.abs(candidates).argmax()]:g}, but {_WAY_OUT[kind]}")
    return rows


def _float16(values: np.ndarray) -> dict[str, np.ndarray]:
    return {"values": values.astype(np.float16)}


def _bfloat16(values: np.ndarray) -> dict[str, np.ndarray]:
    """The upper half of a float32, with ties rounded to even."""
    bits = values.astype(np.float32, copy=False).view(np.uint32)
    upper = ((bits + (0x7FFF + ((bits >> 16) & 1))) >> 16).astype(np.uint16)
    upper[np.isnan(values)] = _BFLOAT16_NAN  # Rounding could carry a NaN's payload into another value.
    return {"values": upper}


def _int8(values: np.ndarray) -> dict[str, np.ndarray]:
    """Multiples of a scale for each row, which puts its largest magnitude at 127."""
    flat = values.reshape(len(values), math.prod(values.shape[1:])).astype(np.float32, copy=False)
    scales = np.abs(flat).max(axis=1, initial=0) / np.float32(_INT8_LIMIT)
    steps = flat / np.where(scales == 0, np.float32(1), scales)[:, None]
    steps = np.rint(steps, out=steps).clip(-_INT8_LIMIT, _INT8_LIMIT, out=steps)
    return {"values": steps.astype(np.int8).reshape(values.shape), "scales": scales}


_ENCODERS = {"float16": _float16, "bfloat16": _bfloat16, "int8": _int8}
