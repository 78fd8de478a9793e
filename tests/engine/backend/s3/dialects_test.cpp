// Stores that the tests cannot run, modelled on their documentation or source.

#include "engine/backend/s3/bucket_test.h"

namespace bigdir::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using Conditions = Dialect::Conditions;

struct Store {
  const char* name;
  Dialect dialect;
  bool limits_rate = false;
};

const Store kStores[] = {{"AwsWithObjectLock", {.demands_checksum = true, .region = "eu-west-1"}},
                         {"Ceph", {.conditions = Conditions::kBareEtag}},
                         {"OlderMinio", {.notices_absence = false}},
                         {"R2", {}, true},
                         {"Google", {.conditions = Conditions::kGeneration}, true}};

class StoreTest : public testing::Test {
 protected:
  void start(Dialect dialect) { bucket_ = std::make_shared<SimBucket>(std::move(dialect)); }

  s3::Connection connect() {
    s3::Connection connection = bucket_->connect([this](const s3::HttpRequest&, const auto& serve) {
      const s3::HttpReply reply = serve();
      throttled_ += reply.status == 429 ? 1 : 0;
      return reply;
    });
    connection.credentials = [] { return s3::Credentials{"key", "secret"}; };
    return connection;
  }
  Result<std::unique_ptr<Backend>> open(OpenMode mode) {
    return open_bucket_backend(connect(), mode, kWithoutThreads, environment_);
  }
  Result<std::unique_ptr<Backend>> create() {
    std::unique_ptr<Backend> backend =
        TRY(create_bucket_backend(connect(), kWithoutThreads, environment_));
    backend->format(kMinSegmentBytes);
    TRY(backend->write_superblock("first"));
    return backend;
  }

  FakeEnvironment environment_;
  std::shared_ptr<SimBucket> bucket_;
  int throttled_ = 0;
};

class AnyStore : public StoreTest, public testing::WithParamInterface<Store> {
 protected:
  AnyStore() {
    Dialect dialect = GetParam().dialect;
    if (GetParam().limits_rate) dialect.limits_rate_by = &environment_;
    start(dialect);
  }
};

TEST_P(AnyStore, KeepsWhatIsWritten) {
  const std::string bytes(kSectorBytes, 'x');
  must(create());
  const std::unique_ptr<Backend> writer = must(open(OpenMode::kWrite));
  must(writer->write({0, 1}, 0, bytes));
  must(writer->seal({0, 1}));
  must(writer->sync());
  must(writer->write_superblock("second"));

  const std::unique_ptr<Backend> reader = must(open(OpenMode::kRead));
  std::string read(kSectorBytes, '?');
  must(reader->read({0, 1}, 0, read));
  EXPECT_EQ(read, bytes);
  EXPECT_EQ(must(reader->read_superblock()), "second");
  EXPECT_EQ(bucket_->names().size(), 3U);
}

TEST_P(AnyStore, FencesAWriterThatWasReplaced) {
  const std::unique_ptr<Backend> first = must(create());
  EXPECT_EQ(open(OpenMode::kWrite).code(), EBUSY);
  bucket_->pass(1min);
  const std::unique_ptr<Backend> second = must(open(OpenMode::kWrite));
  const Error error = first->write_superblock("late").error();
  EXPECT_TRUE(error.is(Error::kFatal));
  EXPECT_THAT(error.message(), HasSubstr("has taken over"));
  EXPECT_EQ(must(must(open(OpenMode::kRead))->read_superblock()), "first");
}

TEST_P(AnyStore, AVolumeThatWasDeletedDoesNotComeBack) {
  const std::unique_ptr<Backend> writer = must(create());
  for (const std::string& name : bucket_->names()) bucket_->erase(name);
  EXPECT_TRUE(writer->write_superblock("late").is(Error::kFatal));
  EXPECT_THAT(bucket_->names(), testing::IsEmpty());
}

TEST_P(AnyStore, CommitsAreAsQuickAsItAllowsAndSeldomRefused) {
  const std::unique_ptr<Backend> writer = must(create());
  throttled_ = 0;
  const Duration start = environment_.uptime();
  for (int i = 0; i < 40; ++i) must(writer->write_superblock(std::to_string(i)));
  EXPECT_EQ((environment_.uptime() - start) / 1s, GetParam().limits_rate ? 40 : 0);
  EXPECT_LE(throttled_, 5);
}

INSTANTIATE_TEST_SUITE_P(, AnyStore, testing::ValuesIn(kStores),
                         [](const auto& store) { return store.param.name; });

TEST_F(StoreTest, GarageIsRefusedForWritingWithTheReason) {
  start({.conditions = Conditions::kIgnored, .region = "garage"});
  EXPECT_THAT(create().error().message(),
              HasSubstr("does not honour conditional writes (it replaced an object that was only "
                        "to be created)"));
  EXPECT_THAT(bucket_->names(), testing::IsEmpty());
}

}  // namespace
}  // namespace bigdir::test
