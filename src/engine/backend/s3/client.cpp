#include "engine/backend/s3/client.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/blocking.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "engine/backend/backend.h"
#include "engine/backend/s3/credential_chain.h"
#include "engine/backend/s3/signature.h"

namespace bigdir::s3 {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstBackOff = 20ms;
constexpr Duration kLongestBackOff = 2s;
constexpr Duration kMinTryTimeout = 1s;
constexpr Duration kConnectTimeout = 10s;
// A connection may be dead, or the store slow, so this doubles with each stall.
constexpr Duration kFirstStallTimeout = 30s;

}  // namespace

Result<Connection> connect(std::string_view address) {
  const AwsConfig config = AwsConfig::of_this_process();
  Connection connection{TRY(parse_address(address)), TRY(config.service())};
  connection.credentials = [config, ca_bundle = connection.service.ca_bundle] {
    return find_credentials(config, {*make_curl_http(ca_bundle), Environment::system()});
  };
  connection.http = make_curl_http(connection.service.ca_bundle);
  return connection;
}

Result<std::unique_ptr<Client>> Client::make(Connection connection, Duration timeout,
                                             Environment& environment) {
  Url bucket = TRY(bucket_url(connection.service, connection.address.bucket));
  return std::unique_ptr<Client>(
      new Client(std::move(connection), std::move(bucket), timeout, environment));
}

Client::Client(Connection connection, Url bucket, Duration timeout, Environment& environment)
    : connection_(std::move(connection)),
      bucket_(std::move(bucket)),
      timeout_(timeout),
      environment_(environment),
      credentials_(connection_.credentials, std::max(timeout, kShortTimeout), environment),
      region_{connection_.service.region, bucket_.host} {}

HttpRequest Client::request_for(std::string method, const std::string& name,
                                std::optional<ByteRange> range) const {
  HttpRequest request{std::move(method), bucket_};
  request.url.path += "/" + encode_path(connection_.address.prefix + name);
  if (range) {
    request.headers["range"] =
        fmt::format("bytes={}-{}", range->offset, range->offset + range->length - 1);
  }
  return request;
}

Headers Client::condition_for(const Version& replaced) const {
  if (is_google_) {
    return {{"x-goog-if-generation-match", replaced.empty() ? "0" : replaced.generation}};
  }
  if (replaced.empty()) return {{"if-none-match", "*"}};
  std::string etag = replaced.etag;
  if (!quotes_etags_) std::erase(etag, '"');
  return {{"if-match", etag}};
}

Client::Region Client::region() {
  const Lock lock(mutex_);
  return region_;
}

bool Client::follow_to_region(const HttpReply& refusal, const Region& asked) {
  Service service = connection_.service;
  service.region = region_in(refusal);
  if (service.region.empty() || service.region == asked.name) return false;
  const Result<Url> url = bucket_url(service, connection_.address.bucket);
  if (!url.ok()) return false;
  const Lock lock(mutex_);
  region_ = {service.region, url->host};
  return true;
}

Time Client::service_time() const { return {environment_.now().seconds + skew_seconds_}; }

bool Client::correct_clock(const HttpReply& refusal, Time signed_at) {
  const std::optional<Time> date = date_of(refusal);
  if (!date || std::abs(date->seconds - signed_at.seconds) <= kHarmlessSkewSeconds) return false;
  skew_seconds_ = date->seconds - environment_.now().seconds;
  return true;
}

