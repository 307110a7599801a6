"""A real S3 server on loopback, moto's, with a log of its requests and a way to make it misbehave."""

import logging
import os
import socket
import threading
from typing import NamedTuple


def confine_clients(endpoint):
    """Leave an S3 client in this process, or a child, nothing to find but `endpoint` and dummy keys."""
    assert endpoint.startswith("http://127.0.0.1:")
    for name in [
        name for name in os.environ if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy")
    ]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=endpoint,
        AWS_ACCESS_KEY_ID="dummy-key",
        AWS_SECRET_ACCESS_KEY="dummy-secret",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull),
        FSSPEC_CONFIG_DIR=os.devnull,
    )


def reserved_port():
    """A socket of ours that refuses connections, and its URL."""
    held = socket.socket()
    held.bind(("127.0.0.1", 0))
    return held, f"http://127.0.0.1:{held.getsockname()[1]}"


class Request(NamedTuple):
    method: str
    key: str
    query: str
    range: str


class S3Server:
    """`fault(request)` runs before each request, and may answer with one of these.

    "refuse" denies access, "drop" hangs up at once, "cut" halfway through the reply, and "lose" once the work is done.
    """

    def __init__(self):
        import boto3
        from moto.server import create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.requests, self.fault = [], None
        self._app, self._lock = create_backend_app("s3"), threading.Lock()
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.client = boto3.client("s3", endpoint_url=self.endpoint)

    def close(self):
        self._server.shutdown()

    def _serve(self, environ, start_response):
        from werkzeug.wrappers import Response

        key = environ["PATH_INFO"].lstrip("/").partition("/")[2]
        request = Request(environ["REQUEST_METHOD"], key, environ["QUERY_STRING"], environ.get("HTTP_RANGE", ""))
        self.requests.append(request)
        fault = self.fault(request) if self.fault else None
        if fault == "refuse":
            body = "<Error><Code>InvalidAccessKeyId</Code><Message>dummy-key is unknown</Message></Error>"
            return Response(body, 403)(environ, start_response)
        if fault != "drop":
            with self._lock:  # S3 checks a condition and writes in one step, and moto does not.
                response = Response.from_app(self._app, environ, buffered=True)
        if fault is None:
            start_response(response.status, response.headers.to_wsgi_list())
            return [response.data]
        if fault == "cut":
            start_response(response.status, response.headers.to_wsgi_list())(response.data[: len(response.data) // 2])
        environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        raise ConnectionError


class Bucket:
    """A new bucket, as boto3 sees it: a client that shares no code with gprep's."""

    def __init__(self, server, name):
        self.server, self.name, self.url = server, name, f"s3://{name}"
        server.client.create_bucket(Bucket=name)

    def put(self, key, content):
        self.server.client.put_object(Bucket=self.name, Key=key, Body=content)

    def get(self, key):
        return self.server.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def remove(self, key):
        self.server.client.delete_object(Bucket=self.name, Key=key)

    def keys(self, prefix=""):
        pages = self.server.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def files(self, prefix):
        """The content of every object below `prefix` but the claims."""
        keys = (key for key in self.keys(f"{prefix}/") if "/.gprep/" not in key)
        return {key.removeprefix(f"{prefix}/"): self.get(key) for key in keys}

    def signed(self, key):
        return self.server.client.generate_presigned_url("get_object", {"Bucket": self.name, "Key": key})

    def asked(self, method):
        """The keys of the requests since the last call that had this method. Listings have no key."""
        requests, self.server.requests = self.server.requests, []
        return [request.key for request in requests if request.method == method and request.key]
