"""The workloads. Each but `import` needs what `import` left behind, and `remove` uses it up."""

import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import archive
from machine import drop_caches, run
from results import Results, Target

FILE_BYTES = 1000
BATCH = 256
BUDGET_MIB = 128
TARGETS = {
    "import": 10,
    "export": 10,
    "find -size": 20,
    "du": 20,
    "rm -r": 500,
    "import --update": 2,
}


class Bench:
    def __init__(self, bigdir: Path, home: Path, files: int, ext4: bool, results: Results) -> None:
        self.bigdir = bigdir
        self.files = files
        self.with_ext4 = ext4
        self.results = results
        home.mkdir(parents=True, exist_ok=True)
        os.chdir(home)
        os.environ["PATH"] = f"{bigdir.parent}:{os.environ['PATH']}"
        if not Path("all.tar").exists():
            with open("all.tar", "wb") as output:
                archive.write_tar(output, files, FILE_BYTES)

        for row, ratio in TARGETS.items():
            results.expect(Target(row, (f"{row}, s", "ext4"), (f"{row}, s", "bigdir"), ratio))
        plain = ("read one, µs", "ext4")
        results.expect(Target("read_bytes", plain, ("read one, µs", "bigdir"), 2))
        results.expect(Target("read_many", plain, ("read many, µs a file", "bigdir"), 5))
        larger = ("rm -r of 10× the files, s", "bigdir")
        results.expect(Target("rm -r at 10×", larger, ("rm -r, s", "bigdir"), at_most=1.3))
        peak = (f"import of 20× the files with memory={BUDGET_MIB}M, peak MiB", "bigdir")
        results.expect(Target("import's peak MiB", peak, at_most=BUDGET_MIB))

    @contextmanager
    def ext4(self, name: str = "ext4") -> Iterator[None]:
        Path(name).mkdir(exist_ok=True)
        device = run("losetup", "--find", "--show", "--direct-io=on", f"{name}.img").strip()
        try:
            run("mount", "-o", "noatime", device, name)
            try:
                yield
            finally:
                run("umount", name)
        finally:
            run("losetup", "--detach", device)

    def time_cold(self, row: str, column: str, script: str) -> None:
        """The programs are in memory, and the data is not."""
        drop_caches()
        shell(
            "bigdir --version; for tool in tar find du rm sync cat rsync; do $tool --version; done"
        )
        began = time.perf_counter()
        shell(script)
        self.results.add(f"{row}, s", column, time.perf_counter() - began)

    def compare(self, row: str, ours: str, theirs: str) -> None:
        self.time_cold(row, "bigdir", ours)
        if self.with_ext4:
            with self.ext4():
                self.time_cold(row, "ext4", theirs)


def shell(script: str) -> str:
    return run("bash", "-e", "-o", "pipefail", "-c", script)


def make_ext4(image: str, files: int) -> None:
    inodes = files + files // 4
    shell(f"rm -f {image}; truncate -s {inodes * 6 + 2**20}K {image}")
    shell(f"mkfs.ext4 -q -N {inodes} -E lazy_itable_init=0,lazy_journal_init=0 {image}")


def import_tar(bench: Bench) -> None:
    shell("rm -f v.bigdir; bigdir create v.bigdir")
    if bench.with_ext4:
        make_ext4("ext4.img", bench.files)
    bench.compare(
        "import",
        "bigdir import all.tar v.bigdir:/d",
        "mkdir ext4/d; tar -C ext4/d -xf all.tar; sync -f ext4",
    )


def export_tar(bench: Bench) -> None:
    # Given /dev/null itself, tar would not read the files.
    drain = "| cat >/dev/null"
    bench.compare("export", f"bigdir export v.bigdir:/d - {drain}", f"tar -C ext4/d -c . {drain}")


def search(bench: Bench) -> None:
    tests = "-type f -size +999c"
    bench.compare(
        "find -size", f"bigdir find v.bigdir:/d {tests} >ours", f"find ext4/d {tests} >theirs"
    )
    if bench.with_ext4:
        shell("export LC_ALL=C; cmp <(cut -d/ -f3 ours | sort) <(cut -d/ -f3 theirs | sort)")
    bench.compare("du", "bigdir du -s v.bigdir:/d", "du -s ext4/d")


