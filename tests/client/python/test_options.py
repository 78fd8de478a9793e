"""Each option reaches the volume, from a Volume and from a Dataset."""

import errno
import pickle
import random
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bigdir
from bucket import Bucket


class OptionsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.location = self.scratch / "v"

    def assert_errno(self, code: int, call, *arguments, **options) -> None:
        with self.assertRaises(OSError) as caught:
            call(*arguments, **options)
        self.assertEqual(caught.exception.errno, code, caught.exception)

    def test_a_passphrase_encrypts_and_a_key_file_is_pickled_by_name(self) -> None:
        self.assert_errno(errno.ENOKEY, bigdir.Volume, self.location, create=True, encrypt=True)
        with bigdir.Volume(self.location, create=True, passphrase="open sesame") as volume:
            volume.write_bytes("name", b"very private")
        self.assertNotIn(b"very private", self.location.read_bytes())
        self.assert_errno(errno.ENOKEY, bigdir.Volume, self.location)
        with bigdir.Volume(self.location, passphrase=b"open sesame") as volume:
            self.assertRaisesRegex(TypeError, "key_file", pickle.dumps, volume)

        key_file = self.scratch / "key"
        key_file.write_text("open sesame")
        key_file.chmod(0o600)
        with bigdir.Dataset(self.location, key_file=key_file) as dataset:
            pickled = pickle.dumps(dataset)
        self.assertNotIn(b"sesame", pickled)
        self.assertEqual(list(pickle.loads(pickled)), [("name", b"very private")])

    def test_the_bytes_of_a_key_file_serve_as_a_passphrase(self) -> None:
        key, key_file = b"\0" + b"\xff" * 32 + b"\n", self.scratch / "key"
        key_file.write_bytes(key)
        with bigdir.Volume(self.location, create=True, passphrase=key) as volume:
            volume.write_bytes("name", b"private")
        with bigdir.Volume(self.location, key_file=key_file) as volume:
            self.assertEqual(volume.read_bytes("name"), b"private")

    def test_a_disk_cache_spares_the_bucket(self) -> None:
        bucket, data = Bucket(self), random.Random(0).randbytes(2**20)
        with bigdir.Volume("s3://bucket/v", create=True) as volume:
            volume.write_bytes("f", data)
        options = {"cache": self.scratch / "cache", "cache_size": "64M"}
        with bigdir.Volume("s3://bucket/v", **options) as volume:
            self.assertEqual(volume.read_bytes("f"), data)
        bucket.sent.clear()
        with bigdir.Dataset("s3://bucket/v", **options) as dataset:
            self.assertEqual(list(dataset.shuffled(rank=0, world_size=1)), [("f", data)])
        self.assertLess(sum(bucket.sent), len(data) / 8)

    def test_a_writer_waits_for_its_turn(self) -> None:
        with bigdir.Volume(self.location, create=True) as first, ThreadPoolExecutor() as pool:
            second = pool.submit(bigdir.Volume, self.location, writable=True, wait=200)
            self.assert_errno(errno.EBUSY, bigdir.Volume, self.location, writable=True, wait=0)
            first.mkdir("first")
            first.close()
            with second.result() as volume:
                self.assertEqual(volume.listdir(), ["first"])

    def test_a_bad_option_is_named(self) -> None:
        with self.assertRaisesRegex(OSError, "unheard_of"):
            bigdir.Volume(self.location, create=True, options="unheard_of")
        with self.assertRaisesRegex(TypeError, "writable"):
            bigdir.Dataset(self.location, writable=True)
        self.assertFalse(self.location.exists())
