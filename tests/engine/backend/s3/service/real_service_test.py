"""The program against a real S3 service.

usage: real_service_test.py weed|minio BIGDIR BACKEND_TESTS [TEST...]
"""

import contextlib
import itertools
import json
import os
import random
import ssl
import subprocess
import sys
import tempfile
import threading
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import rig
from fault_trial import FaultTrial
from merge_trial import MergeTrial

SKIPPED = 77
SERVICES: dict[str, Callable[[str, Path], rig.Service]] = {
    "weed": rig.SeaweedFs,
    "minio": rig.Minio,
}


class RealService(unittest.TestCase):
    bigdir: str
    backend_tests: str
    service: rig.Service
    scratch: Path

    def setUp(self) -> None:
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.dir = Path(tempfile.mkdtemp(dir=self.scratch))
        self.volume = f"s3://{rig.BUCKET}/{self.dir.name}"
        self.proxy = self.stack.enter_context(contextlib.closing(rig.Proxy(self.service)))
        self.env = rig.environment(self.proxy.port, rig.WRITER_KEYS)

    def call(self, *arguments: object, **settings: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.bigdir, *map(str, arguments)],
            env=self.env | settings,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    def succeed(self, *arguments: object, **settings: str) -> str:
        ran = self.call(*arguments, **settings)
        self.assertEqual(ran.returncode, 0, ran.stderr)
        return ran.stdout

    def refusal(self, *arguments: object, **settings: str) -> str:
        ran = self.call(*arguments, **settings)
        self.assertEqual((ran.returncode, ran.stderr.count("\n")), (1, 1), ran.stderr)
        return ran.stderr

    def mount(self, source: object, options: str = "rw", **settings: str) -> Path:
        path = Path(tempfile.mkdtemp(dir=self.dir))
        command = [self.bigdir, "mount", "-f", "--create", "-o", options, str(source), str(path)]
        self.server = self.stack.enter_context(rig.serving(command, path, self.env | settings))
        return path

    def test_the_backend_conforms(self) -> None:
        ran = subprocess.run(
            [self.backend_tests],
            env=self.env | {"BIGDIR_TEST_BUCKET": self.volume},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)
        self.assertIn("/RealBucket", ran.stdout)

    def test_merges_run_side_by_side_and_the_service_copies_the_data(self) -> None:
        source = self.dir / "source"
        source.mkdir()
        contents = random.Random(1).randbytes(4 << 20)
        (source / "file").write_bytes(contents)
        self.succeed("create", self.volume)

        def branch(name: str) -> None:
            self.succeed("clone", self.volume, f"{self.volume}/{name}")
            self.succeed("import", source, f"{self.volume}/{name}:/{name}")

        def merge(name: str) -> None:
            self.succeed("merge", "--delete", f"{self.volume}/{name}", self.volume)

        with ThreadPoolExecutor() as pool:
            list(pool.map(branch, "abc"))
            before = self.proxy.body_bytes
            list(pool.map(merge, "ab"))
        mounted = self.mount(self.volume)
        merge("c")
        self.assertLess(self.proxy.body_bytes - before, len(contents))
        for name in "abc":
            self.assertEqual((mounted / name / "file").read_bytes(), contents)
        self.succeed("umount", mounted)
        self.succeed("check", self.volume)
        listing = f"{rig.BUCKET}?list-type=2&prefix={self.dir.name}%2Fa%2F"
        self.assertNotIn("bigdir.", self.service.request("GET", listing)[1])

    def test_a_follower_is_within_ten_seconds_despite_the_kernels_caches(self) -> None:
        writer = self.mount(self.volume)
        for name in ("grows", "keeps_its_times", "goes"):
            (writer / name).write_text("old")
        rig.sync(writer)
        reader = self.mount(self.volume, "ro", **self.service.reader_keys)
        self.assertEqual({file.read_text() for file in reader.iterdir()}, {"old"})
        self.assertFalse((reader / "comes").exists())

        with open(reader / "goes", "rb", buffering=0) as still_open:
            os.posix_fadvise(still_open.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            before = (writer / "keeps_its_times").stat()
            (writer / "keeps_its_times").write_text("new")
            os.utime(writer / "keeps_its_times", ns=(before.st_atime_ns, before.st_mtime_ns))
            (writer / "grows").write_text("newer")
            (writer / "goes").unlink()
            (writer / "comes").touch()
            rig.wait_until((reader / "comes").exists, "the follower", seconds=10)
            self.assertEqual((reader / "grows").read_text(), "newer")
            self.assertEqual((reader / "keeps_its_times").read_text(), "new")
            self.assertFalse((reader / "goes").exists())
            self.assertEqual(still_open.read(), b"old")

    def test_a_volume_goes_to_a_public_bucket_and_back_with_its_snapshots(self) -> None:
        contents = random.randbytes(5_000_000)
        first = self.mount(self.dir / "first.bigdir")
        (first / "file").write_bytes(contents)
        self.succeed("snapshot", "create", first, "then")
        (first / "file").write_text("now")
        self.succeed("umount", first)
        public = f"s3://{rig.PUBLIC_BUCKET}/copy"
        self.succeed("copy", self.dir / "first.bigdir", public)
        self.assertIn("already", self.refusal("copy", self.dir / "first.bigdir", public))

        unsigned = dict.fromkeys(rig.WRITER_KEYS, "")
        self.assertTrue(
            (self.mount(public, "snapshot=then", **unsigned) / "file").read_bytes() == contents
        )
        self.assertIn("no key", self.refusal("snapshot", "delete", public, "then", **unsigned))
        self.succeed("copy", public, self.dir / "back.bigdir", **unsigned)
        self.succeed("check", self.dir / "back.bigdir")
        self.assertEqual((self.mount(self.dir / "back.bigdir") / "file").read_text(), "now")

    def test_snapshots_are_made_beside_readers_or_unmounted(self) -> None:
        writer = self.mount(self.volume)
        reader = self.mount(self.volume, "ro", **self.service.reader_keys)
        self.succeed("snapshot", "create", writer, "mounted")
        self.assertIn("mounted\t", self.succeed("snapshot", "list", reader))
        self.succeed("umount", writer)
        self.succeed("snapshot", "create", self.volume, "unmounted")
        self.succeed("snapshot", "delete", self.volume, "mounted")
        listed = json.loads(self.succeed("snapshot", "list", "--json", self.volume))
        self.assertEqual([snapshot["name"] for snapshot in listed], ["unmounted"])

    def test_a_wrong_setting_is_named(self) -> None:
        self.assertIn("no bucket named 'absent'", self.refusal("create", "s3://absent/volume"))
        self.assertIn("no such volume", self.refusal("snapshot", "list", self.volume))
        self.assertIn("access key", self.refusal("create", self.volume, AWS_ACCESS_KEY_ID="who"))
        self.assertIn("secret key", self.refusal("create", self.volume, AWS_SECRET_ACCESS_KEY="x"))
        self.assertIn(
            "may not PUT", self.refusal("create", self.volume, **self.service.reader_keys)
        )

    def test_keys_come_from_a_process_and_show_nowhere(self) -> None:
        key, secret = rig.WRITER_KEYS.values()
        printed, config = self.dir / "keys.json", self.dir / "config"
        printed.write_text(
            json.dumps({"Version": 1, "AccessKeyId": key, "SecretAccessKey": secret})
        )
        config.write_text(f"[profile p]\ncredential_process = cat {printed}\n")
        mount = self.mount(
            self.volume,
            AWS_PROFILE="p",
            AWS_CONFIG_FILE=str(config),
            **dict.fromkeys(rig.WRITER_KEYS, ""),
        )
        for shown in (f"/proc/{self.server.pid}/cmdline", "/proc/self/mountinfo", f"{mount}.log"):
            self.assertNotIn(secret, Path(shown).read_text())

    def serve_credentials(self) -> tuple[str, list[str]]:
        """A mock of STS and of both agents, which gives the writer's keys, and what it is asked."""
        key, secret = rig.WRITER_KEYS.values()
        keys = {"AccessKeyId": key, "SecretAccessKey": secret, "Expiration": "2100-01-01T00:00:00Z"}
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        asked: list[str] = []

        class Issuer(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                asked.append(f"{self.command} {self.path} {self.headers['Content-Type']} {body}")
                reply = json.dumps(keys) if self.path.endswith("/role") else "role"
                if body:
                    reply = f"<Credentials>{xml}</Credentials>"
                self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{reply}".encode())

            do_PUT = do_POST = do_GET

        server = self.stack.enter_context(HTTPServer((rig.LOOPBACK, 0), Issuer))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.stack.callback(server.shutdown)
        return f"http://{rig.LOOPBACK}:{server.server_port}", asked

    def test_keys_come_from_where_a_job_runs(self) -> None:
        mock, asked = self.serve_credentials()
        self.succeed("create", self.volume)
        self.env |= dict.fromkeys(rig.WRITER_KEYS, "")
        self.env |= {"AWS_ENDPOINT_URL_STS": mock, "AWS_EC2_METADATA_SERVICE_ENDPOINT": mock}
        self.assertIn("no key", self.refusal("info", self.volume))
        self.assertEqual(asked, [])
        token = self.dir / "token"
        token.write_text("identity")
        for settings, request in (
            (
                {"AWS_WEB_IDENTITY_TOKEN_FILE": str(token), "AWS_ROLE_ARN": "role"},
                "POST / application/x-www-form-urlencoded Action=.*Token=identity&",
            ),
            ({"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{mock}/role"}, "GET /role"),
            ({"BIGDIR_INSTANCE_ROLE": "true"}, "GET /latest/meta-data/.*/role"),
        ):
            self.succeed("info", self.volume, **settings)
            self.assertRegex(asked[-1], request)

    def test_a_role_is_assumed(self) -> None:
        """MinIO's own STS checks the signature. SeaweedFS is started without one."""
        is_real = isinstance(self.service, rig.Minio)
        sts = self.env["AWS_ENDPOINT_URL"] if is_real else self.serve_credentials()[0]
        key, secret = rig.WRITER_KEYS.values()
        config = self.dir / "config"
        config.write_text(
            "[default]\nrole_arn = arn:aws:iam::0:role/r\nsource_profile = user\n"
            f"[profile user]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n"
        )
        self.env |= dict.fromkeys(rig.WRITER_KEYS, "")
        self.succeed("create", self.volume, AWS_CONFIG_FILE=str(config), AWS_ENDPOINT_URL_STS=sts)

    def test_an_encrypted_volume_is_followed_through_a_change_of_its_key(self) -> None:
        old, new = self.dir / "old.key", self.dir / "new.key"
        old.write_bytes(b"\xff" * 32)
        new.write_bytes(b"\xfe" * 32)
        writer = self.mount(self.volume, f"key_file={old}")
        reader = self.mount(self.volume, f"ro,key_file={old}")
        self.succeed("passwd", writer, "--key-file", old, "--new-key-file", new)
        (writer / "file").write_text("secret")
        self.succeed("umount", writer)
        rig.wait_until((reader / "file").exists, "the follower")
        self.assertIn("wrong key", self.refusal("info", self.volume, "--key-file", old))
        copy = self.dir / "copy.bigdir"
        self.succeed("copy", self.volume, copy, "--key-file", new)
        self.assertNotIn(b"secret", copy.read_bytes())
        self.assertEqual(self.succeed("cat", f"{copy}:/file", BIGDIR_KEY_FILE=str(new)), "secret")

    def test_umount_says_what_an_outage_kept_from_being_stored(self) -> None:
        writer = self.mount(self.volume, "timeout=0.5")
        (writer / "synced").write_text("safe")
        rig.sync(writer)
        self.proxy.fault = lambda: "throttle"
        (writer / "late").write_text("lost")
        self.assertRegex(self.refusal("umount", writer), "closing failed.*503 SlowDown")
        self.proxy.fault = lambda: "none"
        self.assertEqual(
            [file.read_text() for file in self.mount(self.volume, "ro").iterdir()], ["safe"]
        )

    def test_a_mount_outlasts_an_outage_longer_than_its_timeout_and_lease(self) -> None:
        writer = self.mount(self.volume, "timeout=0.5,lease=1")
        (writer / "during").write_text("kept")
        faults: list[rig.Fault] = ["throttle", "drop_request", "drop_reply"]
        for fault in faults:
            self.proxy.fault = itertools.repeat(fault).__next__
            self.assertRaises(OSError, rig.sync, writer)
        self.proxy.fault = lambda: "none"

        def syncs() -> bool:
            with contextlib.suppress(OSError):
                rig.sync(writer)
                return True
            return False

        rig.wait_until(syncs, "the writer to go on")
        (writer / "later").write_text("too")
        self.succeed("umount", writer)
        self.succeed("check", self.volume)
        reader = self.mount(self.volume, "ro")
        self.assertEqual(sorted(file.read_text() for file in reader.iterdir()), ["kept", "too"])

    def test_a_writer_does_not_bring_back_a_root_that_was_deleted(self) -> None:
        writer = self.mount(self.volume)
        root = f"{rig.BUCKET}/{self.dir.name}/bigdir.root"
        self.assertEqual(self.service.request("DELETE", root)[0], 204)
        (writer / "late").touch()
        self.assertIn("has been deleted", self.refusal("umount", writer))
        self.assertEqual(self.service.request("GET", root)[0], 404)

    def test_a_bucket_with_object_lock_takes_a_volume(self) -> None:
        lock = "x-amz-bucket-object-lock-enabled: true"
        self.assertEqual(self.service.request("PUT", "locked", "", lock)[0], 200)
        rule = (
            "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>"
            "<DefaultRetention><Mode>GOVERNANCE</Mode><Days>1</Days></DefaultRetention>"
            "</Rule></ObjectLockConfiguration>"
        )
        self.assertEqual(self.service.request("PUT", "locked?object-lock=", rule)[0], 200)
        writer = self.mount("s3://locked/volume")
        (writer / "file").write_text("retained")
        self.succeed("umount", writer)
        self.assertEqual((self.mount("s3://locked/volume", "ro") / "file").read_text(), "retained")

    def test_a_path_in_a_volume_is_not_taken_for_a_new_volume(self) -> None:
        for verb in (
            ["create", f"{self.volume}:/train"],
            ["create", f"{self.volume}:"],
            ["mount", "--create", f"{self.volume}:", self.dir],
        ):
            self.assertIn("is a path in a volume", self.refusal(*verb))
        self.assertEqual(self.proxy.counts["PUT"], 0)

    def test_a_certificate_is_verified(self) -> None:
        class NoBuckets(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.wfile.write(
                    b"HTTP/1.0 404 \r\nContent-Length: 40\r\n\r\n"
                    b"<Error><Code>NoSuchBucket</Code></Error>"
                )

        pem = self.dir / "loopback.pem"
        subprocess.run(
            f"openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout {pem} "
            f"-out {pem} -addext subjectAltName=IP:{rig.LOOPBACK}".split(),
            capture_output=True,
            check=True,
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pem)
        server = self.stack.enter_context(HTTPServer((rig.LOOPBACK, 0), NoBuckets))
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        self.stack.callback(server.shutdown)
        self.env["AWS_ENDPOINT_URL"] = f"https://{rig.LOOPBACK}:{server.server_port}"
        self.assertIn("certificate", self.refusal("create", self.volume))
        self.assertIn("no bucket", self.refusal("create", self.volume, AWS_CA_BUNDLE=str(pem)))

    def test_eight_followers_see_only_commits_while_writers_fail(self) -> None:
        FaultTrial(self.bigdir, self.proxy, self.volume, self.dir).run(rounds=1)

    def test_merges_are_all_or_nothing_while_they_and_the_cleaner_fail(self) -> None:
        MergeTrial(self.bigdir, self.service, self.volume, self.dir).run(rounds=1)


def run_all(names: list[str]) -> bool:
    """At once, since the tests mostly wait."""
    results = [unittest.TestResult() for _ in names]
    with ThreadPoolExecutor(4) as pool:
        pool.map(lambda name, result: RealService(name).run(result), names, results)
    for name, result in zip(names, results, strict=True):
        print("ok    " if result.wasSuccessful() and result.testsRun else "FAILED", name)
        for _, trace in result.errors + result.failures:
            print(trace)
    return all(result.wasSuccessful() and result.testsRun for result in results)


def main() -> int:
    kind, RealService.bigdir, RealService.backend_tests, *names = sys.argv[1:]
    program = rig.find_program(kind)
    if program is None or not os.access("/dev/fuse", os.R_OK | os.W_OK):
        print(f"cannot run: it takes /dev/fuse and {kind}, which ./dev installs with micromamba")
        return 1 if os.environ.get("CI") == "true" else SKIPPED
    with (
        tempfile.TemporaryDirectory(prefix="bigdir-s3-") as scratch,
        contextlib.closing(SERVICES[kind](program, Path(scratch) / "service")) as service,
    ):
        RealService.service, RealService.scratch = service, Path(scratch).resolve()
        return (
            0 if run_all(names or list(unittest.TestLoader().getTestCaseNames(RealService))) else 1
        )


if __name__ == "__main__":
    sys.exit(main())
