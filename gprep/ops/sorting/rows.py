"""Putting the rows of an attribute in a new order."""

import operator
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.manifest import Column
from gprep.format.writer import ColumnWriter
from gprep.ops.numbering import DROPPED, Renumbering
from gprep.ops.sorting.buckets import BlockBudget, sorted_pieces
from gprep.ops.sorting.job import Block

# A piece takes this many blocks with its copies, and each row this much for its key and the indices that move it.
_BLOCKS = 12
_ROW_BYTES = 112


def renumber_rows(values: ColumnReader, renumbering: Renumbering, writer: ColumnWriter, engine: Engine) -> Column:
    """Sort the rows by their new ids.

    Unlike `take_rows`, it reads them once however far they exceed the budget, holds no ids, and can use a cluster.
    """
    count, budget = len(renumbering.old_ids), BlockBudget(_BLOCKS * engine.block_bytes, _ROW_BYTES)
    blocks = budget.blocks(partial(_keyed, values, renumbering), [values], 0, len(values))
    for piece in engine.map(operator.call, sorted_pieces(blocks, count, count.bit_length(), 0, budget, engine)):
        writer.append(piece.attributes[""])
    return writer.close()


def _keyed(values: ColumnReader, renumbering: Renumbering, start: int, stop: int) -> Block:
    ids = renumbering.new_ids.read(start, stop)
    block = Block(ids.astype(np.uint64), {"": values.read(start, stop)})
    return block.take(np.flatnonzero(ids != DROPPED)) if renumbering.drops else block
