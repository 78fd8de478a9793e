"""Workloads that make system calls. Rates are a second."""

import time
from itertools import product

from context import Context
from machine import disk_bytes, memory_cgroup, touch_free_memory
from peers import BASELINE, BYPASS, Mount, mounted
from results import Target

FILE_BYTES = 1000
MIB = 1 << 20

SHELL_LOOP = """
cd "$0"
for i in $(seq 5000); do : > "file-$i"; done; ls > /dev/null
for i in $(seq 1800); do mv "file-$i" "moved-$i"; done; ls > /dev/null
rm -- *; ls > /dev/null
"""


def bypass_target(row: str, peer: str, ratio: float) -> Target:
    return Target(f"{row}, under bigdir run, against {peer}", (row, BYPASS), (row, peer), ratio)


def baseline_target(row: str, ratio: float = 0.9) -> Target:
    return Target(f"{row}, against the baseline", (row, "volume"), (row, BASELINE), ratio)


def files(context: Context) -> None:
    """Files of 1,000 bytes in one directory, each phase cold."""
    sizes, results = context.sizes, context.results
    against_ext4 = {"create": 1, "list": 2, "list-stat": 1.5, "stat": 1, "read": 1, "unlink": 1.5}
    # fuse2fs scans the directory for each name, so it would take hours.
    for peer in (peer for peer in context.peers if peer != "fuse2fs"):
        with mounted(context.site, peer) as mount:
            for phase in against_ext4:
                mount.make_cold()
                found = context.load(mount, phase, sizes.files, FILE_BYTES, sizes.sample)
                results.add(phase, peer, found["per_second"])
                context.add_curve(peer, found)
    for phase, ratio in against_ext4.items():
        results.expect(Target(f"{phase}, against ext4", (phase, "volume"), (phase, "ext4"), ratio))
    for phase, ratio in {"create": 6, "list-stat": 10, "stat": 3, "read": 3, "unlink": 6}.items():
        results.expect(bypass_target(phase, "ext4", ratio))
    for phase in ("create", "list", "list-stat"):
        results.expect(baseline_target(phase))
    for peer, phase in product(
        ("volume", "mem:"), ("create", "list-stat", "stat", "read", "unlink")
    ):
        label = f"{phase} on {peer}, against the do-nothing server"
        results.expect(Target(label, (phase, peer), (phase, "null"), 0.8))


def classic(context: Context) -> None:
    """10,000 creates, and a shell loop over 5,000 files."""
    for peer in context.peers:
        with mounted(context.site, peer) as mount:
            start = time.monotonic()
            mount.run("bash", "-ec", SHELL_LOOP, mount.directory)
            context.results.add("shell loop, seconds", peer, time.monotonic() - start)
            context.results.add(
                "10,000 creates", peer, context.load(mount, "create", 10_000)["per_second"]
            )


def run_postmark(mount: Mount, count: int, transactions: int) -> float:
    """Transactions a second, over the whole run. PostMark's own clock has only whole seconds."""
    script = f"set location {mount.directory}\nset number {count}\nset transactions {transactions}\nrun\nquit\n"
    start = time.monotonic()
    output = mount.run("postmark", stdin=script)
    if "Error" in output:
        raise RuntimeError(f"postmark on {mount.peer}: {output}")
    return transactions / (time.monotonic() - start)


