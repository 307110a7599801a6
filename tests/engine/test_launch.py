import re
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from triton.runtime import build
from triton.runtime.errors import PTXASError

import gprep
from gprep.engine.launch import launch


class Kernel:
    """Does `work` when it is launched."""

    def __init__(self, work):
        self.work = work

    def __getitem__(self, grid):
        return self.launch

    def launch(self, **options):
        self.options = options
        return self.work()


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


def test_fusion_is_not_left_to_tritons_default():
    kernel = Kernel(int)
    launch(kernel, 1, torch.empty(0), num_warps=1)
    assert kernel.options == {"num_warps": 1, "enable_fp_fusion": True}


def test_a_gpu_that_the_assembler_refuses_is_named(monkeypatch):
    def assemble():
        raise PTXASError("Feature '.relaxed' requires .target sm_70 or higher")

    monkeypatch.setattr(torch.cuda, "device_of", nullcontext)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "GTX 1080")
    with pytest.raises(gprep.GprepError, match=r"GTX 1080.* need 7\.0"):
        launch(Kernel(assemble), 1, SimpleNamespace(is_cuda=True, get_device=lambda: 0))


def test_no_kernel_is_launched_another_way():
    sources = {path: path.read_text() for path in Path(gprep.__file__).parent.rglob("*.py")}
    with_triton = {
        path: text for path, text in sources.items() if re.search(r"import triton|import launch|def launch", text)
    }
    assert [path.name for path, text in with_triton.items() if re.search(r"\w\[.*\]\(", text)] == ["launch.py"]
