import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import gprep
from tests.support.datasets import stored
from tests.support.graphs import random_graphs


@pytest.mark.parametrize("count", [10, 10_000])
def test_changing_a_split_changes_nothing_in_the_dataset(count, tmp_path):
    train = np.arange(count) % 4
    dataset = gprep.write(random_graphs(4), tmp_path / "graphs", splits={"train": train})
    first = dataset.batches(4, "train")[0].ptr.tolist()
    dataset.splits["train"][:] = 0
    dataset.split_schemes["default"]["train"][:] = 0
    np.testing.assert_array_equal(dataset.splits["train"], train)
    assert dataset.batches(4, "train")[0].ptr.tolist() == first


@given(
    ids=st.one_of(*(st.lists(kind, min_size=1, unique=True) for kind in (st.text(), st.integers(-(2**63), 2**63 - 1)))),
    data=st.data(),
)
def test_index_of_undoes_orig_id(ids, data, tmp_path):
    dataset = gprep.shard(stored(tmp_path, num_nodes=len(ids), node={"orig_id": ids}), count=min(2, len(ids)))
    places = data.draw(st.lists(st.integers(0, len(ids) - 1)))
    assert dataset.index_of([ids[place] for place in places]).tolist() == places
    assert dataset.index_of(dataset[0].node["orig_id"]).tolist() == list(range(len(ids)))


def test_index_of_by_type(tmp_path):
    node = {"user": {"orig_id": ["7", "ann"]}, "item": {"orig_id": [70, 7, 7]}}
    dataset = stored(tmp_path, num_nodes={"user": 2, "item": 3, "shop": 4}, node=node)
    assert (dataset.index_of("ann", type="user"), dataset.index_of(7, "user"), dataset.index_of(3, "shop")) == (1, 0, 3)
    assert dataset.index_of(np.array([["70"], ["70"]]), "item").tolist() == [[0], [0]]
    for ids, node_type, message in [
        (["bo", "cy"], "user", "No user has the id 'bo', nor 1 more"),
        ([7], "item", "belongs to 2 nodes"),
        (["ann"], "item", "The ids of item are int64"),
        ([70.5], "item", "The ids of item are int64"),
        ([0], None, "Say which nodes"),
        ([0], "usr", "Did you mean user"),
    ]:
        with pytest.raises(gprep.UsageError, match=message):
            dataset.index_of(ids, node_type)


def test_the_csr_of_many_shards_is_joined_once_and_private():
    whole = gprep.prepare("demo")[0].csr()
    graph = gprep.prepare("demo", count=3)[0]
    graph.csr().indices[:] = 0
    adjacency = graph.csr()
    np.testing.assert_array_equal(adjacency.indices, whole.indices)
    x = np.arange(20_000.0).reshape(-1, 2)
    matrix = scipy.sparse.csr_array((np.ones(len(whole.indices)), whole.indices, whole.indptr), whole.shape)
    np.testing.assert_allclose(adjacency @ x, matrix @ x)
