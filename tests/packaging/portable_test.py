"""Uses the tarball in a root that has only libc, and wheels in fresh environments."""

import argparse
import json
import os
import platform
import re
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / "client/python"), str(HERE.parent / "support")]
from bucket import Bucket  # noqa: E402
from mount_namespace import enter_mount_namespace  # noqa: E402

NAMES = [f"{number:03}" for number in range(100)]
GLIBC = r"ld-.*|lib(anl|c|dl|m|pthread|resolv|rt|util)\.so\.\d"
given = argparse.Namespace()


def output(*words: str | Path, **options: object) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


class Installed(unittest.TestCase):
    """What either package must do. A subclass says how a command runs in `self.root`."""

    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for folder in ("files", "mnt"):
            (self.root / folder).mkdir()
        for name in NAMES:
            (self.root / "files" / name).write_text(f"file {name}\n")
        build = (given.compiler, "-xc", HERE / "reader.c", "-Wl,--as-needed", "-o")
        output(*build, self.root / "reader", "-DTHREADS=0")
        output(*build, self.root / "threads", "-DTHREADS=1", "-pthread")

    def execute(self, *words: str) -> str:
        raise NotImplementedError

    def create_import_mount_and_read(self, bigdir: str) -> None:
        paths = [f"mnt/set/{name}" for name in NAMES]
        contents = "".join(f"file {name}\n" for name in NAMES)
        output("tar", "-czf", "set.tar.gz", "-C", "files", ".", cwd=self.root)
        self.execute(bigdir, "create", "data.bigdir")
        self.execute(bigdir, "import", "set.tar.gz", "data.bigdir:/set")
        private = ("run", "--mount", "data.bigdir", "mnt")
        self.assertEqual(self.execute(bigdir, *private, "./reader", *paths), contents)

        self.execute(bigdir, "mount", "data.bigdir", "mnt")
        try:
            self.assertEqual(self.execute(bigdir, "run", "./reader", *paths), contents)
            calls = json.loads(self.execute(bigdir, "stats", "mnt", "--json")).get(
                "bypass.calls", 0
            )
            self.assertEqual(self.execute(bigdir, "run", "./threads", *paths), contents)
            self.assertEqual(self.execute("./reader", *paths), contents)
        finally:
            self.execute(bigdir, "umount", "mnt")
        kernel = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
        if platform.machine() == "x86_64" and kernel >= (5, 11):
            self.assertGreater(calls, len(NAMES))

    def assert_has_licences(self, folder: Path) -> None:
        notice = (folder / "NOTICE").read_text()
        packages = [one for one in folder.iterdir() if one.is_dir()]
        for wanted in ("libfuse3", "libcurl", "libstdc", "libabs", "cli11"):
            self.assertTrue(any(wanted in one.name for one in packages), wanted)
        for package in packages:
            self.assertIn(f"\n{package.name} ", notice)
            self.assertGreater(sum(text.stat().st_size for text in package.iterdir()), 200, package)


class TlsBucket(Bucket):
    def __init__(self, test: unittest.TestCase, key: Path, certificate: Path) -> None:
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        super().__init__(test)
        os.environ["AWS_ENDPOINT_URL"] = f"https://127.0.0.1:{self.server_port}"
        os.environ.pop("REQUESTS_CA_BUNDLE", None)

    def get_request(self) -> tuple[socket.socket, object]:
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True), address


