"""Inference against PyG's own layers on the whole graph."""

import copy
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric import nn as pyg

import gprep
from gprep.layers import passes, rows, run
from tests.support import layers
from tests.support.layers import BUYS, LAYERS, NODES, WIDTH, on_whole_graph, stack, tensor

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(passes, "_PIECE_BYTES", 1000)
    monkeypatch.setattr(passes, "_GATHERED_BYTES", 10_000)


def shrink(monkeypatch, size):
    """Leave the layers so many bytes of memory. Gives the list of the files that they then take."""
    files, in_file = [], rows.InFile
    monkeypatch.setattr(run, "Space", lambda _, largest, folder: rows.Space(size, largest, folder))
    monkeypatch.setattr(rows, "InFile", lambda *arguments: files.append(arguments) or in_file(*arguments))
    return files


def scores(dataset, model, **options):
    return tensor(gprep.infer(dataset, model, **options)[0].node["pred"])


def with_attributes(conv, attributes):
    return (lambda block, x: block(conv, x, *attributes)) if attributes else conv


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_gives_the_whole_graphs_rows_in_memory_and_on_disk(plain, name, device, monkeypatch):
    (convs, attributes), x = stack(name), tensor(plain[0].node["feat"])
    expected = on_whole_graph(convs, plain[0], x, attributes)
    model = [each for conv in convs.to(device) for each in (with_attributes(conv, attributes), nn.Tanh())]
    found = scores(plain, model, x=x, device=device)
    assert_close(found, expected)
    files = shrink(monkeypatch, 4 * 8 * NODES)
    tolerance = 0 if device == "cpu" else 1e-12  # On a GPU, PyG adds in any order.
    assert_close(scores(plain, model, x=x, device=device), found, rtol=0, atol=tolerance)
    assert files


@pytest.mark.parametrize("size", [3000, 4000, 6000, 9000])
def test_some_layers_in_memory_and_others_on_disk(plain, size, monkeypatch):
    torch.manual_seed(0)
    model = [pyg.SAGEConv(WIDTH, 16), torch.relu, pyg.SAGEConv(16, 16), pyg.GCNConv(16, 16), pyg.GATConv(16, 3)]
    expected = scores(plain, model)
    shrink(monkeypatch, size)
    assert torch.equal(scores(plain, model), expected)


@pytest.mark.parametrize("layout", ["unsorted", "by source", "sharded"])
def test_any_layout_of_the_edges(tmp_path, layout):
    graph = layers.plain_graph()
    graph.edge_index[:, 130] = 4  # Which of two weighted self-loops is the last depends on the order.
    dataset = gprep.write(graph, tmp_path / "graph")
    if layout != "unsorted":
        dataset = gprep.csr(dataset, rows="src") if layout == "by source" else gprep.shard(gprep.csr(dataset), count=3)
    (convs, _), graph = stack("gcn"), dataset[0]
    x = on_whole_graph(convs[:1], graph, tensor(graph.node["feat"]))
    scored = gprep.infer(dataset, [convs[0], nn.Tanh(), with_attributes(convs[1], ["weight"]), nn.Tanh()], "h")
    assert_close(tensor(scored[0].node["h"]), on_whole_graph(convs[1:], graph, x, ["weight"]))
    assert np.array_equal(scored[0].edge_index, graph.edge_index)
    assert len(scored.shards) == len(dataset.shards)
    gprep.validate(scored)


def test_a_collection_of_graphs(tmp_path):
    graph, (convs, _) = layers.plain_graph(), stack("sage")
    dataset = gprep.write(
        [
            graph,
            gprep.Graph(
                2,
                graph.edge_index[:, :0],
                {"feat": graph.node["feat"][:2]},
                {name: values[:0] for name, values in graph.edge.items()},
            ),
            graph,
        ],
        tmp_path / "graphs",
    )
    scored = gprep.infer(dataset, [convs[0], nn.Tanh(), with_attributes(convs[1], [None]), nn.Tanh()])
    assert_close(tensor(scored[2].node["pred"]), on_whole_graph(convs, graph, tensor(graph.node["feat"])))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.drop = pyg.SAGEConv(8, 8), nn.Dropout()

    def forward(self, block, x):
        return x[: block.num_dst] + self.drop(block(self.conv, x))


