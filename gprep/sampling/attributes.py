"""The rows that a batch's nodes and edges get: from a feature store, or else from the dataset's mapped files."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gprep.errors import UsageError
from gprep.features import BaseStore
from gprep.features.mapped import MappedColumn
from gprep.format.snapshot import Snapshot
from gprep.model.names import Group, describe
from gprep.model.subgraph import Subgraph
from gprep.ops.choosing import Key, choose_attributes
from gprep.ops.indexes import edge_sets
from gprep.sampling.history import joined_rows

if TYPE_CHECKING:
    from gprep.features.store import FeatureStore


class AttributeSource:
    """Gives the node and edge attributes that have the names in `wanted`, or all but text."""

    def __init__(
        self, snapshot: Snapshot, store: "FeatureStore | None", wanted: str | Sequence[str] | None, time: str | None
    ) -> None:
        """`time` is the attribute that is sampled by, which decides whether batches have edges of the history."""
        self._snapshot, self._store = snapshot, store
        self._with_history = {name for name in snapshot.edge_types if edge_sets(snapshot.manifest, name, time)[1:]}
        is_text = _in_dataset(snapshot) if store is None else _in_store(store, snapshot)
        if wanted is None:
            self.keys = [key for key, text in is_text.items() if not text]
        else:
            self.keys = choose_attributes(is_text, wanted, "attribute" if store is None else "attribute of the store")
        for group, name in self.keys:
            if group in self._with_history and name not in snapshot.columns[group]:
                raise UsageError(
                    f"The store's {describe(group)} attribute {name!r} has no rows for the history's edges, which "
                    "before reaches. Name the attributes to add as attributes=, without it."
                )

    @property
    def ranks(self) -> tuple[int, int] | None:
        """This rank and their number, if the store is spread over ranks and so every read is collective."""
        spread = None if self._store is None else self._store._spread
        return None if spread is None else (spread.exchange.rank, spread.exchange.world_size)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_mapped"}

    def add_to(self, batch: Subgraph) -> None:
        for group, name in self.keys:
            if isinstance(group, str):
                batch._nodes[group].node[name] = self._rows(group, name, batch._nodes[group].n_id)
            elif group is not None:
                batch._edges[group].edge[name] = self._rows(group, name, batch._edges[group].e_id)

    def _rows_with_history(self, group: Group, name: str, ids: Any) -> Any:
        """A store holds the graph's rows alone, so the history's come from its files."""
        graph, history = self._snapshot.columns[group][name], self._snapshot.history.columns[group][name]
        if self._store is None:
            return joined_rows(graph, history, ids)
        import torch

        from gprep.adapters.torch import values

        ids = torch.as_tensor(ids, device=self._store.device)
        if graph.encoding.ragged:
            rows = values(joined_rows(graph, history, ids.cpu().numpy()))
            return rows.to(self._store.device) if torch.is_tensor(rows) else rows
        late, early_rows = ids >= len(graph), self._store.gather(ids[ids < len(graph)], group, name)
        rows = early_rows.new_empty((len(ids), *early_rows.shape[1:]))
        rows[~late], rows[late] = early_rows, values(history.rows_at(ids[late].cpu().numpy() - len(graph))).to(rows)
        return rows

    def _rows(self, group: Group, name: str, ids: Any) -> Any:
        if group in self._with_history:
            return self._rows_with_history(group, name, ids)
        return self._mapped[group, name].take(ids) if self._store is None else self._store.gather(ids, group, name)

    @cached_property
    def _mapped(self) -> dict[Key, MappedColumn]:
        return {(group, name): MappedColumn(self._snapshot.columns[group][name]) for group, name in self.keys}


def _in_dataset(snapshot: Snapshot) -> dict[Key, bool]:
    named = {group: columns for group, columns in snapshot.columns.items() if group is not None}
    return {(group, name): column.dtype == object for group in named for name, column in named[group].items()}


def _in_store(store: "FeatureStore", snapshot: Snapshot) -> dict[Key, bool]:
    if not isinstance(store, BaseStore):
        raise UsageError(f"store is a {type(store).__name__}; expected what gprep.FeatureStore.load gives.")
    counts = {group: count for group, count, _ in snapshot.manifest.groups() if group is not None}
    keys = [(group, name) for group, name in store if group is not None]
    for group in dict.fromkeys(group for group, _ in keys):
        if store._readable(group) != range(counts.get(group, 0)):
            raise UsageError(
                f"The store holds the {describe(group)} rows {store._readable(group)}, but {snapshot.name} has "
                f"{counts.get(group, 0):,}. Load it from the same dataset, without rank and world_size, or with group."
            )
    return {key: store._table(*key).is_text for key in keys}
