"""Makes the tarball or the wheel from a finished build, and prints its path.

They run from the glibc of that build on. This takes patchelf 0.18, scikit-build-core and wheel.
"""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bundle import Bundle
from origins import write_notices

SOURCE = Path(__file__).resolve().parents[2]


def run(*words: str | Path) -> None:
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, cwd=SOURCE)


def make_tarball(build: Path, scratch: Path) -> Path:
    cache = (build / "CMakeCache.txt").read_text()
    (version,) = re.findall(r"^CMAKE_PROJECT_VERSION:\w+=(.*)", cache, re.MULTILINE)
    root = scratch / f"bigdir-{version}-linux-{platform.machine()}"
    run("cmake", "--install", build, "--component", "program", "--prefix", root)
    bundle = Bundle(root, root / "lib/bigdir")
    write_notices(bundle.originals.values(), root / "share/doc/bigdir/licenses")
    tarball = scratch / f"{root.name}.tar.gz"
    as_anyone = ["--owner=0", "--group=0", "--mode=u+w,go=rX", "--sort=name"]
    run("tar", "-czf", tarball, *as_anyone, "-C", scratch, root.name)
    return tarball


def make_wheel(build: Path, scratch: Path) -> Path:
    # The build backend gives the metadata and the Python sources.
    backend = "import sys, scikit_build_core.build as backend\n"
    backend += "backend.build_wheel(sys.argv[1], {'wheel.cmake': 'false'})"
    run(sys.executable, "-c", backend, scratch / "pure")
    root = scratch / "root"
    (pure,) = (scratch / "pure").iterdir()
    shutil.unpack_archive(pure, root, format="zip")
    (metadata,) = root.glob("*.dist-info")

    run("cmake", "--install", build, "--component", "wheel", "--prefix", root)
    bundle = Bundle(root, root / "bigdir.libs")
    bundle.isolate()
    write_notices(bundle.originals.values(), metadata / "licenses/bundled")

    (module,) = root.glob("bigdir/_native.cpython-*.so")
    abi = "cp" + module.name.split("-")[1]
    tag = f"{abi.rstrip('t')}-{abi}-manylinux_2_{bundle.oldest_glibc()}_{platform.machine()}"
    header = f"Wheel-Version: 1.0\nGenerator: bigdir\nRoot-Is-Purelib: false\nTag: {tag}\n"
    (metadata / "WHEEL").write_text(header)
    run(sys.executable, "-m", "wheel", "pack", "--dest-dir", scratch, root)
    (wheel,) = scratch.glob("*.whl")
    return wheel


def main() -> None:
    makers = {"tarball": make_tarball, "wheel": make_wheel}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=makers)
    parser.add_argument("build", type=Path, help="CMake's build directory")
    parser.add_argument("destination", type=Path, help="a directory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        made = makers[arguments.kind](arguments.build.resolve(), Path(scratch))
        print(shutil.move(made, arguments.destination / made.name))


if __name__ == "__main__":
    main()
