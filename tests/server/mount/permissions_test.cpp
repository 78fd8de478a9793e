#include <gmock/gmock.h>
#include <sys/xattr.h>

#include <array>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {
namespace {

using Permissions = MountTest;

TEST_P(EveryStore, ExtendedAttributesCanBeTurnedOff) {
  mount_with("noxattr");
  EXPECT_EQ(errno_of(::setxattr("mnt", "user.a", "1", 1, 0)), EOPNOTSUPP);
}

TEST_P(EveryStore, ExtendedAttributesFollowTheirFlagsAndSizes) {
  mount_with();
  std::array<char, 16> buffer{};
  EXPECT_EQ(errno_of(::setxattr("mnt", "user.a", "one", 3, XATTR_REPLACE)), ENODATA);
  EXPECT_EQ(errno_of(::setxattr("mnt", "user.a", "one", 3, XATTR_CREATE)), 0);
  EXPECT_EQ(errno_of(::setxattr("mnt", "user.a", "two", 3, XATTR_CREATE)), EEXIST);
  remount();
  EXPECT_EQ(::getxattr("mnt", "user.a", nullptr, 0), 3);
  EXPECT_EQ(errno_of(::getxattr("mnt", "user.a", buffer.data(), 2)), ERANGE);
  EXPECT_EQ(::listxattr("mnt", buffer.data(), buffer.size()), 7);
  EXPECT_STREQ(buffer.data(), "user.a");
  EXPECT_EQ(::removexattr("mnt", "user.a"), 0);
  EXPECT_EQ(::listxattr("mnt", nullptr, 0), 0);
}

TEST_F(Permissions, AVolumeThatHoldsAttributesAlwaysServesThem) {
  mount("--create -o xattr data.bigdir");
  ASSERT_EQ(::setxattr("mnt", "user.a", "one", 3, 0), 0);
  unmount();
  mount("-o noxattr data.bigdir");
  EXPECT_EQ(::getxattr("mnt", "user.a", nullptr, 0), 3);
}

TEST_P(EveryStore, AclsGrantAccessAndOverrideTheUmask) {
  REQUIRE_ROOT();
  const std::string nobody = as_nobody();
  mount_with("allow_other");
  sh("mkdir mnt/d && setfacl -dm u:65534:rw,o::- mnt/d && umask 077 && echo hi | tee mnt/d/a "
     "mnt/b");
  remount();
  EXPECT_EQ(sh("stat -c %a mnt/d/a mnt/b && " + nobody + "cat mnt/d/a"), "660\n600\nhi\n");
  EXPECT_NE(Process(nobody + "cat mnt/b").wait().code, 0);
  sh("chmod g-rw mnt/d/a");
  EXPECT_NE(Process(nobody + "cat mnt/d/a").wait().code, 0);
}

TEST_F(Permissions, SetIdBitsGoWhenAnOutsiderChangesTheFile) {
  REQUIRE_ROOT();
  const std::string nobody = as_nobody();
  mount("-o xattr,allow_other mem:");
  sh("cd mnt && touch written acl member && chown 65534:0 acl member && chmod 6777 *");
  sh(nobody + "sh -c 'echo x >>mnt/written && setfacl -m u:1:r mnt/acl'");
  sh("setpriv --reuid=65534 --regid=65534 --groups=0 setfacl -m u:1:r mnt/member");
  EXPECT_EQ(sh("cd mnt && stat -c %a written acl member"), "777\n4777\n6777\n");
}

TEST_F(Permissions, TrustedAttributesAreHiddenFromOthers) {
  REQUIRE_ROOT();
  const std::string nobody = as_nobody();
  mount("-o xattr,allow_other mem:");
  sh("setfattr -n trusted.secret mnt && setfattr -n user.open mnt");
  EXPECT_EQ(sh(nobody + "getfattr -m - mnt 2>&1"), "# file: mnt\nuser.open\n\n");
  EXPECT_EQ(sh("setpriv --bounding-set -sys_admin getfattr -m - mnt"),
            "# file: mnt\nuser.open\n\n");
  EXPECT_THAT(sh("getfattr -m - mnt"), testing::HasSubstr("trusted.secret"));
}

TEST_F(Permissions, OthersStayOutWithoutAllowOther) {
  REQUIRE_ROOT();
  const std::string nobody = as_nobody();
  mount("mem:");
  EXPECT_NE(Process(nobody + "ls mnt").wait().code, 0);
}

TEST_F(Permissions, OthersMayUseAMountButNotControlIt) {
  REQUIRE_ROOT();
  const std::string nobody = as_nobody();
  mount("-o allow_other mem:");
  sh("chmod 1777 mnt && touch mnt/roots");
  EXPECT_EQ(sh(nobody + "touch mnt/theirs && stat -c %u mnt/theirs"), "65534\n");
  EXPECT_NE(Process(nobody + "rm -f mnt/roots").wait().code, 0);
  for (const std::string verb : {"stats", "umount", "forget"}) {
    EXPECT_THAT(refusal(nobody + "bigdir " + verb + " mnt"),
                testing::HasSubstr("only the user who mounted it"));
  }
}

}  // namespace
}  // namespace bigdir::test
