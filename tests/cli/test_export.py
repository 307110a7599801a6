from gprep.pipeline.root import Root
from tests.support.cli import invoke, invoke_json
from tests.support.datasets import stored


def test_export_prints_its_folder_and_names_what_it_leaves_out(tmp_path):
    dataset = stored(tmp_path, num_nodes=2, edge_index=[[0], [1]], node={"name": ["a", "b"]})
    result = invoke("export", "-", "--format", "npz", "--out", tmp_path / "out", stdin=f"{dataset.path}\n")
    assert result.stdout == f"{tmp_path / 'out'}\n"
    assert "Warning: Left out node 'name'" in result.stderr and "adjacency.npz" in result.stderr
    assert Root().last() == dataset.path

    assert invoke_json("export", dataset.path, "--format", "npz", "--out", tmp_path / "out") == {
        "path": str(tmp_path / "out"),
        **{"num_graphs": 1, "num_nodes": 2, "num_edges": 1},
        **{"format": "npz", "files": ["adjacency.npz"], "left_out": ["node 'name'"]},
        "warnings": ["Left out node 'name': arrays of numbers cannot hold text, but --format parquet can."],
    }


def test_the_format_must_be_one_of_the_four(tmp_path):
    assert "graphbolt" in invoke("export", tmp_path, "--format", "xml", code=2).stderr