class Tarball(Installed):
    def setUp(self) -> None:
        super().setUp()
        self.home = self.root / "any/where"
        self.home.mkdir(parents=True)
        output("tar", "-xf", given.tarball, "--strip-components=1", "-C", self.home)
        (self.root / "bigdir").symlink_to("any/where/bin/bigdir")

        # Every loader looks in /lib64 or in /lib.
        (self.root / "lib64").mkdir()
        (self.root / "lib").symlink_to("lib64")
        libc = Path(output(given.compiler, "-print-file-name=libc.so.6").strip()).resolve()
        for file in libc.parent.iterdir():
            if re.fullmatch(GLIBC, file.name):
                shutil.copy(file, self.root / "lib64")

        output("mount", "--bind", self.root, self.root)
        self.addCleanup(output, "umount", "--lazy", self.root)
        for folder in ("dev", "proc"):
            (self.root / folder).mkdir()
            output("mount", "--rbind", f"/{folder}", self.root / folder)

    def execute(self, *words: str) -> str:
        settings = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        chroot = shutil.which("chroot", path="/usr/sbin:/usr/bin")
        return output(chroot, self.root, *words, env=settings)

    def test_it_creates_imports_mounts_and_reads(self) -> None:
        self.create_import_mount_and_read("/bigdir")
        self.assert_has_licences(self.home / "share/doc/bigdir/licenses")

    def test_it_trusts_the_certificates_of_any_distribution(self) -> None:
        key, certificate = self.root / "key", self.root / "certificate"
        request = (
            "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        )
        names = ("-keyout", key, "-out", certificate)
        output("openssl", *request.split(), *names, stderr=subprocess.DEVNULL)
        bucket = TlsBucket(self, key, certificate)
        with self.assertRaises(subprocess.CalledProcessError):
            self.execute("/bigdir", "create", "s3://bucket/untrusted")
        self.assertEqual(bucket.objects, {})
        for system, place in {
            "debian": "etc/ssl/certs/ca-certificates.crt",
            "red-hat": "etc/pki/tls/certs/ca-bundle.crt",
            "suse": "etc/ssl/ca-bundle.pem",
        }.items():
            (self.root / place).parent.mkdir(parents=True, exist_ok=True)
            certificate = certificate.rename(self.root / place)
            self.execute("/bigdir", "create", f"s3://bucket/{system}")
            self.assertIn(f"{system}/bigdir.root", bucket.objects)


USE_MODULE = """
import ctypes, json
ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)  # As PyTorch does.

def mapped():
    return {line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}

before = mapped()
import bigdir
with bigdir.Volume("data.bigdir", writable=True) as volume:
    volume.write_bytes("new", volume.read_bytes("set/007"))
    try:
        volume.read_bytes("missing")
    except FileNotFoundError:
        print(json.dumps(sorted(mapped() - before)))
"""


class Wheel(Installed):
    def execute(self, *words: str) -> str:
        return output(*words, cwd=self.root, env={})

    def test_it_creates_imports_mounts_and_reads(self) -> None:
        output(given.python, "-m", "venv", "--without-pip", self.root / "env")
        python, bigdir = str(self.root / "env/bin/python"), str(self.root / "env/bin/bigdir")
        install = ("install", "--no-index", "--no-compile", "--root-user-action=ignore")
        output(sys.executable, "-m", "pip", "--python", python, *install, given.wheel)
        self.create_import_mount_and_read(bigdir)

        loaded = [Path(file) for file in json.loads(self.execute(python, "-c", USE_MODULE))]
        self.assertEqual(self.execute(bigdir, "cat", "data.bigdir:/new"), "file 007\n")
        (libraries,) = self.root.glob("env/lib/*/site-packages/bigdir.libs")
        self.assertIn(libraries / "bigdir_libstdc++.so.6", loaded)
        for file in loaded:
            is_of_python = "lib-dynload" in file.parts
            is_allowed = is_of_python or re.match(GLIBC + r"|lib\w+-2\.\d+\.so", file.name)
            self.assertTrue(is_allowed or file.is_relative_to(self.root), file)
        self.assert_has_licences(*libraries.parent.glob("bigdir-*.dist-info/licenses/bundled"))

        # Python, which starts the command, leaves no trace on it.
        self.assertNotIn("LC_CTYPE", self.execute(bigdir, "run", "/usr/bin/env"))
        ignored = ("/bin/grep", "SigIgn", "/proc/self/status")
        self.assertEqual(self.execute(bigdir, "run", *ignored), self.execute(*ignored))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", required=True, help="its libc goes into the empty root")
    parser.add_argument("--tarball", type=Path)
    parser.add_argument("--wheel", type=Path)
    parser.add_argument("--python", help="the one that the wheel is for")
    parser.parse_args(namespace=given)
    enter_mount_namespace()
    cases = [case for case in ("Tarball", "Wheel") if getattr(given, case.lower())]
    unittest.main(argv=[sys.argv[0], *cases])
