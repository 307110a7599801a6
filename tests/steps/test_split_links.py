import json
from collections import Counter
from itertools import combinations
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from tests.support import archives
from tests.support.cli import invoke
from tests.support.datasets import edge_list, file_bytes, stored, tiny_blocks
from tests.support.edge_reference import edges_of, rows_of
from tests.support.graphs import random_graph, random_graphs

PARTS = ("train", "valid", "test")
BUYS, BOUGHT, VIEWS = ("user", "buys", "item"), ("item", "bought_by", "user"), ("user", "views", "item")
LAYOUTS = [lambda d: d, gprep.csr, lambda d: gprep.csr(d, rows="src"), gprep.dedup]


def pairs(rows):
    return list(map(tuple, np.asarray(rows).tolist()))


def unordered(rows):
    return [tuple(sorted(pair)) for pair in pairs(rows)]


def random_edges(tmp_path, nodes=200, edges=2000, **edge):
    return stored(
        tmp_path, num_nodes=nodes, edge_index=np.random.default_rng(0).integers(nodes, size=(2, edges)), edge=edge
    )


def shop(tmp_path, reverse_times=True):
    rng = np.random.default_rng(0)
    buys, times = rng.integers([[30], [40]], size=(2, 300)), rng.integers(50, size=300)
    # The reverse type has another order, other duplicates, and an edge that reverses nothing.
    order = np.append(rng.permutation(300), [0, 1, 2])
    bought = np.hstack([buys[::-1, order], [[40], [30]]])
    edge = {BUYS: {"time": times}, BOUGHT: {"time": np.append(times[order], 49)} if reverse_times else {}}
    return stored(
        tmp_path, [gprep.Graph({"user": 31, "item": 41}, {BUYS: buys, BOUGHT: bought, VIEWS: buys}, edge=edge)]
    )


@given(
    edges=st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), max_size=40),
    undirected=st.booleans(),
    symmetric=st.booleans(),
    layout=st.sampled_from(LAYOUTS),
    seed=st.integers(0, 2**63 - 1),
)
@pytest.mark.filterwarnings("ignore:The split")
def test_nothing_leaks_and_nothing_is_lost(tmp_path, edges, undirected, symmetric, layout, seed):
    edges = edges + [edge[::-1] for edge in edges if symmetric]
    before = layout(stored(tmp_path, num_nodes=20, edge_index=np.array(edges, int).reshape(-1, 2).T))
    with tiny_blocks(256):
        after = gprep.split(before, on="edges", ratios=(0.5, 0.25, 0.25), undirected=undirected, negatives=2, seed=seed)
    links = [after.splits[name]["edge"] for name in PARTS]
    listed = unordered(np.concatenate(links)) if undirected else pairs(np.concatenate(links))
    assert sorted(listed) == sorted(set(unordered(edges) if undirected else edges))
    assert all(set(unordered(a)).isdisjoint(unordered(b)) for a, b in combinations(links, 2))
    assert abs(len(links[0]) - round(sum(map(len, links)) / 2)) <= (0 if undirected else 1)
    assert after.report["split"]["duplicates"] == before.num_edges - len(set(edges))
    train = set(unordered(links[0]))
    assert edge_list(after[0]) == [edge for edge in edge_list(before[0]) if tuple(sorted(edge)) in train]
    negatives = [after.splits[name]["edge_neg"] for name in PARTS[1:]]
    assert [rows.shape for rows in negatives] == [(2 * len(rows), 2) for rows in links[1:]]
    drawn = unordered(np.concatenate(negatives))
    assert set(drawn).isdisjoint(unordered(edges)) and all(a != b for a, b in drawn)
    assert all(first != second for first, second in zip(drawn[::2], drawn[1::2], strict=True))
    assert np.concatenate(negatives)[:, 0].tolist() == np.concatenate(links[1:])[:, 0].repeat(2).tolist()
    gprep.validate(after, fail_on="leaks")


