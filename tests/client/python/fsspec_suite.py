"""fsspec's own abstract tests, and those of what they leave out. These take pytest."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

try:
    import fsspec
    import pytest
    from fsspec.tests import abstract
except ImportError as error:
    print(f"cannot run: {error}")
    sys.exit(1 if os.environ.get("CI") == "true" else 77)

import bigdir
from bigdir.fsspec import BigdirFileSystem

# What installing the package does.
PROJECT = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
for protocol, target in PROJECT["entry-points"]["fsspec.specs"].items():
    fsspec.register_implementation(protocol, target, clobber=True)


class Fixtures(abstract.AbstractFixtures):
    @pytest.fixture(scope="class")
    @classmethod
    def fs(cls, tmp_path_factory):
        fs = fsspec.filesystem("bigdir", location=tmp_path_factory.mktemp("fs") / "v", create=True)
        fs.mkdir("/top")
        yield fs
        fs.close()

    @pytest.fixture
    def fs_path(self):
        return "/top"


class TestCopy(abstract.AbstractCopyTests, Fixtures):
    pass


class TestGet(abstract.AbstractGetTests, Fixtures):
    pass


class TestPut(abstract.AbstractPutTests, Fixtures):
    pass


class TestOpen(abstract.AbstractOpenTests, Fixtures):
    pass


class TestPipe(abstract.AbstractPipeTests, Fixtures):
    pass


@pytest.fixture
def fs(tmp_path):
    fs = BigdirFileSystem(tmp_path / "v", create=True)
    fs.pipe({"/d/a": b"0123456789", "/d/e/b": b"b"})
    yield fs
    fs.close()


@pytest.mark.parametrize(
    ("url", "location", "path"),
    [
        ("bigdir:///data/v:/a/b:/c/", "/data/v", "/a/b:/c"),
        ("bigdir://s3://bucket/v:/a", "s3://bucket/v", "/a"),
        ("bigdir://s3://bucket/v:", "s3://bucket/v", "/"),
    ],
)
def test_a_url_names_a_volume_and_a_path(url, location, path):
    fs, stripped = fsspec.url_to_fs(url)
    assert (fs.location, stripped) == (location, path)
    assert fs.unstrip_protocol(path) == f"bigdir://{location}:{path}"


def test_the_url_of_another_volume_is_refused(fs):
    with pytest.raises(ValueError, match="not in the volume"):
        fs.cat_file("bigdir://other:/d/a")


def test_filesystems_share_one_writer_until_it_is_closed(fs):
    with fsspec.open(f"bigdir://{fs.location}:/new/f.gz", "wt", compression="infer") as file:
        file.write("text")
    assert fs.read_text("/new/f.gz", compression="gzip") == "text"
    fs.close()
    script = "import bigdir, sys; bigdir.Volume(sys.argv[1], writable=True).mkdir('theirs')"
    subprocess.run([sys.executable, "-c", script, fs.location], check=True)
    assert fs.ls("", detail=False) == ["/d", "/new", "/theirs"]
    with fs.open("/d/a") as old:
        fs.pipe_file("/d/c", b"c")
        assert old.read() + fs.cat_file("/d/c") == b"0123456789c"


def test_other_processes_see_what_was_written_before_they_began(fs):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(fs.cat_file, ["/d/e/b"]) == b"b"
    assert pickle.loads(pickle.dumps(fs)).cat_file("/d/e/b") == b"b"


def test_a_volume_that_was_removed_is_made_anew(fs):
    os.remove(fs.location)
    fs.pipe_file("/again", b"")
    fs.close()
    assert bigdir.Volume(fs.location).listdir() == ["again"]


def test_ranges_and_batches(fs):
    assert fs.cat_ranges(["/d/a"] * 4, [2, -3, 8, None], [4, None, 3, -8]) == [
        b"23",
        b"789",
        b"",
        b"01",
    ]
    assert fs.read_block("/d/a", 8, 5) == b"89"
    assert fs.cat(["/d/e/b", "/d/missing"], on_error="omit") == {"/d/e/b": b"b"}
    assert fs.cat(["/d/e/b"]) == {"/d/e/b": b"b"}


def test_a_transaction_shows_nothing_until_it_ends(fs):
    with pytest.raises(KeyError), fs.transaction:
        fs.pipe_file("/d/a", b"lost")
        raise KeyError
    with fs.transaction:
        with fs.open("/d/a", "ab") as file:
            file.write(b"+")
        assert fs.size("/d/a") == 10
    assert fs.cat("/d/*", on_error="omit") == {"/d/a": b"0123456789+"}


def test_moving_renames_and_never_loses_a_file(fs):
    inode = fs.info("/d/a")["ino"]
    fs.mv("/d/a", "/d/")
    for source, target in [("/d", "/d/e"), ("/d/", "/d/e/"), ("/d/*", "/d/e"), ("/d/e", "/d")]:
        try:
            fs.mv(source, target, recursive=True)
        except OSError:
            assert (source, target) != ("/d/e", "/d")
    with pytest.raises(shutil.SameFileError):
        fs.copy("/d/a", "/d/e/../a")
    fs.mv("/d", "/x/y", recursive=True)
    assert fs.find("/") == ["/x/y/a", "/x/y/e/b"]
    assert fs.info("/x/y/a")["ino"] == inode


def test_no_walk_or_removal_enters_a_link(fs):
    fs.symlink("/d", "/links/up")
    assert fs.isdir("/links/up")
    assert fs.find("/links") == ["/links/up"]
    fs.rm("/links", recursive=True)
    assert fs.find("/") == ["/d/a", "/d/e/b"]
    fs.rm("/", recursive=True)
    assert fs.ls("/") == []


def test_a_failure_is_not_taken_for_absence(fs, monkeypatch):
    def time_out(*args, **kwargs):
        raise TimeoutError

    monkeypatch.setattr(bigdir.Volume, "stat", time_out)
    for call in (fs.exists, fs.isfile, fs.isdir, fs.find):
        with pytest.raises(TimeoutError):
            call("/d")


if __name__ == "__main__":
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(pytest.main([__file__, "-q", "-pno:cacheprovider", f"--basetemp={scratch}/t"]))
