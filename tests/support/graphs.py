"""Random graphs with every kind of attribute, and a strict comparison of two graphs."""

import numpy as np
import scipy.sparse
from hypothesis import strategies as st

import gprep

NODE_TYPES = ("author", "paper")
EDGE_TYPES = (("author", "writes", "paper"), ("paper", "cites", "paper"))
KINDS = ("dense", "sparse", "text")
WORDS = ("", "a", "007", "naïve", "two words", "NaN", "図")


def random_graph(seed=0, *, typed=False, kinds=KINDS, num_nodes=None, num_edges=None):
    """A graph with unsorted edges, often with duplicates and self-loops. `seed` may be a NumPy generator.

    Counts that are not given are small, and sometimes 0. Attributes, by kind:
    dense: node "feat" (float32, 3 wide) and "year"; edge "feat" (int64, 2 wide) and "weight"; graph "label".
    sparse: node "bag" (CSR, 5 wide) and "flag" (COO, one dimension); edge "tags"; graph "topics".
    text: node "name"; edge "note"; graph "title" and "tokens" (a list).
    """
    rng = np.random.default_rng(seed)
    node_types, edge_types = (NODE_TYPES, EDGE_TYPES) if typed else (["node"], [("node", "to", "node")])
    counts = {name: int(rng.integers(7)) if num_nodes is None else num_nodes for name in node_types}
    edge_index = {}
    for name in edge_types:
        sizes = counts[name[0]], counts[name[2]]
        count = 0 if 0 in sizes else max(int(rng.integers(-2, 10)), 0) if num_edges is None else num_edges
        edge_index[name] = np.stack([rng.integers(max(size, 1), size=count) for size in sizes])
    node = {name: _of_kinds(_node_attributes(rng, count), kinds) for name, count in counts.items()}
    edge = {name: _of_kinds(_edge_attributes(rng, ids.shape[1]), kinds) for name, ids in edge_index.items()}
    return gprep.Graph(counts, edge_index, node, edge, _of_kinds(_graph_attributes(rng), kinds))


def random_graphs(count, seed=0, **options):
    """`count` graphs with the same attributes; `options` are those of `random_graph`."""
    rng = np.random.default_rng(seed)
    return [random_graph(rng, **options) for _ in range(count)]


@st.composite
def collections(draw, min_size=2, max_size=8, typed=None, kinds=None):
    """A strategy for lists of graphs that can be written or collated together."""
    typed = draw(st.booleans()) if typed is None else typed
    kinds = draw(st.sets(st.sampled_from(KINDS))) if kinds is None else kinds
    seeds = draw(st.lists(st.integers(0, 2**32), min_size=min_size, max_size=max_size))
    return [random_graph(seed, typed=typed, kinds=kinds) for seed in seeds]


def graphs(**options):
    """A strategy for single graphs; `options` are `typed` and `kinds`."""
    return collections(1, 1, **options).map(lambda one: one[0])


def assert_same_graph(actual, expected):
    """Types, counts, edges in order, and every attribute's kind, dtype, shape and values are equal."""
    assert (actual.node_types, actual.edge_types) == (expected.node_types, expected.edge_types)
    for name in expected.node_types:
        assert actual[name].num_nodes == expected[name].num_nodes
        assert_same_attributes(actual[name].node, expected[name].node)
    for name in expected.edge_types:
        assert actual[name].edge_index.dtype.kind == "i"
        assert actual[name].edge_index.shape == expected[name].edge_index.shape
        np.testing.assert_array_equal(actual[name].edge_index, expected[name].edge_index)
        assert_same_attributes(actual[name].edge, expected[name].edge)
    assert_same_attributes(actual.graph, expected.graph)


def assert_same_graphs(actual, expected):
    for left, right in zip(actual, expected, strict=True):
        assert_same_graph(left, right)


def assert_same_attributes(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        left, right = (value.load() if hasattr(value, "load") else value for value in (actual[name], expected[name]))
        assert isinstance(left, gprep.Sparse) == isinstance(right, gprep.Sparse), name
        if isinstance(right, gprep.Sparse):
            assert (left.shape, left.layout) == (right.shape, right.layout), name
            np.testing.assert_array_equal(left.coords, right.coords, name, strict=True)
            np.testing.assert_array_equal(left.data, right.data, name, strict=True)
        elif isinstance(right, str | list):
            assert (type(left), left) == (type(right), right), name
        elif right.dtype == object:
            assert (left.dtype, left.tolist()) == (object, right.tolist()), name
        else:
            np.testing.assert_array_equal(left, right, name, strict=True)


def _of_kinds(attributes, kinds):
    return {name: value for kind in KINDS if kind in kinds for name, value in attributes[kind].items()}


def _node_attributes(rng, count):
    return {
        "dense": {"feat": rng.standard_normal((count, 3), np.float32), "year": rng.integers(1990, 2030, count)},
        "sparse": {"bag": _sparse(rng, count, 5).tocsr(), "flag": _sparse(rng, count)},
        "text": {"name": _words(rng, count)},
    }


def _edge_attributes(rng, count):
    return {
        "dense": {"feat": rng.integers(9, size=(count, 2)), "weight": rng.random(count, np.float32)},
        "sparse": {"tags": _sparse(rng, count, 4)},
        "text": {"note": _words(rng, count)},
    }


def _graph_attributes(rng):
    return {
        "dense": {"label": rng.integers(2, size=1)},
        "sparse": {"topics": _sparse(rng, 6)},
        "text": {"title": _words(rng, 1)[0], "tokens": _words(rng, rng.integers(3)).tolist()},
    }


def _sparse(rng, *shape):
    dense = rng.integers(1, 9, shape) * (rng.random(shape) < rng.choice([0, 0.3, 0.6]))
    return scipy.sparse.coo_array(dense.astype(np.float32))


def _words(rng, count):
    return np.array(WORDS, object)[rng.integers(len(WORDS), size=count)]
