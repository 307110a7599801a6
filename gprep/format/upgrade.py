"""Manifests of format versions 1 and 2, as version 3 would have them. Their files stay as they are.

Those versions kept much of an array's meaning in the history of steps, or nowhere. This is the one place that works it
out from there.
"""

import copy
import math
import re
from collections.abc import Callable
from typing import Any

from msgspec import structs

from gprep.format.manifest import Column, EdgeSet, Manifest, Step
from gprep.format.source import NodeTable, Source
from gprep.format.split_fields import NO_IDS, SplitField, splits_from
from gprep.model.meaning import BRACKETS, SEPARATORS, Feature, Propagation, Scaling
from gprep.model.names import EDGE, ORIGINAL_ID, Group, describe, is_edge_type_named

# The OGB datasets whose edges were each stored with their inverse, apart from molecules.
_UNDIRECTED = ("ogbn-proteins", "ogbn-products", "ogbl-ppa", "ogbl-collab", "ogbl-ddi", "ogbg-ppa")


def upgraded(manifest: Manifest, splits: list[SplitField]) -> Manifest:
    manifest = _with_splits(manifest, splits)
    # A category's names were in the manifest. They become files with the result of the next step.
    manifest = manifest.map_columns(lambda column: structs.replace(column, categories=tuple(column.categories)))
    manifest = manifest.map_attributes(lambda _, columns: {n: _with_time(n, c) for n, c in columns.items()})
    manifest = _with_undirected(manifest)
    for step in manifest.steps:
        if step.name in _EFFECTS:
            manifest = _EFFECTS[step.name](manifest, step)
    manifest = manifest.map_attributes(lambda group, columns: _with_features(columns, _feat_titles(manifest, group)))
    return structs.replace(manifest, source=_source(manifest))


def _with_splits(manifest: Manifest, fields: list[SplitField]) -> Manifest:
    timed = [
        structs.replace(field, column=_with_time(field.field or "", field.column)) if field.ids == NO_IDS else field
        for field in fields
    ]
    splits = splits_from(timed, manifest)
    used = [column for split in splits for column in split.all_arrays()]
    return structs.replace(manifest, splits=splits, obsolete=tuple(f.column for f in timed if f.column not in used))


def _with_time(name: str, column: Column) -> Column:
    """Any column of one int64 a row may hold dates, and so may one of float64, which is what gaps made of those."""
    is_one_number = column.kind == "dense" and column.dtype in ("int64", "float64") and math.prod(column.shape[1:]) == 1
    if not is_one_number or column.categories or name in (ORIGINAL_ID, "label", "feat"):
        return column
    return structs.replace(column, time="unknown")


def _source(manifest: Manifest) -> Source:
    """Only what the user gave is known. The columns that were inferred will be inferred again."""
    steps = manifest.steps
    if not steps:
        return Source()
    params = steps[0].params
    if "spec" in params:
        source = Source.of_spec(_with_positions_placed(params["spec"]))
    elif "molecules" in params:
        options = {"skip_invalid": True} if params["skip_invalid"] else {}
        source = Source(molecules=NodeTable.of(params["molecules"]), options=options)
    else:
        source = Source(origin=steps[0].report.get("origin") or params.get("path", ""))
    attached = []
    for step in steps:
        spec = step.params.get("spec", {}) if step.name == "attach" else {}
        table = spec.get("graphs") or spec.get("nodes", {}).get("")
        if table:
            node_type = None if "graphs" in spec else step.params.get("type") or next(iter(manifest.nodes))
            attached.append(NodeTable.of(table | {"type": node_type}))
    return structs.replace(source, attached=tuple(attached))


def _with_positions_placed(spec: dict[str, Any]) -> dict[str, Any]:
    """A position that a whole spec gave was one in its first table, for the time, or else in its last."""

    def is_position(column: str | int | None) -> bool:
        return str(column).isdecimal()

    spec = copy.deepcopy(spec)
    tables = [*spec["edges"], *spec.get("nodes", {}).values(), *filter(None, [spec.get("graphs")])]
    if is_position(spec.get("time")):
        tables[0]["time"] = spec.pop("time")
    for key in ("categories", "drop"):
        columns = spec.get(key, ())
        tables[-1][key] = [*tables[-1].get(key, ()), *filter(is_position, columns)]
        spec[key] = [column for column in columns if not is_position(column)]
    return spec


