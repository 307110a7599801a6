"""A loader that is called as PyG's would be says, in one error, what to write instead."""

import functools
import os
import re
from collections.abc import Callable
from typing import Any, ParamSpec

from gprep.errors import NEXT_LINE, UsageError

P = ParamSpec("P")

# What stands in place of each of PyG's keywords, with braces for its value.
_KEYWORDS = {
    "data": "",
    "num_neighbors": "fanout={}",
    "input_nodes": "split={}",
    "edge_label_index": "split={}",
    "edge_label": "labels={}",
    "neg_sampling_ratio": "negatives={}",
    "neg_sampling": "negatives=1",
    "input_time": "before={}",
    "edge_label_time": "before={}",
    "time_attr": "time={}",
    "temporal_strategy": "newest={}",
    "weight_attr": "weight={}",
    "num_workers": "threads={}",
}
# gprep samples on threads, and in one way.
_NEEDLESS = {"persistent_workers", "pin_memory", "prefetch_factor", "filter_per_worker", "is_sorted", "directed"}
_NO_COUNTERPART = {"disjoint", "subgraph_type", "transform", "transform_sampler_output", "neighbor_sampler", "sampler"}
_is_short = re.compile(r"[-\w\[\](){},:'. ]{1,60}").fullmatch


def explains_pyg(init: Callable[P, None]) -> Callable[P, None]:
    """For a loader's `__init__`."""

    @functools.wraps(init)
    def checked(*args: P.args, **kwargs: P.kwargs) -> None:
        loader, *positional = args
        graph = positional[0] if positional else kwargs.get("data", kwargs.get("dataset"))
        is_foreign = graph is not None and not isinstance(graph, str | os.PathLike)
        if is_foreign or kwargs.keys() & {*_KEYWORDS, *_NEEDLESS, *_NO_COUNTERPART}:
            raise _advice(type(loader).__name__, graph if is_foreign else None, positional[1:], kwargs)
        init(*args, **kwargs)

    return checked


def _advice(name: str, graph: Any, positional: list[Any], keywords: dict[str, Any]) -> UsageError:
    arguments = ["ds", *(_shown(value, "...") for value in positional)]
    for keyword, value in keywords.items():
        if keyword in _NEEDLESS or keyword in _NO_COUNTERPART or keyword in ("data", "dataset"):
            continue
        if keyword == "temporal_strategy":
            value = value == "last"
        elif keyword == "neg_sampling_ratio" and isinstance(value, float):
            value = max(round(value), int(value > 0))
        elif keyword == "num_workers":
            value = value or 1
        arguments.append(_KEYWORDS.get(keyword, f"{keyword}={{}}").format(_shown(value, keyword)))
    lines = [f"loader = gprep.{name}({', '.join(arguments)}{'' if 'to' in keywords else ', to=' + repr('pyg')})"]
    foreign = [keyword for keyword in keywords if keyword in {*_KEYWORDS, *_NEEDLESS, *_NO_COUNTERPART}]
    reasons = [f"has no keyword {', '.join(foreign)}"] if foreign else []
    if graph is not None:
        reasons.insert(0, f"takes a dataset, not a {type(graph).__name__}")
        lines.insert(0, "ds = gprep.prepare(data)")
    if lacking := sorted(_NO_COUNTERPART & keywords.keys()):
        lines.append(f"Nothing stands for {', '.join(lacking)}. Only sampling with `before` is disjoint.")
    return UsageError(NEXT_LINE.join([f"{name} {', and '.join(reasons)}. Write:", *lines]))


def _shown(value: Any, placeholder: str) -> str:
    is_plain = isinstance(value, bool | int | float | str | list | tuple | dict | None)
    return repr(value) if is_plain and "tensor(" not in repr(value) and _is_short(repr(value)) else placeholder
