"""Telling PyG's own layers from all others."""

from typing import Any

from torch import nn

from gprep.errors import UsageError

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_MESSAGE_HOOKS = tuple(
    f"_{step}_forward{when}_hooks"
    for step in ("propagate", "message", "aggregate", "message_and_aggregate")
    for when in ("", "_pre")
)
_METHODS = ("forward", "message", "aggregate", "update", "message_and_aggregate")


def stock_name(kind: type) -> str | None:
    """The name of one of PyG's classes. A subclass may override any method, so it has none."""
    return kind.__name__ if kind.__module__.startswith("torch_geometric.") else None


def derives_from(layer: Any, *names: str) -> bool:
    return any(stock_name(kind) in names for kind in type(layer).__mro__)


def is_untouched(module: nn.Module) -> bool:
    """Whether a call of it is its class's `forward` and no more. A lazy module has a hook until its first call."""
    if any(getattr(module, name, None) for name in (*_HOOKS, *_MESSAGE_HOOKS, "_explain")):
        return False
    return not any(name in module.__dict__ for name in _METHODS)


def is_linear(module: nn.Module) -> bool:
    """Whether it is a product with its `weight`, plus its `bias`."""
    return (type(module) is nn.Linear or stock_name(type(module)) == "Linear") and is_untouched(module)


def edge_weight(conv: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The one argument that a layer of weighted sums takes."""
    if len(args) + len(kwargs) > 1 or (kwargs and "edge_weight" not in kwargs):
        raise UsageError(f"On a block, {type(conv).__name__} takes x and edge_weight, and no other argument.")
    return args[0] if args else kwargs.get("edge_weight")
