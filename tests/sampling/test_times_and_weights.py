"""Sampling through the indexes, against plain Python."""

import itertools
import math
from collections import Counter
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from msgspec import structs

import gprep
from gprep import Graph, UsageError
from gprep.model.meaning import NO_TIME
from gprep.model.names import EDGE, NODE
from gprep.sampling.cpu.backend import MappedTable, NumbaSampling
from gprep.sampling.eligible import Eligible
from gprep.sampling.rules import check_rules
from gprep.sampling.sampler import Request, Sampler
from tests.support.datasets import change_manifest
from tests.support.sampling import TIMED_KINDS, assert_sample_of, contents, prepared, timed_graph


@pytest.fixture(scope="module", params=TIMED_KINDS)
def timed(request, tmp_path_factory):
    return prepared(timed_graph(request.param), tmp_path_factory.mktemp("timed"))


def times_of(dataset):
    """For each edge, its own time and its source's, as lists with None for a missing one. A list may be None too."""

    def plain(values):
        return [None if value != value or value == NO_TIME else value for value in np.asarray(values).tolist()]

    graph = dataset[0]
    own = plain(graph.edge["time"]) if "time" in graph.edge else None
    return own, plain(graph.node["time"][graph.edge_index[0]]) if "time" in graph.node else None


def may_see(own, source, edge, before, inclusive, window):
    def earlier(time):
        return time <= before if inclusive else time < before

    if source and source[edge] is not None and not earlier(source[edge]):
        return False
    time = (own or source)[edge]
    if time is None:
        return not own
    return earlier(time) and (window is None or time >= before - window)


@pytest.mark.parametrize(
    "options",
    [{}, {"replace": True}, {"newest": True}, {"weight": "weight"}, {"weight": "weight", "replace": True}],
    ids=str,
)
def test_each_node_gets_its_fanout_of_what_its_seed_may_see(timed, options):
    snapshot, (own, source), rng = timed._snapshot, times_of(timed), np.random.default_rng(0)
    destinations, weights = timed[0].edge_index[1], np.asarray(timed[0].edge["weight"])
    for inclusive, window, fanout in itertools.product([False, True], [None, 12, 7.5], [[3, 2], [-1], [70]]):
        seeds = np.array([0, 0, 1, 2, 39, 0])
        before = rng.integers(50, size=6) + rng.choice([0, 0.5], 6) if rng.random() < 0.3 else rng.integers(50, size=6)
        hidden = np.flatnonzero(np.isin(destinations, seeds) & (rng.random(len(weights)) < rng.choice([0, 0.2, 0.9])))
        visible = np.array(
            [[may_see(own, source, edge, time, inclusive, window) for edge in range(len(weights))] for time in before]
        )
        for seed, edge in itertools.product(range(6), hidden):
            visible[seed, edge] &= own is not None and own[edge] != before[seed]
        given = {"replace": False, "weight": None, "newest": False} | options
        rules = check_rules(snapshot, fanout, time="time", timed=True, inclusive=inclusive, window=window, **given)
        sampler, request = (
            Sampler(snapshot, rules, NumbaSampling()),
            Request({NODE: seeds}, {NODE: before}, {EDGE: hidden}),
        )
        sub = sampler.sample(request, rng)
        allowed = visible & (weights > 0) if "weight" in options else visible
        assert_sample_of(timed, sub, fanout, lambda _, seed, allowed=allowed: allowed[seed], "replace" in options)
        rows = [
            np.flatnonzero(visible[seed] & (destinations == node))
            for node, seed in zip(sub.n_id, sub.batch, strict=True)
        ]
        assert sub._origin.degrees(EDGE, sub.n_id, sub.batch, None, 0)[:, 0].tolist() == list(map(len, rows))
        for node in np.unique(sub.edge_index[1]) if "newest" in options else ():
            times = [-math.inf if (own or source)[edge] is None else (own or source)[edge] for edge in rows[node]]
            chosen = sub.e_id[sub.edge_index[1] == node].tolist()
            assert chosen == [edge for _, edge in sorted(zip(times, rows[node], strict=True))[::-1]][: len(chosen)]


@pytest.mark.parametrize("weight", [None, "weight"])
def test_hidden_edges_without_times(plain, weight):
    snapshot, seeds, destinations = plain._snapshot, np.array([0, 1, 5]), plain[0].edge_index[1]
    visible = ~np.isin(destinations, seeds) | (np.arange(len(destinations)) % 7 == 0)
    rules = check_rules(snapshot, [4, 2], replace=False, weight=weight, time="time", newest=False, timed=False)
    sampler, request = (
        Sampler(snapshot, rules, NumbaSampling()),
        Request({NODE: seeds}, None, {EDGE: np.flatnonzero(~visible)}),
    )
    sub = sampler.sample(request, np.random.default_rng(0))
    assert_sample_of(
        plain, sub, [4, 2], lambda *_: visible & (np.asarray(plain[0].edge["weight"]) > 0 if weight else True)
    )
    assert (
        sub._origin.degrees(EDGE, sub.n_id, sub.batch, None, 0)[:, 0].tolist()
        == np.bincount(destinations[visible], minlength=120)[sub.n_id].tolist()
    )


