import pytest

from tests.support.layers import plain_graph, stored, typed_graph


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    return stored(plain_graph(), tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="session")
def typed(tmp_path_factory):
    return stored(typed_graph(), tmp_path_factory.mktemp("typed"))
