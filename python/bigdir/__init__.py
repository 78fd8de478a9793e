"""Read and write a bigdir volume directly: no mount, and no system call per file."""

from ._entry import DirEntry
from ._volume import Volume

__all__ = ["DirEntry", "Volume"]
