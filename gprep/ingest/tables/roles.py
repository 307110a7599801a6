"""Which column is which, when the user has not said."""

from collections.abc import Collection

from gprep.columns.attributes import Selection
from gprep.errors import DataError, UsageError
from gprep.ingest.tables.spec import TableSpec
from gprep.readers.problems import quoted
from gprep.readers.table import Table
from gprep.readers.text.dialect import ADJACENCY_ADVICE
from gprep.readers.text.header import named, word, words

SRC = {"src", "source", "from", "head", "origin", "node1", "id1", "u", "follower", "sender"}
DST = {"dst", "dest", "destination", "target", "tgt", "to", "tail", "node2", "id2", "v"}
DST |= {"followee", "receiver", "recipient"}
RELATION = {"relation", "rel", "reltype", "relationtype", "relationship", "predicate"}
NODE_ID = {"id", "node", "nodeid", "vertex"}
LABEL = {"label", "labels", "y", "class"}
KEYS = {"id", "ids", "key", "uuid", "idx"}
TOTALS = {"total", "totals", "grandtotal", "sum"}
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "valid")
LINK_SPLITS = SPLITS | {"dev": "valid"}

_PLAINEST_ENDS = (({"src"}, {"dst"}), ({"source"}, {"target"}))
_DATES = {"time", "timestamp", "date"}
_NOT_ENDS = {"id", "index", "edge", "weight", "year", "rating", "label", "type", *_DATES}
# The names that pandas and R give to the row numbers that they write.
_ROW_NUMBERS = {"", "Unnamed: 0", "__index_level_0__"}
# Source, destination, weight and time. In a wider table without names, the ends may be anywhere.
_USUAL_WIDTH = 4
_COLUMNS_SHOWN = 12


class Claims:
    """The role of each column of a table, by the flag that gives it. None has two."""

    def __init__(self, table: Table, spec: TableSpec) -> None:
        self.table = table
        self._flags = dict.fromkeys(table.positions(spec.drop, "--drop"), "--drop")

    def take(self, column: str | int, flag: str) -> int:
        position = self.table.position(column, flag)
        if position in self._flags:
            raise UsageError(f"{self._flags[position]} and {flag} both choose {self.table.title(position)}.")
        self._flags[position] = flag
        return position

    def choose(self, column: str | int | None, flag: str) -> int | None:
        return None if column is None else self.take(column, flag)

    def guess(self, names: Collection[str], flag: str, spared: Collection[int] = ()) -> int | None:
        """Take the free column whose name is among `names`, if there is one."""
        found = [p for p in self.unclaimed() if word(self.table.headings[p].name) in names and p not in spared]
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

    def others(self, spec: TableSpec, gather: bool) -> Selection:
        """The columns that have no role. With `gather`, numbers go into "feat" unless the spec lists the features."""
        table, features = self.table, None
        if spec.features is not None:
            features = [self.take(position, "--features") for position in table.positions(spec.features, "--features")]
        elif declared := [position for position in table.with_role("feat") if position not in self._flags]:
            features = [self.take(position, "--features") for position in declared]
        free = self.free()
        gathered = {p for p in free if is_feature(table.headings[p].name)} if gather and features is None else set()
        categories = {*table.positions(spec.categories, "--categories"), *table.with_role("category")}
        return Selection(free, features, categories, gathered)


def edge_ends(claims: Claims, src: str | int | None, dst: str | int | None) -> tuple[int, int]:
    """The columns of sources and destinations: as given, else by their names, else the first two if that is safe."""
    if src is None or dst is None:
        src, dst = _ends_by_name(claims) or _first_two(claims)
    return claims.take(src, "--src"), claims.take(dst, "--dst")


def is_key(name: str | None) -> bool:
    """Whether a name such as company_id says that its numbers are names of things."""
    found = [word for word in words(name) if not word.isdigit()]
    return found == ["index"] or (bool(found) and found[-1] in KEYS)


def is_feature(name: str | None) -> bool:
    """Whether numbers under this name describe their node: they are no key, no target, and no fold or split."""
    found = [word for word in words(name) if not word.isdigit() and word not in ("is", "in", "no", "number")]
    is_split = len(found) == 1 and found[0] in SPLITS
    last = found[-1] if found else ""
    return not (is_key(name) or is_split or last in ("fold", "kfold", "split", "label", "target"))


def _ends_by_name(claims: Claims) -> tuple[int, int] | None:
    if declared := claims.table.with_role("src"):
        return declared[0], claims.table.with_role("dst")[0]
    for sides in (*_PLAINEST_ENDS, (SRC, DST)):
        sources, destinations = (_free_named(claims, side) for side in sides)
        if len(sources) == len(destinations) == 1:
            return sources[0], destinations[0]
    return None


def _free_named(claims: Claims, names: Collection[str]) -> list[int]:
    free = claims.unclaimed()
    return [free[index] for index in named((claims.table.headings[p].name for p in free), names)]


def _first_two(claims: Claims) -> tuple[int, int]:
    table, headings = claims.table, claims.table.headings
    if len(claims.unclaimed()) < 2:
        raise DataError(f"{table.name} has fewer than two columns; an edge needs a source and a destination.")
    usable = [p for p in claims.free() if headings[p].name or headings[p].kind != "empty"]
    first, second, *rest = usable if len(usable) > 1 else claims.unclaimed()
    text = {p for p in usable if headings[p].kind == "text" and (not headings[p].row_key or p in (first, second))}
    text -= set(_free_named(claims, _DATES)) - {first, second}
    # An index that tells the rows apart may be the edges' own ids, with their ends beside it.
    may_name_edges = headings[first].row_key and rest and headings[second].kind == headings[rest[0]].kind
    usual = (
        not text & {first, second} or text == {first, second},
        headings[0].name is not None or len(usable) <= _USUAL_WIDTH,
        not {first, second} & set(_free_named(claims, _NOT_ENDS | RELATION)),
    )
    # Names beside fractions are a table of nodes, or a list of edges that has lost a column.
    alike = {headings[first].kind, headings[second].kind} != {"text", "number"}
    in_order = set(_free_named(claims, SRC)) <= {first} and set(_free_named(claims, DST)) <= {second}
    if alike and in_order and not may_name_edges and (not rest or all(usual)):
        return first, second
    listed = ", ".join(f"{p} ({quoted(h.name) if h.name else h.kind})" for p, h in enumerate(headings[:_COLUMNS_SHOWN]))
    more = ", ..." if len(headings) > _COLUMNS_SHOWN else ""
    triples = (
        " For triples, pass `--src 0 --relation 1 --dst 2`." if len(rest) == 1 and len(text) == len(usable) else ""
    )
    lists = (
        ADJACENCY_ADVICE if table.unit == "line" and {(h.name, h.kind) for h in headings} == {(None, "integer")} else ""
    )
    raise DataError(
        f"{table.name} has {len(headings):,} columns, and it is not clear which are the ends of an edge. "
        f"Choose them with --src and --dst, from: {listed}{more}.{triples}{lists}"
    )