def star(folder, weights, node=None, **edge):
    """Node 0 has an edge from each of the nodes 0 to len(weights) - 1, by default at the time of that number."""
    sources = np.arange(len(weights))
    edge = {"weight": np.array(weights, float), "time": sources} | edge
    return prepared(Graph(len(weights), [sources, sources * 0], node, edge), folder, 1)


def drawn_by_rows(dataset, copies, fanout, **options):
    sub = gprep.sample(dataset, [0] * copies, [fanout], **options)
    return sub.n_id[sub.edge_index[0]].reshape(copies, -1)


def chances_of_sets(weights, size):
    """Of each set that `size` draws give, one after another in proportion to what is left."""
    chances = Counter()
    for order in itertools.permutations([at for at, weight in enumerate(weights) if weight], size):
        lefts = [math.fsum(w for at, w in enumerate(weights) if at not in order[:turn]) for turn in range(size)]
        chances[tuple(sorted(order))] += math.prod(weights[at] / left for at, left in zip(order, lefts, strict=True))
    return chances


def assert_follows(outcomes, chances):
    found = Counter(outcomes)
    likely = [outcome for outcome, chance in chances.items() if chance > 1e-9]
    assert set(found) <= set(likely)
    expected = np.array([chances[outcome] for outcome in likely])
    assert scipy.stats.chisquare([found[o] for o in likely], expected / expected.sum() * found.total()).pvalue > 0.001


@pytest.mark.parametrize("heaviest", [8, 1e7, 1e30], ids=["even", "one edge has nearly all", "past a float's digits"])
@pytest.mark.parametrize("zeros", [0, 2, 40])
def test_weighted_draws_in_a_long_row_follow_their_distribution(tmp_path, heaviest, zeros):
    weights = np.zeros((7, 1 + zeros))
    weights[:, 0] = [2, heaviest, 1, 3, 1.5, 6, 1]
    weights = weights.ravel().tolist()
    drawn = np.sort(drawn_by_rows(star(tmp_path, weights), 8000, 3, weight="weight"))
    assert_follows(map(tuple, drawn.tolist()), chances_of_sets(weights, 3))


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_draws_in_a_window_with_late_sources_follow_their_distribution(tmp_path, weight, replace):
    ids = np.arange(100)
    weights, late = 1.0 + ids % 3, ids % 7 > 0
    dataset = star(tmp_path, weights, {"time": np.where(late, 500, 0)})
    drawn = drawn_by_rows(dataset, 6000, 2, weight=weight, replace=replace, before=80, window=60)
    weights = (weights if weight else 1) * (~late & (ids >= 20) & (ids < 80))
    if replace:
        chances = {(a, b): weights[a] * weights[b] for a, b in itertools.product(np.flatnonzero(weights), repeat=2)}
    else:
        drawn, chances = np.sort(drawn), chances_of_sets(weights.tolist(), 2)
    assert_follows(map(tuple, drawn.tolist()), chances)


def test_later_weights_change_no_draw(tmp_path):
    """They may be far heavier, as with a decay by age, or no weights at all."""
    weights = 1.0 + np.arange(300) % 5
    expected = drawn_by_rows(star(tmp_path, weights), 50, 4, weight="weight", before=200)
    for later in (1e40, np.nan, -1):
        weights[200:] = later
        assert (drawn_by_rows(star(tmp_path, weights), 50, 4, weight="weight", before=200) == expected).all()
    with pytest.raises(gprep.DataError, match="'weight' is -1 at edge 200"):
        gprep.sample(star(tmp_path, weights), [0], [4], weight="weight", before=201)
    assert (drawn_by_rows(star(tmp_path, weights[::-1]), 9, 4, weight="weight", before=300, window=200) >= 100).all()


def test_a_hash_table_gives_the_same_draws_as_comparing(tmp_path, monkeypatch):
    dataset = star(tmp_path, np.ones(100))
    expected = drawn_by_rows(dataset, 20, 90)
    monkeypatch.setattr("gprep.sampling.cpu.backend._MOST_COMPARED", 1000)
    assert (drawn_by_rows(dataset, 20, 90) == expected).all()


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    weights, ids = np.ones(100_000), np.arange(100_000)
    weights[777], weights[1::4] = 1e9, 0
    return star(tmp_path_factory.mktemp("hub"), weights, {"time": np.where(ids % 2, 10**6, 0)})


