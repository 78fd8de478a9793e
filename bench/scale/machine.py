"""Running programs, and the state of the machine that they run on."""

import mmap
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

Figures = dict[str, float]


def run(*command: object, stdin: str = "", cgroup: Path | None = None) -> str:
    """Runs a command to its end, perhaps in a cgroup, and returns its output."""
    words = [str(word) for word in command]
    if cgroup:
        words = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(cgroup / "cgroup.procs"), *words]
    result = subprocess.run(words, input=stdin, text=True, capture_output=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{' '.join(words)}: {result.stderr.strip()}")
    return result.stdout


def figures(output: str) -> Figures:
    """Reads lines of "name value"."""
    return {name: float(value) for name, value in map(str.split, output.splitlines())}


def drop_caches() -> None:
    os.sync()
    Path("/proc/sys/vm/drop_caches").write_text("3")


def touch_free_memory(size_bytes: int) -> None:
    """A virtual machine's first use of a page is slow. No peer should pay that for the next."""
    mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def disk_bytes(path: Path) -> int:
    return path.stat().st_blocks * 512


@contextmanager
def memory_cgroup(limit_bytes: int) -> Iterator[Path]:
    version_1 = Path("/sys/fs/cgroup/memory")
    parent = version_1 if version_1.is_dir() else version_1.parent
    cgroup = parent / f"bigdir-bench-{os.getpid()}"
    cgroup.mkdir()
    try:
        limit = "memory.limit_in_bytes" if parent == version_1 else "memory.max"
        (cgroup / limit).write_text(str(limit_bytes))
        yield cgroup
    finally:
        for process in (cgroup / "cgroup.procs").read_text().split():
            # A server may take a moment to exit after its unmount.
            run("tail", "--sleep-interval=0.05", f"--pid={process}", "-f", "/dev/null")
        cgroup.rmdir()
