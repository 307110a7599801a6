"""Splits as OGB shows them: an array, or a mapping of fields such as `edge`, `head` and `tail_neg`.

It is how they come in and go out: from OGB's files and `write`, in `ds.splits` and exports, and in the manifests of
versions 1 and 2. No other code knows these names.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from msgspec import structs

from gprep.format.manifest import Column, Manifest, Record
from gprep.model.names import NODE, SIDES
from gprep.model.splits import NEGATIVE, PAIRS, RELATION, TYPE_ARRAYS, Links, Negatives, Split

A = TypeVar("A")

EDGE_TYPE = "edge_type"
"""The field with the relation's name in each row. Beside it, `head_neg` and `tail_neg` are the two ends of pairs."""

_FIELD_OF_TYPE = dict(zip(TYPE_ARRAYS, ("head_type", EDGE_TYPE, "tail_type"), strict=True))
_HEAD_TAIL = {
    **{PAIRS: "edge", "src": "head", "dst": "tail"},
    **{NEGATIVE + PAIRS: "edge_neg", NEGATIVE + "src": "head_neg", NEGATIVE + "dst": "tail_neg"},
}
_SOURCE_TARGET = _HEAD_TAIL | {"src": "source_node", "dst": "target_node", NEGATIVE + "dst": "target_node_neg"}
ID_FIELDS = tuple(dict.fromkeys([*_HEAD_TAIL.values(), *_SOURCE_TARGET.values()]))
_RESERVED = (*ID_FIELDS, *_FIELD_OF_TYPE.values())
_OGB_RELATION = "relation"
TYPE_FIELDS = (*_FIELD_OF_TYPE.values(), _OGB_RELATION)
"""The fields that may tell which edge type a link is of."""
_OGB_ATTRIBUTES = (_OGB_RELATION, "year", "time", "weight")


class Ids(Record, frozen=True, kw_only=True):
    """What a field's numbers refer to. Nodes are of `node_type`, or of the type in each row of `type_field`."""

    space: Literal["nodes", "graphs", "none"]
    node_type: str | None = None
    type_field: str | None = None


NO_IDS = Ids(space="none")


class SplitField(Record, frozen=True, kw_only=True):
    """One array of a split: all of it if `field` is None. `ids` is None if nobody knows what it refers to."""

    scheme: str
    name: str
    field: str | None = None
    ids: Ids | None
    column: Column

    @property
    def label(self) -> str:
        return "/".join(filter(None, (self.scheme, self.name, self.field)))


class Constant(NamedTuple):
    """A field that is not stored, since it has the same `text` in all its rows."""

    field: str
    text: str
    rows: int


def guess_ids(field: str | None, siblings: Collection[Any], node_types: Sequence[str], of_graphs: bool) -> Ids | None:
    """What a field holds, going by its name. `of_graphs` says that a bare array counts graphs."""
    if field is None and of_graphs:
        return Ids(space="graphs")
    if field in node_types and list(node_types) != [NODE]:
        return Ids(space="nodes", node_type=field)
    if field in ("head", "tail", "head_neg", "tail_neg") and (type_field := f"{field[:4]}_type") in siblings:
        return Ids(space="nodes", type_field=type_field)
    if field in (None, *ID_FIELDS) and len(node_types) == 1:
        return Ids(space="nodes", node_type=node_types[0])
    return NO_IDS if field in (*_OGB_ATTRIBUTES, *_FIELD_OF_TYPE.values()) else None


def fields_of(split: Split[Column], manifest: Manifest) -> list[SplitField]:
    """Its stored arrays. The splits of a graph whose node types have names are mappings by type."""
    places: dict[str | None, int] = {name: place for place, name in enumerate(split.field_order)}
    return sorted(_fields(split, manifest), key=lambda field: places.get(field.field, len(places)))


