"""Convert files that are on this machine."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from gprep.dataset.dataset import Dataset
from gprep.errors import DataError, UsageError
from gprep.format.manifest_io import MANIFEST
from gprep.format.snapshot import PathLike, Snapshot
from gprep.ingest import catalogue
from gprep.ingest.like import ImportLike, NewFiles
from gprep.ingest.molecules.source import ImportMolecules
from gprep.ingest.ogb.source import OgbFiles
from gprep.ingest.ogb.tree import dataset_folder, large_scale_name, open_tree
from gprep.ingest.tables.flags import spec_of_flags, with_flags
from gprep.ingest.tables.folders import is_export, tudataset_stems
from gprep.ingest.tables.options import OPTIONS, checked_options, options_for, plain, split_options
from gprep.ingest.tables.relbench import is_relbench, spec_of_relbench
from gprep.ingest.tables.spec import Spec, as_list, read_spec
from gprep.ingest.tables.stages import ImportFolder, ImportTables
from gprep.ingest.tables.table_flags import check_one_table, tables_left_out, with_table_flags
from gprep.ingest.write import ImportGraphs, holds_graphs
from gprep.pipeline.declaration import with_keywords
from gprep.pipeline.opening import open_input
from gprep.pipeline.produce import engine_for, produce
from gprep.pipeline.pull import local_copy
from gprep.pipeline.stage import Options, Source
from gprep.progress import log
from gprep.readers.databases.places import Server, as_server, system_of
from gprep.readers.listing import COMPRESSED, STDIN, is_glob, printable, top_folder
from gprep.storage.urls import is_url, redact

Tables = PathLike | Sequence[PathLike] | Any
"""A file, a folder or a glob, a list of those, or a pandas, Polars or Arrow table."""
_OGB = "an OGB dataset"
# What tells a graph of NetworkX and a matrix of SciPy, so that neither is imported to find out.
_OF_GRAPHS = ("is_multigraph", "tocoo")
# Files that may say what their tables are.
_DESCRIBING = (".toml", ".zip", ".sqlite", ".db", ".duckdb")


@with_keywords([*OPTIONS.values()])
def import_(
    path: Tables, *, name: str | None = None, like: Dataset | PathLike | None = None, **options: Any
) -> Dataset:
    """Convert the user's tables or arrays, a TOML spec of them, a database, SMILES, a TUDataset, or OGB's files.

    `path` is a file ("-" is stdin), a folder or a glob, a list of those, a pandas, Polars or Arrow table, or a
    postgresql:// URL. It may also be a graph or a dataset of PyG or DGL, a graph of NetworkX, or a sparse matrix of
    SciPy. docs/guides/databases.md has the options for databases.

    `name` names the result. For OGB's layout, a catalogue name also brings that entry's inverse edges, task and
    keys. docs/guides/tables.md lists the options for other files, and docs/guides/molecules.md those for SMILES.
    With `like`, the files are read as that dataset's were, and get its columns of "feat", categories and classes.
    """
    file_options, rest = split_options(options)
    if like is not None:
        model = open_input(like, rest.get("root"))
        return produce(source_like(path, name, file_options, model, rest.get("root")), [], rest)
    return produce(source_for(path, name, file_options, rest.get("root")), [], rest)


def source_for(path: Tables, name: str | None, file_options: dict[str, Any], root: PathLike | None = None) -> Source:
    if holds_graphs(path):
        if options := checked_options(file_options):
            raise UsageError(f"{OPTIONS[next(iter(options))].flag} is for tables, and does not apply to graphs.")
        return ImportGraphs.of(path, printable(name or "graph"))
    given, options = checked_paths(path), checked_options(file_options)
    paths = [local_copy(each, root) for each in given]
    dataset = printable(name or _name_of(paths))
    if not options.get("skip_invalid", True):
        del options["skip_invalid"]
    if "src" not in options and all(isinstance(each, str) and ".smi" in Path(each).suffixes for each in paths):
        options.setdefault("smiles", 0)
    if "smiles" in options or "skip_invalid" in options:
        check_one_table(options)
        return ImportMolecules.of(paths, options, dataset)
    if len(paths) == 1 and system_of(paths[0]) and "table" not in options:
        return ImportTables(spec=_spec_of_database(paths[0], options), dataset=dataset)
    is_spec = len(paths) == 1 and isinstance(paths[0], str) and _is_spec(Path(paths[0]))
    if is_spec:
        place = Path(paths[0])
        spec = spec_of_relbench(place) if place.is_dir() else read_spec(place, given[0])
        spec, options = with_table_flags(spec, options)
    check_one_table(options)
    if is_spec:
        return ImportTables(spec=with_flags(spec, options, paths[0]), dataset=dataset)
    if len(paths) > 1 or not isinstance(paths[0], str) or paths[0] == STDIN or is_glob(paths[0]):
        return ImportTables(spec=spec_of_flags(paths, options), dataset=dataset)
    place = Path(paths[0])
    if (place / MANIFEST).exists():
        raise UsageError(f"{place} is a gprep dataset already. Pass it to a step as it is.")
    layout = _layout(place)
    if layout is None:
        return ImportTables(spec=spec_of_flags(paths, options), dataset=dataset)
    if options:
        flag = OPTIONS[next(iter(options))].flag
        raise UsageError(f"{flag} is for a user's own files, but {place} is read as {layout}.")
    if layout == _OGB:
        return OgbFiles(path=place, dataset=_ogb_name(place.resolve(), name))
    return ImportFolder(path=place, dataset=dataset)


def source_like(
    path: Tables, name: str | None, file_options: dict[str, Any], like: Snapshot, root: PathLike | None
) -> ImportLike:
    files = new_files(path, checked_options(file_options), root, name)
    dataset = files.dataset_name() if isinstance(files, Source) else printable(name or _name_of(checked_paths(path)))
    return ImportLike(files=files, like=like, dataset=dataset)


def new_files(
    path: Tables | None, options: dict[str, Any], root: PathLike | None, name: str | None = None
) -> NewFiles | Source:
    """Files that are to be read as a dataset's were, or the source for a layout that says all about itself."""
    if holds_graphs(path):
        return source_for(path, name, options, root)
    paths = [] if path is None else checked_paths(path)
    lone = paths[0] if len(paths) == 1 else None
    if is_url(lone) and Path(str(lone)).suffix.lower() in _DESCRIBING:
        lone = local_copy(lone, root)
    if lone is not None and not is_url(lone) and system_of(lone) and "table" not in options:
        return NewFiles(spec=_spec_of_database(lone, {}), options=options, kind="database")
    if isinstance(lone, str) and (Path(lone).is_dir() or Path(lone).suffix.lower() in _DESCRIBING):
        bare = source_for(path, name, {}, root)
        if not isinstance(bare, ImportTables | ImportMolecules):
            return source_for(path, name, options, root)
        if isinstance(bare, ImportTables) and (bare.spec.nodes or _is_spec(Path(lone))):
            described = source_for(path, name, options, root)
            assert isinstance(described, ImportTables)
            return NewFiles(spec=described.spec, kind="spec")
    return NewFiles.of_flags(paths, options)


