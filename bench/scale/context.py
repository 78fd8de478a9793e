"""What every workload is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from machine import Figures, figures, run
from peers import Mount, Site
from results import Results


@dataclass(frozen=True)
class Sizes:
    files: int
    sample: int  # Of the files, for the random phases.
    huge: int
    large: int
    scanned: int
    postmark_files: int
    gdbm_records: int
    large_file_mib: int
    directories: int
    tree_files: int


SIZES = {
    "quick": Sizes(
        100_000, 20_000, 10_000_000, 2_000_000, 20_000, 20_000, 50_000, 512, 100_000, 5_000
    ),
    "full": Sizes(
        1_000_000,
        100_000,
        100_000_000,
        20_000_000,
        100_000,
        100_000,
        300_000,
        4096,
        1_000_000,
        50_000,
    ),
}


@dataclass(frozen=True)
class Context:
    site: Site
    sizes: Sizes
    peers: list[str]
    results: Results

    def among(self, *peers: str) -> list[str]:
        return [peer for peer in peers if peer in self.peers]

    def load(self, mount: Mount, phase: str, files: int, size: int = 0, sample: int = 0) -> Figures:
        command = [self.site.program("load"), mount.directory, phase, files, size, sample or files]
        return figures(mount.run(*command))

    def in_process(self, workload: str, path: Path, **settings: object) -> Figures:
        words = [f"{name}={value}" for name, value in settings.items()]
        return figures(run(self.site.program("in_process"), workload, path, *words))

    def once(self, workload: str, **settings: object) -> Figures:
        """Runs in process on a file that is not needed afterwards."""
        with self.scratch_file() as path:
            return self.in_process(workload, path, **settings)

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        path = self.site.scratch / "data"
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def add_curve(self, column: str, created: Figures) -> None:
        """Keeps the cost of a create at each size, for the plot."""
        for name, rate in created.items():
            if name.startswith("rate_at_"):
                self.results.add(curve_row(int(name.removeprefix("rate_at_"))), column, 1e6 / rate)


def curve_row(entries: int) -> str:
    return f"µs a create at {entries:,} entries"
