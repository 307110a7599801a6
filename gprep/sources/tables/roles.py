"""Which column is which, when the user has not said."""

import re
from collections.abc import Collection

from gprep.errors import DataError, UsageError
from gprep.readers.problems import quoted
from gprep.readers.table import Table
from gprep.readers.text.header import named, word
from gprep.sources.tables.spec import TableSpec

SRC = {"src", "source", "from", "head", "origin", "node1", "id1", "u", "follower", "sender"}
DST = {"dst", "dest", "destination", "target", "tgt", "to", "tail", "node2", "id2", "v"}
DST |= {"followee", "receiver", "recipient"}
RELATION = {"relation", "rel", "reltype", "relationtype", "relationship", "predicate"}
NODE_ID = {"id", "node", "nodeid", "vertex"}
LABEL = {"label", "labels", "y", "class"}
TOTALS = {"total", "totals", "grandtotal", "sum"}
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "valid")
LINK_SPLITS = SPLITS | {"dev": "valid"}

_PLAINEST_ENDS = (({"src"}, {"dst"}), ({"source"}, {"target"}))
_NOT_ENDS = {"id", "index", "edge", "weight", "time", "timestamp", "date", "year", "rating", "label", "type"}
# Names for an end that say how it stands to the other, and so leave it of the same type.
_KIN = re.compile(
    "friend|parent|child|follow|neighbo|cit(ed|ing)|pay(er|ee)|manager|partner|other|refer|repl|start|end"
)
_THINGS = {"item", "movie", "product", "book", "song", "track", "article", "business", "video", "game", "tag", "sku"}
# The names that pandas and R give to the row numbers that they write.
_ROW_NUMBERS = {"", "Unnamed: 0", "__index_level_0__"}
# Source, destination, weight and time. In a wider table without names, the ends may be anywhere.
_USUAL_WIDTH = 4
_COLUMNS_SHOWN = 12


class Claims:
    """The role of each column of a table, by the flag that gives it. None has two."""

    def __init__(self, table: Table, spec: TableSpec) -> None:
        self.table = table
        self._flags = {table.position(column, "--drop"): "--drop" for column in spec.drop or ()}

    def take(self, column: str | int, flag: str) -> int:
        position = self.table.position(column, flag)
        if position in self._flags:
            raise UsageError(f"{self._flags[position]} and {flag} both choose {self.table.title(position)}.")
        self._flags[position] = flag
        return position

    def choose(self, column: str | int | None, flag: str) -> int | None:
        return None if column is None else self.take(column, flag)

    def guess(self, words: Collection[str], flag: str, spared: Collection[int] = ()) -> int | None:
        """Take the free column whose name is among `words`, if there is one."""
        found = [p for p in self.unclaimed() if word(self.table.headings[p].name) in words and p not in spared]
        if len(found) > 1:
            both = " and ".join(map(self.table.title, found[:2]))
            raise DataError(f"{self.table.name} has both {both}. Choose one with {flag}.")
        return self.take(found[0], flag) if found else None

    def unclaimed(self) -> list[int]:
        return [position for position in range(len(self.table.headings)) if position not in self._flags]

    def free(self) -> list[int]:
        """The columns that have no role, less the row numbers that pandas and R write."""
        names = [heading.name for heading in self.table.headings]
        return [p for p in self.unclaimed() if not (names[p] in _ROW_NUMBERS and (names[p] or p == 0))]


def edge_ends(claims: Claims, src: str | int | None, dst: str | int | None) -> tuple[int, int]:
    """The columns of sources and destinations: as given, else by their names, else the first two if that is safe."""
    if src is None or dst is None:
        src, dst = _ends_by_name(claims) or _first_two(claims)
    return claims.take(src, "--src"), claims.take(dst, "--dst")


def name_two_types(src: str | None, dst: str | None) -> bool:
    """Whether the ends' names, such as user_id and item_id, say that they are different things."""
    words = [re.sub("[0-9]", "", word(name)) for name in (src, dst)]
    shared = set.intersection(*(set(re.findall("[A-Z]?[a-z]{3,}", name or "")) for name in (src, dst)))
    if not all(words) or shared or words[0] in words[1] or words[1] in words[0]:
        return False
    if any(name in SRC | DST or _KIN.match(name) for name in words):
        return False
    are_ids = all(re.search("(_id|Id|ID|_key)$", name or "") for name in (src, dst))
    return are_ids or not _THINGS.isdisjoint(words)


def _ends_by_name(claims: Claims) -> tuple[int, int] | None:
    for words in (*_PLAINEST_ENDS, (SRC, DST)):
        sources, destinations = (_free_named(claims, side) for side in words)
        if len(sources) == len(destinations) == 1:
            return sources[0], destinations[0]
    return None


def _free_named(claims: Claims, words: Collection[str]) -> list[int]:
    free = claims.unclaimed()
    return [free[index] for index in named((claims.table.headings[p].name for p in free), words)]


def _first_two(claims: Claims) -> tuple[int, int]:
    table, headings = claims.table, claims.table.headings
    if len(claims.unclaimed()) < 2:
        raise DataError(f"{table.name} has fewer than two columns; an edge needs a source and a destination.")
    usable = [p for p in claims.free() if headings[p].name or headings[p].kind != "empty"]
    first, second, *rest = usable if len(usable) > 1 else claims.unclaimed()
    text = {p for p in usable if headings[p].kind == "text"}
    usual = (
        not text & {first, second} or text == {first, second},
        headings[0].name is not None or len(usable) <= _USUAL_WIDTH,
        not {first, second} & set(_free_named(claims, _NOT_ENDS | RELATION)),
    )
    # Names beside fractions are a table of nodes, or a list of edges that has lost a column.
    alike = {headings[first].kind, headings[second].kind} != {"text", "number"}
    in_order = set(_free_named(claims, SRC)) <= {first} and set(_free_named(claims, DST)) <= {second}
    if alike and in_order and (not rest or all(usual)):
        return first, second
    listed = ", ".join(f"{p} ({quoted(h.name) if h.name else h.kind})" for p, h in enumerate(headings[:_COLUMNS_SHOWN]))
    more = ", ..." if len(headings) > _COLUMNS_SHOWN else ""
    triples = " For triples, pass --src 0 --relation 1 --dst 2." if len(rest) == 1 and len(text) == len(usable) else ""
    raise DataError(
        f"{table.name} has {len(headings):,} columns, and it is not clear which are the ends of an edge. "
        f"Choose them with --src and --dst, from: {listed}{more}.{triples}"
    )
