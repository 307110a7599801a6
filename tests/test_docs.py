"""The manual says what the product does."""

import re
import shlex
from pathlib import Path

import pytest

import gprep
from gprep.cli import main
from tests.support import archives
from tests.support.cli import invoke, shell
from tests.support.reference import PAGES as GENERATED
from tests.support.reference import REFERENCE, REPOSITORY

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)], ids=lambda p: p.stem)


@pytest.mark.parametrize("name", GENERATED)
def test_the_reference_is_current(name):
    assert (REFERENCE / name).read_text() == GENERATED[name](), "Run python -m tests.support.reference"


def test_the_readme_leads_to_every_page():
    readme = (REPOSITORY / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(REPOSITORY)})" not in readme] == []


def test_help_lists_each_command_once_under_a_purpose():
    sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", invoke("--help").stdout, re.MULTILINE)
    names = {heading: re.findall(r"^  (\w\S*)", text, re.MULTILINE) for heading, text in sections}
    assert "fetch" in names["Get a graph in"] and "push" in names["Use and share"]
    assert sorted(name for section in names.values() for name in section) == sorted(main.commands)


@pytest.mark.parametrize("name", main.commands)
def test_help_has_an_example(name):
    assert re.search(rf"Example: .*gprep {name}\b", invoke(name, "--help").stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / target if target else page).read_bytes().decode(errors="replace")
        names = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in re.findall("^#+ (.*)", text, re.M)]
        anchors = [*names, *(f"{name}-1" for name in names if names.count(name) > 1)]
        assert not heading or heading in anchors


@pytest.mark.filterwarnings("ignore:There is no column for plan=student")  # A tutorial explains it.
@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPREP_MIRROR", str(tmp_path / "mirror"))
    for name in set(re.findall(r'"(ogb[nlg]-\w+)"', page.read_text())):
        archives.write_entry(name, tmp_path)
    Path("examples").symlink_to(REPOSITORY / "examples")
    Path("follows.csv").write_text("user,friend\nu1,u2\n")
    Path("users.csv").write_text("id,age\nu1,31\nu2,45\n")
    names = {}
    for block in blocks(page, "python"):
        if "dgl." not in block and "    stores," not in block:  # .ci/interop has the environments for these.
            exec(compile(block, page.name, "exec"), names)
    assert "gprep" in names


@pages_with("sh")
def test_shell_examples_parse_and_those_on_demo_run(page, tmp_path):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        for words in re.findall(r"(?:^|[|;&] )gprep ([^|;&#<>]*)", line):
            name, *args = shlex.split(words)
            assert main.commands[name].make_context(name, args).args == []
        if "gprep" in line and " demo" in line and "cuda" not in line:
            shell(line[line.index("gprep ") :], cwd=tmp_path)


@pages_with("toml")
def test_recipes_run(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "recipe.toml").write_text(block)
        assert gprep.run(tmp_path / "recipe.toml").shards


def test_the_readmes_output_is_real(root):
    (session,) = blocks(REPOSITORY / "README.md", "console")
    command, *expected = session.splitlines()
    output = shell(f"{{ {command.removeprefix('$ ')}; }} 2>&1").stdout
    assert output.replace(str(root), str(Path("/data/dataset"))).splitlines() == expected
