#include <bigdir/bigdir.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <set>
#include <thread>

#include "client/lib/errors.h"
#include "support/scratch_dir.h"

namespace bigdir::test {
namespace {

class Library : public testing::Test {
 protected:
  const ScratchDir scratch;
  Volume volume{"v.bigdir", Mode::kCreate};
};

TEST_F(Library, KeepsFilesOfEverySizeAcrossOpenings) {
  std::vector<std::string> paths;
  std::vector<std::string> contents;
  volume.make_directories("/a/b");
  for (size_t size = 0; size < 3'000'000; size += size / 4 + 1) {
    paths.push_back((size % 2 == 0 ? "a/b/" : "/") + std::to_string(size));
    contents.push_back(std::string(size, 'x').replace(size / 2, 1, paths.back()));
    volume.write(paths.back(), contents.back());
  }
  volume.close();
  EXPECT_ERRNO(EBADF, volume.stat("a"));

  Volume reader("v.bigdir");
  EXPECT_TRUE(reader.read_many(paths) == contents);
  EXPECT_ERRNO(EROFS, reader.write("new", ""));
  EXPECT_ERRNO(EROFS, reader.open(paths[0], O_RDWR));
  EXPECT_ERRNO(EROFS, reader.remove_tree("a"));
}

TEST_F(Library, ReadingAgainGivesTheSameBytesOrSaysThatTheyAreDamaged) {
  volume.write("changing", "old");
  EXPECT_EQ(volume.read("changing"), "old");
  volume.write("changing", "new");
  volume.write("padded", "x");
  volume.open("padded", O_RDWR).truncate(3);
  volume.write("empty", "");
  volume.write("victim", "NEEDLE");
  EXPECT_EQ(volume.read("changing"), "new");
  volume.close();

  const Volume reader("v.bigdir");
  const std::vector<std::string> paths{"changing", "padded", "empty", "victim"};
  const std::vector<std::string> contents{"new", std::string("x\0\0", 3), "", "NEEDLE"};
  for (int pass = 0; pass < 2; ++pass) EXPECT_EQ(reader.read_many(paths), contents);
  std::vector<std::string> reused(9, "what an earlier call left here");
  reader.read_many(paths, reused);
  EXPECT_EQ(reused, contents);

  std::fstream file("v.bigdir");
  const std::string stored(std::istreambuf_iterator<char>(file), {});
  file.seekp(static_cast<std::streamoff>(stored.find("NEEDLE"))).put('X').flush();
  EXPECT_ERRNO(EIO, reader.read("victim"));
}

TEST_F(Library, ListsEachNameOnceWhileNamesAreRemoved) {
  for (int i = 0; i < 1000; ++i) volume.write(std::to_string(i), "");
  EXPECT_EQ(volume.count("/"), 1000);
  std::set<std::string> seen;
  for (const DirEntry& entry : volume.list("")) {
    EXPECT_EQ(entry.type, std::filesystem::file_type::regular);
    EXPECT_TRUE(seen.insert(entry.name).second);
    volume.remove(entry.name);
  }
  EXPECT_EQ(seen.size(), 1000);
}

TEST_F(Library, KeepsThePosixRulesWithoutTheKernel) {
  volume.make_directories("a/b");
  volume.write("a/file", "x");
  volume.make_symlink("loop", "loop");
  EXPECT_ERRNO(EINVAL, volume.rename("a", "a/b/c"));
  EXPECT_ERRNO(EISDIR, volume.rename("a/file", "a/b"));
  EXPECT_ERRNO(ENOTDIR, volume.rename("a/file", "other/"));
  EXPECT_ERRNO(EBUSY, volume.rename("a/..", "c"));
  EXPECT_ERRNO(ENOTEMPTY, volume.remove("a"));
  EXPECT_ERRNO(EINVAL, volume.remove_tree("/"));
  EXPECT_ERRNO(ENOTDIR, volume.read("a/file/"));
  EXPECT_ERRNO(ENOTDIR, volume.write("a/file/x", ""));
  EXPECT_ERRNO(EISDIR, volume.read("a"));
  EXPECT_ERRNO(EISDIR, volume.write("a", ""));
  EXPECT_ERRNO(ENOENT, volume.write("missing/x", ""));
  EXPECT_ERRNO(ELOOP, volume.read("loop"));
  EXPECT_ERRNO(EEXIST, volume.make_directory("loop"));
  EXPECT_ERRNO(ENAMETOOLONG, volume.write(std::string(256, 'n'), ""));
  EXPECT_ERRNO(EINVAL, volume.read(std::string_view("a/file\0x", 8)));
}

TEST_F(Library, FollowsLinksWithinTheVolume) {
  volume.make_directories("a/b");
  volume.make_symlink("/a/b", "a/absolute");
  volume.make_symlink("../../../a/file", "a/b/relative");
  volume.write("a/absolute/relative", "through");
  EXPECT_EQ(volume.read("a/absolute/../file"), "through");
  EXPECT_EQ(volume.read("a/b/relative"), "through");
  EXPECT_TRUE(S_ISLNK(volume.lstat("a/b/relative").st_mode));
  EXPECT_EQ(volume.read_link("a/absolute"), "/a/b");
}

TEST_F(Library, AnOpenFileOutlivesItsName) {
  File file = volume.open("file", O_RDWR | O_CREAT | O_EXCL, 0600);
  file.write(2, "cd");
  EXPECT_EQ(file.append("ef"), 6);
  EXPECT_ERRNO(EEXIST, volume.open("file", O_CREAT | O_EXCL));
  EXPECT_ERRNO(EBADF, volume.open("file", O_RDONLY).truncate(0));
  volume.write("file", "replaced");
  EXPECT_EQ(volume.stat("file").st_mode, S_IFREG | 0600);

  std::string bytes(10, '?');
  bytes.resize(file.read(0, bytes));
  EXPECT_EQ(bytes, std::string("\0\0cdef", 6));
  EXPECT_EQ(file.stat().st_nlink, 0);
}

TEST_F(Library, ReadersNeverSeeHalfAReplacement) {
  const std::string versions[] = {std::string(100, 'a'), std::string(400'000, 'b')};
  volume.write("file", versions[0]);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int i = 0; i < 50; ++i) {
        volume.write("file", versions[(i + thread) % 2]);
        const std::string read = volume.read("file");
        EXPECT_TRUE(read == versions[0] || read == versions[1]);
      }
    });
  }
}

