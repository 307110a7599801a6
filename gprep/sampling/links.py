"""The links that batches are made of, however a user or a split gives them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gprep.dataset.attribute import Attribute
from gprep.dataset.dataset import Dataset, snapshot_of
from gprep.errors import UsageError, unknown
from gprep.format.manifest import Column
from gprep.format.split_fields import ID_FIELDS, TYPE_FIELDS, is_directed, links_from, without_derived
from gprep.model.edge_index import as_edge_index
from gprep.model.indexing import expand_ranges, owners
from gprep.model.names import Attributes, EdgeType
from gprep.model.splits import PAIRS, RELATION, TRAIN, TYPE_ARRAYS, Links
from gprep.model.times import DATES, TIME, as_dates
from gprep.model.values import as_values
from gprep.sampling.rules import Rules
from gprep.sampling.seeds import as_times, node_ids


class GivenLinks:
    """Link `i` goes from `pairs[0, i]` to `pairs[1, i]`, and has the edge type `types[kinds[i]]`.

    `fields` has their other columns, such as a time. They are `for_training` if they are the training split or the
    graph's own edges, and `held_out` if they are any other split of the dataset, by its name or as a copy of its ids.
    They are `stored` unless the caller gave the ids.
    """

    def __init__(self, dataset: Dataset, given: Any, edge_type: EdgeType | None) -> None:
        match given:
            case ((str(source), str(relation), str(destination)), links):
                edge_type, given = (source, relation, destination), links
        self.stored = given is None or isinstance(given, str)
        if edge_type is not None and edge_type not in dataset.edge_types:
            raise unknown("edge type", edge_type, dataset.edge_types)
        self._dataset, candidates = dataset, dataset.edge_types if edge_type is None else [edge_type]
        self._links: Links[Any] | None = None
        if isinstance(given, str | Mapping):
            self._links = links = _stored(dataset, given) if isinstance(given, str) else _from_fields(dataset, given)
            shown = {field: links.attributes[name] for name, field in links.shown_as.items()}
            self.fields: Attributes[Any] = Attributes(
                links.attributes | (shown if isinstance(given, str) else dict(given))
            )
            self.pairs = _pairs(links)
            self.types, self.kinds = _kinds(dataset, links, candidates)
            for kind, name in enumerate(self.types):
                self._check_ids(name, self.pairs if len(self.types) == 1 else self.pairs[:, self.kinds == kind])
        else:
            self.types = [_only(candidates)]
            stored = dataset[0][self.types[0]]
            if given is None:
                self.fields, self.pairs = stored.edge, stored.edge_index
            else:
                self.fields, self.pairs = Attributes(), as_edge_index(given, stored.sizes, self.types[0]).copy()
            self.kinds = np.zeros(len(self), np.int8)
        split = (given or TRAIN) if self.stored else self._split_with_same_ids()
        self.for_training, self.held_out = split == TRAIN, split not in (TRAIN, None)

    def __len__(self) -> int:
        return self.pairs.shape[1]

    def times(self, before: Any, rules: Rules) -> np.ndarray:
        return as_times(self._column(before), len(self), "link", self._dataset, rules)

    def own_times(self, node_types: Sequence[str]) -> tuple[str, np.ndarray] | None:
        """The field that says both when the links happen and when some of these nodes appear, with its values."""
        snapshot = snapshot_of(self._dataset)
        history = snapshot.manifest.history
        for name in (history.time, TIME) if history else (TIME,):
            if name in self.fields and any(name in snapshot.columns[each] for each in node_types):
                dates = as_dates(self.fields[name])
                times = np.asarray(self.fields[name] if dates is None else dates.astype(DATES).view(np.int64))
                if times.dtype.kind in "iuf" and times.size == len(self):
                    return name, times.reshape(-1)
        return None

    def outline(self, name: EdgeType) -> Links[Any]:
        """What the links of one type are like, without any of them."""
        manifest = snapshot_of(self._dataset).manifest
        records = [links for links in (self._links, *self._of_scheme()) if links and links.may_be(name)]
        directed = all(links.directed for links in records)
        if not records:
            directed = is_directed(name, manifest.edge_set(name).attributes, manifest)
        return Links(type=name, count=0, arrays={}, attributes=dict.fromkeys(self.fields), directed=directed)

    def labels(self, given: Any, negatives: int | None) -> np.ndarray:
        """Beside negatives, whose label is 0, classes from 0 on count from 1 if any split has the class 0."""
        labels = np.array(as_values(self._column(given), "labels"))
        if labels.dtype == object or labels.shape not in ((len(self),), (len(self), 1)):
            raise UsageError(f"labels is {labels.dtype} of shape {labels.shape}; expected {len(self):,} numbers.")
        labels = labels.reshape(-1)
        if negatives is None:
            negatives = any(links.negatives for links in (self._links, *self._of_scheme()) if links)
        if labels.dtype.kind == "f" or not negatives or not self._has_class_zero(given, labels):
            return labels
        return labels.astype(np.int64) + (labels >= 0)

    def own_negatives(self, name: EdgeType, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (2, n) negatives that came with the links at `positions`, and which of those each belongs to."""
        if self._links is None:
            return np.empty((2, 0), np.int64), np.empty(0, np.int64)
        if (shared := self._links.shared_negatives()) is not None:
            # Each link takes an even share, so that an epoch has each negative once.
            places, offsets = expand_ranges(*((positions + end) * shared.count // len(self) for end in (0, 1)))
            sources, destinations = shared.ends(places).values()
            rows = owners(offsets)
        else:
            sources, destinations = self._links.negative_pairs(positions)
            rows = np.arange(len(positions)).repeat(sources.shape[1])
        pairs = np.stack([sources.reshape(-1), destinations.reshape(-1)])
        self._check_ids(name, pairs)
        return pairs, rows

    def most_own_negatives(self) -> int:
        """For one link."""
        return 0 if self._links is None else self._links.negatives_each

    def _split_with_same_ids(self) -> str | None:
        """So that `ds.splits["test"]` gets the negatives that "test" does."""
        splits = snapshot_of(self._dataset).manifest.default_scheme()
        for name in sorted(splits, key=lambda name: name != TRAIN):
            links = splits[name].links
            fits = links and links.count == len(self) and links.has_both_ends and all(map(links.may_be, self.types))
            if fits and np.array_equal(self.pairs, _pairs(_stored(self._dataset, name))):
                return name
        return None

    def _of_scheme(self) -> list[Links[Column]]:
        """The default scheme's links, of any of the same types."""
        splits = snapshot_of(self._dataset).manifest.default_scheme().values()
        return [split.links for split in splits if split.links and any(map(split.links.may_be, self.types))]

    def _has_class_zero(self, given: Any, labels: np.ndarray) -> bool:
        """Labels that are a field of the links, by name or by their values, are decided with those of all splits."""
        if not labels.all():
            return True
        names = [given]
        if not isinstance(given, str):
            alike = [name for name, values in self.fields.items() if np.shape(values) in ((len(self),), (len(self), 1))]
            names = [name for name in alike if np.array_equal(np.ravel(self.fields[name]), labels)]
        snapshot = snapshot_of(self._dataset)
        columns = [
            snapshot.column(column)
            for links in self._of_scheme()
            for name, column in links.attributes.items()
            if name in names or links.shown_as.get(name) in names
        ]
        return any(column.encoding.categories or not np.all(column[:]) for column in columns)

    def _column(self, given: Any) -> Any:
        if isinstance(given, str) and given not in self.fields:
            raise unknown("field of the links", given, self.fields)
        return self.fields[given] if isinstance(given, str) else given

    def _check_ids(self, name: EdgeType, pairs: np.ndarray) -> None:
        node_ids(self._dataset, name[0], pairs[0])
        node_ids(self._dataset, name[2], pairs[1])


def _pairs(links: Links[Any]) -> np.ndarray:
    return np.stack([ids[:, 0] for ids in links.ends(slice(None)).values()])


def _stored(dataset: Dataset, name: str) -> Links[Any]:
    snapshot = snapshot_of(dataset)
    splits = snapshot.manifest.default_scheme()
    if name not in splits:
        raise unknown("split", name, splits)
    links = splits[name].links
    if links is None:
        raise UsageError(f"The split {name!r} holds nodes, not links. Make one with `gprep split --on edges`.")
    if not links.has_both_ends:
        raise UsageError(f"The split {name!r} has no destinations, so its rows are not links.")
    return links.map(lambda column: Attribute(snapshot.column(column)))


def _from_fields(dataset: Dataset, given: Mapping[str, Any]) -> Links[Any]:
    telling = {name: values for name, values in without_derived(given).items() if name in (*ID_FIELDS, *TYPE_FIELDS)}
    others = {name: np.atleast_1d(as_values(values, f"The field {name!r}")) for name, values in telling.items()}
    ids = {name: others.pop(name) for name in telling if name in ID_FIELDS}
    for name, values in ids.items():
        if values.size and values.dtype.kind not in "iu":
            raise UsageError(f"The field {name!r} is {values.dtype} of shape {values.shape}; expected rows of ids.")
    links = links_from(ids, others, (None, None), snapshot_of(dataset).manifest)
    if "edge" in ids and (links is None or PAIRS not in links.arrays):
        raise UsageError(
            f"The field 'edge' has shape {ids['edge'].shape}; expected (num_links, 2), as in OGB's splits."
        )
    if links is None or not links.has_both_ends:
        raise UsageError(
            f"The links have the fields {list(given)}; expected edge, or head and tail, or source_node and target_node."
        )
    if misfits := [name for name in ids if name.endswith("_neg")]:
        raise UsageError(f"The field {misfits[0]!r} has shape {ids[misfits[0]].shape}, which does not fit the links.")
    return links


def _kinds(dataset: Dataset, links: Links[Any], candidates: list[EdgeType]) -> tuple[list[EdgeType], np.ndarray]:
    """The links' edge types, and each one's position among them."""
    fitting = list(filter(links.may_be, candidates))
    if not fitting:
        raise UsageError(f"The links are of the type {links.type}, which is none of the edge types {candidates}.")
    telling = {role: links.arrays[role] for role in TYPE_ARRAYS if role in links.arrays}
    if RELATION in links.attributes and len(fitting) > 1:
        telling[RELATION] = links.attributes[RELATION]
    if len(dataset.edge_types) == 1 or not telling:
        return [_only(fitting)], np.zeros(links.count, np.int8)
    codes: dict[tuple, int] = {}
    columns = (np.ravel(values).tolist() for values in telling.values())
    rows = np.fromiter((codes.setdefault(row, len(codes)) for row in zip(*columns, strict=True)), np.int64, links.count)
    found = [_matching(dataset, dict(zip(telling, row, strict=True)), fitting) for row in codes]
    types = [name for name in fitting if name in found]
    return types, np.array([types.index(name) for name in found], np.int32)[rows]


def _matching(dataset: Dataset, row: dict[str, Any], candidates: list[EdgeType]) -> EdgeType:
    def named(name: EdgeType) -> bool:
        return all(row.get(role, part) == part for role, part in zip(TYPE_ARRAYS, name, strict=True))

    def numbered(name: EdgeType) -> bool:
        """In ogbl-biokg, all edges of a type have its relation's number."""
        edge = dataset[0][name].edge
        return RELATION in edge and np.ravel(edge[RELATION][:1]).tolist() == [row[RELATION]]

    found = list(filter(named, candidates))
    if len(found) > 1 and RELATION in row:
        found = list(filter(numbered, found))
    if not found:
        raise UsageError(f"A link has {row}, which fits none of the edge types {candidates}.")
    return _only(found)


def _only(candidates: list[EdgeType]) -> EdgeType:
    if len(candidates) != 1:
        raise UsageError(f"The links could be of any of the edge types {candidates}. Name one as edge_type=.")
    return candidates[0]
