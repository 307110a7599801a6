"""Conversion shares memory where that is safe, and writing never reaches a dataset."""

import numpy as np
import pytest
import tensorflow as tf

import gprep
from gprep import Graph
from tests.support.graphs import random_graph


@pytest.fixture
def stored(tmp_path):
    """Large enough for its features to be mapped."""
    return gprep.write(Graph(20_000, node={"feat": np.ones((20_000, 2), np.float32)}), tmp_path / "out")


@pytest.mark.parametrize(
    ("to", "address"),
    [
        ("numpy", lambda array: array.ctypes.data),
        ("torch", lambda tensor: tensor.data_ptr()),
        ("jax", lambda array: array.unsafe_buffer_pointer()),
        ("tensorflow", lambda tensor: np.asarray(memoryview(tensor)).ctypes.data),
    ],
)
def test_mapped_features_are_not_copied(stored, to, address):
    mapped = np.asarray(stored[0].node["feat"])
    assert address(gprep.convert(mapped, to)) == mapped.ctypes.data


def test_a_batch_shares_its_arrays_with_torch_and_pyg():
    batch = gprep.collate([random_graph(num_nodes=3, num_edges=2, kinds=["dense"])] * 2)
    tensors, data = gprep.convert(batch, "torch"), gprep.convert(batch, "pyg")
    assert tensors.node["feat"].data_ptr() == data.x.data_ptr() == batch.node["feat"].ctypes.data
    assert tensors.edge_index.data_ptr() == data.edge_index.data_ptr() == batch.edge_index.ctypes.data


def test_an_adjacency_without_parallel_edges_shares_its_indices():
    adjacency = Graph(3, [[0, 2, 0], [1, 1, 2]]).csr()
    assert gprep.convert(adjacency, "torch").col_indices().data_ptr() == adjacency.indices.ctypes.data
    assert np.shares_memory(gprep.convert(adjacency, "scipy").indices, adjacency.indices)


def test_writing_to_a_tensor_reaches_neither_the_file_nor_the_next_reader(stored):
    gprep.convert(stored, "torch").node["feat"].zero_()
    gprep.convert(stored, "pyg").x.zero_()
    tf.Variable(gprep.convert(stored, "tensorflow").node["feat"]).assign_sub(tf.ones((20_000, 2)))
    for dataset in (stored, gprep.open(stored.path)):
        assert np.asarray(dataset[0].node["feat"]).all()
        assert dataset.batch([0]).node["feat"].all()


def test_read_only_memory_is_copied_for_torch():
    array = np.frombuffer(bytes(8), np.int32)
    gprep.convert(array, "torch").add_(1)
    assert array.tolist() == [0, 0]
