#pragma once

#include <gmock/gmock.h>

#include "server/mount/support/mount_test.h"

namespace bigdir::test {

using testing::HasSubstr;

// Tests that must hold for VOLUME:/path and inside a mount. Scripts find the root of the one or the
// other in $P.
class EveryPlace : public MountTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override;
};

// Makes a directory with every kind of file, name and attribute that this user can make.
void make_odd_tree(const std::string& path);
// All that must survive a copy of a tree, one file a line.
std::string describe_tree(const std::string& path);

}  // namespace bigdir::test
