from tests.support.cli import shell
from tests.support.interface import PUBLIC, public_lines


def test_every_released_name_is_still_there():
    assert set(PUBLIC.read_text().splitlines()) - set(public_lines()) == set()


def test_every_public_name_is_listed():
    """If the new names are meant to be promises, run `python -m tests.support.interface`."""
    assert set(public_lines()) - set(PUBLIC.read_text().splitlines()) == set()


def test_importing_gprep_imports_nothing_heavy():
    script = "import sys, gprep; gprep.open, gprep.prepare; print({'torch', 'numba'} & set(sys.modules))"
    assert shell("python -", stdin=None, input=script).stdout == "set()\n"
