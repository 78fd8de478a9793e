"""One writer after another, and eight followers, while all that can go wrong does.

The writers make one history. Its step N stores the file N, points the link `head` at it, and deletes
the file that is KEPT steps older. A writer that was replaced also makes a file `doomed`. So a
follower must see `head` only rise, then find the files up to it whole, and never meet `doomed`.
"""

import contextlib
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rig

FOLLOWERS = 8
KEPT = 10
LEASE_SECONDS = 1


def contents(step: int) -> bytes:
    return random.Random(step).randbytes(1 + step * 7919 % 100_000)


def head_of(mount: Path) -> int:
    return int(os.readlink(mount / "head"))


class FaultTrial:
    def __init__(self, bigdir: str, proxy: rig.Proxy, volume: str, directory: Path) -> None:
        self.bigdir, self.proxy, self.volume, self.dir = bigdir, proxy, volume, directory
        self.env = rig.environment(proxy.port, rig.WRITER_KEYS)
        self.random = random.Random(1)
        self.synced = -1
        self.counts: Counter[str] = Counter()
        self.done = threading.Event()

    def run(self, rounds: int) -> Counter[str]:
        """Fails an assertion if a promise is broken. Returns how often each thing happened."""
        with contextlib.ExitStack() as stack:
            with self.writer() as (mount, _):
                self.take_steps(mount, 1)
                mounts = [self.dir / f"follower-{i}" for i in range(FOLLOWERS)]
                for path in mounts:
                    stack.enter_context(self.mounted(path, "ro", self.proxy.service.reader_keys))
            pool = stack.enter_context(ThreadPoolExecutor(FOLLOWERS))
            stack.callback(self.done.set)
            watchers = [pool.submit(self.watch, path) for path in mounts]
            self.proxy.fault = self.flaky
            for _ in range(rounds):
                self.kill_a_writer()
                self.pause_a_writer()
            self.proxy.fault = lambda: "none"
            with self.writer() as (mount, _):
                self.take_steps(mount, 1)
                subprocess.run([self.bigdir, "umount", mount], check=True)
            rig.wait_until(
                lambda: all(head_of(path) == self.synced for path in mounts),
                "the followers to catch up",
                seconds=10,
            )
            self.done.set()
            self.counts["states_seen"] = sum(watcher.result() for watcher in watchers)
        subprocess.run(
            [self.bigdir, "check", self.volume], env=self.env, check=True, stdout=subprocess.DEVNULL
        )
        return self.counts + self.proxy.counts

    def flaky(self) -> rig.Fault:
        faults: list[rig.Fault] = ["none", "throttle", "drop_request", "drop_reply"]
        return self.random.choices(faults, weights=[85, 5, 5, 5])[0]

    def mounted(
        self, path: Path, options: str, keys: rig.Environment
    ) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
        command = [self.bigdir, "mount", "-f", "--create", "-o", f"memory=32M,{options}"]
        return rig.serving([*command, self.volume, str(path)], path, self.env | keys)

    @contextlib.contextmanager
    def writer(self) -> Iterator[tuple[Path, subprocess.Popen[bytes]]]:
        """It is killed at the end."""
        self.counts["writers"] += 1
        path = self.dir / f"writer-{self.counts['writers']}"
        with contextlib.ExitStack() as stack:
            for tries_left in reversed(range(10)):
                try:
                    server = stack.enter_context(self.mounted(path, f"lease={LEASE_SECONDS}", {}))
                    break
                except ChildProcessError as refusal:
                    assert "in use" in str(refusal) and tries_left > 0, refusal
            if self.synced >= 0:
                assert head_of(path) >= self.synced, "an fsync was lost"
                self.inspect(path, head_of(path), may_move=False)
            yield path, server

    def take_steps(self, mount: Path, count: int) -> None:
        first = head_of(mount) + 1 if self.synced >= 0 else 0
        for step in range(first, first + count):
            (mount / str(step)).write_bytes(contents(step))
            (mount / "next").unlink(missing_ok=True)
            (mount / "next").symlink_to(str(step))
            (mount / "next").replace(mount / "head")
            (mount / str(step - KEPT)).unlink(missing_ok=True)
            rig.sync(mount)
            self.synced = step
            self.counts["fsyncs"] += 1

    def kill_a_writer(self) -> None:
        """After an outage, and in the middle of its work."""
        with self.writer() as (mount, server):
            self.proxy.fault = lambda: "drop_request"
            threading.Timer(1.5, setattr, [self.proxy, "fault", self.flaky]).start()
            self.take_steps(mount, 3)
            threading.Timer(self.random.uniform(0.2, 1), server.kill).start()
            with contextlib.suppress(OSError):
                self.take_steps(mount, 1_000_000)
            assert server.wait(10) == -signal.SIGKILL

    def pause_a_writer(self) -> None:
        with self.writer() as (old, server):
            self.take_steps(old, 3)
            server.send_signal(signal.SIGSTOP)
            with self.writer() as (new, _):
                self.take_steps(new, 3)
                server.send_signal(signal.SIGCONT)
                with contextlib.suppress(OSError):
                    (old / "doomed").write_bytes(contents(1))
                    rig.sync(old)
                    raise AssertionError("a writer that was replaced could still sync")
                self.take_steps(new, 3)

    def inspect(self, mount: Path, head: int, may_move: bool) -> None:
        assert "doomed" not in os.listdir(mount), "a state that was never committed"
        for step in range(max(head - KEPT + 1, 0), head + 1):
            try:
                assert (mount / str(step)).read_bytes() == contents(step), f"file {step} is wrong"
            except FileNotFoundError:
                assert may_move and head_of(mount) >= step + KEPT, f"file {step} is missing"

    def watch(self, mount: Path) -> int:
        seen = [-1]
        while not self.done.is_set():
            head = head_of(mount)
            assert head >= seen[-1], "a follower went back"
            self.inspect(mount, head, may_move=True)
            if head != seen[-1]:
                seen.append(head)
            time.sleep(0.1)
        return len(seen) - 1
