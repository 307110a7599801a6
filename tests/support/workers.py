"""What DataLoader workers run in tests. A spawned worker has to import it by name."""

import warnings

import psutil

import gprep


def collate_strictly(graphs):
    """A torch batch, made with warnings as errors, and the bytes that this process has copied of each mapped file."""
    with warnings.catch_warnings(action="error"):
        batch = gprep.convert(gprep.collate(list(graphs)), "torch")
    return batch, {mapping.path: mapping.anonymous for mapping in psutil.Process().memory_maps()}
