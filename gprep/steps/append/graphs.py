"""New graphs after those of a collection. They are prepared as a dataset of their own first."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import structs

from gprep.columns.context import Context
from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.column import ColumnReader
from gprep.format.draft import Draft
from gprep.format.manifest import Array, Column, EdgeSet, Manifest, NodeSet
from gprep.format.reader import ArrayReader
from gprep.format.snapshot import Snapshot
from gprep.ingest.like import ImportLike
from gprep.ingest.tables import splits
from gprep.model.indexing import index_dtype, spans
from gprep.model.names import ORIGINAL_ID, SIDES, Group, describe
from gprep.model.splits import Split, in_order
from gprep.ops.lookup import NOT_FOUND, find_rows
from gprep.pipeline.interim import interim, run_within, side_draft
from gprep.pipeline.sharding import Shard
from gprep.readers.buffers import to_arrow
from gprep.steps.append.rows import Joiner
from gprep.steps.like import steps_like


def with_graphs(snapshot: Snapshot, source: ImportLike, draft: Draft, engine: Engine) -> Manifest:
    side = side_draft(draft)
    new = interim(source.create(side, engine), [side.folder], draft)
    draft.warnings += side.warnings
    draft.report |= {
        key: side.report[key] for key in ("unseen_categories", "new_classes", "skipped") if key in side.report
    }
    for step in steps_like(snapshot, source.is_mirrored):
        if not isinstance(step, Shard):
            new = run_within(step, new, draft, engine)
    draft.report["added_graphs"] = new.num_graphs
    return _Concatenation(snapshot, new, Context(draft, engine)).manifest()


class _Concatenation:
    def __init__(self, old: Snapshot, new: Snapshot, context: Context) -> None:
        self._old, self._new, self._context, self._draft = old, new, context, context.draft
        self._joiner = Joiner(old, context)
        self._counts = [{group: count for group, count, _ in each.manifest.groups()} for each in (old, new)]
        if strays := [group for group in self._counts[1] if group not in self._counts[0]]:
            raise DataError(f"The new graphs have the type {describe(strays[0])}, which the collection lacks.")
        if lacking := [group for group in self._counts[0] if group not in self._counts[1]]:
            raise DataError(f"The new graphs lack the type {describe(lacking[0])}, which the collection has.")

    def manifest(self) -> Manifest:
        old, new = self._old.manifest, self._new.manifest
        nodes = {
            name: NodeSet(
                count=own.count + new.nodes[name].count,
                ptr=self._offsets(name, "ptr", own.ptr, new.nodes[name].ptr, np.dtype(np.int64)),
                attributes=self._attributes(name),
            )
            for name, own in old.nodes.items()
        }
        return structs.replace(
            old,
            num_graphs=old.num_graphs + new.num_graphs,
            nodes=nodes,
            edges=tuple(self._edges(edges, new.edge_set(edges.type)) for edges in old.edges),
            graph=self._attributes(None),
            splits=self._splits(),
        )

    def _edges(self, old: EdgeSet, new: EdgeSet) -> EdgeSet:
        """Ids are local to their graph, so they stay as they are."""
        count, order, arrays = old.count + new.count, old.order, dict[str, Array]()
        if order is None and new.order is not None:  # They have been mirrored, which sorts them.
            for side in SIDES:
                blocks = spans(new.count, self._context.engine.block_rows(64))
                ends = (self._new.edges(new).read_in_graphs(*span, [side])[side] for span in blocks)
                own, local = self._old.reader(old.arrays[side]), (ids - first for ids, first in ends)
                arrays[side] = self._array(old.type, side, own.dtype, self._blocks(own), local)
        for name in old.arrays.keys() - arrays.keys():
            ours, theirs = old.arrays[name], new.arrays[name]
            if name == "indptr":
                arrays[name] = self._offsets(old.type, name, ours, theirs, index_dtype(count))
            else:
                parts = self._blocks(self._old.reader(ours)), self._blocks(self._new.reader(theirs))
                arrays[name] = self._array(old.type, name, np.result_type(ours.dtype, theirs.dtype), *parts)
        if order is not None and new.order is not None:
            keys = order.keys if order.keys == new.order.keys else ()
            order = structs.replace(order, keys=keys, distinct=order.distinct and order == new.order)
        return structs.replace(
            old,
            count=count,
            ptr=self._offsets(old.type, "ptr", old.ptr, new.ptr, np.dtype(np.int64)),
            order=order,
            arrays={name: arrays[name] for name in old.arrays},
            attributes=self._attributes(old.type),
        )

    def _attributes(self, group: Group) -> dict[str, Column]:
        old, new, found = self._old.columns[group], dict(self._new.columns[group]), {}
        if ORIGINAL_ID not in old:
            new.pop(ORIGINAL_ID, None)
        elif group is None:
            new[ORIGINAL_ID] = self._graph_ids(old[ORIGINAL_ID], new.get(ORIGINAL_ID))
        for name in dict.fromkeys([*old, *new]):
            sides = (old.get(name), self._counts[0][group]), (new.get(name), self._counts[1][group])
            encoding, blocks = self._joiner.followed(group, name, *sides)
            writer = self._draft.column(group, name, encoding)
            for rows in blocks:
                writer.append(rows)
            found[name] = writer.close()
        self._joiner.warn_of_gaps(group, [], [name for name in new if name not in old])
        return found

    def _graph_ids(self, old: ColumnReader, new: ColumnReader | None) -> ColumnReader:
        """Molecules go by their rows, which count through all the files. Any other graph has to be new."""
        context, manifest = self._context, self._old.manifest
        if manifest.source.molecules or new is None:
            first = manifest.num_graphs + sum(step.report.get("skipped", 0) for step in manifest.steps)
            rows = np.arange(self._new.num_graphs) if new is None else np.asarray(new[:])
            return context.reader(context.put(first + rows))
        if old.encoding.kind == new.encoding.kind:
            for ids in map(to_arrow, context.blocks(new)):
                if (known := np.flatnonzero(find_rows(ids, old, context.engine.block_bytes) != NOT_FOUND)).size:
                    raise DataError(
                        f"The graph {ids[int(known[0])].as_py()!r} is in the collection already. append adds whole "
                        "graphs, so give it another id; `gprep attach --graphs` changes an old one's attributes."
                    )
        return new

    def _splits(self) -> tuple[Split[Column], ...]:
        found = list(self._old.manifest.splits)
        for split in self._new.manifest.splits:
            if split.graphs is not None:
                key, ids = (
                    (split.scheme, split.name),
                    self._old.num_graphs + np.asarray(self._new.column(split.graphs)[:]),
                )
                earlier = [self._old.column(s.graphs)[:] for s in found if (s.scheme, s.name) == key and s.graphs]
                found = splits.with_members(found, {key: np.concatenate([*earlier, ids])}, None, self._draft)
        return in_order(found)

    def _offsets(self, group: Group, name: str, old: Array, new: Array, dtype: np.dtype) -> Array:
        ours = self._old.reader(old)
        last = ours.read(len(ours) - 1).astype(np.int64)
        theirs = (block + last for block in self._blocks(self._new.reader(new), 1))
        return self._array(group, name, dtype, self._blocks(ours), theirs)

    def _array(self, group: Group, name: str, dtype: np.dtype, *parts: Iterable[np.ndarray]) -> Array:
        writer = self._draft.array(group, name, dtype)
        for part in parts:
            for block in part:
                writer.append(block)
        return writer.close()

    def _blocks(self, array: ArrayReader, start: int = 0) -> Iterator[np.ndarray]:
        return (array.read(*span) for span in spans(len(array), self._context.engine.block_rows(8), start))
