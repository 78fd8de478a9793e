"""The groups about clones. `--files` scales them all."""

import io
import random
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from typing import IO

import rig
from merge_trial import MergeTrial
from results import Results, Target
from workloads import DELAY_SECONDS, FILE_BYTES, Site, write_tar

WRITERS = 8
LARGE_FILE_BYTES = 100_000

CREATE_WITH_FSYNC = f"""
import os, sys
for number in range(int(sys.argv[2])):
    with open(f"{{sys.argv[1]}}-{{number}}", "wb", buffering=0) as file:
        file.write(os.urandom({FILE_BYTES}))
        os.fsync(file)
"""


def start(site: Site, *arguments: object) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [site.bigdir, *map(str, arguments)],
        env=rig.environment(site.proxy.port, rig.WRITER_KEYS),
        bufsize=1 << 20,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


def finish(process: subprocess.Popen[bytes]) -> bytes:
    output = process.communicate()[0]
    assert process.returncode == 0, process.args
    return output


def new_address(site: Site) -> str:
    return f"s3://{rig.BUCKET}/{site.new_directory().name}"


def new_volume(site: Site) -> str:
    volume = new_address(site)
    finish(start(site, "create", volume))
    return volume


def fill(site: Site, volume: str, write: Callable[[IO[bytes]], None]) -> None:
    importer = start(site, "import", "-", volume)
    assert importer.stdin
    write(importer.stdin)
    finish(importer)


def count_files(site: Site, volume: str) -> int:
    return len(finish(start(site, "ls", f"{volume}:/")).splitlines())


def clone(site: Site, results: Results, rounds: int) -> None:
    """Milliseconds for `bigdir clone`, with no delay."""
    small = new_volume(site)
    fill(site, small, lambda out: write_tar(out, site.files // 100))
    assert site.import_counts
    for _ in range(rounds):
        for column, volume in {
            "Large": f"s3://{rig.BUCKET}/imported",
            "A hundredth": small,
        }.items():
            began = time.monotonic()
            finish(start(site, "clone", volume, new_address(site)))
            results.add("clone", column, 1000 * (time.monotonic() - began))
    results.expect(Target("Large", ("clone", "Large"), ("clone", "A hundredth"), at_most=2))


def branches(site: Site, results: Results, rounds: int) -> None:
    """Jobs under `-o branch` that create with fsync in one directory, at 20 ms, merges included."""
    files = max(site.files // 2000, 1)
    for _ in range(rounds):
        for column, writers in {"One": 1, "Eight": WRITERS}.items():
            volume = new_volume(site)
            site.proxy.delay = DELAY_SECONDS
            site.proxy.counts.clear()
            began = time.monotonic()
            jobs = []
            for number in range(writers):
                path = site.new_directory()
                job = [sys.executable, "-c", CREATE_WITH_FSYNC, path / str(number), files]
                jobs.append(start(site, "run", "--mount", volume, path, "-o", "branch", "--", *job))
            for process in jobs:
                finish(process)
            results.add("Files a second", column, writers * files / (time.monotonic() - began))
            for method in ("PUT", "GET", "DELETE"):
                results.add(f"{method}s a job", column, site.proxy.counts[method] / writers)
            site.proxy.delay = 0
            assert count_files(site, volume) == writers * files
    row = "Files a second"
    results.expect(Target("Eight against one", (row, "Eight"), (row, "One"), at_least=6))


def merge(site: Site, results: Results, _rounds: int) -> None:
    """What passes through `bigdir merge`, for a clone that added files of 100 KB: 1 GiB in all."""
    files = -(-site.files * 2**30 // 1_000_000 // LARGE_FILE_BYTES)

    def write(out: IO[bytes]) -> None:
        with tarfile.open(fileobj=out, mode="w|", bufsize=1 << 20) as archive:
            for number in range(files):
                info = tarfile.TarInfo(str(number))
                info.size = LARGE_FILE_BYTES
                archive.addfile(info, io.BytesIO(random.randbytes(LARGE_FILE_BYTES)))

    volume, branch = new_volume(site), new_address(site)
    finish(start(site, "clone", volume, branch))
    fill(site, branch, write)
    site.proxy.counts.clear()
    before = site.proxy.body_bytes
    began = time.monotonic()
    finish(start(site, "merge", "--delete", branch, volume))
    results.add("Seconds", "merge", time.monotonic() - began)
    share = (site.proxy.body_bytes - before) / (files * LARGE_FILE_BYTES)
    results.add("Per cent of the bytes", "merge", 100 * share)
    for method in ("PUT", "GET", "DELETE"):
        results.add(f"{method}s", "merge", site.proxy.counts[method])
    assert count_files(site, volume) == files
    finish(start(site, "check", volume))
    results.expect(Target("Per cent of the bytes", ("Per cent of the bytes", "merge"), at_most=5))


def merge_faults(site: Site, results: Results, rounds: int) -> None:
    """What clones, merges and their parent's cleaner went through with no promise broken."""
    trial = MergeTrial(str(site.bigdir), site.service, new_address(site), site.new_directory())
    for name, count in sorted(trial.run(8 * rounds).items()):
        results.add(name, "Count", count)


GROUPS = {group.__name__: group for group in (clone, branches, merge, merge_faults)}
