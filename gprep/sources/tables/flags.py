"""The flags, or the keywords of a call, as a spec of one edge table."""

import glob
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs

from gprep.errors import UsageError, unknown
from gprep.model.names import EDGE, NODE
from gprep.sources.tables.options import OF_ALL_FILES, FileOptions, flag_of
from gprep.sources.tables.spec import EdgeSpec, NodeSpec, Spec, as_list

ANY_TYPE = ""
_TYPED_FILE = re.compile(r"([^/=]+)=(.+)")
_OF_EDGES = ("src", "dst", "relation", "reverse", "split_column", "header", "skip_rows", "edges", "edges_in")
_OF_ANY_SPEC = ("missing_nodes", "relabel", "string_ids", "categories", "drop", "time_unit")
_OF_THE_GRAPH = (*_OF_ANY_SPEC, "graph_id", "num_nodes", "time", "node_attr", "edge_attr", "split")


def given_options(options: Mapping[str, Any], known: Collection[str] = FileOptions.__annotations__) -> dict[str, Any]:
    """The options that are set, checked and in plain types."""
    for name in (name for name in options if name not in known):
        raise unknown("option", name, known)
    try:
        found = msgspec.convert(
            {name: plain(value) for name, value in options.items() if value is not None}, FileOptions
        )
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"An import option is wrong: {error}.") from error
    return dict(found)


def spec_of_flags(paths: list[Any], options: dict[str, Any]) -> Spec:
    if ("src_type" in options) != ("dst_type" in options):
        raise UsageError("Give both --src-type and --dst-type, or neither.")
    edge_type = options.get("src_type", NODE), options.get("edge_type", EDGE[1]), options.get("dst_type", NODE)
    common = pick(options, OF_ALL_FILES)
    has_type = "src_type" in options
    edges = EdgeSpec(
        path=paths,
        type=edge_type,
        has_type=has_type,
        type_column=options.get("edge_type_column"),
        **common,
        **pick(options, _OF_EDGES),
    )
    by_type = node_files(options, edge_type[::2] if has_type else None)
    if ANY_TYPE in by_type:  # The edges' header may yet name the types.
        by_type[NODE] = by_type.pop(ANY_TYPE) + by_type.get(NODE, [])
    nodes = {name: NodeSpec(path=files, **common) for name, files in by_type.items()}
    graphs = NodeSpec(path=options["graphs"], **common) if "graphs" in options else None

    of_nodes = {"id": "node_id", "type_column": "node_type_column", "features": "features"}
    if graphs is not None:
        graphs.label = options.get("label")
    else:
        of_nodes["label"] = "label"
    if not nodes and "features" in options:
        edges = structs.replace(edges, features=options[of_nodes.pop("features")])
    if chosen := {field: options[name] for field, name in of_nodes.items() if name in options}:
        flag = flag_of(of_nodes[next(iter(chosen))])
        if not nodes:
            raise UsageError(f"{flag} chooses a column of a node table. Name it with --nodes.")
        if len(nodes) > 1:
            raise UsageError(f"{flag} is for one node table, but there are two. Describe each in a TOML spec.")
        nodes = {name: structs.replace(table, **chosen) for name, table in nodes.items()}
    return Spec(nodes=nodes, edges=[edges], graphs=graphs, **pick(options, _OF_THE_GRAPH))


def with_flags(spec: Spec, options: dict[str, Any], path: str) -> Spec:
    """A spec from a file, with the options that hold for any table."""
    for name in (name for name in options if name not in (*OF_ALL_FILES, *_OF_ANY_SPEC)):
        raise UsageError(f"{flag_of(name)} does not apply to the spec {path}. Say it there, beside its table.")
    spec = spec.map_tables(lambda table: structs.replace(table, **pick(options, OF_ALL_FILES)))
    return structs.replace(spec, **pick(options, _OF_ANY_SPEC))


def node_files(options: dict[str, Any], node_types: Collection[str] | None) -> dict[str, list[Any]]:
    """The files of `--nodes [TYPE=]FILE`, by type. In Python they may be a mapping by type too.

    If the types are not known yet, a file that names none is under `ANY_TYPE`.
    """
    given, found = options.get("nodes"), dict[str, list[Any]]()
    if isinstance(given, dict):
        found = {name: as_list(files) for name, files in given.items()}
    for file in [] if isinstance(given, dict) else as_list(given):
        typed = _TYPED_FILE.fullmatch(file) if isinstance(file, str) else None
        if typed and not (Path(file).exists() or any(glob.iglob(file))):  # noqa: PTH207
            found.setdefault(typed[1], []).append(typed[2])
        else:
            found.setdefault(ANY_TYPE, []).append(file)
    if node_types is None:
        return found
    types = list(dict.fromkeys(node_types))
    if ANY_TYPE in found:
        if len(types) > 1:
            raise UsageError(f"Say which of {', '.join(types)} the node table lists, as in `--nodes {types[0]}=FILE`.")
        found[types[0]] = found.pop(ANY_TYPE) + found.get(types[0], [])
    for name in (name for name in found if name not in types):
        raise unknown("node type", name, types)
    return found


def pick(options: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def plain(value: Any) -> Any:
    """Paths as strings and NumPy's integers as Python's, as callers of the library may pass either."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "shape", None) == () else value
