"""Epochs of a data set. PyTorch is used only if the program has imported it."""

from __future__ import annotations

import operator
import os
import sys
from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    from ._dataset import Dataset

WINDOW_BYTES = 128 * 2**20


class Loader:
    """One rank's share of an epoch. Together the ranks get each sample exactly once.

    Each iteration is the epoch that `set_epoch` has named. Under a DataLoader its workers divide
    the share; give both the same `batch_size`, so that only the last batch is short.

    `rank` and `world_size` default to those of `torch.distributed`, or else to $RANK and
    $WORLD_SIZE. The shares differ by at most one sample, and with `drop_last` they are equal.
    About `window` bytes are shuffled together, and each worker holds twice that.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        shuffle: bool = True,
        seed: int = 0,
        batch_size: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        drop_last: bool = False,
        window: int = WINDOW_BYTES,
    ) -> None:
        if rank is None or world_size is None:
            usual_rank, usual_size = _place_in_job()
            rank = usual_rank if rank is None else rank
            world_size = usual_size if world_size is None else world_size
        self.dataset = dataset
        self._knows_batch_size = batch_size is not None
        self._order: dict[str, Any] = {
            "shuffle": bool(shuffle),
            "seed": operator.index(seed) % 2**64,
            "rank": _at_least(0, rank=rank),
            "ranks": _at_least(rank + 1, world_size=world_size),
            "drop_last": bool(drop_last),
            "batch_size": _at_least(1, batch_size=1 if batch_size is None else batch_size),
            "window": _at_least(1, window=window),
        }
        self._schedule = _Schedule()
        if torch_data := sys.modules.get("torch.utils.data"):
            torch_data.IterableDataset.register(Loader)

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Choose the epoch. To resume one, `start` is how many samples this rank has had of it.

        The order then goes on exactly, if all else is as it was, the number of workers too.
        """
        if _at_least(0, start=start) > len(self):
            raise ValueError(f"start is {start}, but this rank has only {len(self)} samples")
        self._schedule.values[:] = _at_least(0, epoch=epoch), start

    def __len__(self) -> int:
        each, left_over = divmod(len(self.dataset), int(self._order["ranks"]))
        return each + bool(self._order["rank"] < left_over and not self._order["drop_last"])

    def __iter__(self) -> Samples:
        torch_data = sys.modules.get("torch.utils.data")
        worker = torch_data.get_worker_info() if torch_data else None
        return self.share(worker.id, worker.num_workers) if worker else self.share(0, 1)

    def share(self, worker: int, workers: int) -> Samples:
        """One worker's part, for workers that deliver a batch each in turn, the first first."""
        _at_least(_at_least(0, worker=worker) + 1, workers=workers)
        epoch, start = self._schedule.values
        batch_size = self._order["batch_size"]
        if start > 0 and workers > 1:
            is_finished = start == len(self)
            if not is_finished and (start % batch_size or not self._knows_batch_size):
                raise ValueError("workers resume only with a batch_size, after a whole batch")
            batches = -(-start // batch_size)
            # The first worker takes the place of the one whose turn it was.
            worker = (worker + batches) % workers
            had = len(range(worker, batches, workers)) * batch_size
            start = had - (-start % batch_size if worker == (batches - 1) % workers else 0)
        order = self._order | {"epoch": epoch, "worker": worker, "workers": workers}
        return Samples(self.dataset, order, start)


class Samples:
    """One worker's iterator. After a sample has raised an error, it can go on with the next."""

    def __init__(self, dataset: Dataset, order: dict[str, Any], start: int) -> None:
        self._dataset = dataset
        self._order = order
        self._native = _native.Loader(dataset._native, **order, start=start)

    def __iter__(self) -> Samples:
        return self

    def __next__(self) -> Any:
        sample = self._native.next()
        if sample is None:
            raise StopIteration
        transform = self._dataset.transform
        return sample if transform is None else transform(*sample)

    def __length_hint__(self) -> int:
        return self._native.size() - self._native.position()

    def state_dict(self) -> dict[str, Any]:
        """Where it is, in plain numbers. torchdata's StatefulDataLoader calls this."""
        return self._order | {"samples": len(self._dataset), "start": self._native.position()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from there. ValueError if that was another share, or another data set."""
        for name, value in self.state_dict().items():
            if name not in ("epoch", "start") and state[name] != value:
                raise ValueError(f"the state was saved with {name}={state[name]}, not {value}")
        self._order = self._order | {"epoch": state["epoch"]}
        self._native = _native.Loader(self._dataset._native, **self._order, start=state["start"])


class _Schedule:
    """The epoch and the start. Workers share them, since they may persist between epochs."""

    def __init__(self, epoch: int = 0, start: int = 0) -> None:
        from multiprocessing.sharedctypes import RawArray  # It is slow to import.

        self.values = RawArray("Q", (epoch, start))

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.context import get_spawning_popen

        if get_spawning_popen() is None:
            return _Schedule, tuple(self.values)
        return _Schedule, (), vars(self)


def _place_in_job() -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1


def _at_least(least: int, **argument: int) -> int:
    [(name, value)] = argument.items()
    if not least <= operator.index(value) < 2**63:
        raise ValueError(f"{name} must be from {least} to 2**63 - 1, not {value}")
    return operator.index(value)
