#include "server/fuse/request_loop.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <latch>
#include <set>
#include <thread>

#include "support/expect.h"

namespace bigdir::fuse {
namespace {

// A socket stands in for the device. Each request is one byte, which is sent back as its reply.
class RunningLoop : public testing::Test {
 protected:
  void start(const std::function<void(char)>& work) {
    std::array<int, 2> ends{};
    ASSERT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()), 0);
    kernel_ = UniqueFd(ends[0]);
    device_ = UniqueFd(ends[1]);
    loop_ = test::must(RequestLoop::start(device_.get(), [this, work](Buffer request) {
      work(request.bytes()[0]);
      EXPECT_EQ(::write(device_.get(), request.bytes().data(), 1), 1);
    }));
  }

  void send(char request) { ASSERT_EQ(::write(kernel_.get(), &request, 1), 1); }

  char reply() {
    char byte = 0;
    EXPECT_EQ(::read(kernel_.get(), &byte, 1), 1);
    return byte;
  }

  UniqueFd kernel_;
  UniqueFd device_;
  std::unique_ptr<RequestLoop> loop_;
};

TEST_F(RunningLoop, OneThreadServesRequestsThatNeverWait) {
  start([](char) {});
  for (int i = 0; i < 100; ++i) send('a');
  for (int i = 0; i < 100; ++i) EXPECT_EQ(reply(), 'a');
  EXPECT_EQ(loop_->threads(), 1U);
}

TEST_F(RunningLoop, RequestsOvertakeThoseThatWait) {
  constexpr int kWaiters = 50;
  std::latch all_waiting(kWaiters);
  std::latch released(1);
  start([&](char request) {
    if (request != 'w') return;
    const BlockingScope blocking;
    all_waiting.count_down();
    released.wait();
  });
  for (int i = 0; i < kWaiters; ++i) send('w');
  all_waiting.wait();
  send('q');
  EXPECT_EQ(reply(), 'q');
  released.count_down();
  for (int i = 0; i < kWaiters; ++i) EXPECT_EQ(reply(), 'w');
  loop_.reset();
}

TEST_F(RunningLoop, NoRequestIsLostAsThreadsHandOver) {
  start([](char request) {
    if (request % 3 == 0) return;
    const BlockingScope blocking;
    if (request % 3 == 1) std::this_thread::yield();
  });
  for (int round = 0; round < 1000; ++round) {
    std::multiset<char> sent;
    std::multiset<char> answered;
    for (int i = 0; i <= round % 7; ++i) send(*sent.insert(static_cast<char>((round + i) % 100)));
    while (answered.size() < sent.size()) answered.insert(reply());
    ASSERT_EQ(answered, sent);
  }
}

TEST_F(RunningLoop, TheEndOfTheConnectionIsSignalled) {
  start([](char) {});
  pollfd ended{.fd = loop_->ended_fd(), .events = POLLIN};
  EXPECT_EQ(::poll(&ended, 1, 0), 0);
  kernel_ = UniqueFd();
  EXPECT_EQ(::poll(&ended, 1, 60'000), 1);
}

}  // namespace
}  // namespace bigdir::fuse
