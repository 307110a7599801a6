"""What a user asks of sampling, checked against the dataset."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from dataclasses import replace as changed
from typing import Any

from gprep.dataset.dataset import Dataset
from gprep.errors import UsageError, unknown
from gprep.format.column import ColumnReader
from gprep.format.edges import EdgeReader
from gprep.format.snapshot import PathLike, Snapshot
from gprep.model.indexing import whole_number
from gprep.model.names import EdgeType, Group, describe
from gprep.ops.indexes import edge_sets
from gprep.ops.times import GIVE_A_UNIT
from gprep.pipeline.produce import open_input
from gprep.sampling.backend import ALL
from gprep.sampling.windows import check_window


@dataclass(frozen=True)
class Rules:
    """`time` is None unless seeds have times. Each edge type has a fan-out for each of the `hops`.

    `window` is in the unit of the times. `static` has the edge types that hold at all times.
    """

    fanout: dict[EdgeType, tuple[int, ...]]
    hops: int
    replace: bool
    weight: str | None
    time: str | None
    newest: bool
    inclusive: bool = False
    window: int | float | None = None
    static: frozenset[EdgeType] = frozenset()

    @property
    def followed(self) -> list[EdgeType]:
        return [name for name, fanout in self.fanout.items() if any(fanout)]

    def edges(self, snapshot: Snapshot, edge_type: EdgeType) -> list[EdgeReader]:
        """Those of the graph and, if seeds have times that reach it, of the history."""
        return [snapshot.edges(edges) for edges in edge_sets(snapshot.manifest, edge_type, self.time)]

    def weights(self, snapshot: Snapshot, edge_type: EdgeType) -> ColumnReader | None:
        return _numbers(snapshot, edge_type, self.weight)

    def times(self, snapshot: Snapshot, group: Group) -> ColumnReader | None:
        return _numbers(snapshot, group, self.time)

    def edge_times(self, snapshot: Snapshot, edge_type: EdgeType) -> tuple[ColumnReader | None, ColumnReader | None]:
        """The edges' own times and their sources'. Beside the former, text or a vector by that name is no time."""
        own = self.times(snapshot, edge_type)
        if own is None or self.time is None:
            return None, self.times(snapshot, edge_type[0])
        source = snapshot.columns[edge_type[0]].get(self.time)
        return own, source if source is not None and source.is_one_number else None

    def compared_times(self, snapshot: Snapshot) -> list[ColumnReader]:
        """What the seeds' times are compared with: those of each edge type that is followed, and of its sources."""
        found = (times for name in self.followed for times in self.edge_times(snapshot, name))
        return list(dict.fromkeys(times for times in found if times is not None))


def open_graph(dataset: Dataset | PathLike) -> Snapshot:
    """A dataset that can be sampled: one graph, with its edges sorted by destination."""
    snapshot = open_input(dataset)
    if snapshot.num_graphs != 1:
        raise UsageError(
            f"{snapshot.name} is a collection of {snapshot.num_graphs:,} graphs, and sampling takes one. "
            "For batches of whole graphs, use ds.batches."
        )
    for edges in (*snapshot.manifest.edges, *snapshot.manifest.history_edges):
        if edges.order is None or edges.order.rows != "dst":
            raise UsageError(
                f"The edges of {snapshot.name} are {'sorted by source' if edges.order else 'not sorted'}, and sampling "
                "needs them sorted by destination. Run gprep csr on it, or gprep.csr(ds)."
            )
    return snapshot


def check_rules(
    snapshot: Snapshot,
    fanout: Any,
    *,
    replace: bool,
    weight: str | None,
    time: str,
    newest: bool,
    timed: bool,
    inclusive: bool = False,
    window: Any = None,
    static: Any = (),
) -> Rules:
    """`timed` says whether the seeds have times."""
    by_type = _fanout_by_type(fanout, snapshot.edge_types)
    hops = {len(each) for each in by_type.values()}
    if len(hops) > 1:
        raise UsageError(
            f"The fan-outs have {min(hops)} and {max(hops)} hops. Make them equally long, with 0 for none."
        )
    for option, given in (("newest=True", newest), ("inclusive=True", inclusive), ("window", window is not None)):
        if given and not timed:
            raise UsageError(f"{option} needs a time for each seed. Pass them as before=.")
    if newest and (replace or weight is not None):
        raise UsageError("newest=True leaves nothing to chance, so it takes neither replace nor weight.")
    rules = Rules(by_type, max(hops, default=0), bool(replace), weight, time if timed else None, newest)
    rules = changed(rules, inclusive=bool(inclusive), static=_static_types(snapshot, static, rules.time))
    edge_types = snapshot.edge_types
    if weight is not None and not [name for name in edge_types if rules.weights(snapshot, name) is not None]:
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
    if timed:
        _check_nothing_is_open(snapshot, rules)
    return rules if window is None else changed(rules, window=check_window(window, kinds, time))


def _static_types(snapshot: Snapshot, given: Any, time: str | None) -> frozenset[EdgeType]:
    """Those that are named or stored as static, and their declared reverses. A type with times of its own is not."""
    edge_types, named = snapshot.edge_types, set[EdgeType]()
    if isinstance(given, str) or (isinstance(given, tuple) and given in edge_types):
        given = [given]
    if given is not None and not isinstance(given, Iterable):
        raise UsageError(f"static is {given!r}; expected a list of relations or edge types.")
    for item in () if given is None else given:
        found = [name for name in edge_types if item in (name[1], name, list(name))]
        if not found:
            raise unknown("edge type", item, [name[1] for name in edge_types] if isinstance(item, str) else edge_types)
        if dated := [name for name in found if time in snapshot.columns[name]]:
            raise UsageError(
                f"The edge type {dated[0]} has the attribute {time!r}, so it does not hold at all times. "
                "Leave it out of static."
            )
        named.update(found)
    declared = [edges for edges in snapshot.manifest.edges if edges.static or edges.type in named]
    both_ways = {name for edges in declared for name in (edges.type, edges.reverse_type) if name is not None}
    return frozenset(name for name in both_ways if time not in snapshot.columns[name])


def _check_nothing_is_open(snapshot: Snapshot, rules: Rules) -> None:
    """Edges that nothing dates may be from the future, unless the user says that they hold at all times."""
    undated = [
        name
        for name in rules.followed
        if name not in rules.static
        and snapshot.manifest.edge_set(name).count
        and not any(rules.time in snapshot.columns[group] for group in (name, name[0], name[2]))
    ]
    if undated:
        raise UsageError(
            f"Neither the edge type {undated[0]} nor its ends have the attribute {rules.time!r}, so its edges may be "
            f"from after a seed's time. If they hold at all times, pass static="
            f"{list(dict.fromkeys(name[1] for name in undated))}. Otherwise give them times, or a fan-out of 0."
        )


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
    if column is not None and not column.is_one_number:
        raise UsageError(
            f"The {describe(group)} attribute {name!r} holds {column.encoding}; a weight or a time is one number a row."
        )
    return column


def _names(snapshot: Snapshot, groups: list[Any]) -> list[str]:
    return list(dict.fromkeys(name for group in groups for name in snapshot.columns[group]))
