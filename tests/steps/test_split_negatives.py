"""What a held-out link's negatives may be, against plain sets."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import gprep
from tests.support.cli import invoke
from tests.support.datasets import edge_list, stored, tiny_blocks

BUYS = ("user", "buys", "item")
HELD_OUT = ("valid", "test")


def with_negatives(split, each):
    """Each link's number in the split, its two nodes and its negatives."""
    negatives = split["edge_neg"].reshape(-1, each, 2).tolist()
    return [(at, tuple(link), list(map(tuple, negatives[at]))) for at, link in enumerate(split["edge"].tolist())]


def random_graph(folder, kind, seed):
    """So small and dense that some links have few negatives, or none. Node 0 has no time."""
    rng = np.random.default_rng(seed)
    ends, node = rng.integers(7, size=(2, 40)), {"time": np.append(np.nan, rng.integers(12, size=6))}
    edge = {"time": rng.integers(10, size=40)} | ({"reltype": rng.integers(2, size=40)} if kind == "triples" else {})
    if kind == "typed":
        return stored(
            folder, [gprep.Graph({"user": 7, "item": 7}, {BUYS: ends}, {"user": node, "item": node}, {BUYS: edge})]
        )
    return stored(folder, num_nodes=7, edge_index=ends, node=node, edge=edge)


@given(
    kind=st.sampled_from(["plain", "typed", "triples"]),
    corrupt=st.sampled_from(["dst", "src", "both"]),
    by=st.sampled_from([None, "time"]),
    seed=st.integers(0, 999),
)
@pytest.mark.filterwarnings("ignore:Left out", "ignore:The split")
def test_a_link_gets_distinct_pairs_of_those_that_it_may_have(tmp_path, kind, corrupt, by, seed):
    before = random_graph(tmp_path, kind, seed)
    options = {"on": "edges", "by": by, "ratios": (0.4, 0.3, 0.3), "seed": seed}
    graph, every = before[0][before.edge_types[0]], gprep.split(before, **options).splits
    born = np.asarray(before[0][before.node_types[0]].node["time"])
    relations = np.asarray(graph.edge.get("reltype", np.zeros(40))).tolist()
    known = {(*pair, relation) for pair, relation in zip(edge_list(graph), relations, strict=True)}
    canonical = (lambda pair: tuple(sorted(pair))) if kind == "plain" else tuple

    def allowed(split, at):
        link, relation = split["edge"][at].tolist(), split["reltype"][at] if kind == "triples" else 0
        existing = np.flatnonzero(~(born > split["time"][at])).tolist()
        ends = [
            existing if corrupt in (side, "both") else [own] for side, own in zip(("src", "dst"), link, strict=True)
        ]
        taken = {canonical(triple[:2]) for triple in known if triple[2] == relation}
        return {canonical(pair) for pair in product(*ends) if kind == "typed" or pair[0] != pair[1]} - taken

    possible = {name: [at for at in range(len(every[name]["edge"])) if allowed(every[name], at)] for name in HELD_OUT}
    if not any(possible.values()):
        with pytest.raises(gprep.DataError, match="can have a negative"):
            gprep.split(before, negatives=3, corrupt=corrupt, **options)
        return
    with tiny_blocks(2048):
        after = gprep.validate(gprep.split(before, negatives=3, corrupt=corrupt, **options), fail_on="leaks")
    assert after.report["split"]["no_negatives"] == sum(len(every[n]["edge"]) - len(possible[n]) for n in HELD_OUT)
    for name in HELD_OUT:
        split = after.splits[name]
        assert split["edge"].tolist() == every[name]["edge"][possible[name]].tolist()
        for at, link, negatives in with_negatives(split, 3):
            drawn, free = set(map(canonical, negatives)), allowed(split, at)
            assert drawn <= free and len(drawn) == min(3, len(free))
            assert corrupt == "both" or {pair[corrupt == "src"] for pair in negatives} == {link[corrupt == "src"]}


@pytest.mark.parametrize("items", [7, 300])
def test_every_free_node_is_as_likely_in_every_place(tmp_path, items):
    users = np.arange(20_000)
    before = stored(tmp_path, [gprep.Graph({"user": len(users), "item": items}, {BUYS: [users, users * 0]})])
    drawn = gprep.split(before, on="edges", ratios=(0, 0, 1), negatives=3).splits["test"]["tail_neg"]
    assert all(chisquare(np.bincount(column)[1:]).pvalue > 1e-4 for column in drawn.T)
    if items == 7:
        assert chisquare(np.unique(drawn, axis=0, return_counts=True)[1]).pvalue > 1e-4


def test_more_negatives_than_there_are_pairs(tmp_path):
    ratings = np.random.default_rng(0).integers([[20], [60]], size=(2, 300))
    before = stored(tmp_path, [gprep.Graph({"user": 20, "item": 60}, {BUYS: ratings})])
    drawn = gprep.split(before, on="edges", ratios=(0.5, 0, 0.5), negatives=30).splits["test"]["tail_neg"]
    assert drawn.size > 20 * 60 and all(len(set(row)) == 30 for row in drawn.tolist())


def test_links_without_a_negative_are_counted_and_a_complete_graph_is_refused(tmp_path):
    every = np.array(list(combinations(range(6), 2))).T
    options = ("--on", "edges", "--ratios", "0,0,1", "--negatives", "2")
    result = invoke("split", stored(tmp_path, num_nodes=6, edge_index=every[:, 1:]).path, *options)
    assert "Left out, since they can have no negative: 6 held-out links" in result.stderr
    result = invoke("split", stored(tmp_path, num_nodes=6, edge_index=every).path, *options, code=1)
    assert "None of the 15 held-out links can have a negative" in result.stderr


def test_a_subgraph_draws_again_by_the_same_rules(tmp_path):
    rng, ids = np.random.default_rng(0), np.arange(60)
    edge = {"time": rng.integers(30, 60, size=400), "reltype": rng.integers(3, size=400)}
    whole = stored(tmp_path, num_nodes=60, edge_index=rng.integers(30, size=(2, 400)), node={"time": ids}, edge=edge)
    before = gprep.split(whole, on="edges", by="time", negatives=5)
    after = gprep.validate(gprep.subgraph(before, nodes=ids[ids % 3 > 0]), fail_on="leaks")
    original, test, triples = np.asarray(after[0].node["orig_id"]), after.splits["test"], edge_list(whole[0], "reltype")
    for at, link, negatives in with_negatives(test, 5):
        assert len(set(negatives)) == 5 and {src for src, _ in negatives} == {link[0]}
        for src, dst in original[negatives].tolist():
            assert dst <= test["time"][at] and (src, dst, test["reltype"][at]) not in triples


def test_ids_do_not_tell_undirected_links_from_their_negatives(tmp_path):
    graph = gprep.write(gprep.Graph(500, np.random.default_rng(0).integers(500, size=(2, 20_000))), tmp_path / "graph")
    test = gprep.split(graph, on="edges", undirected=True, negatives=1).splits["test"]
    assert abs((test["edge"][:, 1] > test["edge_neg"][:, 1]).mean() - 0.5) < 0.05
