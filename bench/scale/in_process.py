"""Workloads that call the engine directly. Rates are a second."""

from context import Context
from machine import disk_bytes, drop_caches, figures, run, touch_free_memory
from peers import mounted
from results import Target

MILLION = 1_000_000
# What a process may take beyond its budget: its code, stacks and buffers.
ALLOWANCE_MIB = 64


def expect_within_budget(context: Context, row: str, column: str, budget_mib: int) -> None:
    context.results.expect(
        Target(f"{row}, {column}", (row, column), at_most=budget_mib + ALLOWANCE_MIB)
    )


def engine(context: Context) -> None:
    """Empty files, durable at the end, beside databases and ext4's system calls."""
    count, results = context.sizes.files, context.results
    create, listing = "create", "cold list with attributes"
    for name in ("volume", "lmdb", "sqlite"):
        with context.scratch_file() as path:
            results.add(
                create, name, context.in_process(f"{name}-create", path, files=count)["per_second"]
            )
            drop_caches()
            results.add(
                listing, name, context.in_process(f"{name}-list", path, files=count)["per_second"]
            )
    for peer in context.among("ext4"):
        with mounted(context.site, peer) as mount:
            results.add(create, peer, context.load(mount, "create", count)["per_second"])
            mount.make_cold()
            results.add(listing, peer, context.load(mount, "list-stat", count)["per_second"])
    for row, ratio in ((create, 25), (listing, 30)):
        results.expect(
            Target(f"{row} in process, against ext4", (row, "volume"), (row, "ext4"), ratio)
        )


def huge(context: Context) -> None:
    """One directory, filled under memory=1G."""
    found = context.once("volume-create", files=context.sizes.huge, memory="1G")
    column, results = f"{context.sizes.huge:,} entries", context.results
    first, last, peak = "first million creates", "last million creates", "peak MiB"
    for row, name in ((first, "first_million"), (last, "last_million"), (peak, "peak_mib")):
        results.add(row, column, found[name])
    context.add_curve("in process", found)
    results.expect(
        Target("last million creates, against the first", (last, column), (first, column), 0.7)
    )
    expect_within_budget(context, peak, column, 1024)


def reopening(context: Context) -> None:
    """A large directory against a small one, each opened cold under memory=256M."""
    results = context.results
    first, creates, peak = (
        "mount, first entry and first lookup, ms",
        "a million more creates",
        "peak MiB in a million random stats",
    )
    counts = (100_000, context.sizes.large)
    small, large = (f"{count:,} entries" for count in counts)
    for column, count in zip((small, large), counts):
        with context.scratch_file() as path:

            def cold(workload: str, **settings: int) -> dict[str, float]:
                drop_caches()
                return context.in_process(workload, path, memory="256M", **settings)

            cold("volume-create", files=count)
            results.add(first, column, cold("volume-first", files=count)["ms"])
            stats = cold("volume-stat", files=count, sample=MILLION)
            results.add("random stats", column, stats["per_second"])
            results.add(peak, column, stats["peak_mib"])
            results.add(
                creates, column, cold("volume-create", first=count, files=MILLION)["per_second"]
            )
    results.expect(Target(f"first use at {large}", (first, large), (first, small), at_most=3))
    results.expect(Target(f"creates at {large}", (creates, large), (creates, small), 0.8))
    expect_within_budget(context, peak, large, 256)


def space(context: Context) -> None:
    """Bytes for each file, with names of 21."""
    count, row = context.sizes.files, "bytes a file"
    for column, size, bound in (("empty, on disk", 0, 100), ("1,000 bytes, on disk", 1000, 1200)):
        with context.scratch_file() as path:
            context.in_process("volume-create", path, files=count, bytes=size)
            context.results.add(row, column, disk_bytes(path) / count)
        context.results.expect(Target(f"{row}, {column}", (row, column), at_most=bound))
    column = "empty, on mem:"
    context.results.add(row, column, context.once("memory-create", files=count)["bytes_per_file"])
    context.results.expect(Target(f"{row}, {column}", (row, column), at_most=200))


def mechanisms(context: Context) -> None:
    """Each mechanism beside what it replaces."""
    results, count = context.results, context.sizes.scanned

    def compare(rows: dict[str, str], new: dict[str, float], old: dict[str, float]) -> None:
        for name, row in rows.items():
            results.add(row, "with", new[name])
            results.add(row, "without", old[name])

    tree = "hash-ordered tree or linked list: 10,000 creates"
    compare(
        {"per_second": tree},
        context.once("memory-create", files=10_000),
        context.once("linked-list-create", files=10_000),
    )
    dirhash = f"dirhash or scanning: {count:,} creates"
    scanning = context.once("volume-create", files=count, dirhash_min="1T")
    compare({"per_second": dirhash}, context.once("volume-create", files=count), scanning)
    context.add_curve("scanning", scanning)
    writes = {"files": context.sizes.large_file_mib * 4, "bytes": "64K", "memory": "128M"}
    compare(
        {
            "per_second": "pacing or none: writes of 64 KiB",
            "worst_ms": "pacing or none: worst write, ms",
        },
        context.once("volume-write", **writes),
        context.once("volume-write", pacing=0, **writes),
    )
    # Not before the pacing: a virtual disk may stall while its host takes this memory back.
    touch_free_memory(1 << 30)
    compare(
        {
            "written_per_second": "ordered page cache or hash table: pages written",
            "read_per_second": "ordered page cache or hash table: pages read back cold",
        },
        context.once("ordered-page-cache", files=64),
        context.once("hashed-page-cache", files=64),
    )
    for row, ratio in ((tree, 21), (dirhash, 50)):
        results.expect(Target(row, (row, "with"), (row, "without"), ratio))


def directories(context: Context) -> None:
    """Many directories under memory=256M, with a million lookups that sweep over them."""
    many = context.sizes.directories
    # 100 names of 21 bytes are just over the dirhash's threshold.
    over, shape_over = f"{many // 100:,} of 100", {"directories": many // 100, "files": 100}
    shapes: dict[str, dict[str, object]] = {
        f"{many:,} of 10": {"directories": many, "files": 10},
        f"{over}, scanning": {**shape_over, "dirhash_min": "1T"},
        over: {**shape_over},
        f"{over}, dirhash_max=2M": {**shape_over, "dirhash_max": "2M"},
    }
    for column, shape in shapes.items():
        found = context.once("volume-directories", memory="256M", sample=MILLION, **shape)
        for row, name in (
            ("creates", "creates_per_second"),
            ("lookups", "lookups_per_second"),
            ("peak MiB", "peak_mib"),
        ):
            context.results.add(row, column, found[name])
        expect_within_budget(context, "peak MiB", column, 256)
    _, scanned, *indexed = shapes
    for column in indexed:
        # Thrashing would make an index slower than none.
        context.results.expect(
            Target(
                f"lookups, {column}, against scans", ("lookups", column), ("lookups", scanned), 0.7
            )
        )


def readers(context: Context) -> None:
    """Warm random stats and reads through the C++ library, from one thread and from two."""
    with context.scratch_file() as path:
        found = figures(run(context.site.program("readers"), path, context.sizes.files))
    for mode in ("reader", "writer"):
        for work in ("stats", "reads"):
            row = f"{work}, opened as a {mode}"
            context.results.add(row, "one thread", found[f"{mode}_{work}_1"])
            context.results.add(row, "two threads", found[f"{mode}_{work}_2"])
            context.results.expect(Target(row, (row, "two threads"), (row, "one thread"), 1.7))
