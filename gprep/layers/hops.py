"""A sampled batch as a block for each hop. Its nodes and edges come hop by hop, so a block is a prefix of each."""

from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gprep.adapters import torch as tensors
from gprep.errors import UsageError
from gprep.layers.block import Block
from gprep.layers.degrees import DegreeSource
from gprep.layers.relation import Part, Relation
from gprep.layers.whole import edge_attributes, stores_of
from gprep.model.names import EdgeType, describe
from gprep.model.structure import Structure


@torch.compiler.disable
def blocks(batch: Any) -> list[Block]:
    """A `Block` for each hop of a batch, the outermost first, which is the order of a model's layers.

        x = batch.x
        for conv, block in zip(convs, gprep.blocks(batch)):
            x = block(conv, x).relu()

    The last block's destinations are the seeds. `batch` is from a loader or from `gprep.sample`, and is not padded. It
    holds NumPy's arrays or torch's, or is PyG's `Data` or `HeteroData`. The blocks share its memory and its device.
    """
    nodes, edges = stores_of(batch)
    for store in nodes.values():
        if not hasattr(store, "n_id"):
            raise UsageError("This is no sampled batch, so it has no hops. For a whole graph, use gprep.Block(graph).")
        if getattr(store, "num_sampled_nodes", None) is None:
            raise UsageError(
                "A padded batch does not count its hops, so it has no blocks. Leave pad out of the loader."
            )
    ids = {name: tensors.ids(store.n_id) for name, store in nodes.items()}
    reach = {name: list(accumulate(store.num_sampled_nodes)) for name, store in nodes.items()}
    relations = {name: _relations(batch, name, store, nodes, ids, reach) for name, store in edges.items()}
    found = []
    for hop in reversed(range(len(next(iter(reach.values()))) - 1)):
        sources = {name: ids[name][: ends[hop + 1]] for name, ends in reach.items()}
        num_dst = {name: ends[hop] for name, ends in reach.items()}
        found.append(Block._of(sources, num_dst, {name: each[hop] for name, each in relations.items()}))
    return found


def _relations(
    batch: Any, name: EdgeType, store: Any, nodes: dict[str, Any], ids: dict[str, Tensor], reach: dict[str, list[int]]
) -> list[Relation]:
    """The edges of one type for each block, the seeds' first."""
    edge_index, ends = tensors.ids(store.edge_index), list(accumulate(store.num_sampled_edges))
    if not ends:
        return []
    if edge_index.shape[1] != ends[-1]:
        raise _changed(name)
    num_src, num_dst = reach[name[0]][1:], reach[name[2]][:-1]
    destinations = edge_index[1].contiguous()
    indptr = torch.searchsorted(destinations, torch.arange(num_dst[-1] + 1, device=edge_index.device))
    longest, has_twins = _inspect(name, edge_index, indptr, ends, num_src, num_dst, ids)
    if has_twins:
        edge_index = torch.where(_is_twin(edge_index, ids[name[0]]), destinations, edge_index)
    degrees, origin = None, vars(batch).get("_origin")
    if origin is not None and name[0] == name[2]:
        count = partial(_count, origin, name, ids[name[0]], getattr(nodes[name[0]], "batch", None))
        degrees = DegreeSource(count, partial(_stored, origin, name, store.e_id))
    part, attributes = Part(longest, ends[-1], degrees), edge_attributes(batch, name, store)
    sources = edge_index[0].contiguous()
    return [
        Relation(
            name,
            Structure(indptr[: rows + 1], sources[:end], None, (rows, columns)),
            attributes,
            part,
            edge_index[:, :end],
        )
        for end, columns, rows in zip(ends, num_src, num_dst, strict=True)
    ]


def _inspect(
    name: EdgeType,
    edge_index: Tensor,
    indptr: Tensor,
    ends: list[int],
    num_src: list[int],
    num_dst: list[int],
    ids: dict[str, Tensor],
) -> tuple[int, bool]:
    """Check all hops at once, with one wait for a GPU. Gives the longest row, and whether any edge joins twins."""
    if not ends[-1]:
        return 0, False
    if not (num_src[-1] and num_dst[-1]):
        raise _changed(name)
    sources, destinations = edge_index
    wrong = (destinations[1:] < destinations[:-1]).any() | (indptr[0] != 0) | (sources.min() < 0)
    for start, stop, columns, rows in zip([0, *ends], ends, num_src, num_dst, strict=False):
        wrong |= indptr[rows] != stop
        if stop > start:
            wrong |= sources[start:stop].max() >= columns
    twins = torch.zeros_like(wrong)
    if name[0] == name[2]:
        twins = _is_twin(edge_index[:, : ends[0]].clamp(0, num_src[-1] - 1), ids[name[0]]).any()
    is_wrong, has_twins, longest = torch.stack([wrong, twins, indptr.diff().max()]).tolist()
    if is_wrong:
        raise _changed(name)
    return longest, bool(has_twins)


def _is_twin(edge_index: Tensor, ids: Tensor) -> Tensor:
    """The self-loop of a repeated seed starts at its first copy, where no layer would know it for one."""
    return (ids[edge_index[0]] == ids[edge_index[1]]) & (edge_index[0] != edge_index[1])


def _changed(name: EdgeType) -> UsageError:
    return UsageError(
        f"The batch's edge_index ({describe(name)}) is not as it was sampled: hop by hop, and sorted by destination. "
        "Make the blocks before changing it. To drop edges, give the layer an edge_weight of 0 for them."
    )


def _count(origin: Any, name: EdgeType, ids: Tensor, seeds: Any, weight: str | None, fill: float) -> np.ndarray:
    return origin.degrees(name, _array(ids), None if seeds is None else _array(seeds), weight, fill)


def _stored(origin: Any, name: EdgeType, e_id: Any, weight: str, count: int) -> np.ndarray:
    return origin.weights(name, weight, _array(e_id[:count]))


def _array(ids: Any) -> np.ndarray:
    return tensors.ids(ids).cpu().numpy()
