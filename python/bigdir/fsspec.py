"""Volumes for fsspec, and so for pandas, pyarrow, xarray and zarr: bigdir://VOLUME:/path."""

# mypy: allow-subclassing-any, disable-error-code="import"

from __future__ import annotations

import contextlib
import errno
import os
import posixpath
import shutil
import stat
import uuid
from collections.abc import Iterator
from datetime import datetime, timezone
from glob import has_magic
from typing import TYPE_CHECKING, Any

from fsspec import AbstractFileSystem

from ._openings import Opening
from ._options import absolute_location, mount_options
from ._volume import Volume

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, StrOrBytesPath

_SCHEME = "bigdir://"
_ABSENT = (FileNotFoundError, NotADirectoryError)


class BigdirFileSystem(AbstractFileSystem):
    """One volume. The options are those of `bigdir.Volume`.

    It is opened for reading, and for writing from the first change until `close` or the end of the
    process. As in an object store, writing a file makes its directories, unless `auto_mkdir` is off.
    """

    protocol = "bigdir"
    root_marker = "/"
    cachable = False  # An instance holds nothing, and a relative location depends on the moment.

    def __init__(
        self,
        location: StrOrBytesPath | None = None,
        *,
        create: bool = False,
        compress: bool = False,
        umask: int | None = None,
        auto_mkdir: bool = True,
        asynchronous: bool = False,  # zarr offers it to every filesystem.
        **options: Any,
    ) -> None:
        super().__init__()
        if not location:
            raise ValueError(f"name a volume, as in {_SCHEME}VOLUME:/path, or give `location`")
        self.location = absolute_location(location)
        self.auto_mkdir = auto_mkdir
        snapshot, branch = options.pop("snapshot", None), bool(options.pop("branch", False))
        self._reading = {
            "snapshot": snapshot,
            "branch": branch,
            "options": mount_options(**options),
        }
        self._writing = self._reading | {"create": create, "compress": compress, "umask": umask}
        self._opening = Opening.of(self.location, branch)
        self.__dict__["_strip_protocol"] = self._own_path

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(one) for one in path]
        return "/" + _split_url(os.fsdecode(path))[1].strip("/")

    def _own_path(self, path: Any) -> Any:
        """`_strip_protocol`, which refuses the URL of another volume."""
        if isinstance(path, list):
            return [self._own_path(one) for one in path]
        location = _split_url(os.fsdecode(path))[0]
        if location and absolute_location(location) != self.location:
            raise ValueError(f"{path} is not in the volume {self.location}")
        return type(self)._strip_protocol(path)

    @staticmethod
    def _get_kwargs_from_urls(path: str) -> dict[str, str]:
        location = _split_url(path)[0]
        return {"location": absolute_location(location)} if location else {}

    def unstrip_protocol(self, name: str) -> str:
        return f"{_SCHEME}{self.location}:{self._strip_protocol(name)}"

    def __reduce__(self) -> tuple[Any, ...]:
        self.sync()  # Another process reads only what is stored.
        make, (kind, _, _) = super().__reduce__()
        return make, (kind, (self.location,), self._writing | {"auto_mkdir": self.auto_mkdir})

    @property
    def _reader(self) -> Volume:
        return self._opening.reader(self._reading)

    @property
    def _writer(self) -> Volume:
        return self._opening.writer(self._writing)

    def sync(self) -> None:
        """Return once every earlier change is durable."""
        self._opening.sync()

    def close(self) -> None:
        """Sync, and let another process write. A later call opens the volume again."""
        self._opening.close()

    def invalidate_cache(self, path: str | None = None) -> None:
        self._opening.refresh()

    def info(self, path: str, **kwargs: Any) -> dict[str, Any]:
        return _describe(self._reader, self._strip_protocol(path), enters_link=True)

    def ls(self, path: str, detail: bool = True, **kwargs: Any) -> list[Any]:
        path, volume = self._strip_protocol(path), self._reader
        if not stat.S_ISDIR(volume.stat(path).st_mode):
            return [self.info(path) if detail else path]
        names = [posixpath.join(path, name) for name in volume.listdir(path)]
        if not detail:
            return sorted(names)
        found = []
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                found.append(_describe(volume, name, enters_link=False))
        return sorted(found, key=lambda info: str(info["name"]))

    # The base class takes any failure for absence, even an outage or damage.

    def walk(self, path: str, *args: Any, **kwargs: Any) -> Any:
        if len(args) < 3:
            kwargs.setdefault("on_error", _raise_unless_absent)
        return super().walk(path, *args, **kwargs)

    def exists(self, path: str, **kwargs: Any) -> bool:
        return self._type_of(path) not in (None, "link")

    def lexists(self, path: str, **kwargs: Any) -> bool:
        return self._type_of(path) is not None

    def isdir(self, path: str) -> bool:
        return self._type_of(path) == "directory"

    def isfile(self, path: str) -> bool:
        return self._type_of(path) == "file"

    def _type_of(self, path: str) -> str | None:
        try:
            return str(self.info(path)["type"])
        except _ABSENT:
            return None

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], timezone.utc)

    def created(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["created"], timezone.utc)

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **kwargs: Any
    ) -> bytes:
        if not start and end is None:
            return self._reader.read_bytes(self._strip_protocol(path))
        with self._reader.open(self._strip_protocol(path), "rb") as file:
            first, last, _ = slice(start, end).indices(file.seek(0, os.SEEK_END))
            file.seek(first)
            return file.read(max(last - first, 0))

    def cat(
        self, path: Any, recursive: bool = False, on_error: str = "raise", **kwargs: Any
    ) -> Any:
        if isinstance(path, list) and not recursive and not kwargs:
            paths = self.expand_path(path)
            with contextlib.suppress(*_ABSENT, IsADirectoryError):
                return dict(zip(paths, self._reader.read_many(paths)))
        return super().cat(path, recursive, on_error, **kwargs)

    def pipe_file(
        self, path: str, value: ReadableBuffer, mode: str = "overwrite", **kwargs: Any
    ) -> None:
        if mode == "create" or self._intrans:
            with self.open(path, "xb" if mode == "create" else "wb") as file:
                file.write(value)
        else:
            path = self._strip_protocol(path)
            self._writer_of(path).write_bytes(path, value)

    def _open(self, path: str, mode: Any = "rb", autocommit: bool = True, **kwargs: Any) -> Any:
        path = self._strip_protocol(path)
        if "r" in mode:
            volume = self._writer if "+" in mode else self._reader
        else:
            volume = self._writer_of(path)
        file: Any = (
            volume.open(path, mode) if autocommit or "r" in mode else _staged(volume, path, mode)
        )
        position = file.tell()
        file.fs, file.path, file.size = self, path, file.seek(0, os.SEEK_END)
        file.seek(position)
        return file

    def _writer_of(self, path: str) -> Volume:
        """The writer, ready for a new name."""
        volume = self._writer
        if self.auto_mkdir:
            volume.makedirs(posixpath.dirname(path))
        return volume

    def touch(self, path: str, truncate: bool = True, **kwargs: Any) -> None:
        if truncate or not self.exists(path):
            self.pipe_file(path, b"")
        else:
            self._writer.utime(self._strip_protocol(path))

    def mkdir(self, path: str, create_parents: bool = True, **kwargs: Any) -> None:
        path = self._strip_protocol(path)
        if create_parents:
            self._writer.makedirs(posixpath.dirname(path))
        self._writer.mkdir(path)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        if not exist_ok:
            self.mkdir(path)
        elif not self.isdir(path):
            self._writer.makedirs(self._strip_protocol(path))

    def rmdir(self, path: str) -> None:
        self._writer.remove(self._strip_protocol(path) + "/")

    def rm_file(self, path: str) -> None:
        self._writer.remove(self._strip_protocol(path))

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        if not recursive or maxdepth is not None:
            super().rm(path, recursive, maxdepth)
            return
        volume = self._writer
        for top in reversed(self.expand_path(path)):
            for one in volume.listdir(top) if top == "/" else [top]:
                volume.rmtree(one)

    def cp_file(self, path1: str, path2: str, **kwargs: Any) -> None:
        source, target = self._strip_protocol(path1), self._strip_protocol(path2)
        if self.isdir(source):
            self.makedirs(target, exist_ok=True)
            return
        volume = self._writer
        with volume.open(source, "rb") as original:
            if volume.exists(target) and volume.stat(target).st_ino == volume.stat(source).st_ino:
                raise shutil.SameFileError(f"{source} and {target} are the same file")
            with self.open(target, "wb") as copy:
                shutil.copyfileobj(original, copy, self.blocksize)

    def mv(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(path1, list) or isinstance(path2, list) or maxdepth is not None:
            return self._copy_and_remove(path1, path2, recursive, maxdepth)
        source, target = self._strip_protocol(path1), self._strip_protocol(path2)
        if source == target:
            return
        if has_magic(source) or os.fsdecode(path1).endswith("/"):
            return self._copy_and_remove(path1, path2, recursive, maxdepth)
        if os.fsdecode(path2).endswith("/") or self.isdir(target):
            target = posixpath.join(target, posixpath.basename(source))
        if target != source and self.isdir(target):
            return self._copy_and_remove(path1, path2, recursive, maxdepth)
        self._writer.stat(source, follow_symlinks=False)
        self._writer_of(target).rename(source, target)

    def _copy_and_remove(
        self, path1: Any, path2: Any, recursive: bool, maxdepth: int | None
    ) -> None:
        targets = self._strip_protocol(path2 if isinstance(path2, list) else [path2])
        sources = {posixpath.join(source, "") for source in self.expand_path(path1)}
        for target in targets:
            if sources.intersection(_ancestors(target)):
                raise OSError(errno.EINVAL, "the target lies within what is to be moved", target)
        super().mv(path1, path2, recursive=recursive, maxdepth=maxdepth)

    def symlink(self, target: str, path: str) -> None:
        path = self._strip_protocol(path)
        self._writer_of(path).symlink(target, path)

    def chmod(self, path: str, mode: int) -> None:
        self._writer.chmod(self._strip_protocol(path), mode)


def _split_url(url: str) -> tuple[str, str]:
    """The volume, if it names one, and the path."""
    if not url.startswith(_SCHEME):
        return "", url
    rest = url[len(_SCHEME) :]
    colon = (rest + "/").find(":/", len("s3://") if rest.startswith("s3://") else 0)
    return ("", rest) if colon < 0 else (rest[:colon], rest[colon + 1 :])


def _ancestors(path: str) -> Iterator[str]:
    """With a final slash each, and the path itself among them."""
    path = posixpath.join(posixpath.normpath(path), "")
    return (path[: at + 1] for at, letter in enumerate(path) if letter == "/")


def _describe(volume: Volume, path: str, enters_link: bool) -> dict[str, Any]:
    """Listings show a link to a directory as a "link", so that no walk goes round in circles."""
    status = volume.stat(path, follow_symlinks=False)
    link: dict[str, Any] = {"islink": stat.S_ISLNK(status.st_mode)}
    if link["islink"]:
        link["destination"] = volume.readlink(path)
        target = volume.stat(path) if volume.exists(path) else status
        status = target if enters_link or not stat.S_ISDIR(target.st_mode) else status
    types = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
    return link | {
        "name": path,
        "size": 0 if stat.S_ISDIR(status.st_mode) else status.st_size,
        "type": types.get(stat.S_IFMT(status.st_mode), "other"),
        "mtime": status.st_mtime,
        "created": status.st_ctime,
        "mode": status.st_mode,
        "uid": status.st_uid,
        "gid": status.st_gid,
        "ino": status.st_ino,
        "nlink": status.st_nlink,
    }


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, _ABSENT):
        raise error


def _staged(volume: Volume, path: str, mode: str) -> Any:
    """A file of a transaction, which has another name until it is committed."""
    if "x" in mode and volume.exists(path, follow_symlinks=False):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
    temporary = posixpath.join(posixpath.dirname(path), f".{uuid.uuid4().hex}.part")
    file: Any = volume.open(temporary, "x+b")
    if "a" in mode and volume.exists(path):
        with volume.open(path, "rb") as old:
            shutil.copyfileobj(old, file)

    def commit() -> None:
        file.close()
        volume.rename(temporary, path)

    def discard() -> None:
        file.close()
        volume.remove(temporary)

    file.commit, file.discard = commit, discard
    return file
