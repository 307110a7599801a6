"""The links of stored splits, in any of OGB's shapes, as pairs of ids that count through all node types."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gprep.engine.engine import Engine
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.manifest import Manifest, Span, Split
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import offsets_of
from gprep.model.names import EdgeType
from gprep.model.splits import EDGE_TYPE
from gprep.model.values import Values
from gprep.ops.choosing import width_of

Fields = Mapping[str | None, Split]

_ENDS = (("source_node", "target_node"), ("head", "tail"))
# A pair's ends and key, and the Python string that may name a node type.
_PAIR_BYTES = 32
_NAME_BYTES = 100


def first_ids(manifest: Manifest) -> dict[str, int]:
    """Where each node type starts, when ids count through all of them."""
    starts = offsets_of([nodes.count for nodes in manifest.nodes.values()])
    return dict(zip(manifest.nodes, starts.tolist(), strict=False))


@dataclass(frozen=True)
class _End:
    """`types` is the node type, or a column that names each row's. `place` picks one column of `ids`."""

    ids: ColumnReader
    types: str | ColumnReader
    firsts: Mapping[str, int]
    place: slice = field(default_factory=lambda: slice(None))

    def read(self, span: Span) -> np.ndarray:
        ids = np.asarray(self.ids.rows(*span), np.int64).reshape(span[1] - span[0], -1)[:, self.place]
        if isinstance(self.types, str):
            return ids + self.firsts[self.types]
        return ids + np.array([self.firsts[name] for name in np.asarray(self.types.rows(*span))])[:, None]


@dataclass(frozen=True)
class Pairs:
    """One pair in each row, or several. `attributes` go by the names that the edges have for them."""

    src: _End
    dst: _End
    attributes: Mapping[str, ColumnReader] = field(default_factory=dict)

    def blocks(self, engine: Engine) -> list[Span]:
        width = max(width_of(self.src.ids), width_of(self.dst.ids))
        row_bytes = _PAIR_BYTES * width + (0 if isinstance(self.src.types, str) else _NAME_BYTES)
        return list(row_blocks(self.attributes.values(), len(self.src.ids), engine.block_bytes, row_bytes))

    def read(self, span: Span) -> tuple[np.ndarray, np.ndarray, list[Values]]:
        src, dst = np.broadcast_arrays(self.src.read(span), self.dst.read(span))
        values = [
            np.repeat(np.asarray(column.rows(*span)), src.shape[1], axis=0) for column in self.attributes.values()
        ]
        return src.flatten(), dst.flatten(), list(values)

    def having(self, names: tuple[str, ...]) -> "Pairs":
        return replace(self, attributes={name: self.attributes[name] for name in names})


@dataclass(frozen=True)
class StoredLinks:
    """`unordered` says that a link and its reverse are one, which they are not in OGB's directed shapes."""

    scheme: str
    name: str
    positives: Pairs
    negatives: list[Pairs]
    unordered: bool
    relation: str | None

    def is_of(self, edge_type: EdgeType) -> bool:
        """Whether its links may be edges of this type."""
        ends = zip((self.positives.src.types, self.positives.dst.types), edge_type[::2], strict=True)
        return self.relation in (None, edge_type[1]) and all(
            ours == theirs for ours, theirs in ends if isinstance(ours, str)
        )


def stored_links(snapshot: Snapshot) -> list[StoredLinks]:
    """Each split that has links."""
    splits: dict[tuple[str, str], dict[str | None, Split]] = {}
    for split in snapshot.manifest.splits:
        if split.column.shape[0]:
            splits.setdefault((split.scheme, split.name), {})[split.field] = split
    found = (_links(snapshot, *names, fields) for names, fields in splits.items())
    return [links for links in found if links is not None]


def _links(snapshot: Snapshot, scheme: str, name: str, fields: Fields) -> StoredLinks | None:
    ends = {key: end for key, split in fields.items() if key and (end := _end(snapshot, split, fields))}
    relation = None
    if EDGE_TYPE in fields and fields[EDGE_TYPE].column.kind == "string":
        relation = str(snapshot.column(fields[EDGE_TYPE].column).rows(0, 1)[0])
    pairs = {
        key: Pairs(replace(end, place=slice(1)), replace(end, place=slice(1, 2)))
        for key, end in ends.items()
        if key in ("edge", "edge_neg") and end.ids.shape[1:] == (2,)
    }
    for src, dst in _ENDS:
        names = {"edge": (src, dst), "head_neg": (f"{src}_neg", dst), "tail_neg": (src, f"{dst}_neg")}
        if relation is not None:
            names = {"edge": (src, dst), "edge_neg": (f"{src}_neg", f"{dst}_neg")}
        for key, (first, second) in names.items():
            if first in ends and second in ends and _match(ends[first].ids, ends[second].ids):
                pairs.setdefault(key, Pairs(ends[first], ends[second]))
    if "edge" not in pairs:
        return None
    attributes = {
        "reltype" if key == "relation" else key: snapshot.column(split.column)
        for key, split in fields.items()
        if key and key not in ends and split.column.shape[0] == len(pairs["edge"].src.ids)
    }
    positives = replace(pairs.pop("edge"), attributes=attributes)
    # A negative that replaces one end of a link is false under that link's relation alone.
    shared = {key: column for key, column in attributes.items() if key == "reltype"}
    negatives = [each if key == "edge_neg" else replace(each, attributes=shared) for key, each in pairs.items()]
    return StoredLinks(scheme, name, positives, negatives, "edge" in ends or relation is not None, relation)


def _end(snapshot: Snapshot, split: Split, fields: Fields) -> _End | None:
    if split.ids is None or split.ids.space != "nodes":
        return None
    types = split.ids.node_type or snapshot.column(fields[split.ids.type_field].column)
    return _End(snapshot.column(split.column), types, first_ids(snapshot.manifest))


def _match(src: ColumnReader, dst: ColumnReader) -> bool:
    widths = {width_of(src), width_of(dst)}
    return len(src) == len(dst) and 0 not in widths and len(widths - {1}) <= 1
