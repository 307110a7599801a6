import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gprep
from gprep import Graph, LinkLoader
from tests.support import archives
from tests.support.sampling import CITES, WRITES, WRITTEN_BY, assert_sample_of, contents, global_ends, prepared

EDGE = ("node", "to", "node")
ENDS = ("source_node", "target_node", "head", "tail")


def pairs_of(batch, name, label=None):
    pairs = global_ends(batch, name, "edge_label_index")
    return list(map(tuple, (pairs if label is None else pairs[:, batch[name].edge_label == label]).T.tolist()))


def all_pairs(loader, label, name=EDGE):
    return [pair for batch in loader for pair in pairs_of(batch, name, label)]


def edges_of(dataset, name):
    return list(map(tuple, dataset[0][name].edge_index.T.tolist()))


@given(
    name=st.sampled_from([EDGE, WRITES, CITES]),
    fanout=st.lists(st.sampled_from([-1, 1, 4, 70]), min_size=1, max_size=2),
    options=st.sampled_from([{}, {"replace": True}, {"weight": "weight"}, {"before": 99, "time": "year"}]),
    step=st.integers(0, 99),
)
def test_no_target_edge_or_its_reverse_and_still_the_whole_fanout(plain, typed, name, fanout, options, step):
    dataset = plain if name == EDGE else typed
    batch = LinkLoader(dataset, fanout, edge_type=name, batch_size=3, shuffle=True, negatives=1, **options)[step]
    targets, masks = set(pairs_of(batch, name)), {}
    for of in dataset.edge_types:
        hidden = targets if of == name else set()
        hidden = hidden | {pair[::-1] for pair in targets if of[::-2] == name[::2]}
        masks[of] = np.array([edge not in hidden for edge in edges_of(dataset, of)])
        masks[of] &= np.asarray(dataset[0][of].edge["weight"]) >= (1e-30 if "weight" in options else 0)
    assert_sample_of(dataset, batch, fanout, lambda of, _: masks[of], "replace" in options)
    assert pairs_of(batch, name, 1) == [edges_of(dataset, name)[at] for at in batch[name].input_id]


def test_hiding_by_eye_and_turned_off(tmp_path):
    dataset = prepared(Graph(3, [[0, 0, 1, 2], [1, 1, 0, 1]]), tmp_path)
    assert global_ends(LinkLoader(dataset, [-1, -1], [[0], [1]])[0], EDGE).tolist() == [[2], [1]]
    assert LinkLoader(dataset, [-1, -1], [[0], [1]], hide=False)[0].num_edges == 4


def test_negatives_are_fresh_even_and_never_edges(plain):
    loader = LinkLoader(plain, [], batch_size=500, negatives=3)
    negatives, edges = all_pairs(loader, 0), edges_of(plain, EDGE)
    assert all_pairs(loader, 1) == edges and len(negatives) == 3 * len(edges)
    assert not set(negatives) & {*edges, *zip(range(120), range(120), strict=True)}
    assert [len(set(ends)) for ends in zip(*negatives, strict=True)] == [120, 120]
    loader.set_epoch(1)
    assert all_pairs(loader, 0) != negatives


def test_a_complete_graph_has_no_negatives(tmp_path):
    with pytest.raises(gprep.DataError, match=r"None of the links.*negatives=0"):
        LinkLoader(prepared(Graph(2, [[0, 1], [1, 0]]), tmp_path, 1), [1], negatives=1)[0]


def test_a_link_sees_only_its_past(typed):
    times = np.asarray(typed[0][WRITES].edge["time"])
    batch = LinkLoader(typed, [3, 2], edge_type=WRITES, before="time", batch_size=4, negatives=1, shuffle=True)[2]
    links, seed_times = batch[WRITES], np.concatenate([batch["author"].seed_time, batch["paper"].seed_time])
    assert links.edge_label_time.tolist() == times[links.input_id].tolist() * 2
    for side, name in enumerate(("author", "paper")):
        assert batch[name].seed_time[links.edge_label_index[side]].tolist() == links.edge_label_time.tolist()
    assert_sample_of(typed, batch, [3, 2], lambda of, seed: np.asarray(typed[0][of].edge["time"]) < seed_times[seed])


