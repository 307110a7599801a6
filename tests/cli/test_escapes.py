"""Users' names can neither break a line of output nor steer the terminal."""

import pytest

import gprep
from tests.support.cli import invoke

NAMES = {"a\nb": "a\\nb", "a\r\x1b[2Jb": "a\\r\\x1b[2Jb", "a\u2028\u202eb": "a\\u2028\\u202eb"}


@pytest.mark.parametrize(("name", "shown"), NAMES.items(), ids=NAMES.values())
def test_names_are_escaped(name, shown, tmp_path):
    graph = gprep.Graph({name: 1}, {(name, name, name): [[0], [0]]}, {name: {name: [name]}})
    written = gprep.write(graph, tmp_path / "graph", splits={name: {name: [0]}})
    folder = gprep.export(written, "parquet", out=tmp_path / name)
    imported = invoke("import", folder)
    path = imported.stdout.strip()
    results = [
        imported,
        invoke("info", path, "--stats"),
        invoke("head", path),
        invoke("list"),
        invoke("export", path, "--format", "npz"),
        invoke("import", folder / "absent.csv", code=1),
    ]
    for said in (result.stdout + result.stderr for result in results):
        assert shown in said and name not in said
