"""The filesystems that are compared, each freshly made for one workload."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from machine import drop_caches, run

# Sparse, and large enough that ext4's default share of inodes holds a million files.
IMAGE_BYTES = 24 << 30
MKFS_EXT4 = ["mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0"]
MKFS = {"ext4": MKFS_EXT4, "xfs": ["mkfs.xfs", "-q"], "btrfs": ["mkfs.btrfs", "-q"]}
# A volume whose workloads are started by `bigdir run`.
BYPASS = "bigdir-run"
# A volume that another build of bigdir serves.
BASELINE = "baseline"
VOLUMES = ("volume", BYPASS, BASELINE)
PEERS = (*VOLUMES, "mem:", "ext4", "xfs", "btrfs", "tmpfs", "fuse2fs", "null")


@dataclass(frozen=True)
class Site:
    """Where the programs are, and where their files go."""

    bigdir: Path
    scratch: Path
    baseline: Path | None = None
    seconds_mounted: dict[str, float] = field(default_factory=dict)

    def program(self, name: str) -> Path:
        return self.bigdir.parent / "bench" / "bin" / name


@dataclass
class Mount:
    site: Site
    peer: str
    options: str = ""
    cgroup: Path | None = None

    @property
    def server(self) -> Path | None:
        return self.site.baseline if self.peer == BASELINE else self.site.bigdir

    @property
    def image(self) -> Path:
        return self.site.scratch / "image"

    @property
    def point(self) -> Path:
        return self.site.scratch / "mnt"

    @property
    def directory(self) -> Path:
        """An empty directory to work in. The do-nothing server has only its root."""
        return self.point if self.peer == "null" else self.point / "work"

    def run(self, *command: object, stdin: str = "") -> str:
        """Runs a workload as this peer's users would, and returns its output."""
        prefix = [self.site.bigdir, "run", "--"] if self.peer == BYPASS else []
        return run(*prefix, *command, stdin=stdin, cgroup=self.cgroup)

    def attach(self) -> None:
        if self.peer in (*VOLUMES, "mem:"):
            source = ["--create", self.image] if self.peer in VOLUMES else ["mem:"]
            options = ["-o", self.options] if self.options else []
            run(self.server, "mount", *options, *source, self.point, cgroup=self.cgroup)
        elif self.peer == "null":
            run(self.site.program("null_server"), self.point)
        elif self.peer == "tmpfs":
            run("mount", "-t", "tmpfs", "-o", "nr_inodes=0", "tmpfs", self.point)
        else:
            self.image.touch()
            os.truncate(self.image, IMAGE_BYTES)
            run(*MKFS.get(self.peer, MKFS_EXT4), self.image)
            self.attach_image()

    def attach_image(self) -> None:
        if self.peer == "fuse2fs":
            run("fuse2fs", self.image, self.point)
            return
        device = run("losetup", "--find", "--show", "--direct-io=on", self.image).strip()
        try:
            run("mount", device, self.point)
        finally:
            run("losetup", "--detach", device)  # Takes effect at the unmount.

    def detach(self) -> None:
        if self.peer in (*VOLUMES, "mem:"):
            run(self.server, "umount", self.point)
        else:
            run("umount", self.point)

    def make_cold(self) -> None:
        """Only a volume has caches of its own that it can lose and still keep its files."""
        if self.peer in VOLUMES:
            self.detach()
        drop_caches()
        if self.peer in VOLUMES:
            self.attach()


@contextmanager
def mounted(
    site: Site, peer: str, options: str = "", cgroup: Path | None = None
) -> Iterator[Mount]:
    mount = Mount(site, peer, options, cgroup)
    mount.point.mkdir(exist_ok=True)
    drop_caches()
    start = time.monotonic()
    try:
        mount.attach()
        mount.directory.mkdir(exist_ok=True)
        yield mount
    finally:
        if os.path.ismount(mount.point):
            mount.detach()
        mount.image.unlink(missing_ok=True)
        site.seconds_mounted[peer] = site.seconds_mounted.get(peer, 0) + time.monotonic() - start
