"""A graph that was sampled from a larger one."""

import copy
from collections.abc import Callable
from typing import Any

from gprep.model.graph import Edges, Graph, Nodes
from gprep.model.values import mapped


class SampledNodes(Nodes):
    """`n_id` has the ids in the whole graph: the seeds, then each hop's new nodes, as `num_sampled_nodes` counts."""

    _IDS = ("n_id", "batch", "input_id")
    _VALUES = ("seed_time", "seed_label", "seed_mask", "mask")
    _COUNTS = ("batch_size", "num_sampled_nodes")

    n_id: Any
    num_sampled_nodes: Any
    batch_size: int | None = None
    batch: Any = None
    input_id: Any = None
    seed_time: Any = None
    seed_label: Any = None
    seed_mask: Any = None
    mask: Any = None


class SampledEdges(Edges):
    """`e_id` has each edge's position in the stored order. They come hop by hop, as `num_sampled_edges` counts."""

    _IDS = ("edge_index", "e_id", "edge_label_index", "input_id")
    _VALUES = ("edge_label", "edge_label_time", "edge_label_mask", "mask")
    _COUNTS = ("num_sampled_edges",)

    e_id: Any
    num_sampled_edges: Any
    edge_label_index: Any = None
    edge_label: Any = None
    edge_label_time: Any = None
    edge_label_mask: Any = None
    input_id: Any = None
    mask: Any = None


def _of_nodes(name: str) -> Any:
    return property(lambda self: getattr(self._only_nodes(), name))


def _of_edges(name: str) -> Any:
    return property(lambda self: getattr(self._only_edges(), name))


class Subgraph(Graph):
    """Seeds and their sampled neighbours, numbered from 0, with PyG's names for what leads back to the whole graph.

    In a typed graph these belong to `sub[type]`. What does not apply, such as a mask without padding, is None.
    """

    _origin: Any = None
    """What the sampler leaves for `gprep.blocks`, which may need degrees in the whole graph."""

    n_id = _of_nodes("n_id")
    num_sampled_nodes = _of_nodes("num_sampled_nodes")
    batch = _of_nodes("batch")
    seed_time = _of_nodes("seed_time")
    seed_label = _of_nodes("seed_label")
    seed_mask = _of_nodes("seed_mask")
    node_mask = _of_nodes("mask")
    e_id = _of_edges("e_id")
    num_sampled_edges = _of_edges("num_sampled_edges")
    edge_label_index = _of_edges("edge_label_index")
    edge_label = _of_edges("edge_label")
    edge_label_time = _of_edges("edge_label_time")
    edge_label_mask = _of_edges("edge_label_mask")
    edge_mask = _of_edges("mask")

    @property
    def batch_size(self) -> int:
        """The number of seeds, of all types."""
        return sum(nodes.batch_size or 0 for nodes in self._nodes.values())

    @property
    def input_id(self) -> Any:
        """The positions of the seeds, or of the links, among those that the loader was given."""
        ids = self._only_nodes().input_id
        return self._only_edges().input_id if ids is None else ids

    def _map(self, kind: Any, values: Callable[[Any], Any], ids: Callable[[Any], Any]) -> Any:
        def changed(rows: Any, attributes: str) -> Any:
            rows = copy.copy(rows)
            setattr(rows, attributes, mapped(getattr(rows, attributes), values))
            for names, change in ((rows._IDS, ids), (rows._VALUES, values)):
                vars(rows).update({name: change(value) for name, value in fields(rows, names).items()})
            return rows

        nodes = {name: changed(rows, "node") for name, rows in self._nodes.items()}
        edges = {name: changed(rows, "edge") for name, rows in self._edges.items()}
        result = kind._of(nodes, edges, mapped(self.graph, values))
        result._origin = self._origin
        return result


def fields(rows: SampledNodes | SampledEdges, names: tuple[str, ...]) -> dict[str, Any]:
    """Those of `names` that apply to `rows`."""
    return {name: value for name in names if (value := getattr(rows, name)) is not None}
