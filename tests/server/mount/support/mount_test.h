#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "base/stats.h"
#include "base/text.h"
#include "server/mount/support/process.h"
#include "support/expect.h"
#include "support/scratch_dir.h"
#include "support/skip.h"

namespace bigdir::test {

// Runs a bash script that must succeed, and returns its output. `bigdir` is on the path.
std::string sh(const std::string& script, const char* file = __builtin_FILE(),
               int line = __builtin_LINE());
// Runs one that must fail with a single line of explanation, and returns that line.
std::string refusal(const std::string& script, const char* file = __builtin_FILE(),
                    int line = __builtin_LINE());

bool is_mounted(const std::string& path);
// The errno of a system call that returned `result`, or 0.
int errno_of(long result);
// Opens a file that must open.
UniqueFd open_file(const std::string& path, int flags);

// A server in the foreground, so that a crash or a sanitizer's report fails the test.
class Mounted {
 public:
  // Runs `bigdir mount -f ARGUMENTS MOUNTPOINT`, making the mountpoint, and waits until it is
  // ready. Both are pasted into a script.
  Mounted(const std::string& arguments, const std::string& mountpoint);
  // The same, for any process that mounts there.
  Mounted(std::unique_ptr<Process> server, std::string mountpoint);

  Process& server() { return *server_; }
  Stats stats() const;
  // `bigdir umount`, then `expect_clean_exit`.
  void unmount();
  void expect_clean_exit();

 private:
  const std::string mountpoint_;
  const std::unique_ptr<Process> server_;
};

// Runs each test in a scratch directory that holds an empty `mnt`, and clears the mounts it leaves
// there. Under root, the process also moves to a mount namespace of its own.
class MountTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Mounts at `mnt`.
  void mount(const std::string& arguments);
  void unmount();
  Mounted& mounted() { return *mounted_; }
  // Takes `mnt` as gone, after its server has ended in some other way.
  void forget_mount() { mounted_.reset(); }

  // Returns a prefix for commands that runs them as `nobody`, who then finds /dev/fuse with `mode`.
  // Root only. The machine's own device is not touched.
  std::string as_nobody(mode_t device_mode = 0666);

  const ScratchDir scratch_;

 private:
  std::unique_ptr<Mounted> mounted_;
  std::string path_before_;
  bool covers_device_ = false;
};

// Tests that must hold on `mem:` and on a volume. Write them as TEST_P(EveryStore, ...).
class EveryStore : public MountTest, public testing::WithParamInterface<std::string> {
 protected:
  void mount_with(const std::string& options = "defaults");
  // Leaves nothing in the kernel's caches. A volume is unmounted and mounted again. For `mem:`,
  // the kernel is made to drop what it can, which takes root; without, this does nothing.
  void remount();

 private:
  std::string options_;
};

}  // namespace bigdir::test

#define REQUIRE_ROOT() \
  if (::geteuid() != 0) SKIP_BECAUSE("it takes root")
