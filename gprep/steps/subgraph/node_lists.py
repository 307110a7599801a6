"""Finding the nodes that a user's file lists."""

import csv
import re
from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.snapshot import Snapshot
from gprep.ops.lookup import matching_rows, original_ids

_INTEGER = re.compile(r"[-+]?[0-9]{1,20}")


def listed_nodes(path: Path, snapshot: Snapshot, node_type: str, engine: Engine) -> np.ndarray:
    """A mask of the nodes whose original ids are in a text file, one on each line."""
    count, originals = snapshot.manifest.nodes[node_type].count, original_ids(snapshot, node_type)
    dtype = np.dtype(np.int64) if originals is None else originals.dtype
    lines = _read(path, numbers=dtype.kind != "O")
    mask = np.zeros(count, bool)
    if originals is None:
        found: list[Any] = [name for name in lines if isinstance(name, int) and 0 <= name < count]
        mask[found] = True
    else:
        possible = _possible(lines, dtype)
        is_found = np.zeros(len(possible), bool)
        for rows, places in matching_rows(pa.array(np.array(possible, dtype)), originals, engine.block_bytes):
            mask[rows], is_found[places] = True, True
        found = list(compress(possible, is_found))
    if len(found) < len(lines):
        name = min(lines.keys() - set(found), key=lines.__getitem__)
        hint = " If that line is a header, remove it." if lines[name] == 1 else ""
        raise DataError(
            f"{path}, line {lines[name]}: there is no {node_type} with the id {name!r}. "
            f"Unknown ids: {len(lines) - len(found):,}.{hint}"
        )
    return mask


def _possible(ids: Iterable[int | str], dtype: np.dtype) -> list[int | str]:
    """Those that a column of this dtype can hold exactly."""
    if dtype.kind == "O":
        return list(ids)
    if dtype.kind == "f":
        high = 2 ** (np.finfo(dtype).nmant + 1)
        low = -high
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return [name for name in ids if isinstance(name, int) and low <= name <= high]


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
