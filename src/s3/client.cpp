#include "s3/client.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/blocking.h"
#include "s3/signature.h"

namespace bigdir::s3 {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstBackOff = 20ms;
constexpr Duration kLongestBackOff = 2s;
constexpr Duration kShortestStallLimit = 2s;
constexpr Duration kLongestStallLimit = 30s;

}  // namespace

Result<Connection> connect(std::string_view address) {
  const AwsConfig config = AwsConfig::of_this_process();
  Connection connection{TRY(parse_address(address)), TRY(config.service()),
                        [config] { return config.credentials(); }};
  connection.http = make_curl_http(connection.service.ca_bundle);
  return connection;
}

Result<std::unique_ptr<Client>> Client::make(Connection connection, Environment& environment) {
  Url bucket = TRY(bucket_url(connection.service, connection.address.bucket));
  return std::unique_ptr<Client>(new Client(std::move(connection), std::move(bucket), environment));
}

Client::Client(Connection connection, Url bucket, Environment& environment)
    : connection_(std::move(connection)),
      bucket_(std::move(bucket)),
      environment_(environment),
      keyring_(connection_.credentials, environment) {}

HttpRequest Client::request_for(std::string method, const std::string& name) const {
  HttpRequest request{std::move(method), bucket_};
  request.url.path += "/" + encode_path(connection_.address.prefix + name);
  return request;
}

Status Client::try_once(HttpRequest request, const std::string& body_hash, const Credentials& keys,
                        Reader read) {
  const std::string& region = connection_.service.region;
  if (!keys.key_id.empty()) sign(request, body_hash, keys, region, environment_.now());
  sent_bytes_ += request.body.size();
  Result<HttpReply> reply = connection_.http->send(request);
  if (!reply.ok()) return reply.error().within(request.url.host);
  received_bytes_ += reply->body.size();
  TRY(outcome_of(*reply, {request, connection_.address.bucket, region, keys}));
  has_worked_ = true;
  return read(*reply);
}

Status Client::exchange(const HttpRequest& request, std::atomic<uint64_t>& count, Duration patience,
                        Reader read) {
  const BlockingScope blocking;
  const std::string body_hash = sha256(request.body);
  const Duration start = environment_.uptime();
  bool tried_other_keys = false;
  const auto attempt = [&]() -> Status {
    const Credentials keys = TRY(keyring_.current());
    HttpRequest timed = request;
    timed.stall_limit = std::clamp(patience / 2, kShortestStallLimit, kLongestStallLimit);
    ++count;
    Status outcome = try_once(std::move(timed), body_hash, keys, read);
    if (outcome.code() != EACCES && outcome.code() != EKEYEXPIRED) return outcome;
    // Keys in a file are rotated without notice, and sometimes a little late.
    const bool awaits_rotation = outcome.code() == EKEYEXPIRED && has_worked_;
    const bool replaced =
        (awaits_rotation || !std::exchange(tried_other_keys, true)) && keyring_.replace(keys);
    return Error(replaced || awaits_rotation ? EAGAIN : EACCES, outcome.error().message());
  };

  for (Duration back_off = kFirstBackOff;; back_off = std::min(2 * back_off, kLongestBackOff)) {
    Status outcome = attempt();
    if (outcome.code() != EAGAIN) return outcome;
    const Duration left = start + patience - environment_.uptime();
    if (left <= Duration::zero()) {
      return Error(ETIMEDOUT, fmt::format("{}; gave up after {:g} s", outcome.error().message(),
                                          std::chrono::duration<double>(patience).count()));
    }
    ++retries_;
    environment_.sleep(std::min(left, Duration(environment_.random() % back_off.count())));
  }
}

Result<Object> Client::get(const std::string& name, std::optional<ByteRange> range,
                           Duration patience) {
  HttpRequest request = request_for("GET", name);
  if (range) {
    request.headers["range"] =
        fmt::format("bytes={}-{}", range->offset, range->offset + range->length - 1);
  }
  Object object;
  TRY(exchange(request, gets_, patience, [&](HttpReply& reply) -> Status {
    object = TRY(object_in(std::move(reply), range));
    return {};
  }));
  return object;
}

Result<std::string> Client::put(const std::string& name, std::string_view bytes,
                                const std::string& etag, Duration patience) {
  HttpRequest request = request_for("PUT", name);
  request.body = bytes;
  request.headers.emplace(etag.empty() ? "if-none-match" : "if-match", etag.empty() ? "*" : etag);
  std::string new_etag;
  const Status outcome = exchange(request, puts_, patience, [&](HttpReply& reply) -> Status {
    new_etag = reply.header("etag");
    return new_etag.empty() ? Error(EAGAIN, "the service confirmed a write without an ETag")
                            : Status();
  });
  if (outcome.ok()) return new_etag;
  // If-Match gives 404 where the object is gone.
  return outcome.code() == ENOENT && !etag.empty() ? Error(EEXIST, outcome.error().message())
                                                   : outcome.error();
}

Status Client::remove(const std::string& name, Duration patience) {
  const Status outcome = exchange(request_for("DELETE", name), deletes_, patience,
                                  [](HttpReply&) { return Status(); });
  return outcome.code() == ENOENT ? Status() : outcome;
}

Result<std::vector<std::string>> Client::list(const std::string& start, Duration patience) {
  const std::string& prefix = connection_.address.prefix;
  HttpRequest request{"GET", bucket_};
  if (request.url.path.empty()) request.url.path = "/";
  std::vector<std::string> names;
  ListPage page;
  do {
    request.url.query = "list-type=2&prefix=" + encode_parameter(prefix + start);
    if (!page.next_token.empty()) {
      request.url.query.insert(0, "continuation-token=" + encode_parameter(page.next_token) + "&");
    }
    TRY(exchange(request, lists_, patience, [&](HttpReply& reply) -> Status {
      page = TRY(list_page_in(reply));
      return {};
    }));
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
