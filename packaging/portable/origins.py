"""Which package each bundled file came from, and under what licence."""

import json
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

# These leave no library behind, but their code is in the programs.
_HEADERS = ["CLI/App.hpp", "rapidjson/writer.h", "pybind11/pybind11.h"]

_PREFACE = """\
bigdir comes with these packages. Each has its licence in the folder of its name. Their libraries
are changed only in names and search paths. To use another build of one, make bigdir's packages
again from its source.

"""


@dataclass(frozen=True, order=True)
class Origin:
    name: str
    version: str
    source: str
    licences: tuple[Path, ...]


def write_notices(libraries: Iterable[Path], folder: Path) -> None:
    files = list(libraries)
    prefix = next(filter(None, map(conda_prefix, files)), Path("/usr"))
    files += [prefix / "include" / header for header in _HEADERS]
    origins = sorted({_from_conda(f) if conda_prefix(f) else _from_debian(f) for f in files})
    for origin in origins:
        if not origin.licences:
            raise SystemExit(f"{origin.name} came without its licence")
        (folder / origin.name).mkdir(parents=True)
        for licence in origin.licences:
            shutil.copyfile(licence, folder / origin.name / licence.name)
    lines = (f"{one.name} {one.version}: {one.source}\n" for one in origins)
    (folder / "NOTICE").write_text(_PREFACE + "".join(lines))


def conda_prefix(file: Path) -> Path | None:
    return next((up for up in file.resolve().parents if (up / "conda-meta").is_dir()), None)


@cache
def _conda_records(prefix: Path) -> dict[Path, dict[str, Any]]:
    records = [json.loads(file.read_text()) for file in prefix.glob("conda-meta/*.json")]
    return {prefix / file: record for record in records for file in record["files"]}


def _from_conda(file: Path) -> Origin:
    prefix = conda_prefix(file)
    assert prefix is not None
    record = _conda_records(prefix)[file.resolve()]
    info = Path(record["extracted_package_dir"]) / "info"
    if not info.is_dir():
        raise SystemExit(f"conda's cache has lost {record['name']}; remove {prefix} and try again")
    about = json.loads((info / "about.json").read_text())
    licences = [text for text in info.glob("licenses/**/*") if text.is_file()]
    licences += [prefix / text for text in record["files"] if text.startswith("share/licenses/")]
    source = f"{record['license']}, from {about['home']}, in conda-forge's build {record['build']}"
    return Origin(record["name"], record["version"], source, tuple(licences))


def _from_debian(file: Path) -> Origin:
    def query(*words: str) -> str:
        return subprocess.run(["dpkg-query", *words], capture_output=True, text=True).stdout

    # A package may still list its files under /lib, which is a link to /usr/lib.
    real = str(file.resolve())
    owner = query("--search", real, real.removeprefix("/usr")).partition(": ")[0]
    if not owner:
        raise SystemExit(f"{file} is from neither conda nor Debian, so its licence is unknown")
    fields = "${Package} ${Version} ${source:Package}"
    name, version, source = query("--show", "--showformat", fields, owner).split()
    licence = Path("/usr/share/doc", name, "copyright")
    return Origin(name, version, f"from Debian's source package {source}", (licence,))
