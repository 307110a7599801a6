"""The loaders' message-flow blocks, on the backend that DGLBACKEND names."""

import os

import dgl
import dgl.function as fn
import numpy as np
import pytest

import gprep
from tests.support.cli import invoke_json
from tests.support.graphs import random_graph
from tests.support.sampling import WRITES, plain_graph, prepared, typed_graph
from tests.support.tasks import import_shop, shop_tables

ON_TORCH = os.environ["DGLBACKEND"] == "pytorch"


def sums(graph, rows):
    graph.srcdata["h"] = rows
    graph.update_all(fn.copy_u("h", "m"), fn.sum("m", "h"))
    return graph.dstdata["h"]


@pytest.mark.parametrize("with_store", [False, True])
def test_full_blocks_give_what_the_whole_graph_does(tmp_path, with_store):
    dataset, seeds = prepared(plain_graph(nodes=500), tmp_path), [7, 499, 0, 7]
    store = gprep.FeatureStore.load(dataset, "cpu") if with_store else None
    ((inputs, outputs, blocks),) = gprep.NeighborLoader(dataset, [-1, -1], seeds, store=store, to="dgl")
    whole = gprep.convert(dataset, "dgl")
    found = sums(blocks[1], sums(blocks[0], blocks[0].srcdata["feat"]))
    np.testing.assert_allclose(found.numpy(), sums(whole, sums(whole, whole.ndata["feat"])).numpy()[seeds], atol=1e-3)
    assert outputs.numpy().tolist() == blocks[-1].dstdata[dgl.NID].numpy().tolist() == seeds
    np.testing.assert_array_equal(inputs.numpy(), blocks[0].srcdata[dgl.NID].numpy())
    np.testing.assert_array_equal(blocks[-1].dstdata["label"].numpy(), dataset[0].node["label"][seeds])
    assert all(block.is_block for block in blocks)


def test_typed_blocks_hold_stored_edges(tmp_path):
    dataset = prepared(typed_graph(), tmp_path)
    inputs, outputs, blocks = gprep.convert(gprep.sample(dataset, ("paper", [3, 1]), [4, 2]), "dgl")
    assert (outputs["paper"].numpy().tolist(), len(outputs["author"]), len(inputs["author"]) > 0) == ([3, 1], 0, True)
    for block in blocks:
        for name in dataset.edge_types:
            sources, destinations = (ends.numpy() for ends in block.edges(etype=name))
            ids = block.srcnodes[name[0]].data[dgl.NID].numpy(), block.dstnodes[name[2]].data[dgl.NID].numpy()
            stored = dataset[0][name].edge_index[:, block.edges[name].data[dgl.EID].numpy()]
            np.testing.assert_array_equal([ids[0][sources], ids[1][destinations]], stored)


@pytest.mark.parametrize("typed", [False, True])
def test_links_come_as_a_graph_of_pairs(tmp_path, typed):
    dataset, links = prepared(typed_graph() if typed else plain_graph(), tmp_path), [[4, 9], [2, 2]]
    _, pairs, blocks = gprep.LinkLoader(dataset, [2, 2], (WRITES, links) if typed else links, negatives=1, to="dgl")[0]
    types = WRITES[::2] if typed else ("_N", "_N")
    for ends, name, expected in zip(pairs.edges(), types, links, strict=True):
        assert blocks[-1].dstnodes[name].data[dgl.NID].numpy()[ends.numpy()][:2].tolist() == expected
    assert pairs.edata["label"].numpy().tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("with_store", [False, True])
def test_sparse_attributes_become_dense(tmp_path, with_store):
    dataset = prepared(random_graph(num_nodes=6, num_edges=20), tmp_path)
    store = gprep.FeatureStore.load(dataset, "cpu") if with_store else None
    inputs, _, blocks = gprep.NeighborLoader(dataset, [2], [1], store=store, to="dgl")[0]
    np.testing.assert_array_equal(blocks[0].srcdata["bag"].numpy(), np.asarray(dataset[0].node["bag"][inputs.numpy()]))


@pytest.mark.skipif(not ON_TORCH, reason="GraphBolt needs torch")
def test_graphbolt_is_checked_and_timed(tmp_path):
    options = "--fanout", "3,2", "--batch-size", 8, "--batches", 2, "--repeat", 1, "--threads", 2
    report = invoke_json("bench-sample", prepared(plain_graph(), tmp_path).path, *options)
    assert [r["setting"] for r in report["results"] if r["method"] == "GraphBolt"] == ["no workers", "2 workers"]


def test_a_tasks_seeds_have_their_times_and_labels(tmp_path):
    dataset = gprep.csr(import_shop(tmp_path, shop_tables()))
    ((_, outputs, blocks),) = gprep.NeighborLoader(dataset, [3, 2], "train", task="spend", to="dgl")
    seeds, rows = blocks[-1].dstnodes["user"].data, dataset.tasks["spend"]["train"]
    for found, name in ((outputs["user"], "id"), (seeds["seed_time"], "time"), (seeds["seed_label"], "label")):
        np.testing.assert_array_equal(found.numpy(), rows[name])
