"""Steps that know which edges are a split's links, its reverses, and the hops along them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep.errors import FindingsError
from tests.support.datasets import edge_list, file_bytes, stored, tiny_blocks

BUYS, BOUGHT = ("user", "buys", "item"), ("item", "bought_by", "user")
VIEWS, VIEWED = ("user", "views", "item"), ("item", "viewed_by", "user")
HELD_OUT = ("valid", "test")


def as_set(pairs):
    return set(map(tuple, np.asarray(pairs).reshape(-1, 2).tolist()))


def by_original_id(ds, pairs, types):
    """Pairs of any shape."""
    ids = [np.asarray(ds[0][name].node["orig_id"]) for name in types]
    return np.stack([ids[0][pairs[..., 0]], ids[1][pairs[..., 1]]], axis=-1)


def random_graph(folder, typed, nodes=300, edges=3000):
    rng = np.random.default_rng(0)
    node, index = {"number": np.arange(nodes)}, rng.integers(nodes, size=(2, edges))
    if typed:
        return stored(folder, [gprep.Graph({"user": nodes, "item": nodes}, {BUYS: index}, {"item": node})])
    return stored(folder, num_nodes=nodes, edge_index=index, node=node)


@pytest.mark.parametrize(("typed", "each"), [(True, 100), (False, 2), (False, 1)])
def test_a_link_keeps_its_number_of_negatives_in_a_subgraph(tmp_path, typed, each):
    whole = random_graph(tmp_path, typed)
    before = gprep.split(whole, on="edges", negatives=each)
    after = gprep.validate(gprep.subgraph(before, where="number >= 30"), fail_on="leaks")
    types = BUYS[::2] if typed else ("node", "node")
    edges = as_set(whole[0][whole.edge_types[0]].edge_index.T)
    for name in HELD_OUT:
        old, new = before.splits[name], after.splits[name]
        stays = (old["edge"][:, typed:] >= 30).all(axis=1)
        assert by_original_id(after, new["edge"], types).tolist() == old["edge"][stays].tolist()
        was = old["edge_neg"].reshape(-1, each, 2)[stays]
        now = by_original_id(after, new["edge_neg"].reshape(-1, each, 2), types)
        kept = (was[..., typed:] >= 30).all(axis=2)
        assert 0 < kept.mean() < 1 and (now[kept] == was[kept]).all()
        assert as_set(now).isdisjoint(edges) and all(len(as_set(own)) == each for own in now)
    with tiny_blocks(4096):
        assert file_bytes(gprep.subgraph(before, where="number >= 30", out=tmp_path / "tiny")) == file_bytes(after)


def test_a_negative_that_replaces_one_end_is_replaced_at_that_end(tmp_path):
    ids = np.arange(40)
    valid = {"source_node": ids[10:20], "target_node": ids[20:30], "target_node_neg": np.tile([0, 1, 35], (10, 1))}
    graph = gprep.Graph(40, [ids[10:20], ids[30:]], {"number": ids})
    after = gprep.subgraph(gprep.write(graph, tmp_path / "graph", splits={"valid": valid}), where="number > 1")
    split = gprep.validate(gprep.dedup(after)).splits["valid"]
    assert (split["source_node"] + 2).tolist() == ids[10:20].tolist()
    assert (split["target_node_neg"][:, 2] + 2 == 35).all()
    for source, drawn in zip(split["source_node"] + 2, split["target_node_neg"][:, :2] + 2, strict=True):
        assert len(set(drawn) - {source, source + 10, source + 20, 35}) == 2


def test_a_shared_list_of_negatives_loses_only_its_own_rows(tmp_path):
    valid = {"edge": [[1, 2], [2, 3]], "edge_neg": [[0, 1], [1, 3], [3, 0]]}
    graph = gprep.Graph(4, [[0], [2]], {"number": np.arange(4)})
    after = gprep.subgraph(gprep.write(graph, tmp_path / "graph", splits={"valid": valid}), where="number > 0")
    assert {name: rows.tolist() for name, rows in after.splits["valid"].items()} == {
        "edge": [[0, 1], [1, 2]],
        "edge_neg": [[0, 2]],
    }


def test_few_free_pairs_are_repeated_and_a_link_with_none_is_reported(tmp_path):
    valid = {"edge": [[0, 1]], "edge_neg": [[0, 3], [1, 3], [2, 3]]}
    before = gprep.write(gprep.Graph(4, [[1], [2]], {"number": np.arange(4)}), tmp_path / "g", splits={"valid": valid})
    negatives = gprep.subgraph(before, where="number < 3").splits["valid"]["edge_neg"]
    assert np.sort(negatives).tolist() == [[0, 2]] * 3
    with pytest.warns(gprep.GprepWarning, match="loses 1 link for which no negative is left"):
        assert gprep.subgraph(before, where="number < 2").splits["valid"]["edge"].shape == (0, 2)


@pytest.mark.parametrize("name", ["edge_type", "head", "edge_neg", "head_type", "relation_", "node"])
def test_an_attribute_with_the_name_of_a_field_hides_no_leak(name):
    table = pd.DataFrame({"src": [0, 1, 0], "dst": [1, 2, 1], "split": ["train", "train", "test"], name: list("aba")})
    ds = gprep.import_(table)
    assert ds.splits["test"]["edge"].tolist() == [[0, 1]]
    with pytest.raises(FindingsError, match="1 leaked held-out edge"):
        gprep.validate(ds, fail_on="leaks")
    assert len(list(gprep.LinkLoader(gprep.csr(ds), [1], "test"))) == 1


def test_the_reverse_of_a_triple_is_a_leak_only_in_an_undirected_graph():
    table = pd.DataFrame({"head": [0, 1], "relation": ["r", "r"], "tail": [1, 0], "split": ["train", "test"]})
    ds = gprep.validate(gprep.import_(table), fail_on="leaks")
    assert gprep.validate(gprep.dedup(ds, undirected=True)).report["leaked_edges"] == 1


def buys_and_views(folder, declared):
    ids = np.arange(20)
    buys, views = np.stack([ids, ids]), np.stack([ids.repeat(20), np.tile(ids, 20)])
    if not declared:
        edges = {BUYS: buys, BOUGHT: buys[::-1], VIEWS: views, VIEWED: views[::-1]}
        return stored(folder, [gprep.Graph({"user": 20, "item": 20}, edges)])
    spec = ""
    for (_, relation, _), (_, reverse, _), index in ((BUYS, BOUGHT, buys), (VIEWS, VIEWED, views)):
        pd.DataFrame(index.T, columns=["src", "dst"]).to_csv(folder / f"{relation}.csv", index=False)
        spec += f'[[edges]]\npath = "{relation}.csv"\ntype = ["user", "{relation}", "item"]\nreverse = "{reverse}"\n'
    (folder / "shop.toml").write_text(spec)
    return gprep.import_(folder / "shop.toml")


@pytest.mark.parametrize("declared", [True, False])
def test_only_the_types_own_reverse_loses_edges(tmp_path, declared):
    before = gprep.csr(buys_and_views(tmp_path, declared))
    graph = gprep.validate(gprep.split(before, on="edges", type="buys"), fail_on="leaks")[0]
    assert (graph[BUYS].num_edges, graph[VIEWS].num_edges, graph[VIEWED].num_edges) == (16, 400, 400)
    assert as_set(graph[BOUGHT].edge_index[::-1].T) == as_set(graph[BUYS].edge_index.T)

    (batch,) = gprep.LinkLoader(before, [-1], (BUYS, [[3], [3]]))
    assert [batch[name].num_edges for name in (BUYS, BOUGHT, VIEWS, VIEWED)] == [0, 0, 20, 20]


def test_a_type_that_is_its_own_mirror_takes_nothing_from_another(tmp_path):
    ids, knows, blocks = np.arange(20), ("user", "knows", "user"), ("user", "blocks", "user")
    ring = np.stack([ids, (ids + 1) % 20])
    before = stored(tmp_path, [gprep.Graph({"user": 20}, {knows: np.hstack([ring, ring[::-1]]), blocks: ring})])
    after = gprep.split(before, on="edges", type="knows", undirected=True)
    assert (after[0][knows].num_edges, after[0][blocks].num_edges) == (32, 20)


def test_a_mirror_stays_the_reverse_when_a_condition_thins_one_of_the_two(tmp_path):
    buys = np.stack([np.arange(40), np.arange(40)])
    graph = gprep.Graph({"user": 40, "item": 40}, {BUYS: buys, BOUGHT: buys}, edge={BUYS: {"price": buys[0]}})
    after = gprep.split(gprep.subgraph(stored(tmp_path, [graph]), where="price >= 10"), on="edges")
    held_out = as_set(np.concatenate([after.splits[name]["edge"] for name in HELD_OUT]))
    assert len(held_out) == 6 and held_out.isdisjoint(edge_list(after[0][BOUGHT]))


def test_a_mirror_of_all_links_is_a_leak(tmp_path):
    graph = gprep.Graph({"user": 2, "item": 2}, {BUYS: [[0], [0]], BOUGHT: [[0, 1], [0, 1]]})
    test = {"head": [1], "tail": [1], "head_type": ["user"], "tail_type": ["item"]}
    assert gprep.validate(gprep.write(graph, tmp_path / "g", splits={"test": test})).report["leaked_edges"] == 1


REMOVING = {
    "split": lambda ds: gprep.split(ds, on="edges", ratios=(0.5, 0.25, 0.25)),
    "subgraph": lambda ds: gprep.subgraph(ds, where="edge.w > 0.5"),
}
HOPPING = {
    "plain": gprep.propagate,
    "weighted": lambda ds: gprep.propagate(ds, hops=3, norm="row", weight="w", dtype="bfloat16"),
    "of hops": lambda ds: gprep.propagate(gprep.propagate(ds), attribute="feat_hop2", hops=1, self_loops=False),
    "twice": lambda ds: gprep.propagate(gprep.propagate(ds, hops=3), hops=1, norm="row"),
    "scaled": lambda ds: gprep.cast(
        gprep.normalize(gprep.propagate(ds), attribute="feat_hop1"), "int8", attributes="feat_hop1"
    ),
}


@pytest.mark.filterwarnings("ignore:Replaced feat_hop1")
@pytest.mark.parametrize("remove", REMOVING.values(), ids=REMOVING)
@pytest.mark.parametrize("hop", HOPPING.values(), ids=HOPPING)
def test_hops_are_computed_again_from_the_edges_that_stay(tmp_path, remove, hop):
    rng = np.random.default_rng(0)
    graph = gprep.Graph(50, rng.integers(50, size=(2, 300)), {"feat": rng.random((50, 3))}, {"w": rng.random(300)})
    ds = gprep.write(graph, tmp_path / "graph", splits={"train": {"edge": [[0, 1]]}})
    actual, expected = gprep.validate(remove(gprep.shard(hop(ds), count=2))), hop(remove(ds))
    assert list(actual[0].node) == list(expected[0].node)
    for name, values in expected[0].node.items():
        np.testing.assert_array_equal(actual[0].node[name], values)
    assert actual.report.get("normalize") == expected.report.get("normalize")


@pytest.mark.parametrize("method", ["standard", "l2"])
def test_a_splits_copy_of_an_attribute_is_scaled_as_the_edges_are(tmp_path, method):
    rng = np.random.default_rng(0)
    whole = stored(tmp_path, num_nodes=30, edge_index=rng.integers(30, size=(2, 200)), edge={"a": rng.random((200, 2))})
    before = gprep.split(gprep.split(whole, on="edges"), on="edges")
    after, raw = gprep.normalize(before, attribute="edge.a", method=method), np.asarray(before[0].edge["a"])
    for scheme, splits in before.split_schemes.items():
        for name, split in splits.items():
            expected = (split["a"] - raw.mean(axis=0)) / raw.std(axis=0)
            if method == "l2":
                expected = split["a"] / np.linalg.norm(split["a"], axis=1, keepdims=True)
            np.testing.assert_allclose(after.split_schemes[scheme][name]["a"], expected, atol=1e-12)


def test_a_named_node_type_gives_a_mapping_however_the_split_was_made(tmp_path):
    nodes = pd.DataFrame({"id": range(10), "split": ["train"] * 10})
    nodes.to_csv(tmp_path / "papers.csv", index=False)
    (tmp_path / "cites.csv").write_text("src,dst\n0,1\n")
    spec = '[nodes.paper]\npath = "papers.csv"\n[[edges]]\npath = "cites.csv"\ntype = ["paper", "cites", "paper"]\n'
    (tmp_path / "spec.toml").write_text(spec)
    imported = gprep.import_(tmp_path / "spec.toml")
    written = gprep.write(imported[0], tmp_path / "written", splits={"train": [0]})
    for ds in (imported, gprep.split(imported), written):
        assert list(ds.splits["train"]) == ["paper"]


@given(negatives=st.integers(0, 2), within=st.booleans(), others=st.booleans())
def test_links_go_back_in_as_they_came_out(tmp_path_factory, negatives, within, others):
    folder, index = tmp_path_factory.mktemp("links"), np.stack([np.arange(30), np.arange(30) * 7 % 30])
    own = ("user", "knows", "user") if within else BUYS
    edges = {own: index} | ({VIEWS: index[:, :3], (own[0], "likes", own[2]): index[:, :2]} if others else {})
    graph = gprep.Graph({"user": 30, "item": 30}, edges, edge={own: {"head": index[0], "w": index[1]}})
    if within and not others:
        graph = gprep.Graph({"user": 30}, edges, edge={own: {"head": index[0], "w": index[1]}})
    ds = gprep.split(stored(folder, [graph]), on="edges", type=own, negatives=negatives)

    def shown(dataset):
        return {name: {k: np.asarray(v).tolist() for k, v in split.items()} for name, split in dataset.splits.items()}

    for copy in (gprep.write(ds[0], folder / "copy", splits=ds.splits), gprep.import_(gprep.export(ds, "parquet"))):
        assert shown(gprep.validate(copy, fail_on="leaks")) == shown(ds)
        assert shown(gprep.reorder(copy, by="degree")) == shown(gprep.reorder(ds, by="degree"))
