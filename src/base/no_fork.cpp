#include "base/no_fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace bigdir {
namespace {

// Counters rather than a lock, which a child could not release for the parent's other threads.
std::atomic<int> no_fork_scopes = 0;
std::atomic<int> forks_in_progress = 0;

void wait_for_zero(const std::atomic<int>& count) {
  while (count != 0) std::this_thread::sleep_for(std::chrono::microseconds(200));
}

[[gnu::constructor]] void make_fork_wait_for_scopes() {
  const auto before = [] {
    ++forks_in_progress;
    wait_for_zero(no_fork_scopes);
  };
  const auto in_parent = [] { --forks_in_progress; };
  const auto in_child = [] { forks_in_progress = no_fork_scopes = 0; };
  ::pthread_atfork(before, in_parent, in_child);
}

}  // namespace

NoForkScope::NoForkScope() {
  for (++no_fork_scopes; forks_in_progress != 0; ++no_fork_scopes) {
    --no_fork_scopes;
    wait_for_zero(forks_in_progress);
  }
}

NoForkScope::~NoForkScope() { --no_fork_scopes; }

}  // namespace bigdir
