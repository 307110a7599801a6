"""A RelBench folder as a spec: `manifest.yaml`, a Parquet file for each table, and a folder for each task."""

from datetime import date
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gprep.errors import DataError
from gprep.ingest.tables.spec import NodeSpec, Spec, TaskSpec
from gprep.readers.listing import printable
from gprep.spelling import warn

T = TypeVar("T")

MANIFEST = "manifest.yaml"
_VERSION = 1
_MAX_BYTES = 1 << 20
_FILES = {"train": "train.parquet", "valid": "val.parquet", "test": "test.parquet"}
_AUTOCOMPLETE = "autocomplete"
# What RelBench calls the row numbers of a table that has no key.
_ROW_NUMBER = "primary_key"


class _Versioned(msgspec.Struct):
    manifest_version: int = _VERSION


class _Table(msgspec.Struct):
    pkey: str | None = None
    time_col: str | None = None
    fkeys: dict[str, str] | None = None


class _Database(msgspec.Struct):
    tables: dict[str, _Table]
    test_timestamp: Any


class _Task(msgspec.Struct):
    kind: str
    task_type: str
    entity_table: str | None = None
    entity_col: str | None = None
    target_col: str | None = None
    time_col: str | None = None
    remove_columns: list[tuple[str, str]] | None = None


class _UnfitError(Exception):
    """Why a task cannot be stored."""


def is_relbench(path: Path) -> bool:
    return (path / MANIFEST).is_file() and (path / "db").is_dir()


def spec_of_relbench(folder: Path) -> Spec:
    """It warns of the tasks that it leaves out."""
    database = _read(folder / MANIFEST, _Database)
    if not isinstance(database.test_timestamp, str | date):
        raise DataError(f"{folder / MANIFEST}: test_timestamp is {database.test_timestamp!r}; expected a date.")
    if not any(table.fkeys for table in database.tables.values()):
        raise DataError(f"{folder / MANIFEST} has no table with fkeys, so there would be no edges.")
    nodes = {name: _node_spec(folder, name, database) for name in database.tables}
    tasks, left_out = {}, dict[str, list[str]]()
    for path in sorted((folder / "tasks").glob(f"*/{MANIFEST}")):
        name = printable(path.parent.name)
        try:
            tasks[name] = _task_spec(path, database, folder)
        except _UnfitError as reason:
            left_out.setdefault(str(reason), []).append(name)
    for reason_text, names in left_out.items():
        warn(f"Left out the {'tasks' if len(names) > 1 else 'task'} {', '.join(names)}: {reason_text}")
    return Spec(nodes=nodes, tasks=tasks)


def _node_spec(folder: Path, name: str, database: _Database) -> NodeSpec:
    table, path = database.tables[name], _table_path(folder, name)
    if "/" in name or not path.is_file():
        raise DataError(f"{folder / MANIFEST} lists the table {name!r}, but there is no such file in {folder / 'db'}.")
    if stray := [target for target in (table.fkeys or {}).values() if target not in database.tables]:
        raise DataError(f"{folder / MANIFEST}: the table {name!r} refers to {stray[0]!r}, which is not listed.")
    # In RelBench a table without a time is there at all times, whatever it refers to.
    return NodeSpec(
        path=str(path),
        id=[] if table.pkey is None else table.pkey,
        time=table.time_col,
        static=table.time_col is None,
        references=dict(table.fkeys or {}),
    )


def _task_spec(path: Path, database: _Database, folder: Path) -> TaskSpec:
    task = _read(path, _Task)
    if task.task_type == "recommendation":
        raise _UnfitError("the labels of a recommendation task are lists of nodes, which a task cannot hold.")
    if task.entity_table not in database.tables:
        raise DataError(f"{path}: entity_table is {task.entity_table!r}, which is not among the tables.")
    files = {split: str(path.parent / file) for split, file in _FILES.items() if (path.parent / file).is_file()}
    if not files:
        raise _UnfitError("there are no files of labels. Write them with the relbench package.")
    entities, removed = database.tables[task.entity_table], list(task.remove_columns or ())
    ids, time, until = task.entity_col, task.time_col, database.test_timestamp
    if task.kind == _AUTOCOMPLETE:
        # Its rows are the table's own, so those of the test lie after the date at which other tasks stop looking.
        ids, time, until = entities.pkey or _ROW_NUMBER, entities.time_col, None
        removed.append((task.entity_table, str(task.target_col)))
    if time is None:
        raise _UnfitError("each row of a task needs a time, and there is no time_col.")
    return TaskSpec(
        type=task.entity_table,
        split=files,
        id=ids,
        time=time,
        label=task.target_col and [task.target_col],
        inclusive=True,
        until=until,
        remove_columns=[f"{t}.{c}" for t, c in dict.fromkeys(removed) if _is_imported(t, c, database, folder)] or None,
    )


def _is_imported(name: str, column: str, database: _Database, folder: Path) -> bool:
    """Whether the column becomes an attribute or a feature. RelBench, too, skips one that does not exist."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = database.tables.get(name)
    if table is None or column == table.pkey:
        return False
    if column in (table.fkeys or {}):
        raise _UnfitError(f"remove_columns has the foreign key {name}.{column}, whose edges every task sees.")
    try:
        with pq.ParquetFile(_table_path(folder, name)) as file:
            if column not in file.schema_arrow.names:
                return False
            batches = file.iter_batches(columns=[column], use_threads=False)
            return any(batch[0].is_null(nan_is_null=True).false_count for batch in batches)  # Empty ones are left out.
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{_table_path(folder, name)} cannot be read: {error}") from error


def _table_path(folder: Path, name: str) -> Path:
    return folder / "db" / f"{name}.parquet"


def _read(path: Path, kind: type[T]) -> T:
    import yaml

    if path.stat().st_size > _MAX_BYTES:
        raise DataError(f"{path} is longer than {_MAX_BYTES >> 20} MiB, which is the limit.")
    try:
        content = yaml.safe_load(path.read_bytes())
        if msgspec.convert(content, _Versioned).manifest_version == _VERSION:
            return msgspec.convert(content, kind)
    except (OSError, yaml.YAMLError, msgspec.ValidationError, ValueError, RecursionError) as error:
        raise DataError(f"{path} is not a RelBench manifest: {' '.join(str(error).split())}") from error
    raise DataError(f"{path} has manifest_version {content['manifest_version']}; gprep reads version {_VERSION}.")
