// Real programs print the same, and leave the same trees, with the bypass and without.

#include <fmt/core.h>

#include "client/bypass/bypass_test.h"

namespace bigdir::test {
namespace {

class Programs : public BypassTest {
 protected:
  // The script finds an archive of a tree with some of everything in $ARCHIVE.
  void expect_script_is_the_same(const std::string& script) {
    mount("--create data.bigdir");
    sh(R"(
      mkdir -p tree/empty tree/deep/er
      cp -r /usr/include/asm-generic tree/
      seq 100000 >tree/deep/er/large
      truncate -s 1M tree/sparse
      ln tree/deep/er/large tree/hard
      ln -s deep/er/large tree/soft
      install -m 444 /dev/null 'tree/read only'
      install -m 755 /bin/true tree/program
      tar -cf tree.tar --sparse --mtime=@500000000 tree)");
    put_file("script", script);
    expect_no_difference(fmt::format(
        "env ARCHIVE={0}/tree.tar LC_ALL=C PATH=/usr/bin:/bin bash -euo pipefail {0}/script",
        scratch_.path()));
  }
};

TEST_F(Programs, TarExtractsAndCompares) {
  expect_script_is_the_same("tar -xf $ARCHIVE; tar -df $ARCHIVE; tar -xf $ARCHIVE");
}

TEST_F(Programs, TreesAreCopiedMovedAndRemoved) {
  expect_script_is_the_same(R"(
    tar -xf $ARCHIVE
    cp -a tree copy
    cp -a copy doomed
    mv copy/deep moved
    rm -rf doomed tree/asm-generic
    diff -r moved tree/deep)");
}

TEST_F(Programs, TreesAreListed) {
  expect_script_is_the_same(R"(
    tar -xf $ARCHIVE
    find tree -printf '%p %y %m %n %s %T@ %l\n' | sort
    ls -lR tree
    du -s tree)");
}

TEST_F(Programs, GitCommitsAndChecksOut) {
  expect_script_is_the_same(R"(
    export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_DATE='500000000 +0000'
    export GIT_{AUTHOR,COMMITTER}_NAME=Test GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.com
    tar -xf $ARCHIVE
    git init -qb main
    git add .
    git commit -qm first
    git rm -qr tree/deep
    echo more >>tree/asm-generic/errno.h
    git commit -qam second
    git checkout -q HEAD~
    git gc -q
    git fsck --strict
    git status --short
    git log --format='%H %s' main
    rm -rf .git  # Its index holds inode numbers.)");
}

TEST_F(Programs, PythonCopiesAndImports) {
  expect_script_is_the_same(R"(python3 -B - <<'END'
import os, pathlib, shutil, tarfile, tempfile
tarfile.open(os.environ["ARCHIVE"]).extractall()
shutil.copytree("tree", "copy", symlinks=True)
shutil.rmtree("tree")
with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
    file.write("answer = 42")
os.replace(file.name, "written.py")
import written
assert written.answer == 42
print(sorted((str(path), path.lstat().st_mode) for path in pathlib.Path("copy").rglob("*")))
END)");
}

TEST_F(Programs, BashRedirects) {
  expect_script_is_the_same(R"(
    for n in {1..20}; do echo $n >"file $n"; echo $n >>all; done
    { echo builtin; /bin/echo program; (echo subshell); } >mixed 2>&1
    { read -r first; cat; } <all >rest
    exec 3<>both; echo text >&3; exec 3>&-
    (set -o noclobber; ! echo lost 2>/dev/null >all)
    [[ $first == 1 && $(<mixed) == $'builtin\nprogram\nsubshell' && $(wc -l <rest) == 19 ]]
    echo *)");
}

}  // namespace
}  // namespace bigdir::test
