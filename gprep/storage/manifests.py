"""Reading a manifest that lies in a store."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from gprep.errors import DamagedError, DataError
from gprep.format.manifest_io import MANIFEST, MAX_MANIFEST_BYTES
from gprep.format.snapshot import Snapshot
from gprep.storage.store import Store


class Outline(NamedTuple):
    """A manifest's bytes, and a snapshot of it that has no files to read."""

    content: bytes
    snapshot: Snapshot


def find_outline(store: Store) -> Outline | None:
    """None if the place has no manifest."""
    version = store.look(MANIFEST)
    if version is None:
        return None
    if (version.size or 0) > MAX_MANIFEST_BYTES:
        raise DamagedError(f"{store.shown(MANIFEST)} is over {MAX_MANIFEST_BYTES >> 20} MiB, the limit for a manifest.")
    return outline_of(store.read(MANIFEST), store, MANIFEST)


def outline_of(content: bytes, store: Store, name: str) -> Outline:
    """It is checked as any other manifest is. Errors name the object that it came from."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        (folder / MANIFEST).write_bytes(content)
        try:
            return Outline(content, Snapshot(folder))
        except DataError as error:
            message = str(error).replace(str(folder / MANIFEST), store.shown(name))
            raise type(error)(message.replace(str(folder), store.url)) from None


def read_outline(store: Store) -> Outline:
    if outline := find_outline(store):
        return outline
    raise DataError(f"{store.url} is not a gprep dataset: it has no {MANIFEST}. A push to it may not have finished.")
