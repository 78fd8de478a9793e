"""A real S3 service on loopback, a proxy that delays and breaks its requests, and mounts."""

import contextlib
import json
import os
import random
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

LOOPBACK = "127.0.0.1"
BUCKET = "test"
PUBLIC_BUCKET = "public"
WRITER_KEYS = {"AWS_ACCESS_KEY_ID": "writer", "AWS_SECRET_ACCESS_KEY": "writer-secret"}
READER_KEYS = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "reader-secret"}

Environment = dict[str, str]


def find_program(name: str) -> str | None:
    """On the path, or where ./dev installs it."""
    installed = Path(__file__).resolve().parents[3] / "build/s3-tools/bin"
    return shutil.which(name, path=f"{os.environ['PATH']}:{installed}")


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s in vain for {what}")
        time.sleep(0.02)


def environment(port: int, keys: Environment) -> Environment:
    """Shuts out the user's own AWS settings and proxies, so that nothing leaves this machine."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") and not name.lower().endswith("_proxy")
    }
    files = {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    return kept | files | keys | {"AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}"}


def _free_ports() -> range:
    """Four in a row, below those that the kernel hands out. Each needs the one 10,000 above too."""
    while True:
        first = random.randrange(11000, 22000)
        ports = range(first, first + 4)
        with contextlib.suppress(OSError):
            for port in [*ports, *(port + 10000 for port in ports)]:
                socket.create_server((LOOPBACK, port)).close()
            return ports


class Service:
    """SeaweedFS, with signatures checked. Anybody may read PUBLIC_BUCKET."""

    def __init__(self, weed: str, directory: Path) -> None:
        self.port, master, volume, self.filer_port = self._ports = _free_ports()
        directory.mkdir()
        identities = [
            self._identity(WRITER_KEYS, ["Admin", "Read", "Write", "List"]),
            self._identity(READER_KEYS, ["Read"]),
            {"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}"]},
        ]
        (directory / "s3.json").write_text(json.dumps({"identities": identities}))
        options = f"""-dir=. -ip={LOOPBACK} -ip.bind={LOOPBACK} -master.telemetry=false
            -master.port={master} -master.peers=none -master.volumeSizeLimitMB=1024
            -master.electionTimeout=200ms -master.heartbeatInterval=50ms
            -volume.port={volume} -volume.max=64 -volume.preStopSeconds=0 -volume.minFreeSpace=0
            -filer.port={self.filer_port} -filer.localSocket=filer.sock
            -s3 -s3.port={self.port} -s3.port.iceberg=0 -s3.config=s3.json -s3.localSocket=s3.sock"""
        with open(directory / "log", "wb") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", weed, "server", *options.split()],
                cwd=directory,
                env=environment(self.port, {}),
                stdout=log,
                stderr=log,
            )
        for bucket in (BUCKET, PUBLIC_BUCKET):
            self._make_bucket(bucket)

    def _make_bucket(self, name: str) -> None:
        wait_until(lambda: self.request("PUT", name)[0] in (200, 409), "the S3 service")
        # The first write to a bucket can take seconds.
        wait_until(lambda: self.request("PUT", f"{name}/first", "x")[0] == 200, "its storage")

    @staticmethod
    def _identity(keys: Environment, actions: list[str]) -> dict[str, object]:
        key, secret = keys.values()
        credentials = [{"accessKey": key, "secretKey": secret}]
        return {"name": key, "credentials": credentials, "actions": actions}

    def request(self, method: str, path: str, body: str = "") -> tuple[int, str]:
        """The status and body of a request that does not go through bigdir."""
        reply = subprocess.run(
            [
                "curl",
                "-s",
                "--noproxy",
                "*",
                "-m",
                "30",
                "-w",
                "%{http_code}",
                "-X",
                method,
                "--aws-sigv4",
                "aws:amz:us-east-1:s3",
                "-u",
                ":".join(WRITER_KEYS.values()),
                "-H",
                "x-amz-content-sha256: UNSIGNED-PAYLOAD",
                "-H",
                "Content-Type: application/octet-stream",
                "-d",
                body,
                f"http://{LOOPBACK}:{self.port}/{path}",
            ],
            capture_output=True,
            text=True,
            check=False,
        ).stdout
        return int(reply[-3:]), reply[:-3]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        # No option moves these.
        for port in self._ports:
            for path in Path("/tmp").glob(f"seaweedfs-*-grpc-{port + 10000}.sock"):
                path.unlink()


Fault = Literal["none", "throttle", "drop_request", "drop_reply"]


class Proxy(socketserver.ThreadingTCPServer):
    """Counts the requests on their way to a service. Each waits for `delay`, and meets `fault`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, service: Service) -> None:
        super().__init__((LOOPBACK, 0), _Relay)
        self.port: int = self.server_address[1]
        self.service_port = service.port
        self.delay = 0.0
        self.fault: Callable[[], Fault] = lambda: "none"
        self.counts: Counter[str] = Counter()
        self.counting = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Relay(socketserver.StreamRequestHandler):
    server: Proxy
    disable_nagle_algorithm = True
    drops_reply = False

    def handle(self) -> None:
        with socket.create_connection((LOOPBACK, self.server.service_port)) as service:
            service.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            replies = threading.Thread(target=self._pass_replies, args=[service], daemon=True)
            replies.start()
            with contextlib.suppress(OSError):
                while self._pass_request(service):
                    pass
            with contextlib.suppress(OSError):
                service.shutdown(socket.SHUT_RDWR)
            replies.join()

    def _pass_request(self, service: socket.socket) -> bool:
        head, length = b"", 0
        while not head.endswith(b"\r\n\r\n"):
            line = self.rfile.readline()
            if not line:
                return False
            if line.lower().startswith(b"content-length:"):
                length = int(line.split(b":")[1])
            head += line
        body = self.rfile.read(length)
        fault = self.server.fault()
        with self.server.counting:
            self.server.counts.update([head.split()[0].decode(), fault])
        time.sleep(self.server.delay)
        self.drops_reply = fault == "drop_reply"
        if fault == "throttle":
            error = b"<Error><Code>SlowDown</Code><Message>Slow down.</Message></Error>"
            self.wfile.write(b"HTTP/1.1 503 \r\nContent-Length: %d\r\n\r\n%s" % (len(error), error))
        elif fault != "drop_request":
            service.sendall(head + body)
        return fault != "drop_request"

    def _pass_replies(self, service: socket.socket) -> None:
        buffer = memoryview(bytearray(1 << 20))
        with contextlib.suppress(OSError):
            while (count := service.recv_into(buffer)) and not self.drops_reply:
                self.connection.sendall(buffer[:count])
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


def sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_mounted(path: Path) -> bool:
    return f" {path} " in Path("/proc/self/mountinfo").read_text()


@contextlib.contextmanager
def serving(command: list[str], path: Path, env: Environment) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a FUSE server in the foreground, and leaves neither it nor its mount behind."""
    path.mkdir(exist_ok=True)
    with open(f"{path}.log", "wb") as log:
        server = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *command], env=env, stdout=log, stderr=log
        )
    try:
        wait_until(lambda: is_mounted(path) or server.poll() is not None, f"a mount on {path}")
        if server.poll() is not None:
            raise ChildProcessError(Path(f"{path}.log").read_text())
        yield server
    finally:
        server.kill()
        server.wait()
        if is_mounted(path):
            subprocess.run(["fusermount3", "-uz", path], check=True)
