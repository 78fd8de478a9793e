"""Walking and globbing. Neither recurses on the depth of the tree."""

from __future__ import annotations

import contextlib
import fnmatch
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._entry import DirEntry
    from ._volume import Volume


def walk(
    volume: Volume,
    top: str,
    topdown: bool,
    onerror: Callable[[OSError], object] | None,
    followlinks: bool,
) -> Iterator[tuple[str, list[str], list[str]]]:
    pending: list[str | tuple[str, list[str], list[str]]] = [top]
    while pending:
        path = pending.pop()
        if not isinstance(path, str):
            yield path
            continue
        directories: list[str] = []
        files: list[str] = []
        links = set()
        try:
            for entry in volume.scandir(path):
                (directories if entry.is_dir() else files).append(entry.name)
                if entry.is_symlink() and not followlinks:
                    links.add(entry.name)
        except OSError as error:
            if onerror is not None:
                onerror(error)
            elif path == top or not isinstance(error, FileNotFoundError):
                raise
            continue
        if topdown:
            yield path, directories, files
        else:
            pending.append((path, directories, files))
        pending += (posixpath.join(path, name) for name in directories[::-1] if name not in links)


def glob(volume: Volume, pattern: str, include_hidden: bool) -> Iterator[str]:
    # A final slash leaves an empty part, which only a directory matches.
    parts = re.split("/+", re.sub(r"(?<![^/])(\*\*/+)+(?=\*\*(/|$))", "", pattern).lstrip("/"))
    paths: Iterator[str] = iter(["/" if pattern.startswith("/") else ""])
    for number, part in enumerate(parts, 1):
        paths = _step(volume, paths, part, include_hidden, is_last=number == len(parts))
    return filter(None, paths)


def _step(
    volume: Volume, parents: Iterator[str], part: str, include_hidden: bool, is_last: bool
) -> Iterator[str]:
    """The paths that one more part of a pattern leads to."""
    matches = re.compile(fnmatch.translate(part)).match
    shows_hidden = include_hidden or part.startswith(".")
    for parent in parents:
        if part == "**":
            yield from _below(volume, parent, shows_hidden, with_files=is_last)
        elif re.search("[*?[]", part):
            for entry in _entries(volume, parent, shows_hidden):
                if matches(entry.name) and (is_last or entry.is_dir()):
                    yield entry.path
        elif volume.exists(path := posixpath.join(parent, part), follow_symlinks=False):
            yield path


def _below(volume: Volume, top: str, shows_hidden: bool, with_files: bool) -> Iterator[str]:
    top = posixpath.join(top, "")
    if not volume.exists(top):
        return
    yield top
    listings = [_entries(volume, top, shows_hidden)]
    while listings:
        entry = next(listings[-1], None)
        if entry is None:
            listings.pop()
        elif entry.is_dir(follow_symlinks=False):
            yield entry.path
            listings.append(_entries(volume, entry.path, shows_hidden))
        elif with_files:
            yield entry.path


def _entries(volume: Volume, path: str, shows_hidden: bool) -> Iterator[DirEntry]:
    if not volume.exists(posixpath.join(path, "")):
        return
    with contextlib.suppress(FileNotFoundError):
        for entry in volume.scandir(path):
            if shows_hidden or not entry.name.startswith("."):
                yield entry