def test_explicit_links_with_labels_as_pyg_batches(plain, typed):
    links = torch.tensor([[0, 5, 0], [7, 5, 7]])
    batch = LinkLoader(plain, [2], links, labels=[3, 0, 4], negatives=1, to="pyg")[0]
    assert torch.equal(batch.n_id[batch.edge_label_index[:, :3]], links)
    assert (batch.edge_label.tolist(), batch.input_id.tolist()) == ([4, 1, 5, 0, 0, 0], [0, 1, 2])
    batch = LinkLoader(typed, [2], (WRITES, links), to="pyg")[0]
    assert batch[WRITES].edge_label.dtype == torch.float32 and "edge_label" not in batch[WRITTEN_BY]
    assert batch["paper"].n_id[batch[WRITES].edge_label_index[1]].tolist() == [7, 5, 7]
    assert list(LinkLoader(plain, [2], np.empty((2, 0), int), negatives=1)) == []


@pytest.mark.parametrize(
    ("fields", "negatives"),
    [
        ({"edge": [[1, 2], [3, 4]], "edge_neg": [[5, 6], [7, 8], [9, 9]]}, [(5, 6), (7, 8), (9, 9)]),
        ({"edge": [[1, 2], [3, 4]], "edge_neg": [[5, 6]]}, [(5, 6)]),
        (
            {"source_node": [1, 3], "target_node": [2, 4], "target_node_neg": [[5, 6], [7, 8]]},
            [(1, 5), (1, 6), (3, 7), (3, 8)],
        ),
        (
            {"head": [1, 3], "relation": [0, 9], "tail": [2, 4], "head_neg": [[5], [6]], "tail_neg": [[7], [8]]},
            [(5, 2), (1, 7), (6, 4), (3, 8)],
        ),
    ],
    ids=["ddi", "few negatives", "citation2", "wikikg2"],
)
@pytest.mark.parametrize("batch_size", [1, 2])
def test_each_of_a_splits_own_negatives_comes_once(plain, fields, negatives, batch_size):
    loader = LinkLoader(plain, [2], fields, batch_size=batch_size)
    assert (all_pairs(loader, 1), all_pairs(loader, 0)) == ([(1, 2), (3, 4)], negatives)
    assert all_pairs(LinkLoader(plain, [2], fields, negatives=0), 0) == []


def test_the_splits_that_gprep_makes_of_typed_graphs(typed):
    fields = {"head": [1, 3], "tail": [2, 70], "head_neg": [[5, 6], [7, 8]], "tail_neg": [[9, 10], [11, 12]]}
    fields |= {"head_type": ["author"] * 2, "tail_type": ["paper"] * 2, "edge_type": ["writes"] * 2, "time": [20, 30]}
    batch = LinkLoader(typed, [2], fields, before="time")[0]
    assert pairs_of(batch, WRITES) == [(1, 2), (3, 70), (5, 9), (6, 10), (7, 11), (8, 12)]
    assert batch[WRITES].edge_label_time.tolist() == [20, 30, 20, 20, 30, 30]
    assert pairs_of(LinkLoader(typed, [2], {"edge": [[1, 2]], "edge_type": ["cites"]})[0], CITES) == [(1, 2)]


def test_links_of_several_types_as_in_biokg(tmp_path):
    types = [("drug", "treats", "disease"), ("drug", "causes", "disease"), ("drug", "with", "drug")]
    edge = {name: {"reltype": [[number]]} for name, number in zip(types, (7, 3, 5), strict=True)}
    dataset = prepared(Graph({"drug": 4, "disease": 9}, dict.fromkeys(types, ((0,), (1,))), edge=edge), tmp_path)
    fields = {"head": [0, 1, 2], "relation": [3, 5, 7], "tail": [8, 2, 1], "head_neg": [[3]] * 3, "tail_neg": [[0]] * 3}
    batch = LinkLoader(dataset, [2], fields | {"head_type": ["drug"] * 3, "tail_type": ["disease", "drug", "disease"]})[
        0
    ]
    assert [pairs_of(batch, name) for name in types] == [
        [(2, 1), (3, 1), (2, 0)],
        [(0, 8), (3, 8), (0, 0)],
        [(1, 2), (3, 2), (1, 0)],
    ]
    assert [batch[name].input_id.tolist() for name in types] == [[2], [0], [1]]


@pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")
@pytest.mark.parametrize("name", ["ogbl-ddi", "ogbl-collab", "ogbl-citation2", "ogbl-wikikg2"])
def test_ogbs_link_datasets(tmp_path, monkeypatch, name):
    monkeypatch.setenv("GPREP_MIRROR", str(tmp_path / "mirror"))
    archives.write_entry(name, tmp_path)
    dataset = gprep.prepare(name)
    for split, fields in dataset.splits.items():
        ends = np.transpose(fields["edge"]) if "edge" in fields else [fields[k] for k in fields if k in ENDS]
        assert all_pairs(LinkLoader(dataset, [2], split, batch_size=2), 1) == list(zip(*ends, strict=True)) != []


def test_real_ddi(real_data, tmp_path):
    dataset = gprep.csr(gprep.import_(real_data / "ogb" / "ogbl_ddi", name="ogbl-ddi"))
    loader = LinkLoader(dataset, [2], "valid", batch_size=50_000)
    for label, field in ((1, "edge"), (0, "edge_neg")):
        np.testing.assert_array_equal(all_pairs(loader, label), dataset.splits["valid"][field])


def test_the_same_batches_for_any_threads_and_from_any_step(plain):
    def epoch(**options):
        return list(map(contents, LinkLoader(plain, [2, 2], batch_size=300, shuffle=True, negatives=2, **options)))

    assert epoch(threads=1)[2:] == epoch(threads=4, start=2)


@pytest.mark.parametrize("options", [{"negatives": 2}, {"negatives": 1, "before": "time"}, {}])
def test_padded_links_have_one_shape(typed, options):
    fields = {"edge": np.arange(22).reshape(11, 2), "edge_neg": np.arange(30).reshape(15, 2), "time": np.arange(11) * 4}
    options = {"edge_type": CITES, "batch_size": 4, **options}
    padded = list(LinkLoader(typed, [2, 2], fields, pad=True, to="jax", **options))
    assert len({(jax.tree.structure(batch), *map(np.shape, jax.tree.leaves(batch))) for batch in padded}) == 1
    for batch, real in zip(padded, LinkLoader(typed, [2, 2], fields, **options), strict=True):
        pairs = np.array(pairs_of(gprep.convert(batch, "numpy"), CITES))[np.asarray(batch[CITES].edge_label_mask)]
        np.testing.assert_array_equal(pairs, pairs_of(real, CITES))


def test_bad_arguments(plain, typed):
    for dataset, split, options, message in (
        (plain, "train", {}, "holds nodes.*gprep split --on edges"),
        (typed, "train", {}, "holds nodes"),
        (plain, [[0, 1], [1, 2], [2, 3]], {}, "transpose it"),
        (plain, [[0], [120]], {}, "node 120 does not exist"),
        (plain, {"edge": [[0, 120]]}, {}, "no node 120"),
        (plain, {"edge": [[0, 1]], "edge_neg": [[0, -1]]}, {}, "no node -1"),
        (plain, {"edge": [[0, 1, 2]]}, {}, r"expected \(num_links, 2\)"),
        (plain, {"src": [0]}, {}, "expected edge, or head and tail"),
        (plain, {"edge": [[0, 1]]}, {"before": "time"}, "Unknown field of the links 'time'"),
        (plain, [[0], [1]], {"labels": [1, 2]}, "expected 1 numbers"),
        (plain, None, {"negatives": -1}, "negatives is -1"),
        (plain, None, {"negatives": 1, "corrupt": "tail"}, "Unknown value of corrupt 'tail'"),
        (plain, None, {"corrupt": "src"}, "Ask for some"),
        (typed, [[0], [1]], {}, "edge_type="),
        (typed, None, {"edge_type": ("a", "b", "c")}, "Unknown edge type"),
        (typed, {"edge": [[0, 1]], "edge_type": ["likes"]}, {}, "fits none of the edge types"),
    ):
        with pytest.raises(gprep.GprepError, match=message):
            list(LinkLoader(dataset, [2], split, **options))
