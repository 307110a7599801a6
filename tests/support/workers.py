"""What DataLoader workers run in tests. A spawned worker has to import it by name."""

import warnings

import psutil

import gprep


def collate_strictly(graphs):
    """A torch batch, made with warnings as errors, and the bytes that this process has copied of each mapped file."""
    with warnings.catch_warnings(action="error"):
        batch = gprep.convert(gprep.collate(list(graphs)), "torch")
    return batch, {mapping.path: mapping.anonymous for mapping in psutil.Process().memory_maps()}


def signature(batch):
    """Text that tells apart batches with other graphs, seeds, neighbours or negatives."""
    fields = ("graph_ids",) if isinstance(batch, gprep.Batch) else ("n_id", "e_id", "edge_label_index", "input_id")
    return str([value.tolist() for name in fields if (value := getattr(batch, name)) is not None])
