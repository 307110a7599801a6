"""The one way that CPU kernels are compiled."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import xxhash
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first call, cache on disk, and release the GIL, so that plain threads run it in parallel."""
    # Numba notices a change only in the kernel's own file, but names the cache's files after the kernel.
    function.__qualname__ += _helpers_digest(function.__module__)
    kernel = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # Neither the install folder nor the user's cache folder can be written.
        kernel._cache = _OptionalCache(function)
    return kernel


def bare(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jit` for a kernel that makes no arrays. It counts no references, so it compiles sooner, and calls are free."""
    return jit(function, _nrt=False, error_model="numpy")


@cache
def _helpers_digest(module: str) -> str:
    """A suffix that changes with any file from which `module` imports kernels or intrinsics, directly or not."""
    homes = {
        value.__module__
        for value in vars(sys.modules[module]).values()
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")
    }
    digest = xxhash.xxh3_64()
    for home in sorted(homes - {module}):
        digest.update(Path(inspect.getfile(sys.modules[home])).read_bytes())
        digest.update(_helpers_digest(home).encode())
    return f"_{digest.hexdigest()}" if homes - {module} else ""


class _OptionalCache(FunctionCache):
    """A cache that is damaged, or on a full disk, costs a compilation and nothing more.

    Numba has no public way to say so: with `cache=True`, either is an error in every call, and loading is slower.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, and SciPy, for half a second. Compiled code needs only this.
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except Exception:  # Its files are pickles, and a damaged pickle can fail in any way at all.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # It reads the index first, which may be damaged and beyond repair.
            super().save_overload(signature, result)
