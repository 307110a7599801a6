"""Any layer on a block's own edges, if that gives what the layer would give on the whole graph.

Nothing in a layer's class says whether it does: it may take several hops, or count its sources' edges. So an unknown
layer is tried once on a small graph, whole and as a block.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from gprep.errors import UsageError
from gprep.layers.degrees import DegreeSource, degrees_of
from gprep.layers.fused import loop_weight
from gprep.layers.relation import Part, Relation
from gprep.layers.stock import derives_from, edge_weight, stock_name
from gprep.model.indexing import offsets_of
from gprep.model.names import describe
from gprep.model.structure import Structure

_BIPARTITE = ("GATConv", "GATv2Conv", "TransformerConv", "GINEConv", "RGCNConv", "SAGEConv", "GraphConv", "GINConv")
# The trial graph's nodes, and the sources and destinations of its block.
_NODES, _SOURCES, _DESTINATIONS = 48, 28, 12


class Call(NamedTuple):
    """A layer's inputs. Those by position, and the keywords that start with "edge_", are for the edges."""

    relation: Relation
    x: Tensor
    x_dst: Tensor
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def arguments(self, change: Callable[[Any], Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """With `change` applied to those for the edges."""
        kwargs = {name: change(value) if name.startswith("edge_") else value for name, value in self.kwargs.items()}
        return tuple(change(value) for value in self.args), kwargs

    def run(self, conv: nn.Module, x: Any) -> Any:
        args, kwargs = self.arguments(partial(self.relation.per_edge, device=self.x.device))
        return conv(x, self.relation.edge_index(self.x.device), *args, **kwargs)


Way = Callable[[Any, Call], Any]

_ways: WeakKeyDictionary[nn.Module, dict[bool, Way]] = WeakKeyDictionary()


def run_sliced(conv: nn.Module, call: Call) -> Any:
    relation, name = call.relation, type(conv).__name__
    if not relation.is_square and getattr(conv, "add_self_loops", False):
        raise UsageError(
            f"{name} adds self-loops, but {describe(relation.type)} joins two types of nodes. "
            "Give it add_self_loops=False."
        )
    if relation.part is None:
        return (_as_whole if relation.is_square else _as_pair)(conv, call)
    if getattr(conv, "flow", None) == "target_to_source":
        raise UsageError(f"{name} has flow='target_to_source', but a block has only the edges into its destinations.")
    if getattr(conv, "is_sorted", False):
        raise UsageError(f"{name} has is_sorted=True, but a block's edges are sorted by destination. Leave it out.")
    return (_as_pair if stock_name(type(conv)) in _BIPARTITE else _way_for(conv, call))(conv, call)


def _as_whole(conv: nn.Module, call: Call) -> Any:
    return call.run(conv, call.x)


def _as_pair(conv: nn.Module, call: Call) -> Any:
    return call.run(conv, (call.x, call.x_dst))


def _as_square(conv: nn.Module, call: Call) -> Any:
    """For a layer that takes no pair: the sources that are no destinations get rows too, which are dropped."""
    out, count = _as_whole(conv, call), call.relation.num_dst
    return (out[0][:count], *out[1:]) if isinstance(out, tuple) else out[:count]


def _as_normalised(conv: Any, call: Call) -> Any:
    """For a relative of GCNConv or LGConv, which gets its weights ready-made."""
    given, count = edge_weight(conv, call.args, call.kwargs), call.relation.num_dst
    fill = loop_weight(conv, "GCNConv" if derives_from(conv, "GCNConv") else "LGConv", given is not None)
    assert fill is not None
    weight, loops = call.relation.normalised(given, fill, call.x, scaled=conv.aggr in ("add", "sum"))
    edge_index = call.relation.edge_index(call.x.device)
    if loops is not None:
        others, own = edge_index[0] != edge_index[1], torch.arange(count, device=edge_index.device)
        edge_index, weight = (
            torch.cat([edge_index[:, others], own.expand(2, -1)], 1),
            torch.cat([weight[others], loops]),
        )
    return twin(conv, normalize=False)(call.x, edge_index, weight.to(call.x.dtype))[:count]


@torch.compiler.disable
def _way_for(conv: nn.Module, call: Call) -> Way:
    known = _ways.setdefault(conv, {})
    if call.relation.is_square not in known:
        known[call.relation.is_square] = _try_ways(conv, call)
    return known[call.relation.is_square]


def _try_ways(conv: Any, call: Call) -> Way:
    name, ways = type(conv).__name__, [_as_pair, _as_square] if call.relation.is_square else [_as_pair]
    if call.relation.is_square and derives_from(conv, "GCNConv", "LGConv") and conv.normalize:
        ways = [_as_normalised]
    elif getattr(conv, "cached", False):
        raise UsageError(f"{name} has cached=True, so it would use the first block's edges for all. Leave that out.")
    # Weights that start at 0, or a ReLU that gives only zeros, would hide a difference. So a second round shakes them.
    for shaken in (False, True):
        whole, block = _trial_calls(call, shaken)
        try:
            expected = (_as_whole if call.relation.is_square else _as_pair)(_for_trial(conv, shaken), whole)
        except Exception as error:
            expected = _attempt(_as_pair, conv, whole, shaken)
            if expected is None and shaken:  # It may take positive inputs alone.
                break
            if expected is None:
                error.add_note(f"This was in a trial of {name} on {_NODES} nodes, to see whether it runs on a block.")
                raise
        found = {way: _attempt(way, conv, block, shaken) for way in ways}
        rows = _rows(expected)[:_DESTINATIONS]
        ways = [way for way, out in found.items() if out is not None and agree(_rows(out), rows)]
    if not ways:
        raise UsageError(
            f"{name} gives other rows on one hop than on the whole graph, as a layer does that takes several hops, "
            "counts its sources' edges or pools over all nodes. So it cannot run on a block. "
            "gprep.Block(ds[0]) runs it on the whole graph."
        )
    return ways[0]


def _attempt(way: Way, conv: nn.Module, call: Call, shaken: bool) -> Any:
    try:
        return way(_for_trial(conv, shaken), call)
    except Exception:  # A layer that takes no pair, say, may fail in any way at all.
        return None


def _rows(out: Any) -> Tensor:
    return out[0] if isinstance(out, tuple) else out


def agree(found: Tensor, expected: Tensor) -> bool:
    """Whether two results differ by no more than rounding."""
    if found.shape != expected.shape or not expected.numel():
        return found.shape == expected.shape
    rough = expected.element_size() == 2 or torch.is_autocast_enabled(expected.device.type)
    found, expected = found.detach().double(), expected.detach().double()
    scale = expected.nan_to_num(0, 0, 0).abs().max().item()
    return torch.allclose(found, expected, rtol=0, atol=scale * (0.03 if rough else 0.001), equal_nan=True)


def twin(module: nn.Module, **changes: Any) -> Any:
    """A module that shares this one's parameters, and has attributes of its own."""
    other = object.__new__(type(module))
    vars(other).update(vars(module) | changes)
    return other


def _for_trial(module: nn.Module, shaken: bool) -> nn.Module:
    """A twin without dropout, running statistics or a cache, whose results no hook records."""
    children = {name: None if child is None else _for_trial(child, shaken) for name, child in module._modules.items()}
    changes: dict[str, Any] = dict.fromkeys(name for name in vars(module) if name.startswith("_cached_"))
    if shaken:
        changes["_parameters"] = {name: _shake(parameter) for name, parameter in module._parameters.items()}
    return twin(module, training=False, _modules=children, _buffers=dict(module._buffers), _forward_hooks={}, **changes)


def _shake(parameter: Any) -> Any:
    """With the same noise each time."""
    if parameter is None or nn.parameter.is_lazy(parameter) or not parameter.is_floating_point():
        return parameter
    noise = np.random.default_rng(0).normal(0, max(parameter.shape, default=1) ** -0.5, parameter.shape)
    return parameter.detach() + torch.as_tensor(noise).to(parameter.device, parameter.dtype)


def _trial_calls(call: Call, signed: bool) -> tuple[Call, Call]:
    """Inputs like those of `call` for a small graph, and for the block of its first nodes. x may be `signed`."""
    random, edge_type = np.random.default_rng(0), call.relation.type
    counts = 2 + np.arange(_NODES) % 3
    indptr, destinations = offsets_of(counts), np.arange(_NODES).repeat(counts)
    sources = random.integers(np.where(destinations < _DESTINATIONS, _SOURCES, _NODES))
    sources[0] = 0  # A self-loop.

    def like(given: Any, rows: int, least: float = 0.1) -> Any:
        if not isinstance(given, Tensor) or not given.ndim:
            return given
        if given.is_floating_point():
            return torch.from_numpy(random.uniform(least, 2, (rows, *given.shape[1:]))).to(given.device, given.dtype)
        return given[torch.arange(rows) % len(given)] if len(given) else given.new_zeros((rows, *given.shape[1:]))

    x = like(call.x, _NODES, -2 if signed else 0.1)
    x_dst = x if call.relation.is_square else like(call.x_dst, _NODES)
    args, kwargs = call.arguments(lambda given: like(call.relation.per_edge(given, x.device), len(sources)))
    attributes = {str(place): value for place, value in enumerate([*args, *kwargs.values()])}
    indptr_, sources_, destinations_ = map(torch.from_numpy, (indptr, sources, destinations))

    def count(name: str | None, fill: float) -> np.ndarray:
        weight = torch.ones(len(sources)) if name is None else attributes[name].cpu().float().reshape(-1)
        return np.stack([*degrees_of(destinations_, sources_ == destinations_, weight, _NODES, fill), counts], 1)

    whole = Relation(edge_type, Structure(indptr_, sources_, None, (_NODES, _NODES)), {})
    shape = _DESTINATIONS, _SOURCES
    first = Structure(indptr_[: _DESTINATIONS + 1], sources_[: indptr[_DESTINATIONS]], None, shape)
    block = Relation(edge_type, first, attributes, Part(int(counts.max()), len(sources), DegreeSource(count)))
    return Call(whole, x, x_dst, args, kwargs), Call(block, x[:_SOURCES], x_dst[:_DESTINATIONS], args, kwargs)
