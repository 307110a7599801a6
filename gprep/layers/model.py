"""A user's list of layers as steps, which are tried on a few nodes before any long work starts."""

import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gprep.errors import GprepError, UsageError, unknown
from gprep.layers.block import Block, convs_of, is_typed
from gprep.layers.fused import fused
from gprep.layers.rows import Form
from gprep.layers.sliced import agree, twin
from gprep.layers.stock import derives_from
from gprep.layers.stored import StoredGraph
from gprep.model.names import EDGE, NODE, EdgeType

Forms = dict[str, Form]

# A trial runs on so many nodes, and again on the first few of them, each with so many of its edges.
_TRIED, _TRIED_AGAIN, _TRIED_EDGES = 8, 3, 4


@dataclass
class RowStep:
    """`function` works row by row. It may be a mapping by node type, and then leaves other types as they are."""

    label: str
    function: Any

    def __call__(self, node_type: str, rows: Tensor) -> Tensor:
        if not hasattr(self.function, "items"):
            return self.function(rows)
        return self.function[node_type](rows) if node_type in self.function else rows


@dataclass
class GraphStep:
    """A layer for each edge type, whose results are combined by `aggr`, or else a `function` of a block and x.

    The trial fills in `forms`, which has those of its results.
    """

    label: str
    convs: dict[EdgeType, Any]
    aggr: str | None = "sum"
    function: Callable[[Block, Any], Any] | None = None
    forms: Forms = field(default_factory=dict)

    def types(self, graph: StoredGraph) -> list[EdgeType]:
        return list(self.convs if self.function is None else graph.types)

    def __call__(self, block: Block, x: dict[str, Tensor], node_type: str) -> Any:
        """The rows of the block's destinations, which are of `node_type`. None if it gives that type none."""
        if self.function is None:
            convs = {name: conv for name, conv in self.convs.items() if name[2] == node_type}
            return block._run_typed(convs, self.aggr, x, (), {}).get(node_type)
        if not block._typed:
            return self.function(block, x[NODE])
        out = self.function(block, x)
        if not isinstance(out, Mapping):
            raise UsageError(f"The graph is typed, so it must give a mapping by node type, not {type(out).__name__}.")
        return out.get(node_type)


Step = RowStep | GraphStep


def steps_of(layers: list[Any], node_types: list[str], edge_types: list[EdgeType], wanted: str | None) -> list[Step]:
    """Without the edge types that cannot reach the `wanted` node type."""
    steps: list[Step] = []
    for place, layer in enumerate(layers):
        label = f"layers[{place}] ({getattr(layer, '__name__', type(layer).__name__)})"
        with blaming(label):
            steps += _steps(label, getattr(layer, "_orig_mod", layer), node_types, edge_types)
    needed = {wanted} if wanted else set(node_types)
    for step in reversed(steps):
        if isinstance(step, GraphStep):
            step.convs = {name: conv for name, conv in step.convs.items() if name[2] in needed}
            needed = {end for name in step.convs for end in name[::2]} if step.function is None else set(node_types)
    return steps


def _steps(label: str, layer: Any, node_types: list[str], edge_types: list[EdgeType]) -> list[Step]:
    keys = list(layer.keys()) if hasattr(layer, "items") else []
    if derives_from(layer, "HeteroConv") or any(isinstance(key, tuple) for key in keys):
        convs, aggr = convs_of(layer)
        if stray := [name for name in convs if name not in edge_types]:
            raise unknown("edge type", stray[0], edge_types)
        return [GraphStep(label, convs, aggr)]
    if stray := [key for key in keys if key not in node_types]:
        raise unknown("node type", stray[0], node_types)
    if not keys and not callable(layer):
        raise UsageError("It is neither a module nor a function.")
    required = _required(layer)
    if keys or not (_passes_messages(layer) or len(required) > 1):
        return [RowStep(label, layer)]
    if not derives_from(layer, "MessagePassing") and len(required) > 1 and required[1] != "edge_index":
        return [GraphStep(label, {}, function=layer)]
    if is_typed(node_types, edge_types):
        convs_of(layer)  # It says what a typed graph takes.
    parts = fused(layer)
    if parts is None or parts.hops == 1:
        return [GraphStep(label, {EDGE: layer})]
    hop = twin(layer, K=1, _modules=layer._modules | {"lin": nn.Identity()})  # SGConv's.
    return [*(GraphStep(label, {EDGE: hop}) for _ in range(parts.hops)), RowStep(label, layer.lin)]


