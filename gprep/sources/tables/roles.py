"""Which column is which, when the user has not said."""

import re
from collections.abc import Collection, Iterable

from gprep.errors import DataError, UsageError
from gprep.readers.problems import quoted
from gprep.readers.table import Table

SRC = {"src", "source", "from", "head", "origin", "node1", "id1", "u", "follower", "sender"}
DST = {"dst", "dest", "destination", "target", "tgt", "to", "tail", "node2", "id2", "v"}
DST |= {"followee", "receiver", "recipient"}
NODE_ID = {"id", "node", "nodeid", "vertex"}
LABEL = {"label", "labels", "y", "class"}
TOTALS = {"total", "totals", "grandtotal", "sum"}
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "valid")

_NOT_ENDS = {"id", "index", "edge", "weight", "time", "timestamp", "date", "year", "rating", "label", "type"}
# The names that pandas and R give to the row numbers that they write.
_ROW_NUMBERS = {"", "Unnamed: 0", "__index_level_0__"}
# Source, destination, weight and time. In a wider table without names, the ends may be anywhere.
_USUAL_WIDTH = 4


def word(name: str | None) -> str:
    """A name without case, punctuation or a suffix such as "_id": FromNodeId is "from"."""
    return re.sub(r"(?<=.)(nodeid|node|id)$", "", re.sub(r"[\W_]", "", (name or "").casefold()))


def named(names: Iterable[str | None], words: Collection[str]) -> list[int]:
    """The positions of the names that are among `words`."""
    return [position for position, name in enumerate(names) if word(name) in words]


def is_row_number(table: Table, position: int) -> bool:
    name = table.headings[position].name
    return name in _ROW_NUMBERS and (bool(name) or position == 0)


def edge_ends(table: Table, src: str | int | None, dst: str | int | None) -> tuple[int, int]:
    """The columns of sources and destinations: as given, else by their names, else the first two if that is safe."""
    if src is not None and dst is not None:
        ends = table.position(src, "--src"), table.position(dst, "--dst")
        if ends[0] == ends[1]:
            raise UsageError(f"--src and --dst both choose {table.title(ends[0])}.")
        return ends
    names = [field.name for field in table.headings]
    sources, destinations = named(names, SRC), named(names, DST)
    if len(sources) == len(destinations) == 1:
        return sources[0], destinations[0]
    usable = [p for p, f in enumerate(table.headings) if (f.name or f.kind != "empty") and not is_row_number(table, p)]
    if len(table.headings) < 2:
        raise DataError(f"{table.name} has fewer than two columns; an edge needs a source and a destination.")
    first, second, *rest = usable if len(usable) > 1 else range(len(table.headings))
    text = {p for p in usable if table.headings[p].kind == "text"}
    usual = (
        len(text & {first, second}) == 0 or text == {first, second},
        names[0] is not None or len(usable) <= _USUAL_WIDTH,
        not {first, second} & set(named(names, _NOT_ENDS)),
    )
    # Names beside fractions are a table of nodes, or a list of edges that has lost a column.
    alike = {table.headings[first].kind, table.headings[second].kind} != {"text", "number"}
    if alike and set(sources) <= {first} and set(destinations) <= {second} and (not rest or all(usual)):
        return first, second
    listed = ", ".join(f"{p} ({quoted(f.name) if f.name else f.kind})" for p, f in enumerate(table.headings[:12]))
    raise DataError(
        f"{table.name} has {len(names):,} columns, and it is not clear which are the ends of an edge. "
        f"Choose them with --src and --dst, from: {listed}{', ...' if len(names) > 12 else ''}."
    )


def sole(table: Table, words: Collection[str], chosen: str | int | None, flag: str) -> int | None:
    """The column that `flag` chose, else the one whose name is among `words`, if any."""
    if chosen is not None:
        return table.position(chosen, flag)
    found = named((field.name for field in table.headings), words)
    if len(found) > 1:
        raise DataError(f"{table.name} has both {' and '.join(map(table.title, found[:2]))}. Choose one with {flag}.")
    return found[0] if found else None


def attribute_names(table: Table, positions: Iterable[int]) -> dict[int, str]:
    """A distinct name for each of these columns."""
    names: dict[str, int] = {}
    for position in positions:
        name = table.headings[position].name or f"column_{position}"
        name = "weight" if name.casefold() == "weight" else name
        if names.setdefault(name, position) != position:
            raise DataError(f"{table.name} has two columns named {quoted(name)}. Rename one.")
    return {position: name for name, position in names.items()}
