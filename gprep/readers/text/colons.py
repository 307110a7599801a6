"""Cells between double colons, as MovieLens has them. The parsers take one byte, so each pair becomes one."""

import re

import numpy as np

from gprep.readers.cells import BLANKS, is_integer
from gprep.readers.text.options import DOUBLE_COLON

ONE_BYTE = "\x1f"
"""ASCII's unit separator."""

_COLON = ord(":")
# In a run of an odd length, the first colon ends a title.
_PAIR = re.compile(rb"::(?=(?:::)*(?!:))")
_STARTS_WITH_IPV6 = re.compile(r"[0-9a-f]{1,4}::[0-9a-f:]*[ \t,;|]").match


def has_double_colons(lines: list[str]) -> bool:
    """Whether they separate the cells, and are not part of ids such as Gene::2157 or 2001::1."""
    lines = [line.strip(BLANKS) for line in lines]
    with_colons = [line for line in lines if DOUBLE_COLON in line]
    if 2 * len(with_colons) <= len(lines) or all(map(_STARTS_WITH_IPV6, with_colons)):
        return False
    firsts = [line.partition(DOUBLE_COLON)[0] for line in with_colons]
    if 2 * sum(is_integer(first.strip(BLANKS)) is not None for first in firsts) >= len(firsts):
        return True
    return not any(all(other in line for line in with_colons) for other in "\t,;| ")


def with_one_byte(data: bytes) -> bytes:
    text = np.frombuffer(data, np.uint8)
    is_colon = text == _COLON
    is_first = is_colon[:-1] & is_colon[1:]
    if (is_first[:-1] & is_first[1:]).any():
        return _PAIR.sub(ONE_BYTE.encode(), data)
    # NumPy lets go of the interpreter's lock, which `bytes.replace` holds.
    changed = text.copy()
    changed[1:] -= is_first.view(np.uint8) * np.uint8(_COLON - ord(ONE_BYTE))
    return changed.compress(np.append(~is_first, True)).tobytes() if data else data
