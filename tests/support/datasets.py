"""Making, reading and damaging stored datasets."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
from msgspec import structs

import gprep
from gprep.format.categories import store_names
from gprep.format.manifest_io import digest_of, read_manifest, write_manifest


def stored(folder, graphs=None, **fields):
    """A dataset of `graphs`, or of the one graph with these fields."""
    return gprep.write(graphs or [gprep.Graph(**fields)], Path(tempfile.mkdtemp(dir=folder), "written"))


def edge_list(graph, *attributes):
    """The edges as (source, destination, *attributes), in their stored order."""
    columns = [np.asarray(graph.edge[name]).reshape(graph.num_edges).tolist() for name in attributes]
    return list(zip(*graph.edge_index.tolist(), *columns, strict=True))


def file_bytes(dataset):
    """The content of every file but the manifest."""
    folder = Path(dataset)
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "manifest.json")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def writable(path):
    path.chmod(0o644)
    return path


def change_array(path, index, value):
    """Change an element of a stored array in place, as a bad disk might."""
    array = np.load(writable(path), mmap_mode="r+")
    array[index] = value
    array.flush()


def change_manifest(folder, **fields):
    """Replace fields of a manifest, and give it the right checksum."""
    manifest = structs.replace(read_manifest(folder), **fields)
    (folder / "manifest.json").unlink()
    write_manifest(folder, manifest)


def edit_manifest(folder, change, sign=True):
    content = json.loads((folder / "manifest.json").read_text())
    change(content)
    if sign:
        content["checksum"] = digest_of(content | {"checksum": ""})
    writable(folder / "manifest.json").write_text(json.dumps(content))


@contextmanager
def tiny_blocks(size=64):
    """Make steps take the paths that they take on huge data: many blocks, runs and levels of buckets."""
    with (
        mock.patch("gprep.engine.engine.MAX_BLOCK", size),
        mock.patch("gprep.ops.sorting.buckets.MAX_BUCKET_BITS", 2),
    ):
        yield


def with_keys(dataset, *keys):
    """The dataset, changed in place so that these edge attributes are stored keys, as an import's time is."""
    edges = tuple(structs.replace(edges, keys=keys) for edges in read_manifest(dataset.path).edges)
    change_manifest(dataset.path, edges=edges)
    return gprep.open(dataset.path)


def with_categories(dataset, **categories):
    """The dataset, changed in place so that these attributes are categories."""

    def named(group, columns):
        return {name: structs.replace(c, categories=categories.get(name, ())) for name, c in columns.items()}

    manifest = store_names(read_manifest(dataset.path).map_attributes(named), dataset.path)
    change_manifest(dataset.path, nodes=manifest.nodes, edges=manifest.edges, graph=manifest.graph)
    return gprep.open(dataset.path)
