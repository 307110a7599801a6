"""Where a loader samples and where its batches end up. Nothing here loads torch unless the store is on a GPU."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gprep.engine.device import on_stream
from gprep.errors import UsageError, unknown
from gprep.format.snapshot import Snapshot
from gprep.model.indexing import index_dtype
from gprep.model.subgraph import Subgraph
from gprep.sampling.backend import SamplingBackend
from gprep.sampling.cpu.backend import NumbaSampling
from gprep.sampling.rules import Rules

if TYPE_CHECKING:
    import torch

    from gprep.features.store import FeatureStore

TOPOLOGIES = ("auto", "device", "pinned", "mapped")
_TORCH_FRAMEWORKS = ("torch", "pyg", "dgl")
# By default, the topology may take this share of the GPU's free memory.
_DEVICE_SHARE = 0.25
# For each edge: its place and time in the index; its weight and their sum.
_TIME_BYTES, _WEIGHT_BYTES = 12, 12

Work = Callable[[], Subgraph]


@dataclass(frozen=True)
class Placement:
    """`gpu` is the device of the batches, or None for the CPU."""

    gpu: "torch.device | None" = None
    topology: str = "mapped"
    process: int = field(default_factory=os.getpid)

    @classmethod
    def choose(cls, store: "FeatureStore | None", topology: str, to: str, padded: bool) -> "Placement":
        if topology not in TOPOLOGIES:
            raise unknown("topology", topology, TOPOLOGIES)
        if store is not None and store.device.type == "cuda" and to in _TORCH_FRAMEWORKS and not padded:
            return cls(store.device, topology)
        if topology in ("device", "pinned"):
            raise UsageError(
                f"topology={topology!r} samples on a GPU, which needs a store there, no padding, and to= one of "
                f'{", ".join(_TORCH_FRAMEWORKS)}. For structure alone, pass store=gprep.FeatureStore("cuda").'
            )
        return cls()

    def __reduce__(self) -> tuple[Any, ...]:
        return Placement, ()  # A pickled store is on the CPU too.

    @property
    def samples_on_gpu(self) -> bool:
        return self.topology != "mapped"

    def backend(self, snapshot: Snapshot, rules: Rules) -> SamplingBackend:
        if self.gpu is None or not self.samples_on_gpu:
            return NumbaSampling()
        from gprep.features.budget import free_gpu_memory
        from gprep.sampling.cuda.backend import TritonSampling

        self._check_process()
        index_bytes = _TIME_BYTES * (rules.time is not None) + _WEIGHT_BYTES * (rules.weight is not None)
        size = snapshot.num_edges * (index_dtype(snapshot.num_nodes).itemsize + index_bytes)
        crowded = self.topology == "auto" and size > _DEVICE_SHARE * free_gpu_memory(self.gpu)
        return TritonSampling(self.gpu, pinned=crowded or self.topology == "pinned")

    def moved(self, structure: Subgraph) -> Subgraph:
        if self.gpu is None or self.samples_on_gpu:
            return structure
        from gprep.adapters.torch import graph

        self._check_process()
        return graph(structure).to(self.gpu)

    def side_stream(self) -> Callable[[Work], Subgraph]:
        """A function that does work in any thread, and on a GPU on a stream that does not wait for the model's."""
        if self.gpu is None:
            return lambda work: work()
        import torch

        self._check_process()
        stream = torch.cuda.Stream(self.gpu, priority=-1)
        stream.wait_stream(torch.cuda.current_stream(self.gpu))  # That one may still be writing to the store.

        def finished(work: Work) -> Subgraph:
            with on_stream(stream):
                batch = work()
                stream.synchronize()
            return batch

        return finished

    def received(self, batch: Subgraph) -> Subgraph:
        """A batch that was made on the side stream, ready for this thread's stream."""
        if self.gpu is None:
            return batch
        from gprep.features.prefetch import handed_over

        return batch._map(Subgraph, handed_over, handed_over)

    def _check_process(self) -> None:
        if self.process != os.getpid():
            raise UsageError("A loader with a store on a GPU cannot run in a forked worker. Iterate over it directly.")
