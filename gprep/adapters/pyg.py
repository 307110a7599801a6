"""PyG's `Data`, `HeteroData` and `Batch`, with the names and dtypes that OGB's PyG loader gives."""

import weakref
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from gprep.adapters import torch as tensors
from gprep.errors import UsageError
from gprep.model.batch import Batch
from gprep.model.csr import CSR
from gprep.model.graph import Graph
from gprep.model.names import EDGE, NODE, Group, describe
from gprep.model.subgraph import Subgraph, fields
from gprep.model.values import as_row, as_rows
from gprep.optional import require

pyg = require("torch_geometric.data", "pyg")

_RESERVED = ("edge_index", "num_nodes", "batch", "ptr", "node_mask", "edge_mask", "graph_mask")


def pyg_name(group: Group, name: str) -> str:
    """What PyG calls an attribute of a node type, an edge type or (None) the graphs."""
    if name == "feat" and group is not None:
        return "x" if isinstance(group, str) else "edge_attr"
    return "y" if name == "label" else name


def graph(source: Graph) -> Any:
    if type(source) is Batch and source.graph_mask is None and (data := _plain_batch(source)) is not None:
        return data
    source._require_whole()
    typed, batch = source.typed, source if isinstance(source, Batch) else None
    groups = {group: attributes for group, _, attributes in source._groups()}
    only: dict[str, Any] = {}  # In a plain graph, nodes, edges and the graph share one store.
    stores = {group: {} if typed else only for group in groups}
    sampled = _sampled(source) if isinstance(source, Subgraph) else {}
    reserved = (*_reserved(batch), *(key for own in sampled.values() for key in own))
    keys = _keys(tuple((group, tuple(attributes)) for group, attributes in groups.items()), typed, reserved)
    for group, attributes in groups.items():
        for name, value in attributes.items():
            if group is None and batch is None and not isinstance(value, str | list):
                value = as_rows(as_row(value, f"The graph attribute {name!r}"))
            value = values(value)
            if isinstance(value, list) and batch is not None and group is not None:
                # PyG does not join lists: it keeps one for each graph.
                ptr = (batch._nodes | batch._edges)[group].ptr
                value = [value[start:stop] for start, stop in pairwise(ptr.tolist())]
            stores[group][keys[group][name]] = _label(value) if name == "label" else value
    for name, nodes in source._nodes.items():
        stores[name]["num_nodes"] = nodes.num_nodes
    for edge_type, edges in source._edges.items():
        stores[edge_type]["edge_index"] = tensors.ids(edges.edge_index)
    for group, own in sampled.items():
        stores[group].update(own)

    kind = pyg.HeteroData if typed else pyg.Data
    data = kind() if batch is None else _empty_batch(kind).__copy__()
    if batch is not None:
        _mark_graphs(data, stores, keys, batch, typed)
    if isinstance(source, Subgraph):
        vars(data).update(_origin=source._origin, _attribute_keys=keys)  # For `gprep.blocks`. PyG sees neither.
    for group in groups if typed else [None]:
        _store(data, group)._mapping.update(stores[group])  # Key by key, PyG takes longer than collating does.
    return data


def _plain_batch(batch: Batch) -> Any:
    """The usual batch of small graphs, for which `graph` would take longer than collating does. None for any other."""
    nodes, edges = batch._nodes.get(NODE), batch._edges.get(EDGE)
    if nodes is None or edges is None or len(batch._nodes) + len(batch._edges) > 2 or batch.graph_ids is None:
        return None
    groups = ((NODE, tuple(nodes.node)), (EDGE, tuple(edges.edge)), (None, tuple(batch.graph)))
    keys, from_numpy = _keys(groups, False, _RESERVED[:4]), torch.from_numpy
    steps, unchanged = _steps(batch.num_graphs)
    mapping, slices = {}, {}
    try:
        node_ptr, edge_ptr = from_numpy(nodes.ptr), from_numpy(edges.ptr)
        for own, attributes, ptr in zip(
            (keys[NODE], keys[EDGE], keys[None]),
            (nodes.node, edges.edge, batch.graph),
            (node_ptr, edge_ptr, steps),
            strict=True,
        ):
            for name, key in own.items():
                mapping[key], slices[key] = from_numpy(attributes[name]), ptr
                if name == "label":
                    mapping[key] = _label(mapping[key])
        increments = dict.fromkeys(slices, unchanged)
        slices["edge_index"], increments["edge_index"] = edge_ptr, from_numpy(nodes.ptr[:-1])
        edge_index, owners = from_numpy(edges.edge_index), from_numpy(nodes.batch)
    except (TypeError, ValueError):  # Text, sparse rows, or what a user has put in their place.
        return None
    if "graph_ids" in mapping or edge_index.dtype is not torch.int64:
        return None
    mapping.update(num_nodes=nodes.num_nodes, edge_index=edge_index, batch=owners, ptr=node_ptr)
    empty = _empty_batch(pyg.Data)
    data, store = object.__new__(type(empty)), object.__new__(type(empty._store))
    vars(data).update(vars(empty), _store=store, graph_ids=from_numpy(batch.graph_ids))
    vars(store).update(
        _mapping=mapping,
        _parent=weakref.ref(data),
        _num_nodes=(nodes.ptr[1:] - nodes.ptr[:-1]).tolist(),
        _num_graphs=batch.num_graphs,
        _slice_dict=slices,
        _inc_dict=increments,
    )
    return data


