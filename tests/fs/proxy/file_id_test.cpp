// One file never passes for another, and what is open stays itself.

#include <thread>

#include "fs/proxy/file_id.h"
#include "fs/proxy/slow_source.h"

namespace bigdir::test {
namespace {

using proxy::FileId;
using testing::ElementsAre;

class Identities : public SlowSource {
 protected:
  // ext4 gives the new file the number of the old one at once. Other hosts make for an easier test.
  static void replace(const std::string& old_path, const std::string& new_path) {
    std::filesystem::remove(old_path);
    put_file(new_path, "another file");
  }

  void await_pin(SourceCall call) {
    clock_.sleep(1s);
    for (int round = 0; round < 2000 && faults_.count(call) == 0; ++round)
      std::this_thread::sleep_for(10ms);
    wait_until_idle();
  }
};

TEST(FileIds, ANumberCountsOnlyWithItsGeneration) {
  const FileId file{
      .number = Ino{7}, .generation = 1, .type = FileType::kRegular, .stable_number = true};
  FileId other = file;
  EXPECT_TRUE(file.is(other));
  other.generation = 2;
  EXPECT_FALSE(file.may_be(other));
  other.generation = 0;
  EXPECT_TRUE(file.may_be(other));
  EXPECT_FALSE(other.is(other));
}

TEST(FileIds, OnlyProofMakesADirectoryAnother) {
  const FileId first{.number = Ino{7}, .type = FileType::kDirectory};
  FileId second{.number = Ino{8}, .type = FileType::kDirectory};
  EXPECT_TRUE(first.may_be(second));
  second.filesystem = 1;
  EXPECT_FALSE(first.may_be(second));
  second.automount = true;
  EXPECT_TRUE(first.may_be(second));
}

TEST_F(Identities, AnOpenFileDoesNotBecomeTheNextOwnerOfItsNumber) {
  for (const bool same_name : {false, true}) {
    const std::string name = mount_with_cached_file();
    const std::string successor = same_name ? name : "other";
    const Ino file = ino(name);
    const std::unique_ptr<OpenFile> reader = open(name, O_RDONLY);
    replace(name, successor);
    expire();
    EXPECT_NE(ino(successor), file);
    EXPECT_EQ(read_all(*reader), "./" + name);
    EXPECT_EQ(read(successor), "another file");
    std::filesystem::remove(successor);
  }
}

TEST_F(Identities, ALinkedFileDoesNotBecomeTheNextOwnerOfItsNumber) {
  put_file("a", "first");
  std::filesystem::create_hard_link("a", "b");
  mount();
  const Ino file = ino("a");
  std::filesystem::remove("b");
  replace("a", "c");
  std::filesystem::create_hard_link("c", "d");
  EXPECT_NE(ino("c"), file);
  EXPECT_EQ(ino("d"), ino("c"));
}

TEST_F(Identities, NoRequestReachesTheFileThatTookTheName) {
  put_file("file", "first");
  mount();
  const Ino file = ino("file");
  replace("file", "file");
  const std::filesystem::perms permissions = std::filesystem::status("file").permissions();
  EXPECT_EQ(fs().set_attr({}, file, {.mode = 0777, .size = 0}).code(), ESTALE);
  EXPECT_EQ(fs().open({}, file, O_WRONLY | O_TRUNC).code(), ESTALE);
  EXPECT_EQ(fs().set_xattr({}, file, "user.a", "", XattrMode::kSet).code(), ESTALE);
  EXPECT_EQ(fs().link({}, file, {kRootIno, "link"}).code(), ESTALE);
  EXPECT_EQ(fs().lookup_number(file).code(), ESTALE);
  EXPECT_EQ(on_source("file"), "another file");
  EXPECT_EQ(std::filesystem::status("file").permissions(), permissions);
}

TEST_F(Identities, AnOpenDirectoryFollowsItsRenameElsewhere) {
  for (const bool cached : {false, true}) {
    const std::string name = cached ? "cached" : "new";
    put_file(name + "/file", "mine");
    mount();
    if (cached) list(name);
    const Ino directory = ino(name);
    const std::unique_ptr<Listing> listing = must(fs().open_dir({}, directory));
    if (cached) await_pin(SourceCall::kOpenPath);
    std::filesystem::rename(name, name + "-moved");
    put_file(name + "/file", "theirs");
    expire();

    EXPECT_NE(ino(name), directory);
    EXPECT_EQ(read(name + "/file"), "theirs");
    must(fs().rename({}, {directory, "file", directory, "renamed"}));
    EXPECT_THAT(must(names_in(fs(), directory)), ElementsAre("renamed"));
    EXPECT_EQ(on_source(name + "-moved/renamed"), "mine");
    EXPECT_EQ(listing->sync().code(), 0);
  }
}

TEST_F(Identities, AFileThatStaysOpenOnCachedContentsFollowsItsRenameElsewhere) {
  const std::string name = mount_with_cached_file();
  const std::unique_ptr<OpenFile> reader = open(name, O_RDONLY);
  await_pin(SourceCall::kOpen);
  std::filesystem::rename(name, "rotated");
  std::ofstream("rotated", std::ios::app) << "!";
  expire();
  EXPECT_EQ(read_all(*reader), "./" + name + "!");
}

TEST_F(Identities, AReaderOfCachedContentsKeepsAWriteThoughTheFileIsThenRemovedElsewhere) {
  const std::string name = mount_with_cached_file();
  const std::unique_ptr<OpenFile> reader = open(name, O_RDONLY);
  must(open(name, O_WRONLY)->append("!"));
  std::filesystem::remove(name);
  EXPECT_EQ(read_all(*reader), "./" + name + "!");
}

TEST_F(Identities, ADirectoryThatWasRemovedOrReplacedHereStaysUsableWhileHeld) {
  for (const char* name : {"removed", "replaced", "mover"}) std::filesystem::create_directory(name);
  mount();
  const int descriptors = open_descriptors();
  const std::array directories{ino("removed"), ino("replaced")};
  must(fs().rmdir({}, kRootIno, "removed"));
  rename("mover", "replaced");
  for (const Ino directory : directories) {
    const Attr changed = must(fs().set_attr({}, directory, {.mode = 0701, .mtime = Time{5, 0}}));
    EXPECT_EQ(changed.mode, S_IFDIR | 0701);
    EXPECT_EQ(changed.mtime, (Time{5, 0}));
    EXPECT_EQ(fs().sync(directory).code(), 0);
    EXPECT_EQ(fs().make({}, {directory, "new"}, {S_IFREG | 0644}).code(), ENOENT);
    fs().forget(directory, 1);
  }
  EXPECT_NE(must(stat("replaced")).mode, S_IFDIR | 0701);
  wait_until_idle();
  EXPECT_EQ(open_descriptors(), descriptors);
}

TEST_F(Identities, ANumberFindsOnlyAFileThatHasAName) {
  put_file("d/file", "");
  mount();
  const Ino file = ino("d/file");
  EXPECT_EQ(must(fs().lookup_number(file)).ino, file);
  EXPECT_EQ(must(fs().lookup({}, ino("d"), "..")).ino, kRootIno);
  EXPECT_EQ(fs().lookup_number(Ino{1000}).code(), ESTALE);
  must(fs().unlink({}, ino("d"), "file"));
  EXPECT_EQ(fs().lookup_number(file).code(), ESTALE);

  const uint32_t generation = fs().traits().generation;
  mount();
  EXPECT_NE(fs().traits().generation, generation);
}

}  // namespace
}  // namespace bigdir::test
