#include <linux/posix_acl.h>

#include "fs/conformance/conformance.h"

namespace bigdir::test {
namespace {

// Owner rw-, user 42 rwx, group r--, and the given mask and others.
std::string acl_with_user(uint16_t mask, uint16_t others) {
  return acl_value({{ACL_USER_OBJ, 6},
                    {ACL_USER, 7, 42},
                    {ACL_GROUP_OBJ, 4},
                    {ACL_MASK, mask},
                    {ACL_OTHER, others}});
}

TEST_P(AnyFilesystem, TimesKeepNanosecondsAlsoBefore1970) {
  const Ino file = make_file(kRootIno, "file");
  must(fs().set_attr({}, file, {.atime = Time{-86'400, 1}, .mtime = Time{5, 999'999'999}}));
  must(fs().set_attr({}, file, {.mode = 0600}));
  EXPECT_EQ(attr(file).atime, (Time{-86'400, 1}));
  EXPECT_EQ(attr(file).mtime, (Time{5, 999'999'999}));
  EXPECT_EQ(attr(file).mode, S_IFREG | 0600);
}

TEST_P(StoredFilesystem, ChangesStampExactlyTheTimesThatPosixNames) {
  const Ino dir = make_dir(kRootIno, "dir");
  const Ino file = make_file(dir, "file", "x");
  // Which of the file's and then the directory's times an action changes.
  const auto stamped = [&](const auto& action) {
    constexpr Time kOld{1, 1};
    for (const Ino ino : {file, dir}) {
      must(fs().set_attr({}, ino, {.atime = kOld, .mtime = kOld, .ctime = kOld}));
    }
    must(action());
    std::string marks;
    for (const Attr& now : {attr(file), attr(dir)}) {
      marks += {now.atime != kOld ? 'a' : '-', now.mtime != kOld ? 'm' : '-',
                now.ctime != kOld ? 'c' : '-'};
    }
    return marks;
  };
  EXPECT_EQ(stamped([&] { return read_file(fs(), file, 0, 1); }), "------");
  EXPECT_EQ(stamped([&] { return fs().write({}, file, 0, ""); }), "------");
  EXPECT_EQ(stamped([&] { return fs().write({}, file, 0, "y"); }), "-mc---");
  EXPECT_EQ(stamped([&] { return fs().set_attr({}, file, {.size = 9}); }), "-mc---");
  EXPECT_EQ(stamped([&] { return fs().fallocate({}, file, 0, 0, 99); }), "-mc---");
  EXPECT_EQ(stamped([&] { return fs().set_attr({}, file, {.uid = 9}); }), "--c---");
  EXPECT_EQ(stamped([&] { return fs().set_attr({}, file, {.atime = kTimeNow}); }), "a-c---");
  EXPECT_EQ(stamped([&] { return fs().set_xattr({}, file, "user.a", "", XattrMode::kSet); }),
            "--c---");
  EXPECT_EQ(stamped([&] { return try_make(dir, "new", {S_IFIFO}); }), "----mc");
  EXPECT_EQ(stamped([&] { return fs().link({}, file, {dir, "a"}); }), "--c-mc");
  EXPECT_EQ(stamped([&] { return fs().rename({}, {dir, "a", dir, "b", {}}); }), "--c-mc");
  EXPECT_EQ(stamped([&] { return fs().unlink({}, dir, "b"); }), "--c-mc");
}

TEST_P(StoredFilesystem, ANewInodeTakesTheCallersOwnerAndUmask) {
  const Caller caller = Caller::checked(4'000'000'000, 8, 027);
  const Attr made = must(fs().make(caller, {kRootIno, "null"}, {S_IFCHR | 0666, 0x1234'5678'9abc}));
  EXPECT_EQ(attr(made.ino), made);
  EXPECT_EQ(made.uid, 4'000'000'000);
  EXPECT_EQ(made.gid, 8);
  EXPECT_EQ(made.mode, S_IFCHR | 0640);
  EXPECT_EQ(made.device, 0x1234'5678'9abc);
  EXPECT_EQ(try_make(kRootIno, "typeless", {S_IFMT}).code(), EINVAL);
  EXPECT_EQ(fs().set_attr({}, made.ino, {.mtime = Time{0, 1'000'000'000}}).code(), EINVAL);
}

TEST_P(StoredFilesystem, ASetGidDirectoryHandsDownItsGroup) {
  const Ino dir = make_dir(kRootIno, "dir");
  must(fs().set_attr({}, dir, {.mode = S_ISGID | 0775, .gid = 77}));
  const Attr file = attr(make_file(dir, "file"));
  const Attr subdirectory = attr(make_dir(dir, "dir"));
  EXPECT_EQ(file.gid, 77);
  EXPECT_EQ(file.mode, S_IFREG | 0644);
  EXPECT_EQ(subdirectory.gid, 77);
  EXPECT_EQ(subdirectory.mode, S_IFDIR | S_ISGID | 0755);
}

TEST_P(StoredFilesystem, XattrsAreCreatedReplacedAndRemoved) {
  const Ino file = make_file(kRootIno, "file");
  const std::string binary("\0\xff\0", 3);
  EXPECT_EQ(fs().set_xattr({}, file, "user.a", "1", XattrMode::kReplace).code(), ENODATA);
  must(fs().set_xattr({}, file, "user.a", "1", XattrMode::kCreate));
  EXPECT_EQ(fs().set_xattr({}, file, "user.a", "2", XattrMode::kCreate).code(), EEXIST);
  must(fs().set_xattr({}, file, "user.a", binary, XattrMode::kReplace));
  must(fs().set_xattr({}, file, "trusted.empty", "", XattrMode::kSet));
  EXPECT_EQ(must(fs().get_xattr({}, file, "user.a")), binary);
  EXPECT_EQ(must(fs().get_xattr({}, file, "trusted.empty")), "");

  must(fs().remove_xattr({}, file, "user.a"));
  EXPECT_EQ(fs().remove_xattr({}, file, "user.a").code(), ENODATA);
  EXPECT_EQ(fs().get_xattr({}, file, "user.a").code(), ENODATA);
  EXPECT_EQ(must(fs().list_xattrs({}, file)), std::vector<std::string>{"trusted.empty"});
}

TEST_P(StoredFilesystem, XattrsPastALimitAreRefusedAndTheRestKept) {
  const Ino file = make_file(kRootIno, "file");
  const auto set = [&](const std::string& name, size_t bytes) {
    return fs().set_xattr({}, file, name, std::string(bytes, 'v'), XattrMode::kSet).code();
  };
  EXPECT_EQ(set("user." + std::string(250, 'n'), 1), 0);
  EXPECT_EQ(set("user." + std::string(251, 'n'), 1), ERANGE);
  EXPECT_EQ(set("user.", 1), EINVAL);
  EXPECT_EQ(set("unknown.a", 1), EOPNOTSUPP);
  EXPECT_EQ(set("user.big", 65'537), E2BIG);
  EXPECT_EQ(set("user.big", 65'536), 0);
  EXPECT_EQ(set("user.second", 65'536), ENOSPC);
  EXPECT_EQ(must(fs().get_xattr({}, file, "user.big")), std::string(65'536, 'v'));
}

TEST_P(StoredFilesystem, AnAccessAclAndTheModeFollowEachOther) {
  const Ino file = make_file(kRootIno, "file");
  must(fs().set_xattr({}, file, kAccessAcl, acl_with_user(7, 1), XattrMode::kSet));
  EXPECT_EQ(attr(file).mode, S_IFREG | 0671);
  must(fs().set_attr({}, file, {.mode = 0624}));
  EXPECT_EQ(must(fs().get_xattr({}, file, kAccessAcl)), acl_with_user(2, 4));

  const std::string plain = acl_value({{ACL_USER_OBJ, 7}, {ACL_GROUP_OBJ, 5}, {ACL_OTHER, 0}});
  must(fs().set_xattr({}, file, kAccessAcl, plain, XattrMode::kSet));
  EXPECT_EQ(attr(file).mode, S_IFREG | 0750);
  EXPECT_EQ(fs().get_xattr({}, file, kAccessAcl).code(), ENODATA);
}

TEST_P(StoredFilesystem, ADefaultAclIsInheritedInPlaceOfTheUmask) {
  const Ino dir = make_dir(kRootIno, "dir");
  must(fs().set_xattr({}, dir, kDefaultAcl, acl_with_user(7, 5), XattrMode::kSet));
  const Attr file = must(fs().make({.umask = 077}, {dir, "file"}, {S_IFREG | 0666}));
  EXPECT_EQ(file.mode, S_IFREG | 0664);
  EXPECT_EQ(must(fs().get_xattr({}, file.ino, kAccessAcl)), acl_with_user(6, 4));
  EXPECT_EQ(fs().get_xattr({}, file.ino, kDefaultAcl).code(), ENODATA);
  EXPECT_EQ(fs().set_xattr({}, file.ino, kDefaultAcl, acl_with_user(7, 5), {}).code(), EACCES);
  EXPECT_EQ(must(fs().get_xattr({}, make_dir(dir, "dir"), kDefaultAcl)), acl_with_user(7, 5));
}

}  // namespace
}  // namespace bigdir::test
