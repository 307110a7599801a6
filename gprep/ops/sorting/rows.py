"""Putting the rows of an attribute in a new order."""

import operator
from functools import partial

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.manifest import Column
from gprep.format.writer import ColumnWriter
from gprep.model.indexing import spans
from gprep.ops.numbering import DROPPED, Renumbering
from gprep.ops.sorting.buckets import sorted_pieces
from gprep.ops.sorting.job import Block


def move_rows(values: ColumnReader, renumbering: Renumbering, writer: ColumnWriter, engine: Engine) -> Column:
    """Sort the rows by their new ids. A gather would have to map, and so hold, the whole attribute."""
    count, capacity = len(renumbering.old_ids), 2 * engine.block_rows(values.row_bytes + 32)
    blocks = [partial(_keyed, values, renumbering, *span) for span in spans(len(values), capacity)]
    for piece in engine.map(operator.call, sorted_pieces(blocks, count, count.bit_length(), 0, capacity, engine)):
        writer.append(piece.attributes[""])
    return writer.close()


def _keyed(values: ColumnReader, renumbering: Renumbering, start: int, stop: int) -> Block:
    ids = renumbering.new_ids.read(start, stop)
    block = Block(ids.astype(np.uint64), {"": values.read(start, stop)})
    return block.take(np.flatnonzero(ids != DROPPED)) if renumbering.drops else block
