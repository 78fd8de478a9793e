"""However a program ends, forks or orders its closes, what it wrote is stored, or it is told."""

import os
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import bigdir

PRELUDE = """
import atexit, gc, multiprocessing, os, pathlib, resource, signal, sys, threading, time
atexit.register(lambda: last_words())  # Before the import, so that it runs after any of bigdir's.
last_words = lambda: None
import bigdir

def write():
    global volume, file
    volume = bigdir.Volume("v", create=True, timeout=0.1)
    volume.write_bytes("whole", b"kept")
    file = volume.open("open", "a")
    file.write("kept")

def in_daemon_thread(work):
    started = threading.Event()
    threading.Thread(target=work, args=(started,), daemon=True).start()
    started.wait()

def in_child(method):
    child = multiprocessing.get_context(method).Process(target=write)
    child.start()
    child.join()
    sys.exit(child.exitcode)

def fail_the_host():
    volume.sync()
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    file.write("doomed")

if __name__ == "__main__":
    exec(sys.argv[1])
"""


class ProcessTest(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.directory / "main.py").write_text(PRELUDE)

    def run_program(self, code: str) -> subprocess.CompletedProcess[str]:
        (self.directory / "v").unlink(missing_ok=True)
        command = [sys.executable, "-B", "main.py", code]
        return subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, timeout=100
        )

    def stored(self, *paths: str) -> list[bytes]:
        with bigdir.Volume(self.directory / "v") as volume:
            return volume.read_many(paths)

    def test_every_quiet_ending_stores_everything_once(self) -> None:
        for code in [
            "write()",
            "write(); sys.exit()",
            "write(); os._exit(0)",
            "write(); os.execlp('true', 'true')",
            "write(); volume.close(); file.close()",
            "write(); del volume; gc.collect(); file.close()",
            "write(); file.cycle = file; del volume, file; gc.collect()",
            "last_words = write",
            "in_child('fork')",
            "in_child('spawn')",
            "write(); os.wait() if os.fork() else sys.exit()",
            "def hold(started):\n write(); mine = file; started.set(); time.sleep(99)\n"
            "in_daemon_thread(hold)",
        ]:
            with self.subTest(code):
                ended = self.run_program(code)
                self.assertEqual((ended.returncode, ended.stderr), (0, ""))
                self.assertEqual(self.stored("whole", "open"), [b"kept", b"kept"])

    def test_an_ending_by_ctrl_c_stores_everything(self) -> None:
        leak = "import ctypes; ctypes.pythonapi.Py_IncRef(ctypes.py_object(file))"
        ended = self.run_program(f"write(); {leak}; raise KeyboardInterrupt")
        self.assertEqual(ended.returncode, -signal.SIGINT)
        self.assertEqual(self.stored("whole", "open"), [b"kept", b"kept"])

    def test_sync_covers_open_files(self) -> None:
        ended = self.run_program("write(); volume.sync(); os.kill(os.getpid(), signal.SIGKILL)")
        self.assertEqual(ended.returncode, -signal.SIGKILL)
        self.assertEqual(self.stored("open"), [b"kept"])

    def test_a_loss_at_the_end_is_told_and_fails_the_process(self) -> None:
        for ending in ["pass", "os._exit(0)", "del volume, file"]:
            with self.subTest(ending):
                ended = self.run_program(f"write(); fail_the_host(); {ending}")
                self.assertEqual(ended.returncode, os.EX_IOERR)
                self.assertIn("the last changes may not be stored", ended.stderr)

    def test_daemon_threads_may_be_in_the_library_at_the_end(self) -> None:
        ended = self.run_program("""
write()
def forever(call):
    def work(started):
        while True:
            call()
            started.set()
    in_daemon_thread(work)
def slow_paths():
    time.sleep(0.001)
    yield pathlib.Path("whole")
forever(lambda: volume.read_bytes("whole"))
forever(lambda: volume.read_many(slow_paths()))
forever(lambda: list(volume.scandir()))
forever(lambda: volume.open("whole").read())
forever(lambda: (file.write("."), os.write(1, b".")))""")
        self.assertEqual((ended.returncode, ended.stderr), (0, ""))
        self.assertTrue(self.stored("open")[0].startswith(b"kept" + ended.stdout.encode()))

    def test_a_child_is_refused_the_files_that_its_parent_writes(self) -> None:
        ended = self.run_program("""
write()
if os.fork() == 0:
    try:
        file.write("child")
    except OSError as error:
        print(error.strerror)
else:
    os.wait()""")
        self.assertIn("not inherited by fork", ended.stdout)
        self.assertEqual(self.stored("open"), [b"kept"])