@pytest.mark.parametrize("fanout", [5, 300])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weight": "weight"},
        {"weight": "weight", "replace": True},
        {"before": 90_000},
        {"before": 90_000, "newest": True},
        {"before": 90_000, "window": 80_000},
        {"before": 90_000, "weight": "weight"},
    ],
    ids=str,
)
def test_no_draw_reads_a_whole_row(hub, monkeypatch, fanout, options):
    touched = []

    def counted(function, size):
        return lambda *args: (result := function(*args), touched.append(size(result)))[0]

    monkeypatch.setattr(NumbaSampling, "draw", counted(NumbaSampling.draw, lambda result: len(result[0])))
    monkeypatch.setattr(MappedTable, "search", counted(MappedTable.search, len))
    monkeypatch.setattr(Eligible, "edges", counted(Eligible.edges, len))
    batch = gprep.LinkLoader(hub, [fanout], [[2, 4], [0, 0]], attributes=[], **options)[0]
    assert batch.num_edges >= fanout and sum(touched) < 40 * fanout


DAY = np.timedelta64(1, "D")


@pytest.mark.parametrize(
    "window", ["2d", "48h", "2 days", "2880min", timedelta(2), 2 * DAY, pd.Timedelta(days=2)], ids=repr
)
def test_a_window_of_dates_has_its_start_and_inclusive_its_end(tmp_path, window):
    days = np.datetime64("2300-01-01") + np.arange(6) * DAY
    dataset = star(tmp_path, np.ones(6), time=days)
    assert drawn_by_rows(dataset, 1, -1, before=days[4], window=window).tolist() == [[2, 3]]
    assert drawn_by_rows(dataset, 1, -1, before=days[4], window=window, inclusive=True).tolist() == [[2, 3, 4]]
    just_after = days[4] + np.timedelta64(1, "us")
    batch = gprep.NeighborLoader(dataset, [-1], [0], before=just_after, window=window)[0]
    assert batch.e_id.tolist() == [3, 4]


@pytest.mark.parametrize("time", [[1, 2, NO_TIME], [1.0, 2.0, np.nan]])
@pytest.mark.parametrize("before", [np.inf, 2**63 - 1, 1e300])
def test_the_end_of_time_does_not_overflow(tmp_path, time, before):
    dataset = star(tmp_path, np.ones(3), time=np.array(time))
    assert drawn_by_rows(dataset, 1, -1, before=before, inclusive=True).tolist() == [[0, 1]]
    assert drawn_by_rows(dataset, 1, -1, before=2, window=10**30).tolist() == [[0]]
    assert gprep.sample(dataset, [0], [-1], before=-before, window=5).num_edges == 0


@pytest.mark.parametrize(
    ("dates", "options", "message"),
    [
        (True, {"window": 30}, "bare number 30, but 'time' holds dates.*'30d'"),
        (False, {"window": "30d"}, "duration '30d', but 'time' does not hold dates.*time_unit"),
        (False, {"window": timedelta(1)}, "does not hold dates"),
        (True, {"window": "3m"}, "us, ms, s, min, h, d or w"),
        (True, {"window": np.timedelta64(1, "M")}, "duration such as"),
        (True, {"window": np.timedelta64("NaT", "s")}, "more than 0"),
        (True, {"window": "-1d"}, "more than 0"),
        (False, {"window": 0}, "more than 0"),
        (False, {"window": np.nan}, "more than 0"),
        (False, {"window": True}, "give a number"),
        (False, {"window": [1, 2]}, "give a number"),
        (False, {"window": 3, "before": None}, "window needs a time for each seed"),
        (False, {"inclusive": True, "before": None}, "inclusive=True needs a time for each seed"),
        (False, {"static": ["too"]}, "Unknown edge type 'too'"),
        (False, {"static": True}, "list of relations or edge types"),
        (False, {"static": "to"}, "has the attribute 'time', so it does not hold at all times"),
    ],
)
def test_bad_arguments(tmp_path, dates, options, message):
    times = np.arange(3).astype("M8[D]" if dates else int)
    with pytest.raises(UsageError, match=message):
        gprep.sample(star(tmp_path, np.ones(3), time=times), [0], [2], **{"before": times[2]} | options)


def test_dates_on_edges_are_not_compared_with_numbers_on_their_sources(tmp_path):
    dates = np.arange(3).astype("M8[D]")
    dataset = star(tmp_path, np.ones(3), {"at": np.arange(3)}, at=dates)
    with pytest.raises(UsageError, match="dates in some types and bare numbers in others"):
        gprep.sample(dataset, [0], [2], before=dates[2], time="at")


