"""Cells that list several names, such as Comedy|Drama, which are multi-hot in "feat"."""

import re
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from gprep.model.meaning import BRACKETS, SEPARATORS
from gprep.readers.missing import MISSING

_ENTITY = re.compile(r"&#?\w+;")
_BRACKETED = re.compile(r"\[.*\]|\{.*\}", re.DOTALL)
# A quoted item of a list as Python, JSON or PostgreSQL writes it, or else a bare one.
_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")


def find_separator(cells: Collection[str]) -> str | None:
    """What separates the names in these distinct cells, or None if each cell is one name."""
    bracketed = {cell for cell in cells if _BRACKETED.fullmatch(cell)}
    if bracketed and bracketed >= set(cells) - set(MISSING):
        return BRACKETS
    for separator in SEPARATORS:
        lists = (items_of(cell, separator) for cell in cells if separator in cell and not _ENTITY.search(cell))
        several = [items for items in lists if len(set(items)) > 1]
        if several and (separator != "," or _items_move(several, cells)):
            return separator
    return None


def separator_like(stored: str, cells: Collection[str]) -> str:
    """Stored lists may have been Parquet's, which says nothing of how they are written as text."""
    return (find_separator(set(cells)) or BRACKETS) if stored == BRACKETS else stored


def items_of(cell: str, separator: str) -> list[str]:
    """The names that a cell lists."""
    if separator != BRACKETS:
        return [item.strip() for item in cell.split(separator) if item.strip()]
    if _BRACKETED.fullmatch(cell):
        return list(filter(None, map(_unescaped, _ITEM.finditer(cell[1:-1]))))
    return [] if cell in MISSING else [cell]


def _items_move(lists: list[list[str]], cells: Collection[str]) -> bool:
    """In "Portland, OR" each part keeps its place, while many items of a list turn up alone or in other places."""
    firsts, later = {items[0] for items in lists}, {item for items in lists for item in items[1:]}
    moving = (firsts & later) | ((firsts | later) & set(cells))
    return 4 * len(moving) >= len(firsts | later)


def _unescaped(item: re.Match[str]) -> str:
    return item[3].strip() if item[3] else re.sub(r"""\\(['"\\])""", r"\1", item[1] or item[2] or "")


def coded_lists(lists: pa.Array, names: Collection[str]) -> pa.Array:
    """Lists of names as lists of their positions among `names`, with a null for any other."""
    lists = lists.cast(pa.large_list(pa.large_string()))
    codes = pc.index_in(lists.values, pa.array(names, pa.large_string()))
    return pa.LargeListArray.from_arrays(lists.offsets, codes)