def printed_spec(path: Tables, name: str | None, file_options: dict[str, Any], **options: Unpack[Options]) -> str:
    """The spec that `import_` would use, as TOML with absolute paths and without any password."""
    from gprep.ingest.tables.printing import recipe_text, spec_text

    root = options.get("root")
    source, urls = source_for(path, name, file_options, root), {}

    def copied(given: Any) -> Any:
        copy = local_copy(given, root)
        if is_url(given):
            urls[copy] = redact(given)
        return copy

    def shown(path: Any) -> str:
        if isinstance(path, Server):
            return path.url
        is_file = path != STDIN and (Path(path).exists() or is_glob(path))  # Or it is a member of an .npz file.
        return urls.get(path) or (os.fspath(Path(path).absolute()) if is_file else path)

    paths = [shown(copied(given)) for given in checked_paths(path)]
    text = None
    if isinstance(source, ImportTables):
        text = spec_text(source.spec.map_paths(copied), shown, engine_for(options))
    return text or recipe_text({"path": paths, "name": name, **checked_options(file_options)})


def _spec_of_database(place: str | Server, options: dict[str, Any]) -> Spec:
    from gprep.ingest.tables.databases import opened, spec_of_schema

    with opened(place) as database:
        spec = spec_of_schema(database, tables_left_out(options))
        columns = {name: list(database.schema(name).types) for name in spec.nodes}
    if not spec.nodes:
        raise DataError(f"{database.name} has no tables that can be read.")
    spec, options = with_table_flags(spec, options, columns)
    if stray := [OPTIONS[name].flag for name in options if name not in options_for("toml")]:
        raise UsageError(f"{stray[0]} does not apply to the database {database.name}. To read one table, pass --table.")
    return with_flags(spec, options, database.name)


