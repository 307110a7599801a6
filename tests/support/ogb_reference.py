"""Comparing a dataset with what OGB's own loaders give."""

import numpy as np


def assert_same_as_ogb(graph, expected):
    """`expected` is one of OGB's graph dictionaries, plain or typed. Labels are not in it."""
    if "edge_index" in expected:
        group = {"node": "node", "edge": ("node", "to", "node")}
        expected = {key: value for key, value in expected.items() if value is not None}
        expected = {key: {group.get(key[:4], "node"): value} for key, value in expected.items()}
    expected = {key.removesuffix("_dict"): value for key, value in expected.items() if value}
    counts, edges = expected.pop("num_nodes"), expected.pop("edge_index")
    assert {name: graph[name].num_nodes for name in graph.node_types} == counts
    assert graph.edge_types == list(edges)
    for name in graph.edge_types:
        np.testing.assert_array_equal(graph[name].edge_index.astype(np.int64), edges[name], strict=True)
    ours = {(f"node_{key}", name): value for name in counts for key, value in graph[name].node.items()}
    ours |= {(f"edge_{key}", name): value for name in edges for key, value in graph[name].edge.items()}
    theirs = {(key, name): value for key, values in expected.items() for name, value in values.items()}
    assert {key for key in ours if key[0] != "node_label"} == set(theirs)
    for key, value in theirs.items():
        np.testing.assert_array_equal(np.asarray(ours[key]), value, str(key), strict=True)


def assert_same_splits(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_same_splits(actual[key], expected[key])
    elif isinstance(expected, list):
        assert actual == expected
    else:
        np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)
