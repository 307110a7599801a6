"""What a result records of the files that it came from: enough to tell when they change, and no absolute path."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from msgspec import structs

from gprep.format.draft import Draft
from gprep.format.manifest import Column, Manifest
from gprep.format.source import Chosen, NodeTable, Source
from gprep.ingest.tables.spec import Spec, TableSpec, as_list
from gprep.pipeline.stage import paths_in, stamps
from gprep.readers.databases.places import Server, has_journal
from gprep.readers.listing import STDIN, deciding_files, is_glob, printable, top_folder
from gprep.readers.text.options import items_of

if TYPE_CHECKING:
    from gprep.readers.table import Table


class ReadTable(Protocol):
    """A table whose columns have their roles."""

    @property
    def table(self) -> "Table": ...
    @property
    def spec(self) -> TableSpec: ...
    @property
    def positions(self) -> Mapping[str, int | list[int] | None]: ...
    @property
    def kept(self) -> list[Chosen]: ...


def resolved_keys(read: ReadTable, shared_time: Chosen | None = None, feat: Column | None = None) -> dict[str, Any]:
    """A table's spec in plain values, with the columns that were inferred.

    `shared_time` is the whole spec's, and `feat` is what was made of the table's numbers.
    """
    keys = msgspec.to_builtins(read.spec.map_paths(_shown))
    inferred = []
    for key, found in read.positions.items():
        columns = [read.table.key_of(position) for position in as_list(found)]
        if columns and key not in keys:
            keys[key] = columns[0]
            inferred.append(key)
        elif len(columns) > 1 and isinstance(keys[key], str):
            keys[key] = items_of(keys[key])
    if feat is not None and feat.columns and "features" not in keys:
        keys["features"] = list(dict.fromkeys(feature.source for feature in feat.columns))
        inferred.append("features")
    if shared_time is not None and keys.get("time") == shared_time:
        inferred.append("time")
    return keys | {"inferred": inferred, "attributes": read.kept}


def with_attached(source: Source, read: ReadTable, node_type: str | None) -> Source:
    table = NodeTable.of(resolved_keys(read) | {"type": node_type})
    return structs.replace(source, attached=(*source.attached, table))


def with_appended(old: Manifest, appended: Source) -> Source:
    """With the tables of the types that the dataset lacked. The others go on being read as they first were."""
    nodes = [table for table in appended.nodes if table.type not in old.nodes]
    edges = [table for table in appended.edges if all(table.type != own.type for own in old.edges)]
    return structs.replace(old.source, nodes=(*old.source.nodes, *nodes), edges=(*old.source.edges, *edges))


def paths_of(spec: Spec) -> list[Any]:
    return paths_in(spec.map_paths)


def stamps_of(spec: Spec) -> list[Any] | None:
    """None if something cannot be recognised again, such as stdin, a table in memory or a database in use."""
    paths = paths_of(spec)
    if not all(isinstance(path, str) and path != STDIN and not has_journal(path) for path in paths):
        return None
    # What is not there is a member of an .npz file, or is about to be reported.
    found = [stamps(deciding_files(path)) if is_glob(path) or Path(path).exists() else [] for path in paths]
    # Parameters are compared whatever the order of their keys, so that order has to be told here.
    order = [[*spec.nodes, *spec.node_attr, *spec.edge_attr, *spec.split], [list(edges.split) for edges in spec.edges]]
    order += [[name, *task.split] for name, task in spec.tasks.items()]
    return None if None in found else [found, order]


def params_of(spec: Spec) -> dict[str, Any]:
    return msgspec.to_builtins(spec.map_paths(_shown))


def file_name(path: str | Path) -> str:
    return printable(Path(path).name)


def hide_folders(draft: Draft, paths: list[Any]) -> None:
    """Warnings are stored with the dataset, so they name files without the absolute folders that they lay in."""
    folders = {top_folder(path) for path in paths if isinstance(path, str) and Path(path).is_absolute()}
    prefixes = sorted((f"{printable(os.fspath(f))}/" for f in folders if f != f.parent), key=len, reverse=True)
    for prefix in prefixes:
        draft.warnings[:] = [warning.replace(prefix, "") for warning in draft.warnings]
    draft.warnings[:] = dict.fromkeys(draft.warnings)


def _shown(path: Any) -> str:
    if isinstance(path, Server):
        return printable(path.name)
    return file_name(path) if isinstance(path, str) else "(table)"
