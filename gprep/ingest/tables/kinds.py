"""Edges without types whose ends are two kinds of thing: user 1 and item 1 must not become one node."""

import re
import shlex
from typing import Literal

import numpy as np

from gprep.columns.context import Context
from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.ingest.tables import roles
from gprep.ingest.tables.edges import EdgeSource
from gprep.ingest.tables.nodes import NodeIndex
from gprep.model.indexing import spans
from gprep.model.names import NODE
from gprep.readers.problems import quoted
from gprep.readers.text.header import words

Kinds = Literal["one", "related", "unknown", "two"]

# Names for an end that say how it stands to the other, and so leave it of the same type.
_KIN = re.compile(
    "(friend|parent|child|follow|neighbou?r|cit|pay|manager|partner|other|referr?|repl[yi]|start|end)(s|e[edrs]|ing)?"
)
_THINGS = {"item", "movie", "product", "book", "song", "track", "article", "business", "video", "game", "tag", "sku"}
_DIRECTIONS = roles.SRC | roles.DST
# From this many edges on, two columns that share their ids reach about equally high.
_MANY_EDGES = 100
_MAX_RATIO = 1.25
_BYTES_PER_ID = 32


def check_one_kind(
    edges: EdgeSource, src: Column, dst: Column, nodes: NodeIndex, collection: bool, context: Context
) -> None:
    """Refuse ends that have an id in common, if their names say two kinds of thing.

    Where the names leave it open, integer ids that look numbered apart are refused too.
    """
    names = _names_of(edges)
    kinds = _kinds_named(*names)
    if kinds == "one" or (kinds != "two" and (nodes.strings or not _look_numbered_apart(src, dst, kinds, context))):
        return
    if (node := _common_value(src, dst, context)) is None:
        return
    if nodes.ids is not None and node < nodes.ids.shape[0]:
        node = np.asarray(context.reader(nodes.ids).rows(node, node + 1)).tolist()[0]
    types = [shlex.quote("_".join(_stem(name))) for name in names]
    two = "give them distinct ids" if collection else f"pass `--src-type {types[0]} --dst-type {types[1]}`"
    raise DataError(
        f"{edges.table.name}: {' and '.join(map(quoted, names))} both have the id {quoted(node)}. If they are "
        f"different things, {two}. If they share one set of ids, pass `--src-type {NODE} --dst-type {NODE}`. "
        "In a spec, give the edges a type."
    )


def are_one_kind(edges: EdgeSource) -> bool:
    """Whether the names of the ends alone show it."""
    return _kinds_named(*_names_of(edges)) == "one"


def _names_of(edges: EdgeSource) -> list[str]:
    return [edges.table.headings[position].name or "" for position in edges.ends]


def _stem(name: str) -> list[str]:
    """What a name says of the thing: userId, USERID, user_id:token and user2 all give "user"."""
    found = [word for word in words(_untyped(name)) if word not in roles.KEYS and not word.isdigit()]
    return [found[0].removesuffix("id")] if len(found) == 1 else found


def _untyped(name: str) -> str:
    return re.sub(r"(?<=.):\w+$", "", name)


def _kinds_named(src: str, dst: str) -> Kinds:
    stems = _stem(src), _stem(dst)
    # Without the words that give a direction, or tell two of a kind apart as in item_a and item_b.
    first, second = ([word for word in stem if word not in _DIRECTIONS and len(word) > 1] for stem in stems)
    if not all(stems) or (first == second and (first or all(_DIRECTIONS & set(stem) for stem in stems))):
        return "one"
    if not first or not second or any(map(_KIN.fullmatch, first + second)):
        return "related"
    if _THINGS & (set(first) ^ set(second)):
        return "two"
    short, long = sorted(("".join(first), "".join(second)), key=len)
    are_keys = all(words(_untyped(name)) != _stem(name) and not name[-1:].isdigit() for name in (src, dst))
    is_part = first[: len(second)] == second[: len(first)]  # As user_group is of user.
    if not (is_part and are_keys) and (short[:4] == long[:4] or short[-5:] == long[-5:] or set(first) & set(second)):
        return "related"  # As caller and callee are, or home_team and away_team.
    return "two" if are_keys else "unknown"


def _look_numbered_apart(src: Column, dst: Column, kinds: Kinds, context: Context) -> bool:
    """The signs are an edge with one id at both ends and, in a long table, one end's ids reaching much higher.

    Names that are related need both signs.
    """
    highest, has_loop = np.zeros(2, np.int64), False
    for span in spans(src.shape[0], context.engine.block_rows(2 * np.int64().itemsize)):
        ends = context.values(src, *span), context.values(dst, *span)
        has_loop = has_loop or bool((ends[0] == ends[1]).any())
        highest = np.maximum(highest, [end.max() for end in ends])
    if src.shape[0] < _MANY_EDGES:
        return has_loop and kinds == "unknown"
    return highest.max() > _MAX_RATIO * highest.min() and (has_loop or kinds == "unknown")


def _common_value(src: Column, dst: Column, context: Context) -> int | None:
    """A value that both have. Each pass holds the sources that leave one remainder, so that they fit the budget."""
    blocks = spans(src.shape[0], context.engine.block_rows(np.int64().itemsize))
    passes = (_BYTES_PER_ID * src.shape[0] // context.engine.budget) | 1

    def share(column: Column, span: tuple[int, int], remainder: int) -> np.ndarray:
        values = context.values(column, *span)
        return np.unique(values[values % passes == remainder])

    for remainder in range(passes if blocks else 0):
        sources = np.unique(np.concatenate([share(src, span, remainder) for span in blocks]))
        for span in blocks if len(sources) else ():
            values = share(dst, span, remainder)
            common = values[sources.take(np.searchsorted(sources, values), mode="clip") == values]
            if len(common):
                return int(common[0])
    return None
