"""Splits that arrive as arrays and mappings, from a user or from OGB's pickles, and what their ids refer to."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gprep.dataset.dataset import Splits
from gprep.engine.engine import Engine
from gprep.errors import DataError, GprepError, UsageError, unknown
from gprep.format.draft import Draft
from gprep.format.manifest import Ids, Manifest, Split
from gprep.model.indexing import row_ids
from gprep.model.names import NODE
from gprep.model.splits import EDGE_TYPE, LINK_FIELDS
from gprep.model.values import Values, as_values
from gprep.ops.split_ids import wrong_split_ids

SCHEME = "default"
_OTHER_FIELDS = ("relation", "year", "time", "weight", "head_type", "tail_type", EDGE_TYPE)


def ids_of(field: str | None, siblings: Collection[Any], node_types: Sequence[str], of_graphs: bool) -> Ids | None:
    """What a split's field holds, by OGB's names for them. `of_graphs` says that a plain array counts graphs."""
    if field is None and of_graphs:
        return Ids(space="graphs")
    if field in node_types and list(node_types) != [NODE]:
        return Ids(space="nodes", node_type=field)
    if field in LINK_FIELDS and (type_field := f"{field.removesuffix('_neg')}_type") in siblings:
        return Ids(space="nodes", type_field=type_field)
    if field in (None, *LINK_FIELDS) and len(node_types) == 1:
        return Ids(space="nodes", node_type=node_types[0])
    return Ids(space="none") if field in _OTHER_FIELDS else None


def as_split_rows(given: Any, ids: Ids | None, where: str) -> Values:
    values = as_values(given, where)
    if not isinstance(values, np.ndarray) or not values.ndim:
        raise DataError(f"{where} is not an array with rows.")
    if ids is None or ids.space == "none":
        return values
    if values.size and values.dtype.kind not in "iu":
        raise DataError(f"{where} has dtype {values.dtype}; expected integer ids.")
    return values.astype(np.int64, copy=False)


def as_schemes(given: Mapping[str, Any], manifest: Manifest) -> Mapping[str, Any]:
    """`given` has splits by name, as `Dataset.splits` does, or schemes of such, as `Dataset.split_schemes` does."""
    are_schemes = bool(given) and all(_is_scheme(value, manifest) for value in given.values())
    return given if are_schemes else {SCHEME: given}


def write_splits(schemes: Mapping[str, Any], manifest: Manifest, draft: Draft, engine: Engine) -> tuple[Split, ...]:
    splits: list[Split] = []
    for scheme, named in schemes.items():
        for name, split in named.items():
            if not (isinstance(name, str) and isinstance(scheme, str)):
                raise UsageError(f"The split {name!r} needs a string as its name.")
            written = _links if _are_links(split, manifest) else _members
            splits += written(scheme, name, split, manifest, draft)
    for split in splits:
        for row, _, problem in wrong_split_ids(split, splits, manifest, draft.attribute, engine):
            raise DataError(f"The split {split.label}, row {row}: {problem}")
    return tuple(splits)


def _is_scheme(value: Any, manifest: Manifest) -> bool:
    """Any other mapping is one split, by node type or by field."""
    if not isinstance(value, Mapping) or _are_links(value, manifest):
        return False
    return isinstance(value, Splits) or not {"train", "valid", "val", "test"}.isdisjoint(value.keys() - manifest.nodes)


def _are_links(split: Any, manifest: Manifest) -> bool:
    return isinstance(split, Mapping) and any(field in split for field in LINK_FIELDS if field not in manifest.nodes)


def _links(scheme: str, name: str, fields: Mapping[str, Any], manifest: Manifest, draft: Draft) -> Iterator[Split]:
    # A dataset derives the pairs of links between two node types from their heads and tails.
    derived = ("edge", "edge_neg") if "head" in fields and EDGE_TYPE in fields else ()
    for field, given in fields.items():
        if field in derived:
            continue
        ids = ids_of(field, fields, list(manifest.nodes), False)
        if ids is None and field in LINK_FIELDS:
            raise UsageError(
                f"{field!r} of the split {name!r} does not say which nodes it means. Among several node types, give "
                "links as head and tail, with each row's types in head_type and tail_type."
            )
        ids = ids or Ids(space="none")
        yield draft.put_split(scheme, name, field, ids, as_split_rows(given, ids, f"{field!r} of the split {name!r}"))


def _members(scheme: str, name: str, given: Any, manifest: Manifest, draft: Draft) -> Iterator[Split]:
    """Graphs of a collection, or nodes."""
    by_type, node_types = isinstance(given, Mapping), list(manifest.nodes)
    if by_type and manifest.num_graphs > 1:
        raise UsageError(f"The split {name!r} is a mapping, but a collection's splits hold graph ids. Pass an array.")
    if not by_type and manifest.num_graphs == 1 and len(node_types) != 1:
        raise UsageError(f"The split {name!r} does not say which nodes it means. Pass a mapping by node type.")
    for group, values in given.items() if by_type else [(None if manifest.num_graphs > 1 else node_types[0], given)]:
        if by_type and group not in node_types:
            raise unknown("node type", group, node_types)
        count, noun = (manifest.num_graphs, "graph") if group is None else (manifest.nodes[group].count, "node")
        try:
            ids = row_ids(as_values(values, "It"), count, noun)
        except GprepError as error:
            raise DataError(f"The split {name!r}: {error}") from error
        if ids.ndim == 0:
            raise DataError(f"The split {name!r} is one number; expected an array of ids, or a mask.")
        space = Ids(space="graphs") if group is None else Ids(space="nodes", node_type=group)
        yield draft.put_split(scheme, name, group if by_type else None, space, ids)