Result<HttpReply> Client::send(Call& call, const Credentials& keys, const Region& region,
                               const Deadline& deadline) {
  call.request.url.host = region.host;
  HttpRequest request = call.request;
  request.connect_limit = std::clamp(deadline.left(), kMinTryTimeout, kConnectTimeout);
  request.stall_limit = std::clamp(timeout_ - deadline.elapsed(), kMinTryTimeout,
                                   kFirstStallTimeout * (1 << std::min(call.stalls, 10)));
  const Service& service = connection_.service;
  if (service.requester_pays) request.headers.emplace("x-amz-request-payer", "requester");
  if (request.method == "PUT")
    request.headers.insert(service.write_headers.begin(), service.write_headers.end());
  if (!keys.key_id.empty()) {
    if (call.body_hash.empty()) call.body_hash = sha256(request.body);
    sign(request, call.body_hash, keys, region.name, service_time());
  }
  ++call.count;
  sent_bytes_ += request.body.size();
  Result<HttpReply> reply = connection_.http->send(request);
  if (reply.ok()) {
    received_bytes_ += reply->body.size();
    return reply;
  }
  if (reply.code() != ETIME) return reply.error().within(request.url.host);
  was_reached_ = true;
  ++call.stalls;
  return Error(EAGAIN, reply.error().within(request.url.host).message());
}

Status Client::try_once(Call& call, const Credentials& keys, const Deadline& deadline) {
  if (call.limiter) TRY(pause_for(environment_, call.limiter->delay(environment_.uptime())));
  const Time signed_at = service_time();
  const Region asked = region();
  HttpReply reply = TRY(send(call, keys, asked, deadline));
  if (is_from_google(reply)) is_google_ = true;
  // A 404 without an S3 error code may come from any web server.
  if (reply.status != 404 || reply.body.find("<Code>") != std::string::npos) was_reached_ = true;
  Status outcome = outcome_of(reply, {call.request, connection_.address.bucket, asked.name, keys});
  if (outcome.ok()) {
    has_worked_ = true;
    if (call.limiter) call.limiter->note_success(environment_.uptime());
    return call.read(reply);
  }
  if (call.limiter && reply.status == 429) call.limiter->note_throttling(environment_.uptime());
  call.retry_after = 1s * parse_number<uint16_t>(reply.header("retry-after")).value_or(0);
  // The services have no common code for a signature from the wrong time.
  const bool may_be_for_time =
      !keys.key_id.empty() && (reply.status == 400 || reply.status == 401 || reply.status == 403);
  const bool moves = outcome.code() == ENXIO && !std::exchange(call.tried_other_region, true) &&
                     follow_to_region(reply, asked);
  if (moves || (may_be_for_time && correct_clock(reply, signed_at))) {
    return Error(EAGAIN, outcome.error().message());
  }
  return outcome;
}

Status Client::try_with_current_keys(Call& call, const Deadline& deadline) {
  const Credentials keys = TRY(credentials_.current(service_time()));
  Status outcome = try_once(call, keys, deadline);
  if (outcome.code() != EACCES && outcome.code() != EKEYEXPIRED) return outcome;
  // Keys in a file are rotated without notice, and sometimes a little late.
  const bool awaits_rotation = outcome.code() == EKEYEXPIRED && has_worked_;
  const bool replaced = (awaits_rotation || !std::exchange(call.tried_other_keys, true)) &&
                        TRY(credentials_.replace(keys));
  return Error(replaced || awaits_rotation ? EAGAIN : EACCES, outcome.error().message());
}

Status Client::send_with_retries(Call call, const Deadline& deadline) {
  const BlockingScope blocking;
  for (Duration back_off = kFirstBackOff;; back_off = std::min(2 * back_off, kLongestBackOff)) {
    Status outcome = try_with_current_keys(call, deadline);
    // A try that was interrupted says nothing about the service.
    if (outcome.is(Error::kInterrupted, Error::kCancelled, Error::kTimedOut)) return outcome;
    is_in_outage_ = outcome.code() == EAGAIN;
    if (outcome.code() != EAGAIN) return outcome;
    // An endpoint that has never answered is more likely wrong than down.
    const Duration left = was_reached_
                              ? deadline.left()
                              : std::min(deadline.left(), kShortTimeout - deadline.elapsed());
    if (left <= Duration::zero()) return deadline.missed(outcome.error().message());
    ++retries_;
    const Duration jitter(environment_.random() % back_off.count());
    TRY(pause_for(environment_, std::min(left, std::exchange(call.retry_after, {}) + jitter)));
  }
}

