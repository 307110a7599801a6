"""Layers and graphs on which blocks and inference are compared with PyG on the whole graph."""

import numpy as np
import torch
from torch import nn
from torch_geometric import nn as pyg
from torch_geometric.utils import degree

import gprep

NODES, WIDTH = 40, 6
BUYS, BOUGHT, FOLLOWS = ("user", "buys", "item"), ("item", "bought", "user"), ("user", "follows", "user")


class Doubling(pyg.SAGEConv):
    def message(self, x_j):
        return 2 * x_j.tanh()


class Squashing(pyg.GCNConv):
    def message(self, x_j, edge_weight):
        return edge_weight.view(-1, 1) * x_j.tanh()


class NoPairs(pyg.MessagePassing):
    def __init__(self, inputs, outputs):
        super().__init__("mean")
        self.lin = nn.Linear(inputs, outputs)

    def forward(self, x, edge_index):
        x = self.lin(x)
        return x + self.propagate(edge_index, x=x)

    def message(self, x_i, x_j):
        return (x_j - x_i).sin()


class OwnDegrees(NoPairs):
    def forward(self, x, edge_index):
        return super().forward(x / (1 + degree(edge_index[1], len(x)))[:, None], edge_index)


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 5), nn.Tanh(), nn.Linear(5, outputs))


# Each has a layer for its widths, and the names of the edge attributes that it takes.
THROUGH_SPMM = {
    "sage": (pyg.SAGEConv, ()),
    "sage max": (lambda a, b: pyg.SAGEConv(a, b, "max", project=True, normalize=True), ()),
    "sage sum": (lambda a, b: pyg.SAGEConv(-1, b, "sum", root_weight=False, bias=False), ()),
    "gin": (lambda a, b: pyg.GINConv(mlp(a, b), 0.3, train_eps=True), ()),
    "graph": (pyg.GraphConv, ("weight",)),
    "graph min": (lambda a, b: pyg.GraphConv(a, b, "min"), ("weight",)),
    "gcn plain": (lambda a, b: pyg.GCNConv(a, b, normalize=False), ("weight",)),
    "gcn plain max": (lambda a, b: pyg.GCNConv(a, b, normalize=False, aggr="max"), ()),
    "lg plain": (lambda a, b: pyg.LGConv(normalize=False), ()),
    "gcn": (pyg.GCNConv, ()),
    "gcn lazy": (lambda a, b: pyg.GCNConv(-1, b, improved=True), ()),
    "gcn weighted": (lambda a, b: pyg.GCNConv(a, b, improved=True, bias=False), ("weight",)),
    "gcn loopless": (lambda a, b: pyg.GCNConv(a, b, add_self_loops=False), ("weight",)),
    "sg": (pyg.SGConv, ()),
    "sg weighted": (pyg.SGConv, ("weight",)),
    "lg": (lambda a, b: pyg.LGConv(), ()),
    "lg weighted": (lambda a, b: pyg.LGConv(), ("weight",)),
}
ON_THE_SLICE = {
    "gat": (lambda a, b: pyg.GATConv(a, b, 2, concat=False, edge_dim=3, residual=True), ("feat",)),
    "gatv2": (lambda a, b: pyg.GATv2Conv(a, b, 2, concat=False), ()),
    "transformer": (lambda a, b: pyg.TransformerConv(a, b, beta=True, edge_dim=3), ("feat",)),
    "gine": (lambda a, b: pyg.GINEConv(mlp(a, b), edge_dim=3), ("feat",)),
    "rgcn": (lambda a, b: pyg.RGCNConv(a, b, 3, num_bases=2), ("kind",)),
    "sage several": (lambda a, b: pyg.SAGEConv(a, b, ["mean", "sum"]), ()),
    "edge": (lambda a, b: pyg.EdgeConv(mlp(2 * a, b), "mean"), ()),
    "subclass": (Doubling, ()),
    "no pairs": (NoPairs, ()),
    "gcn subclass": (Squashing, ("weight",)),
    "gcn mean": (lambda a, b: pyg.GCNConv(a, b, aggr="mean"), ()),
}
LAYERS = THROUGH_SPMM | ON_THE_SLICE


def stack(name):
    """Two layers in float64, one that widens and one that narrows, and the attributes that they take."""
    make, attributes = LAYERS[name]
    torch.manual_seed(0)
    convs = nn.ModuleList([make(WIDTH, 9), make(9, 2)]).double()
    with torch.no_grad():
        for key, parameter in convs.named_parameters():
            if key.endswith("bias"):
                parameter.normal_()
    return convs, attributes


def plain_graph():
    """With one-way edges, parallel edges, self-loops (two of them at node 0) and isolated nodes."""
    random = np.random.default_rng(0)
    edge_index = np.hstack([random.integers(NODES - 3, size=(2, 130)), [[0, 0, 1, 2, 5, 5], [0, 0, 1, 2, 3, 3]]])
    count = edge_index.shape[1]
    edge = {
        "weight": random.uniform(0.2, 2, count),
        "feat": random.normal(size=(count, 3)),
        "kind": random.integers(3, size=count),
        "time": random.integers(100, size=count),
    }
    return gprep.Graph(NODES, edge_index, {"feat": random.normal(size=(NODES, WIDTH))}, edge)


def typed_graph():
    random, counts = np.random.default_rng(1), {"user": 25, "item": 12}
    buys = random.integers([[24], [11]], size=(2, 60))
    edge_index = {BUYS: buys, BOUGHT: buys[::-1], FOLLOWS: random.integers(22, size=(2, 50))}
    node = {"user": {"feat": random.normal(size=(25, WIDTH))}, "item": {"feat": random.normal(size=(12, 4))}}
    return gprep.Graph(counts, edge_index, node, {BUYS: {"weight": random.uniform(0.2, 2, 60)}})


def typed_stack(aggr="sum"):
    """Two `HeteroConv`s, in which the edges `BUYS` may have weights."""
    torch.manual_seed(0)
    later = {"sum": (8, 8), "max": (8, 8), "cat": (16, 8)}[aggr]
    layers = [
        {
            BUYS: pyg.GraphConv((user, item), width),
            BOUGHT: pyg.GATConv((item, user), width, add_self_loops=False),
            FOLLOWS: pyg.GCNConv(user, width),
        }
        for (user, item), width in (((WIDTH, 4), 8), (later, 3))
    ]
    return nn.ModuleList(pyg.HeteroConv(convs, aggr) for convs in layers).double()


def stored(graph, folder):
    return gprep.csr(gprep.write(graph, folder / "written"), out=folder / "csr")


def tensor(values):
    return torch.from_numpy(np.array(values))


def on_whole_graph(convs, graph, x, attributes=(), kept=slice(None)):
    """What PyG gives, with a tanh after each layer, on the edges that are `kept`."""
    edge_index = tensor(graph.edge_index).long()[:, kept]
    for conv in convs:
        x = conv(x, edge_index, *(tensor(graph.edge[name])[kept] for name in attributes)).tanh()
    return x


def on_typed_graph(convs, graph, x, **arguments):
    edge_index = {name: tensor(graph[name].edge_index).long() for name in graph.edge_types}
    for conv in convs:
        x = {name: rows.tanh() for name, rows in conv(x, edge_index, **arguments).items()}
    return x
