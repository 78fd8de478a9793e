"""What the library does when the storage is far away, failing, or changed by another."""

import errno
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import unittest
from collections.abc import Callable

import bigdir
from bucket import Bucket, Reply, refusal

URL = "s3://bucket/v"
FILES = 2000


def contents(name: int | str) -> bytes:
    return random.Random(int(name)).randbytes(3000)


def run(*words: str) -> None:
    subprocess.run([os.environ["BIGDIR"], *words], check=True, stdout=subprocess.DEVNULL)


class BucketTest(unittest.TestCase):
    def setUp(self) -> None:
        self.bucket = Bucket(self)
        with bigdir.Volume(URL, create=True) as volume:
            volume.write_many((str(i), contents(i)) for i in range(FILES))
        self.scattered = [str(i) for i in range(0, FILES, 50)][::-1]

    def begin_outage(self, on_first_request: Callable[[], object] = lambda: None) -> None:
        first = threading.Lock()

        def refuse(method: str, key: str) -> Reply:
            if first.acquire(blocking=False):
                on_first_request()
            return refusal(503, "SlowDown")

        self.bucket.intercept = refuse

    def end_outage(self, *ignored: object) -> None:
        self.bucket.intercept = lambda method, key: None

    def ctrl_c_in_outage(self, handler: Callable[..., object]) -> None:
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler))
        self.begin_outage(lambda: os.kill(os.getpid(), signal.SIGINT))

    def test_read_many_asks_for_many_at_once(self) -> None:
        waiting: list[str] = []
        crowded = threading.Event()

        def slow_until_crowded(method: str, key: str) -> None:
            waiting.append(key)
            if len(waiting) >= 12:
                crowded.set()
            # The longer the first waits, the more threads are started.
            crowded.wait(0.1 if len(waiting) == 1 else 5)
            waiting.pop()

        with bigdir.Volume(URL) as volume:
            self.bucket.intercept = slow_until_crowded
            self.assertEqual(volume.read_many(self.scattered), list(map(contents, self.scattered)))
        self.assertTrue(crowded.is_set())

    def test_read_many_raises_the_first_failure_in_order(self) -> None:
        with bigdir.Volume(URL) as volume, self.assertRaises(FileNotFoundError) as caught:
            self.bucket.intercept = lambda method, key: time.sleep(0.01)
            volume.read_many([*self.scattered, "first", *self.scattered, "0/second"])
        self.assertEqual(caught.exception.filename, "first")

    def test_ctrl_c_ends_a_read_and_the_volume_goes_on(self) -> None:
        with bigdir.Volume(URL, timeout=3600) as volume:
            self.ctrl_c_in_outage(signal.default_int_handler)
            self.assertRaises(KeyboardInterrupt, volume.read_many, self.scattered)
            self.end_outage()
            self.assertEqual(volume.read_many(self.scattered), list(map(contents, self.scattered)))

    def test_a_call_goes_on_after_a_handler_that_raises_nothing(self) -> None:
        def handler(*ignored: object) -> None:
            self.end_outage()
            seen.append(volume.read_bytes("500"))

        seen: list[bytes] = []
        with bigdir.Volume(URL, timeout=3600) as volume:
            self.ctrl_c_in_outage(handler)
            self.assertEqual(volume.read_bytes("1000"), contents(1000))
        self.assertEqual(seen, [contents(500)])

    def test_a_close_that_ctrl_c_ends_has_lost_nothing(self) -> None:
        volume = bigdir.Volume(URL, writable=True, timeout=3600)
        volume.write_bytes("new", b"kept")
        self.ctrl_c_in_outage(signal.default_int_handler)
        self.assertRaises(KeyboardInterrupt, volume.close)
        self.end_outage()
        volume.close()
        self.assertEqual(bigdir.Volume(URL).read_bytes("new"), b"kept")

    def test_a_timeout_is_raised_as_one_also_in_a_worker(self) -> None:
        with pickle.loads(pickle.dumps(bigdir.Volume(URL, timeout=0.2))) as volume:
            self.begin_outage()
            self.assertRaises(TimeoutError, volume.read_many, self.scattered)
            self.assertRaises(TimeoutError, bigdir.Volume, URL, create=True, timeout=0.2)

    def test_a_lost_segment_is_no_missing_file(self) -> None:
        def lose_segments(method: str, key: str) -> Reply | None:
            return None if key.endswith(".root") else refusal(404, "NoSuchKey")

        with bigdir.Volume(URL) as volume:
            file = volume.open("1000", "rb")
            self.bucket.intercept = lose_segments
            for call in (file.read, lambda: volume.read_many(self.scattered)):
                with self.assertRaises(OSError) as caught:
                    call()
                self.assertIn(caught.exception.errno, (errno.ESTALE, errno.EIO))

    def test_a_segment_that_was_cleaned_away_is_read_from_the_newer_state(self) -> None:
        def clean_first(method: str, key: str) -> None:
            if key == largest and first.acquire(blocking=False):
                run("find", f"{URL}:/", "-name", "*[1-9]", "-delete")
                for _ in range(2):
                    run("compact", "-o", "grace=0", URL)
                cleaned.set()

        first, cleaned = threading.Lock(), threading.Event()
        largest = max(self.bucket.objects, key=lambda key: len(self.bucket.objects[key]))
        with bigdir.Volume(URL) as volume:
            self.bucket.intercept = clean_first
            self.assertEqual(volume.read_many(self.scattered), list(map(contents, self.scattered)))
            self.assertTrue(cleaned.wait(60))
        self.assertNotIn(largest, self.bucket.objects)

    def test_an_exit_from_c_code_stores_what_was_written(self) -> None:
        script = f"""
import bigdir, ctypes
volume = bigdir.Volume({URL!r}, writable=True)
file = volume.open("new", "w")
file.write("kept")
ctypes.CDLL(None).exit(0)"""
        subprocess.run([sys.executable, "-c", script], check=True)
        self.assertEqual(bigdir.Volume(URL).read_bytes("new"), b"kept")
