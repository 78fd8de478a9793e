// A passing failure passes, and is taken for nothing worse.

#include <netinet/in.h>
#include <sys/socket.h>

#include <latch>
#include <set>
#include <thread>

#include "base/interrupt.h"
#include "base/unique_fd.h"
#include "engine/backend/s3/bucket_test.h"
#include "engine/backend/s3/superblock_object.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;
using s3::HttpReply;
using s3::HttpRequest;
using testing::HasSubstr;

bool is_for_segment(const HttpRequest& request) {
  return request.url.query.empty() && !request.url.path.ends_with(s3::kSuperblockName);
}

class BucketOutage : public BucketTest {
 protected:
  static constexpr SegmentId kSegment{0, 1000};

  void fail_for(Duration length) { outage_end_ = environment_.uptime() + length; }

  // In an outage every other request takes effect, though none is confirmed.
  SimBucket::Network network() {
    return [this](const HttpRequest&, const SimBucket::Serve& serve) -> Result<HttpReply> {
      if (requests_++ == outage_at_request_) fail_for(5min);
      if (environment_.uptime() >= outage_end_) return serve();
      if (requests_ % 2 == 0) return complaint(503, "ServiceUnavailable");
      serve();
      return connection_lost();
    };
  }

  std::unique_ptr<Backend> open_backend(OpenMode mode, SimBucket::Network through = nullptr) {
    return must(open_bucket_backend(bucket().connect(through ? through : network()), mode,
                                    disk_->options, environment_));
  }
  // Returns its name in the bucket.
  std::string store_segment() {
    const std::unique_ptr<Backend> writer = open_backend(OpenMode::kWrite);
    must(writer->write(kSegment, 0, std::string(2 * kSectorBytes, 'x')));
    must(writer->seal(kSegment));
    must(writer->sync());
    const std::vector<std::string> names = bucket().names();
    return *std::ranges::find_if(names,
                                 [](const std::string& name) { return name.ends_with("3e8"); });
  }
  static Status read_segment(Backend& backend) {
    std::string bytes(2 * kSectorBytes, '?');
    TRY(backend.read(kSegment, 0, bytes));
    EXPECT_EQ(bytes, std::string(2 * kSectorBytes, 'x'));
    return {};
  }

  Duration outage_end_{};
  int64_t requests_ = 0;
  int64_t outage_at_request_ = -1;
};

