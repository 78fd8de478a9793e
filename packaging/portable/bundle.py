"""Puts the libraries that some programs load beside them, so that they need only glibc."""

import re
import shutil
import subprocess
import tempfile
from os.path import relpath
from pathlib import Path

from origins import conda_prefix

_GLIBC = re.compile(r"ld-linux.*|lib(anl|c|dl|m|mvec|pthread|resolv|rt|util)\.so.*")
# A process must have one unwinder, and glibc loads it by this name to end a thread.
_UNWINDER = "libgcc_s.so.1"
_MARK = "bigdir_"


class Bundle:
    """The ELF files under `root`, and copies in `home` of all that they load."""

    def __init__(self, root: Path, home: Path) -> None:
        own = [file for file in root.rglob("*") if _is_elf(file)]
        self.originals = {name: path for file in own for name, path in _loaded_by(file).items()}
        self._home = home
        home.mkdir(parents=True, exist_ok=True)
        for name, path in self.originals.items():
            shutil.copyfile(path, home / name)
        self._files = own + [home / name for name in self.originals]

        prefixes = {conda_prefix(path) for path in self.originals.values()}
        for file in self._files:
            _run("strip", "--strip-unneeded", file)
            for prefix in filter(None, prefixes):
                _forget_prefix(file, prefix)
            _run("patchelf", "--remove-rpath", file)
            if self.originals.keys() & _needed_by(file):
                # Unlike a RUNPATH, an RPATH comes before the LD_LIBRARY_PATH of a cluster's modules.
                way = f"$ORIGIN/{relpath(home, file.parent)}"
                _run("patchelf", "--force-rpath", "--set-rpath", way, file)

    def oldest_glibc(self) -> int:
        """The minor version from which glibc has all that the files ask of it."""
        listing = _run("nm", "--dynamic", "--undefined-only", *self._files)
        return max(map(int, re.findall(r"@GLIBC_2\.(\d+)", listing)))

    def isolate(self) -> None:
        """Renames the libraries and their symbols, for a process that may have other versions.

        New file names alone would not do. Some of libstdc++'s symbols are one for the whole process,
        and a library that was loaded as global, as PyTorch does, takes over all that it defines.
        """
        private = self.originals.keys() - {_UNWINDER}
        defined = _symbols("--defined-only", *(self._home / name for name in private))
        asked = _symbols("--undefined-only", *self._files)
        of_glibc = {name for name, version in asked if version.startswith("GLIBC_")}
        renamed = {name for name, _ in defined} - of_glibc
        with tempfile.NamedTemporaryFile("w") as table:
            table.writelines(f"{name} {_MARK}{name}\n" for name in sorted(renamed))
            table.flush()
            for index, file in enumerate(self._files):
                needed = private & _needed_by(file)
                if needed or file.name in private:
                    _run("patchelf", "--rename-dynamic-symbols", table.name, file)
                if needed:
                    pairs = (("--replace-needed", name, _MARK + name) for name in sorted(needed))
                    _run("patchelf", *(word for pair in pairs for word in pair), file)
                if file.name in private:
                    _run("patchelf", "--set-soname", _MARK + file.name, file)
                    self._files[index] = file.rename(file.with_name(_MARK + file.name))


def _run(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def _is_elf(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"\x7fELF")


def _needed_by(file: Path) -> set[str]:
    return set(_run("patchelf", "--print-needed", file).split())


def _loaded_by(file: Path) -> dict[str, Path]:
    """By the names that they are asked for, directly or not."""
    found = re.findall(r"^\t(\S+) => (.*?)(?: \(0x\w+\))?$", _run("ldd", file), re.MULTILINE)
    if missing := [name for name, path in found if path == "not found"]:
        raise SystemExit(f"{file} needs {', '.join(missing)}, which cannot be found")
    return {name: Path(path) for name, path in found if not _GLIBC.fullmatch(Path(name).name)}


def _symbols(which: str, *files: Path) -> list[tuple[str, str]]:
    """Each name with its version, if any. The absolute ones are the versions themselves."""
    listing = _run("nm", "--dynamic", which, *files)
    return re.findall(r"^[\da-f ]+ [^A] ([^@\s]+)@*(\S*)$", listing, re.MULTILINE)


def _forget_prefix(file: Path, prefix: Path) -> None:
    """Libraries of conda look in their environment for settings, plugins and fusermount3.

    On another machine anybody might own that path, so it becomes /usr.
    """

    def replacement(text: re.Match[bytes]) -> bytes:
        return text[0].replace(bytes(prefix), b"/usr").ljust(len(text[0]), b"\0")

    file.write_bytes(re.sub(re.escape(bytes(prefix)) + b"[^\0]*", replacement, file.read_bytes()))
