"""Finding the types and attributes that a user's words stand for."""

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from gprep.errors import UsageError, unknown
from gprep.format.column import ColumnReader
from gprep.format.manifest import EdgeSet, Manifest
from gprep.model.names import IS_REVERSE, ORIGINAL_ID, Group, describe, is_edge_type_named

TypeName = str | Sequence[str]
"""A node type. Or an edge type: its three names, in a tuple or with commas or slashes, or its relation alone."""
Key = tuple[Group, str]


def type_name(given: str | Sequence[str] | None) -> TypeName | None:
    """From the looser types that callers of the library may pass."""
    return given if isinstance(given, str | None) else tuple(given)


def choose_edges(
    manifest: Manifest, name: TypeName | None, likely: Sequence[EdgeSet] = (), option: str = "--type"
) -> EdgeSet:
    """The edge type of this name. Without a name, the only one that is `likely`, or the only one."""
    found = list(likely or manifest.edges)
    if name is not None:
        found = [e for e in manifest.edges if is_edge_type_named(e.type, name)]
        if not found:
            raise unknown("edge type", name, [",".join(edges.type) for edges in manifest.edges])
    if not found:
        raise UsageError(f"{manifest.name} has no edges.")
    if len(found) > 1:
        raise UsageError(f"Say which edges with {option}: {' or '.join(','.join(edges.type) for edges in found)}.")
    return found[0]


def choose_nodes(manifest: Manifest, name: TypeName | None, likely: Sequence[str] = ()) -> str:
    """The same for a node type."""
    if name is not None:
        if not isinstance(name, str) or name not in manifest.nodes:
            raise unknown("node type", name, manifest.nodes)
        return name
    found = list(likely or manifest.nodes)
    if len(found) != 1:
        raise UsageError(f"Say which nodes with --type: {' or '.join(found)}.")
    return found[0]


def choose_attributes(keys: Collection[Key], names: str | Iterable[str], what: str = "attribute") -> list[Key]:
    """Those of `keys` that the names stand for, in the order of `keys`.

    A name stands for that attribute in every group. To narrow that, it may start with "node.", "edge.", "graph.", a
    node type or a relation, as in "paper.year". An attribute whose own name is spelt so goes first.
    """
    chosen: set[Key] = set()
    for name in [names] if isinstance(names, str) else names:
        found = [key for key in keys if key[1] == name] or [key for key in keys if name in _long_names(*key)]
        if not found:
            raise unknown(what, name, sorted({attribute for _, attribute in keys}))
        chosen.update(found)
    return [key for key in keys if key in chosen]


def find_attribute(manifest: Manifest, name: str) -> dict[Group, str]:
    """Each group that has the attribute, with its name there."""
    return dict(choose_attributes([(group, own) for group, _, columns in manifest.groups() for own in columns], name))


def other_attributes(edges: EdgeSet, named: Collection[str]) -> tuple[str, ...]:
    """What duplicates must agree in by default, besides the `named` attributes. gprep's marks tell nothing apart."""
    marks = (ORIGINAL_ID, IS_REVERSE) if has_reverse_marks(edges) else (ORIGINAL_ID,)
    return tuple(name for name in edges.attributes if name not in (*named, *marks))


def has_reverse_marks(edges: EdgeSet) -> bool:
    marks = edges.attributes.get(IS_REVERSE)
    return marks is not None and (marks.kind, marks.dtype, marks.shape[1:]) == ("dense", "bool", ())


def domain(group: Group) -> str:
    if group is None:
        return "graph"
    return "node" if isinstance(group, str) else "edge"


def title(group: Group, name: str) -> str:
    return f"{describe(group)} attribute {name!r}"


def holds_numbers(column: ColumnReader) -> bool:
    """Whether arithmetic on it means something, which it does not on text or a category's codes."""
    return column.dtype != np.dtype(object) and not column.encoding.categories


def width_of(column: ColumnReader) -> int:
    return math.prod(column.shape[1:])


def require_one_number(column: ColumnReader, what: str, use: str) -> None:
    if not holds_numbers(column) or width_of(column) != 1:
        raise UsageError(f"The {what} holds {column.encoding}, but {use} is one number a row.")


def _long_names(group: Group, name: str) -> tuple[str, str]:
    return f"{domain(group)}.{name}", f"{group[1] if isinstance(group, tuple) else describe(group)}.{name}"
