from __future__ import annotations

import io
import os
from typing import IO, TYPE_CHECKING, Any, cast

from . import _native

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_FLAGS = {
    "r": 0,
    "w": os.O_CREAT | os.O_TRUNC,
    "x": os.O_CREAT | os.O_EXCL,
    "a": os.O_CREAT | os.O_APPEND,
}
_READ_BYTES = 64 * 1024


def open_file(
    volume: _native.Volume,
    path: str,
    mode: str,
    encoding: str,
    errors: str | None,
    newline: str | None,
) -> IO[Any]:
    kind = mode.replace("+", "", 1).replace("b" if "b" in mode else "t", "", 1)
    if kind not in _FLAGS:
        raise ValueError(f"invalid mode: {mode!r}")
    writes = kind != "r" or "+" in mode
    stream = _native.Stream(volume, path, _FLAGS[kind] | (os.O_RDWR if writes else os.O_RDONLY))
    if kind == "a":
        stream.seek(0, os.SEEK_END)
    binary = WritableFile(stream, path, mode) if writes else _reader(stream, path, mode)
    if "b" in mode:
        return cast("IO[bytes]", binary)
    text = _WritableText if writes else io.TextIOWrapper
    return text(cast("IO[bytes]", binary), encoding, errors, newline, write_through=writes)


def _reader(stream: _native.Stream, path: str, mode: str) -> io.BufferedReader:
    return io.BufferedReader(_RawReader(stream, path, mode), _READ_BYTES)


class _OnStream(io.IOBase):
    def __init__(self, stream: _native.Stream, path: str, mode: str) -> None:
        self._stream: _native.Stream | None = stream
        self.name = path
        self.mode = mode

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return self._opened().seek(offset, whence)

    def close(self) -> None:
        self._stream = None
        super().close()

    def _opened(self) -> _native.Stream:
        if self._stream is None:
            raise ValueError("I/O operation on closed file")
        return self._stream


class _RawReader(_OnStream, io.RawIOBase):
    def readable(self) -> bool:
        return True

    def readinto(self, buffer: WriteableBuffer, /) -> int:
        return self._opened().read(buffer)

    def readall(self) -> bytes:
        rest = bytearray(max(self._opened().size() - self.tell(), 0))
        del rest[self.readinto(rest) :]
        return bytes(rest)


class WritableFile(_OnStream, io.BufferedIOBase):
    """As `io.BufferedRandom`, but the native stream buffers writes, so a sync flushes them."""

    _read_ahead: io.BufferedReader | None = None  # From a read until anything else is done.

    def readable(self) -> bool:
        return "+" in self.mode

    def writable(self) -> bool:
        return True

    def read(self, size: int | None = -1, /) -> bytes:
        return self._reading().read(size)

    def read1(self, size: int = -1, /) -> bytes:
        return self._reading().read1(size)

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._reading().readline(size)

    def peek(self, size: int = 0, /) -> bytes:
        return self._reading().peek(size)

    def write(self, data: ReadableBuffer, /) -> int:
        return self._opened().write(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        return (self._read_ahead or self._opened()).seek(offset, whence)

    def truncate(self, size: int | None = None, /) -> int:
        size = self.tell() if size is None else size
        self._opened().truncate(size)
        return size

    def flush(self) -> None:
        if self._stream is not None or self.closed:
            self._opened().flush(False)

    def close(self) -> None:
        stream, self._read_ahead = self._stream, None
        super().close()
        if stream is not None:
            stream.flush(True)

    def __del__(self) -> None:
        """The stream flushes itself when destroyed, and reports a failure. `io` would hide one."""

    def _reading(self) -> io.BufferedReader:
        if self._read_ahead is None:
            stream = self._opened()
            if not self.readable():
                raise io.UnsupportedOperation("not readable")
            self._read_ahead = _reader(stream, self.name, self.mode)
        return self._read_ahead

    def _opened(self) -> _native.Stream:
        """The stream, at the position that the caller has reached."""
        stream = self._stream or super()._opened()
        if self._read_ahead is not None:
            stream.seek(self._read_ahead.tell(), os.SEEK_SET)
            self._read_ahead = None
        return stream


class _WritableText(io.TextIOWrapper):
    def __del__(self) -> None:
        """As for `WritableFile`. This layer buffers nothing."""
