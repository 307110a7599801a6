"""Names that differ as text but that a person would take for one, or for none."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from gprep.readers.problems import quoted

_BLANK = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None"}


def placeholders(names: np.ndarray, file: str) -> list[str]:
    """A warning, if a name is one that programs write for a missing value."""
    found = " and ".join(map(quoted, sorted(_BLANK.intersection(names))))
    return [f"{file}: took {found} for a node's id. If that marks a missing id, remove those rows."] if found else []


def lookalikes(names: Sequence[str] | np.ndarray, file: str, what: str) -> list[str]:
    """A warning, if some of these distinct names differ only in case, spacing, a final point or Unicode form."""
    hashes = np.fromiter((hash(_plain(name)) for name in names), np.int64, len(names))
    order = np.argsort(hashes, kind="stable")
    repeats = np.flatnonzero(np.diff(hashes[order]) == 0)
    if not repeats.size:
        return []
    # The earliest pair, since Python's hashes, and so their order, change from run to run.
    earliest = repeats[order[repeats].argmin()]
    pair = [names[index] for index in order[earliest : earliest + 2]]
    same = len({unicodedata.normalize("NFC", name) for name in pair}) == 1
    shown = " and ".join(map(ascii if same else quoted, pair))
    total = f" ({len(repeats):,} such pairs in all)" if len(repeats) > 1 else ""
    return [f"{file}: {shown} look alike{total}, but are kept as two {what}. If they are one, spell them the same."]


def _plain(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
