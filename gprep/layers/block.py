"""The edges that one layer passes messages along, and the call that runs a layer on them."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from gprep.errors import UsageError, unknown
from gprep.layers.fused import fused
from gprep.layers.relation import Relation
from gprep.layers.sliced import Call, run_sliced
from gprep.layers.stock import derives_from, is_untouched
from gprep.layers.whole import whole_graph
from gprep.model.names import EDGE, NODE, EdgeType


class Block:
    """Edges from sources to destinations, where the destinations are the first of the sources.

    `gprep.blocks` gives one for each hop of a batch. `Block(graph)` has a whole graph, for full-batch training: a
    dataset of one graph, a `Graph`, a `Batch` of graphs, or PyG's `Data` or `HeteroData`. Keep it for all steps.

    `num_src` and `num_dst` count the sources and the destinations, `n_id` has the sources' ids in the whole graph, and
    `edge[name]` an attribute of the edges. In a typed graph each is a mapping by type.
    """

    def __init__(self, graph: Any) -> None:
        counts, self._relations = whole_graph(graph)
        self._sources = self._destinations = {name: torch.arange(count) for name, count in counts.items()}
        self._typed = is_typed(counts, self._relations)

    @classmethod
    def _of(cls, sources: dict[str, Tensor], num_dst: Mapping[str, int], relations: dict[EdgeType, Relation]) -> Self:
        self = cls.__new__(cls)
        # Counts are the lengths of tensors, which torch.compile can let vary.
        self._sources, self._destinations = sources, {name: ids[: num_dst[name]] for name, ids in sources.items()}
        self._relations, self._typed = relations, is_typed(sources, relations)
        return self

    @property
    def num_src(self) -> Any:
        """The number of sources."""
        return self._by_type({name: ids.shape[0] for name, ids in self._sources.items()})

    @property
    def num_dst(self) -> Any:
        """The number of destinations."""
        return self._by_type({name: ids.shape[0] for name, ids in self._destinations.items()})

    @property
    def n_id(self) -> Any:
        """The sources' ids in the whole graph."""
        return self._by_type(dict(self._sources))

    @property
    def edge(self) -> Any:
        """The attributes of its edges, by their names in the dataset."""
        return dict(self._relations) if self._typed else self._relations[EDGE]

    def _by_type(self, values: dict[str, Any]) -> Any:
        return values if self._typed else values[NODE]

    def __repr__(self) -> str:
        num_edges = sum(relation.num_edges for relation in self._relations.values())
        return f"Block(num_src={self.num_src}, num_dst={self.num_dst}, num_edges={num_edges})"

    def __call__(self, conv: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        """What `conv(x, edge_index, *args, **kwargs)` gives on the whole graph, for this block's destinations.

        `x` has a row for each source. Each of `args`, and each keyword that starts with "edge_", is the name of an
        edge attribute, or has a row for each of the batch's or the block's edges.

        In a typed graph, `x` and the result are mappings by node type, and an argument may be one by edge type. `conv`
        is a `HeteroConv`, or a mapping by edge type whose results are summed.
        """
        if not isinstance(x, Mapping):
            if self._typed:
                raise UsageError(f"The graph is typed, so x must be a mapping by node type, not {type(x).__name__}.")
            return self._run(conv, self._relations[EDGE], {NODE: x}, args, kwargs)
        kwargs = {name.removesuffix("_dict"): value for name, value in kwargs.items()}
        return self._run_typed(*convs_of(conv), x, args, kwargs)

    def _run_typed(
        self, convs: dict[EdgeType, Any], aggr: str | None, x: Mapping[str, Any], args: Any, kwargs: Any
    ) -> dict[str, Tensor]:
        for given in (convs, *args, *kwargs.values()):
            stray = [name for name in given if name not in self._relations] if isinstance(given, Mapping) else []
            if stray:
                raise unknown("edge type", stray[0], self._relations)
        results: dict[str, list[Tensor]] = {}
        for edge_type, each in convs.items():
            own_args = tuple(_for_type(value, edge_type) for value in args if _has_type(value, edge_type))
            own = {name: _for_type(value, edge_type) for name, value in kwargs.items() if _has_type(value, edge_type)}
            out = self._run(each, self._relations[edge_type], x, own_args, own)
            results.setdefault(edge_type[2], []).append(out)
        return {name: combined(parts, aggr) for name, parts in results.items()}

    def _run(self, conv: Any, relation: Relation, x: Mapping[str, Any], args: Any, kwargs: Any) -> Any:
        if not isinstance(conv, nn.Module):
            raise UsageError(f"A block runs a layer, as in block(conv, x), but it was given {type(conv).__name__}.")
        conv = getattr(conv, "_orig_mod", conv)  # What torch.compile has wrapped.
        x_src, x_dst = self._rows(x, relation.type[0]), self._rows(x, relation.type[2])
        try:
            if (layer := fused(conv)) is not None and x_src.ndim == 2:
                return layer(relation, x_src, None if relation.is_square else x_dst[: relation.num_dst], args, kwargs)
            return run_sliced(conv, Call(relation, x_src, x_dst[: relation.num_dst], args, kwargs))
        except RuntimeError as error:
            if "cannot be multiplied" not in str(error):
                raise
            raise wrong_width(conv, x_src, x_dst, error) from error

    def _rows(self, x: Mapping[str, Any], name: str) -> Tensor:
        what, count = f"x[{name!r}]" if self._typed else "x", self._sources[name].shape[0]
        if name not in x:
            raise UsageError(
                f"x lacks the node type {name!r}. A layer gives rows only for the types that its edges end at, so add "
                "the reverse edges, or keep that type's rows yourself: x[type][: block.num_dst[type]]."
            )
        if not isinstance(x[name], Tensor):
            raise UsageError(f'{what} is {type(x[name]).__name__}; expected a tensor. Give the loader to="pyg".')
        if x[name].ndim not in (1, 2) or x[name].shape[0] != count:
            raise UsageError(
                f"{what} has shape {tuple(x[name].shape)}; expected ({count}, width), a row for each of the block's "
                "sources. Blocks go in the order of gprep.blocks, and each takes the result of the one before."
            )
        return x[name]


def is_typed(node_types: Any, edge_types: Any) -> bool:
    return list(node_types) != [NODE] or list(edge_types) != [EDGE]


def convs_of(conv: Any) -> tuple[dict[EdgeType, Any], str | None]:
    """The layer for each edge type, and how their results are combined."""
    if derives_from(conv, "HeteroConv"):
        if not type(conv).forward.__module__.startswith("torch_geometric.") or not is_untouched(conv):
            raise UsageError(f"{type(conv).__name__} has a forward or a hook of its own, which a block would skip.")
        return dict(conv.convs.items()), conv.aggr
    if not hasattr(conv, "items"):
        raise UsageError(
            f"{type(conv).__name__} cannot run on a typed block, which takes a HeteroConv or a mapping from edge types "
            "to layers."
        )
    return dict(conv.items()), "sum"


def combined(parts: list[Tensor], aggr: str | None) -> Tensor:
    """As in `HeteroConv`."""
    if aggr is None:
        return torch.stack(parts, dim=1)
    if len(parts) == 1:
        return parts[0]
    if aggr == "cat":
        return torch.cat(parts, dim=-1)
    if aggr == "sum":
        return sum(parts[1:], parts[0])
    out = getattr(torch, aggr)(torch.stack(parts), dim=0)
    return out[0] if isinstance(out, tuple) else out


def wrong_width(conv: Any, x_src: Tensor, x_dst: Tensor, error: Exception) -> UsageError:
    widths = " and ".join(dict.fromkeys(str(rows.shape[-1]) for rows in (x_src, x_dst)))
    return UsageError(
        f"{' '.join(repr(conv).split())} does not fit its inputs: x has the width {widths}, and {error}. "
        "Give the layer the widths of its inputs, or -1 to have PyG take them from the first call."
    )


def _has_type(value: Any, edge_type: EdgeType) -> bool:
    return not isinstance(value, Mapping) or edge_type in value


def _for_type(value: Any, edge_type: EdgeType) -> Any:
    return value[edge_type] if isinstance(value, Mapping) else value
