import pytest
import torch

from gprep.model.structure import check_structure
from gprep.spmm import backends, ops, product
from gprep.spmm.cuda import plan as spmm_plan


@pytest.fixture(params=["numba", "triton"])
def device(request, monkeypatch):
    """Each family of kernels. Without a GPU, Triton's run in its interpreter, on CPU tensors."""
    if request.param == "numba":
        return "cpu"
    # Short segments, so that small matrices have hub rows and several levels.
    monkeypatch.setattr(spmm_plan, "MIN_LENGTH", 5)
    if torch.cuda.is_available():
        return "cuda"
    monkeypatch.setattr(backends, "NumbaBackend", backends.TritonBackend)
    return "cpu"


@pytest.fixture
def checks(monkeypatch):
    """The shapes of the matrices that have been checked, for arrays and for tensors."""
    shapes = []

    def counted(structure):
        shapes.append(structure.shape)
        check_structure(structure)

    for module in (ops, product):
        monkeypatch.setattr(module, "check_structure", counted)
    return shapes
