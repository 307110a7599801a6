"""What `validate` counts that is no fault, and `--fail-on`."""

import json
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import gprep
from tests.support import archives
from tests.support.cli import invoke
from tests.support.datasets import stored, tiny_blocks, with_categories

LEAKS = ("overlapping_ids", "leaked_edges", "false_negatives")
PAIRS = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=8)


def found(dataset, *keys):
    with tiny_blocks(), mock.patch("gprep.ops.keys._MAX_QUERIES", 3):
        report = gprep.validate(dataset).report
    return tuple(report[key] for key in keys)


def rows(pairs):
    return np.array(pairs, int).reshape(-1, 2)


def test_features_that_are_not_finite_or_never_change(tmp_path):
    feat = np.array([[1, np.nan, 5, np.nan], [2, 3, 5, np.nan], [np.inf, 4, 5, np.nan]], np.float16)
    bag = scipy.sparse.csr_array([[0, 0], [-np.inf, 0], [0, 0]])
    node = {"feat": feat, "bag": bag, "label": [np.nan] * 3, "year": [7] * 3, "kind": [[0, 0]] * 3, "name": ["a"] * 3}
    dataset = stored(tmp_path, num_nodes=3, edge_index=[[0], [1]], node=node, edge={"w": [np.nan], "feat": [[1, 1]]})
    dataset = with_categories(dataset, kind=("a",))
    assert found(dataset, "nonfinite_features", "constant_columns", "nan_labels") == (7, 2, 3)
    assert "node attribute 'feat': 2 constant columns, first 2" in invoke("validate", dataset.path).stderr


def test_ids_in_two_splits_of_one_scheme(tmp_path):
    schemes = {"a": {"train": [0, 1, 2, 2], "valid": [1, 3, 3], "test": [1, 0, 4]}, "b": {"train": [3], "test": [4]}}
    assert found(gprep.write(gprep.Graph(5), tmp_path / "nodes", splits=schemes), "overlapping_ids") == (2,)
    graphs = gprep.write([gprep.Graph(1)] * 3, tmp_path / "graphs", splits={"train": [0, 1], "test": [1, 2]})
    assert found(graphs, "overlapping_ids") == (1,)
    splits = {"train": {"a": [0], "b": [1]}, "test": {"a": [1], "b": [0, 1]}}
    assert found(gprep.write(gprep.Graph({"a": 2, "b": 2}), tmp_path / "typed", splits=splits), "overlapping_ids") == (
        1,
    )


@given(edges=PAIRS, valid=PAIRS, test=PAIRS.filter(len), negatives=PAIRS)
def test_leaks_among_links_against_sets(tmp_path, edges, valid, test, negatives):
    splits = {"valid": {"edge": rows(valid)}, "test": {"edge": rows(test), "edge_neg": rows(negatives)}}
    dataset = gprep.write(gprep.Graph(6, rows(edges).T), tmp_path / "links", splits=splits)

    def count(asked, known):
        return sum(pair in known or pair[::-1] in known for pair in asked)

    expected = count(test, valid), count(valid + test, edges), count(negatives, edges + valid + test)
    assert found(dataset, *LEAKS) == expected


def test_another_time_or_relation_makes_another_link(tmp_path):
    graph = gprep.Graph(4, [[0, 1], [1, 2]], edge={"time": [1, 2], "reltype": [0, 1]})
    timed = {"test": {"edge": [[0, 1], [1, 2]], "time": [5, 2], "edge_neg": [[2, 1], [0, 3]]}}
    assert found(gprep.write(graph, tmp_path / "timed", splits=timed), *LEAKS) == (0, 1, 1)
    triples = {"head": [0, 1, 2], "relation": [1, 1, 1], "tail": [1, 2, 1], "tail_neg": [[3, 1], [0, 3], [0, 0]]}
    triples["head_neg"] = [[3, 3], [3, 3], [3, 1]]
    assert found(gprep.write(graph, tmp_path / "triples", splits={"test": triples}), *LEAKS) == (0, 1, 1)


def test_a_reverse_type_gives_a_link_away(tmp_path):
    edges = {("u", "buys", "i"): [[0], [0]], ("i", "bought", "u"): [[0, 1], [0, 2]], ("u", "views", "i"): [[1], [1]]}
    test = {"head": [2, 1], "tail": [1, 1], "head_neg": [[0], [0]], "tail_neg": [[0], [1]]}
    test |= {"head_type": ["u"] * 2, "tail_type": ["i"] * 2, "edge_type": ["buys"] * 2}
    dataset = gprep.write(gprep.Graph({"u": 3, "i": 2}, edges), tmp_path / "shop", splits={"test": test})
    assert found(dataset, *LEAKS) == (0, 1, 1)


@pytest.mark.parametrize("name", ["ogbl-collab", "ogbl-citation2", "ogbl-wikikg2", "ogbl-biokg"])
def test_every_shape_of_ogbs_is_read(name, tmp_path):
    dataset = gprep.import_(archives.write_entry(name, tmp_path), name=name)
    assert found(gprep.reorder(dataset, by="degree"), *LEAKS) == found(dataset, *LEAKS)


def test_the_gate_fails_on_what_is_chosen_alone(tmp_path):
    graph = gprep.Graph(3, [[0, 0], [1, 1]], node={"feat": [[np.nan], [1], [2]]})
    dataset = gprep.write(graph, tmp_path / "graph", splits={"train": [0], "test": [1]})
    assert invoke("validate", dataset.path, "--fail-on", "leaks,self-loops").stdout.strip() == str(dataset.path)
    failed = invoke("validate", dataset.path, "--fail-on", "duplicates", "--fail-on", "nonfinite_features", code=1)
    assert (failed.stdout, "has 1 duplicate edge, 1 NaN or infinite feature." in failed.stderr) == ("", True)
    problems = json.loads(invoke("validate", dataset.path, "--fail-on", "all", "--json", code=1).stdout)["problems"]
    assert [problem["kind"] for problem in problems] == ["duplicates", "isolated_nodes", "nonfinite_features"]
    assert "Did you mean duplicates" in invoke("validate", dataset.path, "--fail-on", "duplicate", code=2).stderr


def test_the_gate_stops_a_recipe_and_a_file(tmp_path):
    (tmp_path / "edges.csv").write_text("from,to\n0,1\n0,1\n")
    assert "1 duplicate edge" in invoke("validate", tmp_path / "edges.csv", "--fail-on", "duplicates", code=1).stderr
    recipe = '[source]\npath = "edges.csv"\n[[steps]]\nname = "validate"\nfail_on = ["duplicates"]\n'
    (tmp_path / "r.toml").write_text(recipe)
    with pytest.raises(gprep.DataError, match="has 1 duplicate edge"):
        gprep.run(tmp_path / "r.toml")
