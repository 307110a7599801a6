import numpy as np
import pyarrow as pa
import pytest

import gprep
from gprep.dataset.dataset import snapshot_of
from gprep.ops.lookup import find_rows


def with_ids(tmp_path, ids):
    return gprep.write(gprep.Graph(len(ids), node={"orig_id": ids, "at": np.arange(len(ids))}), tmp_path / "graph")


@pytest.mark.parametrize("kind", [int, str])
def test_few_ids_and_many_are_found(tmp_path, kind):
    stored = snapshot_of(with_ids(tmp_path, [kind(3 * at) for at in range(500)])).columns["node"]["orig_id"]
    ids = pa.array([kind(value) for value in (1497, 0, 1, 750, 0)])
    assert find_rows(ids, stored, block_bytes=100).tolist() == [499, 0, -1, 250, 0]
    assert find_rows(pa.concat_arrays([ids] * 100), stored, block_bytes=100).tolist() == [499, 0, -1, 250, 0] * 100


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float32])
def test_a_listed_id_that_the_dtype_cannot_hold_matches_no_node(tmp_path, dtype):
    dataset, path = with_ids(tmp_path, np.array([1, 5, 1], dtype)), tmp_path / "ids.txt"
    path.write_text("1\n")
    assert gprep.subgraph(dataset, nodes=path)[0].node["at"][:].tolist() == [0, 2]
    path.write_text(f"1\n261\n{10**20 - 1}\n")
    with pytest.raises(gprep.DataError, match=r"line 2: there is no node with the id 261\. Unknown ids: 2\."):
        gprep.subgraph(dataset, nodes=path)


def test_an_export_whose_original_ids_repeat_is_refused(tmp_path):
    graph = gprep.Graph(3, [[0, 1], [2, 1]], {"orig_id": ["a", "b", "a"]})
    folder = gprep.export(gprep.write(graph, tmp_path / "graph"), "parquet", original_ids=True)
    with pytest.raises(gprep.DataError, match=r"edges\.parquet: The id 'a' belongs to 2 nodes\. Export the dataset"):
        gprep.import_(folder)
