import json
from pathlib import Path

import numpy as np

import gprep
from gprep.ingest.tables.options import OPTIONS
from tests.support.cli import invoke, invoke_json, shell
from tests.support.files import lists, named_pairs, pairs


def test_every_option_has_a_flag_and_a_place_in_the_manual():
    flags, shown = [option.flag for option in OPTIONS.values()], invoke("import", "--help").stdout.split()
    manual = "".join(page.read_text() for page in Path(__file__).parents[2].glob("docs/guides/*.md"))
    assert [flag for flag in flags if flag not in shown or f"`{flag}" not in manual] == []


def test_flags_reach_the_reader(tmp_path):
    (tmp_path / "e.txt").write_text("sizes 3 2\nx[b] 1 0\ny[b] 2 1\n")
    np.save(tmp_path / "x.npy", [5, 6, 7])
    flags = ("--skip-rows", 1, "--no-header", "--src", 2, "--dst", 1, "--node-attr", f"x={tmp_path / 'x.npy'}")
    result = invoke("import", tmp_path / "e.txt", *flags, "--name", "mine")
    dataset = gprep.open(result.stdout.strip())
    assert (dataset.name, pairs(dataset[0]), lists(dataset[0].node)) == ("mine", [(0, 1), (1, 2)], {"x": [5, 6, 7]})
    assert lists(dataset[0].edge) == {"column_0": ["x[b]", "y[b]"]}


def test_a_file_is_reused_until_it_changes_and_stdin_never(tmp_path):
    (path := tmp_path / "e.csv").write_text("0,1\n")
    first = invoke_json("import", path)
    assert invoke_json("import", path) == first
    path.write_text("0,1\n1,2\n")
    assert invoke_json("import", path)["num_edges"] == 2
    piped = [invoke("import", "-", stdin=text).stdout.strip() for text in ("0,1\n", "1,0\n")]
    assert [pairs(gprep.open(path)[0]) for path in piped] == [[(0, 1)], [(1, 0)]]


def test_gzip_on_stdin_goes_down_a_pipe(tmp_path):
    done = shell(r"printf 'from\tto\nb\ta\nb\ta\n' | gzip | gprep import - | gprep dedup --json", cwd=tmp_path)
    assert named_pairs(gprep.open(json.loads(done.stdout)["path"])[0]) == [("b", "a")]


def test_failure_leaves_nothing_and_tells_data_from_usage(tmp_path, root):
    (path := tmp_path / "e.csv").write_text("0,1\n1,2\n2,x\n")
    result = invoke("import", path, code=1)
    assert (result.stdout, list(root.glob("[!.]*/*"))) == ("", [])
    assert "e.csv, line 3: 'x'" in result.stderr
    assert "both --src and --dst" in invoke("import", path, "--src", 0, code=2).stderr
    assert "does not exist" in invoke("import", tmp_path / "absent.csv", code=1).stderr
    assert "cannot be read: No such file" in invoke("import", path, "--nodes", tmp_path / "absent", code=1).stderr
