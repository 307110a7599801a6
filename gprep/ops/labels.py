"""Which rows have a label."""

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Span

LABEL = "label"
_MISSING = -1
# Unpacking a row of text makes a Python object.
_ROW_BYTES = 64


def label_blocks(column: ColumnReader, engine: Engine) -> list[Span]:
    return list(row_blocks([column], len(column), engine.block_bytes, _ROW_BYTES))


def labelled(column: ColumnReader, engine: Engine) -> np.ndarray:
    """Whether each row has any value but NaN, empty text or, among classes, -1."""
    known, blocks = np.ones(len(column), bool), label_blocks(column, engine)
    if column.encoding.kind == "sparse":
        return known
    marked = bool(column.encoding.categories) or (column.dtype.kind in "if" and _marks_missing(column, blocks))
    for start, stop in blocks:
        rows = np.asarray(column.rows(start, stop)).reshape(stop - start, -1)
        present = rows.astype(bool) if rows.dtype == object else rows == rows
        if marked:
            present &= rows != _MISSING
        known[start:stop] = present.any(axis=1)
    return known


def has_negative_labels(column: ColumnReader, engine: Engine) -> bool:
    """Whether its integers, such as the classes -1 and 1, leave -1 no way to stand for a missing label."""
    blocks = label_blocks(column, engine)
    if column.encoding.categories or column.dtype.kind != "i":
        return False
    return any((np.asarray(column.rows(*span)) < 0).any() for span in blocks) and not _marks_missing(column, blocks)


def _marks_missing(column: ColumnReader, blocks: list[Span]) -> bool:
    """-1 is a value like any other among fractions or lower numbers, and where the classes are -1 and 1."""
    has_others = False
    for span in blocks:
        values = np.asarray(column.rows(*span))
        values = values[values == values]
        if (values < _MISSING).any() or (values.dtype.kind == "f" and (values != np.rint(values)).any()):
            return False
        has_others |= bool((np.abs(values) != 1).any())
    return has_others
