"""Cuts at given times, the history that a split of edges leaves, and nodes that training never sees."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from tests.support.cli import invoke
from tests.support.datasets import change_array, edge_list, edit_manifest, stored, tiny_blocks
from tests.support.edge_reference import edges_of
from tests.support.graphs import random_graph

PARTS = ("train", "valid", "test")
BUYS, REVIEWS, IN = ("user", "buys", "item"), ("user", "reviews", "item"), ("item", "in", "shelf")
OPENED = ("user", "opened", "ticket")
DAYS = np.datetime64("2023-01-01") + np.arange(10)


def chain(folder, times):
    ids = np.arange(len(times))
    return stored(folder, num_nodes=len(ids), edge_index=[ids, ids[::-1]], node={"time": times}, edge={"time": times})


def sizes(dataset):
    return [dataset.report["split"][name] for name in PARTS]


@pytest.mark.parametrize("on", ["nodes", "edges"])
@pytest.mark.parametrize(
    ("times", "at"),
    [
        (DAYS, "2023-01-06,2023-01-09"),
        (DAYS, [date(2023, 1, 6), datetime(2023, 1, 8, 12, tzinfo=UTC)]),
        (DAYS, DAYS[[5, 8]]),
        (DAYS, (pd.Timestamp("2023-01-06"), "2023-01-09T01:00+01:00")),
        (np.arange(10) + 2**60, [2**60 + 5, 2**60 + 8]),
        (np.arange(10, dtype=np.int8) - 7, "-2.5,1"),
        (np.arange(10, dtype=np.float32) / 2 - 4, (-1.5, -0.0)),
    ],
)
def test_an_event_at_a_cut_is_in_the_later_split(tmp_path, on, times, at):
    after = gprep.split(chain(tmp_path, times), on=on, at=at)
    assert sizes(after) == [5, 3, 2] and list(after.split_schemes) == ["time"]
    assert after.num_edges == (10 if on == "nodes" else 5) and (after.history is None) == (on == "nodes")


def test_one_cut_and_the_summary(tmp_path):
    result = invoke("split", chain(tmp_path, DAYS).path, "--on", "edges", "--by", "time", "--at", "2023-01-08")
    assert "7 train, 3 test" in result.stderr and "history, from 2023-01-08 on: 3 edges" in result.stderr
    with pytest.warns(gprep.GprepWarning, match="test is empty: there are no edges in its span"):
        assert sizes(gprep.split(chain(tmp_path, DAYS), on="edges", at=date(2024, 1, 1))) == [10, 0, 0]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (DAYS, {"at": 2023}, "looks like a year"),
        (np.arange(10), {"at": "2023-01-01"}, "is a date, but 'time' does not hold dates"),
        (DAYS, {"at": "2023-02-01,2023-01-01"}, "the earlier time first"),
        (DAYS, {"at": "soon"}, "neither a finite number nor a date"),
        (DAYS, {"at": [np.nan]}, "neither a finite number nor a date"),
        (DAYS, {"at": [1, 2, 3]}, "has 3 times"),
        (DAYS, {"at": 1, "ratios": (1, 0, 0)}, "neither `ratios`"),
        (DAYS, {"by": "time", "seen": True}, "would move later links"),
        (DAYS, {"corrupt": "src"}, "Ask for some"),
    ],
)
def test_refusals(tmp_path, times, options, message):
    with pytest.raises(gprep.UsageError, match=message):
        gprep.split(chain(tmp_path, times), on="edges", **options)


def shop(folder):
    rng = np.random.default_rng(0)
    ends = {name: rng.integers(20, size=(2, 100)) for name in (BUYS, REVIEWS, IN, OPENED)}
    edge = {BUYS: {"time": rng.integers(100, size=100)}, REVIEWS: {"time": rng.random(100) * 100}}
    counts = dict.fromkeys(("user", "item", "shelf", "ticket"), 20)
    return stored(folder, [gprep.Graph(counts, ends, {"ticket": {"time": np.arange(20) * 5}}, edge)])


@pytest.mark.parametrize("layout", [lambda ds: ds, gprep.csr])
def test_every_timed_type_is_cut_and_a_second_split_adds_to_the_history(tmp_path, layout):
    before = layout(shop(tmp_path))
    once = gprep.split(before, on="edges", type=BUYS, at=70)
    with tiny_blocks(1024):
        twice = gprep.split(once, on="edges", type=REVIEWS, at=40)
    for after, cut in ((once, 70), (twice, 40)):
        graph, history = gprep.validate(after, fail_on="leaks")[0], after.history
        assert edge_list(graph[IN]) == edge_list(before[0][IN]) and history.edge_types == [BUYS, REVIEWS, OPENED]
        for name in (BUYS, REVIEWS):
            events = edge_list(before[0][name], "time")
            assert edge_list(graph[name], "time") == [event for event in events if event[2] < cut]
            assert sorted(edge_list(history[name], "time")) == sorted(event for event in events if event[2] >= cut)
        opened = edge_list(before[0][OPENED])
        assert sorted(edge_list(history[OPENED])) == sorted(edge for edge in opened if edge[1] * 5 >= cut)


@given(seed=st.integers(0, 999), undirected_first=st.booleans(), renumber=st.booleans())
def test_an_event_keeps_its_direction(tmp_path, seed, undirected_first, renumber):
    rng = np.random.default_rng(seed)
    edge = {"time": rng.permutation(40), "amount": rng.random(40)}
    before = stored(tmp_path, num_nodes=5, edge_index=rng.integers(5, size=(2, 40)), edge=edge)
    with tiny_blocks(512):
        middle = gprep.dedup(gprep.dedup(before, undirected=True), undirected=True) if undirected_first else before
        middle = gprep.reorder(middle, by="degree") if renumber else middle
        after = gprep.split(middle, on="edges", by="time", undirected=True)
    ids = np.asarray(after[0].node.get("orig_id", np.arange(5)))
    listed = [(*ids[pair], t) for s in after.splits.values() for pair, t in zip(s["edge"], s["time"], strict=True)]
    assert listed == sorted(edge_list(before[0], "time"), key=lambda event: event[2])
    assert list(after.splits["test"]) == ["edge", "time", "amount"]


def test_events_that_were_stored_both_ways_are_listed_once(tmp_path):
    before = stored(tmp_path, num_nodes=3, edge_index=[[1, 0, 2], [0, 1, 1]], edge={"time": [1, 1, 2]})
    both = gprep.dedup(before, undirected=True, self_loops="add", fill={"time": 3})
    marked = [edge[:2] for edge in edge_list(both[0], "is_reverse") if edge[2]]
    after = gprep.split(both, on="edges", by="time", ratios=(1, 0, 0), undirected=True)
    assert marked == [(1, 0), (1, 2)] and after.splits["train"]["edge"][:2].tolist() == [[0, 1], [2, 1]]


@pytest.mark.parametrize("typed", [False, True])
def test_unseen_nodes_are_counted_and_seen_keeps_their_last_link(tmp_path, typed):
    rng = np.random.default_rng(0)
    ends = np.hstack([rng.integers(20, size=(2, 200)), [np.arange(20, 100), rng.integers(20, size=80)]])
    graph = gprep.Graph({"user": 100, "item": 20}, {BUYS: ends}) if typed else gprep.Graph(100, ends)
    before = stored(tmp_path, [graph])

    def unseen(dataset):
        train, *held = (split["edge"] + (0, 100 * typed) for split in dataset.splits.values())
        return int((~np.isin(np.concatenate(held), train).all(axis=1)).sum())

    plain, seen = (gprep.split(before, on="edges", seen=flag) for flag in (False, True))
    assert plain.report["split"]["unseen"] == unseen(plain) > 0 == unseen(seen) == seen.report["split"]["unseen"]
    assert np.abs(np.subtract(sizes(plain), sizes(seen))).max() <= 2
    assert f"{unseen(plain)} held-out links; --seen" in invoke("split", before.path, "--on", "edges").stderr
    gprep.validate(seen, fail_on="leaks")


STEPS = {
    "csr": lambda ds: gprep.csr(ds, rows="src"),
    "dedup": lambda ds: gprep.dedup(ds, undirected=True, self_loops="drop", reduce={"weight": "sum"}),
    "reorder": lambda ds: gprep.reorder(ds, by="degree"),
    "partition": lambda ds: gprep.partition(ds, 2),
    "nodes": lambda ds: gprep.subgraph(ds, nodes=np.arange(3, 20)),
    "edges": lambda ds: gprep.subgraph(ds, where="edge.time != 45"),
    "normalize": lambda ds: gprep.normalize(ds, attribute="edge.feat", method="l2"),
    "cast": lambda ds: gprep.cast(ds, "int8"),
    "shard": lambda ds: gprep.shard(ds, count=3),
    "export": lambda ds: gprep.import_(gprep.export(ds, "parquet")),
}


def with_every_attribute(folder):
    graph = random_graph(2, num_nodes=20, num_edges=60)
    graph.edge["time"] = np.arange(60)
    return stored(folder, [graph])


def events(dataset, *graphs):
    """By original ids, in no order."""
    ids = np.asarray(dataset[0].node.get("orig_id", np.arange(dataset.num_nodes))).tolist()
    found = [edge | {side: ids[edge[side]] for side in ("src", "dst")} for graph in graphs for edge in edges_of(graph)]
    return sorted(found, key=lambda edge: (edge["time"], edge["src"]))


@pytest.mark.parametrize("step", STEPS)
def test_a_step_changes_the_history_as_it_would_have_changed_those_edges(tmp_path, step):
    before = with_every_attribute(tmp_path)
    after, expected = gprep.validate(STEPS[step](gprep.split(before, on="edges", at=40))), STEPS[step](before)
    assert events(after, after[0], after.history) == events(expected, expected[0])
    assert np.max(after[0].edge["time"]) < 40 <= np.min(after.history.edge["time"])


def test_the_history_is_pushed_and_pulled_and_other_exports_say_that_they_lack_it(tmp_path, bucket):
    split = gprep.shard(gprep.split(with_every_attribute(tmp_path), on="edges", at=40), count=2)
    gprep.push(split, f"{bucket.url}/split")
    assert edges_of(gprep.pull(f"{bucket.url}/split", rank=1, world_size=2).history) == edges_of(split.history)
    with pytest.warns(gprep.GprepWarning, match="Left out the history"):
        gprep.export(gprep.split(chain(tmp_path, DAYS), on="edges", by="time"), "npz")


def test_the_history_is_scaled_by_the_training_graphs_statistics(tmp_path):
    values = np.arange(10.0)
    node, edge = ({"time": values, "feat": values[:, None]} for _ in range(2))
    before = stored(tmp_path, num_nodes=10, edge_index=[[0] * 10, [1] * 10], node=node, edge=edge)
    after = gprep.normalize(gprep.split(before, on="edges", at=5))
    expected = (values - 2) / values[:5].std()
    np.testing.assert_allclose(np.ravel(after.history.edge["feat"]), expected[5:])
    np.testing.assert_allclose(np.ravel(after[0].node["feat"]), expected)
    for name in ("edge.feat", "node.feat"):
        with pytest.warns(gprep.GprepWarning, match="statistics are those of all rows"):
            early = gprep.normalize(before, attribute=name)
        with pytest.raises(gprep.UsageError, match="`gprep split` before `gprep normalize`"):
            gprep.split(early, on="edges", at=5)


def test_an_attached_attribute_has_rows_for_the_history_or_gaps(tmp_path):
    split = gprep.split(chain(tmp_path, np.arange(10)), on="edges", at=7)
    whole = gprep.attach(split, edge_attr={"n": np.arange(10)})
    assert (whole[0].edge["n"].tolist(), whole.history.edge["n"].tolist()) == (list(range(7)), [7, 8, 9])
    with pytest.warns(gprep.GprepWarning, match="no rows for the history"):
        assert np.isnan(gprep.attach(split, edge_attr={"n": np.arange(7)}).history.edge["n"]).all()
    with pytest.raises(gprep.DataError, match="10 edges, with the 3 of the history"):
        gprep.attach(split, edge_attr={"n": np.arange(8)})
    with pytest.raises(gprep.UsageError, match="split by 'time'"):
        gprep.attach(split, edge_attr={"time": np.arange(10)})


def test_damage_to_the_history_is_found(tmp_path):
    split = gprep.split(chain(tmp_path, np.arange(10)), on="edges", at=7, out=tmp_path / "split")
    change_array(split.path / "history/edges/node.to.node/time.values.npy", 1, 2)
    change_array(split.path / "history/edges/node.to.node/src.npy", 2, 99)
    with pytest.raises(gprep.DataError, match=r"(?s)ids out of range: 1\. First: in the history.*before the cut: 1"):
        gprep.validate(split)
    edit_manifest(split.path, lambda content: content["history"]["edges"][0].pop("attributes"))
    with pytest.raises(gprep.DataError, match="history of edge has other attributes"):
        gprep.open(split.path)
