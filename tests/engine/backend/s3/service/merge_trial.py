"""Jobs that clone a volume and merge into it, beside its cleaner, while all that can go wrong does.

A job adds one directory, which must be whole or absent, and whole once its merge is confirmed. The
cleaner replaces `churn` and compacts, so a clone's own `churn` is soon kept only for that clone.
"""

import contextlib
import itertools
import json
import random
import signal
import subprocess
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rig

MISHAPS = ("kill", "pause", "outage")
OPTIONS = "memory=32M,lease=1,grace=0,wait=100"
# Longer than the lease, and than the timeout of a verb that meets it.
MISHAP_SECONDS = 3
# About as many as each verb makes.
REQUESTS = {"clone": 25, "merge": 60, "compact": 30}

Files = dict[str, bytes]


def files_of(name: str) -> Files:
    chance = random.Random(name)
    sizes = [600_000, *(chance.randrange(5000) for _ in range(20))]
    return {"name": name.encode()} | {str(i): chance.randbytes(n) for i, n in enumerate(sizes)}


class MergeTrial:
    def __init__(self, bigdir: str, service: rig.Service, volume: str, directory: Path) -> None:
        self.bigdir, self.service, self.volume, self.dir = bigdir, service, volume, directory
        self.env = rig.environment(service.port, rig.WRITER_KEYS)
        self.counts: Counter[str] = Counter()
        self.counting = threading.Lock()

    def run(self, rounds: int) -> Counter[str]:
        """Fails an assertion if a promise is broken. Returns how often each thing happened."""
        self.must("create", self.volume)
        self.store("churn", self.volume, "churn")
        jobs = []
        for number in range(rounds):
            names = [f"{mishap}-{number}" for mishap in MISHAPS]
            with ThreadPoolExecutor(len(names) + 1) as pool:
                running = [pool.submit(self.job, name) for name in names]
                running.append(pool.submit(self.clean, number))
                for work in running:
                    work.result()
            jobs += names
        for name in jobs:
            assert self.load(self.volume, name) == files_of(name), f"{name} was lost"
        # Clones that were cut short have left their pins.
        for clone in json.loads(self.must("info", "--json", self.volume))["clones"]:
            self.must("clone", "-o", OPTIONS, "--release", self.volume, clone["id"])
            self.count("clones released")
        self.must("check", self.volume)
        return self.counts

    def job(self, name: str) -> None:
        mishap, chance = name.split("-")[0], random.Random(name)
        clone = f"{self.volume}/{name}"
        if not self.suffer(mishap, chance, "clone", self.volume, clone):
            clone += "-again"
            self.must("clone", "-o", OPTIONS, self.volume, clone)
        self.store(name, clone, name)
        churn = self.load(clone, "churn")
        assert churn == files_of(churn["name"].decode()), f"{name} has lost its parent's blocks"

        is_confirmed = self.suffer(mishap, chance, "merge", clone, self.volume)
        found = self.load(self.volume, name)
        assert found in ({}, files_of(name)), f"{name} is half applied"
        assert found or not is_confirmed, f"{name} was confirmed, and is missing"
        if not is_confirmed:
            self.count(
                "stopped merges that were applied" if found else "stopped merges not applied"
            )
        self.must("merge", "-o", OPTIONS, "--delete", clone, self.volume)

    def clean(self, number: int) -> None:
        self.store(f"churn-{number}", self.volume, "churn")
        self.suffer(MISHAPS[number % len(MISHAPS)], random.Random(number), "compact", self.volume)

    def suffer(self, mishap: str, chance: random.Random, verb: str, *arguments: str) -> bool:
        """Runs a verb that meets the mishap at one of its requests. Returns whether it succeeded."""
        victim, seen = chance.randrange(REQUESTS[verb]), itertools.count()
        started, in_outage = threading.Event(), threading.Event()

        def fault() -> rig.Fault:
            if next(seen) == victim:
                started.wait()
                self.count(f"{mishap}s of {verb}")
                if mishap == "outage":
                    in_outage.set()
                    threading.Timer(MISHAP_SECONDS, in_outage.clear).start()
                    return "drop_reply"
                process.send_signal(signal.SIGKILL if mishap == "kill" else signal.SIGSTOP)
                threading.Timer(MISHAP_SECONDS, process.send_signal, [signal.SIGCONT]).start()
            return "drop_request" if in_outage.is_set() else "none"

        with contextlib.closing(rig.Proxy(self.service)) as proxy:
            proxy.fault = fault
            with subprocess.Popen(
                [self.bigdir, verb, "-o", f"{OPTIONS},timeout=2", *arguments],
                env=rig.environment(proxy.port, rig.WRITER_KEYS),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ) as process:
                started.set()
                assert process.wait() in (0, 1, -signal.SIGKILL), f"{verb} crashed"
        return process.returncode == 0

    def store(self, name: str, volume: str, path: str) -> None:
        source = Path(tempfile.mkdtemp(dir=self.dir))
        for file, contents in files_of(name).items():
            (source / file).write_bytes(contents)
        self.must("import", "-o", OPTIONS, str(source), f"{volume}:/{path}")

    def load(self, volume: str, path: str) -> Files:
        """Empty if it is absent. With no grace period, a state may be freed as it is read."""
        for _ in range(20):
            target = Path(tempfile.mkdtemp(dir=self.dir)) / "out"
            ran = self.call("export", f"{volume}:/{path}", str(target))
            if ran.returncode == 0:
                return {file.name: file.read_bytes() for file in target.iterdir()}
            if "No such file" in ran.stderr:
                return {}
            assert volume == self.volume or "freed" in ran.stderr, ran.stderr
        raise AssertionError(ran.stderr)

    def call(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [self.bigdir, *arguments]
        return subprocess.run(
            command, env=self.env, capture_output=True, text=True, timeout=200, check=False
        )

    def must(self, *arguments: str) -> str:
        ran = self.call(*arguments)
        assert ran.returncode == 0, f"{arguments}: {ran.stderr}"
        return ran.stdout

    def count(self, what: str) -> None:
        with self.counting:
            self.counts[what] += 1
