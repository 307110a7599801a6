import re
from pathlib import Path

import pytest
import torch
from triton.runtime import build

import gprep
from gprep.kernels.cuda.launch import launch


class Kernel:
    """Does `work` when it is launched."""

    def __init__(self, work):
        self.work = work

    def __getitem__(self, grid):
        return self.work


@pytest.mark.parametrize("compiler", [None, "/no/such/cc", "/bin/false"], ids=["none", "missing", "failing"])
def test_without_a_working_c_compiler_the_error_names_the_fix(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    if compiler:
        monkeypatch.setenv("CC", compiler)
    if hasattr(build, "_find_compiler"):
        monkeypatch.setattr(build, "_find_compiler", build._find_compiler.__wrapped__)  # It remembers its answer.
    with pytest.raises(gprep.GprepError, match=r"needs a C compiler.*apt install gcc"):
        launch(Kernel(lambda: build.compile_module_from_src("int main;", "launcher")), 1, torch.empty(0))


def test_other_errors_pass():
    with pytest.raises(RuntimeError, match="negative dimension"):
        launch(Kernel(lambda: torch.empty(-1)), 1, torch.empty(0))


def test_no_kernel_is_launched_another_way():
    folder = Path(gprep.__file__).parent / "kernels" / "cuda"
    assert [path.name for path in folder.glob("*.py") if re.search(r"\w\[.*\]\(", path.read_text())] == ["launch.py"]
