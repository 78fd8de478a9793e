"""Real S3 services on loopback, a proxy that delays and breaks its requests, and mounts."""

import contextlib
import json
import os
import random
import re
import shutil
import socket
import socketserver
import subprocess
import threading
import time
import urllib.parse
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

LOOPBACK = "127.0.0.1"
BUCKET = "test"
PUBLIC_BUCKET = "public"
WRITER_KEYS = {"AWS_ACCESS_KEY_ID": "writer", "AWS_SECRET_ACCESS_KEY": "writer-secret"}

Environment = dict[str, str]


def find_program(name: str) -> str | None:
    """On the path, or where ./dev installs it."""
    installed = Path(__file__).resolve().parents[5] / "build/s3-tools/bin"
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
        if not name.startswith(("AWS_", "BIGDIR_S3_", "BIGDIR_INSTANCE_ROLE"))
        and not name.lower().endswith("_proxy")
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
    """Checks signatures. `reader_keys` may only read, and anybody may read PUBLIC_BUCKET."""

    port: int
    reader_keys: Environment

    def _start(self, command: list[str], directory: Path, settings: Environment) -> None:
        with open(directory / "log", "wb") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *command],
                cwd=directory,
                env=environment(self.port, settings),
                stdout=log,
                stderr=log,
            )
        for bucket in (BUCKET, PUBLIC_BUCKET):
            self._make_bucket(bucket)

    def _make_bucket(self, name: str) -> None:
        wait_until(lambda: self.request("PUT", name)[0] in (200, 409), "the S3 service")
        # The first write to a bucket can take seconds.
        wait_until(lambda: self.request("PUT", f"{name}/first", "x")[0] == 200, "its storage")

    def request(
        self, method: str, path: str, body: str = "", *headers: str, api: str = "s3"
    ) -> tuple[int, str]:
        """The status and body of a request that does not go through bigdir."""
        command = f"""curl -s --noproxy * -m 30 -w %{{http_code}} -X {method}
            --aws-sigv4 aws:amz:us-east-1:{api} -u {":".join(WRITER_KEYS.values())}""".split()
        if api == "s3":
            headers += (
                "x-amz-content-sha256: UNSIGNED-PAYLOAD",
                "Content-Type: application/octet-stream",
            )
        for header in headers:
            command += ["-H", header]
        command += ["-d", body, f"http://{LOOPBACK}:{self.port}/{path}"]
        reply = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        return int(reply[-3:]), reply[:-3]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


class SeaweedFs(Service):
    def __init__(self, weed: str, directory: Path) -> None:
        self.port, master, volume, self.filer_port = self._ports = _free_ports()
        self.reader_keys = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "reader-secret"}
        directory.mkdir()
        identities = [
            self._identity(WRITER_KEYS, ["Admin", "Read", "Write", "List"]),
            self._identity(self.reader_keys, ["Read"]),
            {"name": "anonymous", "actions": [f"Read:{PUBLIC_BUCKET}"]},
        ]
        (directory / "s3.json").write_text(json.dumps({"identities": identities}))
        options = f"""-dir=. -ip={LOOPBACK} -ip.bind={LOOPBACK} -master.telemetry=false
            -master.port={master} -master.peers=none -master.volumeSizeLimitMB=1024
            -master.electionTimeout=200ms -master.heartbeatInterval=50ms
            -volume.port={volume} -volume.max=64 -volume.preStopSeconds=0 -volume.minFreeSpace=0
            -filer.port={self.filer_port} -filer.localSocket=filer.sock
            -s3 -s3.port={self.port} -s3.port.iceberg=0 -s3.config=s3.json -s3.localSocket=s3.sock"""
        self._start([weed, "server", *options.split()], directory, {})

    @staticmethod
    def _identity(keys: Environment, actions: list[str]) -> dict[str, object]:
        key, secret = keys.values()
        credentials = [{"accessKey": key, "secretKey": secret}]
        return {"name": key, "credentials": credentials, "actions": actions}

    def close(self) -> None:
        super().close()
        # No option moves these.
        for port in self._ports:
            for path in Path("/tmp").glob(f"seaweedfs-*-grpc-{port + 10000}.sock"):
                path.unlink()


class Minio(Service):
    """Its reader has temporary keys with a token, since users take another program to make."""

    def __init__(self, minio: str, directory: Path) -> None:
        self.port = _free_ports()[0]
        directory.mkdir()
        user, password = WRITER_KEYS.values()
        self._start(
            [minio, "server", f"--address={LOOPBACK}:{self.port}", "--certs-dir=certs", "data"],
            directory,
            {
                "HOME": str(directory),
                "MINIO_ROOT_USER": user,
                "MINIO_ROOT_PASSWORD": password,
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
                "MINIO_CALLHOME_ENABLE": "off",
            },
        )
        public = self._policy_to_read(PUBLIC_BUCKET, Principal="*")
        status, reply = self.request("PUT", f"{PUBLIC_BUCKET}?policy=", public)
        assert status == 204, reply
        form = {
            "Action": "AssumeRole",
            "Version": "2011-06-15",
            "Policy": self._policy_to_read("*"),
        }
        status, reply = self.request("POST", "", urllib.parse.urlencode(form), api="sts")
        assert status == 200, reply
        fields = dict(re.findall(r"<(\w+)>([^<]+)<", reply))
        self.reader_keys = {
            "AWS_ACCESS_KEY_ID": fields["AccessKeyId"],
            "AWS_SECRET_ACCESS_KEY": fields["SecretAccessKey"],
            "AWS_SESSION_TOKEN": fields["SessionToken"],
        }

    @staticmethod
    def _policy_to_read(bucket: str, **more: str) -> str:
        rule = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{bucket}/*"}
        return json.dumps({"Version": "2012-10-17", "Statement": [rule | more]})


Fault = Literal["none", "throttle", "drop_request", "drop_reply"]


class Proxy(socketserver.ThreadingTCPServer):
    """Counts the requests on their way to a service. Each waits for `delay`, and meets `fault`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, service: Service) -> None:
        super().__init__((LOOPBACK, 0), _Relay)
        self.port: int = self.server_address[1]
        self.service = service
        self.delay = 0.0
        self.fault: Callable[[], Fault] = lambda: "none"
        self.counts: Counter[str] = Counter()
        self.body_bytes = 0  # In both directions. Those of replies include their headers.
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
        with socket.create_connection((LOOPBACK, self.server.service.port)) as service:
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
            self.server.body_bytes += length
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
                with self.server.counting:
                    self.server.body_bytes += count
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
