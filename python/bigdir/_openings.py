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

    def __init__(self, location: str) -> None:
        self._location = location
        self._forget()

    @classmethod
    def of(cls, location: str, branch: bool) -> Opening:
        return cls._all.setdefault((location, branch), Opening(location))

    def reader(self, options: dict[str, Any]) -> Volume:
        with self._lock:
            if self._writer is not None and options.get("snapshot") is None:
                return self._writer
            key = tuple(mount_options(**options | {"branch": False}))
            if key not in self._readers:
                self._readers[key] = Volume(self._location, options=key)
            return self._readers[key]

    def writer(self, options: dict[str, Any]) -> Volume:
        with self._lock:
            if options.get("snapshot") is not None:
                return Volume(self._location, writable=True, **options)  # It says why not.
            if self._writer is None:
                self._readers.clear()
                self._writer = Volume(self._location, writable=True, **options)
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

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._writer: Volume | None = None
        self._readers: dict[tuple[str, ...], Volume] = {}


def _before_fork() -> None:
    """A child reads only what is stored. A failure is reported when the volume is closed."""
    for opening in list(Opening._all.values()):
        with contextlib.suppress(OSError):
            opening.sync()


def _after_fork() -> None:
    for opening in Opening._all.values():
        opening._forget()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
