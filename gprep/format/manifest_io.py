"""Writing a manifest, and reading one without trusting it."""

import math
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import xxhash
from msgspec import structs

from gprep.errors import DamagedError, DataError
from gprep.format import npy
from gprep.format.manifest import FEATURES, FORMAT_VERSION, ID, MAX_COUNT, Array, Column, EdgeSet, Manifest, NodeTask
from gprep.format.split_fields import SplitField
from gprep.format.upgrade import upgraded
from gprep.model.names import describe, end_type
from gprep.model.splits import LINK_ARRAYS, NEGATIVE, PAIRS, Split

MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 256 << 20
INDEX_DTYPES = ("int32", "int64")
_INDEX_ARRAYS = [
    {"sums": "float64"},
    *({"edges": edges, "times": times} for edges in INDEX_DTYPES for times in ("int64", "float64")),
]


class _Header(msgspec.Struct):
    """What every version of the manifest begins with."""

    format: str
    version: int
    features: dict[str, Any] = {}


def digest_of(value: Any) -> str:
    """A digest of anything that JSON can hold, whatever the order of its keys."""
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(value, order="sorted"))


def write_manifest(folder: Path, manifest: Manifest) -> None:
    manifest = manifest.map_columns(lambda column: structs.replace(column, categories=()))
    features = {name: need for name, (need, is_used) in FEATURES.items() if is_used(manifest)}
    fields = msgspec.to_builtins(structs.replace(manifest, version=FORMAT_VERSION, features=features))
    content = {"format": "gprep", "version": FORMAT_VERSION, **fields, "checksum": ""}
    content["checksum"] = digest_of(content)
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")


def read_manifest(folder: Path) -> Manifest:
    """The manifest in `folder`, once its version, its shapes and paths, and its checksum are known to be right."""
    path = folder / MANIFEST
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise DamagedError(f"{path} is over {MAX_MANIFEST_BYTES >> 20} MiB, the limit for a manifest.")
        content = msgspec.json.decode(path.read_bytes())
        _check_readable(folder, msgspec.convert(content, _Header))
        if content["version"] == FORMAT_VERSION:
            manifest, old_splits = msgspec.convert(content, Manifest), []
        else:
            manifest = msgspec.convert(content | {"splits": ()}, Manifest)
            old_splits = msgspec.convert(content.get("splits", ()), list[SplitField])
            manifest = structs.replace(manifest, obsolete=tuple(field.column for field in old_splits))
    except (FileNotFoundError, NotADirectoryError) as error:
        reason = f"it has no {MANIFEST}" if folder.exists() else "there is no such folder"
        raise DataError(f"{folder} is not a gprep dataset: {reason}.") from error
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DamagedError(f"{path} cannot be read: {error}.") from error
    if problem := next(_problems(manifest), None):
        raise DamagedError(f"{path} is damaged: {problem}.")
    if digest_of(content | {"checksum": ""}) != manifest.checksum:
        raise DamagedError(f"{path} was edited: its checksum does not match. Restore it, or rebuild the dataset.")
    return manifest if manifest.version == FORMAT_VERSION else upgraded(manifest, old_splits)


def _check_readable(folder: Path, header: _Header) -> None:
    """Before the rest is looked at, which a later gprep may have written in ways that this one takes for damage."""
    if header.format != "gprep":
        return
    if not 1 <= header.version <= FORMAT_VERSION:
        raise DataError(
            f"{folder} has format version {header.version}; this gprep reads versions 1 to {FORMAT_VERSION}. "
            "Upgrade gprep to open it."
        )
    for name, need in header.features.items():
        if need == "required" and name not in FEATURES:
            raise DataError(f"{folder} needs the feature {name!r}, which this gprep lacks. Upgrade gprep to open it.")


