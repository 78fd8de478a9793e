#include "engine/backend/s3/client.h"

#include <gmock/gmock.h>

#include <deque>
#include <set>

#include "base/interrupt.h"
#include "engine/backend/s3/rig/sim_bucket.h"
#include "support/expect.h"
#include "support/fake_environment.h"

namespace bigdir::s3 {
namespace {

using namespace std::chrono_literals;
using test::complaint;
using test::must;
using testing::HasSubstr;

class S3Client : public testing::Test {
 protected:
  S3Client() {
    bucket_->put("object", "0123456789");
    Connection connection = bucket_->connect(
        [this](const HttpRequest& request, const auto& serve) -> Result<HttpReply> {
          sent_.emplace_back(environment_.uptime(), request.headers);
          if (replies_.empty()) return serve();
          const Result<HttpReply> reply = replies_.front();
          replies_.pop_front();
          return reply;
        });
    connection.credentials = [this] { return ++loads_, keys_; };
    client_ = must(Client::make(std::move(connection), 1min, environment_));
  }

  Result<Object> get(std::optional<ByteRange> range = {}) {
    return client_->get("object", range, client_->full_deadline());
  }

  test::FakeEnvironment environment_;
  const std::shared_ptr<test::SimBucket> bucket_ = std::make_shared<test::SimBucket>();
  Credentials keys_{.key_id = "key", .secret = "secret", .origin = "the test"};
  int loads_ = 0;
  std::deque<Result<HttpReply>> replies_;  // These come before the service's own.
  std::vector<std::pair<Duration, Headers>> sent_;
  std::unique_ptr<Client> client_;
};

TEST_F(S3Client, EveryRequestOffersToPayAndEveryWriteAsksForEncryption) {
  std::map<std::string, std::string> signed_by_method;
  Connection connection = bucket_->connect([&](const HttpRequest& request, const auto& serve) {
    signed_by_method[request.method] = request.headers.at("authorization");
    return Result<HttpReply>(serve());
  });
  connection.credentials = [this] { return keys_; };
  connection.service.requester_pays = true;
  connection.service.write_headers = {{"x-amz-server-side-encryption", "aws:kms"}};
  client_ = must(Client::make(std::move(connection), 1min, environment_));
  must(get());
  must(client_->put("new", "bytes", {}, client_->full_deadline()));
  must(client_->remove("new", client_->full_deadline()));
  ASSERT_EQ(signed_by_method.size(), 3);
  for (const auto& [method, authorization] : signed_by_method) {
    EXPECT_THAT(authorization, HasSubstr("x-amz-request-payer"));
    EXPECT_EQ(authorization.find("x-amz-server-side-encryption") != std::string::npos,
              method == "PUT");
  }
}

TEST_F(S3Client, TriesAgainAfterWhatMayPass) {
  replies_ = {test::connection_lost(),
              complaint(503, "SlowDown"),
              complaint(500, "InternalError"),
              complaint(200, "InternalError"),
              complaint(409, "ConditionalRequestConflict"),
              complaint(400, "RequestTimeout"),
              complaint(400, "BadDigest"),
              complaint(400, "ClientDisconnect"),
              complaint(403, "RequestTimeTooSkewed"),
              Error(ETIME),
              HttpReply{429},
              HttpReply{502, {}, "<html>Bad gateway"},
              HttpReply{200}};
  must(client_->put("new", "bytes", {}, client_->full_deadline()));
  EXPECT_EQ(sent_.size(), 14U);
  EXPECT_EQ(must(client_->get("new", {}, client_->full_deadline())).bytes, "bytes");
}

TEST_F(S3Client, BacksOffWithJitterUntilItsPatienceEnds) {
  replies_.assign(1000, complaint(503, "SlowDown"));
  const Result<Object> outcome = get();
  EXPECT_EQ(outcome.code(), ETIMEDOUT);
  EXPECT_THAT(outcome.error().message(), HasSubstr("503 SlowDown (No.); gave up after 60 s"));
  EXPECT_EQ(environment_.uptime() / 1s, 60);
  std::set<int64_t> gaps;
  for (size_t i = 1; i < sent_.size(); ++i)
    gaps.insert((sent_[i].first - sent_[i - 1].first) / 1ms);
  EXPECT_LT(sent_.size(), 100U);
  EXPECT_GT(gaps.size(), sent_.size() / 2);
  EXPECT_LT(*gaps.begin(), 20);
}

TEST_F(S3Client, AWrongSettingIsNamedAtOnce) {
  const std::pair<HttpReply, const char*> cases[] = {
      {complaint(404, "NoSuchBucket"), "there is no bucket named 'sim' at 127.0.0.1:1"},
      {complaint(403, "InvalidAccessKeyId"), "does not know the access key from the test"},
      {complaint(403, "SignatureDoesNotMatch", "<CanonicalRequest>hush</CanonicalRequest>"),
       "the secret key from the test is wrong"},
      {complaint(400, "ExpiredToken"), "the token from the test has expired"},
      {complaint(403, "AccessDenied"), "may not GET /sim/volume/object"}};
  for (const auto& [reply, message] : cases) {
    replies_ = {reply};
    EXPECT_THAT(get().error().message(), AllOf(HasSubstr(message), Not(HasSubstr("hush"))));
  }
  EXPECT_EQ(sent_.size(), std::size(cases));
}

TEST_F(S3Client, ARefusalGivesTheServicesReasonAndBlamesTheKeyOnlyForADenial) {
  keys_.token = "a-secret-token";
  for (const std::string code : {"QuotaExceeded", "InvalidObjectState", "UserSuspended"}) {
    replies_ = {complaint(403, code)};
    EXPECT_EQ(get().error().message(), "127.0.0.1:1 answered 403 " + code + " (No.)");
  }
  replies_ = {complaint(403, "AccessDenied", "<Details>needs kms:Decrypt</Details>")};
  EXPECT_THAT(get().error().message(), HasSubstr("403 AccessDenied (No. needs kms:Decrypt)"));

  replies_.assign(2, complaint(400, "InvalidToken", "<Details>\x1b[2J\na-secret-token</Details>"));
  EXPECT_THAT(get().error().message(), HasSubstr("InvalidToken (No.  [2J ...)"));
}

TEST_F(S3Client, SignsByTheServicesClockOnceItsOwnIsRefused) {
  for (HttpReply refusal :
       {complaint(403, "RequestTimeTooSkewed"), complaint(400, "InvalidRequest")}) {
    const std::string year = std::to_string(2001 + sent_.size());
    refusal.headers["date"] = "Mon, 01 Jan " + year + " 12:00:00 GMT";
    replies_ = {refusal};
    must(get());
    must(get());
    EXPECT_THAT(sent_.back().second["x-amz-date"], testing::StartsWith(year + "0101T1200"));
  }
}

TEST_F(S3Client, WaitsAsLongAsTheServiceAsks) {
  replies_ = {HttpReply{429, {{"retry-after", "7"}}}};
  must(get());
  EXPECT_EQ((sent_[1].first - sent_[0].first) / 1s, 7);
}

TEST_F(S3Client, AnEndpointIsGivenUpSoonOnlyIfItHasNeverAnswered) {
  replies_.assign(1000, test::connection_lost());
  EXPECT_THAT(get().error().message(), HasSubstr("gave up after 5"));
  replies_.push_front(complaint(503, "SlowDown"));
  EXPECT_THAT(get().error().message(), HasSubstr("gave up after 60 s"));
}

TEST_F(S3Client, AnInterruptionEndsItsBackOff) {
  replies_.assign(1000, complaint(503, "SlowDown"));
  const InterruptScope scope([&] { return environment_.uptime() > 20s ? Error(EINTR) : Status(); });
  EXPECT_EQ(get().code(), EINTR);
  EXPECT_LT(environment_.uptime(), 20s + 2 * kInterruptPollGap);
}

TEST_F(S3Client, AGatewaysPageIsNeitherTheObjectNorProofOfItsAbsence) {
  replies_ = {HttpReply{404, {}, "404 page not found"}, HttpReply{200, {}, "Sign in"},
              HttpReply{200, {{"etag", "1"}, {"content-type", "text/html"}}, "<html>Sign in"}};
  EXPECT_EQ(must(get(ByteRange{4, 3})).bytes, "456");
}

TEST_F(S3Client, DenialsDoNotKeepTheSourceOfKeysBusy) {
  must(get());
  replies_.assign(40, complaint(403, "AccessDenied"));
  for (int i = 0; i < 20; ++i) EXPECT_EQ(client_->prefetch("absent", {0, 1}).code(), EACCES);
  EXPECT_EQ(loads_, 1);
  for (int i = 0; i < 20; ++i) EXPECT_EQ(get().code(), EACCES);
  EXPECT_EQ(loads_, 2);
}

TEST(S3Region, IsFollowedToItsHost) {
  test::FakeEnvironment environment;
  std::vector<std::string> hosts;
  Connection connection = std::make_shared<test::SimBucket>()->connect(
      [&](const HttpRequest& request, const auto& /*serve*/) {
        hosts.push_back(request.url.host);
        return HttpReply{301, {{"x-amz-bucket-region", hosts.size() == 1 ? "eu-west-2" : "x/y"}}};
      });
  connection.service = {};
  const auto client = must(Client::make(std::move(connection), 1min, environment));
  EXPECT_THAT(client->get("object", {}, client->full_deadline()).error().message(),
              HasSubstr("is in region x/y, not eu-west-2"));
  EXPECT_THAT(hosts, testing::ElementsAre("sim.s3.us-east-1.amazonaws.com",
                                          "sim.s3.eu-west-2.amazonaws.com"));
}

TEST_F(S3Client, TakesUpKeysThatWereRotated) {
  must(get());
  keys_.key_id = "newer";
  replies_ = {complaint(400, "ExpiredToken")};
  must(get());
  EXPECT_THAT(sent_.back().second["authorization"], HasSubstr("Credential=newer/"));
}

TEST_F(S3Client, SignsNothingWithoutKeys) {
  keys_ = {};
  must(get());
  EXPECT_FALSE(sent_.back().second.contains("authorization"));
}

TEST_F(S3Client, GivesExactlyTheRangeThatWasAskedFor) {
  replies_ = {HttpReply{206, {{"content-range", "bytes 0-2/10"}}, "012"},
              HttpReply{206, {{"content-range", "bytes 4-5/10"}}, "45"}};
  EXPECT_EQ(must(get(ByteRange{4, 3})).bytes, "456");
  replies_ = {HttpReply{200, {{"etag", "1"}}, "0123456789"}};
  EXPECT_EQ(must(get(ByteRange{4, 3})).bytes, "456");
  EXPECT_EQ(must(get(ByteRange{8, 100})).bytes, "89");
  EXPECT_EQ(must(get(ByteRange{8, 1})).size, 10U);
  EXPECT_EQ(get(ByteRange{10, 1}).code(), ERANGE);

  bucket_->put("object", " <Error><Code>Data</Code></Error>");
  EXPECT_EQ(must(get(ByteRange{1, 100})).bytes.size(), 32U);
}

TEST_F(S3Client, ListsAllPagesAndDistrustsABrokenOne) {
  for (const char* name : {"a/1", "a/2", "a/3", "a/4", "a/5", "a/6", "a/7"}) bucket_->put(name, "");
  replies_ = {
      HttpReply{200, {}, "<ListBucketResult><Contents><Key>volume/a/1</Key>"},
      HttpReply{200, {}, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"}};
  EXPECT_THAT(must(client_->list("a/")),
              testing::ElementsAre("a/1", "a/2", "a/3", "a/4", "a/5", "a/6", "a/7"));
}

}  // namespace
}  // namespace bigdir::s3