def update(bench: Bench) -> None:
    """Both sides read one source, which has an ext4 of its own."""
    if not Path("source.img").exists():
        make_ext4("source.img", bench.files)
        with bench.ext4("source"):
            shell("mkdir source/d; tar -C source/d -xf all.tar")
    ours = "bigdir import --update source/d v.bigdir:/d"
    theirs = "rsync -a source/d/ ext4/d"
    with bench.ext4("source"):
        # Inode numbers are never reused, so a file that is copied again gets another.
        numbers = "bigdir find v.bigdir:/d -printf '%i\\n' | cksum"
        before = shell(numbers)
        bench.compare("import --update", ours, f"{theirs}; sync -f ext4")
        if shell(numbers) != before:
            raise RuntimeError("import --update copied files that had not changed")


def read_from_python(bench: Bench) -> None:
    sys.path.append(str(bench.bigdir.parent / "python"))
    import bigdir

    numbers = random.Random(2).choices(range(bench.files), k=BATCH * 200)
    paths = [f"d/{archive.name(number)}" for number in numbers]
    batches = [paths[start : start + BATCH] for start in range(0, len(paths), BATCH)]

    def time_warm(row: str, column: str, read_all: Callable[[], int]) -> None:
        if read_all() != len(paths) * FILE_BYTES:
            raise RuntimeError(f"{column} read the wrong bytes")
        for _ in range(3):
            began = time.perf_counter()
            read_all()
            bench.results.add(row, column, (time.perf_counter() - began) / len(paths) * 1e6)

    def one_by_one(read: Callable[[str], bytes]) -> Callable[[], int]:
        return lambda: sum(len(read(path)) for path in paths)

    def in_batches(read: Callable[[list[str]], list[bytes]]) -> Callable[[], int]:
        return lambda: sum(sum(map(len, read(batch))) for batch in batches)

    def read_file(path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    with bigdir.Volume("v.bigdir") as volume:
        time_warm("read one, µs", "bigdir", one_by_one(volume.read_bytes))
        time_warm("read many, µs a file", "bigdir", in_batches(volume.read_many))
    # The host has the bytes and the process knows the names, but has not read these files.
    with bigdir.Volume("v.bigdir") as volume:
        for path in paths:
            volume.stat(path)
        began = time.perf_counter()
        one_by_one(volume.read_bytes)()
        took = time.perf_counter() - began
        bench.results.add("read one for the first time, µs", "bigdir", took / len(paths) * 1e6)
    if bench.with_ext4:
        with bench.ext4():
            os.chdir("ext4")
            try:
                time_warm("read one, µs", "ext4", one_by_one(read_file))
            finally:
                os.chdir("..")
    with lmdb_reader(bench.files) as get:
        time_warm("read one, µs", "LMDB", one_by_one(lambda path: get(path.encode())))


@contextmanager
def lmdb_reader(files: int) -> Iterator[Callable[[bytes], bytes]]:
    """All reads share one transaction, which is LMDB at its fastest."""
    import lmdb

    is_new = not Path("lmdb").exists()
    with lmdb.open("lmdb", map_size=files * 4096 + 2**24, readahead=False) as database:
        if is_new:
            contents = random.Random(1).randbytes
            with database.begin(write=True) as writer:
                for key in sorted(f"d/{archive.name(number)}" for number in range(files)):
                    writer.put(key.encode(), contents(FILE_BYTES), append=True)
        with database.begin() as reader:
            yield reader.get


def remove(bench: Bench) -> None:
    bench.compare("rm -r", "bigdir rm -r v.bigdir:/d", "rm -r ext4/d; sync -f ext4")


def import_empty_files(files: int, options: str) -> float:
    """Into huge.bigdir. Returns the most memory that was used, in MiB."""
    shell("rm -f huge.bigdir; bigdir create huge.bigdir")
    producer = [sys.executable, archive.__file__, str(files), "0"]
    with subprocess.Popen(producer, stdout=subprocess.PIPE) as tar:
        command = [
            "time",
            "-f%M",
            "-opeak",
            "bigdir",
            "import",
            "-o",
            options,
            "-",
            "huge.bigdir:/d",
        ]
        subprocess.run(command, stdin=tar.stdout, check=True)
    return int(Path("peak").read_text()) / 1024


def remove_more(bench: Bench) -> None:
    import_empty_files(10 * bench.files, "defaults")
    bench.time_cold("rm -r of 10× the files", "bigdir", "bigdir rm -r huge.bigdir:/d")


def memory(bench: Bench) -> None:
    peak = import_empty_files(20 * bench.files, f"memory={BUDGET_MIB}M")
    bench.results.add(
        f"import of 20× the files with memory={BUDGET_MIB}M, peak MiB", "bigdir", peak
    )


STEPS = {
    "import": import_tar,
    "export": export_tar,
    "search": search,
    "update": update,
    "python": read_from_python,
    "remove": remove,
    "remove-more": remove_more,
    "memory": memory,
}
