"""What a user asks of sampling, checked against the dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gprep.dataset.dataset import Dataset
from gprep.errors import UsageError, unknown
from gprep.format.column import ColumnReader
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.graph import Graph
from gprep.model.indexing import whole_number
from gprep.model.names import EdgeType, Group, describe
from gprep.ops.times import GIVE_A_UNIT
from gprep.pipeline.produce import open_input
from gprep.sampling.backend import ALL


@dataclass(frozen=True)
class Rules:
    """`time` is None unless seeds have times. Each edge type has a fan-out for each of the `hops`."""

    fanout: dict[EdgeType, tuple[int, ...]]
    hops: int
    replace: bool
    weight: str | None
    time: str | None
    newest: bool

    def weights(self, snapshot: Snapshot, edge_type: EdgeType) -> ColumnReader | None:
        return _numbers(snapshot, edge_type, self.weight)

    def times(self, snapshot: Snapshot, group: Group) -> ColumnReader | None:
        return _numbers(snapshot, group, self.time)

    def compared_times(self, snapshot: Snapshot) -> list[ColumnReader]:
        """What the seeds' times are compared with: for each edge type that is followed, its times or its sources'."""
        followed = [name for name, fanout in self.fanout.items() if any(fanout)]
        groups = dict.fromkeys(name if self.time in snapshot.columns[name] else name[0] for name in followed)
        return [times for group in groups if (times := self.times(snapshot, group)) is not None]


def open_graph(dataset: Dataset | PathLike) -> Snapshot:
    """A dataset that can be sampled: one graph, with its edges sorted by destination."""
    if isinstance(dataset, Graph):
        raise UsageError("Sampling takes a dataset, not a Graph. Store it first: gprep.csr(gprep.write(graph, path)).")
    snapshot = open_input(dataset)
    if snapshot.num_graphs != 1:
        raise UsageError(
            f"{snapshot.name} is a collection of {snapshot.num_graphs:,} graphs, and sampling takes one. "
            "For batches of whole graphs, use ds.batches."
        )
    for edges in snapshot.manifest.edges:
        if edges.order is None or edges.order.rows != "dst":
            raise UsageError(
                f"The edges of {snapshot.name} are {'sorted by source' if edges.order else 'not sorted'}, and sampling "
                "needs them sorted by destination. Run gprep csr on it, or gprep.csr(ds)."
            )
    return snapshot


def check_rules(
    snapshot: Snapshot, fanout: Any, *, replace: bool, weight: str | None, time: str, newest: bool, timed: bool
) -> Rules:
    """`timed` says whether the seeds have times."""
    by_type = _fanout_by_type(fanout, snapshot.edge_types)
    hops = {len(each) for each in by_type.values()}
    if len(hops) > 1:
        raise UsageError(
            f"The fan-outs have {min(hops)} and {max(hops)} hops. Make them equally long, with 0 for none."
        )
    if newest and not timed:
        raise UsageError("newest=True needs a time for each seed. Pass them as before=.")
    if newest and (replace or weight is not None):
        raise UsageError("newest=True leaves nothing to chance, so it takes neither replace nor weight.")
    rules = Rules(by_type, max(hops, default=0), bool(replace), weight, time if timed else None, newest)
    edge_types = snapshot.edge_types
    if weight is not None and all(rules.weights(snapshot, name) is None for name in edge_types):
        raise unknown("edge attribute", weight, _names(snapshot, edge_types))
    groups: list[Group] = [*edge_types, *(source for source, _, _ in edge_types)]
    if timed and all(rules.times(snapshot, group) is None for group in groups):
        raise UsageError(
            f"Sampling before a time needs the edge or node attribute {time!r}, which {snapshot.name} lacks; it has "
            f"{', '.join(_names(snapshot, groups)) or 'none'}. Name another as time=, or see `gprep import --time`."
        )
    kinds = {times.encoding.time for times in rules.compared_times(snapshot)}
    if "dates" in kinds and kinds & {"numbers", None}:
        raise UsageError(f"The attribute {time!r} holds dates in some types and bare numbers in others. {GIVE_A_UNIT}")
    return rules


def _fanout_by_type(fanout: Any, edge_types: list[EdgeType]) -> dict[EdgeType, tuple[int, ...]]:
    if not isinstance(fanout, Mapping):
        return dict.fromkeys(edge_types, _hops(fanout))
    if stray := [name for name in fanout if name not in edge_types]:
        raise unknown("edge type", stray[0], edge_types)
    if missing := [name for name in edge_types if name not in fanout]:
        raise UsageError(f"The fan-outs lack the edge type {missing[0]}. To leave it out, give it 0 for each hop.")
    return {name: _hops(fanout[name]) for name in edge_types}


def _hops(fanout: Any) -> tuple[int, ...]:
    if isinstance(fanout, str) or not hasattr(fanout, "__len__"):
        raise UsageError(f"The fan-out is {fanout!r}; expected a number for each hop, such as [15, 10, 5].")
    return tuple(whole_number("A fan-out", count, ALL) for count in fanout)


def _numbers(snapshot: Snapshot, group: Group, name: str | None) -> ColumnReader | None:
    column = None if name is None else snapshot.columns[group].get(name)
    if column is not None and (column.encoding.ragged or column.encoding.categories or set(column.shape[1:]) - {1}):
        raise UsageError(
            f"The {describe(group)} attribute {name!r} holds {column.encoding}; a weight or a time is one number a row."
        )
    return column


def _names(snapshot: Snapshot, groups: list[Any]) -> list[str]:
    return list(dict.fromkeys(name for group in groups for name in snapshot.columns[group]))
