"""The source that reads a user's table of SMILES. Arrow is loaded only when it runs."""

from typing import Any, ClassVar, Self

from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.ingest.tables import provenance
from gprep.ingest.tables.flags import keys_of_lone_table
from gprep.ingest.tables.options import OPTIONS, options_for
from gprep.ingest.tables.spec import NodeSpec, Spec
from gprep.ingest.tables.stages import IMPORT
from gprep.optional import require
from gprep.pipeline.stage import Source


class ImportMolecules(Source, frozen=True, kw_only=True):
    """`table.id` is the column of SMILES."""

    name: ClassVar[str] = IMPORT
    version: ClassVar[int] = 3

    table: NodeSpec
    skip_invalid: bool
    dataset: str

    @classmethod
    def of(cls, paths: list[Any], options: dict[str, Any], dataset: str) -> Self:
        if "smiles" not in options:
            raise UsageError("--skip-invalid is for molecules. Name their column with --smiles.")
        if stray := [OPTIONS[name].flag for name in options if name not in options_for("smiles")]:
            raise UsageError(f"{stray[0]} does not apply with --smiles, where each row is a whole molecule.")
        table = NodeSpec(path=paths, id=options["smiles"], **keys_of_lone_table(options))
        return cls(table=table, skip_invalid=options.get("skip_invalid", False), dataset=dataset)

    def dataset_name(self) -> str:
        return self.dataset

    def paths(self) -> list[Any]:
        return self.table.path

    def identity(self) -> Any:
        """RDKit's release is part of it, since the features depend on that."""
        stamps = provenance.stamps_of(Spec(graphs=self.table))
        return stamps and [stamps, require("rdkit", "rdkit").__version__]

    def params(self) -> dict[str, Any]:
        table = provenance.params_of(Spec(graphs=self.table))["graphs"]
        return {"path": table["path"][0], "molecules": table, "skip_invalid": self.skip_invalid}

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        from gprep.columns.context import Context
        from gprep.ingest.molecules.build import build_molecules
        from gprep.ingest.tables.opening import open_molecules

        context = Context(draft, engine)
        manifest = context.reading(
            lambda: build_molecules(open_molecules(self.table, context), self.table, context, self.skip_invalid)
        )
        provenance.hide_folders(draft, self.table.path)
        return manifest
