"""The groups of the benchmark."""

import contextlib
import importlib.util
import itertools
import os
import random
import statistics
import subprocess
import sys
import tarfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import bigdir
import rig
from results import Results, Target

SAMPLE_BYTES = 10_000
SAMPLES_PER_SHARD = 10_000
BATCH = 256
DELAY_SECONDS = 0.02
VOLUME = f"s3://{rig.BUCKET}/samples"


def sample_path(number: int) -> str:
    return f"d/file-{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


def samples_of(count: int, size: int) -> Iterator[tuple[str, bytes]]:
    """No sample compresses, though they are cut from one supply."""
    supply = random.Random(0).randbytes(size + count)
    return ((sample_path(i), supply[i : i + size]) for i in range(count))


def write_volume(location: str | Path, count: int, size: int) -> None:
    with bigdir.Volume(location, create=True) as volume:
        volume.mkdir("d")
        volume.write_many(samples_of(count, size))


def in_new_process(work: Callable[..., object], *arguments: object) -> object:
    """So that it begins with no caches, and shares no interpreter with the proxy."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def write_shards(service: rig.Service, scratch: Path, count: int) -> list[str]:
    """Plain tars with no extended headers, which is what WebDataset reads fastest."""
    samples, keys = samples_of(count, SAMPLE_BYTES), []
    for number in range(-(-count // SAMPLES_PER_SHARD)):
        with open(scratch / "shard", "wb") as shard:
            for path, data in itertools.islice(samples, SAMPLES_PER_SHARD):
                member = tarfile.TarInfo(f"{path}.bin")
                member.size = len(data)
                shard.write(member.tobuf(tarfile.USTAR_FORMAT) + data + bytes(-len(data) % 512))
            shard.write(bytes(1024))
        keys.append(f"{rig.PUBLIC_BUCKET}/{number}.tar")
        upload = f"""curl -sf --noproxy * --aws-sigv4 aws:amz:us-east-1:s3 -T {scratch}/shard
            -u {":".join(rig.WRITER_KEYS.values())} -Hx-amz-content-sha256:UNSIGNED-PAYLOAD
            http://{rig.LOOPBACK}:{service.port}/{keys[-1]}"""
        subprocess.run(upload.split(), check=True)
    return keys


def shuffled(urls: list[str], worker: int, workers: int) -> Iterable[bytes]:
    return (data for _, data in bigdir.Dataset(VOLUME, "d").shuffled().share(worker, workers))


def in_order(urls: list[str], worker: int, workers: int) -> Iterable[bytes]:
    loader = bigdir.Loader(bigdir.Dataset(VOLUME, "d"), shuffle=False)
    return (data for _, data in loader.share(worker, workers))


def web_dataset(urls: list[str], worker: int, workers: int) -> Iterable[bytes]:
    import webdataset

    shards = webdataset.WebDataset(urls[worker::workers], shardshuffle=len(urls))
    return (sample["bin"] for sample in shards.shuffle(1000))


def time_share(
    reader: Callable[..., Iterable[bytes]], *arguments: object
) -> tuple[float, float, int]:
    if reader is web_dataset:
        import webdataset  # noqa: F401

    start = time.monotonic()
    size = sum(map(len, reader(*arguments)))
    return start, time.monotonic(), size


def epoch(scratch: Path, count: int, rounds: int, results: Results) -> None:
    """Samples of 10 KB a second from SeaweedFS, 20 ms away. New processes open the data set."""
    readers = {"Shuffled": shuffled, "In order": in_order, "WebDataset": web_dataset}
    if not importlib.util.find_spec("webdataset"):
        print("WebDataset is not installed, and is left out", file=sys.stderr)
        del readers["WebDataset"]
    weed = rig.find_program("weed") or sys.exit("this takes SeaweedFS; see docs/manual/buckets.md")
    with (
        contextlib.closing(rig.SeaweedFs(weed, scratch / "service")) as service,
        contextlib.closing(rig.Proxy(service)) as proxy,
    ):
        settings = rig.environment(proxy.port, rig.WRITER_KEYS)
        os.environ.clear()
        os.environ.update(settings)
        in_new_process(write_volume, VOLUME, count, SAMPLE_BYTES)
        keys = write_shards(service, scratch, count) if "WebDataset" in readers else []
        urls = [f"http://{rig.LOOPBACK}:{proxy.port}/{key}" for key in keys]
        os.sync()
        proxy.delay = DELAY_SECONDS
        rows = {"One process": 1, "Two workers": 2}
        for _, (row, workers), (column, reader) in itertools.product(
            range(rounds), rows.items(), readers.items()
        ):
            proxy.counts.clear()
            with ProcessPoolExecutor(workers) as pool:
                shares = [pool.submit(time_share, reader, urls, w, workers) for w in range(workers)]
                starts, ends, sizes = zip(*(share.result() for share in shares))
            assert sum(sizes) == count * SAMPLE_BYTES
            results.add(row, column, count / (max(ends) - min(starts)))
            results.add(f"{row}, GETs", column, proxy.counts["GET"])
    for row, (peer, least) in itertools.product(rows, {"In order": 0.7, "WebDataset": 1}.items()):
        results.expect(Target(f"{row}: {peer}", (row, "Shuffled"), (row, peer), at_least=least))