def test_negatives_and_held_out_links_are_spread_evenly(tmp_path):
    before = random_edges(tmp_path, 1000, 20_000)
    result = gprep.split(before, on="edges", ratios=(0.5, 0, 0.5), negatives=2, corrupt="both")
    for rows in (result.splits["test"]["edge_neg"], result.splits["test"]["edge"]):
        cells = np.histogram2d(*rows.T, bins=10, range=[(0, 1000)] * 2)[0]
        assert ((cells - cells.mean()) ** 2 / cells.mean()).sum() < 150  # Chi-squared, with 99 degrees of freedom.


def test_links_bring_every_kind_of_attribute(tmp_path):
    graph = random_graph(2, num_nodes=40, num_edges=60)
    graph.edge["edge_type"] = np.arange(60)
    result = gprep.split(stored(tmp_path, [graph]), on="edges", ratios=(0.5, 0.25, 0.25))
    edges = edges_of(graph)
    for fields in map(result.splits.get, PARTS):
        for at, number in enumerate(fields["edge_type_"]):
            link = {name: rows_of(fields[name])[at] for name in ("feat", "weight", "tags", "note")}
            assert (
                link | dict(zip(("src", "dst"), fields["edge"][at], strict=True)) | {"edge_type": number}
                == edges[number]
            )
    assert edges_of(result.batch([0])) == [edges[number] for number in result[0].edge["edge_type"][:]]


@pytest.mark.parametrize("undirected", [False, True])
def test_by_time_the_past_stays_and_the_future_goes(tmp_path, undirected):
    times = np.random.default_rng(1).integers(40, size=600) + 1_700_000_000 * 10**6
    before = random_edges(tmp_path, 15, 600, when=times)
    with tiny_blocks(512):
        after = gprep.split(before, on="edges", by="when", undirected=undirected)
    train, valid, test = (after.splits[name]["when"] for name in PARTS)
    assert train.max() < valid.min() and valid.max() < test.min()
    assert abs(len(train) / (len(train) + len(valid) + len(test)) - 0.8) < 0.03
    assert edge_list(after[0], "when") == [edge for edge in edge_list(before[0], "when") if edge[2] <= train.max()]
    listed = [
        (*pair, t) for s in map(after.splits.get, PARTS) for pair, t in zip(pairs(s["edge"]), s["when"], strict=True)
    ]
    events = set(edge_list(before[0], "when"))
    # Of two events that are each other's reverse, the one from the lower id stands for both.
    expected = {(a, b, t) for a, b, t in events if not (undirected and a > b and (b, a, t) in events)}
    assert sorted(listed) == sorted(expected)
    assert [t for *_, t in listed] == sorted(t for *_, t in listed)
    assert edge_list(after.history, "when") == [edge for edge in edge_list(before[0], "when") if edge[2] > train.max()]
    gprep.validate(after, fail_on="leaks")


def test_declared_keys_survive_and_a_pair_stays_in_one_split(tmp_path):
    before = gprep.dedup(random_edges(tmp_path, 12, 400, reltype=np.arange(400) % 3), keys=["reltype"])
    after = gprep.split(before, on="edges")
    assert sum(len(after.splits[name]["reltype"]) for name in PARTS) == before.num_edges
    assert set(unordered(after.splits["test"]["edge"])).isdisjoint(unordered(after[0].edge_index.T))
    assert gprep.dedup(after, keys=["reltype"]).report["removed"] == 0


