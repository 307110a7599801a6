"""Splits that arrive as arrays and mappings, from a user or from OGB's pickles."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gprep.dataset.dataset import Splits
from gprep.engine.engine import Engine
from gprep.errors import DataError, GprepError, UsageError, unknown
from gprep.format.draft import Draft
from gprep.format.manifest import Column, Manifest
from gprep.format.split_fields import (
    EDGE_TYPE,
    ID_FIELDS,
    NO_IDS,
    Ids,
    SplitField,
    guess_ids,
    splits_from,
    without_derived,
)
from gprep.model.indexing import row_ids
from gprep.model.splits import Split
from gprep.model.values import Values, as_values
from gprep.ops.split_ids import wrong_split_ids

SCHEME = "default"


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


def write_splits(
    schemes: Mapping[str, Any], manifest: Manifest, draft: Draft, engine: Engine
) -> tuple[Split[Column], ...]:
    fields: list[SplitField] = []
    for scheme, named in schemes.items():
        for name, given in named.items():
            if not (isinstance(name, str) and isinstance(scheme, str)):
                raise UsageError(f"The split {name!r} needs a string as its name.")
            for key, ids, values in (_links if _are_links(given, manifest) else _members)(name, given, manifest):
                column = draft.put_split(scheme, name, key, values)
                fields.append(SplitField(scheme=scheme, name=name, field=key, ids=ids, column=column))
    for field in fields:
        if wrong := next(wrong_split_ids(field, fields, manifest, draft.attribute, engine), None):
            raise DataError(f"The split {field.label}, row {wrong[0]}: {wrong[2]}")
    splits = splits_from(fields, manifest)
    for split in splits:
        if split.unknown:
            key, column = next(iter(split.unknown.items()))
            raise DataError(
                f"The split {split.label}/{key} has shape {column.shape}, which fits neither a list of ids nor links. "
                "Links are edge, of shape (n, 2), or head and tail, of shape (n,). "
                "Their negatives are edge_neg, of shape (m, 2), or head_neg and tail_neg, with a row for each link."
            )
    return splits


def _is_scheme(value: Any, manifest: Manifest) -> bool:
    """Any other mapping is one split, by node type or by field."""
    if not isinstance(value, Mapping) or _are_links(value, manifest):
        return False
    return isinstance(value, Splits) or not {"train", "valid", "val", "test"}.isdisjoint(value.keys() - manifest.nodes)


def _are_links(split: Any, manifest: Manifest) -> bool:
    return isinstance(split, Mapping) and any(field in split for field in ID_FIELDS if field not in manifest.nodes)


def _links(name: str, given: Mapping[str, Any], manifest: Manifest) -> Iterator[tuple[str | None, Ids, Values]]:
    for field, values in without_derived(given).items():
        ids = guess_ids(field, given, list(manifest.nodes), False)
        if ids is None and field in ("edge", "edge_neg") and EDGE_TYPE in given:
            ids = _ids_by_relation(given[EDGE_TYPE], manifest)
        if ids is None and field in ID_FIELDS:
            raise UsageError(
                f"{field!r} of the split {name!r} does not say which nodes it means. Among several node types, give "
                "links as head and tail, with each row's types in head_type and tail_type."
            )
        ids = ids or NO_IDS
        yield field, ids, as_split_rows(values, ids, f"{field!r} of the split {name!r}")


def _ids_by_relation(relations: Any, manifest: Manifest) -> Ids | None:
    """Pairs are within one node type, which the names of their relations may tell."""
    names = set(np.asarray(as_values(relations, EDGE_TYPE)).tolist())
    within = [edges.type for edges in manifest.edges if edges.type[0] == edges.type[2]]
    node_types = (
        {src for src, relation, _ in within if relation in names} if names else {src for src, _, _ in within[:1]}
    )
    return Ids(space="nodes", node_type=node_types.pop()) if len(node_types) == 1 else None


def _members(name: str, given: Any, manifest: Manifest) -> Iterator[tuple[str | None, Ids, Values]]:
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
        yield group, Ids(space="graphs") if group is None else Ids(space="nodes", node_type=group), ids
