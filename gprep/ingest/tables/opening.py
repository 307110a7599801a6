"""The tables of a spec, each opened by what its files are."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from gprep.columns.context import Context
from gprep.errors import DataError, UsageError
from gprep.ingest.tables import roles
from gprep.ingest.tables.databases import copy_of
from gprep.ingest.tables.edge_arrays import EdgeFile, matrix_side, open_matrix, open_npz, table_of_pairs
from gprep.ingest.tables.options import FILE_LAYOUT
from gprep.ingest.tables.spec import EdgeSpec, NodeSpec, Spec, TableSpec, as_list
from gprep.ingest.tables.split_files import SPLIT, links_by_split, rows_by_split, with_split
from gprep.readers import arrays
from gprep.readers.databases.database import Copy
from gprep.readers.databases.places import system_of
from gprep.readers.declared import MARKS, as_declared, declarations_of
from gprep.readers.inputs import NETWORKS, Input
from gprep.readers.listing import Listed, files_of, is_delta, is_glob, printable
from gprep.readers.market import Market
from gprep.readers.parts import Parts
from gprep.readers.table import Heading, Table, TypedTable, is_position, unknown_column
from gprep.readers.text.adjacency import Adjacency
from gprep.readers.text.delimited import Text
from gprep.readers.text.header import Hints
from gprep.readers.text.options import TextOptions, items_of


def open_edges(spec: EdgeSpec, whole: Spec, context: Context) -> tuple[EdgeFile, EdgeSpec]:
    """The table, and its spec with the column of splits named if there is a file for each."""
    hints = _hints(spec, columns=(spec.src, spec.dst), usual=(roles.SRC, roles.DST))
    if len(spec.path) == 1 and hasattr(spec.path[0], "tocoo"):
        return open_matrix(spec.path[0], whole), spec
    listed, by_split = _by_split(spec, whole, hints, context)
    files = _inputs(listed, spec, context)
    if len(whole.edges) > 1 and all(isinstance(file, Input) and file.is_blank for file in files):
        return EdgeFile(_without_rows(files[0].name, spec)), spec
    for file in files:
        if isinstance(file, Input):
            _check_options_apply(spec, whole, file)
    if len(files) == 1 and isinstance(file := files[0], Input) and file.format in ("mtx", "npz"):
        if file.format == "npz":
            return open_npz(file, spec, whole, context), spec
        if whole.string_ids:
            raise UsageError(f"--string-ids does not apply to {file.name}, whose format is mtx.")
        market = Market(file, hints)
        return EdgeFile(market, num_nodes=matrix_side(file.name, market.shape, whole)), spec
    table = _joined(listed, files, spec, hints)
    return EdgeFile(table), structs.replace(spec, split_column=SPLIT) if by_split else spec


def lone_network(spec: Spec, context: Context) -> tuple[Any, str] | None:
    """The NetworkX graph, with its name in messages, if the only edges are one or a file that NetworkX reads."""
    if len(spec.edges) != 1 or len(spec.edges[0].path) != 1:
        return None
    edges, (path,) = spec.edges[0], spec.edges[0].path
    if hasattr(path, "is_multigraph"):
        return path, f"the {type(path).__name__}"
    if (file := network_file(spec, context)) is None:
        return None
    from gprep.readers.networks import read_network

    _check_options_apply(edges, spec, file)
    return read_network(file, context.engine), file.name


def network_file(spec: Spec, context: Context) -> Input | None:
    """The only file of edges, if it is one that NetworkX reads."""
    if len(spec.edges) != 1 or len(spec.edges[0].path) != 1:
        return None
    edges, (path,) = spec.edges[0], spec.edges[0].path
    if edges.table or not isinstance(path, str) or is_glob(path) or Path(path).is_dir():
        return None
    (file,) = _inputs(files_of(path), edges, context)
    return file if file.format in NETWORKS else None


def declaring_tables(spec: TableSpec, context: Context) -> Iterator[tuple[Any, Table | None]]:
    """Each file, with its table if its header may declare roles. They are opened only as they are asked for."""
    hints = _hints(spec, keyed=isinstance(spec, NodeSpec))
    for listed in _list(spec.path):
        (file,) = _inputs([listed], spec, context)
        if isinstance(file, Input):
            may_declare = file.format == "parquet" or (file.format == "text" and MARKS.search(file.start))
        else:
            names = getattr(file, "column_names", getattr(file, "columns", ()))
            may_declare = any(isinstance(name, str) and MARKS.search(name.encode()) for name in names)
        if may_declare:
            yield listed.path, as_declared([_open_part(file, spec, hints, None, 0)], hints.missing)[0]
        else:
            yield listed.path, None


def format_of(spec: TableSpec, context: Context) -> str | None:
    """That of the table's first file, or None if it is in memory."""
    listed = _list(spec.path)[:1]
    if listed and system_of(listed[0].path):
        return "database"
    return next((file.format for file in _inputs(listed, spec, context) if isinstance(file, Input)), None)


