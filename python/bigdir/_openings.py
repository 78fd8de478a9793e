"""The volumes that fsspec's filesystems have open in this process.

fsspec makes a filesystem for each thread and each set of options, but a volume has one writer. So
they share that, and read through it while it is open.
"""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Any

from ._options import mount_options
from ._volume import Volume


class Opening:
    """One volume, opened on demand: for reading, until something is written."""

    _all: dict[tuple[str, bool], Opening] = {}
    _writer: Volume | None
    _readers: dict[tuple[str, ...], Volume]
    _file: tuple[int, int] | None  # The device and inode that were opened.

    def __init__(self, location: str) -> None:
        self._location = location
        self._forget()

    @classmethod
    def of(cls, location: str, branch: bool) -> Opening:
        return cls._all.setdefault((location, branch), Opening(location))

    def reader(self, options: dict[str, Any]) -> Volume:
        with self._lock:
            self._follow_name()
            if self._writer is not None and options["snapshot"] is None:
                return self._writer
            key = tuple(mount_options(snapshot=options["snapshot"], options=options["options"]))
            if key not in self._readers:
                self._readers[key] = Volume(self._location, options=key)
            return self._readers[key]

    def writer(self, options: dict[str, Any]) -> Volume:
        with self._lock:
            self._follow_name()
            if options["snapshot"] is not None:
                return Volume(self._location, writable=True, **options)  # It says why not.
            if self._writer is None:
                self._readers.clear()
                self._writer = Volume(self._location, writable=True, **options)
                self._file = self._file_named()
            return self._writer

    def refresh(self) -> None:
        """Makes the next read see the newest state. Open files keep theirs."""
        with self._lock:
            self._readers.clear()

    def sync(self) -> None:
        with self._lock:
            if self._writer is not None:
                self._writer.sync()

    def close(self) -> None:
        with self._lock:
            self._readers.clear()
            writer, self._writer = self._writer, None
            if writer is not None:
                writer.close()

    def _file_named(self) -> tuple[int, int] | None:
        if self._location.startswith("s3://"):
            return None
        try:
            status = os.stat(self._location)
        except FileNotFoundError:
            return None
        return status.st_dev, status.st_ino

    def _follow_name(self) -> None:
        """Once the file is removed or replaced, what is open is no longer what URLs name."""
        named = self._file_named()
        if named != self._file:
            self._file = named
            self.close()

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._writer = self._file = None
        self._readers = {}


def _before_fork() -> None:
    """A child reads only what is stored. A failure is reported when the volume is closed."""
    for opening in list(Opening._all.values()):
        with contextlib.suppress(OSError):
            opening.sync()


def _after_fork() -> None:
    for opening in Opening._all.values():
        opening._forget()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