def test_modules_and_functions_run_in_evaluation_mode_and_stay_as_they_were(plain):
    model = nn.ModuleList(
        [nn.Linear(WIDTH, 8), nn.BatchNorm1d(8), Residual(), pyg.SGConv(8, 8, K=3), nn.BatchNorm1d(8)]
    )
    first, norm, residual, sg, hidden = model.double()
    norm.eval()
    state, modes = copy.deepcopy(model.state_dict()), [module.training for module in model.modules()]
    last = lambda block, x: hidden(x[: block.num_dst]) * block.n_id[: block.num_dst, None]  # noqa: E731
    found = scores(plain, [first, norm, nn.ReLU(inplace=True), residual, sg, last])
    assert [module.training for module in model.modules()] == modes
    assert_close(model.state_dict(), state)
    model.eval()
    x, edge_index = norm(first(tensor(plain[0].node["feat"]))).relu(), tensor(plain[0].edge_index).long()
    assert_close(found, hidden(sg(x + residual.conv(x, edge_index), edge_index)) * torch.arange(NODES)[:, None])


def test_the_input_may_be_any_attribute_or_tensor_and_the_result_classes(plain):
    table, conv = nn.Embedding(NODES, 4), pyg.GCNConv(4, 3)
    expected, before = conv(table.weight.relu(), tensor(plain[0].edge_index).long()).argmax(1), table.weight.clone()
    model = [nn.ReLU(inplace=True), conv, lambda x: x.argmax(1)]
    assert torch.equal(scores(plain, model, x=table.weight), expected)
    assert torch.equal(table.weight, before)
    with_ids = gprep.infer(plain, [], "number", x=np.arange(NODES))
    assert torch.equal(scores(with_ids, [table, *model], x="number"), expected)
    with pytest.warns(gprep.GprepWarning, match="Replaced the node attribute 'number'"):
        gprep.infer(with_ids, [], "number")


def test_sparse_features_and_autocast(tmp_path):
    graph, (convs, _) = layers.plain_graph(), stack("sage")
    x = tensor(graph.node["feat"]).relu()
    dataset = gprep.write(gprep.Graph(NODES, graph.edge_index, {"feat": x.to_sparse()}), tmp_path / "sparse")
    expected = on_whole_graph(convs, graph, x).float()
    with torch.autocast("cpu", torch.bfloat16):
        found = scores(dataset, [convs[0].float(), nn.Tanh(), convs[1].float(), nn.Tanh()])
    assert_close(found, expected, atol=0.05, rtol=0)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("kind", ["mixed", "spmm", "function"])
def test_typed_graphs(typed, kind, on_disk, monkeypatch):
    convs, graph, arguments = layers.typed_stack("cat" if kind == "mixed" else "sum"), typed[0], {}
    if kind == "spmm":
        for conv, widths in zip(convs, [((4, WIDTH), 8), (8, 3)], strict=True):
            conv.convs[layers.BOUGHT] = pyg.SAGEConv(*widths).double()
    model = [convs[0], nn.Tanh(), convs[1], {"user": nn.Tanh(), "item": torch.tanh}]
    if kind == "function":
        arguments = {"edge_weight_dict": {BUYS: tensor(graph[BUYS].edge["weight"])}}
        model[::2] = [lambda block, x, conv=conv: block(conv, x, {BUYS: "weight"}) for conv in convs]
    x = {name: tensor(graph[name].node["feat"]) for name in graph.node_types}
    expected = layers.on_typed_graph(convs, graph, x, **arguments)
    if on_disk:
        shrink(monkeypatch, 1000)
    scored = gprep.infer(typed, model, x=x)[0]
    assert_close({name: tensor(scored[name].node["pred"]) for name in x}, expected)
    items = gprep.infer(typed, model, x=x | ({} if kind == "function" else {"user": "feat"}), type="item")[0]
    assert_close(tensor(items["item"].node["pred"]), expected["item"])
    assert "pred" not in items["user"].node