def _check_options_apply(spec: EdgeSpec, whole: Spec, file: Input) -> None:
    """Ignoring an option that does not apply would let the user believe that it had been followed."""
    for option in FILE_LAYOUT:
        may_be_for_nodes = option.scope.to == "every" and whole.nodes
        if getattr(spec, option.key) is not None and file.format not in option.scope.formats and not may_be_for_nodes:
            raise UsageError(f"{option.flag} does not apply to {file.name}, whose format is {file.format}.")


def open_keyed(spec: NodeSpec, context: Context) -> Table:
    labels = items_of(spec.label) if isinstance(spec.label, str) else as_list(spec.label)
    ids = [None] if spec.id is None else as_list(spec.id)
    keys = [column for columns in spec.references for column in items_of(columns) or ()]
    columns = (*ids, *(labels or ()), *(spec.features or ()), *keys)
    hints = _hints(spec, columns=columns, usual=(roles.NODE_ID | roles.LABEL,), keyed=True)
    refusal = "--nodes takes a table, as text or Parquet. Attach {} with `--node-attr NAME=FILE`."
    return _open_rows(spec, hints, refusal, context)


def open_molecules(spec: NodeSpec, context: Context) -> Table:
    hints = _hints(spec, columns=tuple(as_list(spec.id)), keyed=True, molecules=True)
    return _open_rows(spec, hints, "--smiles takes a table, as text or Parquet, and {} is neither.", context)


def _open_rows(spec: NodeSpec, hints: Hints, refusal: str, context: Context) -> Table:
    if not spec.path:
        raise UsageError("Some options choose columns of a node table. Name it with --nodes.")
    listed = _list(spec.path) if spec.table else rows_by_split(_list(spec.path))
    files = _inputs(listed, spec, context)
    if others := [file for file in files if isinstance(file, Input) and file.format not in ("text", "parquet")]:
        raise UsageError(refusal.format(others[0].name))
    return _joined(listed, files, spec, hints)


def share_out(whole: Spec, tables: list[tuple[Table, Any]]) -> list[Any]:
    """The tables' specs, each with those of the columns that the whole spec names which its table has.

    A position is one in the first table, for the time, or else in the last.
    """
    specs = [structs.replace(spec) for _, spec in tables]
    wanted = [("categories", name) for name in whole.categories or ()] + [("drop", name) for name in whole.drop or ()]
    if whole.time is not None:
        wanted.append(("time", whole.time))
    for key, column in wanted:
        if is_position(column):
            having = [specs[0 if key == "time" else -1]]
        else:
            having = [spec for spec, (table, _) in zip(specs, tables, strict=True) if table.has(str(column))]
        if not having:
            raise unknown_column(str(column), [table for table, _ in tables])
        for spec in having:
            if key == "time" and (spec.static or (whole.is_relational and spec.time is not None)):
                continue
            setattr(spec, key, column if key == "time" else [*(getattr(spec, key) or ()), column])
    return specs


def _list(paths: list[Any]) -> list[Listed]:
    return [file for path in paths for file in (files_of(path) if isinstance(path, str) else [Listed(path, {})])]


def _by_split(spec: EdgeSpec, whole: Spec, hints: Hints, context: Context) -> tuple[list[Listed], bool]:
    """If there is a file for each split, given or named so, the files with their split as a further column."""
    listed = _list(spec.path)
    if spec.split:
        given = [with_split(name, file) for name, path in spec.split.items() for file in _list([path])]
        return [with_split("train", file) for file in listed] + given, True
    if spec.table is not None:
        return listed, False
    if SPLIT in (*(spec.drop or ()), *(whole.drop or ())):
        return [with_split("", file) for file in listed] if len(listed) > 1 else listed, False

    def same_columns(*pair: Listed) -> bool:
        try:
            tables = [_open_part(file, spec, hints, None, 0) for file in _inputs(list(pair), spec, context)]
        except DataError:
            return False
        first, second = (Counter(heading.name or heading.is_text for heading in table.headings) for table in tables)
        # Any file reads as adjacency lists, but only a table has a header where the first has none.
        is_table = spec.adjacency and tables[1].warnings and not tables[0].warnings
        return first == second and not is_table

    found = links_by_split(listed, same_columns, context)
    return found or listed, found is not None


