"""Imports of packages that need care."""

import sys
from importlib import import_module
from typing import Any

from gprep.errors import GprepError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra provides it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise GprepError(f"This needs {module} ({error}). Install the extra gprep[{extra}].") from error


def import_ogb(module: str) -> Any:
    """Import part of ogb without the online version check that it starts when it finds `outdated`."""
    absent = object()
    modules: dict[str, Any] = sys.modules
    before, modules["outdated"] = modules.get("outdated", absent), None
    try:
        return import_module(module)
    finally:
        if before is absent:
            del modules["outdated"]
        else:
            modules["outdated"] = before
