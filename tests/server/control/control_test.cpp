#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <future>

#include "base/interrupt.h"
#include "server/control/client.h"
#include "server/control/server.h"
#include "support/expect.h"
#include "support/skip.h"

namespace bigdir {
namespace {

using test::must;

class Control : public testing::Test {
 protected:
  void start(std::vector<ControlCommand> commands, bool others_may_connect = false) {
    server_.emplace(must(ControlSocket::listen(mount_.device)), std::move(commands),
                    others_may_connect);
  }

  ControlClient connect(uid_t user = ::geteuid()) {
    auto client = std::async(std::launch::async, [&] {
      // Unlike the C library's call, this changes only its own thread.
      CHECK(::syscall(SYS_setresuid, -1, user, -1) == 0);
      return ControlClient::connect(mount_);
    });
    pollfd knock{.fd = server_->listener(), .events = POLLIN};
    EXPECT_EQ(::poll(&knock, 1, 60'000), 1);
    server_->accept();
    return must(client.get());
  }

  MountEntry mount_{.device = "test-" + std::to_string(::getpid()),
                    .options = "user_id=" + std::to_string(::geteuid())};
  std::optional<ControlServer> server_;
};

TEST_F(Control, ACommandKnowsItsCallerAndReturnsOutputAndAnError) {
  start({{"echo", [](const ControlCall& call) -> Status {
            TRY(call.output({call.arguments.begin(), call.arguments.end()}));
            TRY(call.output(
                {std::to_string(call.peer.uid), std::to_string(call.peer.groups.size())}));
            return Error(EDOM, "as planned");
          }}});
  std::vector<std::string> output;
  const Status outcome = connect().call({"echo", "", "two\nlines"}, [&](auto words) {
    output.insert(output.end(), words.begin(), words.end());
  });
  EXPECT_EQ(output, (std::vector<std::string>{"", "two\nlines", std::to_string(::geteuid()),
                                              std::to_string(::getgroups(0, nullptr))}));
  EXPECT_EQ(outcome.code(), EDOM);
  EXPECT_EQ(outcome.error().message(), "as planned");
}

TEST_F(Control, BadCallsFailAndLeaveTheConnectionUsable) {
  start({{"ok", [](const ControlCall&) { return Status(); }}});
  const ControlClient client = connect();
  EXPECT_EQ(client.call({"unknown"}).code(), ENOTSUP);
  EXPECT_EQ(client.call({"ok", std::string(100'000, 'x')}).code(), EMSGSIZE);
  EXPECT_EQ(client.call({"ok"}).code(), 0);
}

TEST_F(Control, AnErrorKeepsItsKind) {
  const std::vector errors{Error(Error::kDamage, "a"), Error(Error::kNoInode, "b"),
                           Error(Error::kStale, "c"), Error::outage(ENOSPC, "d"), Error(EIO, "e")};
  const std::vector kinds{Error::kDamage, Error::kNoInode, Error::kStale, Error::kOutage,
                          Error::kPosix};
  start({{"fail", [&](const ControlCall& call) { return errors[std::stoul(call.arguments[0])]; }}});
  const ControlClient client = connect();
  for (size_t i = 0; i < errors.size(); ++i) {
    const Status outcome = client.call({"fail", std::to_string(i)});
    ASSERT_TRUE(outcome.is(kinds[i])) << i;
    EXPECT_EQ(outcome.code(), errors[i].code());
    EXPECT_EQ(outcome.error().message(), errors[i].message());
  }
}

TEST_F(Control, DataOfAnyLengthArrivesWholeUpToTheReceiversLimit) {
  constexpr size_t kPacket = ControlSocket::kMaxPayloadBytes;
  start({{"mirror", [](const ControlCall& call) -> Status {
            for (std::string data; TRY(call.socket.receive(data, 2 * kPacket));) {
              TRY(call.socket.send(data));
            }
            return {};
          }}});
  const ControlClient client = connect();
  must(client.start({"mirror"}));
  for (const size_t size : {size_t{0}, kPacket - 1, kPacket, kPacket + 1, 2 * kPacket}) {
    std::string sent(size, '\0');
    for (size_t i = 0; i < size; ++i) sent[i] = static_cast<char>(i % 251);
    std::string received;
    must(client.socket().send(sent));
    ASSERT_TRUE(must(client.socket().receive(received)));
    EXPECT_TRUE(received == sent) << size;
  }
  must(client.socket().send(std::string(2 * kPacket + 1, 'x')));
  EXPECT_EQ(client.socket().receive_status().code(), EMSGSIZE);
}

TEST_F(Control, AServerOfAnotherVersionIsNamedAsSuch) {
  const UniqueFd listener = must(ControlSocket::listen(mount_.device));
  auto client = std::async(std::launch::async, [&] { return ControlClient::connect(mount_); });
  pollfd knock{.fd = listener.get(), .events = POLLIN};
  ASSERT_EQ(::poll(&knock, 1, 60'000), 1);
  const UniqueFd connection(::accept(listener.get(), nullptr, nullptr));
  constexpr char kGreeting[] = {'o', 'u', 't', 'c', 'o', 'm', 'e', 0, '0', 0, 0};
  ASSERT_EQ(::write(connection.get(), kGreeting, sizeof kGreeting), std::ssize(kGreeting));
  const Result<ControlClient> refused = client.get();
  ASSERT_EQ(refused.code(), EPROTONOSUPPORT);
  EXPECT_TRUE(refused.error().message().starts_with("its server is another version of bigdir"));
}

TEST_F(Control, AServerOfAnotherUserIsNotBelieved) {
  start({});
  mount_.options = "user_id=" + std::to_string(::geteuid() + 1);
  EXPECT_EQ(ControlClient::connect(mount_).code(), ECONNREFUSED);
}

TEST_F(Control, CallsBeyondACommandsLimitWaitAndHoldUpNoOther) {
  std::atomic<int> begun = 0;
  const auto work = [&](const ControlCall&) {
    if (++begun > 1) return Status();
    while (check_interrupt().ok()) std::this_thread::yield();
    return Status();
  };
  start({{.name = "work", .run = work, .max_running = 1},
         {"ok", [](const ControlCall&) { return Status(); }}});
  const ControlClient first = connect();
  const ControlClient second = connect();
  must(first.start({"work"}));
  while (begun == 0) std::this_thread::yield();
  auto waiting = std::async(std::launch::async, [&] { return second.call({"work"}).code(); });
  EXPECT_EQ(connect().call({"ok"}).code(), 0);
  EXPECT_EQ(waiting.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  first.socket().hang_up();
  EXPECT_EQ(waiting.get(), 0);
}

TEST_F(Control, OtherUsersLeaveHalfOfTheSlotsToTheOwner) {
  if (::geteuid() != 0) SKIP_BECAUSE("it takes root");
  constexpr uid_t kNobody = 65534;
  std::atomic<int> stalled = 0;
  const auto work = [&](const ControlCall& call) {
    if (call.peer.uid == 0) return Status();
    ++stalled;
    while (check_interrupt().ok()) std::this_thread::yield();
    return Status();
  };
  start({{.name = "work", .run = work, .open_to_others = true, .max_running = 2}}, true);
  const ControlClient first = connect(kNobody);
  const ControlClient second = connect(kNobody);
  must(first.start({"work"}));
  while (stalled == 0) std::this_thread::yield();
  must(second.start({"work"}));
  EXPECT_FALSE(second.socket().ready(std::chrono::milliseconds(50)));
  ASSERT_EQ(stalled, 1);
  EXPECT_EQ(connect().call({"work"}).code(), 0);
  first.socket().hang_up();
  while (stalled == 1) std::this_thread::yield();
}

TEST_F(Control, DrainingCancelsWorkAndAdmitsOnlyWhatOutlivesIt) {
  std::promise<void> started;
  bool finished = false;
  const auto work = [&](const ControlCall& call) {
    started.set_value();
    while (!call.cancelled()) std::this_thread::yield();
    finished = true;
    return Status();
  };
  start({{"work", work},
         {.name = "last",
          .run = [](const ControlCall&) { return Status(); },
          .outlives_drain = true}});
  const ControlClient busy = connect();
  const ControlClient idle = connect();
  auto cut_short = std::async(std::launch::async, [&] { return busy.call({"work"}).code(); });
  started.get_future().wait();
  server_->drain();
  EXPECT_TRUE(finished);
  EXPECT_EQ(cut_short.get(), ECONNRESET);
  EXPECT_EQ(idle.call({"work"}).code(), ESHUTDOWN);
  EXPECT_EQ(idle.call({"last"}).code(), 0);
}

}  // namespace
}  // namespace bigdir
