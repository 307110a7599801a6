"""Public edge lists, as they were published and as people save them again."""

import csv
import re
import warnings

import numpy as np
import pytest
import scipy.io

import gprep
from gprep import GprepWarning
from tests.support.files import named_pairs, pairs, table

# Rows, distinct ids, duplicate rows and self-loops.
COUNTS = {
    "Wiki-Vote.txt": (103_689, 7115, 0, 0),
    "cora.cites": (5429, 2708, 0, 0),
    "routes.dat.txt": (67_663, 3425, 30_068, 1),
    "email-Eu-core.csv": (25_571, 1005, 0, 642),
    "out.dolphins": (318, 62, 159, 0),
    "karate.mtx": (156, 34, 0, 0),
    "texas.npz": (279, 183, 0, 0),
}
SAVED_AGAIN = {
    "commas": table,
    "semicolons and decimal commas": lambda rows: re.sub(r"(\d)\.(\d)", r"\1,\2", table(rows, ";")),
    "a title and empty rows": lambda rows: "Edges of the network\n\n" + table(rows, "\t").replace("\n", "\r\n\r\n"),
    "quotes": lambda rows: "\ufeff" + table([f'"{cell}"' for cell in row] for row in rows),
}


def edges_of(path, name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GprepWarning)
        ends = {"src": 2, "dst": 4} if name == "routes.dat.txt" else {}
        return named_pairs(gprep.import_(path, relabel=True, **ends)[0])


@pytest.mark.parametrize("name", COUNTS)
def test_the_published_counts(real_data, name):
    edges = edges_of(real_data / "edgelists" / name, name)
    nodes = {node for edge in edges for node in edge}
    assert (len(edges), len(nodes), len(edges) - len(set(edges)), sum(a == b for a, b in edges)) == COUNTS[name]


@pytest.mark.parametrize("form", SAVED_AGAIN)
@pytest.mark.parametrize("name", list(COUNTS)[:5])
def test_saving_again_changes_no_edge(real_data, file, name, form):
    lines = [line for line in (real_data / "edgelists" / name).read_text().splitlines() if line[0] not in "#%"][:3000]
    if name == "routes.dat.txt":
        rows = list(csv.reader(lines))
        expected = [(row[2], row[4]) for row in rows]
    else:
        rows = [line.split() for line in lines]
        expected = [(int(row[0]), int(row[1])) for row in rows]
    assert edges_of(file(SAVED_AGAIN[form](rows)), name) == expected


def test_karate_is_what_scipy_reads(real_data):
    path = real_data / "edgelists" / "karate.mtx"
    assert sorted(pairs(gprep.import_(path)[0])) == sorted(zip(*scipy.io.mmread(path).coords, strict=True))


def test_texas_brings_its_features_labels_and_masks(real_data):
    path = real_data / "edgelists" / "texas.npz"
    dataset, arrays = gprep.import_(path), np.load(path)
    np.testing.assert_array_equal(dataset[0].edge_index, arrays["edges"].T)
    np.testing.assert_array_equal(dataset[0].node["feat"], arrays["node_features"], strict=True)
    np.testing.assert_array_equal(dataset[0].node["label"], arrays["node_labels"], strict=True)
    for scheme, mask in enumerate(arrays["val_masks"]):
        np.testing.assert_array_equal(dataset.split_schemes[str(scheme)]["valid"], np.flatnonzero(mask))
