import errno
import itertools
import multiprocessing
import os
import pickle
import random
import subprocess
import sys
import tempfile
import types
import threading
import unittest
from abc import ABC
from unittest import mock

import bigdir
from bucket import Bucket, refusal

FILES = 203


def label(path: str, data: bytes) -> int:
    return int(data)


def serve_epochs(loader: bigdir.Loader, connection) -> None:
    """A worker that persists."""
    while connection.recv():
        connection.send(list(loader))


def batches_of(loader: bigdir.Loader, workers: int, size: int) -> list[list[int]]:
    """As a DataLoader takes them from its workers."""
    shares = [list(loader.share(worker, workers)) for worker in range(workers)]
    turns = (share[at : at + size] for at in range(0, FILES, size) for share in shares)
    return [batch for batch in turns if batch]


class DatasetTest(unittest.TestCase):
    def setUp(self) -> None:
        self.enterContext(mock.patch.dict(os.environ, RANK="0", WORLD_SIZE="1"))
        self.location = self.enterContext(tempfile.TemporaryDirectory()) + "/v"
        with bigdir.Volume(self.location, create=True) as volume:
            volume.mkdir("train")
            volume.write_many((f"train/{i}.txt", b"%d" % i) for i in range(FILES))
        self.dataset = self.enterContext(bigdir.Dataset(self.location, "train", transform=label))

    def test_it_is_a_sequence(self) -> None:
        self.assertEqual(
            (len(self.dataset), self.dataset[5], self.dataset[-1]), (FILES, 5, FILES - 1)
        )
        self.assertEqual(list(self.dataset), list(range(FILES)))
        self.assertEqual(self.dataset.__getitems__([7, -FILES, 7]), [7, 0, 7])
        for index, error in [(FILES, IndexError), (-(2**70), IndexError), ("0", TypeError)]:
            self.assertRaises(error, self.dataset.__getitem__, index)
        with bigdir.Dataset(os.fsencode(self.location), pattern="19?.txt") as some:
            self.assertEqual((len(some), some[1]), (10, ("train/191.txt", b"191")))
        self.assertRaises(OSError, some.__getitem__, 0)
        self.assertRaises(FileNotFoundError, bigdir.Dataset, self.location, "missing")

    def test_a_subclass_is_read_through_its_own_method_or_refused(self) -> None:
        class Sizes(bigdir.Dataset):
            def __getitem__(self, index):
                return len(super().__getitem__(index)[1])

        with Sizes(self.location) as sizes:
            self.assertEqual(sizes.__getitems__([1, 100]), [1, 3])
            self.assertEqual(next(iter(sizes)), 1)
            self.assertRaisesRegex(TypeError, "transform", sizes.shuffled)

    def test_a_writer_of_the_file_changes_nothing_for_it(self) -> None:
        with bigdir.Volume(self.location, writable=True) as volume:
            volume.remove("train/0.txt")
            volume.write_bytes("train/1.txt", b"-1")
        with pickle.loads(pickle.dumps(self.dataset)) as copy:
            for dataset in (self.dataset, copy):
                self.assertEqual(list(dataset), list(range(FILES)))

    def test_ranks_share_each_epoch(self) -> None:
        orders = []
        for epoch in (0, 1, 0):
            orders.append([])
            for rank in range(3):
                os.environ.update(RANK=str(rank), WORLD_SIZE="3")
                loader = self.dataset.shuffled(seed=-1, window=3000)
                loader.set_epoch(epoch)
                self.assertEqual(len(list(loader)), len(loader))
                orders[-1] += loader
            self.assertEqual(sorted(orders[-1]), list(range(FILES)))
        self.assertEqual(orders[0], orders[2])
        self.assertNotEqual(orders[0], orders[1])
        self.assertRaisesRegex(ValueError, "world_size", self.dataset.shuffled, rank=3)

    def test_workers_resume_after_any_batch(self) -> None:
        loader = self.dataset.shuffled(batch_size=10, window=3000)
        for workers in (1, 2, 4):
            loader.set_epoch(3)
            batches = batches_of(loader, workers, 10)
            self.assertEqual(list(map(len, batches)), [10] * 20 + [3])
            for done in (1, 2, 7, 20, 21):
                loader.set_epoch(3, start=min(done * 10, FILES))
                self.assertEqual(batches_of(loader, workers, 10), batches[done:])
        loader.set_epoch(3, start=15)
        self.assertRaises(ValueError, loader.share, 0, 2)
        self.assertRaises(ValueError, loader.set_epoch, 0, start=FILES + 1)

    def test_an_iterator_resumes_from_its_state(self) -> None:
        loader = self.dataset.shuffled(seed=4)
        loader.set_epoch(2)
        samples = iter(loader)
        list(itertools.islice(samples, 50))
        resumed = iter(self.dataset.shuffled(seed=4))
        resumed.load_state_dict(samples.state_dict())
        self.assertEqual(list(resumed), list(samples))
        with self.assertRaisesRegex(ValueError, "seed=4"):
            iter(self.dataset.shuffled(seed=5)).load_state_dict(samples.state_dict())

    def test_a_worker_that_persists_learns_of_each_epoch(self) -> None:
        loader = self.dataset.shuffled()
        for method in ("fork", "spawn"):
            context = multiprocessing.get_context(method)
            ours, theirs = context.Pipe()
            worker = context.Process(target=serve_epochs, args=(loader, theirs), daemon=True)
            worker.start()
            theirs.close()
            for epoch in range(2):
                loader.set_epoch(epoch)
                ours.send(True)
                self.assertEqual(ours.recv(), list(loader))
            ours.send(False)
            worker.join()
        self.assertEqual(list(pickle.loads(pickle.dumps(loader))), list(loader))

    def test_it_asks_a_torch_that_is_imported(self) -> None:
        class IterableDataset(ABC):  # noqa: B024
            pass

        worker = types.SimpleNamespace(id=1, num_workers=2)
        data = types.SimpleNamespace(
            IterableDataset=IterableDataset, get_worker_info=lambda: worker
        )
        with mock.patch.dict(sys.modules, {"torch.utils.data": data}):
            loader = self.dataset.shuffled()
            self.assertIsInstance(loader, IterableDataset)
            self.assertEqual(list(loader), list(loader.share(1, 2)))