BUYS, HOLDS, PLACED = ("user", "buys", "item"), ("category", "holds", "item"), ("user", "placed", "order")
MADE_BY = "order", "made_by", "user"


def shop(folder):
    ends = {BUYS: [[0, 1], [0, 0]], HOLDS: [[0], [0]], PLACED: [[0, 0], [0, 1]], MADE_BY: [[0, 1], [0, 0]]}
    counts = {"user": 2, "item": 1, "category": 1, "order": 2}
    return prepared(Graph(counts, ends, {"order": {"time": [1, 8]}}, {BUYS: {"time": [5, 20]}}), folder, 1)


def test_a_type_with_no_time_at_all_must_be_declared_static(tmp_path):
    dataset = shop(tmp_path)
    for call in (
        gprep.sample,
        lambda dataset, seeds, fanout, **rest: gprep.NeighborLoader(dataset, fanout, seeds, **rest),
    ):
        with pytest.raises(UsageError, match=r"'holds'.* nor its ends .* static=\['holds'\].* fan-out of 0"):
            call(dataset, ("item", [0]), [-1], before=10)
    for static in ("holds", ["holds"], HOLDS, [HOLDS], {"holds"}):
        sub = gprep.sample(dataset, ("item", [0]), [-1], before=10, window=6, static=static)
        assert (sub[HOLDS].num_edges, sub[BUYS].e_id.tolist()) == (1, [0])
    fanout = {name: [2 * (name != HOLDS)] for name in dataset.edge_types}
    assert gprep.sample(dataset, ("item", [0]), fanout, before=10).num_edges == 1
    assert gprep.sample(dataset, ("item", [0]), [-1]).num_edges == 3


def test_a_type_that_is_stored_as_static_and_its_reverse_need_no_keyword(tmp_path):
    held_by = "item", "held_by", "category"
    ends = {BUYS: [[0], [0]], HOLDS: [[0], [0]], held_by: [[0], [0]]}
    path = prepared(Graph({"user": 1, "item": 1, "category": 1}, ends, edge={BUYS: {"time": [5]}}), tmp_path, 1).path
    buys, holds, held = gprep.open(path)._snapshot.manifest.edges
    holds, held = structs.replace(holds, reverse="held_by"), structs.replace(held, reverse="holds")
    for stored, static in ((False, ["held_by"]), (True, None)):
        change_manifest(path, edges=(buys, structs.replace(holds, static=stored), held))
        assert gprep.sample(path, ("item", [0]), [1, 1], before=9, static=static).num_edges == 3


def test_a_static_type_has_no_window_but_its_sources_must_exist(tmp_path):
    dataset, options = shop(tmp_path), {"before": 7, "window": 2}
    assert gprep.sample(dataset, ("user", [0]), [-1], static=["holds"], **options)[MADE_BY].e_id.tolist() == []
    assert gprep.sample(dataset, ("user", [0]), [-1], static=["holds", MADE_BY], **options)[MADE_BY].e_id.tolist() == [
        0
    ]


def test_with_inclusive_a_link_sees_all_of_its_time_but_itself(tmp_path):
    dataset = star(tmp_path, np.ones(4), time=np.array([1, 5, 5, 9]))
    options = {"before": [5, 9], "inclusive": True, "negatives": 0}

    def seen(**more):
        batch = gprep.LinkLoader(dataset, [-1], [[1, 3], [0, 0]], **options, **more)[0]
        return [batch.e_id[batch.edge_index[1] == end].tolist() for end in batch.edge_label_index[1]]

    assert seen() == [[0, 2], [0, 1, 2]]
    assert seen(hide=False) == [[0, 1, 2], [0, 1, 2, 3]]


@pytest.mark.parametrize("options", [{"weight": "weight"}, {"window": 20}], ids=str)
def test_rounds_do_not_depend_on_blocks(timed, monkeypatch, options):
    expected = contents(gprep.sample(timed, np.arange(40), [4, 3], before=40, **options))
    monkeypatch.setattr(NumbaSampling, "block", 7)
    assert contents(gprep.sample(timed, np.arange(40), [4, 3], before=40, **options)) == expected


@pytest.mark.parametrize("options", [{}, {"replace": True}, {"newest": True}, {"weight": "weight"}], ids=str)
def test_a_late_source_in_the_future_changes_no_draw(tmp_path, options):
    born = np.zeros(300, int)
    expected = drawn_by_rows(star(tmp_path, np.ones(300), {"time": born}), 20, 4, before=200, window=150, **options)
    born[250] = 1000
    found = drawn_by_rows(star(tmp_path, np.ones(300), {"time": born}), 20, 4, before=200, window=150, **options)
    assert (found == expected).all()
