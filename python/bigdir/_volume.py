from __future__ import annotations

import functools
import itertools
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timezone
from typing import IO, TYPE_CHECKING, Any, BinaryIO, TextIO, overload

from . import _native, _search
from ._entry import DirEntry
from ._exit import install_hooks
from ._file import open_file
from ._history import Change, Snapshot
from ._options import absolute_location, as_list, mount_options

if TYPE_CHECKING:
    from _typeshed import OpenBinaryMode, OpenTextMode, ReadableBuffer, StrOrBytesPath

_FILES_PER_WRITE = 256
_NO_ID = 2**32 - 1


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
        umask: int | None = None,
        memory: int | str | None = None,
        timeout: float | None = None,
        snapshot: str | None = None,
        branch: bool = False,
        wait: float | None = None,
        cache: StrOrBytesPath | None = None,
        cache_size: int | str | None = None,
        key_file: StrOrBytesPath | None = None,
        passphrase: str | bytes | None = None,
        encrypt: bool = False,
        options: str | Iterable[str] = (),
    ) -> None:
        """`create` makes the volume if it is missing, compressed if asked, and implies `writable`.
        So does `branch`, which writes to a private clone that `close` merges.

        `umask` applies to new files in place of the process's. `memory` is the most bytes to use
        for caches, in each process. `timeout` is the seconds that a call waits for storage that
        keeps failing. `snapshot` names an earlier state to read. `passphrase` is what a
        `key_file` holds. The rest are the mount options of the same names,
        and `options` takes any other, such as "grace=3600".
        """
        name = os.fsdecode(location)
        self._writable = writable or create or branch
        self._options = mount_options(
            memory=memory,
            timeout=timeout,
            snapshot=snapshot,
            branch=branch,
            wait=wait,
            cache=cache,
            cache_size=cache_size,
            key_file=key_file,
            passphrase=passphrase,
            encrypt=encrypt,
            options=options,
        )
        self._native = _native.Volume(name, self._writable, create, compress, umask, self._options)
        self._location = absolute_location(name)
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

    def exists(self, path: StrOrBytesPath, *, follow_symlinks: bool = True) -> bool:
        """False only if nothing is there. A failure of the storage is raised."""
        return self._native.exists(path, follow_symlinks)

    def scandir(self, path: StrOrBytesPath = "") -> Iterator[DirEntry]:
        """The entries of a directory, in constant memory and in the order they are stored."""
        directory = self._native.open_directory(path)
        prefix = os.path.join(os.fsdecode(path), "")
        chunks = iter(directory.next_entries, [])
        return (DirEntry(self._native, prefix, *fields) for chunk in chunks for fields in chunk)

    def listdir(self, path: StrOrBytesPath = "") -> list[str]:
        chunks = iter(self._native.open_directory(path).next_entries, [])
        return [fields[0] for chunk in chunks for fields in chunk]

    def walk(
        self,
        top: StrOrBytesPath = "",
        topdown: bool = True,
        onerror: Callable[[OSError], object] | None = None,
        followlinks: bool = False,
    ) -> Iterator[tuple[str, list[str], list[str]]]:
        """As `os.walk`, but an error is raised unless `onerror` takes it."""
        return _search.walk(self, os.fsdecode(top), topdown, onerror, followlinks)

    def glob(self, pattern: StrOrBytesPath, *, include_hidden: bool = False) -> Iterator[str]:
        """As `glob.iglob` with `recursive=True`, but `**` enters no symbolic link."""
        return _search.glob(self, os.fsdecode(pattern), include_hidden)

    def count(self, path: StrOrBytesPath = "") -> int:
        """The number of entries in a directory, in the same time at any size."""
        return self._native.count(path)

    def mkdir(self, path: StrOrBytesPath) -> None:
        self._native.make_directory(path)

    def makedirs(self, path: StrOrBytesPath) -> None:
        """Make a directory with its parents. It may exist already."""
        self._native.make_directories(path)

    def symlink(self, target: StrOrBytesPath, path: StrOrBytesPath) -> None:
        self._native.make_symlink(target, path)

    def readlink(self, path: StrOrBytesPath) -> str:
        return self._native.read_link(path)

    def link(self, existing: StrOrBytesPath, path: StrOrBytesPath) -> None:
        self._native.make_hard_link(existing, path)

    def rename(self, source: StrOrBytesPath, target: StrOrBytesPath) -> None:
        self._native.rename(source, target)

    def remove(self, path: StrOrBytesPath) -> None:
        """Remove a file or an empty directory."""
        self._native.remove(path)

    def rmtree(self, path: StrOrBytesPath) -> None:
        """Remove a whole tree at once. Its space is freed in the background."""
        self._native.remove_tree(path)

    def chmod(self, path: StrOrBytesPath, mode: int) -> None:
        self._native.set_attributes(path, True, mode, None, None)

    def chown(
        self, path: StrOrBytesPath, uid: int, gid: int, *, follow_symlinks: bool = True
    ) -> None:
        """An id of -1 stays as it is."""
        ids = (_NO_ID if uid == -1 else uid, _NO_ID if gid == -1 else gid)
        self._native.set_attributes(path, follow_symlinks, None, ids, None)

    def utime(
        self,
        path: StrOrBytesPath,
        times: tuple[float, float] | None = None,
        *,
        ns: tuple[int, int] | None = None,
        follow_symlinks: bool = True,
    ) -> None:
        """Set the times of access and modification: in seconds, in nanoseconds, or else to now."""
        if times is not None and ns is not None:
            raise ValueError("utime takes `times` or `ns`, not both")
        if times is not None:
            accessed, modified = (int(at // 1) * 10**9 + int(at % 1 * 1e9) for at in times)
        else:
            accessed, modified = (time.time_ns(),) * 2 if ns is None else ns
        moments = (divmod(accessed, 10**9), divmod(modified, 10**9))
        self._native.set_attributes(path, follow_symlinks, None, None, moments)

    def getxattr(
        self, path: StrOrBytesPath, name: StrOrBytesPath, *, follow_symlinks: bool = True
    ) -> bytes:
        return self._native.get_xattr(path, name, follow_symlinks)

    def listxattr(self, path: StrOrBytesPath = "", *, follow_symlinks: bool = True) -> list[str]:
        return self._native.list_xattrs(path, follow_symlinks)

    def setxattr(
        self,
        path: StrOrBytesPath,
        name: StrOrBytesPath,
        value: ReadableBuffer,
        flags: int = 0,
        *,
        follow_symlinks: bool = True,
    ) -> None:
        self._native.set_xattr(path, name, value, flags, follow_symlinks)

    def removexattr(
        self, path: StrOrBytesPath, name: StrOrBytesPath, *, follow_symlinks: bool = True
    ) -> None:
        self._native.remove_xattr(path, name, follow_symlinks)

    def import_from(
        self,
        source: StrOrBytesPath,
        path: StrOrBytesPath = "",
        *,
        update: bool = False,
        delete: bool = False,
        exclude: str | Iterable[str] = (),
        unpack: bool = True,
    ) -> None:
        """`bigdir import`: put a directory's or an archive's contents, or one file, into `path`.

        It goes on past a file that fails, and then raises the first such failure.
        """
        self._native.import_from(source, path, update, delete, unpack, as_list(exclude))

    def export_to(
        self,
        destination: StrOrBytesPath,
        path: StrOrBytesPath = "",
        *,
        exclude: str | Iterable[str] = (),
    ) -> None:
        """`bigdir export`: copy `path` to a directory, or to an archive if it is named like one."""
        self._native.export_to(destination, path, as_list(exclude))

    def create_snapshot(self, name: str) -> None:
        """Keep the present state, durably. `Volume(location, snapshot=name)` reads it."""
        self._native.create_snapshot(name)

    def remove_snapshot(self, name: str) -> None:
        self._native.remove_snapshot(name)

    def snapshots(self) -> list[Snapshot]:
        """Oldest first."""
        return [
            Snapshot(name, datetime.fromtimestamp(created, timezone.utc))
            for name, created in self._native.snapshots()
        ]

    def diff(self, earlier: str, later: str | None = None) -> list[Change]:
        """What leads from one snapshot to another, or to the present."""
        return [
            Change(kind, path, new_path or None, file_type == stat.S_IFDIR)
            for kind, path, new_path, file_type in self._native.diff(earlier, later)
        ]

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
        return functools.partial(Volume, options=self._options), (self._location,)

    def __repr__(self) -> str:
        return f"bigdir.Volume({self._location!r}, writable={self._writable})"


def _frozen(data: ReadableBuffer) -> ReadableBuffer:
    return data if isinstance(data, bytes) else memoryview(data).tobytes()