def _fields(split: Split[Column], manifest: Manifest) -> Iterator[SplitField]:
    def field(name: str | None, ids: Ids | None, column: Column) -> SplitField:
        return SplitField(scheme=split.scheme, name=split.name, field=name, ids=ids, column=column)

    if split.graphs is not None:
        yield field(None, Ids(space="graphs"), split.graphs)
    is_bare = list(manifest.nodes) == [NODE] and not (split.extras or split.unknown)
    for node_type, column in split.nodes.items():
        yield field(None if is_bare else node_type, Ids(space="nodes", node_type=node_type), column)
    if (links := split.links) is not None:
        names = (_SOURCE_TARGET if links.source_target else _HEAD_TAIL) | _FIELD_OF_TYPE
        yield from (field(names[role], _ids_in(role, links), column) for role, column in links.arrays.items())
        taken = {*_RESERVED, *manifest.nodes, *links.shown_as.values(), *split.extras, *split.unknown}
        for name, column in links.attributes.items():
            free = name
            while free in taken:
                free += "_"
            taken.add(free)
            yield field(links.shown_as.get(name, free), NO_IDS, column)
    yield from (field(name, NO_IDS, column) for name, column in split.extras.items())
    yield from (field(name or None, None, column) for name, column in split.unknown.items())


def constants_of(split: Split[Column], manifest: Manifest) -> list[Constant]:
    """The fields that name the links' edge type, where the graph leaves any doubt of it."""
    links = split.links
    if links is None:
        return []
    shown = [_FIELD_OF_TYPE["relation"]] if len(manifest.edges) > 1 else []
    if links.type[0] != links.type[2]:
        shown = list(_FIELD_OF_TYPE.values())
    named = zip(_FIELD_OF_TYPE.values(), links.type, strict=True)
    return [Constant(field, text, links.count) for field, text in named if text is not None and field in shown]


def derived_pairs(fields: Mapping[str | None, Any]) -> dict[str, np.ndarray]:
    """Links between two node types are stored by their ends. Users get pairs too, as within one type."""
    if EDGE_TYPE not in fields:
        return {}
    return {
        f"edge{suffix}": np.stack([fields[f"head{suffix}"].reshape(-1), fields[f"tail{suffix}"].reshape(-1)], axis=1)
        for suffix in ("", "_neg")
        if {f"head{suffix}", f"tail{suffix}"} <= fields.keys()
    }


def without_derived(fields: Mapping[str, A]) -> dict[str, A]:
    derived = ("edge", "edge_neg") if {EDGE_TYPE, "head", "tail"} <= fields.keys() else ()
    return {name: values for name, values in fields.items() if name not in derived}


def splits_from(fields: Iterable[SplitField], manifest: Manifest) -> tuple[Split[Column], ...]:
    """The inverse of `fields_of`. A field that only repeats the links' edge type is left out."""
    by_split: dict[tuple[str, str], dict[str | None, SplitField]] = {}
    for field in fields:
        by_split.setdefault((field.scheme, field.name), {})[field.field] = field
    return tuple(_split_from(scheme, name, own, manifest) for (scheme, name), own in by_split.items())


def links_from(
    ids: dict[str, A], others: dict[str, A], ends: tuple[str | None, str | None], manifest: Manifest
) -> Links[A] | None:
    """The links that the fields of `ids` and the `others` describe, if any. What is used is taken out of both.

    `ends` has the node type of all sources and of all destinations, where the caller knows it.
    """
    source_target = "source_node" in ids
    names = _SOURCE_TARGET if source_target else _HEAD_TAIL
    arrays = _take(ids, names, [PAIRS], _are_pairs) or _take(ids, names, ["src"], _is_one_end)
    if not arrays:
        return None
    count = _rows(next(iter(arrays.values())))
    type_roles: Sequence[str] = TYPE_ARRAYS
    if PAIRS in arrays:
        # In a graph of one edge type, a field named edge_type is the user's own.
        type_roles = ["relation"] if len(manifest.edges) > 1 else []
    else:
        arrays |= _take(ids, names, ["dst"], lambda end: _is_one_end(end) and _rows(end) == count)
    types = _take(others, _FIELD_OF_TYPE, type_roles, lambda text: _rows(text) == count and _is_text(text))

    negatives: Negatives | None = None
    if not types.keys() - {"relation"} and (stored := _take(ids, names, [NEGATIVE + PAIRS], _are_pairs)):
        total = _rows(stored[NEGATIVE + PAIRS])
        arrays, negatives = arrays | stored, "pairs" if count and total % count == 0 else "shared"
    elif arrays.keys() != {"src"}:
        roles = [NEGATIVE + side for side in SIDES]
        if stored := _take(ids, names, roles, lambda end: _rows(end) == count and len(end.shape) <= 2):
            shapes = list(map(_shape, stored.values()))
            are_pairs = "relation" in types and len(shapes) == 2 and shapes[0] == shapes[1]
            arrays, negatives = arrays | stored, "pairs" if are_pairs else "ends"

    fitting = [e for e in manifest.edges if ends[0] in (None, e.type[0]) and ends[1] in (None, e.type[2])]
    of_edges = {name for edges in fitting for name in edges.attributes}
    fields = {_attribute_name(field, others, of_edges): field for field in others if _rows(others[field]) == count}
    attributes = {name: others.pop(field) for name, field in fields.items()}

    relation = None
    if None not in ends:
        types = {role: text for role, text in types.items() if role == "relation"}
        if len(fitting) == 1 and (not types or len(manifest.nodes) > 1):
            relation, types = fitting[0].type[1], {}
    return Links(
        type=(ends[0], relation, ends[1]),
        count=count,
        arrays=arrays | types,
        negatives=negatives,
        attributes=attributes,
        directed=PAIRS not in arrays or is_directed((ends[0], relation, ends[1]), attributes, manifest),
        source_target=source_target,
        shown_as={name: field for name, field in fields.items() if name != field or field in _RESERVED},
    )