def _is_spec(place: Path) -> bool:
    """A RelBench folder's manifests say all that a spec does."""
    return is_relbench(place) if place.is_dir() else place.suffix.lower() == ".toml" and place.exists()


def checked_paths(given: Tables) -> list[Any]:
    """Paths as strings, the URLs of databases as servers, and tables in memory as they are."""
    paths = list(map(as_server, as_list(plain(given))))
    if not paths:
        raise UsageError("There is nothing to read. Give a file, a folder, a glob or a table.")
    for path in paths:
        if not isinstance(path, str | Server) and not any(hasattr(path, name) for name in ("columns", *_OF_GRAPHS)):
            raise UsageError(f"A {type(path).__name__} is neither a path, nor a table, nor a graph that gprep knows.")
        if len(paths) > 1 and any(hasattr(path, name) for name in _OF_GRAPHS):
            raise UsageError(f"A {type(path).__name__} is a whole graph, so it must come by itself.")
        if isinstance(path, str) and not (is_url(path) or Path(path).exists() or path == STDIN or is_glob(path)):
            raise DataError(f"{path} does not exist.")
    return paths


def _layout(place: Path) -> str | None:
    """What a folder or zip is, unless it is the parts of a table."""
    is_zip = place.suffix.lower() == ".zip"
    if not (place.is_dir() or is_zip):
        return None
    if is_export(place):
        return "an export"
    if tudataset_stems(place):
        return "a TUDataset"
    return _OGB if not place.is_dir() or dataset_folder(place) or (place / "processed").is_dir() else None


def _name_of(paths: list[Any]) -> str:
    first = paths[0]
    if isinstance(first, Server):
        return first.name
    if not isinstance(first, str):
        return "graph" if any(hasattr(first, name) for name in _OF_GRAPHS) else "table"
    if first == STDIN:
        return "stdin"
    if is_glob(first) or len(paths) > 1:
        return top_folder(first).resolve().name or "graph"
    if Path(first).is_dir():
        return Path(first).resolve().name or "graph"
    file = Path(first)
    return (Path(file.stem) if file.suffix in COMPRESSED else file).stem or "graph"


def _ogb_name(place: Path, given: str | None) -> str:
    name = given or large_scale_name(open_tree(place)) or (place.name if place.is_dir() else place.stem)
    if given and given.lower().startswith(("ogbn", "ogbl", "ogbg")):
        return catalogue.lookup(given).name
    if entry := catalogue.find(name):
        log.info("Reading %s as %s", place, entry.name)
        return entry.name
    if not given:
        likely = next((entry.name for entry in catalogue.catalogue().values() if entry.download_name == name), "NAME")
        log.info("Reading the edges as they are. If this is from the OGB catalogue, pass `--name %s`", likely)
    return printable(name)
