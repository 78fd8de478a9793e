"""Stores a small data set, and reads it in batches from worker processes.

Usage: python dataset.py VOLUME
"""

import multiprocessing
import sys

import bigdir


def total_bytes(volume: bigdir.Volume, paths: list[str]) -> int:
    return sum(len(sample) for sample in volume.read_many(paths))


def main(location: str) -> None:
    with bigdir.Volume(location, create=True) as volume:
        volume.makedirs("train")
        volume.write_many((f"train/{i}.txt", b"sample %04d" % i) for i in range(1000))

    with bigdir.Volume(location) as volume, multiprocessing.Pool(2) as pool:
        paths = [entry.path for entry in volume.scandir("train")]
        batches = [(volume, paths[i : i + 100]) for i in range(0, len(paths), 100)]
        print(len(paths), "samples,", sum(pool.starmap(total_bytes, batches)), "bytes")


if __name__ == "__main__":
    main(sys.argv[1])
