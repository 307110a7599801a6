import warnings

import pytest

import gprep
from tests.support.datasets import tiny_blocks


@pytest.fixture
def export():
    """Export in blocks of a few rows, whatever is left out."""

    def run(dataset, format):
        with warnings.catch_warnings(), tiny_blocks(512):
            warnings.simplefilter("ignore", gprep.GprepWarning)
            return gprep.export(dataset, format)

    return run
