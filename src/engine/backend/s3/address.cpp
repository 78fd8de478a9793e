#include "engine/backend/s3/address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <curl/curl.h>
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/text.h"

namespace bigdir::s3 {
namespace {

// S3 limits a key to 1,024 bytes, and the object's name follows the prefix.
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

// Takes over a string that libcurl allocated, or null.
std::string take_curl_string(char* text) {
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text != nullptr ? text : "";
}

std::string_view aws_domain(const std::string& region) {
  // The partitions that have a domain of their own, by how their regions begin.
  constexpr std::pair<std::string_view, std::string_view> kDomains[] = {
      {"cn-", "amazonaws.com.cn"},    {"eusc-", "amazonaws.eu"},
      {"us-iso-", "c2s.ic.gov"},      {"us-isob-", "sc2s.sgov.gov"},
      {"eu-isoe-", "cloud.adc-e.uk"}, {"us-isof-", "csp.hci.ic.gov"}};
  for (const auto& [start, domain] : kDomains) {
    if (region.starts_with(start)) return domain;
  }
  return "amazonaws.com";
}

std::string aws_endpoint(const Service& service) {
  return fmt::format("https://s3{}{}.{}.{}", service.uses_fips ? "-fips" : "",
                     service.uses_dualstack ? ".dualstack" : "", service.region,
                     aws_domain(service.region));
}

}  // namespace

std::string sts_endpoint(const Service& service) {
  // GovCloud's ordinary endpoints are its FIPS ones.
  const bool is_marked = service.uses_fips && !service.region.starts_with("us-gov-");
  return fmt::format("https://sts{}.{}.{}", is_marked ? "-fips" : "", service.region,
                     aws_domain(service.region));
}

Result<Url> parse_endpoint(const std::string& text) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  const CURLUcode code = curl_url_set(parsed.get(), CURLUPART_URL, text.c_str(), CURLU_PATH_AS_IS);
  const auto part = [&](CURLUPart which) {
    char* value = nullptr;
    curl_url_get(parsed.get(), which, &value, 0);
    return take_curl_string(value);
  };
  Url url{part(CURLUPART_SCHEME), part(CURLUPART_HOST)};
  if (const std::string port = part(CURLUPART_PORT); !port.empty()) url.host += ":" + port;
  const std::string path = part(CURLUPART_PATH);
  for (const std::string_view name : split(path, '/')) url.path.append("/").append(name);
  // libcurl takes "http:///x" for the host x, and accepts parts that requests would leave out.
  if (code != CURLUE_OK || (url.scheme != "http" && url.scheme != "https") ||
      text.find_first_not_of('/', url.scheme.size() + 1) != url.scheme.size() + 3 ||
      !is_made_of(text, "-._~/%:[]") || !is_made_of(url.path, "-._~/%") ||
      !part(CURLUPART_ZONEID).empty()) {
    // The text is not repeated, in case it holds a password.
    return Error(EINVAL, "the endpoint URL must be like https://HOST or http://HOST:PORT");
  }
  return url;
}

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

std::string encode_parameter(const std::string& text) {
  return take_curl_string(curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())));
}

std::string encode_path(const std::string& text) {
  return absl::StrReplaceAll(encode_parameter(text), {{"%2F", "/"}});
}

}  // namespace bigdir::s3
