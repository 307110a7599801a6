import itertools
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.utils import k_hop_subgraph

import gprep
from gprep import DataError, Graph, UsageError
from gprep.sampling.cpu.backend import NumbaSampling
from tests.support.datasets import change_array
from tests.support.graphs import random_graphs
from tests.support.sampling import CITES, WRITES, WRITTEN_BY, assert_sample_of, contents, plain_graph, prepared

FANOUTS = st.lists(st.sampled_from([-1, 0, 1, 2, 5, 70]), max_size=3)


def stored(dataset, name, attribute):
    return np.asarray(dataset[0][name].edge[attribute])


@given(seeds=st.lists(st.integers(0, 119), max_size=6), fanout=FANOUTS, replace=st.booleans(), weighted=st.booleans())
def test_edges_exist_and_each_node_gets_its_fanout(plain, seeds, fanout, replace, weighted):
    sub = gprep.sample(plain, seeds, fanout, replace=replace, weight="weight" if weighted else None)
    assert (sub.n_id[: sub.batch_size].tolist(), dict(sub.node), dict(sub.edge)) == (seeds, {}, {})
    assert sub.n_id.dtype == sub.e_id.dtype == sub.edge_index.dtype == np.int64
    allowed = (lambda name, _: stored(plain, name, "weight") > 0) if weighted else None
    assert_sample_of(plain, sub, fanout, allowed, replace)


def test_a_small_graph_by_eye(tmp_path):
    dataset = prepared(Graph(6, [[1, 2, 3, 0, 4], [0, 0, 1, 2, 3]]), tmp_path)
    sub = gprep.sample(dataset, [0, 5, 0], [2, 2])
    assert (sub.n_id.tolist(), sub.batch_size, sub.num_sampled_nodes) == ([0, 5, 0, 1, 2, 3], 3, [3, 2, 1])
    assert sub.edge_index.tolist() == [[3, 4, 3, 4, 5, 0], [0, 0, 2, 2, 3, 4]]
    assert (sub.e_id.tolist(), sub.num_sampled_edges) == ([0, 1, 0, 1, 2, 3], [4, 2])


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_all_neighbours_equal_pygs_k_hop_subgraph(tmp_path, hops):
    dataset, seeds = prepared(plain_graph(nodes=3000, edges=6000), tmp_path), [3, 700, 2999]
    edge_index = torch.from_numpy(dataset[0].edge_index).long()
    nodes, _, _, mask = k_hop_subgraph(seeds, hops, edge_index, num_nodes=3000, directed=True)
    sub = gprep.sample(dataset, seeds, [-1] * hops)
    assert sorted(sub.n_id) == nodes.tolist()
    assert sorted(sub.e_id) == mask.nonzero().view(-1).tolist()


@pytest.mark.parametrize("fanout", [[3, 2], {WRITES: [2, 0], CITES: [0, -1], WRITTEN_BY: [1, 1]}])
@pytest.mark.parametrize(
    "seeds", [("paper", [4, 0, 79]), {"paper": [1], "author": [2, 3]}, "train", ("paper", "train")]
)
def test_typed_graphs(typed, seeds, fanout):
    sub = gprep.sample(typed, seeds, fanout)
    assert_sample_of(typed, sub, fanout)
    assert sub["paper"].batch_size and sub[WRITES].num_edges and not sub["venue"].num_nodes


def stars(folder, weights, count):
    """`count` nodes, which each have an edge from every one of the first len(weights)."""
    size = len(weights)
    ends = [np.tile(np.arange(size), count), np.arange(count).repeat(size)]
    edge = {"weight": np.tile(weights, count), "time": np.tile(np.arange(size), count)}
    return prepared(Graph(max(count, size), ends, edge=edge), folder)


def chance_of_set(chosen, weights):
    """Of drawing these, one after another in proportion to what is left."""
    orders = (weights[list(order)] for order in itertools.permutations(chosen))
    return sum(np.prod(drawn / (weights.sum() - drawn.cumsum() + drawn)) for drawn in orders)


