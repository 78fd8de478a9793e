#include <gtest/gtest.h>
#include <linux/posix_acl.h>

#include "fs/conformance/operations/files.h"
#include "fs/posix/acl.h"
#include "fs/posix/xattr_set.h"
#include "support/expect.h"

namespace bigdir::test {
namespace {

using posix::Acl;
using posix::XattrSet;
using std::operator""s;

TEST(XattrSet, ItsStoredFormNeverChanges) {
  XattrSet set;
  set.set("b", std::string(258, 'v'));
  set.set("aa", "");
  EXPECT_EQ(must(set.encode()), "\2\0\0\0aa\1\2\1\0b"s + std::string(258, 'v'));
}

TEST(XattrSet, MalformedBytesAreRefused) {
  const std::string sound = "\1\2\0\0bvv"s;
  EXPECT_EQ(must(XattrSet::decode(sound)).get("b"), "vv");
  for (size_t length = 1; length < sound.size(); ++length) {
    EXPECT_EQ(XattrSet::decode(sound.substr(0, length)).code(), EIO) << length;
  }
  for (const std::string& tail : {sound, "\1\0\0\0a"s, "\0\0\0\0"s, "\2\0\0\0c\0"s}) {
    EXPECT_EQ(XattrSet::decode(sound + tail).code(), EIO);
  }
  EXPECT_EQ(XattrSet::decode("\1\1\0\1a"s + std::string(65'537, 'v')).code(), EIO);
}

TEST(XattrSet, ItsNamesAlwaysFitAListxattrReply) {
  XattrSet set;
  for (int i = 0; i < 256; ++i) set.set(std::to_string(1000 + i) + std::string(251, 'n'), "");
  EXPECT_TRUE(set.encode().ok());
  set.set("x", "");
  EXPECT_EQ(set.encode().code(), ENOSPC);
}

TEST(Acl, OnlyWhatLinuxAcceptsIsValid) {
  constexpr AclRule kOwner{ACL_USER_OBJ, 7};
  constexpr AclRule kUser{ACL_USER, 1, 5};
  constexpr AclRule kGroup{ACL_GROUP_OBJ, 5};
  constexpr AclRule kMask{ACL_MASK, 6};
  constexpr AclRule kOther{ACL_OTHER, 4};
  const std::string valid =
      acl_value({kOwner, kUser, {ACL_USER, 2, 6}, kGroup, {ACL_GROUP, 3, 5}, kMask, kOther});
  EXPECT_EQ(must(Acl::parse(valid)).value().encode(), valid);
  EXPECT_EQ(must(Acl::parse(valid)).value().permissions(), 0764);
  EXPECT_FALSE(must(Acl::parse(acl_value({}))).has_value());

  for (const std::string& invalid :
       {acl_value({kOwner, kGroup}), acl_value({kOwner, kUser, kGroup, kOther}),
        acl_value({kGroup, kOwner, kOther}), acl_value({kOwner, kOwner, kGroup, kOther}),
        acl_value({kOwner, kGroup, kUser, kMask, kOther}),
        acl_value({kOwner, {ACL_USER, 1}, kGroup, kMask, kOther}),
        acl_value({kOwner, kGroup, {ACL_OTHER, 8}}), acl_value({kOwner, kGroup, kOther, {64, 0}}),
        valid.substr(0, 3), valid + "x"}) {
    EXPECT_EQ(Acl::parse(invalid).code(), EINVAL) << testing::PrintToString(invalid);
  }
  EXPECT_EQ(Acl::parse("\1" + valid.substr(1)).code(), EOPNOTSUPP);
}

}  // namespace
}  // namespace bigdir::test
