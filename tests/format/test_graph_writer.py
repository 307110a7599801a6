import numpy as np
import pytest

from gprep.format.draft import Draft
from gprep.format.graph_writer import Declarations, GraphWriter
from gprep.model.packed import pack

BUYS = ("user", "buys", "item")


@pytest.fixture
def draft(tmp_path, monkeypatch):
    monkeypatch.setattr("gprep.model.indexing.INT32_LIMIT", 10)
    return Draft(tmp_path / "draft", tmp_path / "scratch")


def ends(draft, edges):
    return {side: (array.dtype, draft.reader(array).read().tolist()) for side, array in edges.arrays.items()}


def test_the_ids_of_an_end_widen_once_one_graph_has_too_many_nodes(draft):
    writer = GraphWriter(draft)
    for users, items in ((8, 2), (8, 20)):
        for group, size in (("user", users), ("item", items), (BUYS, 1)):
            writer.append_sizes(group, [size])
        writer.append_ends(BUYS, "src", np.array([users - 1]))
        writer.append_ends(BUYS, "dst", np.array([items - 1]))
    writer.declare(BUYS, Declarations(keys=("day",), reverse="sells"))
    manifest = writer.close()
    assert (manifest.num_graphs, draft.reader(manifest.nodes["item"].ptr).read().tolist()) == (2, [0, 2, 22])
    assert ends(draft, manifest.edges[0]) == {"src": ("int32", [7, 7]), "dst": ("int64", [1, 19])}
    assert Declarations.of(manifest.edges[0]) == Declarations()  # It has no such attribute, and no such reverse.


def test_finished_ends_are_moved_unless_their_dtype_differs(draft):
    writer, source, inodes = GraphWriter(draft), Draft(draft.scratch, draft.scratch), {}
    for group, size in (("user", 2), ("item", 20), (BUYS, 2)):
        writer.append_sizes(group, [size])
    for side in ("src", "dst"):
        rows = pack(np.array([1, 0], np.int64))
        (column := source.column(None, side, rows.encoding)).append(rows)
        ids = column.close()
        inodes[side] = (source.folder / ids.arrays["values"].parts[0].path).stat().st_ino
        writer.move_ends(BUYS, side, ids, source)
    (edges,) = writer.close().edges
    assert ends(draft, edges) == {"src": ("int32", [1, 0]), "dst": ("int64", [1, 0])}
    assert (draft.folder / edges.arrays["dst"].parts[0].path).stat().st_ino == inodes["dst"]
    assert not list(source.folder.rglob("*.npy"))
