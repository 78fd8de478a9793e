#!/usr/bin/env python3
"""Real network filesystems on this machine alone, for benchmarks and tests.

    rigs.py sshfs DIRECTORY MOUNTPOINT ROUND_TRIP_MS
    rigs.py gluster STATE MOUNTPOINT...

As a program, it keeps the mounts until SIGTERM or SIGINT. GlusterFS needs root.
"""

import collections
import contextlib
import ctypes
import os
import re
import selectors
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

SFTP_SERVER = "/usr/lib/openssh/sftp-server"
PATIENCE_SECONDS = 20
CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000


def wait_for(what: str, happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not happened():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)


def is_mounted(path: Path) -> bool:
    """Asks the kernel's table, since the filesystem itself may not answer."""
    escaped = re.sub(r"[ \t\n\\]", lambda match: f"\\{ord(match[0]):03o}", str(path))
    with open("/proc/self/mounts", encoding="utf-8", errors="replace") as table:
        return any(line.split()[1] == escaped for line in table)


@contextlib.contextmanager
def running(
    *command: object, stdin: int = subprocess.DEVNULL, stdout: int = subprocess.DEVNULL
) -> Iterator[None]:
    """Runs a server that ends with the context, or with this process."""
    words = ["setpriv", "--pdeathsig=KILL", *map(str, command)]
    process = subprocess.Popen(words, stdin=stdin, stdout=stdout)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def mounted(mountpoint: Path) -> Iterator[Path]:
    """Waits for a mount that is being made, and detaches it afterwards."""
    wait_for(f"a mount on {mountpoint}", lambda: is_mounted(mountpoint))
    try:
        yield mountpoint
    finally:
        subprocess.run(["fusermount3", "-uqz", mountpoint], check=False)


def delay_line(seconds: float) -> None:
    """Copies input to output, each piece that much later, however many are on their way."""
    in_flight: collections.deque[tuple[float, bytes]] = collections.deque()
    # Of the selectors, only this one takes time-outs finer than a millisecond.
    with selectors.SelectSelector() as selector:
        selector.register(0, selectors.EVENT_READ)
        while True:
            if selector.select(in_flight[0][0] - time.monotonic() if in_flight else None):
                if not (piece := os.read(0, 1 << 20)):
                    return
                in_flight.append((time.monotonic() + seconds, piece))
            while in_flight and in_flight[0][0] <= time.monotonic():
                sys.stdout.buffer.write(in_flight.popleft()[1])
                sys.stdout.buffer.flush()


@contextlib.contextmanager
def sshfs(directory: Path, mountpoint: Path, round_trip_ms: float) -> Iterator[Path]:
    """sshfs with its default options, joined to OpenSSH's server by pipes instead of ssh."""
    mountpoint.mkdir(exist_ok=True)
    ring = [
        ["sshfs", "-f", "-o", "passive", f":{directory}", mountpoint],
        [sys.executable, __file__, "delay", round_trip_ms / 1000],
        [SFTP_SERVER],
    ]
    pipes = [os.pipe() for _ in ring]
    with contextlib.ExitStack() as stack:
        # Backwards, so that sshfs is ended first and has no lost connection to complain of.
        for index, command in reversed(list(enumerate(ring))):
            stack.enter_context(
                running(*command, stdin=pipes[index - 1][0], stdout=pipes[index][1])
            )
        for pipe in pipes:
            os.close(pipe[0])
            os.close(pipe[1])
        yield stack.enter_context(mounted(mountpoint))


Translator = tuple[str, dict[str, object]]  # A type and its options.
TCP: dict[str, object] = {"transport-type": "tcp", "transport.address-family": "inet"}


