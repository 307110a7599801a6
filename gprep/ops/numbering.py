"""A change of one node type's ids."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gprep.format.draft import Draft
from gprep.format.reader import ArrayReader
from gprep.model.indexing import index_dtype, spans

DROPPED = -1
_BLOCK = 1 << 20


@dataclass(frozen=True)
class Renumbering:
    """The old id for each new one, and the new id, or DROPPED, for each old one. On disk, for a cluster's tasks."""

    old_ids: ArrayReader
    new_ids: ArrayReader

    @classmethod
    def of(cls, old_ids: np.ndarray, count: int, node_type: str, draft: Draft) -> Self:
        """Of `count` nodes, keep the distinct `old_ids`, in that order."""
        new_ids = np.full(count, DROPPED, index_dtype(count))
        for start, stop in spans(len(old_ids), _BLOCK):
            new_ids[old_ids[start:stop]] = np.arange(start, stop)
        temporary, readers = draft.temporary("renumbering"), []
        for name, ids in (("old", old_ids), ("new", new_ids)):
            writer = temporary.array(node_type, name, new_ids.dtype)
            writer.append(ids)
            readers.append(temporary.reader(writer.close()))
        return cls(*readers)

    @property
    def drops(self) -> bool:
        return len(self.old_ids) < len(self.new_ids)
