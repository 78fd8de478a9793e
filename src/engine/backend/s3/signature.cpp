#include "engine/backend/s3/signature.h"

#include <absl/strings/escaping.h>
#include <absl/time/time.h>
#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>

#include "base/no_fork.h"
#include "base/text.h"

namespace bigdir::s3 {
namespace {

struct Scheme {
  std::string_view header_prefix;
  std::string_view name;
  std::string_view scope_end;
  std::string_view service;  // If it has only one.
};

constexpr Scheme kAwsScheme{"x-amz-", "AWS4", "aws4_request"};
constexpr Scheme kGoogleScheme{"x-goog-", "GOOG4", "goog4_request", "storage"};

const Scheme& scheme_for(const Headers& headers) {
  const auto is_googles = [](const auto& header) {
    return header.first.starts_with(kGoogleScheme.header_prefix);
  };
  return std::ranges::any_of(headers, is_googles) ? kGoogleScheme : kAwsScheme;
}

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string hmac(std::string_view key, std::string_view text) {
  const NoForkScope no_fork;
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  CHECK(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(text), text.size(),
             reinterpret_cast<unsigned char*>(digest.data()), nullptr) != nullptr);
  return digest;
}

}  // namespace

std::string content_md5(std::string_view bytes) {
  const NoForkScope no_fork;
  std::string digest(EVP_MAX_MD_SIZE, '\0');
  unsigned length = 0;
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()),
                 &length, EVP_md5(), nullptr) != 1) {
    return "";
  }
  return absl::Base64Escape(digest.substr(0, length));
}

std::string sha256(std::string_view bytes) {
  const NoForkScope no_fork;
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  CHECK(SHA256(bytes_of(bytes), bytes.size(), reinterpret_cast<unsigned char*>(digest.data())) !=
        nullptr);
  return absl::BytesToHexString(digest);
}

void sign(HttpRequest& request, const std::string& body_hash, const Credentials& keys,
          const std::string& region, Time now, std::string_view service) {
  const std::string moment =
      absl::FormatTime("%Y%m%dT%H%M%SZ", absl::FromUnixSeconds(now.seconds), absl::UTCTimeZone());
  const Scheme& scheme = scheme_for(request.headers);
  const std::string prefix(scheme.header_prefix);
  request.headers["host"] = request.url.host;
  request.headers[prefix + "content-sha256"] = body_hash;
  request.headers[prefix + "date"] = moment;
  if (!keys.token.empty()) request.headers[prefix + "security-token"] = keys.token;

  std::string lines;
  std::string names;
  for (const auto& [name, value] : request.headers) {
    lines += fmt::format("{}:{}\n", name, value);
    names += (names.empty() ? "" : ";") + name;
  }
  const std::string canonical =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, request.url.path, request.url.query,
                  lines, names, body_hash);

  const std::string scope =
      fmt::format("{}/{}/{}/{}", moment.substr(0, 8), region,
                  scheme.service.empty() ? service : scheme.service, scheme.scope_end);
  std::string key = std::string(scheme.name) + keys.secret;
  for (const std::string_view part : split(scope, '/')) key = hmac(key, part);
  const std::string signature = hmac(key, fmt::format("{}-HMAC-SHA256\n{}\n{}\n{}", scheme.name,
                                                      moment, scope, sha256(canonical)));
  request.headers["authorization"] =
      fmt::format("{}-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}", scheme.name,
                  keys.key_id, scope, names, absl::BytesToHexString(signature));
}

}  // namespace bigdir::s3