def test_a_changed_model_is_run_again(plain):
    conv = pyg.SAGEConv(WIDTH, 2)
    before = scores(plain, [conv])
    nn.init.constant_(conv.lin_l.bias, 5)
    assert (scores(plain, [conv]) > before).all()


def test_progress(plain, capsys):
    model = [pyg.SAGEConv(WIDTH, 4), pyg.GATConv(4, 2)]
    gprep.infer(plain, model)
    assert not capsys.readouterr().err
    gprep.infer(plain, model, progress=True)
    assert "Inference: 100%" in capsys.readouterr().err


def test_a_hub_that_cannot_fit_is_named(plain, monkeypatch):
    monkeypatch.setattr(passes, "_GATHERED_BYTES", 1)
    with pytest.warns(gprep.GprepWarning, match="The edges into node .* cannot be divided"):
        gprep.infer(plain, [pyg.GATConv(WIDTH, 2)], memory="900MiB")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ([pyg.SAGEConv(WIDTH, 4), pyg.SAGEConv(5, 2)], {}, r"layers\[1\] \(SAGEConv\): .* x has the width 4"),
        ([nn.Linear(5, 2)], {}, r"layers\[0\] \(Linear\) does not fit the width"),
        ([pyg.LayerNorm(WIDTH)], {}, r"\(LayerNorm\) gives a node another row"),
        ([lambda block, x: nn.functional.dropout(x[: block.num_dst])], {}, "gives a node another row"),
        ([pyg.APPNP(2, 0.1)], {}, "APPNP gives other rows on one hop"),
        ([lambda block, x: x], {}, r"x\[: block.num_dst\]"),
        ([3], {}, "neither a module nor a function"),
        ([{"user": nn.ReLU()}], {}, "Unknown node type 'user'"),
        (pyg.SAGEConv(WIDTH, 2), {}, "layers must be a list"),
        ([], {"x": "faet"}, "Did you mean feat"),
        ([], {"x": torch.ones(3, 2)}, "expected a tensor with 40 rows"),
        ([], {"name": "orig_id"}, "other than 'orig_id'"),
        ([], {"type": "user"}, "Unknown node type"),
        ([], {"memory": "400MiB"}, "Inference needs .* Raise `memory`"),
        ([nn.Linear(WIDTH, 2, device="meta")], {"device": "cpu"}, "Move them first"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_mistakes_are_refused_and_leave_nothing(plain, model, options, message, tmp_path):
    with pytest.raises(gprep.UsageError, match=message):
        gprep.infer(plain, model, out=tmp_path / "results" / "scored", **options)
    assert not list(tmp_path.glob("results/*"))


def test_a_typed_graph_needs_typed_layers(typed):
    with pytest.raises(gprep.UsageError, match="takes a HeteroConv"):
        gprep.infer(typed, [pyg.SAGEConv(-1, 2)])
    with pytest.raises(gprep.UsageError, match="no rows for user"):
        gprep.infer(typed, [{BUYS: pyg.SAGEConv((-1, -1), 2)}], type="user")


KILLED = """
import os, signal, sys, gprep

def dying(x):
    if len(x) > 8:  # Past the trial.
        os.kill(os.getpid(), signal.SIGKILL)
    return x

gprep.infer(sys.argv[1], [dying], out=sys.argv[2])
"""


def test_a_kill_leaves_the_earlier_result_and_the_next_run_tidies_up(plain, tmp_path):
    out = tmp_path / "results" / "scored"
    earlier = scores(plain, [torch.tanh], out=out)
    assert subprocess.run([sys.executable, "-c", KILLED, plain.path, out]).returncode == -signal.SIGKILL
    assert torch.equal(tensor(gprep.validate(out)[0].node["pred"]), earlier)
    assert_close(scores(plain, [torch.tanh, torch.neg], out=out), -earlier)
    assert list(out.parent.iterdir()) == [out]
