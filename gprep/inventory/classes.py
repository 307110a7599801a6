"""Labels as classes: their balance in each split, and how often an edge stays within one."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader
from gprep.format.manifest import Span
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import row_ids, spans
from gprep.ops.choosing import width_of
from gprep.ops.filtering import EDGE_BYTES
from gprep.ops.labels import label_blocks, labelled

# With more values than this, labels are quantities or names rather than classes.
MAX_CLASSES = 1000
_UNLABELLED = -1


class Classes(NamedTuple):
    """`codes` has each row's place among `names`, or -1."""

    names: list[str]
    codes: np.ndarray


def find_classes(column: ColumnReader, engine: Engine) -> Classes | None:
    """None unless each row has one label, and they are a few whole numbers or words."""
    if width_of(column) != 1 or column.encoding.kind == "string_list":
        return None
    known, blocks = labelled(column, engine), label_blocks(column, engine)

    def present(span: Span) -> np.ndarray:
        return np.asarray(column.rows(*span)).reshape(-1)[known[slice(*span)]]

    values = np.zeros(0, column.dtype)
    for span in blocks:
        values = np.union1d(values, present(span))
        if len(values) > MAX_CLASSES or (values.dtype.kind == "f" and (values != np.rint(values)).any()):
            return None
    codes = np.full(len(column), _UNLABELLED, np.int16)
    for span in blocks:
        codes[slice(*span)][known[slice(*span)]] = np.searchsorted(values, present(span))
    if categories := column.encoding.categories:
        return Classes([categories[value] for value in values], codes)
    return Classes([f"{value:.0f}" if isinstance(value, float) else str(value) for value in values.tolist()], codes)


def class_balance(snapshot: Snapshot, group: str | None, classes: Classes, engine: Engine) -> list[dict[str, Any]]:
    """The size of each class among all rows, and in each split of the default scheme."""
    count, step = len(classes.codes), engine.block_rows(8)

    def tally(name: str, blocks: Any) -> dict[str, Any]:
        sizes = np.zeros(len(classes.names) + 1, np.int64)
        for codes in blocks:
            sizes += np.bincount(codes - _UNLABELLED, minlength=len(sizes))
        return {"name": name, "unlabelled": int(sizes[0]), "counts": sizes[1:].tolist()}

    found = [tally("all", (classes.codes[slice(*span)] for span in spans(count, step)))]
    for name, split in snapshot.manifest.default_scheme().items():
        if (column := split.members(group)) is not None:
            ids = snapshot.column(column)
            found.append(tally(name, (classes.codes[row_ids(ids.rows(*s), count)] for s in spans(len(ids), step))))
    return found


def homophily(edges: EdgeReader, classes: Classes, engine: Engine) -> float | None:
    """Of the edges between labelled nodes, the share within one class. None if there are none."""
    blocks = spans(edges.count, engine.block_rows(EDGE_BYTES))
    counts = list(engine.map(partial(_agreement, edges, classes.codes), blocks, local=True))
    total = sum(among for _, among in counts)
    return sum(same for same, _ in counts) / total if total else None


def _agreement(edges: EdgeReader, codes: np.ndarray, span: Span) -> tuple[int, int]:
    src, dst = (codes.take(ids) for ids in edges.read(*span).values())
    both = (src != _UNLABELLED) & (dst != _UNLABELLED)
    return int(np.count_nonzero(both & (src == dst))), int(np.count_nonzero(both))
