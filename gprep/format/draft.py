"""A dataset while it is being built."""

from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import xxhash
from msgspec import structs

from gprep.format.column import ColumnReader
from gprep.format.folder import Folder
from gprep.format.manifest import Array, Column, File
from gprep.format.paths import group_path, slug, split_path
from gprep.format.reader import ArrayReader
from gprep.format.writer import ArrayWriter, ColumnWriter, ShardWriter
from gprep.model.indexing import even_cuts
from gprep.model.names import Group
from gprep.model.packed import Encoding, pack
from gprep.model.values import Values


class Forecast:
    """Where a last stage will probably cut a plain graph into shards, so that earlier ones can write there at once.

    A wrong forecast changes no result: that stage then copies the rows, as it does without one.
    """

    def __init__(self, count_for: Callable[[int], int]) -> None:
        self._count_for = count_for
        self.node_cuts: list[int] | None = None
        """Where each shard but the first starts, if there will be several."""

    def expect(self, nodes: int, nbytes: int) -> None:
        count = min(self._count_for(nbytes), nodes)
        self.node_cuts = even_cuts(nodes, count)[1:-1] if count > 1 else None


class Draft:
    """The folder that a stage writes its new arrays in.

    `scratch` is an empty folder on the same file system, removed afterwards. `report` and `warnings` are
    stored with the step, so a reused result repeats them.
    """

    def __init__(self, folder: Path, scratch: Path, forecast: Forecast | None = None, prefix: str = "") -> None:
        self.folder, self.scratch, self._prefix = folder, scratch, prefix
        self.forecast = forecast or Forecast(lambda nbytes: 1)
        self.report: dict[str, Any] = {}
        self.warnings: list[str] = []

    @property
    def history(self) -> "Draft":
        """Writes the history's edges beside the graph's. Its report and warnings are not kept."""
        return Draft(self.folder, self.scratch, prefix="history/")

    def path_of(self, group: Group, name: str) -> str:
        """Where an array or attribute goes, less its suffix."""
        return self._prefix + group_path(group, name)

    def temporary(self, name: str) -> "Draft":
        """A draft for arrays that are needed only on the way."""
        return Draft(self.scratch / self._prefix / name, self.scratch)

    def array(self, group: Group, name: str, dtype: Any) -> ArrayWriter:
        """A writer for one of a type's own arrays: ptr, src, dst, indptr or indices."""
        return ArrayWriter(self.folder, f"{self.path_of(group, name)}.npy", dtype)

    def sharded_array(self, group: Group, name: str, dtype: Any, cuts: list[int] | None) -> ArrayWriter | ShardWriter:
        """The same, in shards if there are `cuts`."""
        if cuts is None:
            return self.array(group, name, dtype)
        return ShardWriter(self.folder, f"{self.path_of(group, name)}.npy", dtype, (), cuts)

    def column(self, group: Group, name: str, encoding: Encoding, cuts: list[int] | None = None) -> ColumnWriter:
        return ColumnWriter(self.folder, self.path_of(group, name), encoding, cuts)

    def split_column(self, scheme: str, name: str, field: str | None, encoding: Encoding) -> ColumnWriter:
        return ColumnWriter(self.folder, split_path(scheme, name, field), encoding)

    def put_split(self, scheme: str, name: str, field: str | None, values: Values) -> Column:
        rows = pack(values)
        writer = self.split_column(scheme, name, field, rows.encoding)
        writer.append(rows)
        return writer.close()

    def put_file(self, name: str, stream: IO[bytes]) -> File:
        """Copy a file that travels with the dataset, under a safe likeness of its relative `name`."""
        pieces = (".".join(map(slug, piece.split("."))) for piece in name.split("/"))
        path = "/".join(["files", *(piece if len(piece) < 200 else slug(piece) for piece in pieces)])
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        digest = xxhash.xxh3_128()
        with (self.folder / path).open("wb") as target:
            while block := stream.read(1 << 20):
                digest.update(block)
                target.write(block)
            return File(path=path, bytes=target.tell(), digest=digest.hexdigest())

    def move_array(self, array: Array, source: "Draft", path: str) -> Array:
        """Move an array of one part here from another draft, by renaming its file."""
        (part,), target = array.parts, self.folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        (source.folder / part.path).rename(target)
        return structs.replace(array, parts=(structs.replace(part, path=path),))

    def move_column(self, column: Column, source: "Draft", stem: str) -> Column:
        arrays = {name: self.move_array(array, source, f"{stem}.{name}.npy") for name, array in column.arrays.items()}
        return structs.replace(column, arrays=arrays)

    def remove(self, column: Column) -> None:
        for array in column.arrays.values():
            for part in array.parts:
                (self.folder / part.path).unlink()

    def reader(self, array: Array) -> ArrayReader:
        """Read back an array that was written here."""
        return ArrayReader(Folder(self.folder), array)

    def attribute(self, column: Column) -> ColumnReader:
        return ColumnReader(Folder(self.folder), column)
