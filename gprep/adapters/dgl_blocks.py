"""A sampled subgraph as DGL's message-flow blocks, in the tuples that DGL's own loaders give."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

from gprep.errors import UsageError
from gprep.model.names import EDGE, NODE, Group
from gprep.model.subgraph import Subgraph, fields
from gprep.optional import require

dgl = require("dgl", "dgl")

# DGL's names for a plain graph's types.
_PLAIN: dict[Any, Any] = {NODE: "_N", EDGE: ("_N", "_E", "_N")}


def blocks(sample: Subgraph, features: dict[Group, dict[str, Any]], tensor: Callable[[Any], Any]) -> tuple[Any, ...]:
    """(input nodes, output nodes, blocks) or, for links, (input nodes, the graph of labelled pairs, blocks).

    Nodes and edges are in the order of their hops, so each block is a prefix of the one before it.
    """
    if any(nodes.mask is not None for nodes in sample._nodes.values()):
        raise UsageError("DGL's blocks cannot be padded. Leave out pad, or choose another framework.")
    rows: dict[Any, Any] = sample._nodes | sample._edges
    key = {name: name for name in rows} if sample.typed else _PLAIN
    data: dict[Any, Any] = {
        name: features[name] | {dgl.NID: tensor(nodes.n_id)} for name, nodes in sample._nodes.items()
    }
    data |= {name: features[name] | {dgl.EID: tensor(edges.e_id)} for name, edges in sample._edges.items()}
    reach = {name: list(accumulate(nodes.num_sampled_nodes)) for name, nodes in sample._nodes.items()}

    def first(group: Any, count: int) -> dict[str, Any]:
        return {name: values[:count] for name, values in data[group].items()}

    def block(hop: int) -> Any:
        counts = {name: sum(edges.num_sampled_edges[: hop + 1]) for name, edges in sample._edges.items()}
        ends = {key[name]: _ends(rows[name].edge_index[:, :count], tensor) for name, count in counts.items()}
        sources, destinations = ({key[name]: each[at] for name, each in reach.items()} for at in (hop + 1, hop))
        result = dgl.create_block(ends, sources, destinations, node_count_check=False)
        for name in reach:
            result.srcnodes[key[name]].data.update(first(name, sources[key[name]]))
            result.dstnodes[key[name]].data.update(first(name, destinations[key[name]]))
        for edge_type, count in counts.items():
            result.edges[key[edge_type]].data.update(first(edge_type, count))
        return result

    def nodes(hop: int) -> Any:
        ids = {name: data[name][dgl.NID][: each[hop]] for name, each in reach.items()}
        return ids if sample.typed else ids[NODE]

    layers = [block(hop) for hop in reversed(range(len(next(iter(reach.values()))) - 1))]
    for name, seeds in sample._nodes.items() if layers else ():
        of_seeds = fields(seeds, ("seed_time", "seed_label"))
        layers[-1].dstnodes[key[name]].data.update({field: tensor(values) for field, values in of_seeds.items()})
    links = {name: edges for name, edges in sample._edges.items() if edges.edge_label_index is not None}
    if not links:
        return nodes(-1), nodes(0), layers
    ends = {key[name]: _ends(edges.edge_label_index, tensor) for name, edges in links.items()}
    pairs = dgl.heterograph(ends, {key[name]: each[0] for name, each in reach.items()})
    for name, each in reach.items():
        pairs.nodes[key[name]].data[dgl.NID] = data[name][dgl.NID][: each[0]]
    for edge_type, edges in links.items():
        labels = fields(edges, ("edge_label", "edge_label_time"))
        pairs.edges[key[edge_type]].data.update({name.removeprefix("edge_"): tensor(v) for name, v in labels.items()})
    return nodes(-1), pairs, layers


def _ends(pairs: Any, tensor: Callable[[Any], Any]) -> tuple[Any, Any]:
    return tensor(pairs[0]), tensor(pairs[1])
