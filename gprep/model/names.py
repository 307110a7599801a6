"""Node types, edge types and the mappings keyed by such names."""

from collections.abc import Sequence
from typing import Literal, NoReturn, TypeVar

from gprep.errors import unknown

EdgeType = tuple[str, str, str]
Group = str | EdgeType | None
"""What an attribute belongs to: a node type, an edge type, or None for whole graphs."""
Side = Literal["src", "dst"]

SIDES: tuple[Side, Side] = ("src", "dst")
NODE = "node"
EDGE: EdgeType = (NODE, "to", NODE)
IS_REVERSE = "is_reverse"
"""Where timed edges were made undirected, the attribute that marks the direction in which an event did not happen."""
ORIGINAL_ID = "orig_id"
"""The attribute in which a step that renumbers nodes or edges keeps their old ids."""

K = TypeVar("K")
V = TypeVar("V")


class Named(dict[K, V]):
    """A dict whose missing key is an error that lists the keys there are."""

    what = "name"

    def __missing__(self, key: K) -> NoReturn:
        raise unknown(self.what, key, self)


class Attributes(Named[str, V]):
    what = "attribute"


def end_type(edge_type: EdgeType, side: Side) -> str:
    """The node type at one end of an edge type."""
    return edge_type[0] if side == "src" else edge_type[2]


def is_edge_type_named(edge_type: EdgeType, name: str | Sequence[str]) -> bool:
    """It goes by its three names, in a sequence or with commas or slashes between, and by its relation alone."""
    if isinstance(name, str):
        return name in (edge_type[1], ",".join(edge_type), "/".join(edge_type))
    return tuple(name) == edge_type


def opposite(side: Side) -> Side:
    return "dst" if side == "src" else "src"


def describe(group: Group) -> str:
    """A group as messages and tables name it."""
    if group is None:
        return "graph"
    if isinstance(group, str):
        return group
    return "edge" if group == EDGE else "/".join(group)
