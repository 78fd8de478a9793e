"""The files that the benchmark walks. Each tree is the same on every run."""

import functools
import hashlib
import os
import random
import struct
import uuid
from pathlib import Path

from rigs import Gluster


def name(number: int) -> str:
    """21 bytes, in no useful order."""
    return hashlib.sha1(str(number).encode()).hexdigest()[:21]


def make_small_files(root: Path) -> None:
    """4,000 files of 2,000 bytes, in 20 directories of 20 directories each."""
    chance = random.Random(1)
    for number in range(4000):
        directory = root / name(-1 - number // 200) / name(-100 - number // 10)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / name(number)).write_bytes(chance.randbytes(2000))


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