def _inputs(listed: list[Listed], spec: TableSpec, context: Context) -> list[Any]:
    """An `Input` for each file, or a `Copy` of each database's table. A table in memory stays as it is."""
    if spec.table is not None:
        return [copy_of(path, spec, context) for path, _ in listed]
    if databases := [path for path, _ in listed if system_of(path)]:
        raise UsageError(
            f"{printable(str(databases[0]))} is a database. Import it by itself, or name one of its tables: with "
            '--table, or in a spec as table = "NAME".'
        )

    def opened(path: str) -> Input:
        key, scratch = (path, spec.encoding), context.draft.scratch
        if key not in context.inputs and is_delta(path):
            from gprep.readers.delta import current_rows

            context.inputs[key] = current_rows(path, scratch)
        elif key not in context.inputs:
            context.inputs[key] = Input(path, scratch, spec.encoding)
        return context.inputs[key]

    return [opened(path) if isinstance(path, str) else path for path, _ in listed]


def _hints(spec: TableSpec, **known: Any) -> Hints:
    return Hints(**{name: getattr(spec, name) for name in TextOptions.__struct_fields__}, **known)


def _without_rows(name: str, spec: EdgeSpec) -> Table:
    """What a file of no bytes stands for among other edge tables: the columns that its spec names."""
    ends = ("src", "dst") if spec.src is None else ()
    columns = list(dict.fromkeys([*ends, *spec.chosen_columns()]))
    unnamed = [None] * max((int(column) + 1 for column in columns if is_position(column)), default=0)
    names = [*unnamed, *(str(column) for column in columns if not is_position(column))]
    table = TypedTable(name, [Heading(name, "empty") for name in names], lambda count: iter(()))
    table.is_empty = True
    return table


def _joined(listed: list[Listed], files: list[Any], spec: TableSpec, hints: Hints) -> Table:
    """The files as one table. Empty ones, such as Spark leaves, are skipped."""
    filled = [i for i, file in enumerate(files) if not (isinstance(file, Input) and file.is_blank)] or [0]
    volume = sum(file.path.stat().st_size for file in files if isinstance(file, Input))
    parts: list[Table] = []
    for index in filled:
        parts.append(_open_part(files[index], spec, hints, parts[0] if parts else None, volume))
        if len(parts) == 1 and isinstance(parts[0], Text):  # A short part may not show by itself if it has a header.
            names = tuple(heading.name for heading in parts[0].headings)
            if None in names:
                hints = structs.replace(hints, header=False)
            else:
                hints = structs.replace(
                    hints, columns=names, declared=declarations_of(list(map(str, names))) is not None
                )
    parts = as_declared(parts, hints.missing)
    kept = [index for index, part in enumerate(parts) if not part.is_empty] or [0]
    parts, constants = [parts[index] for index in kept], [listed[filled[index]].constants for index in kept]
    if len(parts) == 1 and not constants[0]:
        return parts[0]
    several = len(spec.path) != 1 or not isinstance(spec.path[0], str)
    return Parts(f"{parts[0].name} and the rest" if several else printable(spec.path[0]), parts, constants)


def _open_part(file: Any, spec: TableSpec, hints: Hints, first: Table | None, volume: int) -> Table:
    if isinstance(file, Copy):
        return file.open()
    if isinstance(file, Table):
        return file
    if isinstance(file, Input) and file.format == "text" and isinstance(spec, EdgeSpec) and spec.adjacency:
        return Adjacency(file, hints)
    if isinstance(file, Input) and file.format == "text":
        return Text(file, hints, volume)
    if isinstance(file, Input) and file.format == "npy" and isinstance(spec, EdgeSpec):
        return table_of_pairs(arrays.ArrayFile(file), spec)
    if isinstance(file, Input) and file.format != "parquet":
        raise DataError(f"{file.name} holds a whole graph, so it cannot be one file of a table. Import it by itself.")
    from gprep.readers.parquet import ParquetTable, table_in_memory

    return ParquetTable(file, first) if isinstance(file, Input) else table_in_memory(f"the {type(file).__name__}", file)
