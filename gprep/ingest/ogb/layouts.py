"""Where each array lies in OGB's four raw layouts: CSV or npz, plain or typed."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gprep.engine.engine import Engine
from gprep.errors import DataError
from gprep.ingest.ogb.csv_table import CsvTable, TokenTable
from gprep.ingest.ogb.npz_table import npz_tables
from gprep.ingest.ogb.tables import OgbLayout, OgbPart, RawFile
from gprep.ingest.ogb.tree import Tree
from gprep.model.names import EDGE, NODE, EdgeType

_JOINT = "___"


def find_layout(tree: Tree, engine: Engine, scratch: Path, token_labels: bool) -> OgbLayout:
    if "raw/data.npz" in tree.sizes or "raw/num_nodes_dict.npz" in tree.sizes:
        layout = (_plain_npz if "raw/data.npz" in tree.sizes else _typed_npz)(tree, engine, scratch)
    else:
        layout = (_typed_csv if "raw/num-node-dict.csv.gz" in tree.sizes else _plain_csv)(tree, engine)
    if "raw/graph-label.npz" in tree.sizes:
        labels = npz_tables(tree, "raw/graph-label.npz", engine, scratch)
        layout.graph["label"] = _member(labels, "graph_label", "raw/graph-label.npz")
    elif "raw/graph-label.csv.gz" in tree.sizes:
        layout.graph["label"] = (TokenTable if token_labels else CsvTable)(
            tree, "raw/graph-label.csv.gz", engine, np.float64
        )
    if not layout.nodes:
        raise DataError(f"{tree.path} lists no node type.")
    for edge_type in layout.edges:
        for end in edge_type[::2]:
            _member(
                layout.nodes, end, f"The relation {_JOINT.join(edge_type)} needs a node count, but the list of those"
            )
    return layout


def _plain_csv(tree: Tree, engine: Engine) -> OgbLayout:
    nodes = OgbPart(CsvTable(tree, "raw/num-node-list.csv.gz", engine), _csv_attributes(tree, "raw", "node", engine))
    if "raw/species.csv.gz" in tree.sizes:  # An early ogbn-proteins.
        nodes.attributes["species"] = CsvTable(tree, "raw/species.csv.gz", engine)
    if "raw/node-label.csv.gz" in tree.sizes:
        nodes.attributes["label"] = CsvTable(tree, "raw/node-label.csv.gz", engine, np.float64)
    return OgbLayout({NODE: nodes}, {EDGE: _csv_edges(tree, "raw", engine)}, {})


def _typed_csv(tree: Tree, engine: Engine) -> OgbLayout:
    counts = partial(CsvTable, tree, "raw/num-node-dict.csv.gz", engine)
    nodes = {}
    for column, name in sorted(enumerate(next(counts().rows_of_text(), [])), key=lambda item: item[1]):
        nodes[name] = OgbPart(counts(column=column), _csv_attributes(tree, f"raw/node-feat/{name}", "node", engine))
        if (labels := f"raw/node-label/{name}/node-label.csv.gz") in tree.sizes:
            nodes[name].attributes["label"] = CsvTable(tree, labels, engine, np.float64)
    listing = CsvTable(tree, "raw/triplet-type-list.csv.gz", engine)
    types = sorted(_edge_type(cells, listing.name) for cells in listing.rows_of_text() if cells)
    return OgbLayout(
        nodes, {name: _csv_edges(tree, f"raw/relations/{_JOINT.join(name)}", engine) for name in types}, {}
    )


def _csv_edges(tree: Tree, folder: str, engine: Engine) -> OgbPart:
    counts, ends = (CsvTable(tree, f"{folder}/{name}.csv.gz", engine) for name in ("num-edge-list", "edge"))
    return OgbPart(counts, _csv_attributes(tree, folder, "edge", engine), ends)


def _csv_attributes(tree: Tree, folder: str, owner: str, engine: Engine) -> dict[str, RawFile]:
    matches = filter(
        None, (re.fullmatch(rf"{owner}(?:-(feat)|_([^/]+))\.csv\.gz", name) for name in tree.under(folder))
    )
    return {match[1] or match[2]: CsvTable(tree, f"{folder}/{match[0]}", engine) for match in matches}


def _plain_npz(tree: Tree, engine: Engine, scratch: Path) -> OgbLayout:
    arrays = npz_tables(tree, "raw/data.npz", engine, scratch)
    own = ("num_nodes_list", "num_edges_list", "edge_index")
    node_counts, edge_counts, ends = (_member(arrays, key, "raw/data.npz") for key in own)
    parts = {"node": OgbPart(node_counts), "edge": OgbPart(edge_counts, ends=ends)}
    for key in (key for key in arrays if key not in own):
        owner, name = _owner_and_name(key, "raw/data.npz")
        parts[owner].attributes[name] = arrays[key]
    if "raw/node-label.npz" in tree.sizes:
        labels = npz_tables(tree, "raw/node-label.npz", engine, scratch)
        parts["node"].attributes["label"] = _member(labels, "node_label", "raw/node-label.npz")
    return OgbLayout({NODE: parts["node"]}, {EDGE: parts["edge"]}, {})


def _typed_npz(tree: Tree, engine: Engine, scratch: Path) -> OgbLayout:
    own = ("num_nodes_dict", "num_edges_dict", "edge_index_dict")
    node_counts, edge_counts, ends = (npz_tables(tree, f"raw/{name}.npz", engine, scratch) for name in own)
    nodes = {name: OgbPart(node_counts[name]) for name in sorted(node_counts)}
    edges = {key: OgbPart(edge_counts[key], ends=_member(ends, key, "raw/edge_index_dict.npz")) for key in edge_counts}
    for file in (name.removesuffix(".npz") for name in tree.under("raw") if name.endswith(".npz") and "/" not in name):
        if file not in (*own, "graph-label"):
            owner, name = _owner_and_name(file.removesuffix("_dict").replace("node-label", "node_label"), "raw/")
            for key, table in npz_tables(tree, f"raw/{file}.npz", engine, scratch).items():
                counted = f"raw/{file}.npz has an array for a type, but raw/num_{owner}s_dict.npz"
                _member(nodes if owner == "node" else edges, key, counted).attributes[name] = table
    typed = {_edge_type(key.split(_JOINT), "raw/num_edges_dict.npz"): part for key, part in edges.items()}
    return OgbLayout(nodes, {name: typed[name] for name in sorted(typed)}, {})


def _owner_and_name(key: str, where: str) -> tuple[str, str]:
    owner, _, name = key.partition("_")
    if owner not in ("node", "edge") or not name:
        raise DataError(f"{where} holds {key!r}; an attribute's name must start with node_ or edge_.")
    return owner, name


def _edge_type(names: list[str], where: str) -> EdgeType:
    if len(names) != 3:
        raise DataError(f"{where} names the relation {names}; expected a head, a relation and a tail.")
    return names[0], names[1], names[2]


def _member(found: Mapping[str, Any], key: str, where: str) -> Any:
    if key not in found:
        raise DataError(f"{where} has no {key!r}.")
    return found[key]
