// Attributes, snapshots, import and export.

#include <bigdir/bigdir.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/xattr.h>

#include "client/lib/errors.h"
#include "support/scratch_dir.h"

namespace bigdir::test {
namespace {

class Trees : public testing::Test {
 protected:
  const ScratchDir scratch;
  Volume volume{"v.bigdir", Mode::kCreate};
};

TEST_F(Trees, HaveAttributesAsTheSystemCallsGiveThem) {
  volume.write("f", "");
  volume.make_symlink("f", "link");
  volume.set_attributes("link", {.mode = 06755, .modified = timespec{5, 6}});
  volume.set_attributes("link", {.owner = 7}, Link::kNoFollow);
  EXPECT_EQ(volume.stat("f").st_mode, S_IFREG | 06755);
  EXPECT_EQ(volume.stat("f").st_mtim.tv_nsec, 6);
  EXPECT_EQ(volume.lstat("link").st_uid, 7);
  volume.set_attributes("f", {.group = 8});
  EXPECT_EQ(volume.stat("f").st_mode, S_IFREG | 0755);
  EXPECT_ERRNO(EINVAL, volume.set_attributes("f", {.accessed = timespec{0, -5}}));

  volume.set_xattr("link", "user.a", "1");
  EXPECT_ERRNO(EEXIST, volume.set_xattr("f", "user.a", "2", XATTR_CREATE));
  EXPECT_EQ(volume.get_xattr("f", "user.a"), "1");
  EXPECT_EQ(volume.list_xattrs("f"), std::vector<std::string>{"user.a"});
  volume.remove_xattr("f", "user.a");
  EXPECT_ERRNO(ENODATA, volume.get_xattr("f", "user.a"));
}

TEST_F(Trees, LoseCapabilitiesThatWereGivenWhileAFileWasOpen) {
  File file = volume.open("f", O_CREAT | O_WRONLY);
  file.append("1");
  volume.set_xattr("f", "security.capability", std::string("\0\0\0\2", 4).append(16, '\0'));
  file.append("2");
  EXPECT_ERRNO(ENODATA, volume.get_xattr("f", "security.capability"));
}

TEST_F(Trees, ComeBackFromAnArchiveAndADirectory) {
  volume.make_directories("a/d");
  volume.write("a/d/f", std::string(300'000, 'f'));
  volume.write("a/left.out", "");
  volume.make_hard_link("a/d/f", "a/hard");
  for (const char* destination : {"a.tar.zst", "a.dir"}) {
    volume.export_to(destination, "a", {"*.out"});
    volume.make_directories("b/extra");
    volume.import_from(destination, "b", {.update = true, .delete_extra = true});
    EXPECT_EQ(volume.count("b"), 2);
    EXPECT_EQ(volume.stat("b/hard").st_nlink, 2);
    EXPECT_TRUE(volume.read("b/d/f") == volume.read("a/d/f"));
    volume.remove_tree("b");
  }
  volume.import_from("a.tar.zst", "c", {.unpack = false});
  EXPECT_EQ(volume.stat("c/a.tar.zst").st_size, std::filesystem::file_size("a.tar.zst"));
  EXPECT_ERRNO(EINVAL, volume.import_from("v.bigdir", "c"));
  EXPECT_ERRNO(EINVAL, volume.export_to("v.bigdir", "a"));
  EXPECT_ERRNO(ENOENT, volume.export_to("out", "missing"));
}

TEST_F(Trees, DifferFromASnapshotAlsoBesideTheWriter) {
  const auto lines = [](const std::vector<Difference>& differences) {
    std::string text;
    for (const Difference& one : differences)
      text += static_cast<char>(one.kind) + one.path + one.new_path + ' ';
    return text;
  };
  volume.write("old", "");
  volume.create_snapshot("first");
  volume.rename("old", "new");
  volume.create_snapshot("second");
  volume.make_directory("d");
  EXPECT_EQ(lines(volume.diff("first")), "R/old/new +/d ");
  EXPECT_EQ(lines(volume.diff("first", "second")), "R/old/new ");
  EXPECT_EQ(lines(Volume("v.bigdir", Mode::kRead, {.snapshot = "second"}).diff("first")),
            "R/old/new ");
  volume.remove_snapshot("first");
  EXPECT_ERRNO(ENOENT, volume.diff("first"));
  volume.close();

  const Volume reader("v.bigdir");
  ASSERT_EQ(reader.snapshots().size(), 1);
  EXPECT_EQ(lines(reader.diff(reader.snapshots()[0].name)), "+/d ");
}

TEST_F(Trees, AreMergedFromClones) {
  volume.close();
  for (const std::string name : {"first", "second"}) {
    Volume::clone("v.bigdir", name);
    Volume(name, Mode::kWrite).write("f", name);
  }
  EXPECT_EQ(Volume::merge("first", "v.bigdir").changes, 1);
  EXPECT_EQ(Volume::merge("second", "v.bigdir").conflicts, std::vector<std::string>{"/f"});
  EXPECT_TRUE(Volume::merge("second", "v.bigdir", Winner::kVolume).is_applied);
  Volume("v.bigdir", Mode::kWrite, {.mount_options = {"branch"}}).write("g", "branch");
  EXPECT_EQ(Volume("v.bigdir").read_many(std::vector<std::string>{"f", "g"}),
            (std::vector<std::string>{"first", "branch"}));
}

TEST_F(Trees, TakeMountOptionsThatAgreeWithTheMode) {
  EXPECT_ERRNO(EINVAL, Volume("w", Mode::kCreate, {.mount_options = {"ro"}}));
  EXPECT_ERRNO(EINVAL, Volume("w", Mode::kCreate, {.mount_options = {"unheard_of"}}));
  Volume plain("w", Mode::kCreate, {.mount_options = {"noxattr"}});
  EXPECT_ERRNO(EOPNOTSUPP, plain.set_xattr("", "user.a", ""));
}

}  // namespace
}  // namespace bigdir::test
