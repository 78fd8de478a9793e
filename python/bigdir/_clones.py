"""Clones. Each call works beside the volume's writer, and takes the options of a `Volume`."""

from __future__ import annotations

import errno
import os
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._options import mount_options

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath

_WINNERS = (None, "clone", "volume")


class MergeConflict(FileExistsError):
    """Nothing was merged. `conflicts` has the first thousand of the paths that both have changed."""

    conflicts: list[str]


def clone(volume: StrOrBytesPath, clone: StrOrBytesPath, **options: Any) -> None:
    """Make a writable volume that starts as another, or as its `snapshot`, and shares its blocks."""
    _native.clone(volume, clone, mount_options(**options))


def merge(
    clone: StrOrBytesPath,
    volume: StrOrBytesPath,
    *,
    prefer: Literal["clone", "volume"] | None = None,
    delete: bool = False,
    **options: Any,
) -> int:
    """Apply all of a clone's changes to its parent, and return their number.

    Where both have changed a path, `prefer` wins. Without it, `MergeConflict` is raised.
    """
    if prefer not in _WINNERS:
        raise ValueError(f"prefer must be 'clone' or 'volume', not {prefer!r}")
    is_applied, changes, count, conflicts = _native.merge(
        clone, volume, _WINNERS.index(prefer), delete, mount_options(**options)
    )
    if is_applied:
        return changes
    more = f" and {count - 1} more" if count > 1 else ""
    error = MergeConflict(
        errno.EEXIST, f"both have changed {conflicts[0]!r}{more}", os.fsdecode(clone)
    )
    error.conflicts = conflicts
    raise error


def release_clone(volume: StrOrBytesPath, clone: StrOrBytesPath, **options: Any) -> None:
    """Give up a clone, named by its location or its ID, and delete it."""
    _native.release_clone(volume, clone, mount_options(**options))
