"""What a split refuses: times that it cannot cut by, and attributes that were computed from what it would hold out."""

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.format.manifest import Column, EdgeSet, Manifest
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import spans
from gprep.model.meaning import MEAN
from gprep.model.names import describe
from gprep.model.times import TIME, is_late
from gprep.ops.choosing import require_one_number, title
from gprep.ops.labels import LABEL
from gprep.ops.times import GIVE_A_UNIT

_NODES_ALONE = ", or scale only the nodes first, as `gprep normalize --attribute node.feat` does"


def check_times(snapshot: Snapshot, edges: EdgeSet, by: str) -> None:
    """Every type is cut at one time, so all must count it alike, and by the same name."""
    history, own = snapshot.manifest.history, snapshot.columns[edges.type][by]
    if history and history.time != by:
        raise UsageError(f"{snapshot.name} was split by {history.time!r}, so it cannot be split by {by!r} too.")
    for group, columns in snapshot.columns.items():
        if group is not None and by in columns:
            require_one_number(columns[by], title(group, by), "a time")
            kinds = {own.encoding.time, columns[by].encoding.time}
            if "dates" in kinds and kinds & {"numbers", None}:
                raise UsageError(f"{by!r} holds dates in some types and bare numbers in others. {GIVE_A_UNIT}")


def uncut_warnings(manifest: Manifest, edges: EdgeSet, by: str) -> list[str]:
    return [
        f"{describe(other.type)} has a {TIME!r} but no {by!r}, so it keeps its later edges."
        for other in manifest.edges
        if TIME in other.attributes and TIME not in edges.attributes and by not in other.attributes and not other.static
    ]


def check_not_fitted(snapshot: Snapshot, held: Manifest, engine: Engine) -> None:
    """`held` is the graph after a split of edges. No statistics may have come from what it holds out."""
    for old, new in zip(snapshot.manifest.edges, held.edges, strict=True):
        if new.count < old.count and (name := _fitted(old.attributes)):
            raise _normalized_first(title(old.type, name), "edges", _NODES_ALONE)
    for node_type, nodes in held.nodes.items():
        if held.history and held.history.time in nodes.attributes and (name := _fitted(nodes.attributes)):
            times, earlier = snapshot.columns[node_type][held.history.time], snapshot.manifest.history
            for span in spans(len(times), engine.block_rows(times.row_bytes)):
                values = np.asarray(times.rows(*span))
                if (
                    is_late(values, held.history.since) & ~(is_late(values, earlier.since) if earlier else np.False_)
                ).any():
                    raise _normalized_first(title(node_type, name), "later nodes")


def check_labels_unspread(manifest: Manifest, node_type: str) -> None:
    for name, column in manifest.nodes[node_type].attributes.items():
        if column.propagation and column.propagation.source == LABEL:
            raise UsageError(
                f"The {title(node_type, name)} was propagated from all labels, and would give the held-out ones away. "
                "Split first, and then attach and propagate the training labels under another name."
            )


def _fitted(columns: dict[str, Column]) -> str | None:
    """An attribute that was scaled by its own statistics. Hops are computed again, and so do not count."""
    for name, column in columns.items():
        if not column.propagation and any(each.method == "standard" or each.fill == MEAN for each in column.scalings):
            return name
    return None


def _normalized_first(what: str, rows: str, alternative: str = "") -> UsageError:
    return UsageError(
        f"The {what} was normalized with statistics of the {rows} that are to be held out. "
        f"Run `gprep split` before `gprep normalize`{alternative}."
    )
