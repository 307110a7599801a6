"""Sizes and counts, as people write them."""

import re

from gprep.errors import UsageError

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?b)?|b)?", re.IGNORECASE)


def parse_size(size: int | str) -> int:
    """Bytes in `size`. "2GB" is decimal; "2GiB" is binary, and so is "2G", as in SLURM."""
    match = _SIZE.fullmatch(str(size).strip())
    if not match:
        raise UsageError(f"{size!r} is not a size. Write a number of bytes, or one such as 512MiB or 2GiB.")
    number, prefix, suffix = match.groups("")
    base = 1000 if suffix.lower() == "b" else 1024
    return int(float(number) * base ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0))


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
