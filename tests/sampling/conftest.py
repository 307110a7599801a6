import pytest

from tests.support.sampling import plain_graph, prepared, typed_graph


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    return prepared(plain_graph(), tmp_path_factory.mktemp("plain"), splits={"train": range(0, 120, 2)})


@pytest.fixture(scope="session")
def typed(tmp_path_factory):
    splits = {"train": {"paper": range(30), "author": range(5, 12)}}
    return prepared(typed_graph(), tmp_path_factory.mktemp("typed"), splits=splits)
