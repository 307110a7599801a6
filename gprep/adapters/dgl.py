"""DGL graphs, on the backend that DGL has chosen, as `DGLBACKEND` tells it to."""

import warnings
from typing import Any

import numpy as np

from gprep.adapters import numpy
from gprep.adapters.dgl_blocks import blocks
from gprep.errors import GprepError, GprepWarning, UsageError
from gprep.model.batch import Batch
from gprep.model.csr import CSR
from gprep.model.graph import Graph
from gprep.model.names import Group, describe
from gprep.model.sparse import Sparse
from gprep.model.subgraph import Subgraph
from gprep.optional import require

dgl = require("dgl", "dgl")

if dgl.backend.backend_name == "pytorch":
    from gprep.adapters.torch import values as _tensor
elif dgl.backend.backend_name == "tensorflow":
    from gprep.adapters.tensorflow import values as _tensor
else:
    raise GprepError(f"DGL is using {dgl.backend.backend_name}. Set DGLBACKEND to pytorch or tensorflow.")


def graph(source: Graph) -> Any:
    """A DGLGraph. DGL has no place for a graph's own attributes, so they go in a dict, `gdata`.

    A sampled subgraph becomes blocks.
    """
    source._require_whole()
    if not source.edge_types:
        raise UsageError("DGL needs at least one edge type, and this graph has none. Add one; it may be empty.")
    if isinstance(source, Subgraph):
        features = {group: _features(group, None, named) for group, _, named in source._groups()}
        return blocks(source, features, values)
    source = numpy.graph(source)
    ends = {name: tuple(map(_ids, edges.edge_index)) for name, edges in source._edges.items()}
    if source.typed:
        result = dgl.heterograph(ends, {name: nodes.num_nodes for name, nodes in source._nodes.items()})
    else:
        result = dgl.graph(*ends.values(), num_nodes=source.num_nodes)
    result.gdata = {name: values(value) for name, value in source.graph.items()}
    for name, nodes in source._nodes.items():
        result.nodes[name if source.typed else result.ntypes[0]].data.update(_features(name, nodes, nodes.node))
    for edge_type, edges in source._edges.items():
        key = edge_type if source.typed else result.canonical_etypes[0]
        result.edges[key].data.update(_features(edge_type, edges, edges.edge))
    if isinstance(source, Batch):
        result.set_batch_num_nodes(_counts(source, source._nodes))
        result.set_batch_num_edges(_counts(source, source._edges))
        if source.graph_ids is not None:
            result.graph_ids = values(source.graph_ids)
        if source.graph_mask is not None:
            result.gdata["graph_mask"] = values(source.graph_mask)
    return result


def adjacency(csr: CSR) -> Any:
    """A DGLGraph whose edge ids are the entries' positions. It is bipartite, from "src" to "dst", unless square."""
    indptr, indices = numpy.one_width(csr)
    data = "csc" if csr.rows == "dst" else "csr", (values(indptr), values(indices), values(indices[:0]))
    if csr.shape[0] == csr.shape[1]:
        return dgl.graph(data, num_nodes=csr.shape[0])
    counts = dict(zip(("dst", "src") if csr.rows == "dst" else ("src", "dst"), csr.shape, strict=True))
    return dgl.heterograph({("src", "to", "dst"): data}, counts)


def values(value: Any) -> Any:
    return _tensor(value)


def _ids(ids: np.ndarray) -> Any:
    return values(ids.astype(np.int64, copy=False))


def _counts(batch: Batch, types: dict[Any, Any]) -> Any:
    counts = {name: _ids(np.diff(rows.ptr)) for name, rows in types.items()}
    return counts if batch.typed else next(iter(counts.values()))


def _features(group: Group, rows: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """DGL holds dense numbers only."""
    features = {}
    for name, value in attributes.items():
        if not hasattr(value, "to_dense") and numpy.is_text(value):
            message = f"DGL cannot hold text, so the {describe(group)} attribute {name!r} is left out."
            warnings.warn(message, GprepWarning, stacklevel=4)
        elif isinstance(value, Sparse):
            features[name] = values(value.toarray())
        else:  # A feature store gives torch's tensors, on any device.
            features[name] = values(value.to_dense() if hasattr(value, "to_dense") else value)
    if getattr(rows, "mask", None) is not None:
        features["node_mask" if isinstance(group, str) else "edge_mask"] = values(rows.mask)
    return features
