import pytest
import torch

from gprep.features import resident
from tests.support.stores import DEVICES, PLACEMENTS, hub_graph, sharded

INTERPRETED = [] if torch.cuda.is_available() else ["interpreter"]


@pytest.fixture(scope="session")
def hubs(tmp_path_factory):
    return sharded(hub_graph(), tmp_path_factory.mktemp("hubs"))


@pytest.fixture(scope="session")
def feat():
    return torch.from_numpy(hub_graph().node["feat"])


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(params=[*DEVICES, *INTERPRETED])
def any_kernel(request, monkeypatch):
    """A device. Without a GPU, the CPU comes a second time, with the Triton kernel in Triton's interpreter."""
    if request.param != "interpreter":
        return request.param
    monkeypatch.setattr(resident, "kernel_for", lambda device, *tiers: resident.triton_kernel(*tiers[:3]))
    return "cpu"


@pytest.fixture(params=PLACEMENTS)
def placement(request):
    return PLACEMENTS[request.param]
