"""The groups of the benchmark. Cold means a new mount; the service stays as it is."""

import contextlib
import os
import random
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

import rig
from fault_trial import FaultTrial
from machine import figures, run
from results import Results, Target

FILE_BYTES = 1000
DELAY_SECONDS = 0.02


def file_name(number: int) -> str:
    return f"file-{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


def write_tar(out: IO[bytes], files: int) -> None:
    """Fills in one header again and again, since tarfile would take longer than the import."""
    info = tarfile.TarInfo(file_name(0))
    info.size = FILE_BYTES
    header = bytearray(info.tobuf(tarfile.USTAR_FORMAT))
    checksum_without_name = int(header[148:154], 8) - sum(header[:21])
    for number in range(files):
        header[:21] = name = file_name(number).encode()
        header[148:154] = b"%06o" % (checksum_without_name + sum(name))
        out.write(header + random.randbytes(FILE_BYTES) + bytes(-FILE_BYTES % 512))
    out.write(bytes(1024))


@dataclass
class Site:
    bigdir: Path
    scratch: Path
    service: rig.SeaweedFs
    proxy: rig.Proxy
    files: int

    def new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def mount_command(self, peer: str, prefix: str, path: Path) -> str | None:
        """None if that peer is not installed."""
        program = rig.find_program(
            {"SeaweedFS": "weed", "bigdir": str(self.bigdir)}.get(peer, peer)
        )
        url = f"http://{rig.LOOPBACK}:{self.service.port}"
        return (
            program
            and program
            + {
                "bigdir": f" mount -f --create s3://{rig.BUCKET}/{prefix} {path}",
                "SeaweedFS": f" mount -filer={rig.LOOPBACK}:{self.service.filer_port} -dir={path}"
                f" -filer.path=/buckets/{rig.BUCKET}/{prefix} -localSocket={path}.sock"
                f" -cacheDir={self.new_directory()}",
                "s3fs": f" {rig.BUCKET}:/{prefix} {path} -f -o url={url},use_path_request_style",
                "rclone": f" mount :s3:{rig.BUCKET}/{prefix} {path} --config /dev/null --s3-provider"
                f" SeaweedFS --s3-endpoint {url} --s3-env-auth",
            }[peer]
        )

    @contextlib.contextmanager
    def mounted(
        self, prefix: str, port: int, peer: str = "bigdir", options: str = ""
    ) -> Iterator[Path]:
        path = self.new_directory()
        env = rig.environment(port, rig.WRITER_KEYS) | {"AWS_EC2_METADATA_DISABLED": "true"}
        env |= {name.replace("_", ""): key for name, key in rig.WRITER_KEYS.items()}  # For s3fs.
        command = f"{self.mount_command(peer, prefix, path)} {options}".split()
        with rig.serving(command, path, env):
            yield path
            if peer == "bigdir":
                run(self.bigdir, "umount", path)

    def load(self, path: Path, phase: str, files: int) -> float:
        program = self.bigdir.parent / "bench/bin/load"
        return figures(run(program, path, phase, files, FILE_BYTES, files))["per_second"]

    @cached_property
    def import_counts(self) -> dict[str, int]:
        """Makes the volume "imported", once."""
        env = rig.environment(self.proxy.port, rig.WRITER_KEYS)
        volume = f"s3://{rig.BUCKET}/imported"
        self.proxy.counts.clear()
        subprocess.run([self.bigdir, "create", volume], env=env, check=True)
        with subprocess.Popen(
            [self.bigdir, "import", "-", volume],
            env=env,
            bufsize=1 << 20,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
        ) as importer:
            assert importer.stdin
            write_tar(importer.stdin, self.files)
        assert importer.returncode == 0
        return dict(self.proxy.counts)

    @contextlib.contextmanager
    def imported(self, delay: float = 0) -> Iterator[Path]:
        """A cold follower, behind the proxy."""
        assert self.import_counts
        self.proxy.delay = delay
        self.proxy.counts.clear()
        with self.mounted("imported", self.proxy.port, options="-o ro") as path:
            yield path
        self.proxy.delay = 0

    def tar_rate(self, path: Path) -> float:
        start = time.monotonic()
        # Into a pipe, since tar reads nothing if its output is /dev/null.
        size = run("bash", "-c", f"set -o pipefail; tar c -b 128 -C {path} . | wc -c")
        assert int(size) > self.files * FILE_BYTES
        return self.files / (time.monotonic() - start)

    def read_rate(self, path: Path, numbers: list[int], threads: int) -> float:
        def size_of(number: int) -> int:
            return len((path / file_name(number)).read_bytes())

        start = time.monotonic()
        with ThreadPoolExecutor(threads) as pool:
            assert set(pool.map(size_of, numbers)) == {FILE_BYTES}
        return len(numbers) / (time.monotonic() - start)


