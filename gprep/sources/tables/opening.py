"""The edge file and the node table, each opened by what it is."""

from dataclasses import dataclass, field

from gprep.engine.engine import Engine
from gprep.errors import DataError, UsageError
from gprep.format.manifest import MAX_COUNT
from gprep.sources.files import arrays, sparse
from gprep.readers.text.header import Hints
from gprep.readers.inputs import Input
from gprep.sources.files.market import Market
from gprep.sources.files.source import Files
from gprep.readers.table import Table
from gprep.sources.files.text import Text

_TEXT_OPTIONS = ("delimiter", "header", "skip_rows")
# Ignoring an option that does not apply would let the user believe that it had been followed.
_INAPPLICABLE = {
    "text": ("edges", "edges_in"),
    "parquet": (*_TEXT_OPTIONS, "edges", "edges_in"),
    "npy": (*_TEXT_OPTIONS, "edges"),
    "npz": _TEXT_OPTIONS,
    "mtx": (*_TEXT_OPTIONS, "edges", "edges_in", "string_ids"),
}


@dataclass
class EdgeFile:
    """`members` are the arrays of an `.npz` that do not hold its edges. `num_nodes` is what the file declares."""

    file: Input
    table: Table
    members: list[str] = field(default_factory=list)
    num_nodes: int | None = None


def open_edges(file: Input, options: Files, engine: Engine) -> EdgeFile:
    for name in _INAPPLICABLE[file.format]:
        if getattr(options, name) is not getattr(Files(path=""), name):
            raise UsageError(
                f"--{name.replace('_', '-')} does not apply to {file.name}, whose format is {file.format}."
            )
    hints = Hints(
        columns=(options.src, options.dst),
        delimiter=options.delimiter,
        header=options.header,
        skip_rows=options.skip_rows,
        comment=options.comment,
        decimal=options.decimal,
    )
    if file.format == "mtx":
        market = Market(file, hints)
        return EdgeFile(file, market, num_nodes=_side(file, market.shape, options))
    if file.format == "npz":
        return _open_npz(file, options, engine)
    if file.format == "npy":
        return EdgeFile(file, arrays.table_of_pairs(arrays.ArrayFile(file), options.edges_in, options.src is not None))
    return EdgeFile(file, _open_table(file, hints))


def open_nodes(file: Input, options: Files) -> Table:
    if file.format not in ("text", "parquet"):
        raise UsageError(f"--nodes takes a table, as text or Parquet. Attach {file.name} with --node-attr NAME=FILE.")
    columns = options.node_id, options.label
    return _open_table(file, Hints(columns, of_nodes=True, comment=options.comment, decimal=options.decimal))


def _open_table(file: Input, hints: Hints) -> Table:
    if file.format == "text":
        return Text(file, hints)
    from gprep.sources.files.parquet import open_parquet

    return open_parquet(file)


def _open_npz(file: Input, options: Files, engine: Engine) -> EdgeFile:
    members = arrays.members_of(file)
    if sparse.is_sparse(members) and options.edges is None:
        matrix = sparse.load_sparse(file, engine)
        others = [member for member in members if member not in sparse.SPARSE_MEMBERS]
        return EdgeFile(file, sparse.table_of_matrix(file.name, matrix), others, _side(file, matrix.shape, options))
    chosen = arrays.edge_members(file, members, options.edges)
    first, *second = (arrays.ArrayFile(file, member) for member in chosen)
    if second:
        table = arrays.table_of_ends(file.name, first, *second)
    else:
        table = arrays.table_of_pairs(first, options.edges_in, options.src is not None)
    others = [member for member in members if member not in (*chosen, "num_nodes")]
    return EdgeFile(
        file, table, others, _count(arrays.ArrayFile(file, "num_nodes")) if "num_nodes" in members else None
    )


def _count(array: arrays.ArrayFile) -> int:
    if array.shape in ((), (1,)) and array.dtype.kind in "iu" and 0 <= (count := int(array.load()[0])) <= MAX_COUNT:
        return count
    raise DataError(f"{array.name} should be one integer, the number of nodes.")


def _side(file: Input, shape: list[int], options: Files) -> int:
    """The number of nodes that an adjacency matrix of this shape has."""
    if shape[0] != shape[1] and options.num_nodes is None:
        raise DataError(
            f"{file.name} has {shape[0]:,} rows and {shape[1]:,} columns, but an adjacency matrix is square. "
            f"If row i and column i are the same node, pass --num-nodes {max(shape)}."
        )
    if not 0 <= min(shape) <= max(shape) <= MAX_COUNT:
        raise DataError(f"{file.name} claims the shape {tuple(shape)}, which no graph can have.")
    return max(shape)