def _required(layer: Any) -> list[str]:
    """The names of the arguments that a call must give."""
    try:
        parameters = inspect.signature(layer.forward if isinstance(layer, nn.Module) else layer).parameters.values()
    except (TypeError, ValueError):  # torch.relu and its like have no signature.
        return []
    return [each.name for each in parameters if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD]


def _passes_messages(layer: Any) -> bool:
    return isinstance(layer, nn.Module) and any(derives_from(each, "MessagePassing") for each in layer.modules())


def modules_in(layers: Any) -> Iterator[nn.Module]:
    """Those that can be seen without running anything."""
    for layer in layers:
        owner = getattr(layer, "__self__", layer)
        if isinstance(owner, nn.Module):
            yield owner
        elif isinstance(layer, Mapping):
            yield from modules_in(layer.values())


@contextmanager
def evaluating(layers: list[Any]) -> Iterator[None]:
    """Evaluation mode for the layers, and for any module that this thread calls, as a function among them may."""
    before: dict[nn.Module, bool] = {}
    thread = threading.get_ident()

    def enter(module: nn.Module, _: Any = None) -> None:
        if module not in before and threading.get_ident() == thread:
            before.update({each: each.training for each in module.modules() if each not in before})
            module.eval()

    try:
        with nn.modules.module.register_module_forward_pre_hook(enter), torch.no_grad():
            for module in modules_in(layers):
                enter(module)
            yield
    finally:
        for module, training in before.items():
            module.training = training


@contextmanager
def blaming(label: str) -> Iterator[None]:
    try:
        yield
    except GprepError as error:
        error.args = (f"{label}: {error}", *error.args[1:])
        raise
    except Exception as error:
        if isinstance(error, RuntimeError) and "cannot be multiplied" in str(error):
            raise UsageError(f"{label} does not fit the width of its input: {error}.") from error
        error.add_note(f"This was in {label}.")
        raise


def try_out(step: Step, forms: Forms, graph: StoredGraph, device: torch.device) -> Forms:
    """The forms of a step's results. It is refused if a node's row depends on which others are computed with it."""
    results = {}
    for node_type, count in graph.counts.items():
        with blaming(step.label):
            more, fewer = (
                _on_first(min(n, count), node_type, step, forms, graph, device) for n in (_TRIED, _TRIED_AGAIN)
            )
        if more is None:
            continue
        if not agree(fewer, more[:_TRIED_AGAIN]):
            raise UsageError(
                f"{step.label} gives a node another row when it is run with other nodes, so it cannot take the graph "
                "piece by piece. Turn off any dropout with model.eval(), and normalise each row on its own, as "
                "torch.nn.LayerNorm does."
            )
        results[node_type] = Form.of(more)
    if isinstance(step, GraphStep):
        step.forms = results
    return results


def _on_first(count: int, node_type: str, step: Step, forms: Forms, graph: StoredGraph, device: torch.device) -> Any:
    if isinstance(step, RowStep):
        if node_type not in forms:
            return None
        out = step(node_type, _made_up(np.arange(count), forms[node_type], device))
    else:
        block, ids = graph.block(node_type, (0, count), step.types(graph), device, _TRIED_EDGES)
        out = step(block, {name: _made_up(ids[name], form, device) for name, form in forms.items()}, node_type)
        if out is None and block._typed:
            return None
    if not isinstance(out, Tensor) or out.shape[:1] != (count,):
        found = f"the shape {tuple(out.shape)}" if isinstance(out, Tensor) else type(out).__name__
        advice = "" if isinstance(step, RowStep) else " Their rows of x are x[: block.num_dst]."
        raise UsageError(f"It gave {found} for {count} nodes; expected a tensor with a row for each.{advice}")
    return out


def _made_up(ids: np.ndarray, form: Form, device: torch.device) -> Tensor:
    """Rows that differ by id, and that any layer can take: positive numbers, or the integer 0."""
    shape = (len(ids), *form.shape)
    if not form.dtype.is_floating_point:
        return torch.zeros(shape, dtype=form.dtype, device=device)
    columns = np.arange(1, 1 + int(np.prod(form.shape)))
    return torch.from_numpy((1.1 + np.sin(np.outer(ids + 1, columns))).reshape(shape)).to(device, form.dtype)