@pytest.mark.parametrize("options", [{}, {"weight": "weight"}, {"before": 5}, {"before": 5, "weight": "weight"}])
@pytest.mark.parametrize("replace", [False, True])
def test_draws_follow_their_distribution(tmp_path, options, replace):
    count, weights = 6000, np.array([1.0, 2, 0.5, 4, 3, 1.5])
    sub = gprep.sample(stars(tmp_path, weights, count), np.arange(count), [3], replace=replace, **options)
    weights = (weights if "weight" in options else np.ones(6))[: options.get("before")]
    drawn = sub.n_id[sub.edge_index[0]].reshape(count, 3)
    if replace:
        outcomes = list(itertools.product(range(len(weights)), repeat=3))
        chances = [np.prod(weights[list(outcome)] / weights.sum()) for outcome in outcomes]
    else:
        outcomes, drawn = list(itertools.combinations(range(len(weights)), 3)), np.sort(drawn)
        chances = [chance_of_set(outcome, weights) for outcome in outcomes]
    found = [(drawn == outcome).all(axis=1).sum() for outcome in outcomes]
    assert scipy.stats.chisquare(found, np.array(chances) * count).pvalue > 0.001


@pytest.mark.parametrize("options", [{}, {"weight": "weight"}, {"replace": True}, {"before": 9}], ids=str)
def test_copies_of_a_seed_draw_independently(tmp_path, options):
    sub = gprep.sample(stars(tmp_path, np.ones(4), 1), [0] * 3200, [1], **options)
    first, second = sub.n_id[sub.edge_index[0]].reshape(-1, 2).T
    assert scipy.stats.chisquare(np.bincount(4 * first + second, minlength=16)).pvalue > 0.001


def test_a_large_fanout_is_even_too(tmp_path):
    sub = gprep.sample(stars(tmp_path, np.ones(1000), 100), np.arange(100), [80])
    assert scipy.stats.chisquare(np.bincount(sub.n_id[sub.edge_index[0]], minlength=1000)).pvalue > 0.001


@pytest.mark.parametrize("options", [{}, {"newest": True}, {"replace": True}])
@pytest.mark.parametrize("time", ["time", "year"])
@pytest.mark.parametrize("kind", ["plain", "typed"])
def test_no_edge_comes_from_the_future(request, kind, time, options):
    dataset, before = request.getfixturevalue(kind), np.array([30, 0, 12, 49, 30])
    graph, seed_type = dataset[0], dataset.node_types[kind == "typed"]
    sub = gprep.sample(dataset, (seed_type, [0, 1, 0, 7, 0]), [3, 2], before=before, time=time, **options)

    def times(name):
        return stored(dataset, name, time) if time == "time" else graph[name[0]].node[time][graph[name].edge_index[0]]

    assert_sample_of(dataset, sub, [3, 2], lambda name, seed: times(name) < before[seed], "replace" in options)
    assert (sub[seed_type].batch[:5].tolist(), sub[seed_type].seed_time.tolist()) == ([0, 1, 2, 3, 4], before.tolist())
    for name in dataset.edge_types if "newest" in options else ():
        edges, nodes = sub[name], sub[name[2]]
        for node in np.unique(edges.edge_index[1]):
            earlier = times(name)[
                (graph[name].edge_index[1] == nodes.n_id[node]) & (times(name) < before[nodes.batch[node]])
            ]
            chosen = times(name)[edges.e_id[edges.edge_index[1] == node]].tolist()
            assert chosen == sorted(earlier, reverse=True)[: len(chosen)]


@pytest.mark.parametrize("time", ["time", "year"])
def test_all_edges_come_newest_first_too(plain, time):
    sub = gprep.sample(plain, [0, 1, 119], [-1, -1], before=40, time=time, newest=True)
    assert contents(sub) == contents(gprep.sample(plain, [0, 1, 119], [999, 999], before=40, time=time, newest=True))
    times = plain[0].edge[time][sub.e_id] if time == "time" else plain[0].node[time][sub.n_id[sub.edge_index[0]]]
    assert sub.num_edges > 100 and (np.diff(times)[np.diff(sub.edge_index[1]) == 0] <= 0).all()


