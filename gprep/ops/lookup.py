"""Finding nodes by the ids that the user gave them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.errors import UnknownKeyError, UsageError
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import row_ids
from gprep.model.names import ORIGINAL_ID
from gprep.ops.choosing import choose_nodes

_BLOCK_BYTES = 64 << 20
_NOT_FOUND = -1


def find_nodes(snapshot: Snapshot, node_type: str | None, ids: Any) -> Any:
    """The int64 position of each of `ids`. Nodes that were never renumbered are at their own ids."""
    node_type = choose_nodes(snapshot.manifest, node_type)
    column = snapshot.columns[node_type].get(ORIGINAL_ID)
    if column is None:
        return row_ids(ids, snapshot.manifest.nodes[node_type].count, node_type)[()]
    if len(column.shape) != 1 or column.encoding.kind not in ("dense", "string"):
        raise UsageError(f"The {ORIGINAL_ID} of {node_type} holds {column.encoding}; expected one id for each node.")

    given = np.asarray(ids, object if isinstance(ids, list | tuple) else None)
    stored_type = _block(column, 0, 0).type
    try:
        wanted = pa.array(given.reshape(-1)).cast(stored_type).dictionary_encode(null_encoding="encode")
    except (pa.ArrowException, OverflowError) as error:
        raise UnknownKeyError(f"The ids of {node_type} are {column.encoding}, and these are not: {error}") from error
    positions, counts = np.full(len(wanted.dictionary), _NOT_FOUND), np.zeros(len(wanted.dictionary), np.int64)
    for start, stop in row_blocks([column], len(column), _BLOCK_BYTES):
        places = pc.index_in(_block(column, start, stop), wanted.dictionary).fill_null(_NOT_FOUND).to_numpy()
        rows = np.flatnonzero(places != _NOT_FOUND)
        positions[places[rows]] = rows + start
        counts += np.bincount(places[rows], minlength=len(counts))
    if len(missing := np.flatnonzero(counts == 0)):
        others = f", nor {len(missing) - 1:,} more of those asked for" if len(missing) > 1 else ""
        raise UnknownKeyError(f"No {node_type} has the id {wanted.dictionary[missing[0]].as_py()!r}{others}.")
    if len(shared := np.flatnonzero(counts > 1)):
        raise UsageError(f"The id {wanted.dictionary[shared[0]].as_py()!r} belongs to {counts[shared[0]]:,} nodes.")
    return positions[wanted.indices.to_numpy()].reshape(given.shape)[()]


def _block(column: ColumnReader, start: int, stop: int) -> pa.Array:
    rows = column.read(start, stop)
    if rows.offsets is None:
        return pa.array(rows.arrays["values"])
    return pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(rows.offsets), pa.py_buffer(rows.arrays["bytes"]))
