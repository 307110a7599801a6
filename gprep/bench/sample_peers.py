"""The samplers that gprep's is timed beside. Each is used if it is installed, on a plain graph held in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader

from gprep.adapters.convert import convert
from gprep.bench.sample_check import Drawn, check_draws, check_features, hops_of
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.model.indexing import index_dtype
from gprep.model.names import EDGE, NODE
from gprep.progress import log

STRUCTURE, FEATURES = "structure", "with features"


class Entrant(NamedTuple):
    """`loader(seeds)` gives their batches in order. `check` fails unless the batch that it is given is right."""

    work: str
    method: str
    setting: str
    loader: Callable[[np.ndarray], Iterable[Any]]
    check: Callable[[Any], None]


@dataclass
class Peers:
    dataset: Dataset
    fanout: Sequence[int]
    batch_size: int
    threads: int

    def contenders(self, with_features: bool) -> Iterator[Entrant]:
        if find_spec("pyg_lib") and find_spec("torch_geometric"):
            yield from self._pyg_lib()
            if with_features:
                yield from self._pyg_loader()
        else:
            log.info("pyg-lib is not installed, so PyG is not timed.")
        try:
            graphbolt = import_module("dgl.graphbolt")
        except ImportError as error:
            log.info("GraphBolt is not timed: %s.", error)
        else:
            yield from self._graphbolt(graphbolt)

    @cached_property
    def _csc(self) -> tuple[torch.Tensor, torch.Tensor]:
        snapshot = snapshot_of(self.dataset)
        arrays = snapshot.edges(snapshot.manifest.edges[0]).arrays
        indptr = arrays["indptr"].read().astype(index_dtype(snapshot.num_edges))
        return torch.from_numpy(indptr), torch.from_numpy(arrays["indices"].read())

    def _in_workers(self, method: str, sample: Callable[[Any], Any], check: Any) -> Iterator[Entrant]:
        """A sampler in this process, and in a worker for each thread. Workers drop their batches, to spare the copy."""

        def here(seeds: np.ndarray) -> Iterable[Any]:
            batches: Any = torch.from_numpy(seeds).split(self.batch_size)
            return DataLoader(batches, None, collate_fn=sample)

        def in_workers(seeds: np.ndarray) -> Iterable[Any]:
            batches: Any = torch.from_numpy(seeds).split(self.batch_size)
            options: dict[str, Any] = {"num_workers": self.threads, "persistent_workers": True}
            return DataLoader(batches, None, collate_fn=lambda ids: len(sample(ids)), **options)

        yield Entrant(STRUCTURE, method, "no workers", here, check)
        if self.threads > 1:
            yield Entrant(STRUCTURE, method, f"{self.threads} workers", in_workers, lambda _: None)

    def _pyg_lib(self) -> Iterator[Entrant]:
        neighbor_sample = import_module("pyg_lib").sampler.neighbor_sample
        colptr, row = (ids.long() for ids in self._csc)

        def sample(seeds: torch.Tensor) -> Any:
            return neighbor_sample(colptr, row, seeds, list(self.fanout), csc=True)

        def check(batch: Any) -> None:
            sources, destinations, n_id, e_id, nodes, edges = batch
            fields = {"n_id": n_id, "e_id": e_id, "num_sampled_nodes": nodes, "num_sampled_edges": edges}
            data = import_module("torch_geometric.data").Data(edge_index=torch.stack([sources, destinations]), **fields)
            check_draws(snapshot_of(self.dataset), "pyg-lib", hops_of({NODE: data}, {EDGE: data}, self.fanout))

        return self._in_workers("pyg-lib", sample, check)

    def _pyg_loader(self) -> Iterator[Entrant]:
        method, snapshot = "PyG's NeighborLoader", snapshot_of(self.dataset)
        data = convert(self.dataset, "pyg")
        for key in set(data.keys()) - {"x", "y", "edge_index", "num_nodes"}:
            del data[key]
        loader_class = import_module("torch_geometric.loader").NeighborLoader
        sampler = loader_class(data, list(self.fanout), is_sorted=True, filter_per_worker=False).node_sampler

        def loader(seeds: np.ndarray, **options: Any) -> Any:
            options |= {"batch_size": self.batch_size, "neighbor_sampler": sampler}
            return loader_class(data, list(self.fanout), torch.from_numpy(seeds), **options)

        def check(batch: Any) -> None:
            check_draws(snapshot, method, hops_of({NODE: batch}, {EDGE: batch}, self.fanout))
            check_features(snapshot, method, NODE, batch.n_id, batch.x)

        yield Entrant(FEATURES, method, "no workers", partial(loader, filter_per_worker=False), check)
        for setting, gather in ((f"{self.threads} workers", True), (f"{self.threads} workers that only sample", False)):
            in_workers = partial(loader, num_workers=self.threads, filter_per_worker=gather, persistent_workers=True)
            yield Entrant(FEATURES, method, setting, in_workers, check)

    def _graphbolt(self, graphbolt: Any) -> Iterator[Entrant]:
        """The two calls that its NeighborSampler makes for each hop. As in DGL, a hop expands every node so far."""
        indptr, indices = self._csc
        graph = graphbolt.fused_csc_sampling_graph(indptr, indices)

        def sample(seeds: torch.Tensor) -> Any:
            nodes, hops = seeds.to(indices.dtype), []
            for count in self.fanout:
                hops.append((nodes, graph.sample_neighbors(nodes, torch.tensor([count]))))
                nodes, _ = graphbolt.unique_and_compact_csc_formats(hops[-1][1].sampled_csc, nodes)
            return hops

        def check(hops: Any) -> None:
            """It gives edge ids only where it is given them, which would slow the timed graph."""
            ids = {graphbolt.ORIGINAL_EDGE_ID: torch.arange(len(indices), dtype=indptr.dtype)}
            numbered = graphbolt.fused_csc_sampling_graph(indptr, indices, edge_attributes=ids)
            draws = []
            for count, (nodes, _) in zip(self.fanout, hops, strict=True):
                hop = numbered.sample_neighbors(nodes, torch.tensor([count]))
                destinations = nodes.repeat_interleave(hop.sampled_csc.indptr.diff())
                draws.append(Drawn(EDGE, count, nodes, hop.sampled_csc.indices, destinations, hop.original_edge_ids))
            check_draws(snapshot_of(self.dataset), "GraphBolt", draws)

        return self._in_workers("GraphBolt", sample, check)
