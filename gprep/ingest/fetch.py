"""Get a dataset of the OGB catalogue by name."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Unpack
from urllib.parse import unquote, urlsplit

from msgspec import structs

from gprep.dataset.dataset import Dataset
from gprep.engine.engine import Engine
from gprep.engine.space import free_space, require_space, same_disk
from gprep.errors import DataError, DownloadError, GprepError, UsageError
from gprep.format import source
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.manifest_io import read_manifest
from gprep.format.snapshot import PathLike
from gprep.ingest import catalogue
from gprep.ingest.catalogue import DEMO, Entry
from gprep.ingest.demo import Demo
from gprep.ingest.ogb.source import stamp
from gprep.ingest.ogb.tree import is_dataset_folder
from gprep.optional import require
from gprep.pipeline.produce import produce
from gprep.pipeline.root import Root
from gprep.pipeline.stage import Options, Source
from gprep.progress import log
from gprep.readers.zips import is_broken
from gprep.spelling import public
from gprep.storage import archives, receipts
from gprep.storage.urls import is_url, join, redact

CONNECTIONS = 4
_STAT_BLOCK = 512


@public
def fetch(
    name: str,
    *,
    mirror: PathLike | None = None,
    sha256: str | None = None,
    connections: int = CONNECTIONS,
    **options: Unpack[Options],
) -> Dataset:
    """Download an OGB dataset, unless it is at hand, and convert it to exactly what OGB's reader gives.

    `mirror` (or $GPREP_MIRROR) is a URL or a folder that holds archives by their file names. `sha256` pins the
    archive. "demo" is generated and needs no network.
    """
    return produce(fetch_source(os.fspath(name), options, mirror, sha256, connections), [], options)


class Fetch(Source, frozen=True, kw_only=True):
    """`origin` is a URL, from which the archive is downloaded to `path`, or else `path` itself."""

    name: ClassVar[str] = "fetch"
    entry: Entry
    origin: str
    path: Path
    sha256: str | None
    connections: int
    edition: str
    """Tells apart the contents that the name has had: a download's SHA-256, or a stamp of the user's files."""
    downloaded: bool = False
    results: Path
    """A folder on the disk that the converted dataset goes to."""

    @property
    def remote(self) -> bool:
        return self.origin != str(self.path)

    def dataset_name(self) -> str:
        return self.entry.name

    def identity(self) -> Any:
        return self.edition

    def params(self) -> dict[str, Any]:
        return {"edition": self.edition}

    def paths(self) -> list[Any]:
        return [self.shown_origin if self.remote else self.path]

    def obtain(self) -> Source:
        if self.downloaded or not self.remote:
            return self
        if self.entry.name == catalogue.PCQM4MV2:
            require("rdkit", "rdkit")
        if self.entry.lsc and not self.path.exists():
            self._require_space(archives.probe(self.origin) or self.entry.lsc.archive_bytes)
        digest = archives.download(self.origin, self.path, sha256=self.sha256, connections=self.connections)
        return structs.replace(self, edition=digest, downloaded=True)

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        if self.remote:
            if receipts.recorded_sha256(self.path) != self.edition:
                raise GprepError(f"{self.path} was changed or removed by another job. Run the command again.")
            draft.report["sha256"] = self.edition
        elif self.sha256:
            draft.report["sha256"] = digest = receipts.file_sha256(self.path)
            if digest != self.sha256:
                raise DataError(f"{self.path} has the SHA-256 {digest}, but {self.sha256} was asked for.")
        draft.report["origin"] = self.shown_origin if self.remote else ascii(self.path.name)[1:-1]

        from gprep.ingest.ogb.convert import convert

        try:
            manifest = convert(self.path, self.entry, draft, engine)
        except DataError as error:
            # Damage may show as anything, such as a bad cell, long before the CRC at the end of its member.
            if self.remote and is_broken(self.path) and receipts.discard(self.path):
                raise DataError(f"{error} The download was removed, so the next run gets it afresh.") from error
            raise
        if self.entry.lsc and (md5 := draft.report.get("md5", self.entry.lsc.md5)) != self.entry.lsc.md5:
            # OGB published it for an earlier server and never checks it, and a mirror may hold a sample on purpose.
            message = f"{self.entry.archive} has the MD5 {md5}, but the one that OGB published is {self.entry.lsc.md5}."
            if self.origin == self.entry.url:
                draft.warnings.append(message)
            else:
                log.info("%s", message)
        return structs.replace(manifest, source=source.Source(origin=draft.report["origin"]))

    def _require_space(self, archive_bytes: int) -> None:
        """For the archive and the dataset both, since the download may take a day."""
        assert self.entry.lsc
        unfinished = self.path.parent.glob(f"{self.path.name}.*")
        to_download = max(archive_bytes - sum(file.stat().st_blocks * _STAT_BLOCK for file in unfinished), 0)
        to_store = self.entry.lsc.converted(archive_bytes)
        if same_disk(self.path, self.results):
            require_space(self.results, to_download + to_store, f"Downloading and converting {self.entry.name}")
        else:
            require_space(self.results, to_store, f"Converting {self.entry.name}")

    @property
    def shown_origin(self) -> str:
        return redact(self.origin) if self.remote else ascii(self.origin)[1:-1]


def fetch_source(
    name: str,
    options: Options,
    mirror: PathLike | None = None,
    sha256: str | None = None,
    connections: int = CONNECTIONS,
) -> Source:
    """Where `name` comes from: a mirror folder, else what is in the root already, else the network."""
    if name == DEMO:
        if sha256:
            raise UsageError("demo is generated, so it has no archive to pin.")
        return Demo()
    entry, root = catalogue.lookup(name), Root(options.get("root"))
    sha256 = archives.parse_pin(sha256)
    if connections < 1:
        raise UsageError(f"connections is {connections}; it must be 1 or more.")
    place = os.fspath(mirror or os.environ.get("GPREP_MIRROR", ""))
    place = unquote(urlsplit(place).path) if place.startswith("file://") else place
    path = _at_hand(entry, root, Path(place) if place and "://" not in place else None, sha256 is not None)
    if path:
        origin, edition = str(path), f"{stamp(path)} {sha256 or ''}".strip()
    else:
        path, origin = root.downloads / entry.archive, join(place, entry.archive) if place else entry.url
        edition = sha256 or receipts.recorded_sha256(path) or _earlier_edition(entry, root)
    out = options.get("out")
    results = Path(out) if out and not is_url(out) else root.path / entry.name
    return Fetch(
        entry=entry, origin=origin, path=path, sha256=sha256, connections=connections, edition=edition, results=results
    )


def describe_fetch(source: Source, root: Root) -> dict[str, Any]:
    """What fetching would read, its size, and the room there is. Writes nothing."""
    facts: dict[str, Any] = {"name": source.dataset_name(), "source": "generated", "bytes": 0, "download_bytes": 0}
    if isinstance(source, Fetch):
        facts["source"] = source.shown_origin
        if source.path.exists():
            files = source.path.rglob("*") if source.path.is_dir() else [source.path]
            facts["bytes"] = sum(file.stat().st_size for file in files if file.is_file())
        else:
            facts["bytes"] = facts["download_bytes"] = archives.probe(source.origin)
        if source.entry.lsc and not source.path.is_dir():
            facts["converted_bytes"] = source.entry.lsc.converted(facts["bytes"] or source.entry.lsc.archive_bytes)
    return facts | {"root": str(root.path), "free_bytes": free_space(root.path)}


def _at_hand(entry: Entry, root: Root, mirror: Path | None, archive_only: bool) -> Path | None:
    """An archive or an OGB folder that the user provides."""
    zips = [] if receipts.recorded_sha256(root.downloads / entry.archive) else [root.downloads / entry.archive]
    zips, folders = [*zips, root.path / entry.archive], [root.path / entry.folder]
    if mirror:
        zips, folders = [mirror / entry.archive], [mirror / entry.folder, mirror / entry.download_name]
    found = [path for path in zips if path.is_file()]
    found += [path for path in folders if is_dataset_folder(path) and not archive_only]
    if mirror and not found:
        raise DownloadError(
            f"The mirror {mirror} has no {entry.archive}" + ("." if mirror.is_dir() else ": no such folder.")
        )
    if found:
        log.info("Reading %s", found[0])
    return found[0].resolve() if found else None


def _earlier_edition(entry: Entry, root: Root) -> str:
    """That of the name's newest result. It can be used again with no archive, whichever server it came from."""
    for folder in sorted(root.results(entry.name), key=os.path.getmtime, reverse=True):
        with suppress(DataError):
            step = read_manifest(folder).steps[0]
            if step.name == Fetch.name:
                return step.params["edition"]
    return ""
