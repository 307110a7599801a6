"""Names that differ as text but that a person would take for one, or for none."""

import shlex
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gprep.columns.context import Context
from gprep.columns.relabel.space import IdSpace
from gprep.errors import DataError
from gprep.format.manifest import Column
from gprep.readers.buffers import from_strings, to_arrow, to_packed
from gprep.readers.missing import MISSING
from gprep.readers.problems import quoted


def refuse_placeholders(names: Column, first: int, file: str, context: Context) -> None:
    """Refuse a name, from row `first` on, that programs write for a missing value: it might become a false hub.

    Among codes of countries or airports, NA and NAN are codes too.
    """
    words: list[str] = []
    longest, start = max(map(len, MISSING)), 0
    for rows in context.blocks(context.reader(names)):
        short = np.flatnonzero(np.diff(np.asarray(rows.offsets)) <= longest)
        if (short := short[short + start >= first]).size:
            block = to_arrow(rows.take(short))
            words += block.filter(pc.is_in(block, from_strings(MISSING))).to_pylist()
        start += len(rows)
    words = sorted(word for word in words if not (word in ("NA", "NAN") and _are_codes(names, len(word), context)))
    if words:
        raise DataError(
            f"{file}: {' and '.join(map(quoted, words))} may be a node's id, or mark a missing one. To keep it, pass "
            f"`--na ''`. To leave those edges out, pass `--na {shlex.quote(','.join(words))} --missing-nodes drop`."
        )


def _are_codes(names: Column, length: int, context: Context) -> bool:
    blocks = map(to_arrow, context.blocks(context.reader(names)))
    codes = sum(pc.match_substring_regex(block, f"^[A-Z]{{{length}}}$").true_count for block in blocks)
    return 2 * codes > names.shape[0]


def lookalikes(names: Column, file: str, what: str, context: Context) -> list[str]:
    """A warning, if some of these distinct names differ only in case, spacing, a final point or Unicode form."""
    reader = context.reader(names)
    if _cannot_be_alike(names, context):
        return []
    space = IdSpace(True, context.engine.budget / 3, context)
    for block in context.engine.map(_plain_block, map(to_arrow, context.blocks(reader)), local=True):
        space.enlist(block)
    if not (repeats := space.all_repeats()).count:
        return []
    pair = np.asarray(reader.rows_at(np.array([repeats.earlier, repeats.row]))).tolist()
    same = len({unicodedata.normalize("NFC", name) for name in pair}) == 1
    shown = " and ".join(map(ascii if same else quoted, pair))
    total = f" ({repeats.count:,} such pairs in all)" if repeats.count > 1 else ""
    return [f"{file}: {shown} look alike{total}, but are kept as two {what}. If they are one, spell them the same."]


def _cannot_be_alike(names: Column, context: Context) -> bool:
    """Whether the bytes alone show it, as they do for most ids that a program made."""
    lower = upper = False
    for rows in context.blocks(context.reader(names)):
        text, ends = rows.arrays["bytes"], np.asarray(rows.offsets)[1:]
        if len(text) and (_is_odd(text).any() or (text[ends - 1] == ord(".")).any()):
            return False
        lower = lower or bool(((text >= ord("a")) & (text <= ord("z"))).any())
        upper = upper or bool(((text >= ord("A")) & (text <= ord("Z"))).any())
    return not (lower and upper)


def _is_odd(text: np.ndarray) -> np.ndarray:
    """The bytes that are blank, or no ASCII."""
    return (text <= ord(" ")) | (text > ord("~"))


def _plain_block(names: pa.Array) -> pa.Array:
    rows, plain = to_packed(names), pc.ascii_rtrim(pc.ascii_lower(names), ".")
    odd = np.zeros(len(names), bool)
    odd[np.searchsorted(np.asarray(rows.offsets), np.flatnonzero(_is_odd(rows.arrays["bytes"])), "right") - 1] = True
    if not odd.any():
        return plain
    return pc.replace_with_mask(plain, odd, pa.array(map(_plain, names.filter(odd).to_pylist()), plain.type))


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
