"""Blocks against PyG's own layers on the whole graph."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_geometric import nn as pyg

import gprep
from gprep.spmm import backends, ops
from tests.support import layers
from tests.support.layers import BOUGHT, BUYS, FOLLOWS, LAYERS, THROUGH_SPMM, WIDTH, on_whole_graph, stack, tensor

# With an isolated node, and a repeated one that has self-loops.
SEEDS = [3, 0, 39, 17, 0, 2]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def batch_of(dataset, seeds=SEEDS, fanout=(-1, -1), to="pyg", **options):
    return gprep.NeighborLoader(dataset, fanout, seeds, to=to, **options)[0]


def through(convs, blocks, x, *args, **kwargs):
    for conv, block in zip(convs, blocks, strict=True):
        x = block(conv, x, *args, **kwargs)
        x = {name: rows.tanh() for name, rows in x.items()} if isinstance(x, dict) else x.tanh()
    return x


def features(graph):
    return tensor(graph.node["feat"]).requires_grad_()


def assert_same_with_gradients(found, expected, inputs):
    assert_close(found, expected)
    direction = torch.randn_like(expected)
    gradients = [torch.autograd.grad(out, inputs, direction, materialize_grads=True) for out in (found, expected)]
    assert_close(*gradients)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", LAYERS)
def test_a_batch_with_all_neighbours_gives_the_whole_graphs_rows_and_gradients(plain, name, device):
    (convs, attributes), x, batch = stack(name), features(plain[0]), batch_of(plain).to(device)
    on_device = convs if device == "cpu" else copy.deepcopy(convs).to(device)
    given = [batch["edge_attr" if attribute == "feat" else attribute] for attribute in attributes]
    found = through(on_device, gprep.blocks(batch), x.to(device)[batch.n_id], *given).cpu()
    if on_device is not convs:  # For the lazy ones.
        convs.load_state_dict(on_device.state_dict())
    expected = on_whole_graph(convs, plain[0], x, attributes)[SEEDS]
    assert_same_with_gradients(found, expected, [x, *(convs.parameters() if device == "cpu" else ())])


@pytest.mark.parametrize("name", THROUGH_SPMM)
def test_sums_of_weighted_rows_go_through_spmm_and_leave_the_layer_as_it_was(plain, name, monkeypatch):
    (convs, attributes), batch = stack(name), batch_of(plain, fanout=(2, 2))
    on_whole_graph(convs, plain[0], features(plain[0]), attributes)  # For the lazy ones.
    state, fields = copy.deepcopy(convs.state_dict()), [dict(vars(conv)) for conv in convs]
    monkeypatch.setattr(type(convs[0]), "propagate", None)
    monkeypatch.setattr(ops, "check_structure", None)
    through(convs, gprep.blocks(batch), batch.x.requires_grad_(), *attributes).sum().backward()
    assert_close(convs.state_dict(), state)
    assert [vars(conv) for conv in convs] == fields


@pytest.mark.parametrize("source", ["stored", "unsorted", "pyg"])
@pytest.mark.parametrize("name", [*THROUGH_SPMM, "gat", "gcn subclass"])
def test_a_whole_graph_is_a_block(plain, name, source):
    graph = plain[0] if source == "stored" else layers.plain_graph()
    block = gprep.Block({"stored": plain, "unsorted": graph, "pyg": gprep.convert(graph, "pyg")}[source])
    (convs, attributes), x = stack(name), features(graph)
    for _ in range(2):  # The second time, from what the block has kept.
        found = through(convs, [block, block], x, *attributes)
        assert_same_with_gradients(found, on_whole_graph(convs, graph, x, attributes), [x, *convs.parameters()])


@pytest.mark.parametrize("make", [pyg.GCNConv, pyg.GraphConv, lambda a, b: pyg.SGConv(a, b, K=3), pyg.TAGConv])
def test_a_whole_graph_takes_learnt_weights_and_layers_of_several_hops(make):
    edge_index = tensor(np.unique(layers.plain_graph().edge_index, axis=1)[:, ::-1])
    conv, x = make(WIDTH, 3).double(), features(layers.plain_graph())
    weight = torch.rand(edge_index.shape[1], dtype=torch.float64).add(0.1).requires_grad_()
    found = gprep.Block(gprep.Graph(len(x), edge_index))(conv, x, weight)
    assert_same_with_gradients(found, conv(x, edge_index, weight), [x, weight, *conv.parameters()])


def test_a_whole_block_survives_inference_mode_and_copying(plain):
    (convs, _), x = stack("gcn"), features(plain[0])
    with torch.inference_mode():
        block = gprep.Block(plain)
        block(convs[0], x)
    for each in (block, copy.deepcopy(block), pickle.loads(pickle.dumps(block))):
        assert_same_with_gradients(each(convs[0], x).tanh(), on_whole_graph(convs[:1], plain[0], x), [x])


@pytest.mark.parametrize("to", ["numpy", "torch", "pyg"])
def test_a_sampled_batch_gives_what_the_layers_give_on_all_its_edges(plain, to):
    batch, (convs, _) = batch_of(plain, [4, 9, 1], (3, 2), to), stack("graph")
    blocks, edge_index = gprep.blocks(batch), torch.as_tensor(batch.edge_index)
    x = expected = tensor(plain[0].node["feat"])[batch.n_id]
    for conv in convs:
        expected = conv(expected, edge_index, tensor(plain[0].edge["weight"])[batch.e_id]).tanh()
    assert_close(through(convs, blocks, x, edge_weight="weight"), expected[:3])
    assert (blocks[0].num_src, blocks[0].num_dst, blocks[1].num_dst) == (batch.num_nodes, blocks[1].num_src, 3)
    assert blocks[1].n_id.tolist() == batch.n_id[: blocks[1].num_src].tolist()
    assert_close(blocks[1].edge["feat"], tensor(plain[0].edge["feat"])[batch.e_id[: batch.num_sampled_edges[0]]])


@pytest.mark.parametrize("name", ["sage", "gcn", "gat", "no pairs"])
@pytest.mark.parametrize("seeds", [[], [39]])
def test_a_batch_may_have_no_edges_or_no_seeds(plain, name, seeds):
    (convs, attributes), x = stack(name), features(plain[0])
    batch = gprep.sample(plain, seeds, [2, 2])
    arguments = [tensor(plain[0].edge[attribute])[batch.e_id] for attribute in attributes]
    found = through(convs, gprep.blocks(batch), x[batch.n_id], *arguments)
    assert_same_with_gradients(found, on_whole_graph(convs, plain[0], x, attributes)[seeds], [x])


@pytest.mark.parametrize("to", ["torch", "pyg"])
@pytest.mark.parametrize("aggr", ["sum", "max", "cat"])
def test_typed_batches_and_graphs(typed, aggr, to):
    convs, graph, seeds = layers.typed_stack(aggr), typed[0], {"user": [24, 3, 7], "item": [0, 11]}
    x, batch = {name: features(graph[name]) for name in graph.node_types}, batch_of(typed, seeds, to=to)
    weights = {BUYS: tensor(graph[BUYS].edge["weight"])}
    found = through(convs, gprep.blocks(batch), {n: x[n][batch[n].n_id] for n in x}, edge_weight_dict={BUYS: "weight"})
    whole = through(convs, [gprep.Block(gprep.convert(graph, to))] * 2, x, weights)
    expected = layers.on_typed_graph(convs, graph, x, edge_weight_dict=weights)
    assert_close(whole, expected)
    found, expected = (
        torch.cat([each.flatten() for each in rows])
        for rows in ([found[name] for name in seeds], [expected[name][ids] for name, ids in seeds.items()])
    )
    assert_same_with_gradients(found, expected, [*x.values(), *convs.parameters()])


def test_a_mapping_by_edge_type_is_summed(typed):
    convs, batch = layers.typed_stack(), batch_of(typed, ("user", [1, 2]))
    blocks, mappings = gprep.blocks(batch), [dict(conv.convs.items()) for conv in convs]
    assert_close(through(mappings, blocks, batch.x_dict), through(convs, blocks, batch.x_dict))
    assert blocks[1].num_dst == {"user": 2, "item": 0}


@pytest.mark.parametrize("name", ["sage", "gcn", "gcn weighted", "lg"])
def test_hidden_links_count_in_no_degree(plain, name):
    (convs, attributes), graph = stack(name), plain[0]
    links = np.array([[5, 0, graph.edge_index[0, 50]], [3, 0, graph.edge_index[1, 50]]])
    batch, x = gprep.LinkLoader(plain, [-1, -1], links, negatives=0, to="pyg")[0], features(graph)
    hidden = {*map(tuple, links.T), *map(tuple, links[::-1].T)}
    kept = torch.tensor([tuple(edge) not in hidden for edge in graph.edge_index.T])
    found = through(convs, gprep.blocks(batch), x[batch.n_id], *attributes)[batch.edge_label_index]
    assert_same_with_gradients(found, on_whole_graph(convs, graph, x, attributes, kept)[tensor(links)], [x])


@pytest.mark.parametrize("window", [None, 50])
@pytest.mark.parametrize("name", ["sage", "gat", "gcn", "gcn weighted", "lg", "lg weighted"])
def test_each_seed_has_the_graph_of_its_time(plain, name, window):
    (convs, attributes), graph, before = stack(name), plain[0], [90, 60, 50, 0, 100, 75]
    batch, x, times = batch_of(plain, before=before, window=window), features(graph), tensor(graph.edge["time"])
    expected = [
        on_whole_graph(convs, graph, x, attributes, (times < time) & (times >= time - (window or 100)))[seed]
        for seed, time in zip(SEEDS, before, strict=True)
    ]
    found = through(convs, gprep.blocks(batch), x[batch.n_id], *attributes)
    assert_same_with_gradients(found, torch.stack(expected), [x])


@pytest.mark.parametrize("name", ["gcn", "gcn weighted"])
def test_degrees_count_the_history_as_far_as_a_seed_sees_it(tmp_path, name):
    graph, (convs, attributes) = layers.plain_graph(), stack(name)
    graph.edge_index[:, 130] = 4  # Which of two weighted self-loops is the last depends on the order.
    dataset = gprep.csr(gprep.split(layers.stored(graph, tmp_path), on="edges", by="time", negatives=0))
    batch, x = batch_of(dataset, before=95), features(graph)
    assert batch.e_id.max() >= dataset.num_edges
    expected = on_whole_graph(convs, graph, x, attributes, tensor(graph.edge["time"]) < 95)[SEEDS]
    assert_close(through(convs, gprep.blocks(batch), x[batch.n_id], *attributes), expected)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("name", ["gcn", "gcn loopless"])
def test_sampled_sums_are_unbiased(plain, name, replace):
    (convs, attributes), x, copies = stack(name), tensor(plain[0].node["feat"]), 4000
    batch = batch_of(plain, np.repeat([0, 3, 17], copies), [2], batch_size=3 * copies, replace=replace)
    with torch.no_grad():
        draws = gprep.blocks(batch)[0](convs[0], batch.x, *attributes).view(3, copies, -1)
        expected = on_whole_graph(convs[:1], plain[0], x, attributes)[[0, 3, 17]].atanh()
    assert draws.std(1).min() > 0
    assert ((draws.mean(1) - expected).abs() < 4 * draws.std(1) / copies**0.5).all()


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda batch: pickle.loads(pickle.dumps(batch))])
@pytest.mark.parametrize("to", ["torch", "pyg"])
def test_a_copy_of_a_batch_still_leads_to_the_whole_graph(plain, to, copied):
    batch, (convs, _), x = copied(batch_of(plain, to=to).to("cpu")), stack("gcn"), features(plain[0])
    assert_close(through(convs, gprep.blocks(batch), x[batch.n_id]), on_whole_graph(convs, plain[0], x)[SEEDS])


@pytest.mark.parametrize("name", ["sage", "gcn"])
def test_hooks_are_called(plain, name):
    (convs, _), batch, calls = stack(name), batch_of(plain), []
    convs[0].register_forward_hook(lambda *arguments: calls.append("layer"))
    next(each for each in convs[1].modules() if isinstance(each, pyg.Linear)).register_forward_hook(
        lambda module, inputs, out: out.sin()
    )
    found = through(convs, gprep.blocks(batch), batch.x)
    assert calls == ["layer"]
    assert_close(found, on_whole_graph(convs, plain[0], features(plain[0]))[SEEDS])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["sage", "gin", "graph", "gcn", "sg weighted", "gatv2", "no pairs"])
def test_autocast(plain, name, device):
    (convs, attributes), batch = stack(name), batch_of(plain).to(device)
    expected = on_whole_graph(convs, plain[0], features(plain[0]), attributes)[SEEDS]
    convs.to(device, torch.float32)
    with torch.autocast(device, torch.bfloat16):
        found = through(convs, gprep.blocks(batch), batch.x.float(), *attributes)
    found.sum().backward()
    assert_close(found.double().cpu(), expected, atol=0.1, rtol=0)
    assert all(parameter.grad.dtype == torch.float32 for parameter in convs.parameters())


@pytest.mark.parametrize("device", DEVICES)
def test_compiled_layers_have_no_graph_break_and_take_batches_of_any_size(plain, device):
    torch.compiler.reset()
    convs = nn.ModuleList([pyg.GCNConv(WIDTH, 4), pyg.SAGEConv(4, 4), pyg.GINConv(nn.Linear(4, 4)), pyg.GCNConv(4, 4)])
    convs.to(device, torch.float64)

    def model(blocks, x, weight):
        x = blocks[0](convs[0], x)
        return blocks[1](convs[1], x) + blocks[1](convs[2], x) + blocks[1](convs[3], x, weight)

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    for step, seeds in enumerate([[3, 5, 7], [1, 2, 3, 4], [8, 9, 10, 11, 12]]):
        batch = batch_of(plain, seeds, (3, 2)).to(device)
        with torch._dynamo.config.patch(error_on_recompile=step > 0):
            found = compiled(gprep.blocks(batch), batch.x, batch.weight)
        assert_same_with_gradients(found, model(gprep.blocks(batch), batch.x, batch.weight), [*convs.parameters()])


@pytest.mark.parametrize("fanout", [(2, 2), (-1, -1)])
def test_the_triton_kernels_take_a_blocks_short_plan(plain, fanout, monkeypatch):
    """In Triton's interpreter, without a GPU."""
    from gprep.spmm.cuda import plan

    device = "cuda" if torch.cuda.is_available() else "cpu"
    (convs, _), batch = stack("sage"), batch_of(plain, fanout=fanout)
    x = batch.x.requires_grad_()
    expected = through(convs, gprep.blocks(batch), x)
    monkeypatch.setattr(backends, "NumbaBackend", backends.TritonBackend)
    monkeypatch.setattr(plan, "MAX_LENGTH", 3)
    found = through(copy.deepcopy(convs).to(device), gprep.blocks(batch), x.to(device))
    assert_same_with_gradients(found.cpu(), expected, [x])


