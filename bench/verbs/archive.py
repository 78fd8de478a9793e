"""A tar of any number of files. As a program: archive.py FILES BYTES > out.tar"""

import random
import sys
import tarfile
from typing import BinaryIO

NAME_BYTES = 21


def name(number: int) -> str:
    """In no useful order."""
    return f"file-{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


def write_tar(output: BinaryIO, files: int, size: int) -> None:
    member = tarfile.TarInfo(name(0))
    member.size = size
    header = member.tobuf(tarfile.USTAR_FORMAT)
    before_sum, after_sum = header[NAME_BYTES:148], header[154:]
    sum_without_name = int(header[148:154], 8) - sum(header[:NAME_BYTES])
    padding = bytes(-size % 512)
    contents = random.Random(1).randbytes
    for number in range(files):
        own = name(number).encode()
        checksum = b"%06o" % (sum_without_name + sum(own))
        output.write(b"".join((own, before_sum, checksum, after_sum, contents(size), padding)))
    output.write(bytes(1024))


if __name__ == "__main__":
    with open(sys.stdout.fileno(), "wb", buffering=1 << 20) as stream:
        write_tar(stream, int(sys.argv[1]), int(sys.argv[2]))
