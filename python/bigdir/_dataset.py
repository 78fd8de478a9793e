from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, SupportsIndex

from . import _native
from ._loader import WINDOW_BYTES, Loader
from ._options import absolute_location, as_list, mount_options

if TYPE_CHECKING:
    from _typeshed import StrOrBytesPath


class Dataset:
    """The files below a directory, as samples with a length and an index.

    A sample is `(path, data)`, or `transform(path, data)`. Only files whose last name matches
    `pattern` count, if one or several are given. `options` are those of a read-only `Volume`.

    It sees one state of the volume throughout, and so does each process that gets it by fork or by
    pickle. To PyTorch it is a map-style data set, and `shuffled` gives an iterable one.
    """

    def __init__(
        self,
        location: StrOrBytesPath,
        path: StrOrBytesPath = "",
        *,
        pattern: str | Iterable[str] = (),
        transform: Callable[[str, bytes], Any] | None = None,
        **options: Any,
    ) -> None:
        self.location = absolute_location(location)
        self.path = os.fsdecode(path)
        self.transform = transform
        self._patterns = as_list(pattern)
        self._options = mount_options(**options)
        self._open(b"")

    def _open(self, state: bytes) -> None:
        self._native = _native.Dataset(
            self.location, self.path, self._patterns, state, self._options
        )
        self._read = self._native.reader()

    def __len__(self) -> int:
        return self._native.size()

    def __getitem__(self, index: SupportsIndex) -> Any:
        if self.transform is None:
            return self._read(index)
        return self.transform(*self._read(index))

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        """Several samples. Slow storage is asked for many at once. A DataLoader calls this."""
        if type(self).__getitem__ is not Dataset.__getitem__:
            return [self[index] for index in indices]
        samples = self._native.read_many(indices)
        return samples if self.transform is None else [self.transform(*one) for one in samples]

    def __iter__(self) -> Iterator[Any]:
        """Every sample, in order of index."""
        if type(self).__getitem__ is not Dataset.__getitem__:
            return (self[index] for index in range(len(self)))
        return Loader(self, shuffle=False, rank=0, world_size=1).share(0, 1)

    def shuffled(
        self,
        seed: int = 0,
        *,
        batch_size: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = False,
        window: int = WINDOW_BYTES,
    ) -> Loader:
        """This rank's share of each epoch, in an order that is read in large ranges."""
        if type(self).__getitem__ is not Dataset.__getitem__:
            raise TypeError("a loader does not call __getitem__; give the data set a transform")
        return Loader(
            self,
            seed=seed,
            batch_size=batch_size,
            rank=rank,
            world_size=world_size,
            drop_last=drop_last,
            window=window,
        )

    def close(self) -> None:
        self._native.close()

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": self._native.state(), "_read": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(state["_native"])

    def __repr__(self) -> str:
        return f"<bigdir.Dataset {self.location}:/{self.path.lstrip('/')}, {len(self)} samples>"
