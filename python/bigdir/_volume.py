from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any, BinaryIO, TextIO, overload

from . import _native
from ._entry import DirEntry
from ._exit import install_hooks
from ._file import open_file

if TYPE_CHECKING:
    from _typeshed import OpenBinaryMode, OpenTextMode, ReadableBuffer, StrOrBytesPath

_FILES_PER_WRITE = 256


class Volume:
    """An open volume: a file, or s3://BUCKET/PREFIX.

    Paths are relative to its root. Failures are the usual subclasses of `OSError`. Any thread may
    call, and none holds the GIL while it works.

    A read-only volume can be open in any number of processes. It keeps working after a fork, and
    can be pickled for workers that are spawned. A writable one is for one process alone.
    """

    def __init__(
        self,
        location: StrOrBytesPath,
        *,
        writable: bool = False,
        create: bool = False,
        compress: bool = False,
        memory: int | None = None,
        timeout: float | None = None,
        snapshot: str | None = None,
        umask: int | None = None,
    ) -> None:
        """`create` makes the volume if it is missing, compressed if asked, and implies `writable`.

        `memory` is the most bytes to use for caches, in each process. `timeout` is the seconds that
        a call waits for storage that keeps failing. `snapshot` names an earlier state to read.
        `umask` applies to new files in place of the process's.
        """
        name = os.fsdecode(location)
        self._native = _native.Volume(
            name, writable, create, memory or 0, compress, timeout, snapshot, umask
        )
        self._location = name if name.startswith("s3://") else os.path.realpath(name)
        self._writable = writable or create
        self._options: dict[str, Any] = {"memory": memory, "timeout": timeout, "snapshot": snapshot}
        if self._writable:
            install_hooks()

    def read_bytes(self, path: StrOrBytesPath) -> bytes:
        """The contents of a file."""
        return self._native.read_bytes(path)

    def read_many(self, paths: Iterable[StrOrBytesPath]) -> list[bytes]:
        """The contents of each file, in order. Slow storage is asked for many at once."""
        return self._native.read_many(paths)

    def write_bytes(self, path: StrOrBytesPath, data: ReadableBuffer) -> None:
        """Make or replace a file. Readers and crashes see all of the old or all of the new."""
        self._native.write_bytes(path, data)

    def write_many(self, files: Iterable[tuple[StrOrBytesPath, ReadableBuffer]]) -> None:
        """`write_bytes` for each pair of a path and its contents, up to the first that fails."""
        # A generator may fill one buffer again and again, so what can change is copied.
        pairs = ((path, _frozen(data)) for path, data in files)
        while some := list(itertools.islice(pairs, _FILES_PER_WRITE)):
            self._native.write_many(some)

    @overload
    def open(self, path: StrOrBytesPath, mode: OpenBinaryMode) -> BinaryIO: ...

    @overload
    def open(
        self,
        path: StrOrBytesPath,
        mode: OpenTextMode = "r",
        *,
        encoding: str = "utf-8",
        errors: str | None = None,
        newline: str | None = None,
    ) -> TextIO: ...

    def open(
        self,
        path: StrOrBytesPath,
        mode: str = "r",
        *,
        encoding: str = "utf-8",
        errors: str | None = None,
        newline: str | None = None,
    ) -> IO[Any]:
        """A file object, with the modes of the built-in `open`.

        Syncing or closing the volume also stores what was written to its open files.
        """
        return open_file(self._native, os.fsdecode(path), mode, encoding, errors, newline)

    def stat(self, path: StrOrBytesPath, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat_result(self._native.stat(path, follow_symlinks))

    def scandir(self, path: StrOrBytesPath = "") -> Iterator[DirEntry]:
        """The entries of a directory, in constant memory and in the order they are stored."""
        directory = self._native.open_directory(path)
        prefix = os.path.join(os.fsdecode(path), "")
        chunks = iter(directory.next_entries, [])
        return (DirEntry(self._native, prefix, *fields) for chunk in chunks for fields in chunk)

    def count(self, path: StrOrBytesPath = "") -> int:
        """The number of entries in a directory, in the same time at any size."""
        return self._native.count(path)

    def mkdir(self, path: StrOrBytesPath) -> None:
        self._native.make_directory(path)

    def makedirs(self, path: StrOrBytesPath) -> None:
        """Make a directory with its parents. It may exist already."""
        self._native.make_directories(path)

    def rename(self, source: StrOrBytesPath, target: StrOrBytesPath) -> None:
        self._native.rename(source, target)

    def remove(self, path: StrOrBytesPath) -> None:
        """Remove a file or an empty directory."""
        self._native.remove(path)

    def rmtree(self, path: StrOrBytesPath) -> None:
        """Remove a whole tree at once. Its space is freed in the background."""
        self._native.remove_tree(path)

    def sync(self) -> None:
        """Return once every earlier change is durable."""
        self._native.sync()

    def close(self) -> None:
        """Sync, and let go of the volume."""
        self._native.close()

    def __enter__(self) -> Volume:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._writable:
            raise TypeError("a writable volume cannot be passed to another process")
        return functools.partial(Volume, **self._options), (self._location,)

    def __repr__(self) -> str:
        return f"bigdir.Volume({self._location!r}, writable={self._writable})"


def _frozen(data: ReadableBuffer) -> ReadableBuffer:
    return data if isinstance(data, bytes) else memoryview(data).tobytes()
