from __future__ import annotations

import errno
import io
import os
from typing import TYPE_CHECKING

from . import _native

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_FLAGS = {
    "r": 0,
    "w": os.O_CREAT | os.O_TRUNC,
    "x": os.O_CREAT | os.O_EXCL,
    "a": os.O_CREAT,
}


class RawFile(io.RawIOBase):
    """What `io.FileIO` is to a file of the host."""

    def __init__(self, volume: _native.Volume, path: str, mode: str) -> None:
        self._file: _native.File | None = None
        kind = mode.replace("+", "", 1).replace("b" if "b" in mode else "t", "", 1)
        if kind not in _FLAGS:
            raise ValueError(f"invalid mode: {mode!r}")
        self.name = path
        self.mode = mode
        self._reads = kind == "r" or "+" in mode
        self._writes = kind != "r" or "+" in mode
        self._appends = kind == "a"
        self._file = volume.open(path, _FLAGS[kind] | (os.O_RDWR if self._writes else os.O_RDONLY))
        self._position = self._file.size() if self._appends else 0

    def readable(self) -> bool:
        return self._reads

    def writable(self) -> bool:
        return self._writes

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        count = self._opened().read(self._position, buffer)
        self._position += count
        return count

    def readall(self) -> bytes:
        rest = bytearray(max(self._opened().size() - self._position, 0))
        del rest[self.readinto(rest) :]
        return bytes(rest)

    def write(self, data: ReadableBuffer, /) -> int:
        self._position = self._opened().write(self._position, self._appends, data)
        return memoryview(data).nbytes

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_CUR:
            offset += self._position
        elif whence == os.SEEK_END:
            offset += self._opened().size()
        elif whence != os.SEEK_SET:
            raise ValueError(f"invalid whence: {whence}")
        if offset < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = offset
        return offset

    def truncate(self, size: int | None = None, /) -> int:
        size = self._position if size is None else size
        self._opened().truncate(size)
        return size

    def close(self) -> None:
        super().close()
        self._file = None

    def _opened(self) -> _native.File:
        if self._file is None:
            raise ValueError("I/O operation on closed file")
        return self._file