def is_directed(edge_type: tuple[str | None, ...], attributes: Collection[str], manifest: Manifest) -> bool:
    """Whether links of this type differ from their reverses, where nobody has said.

    They do between two node types, and in a knowledge graph. A plain edge list often has each pair once, either way.
    """
    relations = sum(edges.type[::2] == edge_type[::2] for edges in manifest.edges)
    return edge_type[0] != edge_type[2] or RELATION in attributes or relations > 1


def _split_from(scheme: str, name: str, fields: dict[str | None, SplitField], manifest: Manifest) -> Split[Column]:
    split: Split[Column] = Split(scheme=scheme, name=name)
    ids: dict[str, Column] = {}
    others: dict[str, Column] = {}
    unknown: dict[str, Column] = {}
    node_types: dict[str, str | None] = {}
    for key, field in fields.items():
        if field.ids is None:
            unknown[key or ""] = field.column
        elif field.ids.space == "none":
            others[key or ""] = field.column
        elif key in (None, field.ids.node_type) and len(field.column.shape) == 1:
            split = split.with_members(field.ids.node_type, field.column)
        else:
            ids[key or ""], node_types[key or ""] = field.column, field.ids.node_type
    src = next((node_types[key] for key in ("edge", "source_node", "head") if key in ids), None)
    dst = next((node_types[key] for key in ("edge", "target_node", "tail") if key in ids), src)
    links = links_from(ids, others, (src, dst), manifest)
    order = tuple(filter(None, fields)) if len(fields) > 1 else ()
    return structs.replace(split, links=links, extras=others, unknown=unknown | ids, field_order=order)


def _take(
    fields: dict[str, A], names: Mapping[str, str], roles: Sequence[str], fits: Callable[[Any], bool]
) -> dict[str, A]:
    """Take the field for each of these roles out of `fields`, if it is there and fits."""
    return {role: fields.pop(names[role]) for role in roles if names[role] in fields and fits(fields[names[role]])}


def _ids_in(role: str, links: Links[Any]) -> Ids:
    if role in TYPE_ARRAYS:
        return NO_IDS
    place = 2 if role.endswith("dst") else 0
    if links.type[place] is None:
        return Ids(space="nodes", type_field=_FIELD_OF_TYPE[TYPE_ARRAYS[place]])
    return Ids(space="nodes", node_type=links.type[place])


def _attribute_name(field: str, fields: Collection[str], of_edges: Collection[str]) -> str:
    """What the edges call the attribute that a field holds."""
    if field in of_edges:
        return field
    if field == _OGB_RELATION and RELATION not in fields:
        return RELATION
    plain = field.removesuffix("_")
    return plain if plain in of_edges and plain not in fields else field


def _shape(array: Any) -> tuple[int, ...]:
    return tuple(array.shape)


def _is_text(array: Any) -> bool:
    return np.dtype(array.dtype) == object or not _rows(array)


def _rows(array: Any) -> int:
    return int(array.shape[0])


def _are_pairs(array: Any) -> bool:
    return tuple(array.shape[1:]) == (2,) or not _rows(array)


def _is_one_end(array: Any) -> bool:
    return len(array.shape) <= 2 and math.prod(array.shape[1:]) == 1
