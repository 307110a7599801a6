"""New files, read as a dataset's own were, with its vocabularies. Arrow is loaded only when they are."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from msgspec import Struct, structs

from gprep.engine.engine import Engine
from gprep.errors import UsageError
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.format.snapshot import Snapshot
from gprep.ingest.tables import provenance
from gprep.ingest.tables.flags import node_files, spec_of_flags
from gprep.ingest.tables.options import OPTIONS, options_for
from gprep.ingest.tables.spec import EdgeSpec, NodeSpec, Spec, as_list
from gprep.ingest.tables.stages import IMPORT, ImportTables
from gprep.optional import require
from gprep.pipeline.stage import Source

if TYPE_CHECKING:
    from gprep.columns.context import Context

_ARRAYS = ("node_attr", "edge_attr", "split")


class NewFiles(Struct, frozen=True, kw_only=True):
    """Tables whose meaning depends on a dataset.

    With `kind` "flags", `spec` has their paths alone. Otherwise it is a user's spec, or that of a database's schema.
    """

    spec: Spec
    graphs: list[Any] = []
    options: dict[str, Any] = {}
    kind: Literal["flags", "spec", "database"] = "flags"

    @classmethod
    def of_flags(cls, paths: list[Any], options: dict[str, Any]) -> Self:
        options = dict(options)
        nodes = {name: NodeSpec(path=files) for name, files in node_files(options.pop("nodes", None), None).items()}
        arrays = {key: options.pop(key) for key in _ARRAYS if key in options}
        if "src" not in options and paths and all(isinstance(p, str) and ".smi" in Path(p).suffixes for p in paths):
            options.setdefault("smiles", 0)
        spec = Spec(nodes=nodes, edges=[EdgeSpec(path=paths)] if paths else [], **arrays)
        return cls(spec=spec, graphs=as_list(options.pop("graphs", None)), options=options)

    def with_paths(self, change: Callable[[Any], Any]) -> Self:
        return structs.replace(self, spec=self.spec.map_paths(change), graphs=list(map(change, self.graphs)))

    def paths(self) -> list[Any]:
        return [*provenance.paths_of(self.spec), *self.graphs]

    def params(self) -> dict[str, Any]:
        graphs = provenance.params_of(self._of_graphs) if self.graphs else {}
        return {"files": provenance.params_of(self.spec) | graphs, "options": self.options}

    def stamps(self) -> list[Any] | None:
        found = [provenance.stamps_of(self.spec), provenance.stamps_of(self._of_graphs)]
        return None if None in found else found

    def are_molecules(self, like: Snapshot) -> bool:
        return self.kind == "flags" and ("smiles" in self.options or like.manifest.source.molecules is not None)

    def network(self, context: "Context") -> tuple[Any, str] | None:
        """A graph of NetworkX with its name, if the files are one."""
        from gprep.ingest.tables.opening import lone_network

        return lone_network(self.spec, context) if self.kind == "flags" and "table" not in self.options else None

    def spec_like(self, like: Snapshot, network: tuple[Any, str] | None, context: "Context") -> Spec:
        from gprep.ingest.tables.like import database_like, described_like, spec_like

        if network is not None:
            from gprep.ingest.tables.from_networkx import as_tables

            options = self.options | {"nodes": {name: table.path for name, table in self.spec.nodes.items()}}
            return described_like(like, as_tables(*network, spec_of_flags(self.spec.edges[0].path, options)), context)
        if self.kind == "database":
            return database_like(like, self.spec, self.options, context)
        if self.kind == "spec":
            return described_like(like, self.spec, context)
        return spec_like(like, self.spec, self.graphs, self.options, context)

    @property
    def _of_graphs(self) -> Spec:
        return Spec(graphs=NodeSpec(path=self.graphs))


class ImportLike(Source, frozen=True, kw_only=True):
    """`files` is another source if their layout says all about them, as OGB's does."""

    name: ClassVar[str] = IMPORT
    version: ClassVar[int] = ImportTables.version

    files: NewFiles | Source
    like: Snapshot
    dataset: str

    @property
    def is_mirrored(self) -> bool:
        """Whether edges that have reverses by their nature, as bonds do, come with them."""
        return isinstance(self.files, Source) or self.files.are_molecules(self.like)

    def dataset_name(self) -> str:
        return self.dataset

    def identity(self) -> Any:
        if isinstance(self.files, Source):
            own = self.files.identity()
            return own and [own, self.files.version]
        own = self.files.stamps()
        return own and [own, self.files.are_molecules(self.like) and require("rdkit", "rdkit").__version__]

    def paths(self) -> list[Any]:
        return self.files.paths()

    def with_paths(self, change: Callable[[Any], Any]) -> Self:
        return structs.replace(self, files=self.files.with_paths(change))

    def params(self) -> dict[str, Any]:
        return self.files.params() | {"like": self.like.manifest.checksum}

    def create(self, draft: Draft, engine: Engine) -> Manifest:
        from gprep.ingest.conform import conformed

        if isinstance(self.files, Source):
            manifest = self.files.create(draft, engine)
        elif self.files.are_molecules(self.like):
            manifest = _molecules(self.files, self.like, draft, engine)
        else:
            manifest = _tables(self.files, self.like, draft, engine)
        manifest = conformed(manifest, draft.attribute, self.like, draft, engine)
        provenance.hide_folders(draft, self.paths())
        return manifest


def _tables(files: NewFiles, like: Snapshot, draft: Draft, engine: Engine) -> Manifest:
    from gprep.columns.context import Context
    from gprep.ingest.tables.build import build

    context = Context(draft, engine)
    network = files.network(context)
    spec = files.spec_like(like, network, context)
    if like.num_graphs > 1 and not spec.is_collection:
        raise UsageError(
            f"{like.name} is a collection. Name the column that says which graph a row is in with --graph-id, or that "
            "of molecules with --smiles."
        )
    if not (spec.edges or spec.is_relational):
        raise UsageError("There is no table of edges.")
    manifest = build(spec, context, like=like)
    if network is None:
        return manifest
    from gprep.ingest.tables.from_networkx import with_graph_attributes

    return with_graph_attributes(manifest, network[0], context)


def _molecules(files: NewFiles, like: Snapshot, draft: Draft, engine: Engine) -> Manifest:
    from gprep.columns.context import Context
    from gprep.ingest.molecules.build import build_molecules
    from gprep.ingest.tables.like import molecules_like, stored_of, with_recorded_columns
    from gprep.ingest.tables.opening import open_molecules

    stray = [OPTIONS[name].flag for name in files.options if name not in options_for("smiles")]
    if stray or files.spec.nodes or files.graphs or not files.spec.edges:
        raise UsageError(
            f"{[*stray, 'A further table'][0]} does not apply to molecules, each of which is a row of PATH."
        )
    context, paths = Context(draft, engine), files.spec.edges[0].path
    skip_invalid = files.options.get("skip_invalid", like.manifest.source.options.get("skip_invalid", False))

    def read() -> Manifest:
        spec = molecules_like(like, paths, files.options, context)
        table = open_molecules(spec, context)
        spec = with_recorded_columns(spec, table, Spec(), like, None)
        return build_molecules(table, spec, context, skip_invalid, stored=stored_of(like, None))

    return context.reading(read)


def unseen_in(report: dict[str, Any]) -> list[str]:
    """A line for a summary, if the new rows had categories or classes that the dataset lacks."""
    categories, classes = report.get("unseen_categories", 0), report.get("new_classes", 0)
    if not (categories or classes):
        return []
    return [f"Unseen categories, which are zeros in feat: {categories:,}. Unseen classes, with new codes: {classes:,}"]
