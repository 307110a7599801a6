"""PyG's layers whose messages are a sum, mean, min or max of weighted rows, taken apart around one SpMM."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gprep.errors import UsageError
from gprep.layers.relation import Relation
from gprep.layers.stock import edge_weight, is_linear, is_untouched, stock_name
from gprep.model.names import describe
from gprep.spmm.cpu.multiply import aligned_empty

_LAYERS = ("SAGEConv", "GCNConv", "GINConv", "GraphConv", "SGConv", "LGConv")
_REDUCTIONS = {"SumAggregation": "sum", "MeanAggregation": "mean", "MinAggregation": "min", "MaxAggregation": "max"}
# Gathering a value for an edge takes about as long as this many multiplications in a dense product.
_GATHER_COST = 16


def fused(conv: nn.Module) -> "Fused | None":
    """None for any layer but one of those, as PyG wrote it."""
    name = stock_name(type(conv))
    if name not in _LAYERS or not is_untouched(conv) or conv.flow != "source_to_target":
        return None
    reduce = _REDUCTIONS.get(stock_name(type(conv.aggr_module)) or "")
    if reduce is None or (reduce != "sum" and loop_weight(conv, name, False) is not None):
        return None
    return Fused(conv, name, reduce)


def loop_weight(conv: Any, name: str, weighted: bool) -> float | None:
    """The weight of the self-loops that a layer adds, or 0 for none. None if it does not normalise by degree."""
    if name == "SGConv" or (name == "GCNConv" and conv.normalize):
        # PyG doubles the loops of an improved GCNConv only if the edges have weights.
        return 0.0 if not conv.add_self_loops else 2.0 if name == "GCNConv" and conv.improved and weighted else 1.0
    return 0.0 if name == "LGConv" and conv.normalize else None


class Fused:
    """A layer is `update(reduce(weights * messages(x)), x)`, where `messages` and `update` work row by row.

    Its linear map comes after the SpMM or, if `early`, before.
    """

    def __init__(self, conv: Any, name: str, reduce: str) -> None:
        self.conv, self.name, self.reduce = conv, name, reduce
        self.hops = conv.K if name == "SGConv" else 1
        self._linear: Any = None
        self._root: Any = None
        if name == "SAGEConv":
            self._linear, self._root = conv.lin_l, conv.lin_r if conv.root_weight else None
        elif name == "GraphConv":
            self._linear, self._root = conv.lin_rel, conv.lin_root
        elif name in ("GCNConv", "SGConv"):
            self._linear = conv.lin

    def __call__(self, relation: Relation, x: Tensor, x_dst: Tensor | None, args: Any, kwargs: Any) -> Tensor:
        """`x_dst` is None if the destinations are the first rows of `x`."""
        given = edge_weight(self.conv, args, kwargs)
        if given is not None and self.name in ("SAGEConv", "GINConv"):
            raise UsageError(f"{self.name} takes no edge weights. GraphConv and GCNConv do.")
        fill = loop_weight(self.conv, self.name, given is not None)
        self.check(relation.type, relation.part is None)
        if fill is None:
            weight, loops = relation.per_edge(given, x.device), None
        else:
            weight, loops = relation.normalised(given, fill, x)
        untracked = torch.is_grad_enabled() and not x.requires_grad
        early = self.is_early(x.shape[0], relation.num_dst, relation.num_edges, untracked)
        out = self.messages(x, early)
        for _ in range(self.hops):
            rows, first = _with_first_rows(out, relation.num_dst)
            x_dst = first if x_dst is None and out is x else x_dst
            out = relation.multiply(rows, self.reduce, weight)
            if loops is not None:
                out = out.addcmul_(first, loops.to(out.dtype)[:, None])
        x_dst = x[: relation.num_dst] if x_dst is None else x_dst
        return self.update(out if self.hops else out.clone(), x_dst, early)

    def check(self, edge_type: tuple[str, str, str], whole: bool) -> None:
        if self.hops != 1 and not whole:
            raise UsageError(
                f"SGConv(K={self.hops}) reaches {self.hops} hops, and a block is one. Use K=1 on each block, "
                "gprep.Block for the whole graph, or gprep.propagate."
            )
        if edge_type[0] != edge_type[2] and loop_weight(self.conv, self.name, False) is not None:
            raise UsageError(
                f"{self.name} normalises by degrees among one type of nodes, but {describe(edge_type)} joins two. "
                "Use SAGEConv or GraphConv for those edges."
            )

    def is_early(self, num_src: int, num_dst: int, num_edges: int, untracked: bool = False) -> bool:
        """Whether the linear map goes first. If x is `untracked`, an SpMM that comes first needs no backward pass."""
        if self._linear is None or self.reduce in ("min", "max") or not is_linear(self._linear):
            return self.name == "GCNConv"  # The layer's own order.
        outputs, inputs = self._linear.weight.shape
        gathers = _GATHER_COST * num_edges * self.hops
        return outputs * (gathers * (1 + untracked) + num_src * inputs) < inputs * (gathers + num_dst * outputs)

    def messages(self, x: Tensor, early: bool) -> Tensor:
        """`x` itself, if the layer does nothing to its sources."""
        if self.name == "SAGEConv" and self.conv.project:
            x = self.conv.lin(x).relu()
        if not early:
            return x
        return _affine([(self._linear, x)], None) if is_linear(self._linear) else self._linear(x)

    def update(self, total: Tensor, x_dst: Tensor, early: bool) -> Tensor:
        """It may write to `total`, the result of the SpMM."""
        if self.name == "GINConv":
            return self.conv.nn(total + (1 + self.conv.eps) * x_dst)
        if self.name == "LGConv":
            return total
        terms = [] if early else [(self._linear, total)]
        terms += [] if self._root is None else [(self._root, x_dst)]
        bias = self.conv.bias if self.name == "GCNConv" else None
        if all(is_linear(linear) for linear, _ in terms):
            out = _affine(terms, bias if self.name == "GCNConv" else self._linear.bias, total if early else None)
        else:
            out = _in_turn(terms, total if early else None)
            bias = self._linear.bias if early and self.name != "GCNConv" else bias
            out = out if bias is None else out + bias
        return nn.functional.normalize(out, dim=-1) if self.name == "SAGEConv" and self.conv.normalize else out


def _in_turn(terms: list[tuple[Any, Tensor]], out: Any) -> Tensor:
    for module, rows in terms:
        out = module(rows) if out is None else out + module(rows)
    return out


def _affine(terms: list[tuple[Any, Tensor]], bias: Tensor | None, out: Any = None) -> Tensor:
    """`out` plus `bias` plus each map's weight times its rows, in one array, since fresh memory is slow to touch."""
    if torch.compiler.is_compiling() or (terms and torch.is_autocast_enabled(terms[0][1].device.type)):
        out = _in_turn([(partial(nn.functional.linear, weight=linear.weight), rows) for linear, rows in terms], out)
        return out if bias is None else out + bias.to(out.dtype)
    beta = int(out is not None)
    if out is None:
        out = _empty(terms[0][1], terms[0][0].weight.shape[0])
    for linear, rows in terms:
        out, beta = out.addmm_(rows, linear.weight.t(), beta=beta), 1
    return out if bias is None else out.add_(bias)


def _empty(like: Tensor, width: int) -> Tensor:
    if like.device.type != "cpu" or like.dtype != torch.float32 or not like.numel():
        return like.new_empty((like.shape[0], width))
    return torch.from_numpy(aligned_empty((like.shape[0], width), np.dtype(np.float32)))  # In huge pages.


def _with_first_rows(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    if torch.compiler.is_compiling() or not (x.requires_grad and torch.is_grad_enabled()):
        return x, x[:count]
    return _WithFirstRows.apply(x, count)


class _WithFirstRows(torch.autograd.Function):
    """`x` for the SpMM alone, and its first rows. Their gradient is added to the SpMM's, in place.

    A slice's own gradient would be padded with zeros to the size of `x`, and the sum would be a third such array.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, count: int) -> tuple[Tensor, Tensor]:
        ctx.set_materialize_grads(False)
        ctx.rows = x.shape[0]
        return x.view_as(x), x[:count]

    @staticmethod
    def backward(ctx: Any, whole: Tensor | None, first: Tensor | None) -> tuple[Tensor | None, None]:
        if first is not None:
            whole = first.new_zeros((ctx.rows, first.shape[1])) if whole is None else whole
            whole[: first.shape[0]] += first
        return whole, None
