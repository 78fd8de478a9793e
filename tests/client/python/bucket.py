"""Just enough of S3, on loopback, for the library's own tests."""

import hashlib
import os
import threading
import unittest
from collections.abc import Callable
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qs, unquote, urlsplit

Reply = tuple[int, dict[str, str], bytes]


def refusal(status: int, code: str) -> Reply:
    return status, {}, f"<Error><Code>{code}</Code></Error>".encode()


class Bucket(ThreadingHTTPServer):
    """Serves until the test ends, with the environment pointing at it."""

    request_queue_size = 128

    def __init__(self, test: unittest.TestCase) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.objects: dict[str, bytes] = {}
        self.sent: list[int] = []  # The length of each reply.
        self.lock = threading.Lock()
        # Sees the method and key of each request first, and may answer it.
        self.intercept: Callable[[str, str], Reply | None] = lambda method, key: None

        settings = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("AWS_") and not name.lower().endswith("_proxy")
        } | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        test.enterContext(mock.patch.dict(os.environ, settings, clear=True))
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        test.addCleanup(self.server_close)
        test.addCleanup(self.shutdown)

    def handle_error(self, *request: object) -> None:
        """A client that gives up is no error."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Bucket

    def do_GET(self) -> None:
        key = unquote(urlsplit(self.path).path).split("/", 2)[2:] or [""]
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        reply = self.server.intercept(self.command, key[0])
        with self.server.lock:
            status, headers, content = reply or self._answer(key[0], body)
            self.server.sent.append(len(content))
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_DELETE = do_GET

    def _answer(self, key: str, body: bytes) -> Reply:
        objects = self.server.objects
        if self.command == "DELETE":
            objects.pop(key, None)
            return 204, {}, b""
        if not key:
            prefix = parse_qs(urlsplit(self.path).query).get("prefix", [""])[0]
            keys = (name for name in sorted(objects) if name.startswith(prefix))
            rows = "".join(f"<Contents><Key>{name}</Key></Contents>" for name in keys)
            page = f"<ListBucketResult><IsTruncated>false</IsTruncated>{rows}</ListBucketResult>"
            return 200, {}, page.encode()
        if self.command == "PUT":
            return self._put(key, body)
        return self._get(objects[key]) if key in objects else refusal(404, "NoSuchKey")

    def _put(self, key: str, body: bytes) -> Reply:
        old = self.server.objects.get(key)
        wanted = self.headers.get("if-match")
        if wanted and (old is None or wanted.strip('"') != _etag(old).strip('"')):
            return refusal(412, "PreconditionFailed")
        if old is not None and "if-none-match" in self.headers:
            return refusal(412, "PreconditionFailed")
        self.server.objects[key] = body
        return 200, {"ETag": _etag(body)}, b""

    def _get(self, data: bytes) -> Reply:
        if "range" not in self.headers:
            return 200, {"ETag": _etag(data), "Last-Modified": formatdate(usegmt=True)}, data
        first, last = map(int, self.headers["range"].removeprefix("bytes=").split("-"))
        last = min(last, len(data) - 1)
        if first > last:
            return refusal(416, "InvalidRange")
        return 206, {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1]

    def log_message(self, *words: object) -> None:
        pass


def _etag(data: bytes) -> str:
    return f'"{hashlib.md5(data).hexdigest()}"'