TEST_F(Library, WhatWasMovedFromGivesAnError) {
  File file = volume.open("file", O_RDWR | O_CREAT);
  Directory directory = volume.list("/");
  const std::tuple moved(std::move(file), std::move(directory), std::move(volume));
  // NOLINTBEGIN(bugprone-use-after-move)
  EXPECT_ERRNO(EBADF, file.append("x"));
  EXPECT_ERRNO(EBADF, file.stat());
  EXPECT_ERRNO(EBADF, directory.next());
  EXPECT_ERRNO(EBADF, volume.read("file"));
  EXPECT_ERRNO(EBADF, volume.read_many({}));
  EXPECT_ERRNO(EBADF, volume.write("file", ""));
  EXPECT_ERRNO(EBADF, volume.open("file", O_RDONLY));
  EXPECT_ERRNO(EBADF, volume.list("/"));
  EXPECT_ERRNO(EBADF, volume.sync());
  volume.close();
  // NOLINTEND(bugprone-use-after-move)
  EXPECT_EQ(std::get<Volume>(moved).count("/"), 1);
}

TEST_F(Library, AFileKeepsItsVolumeOpenUntilThatIsClosed) {
  File kept = Volume("other", Mode::kCreate).open("file", O_WRONLY | O_CREAT);
  kept.append("stored");
  kept = volume.open("file", O_WRONLY | O_CREAT);
  EXPECT_EQ(Volume("other").read("file"), "stored");
  volume.close();
  EXPECT_ERRNO(EBADF, kept.append("refused"));
}

TEST_F(Library, AnInterruptEndsALongCallButNotTheLastStore) {
  bool is_interrupted = false;
  volume = Volume("other", Mode::kCreate, {.interrupted = [&] { return is_interrupted; }});
  volume.write("file", "old");
  is_interrupted = true;
  EXPECT_ERRNO(EINTR, volume.write("file", std::string(1 << 20, 'x')));
  EXPECT_ERRNO(EINTR, volume.read_many(std::vector<std::string>(1000, "file")));
  volume = Volume("third", Mode::kCreate);
  EXPECT_EQ(Volume("other").read("file"), "old");
}

TEST_F(Library, RefusesWhatCannotBeDone) {
  volume.open("huge", O_WRONLY | O_CREAT).truncate(INT64_MAX);
  EXPECT_ERRNO(ENOMEM, volume.read("huge"));
  EXPECT_ERRNO(EINVAL, Volume("other", Mode::kCreate, {.timeout = std::chrono::seconds(0)}));
  EXPECT_ERRNO(EINVAL, Volume("other", Mode::kCreate, {.umask = 01000}));
  EXPECT_ERRNO(EROFS, Volume("other", Mode::kCreate, {.snapshot = "monday"}));
  EXPECT_FALSE(std::filesystem::exists("other"));
}

TEST_F(Library, AChildOfForkLeavesAWritableVolumeAlone) {
  volume.write("file", "before");
  const pid_t child = ::fork();
  if (child == 0) {
    const int code = failure_of([&] { volume.write("file", "child"); });
    volume.close();
    ::_exit(code);
  }
  int status = 0;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), EBADF);
  volume.close();
  EXPECT_EQ(Volume("v.bigdir").read("file"), "before");
}

}  // namespace
}  // namespace bigdir::test
