"""Padding sampled batches to fixed shapes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gprep.errors import UsageError
from gprep.format.snapshot import Snapshot
from gprep.model.names import EdgeType, Group
from gprep.model.padding import NO_ID, Padding, given_rows
from gprep.model.subgraph import SampledEdges, SampledNodes, Subgraph, fields
from gprep.sampling.backend import ALL
from gprep.sampling.rules import Rules


class FixedShapes:
    """Pads a sample's rows, and the fields that only samples have.

    `seeds` and `links` are the most of each type that a batch has, and `inputs` the most that it is made from.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        rules: Rules,
        pad: Any,
        inputs: int,
        seeds: Mapping[str, int],
        links: Mapping[EdgeType, int],
    ) -> None:
        self._inputs, self._seeds, self._links = inputs, seeds, links
        groups: list[Group] = [*snapshot.node_types, *snapshot.edge_types]
        rows = _largest(snapshot, rules, seeds) if pad is True else given_rows(pad, groups)
        self._padding = Padding(rows, entries={})

    def apply(self, batch: Subgraph) -> Subgraph:
        """`batch` holds NumPy arrays, and is changed."""
        for name, nodes in batch._nodes.items():
            self._pad_nodes(name, nodes)
        for edge_type, edges in batch._edges.items():
            self._pad_edges(edge_type, edges)
        return batch

    def _pad_nodes(self, name: str, nodes: SampledNodes) -> None:
        padding, rows = self._padding, self._padding.rows[name]
        padding.check_room(name, max(nodes.num_nodes, self._seeds.get(name, 0)))
        nodes.node, nodes.mask = padding.values(name, nodes.node), padding.mask(name, nodes.num_nodes)
        _pad_fields(nodes, ("n_id", "batch"), rows, NO_ID)
        _pad_fields(nodes, ("input_id",), self._inputs, NO_ID)
        if nodes.batch_size is not None:
            nodes.seed_mask, nodes.batch_size = np.arange(self._seeds[name]) < nodes.batch_size, self._seeds[name]
            _pad_fields(nodes, ("seed_time", "seed_label"), nodes.batch_size, 0)
        nodes.num_nodes, nodes.num_sampled_nodes = rows, None

    def _pad_edges(self, name: EdgeType, edges: SampledEdges) -> None:
        padding, rows = self._padding, self._padding.rows[name]
        padding.check_room(name, edges.num_edges)
        edges.sizes = padding.sizes(name)
        edges.edge, edges.mask = padding.values(name, edges.edge), padding.mask(name, edges.num_edges)
        edges.edge_index, edges.num_sampled_edges = padding.pairs(name, edges.edge_index, rows), None
        _pad_fields(edges, ("e_id",), rows, NO_ID)
        if edges.edge_label_index is not None:
            edges.edge_label_mask = np.arange(self._links[name]) < len(edges.edge_label)
            edges.edge_label_index = padding.pairs(name, edges.edge_label_index, self._links[name])
            _pad_fields(edges, ("edge_label", "edge_label_time"), self._links[name], 0)
            _pad_fields(edges, ("input_id",), self._inputs, NO_ID)


def _largest(snapshot: Snapshot, rules: Rules, seeds: Mapping[str, int]) -> dict[Group, int]:
    """The rows of the largest batch there could be, and one more node of each type."""
    if any(ALL in fanout for fanout in rules.fanout.values()):
        raise UsageError("A fan-out of -1 sets no limit for pad=True. Give the rows, as pad=(num_nodes, num_edges).")
    totals = {name: nodes.count for name, nodes in snapshot.manifest.nodes.items()}
    # Where seeds share their subgraph, no node is found twice.
    limits = {name: total if rules.time is None else total * sum(seeds.values()) for name, total in totals.items()}
    frontier, found = {name: seeds.get(name, 0) for name in totals}, dict.fromkeys(totals, 0)
    edges: dict[Group, int] = dict.fromkeys(rules.fanout, 0)
    for hop in range(rules.hops):
        reached = dict.fromkeys(totals, 0)
        for name, fanout in rules.fanout.items():
            edges[name] += frontier[name[2]] * fanout[hop]
            reached[name[0]] += frontier[name[2]] * fanout[hop]
        frontier = {name: min(count, limits[name]) for name, count in reached.items()}
        found = {name: min(found[name] + frontier[name], limits[name]) for name in totals}
    return edges | {name: seeds.get(name, 0) + found[name] + 1 for name in totals}


def _pad_fields(owner: SampledNodes | SampledEdges, names: tuple[str, ...], rows: int, fill: int) -> None:
    for name, values in fields(owner, names).items():
        widths = [(0, rows - len(values))] + [(0, 0)] * (values.ndim - 1)
        setattr(owner, name, np.pad(values, widths, constant_values=fill))
