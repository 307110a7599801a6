"""The flags, or the keywords of a call, as a spec of one edge table."""

import glob
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from msgspec import structs

from gprep.errors import UsageError, unknown
from gprep.ingest.tables.options import OPTIONS, FileOption, options_for
from gprep.ingest.tables.spec import EdgeSpec, NodeSpec, Spec, as_list
from gprep.model.names import EDGE, NODE

ANY_TYPE = ""
_NETWORK_SUFFIXES = {".graphml", ".xml", ".gml", ".gexf", ".net", ".paj", ".pajek"}
_TYPED_FILE = re.compile(r"([^/=]+)=(.+)")


def keys_by_table(options: Mapping[str, Any], tables: Collection[str]) -> dict[str, dict[str, Any]]:
    """The options as keys of the "spec" and of those of "edges", "nodes" and "graphs" that are among `tables`."""
    keys: dict[str, dict[str, Any]] = {name: {} for name in ("spec", *tables)}
    for name, value in options.items():
        for table in _described(OPTIONS[name], tables):
            keys[table][OPTIONS[name].key] = value
    return keys


def _described(option: FileOption, tables: Collection[str]) -> list[str]:
    if option.scope.to == "every":
        return [*tables, "spec"] if option.key in Spec.__struct_fields__ else list(tables)
    choices = option.scope.to.split(" or ") if option.scope.to else []
    return [table for table in choices if table in (*tables, "spec")][:1]


def keys_of_lone_table(options: Mapping[str, Any]) -> dict[str, Any]:
    """For a command that reads one table, of nodes, graphs or molecules."""
    keys = {OPTIONS[name].key: value for name, value in options.items()}
    return {key: value for key, value in keys.items() if key in NodeSpec.__struct_fields__}


def spec_of_flags(paths: list[Any], options: dict[str, Any]) -> Spec:
    has_type = "src_type" in options
    if has_type != ("dst_type" in options):
        raise UsageError("Give both --src-type and --dst-type, or neither.")
    edge_type = options.get("src_type", NODE), options.get("edge_type", EDGE[1]), options.get("dst_type", NODE)
    by_type = node_files(options.get("nodes"), edge_type[::2] if has_type else None)
    if ANY_TYPE in by_type:  # The edges' header may yet name the types.
        by_type[NODE] = by_type.pop(ANY_TYPE) + by_type.get(NODE, [])
    if not by_type and _may_have_nodes(paths[0]) and any(_needs_nodes(OPTIONS[name]) for name in options):
        by_type = {edge_type[0]: []}
    has_table = {"edges": True, "nodes": bool(by_type), "graphs": "graphs" in options}
    tables = [name for name in has_table if has_table[name]]
    _check_node_columns(options, tables, len(by_type))

    keys = keys_by_table(options, tables)
    return Spec(
        edges=[EdgeSpec(path=paths, type=edge_type, has_type=has_type, **keys["edges"])],
        nodes={name: NodeSpec(path=files, **keys["nodes"]) for name, files in by_type.items()},
        graphs=NodeSpec(path=options["graphs"], **keys["graphs"]) if "graphs" in options else None,
        **keys["spec"],
    )


def _may_have_nodes(path: Any) -> bool:
    """A folder may mix files of nodes with those of edges."""
    if isinstance(path, str):
        return Path(path).is_dir() or not _NETWORK_SUFFIXES.isdisjoint(Path(path.lower()).suffixes)
    return hasattr(path, "is_multigraph")


def _needs_nodes(option: FileOption) -> bool:
    return bool(option.scope.to) and not _described(option, ["edges"])


def _check_node_columns(options: Mapping[str, Any], tables: Collection[str], node_tables: int) -> None:
    for option in (OPTIONS[name] for name in options):
        described = _described(option, tables)
        if option.scope.to and not described:
            raise UsageError(f"{option.flag} chooses a column of a node table. Name it with --nodes.")
        if described == ["nodes"] and node_tables > 1:
            raise UsageError(f"{option.flag} is for one node table, but there are two. Describe each in a TOML spec.")


def with_flags(spec: Spec, options: dict[str, Any], path: str) -> Spec:
    """A spec from a file, with the options that hold for any table."""
    if stray := [OPTIONS[name].flag for name in options if name not in options_for("toml")]:
        raise UsageError(f"{stray[0]} does not apply to the spec {path}. Say it there, beside its table.")
    keys = keys_by_table(options, ["any"])
    spec = spec.map_tables(lambda table: structs.replace(table, **keys["any"]))
    return structs.replace(spec, **keys["spec"])


def node_files(given: Any, node_types: Collection[str] | None) -> dict[str, list[Any]]:
    """The files of `--nodes [TYPE=]FILE`, by type. In Python they may be a mapping by type too.

    If the types are not known yet, a file that names none is under `ANY_TYPE`.
    """
    found: dict[str, list[Any]] = {}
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
    if stray := [name for name in found if name not in types]:
        raise unknown("node type", stray[0], types)
    return found
