"""The degrees by which layers such as GCNConv normalise."""

from collections.abc import Callable
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from gprep.errors import UsageError

Count = Callable[[str | None, float], np.ndarray]
"""For an edge attribute that weighs the edges, and the weight of an added self-loop: a row for each of a block's
sources, with its degree, the weight of its self-loop and its number of edges, all in the whole graph."""

# So many of a batch's weights are compared with the stored ones.
_COMPARED = 64

_sources: WeakValueDictionary[int, "DegreeSource"] = WeakValueDictionary()
_numbers = count()


def degrees_of(destinations: Tensor, is_loop: Tensor, weight: Tensor, nodes: int, fill: float) -> tuple[Tensor, Tensor]:
    """Each node's degree and the weight of its self-loop, with gradients, from all of a graph's edges.

    Unless `fill` is 0, a node has one self-loop, as in PyG: the last of its own, or else one of weight `fill`.
    """
    zeros = weight.new_zeros(nodes)
    if not fill:
        return zeros.index_add(0, destinations, weight), zeros
    places = torch.arange(1, weight.shape[0] + 1, device=weight.device) * is_loop
    last = places.new_zeros(nodes).scatter_reduce(0, destinations, places, "amax")
    loops = torch.cat([weight.new_full((1,), fill), weight]).index_select(0, last)
    return loops.index_add(0, destinations, weight.masked_fill(is_loop, 0)), loops


class DegreeSource:
    """Counts only when a layer first asks. A compiled layer asks through an op, which finds it by its number.

    `stored` gives the dataset's values of an attribute for the first so many edges, if they may have been changed.
    """

    def __init__(self, count: Count, stored: Callable[[str, int], np.ndarray] | None = None) -> None:
        self._count, self._stored = count, stored
        self._tables: dict[tuple[str | None, float], Tensor] = {}
        self._register()

    def _register(self) -> None:
        number = next(_numbers)
        self._number, _sources[number] = torch.tensor(number, device="cpu"), self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()

    def table(self, rows: int, name: str | None, weight: Tensor, fill: float) -> Tensor:
        """The first `rows` of what `count` gives. `weight` is the block's values of the attribute `name`."""
        if torch.compiler.is_compiling():
            return _table(self._number, rows, name, weight.detach(), fill)
        return self._counted(name, weight, fill)[:rows]

    def _counted(self, name: str | None, weight: Tensor, fill: float) -> Tensor:
        if name is not None and self._stored is not None:
            given = weight[:_COMPARED].detach().cpu().double().numpy()
            # A feature store may have rounded them to half precision.
            if not np.allclose(given, self._stored(name, len(given)), rtol=0.01, atol=1e-7, equal_nan=True):
                raise UsageError(
                    f"The batch's values of {name!r} are not the dataset's, from which degrees in the whole graph "
                    "come. Store the weights that you mean, or give the layer normalize=False."
                )
        if (name, fill) not in self._tables:
            self._tables[name, fill] = torch.from_numpy(self._count(name, fill))
        return self._tables[name, fill]


@torch.library.custom_op("gprep::degrees", mutates_args=())
def _table(number: Tensor, rows: int, name: str | None, weight: Tensor, fill: float) -> Tensor:
    return _sources[int(number)]._counted(name, weight, fill)[:rows].to(weight.device, weight.dtype, copy=True)


@_table.register_fake
def _(number: Tensor, rows: int, name: str | None, weight: Tensor, fill: float) -> Tensor:
    return weight.new_empty((rows, 3))
