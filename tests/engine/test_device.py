import pytest
import torch

from gprep import GprepError, UsageError
from gprep.engine.device import resolve_device


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert resolve_device("auto") == resolve_device("cpu") == resolve_device(torch.device("cpu")) == torch.device("cpu")
    for name in ("cuda", "cuda:1"):
        with pytest.raises(GprepError, match=f"{name} needs an NVIDIA GPU"):
            resolve_device(name)


def test_a_gpu_before_volta_is_skipped_or_refused(monkeypatch):
    answers = {"is_available": True, "current_device": 0, "device_count": 2, "get_device_name": "Tesla P100"}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch.cuda, "get_device_capability", [(6, 0), (7, 0)].__getitem__)
    assert (resolve_device("auto"), resolve_device("cuda:1")) == (torch.device("cpu"), torch.device("cuda", 1))
    with pytest.raises(GprepError, match=r"Tesla P100.* 6\.0, .* need 7\.0 .* device cpu"):
        resolve_device("cuda")


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "mps", ""])
def test_other_names_are_refused(name):
    with pytest.raises(UsageError, match="is not a device"):
        resolve_device(name)


@pytest.mark.cuda
def test_a_gpu_has_its_index():
    assert resolve_device("auto") == resolve_device("cuda") == torch.device("cuda", torch.cuda.current_device())
    with pytest.raises(GprepError, match="There is no GPU cuda:99"):
        resolve_device("cuda:99")
