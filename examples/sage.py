"""Train GraphSAGE on sampled neighbours, with the settings of OGB's ogbn-products baseline, and score every node.

Usage: python examples/sage.py "$(gprep prepare demo)" --cache 0.2

The dataset is one graph, whose nodes of one type have a class. If it is typed, edges must end at every type, as they do
where each edge type has its reverse. It needs gprep[pyg], and no pyg-lib.
"""

import argparse

import torch
from torch import nn
from torch_geometric.nn import HeteroConv, SAGEConv

import gprep

FANOUT, WIDTH, DROPOUT = [15, 10, 5], 256, 0.5
LEARNING_RATE = 0.003


def main(dataset, device, cache, epochs, batch_size):
    graph = dataset[0]
    target = next(name for name in graph.node_types if "label" in graph[name].node)
    options = {"split": (target, "train"), "batch_size": batch_size, "shuffle": True}
    # A short run shows which rows are worth a place on the device.
    counts = gprep.NeighborLoader(dataset, FANOUT, **options).counts() if cache else None
    store = gprep.FeatureStore.load(dataset, device, cache=cache, counts=counts)
    loader = gprep.NeighborLoader(dataset, FANOUT, store=store, to="torch", **options)

    widths = [WIDTH] * (len(FANOUT) - 1) + [int(store[target, "label"].nan_to_num().max()) + 1]
    convs = nn.ModuleList(HeteroConv({name: SAGEConv(-1, width) for name in graph.edge_types}) for width in widths)
    bare = [name for name in graph.node_types if "feat" not in graph[name].node]
    tables = nn.ModuleDict({name: nn.Embedding(graph[name].num_nodes, WIDTH) for name in bare})  # In place of features.
    between = nn.Sequential(nn.ReLU(), nn.Dropout(DROPOUT))
    optimiser = torch.optim.Adam(nn.ModuleList([convs, tables]).to(store.device).parameters(), LEARNING_RATE)

    for epoch in range(epochs):
        for batch in loader:
            x = {name: batch[name].node["feat"].float() for name in graph.node_types if name not in bare}
            x |= {name: table(batch[name].n_id) for name, table in tables.items()}
            for depth, (conv, block) in enumerate(zip(convs, gprep.blocks(batch), strict=True)):
                x = block(conv, {name: between(rows) for name, rows in x.items()} if depth else x)
            labels = batch[target].node["label"][: batch.batch_size]
            loss = nn.functional.cross_entropy(x[target], labels.view(-1).long())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        print(f"epoch {epoch}: last loss {loss.item():.3f}", flush=True)

    layers = [layer for conv in convs for layer in (between, conv)][1:]
    x = {name: tables[name].weight if name in bare else "feat" for name in graph.node_types}
    scored = gprep.infer(dataset, [*layers, lambda scores: scores.argmax(1)], x=x, type=target)
    nodes, valid = scored[0][target].node, dataset.splits["valid"][target] if graph.typed else dataset.splits["valid"]
    right = nodes["pred"][valid] == nodes["label"][valid].ravel()
    print(f"{scored.path} has the attribute pred, with validation accuracy {right.mean():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=gprep.open, help="the path that `gprep prepare` prints")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cache", help="most to put on the device: a size (4GiB) or a share (0.2)")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=1024)
    torch.manual_seed(0)
    main(**vars(parser.parse_args()))