@pytest.mark.parametrize(
    ("conv", "message"),
    [
        (pyg.SGConv(WIDTH, 2, K=2), r"SGConv\(K=2\) reaches 2 hops"),
        (pyg.APPNP(2, 0.1), "APPNP gives other rows on one hop"),
        (pyg.ChebConv(WIDTH, 2, 2), "ChebConv gives other rows"),
        (pyg.TAGConv(WIDTH, 2), "TAGConv gives other rows"),
        (pyg.GraphSAGE(WIDTH, 8, 2), "GraphSAGE gives other rows"),
        (pyg.GPSConv(WIDTH, None), "GPSConv gives other rows"),
        (layers.OwnDegrees(WIDTH, 2), "OwnDegrees gives other rows"),
        (pyg.SSGConv(WIDTH, 2, 0.1, cached=True), "SSGConv has cached=True"),
        (pyg.SAGEConv(WIDTH, 2, flow="target_to_source"), "SAGEConv has flow='target_to_source'"),
        (pyg.RGCNConv(WIDTH, 2, 3, is_sorted=True), "RGCNConv has is_sorted=True"),
        (pyg.SAGEConv(5, 2), r"SAGEConv\(5, 2, aggr=mean\) does not fit its inputs: x has the width 6"),
        (pyg.GCNConv(50, 2), "GCNConv.* does not fit its inputs"),
        (pyg.GATConv(5, 2), "GATConv.* does not fit its inputs"),
        (layers.NoPairs(5, 2), "NoPairs.* does not fit its inputs"),
        (torch.relu, "A block runs a layer"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_what_cannot_be_right_is_refused_by_name(plain, conv, message):
    batch = batch_of(plain)
    with pytest.raises(gprep.UsageError, match=message):
        gprep.blocks(batch)[0](conv, batch.x.float())


@pytest.mark.parametrize("seed", range(4))
def test_zeros_do_not_hide_that_a_layer_cannot_run_on_a_block(plain, seed):
    torch.manual_seed(seed)
    batch, silent, dead = batch_of(plain), pyg.TAGConv(WIDTH, 2), pyg.ARMAConv(WIDTH, 1)
    for parameter in silent.parameters():
        nn.init.zeros_(parameter)
    for parameter in dead.parameters():
        if not nn.parameter.is_lazy(parameter):
            nn.init.uniform_(parameter, -1, 0)
    for conv in (silent, dead):
        with pytest.raises(gprep.UsageError, match="gives other rows on one hop"):
            gprep.blocks(batch)[0](conv, batch.x.float())


def test_degrees_need_the_stored_weights(plain):
    batch, conv = batch_of(plain), pyg.GCNConv(WIDTH, 2).double()
    block = gprep.blocks(batch)[0]
    assert_close(block(conv, batch.x, block.edge["weight"]), block(conv, batch.x, edge_weight="weight"))
    with pytest.raises(gprep.UsageError, match="must be a stored edge attribute"):
        block(conv, batch.x, batch.weight * 2)
    batch.weight = batch.weight * 2
    with pytest.raises(gprep.UsageError, match="values of 'weight' are not the dataset's"):
        gprep.blocks(batch)[0](conv, batch.x, batch.weight)
    del vars(batch)["_origin"]
    with pytest.raises(gprep.UsageError, match="only batches from gprep's loaders"):
        gprep.blocks(batch)[0](conv, batch.x)


@pytest.mark.parametrize(
    "change",
    [
        lambda edges: edges[:, 1:],
        lambda edges: edges.flip(0),
        lambda edges: edges + torch.tensor([[50], [0]]),
        lambda edges: edges - 1,
    ],
)
def test_changed_edges_are_refused(plain, change):
    batch = batch_of(plain)
    batch.edge_index = change(batch.edge_index)
    with pytest.raises(gprep.UsageError, match="not as it was sampled"):
        gprep.blocks(batch)


def test_other_mistakes_get_clear_errors(plain, typed):
    batch, conv, mixed = batch_of(plain), pyg.GraphConv(WIDTH, 2).double(), batch_of(typed, ("user", [1]))
    (outer, inner), block, x = gprep.blocks(batch), gprep.blocks(mixed)[0], mixed.x_dict
    mistakes = [
        (lambda: gprep.blocks(batch_of(plain, fanout=[2], pad=True)), "A padded batch"),
        (lambda: gprep.blocks(batch_of(plain, fanout=[2], pad=True, to="torch")), "A padded batch"),
        (lambda: gprep.blocks(plain[0]), "use gprep.Block"),
        (lambda: gprep.blocks((1, 2, 3)), "not of tuple"),
        (lambda: gprep.Block(batch), "Use gprep.blocks"),
        (lambda: inner(conv, batch.x), "a row for each of the block's sources"),
        (lambda: outer(conv, batch.x.numpy()), "expected a tensor"),
        (lambda: outer(conv, batch.x, batch.weight[1:]), "expected a row for each"),
        (lambda: outer(conv, batch.x, "wieght"), "Did you mean weight"),
        (lambda: outer(pyg.SAGEConv(WIDTH, 2), batch.x, "weight"), "takes no edge weights"),
        (lambda: block(conv, x["user"]), "must be a mapping by node type"),
        (lambda: block(conv, x), "takes a HeteroConv"),
        (lambda: block({BUYS: conv}, {"user": x["user"]}), "x lacks the node type 'item'"),
        (lambda: block({("user", "likes", "user"): conv}, x), "Unknown edge type"),
        (lambda: block({FOLLOWS: conv}, x, edge_weight={"follows": "weight"}), "Unknown edge type 'follows'"),
        (lambda: block({BUYS: pyg.GCNConv(WIDTH, 2)}, x), "joins two"),
        (lambda: block({BOUGHT: pyg.GATConv((4, WIDTH), 2), FOLLOWS: conv}, x), "add_self_loops=False"),
    ]
    for mistake, message in mistakes:
        with pytest.raises(gprep.UsageError, match=message):
            mistake()
