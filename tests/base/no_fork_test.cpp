#include "base/no_fork.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

namespace bigdir::test {
namespace {

TEST(NoForkScope, AChildNeverSeesTheInsideOfOne) {
  std::atomic<bool> is_inside = false;
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const NoForkScope scope;
      is_inside = true;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      is_inside = false;
    }
  });
  for (int round = 0; round < 5; ++round) {
    while (!is_inside) std::this_thread::yield();
    const pid_t child = ::fork();
    if (child == 0) {
      const NoForkScope usable_here;
      ::_exit(is_inside ? 1 : 0);
    }
    int status = -1;
    ASSERT_EQ(::waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace bigdir::test
