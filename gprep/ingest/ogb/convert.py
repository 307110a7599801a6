"""From an OGB folder or archive to a draft dataset."""

import hashlib
from pathlib import Path
from typing import Any

from msgspec import structs

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.format.draft import Draft
from gprep.format.manifest import Manifest
from gprep.ingest.catalogue import Entry, lookup
from gprep.ingest.ogb.ingest import Ingest
from gprep.ingest.ogb.layouts import find_layout
from gprep.ingest.ogb.lsc import LscReader
from gprep.ingest.ogb.splits import SplitReader
from gprep.ingest.ogb.tables import OgbLayout
from gprep.ingest.ogb.tree import Tree, large_scale_name, open_tree


def convert(path: Path, entry: Entry | None, draft: Draft, engine: Engine) -> Manifest:
    """Read the dataset at `path` as OGB's reader does for `entry`. An archive's digests go in the report."""
    tree, digests = open_tree(path), dict[str, str]()
    if entry is None and (name := large_scale_name(tree)):
        entry = lookup(name)
    wanted = ["sha256", "md5"] if entry and entry.lsc else ["sha256"]
    kinds = [kind for kind in wanted if path.is_file() and kind not in draft.report]
    alongside = [lambda: digests.update(_digests(path, kinds, engine))] if kinds else []
    if entry and entry.lsc:
        manifest = LscReader(tree, entry, draft, engine, alongside).read()
    else:
        manifest = _read_raw(tree, entry, draft, engine, alongside)
    draft.report.update(digests)
    files = {}
    for name in (f"mapping/{name}" for name in tree.under("mapping")):
        with tree.open(name) as stream:
            files[name] = draft.put_file(name, stream)
    if ignored := sorted(name for name in tree.unread if _may_be_data(name, tree)):
        draft.warnings.append(f"OGB's layout has no place for {', '.join(ignored[:10])}, so that was left out.")
    tree.check_unread()
    return structs.replace(manifest, files=files)


def _read_raw(tree: Tree, entry: Entry | None, draft: Draft, engine: Engine, alongside: list[Any]) -> Manifest:
    task = entry.task if entry else None
    layout = find_layout(tree, engine, draft.scratch, token_labels=task is not None and "subtoken" in task.type)
    if entry:
        _compare(layout, entry, draft)
    manifest = Ingest(layout, entry is not None and entry.add_inverse_edges, draft, engine).run(*alongside)
    of_graphs = task.level == "graph" if task else manifest.num_graphs > 1 or bool(manifest.graph)
    splits = SplitReader(tree, manifest, of_graphs, draft, engine).read(entry.default_split if entry else None)
    if entry and entry.default_split not in {split.scheme for split in splits}:
        instead = f"; its default is {splits[0].scheme!r}" if splits else ""
        draft.warnings.append(f"{entry.name} should have split/{entry.default_split}/, but lacks it{instead}.")
    return structs.replace(manifest, splits=splits, task=task)


def _digests(path: Path, kinds: list[str], engine: Engine) -> dict[str, str]:
    """In one pass, which ends early if the conversion fails."""
    digests = {kind: hashlib.new(kind, usedforsecurity=False) for kind in kinds}
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            engine.check_running()
            for digest in digests.values():
                digest.update(block)
    return {kind: digest.hexdigest() for kind, digest in digests.items()}


def _compare(layout: OgbLayout, entry: Entry, draft: Draft) -> None:
    if entry.add_inverse_edges and any(".npz" in part.counts.name for part in layout.edges.values()):
        raise DataError(f"{entry.name} comes as CSV files, but this is the npz layout. Import it under another name.")
    for owner, parts, expected in (
        ("node", layout.nodes.values(), entry.node_attributes),
        ("edge", layout.edges.values(), entry.edge_attributes),
    ):
        for name in expected:
            if not any(name in part.attributes for part in parts):
                draft.warnings.append(f"{entry.name} should have the {owner} attribute {name!r}, but raw/ lacks it.")


def _may_be_data(name: str, tree: Tree) -> bool:
    """Lists of the types that have labels or splits say no more than the folders do; nor does an unpacked copy."""
    redundant = "/nodetype-has-" in name or f"{name}.gz" in tree.sizes or name.endswith((".md", ".txt"))
    return name.startswith(("raw/", "split/")) and not redundant