Result<Object> Client::get(const std::string& name, std::optional<ByteRange> range,
                           const Deadline& deadline) {
  Object object;
  const auto read = [&](HttpReply& reply) -> Status {
    object = TRY(object_in(std::move(reply), range));
    return {};
  };
  TRY(send_with_retries({request_for("GET", name, range), gets_, read}, deadline));
  return object;
}

Result<Object> Client::prefetch(const std::string& name, ByteRange range) {
  Object object;
  Call call{request_for("GET", name, range), gets_, [&](HttpReply& reply) -> Status {
              object = TRY(object_in(std::move(reply), range));
              return {};
            }};
  const Credentials keys = TRY(credentials_.current(service_time()));
  TRY(try_once(call, keys, short_deadline()));
  return object;
}

Result<Version> Client::put(const std::string& name, std::string_view bytes,
                            const Version& replaced, const Deadline& deadline,
                            RateLimiter* limiter) {
  HttpRequest request = request_for("PUT", name);
  request.body = bytes;
  request.headers = condition_for(replaced);
  // Google serves a public object from its caches for an hour, unless told.
  if (limiter) request.headers.emplace("cache-control", "no-cache");
  // The one checksum that every store verifies. Object Lock demands one.
  if (std::string digest = content_md5(bytes); !digest.empty()) {
    request.headers.emplace("content-md5", std::move(digest));
  }
  Version written;
  const auto read = [&](HttpReply& reply) -> Status {
    written = version_in(reply);
    return written.empty() ? Error(EAGAIN, "the service confirmed a write without an ETag")
                           : Status();
  };
  const Status outcome = send_with_retries({std::move(request), puts_, read, limiter}, deadline);
  if (outcome.ok()) return written;
  // If-Match gives 404 where the object is gone.
  return outcome.code() == ENOENT && !replaced.empty() ? Error(EEXIST, outcome.error().message())
                                                       : outcome.error();
}

Status Client::copy(const std::string& from_path, const std::string& name) {
  HttpRequest request = request_for("PUT", name);
  request.headers["x-amz-copy-source"] = "/" + encode_path(from_path);
  // A store that ignores the header has made an empty object.
  const auto read = [](HttpReply& reply) {
    return reply.body.find("</CopyObjectResult>") == std::string::npos ? Error(ENOTSUP) : Status();
  };
  return send_with_retries({std::move(request), puts_, read}, full_deadline());
}

Status Client::remove(const std::string& name, const Deadline& deadline) {
  const Status outcome = send_with_retries(
      {request_for("DELETE", name), deletes_, [](HttpReply&) { return Status(); }}, deadline);
  return outcome.code() == ENOENT ? Status() : outcome;
}

Result<std::vector<std::string>> Client::list(const std::string& start) {
  const std::string& prefix = connection_.address.prefix;
  HttpRequest request{"GET", bucket_};
  if (request.url.path.empty()) request.url.path = "/";
  std::vector<std::string> names;
  ListPage page;
  const auto read = [&](HttpReply& reply) -> Status {
    page = TRY(list_page_in(reply));
    return {};
  };
  do {
    request.url.query = "list-type=2&prefix=" + encode_parameter(prefix + start);
    if (!page.next_token.empty()) {
      TRY(check_interrupt());
      request.url.query.insert(0, "continuation-token=" + encode_parameter(page.next_token) + "&");
    }
    TRY(send_with_retries({request, lists_, read}, full_deadline()));
    for (const std::string& key : page.keys) {
      if (key.starts_with(prefix + start)) names.push_back(key.substr(prefix.size()));
    }
  } while (!page.next_token.empty());
  return names;
}

void Client::report(Stats& stats) const {
  stats["bucket.gets"] = gets_;
  stats["bucket.puts"] = puts_;
  stats["bucket.deletes"] = deletes_;
  stats["bucket.lists"] = lists_;
  stats["bucket.retries"] = retries_;
  stats["backend.read_bytes"] = received_bytes_;
  stats["backend.written_bytes"] = sent_bytes_;
}

}  // namespace bigdir::s3
