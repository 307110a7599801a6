"""The one way that CPU kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first call, cache on disk, and release the GIL, so that plain threads run it in parallel."""
    try:
        return numba.njit(nogil=True, cache=True, **options)(function)
    except RuntimeError:  # Neither the install folder nor the user's cache folder can be written.
        return numba.njit(nogil=True, **options)(function)
