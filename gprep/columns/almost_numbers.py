"""Columns of a text file that were read as text, but that a person would call numbers."""

import numpy as np
import pyarrow.compute as pc

from gprep.columns.context import Context
from gprep.format.manifest import Column
from gprep.readers import cells
from gprep.readers.buffers import to_arrow
from gprep.readers.text.options import TextOptions

# A number, perhaps with thousands separators, a currency sign, a percent sign or an accountant's brackets.
_GROUPED = r"\d{1,3}((,\d{3})+(\.\d+)?|(\.\d{3})+(,\d+)?|([ '\x{a0}\x{202f}]\d{3})+([.,]\d+)?)"
_AMOUNT = rf"^[-+(<>~]?\p{{Sc}}?\s?[-+]?({_GROUPED}|\d+([.,]\d+)?|[.,]\d+)([eE][-+]?\d+)?\s?[\p{{Sc}}%]?\)?$"
_PLAIN = r"^[-+]?[0-9]+(\.[0-9]+)?$"
# Other cells are few if they are a small share, or the same few words. Tickets and postal codes are neither.
_FEW_SHARE = 0.05
_FEW_WORDS = 10


def first_odd_cell(text: Column, options: TextOptions, context: Context) -> int | None:
    """If the cells are numbers but for a few, or but for their signs, the first row that has no plain number."""
    amounts = others = start = 0
    first, distinct = None, set[str]()
    for rows in context.blocks(context.reader(text)):
        column = cells.without_missing(to_arrow(rows), options.missing)
        is_amount = pc.match_substring_regex(column, _AMOUNT)
        words = column.filter(pc.invert(is_amount))
        amounts, others = amounts + is_amount.true_count, others + len(words)
        distinct.update(pc.unique(words)[: _FEW_WORDS + 1].to_pylist() if len(distinct) <= _FEW_WORDS else ())
        if 2 * others > text.shape[0]:
            return None
        odd = np.flatnonzero(pc.invert(pc.match_substring_regex(column, _PLAIN)).fill_null(False))
        if first is None and len(odd):
            first = start + int(odd[0])
        start += len(rows)
    few = others <= _FEW_SHARE * (amounts + others) or (others <= amounts and len(distinct) <= _FEW_WORDS)
    return first if few else None