class BucketDatasetTest(unittest.TestCase):
    URL = "s3://bucket/v"

    def setUp(self) -> None:
        self.bucket = Bucket(self)
        self.files = {str(i): random.Random(i).randbytes(10_000) for i in range(1280)}
        with bigdir.Volume(self.URL, create=True) as volume:
            volume.write_many(self.files.items())

    def test_a_rank_fetches_its_share_in_ranges_and_little_else(self) -> None:
        with bigdir.Dataset(self.URL) as dataset:
            self.bucket.sent.clear()
            samples = dict(bigdir.Loader(dataset, shuffle=False, rank=0, world_size=2))
            self.assertEqual(samples, dict(list(self.files.items())[:640]))
        self.assertLess(len(self.bucket.sent), 640 / 2)
        self.assertLess(sum(self.bucket.sent), 1.25 * 640 * 10_000)

    def test_an_epoch_goes_on_after_an_outage(self) -> None:
        with bigdir.Dataset(self.URL, timeout=2) as dataset:
            asked = threading.Event()
            self.bucket.intercept = lambda method, key: asked.set() or refusal(503, "SlowDown")
            samples, seen = dataset.shuffled(rank=0, world_size=1).share(0, 1), []
            self.assertRaises(TimeoutError, seen.extend, samples)
            # The other ranges time out too, and nobody waits for them.
            while asked.wait(2.5):
                asked.clear()
            self.bucket.intercept = lambda method, key: None
            seen.extend(samples)
        self.assertEqual(sorted(seen), sorted(self.files.items()))

    def test_every_process_sees_one_state_or_is_told_that_it_is_gone(self) -> None:
        with bigdir.Dataset(self.URL) as dataset:
            with bigdir.Volume(self.URL, writable=True) as volume:
                for name in self.files:
                    volume.remove(name)
            pickled = pickle.dumps(dataset)
            with pickle.loads(pickled) as copy:
                self.assertEqual(dict(copy), self.files)
            child = multiprocessing.get_context("fork").Process(target=lambda: dataset[700])
            child.start()
            child.join()
            self.assertEqual(child.exitcode, 0)
        for _ in range(2):
            compact = [os.environ["BIGDIR"], "compact", "-o", "grace=0", self.URL]
            subprocess.run(compact, check=True, stdout=subprocess.DEVNULL)
        with self.assertRaisesRegex(OSError, "snapshot") as caught:
            list(pickle.loads(pickled))
        self.assertEqual(caught.exception.errno, errno.ESTALE)