def _feat_titles(manifest: Manifest, group: Group) -> list[str | int]:
    """The names of the columns of a group's "feat", as far as the last step that made it reported them."""
    titles: Any = None
    for step in manifest.steps:
        report = step.report
        if step.name == "import" and isinstance(group, tuple):
            by_type = report.get("edge_feat_columns", {})
            reverse = next(edges.reverse_type for edges in manifest.edges if edges.type == group)
            titles = by_type.get(describe(group)) or (reverse and by_type.get(describe(reverse)))
        elif step.name == "import":
            of_graphs = group is None and "molecules" not in step.params
            titles = report.get("graph_feat_columns" if of_graphs else "feat_columns")
            if isinstance(titles, dict):
                titles = titles.get(group)
            elif group is not None and not _is_from_node_table(group, step):
                titles = None
        elif step.name == "attach" and "feat" in _attached_to(group, manifest, step):
            is_array = "feat" in step.params["spec"].get("edge_attr" if isinstance(group, tuple) else "node_attr", ())
            titles = None if is_array and group is not None else report.get("feat_columns")
    return titles or []


def _attached_to(group: Group, manifest: Manifest, step: Step) -> set[str]:
    """The attributes that an `attach` gave a group. Its first version did not report the group."""
    spec, wanted, names = step.params["spec"], step.params.get("type"), set(step.report.get("attached", ()))
    of_edges, of_nodes = set(spec.get("edge_attr", ())), set(spec.get("node_attr", ()))
    if isinstance(group, tuple):
        is_chosen = wanted is None or wanted in manifest.nodes or is_edge_type_named(group, wanted)
        return of_edges if is_chosen else set()
    if group is None:
        return names - of_edges - of_nodes if "graphs" in spec else set()
    if wanted in manifest.nodes and wanted != group:
        return set()
    return of_nodes | (names - of_edges if spec.get("nodes") else set())


def _is_from_node_table(node_type: Group, step: Step) -> bool:
    tables = step.params.get("spec", {}).get("nodes", {})
    return node_type in tables or any("type_column" in table for table in tables.values())


def _with_features(columns: dict[str, Column], titles: list[str | int]) -> dict[str, Column]:
    """Among the `titles`, "age" stands beside "emb[0]", and beside "city=Oslo" if "city" is an attribute of names."""
    if not titles or "feat" not in columns or columns["feat"].shape[1:] != (len(titles),):
        return columns
    coded = [name for name, column in columns.items() if column.categories or column.encoding.ragged]
    features = []
    for title in titles:
        source = next((name for name in coded if str(title).startswith(f"{name}=")), None)
        if source is not None:
            features.append(Feature(source=source, category=str(title)[len(source) + 1 :]))
        elif match := re.fullmatch(r"(.*)\[(\d+)\]", str(title), re.DOTALL):
            features.append(Feature(source=match[1], index=int(match[2])))
        else:
            features.append(Feature(source=title))
    for source in coded:
        if names := {f.category for f in features if f.source == source and f.category is not None}:
            separator = _separator(columns[source], names)
            features = [structs.replace(f, separator=separator) if f.source == source else f for f in features]
    return columns | {"feat": structs.replace(columns["feat"], columns=tuple(features))}


def _separator(cells: Column, names: set[str]) -> str | None:
    """How the cells of a category were split to give these names of columns, if they were."""
    if cells.kind == "string_list":
        return BRACKETS
    others = [cell for cell in cells.categories if cell not in names]
    if len(others) == len(cells.categories) and any(cell[:1] + cell[-1:] in ("[]", "{}") for cell in others):
        return BRACKETS
    for separator in SEPARATORS:
        lists = ({item.strip() for item in cell.split(separator)} - {""} for cell in others)
        if not any(separator in name for name in names) and any(len(items) > 1 and items <= names for items in lists):
            return separator
    return None


def _with_undirected(manifest: Manifest) -> Manifest:
    """Molecules, and some of OGB's graphs, were stored with each edge's reverse."""
    name = manifest.task.name if manifest.task else ""
    from_smiles = any("rdkit" in step.report for step in manifest.steps[:1])
    if not (name in _UNDIRECTED or name.startswith("ogbg-mol") or from_smiles):
        return manifest
    return _map_edges(manifest, lambda edges: structs.replace(edges, undirected=edges.type == EDGE))


