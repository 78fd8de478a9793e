#include "engine/backend/s3/rig/sim_bucket.h"

#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <fmt/core.h>

#include "base/hash.h"
#include "base/text.h"
#include "engine/backend/s3/signature.h"

namespace bigdir::test {
namespace {

using s3::HttpReply;
using s3::HttpRequest;

constexpr std::string_view kVolumePath = "/sim/volume/";
// So that most listings take several pages.
constexpr size_t kKeysPerPage = 3;

class SimHttp final : public s3::Http {
 public:
  SimHttp(std::shared_ptr<SimBucket> bucket, SimBucket::Network network)
      : bucket_(std::move(bucket)), network_(std::move(network)) {}

  Result<HttpReply> send(const HttpRequest& request) override {
    const auto serve = [&] { return bucket_->serve(request); };
    return network_ ? network_(request, serve) : serve();
  }

 private:
  const std::shared_ptr<SimBucket> bucket_;
  const SimBucket::Network network_;
};

std::string http_date(int64_t seconds) {
  return absl::FormatTime("Thu, %d %b %Y %H:%M:%S GMT", absl::FromUnixSeconds(seconds),
                          absl::UTCTimeZone());
}

std::string parameter(const std::string& query, const std::string& name) {
  for (const std::string_view pair : split(query, '&')) {
    if (!pair.starts_with(name + "=")) continue;
    return absl::StrReplaceAll(std::string(pair.substr(name.size() + 1)), {{"%2F", "/"}});
  }
  return "";
}

}  // namespace

HttpReply complaint(int status, std::string_view code, std::string_view more_xml) {
  return {
      status,
      {},
      fmt::format("<?xml version=\"1.0\"?>\n<Error><Code>{}</Code><Message>No.</Message>{}</Error>",
                  code, more_xml)};
}

s3::Connection SimBucket::connect(Network network) {
  return {.address = {"sim", "volume/"},
          .service = {.endpoint = "http://127.0.0.1:1"},
          .credentials = [] { return s3::Credentials{.origin = "the test"}; },
          .http = std::make_unique<SimHttp>(shared_from_this(), std::move(network))};
}

std::shared_ptr<SimBucket> SimBucket::clone() {
  auto copy = std::make_shared<SimBucket>(dialect_);
  const Lock lock(mutex_);
  copy->mutex_.assume_held();  // Nobody else knows of it yet.
  copy->objects_ = objects_;
  copy->now_ = now_;
  copy->generations_ = generations_;
  return copy;
}

void SimBucket::pass(std::chrono::seconds time) {
  const Lock lock(mutex_);
  now_ += time.count();
}

std::vector<std::string> SimBucket::names() {
  const Lock lock(mutex_);
  std::vector<std::string> all;
  for (const auto& [name, object] : objects_) all.push_back(name);
  return all;
}

uint64_t SimBucket::stored_bytes() {
  const Lock lock(mutex_);
  uint64_t total = 0;
  for (const auto& [name, object] : objects_) total += object.bytes->size();
  return total;
}

void SimBucket::put(const std::string& name, std::string bytes) {
  const Lock lock(mutex_);
  store({.body = bytes}, name);
}

void SimBucket::erase(const std::string& name) {
  const Lock lock(mutex_);
  objects_.erase(name);
}

uint64_t SimBucket::requests(const std::string& method) {
  const Lock lock(mutex_);
  return requests_[method];
}

HttpReply SimBucket::serve(const HttpRequest& request) {
  const Lock lock(mutex_);
  ++requests_[request.method];
  HttpReply reply = dispatch(request);
  if (dialect_.conditions == Dialect::Conditions::kGeneration)
    reply.headers["x-guploader-uploadid"] = "1";
  return reply;
}

HttpReply SimBucket::dispatch(const HttpRequest& request) {
  const s3::Headers& headers = request.headers;
  if (!dialect_.region.empty() && headers.contains("authorization") &&
      headers.at("authorization").find("/" + dialect_.region + "/") == std::string::npos) {
    return complaint(400, "AuthorizationHeaderMalformed",
                     "<Region>" + dialect_.region + "</Region>");
  }
  if (headers.contains("x-amz-date") && headers.contains("x-goog-if-generation-match")) {
    return complaint(400, "ExcessHeaderValues");
  }
  if (!request.url.query.empty()) return list(request.url.query);
  CHECK(request.url.path.starts_with(kVolumePath));
  const std::string name = request.url.path.substr(kVolumePath.size());
  if (request.method == "GET") return get(request, name);
  if (request.method == "PUT") return store(request, name);
  objects_.erase(name);
  return {204};
}

HttpReply SimBucket::get(const HttpRequest& request, const std::string& name) {
  const auto found = objects_.find(name);
  if (found == objects_.end()) return complaint(404, "NoSuchKey");
  const std::shared_ptr<const std::string>& bytes = found->second.bytes;
  s3::Headers headers = headers_of(found->second);
  headers["date"] = http_date(now_);
  headers["last-modified"] = http_date(found->second.written);
  if (!request.headers.contains("range")) return {200, headers, *bytes};

  uint64_t first = 0;
  uint64_t last = 0;
  CHECK(std::sscanf(request.headers.at("range").c_str(), "bytes=%lu-%lu", &first, &last) == 2);
  if (first >= bytes->size()) return complaint(416, "InvalidRange");
  last = std::min<uint64_t>(last, bytes->size() - 1);
  headers["content-range"] = fmt::format("bytes {}-{}/{}", first, last, bytes->size());
  return {206, headers, bytes->substr(first, last - first + 1)};
}

s3::Headers SimBucket::headers_of(const Object& object) const {
  s3::Headers headers{{"etag", '"' + object.etag + '"'}};
  if (dialect_.conditions == Dialect::Conditions::kGeneration) {
    headers["x-goog-generation"] = std::to_string(object.generation);
  }
  return headers;
}

std::optional<HttpReply> SimBucket::unmet_condition(const s3::Headers& headers,
                                                    const Object* old) const {
  using enum Dialect::Conditions;
  const auto unless = [](bool holds) {
    return holds ? std::nullopt : std::optional(complaint(412, "PreconditionFailed"));
  };
  if (dialect_.conditions == kIgnored) return {};
  if (dialect_.conditions == kGeneration) {
    const auto wanted = headers.find("x-goog-if-generation-match");
    return unless(wanted == headers.end() ||
                  wanted->second == std::to_string(old ? old->generation : 0));
  }
  if (!headers.contains("if-match")) return unless(!headers.contains("if-none-match") || !old);
  if (!old)
    return dialect_.notices_absence ? std::optional(complaint(404, "NoSuchKey")) : std::nullopt;
  return unless(headers.at("if-match") ==
                (dialect_.conditions == kBareEtag ? old->etag : '"' + old->etag + '"'));
}

HttpReply SimBucket::store(const HttpRequest& request, const std::string& name) {
  if (dialect_.demands_checksum) {
    if (!request.headers.contains("content-md5")) return complaint(400, "InvalidRequest");
    if (request.headers.at("content-md5") != s3::content_md5(request.body))
      return complaint(400, "BadDigest");
  }
  const auto found = objects_.find(name);
  const Object* old = found == objects_.end() ? nullptr : &found->second;
  const Duration now = dialect_.limits_rate_by ? dialect_.limits_rate_by->uptime() : Duration();
  if (dialect_.limits_rate_by && old && now - old->written_at < std::chrono::seconds(1)) {
    return complaint(429, "TooManyRequests");
  }
  if (const std::optional<HttpReply> refusal = unmet_condition(request.headers, old))
    return *refusal;
  // As in S3, equal bytes have equal ETags.
  objects_[name] = {std::make_shared<const std::string>(request.body),
                    fmt::format("{:x}", checksum(request.body)), now_, ++generations_, now};
  return {200, headers_of(objects_[name])};
}

HttpReply SimBucket::list(const std::string& query) {
  const std::string prefix = parameter(query, "prefix");
  const std::string after = parameter(query, "continuation-token");
  std::string xml;
  size_t count = 0;
  std::string last;
  for (auto it = objects_.upper_bound(after); it != objects_.end(); ++it) {
    const std::string key = "volume/" + it->first;
    if (!key.starts_with(prefix)) continue;
    if (count++ == kKeysPerPage) {
      xml += fmt::format(
          "<IsTruncated>true</IsTruncated><NextContinuationToken>{}</NextContinuationToken>", last);
      break;
    }
    xml += fmt::format("<Contents><Key>{}</Key></Contents>", key);
    last = it->first;
  }
  return {200, {}, "<ListBucketResult>" + xml + "</ListBucketResult>"};
}

}  // namespace bigdir::test
