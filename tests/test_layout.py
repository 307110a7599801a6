"""What import-linter's layers leave open."""

import ast
import graphlib
from pathlib import Path

import gprep
from tests.support.cli import shell

PACKAGE = Path(gprep.__file__).parent
TREES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
}


def imported(node):
    """The modules that are imported when the code runs, at the top or in a function."""
    if isinstance(node, ast.ImportFrom):
        yield from (name if (name := f"{node.module}.{alias.name}") in TREES else node.module for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_no_modules_import_each_other_in_a_circle():
    needs = {name: set(imported(tree)) & TREES.keys() for name, tree in TREES.items()}
    assert set(graphlib.TopologicalSorter(needs).static_order()) == TREES.keys()


def test_packages_do_not_hide_the_functions_of_their_names():
    script = "import gprep, gprep.export.job, gprep.spmm.operands; print(callable(gprep.export), callable(gprep.spmm))"
    assert shell("python -", stdin=None, input=script).stdout == "True True\n"


def test_importing_gprep_imports_nothing_heavy():
    script = "import sys, gprep; gprep.open, gprep.prepare; print({'torch', 'numba'} & set(sys.modules))"
    assert shell("python -", stdin=None, input=script).stdout == "set()\n"
