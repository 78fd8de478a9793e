"""Walking, globbing, attributes, snapshots, import and export."""

import errno
import glob
import os
import tarfile
import tempfile
import unittest
from pathlib import Path

import bigdir


class TreesTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.host = self.scratch / "host"
        for name in ["a/b/c.txt", "a/b/.d.txt", "a/e.bin", "a/.f/g.txt", "h[1].txt", "i/é.txt"]:
            (self.host / name).parent.mkdir(parents=True, exist_ok=True)
            (self.host / name).write_text(name)
        for name, target in {"to_a": "a", "dangling": "missing", "loop": "loop"}.items():
            (self.host / name).symlink_to(target)
        self.volume = self.enterContext(bigdir.Volume(self.scratch / "v", create=True))
        self.volume.import_from(self.host)

    def test_walk_agrees_with_the_os(self) -> None:
        def normal(walk, prefix=""):
            return sorted((top.removeprefix(prefix), sorted(d), sorted(f)) for top, d, f in walk)

        for follows in (False, True):
            self.assertEqual(
                normal(self.volume.walk("/", followlinks=follows)),
                normal(os.walk(f"{self.host}/", followlinks=follows), str(self.host)),
            )
        self.assertEqual([top for top, _, _ in self.volume.walk(b"a", topdown=False)][-1], "a")
        self.assertEqual(len([dirs.clear() for _, dirs, _ in self.volume.walk()]), 1)
        self.assertRaises(FileNotFoundError, list, self.volume.walk("missing"))
        errors = []
        self.assertEqual(list(self.volume.walk("a/e.bin", onerror=errors.append)), [])
        self.assertIsInstance(errors[0], NotADirectoryError)

    def test_glob_agrees_with_the_os(self) -> None:
        patterns = """* */ */*.txt a/** a/**/ a/**/*.txt a/**/.* a/?/c.txt h[[]1].* [a-i] i/?.txt
            dangling a/e.bin/* a/e.bin/ missing/* to_a/*/c.txt loop/* a/../i/*"""
        for pattern in patterns.split():
            for hidden in (False, True):
                wanted = glob.glob(
                    pattern, root_dir=self.host, recursive=True, include_hidden=hidden
                )
                found = self.volume.glob(pattern, include_hidden=hidden)
                self.assertEqual(sorted(found), sorted(wanted), pattern)
        self.assertEqual(list(self.volume.glob("/**/**/c.txt")), ["/a/b/c.txt"])

    def test_links_and_attributes(self) -> None:
        volume = self.volume
        volume.symlink(Path("a/e.bin"), b"soft")
        volume.link("a/e.bin", "hard")
        self.assertEqual(volume.readlink("soft"), "a/e.bin")
        self.assertFalse(any(map(volume.exists, ["dangling", "loop", "hard/below"])))
        self.assertTrue(volume.exists("dangling", follow_symlinks=False))
        volume.chmod("soft", 0o600)
        volume.chown("soft", 5, 6)
        volume.chown("soft", -1, 7)
        volume.utime("soft", (-1.5, 2.25))
        status = volume.stat("hard")
        self.assertEqual(status[:1] + status[3:6], (0o100600, 2, 5, 7))
        self.assertEqual((status.st_atime, status.st_mtime), (-1.5, 2.25))
        volume.utime("soft", ns=(1, 2), follow_symlinks=False)
        self.assertEqual(volume.stat("soft", follow_symlinks=False).st_mtime_ns, 2)
        volume.setxattr("soft", "user.label", bytearray(b"cat"))
        self.assertEqual(volume.getxattr("hard", b"user.label"), b"cat")
        self.assertEqual(volume.listxattr("hard"), ["user.label"])
        self.assertRaises(
            FileExistsError, volume.setxattr, "hard", "user.label", b"", os.XATTR_CREATE
        )
        volume.removexattr("hard", "user.label")
        self.assertEqual(volume.listxattr("hard"), [])

    def test_an_export_is_an_ordinary_archive(self) -> None:
        self.volume.export_to(self.scratch / "a.tgz", "a", exclude=".*")
        with tarfile.open(self.scratch / "a.tgz") as archive:
            names = {os.path.normpath(name) for name in archive.getnames()}
        self.assertEqual(names, {".", "b", "b/c.txt", "e.bin"})

    def test_an_import_goes_on_past_a_bad_member_and_then_deletes_nothing(self) -> None:
        with tarfile.open(self.scratch / "bad.tar", "w") as archive:
            for name in ("../escapes", "fine"):
                archive.addfile(tarfile.TarInfo(name))
        with self.assertRaisesRegex(OSError, "escapes") as caught:
            self.volume.import_from(self.scratch / "bad.tar", "i", delete=True)
        self.assertEqual(caught.exception.errno, errno.EXDEV)
        self.assertEqual(self.volume.listdir("i"), ["é.txt", "fine"])

    def test_a_snapshot_has_what_open_files_were_given(self) -> None:
        file = self.volume.open("new", "w")
        file.write("buffered")
        self.volume.create_snapshot("s")
        self.volume.rename("i", "j")
        self.assertEqual(self.volume.diff("s"), [bigdir.Change("R", "/i", "/j", True)])
        with bigdir.Volume(self.scratch / "v", snapshot="s") as past:
            self.assertEqual(past.read_bytes("new"), b"buffered")
        self.assertEqual([snapshot.name for snapshot in self.volume.snapshots()], ["s"])
        self.volume.remove_snapshot("s")
        self.assertEqual(self.volume.snapshots(), [])