def _problems(manifest: Manifest) -> Iterator[str]:
    """What is wrong within a manifest. Only the first problem is sure to be found: later checks rely on earlier."""
    for file in manifest.all_files():
        if file.path.startswith("/") or "\0" in file.path or ".." in file.path.split("/"):
            yield f"the path {file.path!r} leaves the dataset's folder"
    if manifest.version > 2 and any(column.categories for column in manifest.columns()):
        yield "it lists the names of a category, which belong in an array"
    for array in manifest.arrays():
        yield from _array_problems(array)
    for name, nodes in manifest.nodes.items():
        yield from _index_problems(f"ptr of {name}", nodes.ptr, manifest.num_graphs + 1)
    for edges in manifest.edges:
        yield from _edge_problems(edges, manifest)
    for group, count, attributes in manifest.groups():
        for name, column in attributes.items():
            yield from _column_problems(f"the {describe(group)} attribute {name!r}", column, count)
    for edges in manifest.history_edges:
        yield from _history_problems(edges, manifest)
    for column in manifest.obsolete:
        yield from _column_problems("a split", column, None)
    for split in manifest.splits:
        yield from _split_problems(split, manifest)
    for index in manifest.indexes.values():
        if {name: array.dtype for name, array in index.arrays.items()} not in _INDEX_ARRAYS:
            yield "an index has the wrong arrays"
    for name, task in manifest.tasks.items():
        yield from _task_problems(f"the task {name!r}", task, manifest)
    yield from _shard_problems(manifest)
    yield from _part_problems(manifest)


def _array_problems(array: Array) -> Iterator[str]:
    if not array.parts or not array.shape:
        yield "an array has no parts or no shape"
    name = array.parts[0].path
    if array.dtype not in npy.DTYPES or math.prod(max(size, 1) for size in array.shape) > MAX_COUNT:
        yield f"{name} has dtype {array.dtype!r} and shape {array.shape}, which the format does not allow"
    # The parts of an array of offsets share their boundary row.
    joined = all(a.stop - b.start in (0, 1) and a.start < b.start for a, b in pairwise(array.parts))
    if not joined or (array.parts[0].start, array.parts[-1].stop) != (0, array.shape[0]):
        yield f"the parts of {name} do not cover its {array.shape[0]:,} rows"
    for part in array.parts:
        if part.start > part.stop or part.bytes != npy.file_bytes(
            array.dtype, (part.stop - part.start, *array.shape[1:])
        ):
            yield f"the size of {part.path} does not follow from its shape"


def _index_problems(what: str, array: Array, length: int) -> Iterator[str]:
    if array.dtype not in INDEX_DTYPES or array.shape != (length,):
        yield f"{what} is {array.dtype} of shape {array.shape}; expected int32 or int64 of shape ({length},)"


def _edge_problems(edges: EdgeSet, manifest: Manifest) -> Iterator[str]:
    what = describe(edges.type)
    if not set(edges.type[::2]) <= set(manifest.nodes):
        yield f"{what} joins an unknown node type"
    if sum(other.type == edges.type for other in manifest.edges) > 1:
        yield f"{what} is listed twice"
    if edges.reverse_type not in (None, *(other.type for other in manifest.edges)):
        yield f"the reverse of {what} is an unknown edge type"
    lengths = {"src": edges.count, "dst": edges.count}
    if edges.order:
        lengths = {"indptr": manifest.nodes[end_type(edges.type, edges.order.rows)].count + 1, "indices": edges.count}
        if not set(edges.order.keys) <= set(edges.attributes):
            yield f"{what} is sorted by an attribute that it lacks"
    if set(edges.arrays) != set(lengths):
        yield f"{what} has the arrays {list(edges.arrays)}; expected {list(lengths)}"
    yield from _index_problems(f"ptr of {what}", edges.ptr, manifest.num_graphs + 1)
    for name, length in lengths.items():
        yield from _index_problems(f"{name} of {what}", edges.arrays[name], length)


def _history_problems(edges: EdgeSet, manifest: Manifest) -> Iterator[str]:
    what = f"the history of {describe(edges.type)}"
    own = [other for other in manifest.edges if other.type == edges.type]
    if manifest.num_graphs != 1 or not own or sum(other.type == edges.type for other in manifest.history_edges) > 1:
        yield f"{what} does not belong to one edge type of a single graph"
    yield from (f"in its history, {problem}" for problem in _edge_problems(edges, manifest))
    for name, column in edges.attributes.items():
        yield from _column_problems(f"the attribute {name!r} of {what}", column, edges.count)
    ours, theirs = ({n: (c.kind, c.dtype, c.shape[1:]) for n, c in e.attributes.items()} for e in (edges, own[0]))
    if ours != theirs:
        yield f"{what} has other attributes than its edges"


