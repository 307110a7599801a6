"""Fixtures for the tests that import files."""

import itertools

import numpy as np
import pytest

import gprep


@pytest.fixture
def file(tmp_path):
    """Save text or bytes, exactly, as a new file."""
    numbers = itertools.count()

    def save(content, name="edges.csv"):
        path = tmp_path / f"in{next(numbers)}" / name
        path.parent.mkdir()
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def npy(file):
    def save(array):
        np.save(path := file(b"", "array.npy"), array)
        return path

    return save


@pytest.fixture
def read(file):
    """The graph that importing this content gives."""
    return lambda content, **options: gprep.import_(file(content), **options)[0]


@pytest.fixture
def small_blocks(monkeypatch):
    """Text in blocks of a few lines, so that small files meet what large ones do."""
    monkeypatch.setattr("gprep.readers.text.delimited.BLOCK_BYTES", 64)
