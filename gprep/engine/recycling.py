"""Arrays whose memory is used again once nothing refers to it, since fresh pages cost more to touch than to fill."""

import math
import mmap
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np

# Below this, malloc reuses memory by itself.
_LEAST_BYTES = 1 << 17
_active: ContextVar["Recycler | None"] = ContextVar("recycler", default=None)


class Recycler:
    """Keeps the memory of its arrays that are gone, until it is gone itself. Threads may share one.

    If `yielding`, the system may take that memory back when it runs short.
    """

    def __init__(self, yielding: bool = False) -> None:
        self._yielding = yielding
        self._free: dict[int, list[mmap.mmap]] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Serve this thread's calls of `empty`."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def lend(self, size: int) -> np.ndarray:
        """Bytes. Every view of them, and every tensor that shares them, keeps them from being lent again."""
        capacity = 1 << (size - 1).bit_length()  # The pages past `size` take no memory until they are touched.
        try:
            pages = self._free.setdefault(capacity, []).pop()
        except IndexError:
            pages = anonymous_pages(capacity)
        array = np.frombuffer(pages, np.uint8, size)
        weakref.finalize(array, _give_back, weakref.ref(self), pages).atexit = False
        return array


def empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """`np.empty`, from the active recycler if there is one."""
    recycler = _active.get()
    if recycler is None or (size := math.prod(shape) * np.dtype(dtype).itemsize) < _LEAST_BYTES:
        return np.empty(shape, dtype)
    return recycler.lend(size).view(dtype).reshape(shape)


def anonymous_pages(size: int) -> mmap.mmap:
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(OSError):  # A kernel may be built without huge pages.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return pages


def _give_back(owner: "weakref.ref[Recycler]", pages: mmap.mmap) -> None:
    if recycler := owner():
        if recycler._yielding:
            with suppress(OSError):  # Some sandboxes lack it.
                pages.madvise(mmap.MADV_FREE)
        recycler._free[len(pages)].append(pages)
