#include "engine/backend/s3/address.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace bigdir::s3 {
namespace {

// S3 allows a key 1,024 bytes, of which the names below the prefix need some.
constexpr size_t kMaxPrefixBytes = 900;

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(c) || punctuation.find(c) != std::string_view::npos;
  });
}

// A name with a dot would not match the service's certificate.
bool fits_in_host_name(const std::string& bucket) {
  return is_made_of(bucket, "-") && std::ranges::none_of(bucket, absl::ascii_isupper);
}

std::string percent_encode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char& c : text) {
    if (is_made_of({&c, 1}, kept)) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<uint8_t>(c));
    }
  }
  return encoded;
}

std::string aws_endpoint(const Service& service) {
  // The partitions that have a domain of their own, by how their regions begin.
  constexpr std::pair<std::string_view, std::string_view> kDomains[] = {
      {"cn-", "amazonaws.com.cn"},    {"eusc-", "amazonaws.eu"},
      {"us-iso-", "c2s.ic.gov"},      {"us-isob-", "sc2s.sgov.gov"},
      {"eu-isoe-", "cloud.adc-e.uk"}, {"us-isof-", "csp.hci.ic.gov"}};
  std::string_view domain = "amazonaws.com";
  for (const auto& [start, own_domain] : kDomains) {
    if (service.region.starts_with(start)) domain = own_domain;
  }
  return fmt::format("https://s3{}{}.{}.{}", service.uses_fips ? "-fips" : "",
                     service.uses_dualstack ? ".dualstack" : "", service.region, domain);
}

Result<Url> parse_endpoint(std::string_view text) {
  // The text is not repeated, in case it holds a password.
  const Error malformed(EINVAL, "the endpoint URL must be like https://HOST or http://HOST:PORT");
  const size_t mark = text.find("://");
  if (mark == std::string_view::npos) return malformed;
  Url url{.scheme = absl::AsciiStrToLower(std::string(text.substr(0, mark)))};
  text.remove_prefix(mark + 3);
  url.host = text.substr(0, text.find('/'));
  for (const std::string_view part : split(text.substr(url.host.size()), '/')) {
    url.path.append("/").append(part);
  }
  if ((url.scheme != "http" && url.scheme != "https") || url.host.empty() ||
      !is_made_of(url.host, "-._:[]") || !is_made_of(url.path, "-._~/%")) {
    return malformed;
  }
  return url;
}

}  // namespace

std::string Address::text() const {
  std::string whole = fmt::format("{}{}/{}", kScheme, bucket, prefix);
  whole.pop_back();
  return whole;
}

Result<Address> parse_address(std::string_view text) {
  const auto refusal = [text](std::string_view why) {
    return Error(EINVAL, fmt::format("{}: {}", text, why));
  };
  if (!text.starts_with(kScheme)) return refusal("expected s3://BUCKET/PREFIX");
  const std::string_view rest = text.substr(kScheme.size());
  Address address{.bucket = std::string(rest.substr(0, rest.find('/')))};
  if (address.bucket.find('@') != std::string::npos) {
    return Error(EINVAL, "keys do not go in an s3:// address, but in the environment or a profile");
  }
  if (address.bucket.empty()) return refusal("the bucket's name is missing");
  if (!is_made_of(address.bucket, "-._") || !absl::ascii_isalnum(address.bucket[0])) {
    return refusal("not the name of a bucket; a host and port go in AWS_ENDPOINT_URL");
  }
  for (const std::string_view part : split(rest.substr(address.bucket.size()), '/')) {
    // Some services and proxies resolve these, and others do not.
    if (part == "." || part == "..") return refusal("a prefix cannot have '.' or '..' in it");
    address.prefix.append(part).append("/");
  }
  if (address.prefix.size() > kMaxPrefixBytes) return refusal("the prefix is too long");
  if (std::ranges::any_of(address.prefix, absl::ascii_iscntrl)) {
    return refusal("a prefix cannot have control characters in it");
  }
  return address;
}

Result<Url> bucket_url(const Service& service, const std::string& bucket) {
  if (!is_made_of(service.region, "-_.")) {
    return Error(EINVAL, fmt::format("'{}' is not the name of a region", service.region));
  }
  const bool is_aws = service.endpoint.empty();
  Url url = TRY(parse_endpoint(is_aws ? aws_endpoint(service) : service.endpoint));
  if (service.addressing == Addressing::kVirtual ||
      (service.addressing == Addressing::kAuto && is_aws && fits_in_host_name(bucket))) {
    url.host = bucket + "." + url.host;
  } else {
    url.path += "/" + bucket;
  }
  return url;
}

std::string encode_path(std::string_view text) { return percent_encode(text, "-._~/"); }
std::string encode_parameter(std::string_view text) { return percent_encode(text, "-._~"); }

}  // namespace bigdir::s3
