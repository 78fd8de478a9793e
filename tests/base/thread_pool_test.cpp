#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <pthread.h>

#include <csignal>
#include <latch>
#include <memory>
#include <set>
#include <string>

#include "base/interrupt.h"

namespace bigdir::test {
namespace {

constexpr Duration kLongEnough = std::chrono::seconds(60);

// Occupies one thread of a pool until it is released.
class Blocker {
 public:
  explicit Blocker(ThreadPool& pool) {
    const auto started = std::make_shared<std::latch>(1);
    pool.submit([started, released = released_] {
      started->count_down();
      released->wait();
    });
    started->wait();
  }
  void release() { released_->count_down(); }

 private:
  const std::shared_ptr<std::latch> released_ = std::make_shared<std::latch>(1);
};

TEST(ThreadPool, RunsTasksByPriorityAndThenInOrder) {
  ThreadPool pool("test", 1);
  Blocker blocker(pool);
  std::string order;
  pool.submit([&] { order += 'd'; });
  pool.submit([&] { order += 'b'; }, ThreadPool::kMedium);
  pool.submit([&] { order += 'e'; });
  pool.submit([&] { order += 'a'; }, ThreadPool::kHigh);
  pool.submit([&] { order += 'c'; }, ThreadPool::kMedium);
  EXPECT_EQ(pool.unfinished(), 6);
  blocker.release();
  ASSERT_TRUE(pool.drain().ok());
  EXPECT_EQ(order, "abcde");
  EXPECT_EQ(pool.submitted(), 6);
}

TEST(ThreadPool, StartsNoMoreThreadsThanAreBusyAtOnce) {
  ThreadPool pool("test", 8);
  std::set<std::thread::id> threads;
  for (int round = 0; round < 20; ++round) {
    pool.submit([&] { threads.insert(std::this_thread::get_id()); });
    ASSERT_TRUE(pool.wait_until_idle(kLongEnough));
  }
  EXPECT_EQ(threads.size(), 1);
}

TEST(ThreadPool, AFullPoolTakesMoreOnlyOnceItsStuckTasksAreAbandoned) {
  ThreadPool pool("test", 2);
  Blocker first(pool);
  Blocker second(pool);
  EXPECT_FALSE(pool.try_submit([] { ADD_FAILURE(); }));
  EXPECT_FALSE(pool.wait_until_idle(Duration::zero()));
  std::latch ran(2);
  pool.submit([&] { ran.count_down(); });
  pool.abandon_running();
  EXPECT_TRUE(pool.try_submit([&] { ran.count_down(); }));
  ran.wait();
  first.release();
  second.release();
  EXPECT_TRUE(pool.wait_until_idle(kLongEnough));
}

TEST(ThreadPool, OnlyAPoolWithoutThreadsRunsATaskOnTheCaller) {
  for (const size_t threads : {0, 1}) {
    ThreadPool pool("test", threads);
    std::thread::id runner;
    pool.submit_or_run([&] { runner = std::this_thread::get_id(); });
    ASSERT_TRUE(pool.drain().ok());
    EXPECT_NE(runner, std::thread::id());
    EXPECT_EQ(runner == std::this_thread::get_id(), threads == 0);
  }
}

TEST(ThreadPool, ItsThreadsBlockSignalsAndTheCallerDoesNot) {
  const auto blocks_sigint = [] {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    return sigismember(&mask, SIGINT) == 1;
  };
  const bool before = blocks_sigint();
  ThreadPool pool("test", 1);
  bool in_pool = false;
  pool.submit([&] { in_pool = blocks_sigint(); });
  ASSERT_TRUE(pool.drain().ok());
  EXPECT_TRUE(in_pool);
  EXPECT_EQ(blocks_sigint(), before);
}

TEST(ThreadPool, AnInterruptEndsADrain) {
  ThreadPool pool("test", 1);
  Blocker blocker(pool);
  const InterruptScope scope([] { return Status(Error(Error::kInterrupted)); });
  EXPECT_TRUE(pool.drain().is(Error::kInterrupted));
  blocker.release();
}

TEST(ThreadPool, DestructionCancelsRunningTasksAndDropsQueuedOnes) {
  Status outcome;
  std::latch started(1);
  {
    ThreadPool pool("test", 1);
    pool.submit([&] {
      started.count_down();
      while ((outcome = check_interrupt()).ok()) std::this_thread::yield();
    });
    pool.submit([] { ADD_FAILURE(); });
    started.wait();
  }
  EXPECT_TRUE(outcome.is(Error::kCancelled));
}

}  // namespace
}  // namespace bigdir::test