TEST_F(BucketOutage, OfAnHourLosesNothingThatWasAccepted) {
  const OpenVolume writer = open_writer(network());
  fail_for(1h);
  must(store(writer, "during", std::string(100'000, 'x')));
  EXPECT_GE(environment_.uptime(), outage_end_);
  must(store(writer, "later", "y"));
  must(writer.fs->close());
  must(verify_sim_volume(*disk_));
  EXPECT_EQ(must(load(open_follower(), "during")), std::string(100'000, 'x'));
}

TEST_F(BucketOutage, BeginningAtAnyRequestOfAnyWorkIsOutlasted) {
  const std::string bytes(40'000, 'x');
  int64_t moment = 0;
  for (;; ++moment) {
    disk_ = make_bucket_volume(environment_);
    disk_->options.grace = {};
    disk_->options.memory_bytes = 0;
    const OpenVolume writer = open_writer(network());
    outage_at_request_ = requests_ + moment;
    const auto step = [&](Operation operation) {
      return [&writer, operation]() -> Status { return TRY(run(writer, operation)), Status(); };
    };
    const std::function<Status()> steps[] = {
        step({.verb = Verb::kMake, .path = "doomed", .mode = S_IFREG}),
        step({.verb = Verb::kWrite, .path = "doomed", .bytes = bytes}),
        step({.verb = Verb::kMake, .path = "kept", .mode = S_IFREG}),
        step({.verb = Verb::kWrite, .path = "kept", .bytes = bytes}),
        [&] { return writer.volume->engine().writer()->checkpoint(); },
        step({.verb = Verb::kTruncate, .path = "doomed"}),
        [&] { return writer.volume->engine().writer()->compact([](uint64_t) { return true; }); }};
    for (const auto& attempt : steps) {
      if (attempt().ok()) continue;
      environment_.sleep(5min);
      must(attempt());
    }
    if (std::exchange(outage_at_request_, -1) >= requests_) break;
    environment_.sleep(5min);
    must(writer.fs->close());
    must(verify_sim_volume(*disk_));
    ASSERT_EQ(must(load(open_follower(), "kept")), bytes) << moment;
  }
  EXPECT_GT(moment, 20);
}

TEST_F(BucketOutage, ClosingEndsInBoundedTimeAndNamesTheCause) {
  const OpenVolume writer = open_writer(network());
  for (int i = 0; i < 30; ++i) must(store(writer, std::to_string(i), "x"));
  must(run(writer, {.verb = Verb::kMake, .path = "late", .mode = S_IFREG}));
  fail_for(24h);
  const Duration start = environment_.uptime();
  EXPECT_THAT(writer.fs->close().error().message(), HasSubstr("127.0.0.1:1"));
  EXPECT_LT(environment_.uptime() - start, 3 * BucketOptions().timeout);
}

TEST_F(BucketOutage, DoesNotCostAReaderItsIndexOfNames) {
  const OpenVolume writer = open_writer();
  for (int i = 0; i < 300; ++i) {
    must(run(writer, {.verb = Verb::kMake, .path = std::to_string(i), .mode = S_IFREG}));
    writer.volume->run_background_work();
  }
  must(writer.fs->close());
  disk_->options.memory_bytes = 0;
  const OpenVolume reader = open_follower(network());
  must(reader.fs->lookup({}, kRootIno, "7"));
  ASSERT_GT(reader.stat("dirhash.buckets_read"), 0U);
  const uint64_t scanned = reader.stat("dirhash.scanned_entries");
  fail_for(24h);
  for (const char* name : {"100", "150", "200"}) {
    EXPECT_THAT(reader.fs->lookup({}, kRootIno, name).code(), testing::AnyOf(ETIMEDOUT, EIO));
  }
  fail_for(0s);
  must(reader.fs->lookup({}, kRootIno, "250"));
  EXPECT_EQ(reader.stat("dirhash.scanned_entries"), scanned);
}

TEST_F(BucketOutage, AReplyWithAFlippedBitIsFetchedAgain) {
  must(store(open_writer(), "file", std::string(50'000, 'x') + "needle"));
  int flips_left = 1;
  const OpenVolume reader = open_follower([&](const HttpRequest&, const auto& serve) {
    HttpReply reply = serve();
    const size_t at = reply.body.find("needle");
    if (at != std::string::npos && flips_left-- > 0) reply.body[at] ^= 1;
    return reply;
  });
  EXPECT_THAT(must(load(reader, "file")), testing::EndsWith("needle"));
  EXPECT_LT(flips_left, 0);
}

TEST_F(BucketOutage, AReplyThatIsCutShortOrAGarbledSuperblockIsFetchedAgain) {
  store_segment();
  std::set<std::string> seen;
  const auto reader =
      open_backend(OpenMode::kRead, [&](const HttpRequest& request, const auto& serve) {
        HttpReply reply = serve();
        if (seen.insert(request.url.path).second)
          reply = {200, reply.headers, reply.body.substr(0, 20)};
        return reply;
      });
  must(read_segment(*reader));
}

TEST_F(BucketOutage, OnlyBytesThatAreGoneForGoodAreDamage) {
  const std::string name = store_segment();
  const auto writer = open_backend(OpenMode::kWrite);
  const auto reader = open_backend(OpenMode::kRead);
  fail_for(2min + 1s);
  const Error timeout = read_segment(*writer).error();
  EXPECT_EQ(timeout.code(), ETIMEDOUT);
  EXPECT_FALSE(timeout.is(Error::kDamage));

  bucket().put(name, "short");
  EXPECT_TRUE(read_segment(*writer).is(Error::kDamage));
  bucket().erase(name);
  EXPECT_TRUE(read_segment(*writer).is(Error::kDamage));
  EXPECT_EQ(read_segment(*reader).code(), ESTALE);
  pass(1min);
  const auto successor = open_backend(OpenMode::kWrite);
  EXPECT_EQ(read_segment(*writer).code(), ESTALE);
}

TEST_F(BucketOutage, DeletionsThatItPutOffAreMadeAfterIt) {
  const std::string name = store_segment();
  const auto writer = open_backend(OpenMode::kWrite, [&](const HttpRequest&, const auto& serve) {
    return environment_.uptime() < outage_end_ ? complaint(503, "SlowDown") : serve();
  });
  fail_for(1min);
  must(writer->remove(kSegment));
  EXPECT_THAT(bucket().names(), testing::Contains(name));
  must(writer->write_superblock("after"));
  EXPECT_THAT(bucket().names(), testing::Not(testing::Contains(name)));
}

TEST_F(BucketOutage, AStoreThatIsSlowToAnswerHasAllOfTheTimeOut) {
  const auto slow = [&](const HttpRequest& request, const auto& serve) -> Result<HttpReply> {
    environment_.sleep(std::min<Duration>(request.stall_limit, 45s));
    if (request.stall_limit < 45s) return Error(ETIME);
    return serve();
  };
  must(open_backend(OpenMode::kRead, slow)->read_superblock());
  must(open_backend(OpenMode::kWrite, slow)->write_superblock("patient"));
}

TEST_F(BucketOutage, OneReadersInterruptionIsNotAnothers) {
  store_segment();
  std::latch first_is_fetching(1);
  std::atomic<bool> second_is_waiting = false;
  std::atomic<int> fetches = 0;
  const auto reader = open_backend(
      OpenMode::kRead, [&](const HttpRequest& request, const auto& serve) -> Result<HttpReply> {
        if (!is_for_segment(request) || fetches++ > 0) return serve();
        first_is_fetching.count_down();
        while (!second_is_waiting) std::this_thread::sleep_for(1ms);
        return Error(EINTR);
      });
  const std::jthread first([&] { EXPECT_EQ(read_segment(*reader).code(), EINTR); });
  first_is_fetching.wait();
  {
    const InterruptScope impatient([] { return Error(EINTR); });
    EXPECT_EQ(read_segment(*reader).code(), EINTR);
  }
  const InterruptScope patient([&] { return second_is_waiting = true, Status(); });
  must(read_segment(*reader));
  EXPECT_EQ(fetches, 2);
}

// If any wait were deaf, this would take a day.
TEST_F(BucketOutage, AWriterWithThreadsIsInterruptedAndDestroyedInTheMiddleOfIt) {
  std::atomic<bool> up = true;
  std::unique_ptr<Backend> writer = must(open_bucket_backend(
      bucket().connect([&](const HttpRequest&, const auto& serve) {
        return up ? serve() : complaint(503, "SlowDown");
      }),
      OpenMode::kWrite, {.memory_bytes = 2 * kSectorBytes, .timeout = 24h}, Environment::system()));
  up = false;
  const InterruptScope impatient([] { return Error(EINTR); });
  for (const uint64_t serial : {1000, 1001}) {
    must(writer->write({0, serial}, 0, std::string(kSectorBytes, 'x')));
  }
  must(writer->seal({0, 1000}));
  EXPECT_EQ(writer->seal({0, 1001}).code(), EINTR);
  EXPECT_EQ(writer->sync().code(), EINTR);
  EXPECT_EQ(writer->write_superblock("never").code(), EINTR);
  writer.reset();
}

TEST(CurlHttp, AServerThatNeverAnswersIsGivenUpOrInterrupted) {
  const UniqueFd listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  ASSERT_EQ(::bind(listener.get(), generic, length), 0);
  ASSERT_EQ(::listen(listener.get(), 4), 0);
  ASSERT_EQ(::getsockname(listener.get(), generic, &length), 0);
  ::setenv("no_proxy", "*", 1);

  const std::unique_ptr<s3::Http> http = s3::make_curl_http("");
  HttpRequest request{"GET", {"http", "127.0.0.1:" + std::to_string(ntohs(address.sin_port)), "/"}};
  request.connect_limit = 1min;
  request.stall_limit = 100ms;
  EXPECT_EQ(http->send(request).code(), ETIME);
  request.stall_limit = 24h;
  const InterruptScope impatient([] { return Error(EINTR); });
  EXPECT_EQ(http->send(request).code(), EINTR);
}

}  // namespace
}  // namespace bigdir::test