def peers(site: Site, results: Results, rounds: int) -> None:
    """Files of 1,000 bytes a second, through each one's mount of the same service."""
    counts = {"bigdir": 10_000, "SeaweedFS": 10_000, "s3fs": 200, "rclone": 200}
    for _ in range(rounds):
        for peer, files in counts.items():
            prefix = site.new_directory().name
            if not site.mount_command(peer, prefix, Path()):
                continue
            assert site.service.request("PUT", f"{rig.BUCKET}/{prefix}/")[0] == 200
            for row, phase in {"Create": "create", "Cold list with stat": "list-stat"}.items():
                with site.mounted(prefix, site.service.port, peer) as path:
                    results.add(row, peer, site.load(path, phase, files))
    for row, least in {"Create": 20, "Cold list with stat": 2}.items():
        results.expect(Target(row, (row, "bigdir"), (row, "SeaweedFS"), at_least=least))


def requests(site: Site, results: Results, _rounds: int) -> None:
    """Requests, as a proxy counts them, for one directory of files of 1,000 bytes."""

    def count(row: str, work: Callable[[], object], times: int = 1) -> None:
        work()
        for method in ("PUT", "GET"):
            results.add(row, method, site.proxy.counts[method] / times)
        site.proxy.counts.clear()

    for method in ("PUT", "GET"):
        results.add("Import", method, site.import_counts[method])
    with site.imported() as path:
        count("Mount", lambda: None)
        count("Cold tar", lambda: site.tar_rate(path))
    with site.imported() as path:
        count("Cold list with stat", lambda: run("find", path, "-size", "+1M"))
    with site.imported() as path:
        numbers = random.sample(range(site.files), 500)
        count(
            "Each of 500 cold random reads",
            lambda: [(path / file_name(number)).read_bytes() for number in numbers],
            len(numbers),
        )
    with site.mounted("imported", site.proxy.port) as path:
        site.proxy.counts.clear()
        count("Each of 500 creates with fsync", lambda: create_synced(path, 500), 500)
    results.expect(Target("PUTs of the import", ("Import", "PUT"), at_most=500))
    results.expect(Target("GETs of the cold tar", ("Cold tar", "GET"), at_most=2000))


def create_synced(path: Path, files: int) -> None:
    directory = Path(tempfile.mkdtemp(dir=path))
    for number in range(files):
        with open(directory / file_name(number), "wb", buffering=0) as file:
            file.write(random.randbytes(FILE_BYTES))
            os.fsync(file)


def tar(site: Site, results: Results, rounds: int) -> None:
    """Files a second in a cold `tar c`, through a proxy."""
    for _ in range(rounds):
        for column, delay in {"No delay": 0, "20 ms": DELAY_SECONDS}.items():
            with site.imported(delay) as path:
                results.add("tar", column, site.tar_rate(path))
    results.expect(Target("With delay", ("tar", "20 ms"), ("tar", "No delay"), at_least=0.5))


def scattered(site: Site, results: Results, rounds: int) -> None:
    """Operations a second with 20 ms added to each request. Both sides read the same files, cold."""
    for _ in range(rounds):
        numbers = random.sample(range(site.files), 640)
        for column, threads in {"32 threads": 32, "1 thread": 1}.items():
            with site.imported(DELAY_SECONDS) as path:
                results.add("Random read", column, site.read_rate(path, numbers, threads))
        site.proxy.delay = DELAY_SECONDS
        with site.mounted(site.new_directory().name, site.proxy.port) as path:
            start = time.monotonic()
            create_synced(path, 20)
            results.add("Create with fsync", "1 thread", 20 / (time.monotonic() - start))
        site.proxy.delay = 0
    results.expect(
        Target(
            "32 threads", ("Random read", "32 threads"), ("Random read", "1 thread"), at_least=16
        )
    )


def faults(site: Site, results: Results, rounds: int) -> None:
    """What writers and eight followers went through with no promise broken."""
    site.proxy.counts.clear()
    trial = FaultTrial(
        str(site.bigdir), site.proxy, f"s3://{rig.BUCKET}/faults", site.new_directory()
    )
    for name, count in trial.run(4 * rounds).items():
        results.add(name, "Count", count)


GROUPS = {group.__name__: group for group in (peers, tar, scattered, requests, faults)}
