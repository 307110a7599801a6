"""Arrays that come with the edges: named by the user, or lying beside them in an `.npz`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gprep.columns.context import Context
from gprep.columns.dates import times_of_array
from gprep.errors import DataError, UsageError
from gprep.format.manifest import Column
from gprep.ingest.given_splits import SCHEME
from gprep.ingest.tables import roles
from gprep.ingest.tables.edge_arrays import EdgeFile
from gprep.ingest.tables.nodes import NodeIndex
from gprep.ingest.tables.spec import Spec
from gprep.model.packed import pack
from gprep.model.sparse import Sparse
from gprep.model.times import TIME
from gprep.model.values import LazyValues, as_values
from gprep.readers import sparse
from gprep.readers.arrays import ArrayFile, members_of
from gprep.readers.inputs import Input
from gprep.readers.listing import is_glob

_FEAT = dict.fromkeys(("x", "feat", "feats", "features"), "feat")
_NODE_NAMES = _FEAT | dict.fromkeys(("y", "label", "labels"), "label")
_EDGE_NAMES = _FEAT | {"attr": "feat", "weights": "weight"}
_SPLIT = re.compile(r"(\w+?)_(masks?|idx|ids|index|nodes)", re.IGNORECASE)


class MemoryArray:
    """An array that is held whole: the caller's own, or a sparse matrix from a file."""

    def __init__(self, name: str, value: Any) -> None:
        self.name, self._values = name, as_values(value, name)
        self.shape, self.dtype = self._values.shape, self._values.dtype

    def load(self) -> Any:
        return self._values


AnyArray = ArrayFile | MemoryArray


@dataclass
class Attached:
    """Arrays by the name that each will have."""

    node: dict[str, AnyArray] = field(default_factory=dict)
    edge: dict[str, AnyArray] = field(default_factory=dict)
    splits: dict[str, AnyArray] = field(default_factory=dict)


def find_attached(options: Spec, edges: EdgeFile | None, context: Context) -> Attached:
    """The arrays that the options name, and the members whose names say what they are. Lengths are never a guide."""
    for name, given in (*options.node_attr.items(), *options.edge_attr.items()):
        index = getattr(given, "index", None)
        if index is not None and not callable(index) and not np.array_equal(index, np.arange(len(index))):
            raise UsageError(
                f"The array {name!r} has an index, but arrays follow the order of the rows. To join on it, give a "
                "table as nodes. To ignore it, give the values alone."
            )
    attached = Attached(
        *(
            {name: _open(name, where, edges, context) for name, where in arrays.items()}
            for arrays in (options.node_attr, options.edge_attr, options.split)
        )
    )
    for array in attached.splits.values():
        if isinstance(array, MemoryArray) and isinstance(array.load(), Sparse):
            raise DataError(f"{array.name} is sparse; a split is an array of ids or a mask.")
    if edges is None or edges.archive is None:
        return attached
    given = (*options.node_attr.values(), *options.edge_attr.values(), *options.split.values())
    used, left_out = {where for where in given if isinstance(where, str)}, []
    for member in (member for member in edges.members if member not in used):
        group, name = _role(member, attached)
        try:
            if group is not None and name not in group and (array := ArrayFile(edges.archive, member)).shape:
                group[name] = array
            else:
                left_out.append(member)
        except DataError as error:
            context.warn(f"Left out an array: {error}")
    if left_out:
        context.warn(
            f"{edges.archive.name}: left out {', '.join(left_out)}. "
            f"Attach an array with --node-attr, --edge-attr or --split, as in `--node-attr NAME={left_out[0]}`."
        )
    return attached


def stored(array: AnyArray, name: str, count: int, what: str, spec: Spec, context: Context) -> Column:
    """The array as the attribute `name`, once it is known to have `count` rows, which `what` describes."""
    if array.shape[0] != count:
        raise DataError(f"{array.name} has {array.shape[0]:,} rows, but there are {count:,} {what}.")
    if isinstance(array, MemoryArray):
        rows = pack(array.load())
        column = context.store([rows], rows.encoding)
    else:
        encoding = pack(np.empty((0, *array.shape[1:]), array.dtype)).encoding
        column = context.store(map(pack, array.blocks(context.engine.block_bytes)), encoding)
    return times_of_array(column, spec.time_unit, array.name, context) if name == TIME else column


