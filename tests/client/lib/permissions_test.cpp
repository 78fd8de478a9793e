// The modes, owners and attributes that writing leaves.

#include <fcntl.h>
#include <unistd.h>

#include <map>

#include "fs/source/source.h"
#include "support/scratch_dir.h"

#include "bigdir/bigdir.h"
#include "client/lib/errors.h"

namespace bigdir::test {
namespace {

using namespace std::string_literals;
using XattrMap = std::map<std::string, std::string>;

// user::rw- user:1002:rw- group::--- mask::rw- other::---
const std::string kPrivateAcl =
    "\2\0\0\0\1\0\6\0\xff\xff\xff\xff\2\0\6\0\xea\3\0\0\4\0\0\0\xff\xff\xff\xff"
    "\x10\0\6\0\xff\xff\xff\xff\x20\0\0\0\xff\xff\xff\xff"s;

class Permissions : public testing::Test {
 protected:
  ~Permissions() override { ::umask(umask_before); }

  // The library has no calls for owners and attributes, so these two go beneath it.
  static void give(const std::string& path, const AttrChange& change, const XattrMap& xattrs) {
    const auto fs = open_volume_source(parse_source("v").take(), {}).take().fs;
    const Ino ino = fs->lookup({}, kRootIno, path)->ino;
    EXPECT_TRUE(fs->set_attr(Caller::checked(), ino, change).ok());
    for (const auto& [name, value] : xattrs)
      fs->set_xattr(Caller::checked(), ino, name, value, XattrMode::kSet).take();
    fs->close().take();
  }

  static XattrMap xattrs_of(const std::string& path) {
    const auto fs = open_volume_source(parse_source("v").take(), {.read_only = true}).take().fs;
    XattrMap all;
    for (const Xattr& xattr : fs->get_xattrs({}, fs->lookup({}, kRootIno, path)->ino).take()) {
      all[xattr.name] = xattr.value;
    }
    fs->close().take();
    return all;
  }

  const ScratchDir scratch;
  const mode_t umask_before = ::umask(022);
};

TEST_F(Permissions, NewFilesFollowTheUmaskOfTheMoment) {
  Volume volume("v", Mode::kCreate);
  for (const mode_t mask : {0077, 0002, 0027}) {
    ::umask(mask);
    const std::string name = std::to_string(mask);
    volume.write(name + "small", "");
    volume.write(name + "large", std::string(200'000, 'x'));
    volume.open(name + "open", O_CREAT);
    volume.make_directory(name + "one");
    volume.make_directories(name + "two/three");
    for (const char* file : {"small", "large", "open"}) {
      EXPECT_EQ(volume.stat(name + file).st_mode, S_IFREG | (0666 & ~mask)) << file;
    }
    for (const char* directory : {"one", "two", "two/three"}) {
      EXPECT_EQ(volume.stat(name + directory).st_mode, S_IFDIR | (0777 & ~mask)) << directory;
    }
  }
  volume.close();

  volume = Volume("v", Mode::kWrite, {.umask = 0007});
  volume.write("fixed", "");
  EXPECT_EQ(volume.stat("fixed").st_mode, S_IFREG | 0660);
}

TEST_F(Permissions, ReplacingKeepsTheOwnerModeAclAndAttributes) {
  Volume("v", Mode::kCreate).write("file", "old");
  const XattrMap kept{{"system.posix_acl_access", kPrivateAcl}, {"user.label", "cat"}};
  give("file", {.uid = 1001, .gid = 2000}, kept);
  ::umask(077);
  for (const size_t size : {0, 10, 200'000}) {
    give("file", {}, {{"security.capability", "for the old program alone"}});
    Volume("v", Mode::kWrite).write("file", std::string(size, 'x'));
    EXPECT_EQ(xattrs_of("file"), kept);
    const struct stat status = Volume("v").stat("file");
    EXPECT_EQ(std::tuple(status.st_uid, status.st_gid, status.st_mode, status.st_size),
              std::tuple(1001, 2000, S_IFREG | 0660, size));
  }
}

TEST_F(Permissions, ReplacingTakesNothingFromTheDirectory) {
  Volume("v", Mode::kCreate).open("file", O_CREAT, 0640);
  give(".", {.mode = 02777, .gid = 2000}, {{"system.posix_acl_default", kPrivateAcl}});
  Volume("v", Mode::kWrite).write("file", "new");
  EXPECT_EQ(xattrs_of("file"), XattrMap());
  const struct stat status = Volume("v").stat("file");
  EXPECT_EQ(std::tuple(status.st_gid, status.st_mode), std::tuple(::getegid(), S_IFREG | 0640));
}

TEST_F(Permissions, ChangingContentsClearsSetIdBitsAsTheKernelDoes) {
  Volume volume("v", Mode::kCreate);
  const std::function<void()> changes[] = {[&] { volume.write("file", "x"); },
                                           [&] { volume.open("file", O_WRONLY | O_TRUNC); },
                                           [&] { volume.open("file", O_WRONLY).append("x"); },
                                           [&] { volume.open("file", O_WRONLY).truncate(0); }};
  const auto expect = [&](mode_t before, mode_t after) {
    for (const auto& change : changes) {
      volume.open("file", O_CREAT | O_EXCL, before);
      change();
      EXPECT_EQ(volume.stat("file").st_mode, S_IFREG | after) << "change " << &change - changes;
      volume.remove("file");
    }
  };
  const bool is_root = ::geteuid() == 0;
  if (is_root) expect(06755, 06755);
  ASSERT_TRUE(!is_root || ::seteuid(1001) == 0);
  expect(06755, 0755);
  expect(06644, 02644);  // Without the group's x, that bit runs nothing.
  ASSERT_TRUE(!is_root || ::seteuid(0) == 0);
}

}  // namespace
}  // namespace bigdir::test
