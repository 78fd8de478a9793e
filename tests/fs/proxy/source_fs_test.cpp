#include "fs/proxy/slow_source.h"

namespace bigdir::test {
namespace {

using testing::HasSubstr;

using Sources = SlowSource;

TEST_F(Sources, ADirectoryThatBecameASymbolicLinkIsNotFollowed) {
  put_file("source/d/file", "inside");
  put_file("outside/file", "outside");
  const std::unique_ptr<Filesystem> served = must(open_proxy("source", {}));
  const Ino directory = must(served->lookup({}, kRootIno, "d")).ino;
  const Ino file = must(served->lookup({}, directory, "file")).ino;
  std::filesystem::remove_all("source/d");
  std::filesystem::create_directory_symlink("../outside", "source/d");

  EXPECT_EQ(served->open({}, file, O_RDONLY).code(), ESTALE);
  EXPECT_EQ(served->open_dir({}, directory).code(), ESTALE);
  EXPECT_EQ(served->make({}, {directory, "new"}, {S_IFREG | 0644}).code(), ESTALE);
  EXPECT_EQ(served->unlink({}, directory, "file").code(), ESTALE);
  EXPECT_EQ(must(served->lookup({}, kRootIno, "d")).type(), FileType::kSymlink);
}

TEST_F(Sources, AFileThatBecameASymbolicLinkIsNotFollowed) {
  put_file("file", "");
  put_file("target", "intact");
  const std::filesystem::perms permissions = std::filesystem::status("target").permissions();
  mount();
  const Ino file = ino("file");
  std::filesystem::remove("file");
  std::filesystem::create_symlink("target", "file");

  EXPECT_FALSE(fs().open({}, file, O_WRONLY | O_TRUNC).ok());
  EXPECT_FALSE(fs().create({}, {kRootIno, "file"}, {0644}, O_WRONLY | O_TRUNC).ok());
  EXPECT_FALSE(fs().set_attr({}, file, {.size = 0}).ok());
  EXPECT_FALSE(fs().set_attr({}, file, {.mode = 0}).ok());
  EXPECT_EQ(on_source("target"), "intact");
  EXPECT_EQ(std::filesystem::status("target").permissions(), permissions);
}

TEST_F(Sources, NoNameLeadsOutOfTheSource) {
  mount();
  for (const char* name : {"../x", "/etc"}) {
    EXPECT_EQ(fs().make({}, {kRootIno, name}, {S_IFDIR | 0755}).code(), EINVAL) << name;
    EXPECT_EQ(fs().lookup({}, kRootIno, name).code(), EINVAL) << name;
  }
  EXPECT_EQ(fs().make({}, {kRootIno, ".."}, {S_IFDIR | 0755}).code(), EINVAL);
  EXPECT_EQ(must(fs().lookup({}, kRootIno, "..")).ino, kRootIno);
}

TEST_F(Sources, PathsMayBeLongerThanTheKernelTakesAtOnce) {
  mount();
  const std::string name(250, 'd');
  std::vector<Ino> path{kRootIno};
  while (path.size() < 20)
    path.push_back(must(fs().make({}, {path.back(), name}, {S_IFDIR | 0755})).ino);
  for (path.pop_back(); !path.empty(); path.pop_back()) must(fs().rmdir({}, path.back(), name));
  EXPECT_TRUE(std::filesystem::is_empty("."));
}

TEST_F(Sources, ASourceThatVanishesGivesErrorsUntilItReturns) {
  put_file("source/old", "");
  const std::unique_ptr<Filesystem> served = must(open_proxy("source", {}));
  std::filesystem::remove_all("source");
  EXPECT_EQ(served->lookup({}, kRootIno, "old").code(), ESTALE);
  EXPECT_EQ(names_in(*served, kRootIno).code(), ESTALE);
  put_file("source/new", "");
  EXPECT_EQ(must(names_in(*served, kRootIno)), Names{"new"});
}

TEST_F(Sources, AFailedChangeKeepsItsErrorAndCorrectsTheCache) {
  mount();
  list("");
  put_file("theirs", "");
  EXPECT_EQ(fs().create({}, {kRootIno, "theirs"}, {0644}, O_WRONLY | O_EXCL).code(), EEXIST);
  EXPECT_EQ(stat("theirs").code(), 0);
  faults_.fail(FaultInjector::only(SourceCall::kChange, "theirs"), EBUSY);
  EXPECT_EQ(fs().unlink({}, kRootIno, "theirs").code(), EBUSY);
  EXPECT_EQ(list(""), Names{"theirs"});
}

TEST_F(Sources, AFailedLookupIsNotRememberedAsAnAbsence) {
  put_file("file", "");
  mount();
  faults_.fail(FaultInjector::any(), EHOSTDOWN);
  EXPECT_EQ(stat("file").code(), EHOSTDOWN);
  faults_.heal();
  EXPECT_EQ(stat("file").code(), 0);
}

TEST_F(Sources, AnAliasThatCannotBeCheckedIsNeitherWrittenNorTakenForAbsent) {
  put_file("a", "old");
  std::filesystem::create_hard_link("a", "b");
  mount();
  const Ino file = ino("a");
  ASSERT_EQ(ino("b"), file);
  for (const int code : {EHOSTDOWN, ESTALE}) {
    faults_.fail(FaultInjector::only(SourceCall::kStat, "a"), code);
    EXPECT_EQ(fs().open({}, file, O_WRONLY).code(), code);
    faults_.heal();
    EXPECT_EQ(stat("a").code(), 0);
  }
}

TEST_F(Sources, AWhiteoutTakesTheOldName) {
  put_file("old", "bytes");
  mount();
  list("");
  const Status moved =
      fs().rename({}, {kRootIno, "old", kRootIno, "new", RenameMode::kReplace, /*whiteout=*/true});
  if (moved.code() == EINVAL || moved.code() == EPERM) GTEST_SKIP() << "the host has no whiteouts";
  EXPECT_EQ(must(stat("old")).type(), FileType::kCharDevice);
  EXPECT_EQ(read("new"), "bytes");
  EXPECT_THAT(list(""), testing::UnorderedElementsAre("old", "new"));
}

TEST_F(Sources, ReadOnlyChangesNothing) {
  put_file("file", "intact");
  options_.read_only = true;
  mount();
  const Ino file = ino("file");
  EXPECT_EQ(fs().open({}, file, O_RDONLY | O_TRUNC).code(), EROFS);
  EXPECT_EQ(fs().write({}, file, 0, "x").code(), EROFS);
  EXPECT_EQ(fs().set_attr({}, file, {.size = 0}).code(), EROFS);
  EXPECT_EQ(fs().unlink({}, kRootIno, "file").code(), EROFS);
  EXPECT_EQ(fs().create({}, {kRootIno, "new"}, {0644}, O_WRONLY).code(), EROFS);
  EXPECT_EQ(read("file"), "intact");
}

TEST_F(Sources, AMountpointInsideTheSourceOrAboveItIsRefused) {
  put_file("top/source/inner/file", "");
  put_file("top/source2/file", "");
  std::filesystem::create_directory_symlink("top/source/inner", "link");
  for (const char* inside : {"top/source", "top/source/inner", "link"}) {
    EXPECT_THAT(check_proxy_mountpoint("top/source", inside).error().message(),
                HasSubstr("is inside the source"));
  }
  EXPECT_THAT(check_proxy_mountpoint("top/source", "top").error().message(), HasSubstr("hide"));
  EXPECT_EQ(check_proxy_mountpoint("top/source", "top/source2").code(), 0);
}

TEST_F(Sources, BadSettingsAreNamed) {
  const auto complaint = [](const char* source, const ProxyOptions& options) {
    return open_proxy(source, options).error().message();
  };
  EXPECT_EQ(complaint("absent", {}), "absent: No such file or directory");
  EXPECT_THAT(complaint(".", {.threads = 0}), HasSubstr("threads="));
  EXPECT_THAT(complaint(".", {.memory_bytes = 1}), HasSubstr("memory="));
  EXPECT_THAT(complaint(".", {.stale = -1s}), HasSubstr("stale="));
  EXPECT_THAT(complaint(".", {.timeout = 0s}), HasSubstr("timeout="));
}

}  // namespace
}  // namespace bigdir::test
