"""The one way that CPU kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first call, cache on disk, and release the GIL, so that plain threads run it in parallel."""
    kernel = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # Neither the install folder nor the user's cache folder can be written.
        kernel._cache = _OptionalCache(function)
    return kernel


def bare(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jit` for a kernel that makes no arrays. It counts no references, so it compiles sooner, and calls are free."""
    return jit(function, _nrt=False, error_model="numpy")


class _OptionalCache(FunctionCache):
    """A cache that is damaged, or on a full disk, costs a compilation and nothing more."""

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