MIDNIGHT = datetime(2021, 3, 1)
IN_TOKYO = datetime(2021, 3, 1, 9, tzinfo=timezone(timedelta(hours=9)))
DATES = {
    "datetime": MIDNIGHT,
    "datetime with a zone": IN_TOKYO,
    "date": date(2021, 3, 1),
    "Timestamp": pd.Timestamp(MIDNIGHT),
    "Timestamp with a zone": pd.Timestamp(IN_TOKYO),
    "list": [IN_TOKYO, pd.Timestamp(MIDNIGHT)],
    "list of datetime64": [np.datetime64("2021-03-01"), np.datetime64("2021-03-01T00:00:00.000000000")],
    "Series": pd.Series([MIDNIGHT] * 2, index=[7, 3], dtype="datetime64[ns]"),
    "Series with a zone": pd.Series([IN_TOKYO] * 2),
    "Series of dates": pd.Series([MIDNIGHT] * 2).dt.date,
    "Series of Arrow": pd.Series([IN_TOKYO] * 2, dtype=pd.ArrowDtype(pa.timestamp("s", "+09:00"))),
    "Series of numbers": pd.Series([int(IN_TOKYO.timestamp()) * 10**6] * 2, dtype="Int64"),
    "DatetimeIndex": pd.DatetimeIndex([IN_TOKYO] * 2),
    "DataFrame": pd.DataFrame({"time": [IN_TOKYO] * 2}),
    "Polars": pl.Series([MIDNIGHT] * 2),
    "Polars with a zone": pl.Series([MIDNIGHT.replace(tzinfo=UTC)] * 2).dt.convert_time_zone("Asia/Tokyo"),
    "Polars dates": pl.Series([date(2021, 3, 1)] * 2),
    "Arrow": pa.chunked_array([[IN_TOKYO], [IN_TOKYO]]),
}


@pytest.mark.parametrize("kind", DATES)
def test_dates_of_any_library_are_microseconds_in_utc(tmp_path, kind):
    moment = int(IN_TOKYO.timestamp()) * 10**6
    dataset = prepared(Graph(3, [[1, 2], [0, 0]], edge={"time": np.array([moment, moment - 1], "M8[us]")}), tmp_path)
    sub = gprep.sample(dataset, pd.Series([0, 0]), [-1], before=DATES[kind])
    assert (sub.seed_time.tolist(), sub.n_id.tolist()) == ([moment] * 2, [0, 0, 2, 2])
    batch = gprep.LinkLoader(dataset, [-1], before=DATES[kind])[0]
    assert batch.edge_label_time.tolist() == [moment] * 2


