"""A model's steps over all nodes, one after another, within the memory budget."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch

from gprep.engine.engine import Engine
from gprep.engine.limits import available_memory
from gprep.engine.space import require_space
from gprep.errors import UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Column
from gprep.format.snapshot import Snapshot
from gprep.layers.fused import Fused
from gprep.layers.model import Forms, GraphStep, RowStep, Step, blaming, try_out
from gprep.layers.passes import Passes, Pieces, Total, parts_of, plan_bytes
from gprep.layers.rows import Given, Rows, Space
from gprep.layers.stored import StoredGraph
from gprep.model.names import EdgeType
from gprep.model.packed import Encoding, pack

Advance = Callable[[float], object]

# Matrices stay in memory if that leaves room for so many of the largest layer.
_LAYERS_BESIDE_MATRICES = 3
# A strip has a quarter of the memory at least, and that must hold a column of float64.
_BYTES_PER_NODE = 4 * 8
_ALIGNMENT_BYTES = 1 << 16


@dataclass
class _Stage:
    """A graph step, or at first none, and the row steps that follow it. `forms` are those of its results.

    `parts` has the step's layers if all of them go through the SpMM.
    """

    forms: Forms
    step: GraphStep | None = None
    parts: dict[EdgeType, Fused] | None = None
    row_steps: list[RowStep] = field(default_factory=list)


class Run:
    """Making one tries the steps. `forms` are those of the result, and `work` is what its progress adds up to."""

    def __init__(
        self,
        snapshot: Snapshot,
        steps: list[Step],
        x: dict[str, Rows],
        device: torch.device,
        draft: Draft,
        engine: Engine,
    ) -> None:
        graph_steps = [step for step in steps if isinstance(step, GraphStep)]
        has_functions = any(step.function is not None for step in graph_steps)
        types = [name for name in snapshot.edge_types if has_functions or any(name in s.convs for s in graph_steps)]
        self._graph, self._draft, self._x = StoredGraph(snapshot, types, has_functions, draft, engine), draft, x
        self.forms, self.work = {name: rows.form for name, rows in x.items()}, len(graph_steps) or 1
        self._stages, every = [_Stage(self.forms)], list(self.forms.items())
        for step in steps:
            before, self.forms = self.forms, try_out(step, self.forms, self._graph, device)
            every += self.forms.items()
            if isinstance(step, GraphStep):
                self._stages.append(_Stage(self.forms, step, parts_of(step, before)))
            else:
                self._stages[-1].row_steps.append(step)
                self._stages[-1].forms = self.forms

        counts = self._graph.counts
        least = self._graph.nbytes + _BYTES_PER_NODE * max(counts.values()) + _ALIGNMENT_BYTES
        engine.require_memory(least, f"Inference over {snapshot.num_nodes:,} nodes")
        room = min(engine.budget, max(available_memory(), least)) - self._graph.nbytes
        largest = max((counts[name] * form.nbytes for name, form in every), default=0)
        multiplied = {name for stage in self._stages for name in stage.parts or ()}
        matrices = sum(plan_bytes(self._graph.matrix(name)) for name in multiplied)
        resident = device.type == "cpu" and matrices + max(_LAYERS_BESIDE_MATRICES * largest, least) <= room
        self._space = Space(room - matrices if resident else room, largest, draft.scratch)
        widest = max((form.nbytes for _, form in every), default=0)
        self._passes = Passes(self._graph, self._space, device, engine, resident, widest)

    def write(self, name: str, kept: list[str], advance: Advance) -> dict[str, Column]:
        """Run all stages, and store the result for the `kept` node types."""
        x, (*stages, last), columns = self._x, self._stages, {}
        needed = sum(self._graph.counts[each] * self.forms[each].nbytes for each in kept)
        require_space(self._draft.folder, needed, "Inference")
        # A copy of the input on disk would serve only a layer that gathers.
        if stages and not stages[0].row_steps and self._stages[1].parts is not None and not self._space.keeps_layers:
            stages = stages[1:]
        for stage in stages:
            x = self._kept(stage, x, advance if stage.step else lambda share: None)
        for node_type, pieces in self._results(last, x, kept, advance).items():
            form = self.forms[node_type]
            writer = self._draft.column(node_type, name, Encoding("dense", form.stored.name, form.shape))
            for rows in pieces:
                writer.append(pack(form.array(rows)))
            columns[node_type] = writer.close()
        return columns

    def _kept(self, stage: _Stage, x: dict[str, Rows], advance: Advance) -> dict[str, Rows]:
        """A stage's results, which take the place of `x`."""
        out = {}
        for name, pieces in self._results(stage, x, list(stage.forms), advance).items():
            # Once the SpMMs are done, a row needs only its own input, and so may be written over that.
            in_place = stage.parts is not None and x[name].form == stage.forms[name] and not isinstance(x[name], Given)
            out[name], start = x[name] if in_place else self._space.rows(self._graph.counts[name], stage.forms[name]), 0
            for rows in pieces:
                out[name].write(start, rows)
                start += len(rows)
        for name, before in x.items():
            if out.get(name) is not before:
                before.close()
        return out

    def _results(self, stage: _Stage, x: dict[str, Rows], types: list[str], advance: Advance) -> dict[str, Pieces]:
        """For these node types. The SpMMs are done at once, and the rest as the pieces are taken."""
        passes, step, parts = self._passes, stage.step, stage.parts
        if step is None:
            pieces = {name: passes.read(x[name]) for name in types}
        elif parts is None:
            pieces = {name: passes.gathered(step, x, name) for name in types}
        else:
            totals: dict[str, list[Total]] = {name: [] for name in types}
            for name, layer in parts.items():
                total = passes.total(layer, name, x[name[0]], lambda share: advance(share / 2 / len(parts)))
                totals[name[2]].append(total)
            pieces = {name: passes.updated(totals[name], step.aggr, x[name]) for name in types}
        each_row = (1 if parts is None else 1 / 2) / max(sum(self._graph.counts[name] for name in types), 1)
        return {name: _finished(stage, name, pieces[name], lambda rows: advance(rows * each_row)) for name in types}


def _finished(stage: _Stage, node_type: str, pieces: Pieces, advance: Advance) -> Iterator[torch.Tensor]:
    """After the row steps. `advance` is given each piece's number of rows."""
    shape = stage.forms[node_type].shape
    with blaming(" to ".join(dict.fromkeys(step.label for step in [stage.step, *stage.row_steps[-1:]] if step)) or "x"):
        for rows in pieces:
            for row_step in stage.row_steps:
                rows = row_step(node_type, rows)
            if rows.shape[1:] != shape:
                raise UsageError(f"The rows had the shape {shape} for some nodes, and {tuple(rows.shape[1:])} later.")
            yield rows
            advance(len(rows))
