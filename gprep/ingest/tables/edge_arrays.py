"""Edges that come as arrays or as a matrix."""

from dataclasses import dataclass, field
from typing import Any

from gprep.columns.context import Context
from gprep.errors import DataError, unknown
from gprep.format.manifest import MAX_COUNT
from gprep.ingest.tables import roles
from gprep.ingest.tables.spec import EdgeSpec, Spec
from gprep.readers import arrays, sparse
from gprep.readers.inputs import Input
from gprep.readers.table import Table
from gprep.readers.text.header import named

_EDGE_ARRAYS = {"edges", "edgeindex", "edgelist"}
_MAX_ARRAY_COLUMNS = 1024


@dataclass
class EdgeFile:
    """`members` are the arrays of the `.npz` file `archive` that hold no edges. `num_nodes` is what it declares."""

    table: Table
    archive: Input | None = None
    members: list[str] = field(default_factory=list)
    num_nodes: int | None = None


def table_of_pairs(array: arrays.ArrayFile, spec: EdgeSpec) -> Table:
    """A two-dimensional array as a table with a row for each edge."""
    shape = array.shape
    if len(shape) != 2 or array.dtype == bool:
        raise DataError(f"{array.name} is {array.dtype} of shape {shape}; expected ids of shape (E, 2) or (2, E).")
    if spec.edges_in is None and shape == (2, 2):
        raise DataError(
            f"{array.name} has shape (2, 2), so an edge may be a row or a column. "
            "Pass `--edges-in rows` for pairs, or `--edges-in columns` for an edge_index."
        )
    transpose = spec.edges_in == "columns" if spec.edges_in else shape[0] == 2
    width = shape[0 if transpose else 1]
    if width != 2 and not (spec.src is not None and 2 < width <= _MAX_ARRAY_COLUMNS):
        raise DataError(
            f"{array.name} has shape {shape}, which gives an edge {width:,} values instead of 2. If it is a table, "
            "choose --src and --dst. If it is an adjacency matrix, save it with scipy.sparse.save_npz."
        )
    return arrays.table_of_array(array, transpose)


def open_npz(file: Input, spec: EdgeSpec, whole: Spec, context: Context) -> EdgeFile:
    members = arrays.members_of(file)
    if sparse.is_sparse(members) and spec.edges is None:
        matrix = sparse.load_sparse(file, context.engine)
        others = [member for member in members if member not in sparse.SPARSE_MEMBERS]
        return EdgeFile(
            sparse.table_of_matrix(file.name, matrix), file, others, matrix_side(file.name, matrix.shape, whole)
        )
    chosen = _edge_members(file, members, spec.edges)
    src, *second = (arrays.ArrayFile(file, member) for member in chosen)
    if not second:
        table = table_of_pairs(src, spec)
    elif len(src.shape) != 1 or src.shape != (dst := second[0]).shape:
        raise DataError(
            f"{src.name} has shape {src.shape} and {second[0].name} {second[0].shape}; expected (E,) for both."
        )
    else:
        table = arrays.table_of_vectors(file.name, {"src": src, "dst": dst})
    others = [member for member in members if member not in (*chosen, "num_nodes")]
    return EdgeFile(
        table, file, others, _count(arrays.ArrayFile(file, "num_nodes")) if "num_nodes" in members else None
    )


def open_matrix(matrix: Any, whole: Spec) -> EdgeFile:
    """One of SciPy's, in memory."""
    name = f"the {type(matrix).__name__}"
    sparse.check_matrix(name, matrix)
    return EdgeFile(sparse.table_of_matrix(name, matrix.tocoo()), num_nodes=matrix_side(name, matrix.shape, whole))


def _edge_members(file: Input, members: list[str], chosen: str | None) -> list[str]:
    """The one member that holds the edges, or the two that hold their sources and their destinations."""
    if chosen is not None:
        if chosen not in members:
            raise unknown("array", chosen, members)
        return [chosen]
    pairs, sources, destinations = (named(members, words) for words in (_EDGE_ARRAYS, roles.SRC, roles.DST))
    if len(pairs) == 1 or len(members) == 1:
        return [members[pairs[0] if pairs else 0]]
    if not pairs and len(sources) == len(destinations) == 1:
        return [members[sources[0]], members[destinations[0]]]
    raise DataError(f"{file.name} has the arrays {', '.join(members)}. Name the one with the edges with --edges.")


def _count(array: arrays.ArrayFile) -> int:
    if array.shape in ((), (1,)) and array.dtype.kind in "iu" and 0 <= (count := int(array.load()[0])) <= MAX_COUNT:
        return count
    raise DataError(f"{array.name} should be one integer, the number of nodes.")


def matrix_side(name: str, shape: list[int], whole: Spec) -> int | None:
    """The number of nodes that an adjacency matrix of this shape has, unless its rows and columns differ in type."""
    if not 0 <= min(shape) <= max(shape) <= MAX_COUNT:
        raise DataError(f"{name} claims the shape {tuple(shape)}, which no graph can have.")
    if len(whole.node_types) > 1:
        return None
    if shape[0] != shape[1] and whole.num_nodes is None:
        raise DataError(
            f"{name} has {shape[0]:,} rows and {shape[1]:,} columns, but an adjacency matrix is square. If row i "
            f"and column i are the same node, pass `--num-nodes {max(shape)}`; if not, --src-type and --dst-type."
        )
    return max(shape)
