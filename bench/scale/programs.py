"""What `bigdir run` does for everyday programs, and where it could cost. Rates are a second."""

import hashlib
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from context import Context
from machine import run
from peers import VOLUMES, Mount, mounted
from through_mounts import FILE_BYTES, bypass_target

GIT = ["env", "GIT_CONFIG_GLOBAL=/dev/null", "git"]
SHORT_PROCESSES = 2000


def name(number: int) -> str:
    """21 bytes, in no useful order."""
    return hashlib.sha1(str(number).encode()).hexdigest()[:21]


def make_source_tree(root: Path, files: int) -> None:
    """Sixteen files to a directory, two levels down. Half are under 4 kB, and a few over 100."""
    chance = random.Random(1)
    for number in range(files):
        directory = root / name(-1 - number // 256) / name(files + number // 16)
        directory.mkdir(parents=True, exist_ok=True)
        size = min(int(chance.lognormvariate(8.3, 1.3)), 1 << 20)
        (directory / name(number)).write_bytes(chance.randbytes(size))


def source_tree(context: Context) -> tuple[Path, Path]:
    """An archive and a packed repository of one tree. The first round makes them."""
    tree, archive, repository = (context.site.scratch / n for n in ("tree", "tree.tar", "tree.git"))
    if not archive.exists():
        make_source_tree(tree, context.sizes.tree_files)
        run("tar", "-cf", archive, "-C", tree.parent, tree.name)
        run(*GIT, "init", "--bare", repository)
        git = [*GIT, "--git-dir", repository, "--work-tree", tree, "-c", "core.compression=0"]
        git += ["-c", "gc.auto=0", "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
        run(*git, "add", "--all")
        run(*git, "commit", "-m", "The tree")
        run(*git, "repack", "-ad", "--window=0")
    return archive, repository


def seconds_to_change(mount: Mount, *command: object) -> float:
    start = time.monotonic()
    mount.run(*command)
    # A kernel filesystem needs the first call, and a FUSE server hears only of the second.
    run("sync", "--file-system", mount.directory)
    run("sync", mount.directory)
    return time.monotonic() - start


def trees(context: Context) -> None:
    """Files of a source tree. Each step starts cold, but the archive and the repository are warm."""
    archive, repository = source_tree(context)
    for peer in (peer for peer in context.peers if peer not in ("fuse2fs", "null")):
        with mounted(context.site, peer) as mount:
            tree, copy, clone = (mount.directory / n for n in ("tree", "copy", "clone"))
            run(*GIT, "clone", "--shared", "--no-checkout", repository, clone)
            steps: dict[str, tuple[list[object], list[Path]]] = {
                "tar x": (["tar", "-xf", archive, "-C", mount.directory], [archive]),
                "cp -a": (["cp", "-a", tree, copy], []),
                "rm -r": (["rm", "-r", copy], []),
                "git checkout": (
                    [*GIT, "-C", clone, "checkout", "--force"],
                    [*repository.rglob("*.pack")],
                ),
            }
            for row, (command, inputs) in steps.items():
                mount.make_cold()
                run("cksum", "/dev/null", *inputs)
                rate = context.sizes.tree_files / seconds_to_change(mount, *command)
                context.results.add(row, peer, rate)
                context.results.expect(bypass_target(row, "ext4", 2))


def warm(context: Context) -> None:
    """Random stats and reads of files that the same workload has just visited."""
    count = context.sizes.sample
    for peer in context.among(*VOLUMES, "ext4"):
        with mounted(context.site, peer) as mount:
            context.load(mount, "create", count, FILE_BYTES)
            for phase in ("stat", "read"):
                mount.make_cold()
                context.load(mount, phase, count, FILE_BYTES)
                found = context.load(mount, phase, count, FILE_BYTES, 10 * count)
                context.results.add(f"warm {phase}", peer, found["per_second"])
                context.results.expect(bypass_target(f"warm {phase}", "volume", 0.9))


@contextmanager
def two_cores() -> Iterator[None]:
    """Confines whatever is started meanwhile, servers too."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def processes(context: Context) -> None:
    """On two cores: eight processes that create files, and 2,000 that each read one."""
    parallel, short = "creates by eight processes", "short processes"
    for peer in context.among(*VOLUMES, "ext4"):
        with two_cores(), mounted(context.site, peer) as mount:
            found = context.load(mount, "create-parallel", context.sizes.files, FILE_BYTES)
            context.results.add(parallel, peer, found["per_second"])
        with two_cores(), mounted(context.site, peer) as mount:
            context.load(mount, "create", SHORT_PROCESSES, FILE_BYTES)
            start = time.monotonic()
            mount.run(
                "sh", "-ec", 'cd "$0"; for f in *; do cat "$f"; done >/dev/null', mount.directory
            )
            context.results.add(short, peer, SHORT_PROCESSES / (time.monotonic() - start))
    context.results.expect(bypass_target(parallel, "volume", 1.5))
    context.results.expect(bypass_target(short, "volume", 0.75))
