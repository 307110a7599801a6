"""Opening an index: the dataset's own, or else one that is built at first use."""

import tempfile
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.draft import Draft
from gprep.format.folder import Folder
from gprep.format.manifest import Index
from gprep.format.reader import ArrayReader
from gprep.format.snapshot import Snapshot
from gprep.ops.indexes import TimeOrder, WeightSums


class OpenIndex(NamedTuple):
    """The readers' files are mapped already, and may be gone."""

    readers: dict[str, ArrayReader]
    late: bool


_opened: WeakKeyDictionary[Snapshot, dict[str, OpenIndex]] = WeakKeyDictionary()


def open_index(snapshot: Snapshot, wanted: TimeOrder | WeightSums) -> OpenIndex:
    if (stored := snapshot.manifest.indexes.get(wanted.key)) is not None:
        return _open(snapshot.folder, stored, wanted)
    built = _opened.setdefault(snapshot, _built_for(snapshot.manifest.checksum))
    if wanted.key not in built:
        built[wanted.key] = _build(snapshot, wanted)
    return built[wanted.key]


def mapped(reader: ArrayReader) -> np.ndarray:
    """An index's array, which is never cut into shards."""
    return reader.mapped(reader.parts[0])


@lru_cache(maxsize=2)
def _built_for(checksum: str) -> dict[str, OpenIndex]:
    """An open dataset keeps its indexes. So do the latest two, since a call with a path opens its dataset anew."""
    return {}


def _build(snapshot: Snapshot, wanted: TimeOrder | WeightSums) -> OpenIndex:
    """In temporary files, which last as long as their mappings. The kernel can then page the index out."""
    with tempfile.TemporaryDirectory(prefix="gprep-index-", ignore_cleanup_errors=True) as name, Engine() as engine:
        engine.scratch = folder = Path(name)
        draft = Draft(folder, folder)
        if isinstance(wanted, WeightSums) and wanted.order is not None:
            index = wanted.write(draft, engine, mapped(open_index(snapshot, wanted.order).readers["edges"]))
        else:
            index = wanted.write(draft, engine)
        return _open(Folder(folder), index, wanted)


def _open(folder: Folder, index: Index, wanted: TimeOrder | WeightSums) -> OpenIndex:
    count = sum(part.count for part in wanted.parts)
    readers = {name: ArrayReader(folder, array) for name, array in index.arrays.items()}
    for reader in readers.values():
        if mapped(reader).shape != (count,):
            raise reader.damaged(f"it does not have a value for each of the {count:,} edges")
    return OpenIndex(readers, index.late)