@pytest.mark.parametrize(("by", "reverse_times"), [(None, True), ("time", True), ("time", False)])
def test_between_two_types_the_reverse_type_follows(tmp_path, by, reverse_times):
    before = shop(tmp_path, reverse_times)
    if not reverse_times:
        with pytest.raises(gprep.UsageError, match=r"parallel edges but no 'time'.*gprep dedup"):
            gprep.split(before, on="edges", type=BUYS, reverse=BOUGHT, by=by)
        before = gprep.dedup(before)
    with tiny_blocks(512):
        after = gprep.split(before, on="edges", type=BUYS, reverse=BOUGHT, by=by, negatives=3)
    held = {pair for name in PARTS[1:] for pair in zip(*map(after.splits[name].get, ("head", "tail")), strict=True)}
    kept, reverses = Counter(edge_list(after[0][BUYS])), [edge[::-1] for edge in edge_list(after[0][BOUGHT])]
    assert set(kept) == set(zip(after.splits["train"]["head"], after.splits["train"]["tail"], strict=True))
    assert set(reverses) == set(kept) | (set() if by and reverse_times else {(30, 40)})
    assert by or held.isdisjoint(kept)
    assert edge_list(after[0][VIEWS]) == edge_list(before[0][VIEWS])
    assert list(after.report["split"]["removed"]) == ["user/buys/item", "item/bought_by/user"]

    test = after.splits["test"]
    assert [set(test[name]) for name in ("head_type", "edge_type", "tail_type")] == [{name} for name in BUYS]
    assert test["head_neg"].shape == test["tail_neg"].shape == (len(test["head"]), 3)
    drawn = [
        p for s in map(after.splits.get, PARTS[1:]) for p in zip(s["head_neg"].flat, s["tail_neg"].flat, strict=True)
    ]
    assert set(drawn).isdisjoint(edge_list(before[0][BUYS]))
    assert (test["head_neg"] == test["head"][:, None]).all() and np.max(drawn, axis=0)[1] == 40
    gprep.validate(gprep.reorder(after, by="degree"), fail_on="leaks")


def test_the_bytes_are_the_same_for_any_blocks_budget_and_engine(tmp_path, scheduler):
    jobs = [
        (gprep.dedup(random_edges(tmp_path), undirected=True), {"undirected": True}),
        (shop(tmp_path), {"type": "buys", "seen": True, "corrupt": "both"}),
        (shop(tmp_path), {"type": "buys", "by": "time", "reverse": BOUGHT}),
    ]
    for dataset, options in jobs:
        options |= {"on": "edges", "negatives": 2, "force": True}
        expected = file_bytes(gprep.split(dataset, threads=1, **options))
        with tiny_blocks(2048), mock.patch("gprep.ops.keys._MAX_QUERIES", 50):
            assert file_bytes(gprep.split(dataset, threads=3, **options)) == expected
        assert file_bytes(gprep.split(dataset, scheduler=scheduler, **options)) == expected


def test_shards_change_nothing(tmp_path):
    dataset = gprep.dedup(random_edges(tmp_path))
    whole, sharded = (gprep.split(each, on="edges", negatives=1) for each in (dataset, gprep.shard(dataset, count=4)))
    assert len(sharded.shards) == 4 and edge_list(sharded[0]) == edge_list(whole[0])
    np.testing.assert_equal(dict(sharded.splits), dict(whole.splits))


