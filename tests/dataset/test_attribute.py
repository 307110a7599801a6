"""A stored attribute beside the NumPy array that it was made from."""

import operator

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import gprep
from tests.support.datasets import stored, with_categories

ROWS = 7
ARRAYS = {
    "label": np.arange(ROWS) % 3,
    "feat": np.arange(ROWS * 4, dtype=np.float32).reshape(ROWS, 4) - 5,
    "cube": np.arange(ROWS * 6, dtype=np.int16).reshape(ROWS, 2, 3),
    "bag": np.eye(ROWS, 3),
    "name": np.array(list("abcdefg"), object),
}
NUMERIC = ["label", "feat", "cube", "bag"]
BINARY = [
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "matmul",
    "iadd",
    "imul",
]


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    """Each a graph's attributes, with the rows that they stand for: in one file, in three, and one shard's."""
    folder = tmp_path_factory.mktemp("attributes")
    whole = stored(folder, num_nodes=ROWS, node=ARRAYS | {"bag": scipy.sparse.csr_array(ARRAYS["bag"])})
    sharded = gprep.shard(whole, count=3, root=folder)
    shard = sharded.shards[1]
    return [
        (whole[0].node, slice(None)),
        (sharded[0].node, slice(None)),
        (shard.node, slice(shard.ids.start, shard.ids.stop)),
    ]


def pair(data, views, names):
    (attributes, rows), name = data.draw(st.sampled_from(views)), data.draw(st.sampled_from(names))
    return attributes[name], ARRAYS[name][rows].copy()


def assert_alike(action, attribute, array):
    with np.errstate(all="ignore"):
        try:
            expected = action(array)
        except (IndexError, TypeError, ValueError):
            with pytest.raises((IndexError, TypeError, ValueError)):
                action(attribute)
            return
        found = action(attribute)
    np.testing.assert_array_equal(found.toarray() if isinstance(found, gprep.Sparse) else found, expected, strict=True)


def items(size):
    ids = st.integers(-size - 1, size)
    arrays = hnp.arrays(
        st.sampled_from([np.int8, np.int64]),
        hnp.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=2),
        elements=ids,
    )
    plain = st.sampled_from([None, ..., True, False, 0.5])
    return st.one_of(
        ids, ids.map(np.int64), st.slices(size), arrays, st.lists(ids, max_size=2), hnp.arrays(bool, size), plain
    )


@settings(max_examples=20 * settings().max_examples)
@given(data=st.data())
def test_every_form_of_index(views, data):
    attribute, array = pair(data, views, list(ARRAYS))
    several = st.tuples(*map(items, array.shape)).flatmap(lambda index: st.integers(0, 3).map(lambda n: index[:n]))
    index = data.draw(st.one_of(items(len(array)), several, hnp.arrays(bool, array.shape[:2])))
    assert_alike(lambda values: values[index], attribute, array)


@settings(max_examples=10 * settings().max_examples)
@given(data=st.data())
def test_every_operator(views, data):
    attribute, array = pair(data, views, NUMERIC)
    apply = getattr(operator, data.draw(st.sampled_from(BINARY)))
    other = data.draw(
        st.sampled_from([1, 2.5, np.int8(2), array.copy(), array[0].copy(), array.T.copy(), None, "a", ...])
    )
    if other is ...:
        assert_alike(lambda values: apply(values, values), attribute, array)
    elif data.draw(st.booleans()):
        assert_alike(lambda values: apply(values, other), attribute, array)
    else:
        assert_alike(
            lambda values: apply(np.copy(other) if isinstance(other, np.ndarray) else other, values), attribute, array
        )


@pytest.mark.parametrize("name", NUMERIC)
def test_methods_and_functions(name, views):
    actions = [
        *(operator.neg, operator.invert, abs, np.sqrt, np.isnan, np.mean, np.unique, np.add.reduce, np.ndim),
        *map(operator.attrgetter, ("T", "ndim", "size", "nbytes")),
        *map(operator.methodcaller, ("mean", "max", "any", "tolist", "copy", "argmin", "flatten")),
        lambda values: values.astype(np.float16).sum(axis=0),
        lambda values: values.take([1, 0], axis=0),
        lambda values: np.concatenate([values, values]),
        lambda values: np.stack(list(values)),
        lambda values: 2 in values,
    ]
    for action in actions:
        assert_alike(action, views[1][0][name], ARRAYS[name])


def test_the_cases_that_users_met(views):
    node = views[0][0]
    assert (node["label"] == 1).tolist() == [False, True, False, False, True, False, False]
    assert node["feat"][[0, 1], [2, 3]].tolist() == [-3, 2]
    assert node["name"][np.int64(-1)] == "g"
    assert node["feat"][torch.tensor([6]), 0].tolist() == node["feat"][node["name"] == "g", 0].tolist() == [19]
    with pytest.raises(AttributeError, match="never changes"):
        node["label"].sort()


def test_changes_stay_with_the_graph_that_got_them(tmp_path):
    dataset = stored(tmp_path, num_nodes=2, node={"label": [1, 2]})
    graph = dataset[0]
    graph.node["label"] += 1
    graph.node["emb"] = np.ones((2, 3))
    assert (graph.node["label"].tolist(), gprep.convert(graph, "torch").node["emb"].shape) == ([2, 3], (2, 3))
    assert {name: values.tolist() for name, values in dataset[0].node.items()} == {"label": [1, 2]}


def test_a_category_is_compared_by_name_or_by_code(tmp_path):
    region = with_categories(stored(tmp_path, num_nodes=3, node={"r": [1, -1, 0]}), r=("AS", "EU"))[0].node["r"]
    assert region.categories == ["AS", "EU"]
    assert (region == "EU").tolist() == (region == 1).tolist() == [True, False, False]
    with pytest.raises(KeyError, match="Unknown category 'US'"):
        operator.ne(region, "US")