@pytest.mark.parametrize("column", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("moment", [MIDNIGHT, IN_TOKYO])
def test_a_missing_date_is_refused(plain, column, moment):
    with pytest.raises(UsageError, match="no time for seed 1"):
        gprep.sample(plain, pl.Series([0, 1]), [1], before=column([moment, None]))


def test_times_may_be_dates_or_an_attribute_and_are_exact(tmp_path):
    noon = np.datetime64("2300-01-01T12", "us").astype(np.int64)  # Too large for a float64 to tell from the next.
    graph = Graph(3, [[1, 2], [0, 0]], {"seen": [noon + 1, 0, 0]}, {"time": np.array([noon, noon - 1]).view("M8[us]")})
    dataset = prepared(graph, tmp_path)
    assert gprep.sample(dataset, [0], [-1], before=np.datetime64("2300-01-01T12")).n_id.tolist() == [0, 2]
    assert gprep.sample(dataset, [0], [1], before="seen", newest=True).n_id.tolist() == [0, 1]


@pytest.mark.parametrize("options", [{}, {"weight": "weight"}, {"before": 25}, {"replace": True}])
def test_a_sample_depends_on_the_seed_and_not_on_shards_or_blocks(plain, tmp_path, monkeypatch, options):
    def sampled(dataset, seed=3):
        return contents(gprep.sample(dataset, np.arange(20), [4, 3], seed=seed, **options))

    expected = sampled(plain)
    assert sampled(plain, 4) != expected
    monkeypatch.setattr(NumbaSampling, "block", 7)
    monkeypatch.setattr("gprep.sampling.cpu.backend._DIRECT_PLACES", 0)
    for shards in (1, 17):
        assert sampled(prepared(plain_graph(), tmp_path, shards).path) == expected


def test_graphs_without_edges_or_nodes(tmp_path):
    assert gprep.sample(prepared(Graph(3), tmp_path), [2], [2, 2]).num_sampled_nodes == [1, 0, 0]
    assert gprep.sample(prepared(Graph(0), tmp_path, 1), [], [2]).edge_index.shape == (2, 0)


@pytest.mark.parametrize(
    ("seeds", "fanout", "options", "message"),
    [
        ([120], [2], {}, r"no node 120; there are 120 \(ids 0 to 119\)"),
        ([-1], [2], {}, "no node -1"),
        ([0.5], [2], {}, "integers or booleans"),
        ("trian", [2], {}, "Did you mean train"),
        (("paper", [0]), [2], {}, "Unknown node type 'paper'"),
        ([0], 5, {}, r"such as \[15, 10, 5\]"),
        ([0], [-2], {}, "whole number, -1 or more"),
        ([0], [2], {"weight": "wieght"}, "Did you mean weight"),
        ([0], [2], {"before": 3, "time": "ts"}, "attribute 'ts', which .* lacks.*time=.*--time"),
        ([0], [2], {"before": 3, "time": "feat"}, "one number a row"),
        ([0], [2], {"before": [1, 2]}, "one for each seed: 1"),
        ([0], [2], {"before": np.nan}, "no time for seed 0"),
        ([0], [2], {"before": pd.NaT}, "no time for seed 0"),
        ([0], [2], {"newest": True}, "Pass them as before="),
        ([0], [2], {"newest": True, "before": 1, "replace": True}, "neither replace nor weight"),
    ],
)
def test_bad_arguments(plain, seeds, fanout, options, message):
    with pytest.raises(gprep.GprepError, match=message):
        gprep.sample(plain, seeds, fanout, **options)


def test_bad_arguments_for_typed_graphs(typed):
    with pytest.raises(UsageError, match=r"as \(type, ids\)"):
        gprep.sample(typed, [0], [2])
    with pytest.raises(UsageError, match=r"lack the edge type .*cites.* give it 0"):
        gprep.sample(typed, ("paper", [0]), {WRITES: [2]})
    with pytest.raises(UsageError, match="1 and 2 hops"):
        gprep.sample(typed, ("paper", [0]), {WRITES: [2], CITES: [2], WRITTEN_BY: [1, 1]})


def test_datasets_that_cannot_be_sampled(tmp_path):
    unsorted = gprep.write(plain_graph(), tmp_path / "unsorted")
    for dataset, message in (
        (unsorted, "not sorted.*gprep csr"),
        (gprep.csr(unsorted, rows="src"), "sorted by source.*gprep csr"),
        (gprep.write(random_graphs(2), tmp_path / "collection"), "collection.*ds.batches"),
        (plain_graph(), "gprep.prepare"),
    ):
        with pytest.raises(UsageError, match=message):
            gprep.sample(dataset, [0], [2])


@pytest.mark.parametrize("weight", [-0.5, np.nan, np.inf])
def test_a_weight_must_be_finite_and_not_negative(tmp_path, weight):
    dataset = prepared(Graph(3, [[1, 2], [0, 0]], edge={"w": [1, weight]}), tmp_path)
    with pytest.raises(DataError, match=f"'w' is {weight} at edge 1.*sample without weight"):
        gprep.sample(dataset, [0], [5], weight="w")


@pytest.mark.parametrize("array", ["indptr", "indices"])
@pytest.mark.parametrize("value", [-5, 2**30])
def test_damaged_topology_is_an_error_and_no_crash(tmp_path, array, value):
    dataset = prepared(plain_graph(), tmp_path)
    path = dataset.path / dataset._snapshot.manifest.edges[0].arrays[array].parts[-1].path
    change_array(path, 1, value)
    with pytest.raises(gprep.DamagedError, match=f"{path} is damaged"):
        gprep.sample(dataset, None, [-1])


def test_times_that_disagree_with_their_index_are_an_error_and_no_crash(tmp_path):
    random = np.random.default_rng(0)
    graph = Graph(300, random.integers(0, 300, (2, 5000)), edge={"time": random.integers(1, 20, 5000)})
    dataset = prepared(graph, tmp_path)
    change_array(next(dataset.path.rglob("time.values.npy")), slice(None, None, 2), 0)
    with pytest.raises(gprep.DamagedError, match="disagree with their index"):
        gprep.LinkLoader(dataset, [3], before="time", inclusive=True, shuffle=True)[0]
