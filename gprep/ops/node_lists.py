"""Finding the nodes that a user's file lists."""

import csv
import re
from pathlib import Path

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.model.names import ORIGINAL_ID
from gprep.ops.labels import label_blocks

_INTEGER = re.compile(r"[-+]?[0-9]{1,20}")


def listed_nodes(path: Path, snapshot: Snapshot, node_type: str, engine: Engine) -> np.ndarray:
    """A mask of the nodes whose original ids are in a text file, one on each line."""
    count, originals = snapshot.manifest.nodes[node_type].count, snapshot.columns[node_type].get(ORIGINAL_ID)
    lines = _read(path, numbers=originals is None or originals.dtype != np.dtype(object))
    mask, missing = np.zeros(count, bool), dict(lines)
    for start, stop in spans(count, engine.block_rows(64)) if originals is None else label_blocks(originals, engine):
        ids = (
            list(range(start, stop)) if originals is None else np.asarray(originals.rows(start, stop)).ravel().tolist()
        )
        mask[start:stop] = np.fromiter(map(lines.__contains__, ids), bool, len(ids))
        for at in np.flatnonzero(mask[start:stop]):
            missing.pop(ids[at], None)
    for name, line in missing.items():
        hint = " If that line is a header, remove it." if line == 1 else ""
        raise DataError(
            f"{path}, line {line}: there is no {node_type} with the id {name!r}. Unknown ids: {len(missing):,}.{hint}"
        )
    return mask


def _read(path: Path, numbers: bool) -> dict[int | str, int]:
    """Each id, with the line that it is first on."""
    lines: dict[int | str, int] = {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file)
            for row in rows:
                cells = [cell.strip() for cell in row if cell.strip()]
                if len(cells) > 1:
                    raise DataError(f"{path}, line {rows.line_num}: it has {len(cells)} columns; expected one id.")
                for cell in cells:
                    lines.setdefault(int(cell) if numbers and _INTEGER.fullmatch(cell) else cell, rows.line_num)
    except (UnicodeDecodeError, csv.Error) as error:
        raise DataError(f"{path} is not UTF-8 text with one id on each line: {error}.") from error
    if not lines:
        raise DataError(f"{path} lists no nodes.")
    return lines
