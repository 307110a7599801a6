"""A graph as arrays plus a hashable layout: the form in which JAX and TensorFlow pass it to compiled functions."""

from typing import Any

import numpy as np

from gprep.model.graph import Graph
from gprep.model.names import Attributes

_PARTS = ("_nodes", "_edges")
# A sample's origin serves torch alone.
_APART = (*_PARTS, "_origin")


def flatten(graph: Graph) -> tuple[list[Any], Any]:
    """Counts go in the layout, so they stay Python integers. Text that is not a tensor is left out."""
    leaves: list[Any] = []

    def layout_of(value: Any) -> Any:
        if isinstance(value, Attributes):
            kept = {name: item for name, item in value.items() if not _is_text(item)}
            leaves.extend(kept.values())
            return Attributes, tuple(kept)
        if value is None or isinstance(value, int | tuple):
            return None, value
        leaves.append(value)
        return np.ndarray, None

    def fields_of(owner: Any) -> Any:
        return type(owner), tuple((name, layout_of(value)) for name, value in vars(owner).items() if name not in _APART)

    parts = [tuple((name, fields_of(rows)) for name, rows in getattr(graph, part).items()) for part in _PARTS]
    return leaves, (*parts, fields_of(graph))


def unflatten(layout: Any, leaves: Any) -> Graph:
    """The inverse of `flatten`. Nothing is checked, since a framework may put any object in an array's place."""
    remaining = iter(leaves)

    def value_of(kind: Any, detail: Any) -> Any:
        if kind is Attributes:
            return Attributes({name: next(remaining) for name in detail})
        return detail if kind is None else next(remaining)

    def build(kind: Any, fields: Any) -> Any:
        owner = kind.__new__(kind)
        vars(owner).update({name: value_of(*field) for name, field in fields})
        return owner

    nodes, edges = ({name: build(*rows) for name, rows in part} for part in layout[:2])
    graph = build(*layout[2])
    graph._nodes, graph._edges = nodes, edges
    return graph


def _is_text(value: Any) -> bool:
    return isinstance(value, str | list) or (isinstance(value, np.ndarray) and value.dtype == object)
