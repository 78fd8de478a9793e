"""The files that the benchmark walks. Each tree is the same on every run."""

import functools
import hashlib
import os
import random
import struct
import subprocess
import uuid
from pathlib import Path

from rigs import Gluster


def name(number: int) -> str:
    """21 bytes, in no useful order."""
    return hashlib.sha1(str(number).encode()).hexdigest()[:21]


def shell(directory: Path, script: str) -> None:
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True, stdout=subprocess.DEVNULL)


def put_files(root: Path, fanout: int) -> None:
    """Two levels of directories, the lower with ten files of 2,000 bytes each."""
    chance = random.Random(1)
    for number in range(fanout * fanout * 10):
        directory = root / name(-1 - number // (fanout * 10)) / name(-100 - number // 10)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / name(number)).write_bytes(chance.randbytes(2000))


def make_small_files(root: Path) -> None:
    put_files(root, 20)


def make_thousand_files(root: Path) -> None:
    put_files(root / "top", 10)


def make_large_directory(root: Path) -> None:
    root.mkdir()
    for number in range(10_000):
        (root / name(number)).touch()


def make_large_file(root: Path) -> None:
    root.mkdir()
    (root / "file").write_bytes(random.Random(1).randbytes(64 << 20))


# sshfs numbers inodes anew at each mount, for which git would otherwise read every file. It does so
# too for files that are no older than its index.
COMMIT_ALL = """
find . -type f -exec touch -d '1 hour ago' {} +
git init -qb old
git config core.checkStat minimal
git config user.name bench
git config user.email bench@localhost
git add .
git commit -qm old
"""


def make_repository(root: Path) -> None:
    put_files(root, 20)
    shell(root, COMMIT_ALL + "git gc -q; echo new >untracked")


def make_branches(root: Path) -> None:
    """Between `old` and `new`, 20 of 100 files change, 10 go and 20 come."""
    for number in range(100):
        (root / str(number // 10)).mkdir(parents=True, exist_ok=True)
        (root / str(number // 10) / str(number % 10)).write_text(name(number) * 100)
    change = """
        git checkout -qb new
        for file in */[12]; do echo changed >>$file; done
        cp -r 4 a; cp -r 5 b; rm */3
        git add .; git commit -qm new; git checkout -q old; git gc -q
        touch -d '1 hour ago' */*; git status
    """
    shell(root, COMMIT_ALL + change)


def make_packages(root: Path) -> None:
    """Debian's SymPy and Django and what they need, with their compiled files."""
    root.mkdir()
    for package in ("sympy", "mpmath", "django", "asgiref", "sqlparse"):
        shell(root, f"cp -a /usr/lib/python3/dist-packages/{package} .")


def make_project(root: Path) -> None:
    """A C program of 12 files, each of which includes the same 12 headers from 3 directories."""
    parts = range(12)
    includes = "#include <stdio.h>\n" + "".join(f'#include "part{n}.h"\n' for n in parts)
    for n in parts:
        (root / f"include{n % 3}").mkdir(parents=True, exist_ok=True)
        (root / f"include{n % 3}/part{n}.h").write_text(f"int part{n}(void);\n")
        (root / f"part{n}.c").write_text(f"{includes}int part{n}(void) {{ return {n}; }}\n")
    total = "+".join(f"part{n}()" for n in parts)
    (root / "main.c").write_text(f'{includes}int main(void) {{ printf("%d", {total}); }}\n')
    (root / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\n"
        "project(program C)\n"
        "include_directories(include0 include1 include2)\n"
        f"add_executable(program main.c {' '.join(f'part{n}.c' for n in parts)})\n"
    )


@functools.cache
def gluster_hash(text: str) -> int:
    """Where a name falls in a directory's layout: TEA as a Davies-Meyer hash, for 21 bytes."""
    mask = 0xFFFFFFFF
    words = struct.unpack("<5IB", text.encode())
    padding = len(text) * 0x01010101
    last_block = (words[4], (padding << 8 | words[5]) & mask, padding, padding)
    state = (0x9464A485, 0x542E1A94)
    for key, rounds in ((words[:4], 6), (last_block, 10)):
        left, right = state
        for total in range(0x9E3779B9, 0x9E3779B9 * (rounds + 1), 0x9E3779B9):
            left = left + ((right << 4) + key[0] ^ right + total ^ (right >> 5) + key[1]) & mask
            right = right + ((left << 4) + key[2] ^ left + total ^ (left >> 5) + key[3]) & mask
        state = (state[0] + left & mask, state[1] + right & mask)
    return state[0] ^ state[1]


def fill_gluster_directory(gluster: Gluster, client: Path, path: str, files: int) -> None:
    """Makes empty files straight on the bricks, which is twenty times faster than through a client.

    The first few do go through the client, to prove that the rest are put where it would put them.
    """
    (client / path).mkdir(parents=True)
    first = gluster.bricks[0]
    low, high = struct.unpack(">II", os.getxattr(first / path, "trusted.glusterfs.dht")[8:])
    for number in range(files):
        brick = first if low <= gluster_hash(name(number)) <= high else gluster.bricks[1]
        file = f"{brick}/{path}/{name(number)}"
        if number < 32:
            os.mknod(client / path / name(number), 0o644)
            if not os.path.exists(file):
                raise RuntimeError("this version of GlusterFS places files in another way")
            continue
        gfid = uuid.uuid4()
        handles = f"{brick}/.glusterfs/{gfid.hex[:2]}/{gfid.hex[2:4]}"
        os.mknod(file, 0o644)
        os.setxattr(file, "trusted.gfid", gfid.bytes)
        try:
            os.link(file, f"{handles}/{gfid}")
        except FileNotFoundError:
            os.makedirs(handles, mode=0o700)
            os.link(file, f"{handles}/{gfid}")
