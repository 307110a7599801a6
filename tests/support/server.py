"""A real HTTP server on loopback that serves a folder, well or badly.

    with serve(folder, drop_after=1000, times=2) as server:
        download(f"{server.url}/products.zip", target)

`python -m tests.support.server FOLDER [BYTES_PER_SECOND]` prints its URL and serves until it is ended.
"""

import re
import ssl
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

PAGE = b"<!DOCTYPE html>\n<html><body>Please sign in to use this network.</body></html>\n"


@dataclass(frozen=True)
class Faults:
    """How the server departs from good behaviour."""

    after: int = 0  # The faults spare this many requests,
    times: int | None = None  # and then apply to this many; by default to all.
    status: int | None = None
    retry_after: int | str | None = None
    redirect: str | None = None  # To the same file under this URL.
    html: bool = False  # A page with status 200.
    hang_up: bool = False  # Without any reply.
    drop_after: int | None = None  # Bytes of each body, before the connection closes.
    stall_after: int | None = None  # Bytes of each body, before silence until `behave` is called.
    truncate: int | None = None  # The file is served as if it had this size.
    claim_size: int | None = None  # The headers give this size.
    flip: int | None = None  # The byte at this offset is inverted; negative counts from the end.
    rate: float | None = None  # Bytes a second on each connection.
    max_connections: int | None = None  # Any more get 503.
    ranges: bool = True
    max_range: int | None = None  # Longer ranges are shortened.
    if_range: bool = True
    etag: str | None = "strong"  # Or "weak", or "unstable" for a new one in every reply.
    last_modified: bool = True
    framing: str = "length"  # Or "chunked", or "close".


@dataclass
class Request:
    method: str
    path: str  # A whole URL if the server was asked as a proxy.
    headers: Message
    port: int  # The client's, which tells connections apart.
    time: float
    status: int | None = None
    sent: int = 0


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.folder = Path(folder)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.sending = 0
        self.lock = threading.Lock()
        self.released = threading.Event()
        self.behave()

    @property
    def sent(self):
        return sum(request.sent for request in self.requests)

    def behave(self, **faults):
        """Replace the faults, end any stall by dropping its connection, and start `requests` afresh."""
        with self.lock:
            self.faults, self.requests = Faults(**faults), []
            self.released.set()
            self.released = threading.Event()

    def admit(self, request):
        """Record a request and return the faults that apply to it."""
        with self.lock:
            turn = len(self.requests) - self.faults.after
            self.requests.append(request)
            self.sending += 1
            applies = turn >= 0 and (self.faults.times is None or turn < self.faults.times)
            return self.faults if applies else Faults()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients hang up all the time.
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.record = Request(self.command, self.path, self.headers, self.client_address[1], time.monotonic())
        self.released = self.server.released
        self.faults = self.server.admit(self.record)
        try:
            self.answer(self.faults)
        finally:
            with self.server.lock:
                self.server.sending -= 1

    do_CONNECT = do_GET  # As a proxy that opens no tunnel.

    def answer(self, faults):
        name = unquote(urlsplit(self.path).path).rpartition("/")[2]
        if faults.hang_up:
            self.close_connection = True
        elif faults.status:
            self.reply(faults.status, {"Retry-After": faults.retry_after})
        elif faults.max_connections and self.server.sending > faults.max_connections:
            self.reply(503)
        elif faults.redirect:
            self.reply(302, {"Location": f"{faults.redirect}/{name}"})
        elif faults.html:
            self.reply(200, {"Content-Type": "text/html", "Content-Length": len(PAGE)})
            self.wfile.write(PAGE)
        elif (self.server.folder / name).is_file():
            self.send_file(self.server.folder / name, faults)
        else:
            self.reply(404)

    def reply(self, status, headers=None):
        self.record.status = status
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | (headers or {})).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()

    def send_file(self, path, faults):
        stat = path.stat()
        size = faults.claim_size or (stat.st_size if faults.truncate is None else faults.truncate)
        tag = f'"{stat.st_mtime_ns:x}-{size:x}"'
        etag = {"strong": tag, "weak": f"W/{tag}", "unstable": f'"{time.time_ns():x}"', None: None}[faults.etag]
        modified = self.date_time_string(stat.st_mtime) if faults.last_modified else None
        headers = {"ETag": etag, "Last-Modified": modified, "Accept-Ranges": "bytes" if faults.ranges else None}

        start, stop = 0, size
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        condition = self.headers["If-Range"] if faults.if_range else None
        current = condition is None or (condition in (etag, modified) and not condition.startswith("W/"))
        if ranged := bool(faults.ranges and wanted and current):
            start = int(wanted[1])
            stop = min(int(wanted[2] or size) + 1, size, start + (faults.max_range or size))
            if start >= size:
                self.reply(416, {"Content-Range": f"bytes */{size}"})
                return
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        headers["Content-Length"] = stop - start if faults.framing == "length" else None
        headers["Transfer-Encoding"] = "chunked" if faults.framing == "chunked" else None
        headers["Connection"] = "close" if faults.framing == "close" else None
        self.reply(206 if ranged else 200, headers)

        cut = faults.drop_after if faults.stall_after is None else faults.stall_after
        end = min(stop, stat.st_size, stop if cut is None else start + cut)
        with path.open("rb") as file:
            self.send_body(file, start, end, None if faults.flip is None else faults.flip % size)
        if end < stop:
            if faults.stall_after is not None:
                self.released.wait()
            self.close_connection = True
        elif faults.framing == "chunked":
            self.wfile.write(b"0\r\n\r\n")

    def send_body(self, file, start, stop, flip):
        rate, chunked = self.faults.rate, self.faults.framing == "chunked"
        step = max(int(rate / 100), 1) if rate else 4 << 20
        began = time.monotonic()
        for position in range(start, stop, step):
            count = min(step, stop - position)
            if rate:
                time.sleep(max(began + (position + count - start) / rate - time.monotonic(), 0))
            # Counted first, so that a client which has its bytes finds them counted.
            self.record.sent += count
            flipped = flip is not None and position <= flip < position + count
            if flipped or chunked:
                file.seek(position)
                data = bytearray(file.read(count))
                if flipped:
                    data[flip - position] ^= 0xFF
                self.wfile.write(b"%x\r\n%b\r\n" % (count, data) if chunked else data)
            else:
                self.connection.sendfile(file, position, count)

    def log_message(self, *args):
        pass


@contextmanager
def serve(folder, *, tls=None, **faults):
    """Serve the files in `folder` by name, with `Faults`. `tls` is the paths of a certificate and its key."""
    with Server(folder, tls) as server:
        server.behave(**faults)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


@contextmanager
def serve_apart(folder, rate=None):
    """The URL of a server in a process of its own, which takes no time from the interpreter that is measured."""
    command = [sys.executable, "-P", __file__, folder, *([str(rate)] if rate else [])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


if __name__ == "__main__":
    with serve(sys.argv[1], rate=float(sys.argv[2]) if sys.argv[2:] else None) as running, suppress(KeyboardInterrupt):
        print(running.url, flush=True)
        threading.Event().wait()
