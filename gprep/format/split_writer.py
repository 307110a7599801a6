"""Writing splits: lists of nodes or graphs, and links block by block."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from msgspec import structs

from gprep.format.draft import Draft
from gprep.format.manifest import Column
from gprep.format.paths import slug, split_path
from gprep.format.writer import ColumnWriter
from gprep.model.names import SIDES, EdgeType
from gprep.model.packed import Encoding, Packed, pack
from gprep.model.splits import NEGATIVE, PAIRS, Ends, Links, Split


def put_members(draft: Draft, scheme: str, name: str, group: str | None, ids: np.ndarray) -> Split[Column]:
    """A split of the nodes of one type, or of graphs if `group` is None."""
    empty: Split[Column] = Split(scheme=scheme, name=name)
    return empty.with_members(group, draft.put_split(scheme, name, group, ids))


class LinkWriter:
    """Writes links whose arrays have the encodings in `like`. Ends, negatives and attributes may come separately."""

    def __init__(self, draft: Draft, scheme: str, name: str, like: Links[Encoding]) -> None:
        self._like, stem = like, split_path(scheme, name, None)
        self._arrays = {role: ColumnWriter(draft.folder, f"{stem}.links/{role}", e) for role, e in like.arrays.items()}
        self._attributes = {key: attribute_writer(draft, scheme, name, key, e) for key, e in like.attributes.items()}

    @classmethod
    def of_type(
        cls,
        draft: Draft,
        scheme: str,
        name: str,
        edge_type: EdgeType,
        attributes: Mapping[str, Encoding],
        directed: bool,
        negatives: int = 0,
    ) -> Self:
        """For links of one type, with so many pairs as negatives for each.

        They are stored as users get them, so that `ds.splits` can map them: as pairs within a node type, and by their
        ends between two.
        """
        shapes: dict[str, tuple[int, ...]] = {PAIRS: (2,), NEGATIVE + PAIRS: (2,)}
        if edge_type[0] != edge_type[2]:
            shapes = {"src": (), "dst": (), NEGATIVE + "src": (negatives,), NEGATIVE + "dst": (negatives,)}
        arrays = {
            role: Encoding("dense", "int64", shape)
            for role, shape in shapes.items()
            if negatives or not role.startswith(NEGATIVE)
        }
        like = Links(
            type=edge_type,
            count=0,
            arrays=arrays,
            negatives="pairs" if negatives else None,
            attributes=dict(attributes),
            directed=directed,
        )
        return cls(draft, scheme, name, like)

    @property
    def count(self) -> int:
        return self._arrays[PAIRS if PAIRS in self._arrays else "src"].rows

    def append_ends(self, ends: Ends) -> None:
        for prefix in ("", NEGATIVE):
            found = {prefix + side: ends[prefix + side] for side in SIDES if prefix + side in ends}
            if found and prefix + PAIRS in self._arrays:
                found = {prefix + PAIRS: np.stack(list(found.values()), axis=-1).reshape(-1, 2)}
            for role, ids in found.items():
                if len(ids):
                    writer = self._arrays[role]
                    writer.append(pack(ids.reshape(len(ids), *writer.encoding.shape)))

    def append_types(self, types: Mapping[str, Packed]) -> None:
        for role, rows in types.items():
            self._arrays[role].append(rows)

    def append_attributes(self, attributes: Mapping[str, Packed]) -> None:
        for name, rows in attributes.items():
            self._attributes[name].append(rows)

    def close(self) -> Links[Column]:
        writers = structs.replace(self._like, count=self.count, arrays=self._arrays, attributes=self._attributes)
        return writers.map(ColumnWriter.close)  # type: ignore[arg-type]


def attribute_writer(draft: Draft, scheme: str, name: str, attribute: str, encoding: Encoding) -> ColumnWriter:
    return ColumnWriter(draft.folder, f"{split_path(scheme, name, None)}.attributes/{slug(attribute)}", encoding)
