"""Splits and tasks that follow their nodes to new ids."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from gprep.engine.engine import Engine
from gprep.errors import DamagedError
from gprep.format.column import ColumnReader, row_blocks
from gprep.format.draft import Draft
from gprep.format.manifest import ID, Column, NodeTask, Span
from gprep.format.paths import split_path, task_path
from gprep.format.snapshot import Snapshot
from gprep.format.split_fields import fields_of
from gprep.format.split_writer import LinkWriter
from gprep.format.writer import ColumnWriter
from gprep.model.indexing import spans
from gprep.model.names import SIDES, Side
from gprep.model.packed import pack
from gprep.model.splits import NEGATIVE, TRAIN, TYPE_ARRAYS, Ends, Links, Split
from gprep.ops.keys import link_keys, random_keys
from gprep.ops.links.negatives import PAIR_BYTES, Pool, Search, Wanted, blocks_at_once, complete, shared_time
from gprep.ops.links.stored import Known, end_firsts, first_ids, known_links, link_blocks
from gprep.ops.numbering import DROPPED, Renumbering
from gprep.ops.split_ids import wrong_split_ids, wrong_task_ids
from gprep.units import counted


def renumber_splits(
    snapshot: Snapshot, renumberings: dict[str, Renumbering], draft: Draft, engine: Engine
) -> tuple[Split[Column], ...]:
    """A link goes if one of its ends does. If it stays, it keeps its number of negatives."""
    follower = _Follower(snapshot, renumberings, draft, engine)
    return tuple(map(follower.split, snapshot.manifest.splits))


def renumber_tasks(
    snapshot: Snapshot, renumberings: dict[str, Renumbering], draft: Draft, engine: Engine
) -> dict[str, NodeTask]:
    """A row goes if its node does. The others keep their order."""
    follower = _Follower(snapshot, renumberings, draft, engine)
    return {name: follower.task(name, task) for name, task in snapshot.manifest.tasks.items()}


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

    def split(self, split: Split[Column]) -> Split[Column]:
        manifest = self._snapshot.manifest
        fields = fields_of(split, manifest)
        for field in fields:
            if wrong := next(wrong_split_ids(field, fields, manifest, self._snapshot.column, self._engine), None):
                raise DamagedError(f"The split {field.label} is damaged in row {wrong[0]}: {wrong[2]}")
        nodes = {node_type: self._members(split, node_type) for node_type in split.nodes}
        return structs.replace(split, nodes=nodes, links=split.links and self._links(split, split.links))

    def task(self, name: str, task: NodeTask) -> NodeTask:
        splits = {}
        for split, rows in task.splits.items():
            if wrong := next(wrong_task_ids(self._snapshot, task, split, self._engine), None):
                raise DamagedError(f"The task {name}/{split} is damaged in row {wrong[0]}: {wrong[2]}")
            changing = rows if self._drops else {ID: rows[ID]}
            paths = {key: f"{task_path(name, split)}.{key}" for key in changing}
            splits[split] = rows | self._rows(task.type, changing, paths)
        return structs.replace(task, splits=splits)

    def _members(self, split: Split[Column], node_type: str) -> Column:
        path = split_path(split.scheme, split.name, node_type)
        return self._rows(node_type, {ID: split.nodes[node_type]}, {ID: path})[ID]

    def _rows(self, node_type: str, columns: dict[str, Column], paths: dict[str, str]) -> dict[str, Column]:
        """The rows whose node stays, with its new id."""
        old = {name: self._snapshot.column(column) for name, column in columns.items()}
        writers = {name: ColumnWriter(self._draft.folder, paths[name], each.encoding) for name, each in old.items()}
        for span in row_blocks(old.values(), len(old[ID]), self._engine.block_bytes):
            ids = self._renumberings[node_type].new_ids.take(np.asarray(old[ID].rows(*span)))
            stays = ids != DROPPED
            for name, writer in writers.items():
                writer.append(pack(ids[stays]) if name == ID else old[name].read(*span).take(np.flatnonzero(stays)))
        return {name: writer.close() for name, writer in writers.items()}

    def _links(self, split: Split[Column], links: Links[Column]) -> Links[Column]:
        # Where every link stays, so do the files of all but the ids.
        ids = {role: column for role, column in links.arrays.items() if role not in TYPE_ARRAYS}
        changing = links if self._drops else structs.replace(links, arrays=ids, attributes={})
        writer = LinkWriter(self._draft, split.scheme, split.name, changing.map(lambda column: column.encoding))
        readers, lost = links.map(self._snapshot.column), 0
        for blocks in self._turns(readers):
            if self._drops and links.negatives in ("pairs", "ends"):
                lost += self._redraw(readers, blocks, training=split.name == TRAIN)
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
        blocks = link_blocks(links, self._engine, 2 * PAIR_BYTES)
        at_once = blocks_at_once(self._engine) // 2 + 1 if links.negatives and self._drops else 1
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

    def _redraw(self, links: Links[ColumnReader], blocks: list[_Block], training: bool) -> int:
        """Replace the negatives that lost a node. Returns how many links had to go, for want of any."""
        snapshot, history = self._snapshot, self._snapshot.manifest.history
        types = snapshot.node_types if None in links.type[::2] else list(dict.fromkeys(map(str, links.type[::2])))
        time = shared_time(snapshot, types, links.attributes, history.time if history else None)
        pool = Pool(snapshot, types, time, {name: self._renumberings[name].old_ids.read() for name in types})
        known = known_links(snapshot, links, self._engine, training)
        drawn: list[tuple[Side, ...]] = [SIDES]
        if links.negatives == "ends":
            drawn = [(side,) for side in SIDES if NEGATIVE + side in links.arrays]
        jobs = [
            (block, sides, *self._search(links, block, sides, pool, time, known)) for block in blocks for sides in drawn
        ]
        complete([search for *_, search in jobs], known, self._engine)
        for block, sides, rows, search in jobs:
            self._fill(links, block, sides, rows, search, known.unordered)
        lost = 0
        for block in blocks:
            whole = np.all([(ids != DROPPED).all(axis=1) for ids in block.ends.values()], axis=0)
            block.kept, block.ends = block.kept[whole], {name: ids[whole] for name, ids in block.ends.items()}
            lost += int(np.count_nonzero(~whole))
        return lost

    def _search(
        self,
        links: Links[ColumnReader],
        block: _Block,
        sides: tuple[Side, ...],
        pool: Pool,
        time: str | None,
        known: Known,
    ) -> tuple[np.ndarray, Search]:
        """The block's links whose negatives at these ends have gaps, and a search for as many new ones, by old ids."""
        gaps = _gaps(block, sides)
        rows, span = np.flatnonzero(gaps.any(axis=1)), slice(*block.span)
        places, firsts = block.kept[rows], first_ids(self._snapshot.manifest)
        old = {name: ids[places] for name, ids in (links.ends(span) | links.negative_ends(span)).items()}
        ends = [old[side][:, 0] + end_firsts(links, side, block.span, firsts)[places, 0] for side in SIDES]
        relations = [np.asarray(links.attributes[name][span])[places] for name in known.attributes]
        times = None if time is None else np.asarray(links.attributes[time][span])[places]
        wanted = Wanted.of(random_keys(block.span[0] + places, SIDES.index(sides[0])), np.stack(ends), relations)
        for side in sides:
            # An end that all of a link's pairs share with it stays.
            varies = (old[NEGATIVE + side] != old[side]).any(axis=1) | (len(sides) == 1)
            for node_type, own in self._of_type(links, side, block.span, places):
                wanted.draw_from(
                    side, pool.range_of(node_type, None if times is None else times[own & varies]), own & varies
                )
        return rows, Search(wanted, gaps.shape[1], pool, known.unordered)

    def _fill(
        self,
        links: Links[ColumnReader],
        block: _Block,
        sides: tuple[Side, ...],
        rows: np.ndarray,
        search: Search,
        unordered: bool,
    ) -> None:
        """Give each gap the next new negative that its link does not have yet, or failing that, one that it has."""
        (pairs, found), gaps, firsts = search.result(), _gaps(block, sides)[rows], first_ids(self._snapshot.manifest)
        had, fresh = ([block.ends[NEGATIVE + side][rows] for side in sides] for _ in range(2))
        for side, ids in zip(sides, fresh, strict=True):
            for node_type, own in self._of_type(links, side, block.span, block.kept[rows]):
                old = pairs[SIDES.index(side), own & (found > 0)] - firsts[node_type]
                ids[own & (found > 0)] = self._renumberings[node_type].new_ids.take(old.reshape(-1)).reshape(old.shape)
        owners = np.arange(len(rows)).repeat(gaps.shape[1])
        unordered &= links.type[0] == links.type[2]
        ours, theirs = (link_keys(ids[0].ravel(), ids[-1].ravel(), unordered, [owners]) for ids in (fresh, had))
        order = np.argsort(np.isin(ours, theirs).reshape(gaps.shape), axis=1, kind="stable")
        # A link that found none repeats those that it kept.
        order[found == 0] = np.argsort(gaps[found == 0], axis=1, kind="stable")
        available = np.where(found > 0, gaps.shape[1], np.maximum((~gaps).sum(axis=1), 1))
        columns = np.take_along_axis(order, (np.cumsum(gaps, axis=1) - 1) % available[:, None], axis=1)
        for side, old, new in zip(sides, had, fresh, strict=True):
            block.ends[NEGATIVE + side][rows] = np.where(gaps, np.take_along_axis(new, columns, axis=1), old)

    @staticmethod
    def _of_type(
        links: Links[ColumnReader], side: Side, span: Span, places: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each node type at one end, with a mask of the links at `places` that have it."""
        for name, own in links.node_types(side, slice(*span)).items():
            yield name, np.ones(len(places), bool) if isinstance(own, slice) else own[places]


def _gaps(block: _Block, sides: tuple[Side, ...]) -> np.ndarray:
    return np.any([block.ends[NEGATIVE + side] == DROPPED for side in sides], axis=0)


def _side(name: str) -> Side:
    return "src" if name.endswith("src") else "dst"
