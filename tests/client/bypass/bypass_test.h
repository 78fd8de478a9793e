#pragma once

#include "server/mount/support/mount_test.h"

namespace bigdir::test {

// A prefix for commands. Without the variable, a process takes the bypass only after some calls.
inline const std::string kBypassing = "env BIGDIR_RUN_EAGER=1 bigdir run -- ";

inline constexpr int kNeedsRoot = 77;

inline std::string store_label(const std::string& store) {
  return store == "mem:" ? "Memory" : "Volume";
}

class BypassTest : public MountTest {
 protected:
  // By processes that have exited.
  uint64_t bypassed_calls() { return mounted().stats()["bypass.calls"]; }

  // Runs a command in two new directories, `mnt/plain` and then `mnt/bypass` under `bigdir run`.
  // It must succeed, and print and leave the same in both. It may exit with kNeedsRoot.
  // `who` is a prefix that changes the user.
  void expect_no_difference(const std::string& command, const std::string& who = "");
};

class BypassOnEveryStore : public BypassTest, public testing::WithParamInterface<std::string> {
 protected:
  void mount_store() { mount("--create " + GetParam()); }
};

// Both must have succeeded, and said the same.
void expect_same_success(const Ran& plain, const Ran& bypassing);

}  // namespace bigdir::test
