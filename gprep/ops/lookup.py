"""Finding nodes by the ids that the user gave them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.errors import UnknownKeyError, UsageError
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import row_ids
from gprep.model.names import ORIGINAL_ID
from gprep.model.packed import Packed
from gprep.ops.choosing import choose_nodes
from gprep.readers.buffers import from_int64, to_arrow, to_int64

NOT_FOUND = -1
ID_BYTES = 128
"""What an id that is looked for may take in Arrow's hash table, which grows fourfold."""
_BLOCK_BYTES = 64 << 20
# What the answer for a stored id takes, on its way from Arrow to NumPy.
_ANSWER_BYTES = 16


def find_nodes(snapshot: Snapshot, node_type: str | None, ids: Any) -> Any:
    """The int64 position of each of `ids`. Nodes that were never renumbered are at their own ids."""
    node_type = choose_nodes(snapshot.manifest, node_type)
    originals = original_ids(snapshot, node_type)
    if originals is None:
        return row_ids(ids, snapshot.manifest.nodes[node_type].count, node_type)[()]
    given = np.asarray(ids, object if isinstance(ids, list | tuple) else None)
    try:
        wanted = pa.array(given.reshape(-1)).cast(_id_type(originals))
    except (pa.ArrowException, OverflowError) as error:
        raise UnknownKeyError(f"The ids of {node_type} are {originals.encoding}, and these are not: {error}") from error
    positions = find_rows(wanted, originals, _BLOCK_BYTES)
    if (positions == NOT_FOUND).any():
        missing = wanted.filter(positions == NOT_FOUND).unique()
        others = f", nor {len(missing) - 1:,} more of those asked for" if len(missing) > 1 else ""
        raise UnknownKeyError(f"No {node_type} has the id {missing[0].as_py()!r}{others}.")
    return positions.reshape(given.shape)[()]


def original_ids(snapshot: Snapshot, node_type: str) -> ColumnReader | None:
    """None if the nodes were never renumbered."""
    column = snapshot.columns[node_type].get(ORIGINAL_ID)
    if column is not None and (column.shape[1:] not in ((), (1,)) or column.encoding.kind not in ("dense", "string")):
        raise UsageError(f"The {ORIGINAL_ID} of {node_type} holds {column.encoding}; expected one id for each node.")
    return column


def find_rows(ids: pa.Array, stored: ColumnReader, block_bytes: float) -> np.ndarray:
    """The int64 row of `stored` that holds each of `ids`, or NOT_FOUND. An id that several rows hold is refused."""
    ids = ids.cast(_id_type(stored))
    if len(stored) <= 2 * len(ids):
        # Numbering both together takes one pass, not two. Distinct stored ids get their rows as their numbers.
        both = pa.concat_arrays([_as_ids(stored.read(0, len(stored))), ids]).dictionary_encode(null_encoding="encode")
        own, numbers = np.split(to_int64(both.indices.cast(pa.int64())), [len(stored)])
        if not len(own) or own[-1] == len(own) - 1:
            return np.where(numbers < len(stored), numbers, NOT_FOUND)
    wanted = ids.dictionary_encode(null_encoding="encode")
    positions, counts = np.full(len(wanted.dictionary), NOT_FOUND), np.zeros(len(wanted.dictionary), np.int64)
    for rows, places in matching_rows(wanted.dictionary, stored, block_bytes):
        positions[places] = rows
        counts += np.bincount(places, minlength=len(counts))
    if (counts > 1).any():
        shared = int(np.argmax(counts > 1))
        raise UsageError(f"The id {wanted.dictionary[shared].as_py()!r} belongs to {counts[shared]:,} nodes.")
    return positions[to_int64(wanted.indices.cast(pa.int64()))]


def matching_rows(ids: pa.Array, stored: ColumnReader, block_bytes: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Block by block, the rows of `stored` that hold one of the distinct `ids`, and its position among those.

    Only `ids` are held in memory. They are hashed again for each block, so a block is never smaller than they are.
    """
    ids, absent = ids.cast(_id_type(stored)), from_int64(np.array([NOT_FOUND]))[0]
    limit = max(block_bytes, ids.nbytes + len(ids) * _ANSWER_BYTES)
    for start, stop in row_blocks([stored], len(stored), limit, _ANSWER_BYTES):
        places = to_int64(pc.index_in(_as_ids(stored.read(start, stop)), ids).cast(pa.int64()).fill_null(absent))
        rows = np.flatnonzero(places != NOT_FOUND)
        yield rows + start, places[rows]


def _id_type(stored: ColumnReader) -> pa.DataType:
    return _as_ids(stored.read(0, 0)).type


def _as_ids(rows: Packed) -> pa.Array:
    if rows.offsets is not None or np.dtype(rows.encoding.dtype).kind == "i":
        return to_arrow(rows)
    return pa.array(rows.arrays["values"].reshape(-1))
