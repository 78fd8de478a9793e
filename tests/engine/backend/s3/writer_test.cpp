#include <random>
#include <thread>

#include "engine/backend/s3/bucket_test.h"
#include "engine/backend/s3/superblock_object.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;
using s3::HttpReply;
using s3::HttpRequest;
using testing::HasSubstr;

using BucketWriter = BucketTest;

bool is_for_superblock(const HttpRequest& request) {
  return request.url.path.ends_with(s3::kSuperblockName);
}

// Passes requests on while `up` holds.
SimBucket::Network while_up(const bool& up, Error error = connection_lost()) {
  return [&up, error](const HttpRequest&, const SimBucket::Serve& serve) -> Result<HttpReply> {
    if (!up) return error;
    return serve();
  };
}

TEST_F(BucketWriter, ASecondIsToldWhoHoldsTheVolume) {
  const OpenVolume first = open_writer();
  const Result<OpenVolume> second = try_open();
  EXPECT_EQ(second.code(), EBUSY);
  EXPECT_THAT(second.error().message(),
              HasSubstr("process " + std::to_string(::getpid()) + " on "));
  must(store(first, "file", "still mine"));
}

TEST_F(BucketWriter, ADeadOnesLeaseExpiresByTheServicesClock) {
  bool alive = true;
  OpenVolume first = open_writer(while_up(alive, Error(ECANCELED)));
  must(store(first, "file", "synced"));
  alive = false;
  first = {};
  environment_.sleep(1h);
  bucket().pass(29s);
  EXPECT_EQ(try_open().code(), EBUSY);
  bucket().pass(2s);
  EXPECT_EQ(must(load(open_writer(), "file")), "synced");
}

