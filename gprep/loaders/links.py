"""The links that batches are made of, however a user or a split gives them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.errors import UsageError, unknown
from gprep.loaders.rules import Rules
from gprep.loaders.seeds import as_times, node_ids
from gprep.model.edge_index import as_edge_index
from gprep.model.indexing import expand_ranges, owners
from gprep.model.names import Attributes, EdgeType
from gprep.model.splits import TRAIN
from gprep.model.values import as_values


class GivenLinks:
    """Link `i` goes from `pairs[0, i]` to `pairs[1, i]`, and has the edge type `types[kinds[i]]`.

    `fields` has their other columns, such as a time or their own negatives. They are `for_training` if they are the
    training split or the graph's own edges.
    """

    def __init__(self, dataset: Dataset, given: Any, edge_type: EdgeType | None) -> None:
        match given:
            case ((str(source), str(relation), str(destination)), links):
                edge_type, given = (source, relation, destination), links
        self._is_stored = given is None or isinstance(given, str)
        self.for_training = given is None or (isinstance(given, str) and given == TRAIN)
        if edge_type is not None and edge_type not in dataset.edge_types:
            raise unknown("edge type", edge_type, dataset.edge_types)
        self._dataset, candidates = dataset, dataset.edge_types if edge_type is None else [edge_type]
        if isinstance(given, str):
            split, given = given, dataset.splits[given]
            if not isinstance(given, Mapping) or given.keys() <= set(dataset.node_types):
                raise UsageError(f"The split {split!r} holds nodes, not links. Make one with gprep split --on edges.")
            candidates = _declared(dataset, split, candidates)
        if isinstance(given, Mapping):
            self.fields: Attributes[Any] = Attributes(given)
            self.pairs = _pairs(given)
            self.types, self.kinds = _kinds(dataset, given, candidates, len(self))
            for kind, name in enumerate(self.types):
                self._check_ids(name, self.pairs if len(self.types) == 1 else self.pairs[:, self.kinds == kind])
            return
        self.types = [_only(candidates)]
        stored = dataset[0][self.types[0]]
        if given is None:
            self.fields, self.pairs = stored.edge, stored.edge_index
        else:
            self.fields, self.pairs = Attributes(), as_edge_index(given, stored.sizes, self.types[0]).copy()
        self.kinds = np.zeros(len(self), np.int8)

    def __len__(self) -> int:
        return self.pairs.shape[1]

    def times(self, before: Any, rules: Rules) -> np.ndarray:
        """A split's field holds the same kind of time as the edge attribute of its name."""
        attribute = self._dataset[0][self.types[0]].edge.get(before) if isinstance(before, str) and self.types else None
        kind = attribute.time if attribute is not None and self._is_stored else None
        return as_times(self._column(before), len(self), "link", self._dataset, rules, kind)

    def labels(self, given: Any) -> np.ndarray:
        labels = np.array(as_values(self._column(given), "labels"))
        if labels.dtype == object or labels.shape not in ((len(self),), (len(self), 1)):
            raise UsageError(f"labels is {labels.dtype} of shape {labels.shape}; expected {len(self):,} numbers.")
        return labels.reshape(-1)

    def own_negatives(self, name: EdgeType, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (2, n) negatives that came with the links at `positions`, and which of those each belongs to."""
        if "edge_neg" in self.fields:
            # OGB's lists are of any length. Each link takes an even share, so that an epoch has each negative once.
            stored = np.asarray(self.fields["edge_neg"]).reshape(-1, 2)
            places, offsets = expand_ranges(*((positions + end) * len(stored) // len(self) for end in (0, 1)))
            pairs, rows = stored[places].T, owners(offsets)
        else:
            sources, destinations = self._negatives_by_row(positions)
            pairs = np.stack([sources.reshape(-1), destinations.reshape(-1)])
            rows = np.arange(len(positions)).repeat(sources.shape[1])
        self._check_ids(name, pairs)
        return pairs.astype(np.int64), rows

    def most_own_negatives(self) -> int:
        """For one link."""
        if "edge_neg" in self.fields:
            return -(-(np.size(self.fields["edge_neg"]) // 2) // max(len(self), 1))
        return self._negatives_by_row(np.empty(0, np.int64))[0].shape[1]

    def _negatives_by_row(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sources and destinations, each of shape (len(positions), negatives of a link)."""

        def rows(*names: str) -> np.ndarray:
            found = [np.asarray(self.fields[name])[positions] for name in names if name in self.fields]
            return np.column_stack(found) if found else np.empty((len(positions), 0), np.int64)

        heads, tails = rows("head_neg"), rows("tail_neg", "target_node_neg")
        if "edge_type" in self.fields:
            return heads, tails
        head, tail = self.pairs[:, positions, None]
        sources = np.hstack([heads, np.broadcast_to(head, tails.shape)])
        return sources, np.hstack([np.broadcast_to(tail, heads.shape), tails])

    def _column(self, given: Any) -> Any:
        if isinstance(given, str) and given not in self.fields:
            raise unknown("field of the links", given, self.fields)
        return self.fields[given] if isinstance(given, str) else given

    def _check_ids(self, name: EdgeType, pairs: np.ndarray) -> None:
        node_ids(self._dataset, name[0], pairs[0])
        node_ids(self._dataset, name[2], pairs[1])


def _pairs(fields: Mapping[str, Any]) -> np.ndarray:
    if "edge" in fields:
        edge = np.asarray(as_values(fields["edge"], "The field 'edge'"))
        if edge.size and edge.shape[1:] != (2,):
            raise UsageError(f"The field 'edge' has shape {edge.shape}; expected (num_links, 2), as in OGB's splits.")
        return edge.reshape(-1, 2).T.copy()
    for ends in (("source_node", "target_node"), ("head", "tail")):
        if fields.keys() >= set(ends):
            return np.stack([np.asarray(as_values(fields[end], f"The field {end!r}")) for end in ends])
    raise UsageError(
        f"The links have the fields {list(fields)}; expected edge, or head and tail, or source_node and target_node."
    )


def _declared(dataset: Dataset, split: str, candidates: list[EdgeType]) -> list[EdgeType]:
    """The candidates that join the one node type which the split's ids are declared to be of, if there is one."""
    arrays = snapshot_of(dataset).manifest.default_split(split)
    types = {array.ids.node_type for array in arrays if array.ids and array.ids.space == "nodes"}
    return [name for name in candidates if types <= {None, name[0]} & {None, name[2]} or len(types) > 1]


def _kinds(
    dataset: Dataset, fields: Mapping[str, Any], candidates: list[EdgeType], count: int
) -> tuple[list[EdgeType], np.ndarray]:
    """The links' edge types, and each one's position among them, from whichever fields tell types apart."""
    telling = [name for name in ("head_type", "edge_type", "tail_type", "relation") if name in fields]
    if len(dataset.edge_types) == 1 or not telling:
        return [_only(candidates)], np.zeros(count, np.int8)
    codes: dict[tuple, int] = {}
    columns = (fields[name] if isinstance(fields[name], list) else np.ravel(fields[name]).tolist() for name in telling)
    rows = np.fromiter((codes.setdefault(row, len(codes)) for row in zip(*columns, strict=True)), np.int64, count)
    found = [_matching(dataset, dict(zip(telling, row, strict=True)), candidates) for row in codes]
    types = [name for name in candidates if name in found]
    return types, np.array([types.index(name) for name in found], np.int32)[rows]


def _matching(dataset: Dataset, row: dict[str, Any], candidates: list[EdgeType]) -> EdgeType:
    def named(name: EdgeType) -> bool:
        parts = zip(("head_type", "edge_type", "tail_type"), name, strict=True)
        return all(row.get(field, part) == part for field, part in parts)

    def numbered(name: EdgeType) -> bool:
        """In ogbl-biokg, all edges of a type have its relation's number."""
        edge = dataset[0][name].edge
        return "reltype" in edge and np.ravel(edge["reltype"][:1]).tolist() == [row["relation"]]

    found = list(filter(named, candidates))
    if len(found) > 1 and "relation" in row:
        found = list(filter(numbered, found))
    if not found:
        raise UsageError(f"A link has {row}, which fits none of the edge types {candidates}.")
    return _only(found)


def _only(candidates: list[EdgeType]) -> EdgeType:
    if len(candidates) != 1:
        raise UsageError(f"The links could be of any of the edge types {candidates}. Name one as edge_type=.")
    return candidates[0]
