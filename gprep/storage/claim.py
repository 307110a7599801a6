"""Which dataset may be written to a place.

Before any file, a push creates `.gprep/claim-N` there: a copy of its manifest, which says which objects are gprep's.
The server lets only one job create it. The highest N holds the place, and can be succeeded only once its manifest is
up, so two datasets are never written at once. A claim is emptied when its files are gone, but never removed, or a
slow job could make it again.
"""

import re
from collections.abc import Iterable

from gprep.errors import DataError, StorageError, UsageError
from gprep.format.manifest import Manifest
from gprep.format.manifest_io import MANIFEST
from gprep.format.snapshot import Snapshot
from gprep.storage.bucket import Bucket
from gprep.storage.manifests import find_outline, outline_of

_CLAIM = re.compile(r"\.gprep/claim-(0|[1-9][0-9]*)")
_DOUBT = ".gprep/doubt"


class Claim:
    """`objects` is what the place holds. After `take`, any there that has the name of a file should be that file."""

    def __init__(self, bucket: Bucket, snapshot: Snapshot) -> None:
        self._bucket, self._manifest = bucket, snapshot.manifest
        self._content = (snapshot.path / MANIFEST).read_bytes()
        self.objects = bucket.list()
        self._number = max(_numbers(self.objects), default=-1)
        self._published = self._read(MANIFEST)

    def take(self, replace: bool) -> None:
        holder = self._read(_name(self._number)) if self._number >= 0 else self._published
        if not self._is_ours(holder):
            self._check_free(holder, replace)
            self._number += 1
            if not self._bucket.create(_name(self._number), self._content):
                self._check_held()
                # The winner has the same dataset, and may have changed the place since it was listed.
                self.objects = self._bucket.list()
        for number in _numbers(self.objects):
            if number < self._number and self.objects[_name(number)].size:
                self._clear(number)
                self.objects = self._bucket.list()

    @property
    def in_doubt(self) -> bool:
        """Whether someone else has been found to write here, so that an object's size says too little."""
        return _DOUBT in self.objects

    def doubt(self) -> None:
        self._bucket.create(_DOUBT, b"")

    def finish(self) -> None:
        """Put up the manifest, which makes the objects a dataset."""
        if self.in_doubt:
            self._bucket.remove(_DOUBT)
        if self._is_ours(self._published):
            return
        self._check_held()
        present = self._bucket.list()
        gone = [file.path for file in self._manifest.all_files() if file.path not in present]
        if gone:
            raise StorageError(f"{self._bucket.shown(gone[0])} was removed during the push. Run the command again.")
        if not self._bucket.create(MANIFEST, self._content) and not self._is_ours(self._read(MANIFEST)):
            raise in_the_way(self._bucket, MANIFEST)

    def _check_free(self, holder: Manifest | None, replace: bool) -> None:
        url = self._bucket.url
        if holder is not None:
            if self._published is None or self._published.checksum != holder.checksum:
                raise self._busy()
            if self._number < 0:
                raise UsageError(f"{url} holds another dataset, which gprep did not push. Choose another URL.")
            if not replace:
                raise UsageError(f"{url} holds another dataset ({holder.name}). Pass --force to replace it.")
        replaced = {file.path for file in holder.all_files()} if holder else set()
        for file in self._manifest.all_files():
            if file.path in self.objects and file.path not in replaced:
                raise in_the_way(self._bucket, file.path)

    def _check_held(self) -> None:
        superseded = self._bucket.look(_name(self._number + 1)) is not None
        if superseded or not self._is_ours(self._read(_name(self._number))):
            raise self._busy()

    def _clear(self, number: int) -> None:
        """Remove the dataset that is being replaced, manifest first. Files that both have stay."""
        if (old := self._read(_name(number))) is None:
            return
        kept = {(file.path, file.bytes, file.digest) for file in self._manifest.all_files()}
        names = [file.path for file in old.all_files() if (file.path, file.bytes, file.digest) not in kept]
        if self._published is not None and self._published.checksum == old.checksum:
            names.insert(0, MANIFEST)
        for name in names:
            if name not in self.objects:
                continue
            # Another job with this dataset may have cleared the place meanwhile, and be filling it.
            if self._bucket.look(_name(number)) != self.objects[_name(number)]:
                return
            self._bucket.remove(name)
        self._bucket.empty(_name(number))

    def _read(self, name: str) -> Manifest | None:
        """None if there is no manifest, or the claim has been emptied."""
        try:
            if name == MANIFEST:
                outline = find_outline(self._bucket)
            else:
                content = self._bucket.read(name)
                outline = outline_of(content, self._bucket, name) if content else None
        except DataError as error:
            raise UsageError(f"{self._bucket.url} is in use by something else. Choose another URL. {error}") from None
        return outline.snapshot.manifest if outline else None

    def _is_ours(self, manifest: Manifest | None) -> bool:
        return manifest is not None and manifest.checksum == self._manifest.checksum

    def _busy(self) -> UsageError:
        return UsageError(
            f"Another dataset is being pushed to {self._bucket.url}, or its push was cut short. Choose another URL, "
            "or finish that push. If it is given up, remove the objects there, .gprep/ included."
        )


def in_the_way(bucket: Bucket, name: str) -> UsageError:
    return UsageError(
        f"{bucket.shown(name)} is in the way: gprep did not write it, or it was changed since. "
        "Remove it, or choose another URL."
    )


def _name(number: int) -> str:
    return f".gprep/claim-{number}"


def _numbers(names: Iterable[str]) -> list[int]:
    return sorted(int(match[1]) for match in map(_CLAIM.fullmatch, names) if match)
