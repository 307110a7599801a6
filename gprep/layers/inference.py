"""A trained model's result for every node, stored as an attribute."""

from collections.abc import Callable, Iterable, Iterator, Mapping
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
from gprep.engine.limits import available_memory
from gprep.engine.space import require_space
from gprep.errors import UsageError, unknown
from gprep.format.draft import Draft
from gprep.format.manifest import Column, Manifest
from gprep.format.snapshot import PathLike, Snapshot
from gprep.layers.block import is_typed
from gprep.layers.model import Forms, GraphStep, RowStep, Step, blaming, evaluating, modules_in, steps_of, try_out
from gprep.layers.passes import WORKING_BYTES, Passes, Pieces, parts_of, plan_bytes
from gprep.layers.rows import Given, Rows, Space
from gprep.layers.stored import StoredGraph
from gprep.model.names import NODE, ORIGINAL_ID
from gprep.model.packed import Encoding, pack
from gprep.ops.choosing import choose_nodes, title
from gprep.pipeline.produce import produce
from gprep.pipeline.stage import Options, Transform
from gprep.spelling import public

# torch and PyG are resident, besides what every step counts on.
_TORCH_BYTES = 256 << 20
# Matrices stay in memory if that leaves room for so many of the largest layer.
_LAYERS_BESIDE_MATRICES = 3
# A strip has a quarter of the memory at least, and that must hold a column of float64.
_BYTES_PER_NODE = 4 * 8
_ALIGNMENT_BYTES = 1 << 16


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
            run = _Run(snapshot, steps, x, self._device(parameters), draft, engine)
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


def _advance(bar: tqdm, amount: float) -> None:
    bar.update(min(amount, bar.total - bar.n))  # Shares may add up to a little more than the whole.


class _Run:
    """Stages, each of which is a graph step and the row steps that follow it. The first has only row steps.

    `forms` are those of the result, and `work` is what the calls of `advance` add up to.
    """

    def __init__(
        self, snapshot: Snapshot, steps: list[Step], x: dict[str, Rows], device: Any, draft: Draft, engine: Engine
    ) -> None:
        graph_steps = [step for step in steps if isinstance(step, GraphStep)]
        has_functions = any(step.function is not None for step in graph_steps)
        types = [name for name in snapshot.edge_types if has_functions or any(name in s.convs for s in graph_steps)]
        self._graph, self._draft, self._x = StoredGraph(snapshot, types, has_functions, draft, engine), draft, x
        self.forms = {name: rows.form for name, rows in x.items()}
        self._stages: list[tuple[GraphStep | None, list[RowStep], Forms]] = [(None, [], self.forms)]
        every, multiplied = list(self.forms.items()), set()
        for step in steps:
            before, self.forms = self.forms, try_out(step, self.forms, self._graph, device)
            every += self.forms.items()
            if isinstance(step, GraphStep):
                self._stages.append((step, [], self.forms))
                multiplied.update(parts_of(step, before) or ())
            else:
                graph_step, row_steps, _ = self._stages.pop()
                self._stages.append((graph_step, [*row_steps, step], self.forms))
        self.work = len(graph_steps) or 1

        counts = self._graph.counts
        least = self._graph.nbytes + _BYTES_PER_NODE * max(counts.values()) + _ALIGNMENT_BYTES
        engine.require_memory(least, f"Inference over {snapshot.num_nodes:,} nodes")
        room = min(engine.budget, max(available_memory(), least)) - self._graph.nbytes
        largest = max((counts[name] * form.nbytes for name, form in every), default=0)
        matrices = sum(plan_bytes(self._graph.matrix(name)) for name in multiplied)
        resident = device.type == "cpu" and matrices + max(_LAYERS_BESIDE_MATRICES * largest, least) <= room
        self._space = Space(room - matrices * resident, largest, draft.scratch)
        widest = max((form.nbytes for _, form in every), default=0)
        self._passes = Passes(self._graph, self._space, device, engine, resident, widest)

    def write(self, name: str, kept: list[str], advance: Callable[[float], object]) -> dict[str, Column]:
        """Run all stages, and store the result for the `kept` node types."""
        counts, x, columns = self._graph.counts, self._x, {}
        require_space(self._draft.folder, sum(counts[each] * self.forms[each].nbytes for each in kept), "Inference")
        for number, (step, row_steps, forms) in enumerate(self._stages):
            is_last = number == len(self._stages) - 1
            types, out = kept if is_last else list(forms), dict[str, Rows]()
            in_place = step is not None and parts_of(step, {each: rows.form for each, rows in x.items()}) is not None
            tell = advance if step is not None or is_last else lambda share: None
            for node_type, pieces in self._pieces(step, x, types, tell).items():
                form, start = forms[node_type], 0
                if is_last:
                    writer = self._draft.column(node_type, name, Encoding("dense", form.stored.name, form.shape))
                elif in_place and x[node_type].form == form:  # The SpMMs are done, and a row needs only its own input.
                    out[node_type] = x[node_type]
                else:
                    out[node_type] = self._space.rows(counts[node_type], form)
                for rows in pieces:
                    for row_step in row_steps:
                        rows = row_step(node_type, rows)
                    if rows.shape[1:] != form.shape:
                        raise UsageError(
                            f"The layers gave rows of shape {form.shape}, and then {tuple(rows.shape[1:])}."
                        )
                    if is_last:
                        writer.append(pack(form.array(rows)))
                    else:
                        out[node_type].write(start, rows)
                    start += len(rows)
                if is_last:
                    columns[node_type] = writer.close()
            for node_type, rows_before in x.items():
                if out.get(node_type) is not rows_before:
                    rows_before.close()
            x = out
        return columns

    def _pieces(
        self, step: GraphStep | None, x: dict[str, Rows], types: list[str], advance: Callable[[float], object]
    ) -> dict[str, Pieces]:
        """A step's results for these node types. Its SpMMs are done at once, and the rest as the pieces are taken."""
        passes, count = self._passes, sum(self._graph.counts[name] for name in types)

        def told(pieces: Pieces, share: float) -> Iterator[Tensor]:
            with blaming("x" if step is None else step.label):
                for rows in pieces:
                    yield rows
                    advance(share * len(rows) / count)

        if step is None:
            return {name: told(passes.read(x[name]), 1) for name in types}
        parts = parts_of(step, {name: rows.form for name, rows in x.items()})
        if parts is None:
            return {name: told(passes.gathered(step, x, name), 1) for name in types}
        totals: dict[str, list[Any]] = {name: [] for name in types}
        for name, layer in parts.items():
            totals[name[2]].append(passes.total(layer, name, x[name[0]], lambda share: advance(share / 2 / len(parts))))
        return {name: told(passes.updated(totals[name], step.aggr, x[name]), 1 / 2) for name in types}
