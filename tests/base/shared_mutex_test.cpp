#include "base/shared_mutex.h"

#include <gtest/gtest.h>

#include <latch>
#include <thread>
#include <vector>

namespace bigdir {
namespace {

// More than there are shards, so that some share one.
constexpr int kManyThreads = 40;

TEST(SharedMutex, ReadersHoldItTogetherAndKeepAWriterOut) {
  SharedMutex mutex;
  std::latch all_in(kManyThreads + 1);
  std::latch tried(1);
  std::vector<std::jthread> readers;
  for (int i = 0; i < kManyThreads; ++i) {
    readers.emplace_back([&] {
      const SharedLock lock(mutex);
      all_in.count_down();
      tried.wait();
    });
  }
  all_in.arrive_and_wait();
  const bool locked = mutex.try_lock();
  if (locked) mutex.unlock();
  EXPECT_FALSE(locked);
  tried.count_down();
  const Lock lock(mutex);
}

TEST(SharedMutex, NoReaderSeesHalfOfAChange) {
  constexpr int kRounds = 300;
  SharedMutex mutex;
  int first = 0;
  int second = 0;
  std::vector<std::jthread> threads;
  for (int i = 0; i < kManyThreads; ++i) {
    threads.emplace_back([&, writes = i % 4 == 0] {
      for (int round = 0; round < kRounds; ++round) {
        if (writes) {
          const Lock lock(mutex);
          ++first;
          std::this_thread::yield();
          ++second;
        } else {
          const SharedLock lock(mutex);
          const int seen = first;
          if (round % 16 == 0) std::this_thread::yield();
          ASSERT_EQ(seen, second);
        }
      }
    });
  }
  threads.clear();
  EXPECT_EQ(second, kManyThreads / 4 * kRounds);
}

}  // namespace
}  // namespace bigdir
