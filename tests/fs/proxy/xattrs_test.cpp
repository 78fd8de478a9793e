#include <sys/xattr.h>

#include "fs/proxy/slow_source.h"

namespace bigdir::test {
namespace {

constexpr std::string_view kCapability = "security.capability";

class CachedXattrs : public SlowSource {
 protected:
  static void set_on_source(const std::string& path, const char* name) {
    ASSERT_EQ(setxattr(path.c_str(), name, path.data(), path.size(), 0), 0);
  }

  static bool is_xattr(SourceCall call, std::string_view /*path*/) {
    return call == SourceCall::kXattr;
  }
};

TEST_F(CachedXattrs, ValuesAndAbsencesLastUntilStale) {
  put_file("file", "");
  set_on_source("file", "user.a");
  mount();
  const Ino file = ino("file");
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_EQ(must(fs().get_xattr({}, file, "user.a")), "file");
    EXPECT_EQ(fs().get_xattr({}, file, "user.b").code(), ENODATA);
    EXPECT_THAT(must(fs().list_xattrs({}, file)), testing::Contains("user.a"));
    set_on_source("file", "user.b");
  }
  EXPECT_EQ(faults_.count(SourceCall::kXattr), 3);
  expire();
  EXPECT_EQ(fs().get_xattr({}, file, "user.b").code(), 0);
}

TEST_F(CachedXattrs, ANewModeIsNeverShownBesideAnOldAbsence) {
  put_file("file", "");
  mount();
  const Ino file = ino("file");
  ASSERT_EQ(fs().get_xattr({}, file, "user.a").code(), ENODATA);
  set_on_source("file", "user.a");
  std::filesystem::permissions("file", std::filesystem::perms::all);
  read("file");
  ASSERT_EQ(must(stat("file")).mode, S_IFREG | 0777);
  EXPECT_EQ(fs().get_xattr({}, file, "user.a").code(), 0);
}

TEST_F(CachedXattrs, AFailureIsNotKept) {
  put_file("file", "");
  set_on_source("file", "user.a");
  mount();
  faults_.fail(is_xattr, EIO);
  EXPECT_EQ(fs().get_xattr({}, ino("file"), "user.a").code(), EIO);
  faults_.heal();
  EXPECT_EQ(fs().get_xattr({}, ino("file"), "user.a").code(), 0);
}

TEST_F(CachedXattrs, ASourceWithoutThemIsAskedOnce) {
  put_files(".", 20);
  mount();
  faults_.fail(is_xattr, EOPNOTSUPP);
  for (const std::string& name : list("")) {
    EXPECT_EQ(fs().get_xattr({}, ino(name), "user.a").code(), EOPNOTSUPP);
    EXPECT_EQ(fs().list_xattrs({}, ino(name)).code(), EOPNOTSUPP);
    EXPECT_EQ(fs().set_xattr({}, ino(name), "user.a", "", XattrMode::kSet).code(), EOPNOTSUPP);
  }
  wait_until_idle();
  EXPECT_EQ(faults_.count(SourceCall::kXattr), 3);
}

TEST_F(CachedXattrs, OneFileWithoutThemSaysNothingOfASourceThatHasHadThem) {
  for (const char* name : {"first", "lacking", "last"}) put_file(name, "");
  set_on_source("last", "user.a");
  mount();
  faults_.fail(FaultInjector::only(SourceCall::kXattr, "lacking"), EOPNOTSUPP);
  EXPECT_EQ(fs().get_xattr({}, ino("first"), "user.a").code(), ENODATA);
  EXPECT_EQ(fs().get_xattr({}, ino("lacking"), "user.a").code(), EOPNOTSUPP);
  EXPECT_EQ(must(fs().get_xattr({}, ino("last"), "user.a")), "last");
}

TEST_F(CachedXattrs, WritesAskForCapabilitiesOnceAndForANewFileNever) {
  put_file("old", "bytes");
  mount();
  for (const auto& [name, requests] : {std::pair("new", 0), std::pair("old", 1)}) {
    const CreatedFile created = must(fs().create({}, {kRootIno, name}, {0644}, O_WRONLY));
    for (int round = 0; round < 5; ++round) {
      EXPECT_EQ(fs().get_xattr({}, created.attr.ino, kCapability).code(), ENODATA);
      must(created.file->append("+"));
      must(fs().get_attr(created.attr.ino));
    }
    EXPECT_EQ(faults_.count(SourceCall::kXattr), requests);
  }
}

TEST_F(CachedXattrs, TheyAreReadyForACallerWhoAsksTheSameOfEachFile) {
  put_files("d", 200);
  for (int number = 0; number < 200; number += 2) set_on_source("d/" + file_name(number), "user.a");
  mount();
  for (const std::string& name : list("d")) {
    const Ino file = ino("d/" + name);
    const Result<std::string> value = fs().get_xattr({}, file, "user.a");
    EXPECT_EQ(value.ok() ? *value : "", name.back() % 2 == 0 ? "d/" + name : "");
    EXPECT_EQ(fs().get_xattr({}, file, "user.b").code(), ENODATA);
    wait_until_idle();
  }
  EXPECT_LE(counter("xattrs.misses"), 2 * 5);
  EXPECT_LE(faults_.count(SourceCall::kXattr), 2 * 200 + 2);
}

}  // namespace
}  // namespace bigdir::test
