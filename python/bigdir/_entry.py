from __future__ import annotations

import os
import stat

from . import _native


class DirEntry:
    """One name from `Volume.scandir`, with the methods of `os.DirEntry`."""

    __slots__ = ("_inode", "_type", "_volume", "name", "path")

    def __init__(
        self, volume: _native.Volume, prefix: str, name: str, file_type: int, inode: int
    ) -> None:
        self.name = name
        self.path = prefix + name
        self._volume = volume
        self._type = file_type
        self._inode = inode

    def inode(self) -> int:
        return self._inode

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._resolved_type(follow_symlinks) == stat.S_IFDIR

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._resolved_type(follow_symlinks) == stat.S_IFREG

    def is_symlink(self) -> bool:
        return self._type == stat.S_IFLNK

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat_result(self._volume.stat(self.path, follow_symlinks))

    def _resolved_type(self, follow_symlinks: bool) -> int:
        if not (follow_symlinks and self.is_symlink()):
            return self._type
        return stat.S_IFMT(self.stat().st_mode) if self._volume.exists(self.path, True) else 0

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"<bigdir.DirEntry {self.name!r}>"