TEST_F(BucketWriter, AnIdleOneSendsNothingButItsLease) {
  const OpenVolume writer = open_writer();
  for (int i = 0; i < 20; ++i) must(store(writer, std::to_string(i), std::string(20'000, 'x')));
  for (int i = 0; i < 20; i += 2) must(unlink(writer, std::to_string(i)));
  const auto requests_in_a_day = [&] {
    const uint64_t before = bucket().requests("PUT") + bucket().requests("GET");
    for (int i = 0; i < 24 * 12; ++i) {
      pass(5min);
      writer.volume->run_background_work();
    }
    return bucket().requests("PUT") + bucket().requests("GET") - before;
  };
  EXPECT_GT(requests_in_a_day(), 0U);
  EXPECT_EQ(requests_in_a_day(), 0U);
  EXPECT_LT(bucket().stored_bytes(), 350'000U);
}

TEST_F(BucketWriter, ItsThreadRenewsTheLease) {
  BucketOptions options{.lease = 30ms};
  const std::unique_ptr<Backend> backend = must(
      open_bucket_backend(bucket().connect(), OpenMode::kWrite, options, Environment::system()));
  const std::vector<std::string> names = bucket().names();
  for (const uint64_t wanted = bucket().requests("PUT") + 3; bucket().requests("PUT") < wanted;) {
    std::this_thread::sleep_for(5ms);
  }
  EXPECT_EQ(bucket().names(), names);
}

TEST_F(BucketWriter, ACommitFollowsAChangeWithinFiveSeconds) {
  const OpenVolume writer = open_writer();
  must(run(writer, {.verb = Verb::kMake, .path = "file", .mode = S_IFREG}));
  pass(3s);
  writer.volume->run_background_work();
  must(load(open_follower(), "file"));
}

TEST_F(BucketWriter, AStoreThatIgnoresAConditionIsOnlyRead) {
  for (const char* ignored : {"if-match", "if-none-match"}) {
    const auto careless = [&](HttpRequest request, const SimBucket::Serve&) {
      EXPECT_FALSE(request.method == "PUT" && is_for_superblock(request));
      request.headers.erase(ignored);
      return bucket().serve(request);
    };
    EXPECT_THAT(try_open(tiny_options(), careless).error().message(),
                HasSubstr("does not honour conditional writes"));
    must(open_follower(careless).fs->get_attr(kRootIno));
  }
}

TEST_F(BucketWriter, EveryWriteWhoseReplyIsLostIsReadBack) {
  std::set<std::string> seen;
  OpenVolume writer = open_writer(
      [&](const HttpRequest& request, const SimBucket::Serve& serve) -> Result<HttpReply> {
        const HttpReply reply = serve();
        if (seen.insert(request.url.path + std::string(request.body)).second)
          return connection_lost();
        return reply;
      });
  must(store(writer, "file", std::string(100'000, 'x')));
  must(writer.fs->close());
  EXPECT_EQ(must(load(open_writer(), "file")).size(), 100'000U);
}

TEST_F(BucketWriter, ARenewalThatArrivesAfterItWasGivenUpDoesNotFenceItsSender) {
  bool up = true;
  const std::unique_ptr<Backend> backend = must(open_bucket_backend(
      bucket().connect([&](const HttpRequest& request, const auto& serve) -> Result<HttpReply> {
        const HttpReply reply = serve();
        if (!up && is_for_superblock(request)) return connection_lost();
        return reply;
      }),
      OpenMode::kWrite, kWithoutThreads, environment_));
  up = false;
  EXPECT_EQ(backend->write_superblock("one").code(), ETIMEDOUT);
  up = true;
  must(backend->write_superblock("two"));
  EXPECT_EQ(must(must(disk_->open_backend(OpenMode::kRead, environment_))->read_superblock()),
            "two");
}

TEST_F(BucketWriter, ACallThatFailedInAnOutageSucceedsAfterIt) {
  bool up = true;
  const std::unique_ptr<Backend> backend = must(open_bucket_backend(
      bucket().connect(while_up(up)), OpenMode::kWrite, kWithoutThreads, environment_));
  const std::string bytes(kSectorBytes, 'x');
  must(backend->write({0, 1000}, 0, bytes));
  up = false;
  must(backend->seal({0, 1000}));
  for (int i = 0; i < 3; ++i) {
    const Duration start = environment_.uptime();
    const Error error = backend->sync().error();
    EXPECT_THAT(error.message(), HasSubstr("connection lost; gave up after 120 s"));
    EXPECT_FALSE(error.is(Error::kFatal));
    EXPECT_EQ((environment_.uptime() - start) / 1s, 120);
  }
  std::string read(kSectorBytes, '?');
  must(backend->read({0, 1000}, 0, read));
  EXPECT_EQ(read, bytes);

  pass(24h);
  up = true;
  must(backend->sync());
  must(backend->write_superblock("after"));
  read.assign(kSectorBytes, '?');
  must(must(disk_->open_backend(OpenMode::kRead, environment_))->read({0, 1000}, 0, read));
  EXPECT_EQ(read, bytes);
}

TEST_F(BucketWriter, ASyncWaitsForEveryUploadBeforeItsSuperblock) {
  disk_->options.threads = true;
  std::atomic<int> on_their_way = 0;
  std::atomic<int> most_at_once = 0;
  VolumeOptions options = tiny_options();
  options.dirty_bytes = kMiB;
  const OpenVolume writer =
      must(try_open(options, [&](const HttpRequest& request, const SimBucket::Serve& serve) {
        if (is_for_superblock(request)) {
          EXPECT_EQ(on_their_way, 0);
          return serve();
        }
        most_at_once = std::max<int>(most_at_once, ++on_their_way);
        std::this_thread::sleep_for(20ms);
        const HttpReply reply = serve();
        --on_their_way;
        return reply;
      }));
  const uint64_t before = bucket().stored_bytes();
  must(store(writer, "file", std::string(500'000, 'x')));
  EXPECT_GT(bucket().stored_bytes(), before + 500'000);
  EXPECT_GT(most_at_once, 1);
}

// The first writer takes over from a crash, so that it sweeps, and cleans with no grace, so that it
// deletes. It is paused before, or just after, each of its requests in turn.
class PausedWriter : public BucketTest {
 protected:
  // False once the pause comes too late to happen.
  bool survives_pause_at(int moment) {
    disk_ = make_bucket_volume(environment_);
    disk_->options.grace = {};
    must(store(open_writer(), "ancient", kBytes));
    synced_ = {"ancient"};
    std::optional<OpenVolume> successor;
    const auto maybe_pause = [&] {
      if (moment-- != 0) return;
      pass(1min);
      successor = open_writer();
      must(store(*successor, "successor", kBytes));
      must(successor->volume->engine().writer()->checkpoint());
    };
    const Status outcome = work([&](const HttpRequest&, const SimBucket::Serve& serve) {
      maybe_pause();
      const HttpReply reply = serve();
      maybe_pause();
      return reply;
    });
    if (!successor) return must(outcome), false;

    if (!outcome.ok()) {
      EXPECT_THAT(
          outcome.error().message(),
          testing::AnyOf(HasSubstr("taken over"), HasSubstr("in use"), HasSubstr("missing")));
    }
    must(store(*successor, "later", kBytes));
    must(successor->fs->close());
    must(verify_sim_volume(*disk_));
    synced_.insert(synced_.end(), {"successor", "later"});
    const OpenVolume reader = open_follower();
    for (const std::string& name : synced_) EXPECT_EQ(must(load(reader, name)), kBytes) << name;
    return true;
  }

 private:
  Status work(const SimBucket::Network& network) {
    const OpenVolume writer = TRY(try_open(tiny_options(), network));
    TRY(store(writer, "doomed", kBytes));
    TRY(store(writer, "first", kBytes));
    synced_.emplace_back("first");
    TRY(unlink(writer, "doomed"));
    TRY(writer.volume->engine().writer()->compact([](uint64_t) { return true; }));
    return writer.fs->close();
  }

  const std::string kBytes = std::string(40'000, 'x');
  std::vector<std::string> synced_;
};

TEST_F(PausedWriter, DamagesNothingWhereverItWakes) {
  int moment = 0;
  while (survives_pause_at(moment)) ++moment;
  EXPECT_GT(moment, 50);
  EXPECT_GT(bucket().requests("DELETE"), 0U);
}

TEST_F(BucketWriter, ATakeoverRemovesWhatTheDeadWriterNeverCommitted) {
  bool alive = true;
  OpenVolume first =
      open_writer([&](const HttpRequest& request, const auto& serve) -> Result<HttpReply> {
        if (!alive && is_for_superblock(request)) return Error(Error::kFatal, "it has died");
        return serve();
      });
  const std::vector<std::string> committed = bucket().names();
  alive = false;
  EXPECT_FALSE(store(first, "file", std::string(60'000, 'x')).ok());
  first = {};
  EXPECT_GT(bucket().names().size(), committed.size());
  pass(1min);
  open_writer();
  EXPECT_EQ(bucket().names(), committed);
}

TEST_F(BucketWriter, OneThatOutlivesItsVolumeCannotHurtTheNext) {
  disk_->options.grace = {};
  const OpenVolume old = open_writer();
  must(store(old, "file", std::string(60'000, 'o')));
  for (const std::string& name : bucket().names()) bucket().erase(name);
  must(format_sim_volume(*disk_, kTinyVolume, environment_));
  const OpenVolume fresh = open_writer();
  must(store(fresh, "file", std::string(60'000, 'n')));
  EXPECT_FALSE(old.fs->close().ok());
  must(fresh.fs->close());
  must(verify_sim_volume(*disk_));
}

TEST_F(BucketWriter, ASuperblockThatIsDamagedOrForeignIsNeverReplaced) {
  const std::string sound =
      bucket().serve({"GET", {.path = std::string("/sim/volume/") + s3::kSuperblockName}}).body;
  for (size_t i = 0; i < sound.size(); ++i) {
    std::string damaged = sound;
    damaged[i] ^= 1;
    bucket().put(s3::kSuperblockName, damaged);
    EXPECT_THAT(try_open().error().message(), HasSubstr(s3::kSuperblockName));
    EXPECT_FALSE(disk_->create_backend(environment_).ok());
  }
}

}  // namespace
}  // namespace bigdir::test
