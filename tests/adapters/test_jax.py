import jax
import numpy as np
import pytest

import gprep
from gprep import DataError, Graph
from tests.support.graphs import random_graphs


@pytest.mark.parametrize("typed", [False, True])
def test_padded_batches_compile_once_and_give_the_unpadded_result(tmp_path, typed):
    dataset = gprep.write(random_graphs(11, typed=typed), tmp_path / "out")
    edge_type = dataset.edge_types[0]
    source, _, target = edge_type
    traces = []

    @jax.jit
    def pooled(batch):
        traces.append(None)
        senders, receivers = batch[edge_type].edge_index
        rows = batch[source].node["feat"].sum(axis=1) + batch[source].node["bag"].todense().sum(axis=1)
        rows += batch[source].node["flag"].todense() + 1
        messages = jax.ops.segment_sum(rows[senders], receivers, batch[target].num_nodes)
        return jax.ops.segment_sum(messages, batch[target].batch, batch.num_graphs)

    for epoch in range(2):
        for batch in dataset.batches(4, shuffle=True, epoch=epoch, pad=True):
            expected = []
            for graph in batch.unbatch():
                node = graph[source].node
                rows = node["feat"].sum(axis=1) + node["bag"].toarray().sum(axis=1) + node["flag"].toarray() + 1
                expected.append(rows[graph[edge_type].edge_index[0]].sum())
            np.testing.assert_allclose(pooled(gprep.convert(batch, "jax"))[batch.graph_mask], expected, atol=1e-4)
    assert len(traces) == 1


def test_a_graph_is_a_pytree():
    graph = gprep.convert(Graph(2, [[0], [1]], node={"feat": [1.0, 2.0]}), "jax")
    doubled = jax.tree.map(lambda array: array * 2, graph)
    assert (doubled.num_nodes, doubled.node["feat"].tolist()) == (2, [2, 4])


@pytest.mark.parametrize(
    "value",
    [
        np.array([2**31]),
        np.array([-(2**31) - 1]),
        np.array([2**32], np.uint64),
        np.array([1e39]),
        Graph(2**31 + 1, [[0], [2**31]]),
        Graph(1, graph={"id": 2**40}),
        gprep.Sparse(np.array([[2**31]]), np.ones(1), (2**32,)),
    ],
    ids=repr,
)
def test_a_value_that_jax_would_wrap_is_an_error(value):
    with pytest.raises(DataError, match=r"does not fit .* Set JAX_ENABLE_X64=1"):
        gprep.convert(value, "jax")


def test_values_that_fit_are_narrowed():
    assert gprep.convert(np.array([-(2**31), 2**31 - 1]), "jax").tolist() == [-(2**31), 2**31 - 1]
    floats = np.array([np.nan, -np.inf, 0.1])
    np.testing.assert_array_equal(gprep.convert(floats, "jax"), floats.astype(np.float32), strict=True)


def test_64_bit_mode_keeps_64_bits():
    jax.config.update("jax_enable_x64", True)
    try:
        assert gprep.convert(np.array([2**40]), "jax").tolist() == [2**40]
    finally:
        jax.config.update("jax_enable_x64", False)
