"""A block's edges of one type: as a matrix, as an `edge_index`, with attributes, and normalised by degree."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from gprep.adapters import torch as tensors
from gprep.errors import UsageError, unknown
from gprep.layers.degrees import DegreeSource, degrees_of
from gprep.model.names import EdgeType, describe
from gprep.model.structure import Structure
from gprep.spmm import ops
from gprep.spmm.dtypes import accumulator
from gprep.spmm.tensors import TensorMatrix, call_op

T = TypeVar("T")


class Normalised(NamedTuple):
    """GCN's weight for each edge and, if self-loops are added, for each destination's own row."""

    edges: Tensor
    loops: Tensor | None


class Part(NamedTuple):
    """What the edges into some nodes need besides themselves. Their destinations are the first of their sources.

    `longest` is the most edges that a destination has. `batch_edges` counts the edges of all hops, of which these are
    the first. `degrees` is None where nothing leads back to the whole graph.
    """

    longest: int
    batch_edges: int
    degrees: DegreeSource | None


class Relation:
    """Row `r` of the matrix has the edges into destination `r`. `part` is None if they are all of a graph's edges.

    The indices of a part have been checked. `attributes` may have more rows than there are edges.
    """

    def __init__(
        self,
        edge_type: EdgeType,
        structure: Structure,
        attributes: Mapping[str, Any],
        part: Part | None = None,
        edge_index: Tensor | None = None,
    ) -> None:
        self.type, self.part, self._structure, self._attributes = edge_type, part, structure, attributes
        self._edge_index = edge_index
        self._start()

    def _start(self) -> None:
        self._matrix, self._kept = TensorMatrix(self._structure), dict[Any, Any]()
        if self.part is not None:
            ops.vouch(self._matrix.ticket, self.part.longest)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start()

    @property
    def num_dst(self) -> int:
        return self._matrix.indptr.shape[0] - 1

    @property
    def num_edges(self) -> int:
        return self._matrix.indices.shape[0]

    @property
    def is_square(self) -> bool:
        """Whether it joins a node type to itself."""
        return self.type[0] == self.type[2]

    @property
    def device(self) -> torch.device:
        return self._matrix.indices.device

    def multiply(self, x: Tensor, reduce: str, weight: Tensor | None) -> Tensor:
        return call_op(self._matrix, (self.num_dst, x.shape[0]), x, reduce, weight)

    def edge_index(self, device: torch.device) -> Tensor:
        if self._edge_index is not None:
            return self._keep(("edge_index", device), lambda: self._edge_index.to(device))  # type: ignore[union-attr]
        return self._keep(("edge_index", device), lambda: self._expanded(device))

    def _expanded(self, device: torch.device) -> Tensor:
        counts = self._matrix.indptr.to(device).long().diff()
        destinations = torch.repeat_interleave(counts, output_size=self.num_edges)
        return torch.stack([self._matrix.indices.to(device).long(), destinations])

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes)

    def __getitem__(self, name: str) -> Tensor:
        """An attribute, with a row for each edge."""
        if name not in self._attributes:
            raise unknown(f"{describe(self.type)} attribute", name, self._attributes)
        if isinstance(values := self._attributes[name], Tensor):
            return self._keep(("attribute", name), lambda: values[: self.num_edges])
        return self._converted(name)

    @torch.compiler.disable  # It may read files.
    def _converted(self, name: str) -> Tensor:
        def convert() -> Tensor:
            values = tensors.values(self._attributes[name][: self.num_edges])
            if not isinstance(values, Tensor):
                raise UsageError(f"The {describe(self.type)} attribute {name!r} is text; a layer takes numbers.")
            return values.to(self.device)

        return self._keep(("attribute", name), convert)

    def per_edge(self, given: Any, device: torch.device) -> Any:
        """A layer's argument for these edges, from an attribute's name or from rows for all of the batch's edges."""
        if isinstance(given, str):
            return self._keep(("attribute", given, device), lambda: self[given].to(device))
        if not isinstance(given, Tensor) or not given.ndim or given.shape[0] == self.num_edges:
            return given
        expected = self.num_edges if self.part is None else self.part.batch_edges
        if given.shape[0] != expected:
            raise UsageError(
                f"An argument for the edges ({describe(self.type)}) has shape {tuple(given.shape)}; expected a row "
                f"for each of the {expected:,} edges. If it is not for the edges, pass it by keyword."
            )
        return given[: self.num_edges]

    def normalised(self, given: Any, fill: float, like: Tensor, scaled: bool = True) -> Normalised:
        """The weights for a layer's argument `given`, where a node without a self-loop gets one of weight `fill`.

        With a `fill` of 0, none is added. If `scaled`, the edges of a sample stand for all of their destination's.
        """
        device, dtype = like.device, accumulator(like.dtype)
        if isinstance(given, Tensor):
            return self._normalise(given, fill, device, dtype, scaled)
        key = "normalised", given, fill, device, dtype, scaled
        return self._keep(key, lambda: self._normalise(given, fill, device, dtype, scaled))

    def _normalise(self, given: Any, fill: float, device: torch.device, dtype: torch.dtype, scaled: bool) -> Normalised:
        sources, destinations = self.edge_index(device)
        weight = torch.ones(self.num_edges, dtype=dtype, device=device)
        if given is not None:
            weight = self._one_number(self.per_edge(given, device)).to(dtype)
        is_loop, share = sources == destinations, None
        if self.part is None:
            degrees, loops = degrees_of(destinations, is_loop, weight, self.num_dst, fill)
        else:
            table = self._whole_graph_degrees(given, weight, fill).to(device, dtype)
            degrees, loops = table[:, 0], table[: self.num_dst, 1]
            share = table[: self.num_dst, 2] / self._matrix.indptr.to(device).diff().clamp(min=1)
        # The inner choice keeps the gradient of an isolated node finite.
        inner = torch.where(degrees == 0, 0, torch.where(degrees == 0, 1, degrees).rsqrt())
        own = inner[: self.num_dst]
        outer = own * share if scaled and share is not None else own
        weight = weight * inner.index_select(0, sources) * outer.index_select(0, destinations)
        if not fill:
            return Normalised(weight, None)
        return Normalised(weight.masked_fill(is_loop, 0), loops * own * own)

    def _one_number(self, weight: Tensor) -> Tensor:
        if weight.numel() != self.num_edges:
            raise UsageError(f"edge_weight has shape {tuple(weight.shape)}; expected one number for each edge.")
        return weight.reshape(-1)

    def _whole_graph_degrees(self, given: Any, weight: Tensor, fill: float) -> Tensor:
        assert self.part is not None
        if self.part.degrees is None:
            raise UsageError(
                "This layer normalises by degrees in the whole graph, which only batches from gprep's loaders and "
                "gprep.sample lead back to. Use one of those, or give the layer normalize=False and your own weights."
            )
        name = given if given is None or isinstance(given, str) else self._name_of(given)
        return self.part.degrees.table(self._structure.shape[1], name, weight, fill)

    def _name_of(self, weight: Tensor) -> str:
        for name, values in self._attributes.items():
            if (values is weight or self._kept.get(("attribute", name)) is weight) and not weight.requires_grad:
                return name
        raise UsageError(
            "This layer normalises by weighted degrees in the whole graph, so its edge_weight must be a stored edge "
            'attribute, unchanged. Name it, as in edge_weight="weight". For other weights, use normalize=False.'
        )

    def _keep(self, key: Any, make: Callable[[], T]) -> T:
        """`make()`, which a later layer or step may use again."""
        if key in self._kept:
            return self._kept[key]
        if torch.compiler.is_compiling():  # A compiled function may write over what it has returned.
            return make()
        with torch.inference_mode(False):  # A block that is first used for inference may be trained with later.
            self._kept[key] = make()
        return self._kept[key]