def time_passes(peer: str, path: Path, count: int, size: int) -> list[float]:
    """Reads a second, in two passes of different orders. The first includes the opening."""
    import lmdb

    orders = [random.Random(seed).sample(range(count), count) for seed in (1, 2)]
    if peer == "LMDB":
        orders = [[sample_path(i).encode() for i in order] for order in orders]
    else:
        orders = [[i + 0 for i in order] for order in orders]  # Laid out in turn, as the keys are.
    rates, start, total = [], time.perf_counter(), 0
    if peer == "LMDB":
        reader = lmdb.open(str(path), readonly=True, lock=False, readahead=False).begin()
    else:
        reader = bigdir.Dataset(path, "d")
    for order in orders:
        if peer == "LMDB":
            for key in order:
                total += len(reader.get(key))
        else:
            for number in order:
                total += len(reader[number][1])
        rates.append(count / (time.perf_counter() - start))
        start = time.perf_counter()
    assert total == 2 * count * size
    return rates


def pread_rate(path: Path, count: int, size: int) -> float:
    """What no reader can beat that makes a system call for each sample."""
    offsets = [number * size for number in random.Random(1).sample(range(count), count)]
    with open(path, "rb") as file:
        descriptor, start = file.fileno(), time.perf_counter()
        for offset in offsets:
            os.pread(descriptor, size, offset)
        return count / (time.perf_counter() - start)


def index(scratch: Path, count: int, rounds: int, results: Results) -> None:
    """Random reads a second from the host's cache, by a new process. LMDB uses one transaction."""
    import lmdb

    for label, size, files in [("1 KB", 1000, count), ("10 KB", SAMPLE_BYTES, count // 10)]:
        paths = {"bigdir": scratch / f"{size}.bigdir", "LMDB": scratch / f"{size}.lmdb"}
        write_volume(paths["bigdir"], files, size)
        with lmdb.open(str(paths["LMDB"]), map_size=files * (size + 8192) + 2**24) as database:
            with database.begin(write=True) as writer:
                for name, data in sorted(samples_of(files, size)):
                    writer.put(name.encode(), data, append=True)
        # Both come into the cache in the same way.
        for file in (paths["bigdir"], paths["LMDB"] / "data.mdb"):
            with open(file, "rb", buffering=0) as stored:
                os.posix_fadvise(stored.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                while stored.read(2**20):
                    pass
        rows = [f"{label}, first pass", f"{label}, later pass"]
        for _, (peer, path) in itertools.product(range(rounds), paths.items()):
            for row, rate in zip(rows, in_new_process(time_passes, peer, path, files, size)):
                results.add(row, peer, rate)
        for _ in range(rounds):
            results.add(rows[1], "os.pread alone", pread_rate(paths["bigdir"], files, size))
        for row in rows:
            results.expect(Target(row, (row, "bigdir"), (row, "LMDB"), at_least=1))


def buffered_shards(count: int, buffer_size: int, seed: int) -> Iterator[int]:
    """The order that WebDataset's method gives: shuffled shards, through a shuffle buffer."""
    chance, buffer = random.Random(seed), []
    starts = range(0, count, SAMPLES_PER_SHARD)
    for start in chance.sample(starts, len(starts)):
        for number in range(start, min(start + SAMPLES_PER_SHARD, count)):
            buffer.append(number)
            if len(buffer) == buffer_size:
                yield buffer.pop(chance.randrange(buffer_size))
    yield from chance.sample(buffer, len(buffer))


def mixing(scratch: Path, count: int, rounds: int, results: Results) -> None:
    """Batches of 256 samples of 10 KB, whose classes are stored one after another."""
    write_volume(scratch / "v", count, SAMPLE_BYTES)
    numbers = {sample_path(i): i for i in range(count)}
    dataset = bigdir.Dataset(scratch / "v", "d", transform=lambda path, _: numbers[path])
    orders: dict[str, Callable[[int], Iterable[int]]] = {
        "Full shuffle": lambda seed: random.Random(seed).sample(range(count), count),
        "bigdir": dataset.shuffled,
        "window=512 MiB": lambda seed: dataset.shuffled(seed, window=512 * 2**20),
        "Shards, buffer of 1,000": lambda seed: buffered_shards(count, 1000, seed),
        "Shards, buffer of 256 MiB": lambda seed: buffered_shards(
            count, 2**28 // SAMPLE_BYTES, seed
        ),
    }
    for seed, (name, order_of) in itertools.product(range(rounds), orders.items()):
        order = list(order_of(seed))
        assert sorted(order) == list(range(count))
        for classes in (10, 100, 1000):
            labels = [number * classes // count for number in order]
            batches = [
                Counter(labels[at : at + BATCH]) for at in range(0, count - BATCH + 1, BATCH)
            ]
            results.add(
                name, f"Classes in a batch, of {classes}", statistics.mean(map(len, batches))
            )
        tenths = [
            Counter(n * 10 // count for n in order[at : at + BATCH])
            for at in range(0, count - BATCH + 1, BATCH)
        ]
        largest = statistics.mean(max(batch.values()) for batch in tenths)
        results.add(name, "Largest class of 10, % of a batch", 100 * largest / BATCH)
