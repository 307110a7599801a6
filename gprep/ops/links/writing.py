"""Storing links in OGB's shapes: `edge` within one node type, and `head` and `tail` between two."""

from collections.abc import Mapping

import numpy as np

from gprep.format.draft import Draft
from gprep.format.manifest import Ids, Manifest, Split
from gprep.format.writer import ColumnWriter
from gprep.model.names import EdgeType
from gprep.model.packed import Encoding, Packed, pack
from gprep.model.splits import EDGE_TYPE, LINK_FIELDS

_NO_IDS = Ids(space="none")
_TEXT = Encoding("string", "object")
_RESERVED = (*LINK_FIELDS, "head_type", "tail_type", EDGE_TYPE)


class LinkWriter:
    """One split's links, with their attributes, and `negatives` pairs for each."""

    def __init__(
        self,
        draft: Draft,
        manifest: Manifest,
        names: tuple[str, str],
        edge_type: EdgeType,
        attributes: Mapping[str, Encoding],
        negatives: int,
    ) -> None:
        self.count, self._draft, self._names, self._negatives = 0, draft, names, negatives
        self._fields: dict[str, tuple[Ids, ColumnWriter]] = {}
        head, relation, tail = edge_type
        self._paired = head == tail
        ends: dict[str, tuple[str, tuple[int, ...]]]
        if self._paired:
            ends = {"edge": (head, (2,)), "edge_neg": (head, (2,))}
            self._constants = {EDGE_TYPE: relation} if len(manifest.edges) > 1 else {}
        else:
            ends = {"head": (head, ()), "tail": (tail, ())}
            ends |= {"head_neg": (head, (negatives,)), "tail_neg": (tail, (negatives,))}
            self._constants = {"head_type": head, "tail_type": tail, EDGE_TYPE: relation}
        for field, (node_type, shape) in ends.items():
            if negatives or not field.endswith("_neg"):
                self._add(field, Ids(space="nodes", node_type=node_type), Encoding("dense", "int64", shape))
        for field in self._constants:
            self._add(field, _NO_IDS, _TEXT)
        self._renamed = {}
        for name, encoding in attributes.items():
            field = name
            while field in (*_RESERVED, *manifest.nodes, *self._fields):
                field += "_"
            self._renamed[name] = field
            self._add(field, _NO_IDS, encoding)

    def append(self, pairs: np.ndarray, attributes: Mapping[str, Packed]) -> None:
        rows = {"edge": pack(pairs)} if self._paired else {"head": pack(pairs[:, 0]), "tail": pack(pairs[:, 1])}
        rows |= {field: _repeated(text, len(pairs)) for field, text in self._constants.items()}
        self._write(rows | {self._renamed[name]: values for name, values in attributes.items()})
        self.count += len(pairs)

    def append_negatives(self, pairs: np.ndarray) -> None:
        """All those of some links."""
        if self._paired:
            self._write({"edge_neg": pack(pairs)})
        else:
            heads, tails = pairs.T.reshape(2, -1, self._negatives)
            self._write({"head_neg": pack(heads), "tail_neg": pack(tails)})

    def close(self) -> list[Split]:
        scheme, name = self._names
        return [
            Split(scheme=scheme, name=name, field=field, ids=ids, column=writer.close())
            for field, (ids, writer) in self._fields.items()
        ]

    def _add(self, field: str, ids: Ids, encoding: Encoding) -> None:
        self._fields[field] = ids, self._draft.split_column(*self._names, field, encoding)

    def _write(self, fields: Mapping[str, Packed]) -> None:
        for field, rows in fields.items():
            self._fields[field][1].append(rows)


def _repeated(text: str, count: int) -> Packed:
    data = np.frombuffer(text.encode(), np.uint8)
    return Packed(_TEXT, {"bytes": np.tile(data, count)}, np.arange(count + 1) * len(data))
