"""A NetworkX graph, or a file that NetworkX reads, as a table of nodes and one of edges."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import structs

from gprep.columns.attributes import FEAT
from gprep.columns.context import Context
from gprep.errors import DataError, UsageError
from gprep.format.manifest import Manifest
from gprep.ingest.tables.spec import NodeSpec, Spec
from gprep.model.names import ORIGINAL_ID
from gprep.model.packed import pack
from gprep.readers import cells
from gprep.readers.parquet import table_in_memory

# The names that PyG's `to_networkx` gives to vectors of features.
_FEATURES = ("x", "edge_attr")


def as_tables(graph: Any, name: str, spec: Spec) -> Spec:
    """`spec` with the graph's tables in place of its one path. An undirected edge gives a row for each direction."""
    (edges,), node_types = spec.edges, spec.node_types
    if len(node_types) > 1 or spec.is_collection or edges.src is not None:
        raise UsageError(f"{name} is one graph that names its own nodes. For several types, pass --node-type-column.")
    nodes = spec.nodes.get(node_types[0], NodeSpec())
    if nodes.path:
        raise UsageError(f"{name} has its own nodes. Import it, and then add the table with `gprep attach`.")
    if nodes.features is None:  # As beside any node table, they are the nodes'.
        nodes, edges = structs.replace(nodes, features=edges.features), structs.replace(edges, features=None)
    ids, numbers = _ids(list(graph), name), {node: number for number, node in enumerate(graph)}
    node_columns = _columns([attributes for _, attributes in graph.nodes(data=True)])
    if ORIGINAL_ID in node_columns:
        raise DataError(f"The nodes of {name} have an attribute {ORIGINAL_ID!r}, which is for their names. Rename it.")
    # Beside a number x, y is a coordinate and no label.
    has_coordinates = all(pa.types.is_floating(node_columns[key].type) for key in "xy" if key in node_columns)
    if nodes.label is None and has_coordinates and node_columns.keys() >= {"x", "y"} and "label" not in node_columns:
        nodes = structs.replace(nodes, label=[])
    src, dst, edge_columns = _edges(graph, numbers)
    if not graph.is_directed():
        twice = np.append(np.arange(len(src)), np.flatnonzero(src != dst))
        src, dst = np.append(src, dst[twice[len(src) :]]), np.append(dst, src[twice[len(src) :]])
        edge_columns = {key: column.take(twice) for key, column in edge_columns.items()}
    node_table = _table(f"the nodes of {name}", {ORIGINAL_ID: ids}, node_columns)
    edge_table = _table(f"the edges of {name}", {"(source)": ids.take(src), "(target)": ids.take(dst)}, edge_columns)
    return structs.replace(
        spec,
        nodes={node_types[0]: structs.replace(nodes, path=[node_table], id=0, na=nodes.na or [])},
        edges=[structs.replace(edges, path=[edge_table], src=0, dst=1, has_type=True, na=edges.na or [])],
        relabel=True,
    )


def with_graph_attributes(manifest: Manifest, graph: Any, context: Context) -> Manifest:
    """With what the tables could not say: whether the edges are undirected, and the graph's own attributes."""
    attributes = {}
    for key, column in _columns([graph.graph]).items():
        (value,) = column.to_pylist()
        if value is not None and value != "":
            is_numeric = cells.kind_of_type(column.type) in ("integer", "number", "vector")
            rows = pack(np.array([value]) if is_numeric else np.array([_text(value)], object))
            attributes[key] = context.store([rows], rows.encoding)
    edges = tuple(
        structs.replace(each, undirected=not graph.is_directed() and each.type[0] == each.type[2])
        for each in manifest.edges
    )
    return structs.replace(manifest, edges=edges, graph=context.publish(None, attributes))


def _table(name: str, ids: dict[str, pa.Array], columns: dict[str, pa.Array]) -> Any:
    for key in columns.keys() & _FEATURES if FEAT not in columns else ():
        if cells.kind_of_type(columns[key].type) == "vector":
            columns[FEAT] = columns.pop(key)
    return table_in_memory(name, pa.table(ids | columns))


def _ids(nodes: list[Any], name: str) -> pa.Array:
    """Integers stay so if all are. Any other name, such as a pair, is written as text."""
    if all(isinstance(node, Integral) for node in nodes):
        with suppress(OverflowError):
            return pa.array(list(map(int, nodes)), pa.int64())
    by_text: dict[str, Any] = {}
    for node in nodes:
        if (other := by_text.setdefault(str(node), node)) is not node:
            raise DataError(f"The nodes {other!r} and {node!r} of {name} have the same name as text. Rename one.")
    return pa.array(list(by_text), pa.large_string())


def _edges(graph: Any, numbers: dict[Any, int]) -> tuple[np.ndarray, np.ndarray, dict[str, pa.Array]]:
    """In the order of `graph.edges`, which is several times slower, since it makes a tuple for each."""
    neighbors = [found for _, found in graph.adjacency()]
    src = np.repeat(np.arange(len(neighbors)), list(map(len, neighbors)))
    dst = np.fromiter(map(numbers.__getitem__, chain.from_iterable(neighbors)), np.int64, len(src))
    attributes = list(chain.from_iterable(found.values() for found in neighbors))
    if not graph.is_directed():
        first = np.flatnonzero(src <= dst)
        src, dst, attributes = src[first], dst[first], [attributes[position] for position in first.tolist()]
    if not graph.is_multigraph():
        return src, dst, _columns(attributes)
    counts, keys = list(map(len, attributes)), list(chain.from_iterable(attributes))
    columns = _columns(list(chain.from_iterable(parallel.values() for parallel in attributes)))
    if "key" not in columns and not all(isinstance(key, int) for key in keys):  # Integers only count the edges.
        columns["key"] = _column(keys)
    return np.repeat(src, counts), np.repeat(dst, counts), columns


def _columns(rows: Sequence[dict[Any, Any]]) -> dict[str, pa.Array]:
    """An attribute that a row lacks is null."""
    names = dict.fromkeys(chain.from_iterable(rows))
    return {str(name): _column([row.get(name) for row in rows]) for name in names}


def _column(values: list[Any]) -> pa.Array:
    """Values that fit no one type of column are kept as text."""
    for plain in (False, True):
        if plain:
            values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
        with suppress(pa.ArrowException, OverflowError, TypeError):
            column = pa.array(values)
            if cells.kind_of_type(column.type) != "other":
                return column
    return pa.array([None if value is None else _text(value) for value in values], pa.large_string())


def _text(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, default=str, ensure_ascii=False, skipkeys=True)
    return str(value)
