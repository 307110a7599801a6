"""What a loader's negatives may be, and the labels beside them."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import Graph, LinkLoader
from tests.support.datasets import edge_list, stored
from tests.support.sampling import global_ends

BUYS = ("user", "buys", "item")


def drawn(loader, name, each):
    """The negatives of each link, by its position in the split."""
    found = {}
    for batch in loader:
        pairs, count = global_ends(batch, name, "edge_label_index").T, len(batch[name].input_id)
        for at, own in zip(batch[name].input_id, pairs[count:].reshape(count, each, 2).tolist(), strict=True):
            found[at] = list(map(tuple, own))
    return found


@given(
    kind=st.sampled_from(["plain", "undirected", "typed", "triples"]),
    corrupt=st.sampled_from(["dst", "src", "both"]),
    part=st.sampled_from(["train", "test"]),
    timed=st.booleans(),
    seed=st.integers(0, 999),
)
@pytest.mark.filterwarnings("ignore:Some links can have no negative")
def test_a_link_gets_all_the_pairs_that_it_may_have_and_no_others(tmp_path, kind, corrupt, part, timed, seed):
    rng = np.random.default_rng(seed)
    ends, born = rng.integers(9, size=(2, 30)), np.append([np.nan] * 5, rng.integers(30, size=4))
    edge = {"time": np.arange(30)} | ({"reltype": rng.integers(2, size=30)} if kind == "triples" else {})
    graph = Graph(9, ends, {"time": born}, edge)
    if kind == "typed":
        graph = Graph(
            {"user": 9, "item": 9}, {BUYS: ends}, {"user": {"time": born}, "item": {"time": born}}, {BUYS: edge}
        )
    options = {"by": "time" if timed else None, "undirected": kind == "undirected", "ratios": (0.5, 0.2, 0.3)}
    ds = gprep.csr(gprep.split(stored(tmp_path, [graph]), on="edges", **options))
    canonical = (lambda pair: tuple(sorted(pair))) if kind in ("plain", "undirected") else tuple

    def triples(split):
        relations = split.get("reltype", [0] * len(split["edge"]))
        return [(canonical(pair), relation) for pair, relation in zip(split["edge"].tolist(), relations, strict=True)]

    known = {
        each
        for name, split in ds.splits.items()
        if "train" in (name, {"test": "train"}.get(part))
        for each in triples(split)
    }
    loader = LinkLoader(ds, [], part, negatives=81, corrupt=corrupt, batch_size=4, before="time" if timed else None)
    split, found = ds.splits[part], drawn(loader, ds.edge_types[0], 81)
    for at, (link, (_, relation)) in enumerate(zip(split["edge"].tolist(), triples(split), strict=True)):
        existing = np.flatnonzero(~(born > split["time"][at])).tolist()
        sides = [
            existing if corrupt in (side, "both") else [own] for side, own in zip(("src", "dst"), link, strict=True)
        ]
        free = {canonical(pair) for pair in product(*sides) if kind == "typed" or pair[0] != pair[1]}
        free = {pair for pair in free if (pair, relation) not in known}
        assert {canonical(pair) for pair in found.get(at, [])[: len(free) or None]} == free


def test_links_that_are_given_as_ids_avoid_the_graph_and_each_other(tmp_path):
    ds = gprep.csr(stored(tmp_path, [Graph({"user": 1, "item": 5}, {BUYS: [[0], [0]]})]))
    found = drawn(LinkLoader(ds, [], [[0, 0], [1, 2]], negatives=2, batch_size=1), BUYS, 2)
    assert [sorted(own) for own in found.values()] == [[(0, 3), (0, 4)]] * 2


@pytest.mark.parametrize("name", ["train", "test"])
def test_a_splits_own_ids_get_the_negatives_that_its_name_does(tmp_path, name):
    ends = np.random.default_rng(0).integers(20, size=(2, 150))
    ds = gprep.split(gprep.dedup(stored(tmp_path, num_nodes=20, edge_index=ends)), on="edges")

    def two_passes(links):
        loader = LinkLoader(ds, [], links, negatives=5)
        return [batch.n_id[batch.edge_label_index].tolist() for _ in range(2) for batch in loader]

    expected = two_passes(name)
    assert two_passes(ds.splits[name]) == expected
    assert two_passes(np.asarray(ds.splits[name]["edge"]).T) == expected


def test_a_link_without_negatives_is_left_out_with_a_warning(tmp_path):
    ds = gprep.csr(stored(tmp_path, [Graph({"user": 2, "item": 2}, {BUYS: [[0, 0, 1], [0, 1, 0]]})]))
    with pytest.warns(gprep.GprepWarning, match="Some links can have no negative"):
        found = drawn(LinkLoader(ds, [1], negatives=2, batch_size=1, threads=1), BUYS, 2)
    assert found == {edge_list(ds[0][BUYS]).index((1, 0)): [(1, 1)] * 2}


@pytest.mark.parametrize(
    ("classes", "shift"),
    [([0, 1, 2], 1), ([2, 1, 0], 1), ([1, 2, 3], 0), ([0.0, 1.0, 2.0], 0), ([True, True, False], 1)],
)
def test_classes_shift_alike_in_all_splits(tmp_path, classes, shift):
    edge = {"time": [0, 1, 2], "kind": classes}
    ds = gprep.csr(
        gprep.split(
            stored(tmp_path, num_nodes=9, edge_index=[[0, 1, 2], [3, 4, 5]], edge=edge),
            on="edges",
            at=(1, 2),
            negatives=1,
        )
    )
    for name, label in zip(ds.splits, classes, strict=True):
        for labels in ("kind", ds.splits[name]["kind"]):
            assert LinkLoader(ds, [], name, labels=labels, negatives=1)[0].edge_label.tolist() == [label + shift, 0]
            assert LinkLoader(ds, [], name, labels=labels)[0].edge_label[0] == label + shift
            assert LinkLoader(ds, [], name, labels=labels, negatives=0)[0].edge_label.tolist() == [label]


def test_a_missing_class_does_not_become_a_negative(tmp_path):
    ds = gprep.csr(stored(tmp_path, num_nodes=9, edge_index=[[0, 1, 2], [3, 4, 5]]))
    labels = np.array([-1, 0, 127], np.int8)
    assert LinkLoader(ds, [], labels=labels, negatives=1)[0].edge_label.tolist() == [-1, 1, 128, 0, 0, 0]
