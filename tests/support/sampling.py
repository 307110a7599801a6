"""Graphs to sample, and what must hold for any sample of them."""

import tempfile
from pathlib import Path

import numpy as np

import gprep
from gprep.model.meaning import NO_TIME

WRITES, CITES, WRITTEN_BY = ("author", "writes", "paper"), ("paper", "cites", "paper"), ("paper", "by", "author")


def prepared(graph, folder, shards=3, **options):
    folder = Path(tempfile.mkdtemp(dir=folder))
    return gprep.shard(gprep.write(graph, folder / "whole", **options), count=shards, out=folder / "sharded")


def _edges(rng, sources, destinations, count):
    """A few hubs, parallel edges, self-loops, and no edge into the last tenth of the nodes."""
    ends = np.stack([rng.integers(sources, size=count), (rng.random(count) ** 3 * destinations * 0.9).astype(int)])
    weight = rng.random(count, np.float32) * (rng.random(count) < 0.8)
    return ends, {"time": rng.integers(50, size=count), "weight": weight}


def _nodes(rng, count):
    feat = rng.standard_normal((count, 4), np.float32)
    return {"feat": feat, "label": rng.integers(3, size=(count, 1)), "year": rng.integers(50, size=count, dtype="i2")}


def plain_graph(seed=0, nodes=120, edges=1500):
    rng = np.random.default_rng(seed)
    ends, edge = _edges(rng, nodes, nodes, edges)
    return gprep.Graph(nodes, ends, _nodes(rng, nodes), edge)


TIMED_KINDS = ["edges", "sources", "early sources", "late sources", "floats", "float sources"]


def timed_graph(kind):
    """Times lie on the edges, on the nodes or on both, and a tenth of them are missing."""
    rng = np.random.default_rng(0)
    ends, edge = _edges(rng, 40, 40, 700)
    node = {"time": rng.integers(50, size=40) - 50 * (kind == "early sources")}
    for columns in (node, edge):
        missing, floats = rng.random(len(columns["time"])) < 0.1, "float" in kind
        columns["time"] = np.where(
            missing, np.nan if floats else NO_TIME, columns["time"] / 2 if floats else columns["time"]
        )
    if kind in ("sources", "float sources"):
        del edge["time"]
    return gprep.Graph(40, ends, {} if kind == "edges" else node, edge)


def typed_graph(seed=0):
    rng, counts = np.random.default_rng(seed), {"author": 50, "paper": 80, "venue": 3}
    ends, edge = {}, {}
    ends[WRITES], edge[WRITES] = _edges(rng, 50, 80, 600)
    ends[CITES], edge[CITES] = _edges(rng, 80, 80, 500)
    ends[WRITTEN_BY], edge[WRITTEN_BY] = ends[WRITES][::-1], edge[WRITES]
    return gprep.Graph(counts, ends, {name: _nodes(rng, counts[name]) for name in ("author", "paper")}, edge)


def global_ends(sub, name, field="edge_index"):
    pairs = getattr(sub[name], field)
    return np.stack([sub[name[0]].n_id[pairs[0]], sub[name[2]].n_id[pairs[1]]])


def assert_sample_of(dataset, sub, fanout, allowed=None, replace=False):
    """Edges exist, nodes come in the order found, and each gets its fan-out of the edges that are `allowed`.

    `allowed(edge type, subgraph number)` gives a mask of the stored edges.
    """
    graph, sub = dataset[0], gprep.convert(sub, "numpy")
    for name in graph.node_types:
        nodes = sub[name]
        assert nodes.num_nodes == len(nodes.n_id) == sum(nodes.num_sampled_nodes)
        items = list(zip(nodes.n_id, nodes.n_id * 0 if nodes.batch is None else nodes.batch, strict=True))
        seeds = nodes.batch_size or 0
        assert len(set(items)) == len(set(items[:seeds])) + len(items) - seeds
        reached = {int(node) for of in graph.edge_types if of[0] == name for node in sub[of].edge_index[0]}
        assert reached | set(range(seeds)) == set(range(len(items)))
    for name in graph.edge_types:
        edges, sources, destinations = sub[name], sub[name[0]], sub[name[2]]
        stored = graph[name].edge_index
        np.testing.assert_array_equal(global_ends(sub, name), stored[:, edges.e_id])
        if sources.batch is not None:
            np.testing.assert_array_equal(sources.batch[edges.edge_index[0]], destinations.batch[edges.edge_index[1]])
        hops = fanout[name] if isinstance(fanout, dict) else fanout
        node_hops = np.arange(len(hops) + 1).repeat(destinations.num_sampled_nodes)
        np.testing.assert_array_equal(
            node_hops[edges.edge_index[1]], np.arange(len(hops)).repeat(edges.num_sampled_edges)
        )
        for node in np.flatnonzero(node_hops < len(hops)):
            mask = stored[1] == destinations.n_id[node]
            if allowed:
                mask &= allowed(name, None if destinations.batch is None else destinations.batch[node])
            chosen, wanted, degree = edges.e_id[edges.edge_index[1] == node], hops[node_hops[node]], mask.sum()
            assert mask[chosen].all()
            if replace and wanted >= 0:
                assert len(chosen) == wanted * (degree > 0)
            else:
                assert len(set(chosen)) == len(chosen) == (degree if wanted < 0 else min(wanted, degree))


def contents(sub):
    """Everything in a subgraph, as plain values that `==` compares."""

    def plain(value):
        if isinstance(value, dict):
            return {name: plain(item) for name, item in value.items()}
        return (str(value.dtype), value.tolist()) if isinstance(value, np.ndarray) else value

    sub = gprep.convert(sub, "numpy")
    return {name: plain(vars(sub[name])) for name in (*sub.node_types, *sub.edge_types)}
