"""New nodes after the old ones, and new values for the old ones that have a row."""

import numpy as np

from gprep.columns.attributes import FEAT
from gprep.columns.context import NO_CODE, Context
from gprep.columns.features import IMPORT_AGAIN
from gprep.errors import DataError, UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Column, NodeSet
from gprep.format.snapshot import Snapshot
from gprep.ingest.conform import OWN_MARKS
from gprep.ingest.tables import splits
from gprep.ingest.tables.subtypes import NodeRows
from gprep.model.names import NODE, ORIGINAL_ID, describe
from gprep.model.packed import Packed, blank
from gprep.model.splits import Split, in_order
from gprep.model.times import TIME, lacks_time
from gprep.ops.labels import LABEL
from gprep.steps.append.rows import Joiner
from gprep.steps.like.fitted import attributes_of
from gprep.units import counted


def write_nodes(
    snapshot: Snapshot, node_type: str, rows: NodeRows, joiner: Joiner, context: Context, draft: Draft
) -> NodeSet:
    """`rows` are those of every node, of which only the `listed` ones count. Hops are left as they were."""
    old, listed, count = snapshot.manifest.nodes.get(node_type), rows.listed, rows.length
    before, stored, given = old.count if old else 0, joiner.stored(node_type), dict(rows.attributes)
    ids = given.pop(ORIGINAL_ID, None)
    if len(listed) < count:
        given = {n: context.take_rows(c, listed, len(listed), blank(c.encoding, 1)) for n, c in given.items()}
    numbers = dict.fromkeys(given, listed)
    for name in given.keys() & {LABEL, TIME}:  # An empty cell takes neither from a node that has one.
        given[name], numbers[name] = _without_gaps(given[name], listed, before, context)
    given = joiner.conformed(node_type, given) if len(listed) else {}
    added = int(np.count_nonzero(listed >= before))
    if added and FEAT in stored and FEAT not in given and not stored[FEAT].encoding.columns:
        raise DataError(
            f"The new rows of {describe(node_type)} lack {FEAT!r}, which is {stored[FEAT].encoding}. Give it as a "
            f"column of lists, as columns with --features, or as an array with `--node-attr feat=FILE`. {IMPORT_AGAIN}"
        )
    new = {
        name: (joiner.fitted(node_type, name, context.reader(column)), numbers[name]) for name, column in given.items()
    }
    if ids is not None and count > before:
        later = np.arange(before, count)
        tail = context.take_rows(ids, later if before else None, len(later), blank(ids.encoding, 1))
        new[ORIGINAL_ID] = context.reader(tail), later

    attributes = dict(attributes_of(snapshot.manifest, node_type))
    for name in dict.fromkeys([*stored, *new]):
        if name in new:
            encoding, blocks = joiner.updated(node_type, name, stored.get(name), *new[name], count)
        elif count > before:
            encoding, blocks = joiner.followed(node_type, name, (stored[name], before), (None, count - before))
        else:
            continue
        writer = draft.column(node_type, name, encoding, draft.forecast.node_cuts)
        for block in blocks:
            writer.append(block)
        attributes[name] = writer.close()
    lacking = [name for name in stored if name not in new] if added else []
    joiner.warn_of_gaps(node_type, lacking, [name for name in new if name not in stored] if before else [])
    if (unlisted := count - before - added) and attributes.keys() - set(OWN_MARKS):
        of_type = "" if node_type == NODE else f" of {node_type}"
        context.warn(
            f"An edge alone names {counted(unlisted, 'new node')}{of_type}. Until it gets a row, such a node has zeros "
            "in feat before any scaling, and no label or other value."
        )
    ptr = draft.array(node_type, "ptr", np.int64)
    ptr.append(np.array([0, count]))
    return NodeSet(count=count, ptr=ptr.close(), attributes=attributes)


def _without_gaps(column: Column, nodes: np.ndarray, before: int, context: Context) -> tuple[Column, np.ndarray]:
    """Its rows, which are those of `nodes`, and these nodes, without the old ones whose cell is empty."""
    if column.kind != "dense" or not len(nodes) or nodes[0] >= before:
        return column, nodes

    def has_value(rows: Packed) -> np.ndarray:
        values = rows.arrays["values"].reshape(len(rows), -1)
        return np.asarray((values != NO_CODE if column.categories else ~lacks_time(values)).any(axis=1))

    kept = np.concatenate([*map(has_value, context.blocks(context.reader(column)))]) | (nodes >= before)
    return context.filter_rows([column], lambda span: kept[slice(*span)])[0], nodes[kept]


def with_members(
    snapshot: Snapshot, found: tuple[Split[Column], ...], node_type: str, given: splits.Members, draft: Draft
) -> tuple[Split[Column], ...]:
    """The splits, with the nodes that their table puts in them. An old node leaves the others of that scheme."""
    given = {key: ids for key, ids in given.items() if len(ids)}
    members = dict(given)
    for split in found:
        key, moved = (split.scheme, split.name), [ids for (scheme, _), ids in given.items() if scheme == split.scheme]
        if moved and split.links:
            raise UsageError(
                f"The new nodes have a split, but the scheme {split.scheme!r} is one of links. Leave the column out "
                "with --drop, and give the nodes their split with `gprep attach`."
            )
        if moved and node_type in split.nodes:
            old, own = np.asarray(snapshot.column(split.nodes[node_type])[:]), given.get(key, np.empty(0, np.int64))
            staying = old[np.isin(old, own) | ~np.isin(old, np.concatenate(moved))]
            members[key] = np.concatenate([staying, np.setdiff1d(own, old)])
    return in_order(splits.with_members(found, members, node_type, draft)) if members else found


def with_parts(parts: dict[str, tuple[int, ...]], counts: dict[str, int]) -> dict[str, tuple[int, ...]]:
    """A part is a range of numbers, and old nodes keep theirs, so new ones join the last."""
    starts = (0,) * (len(next(iter(parts.values()))) - 1) if parts else ()
    return {name: (*parts.get(name, (*starts, 0))[:-1], count) for name, count in counts.items()} if parts else {}
