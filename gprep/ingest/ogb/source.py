"""The source that reads an OGB folder or archive on this machine."""

from pathlib import Path
from typing import Any, ClassVar

from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format import source
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.manifest_io import digest_of
from gprep.ingest import catalogue
from gprep.ingest.ogb.tree import dataset_files, dataset_folder
from gprep.pipeline.stage import Source, stamps


class OgbFiles(Source, frozen=True, kw_only=True):
    """`dataset` names the result. If the catalogue has that name, its entry says how to read the files."""

    name: ClassVar[str] = "import"
    path: Path
    dataset: str

    @property
    def _file_name(self) -> str:
        return ascii(self.path.resolve().name)[1:-1]

    def dataset_name(self) -> str:
        return self.dataset

    def identity(self) -> Any:
        return stamp(self.path)

    def params(self) -> dict[str, Any]:
        return {"path": self._file_name}

    def paths(self) -> list[Any]:
        return [self.path]

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        from gprep.ingest.ogb.convert import convert

        manifest = convert(self.path, catalogue.find(self.dataset), draft, engine)
        return structs.replace(manifest, source=source.Source(origin=self._file_name))


def stamp(path: Path) -> str:
    """A digest of the `stamps` of an archive or of an OGB folder's files."""
    files = dataset_files(dataset_folder(path) or path) if path.is_dir() else [path]
    return digest_of(stamps(files))
