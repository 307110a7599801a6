"""Splits that follow their nodes to new ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.errors import DamagedError
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.manifest import Column, Span
from gprep.format.snapshot import Snapshot
from gprep.format.split_fields import fields_of
from gprep.format.split_writer import LinkWriter
from gprep.model.indexing import offsets_of, spans
from gprep.model.names import SIDES, Side
from gprep.model.packed import pack
from gprep.model.splits import NEGATIVE, TYPE_ARRAYS, Ends, Links, Split
from gprep.ops.links.redraw import Lacking, Nodes, redraw
from gprep.ops.links.stored import end_firsts, first_ids, keys_of_edges, keys_of_links, link_blocks
from gprep.ops.numbering import DROPPED, Renumbering
from gprep.ops.split_ids import wrong_split_ids
from gprep.units import counted

# Both ends of a negative, as read, renumbered and redrawn, with their masks.
_PAIR_BYTES = 64


def renumber_splits(
    snapshot: Snapshot, renumberings: dict[str, Renumbering], draft: Draft, engine: Engine
) -> tuple[Split[Column], ...]:
    """A link goes if one of its ends does. If it stays, it keeps its number of negatives."""
    follower = _Follower(snapshot, renumberings, draft, engine)
    return tuple(map(follower.split, snapshot.manifest.splits))


@dataclass
class _Block:
    """The new `ends` of the links at `kept` in a `span`, and those of their negatives."""

    span: Span
    kept: np.ndarray
    ends: Ends


class _Follower:
    def __init__(self, snapshot: Snapshot, renumberings: dict[str, Renumbering], draft: Draft, engine: Engine) -> None:
        self._snapshot, self._renumberings, self._draft, self._engine = snapshot, renumberings, draft, engine
        self._drops = any(renumbering.drops for renumbering in renumberings.values())
        self._counts = {name: len(renumbering.old_ids) for name, renumbering in renumberings.items()}
        self._firsts = dict(zip(self._counts, offsets_of(list(self._counts.values())).tolist(), strict=False))

    def split(self, split: Split[Column]) -> Split[Column]:
        manifest = self._snapshot.manifest
        fields = fields_of(split, manifest)
        for field in fields:
            if wrong := next(wrong_split_ids(field, fields, manifest, self._snapshot.column, self._engine), None):
                raise DamagedError(f"The split {field.label} is damaged in row {wrong[0]}: {wrong[2]}")
        nodes = {node_type: self._members(split, node_type) for node_type in split.nodes}
        return structs.replace(split, nodes=nodes, links=split.links and self._links(split, split.links))

    def _members(self, split: Split[Column], node_type: str) -> Column:
        old = self._snapshot.column(split.nodes[node_type])
        writer = self._draft.split_column(split.scheme, split.name, node_type, old.encoding)
        for span in spans(len(old), self._engine.block_rows(old.row_bytes)):
            ids = self._renumberings[node_type].new_ids.take(np.asarray(old.rows(*span)))
            writer.append(pack(ids[ids != DROPPED]))
        return writer.close()

    def _links(self, split: Split[Column], links: Links[Column]) -> Links[Column]:
        # Where every link stays, so do the files of all but the ids.
        ids = {role: column for role, column in links.arrays.items() if role not in TYPE_ARRAYS}
        changing = links if self._drops else structs.replace(links, arrays=ids, attributes={})
        writer = LinkWriter(self._draft, split.scheme, split.name, changing.map(lambda column: column.encoding))
        readers, lost = links.map(self._snapshot.column), 0
        for blocks in self._turns(readers):
            if self._drops and links.negatives in ("pairs", "ends"):
                lost += self._redraw(readers, blocks)
            for block in blocks:
                writer.append_ends(block.ends)
                if self._drops:
                    types = {role: column for role, column in readers.arrays.items() if role in TYPE_ARRAYS}
                    writer.append_types({role: c.read(*block.span).take(block.kept) for role, c in types.items()})
                    writer.append_attributes(
                        {name: c.read(*block.span).take(block.kept) for name, c in readers.attributes.items()}
                    )
        if (shared := readers.shared_negatives()) is not None:
            for span in link_blocks(shared, self._engine):
                writer.append_ends({NEGATIVE + side: ids for side, ids in self._block(shared, span).ends.items()})
        if lost:
            self._draft.warnings.append(
                f"The split {split.label} loses {counted(lost, 'link')} for which no negative is left among the nodes."
            )
        new = writer.close()
        return structs.replace(new, arrays=links.arrays | new.arrays, attributes=links.attributes | new.attributes)

    def _turns(self, links: Links[ColumnReader]) -> Iterator[list[_Block]]:
        """As many blocks at a time as fit, since drawing negatives for them reads all edges."""
        blocks = link_blocks(links, self._engine, _PAIR_BYTES)
        at_once = max(1, self._engine.budget // 4 // self._engine.block_bytes) if links.negatives and self._drops else 1
        for start, stop in spans(len(blocks), at_once):
            yield [self._block(links, span) for span in blocks[start:stop]]

    def _block(self, links: Links[ColumnReader], span: Span) -> _Block:
        rows = slice(*span)
        old, new = links.ends(rows) | links.negative_ends(rows), {}
        for name, ids in old.items():
            new[name] = np.empty_like(ids)
            for node_type, own in links.node_types(_side(name), rows).items():
                chosen = ids[own]
                new[name][own] = self._renumberings[node_type].new_ids.take(chosen.reshape(-1)).reshape(chosen.shape)
        kept = np.flatnonzero(np.all([new[side][:, 0] != DROPPED for side in SIDES if side in new], axis=0))
        return _Block(span, kept, {name: ids[kept] for name, ids in new.items()} if self._drops else new)

    def _redraw(self, links: Links[ColumnReader], blocks: list[_Block]) -> int:
        """Replace the negatives that lost a node. Returns how many links had to go, for want of any."""
        drawn: list[tuple[Side, ...]] = [SIDES]
        if links.negatives == "ends":
            drawn = [(side,) for side in SIDES if NEGATIVE + side in links.arrays]
        lacking = [[self._lacking(links, block, sides) for sides in drawn] for block in blocks]
        redraw([each for group in lacking for each in group], self._nodes, self._engine)
        lost = 0
        for block, group in zip(blocks, lacking, strict=True):
            whole = np.ones(len(block.kept), bool)
            for each in group:
                whole &= ((each.src != DROPPED) & (each.dst != DROPPED)).all(axis=1)
                for side, (first, _) in each.ranges.items():
                    block.ends[NEGATIVE + side] = getattr(each, side) - first[:, None]
            block.kept, block.ends = block.kept[whole], {name: ids[whole] for name, ids in block.ends.items()}
            lost += int(np.count_nonzero(~whole))
        return lost

    def _lacking(self, links: Links[ColumnReader], block: _Block, drawn: tuple[Side, ...]) -> Lacking:
        ends, ranges = [], {}
        for side in SIDES:
            first = end_firsts(links, side, block.span, self._firsts)[block.kept]
            ids = block.ends[NEGATIVE + side if side in drawn else side]
            shape = block.ends[NEGATIVE + drawn[0]].shape
            ends.append(np.broadcast_to(np.where(ids == DROPPED, DROPPED, ids + first), shape).copy())
            if side in drawn:
                ranges[side] = first[:, 0], end_firsts(links, side, block.span, self._counts)[block.kept, 0]
        return Lacking(block.span[0] + block.kept, ends[0], ends[1], ranges)

    @cached_property
    def _nodes(self) -> Nodes:
        snapshot, engine, firsts = self._snapshot, self._engine, first_ids(self._snapshot.manifest)
        old_ids = [
            np.add(each.old_ids.read(), firsts[name], dtype=np.int64) for name, each in self._renumberings.items()
        ]
        splits = [split.links for split in snapshot.manifest.splits if split.links]
        of_links = [edges for edges in snapshot.manifest.edges if any(links.may_be(edges.type) for links in splits)]
        known = [keys for edges in of_links for keys in keys_of_edges(snapshot, edges, engine, unordered=True)]
        known += [keys for links in splits for keys in keys_of_links(snapshot, links, engine, unordered=True)]
        return Nodes(np.concatenate(old_ids), known)


def _side(name: str) -> Side:
    return "src" if name.endswith("src") else "dst"