def is_table(where: Any, context: Context) -> bool:
    """Whether a split is a table of edges rather than an array."""
    if not isinstance(where, str):
        return hasattr(where, "columns") and not isinstance(where, LazyValues)
    path = Path(where)
    if path.is_file():
        return Input(where, context.draft.scratch).format in ("text", "parquet")
    return path.is_dir() or is_glob(where)


def mask_rows(array: AnyArray) -> int | None:
    """How many nodes a one-dimensional mask implies."""
    return array.shape[0] if array.dtype == bool and len(array.shape) == 1 else None


def read_split(array: AnyArray, nodes: NodeIndex, rows: int) -> dict[str, np.ndarray]:
    """A split's nodes by scheme. Several masks in one array, each with `rows` entries, are the schemes "0", "1", ..."""
    values = array.load()
    if values.dtype == object and values.ndim == 1:
        return {SCHEME: nodes.look_up(values, array.name)}
    flags = values.dtype == bool or (rows in values.shape and values.size > 2 and np.isin(values, (0, 1)).all())
    if flags:
        if nodes.space is not None and not (nodes.table or nodes.bound or nodes.inherited):
            raise UsageError(
                f"The masks in {array.name} follow no known order of the nodes. List the ids with --nodes."
            )
        if values.ndim > 2 or (values.ndim == 2 and values.shape[0] == values.shape[1]) or rows not in values.shape:
            raise DataError(f"{array.name} has shape {array.shape}; expected masks with one axis for the {rows} nodes.")
        if values.ndim == 1:
            return {SCHEME: nodes.where(values != 0)}
        masks = values if values.shape[1] == rows else values.T
        return {str(scheme): nodes.where(mask != 0) for scheme, mask in enumerate(masks)}
    if values.ndim > 1 or (values.size and values.dtype.kind not in "iu"):
        raise DataError(f"{array.name} is {array.dtype} of shape {array.shape}; a split is a list of ids or a mask.")
    return {SCHEME: nodes.look_up(values.astype(np.int64), array.name)}


def _open(name: str, where: Any, edges: EdgeFile | None, context: Context) -> AnyArray:
    array: AnyArray
    if not isinstance(where, str):
        array = MemoryArray(f"The array {name!r}", where)
    elif edges and edges.archive and where in edges.members:
        array = ArrayFile(edges.archive, where)
    elif edges and edges.archive and edges.members and not Path(where).exists():
        raise UsageError(
            f"{where!r} is neither a file nor among the arrays of {edges.archive.name}: {', '.join(edges.members)}."
        )
    elif (file := Input(where, context.draft.scratch)).format == "npy":
        array = ArrayFile(file)
    elif file.format != "npz":
        raise DataError(
            f"{file.name} is not an .npy or .npz file. Save it with numpy.save, or give a table to --nodes."
        )
    elif sparse.is_sparse(members := members_of(file)):
        array = MemoryArray(file.name, sparse.load_sparse(file, context.engine).tocsr())
    elif len(members) == 1:
        array = ArrayFile(file, members[0])
    else:
        raise DataError(f"{file.name} has {len(members)} arrays; a file to attach must have one.")
    if not array.shape:
        raise DataError(f"{array.name} is a single value; expected a row for each node or edge.")
    return array


def _role(member: str, attached: Attached) -> tuple[dict | None, str]:
    """Where a member belongs, going by the names in common use, and its name there."""
    lower = member.lower()
    if (match := _SPLIT.fullmatch(lower)) and match[1] in roles.SPLITS:
        return attached.splits, roles.SPLITS[match[1]]
    if lower in _NODE_NAMES:
        return attached.node, _NODE_NAMES[lower]
    if lower in ("weight", "weights"):
        return attached.edge, "weight"
    for prefix, group, names in (("node_", attached.node, _NODE_NAMES), ("edge_", attached.edge, _EDGE_NAMES)):
        if lower.startswith(prefix) and (name := member[len(prefix) :]):
            return group, names.get(name.lower(), name)
    return None, member
