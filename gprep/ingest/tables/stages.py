"""The sources that read users' files. Arrow is loaded only when one of them runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

from msgspec import structs

from gprep.engine.engine import Engine
from gprep.format import source
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.ingest.tables import provenance
from gprep.ingest.tables.folders import is_export
from gprep.ingest.tables.spec import Spec
from gprep.pipeline.stage import Source, stamps

IMPORT = "import"


class ImportTables(Source, frozen=True, kw_only=True):
    """`indexed_next` says that later stages will spend memory and disk on every id, used or not."""

    name: ClassVar[str] = IMPORT
    version: ClassVar[int] = 4

    spec: Spec
    dataset: str
    indexed_next: bool = False

    def dataset_name(self) -> str:
        return self.dataset

    def identity(self) -> Any:
        return provenance.stamps_of(self.spec)

    def with_paths(self, change: Callable[[Any], Any]) -> Self:
        return structs.replace(self, spec=self.spec.map_paths(change))

    def params(self) -> dict[str, Any]:
        return {"spec": provenance.params_of(self.spec)}

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        from gprep.columns.context import Context
        from gprep.ingest.tables.build import build

        manifest = build(self.spec, Context(draft, engine), self.indexed_next)
        provenance.hide_folders(draft, provenance.paths_of(self.spec))
        return manifest


class ImportFolder(Source, frozen=True, kw_only=True):
    """A folder or archive whose layout says what its files are."""

    name: ClassVar[str] = IMPORT
    version: ClassVar[int] = 3

    path: Path
    dataset: str

    def paths(self) -> list[Any]:
        return [self.path]

    def dataset_name(self) -> str:
        return self.dataset

    def identity(self) -> Any:
        return stamps(sorted(filter(Path.is_file, [self.path, *self.path.rglob("*")])))

    def params(self) -> dict[str, Any]:
        return {"path": provenance.file_name(self.path)}

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        from gprep.ingest.tables import exported, tudataset

        read = exported.read if is_export(self.path) else tudataset.read
        manifest = read(self.path, draft, engine)
        provenance.hide_folders(draft, [str(self.path)])
        return structs.replace(manifest, source=source.Source(origin=provenance.file_name(self.path)))