def postmark(context: Context) -> None:
    """PostMark, with 2.5 transactions for each file."""
    counts = (context.sizes.postmark_files // 5, context.sizes.postmark_files)
    small, large = (f"PostMark, {count:,} files" for count in counts)
    for peer in (peer for peer in context.peers if peer != "fuse2fs"):
        for row, count in zip((small, large), counts):
            with mounted(context.site, peer) as mount:
                context.results.add(row, peer, run_postmark(mount, count, count * 5 // 2))
    context.results.expect(
        Target(f"{large}, against a fifth of that", (large, "volume"), (small, "volume"), 0.9)
    )
    context.results.expect(
        Target(f"{large}, against the do-nothing server", (large, "volume"), (large, "null"), 0.9)
    )
    for row in (small, large):
        context.results.expect(bypass_target(row, "ext4", 2))
        context.results.expect(baseline_target(row))


def postmark_index(context: Context) -> None:
    """PostMark with the dirhash, with its budget exhausted, and with scans alone."""
    count = context.sizes.postmark_files // 5
    for column, options in (
        ("dirhash", ""),
        ("no budget", "dirhash_max=0"),
        ("scanning", "dirhash_min=1T"),
    ):
        with mounted(context.site, "volume", options) as mount:
            context.results.add(
                f"PostMark, {count:,} files", column, run_postmark(mount, count, count * 5 // 2)
            )


def gdbm(context: Context) -> None:
    """A gdbm build in a 256 MiB cgroup, which holds the server too."""
    sides = [("volume", "volume", "memory=128M"), ("writeback", "volume", "memory=128M,writeback")]
    sides += [(peer, peer, "memory=128M") for peer in context.among(BYPASS)]
    sides += [(peer, peer, "") for peer in context.among("ext4", "xfs", "btrfs")]
    rate, stall, bystander = "records", "worst stall, ms", "bystander's worst, ms"
    for column, peer, options in sides:
        with (
            memory_cgroup(256 * MIB) as cgroup,
            mounted(context.site, peer, options, cgroup) as mount,
        ):
            found = context.load(mount, "gdbm", context.sizes.gdbm_records, 2000)
        for row, name in ((rate, "per_second"), (stall, "worst_ms"), (bystander, "bystander_ms")):
            context.results.add(row, column, found[name])
    for (column, how), row in product(
        (("volume", ""), (BYPASS, ", under bigdir run")), (stall, bystander)
    ):
        label = f"{row}{how}, against ext4's worst stall"
        context.results.expect(Target(label, (row, column), (stall, "ext4"), at_most=0.5))
    context.results.expect(bypass_target(rate, "ext4", 1))
    context.results.expect(Target("speed, against ext4", (rate, "volume"), (rate, "ext4"), 0.5))
    context.results.expect(
        Target("speed with writeback, against ext4", (rate, "writeback"), (rate, "ext4"), 0.5)
    )


def large_file(context: Context) -> None:
    """One large file: written and read a MiB at a time, then overwritten at random; each cold."""
    write, read, overwrite = "write, MiB", "read, MiB", "overwrites of 4 KiB"
    rows = {"write-large": write, "read-large": read, "overwrite-large": overwrite}
    sizes = context.sizes
    for peer in context.peers:
        with mounted(context.site, peer) as mount:
            for phase, row in rows.items():
                mount.make_cold()
                touch_free_memory(sizes.large_file_mib * MIB * 5 // 4)
                found = context.load(mount, phase, sizes.large_file_mib, MIB, sizes.sample)
                context.results.add(row, peer, found["per_second"])
    for row, ratio in ((write, 0.9), (read, 0.8)):
        context.results.expect(
            Target(f"{row}, against ext4", (row, "volume"), (row, "ext4"), ratio)
        )
    context.results.expect(baseline_target(overwrite, 1))


def shrinking(context: Context) -> None:
    """What a volume of 300 MB takes on the host, a minute after its files are deleted."""
    with mounted(context.site, "volume") as mount:
        context.load(mount, "create", 30_000, 10_000)
        context.results.add("MB on the host", "full", disk_bytes(mount.image) / 1e6)
        context.load(mount, "unlink", 30_000)
        deadline = time.monotonic() + 60
        # It is over sooner if the size has stood still for longer than any of the volume's timers.
        history: list[int] = []
        while time.monotonic() < deadline and (len(history) < 10 or history[-10] != history[-1]):
            time.sleep(1)
            history.append(disk_bytes(mount.image))
        context.results.add("MB on the host", "emptied", history[-1] / 1e6)
    context.results.expect(
        Target(
            "size after deleting",
            ("MB on the host", "emptied"),
            ("MB on the host", "full"),
            at_most=0.1,
        )
    )
