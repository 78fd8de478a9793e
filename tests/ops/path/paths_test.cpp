#include "ops/path/paths.h"

#include <set>

#include "fs/posix/posix.h"
#include "fs/ram/memory_store.h"
#include "ops/path/entry_chunk.h"
#include "ops/path/inode_ref.h"
#include "support/expect.h"

namespace bigdir {
namespace {

using test::must;

class PathResolution : public testing::Test {
 protected:
  Ino add(Ino parent, std::string_view name, uint32_t mode, std::string_view target = "") {
    return must(fs->make(paths.caller(), {parent, name}, {mode, 0, target})).ino;
  }
  Ino ino_at(std::string_view path, LastLink last_link = LastLink::kFollow) {
    return must(paths.find(path, last_link)).attr->ino;
  }
  uint64_t counted_inodes() {
    Stats stats;
    fs->report(stats);
    return stats.at("holds.inodes");
  }

  const std::unique_ptr<LocalFilesystem> fs =
      must(open_posix(open_memory({}, Environment::system()), {}, Environment::system()));
  const Paths paths{*fs, kRootIno, {}, Escape::kStayAtRoot};
  const Ino dir = add(kRootIno, "dir", S_IFDIR | 0755);
  const Ino file = add(dir, "file", S_IFREG | 0644);
};

TEST_F(PathResolution, SlashesAndDotsAddNothing) {
  for (const char* path : {"dir/file", "//dir///file", "./dir/./file", "../dir/../dir/file"}) {
    EXPECT_EQ(ino_at(path), file) << path;
  }
  for (const char* path : {"", "/", "dir/..", "dir/../.."}) {
    EXPECT_EQ(ino_at(path), kRootIno) << path;
    EXPECT_EQ(must(paths.find(path, LastLink::kName)).name, "") << path;
  }
}

TEST_F(PathResolution, OnlyTheLastNameMayBeMissing) {
  const Located place = must(paths.locate("dir/new/", LastLink::kFollow));
  EXPECT_EQ(std::tuple(place.dir, place.name, place.attr, place.ends_in_slash),
            std::tuple(dir, "new", std::nullopt, true));
  EXPECT_EQ(paths.find("dir/new", LastLink::kFollow).code(), ENOENT);
  EXPECT_EQ(paths.locate("dir/new/below", LastLink::kFollow).code(), ENOENT);
}

TEST_F(PathResolution, BadPathsGiveTheErrorsOfTheKernel) {
  for (const char* path : {"dir/file/", "dir/file/.", "dir/file/..", "dir/file/below"}) {
    EXPECT_EQ(paths.locate(path, LastLink::kFollow).code(), ENOTDIR) << path;
  }
  EXPECT_EQ(paths.directory("dir/file").code(), ENOTDIR);
  EXPECT_EQ(paths.locate(std::string(256, 'n'), LastLink::kFollow).code(), ENAMETOOLONG);
  EXPECT_EQ(paths.locate(std::string_view("dir\0", 4), LastLink::kFollow).code(), EINVAL);
}

TEST_F(PathResolution, ALinkAtTheEndIsFollowedOnlyIfAsked) {
  const Ino link = add(dir, "link", S_IFLNK, "/dir");
  EXPECT_EQ(ino_at("dir/link"), dir);
  EXPECT_EQ(ino_at("dir/link", LastLink::kKeep), link);
  EXPECT_EQ(ino_at("dir/link/", LastLink::kKeep), dir);
  EXPECT_EQ(paths.find("dir/link/", LastLink::kName).code(), ENOTDIR);
  EXPECT_EQ(ino_at("dir/link/link/file", LastLink::kName), file);
}

TEST_F(PathResolution, FortyLinksAreFollowedAndNoMore) {
  add(dir, "0", S_IFLNK, "file");
  for (int i = 1; i <= 40; ++i) add(dir, std::to_string(i), S_IFLNK, std::to_string(i - 1));
  EXPECT_EQ(ino_at("dir/39"), file);
  EXPECT_EQ(paths.find("dir/40", LastLink::kFollow).code(), ELOOP);
}

TEST_F(PathResolution, LeavingTheRootCanBeRefused) {
  add(dir, "absolute", S_IFLNK, "/file");
  add(dir, "up", S_IFLNK, "../dir/file");
  const Paths confined(*fs, dir, {}, Escape::kRefuse);
  for (const char* path : {"..", "absolute", "up"}) {
    EXPECT_EQ(confined.find(path, LastLink::kFollow).code(), EXDEV) << path;
  }
  EXPECT_EQ(must(confined.find("/file", LastLink::kFollow)).attr->ino, file);
}

TEST_F(PathResolution, EachDirectoryOnTheWayMustBeSearchable) {
  const Paths as_user(*fs, kRootIno, {.uid = 1000, .gid = 1000}, Escape::kStayAtRoot);
  must(as_user.find("dir/file", LastLink::kFollow));
  must(fs->set_attr({}, dir, {.mode = 0744}));
  must(as_user.find("dir", LastLink::kFollow));
  EXPECT_EQ(as_user.find("dir/file", LastLink::kFollow).code(), EACCES);
}

TEST_F(PathResolution, MissingDirectoriesAreMadeEvenIfAnotherIsFirst) {
  const Attr made = must(paths.make_directories("dir/a/b", [&](const Destination& to) {
    if (to.name == "a") add(to.dir, to.name, S_IFDIR | 0755);
    return fs->make(paths.caller(), to, {S_IFDIR | 0755});
  }));
  EXPECT_EQ(ino_at("dir/a/b"), made.ino);
}

TEST_F(PathResolution, TakesNoLookupCountsWhileAnInodeRefOwnsOne) {
  ino_at("dir/file");
  EXPECT_EQ(counted_inodes(), 0);
  {
    InodeRef first(*fs, must(fs->lookup({}, dir, "file")).ino);
    const InodeRef second = std::move(first);
    EXPECT_EQ(counted_inodes(), 1);
  }
  EXPECT_EQ(counted_inodes(), 0);
}

TEST_F(PathResolution, ChunksCoverAListingOnceWithoutTheDots) {
  std::multiset<std::string> expected{"file"};
  for (int i = 0; i < 600; ++i) add(dir, *expected.insert(std::to_string(i)), S_IFREG);
  const std::unique_ptr<Listing> listing = must(fs->open_dir({}, dir));
  std::multiset<std::string> listed;
  EntryChunk chunk;
  do {
    must(chunk.advance(*listing, Detail::kNames));
    for (size_t i = 0; i < chunk.size(); ++i) listed.emplace(chunk.name(chunk[i]));
  } while (chunk.size() > 0);
  EXPECT_EQ(listed, expected);
}

}  // namespace
}  // namespace bigdir