def _after_import(manifest: Manifest, step: Step) -> Manifest:
    """An edge type and the one that its spec's `reverse` made are each other's reverses."""
    reverses: dict[Any, str] = {}
    for table in step.params.get("spec", {}).get("edges", ()):
        if table.get("reverse") and table.get("type"):
            src, relation, dst = table["type"]
            reverses |= {(src, relation, dst): table["reverse"], (dst, table["reverse"], src): relation}
    if not reverses.keys() <= {edges.type for edges in manifest.edges}:
        return manifest
    return _map_edges(manifest, lambda edges: structs.replace(edges, reverse=reverses.get(edges.type)))


def _after_dedup(manifest: Manifest, step: Step) -> Manifest:
    if not step.params.get("undirected"):
        return manifest
    return _map_edges(manifest, lambda edges: structs.replace(edges, undirected=edges.type[0] == edges.type[2]))


def _after_cast(manifest: Manifest, step: Step) -> Manifest:
    if manifest.version > 1:
        return manifest
    for entry in step.report.get("cast", ()):
        column = _find(manifest, _group(entry), entry["name"])
        if column is not None and column.dtype == "float16":
            manifest = manifest.with_attribute(_group(entry), entry["name"], structs.replace(column, rounded=True))
    return manifest


def _after_normalize(manifest: Manifest, step: Step) -> Manifest:
    """Each report repeats the entries of the one before."""
    position = next(at for at, other in enumerate(manifest.steps) if other is step)
    earlier = [other.report["normalize"] for other in manifest.steps[:position] if other.name == step.name]
    for entry in step.report["normalize"][len(earlier[-1]) if earlier else 0 :]:
        column = _find(manifest, _group(entry), entry["name"])
        if column is None:
            continue
        mean, std = tuple(entry.get("mean", ())), tuple(entry.get("std", ()))
        width = len(mean) or math.prod(column.shape[1:])
        scaling = Scaling(method=entry["method"], width=width, fill=entry["fill"], mean=mean, std=std)
        column = structs.replace(column, scalings=(*column.scalings, scaling))
        manifest = manifest.with_attribute(_group(entry), entry["name"], column)
    return manifest


def _after_propagate(manifest: Manifest, step: Step) -> Manifest:
    params, names = step.params, step.report["propagated"]
    fitting = [
        edges.type
        for edges in manifest.edges
        if edges.type[0] == edges.type[2] and set(names) <= manifest.nodes[edges.type[0]].attributes.keys()
        if params["type"] is None or is_edge_type_named(edges.type, params["type"])
    ]
    if not fitting:
        return manifest
    # It ran only if one type would do. Any others were appended since, and so come later.
    edge_type, how = fitting[0], {key: params[key] for key in ("norm", "self_loops", "weight")}
    if source := manifest.nodes[edge_type[0]].attributes.get(params["attribute"]):
        how["source_scalings"] = len(source.scalings)
    for hop, name in enumerate(names, 1):
        propagation = Propagation(source=params["attribute"], edge_type=edge_type, hop=hop, **how)
        column = structs.replace(manifest.nodes[edge_type[0]].attributes[name], propagation=propagation, scalings=())
        manifest = manifest.with_attribute(edge_type[0], name, column)
    return manifest


def _after_attach(manifest: Manifest, step: Step) -> Manifest:
    """What it replaced is no longer what earlier steps made it."""

    def change(group: Group, columns: dict[str, Column]) -> dict[str, Column]:
        names = _attached_to(group, manifest, step) & columns.keys()
        if step.version > 1:  # From then on, it kept the values of nodes without a row, and the other columns of feat.
            names &= set(step.report.get("replaced", ()))
        return columns | {name: structs.replace(columns[name], scalings=(), propagation=None) for name in names}

    return manifest.map_attributes(change)


_EFFECTS: dict[str, Callable[[Manifest, Step], Manifest]] = {
    "import": _after_import,
    "dedup": _after_dedup,
    "cast": _after_cast,
    "normalize": _after_normalize,
    "propagate": _after_propagate,
    "attach": _after_attach,
}


def _group(entry: dict[str, Any]) -> Group:
    group = entry.get("group")
    return tuple(group) if isinstance(group, list) else group


def _find(manifest: Manifest, group: Group, name: str) -> Column | None:
    return next((columns.get(name) for own, _, columns in manifest.groups() if own == group), None)


def _map_edges(manifest: Manifest, change: Callable[[EdgeSet], EdgeSet]) -> Manifest:
    return structs.replace(manifest, edges=tuple(map(change, manifest.edges)))
