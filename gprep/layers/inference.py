"""A trained model's result for every node, stored as an attribute."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, ClassVar, Unpack

import numpy as np
import torch
from msgspec import structs
from torch import Tensor, nn
from tqdm.auto import tqdm

from gprep.dataset.dataset import Dataset
from gprep.engine.device import resolve_device
from gprep.engine.engine import Engine
from gprep.errors import UsageError, unknown
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.layers.block import is_typed
from gprep.layers.model import evaluating, modules_in, steps_of
from gprep.layers.passes import WORKING_BYTES
from gprep.layers.rows import Given, Rows
from gprep.layers.run import Run
from gprep.model.names import NODE, ORIGINAL_ID
from gprep.ops.choosing import choose_nodes, title
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Options, Transform
from gprep.spelling import public

# torch and PyG are resident, besides what every step counts on.
_TORCH_BYTES = 320 << 20


@public
def infer(
    dataset: Dataset | PathLike,
    layers: Iterable[Any],
    name: str = "pred",
    *,
    x: Any = "feat",
    type: str | None = None,
    device: Any = None,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> Dataset:
    """Run a model on every node, with all of its edges, and return the dataset with the result as the attribute `name`.

        scored = gprep.infer(ds, [conv1, torch.nn.ReLU(), conv2], memory="1GiB")

    Each of `layers` is a PyG layer, a module or function that works row by row, or a function of `(block, x)`. In a
    typed graph it may be a `HeteroConv`, or a mapping by edge type or by node type. They run in evaluation mode, one
    over all nodes at a time, and what does not fit in `memory` is kept on disk.

    `x` is the first layer's input: the name of a node attribute, a tensor with a row for each node, or a mapping of
    those by node type. `type` is the node type to keep results for; by default, all that the last layer gives.

    `device` is where the layers are, which only has to be said if none but functions have parameters. `progress` shows
    a bar; by default, in a terminal or a notebook.
    """
    if isinstance(layers, Mapping) or not isinstance(layers, Iterable):
        raise UsageError(
            "layers must be a list, such as [conv1, torch.nn.ReLU(), conv2], and not a model or one layer."
        )
    if not isinstance(name, str) or name in ("", ORIGINAL_ID):
        raise UsageError(f"name is {name!r}; expected a name for the new attribute, other than {ORIGINAL_ID!r}.")
    step = Infer(layers=list(layers), attribute=name, x=x, type=type, device=device, progress=progress)
    return produce(dataset, [step], options)


class Infer(Transform, frozen=True, kw_only=True):
    name: ClassVar[str] = "infer"

    layers: list[Any]
    attribute: str
    x: Any
    type: str | None
    device: Any
    progress: bool | None

    def params(self) -> dict[str, Any]:
        layers = [getattr(layer, "__name__", layer.__class__.__name__) for layer in self.layers]
        return {"name": self.attribute, "type": self.type, "layers": layers}

    def inputs(self) -> None:
        """Nothing tells what a function will do, so no result is reused."""

    def apply(self, snapshot: Snapshot, draft: Draft, engine: Engine) -> Manifest:
        wanted = None if self.type is None else choose_nodes(snapshot.manifest, self.type)
        steps = steps_of(self.layers, snapshot.node_types, snapshot.edge_types, wanted)
        engine.reserve(_TORCH_BYTES + WORKING_BYTES, "Inference")
        with ExitStack() as stack:
            stack.enter_context(evaluating(self.layers))
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(min(torch.get_num_threads(), engine.threads))
            parameters = [each for module in modules_in(self.layers) for each in module.parameters()]
            x = self._inputs(snapshot, parameters)
            run = Run(snapshot, steps, x, self._device(parameters), draft, engine)
            if not run.forms or (wanted is not None and wanted not in run.forms):
                raise UsageError(
                    f"The last layer gives no rows for {wanted or 'any type'}, since none of its edges end there."
                )
            hidden = None if self.progress is None else not self.progress
            bar = tqdm(
                desc="Inference", total=run.work, disable=hidden, bar_format="{l_bar}{bar}| {elapsed}<{remaining}"
            )
            columns = run.write(
                self.attribute, [wanted] if wanted else list(run.forms), partial(_advance, stack.enter_context(bar))
            )
        nodes = dict(snapshot.manifest.nodes)
        for node_type, column in columns.items():
            if self.attribute in nodes[node_type].attributes:
                draft.warnings.append(f"Replaced the {title(node_type, self.attribute)}, which the input had already.")
            nodes[node_type] = structs.replace(
                nodes[node_type], attributes=nodes[node_type].attributes | {self.attribute: column}
            )
        draft.report["inferred"] = self.attribute
        return structs.replace(snapshot.manifest, nodes=nodes, shards=())

    def _device(self, parameters: list[nn.Parameter]) -> torch.device:
        found = {parameter.device for parameter in parameters}
        device = resolve_device(self.device or next(iter(found), "cpu"))
        if found - {device}:
            raise UsageError(
                f"Some layers are on {(found - {device}).pop()}. Move them first: model.to({str(device)!r})."
            )
        return device

    def _inputs(self, snapshot: Snapshot, parameters: list[nn.Parameter]) -> dict[str, Rows]:
        floats = next((each.dtype for each in parameters if each.is_floating_point()), torch.get_default_dtype())
        given, found = self.x, dict[str, Rows]()
        if isinstance(given, str):
            given = {name: given for name in snapshot.node_types if given in snapshot.columns[name]}
            if not given:
                names = dict.fromkeys(key for name in snapshot.node_types for key in snapshot.columns[name])
                raise unknown("node attribute for x", self.x, names)
        elif not hasattr(given, "items"):
            if is_typed(snapshot.node_types, snapshot.edge_types):
                raise UsageError("The graph is typed, so x must be an attribute's name, or a mapping by node type.")
            given = {NODE: given}
        for name, source in given.items():
            count = snapshot.manifest.nodes[choose_nodes(snapshot.manifest, name)].count
            if isinstance(source, str):
                column = snapshot.columns[name][source]
                if column.dtype == object:
                    raise UsageError(f"The {title(name, source)} is text; a layer takes numbers.")
                found[name] = Given(column, floats)
            elif isinstance(source, Tensor | np.ndarray) and source.shape[:1] == (count,):
                found[name] = Given(source, None if isinstance(source, Tensor) else floats)
            else:
                what = (
                    f"has shape {tuple(source.shape)}"
                    if hasattr(source, "shape")
                    else f"is {source.__class__.__name__}"
                )
                raise UsageError(f"x {what}; expected a tensor with {count:,} rows, one for each {name}.")
        return found


def _advance(bar: Any, amount: float) -> None:
    bar.update(min(amount, bar.total - bar.n))  # Shares may add up to a little more than the whole.
