import errno
import threading

import pytest

from gprep.pipeline import workspace


def test_a_write_that_fails_in_the_background_fails_the_step(tmp_path, monkeypatch):
    tried = threading.Event()

    def fail(descriptor):
        tried.set()
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(workspace, "_FLUSH_BYTES", 10)
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(OSError, match="Input/output"), workspace.flushing(tmp_path):
        (tmp_path / "values.npy").write_bytes(bytes(10))
        assert tried.wait(60)
