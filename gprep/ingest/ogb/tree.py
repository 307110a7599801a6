"""The files of an OGB dataset, by their path within it, whether in a folder or in a zip archive."""

import io
import os
import uuid
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from gprep.engine.engine import Engine
from gprep.engine.space import require_space
from gprep.errors import DataError
from gprep.ingest.catalogue import MAG240M, PCQM4MV2, WIKIKG90MV2
from gprep.readers.zips import ZipMember, read_index
from gprep.units import format_size

FOLDERS = ("raw", "split", "mapping")
# In the large-scale challenge. With META come arrays in processed/, which otherwise holds OGB's own cache.
META, SPLIT_DICT, MOLECULES = "meta.pt", "split_dict.pt", "raw/data.csv.gz"
# No file may inflate past both of these.
ALWAYS_ALLOWED = 256 << 20
MAX_EXPANSION = 100


class Tree:
    """`sizes` lists the files, and `unread` those never opened. None may inflate to more than `limit` bytes."""

    def __init__(self, path: Path, sizes: dict[str, int], stored_bytes: int) -> None:
        self.path, self.sizes, self.unread = path, sizes, set(sizes)
        self.limit = max(ALWAYS_ALLOWED, MAX_EXPANSION * stored_bytes)

    def open(self, name: str) -> IO[bytes]:
        raise NotImplementedError

    def on_disk(self, name: str, scratch: Path, engine: Engine) -> Path:
        """The file where it can be read in any order: in place, or unpacked into `scratch`."""
        raise NotImplementedError

    def check_unread(self) -> None:
        """Fail if a file that was never opened is known to be damaged."""

    def under(self, folder: str) -> list[str]:
        """The paths, relative to `folder`, of the files below it."""
        return sorted(name[len(folder) + 1 :] for name in self.sizes if name.startswith(f"{folder}/"))

    def need(self, name: str) -> str:
        if name not in self.sizes:
            raise DataError(f"{self.path} has no {name}, which OGB's layout requires.")
        return name

    def too_large(self, name: str) -> DataError:
        return DataError(
            f"{name} expands past {format_size(self.limit)}. The limit is {MAX_EXPANSION} times the size of the "
            f"archive or folder, or {format_size(ALWAYS_ALLOWED)} if that is more."
        )


class FolderTree(Tree):
    def __init__(self, path: Path) -> None:
        files = {file.relative_to(path).as_posix(): file.stat().st_size for file in dataset_files(path)}
        super().__init__(path, files, sum(files.values()))

    def open(self, name: str) -> IO[bytes]:
        self.unread.discard(name)
        return (self.path / name).open("rb")

    def on_disk(self, name: str, scratch: Path, engine: Engine) -> Path:
        self.unread.discard(name)
        return self.path / name


class ZipTree(Tree):
    """The dataset in an archive or, given the `outer` tree that holds it under `label`, the arrays of an npz."""

    def __init__(self, path: Path, outer: Tree | None = None, label: str = "") -> None:
        infos = [info for info in read_index(path, label or str(path)) if not info.is_dir()]
        for info in infos:
            parts = PurePosixPath(info.filename.replace("\\", "/")).parts
            if not parts or parts[0] == "/" or ".." in parts:
                raise DataError(f"{label or path} has a member, {info.filename!r}, that lies outside its folder.")
        infos = [info for info in infos if not _is_litter(PurePosixPath(info.filename))]
        top = "" if outer else _top([info.filename for info in infos], path)
        self._infos = {info.filename.removeprefix(top): info for info in infos if info.filename.startswith(top)}
        self._prefix = f"{label}: " if label else ""
        super().__init__(path, {name: info.file_size for name, info in self._infos.items()}, path.stat().st_size)
        self.limit = outer.limit if outer else self.limit
        for name, size in self.sizes.items():
            if size > self.limit:
                raise self.too_large(self._prefix + name)

    def open(self, name: str) -> IO[bytes]:
        self.unread.discard(name)
        return io.BufferedReader(ZipMember(self.path, self._infos[name], self._prefix + name))

    def on_disk(self, name: str, scratch: Path, engine: Engine) -> Path:
        require_space(scratch, self.sizes[name], f"Unpacking {name}")
        copy = scratch / uuid.uuid4().hex
        with (
            self.open(name) as source,
            engine.ahead(iter(partial(source.read, 1 << 20), b"")) as blocks,
            copy.open("wb") as target,
        ):
            target.writelines(blocks)
        return copy

    def check_unread(self) -> None:
        for name in sorted(self.unread):
            with self.open(name) as stream:
                while stream.read(1 << 20):
                    pass


def open_tree(path: Path) -> Tree:
    if not path.is_dir():
        return ZipTree(path)
    top = dataset_folder(path)
    if top is None:
        raise DataError(f"{path} is not an OGB dataset: it has no raw/ folder, nor a {META}.")
    return FolderTree(top)


def large_scale_name(tree: Tree) -> str | None:
    """The dataset of the large-scale challenge whose layout the files have, if any."""
    if META in tree.sizes:
        return MAG240M if SPLIT_DICT in tree.sizes or tree.under("processed/paper") else WIKIKG90MV2
    return PCQM4MV2 if MOLECULES in tree.sizes and SPLIT_DICT in tree.sizes else None


def is_dataset_folder(path: Path) -> bool:
    return (path / "raw").is_dir() or ((path / META).is_file() and (path / "processed").is_dir())


def dataset_folder(path: Path) -> Path | None:
    """`path` if it has OGB's layout, or the one folder in it that has."""
    found = [path] if is_dataset_folder(path) else list(filter(is_dataset_folder, path.glob("*")))
    return found[0] if len(found) == 1 else None


def dataset_files(folder: Path) -> list[Path]:
    """The files of an OGB folder that gprep reads. OGB's own cache is not among them."""
    folders = ("processed", "mapping") if (folder / META).is_file() else FOLDERS
    walks = (entry for name in folders for entry in os.walk(folder / name, followlinks=True))
    files = sorted(Path(parent, name) for parent, _, names in walks for name in names)
    files = [file for file in files if not _is_litter(file.relative_to(folder))]
    files += [folder / name for name in (META, SPLIT_DICT) if os.path.lexists(folder / name)]
    for link in (path for path in (*(folder / name for name in folders), *files) if path.is_symlink()):
        if not link.exists():
            raise DataError(f"{link} is a link to {link.readlink()}, which does not exist.")
    return files


def _top(names: list[str], archive: Path) -> str:
    tops = {f"/{name}".removesuffix(f"/{META}") for name in names if f"/{name}".endswith(f"/{META}")}
    tops = tops or {f"/{name}".partition("/raw/")[0] for name in names if "/raw/" in f"/{name}"}
    if len(tops) != 1:
        raise DataError(f"{archive} is not an OGB archive: it has {len(tops)} raw/ folders; expected one.")
    return f"{tops.pop()}/".lstrip("/")


def _is_litter(path: PurePosixPath | Path) -> bool:
    """Whether a file manager, an editor or a notebook left the file."""
    return any(part == "__MACOSX" or (part.startswith(".") and part != ".") for part in path.parts)
