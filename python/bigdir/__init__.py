"""Read and write a bigdir volume directly: no mount, and no system call per file."""

from ._clones import MergeConflict, clone, merge, release_clone
from ._dataset import Dataset
from ._entry import DirEntry
from ._history import Change, Snapshot
from ._loader import Loader
from ._volume import Volume

__all__ = [
    "Change",
    "Dataset",
    "DirEntry",
    "Loader",
    "MergeConflict",
    "Snapshot",
    "Volume",
    "clone",
    "merge",
    "release_clone",
]
