import os
import sys
import traceback
from unittest import mock

import pytest
from botocore.exceptions import NoCredentialsError

import gprep
from tests.support.cli import invoke
from tests.support.remote import ring
from tests.support.s3 import reserved_port


@pytest.fixture(params=["push", "pull", "info", "import"])
def said(request, tmp_path):
    """The one line with which a command fails for a URL."""
    args = [request.param, ring(tmp_path).path] if request.param == "push" else [request.param]

    def run(url, code=1):
        (line,) = invoke(*args, url, code=code).stderr.splitlines()
        assert "dummy" not in line and "hunter2" not in line
        return line

    return run


def test_the_suite_can_reach_loopback_alone():
    assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
    assert (os.environ["AWS_EC2_METADATA_DISABLED"], os.environ["AWS_ACCESS_KEY_ID"]) == ("true", "dummy-key")


def test_missing_credentials(bucket, said):
    with mock.patch("aiobotocore.signers.AioRequestSigner.sign", side_effect=NoCredentialsError):
        assert "no credentials were found. Set AWS_ACCESS_KEY_ID" in said(f"{bucket.url}/x")


def test_refused_keys(bucket, said):
    bucket.server.fault = lambda request: "refuse"
    assert "access was refused" in said(f"{bucket.url}/x")


def test_missing_bucket(bucket, said):
    assert f"there is no bucket '{bucket.name}-absent'" in said(f"{bucket.url}-absent/x")


def test_no_server(bucket, said, monkeypatch):
    held, endpoint = reserved_port()
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint.replace("//", "//me:hunter2@"))
    with held:
        assert "the connection failed" in said(f"{bucket.url}/x")


@pytest.mark.parametrize(("scheme", "module", "extra"), [("s3", "s3fs", "s3"), ("gs", "gcsfs", "gcs")])
def test_missing_extra(said, scheme, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"Install the extra gprep[{extra}]" in said(f"{scheme}://b/x")


@pytest.mark.parametrize("url", ["s3://me:hunter2@b/x", "s3://me:a/hunter2@b/x", "s3://b/x?Signature=hunter2", "s3://"])
def test_bad_urls(said, url):
    assert "s3://" in said(url, code=2)


def test_a_signature_reaches_no_traceback(bucket):
    bucket.server.fault = lambda request: "refuse"
    url = bucket.signed("edges.csv")
    for use in (gprep.import_, gprep.open, gprep.prepare, gprep.Dataset):
        with pytest.raises(gprep.GprepError, match=r"may have expired|gprep\.open") as caught:
            use(url)
        assert "Signature" not in "".join(traceback.format_exception(caught.value))


def test_a_signature_is_sent_as_it_was_given(bucket):
    query = "Signature=a%2Fb%7E+c/"
    invoke("import", f"{bucket.server.endpoint}/{bucket.name}/absent.csv?{query}", code=1)
    assert {request.query for request in bucket.server.requests} == {query}


def test_usage(tmp_path):
    path = ring(tmp_path).path
    assert "not a URL" in invoke("push", path, tmp_path / "there", code=2).stderr
    assert "one dataset" in invoke("push", path, path, "s3://b/x", code=2).stderr
    assert "both" in invoke("pull", "s3://b/x", "--rank", 1, code=2).stderr
    assert "from 0 to 1" in invoke("pull", "s3://b/x", "--rank", 2, "--world-size", 2, code=2).stderr
    assert "can only be read" in invoke("push", path, os.environ["AWS_ENDPOINT_URL"], code=2).stderr
