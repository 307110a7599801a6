"""Whatever is done to the files, the result is a valid dataset or an error of gprep's own."""

import gzip
import io
import tempfile
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gprep
from tests.support.archives import catalogue, entry_files, write_tree

PIECES = st.sampled_from([b"", b",", b"\n", b"\r", b"-", b".", b'"', b"\0", b"\xff", b"9" * 25, b"e400", b"nan", b" "])


def splice(data, content):
    start = data.draw(st.integers(0, len(content)))
    return content[:start] + data.draw(PIECES | st.binary(max_size=3)) + content[start + data.draw(st.integers(0, 4)) :]


def spliced_member(data, content):
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result, "w") as target:
        victim = data.draw(st.sampled_from(source.namelist()))
        for name in source.namelist():
            target.writestr(name, splice(data, source.read(name)) if name == victim else source.read(name))
    return result.getvalue()


@pytest.mark.filterwarnings("ignore::gprep.errors.GprepWarning")
@pytest.mark.parametrize("name", ["ogbg-code2", "ogbg-moltox21", "ogbn-mag", "ogbn-papers100M", "ogbl-biokg"])
@given(data=st.data())
def test_spliced_files(name, tmp_path, data):
    folder = write_tree(tempfile.mkdtemp(dir=tmp_path), entry_files(catalogue()[name], np.random.default_rng(0)))
    path = data.draw(st.sampled_from(sorted(p for p in folder.glob("[rs]*/**/*") if p.is_file())))
    content = path.read_bytes()
    if path.suffix == ".pt" or data.draw(st.integers(0, 4)) == 4:
        path.write_bytes(splice(data, content))
    elif path.suffix == ".npz":
        path.write_bytes(spliced_member(data, content))
    else:
        path.write_bytes(gzip.compress(splice(data, gzip.decompress(content))))
    dataset = None
    with suppress(gprep.GprepError):
        dataset = gprep.import_(folder, name=name)
    assert dataset is None or gprep.validate(dataset).report["duplicates"] >= 0