def volume_file(leaves: list[Translator], stack: list[Translator]) -> str:
    """Each translator of `stack` stands on the one before it, and the first on all `leaves`."""
    text = ""
    below: list[str] = []
    for index, (kind, options) in enumerate(leaves + stack):
        lines = [f"type {kind}"] + [f"option {key} {value}" for key, value in options.items()]
        if index >= len(leaves):
            lines.append("subvolumes " + " ".join(below))
            below = []
        below.append(f"t{index}")
        text += f"volume t{index}\n" + "".join(f"  {line}\n" for line in lines) + "end-volume\n"
    return text


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Gluster:
    """A distributed volume of two bricks, run from volume files and so without glusterd."""

    VOLUME_ID = uuid.uuid5(uuid.NAMESPACE_OID, "bigdir")
    BRICK_STACK = [
        "features/access-control",
        "features/locks",
        "performance/io-threads",
        "debug/io-stats",
    ]
    EXPORT = f"t{len(BRICK_STACK)}"

    def __init__(self, state: Path) -> None:
        self.state = state
        self.bricks = [state / "brick0", state / "brick1"]
        self.ports: list[int] = []

    def _daemon(
        self, program: str, name: str, volume: str, *more: object
    ) -> contextlib.AbstractContextManager[None]:
        (self.state / f"{name}.vol").write_text(volume)
        return running(
            program,
            "--no-daemon",
            f"--volfile={self.state}/{name}.vol",
            f"--log-file={self.state}/{name}.log",
            *more,
        )

    @contextlib.contextmanager
    def serving(self) -> Iterator["Gluster"]:
        self.ports = []
        with contextlib.ExitStack() as stack:
            for brick in self.bricks:
                brick.mkdir(parents=True, exist_ok=True)
                os.setxattr(brick, "trusted.glusterfs.volume-id", self.VOLUME_ID.bytes)
                self.ports.append(free_port())
                storage: Translator = (
                    "storage/posix",
                    {"directory": brick, "volume-id": self.VOLUME_ID},
                )
                server: Translator = (
                    "protocol/server",
                    TCP
                    | {
                        "transport.socket.bind-address": "127.0.0.1",
                        "transport.socket.listen-port": self.ports[-1],
                        f"auth.addr.{self.EXPORT}.allow": "127.0.0.1",
                        "rpc-auth-allow-insecure": "on",
                    },
                )
                volume = volume_file(
                    [storage], [(kind, {}) for kind in self.BRICK_STACK] + [server]
                )
                stack.enter_context(self._daemon("glusterfsd", brick.name, volume))
                wait_for(f"{brick} to be served", lambda: is_listening(self.ports[-1]))
            yield self

    @contextlib.contextmanager
    def client(self, mountpoint: Path, readdir_ahead: bool = False) -> Iterator[Path]:
        mountpoint.mkdir(exist_ok=True)
        connections: list[Translator] = [
            (
                "protocol/client",
                TCP
                | {
                    "remote-host": "127.0.0.1",
                    "remote-port": port,
                    "remote-subvolume": self.EXPORT,
                },
            )
            for port in self.ports
        ]
        kinds = [
            "cluster/distribute",
            *["performance/readdir-ahead"] * readdir_ahead,
            "performance/md-cache",
        ]
        volume = volume_file(connections, [(kind, {}) for kind in kinds])
        with self._daemon("glusterfs", mountpoint.name, volume, mountpoint), mounted(mountpoint):
            os.stat(mountpoint)  # Returns once the client has reached its bricks.
            yield mountpoint


NFS_SETTINGS = """
NFS_CORE_PARAM {{
    Bind_Addr = 127.0.0.1; NFS_Port = 2049; MNT_Port = 2050; Protocols = 3, 4;
    Enable_NLM = false; Enable_RQUOTA = false; Mount_Path_Pseudo = true;
}}
NFSv4 {{ Graceless = true; Only_Numeric_Owners = true; RecoveryRoot = "{state}"; }}
NFS_KRB5 {{ Active_krb5 = false; }}
EXPORT {{
    Export_Id = 1; Path = "{directory}"; Pseudo = /export;
    Access_Type = RW; Squash = None; SecType = sys; FSAL {{ Name = VFS; }}
}}
"""


@contextlib.contextmanager
def ganesha(directory: Path, state: Path) -> Iterator[None]:
    """Moves this process to namespaces of its own, since the portmapper's addresses are fixed."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | CLONE_NEWNS) != 0:
        raise OSError(ctypes.get_errno(), "cannot make namespaces")
    # With 127.0.0.1 alone, getaddrinfo takes it that there is no IPv4.
    isolate = """ip link set lo up; ip address add 127.0.0.2/8 dev lo
        mount --make-rprivate /; mount -t tmpfs none /run"""
    subprocess.run(["sh", "-ec", isolate], check=True)
    state.mkdir(exist_ok=True)
    (state / "settings").write_text(NFS_SETTINGS.format(directory=directory, state=state))
    with running("rpcbind", "-f"):
        wait_for("the portmapper", lambda: is_listening(111))
        with running(
            "ganesha.nfsd", "-F", "-f", state / "settings", "-L", state / "log", "-p", state / "pid"
        ):
            wait_for("NFS to be served", lambda: is_listening(2049))
            yield


@contextlib.contextmanager
def nfs(client: Path, version: int, mountpoint: Path) -> Iterator[Path]:
    """Mounts what `ganesha` serves, with the program of nfs_client.cpp."""
    mountpoint.mkdir(exist_ok=True)
    url = f"nfs://127.0.0.1/export?version={version}&nfsport=2049&mountport=2050"
    with running(client, url, mountpoint), mounted(mountpoint):
        yield mountpoint


def main(arguments: list[str]) -> None:
    with contextlib.ExitStack() as stack:
        match arguments:
            case ["delay", seconds]:
                return delay_line(float(seconds))
            case ["sshfs", directory, mountpoint, round_trip_ms]:
                stack.enter_context(
                    sshfs(
                        Path(directory).resolve(), Path(mountpoint).resolve(), float(round_trip_ms)
                    )
                )
            case ["gluster", state, *mountpoints]:
                gluster = stack.enter_context(Gluster(Path(state).resolve()).serving())
                for mountpoint in mountpoints:
                    stack.enter_context(gluster.client(Path(mountpoint).resolve()))
            case _:
                sys.exit(__doc__)
        signal.pause()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    main(sys.argv[1:])
