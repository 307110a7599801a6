"""Row ids, index widths and the arithmetic of offsets."""

import operator
from typing import Any

import numpy as np

from gprep.errors import OutOfRangeError, UsageError

INT32_LIMIT = 2**31 - 1
_INDEX_BLOCK = 1 << 15


def index_dtype(largest: int) -> np.dtype:
    """The narrower of int32 and int64 that holds `largest`."""
    return np.dtype(np.int32 if largest <= INT32_LIMIT else np.int64)


def as_integer(value: Any) -> int | None:
    """`value` as an int, or None if it is not one integer. Float tensors and arrays have `__index__` too."""
    try:
        return operator.index(value)
    except TypeError:
        return None


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    if (number := as_integer(value)) is None or number < least or (most is not None and number > most):
        span = f"{least} or more" if most is None else f"from {least} to {most}"
        raise UsageError(f"{name} is {value!r}; it must be a whole number, {span}.")
    return number


def is_one_index(index: Any) -> bool:
    """Whether it is an integer rather than an array, even one that holds a single integer."""
    return not getattr(index, "shape", None) and as_integer(index) is not None


def row_ids(index: Any, count: int, what: str = "row") -> np.ndarray:
    """The int64 ids that an integer, slice, mask or array selects among `count` rows, in the index's shape.

    A negative id is an error rather than a count from the end: -1 is what samplers pad with.
    """
    if isinstance(index, slice):
        return np.arange(*index.indices(count))
    ids = np.asarray(index)
    if ids.dtype == bool:
        if ids.shape != (count,):
            raise OutOfRangeError(f"The mask has shape {ids.shape}, but there are {count:,} {what}s.")
        return np.flatnonzero(ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise UsageError(f"An index must hold integers or booleans, not {ids.dtype}.")
    if ids.size and (ids.min() < 0 or ids.max() >= count):
        bad = ids[(ids < 0) | (ids >= count)].flat[0]
        raise OutOfRangeError(f"There is no {what} {bad}; there are {count:,} ({id_span(count)}).")
    return ids.astype(np.int64, copy=False)


def id_span(count: int) -> str:
    return f"ids 0 to {count - 1}" if count else "no ids"


def ceil_div(total: Any, size: int) -> Any:
    """`total / size`, rounded up, for an integer or an array of them. `math.ceil` would round through a float."""
    return -(-total // size)


def even_cuts(rows: int, count: int) -> list[int]:
    """Where `count` runs of about as many rows start and end."""
    return [rows * part // count for part in range(count + 1)]


def offsets_of(lengths: Any) -> np.ndarray:
    """The int64 offsets, one more than `lengths`, at which runs of those lengths start and end."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every position in each [start, stop), concatenated, and the offsets of the ranges among them."""
    lengths = stops - starts
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1]), offsets


def take_runs(array: np.ndarray, starts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The runs of `array` that begin at `starts`, laid end to end at `offsets`, with no index as large as they are."""
    taken, first = np.empty(offsets[-1], array.dtype), 0
    while first < len(starts):
        last = max(first + 1, int(np.searchsorted(offsets, offsets[first] + _INDEX_BLOCK, side="right")) - 1)
        target = taken[offsets[first] : offsets[last]]
        if last == first + 1:
            target[:] = array[starts[first] : starts[first] + len(target)]
        else:
            stops = starts[first:last] + np.diff(offsets[first : last + 1])
            target[:] = array.take(expand_ranges(starts[first:last], stops)[0])
        first = last
    return taken


def owners(offsets: np.ndarray, first: int = 0, dtype: Any = np.int64) -> np.ndarray:
    """For each position that `offsets` covers, the number of its run, counting from `first`."""
    return np.repeat(np.arange(first, first + len(offsets) - 1, dtype=dtype), np.diff(offsets))


def spans(stop: int, step: int, start: int = 0) -> list[tuple[int, int]]:
    """[start, stop) cut into pieces of at most `step`."""
    return [(low, min(low + step, stop)) for low in range(start, stop, step)]
