"""Times one piece of work on two filesystems, and checks that both give the same output."""

import argparse
import contextlib
import hashlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import rigs
import trees

# Longer than the second for which bigdir trusts a file's bytes without asking.
PAUSE_BEFORE_REPEAT_SECONDS = 1.5

# Mounts a filesystem afresh.
Mount = Callable[[], AbstractContextManager[Path]]


@dataclass(frozen=True)
class Work:
    """Shell commands. They run in `directory`, with an empty local one in $SCRATCH."""

    name: str
    command: str
    target: float
    directory: str = "."
    repeated: bool = False
    cold_target: float | None = None  # For the first pass of repeated work.
    check: str = "true"  # Not timed. Its output is compared too.
    our_command: str | None = None


@dataclass(frozen=True)
class Run:
    seconds: tuple[float, ...]  # Of each pass.
    digest: bytes


class Bench:
    def __init__(self, arguments: argparse.Namespace, work: Path) -> None:
        self.arguments = arguments
        self.work = work
        self.gluster = rigs.Gluster(work / "gluster")
        self.missed = False
        self.peer_runs: dict[tuple[Mount, str, bool], list[Run]] = {}

    def scratch(self) -> AbstractContextManager[str]:
        return tempfile.TemporaryDirectory(dir=self.work, ignore_cleanup_errors=True)

    def tree(self, make: Callable[[Path], None]) -> Path:
        root = self.work / make.__name__.removeprefix("make_")
        if not root.exists():
            make(root)
        return root

    def sshfs(
        self, make: Callable[[Path], None], round_trip_ms: float, copy: bool = False
    ) -> Mount:
        """With `copy`, each mount has a tree of its own to change."""
        root = self.tree(make)

        @contextlib.contextmanager
        def mount() -> Iterator[Path]:
            with self.scratch() as own:
                if copy:
                    subprocess.run(["cp", "-a", root, f"{own}/tree"], check=True)
                    subprocess.run(["sync", "-f", own], check=True)
                served = Path(own, "tree") if copy else root
                with rigs.sshfs(served, Path(own, "sshfs"), round_trip_ms) as share:
                    yield share

        return mount

    def volume(self, readdir_ahead: bool = False) -> Mount:
        @contextlib.contextmanager
        def mount() -> Iterator[Path]:
            with (
                self.gluster.serving(),
                self.gluster.client(self.work / "client", readdir_ahead) as client,
            ):
                yield client

        return mount

    def gluster_tree(self, directories: int, files: int) -> str:
        tree = f"{directories}x{files}"
        if not (self.gluster.bricks[0] / tree).exists():
            with self.volume()() as client:
                for number in range(directories):
                    trees.fill_gluster_directory(self.gluster, client, f"{tree}/{number}", files)
        return tree

    @contextlib.contextmanager
    def bigdir(self, source: Path, *options: str) -> Iterator[Path]:
        program = self.arguments.bigdir
        flags = [f"-o{option}" for option in (*options, *self.arguments.option)]
        with self.scratch() as mountpoint:
            subprocess.run([program, "mount", *flags, source, mountpoint], check=True)
            try:
                yield Path(mountpoint)
            finally:
                if self.arguments.stats:
                    subprocess.run([program, "stats", mountpoint], check=False)
                subprocess.run([program, "umount", mountpoint], check=True)

    def over(self, source: Mount, *options: str) -> Mount:
        @contextlib.contextmanager
        def mount() -> Iterator[Path]:
            with source() as below, self.bigdir(below, *options) as above:
                yield above

        return mount

    def _once(self, root: Path, work: Work, command: str) -> Run:
        with self.scratch() as scratch:
            variables = {"LC_ALL": "C", "SCRATCH": scratch, "BIGDIR": self.arguments.bigdir}

            def output(script: str) -> bytes:
                return subprocess.check_output(
                    script, shell=True, cwd=root / work.directory, env=os.environ | variables
                )

            start = time.monotonic()
            printed = output(command)
            seconds = time.monotonic() - start
            return Run((seconds,), hashlib.sha256(printed + output(work.check)).digest())

    def _run(self, mount: Mount, work: Work, command: str) -> Run:
        with mount() as root:
            first = self._once(root, work, command)
            if not work.repeated:
                return first
            time.sleep(PAUSE_BEFORE_REPEAT_SECONDS)
            second = self._once(root, work, command)
            return Run(first.seconds + second.seconds, first.digest + second.digest)

    def _cold_runs(self, mount: Mount, work: Work, command: str, count: int) -> list[Run]:
        """Side by side."""
        if not self.arguments.keep_caches:
            subprocess.run(["sync", "-f", self.work], check=True)
            Path("/proc/sys/vm/drop_caches").write_text("3")
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(lambda _: self._run(mount, work, command), range(count)))

    def _runs(self, mount: Mount, work: Work, command: str, count: int) -> list[Run]:
        return [self._cold_runs(mount, work, command, 1)[0] for _ in range(count)]

    def compare(
        self, title: str, peer: Mount, ours: Mount, works: list[Work], peer_waits: bool = False
    ) -> None:
        """If the peer does little but wait for its server, its rounds run side by side."""
        for work in works:
            if self.arguments.prepare or self.arguments.only not in work.name:
                continue
            key = (peer, work.directory + work.command, work.repeated)
            if key not in self.peer_runs:
                count = self.arguments.peer_runs or self.arguments.runs
                run = self._cold_runs if peer_waits else self._runs
                self.peer_runs[key] = run(peer, work, work.command, count)
            theirs = self.peer_runs[key]
            own = self._runs(ours, work, work.our_command or work.command, self.arguments.runs)
            if len({run.digest for run in theirs + own}) != 1:
                sys.exit(f"{title}: {work.name} prints something else through bigdir")
            targets = [work.cold_target, work.target] if work.repeated else [work.target]
            for index, target in enumerate(targets):
                if target is None:
                    continue
                slow = statistics.median(run.seconds[index] for run in theirs)
                fast = statistics.median(run.seconds[index] for run in own)
                self.report(
                    f"{title}: {'repeated' if index else 'cold'} {work.name}",
                    f"{slow:.2f} s / {fast:.2f} s = {slow / fast:.2f}x",
                    f">= {target}x",
                    slow / fast >= target,
                )

    def report(self, work: str, result: str, target: str, met: bool) -> None:
        self.missed |= not met
        print(f"{work:<64} {result:<32} {target:<8} {'met' if met else 'MISSED'}", flush=True)
