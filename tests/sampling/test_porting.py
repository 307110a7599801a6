"""A script written for PyG gets one error, with lines that work."""

import pytest
from torch_geometric.datasets import KarateClub

import gprep


def follow(error, **names):
    names["gprep"] = gprep
    exec("\n".join(line.strip() for line in str(error.value).splitlines()[1:]), names)
    return names["loader"]


def test_a_neighbor_loader():
    data = KarateClub()[0]
    keywords = {"input_nodes": data.train_mask, "num_workers": 2, "persistent_workers": True, "batch_size": 3}
    with pytest.raises(gprep.UsageError, match="not a Data, and has no keyword num_neighbors, input_nodes") as error:
        gprep.NeighborLoader(data, num_neighbors=[2, 2], **keywords)
    batch = follow(error, data=data, input_nodes=data.train_mask)[0]
    assert batch.batch_size == 3 and batch.x.equal(data.x[batch.n_id])


def test_a_link_loader():
    data = KarateClub()[0]
    ds = gprep.prepare(data)
    with pytest.raises(gprep.UsageError, match="negatives=2") as error:
        gprep.LinkLoader(ds, num_neighbors=[2], edge_label_index=data.edge_index[:, :4], neg_sampling_ratio=2.0)
    assert follow(error, ds=ds, edge_label_index=data.edge_index[:, :4])[0].edge_label.tolist() == [1] * 4 + [0] * 8


@pytest.mark.parametrize("call", [lambda data: gprep.sample(data, [0], [1]), gprep.dedup])
def test_other_functions_that_take_a_dataset(call):
    with pytest.raises(gprep.UsageError, match=r"gprep\.prepare\(data\)"):
        call(KarateClub()[0])


@pytest.mark.parametrize("name", ["x", "y", "edge_attr", "x_dict", "to"])
def test_pygs_names_on_a_batch(name):
    ds = gprep.prepare(KarateClub())
    batch = gprep.NeighborLoader(ds, [1])[0]
    assert not hasattr(batch, name)
    with pytest.raises(AttributeError, match='to="pyg"'):
        getattr(batch, name)
    with pytest.raises(AttributeError, match=r'node\["feat"\]'):
        _ = batch["node"].x
