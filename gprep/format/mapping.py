"""File mappings that hold no file descriptor and reserve no memory."""

import ctypes
import mmap
import os
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

# Without this flag, a private mapping of a file larger than memory fails with ENOMEM.
_MAP_NORESERVE = 0x4000
_MFD_CLOEXEC = 1
HUGE_PAGE = 2 << 20
"""Random reads are about a third faster where Linux caches a file in pages of this size."""
_MAP_FAILED = ctypes.c_void_p(-1).value

# Python's mmap keeps a descriptor for each mapping, and a dataset can have more parts than a process has those.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def map_file(descriptor: int, size: int) -> np.ndarray:
    """A file as bytes, mapped until the last view is gone. Writes to it are private and never reach the file."""
    flags = mmap.MAP_PRIVATE | _MAP_NORESERVE
    address = _libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, descriptor, 0)
    if address == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    memory = (ctypes.c_uint8 * size).from_address(address)
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False
    return np.frombuffer(memoryview(memory), np.uint8)


def ask_for_huge_pages(mapped: np.ndarray) -> None:
    """What is not yet cached of a mapped file is then read a huge page at a time. The kernel may decline."""
    skipped = mapped.ctypes.data % mmap.PAGESIZE
    _libc.madvise(mapped.ctypes.data - skipped, skipped + mapped.nbytes, mmap.MADV_HUGEPAGE)


class Joined:
    """Blocks of rows, copied once into a file in memory. Each `view` maps it privately, and so costs no second copy."""

    def __init__(self, blocks: Iterable[np.ndarray], dtype: np.dtype) -> None:
        # conda-forge's Python is built without os.memfd_create.
        self._descriptor, self._dtype = _libc.memfd_create(b"gprep", _MFD_CLOEXEC), dtype
        if self._descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, os.close, self._descriptor)
        with open(self._descriptor, "wb", closefd=False) as file:
            file.writelines(block.data for block in blocks)
            self._size = file.tell()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Another process starts afresh.

    def view(self) -> np.ndarray:
        return map_file(self._descriptor, self._size).view(self._dtype)
