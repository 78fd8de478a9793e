"""Runs the commands of docs/guides as they stand, and looks at what they have done."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
sys.path += [str(SOURCE / "tests/client/python"), str(SOURCE / "tests/support")]
from bucket import Bucket  # noqa: E402
from mount_namespace import enter_mount_namespace  # noqa: E402


class Guide(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.bucket = Bucket(self)
        (self.home / "bin").mkdir()
        (self.home / "bin/bigdir").symlink_to(os.environ["BIGDIR"])
        self.command("python", f'exec {shlex.quote(sys.executable)} "$@"')
        self.command("date", "echo 2030-01-31")  # A test may cross midnight.
        self.settings = {"HOME": str(self.home), "PATH": f"{self.home}/bin:{os.environ['PATH']}"}

    def command(self, name: str, script: str) -> None:
        self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def write(self, name: str, text: str) -> Path:
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)
        return self.home / name

    def lines(self, name: str) -> list[str]:
        return (self.home / name).read_text().splitlines()

    def shell(self, script: str) -> str:
        words = ["bash", "-euo", "pipefail", "-c", script]
        where = {"cwd": self.home, "env": os.environ | self.settings}
        done = subprocess.run(words, capture_output=True, text=True, **where)
        self.assertEqual(done.returncode, 0, f"\n{script}\n{done.stdout}{done.stderr}")
        return done.stdout

    def follow(self, guide: str, mountpoint: str) -> None:
        """A block of Python is saved under the name in its first line."""
        self.addCleanup(self.shell, f"bigdir umount {mountpoint} || ! mountpoint -q {mountpoint}")
        text = (SOURCE / "docs/guides" / guide).read_text()
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
            if language == "python":
                self.write(block.split()[1], block)
            else:
                self.shell(block)


# It fails if a module has to be compiled.
JOB = """
import importlib.machinery, sys

def refuse(loader, data, path, *others, **options):
    sys.exit(f"{path} has no valid .pyc")

importlib.machinery.SourceFileLoader.source_to_code = refuse
import argparse, asyncio, json
with open("jobs.log", "a") as log:
    print(json.__file__, file=log)
"""


class Environment(Guide):
    def test_jobs_compile_nothing(self) -> None:
        if not shutil.which("micromamba") and os.environ.get("CI") != "true":
            self.skipTest("it takes micromamba")
        # The real home has micromamba's settings, and the packages that ./dev has fetched.
        real = f"HOME={shlex.quote(str(Path.home()))} exec {shutil.which('micromamba')}"
        self.command("micromamba", f'{real} "$@" --override-channels -c conda-forge')
        self.settings |= {"MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY": "false"}
        self.write("environment.yml", "dependencies: [python>=3.12]\n")
        self.write("job.py", JOB)
        self.follow("environment.md", "soft")

        jobs = self.lines("jobs.log")
        self.assertEqual([job.startswith(f"{self.home}/soft/env/") for job in jobs], [True, True])
        self.assertTrue(any(line.endswith("/packaging") for line in self.lines("changes.txt")))
        snapshots = json.loads(self.shell("bigdir snapshot list soft.bigdir --json"))
        self.assertEqual([one["name"] for one in snapshots], ["v2"])
        self.assertEqual(os.listdir(self.home / "soft"), [])


class Training(Guide):
    def test_each_epoch_has_each_sample_once(self) -> None:
        names = [f"{kind}/{number}.jpg" for kind in ("cat", "dog") for number in range(50)]
        for name in names:
            self.write(f"images/{name}", name * 100)
        self.shell("tar -C images -cf images.tar .")
        self.write("more/cat/new.jpg", "new")
        self.follow("training.md", "data")

        log = [line.split() for line in self.lines("train.log")]
        epochs = [[(path, size) for at, path, size in log if at == epoch] for epoch in "01"]
        for epoch in epochs:
            self.assertCountEqual(epoch, [(f"train/{name}", f"{len(name)}00") for name in names])
        self.assertNotEqual(*epochs)
        self.shell("diff -r cats images/cat")
        self.assertIn("+\t/train/cat/new.jpg", self.lines("changes.txt"))


class Mail(Guide):
    def test_what_was_expired_or_lost_comes_back(self) -> None:
        self.write("maildirs/ada/cur/kept", "Subject: kept\n")
        os.utime(self.write("maildirs/ada/.Trash/cur/old", "Subject: old\n"), (0, 0))
        self.follow("mail.md", "mail")

        self.assertIn("restored.bigdir", self.shell("bigdir status mail"))
        self.shell("diff -r maildirs mail")
        self.assertIn("2030-01-31", self.shell("bigdir snapshot list mail"))
        self.assertIn("mail/ada", self.shell("bigdir quota list mail"))
        self.shell("bigdir copy --update mail s3://bucket/mail-backup")
        self.assertEqual(
            self.shell("bigdir find mail.bigdir:/ada -name old"),
            "mail.bigdir:/ada/.Restored/cur/old\n",
        )


if __name__ == "__main__":
    if os.getuid() == 0:  # Others follow the guides as they are, with fusermount3.
        enter_mount_namespace()
    unittest.main()
