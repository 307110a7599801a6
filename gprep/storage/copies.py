"""Local copies of the users' files that a URL names, for the readers, which jump about and read more than once."""

import os
import re
import uuid
from contextlib import suppress
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from gprep.errors import DataError, UsageError
from gprep.format.manifest_io import MANIFEST, digest_of
from gprep.progress import log
from gprep.readers.listing import has_wildcard
from gprep.storage.bucket import Bucket
from gprep.storage.clients import open_store
from gprep.storage.download import download_files, transfer_engine
from gprep.storage.store import RemoteFile, Version
from gprep.units import counted


class UserFiles:
    """What a URL names: one object, all below it, or all that `pattern` matches below the folder `top`."""

    def __init__(self, url: str) -> None:
        self.store, self.pattern, self._run = open_store(url), "", uuid.uuid4().hex
        self.url = self.store.url
        single = self.store.look("")
        if single is None and isinstance(self.store, Bucket) and has_wildcard(self.url):
            parts = self.url.split("/")
            first = next(index for index, part in enumerate(parts) if has_wildcard(part))
            self.store, self.pattern = open_store("/".join(parts[:first])), "/".join(parts[first:])
        top = self.store.url.rpartition("/")[2]
        self.top = _checked(top if isinstance(self.store, Bucket) else unquote(top).replace("/", "_"), self.url)
        self._files = {"": single} if single else self._below()
        if not self._files:
            raise DataError(f"No file matches {self.url}." if self.pattern else f"{self.url} does not exist.")
        if MANIFEST in self._files and not self.pattern:
            raise UsageError(f"{self.url} is a gprep dataset already. Pass it to a step as it is.")

    def outdated(self, home: Path) -> dict[str, Version]:
        return {name: version for name, version in self._files.items() if not self._is_current(home, name)}

    def strays(self, home: Path) -> list[Path]:
        """Copies of objects that are gone."""
        ours = {home / self._local(name) for name in self._files}
        return [path for path in home.rglob("*") if path.is_file() and path not in ours]

    def download(self, files: dict[str, Version], work: Path, folder: Path) -> list[str]:
        """Bring `files` into `folder`, by way of `work`, and return their local names."""
        log.info("Downloading %s from %s", counted(len(files), "file"), self.url)
        # Named by their versions, so that no file is continued with the bytes of another.
        wanted = {work / self._edition(name): RemoteFile(name, version) for name, version in files.items()}
        download_files(self.store, wanted, transfer_engine().budget)
        self.store.check_unchanged(files, {"": self.store.look("")} if "" in self._files else self._below())
        for path, file in wanted.items():
            os.utime(path, (self._time(file.name),) * 2)
            target = folder / self._local(file.name)
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)
        return [self._local(name) for name in files]

    def _local(self, name: str) -> str:
        return f"{self.top}/{_checked(name, self.url)}" if name else self.top

    def _edition(self, name: str) -> str:
        version = self._files[name]
        return digest_of([name, version.size, version.etag or version.modified or self._run])

    def _time(self, name: str) -> int:
        """A copy's modification time stands for its version. So results are reused, and alike on every machine."""
        return int(self._edition(name), 16) % (1 << 30)

    def _is_current(self, home: Path, name: str) -> bool:
        with suppress(OSError):
            status = (home / self._local(name)).stat()
            return status.st_mtime == self._time(name) and self._files[name].size in (None, status.st_size)
        return False

    def _below(self) -> dict[str, Version]:
        from fsspec.utils import glob_translate

        files = self.store.list() if isinstance(self.store, Bucket) else {}
        folders = {name: list(map(str, PurePosixPath(name).parents))[:-1] for name in files}
        # Some tools mark a folder with an empty object of its name.
        markers = {folder for parents in folders.values() for folder in parents}
        matches = re.compile(glob_translate(self.pattern or "**")).match
        return {
            name: files[name] for name in files if name not in markers and any(map(matches, [name, *folders[name]]))
        }


def _checked(name: str, url: str) -> str:
    if {"", ".", ".."} & set(name.split("/")) or "\0" in name:
        raise DataError(f"{url} has the object {name!r}, whose name no file can have. Rename it.")
    return name