def _store(data: Any, group: Group) -> Any:
    if isinstance(data, pyg.Data):
        return data._store
    return data._global_store if group is None else data[group]


def adjacency(csr: CSR) -> torch.Tensor:
    """PyG's `adj_t`, if the rows are destinations. Its layers want int64 ids."""
    return tensors.adjacency(CSR(csr.indptr, csr.indices.astype(np.int64, copy=False), csr.shape))


def values(value: Any) -> Any:
    """A tensor, or lists for text."""
    converted = tensors.values(value)
    return converted.tolist() if isinstance(converted, np.ndarray) else converted


def _label(label: Any) -> Any:
    if not isinstance(label, torch.Tensor) or label.dtype in (torch.int64, torch.float32, torch.bool):
        return label
    return label.float() if label.is_floating_point() else label.long()


def _sampled(source: Subgraph) -> dict[Group, dict[str, Any]]:
    """What PyG's loaders add to each type, such as `n_id`."""
    found: dict[Group, dict[str, Any]] = {}
    for group, rows in (source._nodes | source._edges).items():
        found[group] = own = fields(rows, rows._COUNTS)
        own |= {name: values(array) for name, array in fields(rows, (*rows._IDS, *rows._VALUES)).items()}
        if "mask" in own:
            own["node_mask" if isinstance(group, str) else "edge_mask"] = own.pop("mask")
        if "seed_label" in own:
            own["y"] = _label(own.pop("seed_label"))
    return found


def _reserved(batch: Batch | None) -> tuple[str, ...]:
    """The keys that are not free for attributes."""
    return _RESERVED[: 2 if batch is None else 4 if batch.graph_mask is None else None]


@cache
def _keys(groups: tuple[tuple[Group, tuple[str, ...]], ...], typed: bool, reserved: tuple[str, ...]) -> dict[Any, Any]:
    """Each attribute's key. Where two would share one, the later of graph, node and edge gets its role as a prefix."""
    keys: dict[Group, dict[str, str]] = {}
    taken = set(reserved)
    for group, names in (groups[-1], *groups[:-1]):
        keys[group], taken = {}, set(reserved) if typed else taken
        role = "graph" if group is None else "node" if isinstance(group, str) else "edge"
        for name in names:
            free = [key for key in (pyg_name(group, name), f"{role}_{name}") if key not in taken]
            if not free:
                raise UsageError(f"PyG has no free name for the {describe(group)} attribute {name!r}. Rename it.")
            keys[group][name] = free[0]
            taken.add(free[0])
    return keys


@cache
def _empty_batch(kind: Any) -> Any:
    """Copying one is many times faster than PyG's constructor, which defines a class each time."""
    return pyg.Batch(_base_cls=kind)


@lru_cache(16)
def _steps(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The offsets of `count` single rows, and as many zeros. PyG only reads them, so batches can share them."""
    return torch.from_numpy(np.arange(count + 1)), torch.from_numpy(np.zeros(count, np.int64))


def _mark_graphs(data: Any, stores: dict[Any, Any], keys: dict[Any, Any], batch: Batch, typed: bool) -> None:
    """Record where each graph lies, as `Batch.from_data_list` does, so that `to_data_list` works."""
    ptr: dict[Group, Any] = {name: tensors.ids(rows.ptr) for name, rows in (batch._nodes | batch._edges).items()}
    ptr[None], unchanged = _steps(batch.num_graphs)
    slices: dict[Any, Any] = {}
    increments: dict[Any, Any] = {}
    for group, names in keys.items():
        nested = typed and group is not None
        own_slices, own_increments = (d.setdefault(group, {}) if nested else d for d in (slices, increments))
        for key in names.values():
            own_slices[key], own_increments[key] = ptr[group], unchanged
        if isinstance(group, tuple):
            own_slices["edge_index"] = ptr[group]
            if typed:
                own_increments["edge_index"] = torch.stack([ptr[group[0]], ptr[group[2]]], 1)[:-1, :, None]
            else:
                own_increments["edge_index"] = tensors.ids(batch.ptr[:-1])
    for name, nodes in batch._nodes.items():
        stores[name]["batch"], stores[name]["ptr"] = tensors.ids(nodes.batch), ptr[name]
        vars(_store(data, name))["_num_nodes"] = (nodes.ptr[1:] - nodes.ptr[:-1]).tolist()
    vars(_store(data, None)).update(_num_graphs=batch.num_graphs, _slice_dict=slices, _inc_dict=increments)
    if batch.graph_ids is not None and "graph_ids" not in stores[None]:
        vars(data)["graph_ids"] = tensors.ids(batch.graph_ids)  # No key, so that PyG's batches and ours have the same.
    if batch.graph_mask is not None:
        stores[None]["graph_mask"] = values(batch.graph_mask)
        for group, rows in (batch._nodes | batch._edges).items():
            stores[group]["node_mask" if isinstance(group, str) else "edge_mask"] = values(rows.mask)
