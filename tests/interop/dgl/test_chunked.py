"""`gprep.export(..., "dgl-chunked")`, cut by DGL along the exported assignment. Its pipeline is in no package."""

import json

import dgl
import numpy as np
import torch
from dgl.partition import partition_graph_with_halo

import gprep
from gprep.inventory.describe import describe_dataset


def test_dgl_finds_the_same_parts_and_halos():
    dataset = gprep.partition(gprep.prepare("demo"), 3)
    folder = gprep.export(dataset, "dgl-chunked")
    metadata = json.loads((folder / "metadata.json").read_text())
    pairs = np.concatenate([np.loadtxt(folder / path, np.int64) for path in metadata["edges"]["node:to:node"]["data"]])
    graph = dgl.graph(tuple(torch.from_numpy(pairs.T)), num_nodes=metadata["num_nodes_per_type"][0])
    assignment = torch.from_numpy(np.loadtxt(folder / "assignment/node.txt", np.int64))
    parts = partition_graph_with_halo(graph, assignment, 1)[0]
    for number, figures in enumerate(describe_dataset(dataset)["parts"]):
        part = parts[number]
        inner = part.ndata["inner_node"].bool()
        assert sorted(part.ndata[dgl.NID][inner].tolist()) == list(dataset.shards[number].ids)
        # DGL's halo also has the nodes that a part's edges lead to. Its inner edges are those into the part.
        sources = part.edges()[0][part.edata["inner_edge"].bool()]
        assert (len(sources[~inner[sources]].unique()), len(sources)) == (figures["halo"], figures["edges"])