def test_ogbs_evaluator_takes_it_and_its_own_links_are_no_negatives(tmp_path):
    before = gprep.import_(archives.write_entry("ogbl-ddi", tmp_path), name="ogbl-ddi")
    after = gprep.split(before, on="edges", ratios=(0.6, 0, 0.4), undirected=True, negatives=2)
    test = after.splits["test"]
    earlier = [pair for split in before.splits.values() for pair in unordered(split["edge"])]
    assert set(unordered(test["edge_neg"])).isdisjoint(earlier)
    truth = np.zeros((before.num_nodes, before.num_nodes))
    truth[tuple(before[0].edge_index)] = 1
    scores = {"y_pred_pos": truth[tuple(test["edge"].T)], "y_pred_neg": truth[tuple(test["edge_neg"].T)]}
    assert len(scores["y_pred_neg"]) >= 20 and after.evaluator().eval(scores) == {"hits@20": 1.0}


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("edge_type", ["node:to:node", "user:buys:item", "paper:cites:paper"])
def test_graphbolt_gets_the_links_as_seeds(tmp_path, edge_type):
    makers = {"node": random_edges, "user": shop}
    graph = random_graph(typed=True, kinds=(), num_nodes=30, num_edges=100)
    dataset = makers.get(edge_type[:4], lambda folder: stored(folder, [graph]))(tmp_path)
    result = gprep.split(dataset, on="edges", type=edge_type.split(":"), negatives=2)
    folder = gprep.export(result, "graphbolt")
    (task,) = json.loads((folder / "metadata.yaml").read_text())["tasks"]
    for name, key in zip(PARTS, ("train_set", "validation_set", "test_set"), strict=True):
        (found,), fields = task[key], result.splits[name]
        arrays = {entry["name"]: np.load(folder / entry["path"]) for entry in found["data"]}
        if "edge" in fields:
            expected = [pairs(fields.get(field, [])) for field in ("edge", "edge_neg")]
        else:
            ends = [[np.ravel(fields.get(end + suffix, [])) for end in ("head", "tail")] for suffix in ("", "_neg")]
            expected = [pairs(np.transpose(each)) for each in ends]
        assert found.get("type", "node:to:node") == edge_type
        assert pairs(arrays["seeds"]) == expected[0] + expected[1]
        assert name == "train" or arrays["labels"].tolist() == [1] * len(expected[0]) + [0] * len(expected[1])


def test_the_real_ogbl_ddi(real_data, tmp_path):
    edges = np.loadtxt(real_data / "ogb/ogbl_ddi/raw/edge.csv.gz", int, delimiter=",")
    dataset = gprep.dedup(stored(tmp_path, num_nodes=4267, edge_index=edges.T), undirected=True)
    result = gprep.validate(gprep.split(dataset, on="edges", undirected=True, negatives=5), fail_on="leaks")
    assert [len(result.splits[name]["edge"]) for name in PARTS] == [854_329, 106_791, 106_791]
    assert result.num_edges == 2 * 854_329


def test_refusals(tmp_path):
    def refusal(dataset, *flags, code=2):
        return invoke("split", dataset.path, "--on", "edges", *flags, code=code).stderr

    assert "is for one graph" in refusal(stored(tmp_path, random_graphs(2)))
    assert "--type: user,buys,item or item,bought_by,user" in refusal(shop(tmp_path))
    assert "not undirected" in refusal(shop(tmp_path), "--type", "user,buys,item", "--undirected")
    assert "no place in time" in refusal(random_edges(tmp_path, 3, 2, t=[1, np.nan]), "--by", "t", code=1)


@pytest.mark.parametrize("types", [(BUYS, BOUGHT), (BOUGHT, BUYS), (("user", "a", "user"), ("user", "b", "user"))])
def test_a_type_and_its_reverse_need_no_choice(types, tmp_path):
    rng = np.random.default_rng(0)
    buys, forward = rng.integers(30, size=(2, 200)), BUYS if BUYS in types else types[0]
    ends = {name: buys if name == forward else buys[::-1, rng.permutation(200)] for name in types}
    fields = {"num_nodes": {"user": 30, "item": 30}, "edge": {forward: {"amount": np.arange(200)}}}
    dataset = stored(tmp_path, edge_index=ends, **fields)
    assert file_bytes(gprep.split(dataset, on="edges")) == file_bytes(gprep.split(dataset, on="edges", type=forward))
    merged = gprep.dedup(dataset)  # Only the type with amounts keeps its parallel edges.
    with tiny_blocks(512):
        assert file_bytes(gprep.split(merged, on="edges")) == file_bytes(gprep.split(merged, on="edges", type=forward))
    ends[forward] = np.stack([buys[0], buys[1][::-1]])
    with pytest.raises(gprep.UsageError, match="Say which edges with `type`"):
        gprep.split(stored(tmp_path, edge_index=ends, **fields), on="edges")