def _column_problems(what: str, column: Column, count: int | None) -> Iterator[str]:
    if not column.shape or count not in (None, column.shape[0]):
        yield f"{what} has shape {column.shape}; expected {count} rows"
    encoding, rows = column.encoding, column.shape[0]
    components = encoding.components()
    dtypes = {"dense": npy.DTYPES, "sparse": npy.DTYPES, "bfloat16": ["float32"], "int8": ["float32"]}
    if column.dtype not in dtypes.get(column.kind, ["object"]) or math.prod(encoding.shape) > MAX_COUNT:
        yield f"{what} cannot be {column.kind} of dtype {column.dtype!r} and shape {column.shape}"
    if (column.categories or column.names) and (column.kind != "dense" or not column.dtype.startswith("int")):
        yield f"{what} has categories, but does not hold integers"
    if column.columns and len(column.columns) != math.prod(encoding.shape):
        yield f"{what} has rows of shape {encoding.shape}, but names {len(column.columns):,} columns"
    if column.names:
        if column.names.kind != "string" or len(column.names.shape) != 1:
            yield f"the names of {what} are not text"
        yield from _column_problems(f"the names of {what}", column.names, None)
    if set(column.arrays) != set(components) | ({"offsets"} if encoding.ragged else set()):
        yield f"{what} has the wrong arrays for a {column.kind} attribute"
    if encoding.ragged:
        yield from _index_problems(f"offsets of {what}", column.arrays["offsets"], rows + 1)
        rows = column.arrays[next(iter(components))].shape[0]
    for name, (dtype, shape) in components.items():
        if (column.arrays[name].dtype, column.arrays[name].shape) != (dtype, (rows, *shape)):
            yield f"{name} of {what} should be {dtype} of shape {(rows, *shape)}"


def _split_problems(split: Split[Column], manifest: Manifest) -> Iterator[str]:
    what, links = f"the split {split.label}", split.links
    for column in split.all_arrays():
        yield from _column_problems(what, column, None)
    if not {*split.nodes, *(links.type[::2] if links else ())} <= {None, *manifest.nodes}:
        yield f"{what} refers to an unknown node type"
    if links is None:
        return
    if not links.arrays.keys() <= set(LINK_ARRAYS) or not links.arrays.keys() & {PAIRS, "src"}:
        yield f"{what} has the wrong arrays for links"
    by_link = [column for role, column in links.arrays.items() if role != NEGATIVE + PAIRS]
    if any(column.shape[0] != links.count for column in (*by_link, *links.attributes.values())):
        yield f"an array of {what} does not have a row for each of its {links.count:,} links"


def _task_problems(what: str, task: NodeTask, manifest: Manifest) -> Iterator[str]:
    if manifest.num_graphs != 1 or not {task.type, *(name for name, _ in task.remove_columns)} <= set(manifest.nodes):
        yield f"{what} refers to an unknown node type, or is in a collection"
    for split, rows in task.splits.items():
        if rows.keys() - {"label"} != {ID, "time"} or any(column.kind != "dense" for column in rows.values()):
            yield f"{what} has the wrong arrays in {split!r}"
        for name, column in rows.items():
            yield from _column_problems(f"{name} of {what}", column, None if name == ID else rows[ID].shape[0])
            if name != "label" and (column.dtype, len(column.shape)) != ("int64", 1):
                yield f"{name} of {what} should have one int64 for each row"


def _shard_problems(manifest: Manifest) -> Iterator[str]:
    shards = manifest.shards
    if not shards:
        return
    if any(set(s.nodes) != set(manifest.nodes) or len(s.edges) != len(manifest.edges) for s in shards):
        yield "a shard does not list every type"
    covers = [([s.nodes[name] for s in shards], nodes.count) for name, nodes in manifest.nodes.items()]
    covers += [([s.edges[i] for s in shards], edges.count) for i, edges in enumerate(manifest.edges)]
    if manifest.num_graphs != 1:
        covers.append(([s.graphs for s in shards], manifest.num_graphs))
    elif any(s.graphs != (0, 1) for s in shards) or any(edges.order is None for edges in manifest.edges):
        yield "the shards of a single graph must each name it, and hold sorted edges"
    for spans, count in covers:
        starts, stops = zip(*spans, strict=True)
        if (*starts, count) != (0, *stops) or any(start > stop for start, stop in spans):
            yield "the shards do not cover every row once"


def _part_problems(manifest: Manifest) -> Iterator[str]:
    if manifest.parts and (manifest.num_graphs != 1 or set(manifest.parts) != set(manifest.nodes)):
        yield "parts must list every node type of a single graph"
    for name, bounds in manifest.parts.items():
        whole = (bounds[:1], bounds[-1:]) == ((0,), (manifest.nodes[name].count,))
        if not whole or len(bounds) != manifest.num_parts + 1 or any(a > b for a, b in pairwise(bounds)):
            yield f"the parts of {name} do not cover every node once"
