#include "client/lib/parallel_batch.h"

#include <gtest/gtest.h>

#include <thread>

#include "base/interrupt.h"

namespace bigdir::test {
namespace {

using Failure = std::optional<ParallelBatch::Failure>;

Failure for_each_item(size_t items, absl::FunctionRef<Status(size_t item)> work) {
  const auto take_all = [&](ParallelBatch::Cursor& cursor) -> Failure {
    while (const std::optional<ParallelBatch::Range> range = cursor.take()) {
      for (size_t item = range->first; item < range->first + range->count; ++item) {
        if (const Status done = work(item); !done.ok()) return {{item, done.error()}};
      }
    }
    return std::nullopt;
  };
  return ParallelBatch(items, 32, take_all).run();
}

void wait_for_storage() { Environment::system().sleep(std::chrono::milliseconds(5)); }

TEST(ParallelBatch, WhatNeverSleepsStaysOnTheCallingThread) {
  std::vector<std::thread::id> threads(1000);
  const auto work = [&](size_t item) {
    threads[item] = std::this_thread::get_id();
    return Status();
  };
  EXPECT_FALSE(for_each_item(threads.size(), work));
  EXPECT_EQ(threads, std::vector(1000, std::this_thread::get_id()));
}

TEST(ParallelBatch, DoesEachItemOnceWhenSomeAreSlow) {
  std::vector<int> times(2000);
  const auto work = [&](size_t item) {
    if (item % 500 < 20) wait_for_storage();
    ++times[item];
    return Status();
  };
  EXPECT_FALSE(for_each_item(times.size(), work));
  EXPECT_EQ(times, std::vector(2000, 1));
}

TEST(ParallelBatch, OneTimeoutEndsEveryWaitAndIsWhatIsReported) {
  const auto work = [](size_t item) -> Status {
    wait_for_storage();
    if (item == 0) return {};
    if (item == 9) return Error(ETIMEDOUT);
    for (;; wait_for_storage()) TRY(check_interrupt());
  };
  const Failure failure = for_each_item(10, work);
  ASSERT_TRUE(failure);
  EXPECT_EQ(std::pair(failure->item, failure->error.code()), std::pair(size_t{9}, ETIMEDOUT));
}

}  // namespace
}  // namespace bigdir::test
