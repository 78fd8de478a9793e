import functools
import io
import multiprocessing
import os
import pickle
import random
import stat
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

import bigdir

EXAMPLE = Path(__file__).parents[3] / "examples" / "dataset.py"


def check_samples(volume):
    assert volume.read_many(map(str, range(100))) == [b"%d" % i for i in range(100)]


class VolumeTest(unittest.TestCase):
    def setUp(self):
        self.addCleanup(os.umask, os.umask(0o022))
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.path = Path(scratch.name) / "v.bigdir"
        self.volume = bigdir.Volume(self.path, create=True)
        self.addCleanup(self.volume.close)

    def test_any_name_and_any_buffer_come_back(self):
        self.volume.write_bytes(b"latin\xe9", bytearray(b"1"))
        self.volume.write_bytes(Path("é"), memoryview(b"22"))
        self.volume.mkdir("d")
        entries = {entry.name: entry for entry in self.volume.scandir()}
        self.assertEqual(set(entries), {os.fsdecode(b"latin\xe9"), "é", "d"})
        self.assertTrue(entries["d"].is_dir() and entries["é"].is_file())
        self.assertEqual(self.volume.read_bytes(entries[os.fsdecode(b"latin\xe9")]), b"1")
        status = entries["é"].stat()
        self.assertEqual((status.st_size, status.st_mode), (2, stat.S_IFREG | 0o644))
        self.assertAlmostEqual(status.st_mtime, time.time(), delta=600)
        self.assertEqual(status.st_mtime_ns // 10**9, status[stat.ST_MTIME])

    def test_write_many_copies_a_buffer_that_is_reused(self):
        def files():
            buffer = bytearray(1)
            for i in range(600):
                buffer[0] = i % 256
                yield str(i), buffer

        self.volume.write_many(files())
        self.assertEqual(self.volume.count(), 600)
        self.assertEqual(len(list(self.volume.scandir("/"))), 600)
        expected = [bytes([i % 256]) for i in range(600)]
        self.assertEqual(self.volume.read_many(map(str, range(600))), expected)

    def test_failures_are_the_usual_exceptions(self):
        self.volume.makedirs("d/e")
        self.volume.write_bytes("f", b"")
        with self.assertRaises(FileNotFoundError) as caught:
            self.volume.read_many(["f", "d/missing"])
        self.assertEqual(str(caught.exception), "[Errno 2] No such file or directory: 'd/missing'")
        self.assertRaises(IsADirectoryError, self.volume.read_bytes, "d")
        self.assertRaises(NotADirectoryError, self.volume.scandir, "f")
        self.assertRaises(FileExistsError, self.volume.open, "f", "x")
        self.assertRaises(FileNotFoundError, bigdir.Volume, self.path.with_name("missing"))
        self.assertRaises(ValueError, self.volume.open, "f", "rw")
        self.assertRaises(TypeError, self.volume.read_many, "f")
        self.assertRaises(TypeError, self.volume.write_bytes, "f", "text")
        self.assertRaises(TypeError, pickle.dumps, self.volume)
        self.volume.rmtree("d")
        self.assertRaises(FileNotFoundError, self.volume.stat, "d/e")

    def test_files_behave_as_those_of_the_host(self):
        def use(opener, path):
            with opener(path, "w", encoding="utf-8") as file:
                file.write("één\ntwee\n")
            with opener(path, "ab") as file:
                seen = [file.tell(), file.write(b"x" * 200_000)]
            with opener(path, "r+b") as file:
                seen += [file.readline(), file.write(b"T"), file.seek(-5, io.SEEK_END)]
                seen += [file.truncate(), file.seek(4), file.read()]
            with opener(path, encoding="utf-8") as file:
                self.assertRaises(io.UnsupportedOperation, file.write, "no")
                return seen + list(file)

        self.assertEqual(use(self.volume.open, "file"), use(open, self.path.with_name("file")))

    def test_any_series_of_calls_on_a_file_gives_what_the_host_gives(self):
        def use(opener, path, mode):
            chance = random.Random(mode)
            seen = []
            with opener(path, mode) as file:
                calls = [
                    lambda: file.write(b"line\n" * chance.choice([0, 1, 3, 20_000])),
                    lambda: file.read(chance.randrange(20)),
                    lambda: file.readline(),
                    lambda: file.readinto(bytearray(7)),
                    lambda: file.seek(chance.randrange(100)),
                    lambda: file.seek(0, io.SEEK_END),
                    lambda: file.truncate(chance.randrange(200)),
                    lambda: file.tell(),
                ]
                for _ in range(500):
                    seen.append(chance.choice(calls)())
                file.seek(0)
                return [*seen, file.read()]

        unbuffered = functools.partial(open, buffering=0)
        for mode in ["w+b", "r+b"]:
            expected = use(unbuffered, self.path.with_name("file"), mode)
            self.assertEqual(use(self.volume.open, "file", mode), expected)

    def test_a_file_that_outlives_its_volume_is_stored_and_then_refuses_writes(self):
        file = self.volume.open("log", "w")
        file.write("hello")
        self.volume.close()
        self.assertRaises(OSError, file.write, "more")
        file.close()
        self.assertRaises(ValueError, file.write, "more")
        self.assertEqual(bigdir.Volume(self.path).read_bytes("log"), b"hello")

    def test_a_snapshot_is_read_beside_the_writer_and_in_workers(self):
        self.volume.write_bytes("f", b"old")
        self.volume.close()
        subprocess.run([os.environ["BIGDIR"], "snapshot", "create", self.path, "s"], check=True)
        with bigdir.Volume(self.path, writable=True) as writer:
            writer.write_bytes("f", b"new")
            writer.sync()
            snapshot = pickle.loads(pickle.dumps(bigdir.Volume(self.path, snapshot="s")))
            self.assertEqual(snapshot.read_bytes("f"), b"old")
        self.assertRaises(FileNotFoundError, bigdir.Volume, self.path, snapshot="other")

    def test_workers_read_while_the_parent_does(self):
        self.volume.write_many((str(i), b"%d" % i) for i in range(100))
        self.volume.close()
        done = threading.Event()

        def keep_reading():
            while not done.is_set():
                check_samples(volume)

        with bigdir.Volume(self.path) as volume:
            reader = threading.Thread(target=keep_reading)
            reader.start()
            try:
                for method in ["fork"] * 10 + ["spawn"]:
                    context = multiprocessing.get_context(method)
                    worker = context.Process(target=check_samples, args=(volume,), daemon=True)
                    worker.start()
                    worker.join(60)
                    self.assertEqual(worker.exitcode, 0)
            finally:
                done.set()
                reader.join()

    def test_other_threads_run_while_it_waits(self):
        # Opening waits for a writer to close, which this thread can do only if it gets the GIL.
        threading.Timer(0.2, self.volume.close).start()
        with bigdir.Volume(self.path) as volume:
            self.assertEqual(volume.count(), 0)

    def test_changes_are_stored_at_exit_without_a_close(self):
        self.volume.close()
        script = (
            "import bigdir, ctypes, sys; v = bigdir.Volume(sys.argv[1], writable=True);"
            "ctypes.pythonapi.Py_IncRef(ctypes.py_object(v)); v.write_bytes('f', b'kept')"
        )
        subprocess.run([sys.executable, "-c", script, self.path], check=True)
        with bigdir.Volume(self.path) as volume:
            self.assertEqual(volume.read_bytes("f"), b"kept")

    def test_the_example_runs(self):
        output = subprocess.check_output([sys.executable, EXAMPLE, self.path.with_name("example")])
        self.assertEqual(output, b"1000 samples, 11000 bytes\n")
