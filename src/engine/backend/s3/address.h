#pragma once

#include <string>
#include <string_view>

#include "engine/backend/s3/http.h"

namespace bigdir::s3 {

inline constexpr std::string_view kScheme = "s3://";

// Where a volume is: s3://BUCKET/PREFIX.
struct Address {
  std::string bucket;
  std::string prefix;  // Ends in a slash, unless it is empty.

  // Without a slash at the end.
  std::string text() const;
};

Result<Address> parse_address(std::string_view text);

// Whether the bucket is named in the path or in the host's name.
enum class Addressing : uint8_t { kAuto, kPath, kVirtual };

// Which service holds the buckets.
struct Service {
  std::string endpoint;  // Empty for AWS's own.
  std::string region = "us-east-1";
  Addressing addressing = Addressing::kAuto;
  std::string ca_bundle;
  // These two choose among AWS's own endpoints.
  bool uses_fips = false;
  bool uses_dualstack = false;
  bool requester_pays = false;
  Headers write_headers;  // They ask the store to encrypt.
};

// Drops a slash at the end.
Result<Url> parse_endpoint(const std::string& text);
// AWS's own, in the service's region.
std::string sts_endpoint(const Service& service);

// An object's URL is this, a slash, and its encoded key.
Result<Url> bucket_url(const Service& service, const std::string& bucket);

// Percent-encoding as signatures require it. The first leaves slashes alone.
std::string encode_path(const std::string& text);
std::string encode_parameter(const std::string& text);

}  // namespace bigdir::s3
